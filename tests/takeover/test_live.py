"""The AUR's three repacks, from their PKGBUILDs to an upgrade of a host that has them."""

import shutil

import pytest

import tarkit
from debkit import Deb
from rpmkit import executable, library, link
from support import tools
from support.hosts import PacmanHost, arch_package
from support.needing import shared
from support.project import LICENCE
from support.signing import publish_signed_debs
from tarkit import Tarball

pytestmark = pytest.mark.slow

STRAY = "/opt/rocm/core/libexec/tool/__pycache__/tool.pyc"


def tree(version):
    return LICENCE | {
        ".info/version": version,
        "bin/rocminfo": executable("#!/bin/sh\n"),
        "include/hip/hip_runtime.h": "",
        "include/rocblas/rocblas.h": "",
        "lib/libamdhip64.so.7": library("libamdhip64.so.7"),
        "lib/libamdhip64.so": link("libamdhip64.so.7"),
        "lib/opencl/libamdocl64.so": library("libamdocl64.so"),
        "lib/llvm/bin/clang": executable("#!/bin/sh\n"),
        "libexec/tool/tool.py": "",
    }


def publish(project):
    project.publish_tarballs(Tarball(tree("10.0.0"), version="10.0.0"))
    family = Tarball(tree("7.14.0"), family="gfx110X-all", version="7.14.0")
    tarkit.publish(project.mirror / "rocm/tarball-multi-arch", [family])

    fields = {"version": "10.0.0", "build": "4", "prefix": "/opt/rocm/core-10.0"}
    debs = [Deb("amdrocm-base10.0", tree("10.0.0"), **fields)]
    for part in ("sysdeps", "llvm", "runtime", "opencl"):
        debs.append(Deb(f"amdrocm-{part}10.0", {f"share/doc/{part}/LICENSE": "MIT"}, **fields))
    publish_signed_debs(project, "rocm/core/packages/ubuntu2404", debs)


def build_by_hand(project, name):
    directory = project.base / "old"
    directory.mkdir()
    pkgbuild = shared(f"data/recipes/{name}-live.PKGBUILD")
    shutil.copy(pkgbuild, directory / "PKGBUILD")
    for archive in project.mirror.rglob("*"):
        if archive.name in pkgbuild.read_text() and archive.is_file():
            shutil.copy(archive, directory)
    tools.makepkg(directory, "--skipchecksums")
    return next(directory.glob(f"{name}-[0-9]*.pkg.tar.zst"))


@pytest.mark.parametrize(
    ("name", "wanted", "version"),
    [
        ("opencl-amd", "amdrocm-runtime", "1:10.0.0-2"),
        ("rocm-bin", "rocm-hip-sdk", "10.0.0-3"),
        ("rocm-gfx110x-bin", "rocm-hip-sdk", "7.14.0-3"),
    ],
)
def test_host_with_a_dependant_upgrades_and_loses_no_path(project, gcc, name, wanted, version):
    publish(project)
    project.name = name
    old = build_by_hand(project, name)
    host = PacmanHost(project.base / "host")
    others = [
        arch_package(project.base, "dependant", depends=[wanted]),
        arch_package(project.base, "gcc-libs"),
    ]
    host.offer(old, *others)
    host.install(name, "dependant")
    reachable = [path for path in host.files() if path.startswith("/opt/rocm/")]

    said = project.run("init", "--from", project.base / "old").stdout
    project.run(*said.rpartition("Next: rocmpack ")[2].split())
    project.run("fetch")
    [new] = tools.build_arch(project.out, project.base / "new")
    host.offer(new, *others)

    if name == "rocm-gfx110x-bin":
        stray = host.root / STRAY[1:]
        stray.parent.mkdir()
        stray.touch()
        assert "exists in filesystem" in host.upgrade(check=False).stdout
        command = said.partition("  sudo ")[2].partition("\n")[0]
        tools.run("sh", "-c", command.replace(" /opt", f" {host.root}/opt"))
    host.upgrade()
    assert host.versions()[name] == version
    assert "dependant" in host.names()
    assert [path for path in reachable if not (host.root / path[1:]).exists()] == []
    assert "/opt/rocm/lib/llvm/bin" in (host.root / f"etc/profile.d/{name}.sh").read_text()
