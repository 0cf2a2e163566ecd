"""Pruning as makepkg and rpmbuild run it."""

import pytest

from support import gpu, tools

pytestmark = [pytest.mark.usefixtures("gcc"), pytest.mark.slow]
PRUNING = '[slim]\ngfx = ["gfx1100"]\nprune_libraries = true'
PACKED = ("-Wl,-z,pack-relative-relocs",)
TARGETS = ("gfx90a", "gfx1100", "gfx9-generic", "gfx11-generic")


@pytest.mark.parametrize("build", [tools.build_arch, tools.build_rpm], ids=["arch", "rpm"])
def test_package_has_the_library_that_stage_writes(project, work, build):
    fat = gpu.fat_library("libfat.so.1", [gpu.compressed(gpu.bundle(TARGETS), 3)], PACKED)
    project.bump({"lib/libfat.so.1": fat}, tables=PRUNING)
    package = build(project.out, work / "built")[0]
    tools.run("bsdtar", "-xf", package, "-C", work, "--include=*/libfat.so.1")
    packaged = work / "opt/rocm/lib/libfat.so.1"
    kept = [line.split()[1] for line in gpu.loaded_code(packaged)]
    assert kept == [gpu.identity("gfx1100"), gpu.identity("gfx11-generic")]
    (work / "staged.so").write_bytes(project.staged()["lib/libfat.so.1"])
    assert gpu.loaded_code(work / "staged.so") == gpu.loaded_code(packaged)
