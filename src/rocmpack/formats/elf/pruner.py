"""Remove the code for other GPUs from HIP shared libraries, in place.

    python3 prune-gpu-code.py --gfx gfx90a [--gfx ...] LIBRARY...

The section .hip_fatbin is a run of offload bundles, one for each source file, each with a code
object for each GPU. The bundles are written again at the start of the section, with only the
wanted code objects; a compressed one is unpacked, filtered and packed as it was. The other GPUs
keep an entry without code of its own, so the library still works beside one of them. What points
at the bundles is corrected, and the rest of the section is cut out of the file by splitting its
segment in two. No address changes.

A library that is not laid out as expected is left whole, and the exit status is then 1.

Builds run this without rocmpack, so it uses only the standard library. Compressed bundles need
Python 3.14, or else the zstd program.
"""

import argparse
import math
import os
import shutil
import struct
import sys
import tempfile
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import IO, Any

from rocmpack.formats.elf.offload import MAX_TABLE_SIZE, Filter, stored_size
from rocmpack.formats.elf.tables import (
    CHUNK,
    ET_DYN,
    FILE_HEADER,
    PAGE,
    PT_INTERP,
    PT_LOAD,
    PT_PHDR,
    SECTION,
    SEGMENT,
    SHT_DYNSYM,
    SHT_PROGBITS,
    SHT_RELA,
    SHT_SYMTAB,
    ElfFile,
    NotUnderstoodError,
    Section,
    Segment,
    aligned,
)

MAX_MEMORY = 150 << 20  # for the bundles that are rewritten side by side
MAX_THREADS = 8  # each holds on to some 15 MB that it has freed

MAX_ADDRESS = 1 << 48
SHT_RELR, SHF_ALLOC = 19, 2
R_X86_64_64, R_X86_64_RELATIVE = 1, 8
RELOCATION = struct.Struct("<QQq")  # place, symbol and kind, addend
SYMBOL = struct.Struct("<6xHQ8x")  # section, address
ADDRESS = struct.Struct("<Q")
RELOCATION_ADDEND, SYMBOL_ADDRESS = 16, 8
WRAPPER_SIZE, WRAPPER_POINTER = 24, 8  # HIP registers each bundle through such a wrapper
NO_SEGMENT = Segment(0, 0, 0, 0, 0, 0, 0, 0)


