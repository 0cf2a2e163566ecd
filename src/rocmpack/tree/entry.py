"""The facts about a file, whether it came from an archive, a built package or a disk."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from rocmpack.tree.paths import basename

Kind = Literal["file", "dir", "link"]
Half = Literal["runtime", "devel"]
Role = Literal["runtime", "devel", "drop"]
ArchiveFormat = Literal["rpm", "deb", "tarball"]
KpackTable = tuple[tuple[str, str], ...]  # each target with each binary that it has kernels of

KPACK_SUFFIX = ".kpack"
UNSURE = "?"

_LIBRARY_NAME = re.compile(r"(lib[^/]+?)\.so(?:\.[^/]*)?")
_LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|eula|notice", re.IGNORECASE)
_LONGEST_SHEBANG = 256


class Elf(Struct, frozen=True, gc=False):
    """An x86-64 program or shared library. Code objects for the GPU have no such record."""

    soname: str = ""
    needed: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    program: bool = False
    exec_stack: bool = False
    stack_flags_at: int = 0  # where that flag can be cleared; 0 if it is clear or has no header
    versions: tuple[str, ...] = ()  # SONAME:VERSION, the highest of each toolchain family
    opens: tuple[str, ...] = ()  # library names in its strings
    gpu_code: tuple[tuple[str, int], ...] = ()  # bytes for each target
    compressed: bool = False  # the GPU code is in compressed bundles
    damage: str = ""
    # Locks of schema 1 have none of the following.
    runpath_tag: str = ""  # the dynamic tag that holds `runpath`: "rpath", "runpath" or "none"
    gpu_variants: tuple[str, ...] = ()  # of the targets that have only code such as gfx90a:xnack+
    had_gpu_code: bool = False  # it has bundles, and no code is left in them
    gpu_stubs: tuple[str, ...] = ()  # pruned targets: HIP finds an entry, which does not load
    unknown_bundles: bool = False  # some of its GPU code is in a form that cannot be read
    unprunable: bool = False  # it has GPU code, and a layout that the pruner refuses
    kpack_name: str = ""  # what the tables of kpack archives call it
    kpack_paths: tuple[str, ...] = ()  # where it looks for those archives

    @property
    def is_partly_known(self) -> bool:
        """Whether the facts above are unknown, and not just absent."""
        return not self.runpath_tag and not self.damage


class Mentions(Struct, frozen=True, gc=False):
    """What a header, a .pc file or a CMake file names.

    `UNSURE` stands before a name that only some projects need.
    """

    includes: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()  # files and directories, relative to its own unless absolute
    finds: tuple[str, ...] = ()  # other packages, as `cmake(hip)` and `pkgconfig(libdrm)`
    paths: tuple[str, ...] = ()  # absolute paths as they are written, and a .pc file's prefix line

    @classmethod
    def of(cls, **lists: Iterable[str]) -> "Mentions":
        return cls(**{key: tuple(sorted(names)) for key, names in lists.items()})


class Entry(Struct, frozen=True, gc=False):
    path: str
    kind: Kind
    mode: int = 0o755
    size: int = 0
    target: str = ""  # of a symbolic link
    twin: str = ""  # the first path of its hard-link group
    interpreter: str = ""
    text: str = ""  # only of the few small files that rules read
    digest: str = ""
    elf: Elf | None = None
    licence: str = ""  # of a licence text, as an SPDX expression
    kpack: KpackTable | None = None  # empty for a damaged archive, and None if it was not read
    mentions: Mentions | None = None


def library_stem(name: str) -> str:
    """`libfoo` for `libfoo.so` and `libfoo.so.1.2`; empty for any other name."""
    found = _LIBRARY_NAME.fullmatch(name)
    return found[1] if found else ""


def is_library(entry: Entry) -> bool:
    if entry.elf is None:
        return False
    if entry.elf.soname:
        return True
    return not entry.elf.program and bool(library_stem(basename(entry.path)))


def soname_of(entry: Entry) -> str:
    """The name by which the loader finds a library."""
    return (entry.elf and entry.elf.soname) or basename(entry.path)


def interpreter_of(script: str) -> str:
    """The program on a `#!` line, and after `env` also the one that it starts."""
    line = script[:_LONGEST_SHEBANG].partition("\n")[0]
    words = line[2:].split()
    if not line.startswith("#!") or not words:
        return ""
    program, *arguments = words
    started = [word for word in arguments if not word.startswith("-") and "=" not in word]
    if basename(program) == "env" and started:
        program += f" {started[0]}"
    return program + "\r" if line.endswith("\r") else program  # the kernel does not drop it


def is_licence_text(path: str) -> bool:
    if "/share/licenses/" in path:
        return True
    return "share/doc/" in path and _LICENCE_NAME.match(basename(path)) is not None
