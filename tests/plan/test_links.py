"""Links, the loader's directories, and the files that stand in for AMD's install scripts."""

import pytest

from rpmkit import Rpm, executable, library, link, program, publish
from support.plans import declared
from support.project import FORMATS, LICENCE, Project
from tarkit import Tarball

pytestmark = pytest.mark.usefixtures("gcc")

ICD = "/etc/OpenCL/vendors/amdocl64.icd"
LOADER_ENTRY = "/etc/ld.so.conf.d/trial-bin.conf"


def test_missing_soname_and_bare_links_are_made(project):
    project.bump({f"lib/libx.so.{major}.5": library(f"libx.so.{major}") for major in (9, 10)})
    tree = project.staged()
    assert tree["lib/libx.so"] == "-> libx.so.10"
    assert tree["lib/libx.so.9"] == "-> libx.so.9.5"
    assert tree["lib/libx.so.10"] == "-> libx.so.10.5"


def test_upstreams_own_bare_link_is_kept(project):
    files = {f"lib/libx.so.{major}.0": library(f"libx.so.{major}") for major in (1, 2)}
    project.bump(files | {"lib/libx.so": link("libx.so.1")})
    assert project.staged()["lib/libx.so"] == "-> libx.so.1"


@pytest.mark.parametrize("archive_format", FORMATS)
def test_every_link_resolves_after_relocation(project, archive_format):
    links = {
        "bin/absolute": link("/opt/rocm-6.1.0/lib/llvm/tool"),
        "bin/unversioned": link("/opt/rocm/lib/llvm/tool"),
        "bin/climbing": link("../../rocm-6.1.0/lib/llvm/tool"),
        "bin/through": link("../llvm/tool"),
        "bin/back": link("../llvm/../llvm/tool"),
    }
    project.bump_as(archive_format, {"lib/llvm/tool": "tool", "llvm": link("lib/llvm"), **links})
    tree = project.staged()
    assert {tree[path] for path in links} == {"-> ../lib/llvm/tool"}
    assert tree["/opt/rocm"] is None
    assert tree["/opt/rocm-6.1.0"] == "-> rocm"


def test_link_that_dangles_upstream_is_left_out_and_named(project):
    links = {
        "bin/dangling": link("absent"),
        "bin/loop": link("loop"),
        "bin/chain": link("dangling"),
    }
    said = project.bump(links).stdout
    assert "dangling upstream: bin/chain, bin/dangling, bin/loop" in said
    assert not project.staged().keys() & links.keys()


def test_chain_of_links_past_the_kernels_limit_is_left_out(project):
    chain = {f"l{number}": link(f"l{number - 1}") for number in range(1, 43)}
    project.bump({"l0": "end", **chain})
    tree = project.staged()
    assert "l40" in tree
    assert "l41" not in tree


def test_tarball_of_todays_rocm_gets_the_prefix_links_of_its_rpms(project):
    files = {"lib/file": "", "bin/tool": link("/opt/rocm/core-10.1/lib/file")}
    project.bump_tarball(Tarball(LICENCE | files, version="10.1.0"))
    tree = project.staged()
    assert {tree[name] for name in ("core", "core-10", "core-10.1")} == {"-> ."}
    assert tree["bin/tool"] == "-> ../lib/file"


def test_the_same_files_give_the_same_tree_in_every_format(work):
    files = {"lib/libx.so.1.0": library("libx.so.1"), "include/x.h": "", "bin/tool": program()}
    trees = []
    for archive_format in FORMATS:
        project = Project(work / archive_format)
        project.bump_as(archive_format, files)
        trees.append(project.staged("--devel"))
    assert trees[0] == trees[1] == trees[2]


def test_bitcode_directories_are_real(project):
    project.bump({"amdgcn": link("lib/llvm/amdgcn"), "lib/llvm/amdgcn/bitcode/ocml.bc": "bc"})
    tree = project.staged()
    assert tree["amdgcn"] is None
    assert tree["amdgcn/bitcode"] is None
    assert tree["amdgcn/bitcode/ocml.bc"] == "-> ../../lib/llvm/amdgcn/bitcode/ocml.bc"


