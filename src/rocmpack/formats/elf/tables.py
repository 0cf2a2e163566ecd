"""An ELF file's segments and sections. Part of the pruner's script, so it imports no package."""

import os
import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

PAGE = 4096
CHUNK = 1 << 20

ELF64, EM_X86_64 = b"\x7fELF\x02\x01", 62
ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_PHDR, PT_GNU_STACK = 1, 2, 3, 6, 0x6474E551
SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_DYNSYM = 1, 2, 4, 8, 11
FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")


class NotUnderstoodError(ValueError):
    pass


class FileHeader(NamedTuple):
    identity: bytes
    kind: int
    machine: int
    version: int
    entry_point: int
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical: int
    file_size: int
    memory_size: int
    alignment: int

    @property
    def end(self) -> int:
        return self.offset + self.file_size


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def end(self) -> int:
        return self.offset if self.kind == SHT_NOBITS else self.offset + self.size


class ElfFile:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.size = file.seek(0, os.SEEK_END)
        fields = FILE_HEADER.unpack(self.read(0, FILE_HEADER.size))
        self.header = header = FileHeader(*fields)
        if not header.identity.startswith(ELF64) or header.machine != EM_X86_64:
            raise NotUnderstoodError("it is not an x86-64 binary")
        segments = self.read(header.segments_at, header.segment_count * SEGMENT.size)
        sections = self.read(header.sections_at, header.section_count * SECTION.size)
        self.segments = [Segment(*row) for row in SEGMENT.iter_unpack(segments)]
        self.sections = [Section(*row) for row in SECTION.iter_unpack(sections)]
        self._names = b""
        if header.names_section < header.section_count:
            self._names = self.content(self.sections[header.names_section])
        elif self.sections:
            raise NotUnderstoodError("its sections have no names")

    def section(self, name: bytes) -> Section | None:
        for section in self.sections:
            if self._names.startswith(name + b"\0", section.name):
                return section
        return None

    def segment(self, kind: int) -> Segment | None:
        return next((part for part in self.segments if part.kind == kind), None)

    def place_of(self, address: int) -> int:
        """Where the file has what is loaded at this address."""
        for segment in self.segments:
            if segment.kind == PT_LOAD and 0 <= address - segment.address < segment.file_size:
                return segment.offset + address - segment.address
        raise NotUnderstoodError("an address in it is in no segment")

    def content(self, part: Section | Segment | None) -> bytes:
        return self.read(part.offset, part.end - part.offset) if part else b""

    def read(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        if offset + size > self.size:
            raise NotUnderstoodError("it is cut short")
        self.file.seek(offset)
        return self.file.read(size)

    def chunks(self, start: int, end: int, step: int = CHUNK) -> Iterator[bytes]:
        for at in range(start, end, step):
            yield self.read(at, min(step, end - at))

    def rows(self, table: Section, row: struct.Struct) -> Iterator[tuple[int, Any]]:
        """Each row of a table, with its place in the file."""
        place = table.offset
        end = table.end - table.size % row.size
        for chunk in self.chunks(place, end, row.size * PAGE):
            for values in row.iter_unpack(chunk):
                yield place, values
                place += row.size


def aligned(size: int, alignment: int = PAGE) -> int:
    return size + -size % alignment
