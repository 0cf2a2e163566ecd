"""Building against the packages: CMake files, .pc files, headers, the compiler and amdsmi."""

import json
import subprocess
import sys

import pytest

from rpmkit import File, Rpm, executable, library, program
from support.building import INSTALL, KINDS, bump_and_build, installed, staged
from support.needing import need
from support.plans import declared, files_of, plan_of
from support.project import FORMATS, LICENCE, clean_environment
from support.tools import run
from tarkit import Tarball

pytestmark = pytest.mark.usefixtures("gcc")

STAGE = "/__w/rockrel/rockrel/build/third-party/x/stage"


def config(name, location="", includes="${_IMPORT_PREFIX}/include", more=""):
    """A package like those that CMake exports, which stops if its library is missing."""
    text = f"""\
include(CMakeFindDependencyMacro)
{more}
get_filename_component(_IMPORT_PREFIX "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
add_library({name}::all INTERFACE IMPORTED)
set_target_properties({name}::all PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "{includes}")
"""
    if location:
        text += f"""\
list(APPEND _cmake_import_check_files_for_{name} "${{_IMPORT_PREFIX}}/{location}")
if(NOT EXISTS ${{_cmake_import_check_files_for_{name}}})
  message(FATAL_ERROR "this file does not exist")
endif()
"""
    return {f"lib/cmake/{name}/{name}-config.cmake": text}


def pc(name, prefix="${pcfiledir}/../..", more=""):
    text = f"prefix={prefix}\nName: {name}\nDescription: d\nVersion: 1\n{more}\n"
    flags = f"Libs: -L${{prefix}}/lib -l{name}\nCflags: -I${{prefix}}/include\n"
    return {f"lib/pkgconfig/{name}.pc": text + flags}


def component(name):
    files = {f"lib/lib{name}.so.3": library(f"lib{name}.so.3"), f"include/{name}.h": ""}
    return files | config(name, f"lib/lib{name}.so.3") | pc(name)


def compiler():
    tools = ("clang", "clang++", "ld.lld", "clang-offload-bundler", "llvm-objcopy", "clangd")
    files = {f"lib/llvm/bin/{name}": program() for name in tools}
    return files | {"bin/hipcc": executable("#!/usr/bin/env perl\n"), "share/hip/version": ""}


def drop(*paths):
    return f'[[rule]]\nrole = "drop"\npaths = {json.dumps(paths)}\n'


def claim(*paths):
    return f'[[package]]\nname = "part-bin"\npaths = {json.dumps(paths)}\n'


def said(project):
    return {(found["rule"], found["subject"]): found["message"] for found in project.report("lint")}


# What is left out


@pytest.mark.parametrize("archive_format", FORMATS)
def test_library_that_is_left_out_takes_its_config_pc_file_and_headers(project, archive_format):
    files = component("fftw3") | component("rocx") | config("other", "lib/libfftw3.so.3")
    done = project.bump_as(archive_format, files | {"include/fftw3q.f03": ""})
    assert files_of(project, "trial-devel-bin") == component("rocx").keys() - {"lib/librocx.so.3"}
    assert "left out, with their libraries: include/fftw3.h" in done.stdout
    assert project.findings() == set()


@pytest.mark.slow
def test_cmake_goes_on_in_a_project_that_probes_for_what_is_left_out(project):
    project.bump_tarball(component("fftw3") | component("rocx"))
    project.run("stage", "--devel", project.base / "root")
    script = "project(p NONE)\nfind_package(fftw3 QUIET)\nfind_package(rocx REQUIRED)\n"
    (project.base / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.16)\n{script}")
    prefix = f"-DCMAKE_PREFIX_PATH={project.base}/root/opt/rocm"
    run("cmake", prefix, "-S", project.base, "-B", project.base / "build")


def test_headers_stay_if_another_includes_them_or_a_library_reads_them(project):
    files = component("rocx") | component("rocrand") | {"include/rocrand/kernel.h": ""}
    files |= {"lib/libMIOpen.so.1": library("libMIOpen.so.1"), "include/a.h": "#include <rocx.h>"}
    project.bump_tarball(files, tables=drop("lib/librocx.*", "lib/librocrand.*"), status=None)
    headers = {path for path in plan_of(project).placements if path.endswith(".h")}
    names = ("a.h", "rocx.h", "rocrand/kernel.h")
    assert headers == {f"/opt/rocm/include/{name}" for name in names}


