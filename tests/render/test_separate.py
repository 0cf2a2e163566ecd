"""Packages with a build of their own: what each downloads, and what they give together."""

import json
import re

import pytest

from debkit import Deb
from rpmkit import library, link
from support import tools
from support.building import LISTING, example_in, staged_files
from support.hosts import PacmanHost, built
from support.plans import plan_of
from support.project import of_release
from support.releases import on_standin

pytestmark = pytest.mark.usefixtures("gcc")

GPUS = ("gfx942", "gfx1100", "gfx1101")
PER_FAMILY = '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"\nseparate = true\n'
SEPARATE = "[devel]\nseparate = true\n" + PER_FAMILY
EDIT = '[[edit]]\npaths = ["share/note", "include/blas.h"]\nreplace = "old"\nwith = "new"\n'
CORE = "lib/librocm-core.so.1"


def debs_of(release):
    files = {
        "core": {CORE: library("librocm-core.so.1"), "share/doc/core/LICENSE": "core's"},
        "blas": {
            "lib/librocblas.so.4": library("librocblas.so.4", ["librocm-core.so.1"]),
            "share/doc/blas/LICENSE": "blas's",
            "share/note": "old",
        },
        "blas-dev": {"include/blas.h": "old", "include/rocblas.h": link("blas.h")},
        "sdk": {},
    }
    for gpu in GPUS:
        files[f"blas-{gpu}"] = {f"lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat": release + gpu}
    debs = [of_release(release, name, kind=Deb) for name in files]
    for deb in debs:
        deb.files = files[deb.name]
    return debs


def bump(project, tables=SEPARATE, release="6.1", **options):
    debs = debs_of(release)
    project.publish_debs(*debs, release=release)
    project.write_recipe([deb.name for deb in debs], tables, key="debs", **options)
    project.run("bump", release)


def downloads(project):
    found = {}
    for srcinfo in project.root.glob("out/*/.SRCINFO"):
        found[srcinfo.parent.name] = set(re.findall(r"source = .*/([^_/]+)_", srcinfo.read_text()))
    return found


def test_each_build_downloads_only_the_archives_with_its_files(project):
    bump(project)
    assert downloads(project) == {
        "trial-bin": {"core", "blas"},
        "trial-devel-bin": {"blas-dev"},
        "trial-gfx94x-bin": {"blas-gfx942"},
        "trial-gfx110x-bin": {"blas-gfx1100", "blas-gfx1101"},
    }
    assert next(iter(plan_of(project).builds)) == "trial-bin"
    assert project.findings() == set()


def test_file_that_several_archives_have_costs_no_further_download(project):
    debs = [
        Deb("aaa", {"share/a": "", "share/same": "same", "share/contested": "loser"}),
        Deb("mmm", {"share/part/m": "", "share/part/contested": "loser"}),
        Deb("zzz", {"share/part/z": "", "share/same": "same"}),
        Deb("winner", {"share/contested": "winner"}),
    ]
    tables = '[[conflict]]\npaths = ["share/contested"]\nwinner = "winner"\n'
    tables += '[[package]]\nname = "part-bin"\npaths = ["share/part"]\nseparate = true\n'
    project.bump_debs(*debs, tables=tables)
    assert downloads(project) == {"trial-bin": {"aaa", "winner"}, "part-bin": {"mmm", "zzz"}}


def test_change_to_one_build_leaves_the_others_files_alone(project):
    bump(project)
    before = {path: path.read_bytes() for path in project.root.glob("out/*/[!.]*")}
    described = SEPARATE.replace("[devel]", '[devel]\ndescription = "Reworded"')
    bump(project, described + '[[rule]]\npaths = ["include/rocblas.h"]\nrole = "drop"')
    changed = {path.parent.name for path in before if path.read_bytes() != before[path]}
    assert changed == {"trial-devel-bin"}


def test_tarball_cannot_be_divided(project):
    files = {f".kpack/blas_lib_{gpu}.kpack": "" for gpu in GPUS} | {"share/a": ""}
    project.bump_tarball(files)
    project.recipe_file.write_text(project.recipe_file.read_text() + PER_FAMILY)
    refusal = project.refused("render")
    assert "cannot be divided" in refusal
    assert "builtin:deb" in refusal


