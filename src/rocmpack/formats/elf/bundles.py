"""The GPU code inside a library: how to pass over it while streaming, and whose it is."""

import io
import re
import zlib
from collections import Counter
from itertools import chain
from typing import IO

from rocmpack.formats.codec import zstd
from rocmpack.formats.elf import offload
from rocmpack.formats.elf.offload import COMPRESSED_MAGIC, MAX_TABLE_SIZE, Bundle, read_table
from rocmpack.formats.elf.tables import PAGE, ElfFile, NotUnderstoodError, Section, aligned
from rocmpack.formats.streams import Readable, chunks_of

_COMPRESSED_HEAD = 33 * PAGE  # zstd gives nothing until it has a whole block, of up to 128 KiB
_PLAIN_HEAD = 2 * PAGE  # the table, and the start of the first code object
_CODE_OBJECT = re.compile(rb"\x7fELF...\x40(.)", re.DOTALL)  # for HSA, with its version less two
_FEATURE = re.compile(r":(?:xnack|sramecc)[+-]")
_MAGICS = (offload.BUNDLE_MAGIC, COMPRESSED_MAGIC)
_NO_HOLE = range(0)


def copy_without_gpu_code(head: bytes, stream: Readable, size: int, copy: IO[bytes]) -> None:
    """Write a sparse copy of a file, with a hole for each bundle's body. `head` is its first chunk.

    The dynamic section comes after the GPU code, so the head of a library is not enough to read it.
    """
    at = 0
    hole = _NO_HOLE
    for chunk in chain([head], chunks_of(stream)):
        unwritten = max(hole.stop - at, 0) if at in hole else 0
        for page in range(unwritten, len(chunk), PAGE):
            if at + page in hole:
                if unwritten < page:
                    copy.seek(at + unwritten)
                    copy.write(chunk[unwritten:page])
                unwritten = page + PAGE
            elif at + page >= hole.stop and chunk.startswith(_MAGICS, page):
                start = chunk[page : page + PAGE]
                hole = _body(start, at + page, size)
        if unwritten < len(chunk):
            copy.seek(at + unwritten)
            copy.write(chunk[unwritten:])
        at += len(chunk)
    copy.truncate(size)


def _body(page: bytes, at: int, file_size: int) -> range:
    """The whole pages of a bundle that `GpuCode` will not read."""
    try:
        size = offload.stored_size(page)
    except NotUnderstoodError:
        return _NO_HOLE
    if at + size > file_size:
        return _NO_HOLE
    head_size = _COMPRESSED_HEAD if page.startswith(COMPRESSED_MAGIC) else _PLAIN_HEAD
    return range(at + head_size, at + size - size % PAGE)


class GpuCode:
    """What the bundles of a `.hip_fatbin` section hold."""

    def __init__(self, binary: ElfFile, section: Section | None) -> None:
        self.sizes: Counter[str] = Counter()  # the stored bytes for each target
        self.compressed = False
        self.unknown = False  # something there is no bundle that can be read
        self.version = 0  # of the first code object's format, if that can be told
        self._has_bundles = False
        self._stubs: set[str] = set()
        self._with_features: set[str] = set()
        self._binary = binary
        self._end = section.end if section else 0
        at = section.offset if section else 0
        while at < self._end:
            at = self._read_at(at)

    @property
    def is_emptied(self) -> bool:
        return self._has_bundles and not self.sizes and not self.unknown

    @property
    def stubs(self) -> tuple[str, ...]:
        return tuple(sorted(self._stubs - self.sizes.keys()))

    @property
    def variants(self) -> tuple[str, ...]:
        """The targets, with their features, that have no code which runs in every mode."""
        found = self._with_features
        restricted = [name for name in found if name.partition(":")[0] not in found]
        return tuple(sorted(restricted))

    def _read_at(self, at: int) -> int:
        """Take in the bundle or the padding at this place, and return where it ends."""
        page = self._read(at, PAGE)
        if padding := len(page) - len(page.lstrip(b"\0")):
            return at + padding
        try:
            bundle, stored = self._bundle_at(at, page)
        except (NotUnderstoodError, zstd.ZstdError, zlib.error):
            self.unknown = True
            return aligned(at + 1)
        self._has_bundles = True
        self._stubs.update(code.target for code in bundle.stubs)
        for code in bundle.objects:
            if code.target and code.size:
                share = code.size * stored // bundle.size
                self.sizes[code.target] += max(share, 1)
                features = set(_FEATURE.findall(code.identity.decode("ascii")))
                self._with_features.add(code.target + "".join(sorted(features)))
        return at + stored

    def _bundle_at(self, at: int, page: bytes) -> tuple[Bundle, int]:
        """A bundle's table, and how many bytes the bundle takes in the file."""
        self.compressed |= page.startswith(COMPRESSED_MAGIC)
        if packing := offload.parse_packing(page):
            start = self._read(at, min(packing.size, _COMPRESSED_HEAD))
            head = _unpacked_head(start, packing)
        else:
            head = self._read(at, MAX_TABLE_SIZE)
        bundle = read_table(io.BytesIO(head))
        stored = (packing or bundle).size
        if at + stored > self._end:
            raise NotUnderstoodError("a bundle runs past its section")
        first = next((code.offset for code in bundle.objects if code.size), 0)
        if not self.version and (found := _CODE_OBJECT.match(head, first)):
            self.version = ord(found[1]) + 2
        return bundle, stored

    def _read(self, at: int, size: int) -> bytes:
        return self._binary.read(at, min(size, self._end - at))


def _unpacked_head(start: bytes, packing: offload.Packing) -> bytes:
    packed = start[packing.header.size :]
    if packing.method == offload.ZSTD:
        return zstd.ZstdDecompressor().decompress(packed, MAX_TABLE_SIZE)
    return zlib.decompressobj().decompress(packed, MAX_TABLE_SIZE)