def test_files_that_also_use_a_bundled_library_stay_and_take_the_distros(project):
    files = component("rocx") | component("fftw3")
    files["lib/pkgconfig/rocx.pc"] += "Libs: -L${prefix}/lib -lrocx -lfftw3\n"
    files |= config("rocx", "lib/librocx.so.3", more="find_dependency(fftw3)")
    project.bump_tarball(files)
    assert "lib/pkgconfig/rocx.pc" in files_of(project, "trial-devel-bin")
    assert declared(project, "optdepends")["trial-devel-bin"] == ["fftw"]
    assert project.findings() == set()


def test_rule_of_the_recipe_keeps_a_header_without_its_library(project):
    tables = '[[rule]]\nrole = "devel"\npaths = ["include/fftw3.h"]'
    files = component("fftw3") | {"lib/librocx.so.1": library("librocx.so.1")}
    project.bump_tarball(files, tables=tables)
    assert files_of(project, "trial-devel-bin") == {"include/fftw3.h"}


@pytest.mark.parametrize(
    ("dropped", "subject"),
    [
        ("include/rocx.h", "include/rocx.h"),
        ("lib/cmake/rocx", "lib/cmake/rocx/rocx-config.cmake"),
        ("lib/pkgconfig/rocx.pc", "lib/pkgconfig/rocx.pc"),
        ("bin/tool", "bin/tool"),
    ],
)
def test_dropping_what_a_build_needs_is_an_error(project, dropped, subject):
    files = component("rocx") | {"include/rocy.h": '#include "rocx.h"', "bin/tool": ""}
    files |= config("rocy", "bin/tool", more="find_dependency(rocx)")
    files |= pc("rocy", more="Requires: rocx")
    project.bump_tarball(files, tables=drop(dropped), status=1)
    assert project.findings() == {("missing-build-file", subject)}


def test_moving_what_a_config_names_is_an_error(project):
    move = '[[move]]\nfrom = "lib/librocx.so.3"\nto = "lib64/librocx.so.3"'
    project.bump_tarball(component("rocx"), tables=move, status=1)
    assert ("missing-build-file", "lib/librocx.so.3") in project.findings()


def test_dropping_what_only_some_builds_need_is_a_warning(project):
    files = {"include/a.h": "#if NVIDIA\n#include <b.h>\n#endif", "include/b.h": ""}
    project.bump_tarball(files, tables=drop("include/b.h"))
    assert project.findings() == {("unresolved-build-dependency", "include/b.h")}


# Paths of the build machine


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (pc("x", STAGE), pc("x", "/opt/rocm")),
        (pc("x", f"{STAGE}/lib"), pc("x", "/opt/rocm")),
        (pc("x", ' "/__w/x/y"'), pc("x", ' "/opt/rocm"')),
        (pc("x", "/__w/b", "a=/__w/b/lib"), pc("x", "/opt/rocm", "a=/opt/rocm/lib")),
        (pc("x", "/", "exec_prefix=/usr"), pc("x", "/opt/rocm", "exec_prefix=/usr")),
        (pc("x", "/b/c", "exec_prefix=/b/c"), pc("x", "/opt/rocm", "exec_prefix=/opt/rocm")),
        (pc("x", "/__w/build"), pc("x", "/opt/rocm")),
        (pc("x", "/usr/local", "a=/usr/local/a"), pc("x", "/opt/rocm", "a=/usr/local/a")),
        (pc("x", "/opt/rocm-6.0.0"), pc("x", "/opt/rocm")),
        (pc("x", "/opt/rocm-6.1.0"), pc("x", "/opt/rocm-6.1.0")),
        (pc("x", more=f"libdir={STAGE}/lib"), pc("x", more="libdir=/opt/rocm/lib")),
        (config("x", includes=f"{STAGE}/include"), config("x", includes="/opt/rocm/include")),
        (
            config("x", more='set(L "-L/__w/b/lib/pkgconfig/../../lib;-lm")'),
            config("x", more='set(L "-L/opt/rocm/lib/pkgconfig/../../lib;-lm")'),
        ),
    ],
)
def test_build_prefix_is_rewritten_where_that_is_certain(project, written, expected):
    project.bump_tarball(component("rocx") | written)
    [(path, text)] = expected.items()
    assert project.staged("--devel")[path].decode() == text
    assert project.findings() == set()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (pc("x", "/b/out", "a=/b/outside/c"), pc("x", "/opt/rocm", "a=/b/outside/c")),
        (pc("x", "/opt/my rocm/x"), pc("x", "/opt/my rocm/x")),
        (config("x", more=f"set(A /x{'/a' * 20000})"),) * 2,
    ],
    ids=["longer name", "space", "endless"],
)
def test_path_that_only_looks_like_a_build_prefix_is_named_and_left(project, written, expected):
    project.bump_tarball(component("rocx") | written)
    [(path, text)] = expected.items()
    assert project.staged("--devel")[path].decode() == text
    assert ("build-host-path", path) in project.findings()


