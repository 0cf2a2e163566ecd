"""Offload bundles, plain and compressed. Part of the pruner's script, so it imports no package."""

import importlib
import math
import os
import re
import shutil
import struct
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from rocmpack.formats.elf.tables import CHUNK, PAGE, NotUnderstoodError, aligned

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
BUNDLE_HEADER = struct.Struct("<24sQ")  # the magic, and the number of entries
BUNDLE_ENTRY = struct.Struct("<QQQ")  # offset, size, and the length of the identity that follows
MAX_BUNDLE_ENTRIES = 512
MAX_TABLE_SIZE = 4 * PAGE
SPIRV = "amdgcnspirv"
GPU_TARGET = re.compile(r"-(gfx\d+(?:-\d+)?-generic|gfx[0-9a-f]+)")


class CodeObject(NamedTuple):
    identity: bytes  # such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-
    offset: int  # from the start of its bundle
    size: int

    @property
    def target(self) -> str:
        """Without its features. Empty for the host's entry."""
        if b"spirv" in self.identity:
            return SPIRV
        found = GPU_TARGET.search(self.identity.decode("ascii"))
        return found[1] if found else ""


class Bundle(NamedTuple):
    objects: list[CodeObject]
    size: int


def parse_bundle(head: bytes) -> Bundle:
    """Read the table at the start of a plain bundle."""
    if not head.startswith(BUNDLE_MAGIC):
        raise NotUnderstoodError("a bundle has an unknown form")
    objects = []
    table_end = BUNDLE_HEADER.size
    try:
        _, count = BUNDLE_HEADER.unpack_from(head)
        for _ in range(min(count, MAX_BUNDLE_ENTRIES)):
            offset, size, length = BUNDLE_ENTRY.unpack_from(head, table_end)
            table_end += BUNDLE_ENTRY.size + length
            objects.append(CodeObject(head[table_end - length : table_end], offset, size))
    except (struct.error, OverflowError) as error:
        raise NotUnderstoodError("a bundle's table is cut short") from error

    filled = [code for code in objects if code.size]
    size = max([table_end, *(code.offset + code.size for code in filled)])
    if (
        count > MAX_BUNDLE_ENTRIES
        or table_end > min(len(head), MAX_TABLE_SIZE)
        or not all(code.identity and code.identity.isascii() for code in objects)
        or any(code.offset < table_end for code in filled)
        or sum(code.size for code in filled) > size
    ):
        raise NotUnderstoodError("a bundle's table is damaged")
    return Bundle(objects, size)


def write_bundle(objects: list[CodeObject], chunks: Iterable[bytes], output: IO[bytes]) -> None:
    """Write a bundle of only these objects, given the bytes of the bundle that has them."""
    start = output.tell()
    end = BUNDLE_HEADER.size + sum(BUNDLE_ENTRY.size + len(code.identity) for code in objects)
    alignment = math.gcd(PAGE, *(code.offset for code in objects if code.size))
    output.write(BUNDLE_HEADER.pack(BUNDLE_MAGIC, len(objects)))
    moves = []
    for code in objects:
        new_offset = aligned(end, alignment) if code.size else end
        output.write(BUNDLE_ENTRY.pack(new_offset, code.size, len(code.identity)) + code.identity)
        moves.append((code, start + new_offset))
        end = new_offset + code.size

    at = 0
    for chunk in chunks:
        for code, place in moves:
            first = max(code.offset, at)
            last = min(code.offset + code.size, at + len(chunk))
            if first < last:
                output.seek(place + first - code.offset)
                output.write(chunk[first - at : last - at])
        at += len(chunk)
    output.seek(start + end)


COMPRESSED_MAGIC = b"CCOB"
# By version: magic, version, method, size with this header, plain size, and the start of an MD5.
COMPRESSED_HEADERS = {2: struct.Struct("<4sHHII8s"), 3: struct.Struct("<4sHHQQ8s")}
ZLIB, ZSTD = 0, 1
MAX_PLAIN_SIZE = 8 << 30
# As LLVM does it. The long window lets the code for similar GPUs share its bytes.
ZSTD_LEVEL, ZSTD_WINDOW_LOG = 3, 27


