"""`[[package]]` and `[devel]`: who gets which path, and which siblings each then needs."""

import sys

import pytest

from rpmkit import Rpm, directory, executable, library, link, program
from support.plans import declared, files_of, package_of, plan_of
from support.project import LICENCE
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")

ICD = "/etc/OpenCL/vendors/amdocl64.icd"
LOADER_ENTRY = "/etc/ld.so.conf.d/trial-bin.conf"
ALL_GPUS = "trial-all-gpus-bin"
PER_FAMILY = '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"\n'
OPENCL = '[[package]]\nname = "cl-bin"\nlibraries = ["libamdocl64.so"]\n'


def claim(name, key, *values):
    return f'[[package]]\nname = "{name}"\n{key} = {list(values)}\n'


def stack():
    return {
        "lib/libhsa.so.1.5": library("libhsa.so.1", ["libnuma.so.1"]),
        "lib/libamdocl64.so": library("libamdocl64.so", ["libhsa.so.1"]),
        "lib/libhip.so.6": library("libhip.so.6", ["libhsa.so.1", "libelf.so.1"]),
        "include/x.h": "",
    }


def kernels(*gpus):
    files = {"lib/librocblas.so.4": library("librocblas.so.4")}
    for gpu in gpus:
        files[f"lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat"] = gpu
        files[f"lib/rocblas/library/Kernels.so-000-{gpu}.hsaco"] = gpu
    return files


# Paths and libraries


def test_first_claim_wins_and_the_rest_stays_in_its_half(project):
    files = {"share/a/one": "", "share/a/two": "", "share/b": "", "include/x.h": ""}
    tables = claim("one-bin", "paths", "share/a/one") + claim("a-bin", "paths", "share/a")
    project.bump(files, tables=tables)
    assert files_of(project, "one-bin") == {"share/a/one"}
    assert files_of(project, "a-bin") == {"share/a/two"}
    assert package_of(project, "share/b") == "trial-bin"
    assert package_of(project, "include/x.h") == "trial-devel-bin"


def test_library_is_claimed_with_its_closure_the_icd_and_the_loader_entry(project):
    project.bump(stack(), tables=OPENCL)
    assert files_of(project, "cl-bin") == {
        *("lib/libamdocl64.so", "lib/libhsa.so", "lib/libhsa.so.1", "lib/libhsa.so.1.5"),
        *(ICD, LOADER_ENTRY),
    }


@pytest.mark.parametrize("name", ["libplugin.so.1", "libplug*"])
def test_private_library_is_claimed_without_the_loader_entry(project, name):
    plugin = {"lib/plugins/libplugin.so.1": library("libplugin.so.1")}
    project.bump(stack() | plugin, tables=claim("plugin-bin", "libraries", name))
    assert files_of(project, "plugin-bin") == plugin.keys()


def test_each_package_has_its_own_dependencies_and_its_siblings_exactly(project):
    said = project.bump(stack(), tables=OPENCL).stdout
    depends = declared(project, "depends")
    assert sorted(depends["cl-bin"]) == ["glibc", "numactl", "ocl-icd"]
    assert sorted(depends["trial-bin"]) == ["cl-bin=6.1.0-1", "glibc", "libelf"]
    assert depends["trial-devel-bin"] == ["trial-bin=6.1.0-1"]
    assert "trial-bin requires cl-bin, which has lib/libhsa.so.1" in said


def test_claimed_library_loads_with_only_its_package_and_what_that_requires(project):
    files = {
        "lib/liba.so.1": library("liba.so.1", ["libb.so.1"]),
        "lib/libb.so.1.0": library("libb.so.1"),
        "lib/libc2.so.1": library("libc2.so.1"),
    }
    tables = claim("a-bin", "paths", "lib/liba.*") + claim("b-bin", "paths", "lib/libb.so.1.0")
    project.bump(files, tables=tables)
    project.run("stage", project.base / "root", "--package", "a-bin")
    loading = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"
    loaded = run(sys.executable, "-c", loading, project.base / "root/opt/rocm/lib/liba.so")
    assert loaded.stdout == "42\n"


