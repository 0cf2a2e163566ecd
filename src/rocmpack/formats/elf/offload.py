"""Offload bundles, plain and compressed. Part of the pruner's script, so it imports no package."""

import hashlib
import importlib
import io
import math
import os
import re
import shutil
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fcntl import fcntl
from functools import cache
from typing import IO, Any, NamedTuple

from rocmpack.formats.elf.tables import CHUNK, PAGE, NotUnderstoodError, aligned

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
BUNDLE_HEADER = struct.Struct("<24sQ")  # the magic, and the number of entries
BUNDLE_ENTRY = struct.Struct("<QQQ")  # offset, size, and the length of the identity that follows
MAX_TABLE_SIZE = 4 * PAGE
SPIRV = "amdgcnspirv"
GPU_TARGET = re.compile(r"-(gfx\d+(?:-\d+)?-generic|gfx[0-9a-f]+)")

COMPRESSED_MAGIC = b"CCOB"
# By version: magic, version, method, size with this header, plain size, and the start of an MD5.
COMPRESSED_HEADERS = {2: struct.Struct("<4sHHII8s"), 3: struct.Struct("<4sHHQQ8s")}
ZLIB, ZSTD = 0, 1
MAX_PLAIN_SIZE = 8 << 30
# As LLVM does it. The long window lets the code for similar GPUs share its bytes.
ZSTD_LEVEL, ZSTD_WINDOW_LOG = 3, 27
F_SETPIPE_SZ = 1031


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
    objects: list[CodeObject]  # in the order in which they lie
    stubs: list[CodeObject]  # entries that point at the code of an earlier one
    table_size: int
    size: int


class Packing(NamedTuple):
    version: int
    method: int
    size: int
    plain_size: int

    @property
    def header(self) -> struct.Struct:
        return COMPRESSED_HEADERS[self.version]


def read_table(source: IO[bytes]) -> Bundle:
    """Read the start of a plain bundle, and nothing past its table."""
    head = source.read(BUNDLE_HEADER.size)
    if len(head) < BUNDLE_HEADER.size or not head.startswith(BUNDLE_MAGIC):
        raise NotUnderstoodError("a bundle has an unknown form")
    entries = []
    table_size = BUNDLE_HEADER.size
    _, count = BUNDLE_HEADER.unpack(head)
    for _ in range(count):
        row = b"".join(pieces(source, BUNDLE_ENTRY.size))
        offset, size, length = BUNDLE_ENTRY.unpack(row)
        table_size += BUNDLE_ENTRY.size + length
        identity = b"".join(pieces(source, length)) if table_size <= MAX_TABLE_SIZE else b""
        if not identity or not identity.isascii():
            raise NotUnderstoodError("a bundle's table is damaged")
        entries.append(CodeObject(identity, offset if size else 0, size))

    objects: list[CodeObject] = []
    stubs = []
    places = set()
    end = table_size
    for code in sorted(entries, key=lambda code: code.offset):
        place = (code.offset, code.size)
        if not code.size or code.offset >= end:
            objects.append(code)
            places.add(place)
            end = max(end, code.offset + code.size)
        elif place in places:
            stubs.append(code)
        else:
            raise NotUnderstoodError("a bundle's table is damaged")
    return Bundle(objects, stubs, table_size, end)


def parse_packing(head: bytes) -> Packing | None:
    """The header of a compressed bundle. None if the bundle is not compressed."""
    if not head.startswith(COMPRESSED_MAGIC):
        return None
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
    return (parse_packing(head) or read_table(io.BytesIO(head))).size


