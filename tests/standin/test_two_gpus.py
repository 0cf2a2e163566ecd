"""Pruned libraries under the real HIP runtime, on simulated machines with two GPUs."""

import shutil

import pytest

import standin
from rocmpack.formats.codec import zstd
from rocmpack.formats.elf.pruner import Library, prune
from support import gpu
from support.needing import need, need_root, shared
from support.tools import run

pytestmark = pytest.mark.standin
LIBRARY = "librocrand.so.1"  # two kernels, for gfx942, gfx1036 and gfx1100
MACHINES = ("gfx1100", "gfx1100,gfx1036", "gfx1036,gfx1100", "gfx942,gfx1036,gfx1100")


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    need(*standin.TOOLS, "cmake")
    directory = tmp_path_factory.mktemp("sdk")
    [tarball] = standin.mirror("sdk").glob("rocm/sdk/*10.5.0.tar.gz")
    run("tar", "-xf", tarball, "-C", directory, "--wildcards", "./lib/lib*", "*/libLLVM*")
    return directory / "lib"


def compress_in_place(library):
    with library.open("r+b") as file:
        [(start, end)] = Library(file).bundles()
        file.seek(start)
        packed = gpu.compressed(file.read(end - start), 3)
        file.seek(start)
        file.write(packed.ljust(end - start, b"\0"))


def check(output):
    lines = output.splitlines()
    assert "gfx1100: 2 of 2 kernels load" in lines
    assert all(": 0 of 2" in line for line in lines if not line.startswith("gfx1100"))


@pytest.mark.parametrize("machine", MACHINES)
def test_hip_6_loads_every_kernel_on_the_kept_gpu(lib, machine):
    prune(str(lib / LIBRARY), str(lib / "pruned.so"), ["gfx1100"])
    oracles = shared("oracles")
    loading = (oracles / "load-kernels", lib / "pruned.so")
    check(run(oracles / "mock-gpu", machine, *loading, check=False).stdout)


@pytest.mark.parametrize("form", ["plain", "compressed"])
def test_hip_7_loads_every_kernel_on_the_kept_gpu(lib, work, form):
    need("bwrap", "debootstrap")
    need_root()
    library = work / LIBRARY
    shutil.copy(lib / LIBRARY, library)
    if form == "compressed":
        compress_in_place(library)
    prune(str(library), str(library), ["gfx1100"], zstd)
    (work / "libamdhip64.so.6").symlink_to("/usr/lib/x86_64-linux-gnu/libamdhip64.so.7")
    for machine in MACHINES[1:3]:
        loading = ("mock-gpu", machine, "load-kernels", LIBRARY)
        check(run(shared("oracles/newer-hip"), work, *loading, check=False).stdout)
