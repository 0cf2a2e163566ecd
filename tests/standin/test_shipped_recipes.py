"""The recipes that `init --like` starts from, built on the stand-in's 10.x."""

import re
from contextlib import contextmanager

import pytest

import standin
from rocmpack.recipe.parse import shipped_text
from support import tools
from support.building import INSTALL, KINDS, bump_and_build
from support.releases import on_standin, unloadable

pytestmark = pytest.mark.standin

HOST = "rocm-split-bin"
RDNA3 = "rocm-split-gfx110x-bin"
CDNA3 = "rocm-split-gfx94x-bin"
RDNA4 = "rocm-split-gfx120x-bin"


@contextmanager
def started_like(name):
    with on_standin("10.1-tar", "10.1-deb", name=name) as project:
        project.env["ROCMPACK_KEY"] = str(standin.key_of(project.mirror, "10.1"))
        project.run("init", name, "--like", name)
        yield project


def built(project, *pkgbases):
    """For each kind, the packages of these builds by name. makepkg agrees with each .SRCINFO."""
    packages = {kind: {} for kind in KINDS}
    for pkgbase in pkgbases:
        out = project.root / "out" / pkgbase
        assert tools.makepkg(out, "--printsrcinfo").stdout == srcinfo(project, pkgbase)
        packages["arch"] |= tools.by_name(tools.build_arch(out, project.base / pkgbase))
        packages["rpm"] |= tools.by_name(tools.build_rpm(out, project.base / pkgbase / "top"))
    return packages


def srcinfo(project, pkgbase):
    return (project.root / "out" / pkgbase / ".SRCINFO").read_text()


def downloads(project, pkgbase):
    return re.findall(r"source = https://.*/(.*)_.*_amd64.deb", srcinfo(project, pkgbase))


@pytest.fixture(scope="module")
def split():
    with started_like(HOST) as project:
        project.run("bump", "10.0")
        project.srcinfo_before = srcinfo(project, HOST)
        project.run("bump", "10.1")
        project.packages = built(project, HOST, RDNA3, CDNA3)
        yield project


def works_for(project, root, gpu):
    done = project.run("doctor", "--root", root, "--gfx", gpu, status=None)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 0


@pytest.mark.parametrize("name", [HOST, "opencl-amd", "rocm-gfx110x-bin"])
def test_recipe_is_short(name):
    assert shipped_text(name).count("\n") < 40


def test_each_build_of_the_split_downloads_only_its_own_debs(split):
    assert not [name for name in downloads(split, HOST) if "gfx" in name]
    assert {name.rpartition("-")[2] for name in downloads(split, RDNA3)} == {"gfx1100", "gfx1101"}


@pytest.mark.parametrize("kind", KINDS)
def test_each_gpu_package_makes_its_family_work(split, work, kind):
    root = work / "root"
    packages = split.packages[kind]
    INSTALL[kind](root, packages[HOST], packages[RDNA3])
    assert works_for(split, root, "gfx1101")
    assert not works_for(split, root, "gfx942")

    INSTALL[kind](root, packages[CDNA3])
    assert works_for(split, root, "gfx1101")
    assert works_for(split, root, "gfx942")


@pytest.mark.parametrize(("kind", "manager"), [("arch", tools.pacman), ("rpm", tools.rpm)])
def test_gpu_package_does_not_install_without_the_host(split, work, kind, manager):
    done = manager(work / "root", "-U", split.packages[kind][RDNA3], check=False)
    assert done.returncode != 0
    assert HOST in done.stdout + done.stderr


def test_next_release_offers_a_package_for_its_new_family(split):
    assert RDNA4 not in split.srcinfo_before
    assert f"optdepends = {RDNA4}" in srcinfo(split, HOST)
    assert downloads(split, RDNA4)


def test_opencl_amd_has_the_runtimes_and_leaves_the_rest_to_dev(work):
    with started_like("opencl-amd") as project:
        project.run("bump", "10.1")
        assert "\tepoch = 1\n" in srcinfo(project, "opencl-amd")
        assert len(downloads(project, "opencl-amd")) < 8
        packages = built(project, "opencl-amd", "opencl-amd-dev")
        for kind in KINDS:
            root = work / kind
            INSTALL[kind](root, packages[kind]["opencl-amd"])
            driver = (root / "etc/OpenCL/vendors/amdocl64.icd").read_text().strip()
            libraries = [driver, "libamdhip64.so", "librocblas.so"]
            assert unloadable(root, libraries) == ["librocblas.so"]

            INSTALL[kind](root, packages[kind]["opencl-amd-dev"])
            assert unloadable(root, libraries) == []


def test_one_family_is_a_single_package_from_that_familys_tarball(work):
    with started_like("rocm-gfx110x-bin") as project:
        build = bump_and_build(project, "10.1")
        assert build.srcinfo == (build.out / ".SRCINFO").read_text()
        assert "therock-dist-linux-gfx110X-all-10.1.0.tar.gz" in build.srcinfo
        for kind in KINDS:
            [package] = build.packages[kind]
            root = work / kind
            INSTALL[kind](root, package)
            assert (root / "opt/rocm/include/rocblas/rocblas.h").is_file()
            assert works_for(project, root, "RX 7900 XTX")


def test_release_between_the_classic_trees_and_7_14_is_found():
    with on_standin("7.14") as project:
        done = project.run("bump", "7.13", "--dry-run")
        assert "/packages-multi-arch/" in done.stderr
        assert "amdrocm-blas7.13-7.13.0-1.x86_64.rpm" in done.stdout.split()