def test_loader_entries_are_the_fewest_that_reach_the_public_libraries(project):
    files = {
        "lib/liba.so.1": library("liba.so.1"),
        "lib/libh.so.1": link("../hip/lib/libh.so.1"),
        "lib64/libb.so.1": library("libb.so.1"),
        "hip/lib/libh.so.1": library("libh.so.1"),
        "hsa/lib/libd.so.1": library("libd.so.1"),
        "llvm/lib/libe.so.1": library("libe.so.1"),
        "lib/asan/libf.so.1": library("libf.so.1"),
        "lib/plugins/libg.so.1": library("libg.so.1"),
    }
    project.bump(files)
    assert project.staged()[LOADER_ENTRY] == b"/opt/rocm/hsa/lib\n/opt/rocm/lib\n/opt/rocm/lib64\n"


def test_recipe_can_export_and_hide_directories(project):
    files = {"lib64/liba.so.1": library("liba.so.1"), "lib/plugins/libb.so.1": library("libb.so.1")}
    project.bump(files, tables='[loader]\nexport = ["lib/plugins"]\nprivate = ["lib64"]')
    assert project.staged()[LOADER_ENTRY] == b"/opt/rocm/lib/plugins\n"


@pytest.mark.parametrize(
    ("soname", "dependencies"),
    [
        ("libOpenCL.so.1", {"ocl-icd"}),
        ("libdrm.so.2", {"libdrm"}),
        ("libomp.so", {"openmp"}),
        ("libgomp.so.1", {"libgomp"}),
        ("libLLVM-17.so", set()),
        ("libclang.so.17", set()),
        ("libfftw3.so.3", set()),
    ],
)
def test_system_library_is_never_exported(project, soname, dependencies):
    files = {"lib/libx.so.1": library("libx.so.1"), f"lib/{soname}": library(soname)}
    assert f"so as not to shadow the system's: lib/{soname}" in project.bump(files).stdout
    assert f"lib/{soname}" not in project.staged()
    assert set(declared(project, "depends")["trial-bin"]) - {"glibc"} == dependencies


def test_work_of_install_scripts_is_owned_files(project):
    ids = "/opt/amdgpu/share/libdrm/amdgpu.ids"
    files = {
        "lib/libamdocl64.so.2.1": library("libamdocl64.so.2", opens=[ids]),
        "lib/llvm/bin/amdclang": program(),
        "bin/smi": executable("#!/bin/sh\n"),
        "/etc/ld.so.conf.d/amd.conf": "/opt/rocm/lib/llvm/lib\n",
    }
    project.bump(files)
    tree = project.staged()
    assert tree[ICD] == b"/opt/rocm/lib/libamdocl64.so\n"
    assert tree["bin/amdclang"] == "-> ../lib/llvm/bin/amdclang"
    assert tree[ids] == "-> ../../../../usr/share/libdrm/amdgpu.ids"
    assert b"export ROCM_PATH=/opt/rocm\n" in tree["/etc/profile.d/trial-bin.sh"]
    assert "/etc/ld.so.conf.d/amd.conf" not in tree
    assert " /usr/share/libdrm/amdgpu.ids\n" in (project.out / "trial-bin.spec").read_text()


def test_add_ons_links_lead_into_its_own_prefix_or_rocms(project):
    links = {"share/own": link("/opt/extras/share/data"), "share/rocms": link("/opt/rocm-6.1.0/a")}
    add_on = Rpm("extra", links | {"share/data": ""}, version="2", prefix="/opt/extras")
    publish(project.mirror / "rocm/extra", [add_on])
    source = 'name = "extra"\nurl = "https://repo.radeon.com/rocm/extra"\nrpms = ["extra"]'
    project.publish(Rpm("part", LICENCE | {"a": ""}))
    project.write_recipe(["part"], tables=f"[[source]]\n{source}\nunsigned = true")
    recipe = project.recipe_file.read_text()
    project.recipe_file.write_text(recipe.replace("\n[source]", "\n[[source]]"))
    project.run("bump", "6.1")
    tree = project.staged()
    assert (tree["share/own"], tree["share/rocms"]) == ("-> data", "-> ../a")
