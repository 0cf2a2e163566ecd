"""Libraries with GPU code, laid out as hipcc does it, and kpack archives."""

import hashlib
import random
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import msgspec

import rpmkit
from rocmpack.formats.codec import zstd
from support.tools import run

TARGETS = ("gfx906:xnack-", "gfx90a", "gfx1100")
HOST = "host-x86_64-unknown-linux"
PAGE = 4096
ZLIB, ZSTD = 0, 1
_READER = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.bundle_at.restype = ctypes.c_void_p
for number in range(library.bundles()):
    start = library.bundle_at(number)
    word = lambda at, size=8: int.from_bytes(ctypes.string_at(start + at, size), "little")
    if ctypes.string_at(start, 4) == b"CCOB":
        size = word(8, 4)
    else:
        size = at = 32
        for _ in range(word(24)):
            size = max(size, word(at) + word(at + 8), at + 24 + word(at + 16))
            at += 24 + word(at + 16)
    print(ctypes.string_at(start, size).hex())
"""


def identity(target):
    if target == "amdgcnspirv":
        return "hip-spirv64-amd-amdhsa--amdgcnspirv"
    return f"hipv4-amdgcn-amd-amdhsa--{target}"


def bundle(targets=TARGETS, size=100_000, seed=0):
    names = [HOST.encode(), *(identity(target).encode() for target in targets)]
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names))
    body = b""
    for name in names:
        code = b"" if name.startswith(b"host") else random.Random(f"{seed}{name}").randbytes(size)
        body += bytes(-len(body) % PAGE)
        table += struct.pack("<QQQ", PAGE + len(body), len(code), len(name)) + name
        body += code
    return table.ljust(PAGE, b"\0") + body


def compressed(plain, version, method=ZSTD, packed=None):
    """`packed` stands in for the compressed bytes, to make a bundle that lies."""
    packed = packed or (zstd if method == ZSTD else zlib).compress(plain)
    header = struct.Struct("<4sHHII8s" if version == 2 else "<4sHHQQ8s")
    digest = hashlib.md5(plain).digest()
    total = header.size + len(packed)
    return header.pack(b"CCOB", version, method, total, len(plain), digest) + packed


def unpacked(data):
    if not data.startswith(b"CCOB"):
        return data
    version, method = struct.unpack_from("<HH", data, 4)
    return (zstd if method == ZSTD else zlib).decompress(data[24 if version == 2 else 32 :])


def entries(data):
    """What each entry of a bundle leads to, by its identity."""
    plain = unpacked(data)
    objects = {}
    at = 32
    for _ in range(struct.unpack_from("<Q", plain, 24)[0]):
        offset, size, length = struct.unpack_from("<QQQ", plain, at)
        if size:
            objects[plain[at + 24 : at + 24 + length].decode()] = plain[offset : offset + size]
        at += 24 + length
    return objects


def code_objects(data):
    """The entries of a bundle, less the stubs that lead to an earlier one's code."""
    objects = {}
    for name, code in entries(data).items():
        if code not in objects.values():
            objects[name] = code
    return objects


def fat_library(soname, bundles, flags=(), exported=False, needs=()):
    """With `exported`, the wrappers reach the bundles through symbols, as RCCL's do."""
    with tempfile.TemporaryDirectory() as work:
        lines = ['.section .hip_fatbin,"a"']
        for number, data in enumerate(bundles):
            Path(work, str(number)).write_bytes(data + b"\0")
            if exported:
                lines.append(f".globl code{number}")
            lines += [".balign 4096", f"code{number}:", f'.incbin "{work}/{number}"']
        lines += ['.section .hipFatBinSegment,"aw"', ".balign 8", "wrappers:"]
        lines += [f".long 0x48495046, 1; .quad code{number}, 0" for number in range(len(bundles))]
        source = _assembly(lines)
        source += 'extern void *wrappers[] __attribute__((visibility("hidden")));\n'
        source += f"int bundles(void) {{ return {len(bundles)}; }}\n"
        source += "void *bundle_at(int n) { return wrappers[3 * n + 1]; }\n"
        return rpmkit.library(soname, needs, source=source, flags=flags)


def library_for(soname, *targets):
    """A small library with code for these targets."""
    return fat_library(soname, [bundle(targets, size=9000)])


def loaded_bundles(library):
    """What the wrappers point at once the real loader has loaded the library."""
    return list(map(bytes.fromhex, run(sys.executable, "-c", _READER, library).stdout.split()))


def loaded_code(library):
    """A line for each code object that the library hands over: bundle, identity and checksum."""
    return [
        f"{number} {name} {hashlib.md5(code).hexdigest()}"
        for number, data in enumerate(loaded_bundles(library))
        for name, code in code_objects(data).items()
    ]


def kpack_library(soname, group, needs=()):
    """A library in lib/ whose kernels are in .kpack/GROUP_TARGET.kpack."""
    reference = {
        "kpack_search_paths": [f"../.kpack/{group}_@GFXARCH@.kpack"],
        "kernel_name": f"lib/{soname}",
    }
    data = ", ".join(map(str, msgspec.msgpack.encode(reference)))
    source = _assembly(['.section .rocm_kpack_ref,"a"', f".byte {data}"])
    return rpmkit.library(soname, needs, source=source)


def kpack(target, *sonames, size=100):
    """An archive with one kernel of each of these libraries."""
    toc = {
        f"lib/{soname}#0": {target: {"type": "hsaco", "ordinal": 0, "original_size": size}}
        for soname in sonames
    }
    table = {
        "gfx_arches": [target],
        "toc": toc,
        "compression_scheme": "none",
        "blobs": [{"offset": 64, "size": size}],
    }
    header = struct.pack("<4sIQ", b"KPAK", 1, 64 + size).ljust(64, b"\0")
    return header + bytes(size) + msgspec.msgpack.encode(table)


def _assembly(lines):
    quoted = (line.replace('"', '\\"') for line in [*lines, ".text"])
    return "".join(f'__asm__("{line}");\n' for line in quoted)
