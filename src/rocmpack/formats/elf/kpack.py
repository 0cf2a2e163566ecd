"""The kpack archives that hold libraries' GPU code: their tables, and references to them."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgspec
from msgspec import Raw, Struct

from rocmpack.formats.streams import CHUNK, Readable
from rocmpack.tree.entry import KpackTable

MAX_TABLE_BYTES = 32 << 20
MAX_REFERENCE_BYTES = 64 << 10  # as much as the runtime reads
_HEADER = struct.Struct("<4sIQ")  # the magic, the version, and where the table starts
_MAGIC, _VERSION = b"KPAK", 1
_TARGET = re.compile(r"[a-z][a-z0-9:+-]{0,63}")
_DAMAGE = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)


class _Reference(Struct):
    kernel_name: str
    kpack_search_paths: tuple[str, ...]


class _Table(Struct):
    toc: dict[str, dict[str, Raw]]  # by BINARY#BUNDLE, then by target


def parse_reference(section: bytes) -> tuple[str, tuple[str, ...]]:
    """A library's name in the archives, and their paths. A ValueError if HIP would refuse it."""
    # Zero bytes may pad it. They cannot be its own, since it ends in a text.
    data = section[:MAX_REFERENCE_BYTES].rstrip(b"\0")
    try:
        reference = msgspec.msgpack.decode(data, type=_Reference)
    except _DAMAGE as error:
        raise ValueError("its kpack reference is damaged") from error
    paths = tuple(filter(None, reference.kpack_search_paths))
    if not paths:
        raise ValueError("its kpack reference names no archive")
    return reference.kernel_name, paths


def read_table(head: bytes, stream: Readable, size: int) -> KpackTable:
    """Whose kernels an archive holds; nobody's if it is damaged. `head` has been read already."""
    start = table_offset(head, size)
    if start is None:
        return ()
    data = head[start:]
    to_skip = start - len(head)
    while to_skip > 0 and (skipped := stream.read(min(CHUNK, to_skip))):
        to_skip -= len(skipped)
    missing = max(size - start - len(data), 0)
    return parse_table(data + stream.read(missing))


def table_offset(head: bytes, size: int) -> int | None:
    """Where the table starts, which then runs to the end of the file."""
    if len(head) < _HEADER.size:
        return None
    magic, version, start = _HEADER.unpack_from(head)
    if magic != _MAGIC or version != _VERSION:
        return None
    return start if 0 < size - start <= MAX_TABLE_BYTES else None


def parse_table(data: bytes) -> KpackTable:
    held = set()
    for target, key in _listed(data):
        binary = re.sub(r"#\d+$", "", key)
        held.add((target, binary))
    return tuple(sorted(held))


def code_objects(file: IO[bytes]) -> set[tuple[str, str]]:
    """The target and the BINARY#BUNDLE of each code object in an archive. None if it is damaged."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = table_offset(file.read(_HEADER.size), size)
    file.seek(start or size)
    return set(_listed(file.read()))


def _listed(table: bytes) -> Iterator[tuple[str, str]]:
    with suppress(*_DAMAGE):
        for key, kernels in msgspec.msgpack.decode(table, type=_Table).toc.items():
            yield from ((target, key) for target in kernels if _TARGET.fullmatch(target))
