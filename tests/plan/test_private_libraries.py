"""A library that the packages hold is found by whatever links it."""

import sys

import pytest

from rpmkit import File, library, link, program
from support.plans import plan_of
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")

ELF = "librocm_sysdeps_elf.so.1"
Z = "librocm_sysdeps_z.so.1"
MODULE = "lib/python3.12/site-packages/rocpd/libpyrocpd.cpython-312-x86_64-linux-gnu.so"


def sysdeps():
    return {
        f"lib/rocm_sysdeps/lib/{ELF}": library(ELF, [Z]),
        f"lib/rocm_sysdeps/lib/{Z}": library(Z),
        "lib/rocm_sysdeps/lib/libelf.so": link(ELF),
        "lib/librocx.so.1": library("librocx.so.1"),
    }


def staged_prefix(project):
    project.run("stage", project.base / "root")
    return project.base / "root/opt/rocm"


def load(path):
    run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", path)


@pytest.mark.parametrize(
    ("path", "soname", "runpath"),
    [
        (MODULE, "", "$ORIGIN:$ORIGIN/../../.."),
        (MODULE, "", "$ORIGIN/../../.."),
        ("lib/librocy.so.1", "librocy.so.1", "$ORIGIN"),
    ],
)
def test_library_whose_runpath_misses_a_private_one_loads(project, path, soname, runpath):
    project.bump(sysdeps() | {path: library(soname, [ELF], runpath=runpath)})
    assert project.findings() == set()
    assert not {ELF, Z} & set(plan_of(project).runtime.needs.sonames)
    prefix = staged_prefix(project)
    load(prefix / path)
    assert not (prefix / "lib/libelf.so").exists()
    assert plan_of(project).loader_directories == ["/opt/rocm/lib"]


def test_nothing_is_linked_for_a_runpath_that_is_right(project):
    right = library("librocy.so.1", [ELF], runpath="$ORIGIN/rocm_sysdeps/lib")
    project.bump(sysdeps() | {"lib/librocy.so.1": right})
    assert f"/opt/rocm/lib/{ELF}" not in plan_of(project).placements


def test_plug_in_gets_amds_copy_of_a_system_library_and_nobody_else_does(project):
    files = {"lib/llvm/lib/libomp.so": library("libomp.so")}
    files["lib/plugins/x/plugin.so"] = library("", ["libomp.so"])
    project.bump(files)
    assert "libomp.so" not in plan_of(project).runtime.needs.sonames
    assert project.staged()["lib/plugins/x/libomp.so"] == "-> ../../llvm/lib/libomp.so"


def test_public_library_that_can_only_get_the_distros_copy_is_said(project):
    files = {"lib/llvm/lib/libomp.so": library("libomp.so")}
    project.bump(files | {"lib/librocx.so.1": library("librocx.so.1", ["libomp.so"])})
    assert project.findings() == {("distros-copy", "libomp.so")}
    assert "libomp.so" in plan_of(project).runtime.needs.sonames


def test_alias_of_another_library_is_not_taken_for_the_distros(project):
    files = {"lib/llvm/lib/libomp.so": library("libomp.so")}
    files["lib/llvm/lib/libgomp.so.1"] = link("libomp.so")
    project.bump(files | {"lib/plugins/x/plugin.so": library("", ["libgomp.so.1"])})
    assert project.findings() == set()
    assert "libgomp.so.1" in plan_of(project).runtime.needs.sonames


def test_name_that_would_shadow_is_an_error_and_is_not_asked_of_the_distro(project):
    files = {"lib/llvm/lib/libLLVM.so.22": library("libLLVM.so.22")}
    project.bump(files | {"bin/tool": program(["libLLVM.so.22"])}, status=1)
    assert project.findings() == {("unresolved-soname", "libLLVM.so.22")}
    assert "libLLVM.so.22" not in plan_of(project).runtime.needs.sonames


def test_application_that_links_a_bundled_library_of_amds_loads(project):
    tables = f'[keep]\nlibraries = ["{ELF}"]\n[expect]\nlibraries = ["{ELF}"]'
    project.bump(sysdeps(), tables=tables)
    assert project.findings() == set()
    prefix = staged_prefix(project)
    load(prefix / "lib" / ELF)
    assert not (prefix / "lib/librocx.so.1").exists()


@pytest.mark.parametrize("expected", ['libraries = ["librocy.so.1"]', 'paths = ["bin/tool"]'])
def test_expectation_is_not_met_by_a_waiver(project, expected):
    files = {
        "lib/librocx.so.1": library("librocx.so.1", ["libcholmod.so.3"]),
        "lib/librocy.so.1": library("librocy.so.1", ["librocx.so.1"]),
        "bin/tool": program(["librocy.so.1"]),
    }
    waiver = '[[waiver]]\nrule = "unresolved-soname"\nsubjects = ["libcholmod*"]\nreason = "Old."\n'
    project.bump(files, tables=waiver)
    project.bump(files, tables=f"{waiver}[expect]\n{expected}", status=1)
    [finding] = project.report("lint")
    assert finding["rule"] == "unmet-expectation"
    assert "since lib/librocx.so.1 needs libcholmod.so.3" in finding["message"]


@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o644), (0o700, 0o755)])
def test_library_that_only_root_could_read_is_readable(project, mode, expected):
    project.bump({"lib/librocx.so.1": File(library("librocx.so.1").data, 0o100000 | mode)})
    assert (staged_prefix(project) / "lib/librocx.so.1").stat().st_mode & 0o777 == expected
