"""A recipe with several packages, built, installed and upgraded with dependency checks on."""

import json
import re
import subprocess

import pytest

from rpmkit import File, library, link
from support import tools
from support.building import (
    INSTALL,
    KINDS,
    build,
    check_pkgbuild,
    files_of,
    installed,
    spec_of,
    staged_files,
)
from support.project import LICENCE, of_release

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gcc")]

GPUS = ("gfx90a", "gfx942", "gfx1100", "gfx1101")
PER_GPU = '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "gfx"\n'
CLAIMS = """
[[package]]
name = "{stem}-{gpu}-bin"
per = "family"
[[package]]
name = "c++.trial_2"
description = "%files $(touch ran) `touch ran` %(touch ran) \\"it's\\""
libraries = ["librocm-core.so.1"]
[[package]]
name = "trial-bin-doc"
paths = ["share/manual", "bin/twin-doc"]
"""


def kernels(gpus):
    files = {}
    for gpu in gpus:
        files[f".kpack/blas_lib_{gpu}.kpack"] = gpu
        files[f"lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat"] = gpu
        for number in range(3):
            files[f"lib/rocblas/library/Kernel{number}_{gpu}.hsaco"] = gpu
    return files


def release_files():
    return kernels(GPUS) | {
        "lib/librocm-core.so.1": library("librocm-core.so.1"),
        "lib/librocblas.so.4": library("librocblas.so.4", ["librocm-core.so.1"]),
        "include/a.h": "a",
        "share/manual/index.html": "manual",
        "share/manual/blas": link("../../lib/librocblas.so.4"),
        "bin/twin": "twin",
        "bin/twin-doc": File(twin="bin/twin"),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_packages_add_up_to_the_plan_and_install_with_their_siblings(project, work, kind):
    project.bump(release_files(), tables=CLAIMS, top="epoch = 2", status=None)
    if kind == "arch":
        check_pkgbuild(project)
    packages = build(project, kind)
    assert len(packages) == 8
    assert files_of(packages, kind) == staged_files(project)
    assert not list(project.base.rglob("ran"))

    named = tools.by_name(packages)
    host = [named["trial-bin"], named["c++.trial_2"]]
    assert INSTALL[kind](work / "root", named["trial-bin"], check=False).returncode != 0
    assert INSTALL[kind](work / "root", named["trial-gfx110x-bin"], check=False).returncode != 0
    INSTALL[kind](work / "root", *host, named["trial-gfx110x-bin"])
    archives = sorted(path.name for path in (work / "root/opt/rocm/.kpack").iterdir())
    assert archives == ["blas_lib_gfx1100.kpack", "blas_lib_gfx1101.kpack"]

    INSTALL[kind](work / "root", *packages, options=["--replacepkgs"] if kind == "rpm" else [])
    if kind == "arch":
        tools.pacman(work / "root", "-R", *named)
    else:
        tools.rpm(work / "root", "-e", *named)
    assert [path for path in installed(work / "root") if "rocm" in path or "trial" in path] == []


def test_rpm_owns_the_directories_that_no_required_sibling_does(project):
    project.bump(release_files(), tables=CLAIMS, status=None)
    lists = spec_of(project).read_text().split("\n%files")[1:]
    owners = {text.split("\n")[0].strip() for text in lists if "\n%dir /opt/rocm\n" in text}
    assert {"", "doc", "-n c++.trial_2"} <= owners
    assert "devel" not in owners


def test_another_package_adds_its_data_and_no_code(project):
    many = [*GPUS, "gfx906", "gfx908", "gfx1030", "gfx1102", "gfx1151", "gfx1200", "gfx1201"]
    project.bump(kernels(many), tables=PER_GPU, status=None)
    pkgbuild = (project.out / "PKGBUILD").read_text()
    assert pkgbuild.count("\npackage_") == len(many) + 2
    for command in ("cp -al", "mv -T", "sha256sum)", "install -D"):
        assert pkgbuild.count(command) == 1
    assert len(re.findall(r"Kernel|TensileLibrary", pkgbuild)) == 0


MOVING = """
[[package]]
name = "{stem}-first-bin"
releases = "<6.2"
paths = ["share/there", "share/back", "share/first"]
[[package]]
name = "{stem}-first-bin"
releases = ">=6.2"
paths = ["share/out", "share/first"]
[[package]]
name = "{stem}-second-bin"
paths = ["share/there", "share/second"]
[[package]]
name = "{stem}-ended-bin"
releases = "<6.2"
paths = ["share/ended"]
"""


@pytest.mark.parametrize("kind", KINDS)
def test_files_move_between_packages_in_an_upgrade(project, work, kind):
    names = ("there", "back", "out", "first", "second", "ended")
    project.write_recipe(["part"], MOVING)
    for release in ("6.1", "6.2"):
        files = {f"share/{name}/file": release for name in names}
        files |= {f"share/{name}/link": link("../stays") for name in names}
        files["share/stays"] = release
        project.publish(of_release(release, "part", files | LICENCE), release=release)
        project.run("bump", release)
        # pacman asks before it removes the package that has ended.
        options = ["--ask=4"] if kind == "arch" else []
        INSTALL[kind](work / "root", *build(project, kind, release), options=options)
        assert tools.files_only(installed(work / "root")) == staged_files(project)


MESSAGE = "It's $(touch ran) `touch ran` \\n 100%s é\n\n\tEOF } # pre_remove\n-n {version}"


def test_install_message_stays_text(project, work):
    project.bump({"share/a": ""}, tables=f"[arch]\nmessage = {json.dumps(MESSAGE)}")
    check_pkgbuild(project)
    [package] = build(project, "arch")
    script = tools.run("bsdtar", "-xOf", package, ".INSTALL").stdout
    assert "pre_remove" not in script  # or pacman would call it
    for shell in ("sh", "bash"):
        for function in ("post_install", "post_upgrade"):
            command = [shell, "-c", f"{script}\n{function} 6.1.0-1"]
            printed = subprocess.check_output(command, cwd=work, text=True)
            assert printed == MESSAGE.replace("{version}", "6.1.0") + "\n"
    assert not list(work.rglob("ran"))
