"""The recipes that `init --like` starts from, built on the stand-in's 10.x."""

from contextlib import contextmanager

import pytest

import standin
from rocmpack.recipe.parse import shipped_text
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


@pytest.fixture(scope="module")
def split():
    with started_like(HOST) as project:
        yield {release: bump_and_build(project, release) for release in ("10.0", "10.1")}


def works_for(project, root, gpu):
    done = project.run("doctor", "--root", root, "--gfx", gpu, status=None)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 0


@pytest.mark.parametrize("name", [HOST, "opencl-amd", "rocm-gfx110x-bin"])
def test_recipe_is_short(name):
    assert shipped_text(name).count("\n") < 40


def test_split_has_makepkgs_own_srcinfo(split):
    assert split["10.1"].srcinfo == (split["10.1"].out / ".SRCINFO").read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_each_gpu_package_makes_its_family_work(split, project, work, kind):
    root = work / "root"
    INSTALL[kind](root, *split["10.1"].named(kind, HOST, RDNA3))
    assert works_for(project, root, "gfx1100")
    assert not works_for(project, root, "gfx942")

    INSTALL[kind](root, *split["10.1"].named(kind, CDNA3))
    assert works_for(project, root, "gfx1100")
    assert works_for(project, root, "gfx942")


@pytest.mark.parametrize("kind", KINDS)
def test_gpu_package_does_not_install_without_the_host(split, work, kind):
    done = INSTALL[kind](work / "root", *split["10.1"].named(kind, RDNA3), check=False)
    assert done.returncode != 0
    assert HOST in done.stdout + done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_next_release_offers_a_package_for_its_new_family(split, project, work, kind):
    assert RDNA4 not in split["10.0"].srcinfo
    assert f"optdepends = {RDNA4}" in split["10.1"].srcinfo

    root = work / "root"
    INSTALL[kind](root, *split["10.0"].named(kind, HOST, RDNA3))
    INSTALL[kind](root, *split["10.1"].named(kind, HOST, RDNA3, RDNA4))
    assert works_for(project, root, "gfx1201")


def test_opencl_amd_has_the_runtimes_and_leaves_the_rest_to_dev(work):
    with started_like("opencl-amd") as project:
        build = bump_and_build(project, "10.1")
        assert build.srcinfo == (build.out / ".SRCINFO").read_text()
        for kind in KINDS:
            root = work / kind
            INSTALL[kind](root, *build.named(kind, "opencl-amd"))
            driver = (root / "etc/OpenCL/vendors/amdocl64.icd").read_text().strip()
            libraries = [driver, "libamdhip64.so", "librocblas.so"]
            assert unloadable(root, libraries) == ["librocblas.so"]

            INSTALL[kind](root, *build.named(kind, "opencl-amd-dev"))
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