def test_only_include_directory_of_a_package_is_the_prefixs_if_its_headers_are_there(project):
    project.bump_tarball(config("x", includes="/conda/env/include") | {"include/x/x.h": ""})
    [(path, text)] = config("x", includes="/opt/rocm/include").items()
    assert project.staged("--devel")[path].decode() == text

    both = config("x", includes="${_IMPORT_PREFIX}/include;/conda/boost/include")
    project.publish_tarballs(Tarball(LICENCE | both | {"include/x/x.h": ""}, version="6.2.0"))
    project.run("bump", "6.2")
    assert project.findings() == {("build-host-path", path)}


def test_pc_file_in_debians_directory_gets_the_prefix(project):
    path = "lib/x86_64-linux-gnu/pkgconfig/e.pc"
    project.bump_tarball({path: f"prefix={STAGE}\n", "share/a": ""})
    assert project.staged("--devel")[path] == b"prefix=/opt/rocm\n"


def test_prefix_of_its_own_is_written_in_every_branch_and_in_no_other_name(project):
    text = "if(EXISTS {0}/lib)\nset(R {0})\nendif()\nset(E /opt/rocm-extras/x)"
    files = component("rocx") | config("x", more=text.format("/opt/rocm"))
    project.bump_tarball(files, top='prefix = "/opt/sw/r"')
    [(path, expected)] = config("x", more=text.format("/opt/sw/r")).items()
    assert project.staged("--devel")[f"/opt/sw/r/{path}"].decode() == expected


def test_prefix_of_its_own_is_written_for_every_name_of_the_usual_one(project):
    more = "a=/opt/rocm/lib\nb=/opt/rocm-6.1.0/lib"
    top = 'maintainer = "M <m@example.invalid>"\nprefix = "/opt/rocm-releases/{version}"'
    project.bump_tarball(component("rocx") | pc("x", STAGE, more), top=top)
    own = "/opt/rocm-releases/6.1.0"
    [expected] = pc("x", own, f"a={own}/lib\nb={own}/lib").values()
    assert project.staged("--devel")[f"{own}/lib/pkgconfig/x.pc"].decode() == expected
    assert project.findings() == set()


def test_uncertain_path_is_named_until_an_edit_mends_it(project):
    files = component("rocx") | config("x", includes="/__w/source/x/include")
    project.bump_tarball(files)
    [(rule, _), message] = said(project).popitem()
    assert (rule, "/__w/source/x/include" in message) == ("build-host-path", True)

    edit = "[[edit]]\npaths = [\"lib/cmake\"]\nreplace = '\"/__w/source/x'\nwith = '\"/opt/rocm'"
    project.bump_tarball(files, tables=edit)
    assert project.findings() == set()


