"""The GPU code inside a library: how to pass over it while streaming, and whose it is."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from typing import IO

from rocmpack.formats.codec import zstd
from rocmpack.formats.elf.pruner import (
    BUNDLE_MAGIC,
    COMPRESSED_MAGIC,
    MAX_TABLE_SIZE,
    PAGE,
    ZSTD,
    Bundle,
    NotUnderstoodError,
    aligned,
    parse_bundle,
    parse_packing,
    prune,
)
from rocmpack.formats.streams import CHUNK, Readable

_COMPRESSED_HEAD = 33 * PAGE  # zstd gives nothing until it has a whole block, of up to 128 KiB
_FEATURE = re.compile(r":(?:xnack|sramecc)[+-]")
_MAGICS = (BUNDLE_MAGIC, COMPRESSED_MAGIC)
_NO_HOLE = range(0)


def prune_library(path: str, targets: Collection[str]) -> None:
    """Do what the builds do, to the same bytes, but also where the zstd program is missing."""
    prune(path, targets, exact=True, spare_zstd=zstd)


def copy_without_gpu_code(head: bytes, stream: Readable, size: int, copy: IO[bytes]) -> None:
    """Write a sparse copy of a file, with a hole for each bundle's body. `head` is its first chunk.

    The dynamic section comes after the GPU code, so the head of a library is not enough to read it.
    """
    at = 0
    hole = _NO_HOLE
    for chunk in _chunks(head, stream):
        unwritten = max(hole.stop - at, 0) if at in hole else 0
        for page in range(unwritten, len(chunk), PAGE):
            if at + page in hole:
                if unwritten < page:
                    copy.seek(at + unwritten)
                    copy.write(chunk[unwritten:page])
                unwritten = page + PAGE
            elif at + page >= hole.stop and chunk.startswith(_MAGICS, page):
                hole = _body(chunk[page : page + PAGE], at + page, size)
        if unwritten < len(chunk):
            copy.seek(at + unwritten)
            copy.write(chunk[unwritten:])
        at += len(chunk)
    copy.truncate(size)


def _chunks(head: bytes, stream: Readable) -> Iterator[bytes]:
    chunk = head
    while chunk:
        yield chunk
        chunk = stream.read(CHUNK)


def _body(page: bytes, at: int, file_size: int) -> range:
    """The whole pages of a bundle that `GpuCode` will not read."""
    is_compressed = page.startswith(COMPRESSED_MAGIC)
    try:
        size = (parse_packing(page) if is_compressed else parse_bundle(page)).size
    except NotUnderstoodError:
        return _NO_HOLE
    if at + size > file_size:
        return _NO_HOLE
    head_size = _COMPRESSED_HEAD if is_compressed else PAGE
    return range(at + head_size, at + size - size % PAGE)


class GpuCode:
    """What the bundles of a `.hip_fatbin` section hold."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self.sizes: Counter[str] = Counter()  # the stored bytes for each target
        self.bundles = 0
        self.compressed = False
        self.unknown = False  # something there is no bundle that can be read
        self._with_features: set[str] = set()
        self._file = file
        self._end = start + size
        at = start
        while at < self._end:
            at = self._read_at(at)

    @property
    def variants(self) -> tuple[str, ...]:
        """The targets, with their features, that have no code which runs in every mode."""
        found = self._with_features
        return tuple(sorted(name for name in found if name.partition(":")[0] not in found))

    def _read_at(self, at: int) -> int:
        """Take in the bundle or the padding at this place, and return where it ends."""
        page = self._read(at, PAGE)
        if padding := len(page) - len(page.lstrip(b"\0")):
            return at + padding
        try:
            bundle, stored = self._bundle_at(at, page)
        except NotUnderstoodError:
            self.unknown = True
            return aligned(at + 1)
        self.bundles += 1
        for code in bundle.objects:
            if code.target and code.size:
                self.sizes[code.target] += max(code.size * stored // bundle.size, 1)
                features = sorted(set(_FEATURE.findall(code.identity.decode("ascii"))))
                self._with_features.add(code.target + "".join(features))
        return at + stored

    def _bundle_at(self, at: int, page: bytes) -> tuple[Bundle, int]:
        """A bundle's table, and how many bytes the bundle takes in the file."""
        if page.startswith(COMPRESSED_MAGIC):
            self.compressed = True
            packing = parse_packing(page)
            stored = packing.size
            head = self._read(at, min(stored, _COMPRESSED_HEAD))
            bundle = parse_bundle(_unpacked_table(head[packing.header.size :], packing.method))
        else:
            bundle = parse_bundle(self._read(at, MAX_TABLE_SIZE))
            stored = bundle.size
        if at + stored > self._end:
            raise NotUnderstoodError("a bundle runs past its section")
        return bundle, stored

    def _read(self, at: int, size: int) -> bytes:
        self._file.seek(at)
        return self._file.read(min(size, self._end - at))


def _unpacked_table(packed: bytes, method: int) -> bytes:
    decompressor = zstd.ZstdDecompressor() if method == ZSTD else zlib.decompressobj()
    try:
        return decompressor.decompress(packed, MAX_TABLE_SIZE)
    except (zstd.ZstdError, zlib.error) as error:
        raise NotUnderstoodError("a compressed bundle is damaged") from error


def gpu_code_of(file: IO[bytes], start: int, size: int) -> tuple[dict[str, int], bool]:
    """The bytes for each target, and whether any of them are compressed."""
    code = GpuCode(file, start, size)
    return dict(code.sizes), code.compressed