def test_public_library_requires_whoever_has_the_loader_entry(project):
    project.bump({"lib/liba.so.1": library("liba.so.1")}, tables=claim("a-bin", "paths", "lib"))
    assert plan_of(project).packages["a-bin"].requires == ("trial-bin",)


def test_library_requires_whoever_has_its_soname_link(project):
    files = {"lib/liba.so.1.0": library("liba.so.1")}
    project.bump(files, tables=claim("link-bin", "paths", "lib/liba.so.1"))
    assert plan_of(project).runtime.requires == ("link-bin",)


def test_package_that_needs_nothing_requires_nothing(project):
    project.bump(stack(), tables=claim("doc-bin", "paths", "share/doc"))
    assert declared(project, "depends")["doc-bin"] == []
    assert "doc-bin" in declared(project, "optdepends")["trial-bin"]


def test_link_follows_its_claimed_target(project):
    files = {"share/a/file": "", "bin/to-file": link("../share/a/file"), "a": link("share/a")}
    project.bump(files, tables=claim("a-bin", "paths", "share/a"))
    assert files_of(project, "a-bin") == files.keys()


def test_claimed_link_requires_the_package_of_its_target(project):
    files = {"include/x.h": "", "share/x.h": link("../include/x.h")}
    project.bump(files, tables=claim("a-bin", "paths", "share/x.h"))
    assert plan_of(project).packages["a-bin"].requires == ("trial-devel-bin",)


def test_script_requires_the_package_of_its_interpreter(project):
    files = {"bin/engine": program(), "bin/tool": executable("#!/usr/bin/env engine\n")}
    project.bump(files, tables=claim("engine-bin", "paths", "bin/engine"))
    assert plan_of(project).runtime.requires == ("engine-bin",)


def test_library_that_is_only_opened_is_suggested(project):
    files = {
        "lib/liba.so.1": library("liba.so.1", opens=["libb.so.1"]),
        "lib/libb.so.1": library("libb.so.1"),
    }
    tables = claim("a-bin", "paths", "lib/liba.*") + claim("b-bin", "paths", "lib/libb.*")
    project.bump(files, tables=tables, status=None)
    assert plan_of(project).packages["a-bin"].suggests == ("b-bin",)


def test_library_requires_the_package_with_data_that_it_reads_on_any_gpu(project):
    files = {"lib/librccl.so.1": library("librccl.so.1"), "share/rccl/algorithms.xml": ""}
    project.bump(files, tables=claim("data-bin", "paths", "share/rccl"))
    assert plan_of(project).runtime.requires == ("data-bin",)


def test_icd_goes_with_a_driver_that_is_claimed_by_path(project):
    project.bump(stack(), tables=claim("cl-bin", "paths", "lib/libamdocl64.so"))
    assert files_of(project, "cl-bin") == {"lib/libamdocl64.so", ICD}


# GPUs


@pytest.mark.parametrize(
    ("per", "groups"),
    [
        ("family", ["gfx90a", "gfx94x", "gfx110x"]),
        ("gfx", ["gfx90a", "gfx942", "gfx1100", "gfx1101"]),
    ],
)
def test_per_makes_a_package_for_each_group_and_the_host_leads_to_them(project, per, groups):
    files = kernels("gfx90a", "gfx942", "gfx1100", "gfx1101")
    project.bump(files, tables=PER_FAMILY.replace("family", per))
    names = [f"trial-{group}-bin" for group in groups]
    depends = declared(project, "depends")
    assert list(depends) == ["trial-bin", *names, ALL_GPUS]
    assert depends[names[0]] == ["trial-bin=6.1.0-1"]
    assert declared(project, "optdepends")["trial-bin"] == names