def test_circle_of_builds_is_refused_with_the_files_that_close_it(project):
    bump(project, "")
    claim = f'[[package]]\nname = "core-bin"\npaths = ["{CORE}"]\nseparate = true\n'
    project.recipe_file.write_text(project.recipe_file.read_text() + claim)
    refusal = project.refused("render")
    assert "core-bin requires trial-bin" in refusal
    assert f"lib/librocblas.so.4 of trial-bin needs {CORE} of core-bin" in refusal


def test_build_that_the_host_requires_comes_first_and_has_its_own_licence(project):
    files = {"lib/librccl.so.1": library("librccl.so.1"), "share/doc/rccl/LICENSE": "rccl's"}
    claim = '[[package]]\nname = "data-bin"\npaths = ["share/rccl"]\nseparate = true\n'
    project.bump_debs(Deb("rccl", files), Deb("data", {"share/rccl/a.xml": ""}), tables=claim)
    assert list(plan_of(project).builds) == ["data-bin", "trial-bin"]
    assert (
        project.staged("--package=data-bin")["/usr/share/licenses/data-bin/rccl/LICENSE"]
        == b"rccl's"
    )


def resolved(files):
    """A licence text that is a link to the host's stands for that text."""
    links = {path: held for path, held in files.items() if held.startswith("-> ../../trial-bin/")}
    hosts = {path: held.replace("-> ../../", "usr/share/licenses/") for path, held in links.items()}
    return files | {path: files[hosts[path]] for path in links}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "builder"), [("arch", "makepkg"), ("rpm", "rpm")])
def test_builds_together_give_the_tree_of_one_build(project, work, kind, builder):
    own = '[[file]]\npath = "share/own"\ntext = "own"\n'
    own += '[[package]]\nname = "own-bin"\npaths = ["share/own"]\nseparate = true\n'
    tables = SEPARATE.replace('per = "family"', 'per = "family"\ngfx = ["gfx110X"]') + EDIT + own
    bump(project, tables.replace("separate = true", ""), top="epoch = 2")
    whole = staged_files(project)
    bump(project, tables, top="epoch = 2")
    files = {}
    for package in built(project, builder, work / "built"):
        held = tools.files_only(LISTING[kind](package))
        assert not held.keys() & files.keys()
        files |= held
    assert resolved(files) == whole


@pytest.mark.slow
def test_aur_helper_upgrades_one_pkgbase_at_a_time(project, work):
    host = PacmanHost(work / "host")
    host.offer()
    host.install("distro")
    for release in ("6.1", "6.2"):
        bump(project, release=release)
        packages = tools.by_name(built(project, "arch", work / release))
        if release == "6.2":
            assert host.install_files(packages["trial-gfx110x-bin"], check=False).returncode != 0
        for pkgbase in plan_of(project).builds:
            host.install_files(packages[pkgbase])
        assert host.versions() == dict.fromkeys(packages, f"{release}.0-1")


@pytest.mark.standin
def test_manuals_example_builds_the_host_and_one_family_from_their_own_debs():
    with on_standin("10.1-deb", name="my-rocm-bin") as project:
        project.env["ROCMPACK_KEY"] = str(project.mirror / "rocm/gpg/packages.gpg")
        project.recipe_file.parent.mkdir()
        project.recipe_file.write_text(example_in("packages.md", "Separate builds"))
        project.run("bump", "10.1")
        assert "gfx1101" in project.run("size").stdout
        taken = downloads(project)
        assert not [name for name in taken["my-rocm-bin"] if "gfx" in name]
        assert all(re.search("gfx110[01]$", name) for name in taken["my-rocm-gfx110x-bin"])

        root = project.base / "root"
        packages = []
        for pkgbase in ("my-rocm-bin", "my-rocm-gfx110x-bin"):
            packages += tools.build_arch(project.root / "out" / pkgbase, project.base / pkgbase)
            assumed = tools.assumed_by_pacman(packages[:1])
            tools.pacman(root, "-U", "--noscriptlet", *assumed, packages[-1])
        project.run("doctor", "--root", root, "--gfx", "gfx1101")
        tried = json.loads(project.run("test", "--format=json", *packages).stdout)
        loads = [check for check in tried["checks"] if check["check"] == "load"]
        assert {check["result"] for check in loads} == {"passed"}
