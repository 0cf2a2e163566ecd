"""One host binary: what it needs, what it offers, and the names in its strings."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.common.utils import struct_parse
from elftools.elf.dynamic import Dynamic
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection
from msgspec import structs

from rocmpack.formats.elf import kpack
from rocmpack.formats.elf.bundles import GpuCode
from rocmpack.formats.elf.pruner import PAGE
from rocmpack.formats.streams import CHUNK
from rocmpack.messages import printable
from rocmpack.system.release import version_order
from rocmpack.tree.entry import Elf

# What a damaged file makes pyelftools raise.
DAMAGE = (
    ELFError,
    ValueError,
    OverflowError,
    OSError,
    struct.error,
    AssertionError,
    KeyError,
    IndexError,
    TypeError,
)
_OPENED = re.compile(rb"(lib[\w+-]{1,60}\.so(?:\.\d{1,6}){0,4})\0")
_GPU_IDS = re.compile(re.escape(b"/opt/amdgpu/share/libdrm/amdgpu.ids"))
_TOOLCHAIN_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC)_[0-9.]+")
_NAMING_TAGS = ("needed", "soname", "runpath", "rpath")
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and kind, section
_LONGEST_STRING = 256
_LONGEST_SECTION_NAME = 64
_SMALLEST_VERSION_ROW = 16
_SEGMENT_FLAGS_AT = 4
_PF_X = 1
_STB_GLOBAL = 1


class Symbols(NamedTuple):
    defined: frozenset[str]
    undefined: frozenset[str]  # weak ones are left out
    versions_defined: frozenset[str]
    versions_needed: tuple[tuple[str, str], ...]  # soname and version


class Binary:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = file.seek(0, 2)
        file.seek(0)
        self._elf = ELFFile(file)
        self._segments = self._table(self._elf.structs.Elf_Phdr, "ph")
        # Only the headers: making every section would parse the hash tables, which is slow.
        self._headers = self._table(self._elf.structs.Elf_Shdr, "sh")
        names = self._content(self._headers[self._elf["e_shstrndx"]]) if self._headers else b""
        self._section_numbers = {}
        for number, header in enumerate(self._headers):
            name = names[header["sh_name"] : header["sh_name"] + _LONGEST_SECTION_NAME]
            self._section_numbers[name.partition(b"\0")[0]] = number

    @cached_property
    def interpreter(self) -> str:
        segment = self._segment("PT_INTERP")
        return str(segment.get_interp_name()) if segment else ""

    def facts(self) -> Elf:
        named = self._dynamic_names()
        # glibc ignores an RPATH where there is a RUNPATH.
        runpath_tag = next((tag for tag in ("runpath", "rpath") if named[tag]), "none")
        runpath = ":".join(named[runpath_tag]).split(":") if named[runpath_tag] else []
        strings = {name.decode() for name in self.find_strings(_OPENED, _GPU_IDS)}
        exec_stack, stack_flags_at = self._stack()
        elf = Elf(
            soname=named["soname"][0] if named["soname"] else "",
            needed=tuple(filter(None, named["needed"])),
            runpath=tuple(directory or "." for directory in runpath),
            runpath_tag=runpath_tag,
            program=bool(self.interpreter) or self._elf["e_type"] == "ET_EXEC",
            exec_stack=exec_stack,
            stack_flags_at=stack_flags_at,
            versions=self._highest_versions(),
            opens=tuple(sorted(strings - {*named["needed"], *named["soname"]})),
            damage=self._damage(),
        )
        return self._with_kpack_reference(self._with_gpu_code(elf))

    def find_strings(self, *patterns: re.Pattern[bytes]) -> set[bytes]:
        """Matches in the read-only data. A pattern's first group counts, if it has one."""
        found: set[bytes] = set()
        start, size = self._extent(self._section(b".rodata"))
        for at in range(start, start + size, CHUNK):
            self._file.seek(at)
            data = self._file.read(min(CHUNK + _LONGEST_STRING, start + size - at))
            for pattern in patterns:
                found.update(pattern.findall(data))
        return found

    def symbols(self) -> Symbols:
        defined = set()
        undefined = set()
        if table := self._section(b".dynsym"):
            names = self._content(self._headers[table["sh_link"]])
            # pyelftools takes a hundred times as long over a library the size of LLVM.
            for at, info, section in _SYMBOL.iter_unpack(self._content(table)):
                name = names[at : names.index(b"\0", at)].decode(errors="replace")
                if section:
                    defined.add(name)
                elif info >> 4 == _STB_GLOBAL:
                    undefined.add(name)
        return Symbols(
            frozenset(defined),
            frozenset(undefined),
            frozenset(self._versions_defined()),
            tuple(self._versions_needed()),
        )

    def _dynamic_names(self) -> dict[str, list[str]]:
        named: dict[str, list[str]] = defaultdict(list)
        table = self._section(b".dynamic") or self._segment("PT_DYNAMIC")
        if isinstance(table, Dynamic):
            for tag in table.iter_tags():
                key = str(tag["d_tag"]).removeprefix("DT_").lower()
                if key in _NAMING_TAGS:
                    named[key].append(getattr(tag, key))
        return named

    def _stack(self) -> tuple[bool, int]:
        """Whether it asks for an executable stack, and where in the file it says so, if it does."""
        is_stated = False
        for number, segment in enumerate(self._segments):
            if segment["p_type"] == "PT_GNU_STACK":
                is_stated = True
                if segment["p_flags"] & _PF_X:
                    return True, self._row_at("ph", number) + _SEGMENT_FLAGS_AT
        return not is_stated, 0

    def _with_gpu_code(self, elf: Elf) -> Elf:
        code = GpuCode(self._file, *self._extent(self._section(b".hip_fatbin")))
        return structs.replace(
            elf,
            gpu_code=tuple(sorted(code.sizes.items())),
            gpu_variants=code.variants,
            compressed=code.compressed,
            had_gpu_code=bool(code.bundles) and not code.sizes and not code.unknown,
            unknown_bundles=code.unknown,
        )

    def _with_kpack_reference(self, elf: Elf) -> Elf:
        section = self._content(self._section(b".rocm_kpack_ref"), kpack.MAX_REFERENCE_BYTES)
        if not section:
            return elf
        try:
            reference = kpack.parse_reference(section)
        except ValueError as error:
            return structs.replace(elf, damage=elf.damage or str(error))
        return structs.replace(
            elf, kpack_name=reference.kernel_name, kpack_paths=reference.kpack_search_paths
        )

    def _versions_defined(self) -> Iterator[str]:
        section = self._section(b".gnu.version_d")
        if isinstance(section, GNUVerDefSection):
            for _, names in self._version_rows(section):
                yield from (own.name for own in islice(names, 1))  # its parents follow

    def _versions_needed(self) -> Iterator[tuple[str, str]]:
        section = self._section(b".gnu.version_r")
        if isinstance(section, GNUVerNeedSection):
            for library, versions in self._version_rows(section):
                yield from ((library.name, version.name) for version in versions)

    def _version_rows(self, section: Any) -> Any:
        _, size = self._extent(section)
        if section.num_versions() * _SMALLEST_VERSION_ROW > size:
            raise ValueError("a version table is longer than its section")
        return section.iter_versions()

    def _highest_versions(self) -> tuple[str, ...]:
        highest = {}
        ascending = sorted(self._versions_needed(), key=lambda pair: version_order(pair[1]))
        for library, version in ascending:
            if family := _TOOLCHAIN_VERSION.fullmatch(version):
                highest[library, family[1]] = f"{library}:{version}"
        return tuple(sorted(highest.values()))

    def _damage(self) -> str:
        for segment in self._segments:
            if segment["p_type"] != "PT_LOAD":
                continue
            if (segment["p_vaddr"] - segment["p_offset"]) % PAGE:
                return "a segment is not aligned with its address"
            if segment["p_offset"] + segment["p_filesz"] > self._size:
                return "a segment runs past the end of the file"
        return ""

    def _table(self, row: Any, kind: str) -> list[Any]:
        """The headers of the segments ("ph") or of the sections ("sh")."""
        numbers = range(self._elf[f"e_{kind}num"])
        return [struct_parse(row, self._file, self._row_at(kind, number)) for number in numbers]

    def _row_at(self, kind: str, number: int) -> int:
        return int(self._elf[f"e_{kind}off"] + number * self._elf[f"e_{kind}entsize"])

    def _section(self, name: bytes) -> Any:
        number = self._section_numbers.get(name)
        return None if number is None else self._elf.get_section(number)

    def _segment(self, kind: str) -> Any:
        for number, header in enumerate(self._segments):
            if header["p_type"] == kind:
                return self._elf.get_segment(number)
        return None

    def _extent(self, section: Any) -> tuple[int, int]:
        """The start and the size of what a section has in the file."""
        if section is None or section["sh_type"] == "SHT_NOBITS":
            return 0, 0
        if section["sh_offset"] + section["sh_size"] > self._size:
            raise ValueError("a section runs past the end of the file")
        return section["sh_offset"], section["sh_size"]

    def _content(self, section: Any, limit: int | None = None) -> bytes:
        start, size = self._extent(section)
        self._file.seek(start)
        return self._file.read(min(size, limit or size))


def read_facts(file: IO[bytes]) -> tuple[Elf, str]:
    """A binary's facts and its interpreter. Damage is a fact too, which lint reports."""
    try:
        binary = Binary(file)
        return binary.facts(), binary.interpreter
    except DAMAGE as error:
        return Elf(damage=printable(f"its ELF tables cannot be read: {error}"[:200])), ""
