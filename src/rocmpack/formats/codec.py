"""The compression formats of archives and of their indexes, behind one interface."""

import bz2
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from isal import igzip_lib

from rocmpack.formats.streams import CHUNK, Buffered, Readable, chunks_of, made_ahead
from rocmpack.messages import DamagedError, printable

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

SUFFIXES = {".gz": "gzip", ".xz": "xz", ".zst": "zstd", ".bz2": "bzip2", ".lzma": "lzma"}
MAGICS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bzip2"}
MAX_WINDOW = 129 << 20  # twice what `xz -9` needs, and zstd's own limit

_PACKED_CHUNK = CHUNK // 4
# All the libraries give their decompressors one shape.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    # A tarball is one gzip stream of gigabytes, and ISA-L inflates over twice as fast as zlib.
    "gzip": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    "xz": lambda: lzma.LZMADecompressor(memlimit=MAX_WINDOW),
    "lzma": lambda: lzma.LZMADecompressor(memlimit=MAX_WINDOW),
    "zstd": zstd.ZstdDecompressor,
    "bzip2": bz2.BZ2Decompressor,
}
_CODEC_ERRORS: Any = (igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError, OSError)  # bz2's is last


class Decompressed(Buffered):
    """The plain bytes of a stream. Each codec's own kind of failure becomes a `DamagedError`."""

    def __init__(self, file: Readable, codec: str) -> None:
        if codec and codec not in _DECOMPRESSORS:
            name = printable(codec[:40])
            raise DamagedError(f"it is compressed with '{name}', which rocmpack cannot read")
        self.packed_size = 0  # of what has been read so far
        packed = self._counted(chunks_of(file, _PACKED_CHUNK))
        super().__init__(_decompress(packed, codec) if codec else packed)

    @contextmanager
    def in_thread(self) -> Iterator["Decompressed"]:
        """Decompress on another core while the caller works on what it has read."""
        with made_ahead(self._chunks) as self._chunks:
            yield self

    def _counted(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.packed_size += len(chunk)
            yield chunk


def codec_of(head: bytes) -> str:
    """The codec of a stream that starts with these bytes. Empty if it is not compressed."""
    for magic, codec in MAGICS.items():
        if head.startswith(magic):
            return codec
    return ""


def _decompress(packed: Iterator[bytes], codec: str) -> Iterator[bytes]:
    """Every codec lets one stream follow another, as parallel compressors write them."""
    data = next(packed, b"")
    while data:
        decompressor = _DECOMPRESSORS[codec]()
        while not decompressor.eof:
            if decompressor.needs_input and not data:
                data = next(packed, b"")
            is_starved = decompressor.needs_input and not data
            if plain := _step(decompressor, data):
                yield plain
            elif is_starved and not decompressor.eof:
                raise DamagedError("it is cut short")
            data = b""
        unpadded = (chunk.lstrip(b"\0") for chunk in chain([decompressor.unused_data], packed))
        data = next(filter(None, unpadded), b"")


def _step(decompressor: Any, data: bytes) -> Any:
    try:
        return decompressor.decompress(data, CHUNK)
    except MemoryError as error:
        raise DamagedError("its compressed data asks for more memory than there is") from error
    except _CODEC_ERRORS as error:
        raise DamagedError(f"its compressed data is damaged ({error})") from error