def test_gpu_package_takes_every_kind_of_per_gpu_file(project):
    own = {
        ".kpack/blas_lib_gfx942.kpack": "",
        "share/miopen/db/gfx942130.db": "",
        "lib/libMIOpenCKGroupedConv_gfx942.so": library("libMIOpenCKGroupedConv_gfx942.so"),
        "lib/libdevice_conv_operations_gfx942.a": "",
        "lib/hipdnn_plugins/engines/arch_content/rocke/gfx942/kernels.bin": "",
    }
    project.bump(own, tables=PER_FAMILY, status=None)
    assert files_of(project, "trial-gfx94x-bin") == own.keys()


@pytest.mark.parametrize(
    "path",
    [
        "libexec/rocprofiler-compute/configs/gfx90a/panel.yaml",
        "lib/rocblas/library/Kernels.so-000-gfx1010.hsaco",
        "lib/rocblas/library/TensileLibrary_fallback.dat",
        "share/miopen/db/gfx908.tn.model",
    ],
    ids=["merely-named", "without-an-index", "for-no-gpu", "loaded-by-all"],
)
def test_file_that_is_not_one_gpus_own_stays_in_runtime(project, path):
    project.bump(kernels("gfx90a", "gfx908") | {path: ""}, tables=PER_FAMILY, status=None)
    assert package_of(project, path) == "trial-bin"


def test_kernels_of_amds_tests_stay_in_devel(project):
    path = "share/roctracer/gfx90a_copy.hsaco"
    project.bump(kernels("gfx90a") | {path: ""}, tables=PER_FAMILY)
    assert package_of(project, path) == "trial-devel-bin"


@pytest.mark.parametrize(("per", "owner"), [("family", "trial-gfx110x-bin"), ("gfx", "trial-bin")])
def test_file_of_several_gpus_is_claimed_only_if_they_share_a_package(project, per, owner):
    common = {"lib/rocblas/library/fallback.dat": "the same"}
    rpms = [Rpm(f"blas-{gpu}", common) for gpu in ("gfx1100", "gfx1101")]
    files = kernels("gfx1100", "gfx1101")
    project.bump(files, *rpms, tables=PER_FAMILY.replace("family", per), status=None)
    assert package_of(project, "lib/rocblas/library/fallback.dat") == owner


def test_gfx_claims_targets_and_families_before_per_takes_the_rest(project):
    tables = claim("instinct-bin", "gfx", "gfx90a", "gfx94X") + PER_FAMILY
    project.bump(kernels("gfx90a", "gfx942", "gfx1100"), tables=tables)
    packages = plan_of(project).packages
    assert list(packages) == ["trial-bin", "instinct-bin", "trial-gfx110x-bin", ALL_GPUS]
    assert packages["instinct-bin"].gpus == ("gfx90a", "gfx942")
    assert project.findings() == set()


def test_per_is_narrowed_by_gfx_and_by_slim(project):
    tables = PER_FAMILY + 'gfx = ["gfx90a", "gfx1100"]\n[slim]\ngfx = ["gfx942", "gfx1100"]'
    project.bump(kernels("gfx90a", "gfx942", "gfx1100"), tables=tables)
    assert list(plan_of(project).packages) == ["trial-bin", "trial-gfx110x-bin", ALL_GPUS]


def test_paths_that_take_only_kernels_make_a_gpu_package(project):
    project.bump(kernels("gfx90a", "gfx942"), tables=claim("mi200-bin", "paths", "**/*gfx90a*"))
    plan = plan_of(project)
    assert plan.packages["mi200-bin"].requires == ("trial-bin",)
    assert plan.runtime.requires == ()


def test_gpu_stands_in_descriptions_and_metadata(project):
    metadata = 'description = "For {gpu}"\narch.provides = ["kernels-{gpu}={version}"]\n'
    project.bump(kernels("gfx942"), tables=PER_FAMILY + metadata)
    assert declared(project, "pkgdesc")["trial-gfx94x-bin"] == ["For gfx94x"]
    assert "kernels-gfx94x=6.1.0" in declared(project, "provides")["trial-gfx94x-bin"]


# Devel, and empty packages