def test_library_at_debians_path_is_named_and_a_bundled_pc_file_is_mended(project):
    libraries = "/usr/lib/x86_64-linux-gnu/libnuma.so;/usr/lib64/libc.so"
    files = config("x", more=f'set_property(TARGET x PROPERTY L "{libraries}")')
    bundled = "lib/sysdeps/lib/pkgconfig/z.pc"
    project.bump_tarball(files | {bundled: "prefix=/home/b/z\n", "include/a.h": ""})
    [message] = said(project).values()
    assert message.endswith("x-config.cmake has /usr/lib/x86_64-linux-gnu/libnuma.so")
    assert project.staged("--devel")[bundled] == b"prefix=/opt/rocm/lib/sysdeps\n"


# Dependencies


def test_archive_that_was_not_chosen_is_named_for_a_config_and_for_a_header(project):
    files = config("x", more="find_dependency(rocprim)") | {"include/x.h": "#include <rocwmma/a.h>"}
    offered = [Rpm(f"{name}-devel", {f"include/{name}/a.h": ""}) for name in ("rocprim", "rocwmma")]
    project.publish(Rpm("part", LICENCE | files), *offered)
    project.write_recipe(["part"])
    done = project.run("bump", "6.1")
    assert "AMD ships it in rocprim-devel" in done.stdout
    assert "AMD ships it in rocwmma-devel" in done.stdout


def test_what_nothing_has_is_named_and_what_the_distro_has_is_recommended(project):
    asks = "find_dependency(rocprim)\nfind_dependency(Threads)\nfind_dependency(ZLIB)"
    header = "#include <stdio.h>\n#include <sys/a.h>\n#include <libdrm/drm.h>\n#include <rocz/z.h>"
    files = config("x", "lib/libx.a", more=asks) | pc("x", more="Requires: absent")
    project.bump_tarball(files | {"include/x.h": header})
    subjects = {"cmake(rocprim)", "pkgconfig(absent)", "rocz/", "lib/libx.a"}
    assert project.findings() == {("unresolved-build-dependency", name) for name in subjects}
    assert declared(project, "optdepends")["trial-devel-bin"] == ["libdrm", "zlib"]


def test_devel_requires_what_the_compiler_needs_and_runtime_recommends_it(project):
    project.bump_tarball(compiler() | {"include/x.h": "#include <libdrm/drm.h>"})
    assert {"gcc", "perl"} <= set(declared(project, "depends")["trial-devel-bin"])
    assert {"gcc", "perl"} <= set(declared(project, "optdepends")["trial-bin"])
    spec = (project.out / "trial-bin.spec").read_text().split()
    assert {"gcc-c++", "libdrm-devel"} <= set(spec)
    printed = project.run("stage", "--devel", project.base / "root").stdout.split()
    assert {"g++", "libdrm-dev", "perl"} <= set(printed)


@pytest.mark.parametrize("claimed", ["lib/librocx.*", "include/rocx.h"])
def test_devel_requires_the_package_with_what_its_files_name(project, claimed):
    files = component("rocx") | {"include/a.h": "#include <rocx.h>", "share/a": ""}
    project.bump_tarball(files, tables=claim(claimed))
    packages = plan_of(project).packages
    assert "part-bin" in packages["trial-devel-bin"].requires
    assert packages["trial-bin"].requires == ()


def test_lock_without_these_facts_says_so(project):
    project.bump_tarball(component("rocx"))
    assert "CMake" not in project.run("lint").stderr
    pins = project.lock / "pins.toml"
    pins.write_text(pins.read_text().replace("facts = 1\n", ""))
    assert "headers name; the next bump adds that" in project.run("lint", status=None).stderr


def test_headers_of_other_projects_are_said(project):
    names = ("flatbuffers/base.h", "zstd.h", "hip/hip.h", "thrust/a.h", "x.h")
    done = project.bump_tarball({f"include/{name}": "" for name in names})
    assert "a project's own: include/flatbuffers, include/zstd.h\n" in done.stdout


# The compiler


def test_kept_compiler_comes_with_what_it_runs(project):
    project.bump_tarball(compiler(), tables='[keep]\npaths = ["bin/hipcc"]')
    assert compiler().keys() - project.staged().keys() == {"lib/llvm/bin/clangd"}


