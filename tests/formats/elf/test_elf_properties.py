"""Damaged input is refused or read right, and never ends in a traceback."""

import io
from functools import cache

import msgspec
import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from rocmpack.formats.codec import zstd
from rocmpack.formats.elf import kpack, pruner
from rocmpack.formats.elf.binary import read_facts
from rocmpack.formats.elf.bundles import copy_without_gpu_code
from rocmpack.formats.elf.examine import examine_file, examine_stream
from rocmpack.formats.elf.offload import read_table
from rocmpack.formats.elf.pruner import prune
from rocmpack.formats.elf.tables import NotUnderstoodError
from rocmpack.lock.inventory import format_inventory, parse_inventory
from rocmpack.tree.entry import Entry
from support import gpu
from support.damage import edits, mutated
from support.needing import need

TARGETS = ["gfx906:xnack-", "gfx90a", "gfx942:sramecc+", "gfx1100", "gfx11-generic", "amdgcnspirv"]
target_lists = st.lists(st.sampled_from(TARGETS), min_size=1, unique=True)
names = st.text("ab=#1 %\t/é", min_size=1, max_size=9)
# Most damage is refused, so sound input is mixed in to show that the rest is read right.
some_damage = st.one_of(st.just([]), edits)


def damaged(data, changes, part=slice(None)):
    changed = bytearray(data)
    changed[part] = mutated(data[part], changes, keep_length=True)[: len(data[part])]
    return bytes(changed)


@given(target_lists, st.integers(1, 9000))
def test_bundle_ends_with_its_last_code_object(targets, size):
    data = gpu.bundle(targets, size)
    bundle = read_table(io.BytesIO(data + b"what follows"))
    assert bundle.size == len(data)
    found = {
        code.identity.decode(): data[code.offset : code.offset + code.size]
        for code in bundle.objects
        if code.size
    }
    assert found == gpu.code_objects(data)


@given(some_damage, st.sampled_from([0, 2, 3]))
def test_damaged_bundle_reads_the_same_from_a_sparse_copy(changes, version):
    whole, bundle = fat(version, size=60_000)
    data = damaged(whole, changes, slice(bundle.start, bundle.start + 200))
    copy = io.BytesIO(bytes(len(data)))
    copy_without_gpu_code(data, io.BytesIO(), len(data), copy)
    assert read_facts(copy) == read_facts(io.BytesIO(data))


@cache
def fat(version=0, method=gpu.ZSTD, size=9000):
    """A library, and the part of it that is its one bundle."""
    need("gcc")
    bundle = gpu.bundle(size=size)
    if version:
        bundle = gpu.compressed(bundle, version, method)
    data = gpu.fat_library("libfat.so.1", [bundle], ("-Wl,--no-as-needed", "-lc")).data
    return data, slice(data.index(bundle), data.index(bundle) + len(bundle))


def described(data):
    entry = examine_file(Entry("lib/libfat.so", "file"), io.BytesIO(data))
    assert parse_inventory(format_inventory([entry])) == (entry,)
    return entry


def pruned(directory, data):
    """The library after pruning, or None if it was refused, and so left as it was."""
    path = directory / "libfat.so"
    path.write_bytes(data)
    try:
        prune(str(path), str(path), ["gfx90a"], zstd=zstd)
    except NotUnderstoodError:
        event("refused")
        assert path.read_bytes() == data
        return None
    event("pruned")
    return path.read_bytes()


def only_bundle(data):
    library = pruner.Library(io.BytesIO(data))
    [(start, end)] = library.bundles()
    return data[start:end]


@given(edits, st.sampled_from([slice(20, 1500), slice(-2000, None)]))
def test_library_with_damaged_tables_is_pruned_or_left_whole(tmp_path_factory, changes, tables):
    whole, bundle = fat()
    data = damaged(whole, changes, tables)
    described(data)
    if result := pruned(tmp_path_factory.getbasetemp(), data):
        code = gpu.code_objects(whole[bundle])
        assert code[gpu.identity("gfx90a")] in result
        assert code[gpu.identity("gfx1100")] not in result


@pytest.mark.slow
@given(
    edits,
    st.sampled_from([(2, gpu.ZSTD), (3, gpu.ZSTD)] * 3 + [(3, gpu.ZLIB)]),
    st.sampled_from([None, None, None, 300]),
)
def test_damaged_compressed_bundle_is_pruned_or_left_whole(tmp_path_factory, changes, form, reach):
    whole, bundle = fat(*form)
    data = damaged(whole, changes, slice(bundle.start, bundle.start + reach) if reach else bundle)
    described(data)
    if result := pruned(tmp_path_factory.getbasetemp(), data):
        before = gpu.code_objects(data[bundle])
        after = gpu.code_objects(only_bundle(result))
        assert after.items() < before.items()
        assert after.get(gpu.identity("gfx90a")) == before.get(gpu.identity("gfx90a"))


@given(some_damage, st.sampled_from(TARGETS), names)
def test_damaged_kpack_archive_gives_a_table_that_the_lock_can_hold(changes, target, soname):
    data = mutated(gpu.kpack(target, soname, size=4), changes)
    entry = Entry(".kpack/a.kpack", "file", size=len(data))
    read = examine_stream(entry, io.BytesIO(data))
    assert read == examine_file(entry, io.BytesIO(data))
    assert parse_inventory(format_inventory([read])) == (read,)
    for found, binary in read.kpack:
        assert found.encode() in data
        assert binary.encode() in data
    if not changes:
        assert read.kpack == ((target, f"lib/{soname}"),)


@given(names, st.lists(names, min_size=1, max_size=3), st.integers(0, 8))
def test_kpack_reference_is_read_back(name, paths, padding):
    data = msgspec.msgpack.encode({"kpack_search_paths": paths, "kernel_name": name})
    assert kpack.parse_reference(data + bytes(padding)) == (name, tuple(paths))


@given(edits)
def test_damaged_kpack_reference_is_called_damaged_or_names_an_archive(changes):
    reference = {"kernel_name": "lib/libx.so", "kpack_search_paths": ["../.kpack/x.kpack"]}
    data = mutated(msgspec.msgpack.encode(reference), changes)
    try:
        _, paths = kpack.parse_reference(data)
    except ValueError as error:
        assert str(error).startswith("its kpack reference")
    else:
        assert paths[0].encode() in data


def test_kpack_table_that_nests_without_end_is_damage():
    assert kpack.parse_table(b"\x81\xa1x" + b"\x91" * 1_000_000) == ()