def test_devel_can_be_renamed(project):
    project.bump(stack(), tables='[devel]\nname = "{name}-dev"')
    assert list(declared(project, "depends")) == ["trial-bin", "trial-bin-dev"]
    assert plan_of(project).packages["trial-bin-dev"].rpm_name == "trial-bin-dev"


def test_devel_can_be_merged_with_its_metadata(project):
    project.bump(stack(), tables='[devel]\nmerge = true\narch.optdepends = ["cmake: to build"]')
    assert declared(project, "optdepends") == {"trial-bin": ["cmake"]}
    assert "include/x.h" in project.staged()


@pytest.mark.parametrize(
    ("files", "tables"),
    [
        ({"share/a": ""}, ""),
        ({"share/a": "", "include/hollow": directory()}, ""),
        ({"share/a": "", "include/x.h": ""}, '[keep]\npaths = ["share/a"]'),
        ({"share/a": "", "share/hollow": directory()}, claim("a-bin", "paths", "share/hollow")),
        ({"share/a": ""}, claim("a-bin", "paths", "share/a") + 'releases = ">=7"'),
    ],
    ids=["no-devel-files", "devel-directory", "keep", "claimed-directory", "other-release"],
)
def test_empty_package_is_not_built(project, files, tables):
    project.bump(files, tables=tables)
    assert list(declared(project, "depends")) == ["trial-bin"]
    assert "%package" not in (project.out / "trial-bin.spec").read_text()


# Mistakes


@pytest.mark.parametrize(
    ("tables", "subject"),
    [
        (claim("a-bin", "paths", "share/doc", "share/html"), "share/html"),
        (claim("a-bin", "libraries", "libabsent.so"), "libabsent.so"),
        (claim("a-bin", "gfx", "gfx90a", "gfx950"), "gfx950"),
        (claim("a-bin", "paths", "share") + claim("b-bin", "paths", "share/doc"), "b-bin"),
        (claim("a-bin", "gfx", "gfx90a") + PER_FAMILY, "{stem}-{gpu}-bin"),
    ],
    ids=["path", "library", "gpu", "all-taken", "no-gpu-left"],
)
def test_claim_that_matches_nothing_is_a_finding(project, tables, subject):
    project.bump(kernels("gfx90a"), tables=tables)
    assert project.findings() == {("unmatched-pattern", subject)}


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (claim("{name}", "paths", "share"), "two packages are called trial-bin"),
        (claim("trial-devel-bin", "paths", "share"), "two packages are called trial-devel-bin"),
        (claim("trial-bin-devel", "paths", "share"), "two packages are called trial-bin-devel"),
        ('[devel]\nname = "{stem}-bin"', "two packages are called trial-bin"),
        (claim("trial-gfx90a-bin", "paths", "share") + PER_FAMILY, "called trial-gfx90a-bin"),
        (claim("rocblas", "paths", "lib"), "rocblas is an official Arch package"),
        (claim("all-bin", "paths", "/opt", "/etc"), "nothing is left for trial-bin"),
        ('[[rule]]\npaths = ["lib", "share"]\nrole = "drop"', "leaves out every file"),
    ],
)
def test_impossible_set_of_packages_is_refused(project, tables, cause):
    project.publish(Rpm("part", kernels("gfx90a") | {"share/a": ""}))
    project.write_recipe(["part"], tables=tables)
    assert cause in project.refused("bump", "6.1")


def test_bases_package_that_gets_no_file_is_said(project):
    project.publish(Rpm("part", LICENCE | {"share/a": "", "share/b": ""}))
    project.write_recipe(["part"], tables=claim("{stem}-a-bin", "paths", "share/a"))
    heir = 'name = "heir-bin"\nextends = "trial-bin"\n[keep]\npaths = ["share/b"]'
    (project.root / "recipes/heir-bin.toml").write_text(heir)
    done = project.run("bump", "6.1", "--recipe", "heir-bin")
    assert "-a-bin in [[package]] matches nothing" in done.stdout