class Packing(NamedTuple):
    version: int
    method: int
    size: int
    plain_size: int

    @property
    def header(self) -> struct.Struct:
        return COMPRESSED_HEADERS[self.version]


def parse_packing(head: bytes) -> Packing:
    """Read the header of a compressed bundle."""
    header = COMPRESSED_HEADERS.get(int.from_bytes(head[4:6], "little"))
    if header is None or len(head) < header.size:
        raise NotUnderstoodError("a compressed bundle has an unknown version")
    _, version, method, size, plain_size, _ = header.unpack_from(head)
    if method not in (ZLIB, ZSTD) or size <= header.size:
        raise NotUnderstoodError("a compressed bundle has an unknown form")
    if plain_size > MAX_PLAIN_SIZE:
        raise NotUnderstoodError(f"a bundle unpacks to more than {MAX_PLAIN_SIZE >> 30} GiB")
    return Packing(version, method, size, plain_size)


def stored_size(head: bytes) -> int:
    """How many bytes the bundle that starts so takes, be it plain or compressed."""
    parse = parse_packing if head.startswith(COMPRESSED_MAGIC) else parse_bundle
    return parse(head).size


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(CHUNK):
        yield chunk


class Codec:
    """zlib, and zstd from a module like `compression.zstd` or, without one, from the program."""

    def __init__(self, spare_zstd: Any = None) -> None:
        try:
            self.zstd: Any = importlib.import_module("compression.zstd")
        except ImportError:
            self.zstd = None if shutil.which("zstd") else spare_zstd

    def unpack(self, packed: IO[bytes], packing: Packing) -> Iterator[bytes]:
        """The plain bytes, which stop as soon as there are more than the header promised."""
        left = packing.plain_size
        damage = (zlib.error, EOFError, self.zstd.ZstdError if self.zstd else EOFError)
        try:
            for chunk in self._inflate(packed, packing.method):
                left -= len(chunk)
                if left < 0:
                    break
                yield chunk
        except damage as error:
            raise NotUnderstoodError(f"a compressed bundle is damaged ({error})") from error
        if left:
            raise NotUnderstoodError("a compressed bundle disagrees with its header")

    def pack(self, plain: IO[bytes], size: int, method: int, output: IO[bytes]) -> None:
        if method == ZSTD and not self.zstd:
            options = [f"-{ZSTD_LEVEL}", f"--long={ZSTD_WINDOW_LOG}", f"--stream-size={size}"]
            output.writelines(_run_zstd(plain, *options, "--single-thread", "--no-check"))
            return
        compressor = zlib.compressobj() if method == ZLIB else self._zstd_compressor(size)
        output.writelines(map(compressor.compress, chunks_of(plain)))
        output.write(compressor.flush())

    def _inflate(self, packed: IO[bytes], method: int) -> Iterator[bytes]:
        if method == ZLIB:
            stream = zlib.decompressobj()
            while not stream.eof and (data := stream.unconsumed_tail or packed.read(CHUNK)):
                yield stream.decompress(data, CHUNK)
        elif self.zstd:
            yield from chunks_of(self.zstd.open(packed))
        else:
            yield from _run_zstd(packed, "--decompress")

    def _zstd_compressor(self, size: int) -> Any:
        option = self.zstd.CompressionParameter
        options = {
            option.compression_level: ZSTD_LEVEL,
            option.window_log: ZSTD_WINDOW_LOG,
            option.enable_long_distance_matching: True,
        }
        compressor = self.zstd.ZstdCompressor(options=options)
        compressor.set_pledged_input_size(size)
        return compressor


def _run_zstd(source: IO[bytes], *options: str) -> Iterator[bytes]:
    if not shutil.which("zstd"):
        raise NotUnderstoodError("its GPU code is compressed, and the zstd program is missing")
    os.lseek(source.fileno(), 0, os.SEEK_SET)  # Python may have rewound only its own buffer
    command = ["zstd", "-qq", *options]
    with subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield from chunks_of(process.stdout)
    if process.returncode:
        raise NotUnderstoodError("zstd failed on a compressed bundle")
