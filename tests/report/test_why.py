import shutil

import pytest

from rocmpack.lint.manual import explanations
from rocmpack.system.rocm import layout
from rpmkit import library, link, program
from support.gpu import kpack, kpack_library
from support.plans import plan_of


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("librocblas.so", ["rocblas-devel-1.0", "rocm-demo-bin (runtime)", "follows-target"]),
        ("libroctx64.so.4", ["roctracer-1.0", "needed by  lib/librocblas.so.4"]),
        ("/opt/rocm-6.1.0/include/hsa/hsa.h", ["rocm-demo-devel-bin", "headers"]),
        ("llvm/bin/ld.lld", ["/opt/rocm/lib/llvm/bin/ld.lld", "rocm-llvm-1.0"]),
        ("libnuma.so.1", ["numactl on Arch", "needed by  lib/libamdhip64.so.6"]),
        ("libOpenCL.so.1", ["left out", "shadows-system"]),
        ("amdocl64.icd", ["rocmpack makes it", "opencl-icd"]),
    ],
)
def test_why_answers_from_the_lock(project, query, expected):
    project.run("demo", ".")
    shutil.rmtree(project.cache)
    answer = project.run("why", query).stdout
    assert [text for text in expected if text not in answer] == []


def test_unknown_name_gets_the_nearest(project):
    project.run("demo", ".")
    assert "did you mean librocblas.so?" in project.refused("why", "librocblass.so")


@pytest.mark.usefixtures("gcc")
def test_why_names_the_package_and_the_claim(project):
    files = {
        "lib/liba.so.1": library("liba.so.1", ["libb.so.1"]),
        "lib/libb.so.1": library("libb.so.1"),
    }
    project.bump_tarball(files, tables='[[package]]\nname = "a-bin"\nlibraries = ["liba.so"]')
    assert project.run("why", "libb.so.1").stdout.splitlines() == [
        "/opt/rocm/lib/libb.so.1",
        "  tarball    therock-dist-linux-multiarch-6.1.0.tar.gz",
        "  package    a-bin",
        "  claimed by liba.so",
        "  rule       library",
        "  needed by  lib/liba.so.1",
    ]


@pytest.mark.usefixtures("gcc")
def test_why_tells_what_makes_a_package_require_another(project):
    files = {"bin/tool": program(["liba.so.1"]), "lib/liba.so.1": library("liba.so.1")}
    project.bump(files, tables='[[package]]\nname = "tool-bin"\npaths = ["bin"]')
    answer = project.run("why", "tool-bin").stdout
    assert "  requires   trial-bin, as bin/tool needs lib/liba.so.1\n" in answer


@pytest.mark.usefixtures("gcc")
def test_why_follows_an_inherited_rpath(project):
    rpath = {"runpath": "$ORIGIN/a:$ORIGIN/b", "flags": ("-Wl,--disable-new-dtags",)}
    files = {
        "lib/libtop.so.1": library("libtop.so.1", ["liba.so.1"], **rpath),
        "lib/a/liba.so.1": library("liba.so.1", ["libb.so.1"], flags=rpath["flags"]),
        "lib/b/libb.so.1": library("libb.so.1"),
    }
    project.bump(files)
    answer = project.run("why", "libb.so.1").stdout
    assert "needed by  lib/a/liba.so.1" in answer
    assert "not in the packages" not in answer


@pytest.mark.usefixtures("gcc")
def test_why_names_the_libraries_that_read_a_kpack_archive(project):
    files = {
        "lib/liba.so.1": kpack_library("liba.so.1", "ours"),
        "lib/libb.so.1": kpack_library("libb.so.1", "theirs"),
        ".kpack/ours_gfx1100.kpack": kpack("gfx1100", "liba.so.1"),
        ".kpack/theirs_gfx1100.kpack": kpack("gfx1100", "libb.so.1"),
    }
    project.bump(files)
    assert project.run("why", "ours_gfx1100.kpack").stdout.endswith("  read by    lib/liba.so.1\n")


@pytest.mark.usefixtures("gcc")
def test_why_tells_who_has_an_opened_library(project):
    project.bump({"lib/libx.so.1": library("libx.so.1", opens=["libnuma.so"])})
    assert project.run("why", "libnuma.so").stdout.splitlines() == [
        "libnuma.so is not in the packages",
        "  from       numactl on Arch, numactl-libs and numactl-devel on Fedora",
        "  opened by  lib/libx.so.1",
    ]


@pytest.mark.usefixtures("gcc")
def test_every_rule_that_why_prints_is_explained(project):
    ids = "/opt/amdgpu/share/libdrm/amdgpu.ids"
    files = {
        "lib/libamdocl64.so.2.1": library("libamdocl64.so.2", opens=[ids]),
        "lib/libOpenCL.so.1": library("libOpenCL.so.1"),
        "lib/llvm/bin/amdclang": program(),
        "lib/libx.a": "",
        "lib/llvm/amdgcn/bitcode/ocml.bc": "",
        "amdgcn": link("lib/llvm/amdgcn"),
        "bin/dangling": link("absent"),
    }
    project.bump(files)
    plan = plan_of(project)
    printed = {placement.rule for placement in (*plan.placements.values(), *plan.dropped)}
    defaults = {rule.name for rule in layout().rules}
    assert printed >= {"real-directory", "gpu-ids-link", "shadows-system", "compiler-link"}
    assert (printed | defaults) - explanations().keys() == set()


def test_why_takes_a_path_under_the_recipes_own_prefix(project):
    project.bump({"share/a": ""}, top='prefix = "/opt/sw/{version}"')
    assert "part-1.0" in project.run("why", "/opt/sw/6.1.0/share/a").stdout