def test_kept_header_comes_with_what_it_includes(project):
    files = {"include/a.h": "#include <b.h>", "include/b.h": "", "include/c.h": ""}
    project.bump_tarball(files, tables='[keep]\npaths = ["include/a.h"]')
    assert files_of(project, "trial-devel-bin") == {"include/a.h", "include/b.h"}


@pytest.mark.parametrize("user", ["bin/hipcc", "lib/libamdhip64.so.6"])
def test_runtime_requires_the_package_that_claims_its_linker(project, user):
    files = compiler() | {"lib/libamdhip64.so.6": library("libamdhip64.so.6")}
    files = {path: file for path, file in files.items() if path == user or "llvm" in path}
    project.bump_tarball(files, tables=claim("lib/llvm/bin"), status=None)
    assert plan_of(project).runtime.requires == ("part-bin",)


def test_compiler_without_a_program_that_it_needs_is_an_error(project):
    tables = drop("**/clang-offload-bundler", "**/llvm-objcopy")
    project.bump_tarball(compiler(), tables=tables, status=1)
    message = said(project)["broken-compiler", "lib/llvm/bin/clang"]
    assert message.startswith("lib/llvm/bin/clang-offload-bundler: needed by")


def test_compiler_without_some_of_its_headers_is_a_warning(project):
    files = compiler() | {"include/hip/amd.h": "", "include/hip/nvidia.h": ""}
    project.bump_tarball(files, tables=drop("include/hip/nvidia.h"))
    assert project.findings() == {("incomplete-compiler", "lib/llvm/bin/clang")}


@pytest.mark.parametrize(("name", "rule"), [("stddef.h", "broken"), ("arm_neon.h", "incomplete")])
def test_only_clangs_headers_that_every_program_reads_must_stay(project, name, rule):
    headers = {f"lib/llvm/lib/clang/19/include/{own}": "" for own in ("stddef.h", "arm_neon.h")}
    project.bump_tarball(compiler() | headers, tables=drop(f"**/{name}"), status=None)
    assert project.findings() == {(f"{rule}-compiler", "lib/llvm/bin/clang")}


def test_cmakes_language_package_must_stay_with_hips(project):
    files = config("hip") | config("hip-lang") | {"include/a.h": ""}
    project.bump_tarball(files, tables=drop("lib/cmake/hip-lang"), status=1)
    assert project.findings() == {("missing-build-file", *config("hip-lang"))}


# Python


@pytest.mark.parametrize("site", ["python3/dist", "python3.14/site", "python3.15/site"])
def test_amdsmi_imports_from_the_directory_of_each_python(project, site):
    need("bwrap")
    files = {"share/amd_smi/amdsmi/__init__.py": "answer = 42", "share/amd_smi/setup.py": ""}
    project.bump_tarball(files)
    root = project.base / "root"
    project.run("stage", root)
    script = (
        f"import importlib.util, site; site.addsitedir('{root}/usr/lib/{site}-packages')\n"
        "import amdsmi; print(amdsmi.answer, importlib.util.find_spec('setup'))"
    )
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--ro-bind", root / "opt", "/opt"]
    command = [*sandbox, sys.executable, "-IS", "-c", script]
    assert subprocess.check_output(command, env=clean_environment(), text=True) == "42 None\n"


# Through the real builders


@pytest.mark.slow
def test_both_builds_mend_what_stage_mends(project):
    files = component("rocx") | component("fftw3") | pc("x", STAGE)
    files["share/amd_smi/amdsmi/__init__.py"] = ""
    files["bin/tool"] = executable("#!/bin/sh\r\nexit 0\r\n")
    files["lib/private/librocp.so.1"] = library("librocp.so.1")
    files["lib/librocy.so.1"] = File(library("librocy.so.1", ["librocp.so.1"]).data, 0o100600)
    project.bump(files)
    build = bump_and_build(project, "6.1")
    expected = staged(project, project.base / "staged", "--devel")
    assert "usr/lib/python3.15/site-packages/trial-bin.pth" in expected
    for kind in KINDS:
        root = project.base / f"root-{kind}"
        INSTALL[kind](root, *build.packages[kind])
        assert installed(root) == expected
        assert (root / "opt/rocm/lib/librocy.so.1").stat().st_mode & 0o777 == 0o644
