"""The indexes through which rocBLAS and hipBLASLt reach their kernels.

`TensileLibrary_lazy_GPU.dat` is a MessagePack tree. Each `Placeholder` in it names a file beside
it, `NAME.dat`, that is read when a problem first needs it. The code for that file's solutions is in
`NAME.co`, or for a fallback in `NAME_GPU.hsaco`. See `PlaceholderLibrary.hpp` in ROCm/Tensile.
"""

import re
import zlib
from collections.abc import Collection, Iterator

import msgspec
from msgspec import Raw, Struct

MAX_BYTES = 64 << 20
_LAZY_INDEX = re.compile(r"/TensileLibrary_lazy_(gfx\w+(?:-\d)?(?:-generic)?)[^./]*\.dat(\.zlib)?$")
# A map, and its first key.
_START = re.compile(rb"[\x81-\x8f][\xa0-\xbf](solutions|library|version)")
_DAMAGE = (msgspec.DecodeError, RecursionError, UnicodeDecodeError, zlib.error)


class _Part(Struct):
    solutions: list[Raw] = []


def gpu_of_index(path: str) -> str:
    """Empty for any other file."""
    index = _LAZY_INDEX.search(path)
    return index[1] if index else ""


def parts_named(name: str, data: bytes) -> list[str] | None:
    """None for an index in an unknown form, and a ValueError for a damaged one."""
    try:
        plain = _unpacked(name, data)
        if not _START.match(plain):
            return None
        return sorted(set(_placeholders(msgspec.msgpack.decode(plain))))
    except _DAMAGE as error:
        raise ValueError(str(error)) from error


def file_of(part: str, names: Collection[str]) -> str:
    """The file of a part among the names of a directory, if that has it."""
    return next((name for name in (f"{part}.dat", f"{part}.dat.zlib") if name in names), "")


def code_files(part: str, gpu: str) -> list[str]:
    """What a part's code may be called. The usual name comes first."""
    stems = [f"{part}_{gpu}", part] if part.endswith("fallback") else [part]
    suffixes = (".hsaco", ".co") if "fallback" in part else (".co", ".hsaco")
    modes = ("", "-xnack-", "-xnack+")
    return [stem + mode + suffix for stem in stems for suffix in suffixes for mode in modes]


def has_solutions(name: str, data: bytes) -> bool:
    try:
        return bool(msgspec.msgpack.decode(_unpacked(name, data), type=_Part).solutions)
    except _DAMAGE:
        return False


def _unpacked(name: str, data: bytes) -> bytes:
    is_packed = name.endswith(".zlib") and data.startswith(b"\x78")
    return zlib.decompressobj().decompress(data, MAX_BYTES) if is_packed else data


def _placeholders(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "Placeholder" and isinstance(node.get("value"), str):
            yield node["value"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _placeholders(child)