class Library(ElfFile):
    """A shared library, and the places in it that pruning changes."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        if self.header.kind != ET_DYN or self.segment(PT_INTERP):
            raise NotUnderstoodError("it is not a shared library")
        parts: list[Segment | Section] = [*self.segments, *self.sections]
        for part in parts:
            if part.end > self.size or part.address > MAX_ADDRESS:
                raise NotUnderstoodError("its tables point outside it")
        self.code = self._required(b".hip_fatbin")
        self.wrappers = self._required(b".hipFatBinSegment")

    def bundles(self) -> Iterator[tuple[int, int]]:
        """Where in the file each bundle starts and ends. Zero bytes lie between them."""
        at = self.code.offset
        while at < self.code.end:
            head = self.read(at, min(MAX_TABLE_SIZE, self.code.end - at))
            if padding := len(head) - len(head.lstrip(b"\0")):
                at += padding
                continue
            end = at + stored_size(head)
            if end > self.code.end:
                raise NotUnderstoodError("a bundle runs past its section")
            yield at, end
            at = end

    @cached_property
    def symbols(self) -> dict[int, int]:
        """The places in the file where a symbol holds an address in the GPU code, with that."""
        code_section = self.sections.index(self.code)
        found = {}
        for table in self.sections:
            if table.kind in (SHT_SYMTAB, SHT_DYNSYM):
                for place, (section, address) in self.rows(table, SYMBOL):
                    if section == code_section:
                        found[place + SYMBOL_ADDRESS] = address
        return found

    def pointers(self) -> dict[int, int]:
        """Each place in the file that tells a wrapper the address of its bundle, with that."""
        first = self.wrappers.address + WRAPPER_POINTER
        end = self.wrappers.address + self.wrappers.size
        unseen = set(range(first, end, WRAPPER_SIZE))
        starts = {start - self.code.offset for start, _ in self.bundles()}
        found = {}
        for pointer, address, places in chain(self._relocated(unseen), self._packed()):
            in_code = address - self.code.address
            if 0 <= in_code < self.code.size:
                if pointer not in unseen:
                    raise NotUnderstoodError("something other than a wrapper points at its code")
                if in_code not in starts:
                    raise NotUnderstoodError("a HIP wrapper points between bundles")
                unseen.remove(pointer)
                found.update(dict.fromkeys(places, address))
        if unseen:
            raise NotUnderstoodError("its HIP wrappers are not relocated in the usual way")
        return found

    def holder(self) -> Segment:
        """The one segment that has the GPU code in it."""
        code = self.code
        begun = [part for part in self.segments if part.offset < code.end]
        found = [part for part in begun if code.offset < part.end]
        if len(found) == 1 and found[0].kind == PT_LOAD:
            holder = found[0]
            is_inside = holder.offset <= code.offset and code.end <= holder.end
            if is_inside and holder.file_size == holder.memory_size:
                return holder
        raise NotUnderstoodError("its GPU code is not in one ordinary segment")

    def _required(self, name: bytes, kind: int = SHT_PROGBITS) -> Section:
        section = self.section(name)
        if not section or section.kind != kind:
            raise NotUnderstoodError(f"it has no {name.decode()} section")
        return section

    def _relocated(self, of_wrappers: Collection[int]) -> Iterator[tuple[int, int, list[int]]]:
        """Each pointer that the loader fills in, its value, and where the file holds that."""
        for table in self.sections:
            if table.kind != SHT_RELA or not table.flags & SHF_ALLOC:
                continue
            for place, (pointer, info, addend) in self.rows(table, RELOCATION):
                symbol_number, kind = divmod(info, 1 << 32)
                if kind == R_X86_64_RELATIVE:
                    in_wrapper = self.wrappers.offset + pointer - self.wrappers.address
                    yield pointer, addend, [place + RELOCATION_ADDEND, in_wrapper]
                elif kind == R_X86_64_64 and pointer in of_wrappers and not addend:
                    # Code from several source files, as in RCCL, is reached through a symbol.
                    symbols = self._required(b".dynsym", SHT_DYNSYM)
                    place = symbols.offset + symbol_number * SYMBOL.size + SYMBOL_ADDRESS
                    yield pointer, self.symbols.get(place, 0), [place]

    def _packed(self) -> Iterator[tuple[int, int, list[int]]]:
        """The same for packed relocations, which leave the value in the pointer itself."""
        for table in self.sections:
            if table.kind == SHT_RELR:
                for pointer in self._packed_pointers(table):
                    place = self.place_of(pointer)
                    [value] = ADDRESS.unpack(self.read(place, ADDRESS.size))
                    yield pointer, value, [place]

    def _packed_pointers(self, table: Section) -> Iterator[int]:
        """An even word is a pointer's address. An odd one has a bit for each of 63 that follow."""
        following = 0
        for _, [word] in self.rows(table, ADDRESS):
            if not word & 1:
                yield word
                following = word + ADDRESS.size
                continue
            for bit in range(1, 64):
                if word >> bit & 1:
                    yield following
                following += ADDRESS.size