def pieces(source: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        piece = source.read(min(size, CHUNK))
        if not piece:
            raise NotUnderstoodError("a bundle is cut short or damaged")
        size -= len(piece)
        yield piece


def write_bundle(bundle: Bundle, kept: list[CodeObject], source: IO[bytes], to: IO[bytes]) -> None:
    """Write a bundle with only the kept code. `source` stands at the end of the old table."""
    alignment = math.gcd(PAGE, *(code.offset for code in kept))
    entries = []
    at = to.seek(bundle.table_size)
    for code in kept:
        if code.size:
            for _ in pieces(source, code.offset - at):
                pass
            at = code.offset + code.size
            to.seek(aligned(to.tell(), alignment))
        entries.append(code._replace(offset=to.tell()))
        to.writelines(pieces(source, code.size))

    # HIP looks up each GPU of the machine in turn, and gives up at one that has no entry. So every
    # entry stays, as a stub. Its code is only loaded, and refused, if that GPU is really used.
    filled = [code for code in entries if code.size]
    machine_code = [code for code in filled if code.target not in ("", SPIRV)]
    if machine_code:
        removed = [code for code in bundle.objects if code not in kept]
        entries += [stub_for(code, machine_code) for code in removed + bundle.stubs]
    to.seek(0)
    to.write(BUNDLE_HEADER.pack(BUNDLE_MAGIC, len(entries)))
    for code in entries:
        to.write(BUNDLE_ENTRY.pack(code.offset, code.size, len(code.identity)))
        to.write(code.identity)
    if not filled:
        to.truncate()


def stub_for(removed: CodeObject, kept: list[CodeObject]) -> CodeObject:
    """It hides the generic code that its GPU could run, so it points at that if there is any."""

    def likeness(code: CodeObject) -> tuple[int, bool, int]:
        generation = code.target.removesuffix("-generic").replace("-", "")
        shared = len(generation) if removed.target.startswith(generation) else 0
        features = code.identity.partition(b":")[2]
        return shared, features in removed.identity, -code.size

    return max(kept, key=likeness)._replace(identity=removed.identity)


class Filter:
    """Rewrites bundles with only the code for some targets. They can unpack to gigabytes."""

    def __init__(self, targets: Collection[str], directory: str, zstd: Any = None) -> None:
        """`zstd` is a module like `compression.zstd`. Without one, the program does its work."""
        self.wanted = {"", SPIRV, *targets}
        self.directory = directory  # for scratch files, since /tmp is often memory
        self.zstd = zstd
        with suppress(ImportError):
            self.zstd = importlib.import_module("compression.zstd")
        # Starting the program costs more than packing a small bundle, so it gets many at once.
        self.batch_size = 1 if self.zstd else 32

    def memory_for(self, head: bytes) -> int:
        """About how much it takes to rewrite the bundle that starts so."""
        packing = parse_packing(head)
        window = min(packing.plain_size, 1 << ZSTD_WINDOW_LOG) if packing else 0
        return window + 8 * CHUNK

    def apply(self, path: str, starts: list[int]) -> list[IO[bytes] | None]:
        """For each of these bundles a scratch file with the new one, or None to keep the old."""
        with tempfile.TemporaryDirectory(dir=self.directory) as work:
            packings = {}
            for start in starts:
                name = f"{work}/{start}"
                packings[name] = self._filter(path, start, name)
            methods = {}
            for name, packing in packings.items():
                if packing and os.path.exists(name):
                    methods[name] = packing.method
            self._pack(methods)
            return [self._stored(name, packing) for name, packing in packings.items()]

    def _filter(self, path: str, start: int, name: str) -> Packing | None:
        """Write the plain bundle to the file `name`, unless it has nothing to lose."""
        with open(path, "rb") as file:
            packing = parse_packing(os.pread(file.fileno(), PAGE, start))
            file.seek(start + packing.header.size if packing else start)
            with self._unpacked(file, packing) if packing else nullcontext(file) as source:
                bundle = read_table(source)
                if packing and not 0 <= packing.plain_size - bundle.size <= PAGE:
                    raise NotUnderstoodError("a compressed bundle disagrees with its header")
                kept = [code for code in bundle.objects if code.target in self.wanted]
                if kept != bundle.objects:
                    with open(name, "wb") as plain:
                        write_bundle(bundle, kept, source, plain)
        return packing

    @contextmanager
    def _unpacked(self, file: IO[bytes], packing: Packing) -> Iterator[IO[bytes]]:
        """Only as much is unpacked as is read, which ends with the last object that is kept."""
        damage = (zlib.error, EOFError, self.zstd.ZstdError if self.zstd else EOFError)
        try:
            if packing.method == ZLIB:
                yield self._inflated(file, packing.plain_size)
            else:
                with self.zstd.open(file) if self.zstd else unpacked_by_program(file) as source:
                    yield source
        except damage as error:
            raise NotUnderstoodError(f"a compressed bundle is damaged ({error})") from error

    def _inflated(self, file: IO[bytes], size: int) -> IO[bytes]:
        plain = self._scratch()
        stream = zlib.decompressobj()
        while plain.tell() < size and not stream.eof:
            data = stream.unconsumed_tail or file.read(CHUNK)
            if not data:
                break
            plain.write(stream.decompress(data, CHUNK))
        plain.seek(0)
        return plain

    def _pack(self, methods: dict[str, int]) -> None:
        """Write NAME.zst for each of these files."""
        for_program = []
        for name, method in methods.items():
            if method == ZSTD and not self.zstd:
                for_program.append(name)
                continue
            size = os.path.getsize(name)
            stream = zlib.compressobj() if method == ZLIB else self._compressor(size)
            with open(name, "rb") as plain, open(f"{name}.zst", "wb") as packed:
                packed.writelines(map(stream.compress, pieces(plain, size)))
                packed.write(stream.flush())
        if for_program:
            pack_by_program(for_program)

    def _stored(self, name: str, packing: Packing | None) -> IO[bytes] | None:
        """The new bundle in the form that the old one had."""
        if not os.path.exists(name):
            return None
        if not packing:
            return open(name, "rb")
        size = packing.header.size + os.path.getsize(f"{name}.zst")
        if size > aligned(packing.size):  # it was compressed harder before
            return None
        plain_size = os.path.getsize(name)
        digest = hashlib.md5(usedforsecurity=False)
        with open(name, "rb") as plain:
            for piece in pieces(plain, plain_size):
                digest.update(piece)

        fields = (packing.version, packing.method, size, plain_size, digest.digest())
        stored = self._scratch()
        stored.write(packing.header.pack(COMPRESSED_MAGIC, *fields))
        with open(f"{name}.zst", "rb") as packed:
            shutil.copyfileobj(packed, stored, CHUNK)
        return stored

    def _compressor(self, size: int) -> Any:
        option = self.zstd.CompressionParameter
        options = {
            option.compression_level: ZSTD_LEVEL,
            option.window_log: ZSTD_WINDOW_LOG,
            option.enable_long_distance_matching: True,
        }
        compressor = self.zstd.ZstdCompressor(options=options)
        compressor.set_pledged_input_size(size)
        return compressor

    def _scratch(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self.directory)


@contextmanager
def unpacked_by_program(source: IO[bytes]) -> Iterator[IO[bytes]]:
    """Its status says nothing, since it is broken off, or runs into the next bundle."""
    os.lseek(source.fileno(), source.tell(), os.SEEK_SET)  # Python may have moved only its buffer
    command = [*zstd_command(), "--decompress"]
    # Half its time would go on page faults in its fresh window.
    environment = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    with subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, env=environment) as zstd:
        assert zstd.stdout
        with suppress(OSError):
            fcntl(zstd.stdout, F_SETPIPE_SZ, CHUNK)
        yield zstd.stdout


def pack_by_program(names: list[str]) -> None:
    options = [f"-{ZSTD_LEVEL}", f"--long={ZSTD_WINDOW_LOG}", "--single-thread", "--no-check"]
    if subprocess.call([*zstd_command(), *options, *names]):
        raise NotUnderstoodError("zstd failed on a bundle")


@cache
def zstd_command() -> list[str]:
    if not shutil.which("zstd"):
        raise NotUnderstoodError("its GPU code is compressed, and the zstd program is missing")
    # Its threads for reading and writing ahead cost more than a small bundle does.
    usage = subprocess.run(["zstd", "-H"], capture_output=True, check=False).stdout
    return ["zstd", "-qq", "--no-asyncio"] if b"asyncio" in usage else ["zstd", "-qq"]
