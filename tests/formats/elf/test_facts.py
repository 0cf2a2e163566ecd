"""What the scanner records of a file, from a disk and from a stream that cannot seek."""

import io
import os

import pytest

from rocmpack.formats.elf.examine import examine_file, examine_stream, seekable_copy
from rocmpack.lock.inventory import format_inventory, parse_inventory
from rocmpack.tree.entry import Entry
from rpmkit import compiled, library
from support import gpu
from support.needing import shared

pytestmark = pytest.mark.usefixtures("gcc")


class Pipe:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def examined(data, path="lib/libx.so"):
    entry = Entry(path, "file", size=len(data))
    from_disk = examine_file(entry, io.BytesIO(data))
    assert examine_stream(entry, Pipe(data)) == from_disk
    assert parse_inventory(format_inventory([from_disk])) == (from_disk,)
    return from_disk


def gpu_facts(*bundles):
    return examined(gpu.fat_library("libx.so", bundles).data).elf


@pytest.mark.parametrize(
    ("flags", "tag"),
    [
        (("-Wl,--enable-new-dtags,-rpath,$ORIGIN",), "runpath"),
        (("-Wl,--disable-new-dtags,-rpath,$ORIGIN",), "rpath"),
        ((), "none"),
    ],
)
def test_rpath_is_told_from_runpath(flags, tag):
    entry = examined(compiled("", "-shared", *flags).data)
    assert entry.elf.runpath_tag == tag


def test_library_without_sections_still_names_what_it_needs():
    data = bytearray(library("libx.so.1", ["liby.so.2"]).data)
    data[40:48] = bytes(8)
    data[60:64] = bytes(4)
    elf = examined(bytes(data)).elf
    assert (elf.soname, elf.damage) == ("libx.so.1", "")
    assert "liby.so.2" in elf.needed


@pytest.mark.parametrize("version", [0, 2, 3])
def test_bytes_are_counted_for_each_target(version):
    bundles = [gpu.bundle(size=700_000, seed=seed) for seed in (1, 2)]
    if version:
        bundles = [gpu.compressed(plain, version) for plain in bundles]
    elf = gpu_facts(*bundles)
    expected = dict.fromkeys(["gfx1100", "gfx906", "gfx90a"], pytest.approx(1_400_000, rel=0.01))
    assert dict(elf.gpu_code) == expected
    assert elf.compressed == bool(version)


def test_generic_code_and_spirv_are_targets():
    elf = gpu_facts(gpu.bundle(("gfx10-3-generic", "gfx1250-strict", "amdgcnspirv"), size=10))
    assert list(dict(elf.gpu_code)) == ["amdgcnspirv", "gfx10-3-generic", "gfx1250"]


def test_features_are_kept_where_they_restrict():
    targets = ("gfx90a:xnack+", "gfx942", "gfx942:xnack+", "gfx908:sramecc+:xnack-")
    elf = gpu_facts(gpu.bundle(targets, size=10))
    assert elf.gpu_variants == ("gfx908:sramecc+:xnack-", "gfx90a:xnack+")


def test_bundle_without_code_leaves_a_mark():
    assert gpu_facts(gpu.bundle(())).had_gpu_code
    assert not examined(library("libx.so").data).elf.had_gpu_code


def test_bundle_of_an_unknown_form_is_noted_and_the_others_are_read():
    elf = gpu_facts(gpu.compressed(gpu.bundle(), 1), gpu.bundle(["gfx942"], size=10))
    assert elf.unknown_bundles
    assert elf.gpu_code == (("gfx942", 10),)


def test_gpu_code_is_not_copied_to_disk():
    bundles = [gpu.bundle(size=3_000_000), gpu.compressed(gpu.bundle(size=3_000_000), 3)]
    data = gpu.fat_library("libx.so", bundles).data
    stream = Pipe(data)
    with seekable_copy(stream.read(1 << 20), stream, len(data)) as copy:
        assert os.fstat(copy.fileno()).st_blocks * 512 < len(data) / 20


def test_library_that_amd_built_has_27_targets():
    elf = examined(shared("data/ccob/jax-rocm10-solver.so").read_bytes()).elf
    assert len(elf.gpu_code) == 27
    assert not elf.unknown_bundles


def test_library_that_amds_tool_split_names_its_archives():
    elf = examined(shared("data/kpack/split/lib/_solver.so").read_bytes()).elf
    assert elf.kpack_name == "stage/lib/_solver.so"
    assert elf.kpack_paths == ("../.kpack/solver_lib_@GFXARCH@.kpack",)
    assert not elf.had_gpu_code


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("test_noop", "gfx900 bin/testapp, gfx900 lib/libtest.so, gfx906 lib/libtest.so"),
        ("test_zstd", "gfx1100 bin/hiptest, gfx1100 lib/libhip.so, gfx1101 lib/libhip.so"),
        ("split/.kpack/solver_lib_gfx90a", "gfx90a stage/lib/_solver.so"),
    ],
)
def test_tables_of_amds_archives_are_read(name, table):
    entry = examined(shared(f"data/kpack/{name}.kpack").read_bytes(), "a.kpack")
    assert ", ".join(map(" ".join, entry.kpack)) == table


@pytest.mark.parametrize("size", [0, (1 << 20) - 80, 3 << 20])
def test_table_is_found_wherever_the_chunks_end(size):
    entry = examined(gpu.kpack("gfx90a:xnack+", "lib x=1.so", size=size), "a.kpack")
    assert entry.kpack == (("gfx90a:xnack+", "lib/lib x=1.so"),)


def test_archive_that_is_cut_short_holds_nothing():
    assert examined(gpu.kpack("gfx90a", "libx.so")[:-1], "a.kpack").kpack == ()


@pytest.mark.parametrize("path", ["/etc/ld.so.conf", "/etc/ld.so.conf.d/a/b", "/etc/rocm/l.conf"])
def test_what_ldconfig_may_include_keeps_its_text(path):
    assert examined(b"/opt/rocm/lib\n", path).text == "/opt/rocm/lib\n"
