"""What a file's content adds to its entry: ELF facts, an interpreter, a table or a short text."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from msgspec import structs

from rocmpack.formats.elf import kpack
from rocmpack.formats.elf.bundles import copy_without_gpu_code
from rocmpack.formats.mentions import mentions_in
from rocmpack.formats.streams import CHUNK, Readable
from rocmpack.tree.entry import KPACK_SUFFIX, Entry, interpreter_of
from rocmpack.tree.paths import basename

MAX_TEXT = 1 << 16
_ELF64 = b"\x7fELF\x02\x01"
_HOST_KINDS = (b"\x02\0\x3e\0", b"\x03\0\x3e\0")  # ET_EXEC and ET_DYN, for x86-64


def is_host_binary(head: bytes) -> bool:
    """An x86-64 program or shared library. GPU code objects and object files are ELF too."""
    return head.startswith(_ELF64) and head[16:20] in _HOST_KINDS


def is_read_as_text(path: str) -> bool:
    if path.endswith((".icd", "/.info/version")) or "/ld.so.conf.d/" in path:
        return True
    if path.startswith("/usr/share/modulefiles/"):
        return True
    return path.startswith("/etc/") and path.endswith(".conf")  # ld.so.conf may include it


def is_read_as_data(path: str) -> bool:
    """Whether a file holds facts although it is neither a binary nor a script."""
    return path.endswith(KPACK_SUFFIX) or is_read_as_text(path)


def may_hold_facts(entry: Entry) -> bool:
    """Judged by name and mode alone."""
    name = basename(entry.path)
    if entry.kind != "file" or not entry.size or name.endswith((".hsaco", ".co")):
        return False
    is_executable = bool(entry.mode & 0o111)
    return is_executable or name.endswith(".so") or ".so." in name or is_read_as_data(entry.path)


@contextmanager
def seekable_copy(head: bytes, stream: Readable, size: int) -> Iterator[IO[bytes]]:
    if len(head) == size:
        yield io.BytesIO(head)
        return
    with tempfile.TemporaryFile() as copy:
        copy_without_gpu_code(head, stream, size, copy)
        yield copy


def examine_stream(entry: Entry, stream: Readable) -> Entry:
    head = stream.read(CHUNK)
    if entry.path.endswith(KPACK_SUFFIX):
        return structs.replace(entry, kpack=kpack.read_table(head, stream, entry.size))
    if not is_host_binary(head):
        return examine_text(entry, head)
    with seekable_copy(head, stream, entry.size) as copy:
        return _with_elf(entry, copy)


def examine_file(entry: Entry, file: IO[bytes]) -> Entry:
    head = file.read(MAX_TEXT)
    if entry.path.endswith(KPACK_SUFFIX):
        # Its kernels are sought past, where a stream has to be read through.
        start = file.seek(kpack.table_offset(head, entry.size) or entry.size)
        return structs.replace(entry, kpack=kpack.parse_table(file.read(entry.size - start)))
    return _with_elf(entry, file) if is_host_binary(head) else _with_text(entry, head)


def examine_text(entry: Entry, head: bytes) -> Entry:
    if mentions := mentions_in(entry.path, head):
        entry = structs.replace(entry, mentions=mentions)
    return _with_text(entry, head)


def _with_elf(entry: Entry, file: IO[bytes]) -> Entry:
    from rocmpack.formats.elf.binary import read_facts

    elf, interpreter = read_facts(file)
    return structs.replace(entry, elf=elf, interpreter=interpreter)


def _with_text(entry: Entry, head: bytes) -> Entry:
    if is_read_as_text(entry.path):
        return structs.replace(entry, text=_text(head))
    if entry.mode & 0o111 and head.startswith(b"#!"):
        interpreter = interpreter_of(_text(head))
        if b"\0" in head or len(head) < entry.size:  # only what is all text has its CRs mended
            interpreter = interpreter.removesuffix("\r")
        return structs.replace(entry, interpreter=interpreter)
    return entry


def _text(head: bytes) -> str:
    return head[:MAX_TEXT].decode(errors="surrogateescape")