class Pruner:
    """Writes a copy of a library with only the wanted code."""

    def __init__(self, library: Library, bundle_filter: Filter, output: IO[bytes]) -> None:
        self.library = library
        self.filter = bundle_filter
        self.output = output
        self.cut = 0  # how many bytes leave the file

    def write(self) -> None:
        library, output = self.library, self.output
        code = library.code
        holder = library.holder()
        pointers = library.pointers()
        output.writelines(library.chunks(0, code.offset))
        moved = self._write_bundles()
        code_size = output.tell() - code.offset

        # The table of segments grows by one, so it moves behind the bundles, where there is room.
        table_at = aligned(output.tell(), 8)
        table_end = table_at + (len(library.segments) + 1) * SEGMENT.size
        spare = max(code.end - aligned(table_end), 0)
        self.cut = spare - spare % PAGE
        output.seek(code.end - self.cut)
        output.writelines(library.chunks(code.end, library.size))

        for place, address in (library.symbols | pointers).items():
            new_address = moved.get(address, address)
            self._patch(self._shifted(place), ADDRESS.pack(new_address))
        header = library.header._replace(sections_at=self._shifted(library.header.sections_at))
        output.seek(header.sections_at)
        for section in library.sections:
            size = code_size if section is code else section.size
            offset = self._shifted(section.offset)
            output.write(SECTION.pack(*section._replace(offset=offset, size=size)))
        if self.cut:
            segments = list(self._segments(holder, table_at, table_end))
            output.seek(table_at)
            for segment in segments:
                output.write(SEGMENT.pack(*segment))
            header = header._replace(segments_at=table_at, segment_count=len(segments))
        self._patch(0, FILE_HEADER.pack(*header))

    def _write_bundles(self) -> dict[int, int]:
        """Return the new address of each bundle, by its old one."""
        code = self.library.code
        to_address = code.address - code.offset
        moved = {}
        is_changed = False
        bundles = list(self.library.bundles())
        filtered = self._filtered([start for start, _ in bundles])
        for start, end in bundles:
            new = next(filtered)
            alignment = math.gcd(start, PAGE)
            place = aligned(self.output.tell(), alignment)
            self.output.seek(place)
            moved[start + to_address] = place + to_address
            if new:
                is_changed = True
                with new:
                    new.seek(0)
                    shutil.copyfileobj(new, self.output, CHUNK)
            else:
                self.output.writelines(self.library.chunks(start, end))
        if not is_changed:
            raise NotUnderstoodError("there is nothing to remove that makes it smaller")
        if self.output.tell() > code.end:
            raise NotUnderstoodError("its GPU code no longer fits its section")
        return moved

    def _filtered(self, starts: list[int]) -> Iterator[IO[bytes] | None]:
        """What replaces each of these bundles, from all the cores."""
        running: deque[Future[list[IO[bytes] | None]]] = deque()
        memory: deque[int] = deque()
        step = self.filter.batch_size
        cores = len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(min(cores, MAX_THREADS)) as pool:
            for first in range(0, len(starts), step):
                batch = starts[first : first + step]
                heads = [self.library.read(start, 32) for start in batch]
                memory.append(max(map(self.filter.memory_for, heads)))
                while running and sum(memory) > MAX_MEMORY:
                    memory.popleft()
                    yield from running.popleft().result()
                running.append(pool.submit(self.filter.apply, self.library.file.name, batch))
            for job in running:
                yield from job.result()

    def _segments(self, holder: Segment, table_at: int, table_end: int) -> Iterator[Segment]:
        for segment in self.library.segments:
            if segment is holder:
                yield part_of(holder, holder.offset, table_end)
                rest = part_of(holder, self.library.code.end, holder.end)
                yield self._moved(rest) if rest.file_size else NO_SEGMENT
            elif segment.kind == PT_PHDR:
                table = part_of(holder, table_at, table_end)
                yield table._replace(kind=PT_PHDR, flags=segment.flags, alignment=8)
            else:
                yield self._moved(segment)

    def _moved(self, segment: Segment) -> Segment:
        """Its offset and its address must stay equal modulo its alignment."""
        offset = self._shifted(segment.offset)
        alignment = math.gcd(segment.alignment, segment.offset - offset)
        return segment._replace(offset=offset, alignment=min(alignment, segment.alignment))

    def _shifted(self, offset: int) -> int:
        return offset - self.cut if offset >= self.library.code.end else offset

    def _patch(self, place: int, data: bytes) -> None:
        self.output.seek(place)
        self.output.write(data)


def part_of(segment: Segment, start: int, end: int) -> Segment:
    address = segment.address + start - segment.offset
    moved = segment._replace(offset=start, address=address, physical=address)
    return moved._replace(file_size=end - start, memory_size=end - start)


def prune(source: str, destination: str, targets: Collection[str], zstd: Any = None) -> None:
    """Write a pruned copy, which may replace the library. Its other hard links stay whole."""
    directory = os.path.dirname(os.path.abspath(destination))
    handle, partial = tempfile.mkstemp(".pruning", dir=directory)
    try:
        with open(handle, "wb") as output, open(source, "rb") as file:
            Pruner(Library(file), Filter(targets, directory, zstd), output).write()
        shutil.copystat(source, partial)
        os.replace(partial, destination)
    finally:
        if os.path.exists(partial):
            os.unlink(partial)


def main() -> None:
    parser = argparse.ArgumentParser(description="Remove other GPUs' code from HIP libraries.")
    parser.add_argument("--gfx", action="append", required=True, help="a target to keep")
    parser.add_argument("libraries", nargs="+")
    options = parser.parse_args()
    is_any_whole = False
    for path in options.libraries:
        try:
            before = os.path.getsize(path)
            prune(path, path, options.gfx)
            after = os.path.getsize(path)
            print(f"pruned {path!a} from {before:,} to {after:,} bytes")
        except (NotUnderstoodError, OSError) as reason:
            print(f"left {path!a} whole: {reason}", file=sys.stderr)
            is_any_whole = True
    sys.exit(is_any_whole)


if __name__ == "__main__":
    main()
