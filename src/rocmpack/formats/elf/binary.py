"""One host binary: what it needs, what it offers, and the names in its strings."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import IO, NamedTuple

from msgspec import structs

from rocmpack.formats.elf import kpack, tables
from rocmpack.formats.elf.bundles import GpuCode
from rocmpack.formats.elf.pruner import Library
from rocmpack.formats.elf.tables import CHUNK, PAGE, ElfFile, NotUnderstoodError
from rocmpack.messages import printable
from rocmpack.system.release import version_order
from rocmpack.tree.entry import Elf

DAMAGE = (ValueError, OSError, struct.error)  # what reading a damaged file raises

_OPENED = re.compile(rb"(lib[\w+-]{1,60}\.so(?:\.\d{1,6}){0,4})\0")
_GPU_IDS = re.compile(re.escape(b"/opt/amdgpu/share/libdrm/amdgpu.ids"))
_TOOLCHAIN_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC)_[0-9.]+")
_LONGEST_STRING = 256
_MAX_VERSIONS = 1 << 15  # as many as a symbol can tell apart

_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 14, 15, 29
_TAG = struct.Struct("<QQ")
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and kind, section
# Each of these rows ends with the distance to the next.
_DEFINED_VERSION = struct.Struct("<12xII")  # the distance to its name's row
_NEEDED_LIBRARY = struct.Struct("<4xIII")  # name, and the distance to its first version
_NEEDED_VERSION = struct.Struct("<8xII")  # name
_SEGMENT_FLAGS_AT = 4
_PF_X = 1
_STB_GLOBAL = 1


class Symbols(NamedTuple):
    defined: frozenset[str]
    undefined: frozenset[str]  # weak ones are left out
    versions_defined: frozenset[str]
    versions_needed: tuple[tuple[str, str], ...]  # soname and version


class Binary(ElfFile):
    @property
    def interpreter(self) -> str:
        padded = self.content(self.segment(tables.PT_INTERP))
        return padded.partition(b"\0")[0].decode()

    @property
    def needed(self) -> tuple[str, ...]:
        return tuple(filter(None, self._named(_DT_NEEDED)))

    @cached_property
    def gpu_code(self) -> GpuCode:
        return GpuCode(self, self.section(b".hip_fatbin"))

    def facts(self) -> Elf:
        soname = self._named(_DT_SONAME)
        runpath_tag, runpath = self._search_path()
        strings = {name.decode() for name in self.find_strings(_OPENED, _GPU_IDS)}
        exec_stack, stack_flags_at = self._stack()
        code = self.gpu_code
        elf = Elf(
            soname=soname[0] if soname else "",
            needed=self.needed,
            runpath=tuple(directory or "." for directory in runpath),
            runpath_tag=runpath_tag,
            program=bool(self.interpreter) or self.header.kind == tables.ET_EXEC,
            exec_stack=exec_stack,
            stack_flags_at=stack_flags_at,
            versions=self._highest_versions(),
            opens=tuple(sorted(strings - {*self.needed, *soname})),
            damage=self._damage(),
            gpu_code=tuple(sorted(code.sizes.items())),
            gpu_variants=code.variants,
            gpu_stubs=code.stubs,
            compressed=code.compressed,
            had_gpu_code=code.is_emptied,
            unknown_bundles=code.unknown,
            unprunable=bool(code.sizes) and not self._is_prunable(),
        )
        return self._with_kpack_reference(elf)

    def find_strings(self, *patterns: re.Pattern[bytes]) -> set[bytes]:
        """Matches in the read-only data. A pattern's first group counts, if it has one."""
        found: set[bytes] = set()
        if section := self.section(b".rodata"):
            for at in range(section.offset, section.end, CHUNK):
                size = min(CHUNK + _LONGEST_STRING, section.end - at)
                data = self.read(at, size)
                for pattern in patterns:
                    found.update(pattern.findall(data))
        return found

    def symbols(self) -> Symbols:
        defined = set()
        undefined = set()
        table = self.content(self.section(b".dynsym"))
        for name, info, section in _SYMBOL.iter_unpack(table):
            if section:
                defined.add(self._string(name))
            elif info >> 4 == _STB_GLOBAL:
                undefined.add(self._string(name))
        versions = frozenset(self._versions_defined())
        return Symbols(frozenset(defined), frozenset(undefined), versions, self._versions_needed)

    @cached_property
    def _tags(self) -> dict[int, list[int]]:
        tags = defaultdict(list)
        table = self.section(b".dynamic") or self.segment(tables.PT_DYNAMIC)
        for tag, value in _TAG.iter_unpack(self.content(table)):
            if not tag:
                break
            tags[tag].append(value)
        return tags

    @cached_property
    def _strings(self) -> bytes:
        if section := self.section(b".dynstr"):
            return self.content(section)
        # The loader needs no sections, so a file may have been stripped of them.
        [address] = self._tags[_DT_STRTAB]
        [size] = self._tags[_DT_STRSZ]
        return self.read(self.place_of(address), size)

    def _string(self, at: int) -> str:
        end = self._strings.index(b"\0", at)
        return self._strings[at:end].decode(errors="replace")

    def _named(self, tag: int) -> list[str]:
        return list(map(self._string, self._tags[tag]))

    def _search_path(self) -> tuple[str, list[str]]:
        """glibc ignores an RPATH where there is a RUNPATH."""
        for name, tag in (("runpath", _DT_RUNPATH), ("rpath", _DT_RPATH)):
            if paths := self._named(tag):
                return name, ":".join(paths).split(":")
        return "none", []

    def _stack(self) -> tuple[bool, int]:
        """Whether it asks for an executable stack, and where in the file it says so, if it does."""
        for number, segment in enumerate(self.segments):
            if segment.kind == tables.PT_GNU_STACK and segment.flags & _PF_X:
                row = self.header.segments_at + number * tables.SEGMENT.size
                return True, row + _SEGMENT_FLAGS_AT
        return not self.segment(tables.PT_GNU_STACK), 0

    def _is_prunable(self) -> bool:
        """What would fail a user's build has to be known when the release is pinned."""
        try:
            library = Library(self.file)
            library.holder()
            library.pointers()
        except NotUnderstoodError:
            return False
        return True

    def _with_kpack_reference(self, elf: Elf) -> Elf:
        section = self.content(self.section(b".rocm_kpack_ref"))
        if not section:
            return elf
        try:
            name, paths = kpack.parse_reference(section)
        except ValueError as error:
            return structs.replace(elf, damage=elf.damage or str(error))
        return structs.replace(elf, kpack_name=name, kpack_paths=paths)

    def _versions_defined(self) -> Iterator[str]:
        table = self.content(self.section(b".gnu.version_d"))
        for at, (distance,) in _chain(table, 0, _DEFINED_VERSION):
            yield self._string(*struct.unpack_from("<I", table, at + distance))

    @cached_property
    def _versions_needed(self) -> tuple[tuple[str, str], ...]:
        table = self.content(self.section(b".gnu.version_r"))
        pairs = (
            (self._string(library), self._string(version))
            for at, (library, distance) in _chain(table, 0, _NEEDED_LIBRARY)
            for _, (version,) in _chain(table, at + distance, _NEEDED_VERSION)
        )
        return tuple(islice(pairs, _MAX_VERSIONS))

    def _highest_versions(self) -> tuple[str, ...]:
        highest = {}
        ascending = sorted(self._versions_needed, key=lambda pair: version_order(pair[1]))
        for library, version in ascending:
            if family := _TOOLCHAIN_VERSION.fullmatch(version):
                highest[library, family[1]] = f"{library}:{version}"
        return tuple(sorted(highest.values()))

    def _damage(self) -> str:
        for segment in self.segments:
            if segment.kind == tables.PT_LOAD and (segment.address - segment.offset) % PAGE:
                return "a segment is not aligned with its address"
            if segment.kind == tables.PT_LOAD and segment.end > self.size:
                return "a segment runs past the end of the file"
        return ""


def _chain(table: bytes, at: int, row: struct.Struct) -> Iterator[tuple[int, list[int]]]:
    """Each row of a list of versions, with its place in the table."""
    distance = len(table)
    while distance:
        *fields, distance = row.unpack_from(table, at)
        yield at, fields
        at += distance


def read_facts(file: IO[bytes]) -> tuple[Elf, str]:
    """A binary's facts and its interpreter. Damage is a fact too, which lint reports."""
    try:
        binary = Binary(file)
        return binary.facts(), binary.interpreter
    except DAMAGE as error:
        return Elf(damage=printable(f"its ELF tables cannot be read: {error}"[:200])), ""
