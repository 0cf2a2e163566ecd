"""The files in an rpm's payload, streamed from either form of cpio and held to the header."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from msgspec import structs

from rocmpack.formats.codec import Decompressed
from rocmpack.formats.elf.examine import examine_stream, is_read_as_data, may_hold_facts
from rocmpack.formats.limits import MAX_PATH, check_unpacked_size
from rocmpack.formats.mentions import is_build_file
from rocmpack.formats.rpm.header import Header, Member, read_header
from rocmpack.formats.streams import CHUNK, Content, Readable, Ticking, read_exactly
from rocmpack.lock.scan import Scan
from rocmpack.messages import DamagedError, printable
from rocmpack.tree.entry import Entry

_USUAL_FORMS = (b"070701", b"070702")
_LARGE_FORM = b"07070X"  # names each file by its index in the header, and states no size
_HEX = re.compile(rb"[0-9a-fA-F]+")
_DIFFERS = "does not have the {} that the header gives"
_UNLISTED = "which the header does not list"


def read_payload(
    file: IO[bytes],
    header: Header,
    check_digests: bool = True,
    tick: Callable[[], None] = lambda: None,
) -> Iterator[Content]:
    """Each regular file once. Its digest is checked when the caller asks for the next."""
    start = file.tell()
    is_plain = file.read(4) == b"0707"
    packed_size = file.seek(0, os.SEEK_END)
    file.seek(start)
    # rpm takes a compressed payload for gzip unless the header says otherwise.
    codec = header.main.text("payloadcompressor") or ("" if is_plain else "gzip")
    stream = Decompressed(Ticking(file, tick), codec)
    algorithm = header.algorithm if check_digests else None
    groups = _hard_link_groups(header)
    unpacked_size = sum(group[0].size for group in groups.values())
    check_unpacked_size(unpacked_size, packed_size)
    unseen = {first: len(group) for first, group in groups.items()}

    for entry, stated_size in _listed_entries(stream, header):
        first = entry.twin or entry.path
        unseen[first] -= 1
        # A hard-link group keeps its data on its last entry.
        has_data = entry.kind == "file" and not unseen[first]
        target = entry.target.encode(errors="surrogateescape")
        size = entry.size if has_data else len(target)
        group = groups[first]
        if stated_size not in (None, size) or group[0].size != entry.size:
            raise DamagedError(f"{printable(entry.path)} {_DIFFERS.format('size')}")
        if has_data:
            content = Content(stream, group, algorithm)
            yield content
            digest = content.digest()
            if digest and any(twin.digest != digest for twin in content.entries):
                raise DamagedError(f"{printable(first)} does not match its digest")
        elif read_exactly(stream, size) != target:
            raise DamagedError(f"the link {printable(entry.path)} {_DIFFERS.format('target')}")
        read_exactly(stream, -size % 4)

    # Reading to the end also has the codec check its trailer.
    if len(stream.read(CHUNK)) == CHUNK:
        raise DamagedError("the payload unpacks to more than the header gives")


def _hard_link_groups(header: Header) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in header.entries:
        groups[entry.twin or entry.path].append(entry)
    return groups


def _listed_entries(stream: Readable, header: Header) -> Iterator[tuple[Entry, int | None]]:
    """The header's entries in the payload's order, each with the size that the payload states."""
    pending = {entry.path: entry for entry in header.entries}
    while named := _next_name(stream, header):
        path, stated_size = named
        if path not in pending:
            raise DamagedError(f"the payload holds {printable(path)}, {_UNLISTED}")
        yield pending.pop(path), stated_size
    if pending:
        raise DamagedError(f"the payload lacks {printable(min(pending))}")


def _next_name(stream: Readable, header: Header) -> tuple[str, int | None] | None:
    """The next entry's path, and its size if the archive states one. None at the trailer."""
    form = read_exactly(stream, 6)
    if form == _LARGE_FORM:
        index = _number(read_exactly(stream, 10)[:8])
        if index not in header.members:
            raise DamagedError(f"the payload names file {index}, {_UNLISTED}")
        return header.members[index].entry.path, None
    if form not in _USUAL_FORMS:
        raise DamagedError("its payload is not a cpio archive")

    fields = read_exactly(stream, 104)
    size = _number(fields[48:56])
    name_size = _number(fields[88:96])
    if not 0 < name_size <= 4 * MAX_PATH:
        raise DamagedError("a name in its payload is empty or too long")
    padding = -(len(form) + len(fields) + name_size) % 4
    padded_name = read_exactly(stream, name_size + padding)
    name = padded_name[: name_size - 1].decode(errors="surrogateescape")
    if name == "TRAILER!!!":
        return None
    return "/" + name.removeprefix("./").removeprefix("/"), size


def _number(digits: bytes) -> int:
    if not _HEX.fullmatch(digits):
        raise DamagedError("an entry in its payload is malformed")
    return int(digits, 16)


def scan_rpm(path: Path, tick: Callable[[int], None] = lambda _: None) -> Scan:
    """`tick` hears how far into the file the scan is."""
    with path.open("rb") as file:
        header = read_header(file)
        entries = {entry.path: entry for entry in header.entries}
        for entry in _examined(file, header, lambda: tick(file.tell())):
            entries[entry.path] = entry
    return Scan(
        name=printable(header.main.text("name")),
        version=printable(header.main.text("version")),
        build=printable(header.main.text("release")),
        licence=printable(header.main.text("license")),
        built=header.main.number("buildtime"),
        large=bool(header.main.numbers("longfilesizes")),
        script=header.script,
        requires=header.relations("require"),
        entries=tuple(entries[path] for path in sorted(entries)),
    )


def _examined(file: IO[bytes], header: Header, tick: Callable[[], None]) -> Iterator[Entry]:
    """The entries whose content adds facts, with those facts."""
    wanted = {member.entry.path for member in header.members.values() if _worth_reading(member)}
    # A digest of the whole payload vouches for every file. Without one, each file's is checked.
    is_vouched = header.check_payload(file)
    if is_vouched and not wanted:
        return
    for content in read_payload(file, header, check_digests=not is_vouched, tick=tick):
        if readable := [entry for entry in content.entries if entry.path in wanted]:
            facts = examine_stream(readable[0], content)
            for entry in content.entries:
                yield structs.replace(facts, path=entry.path, twin=entry.twin)
                wanted.discard(entry.path)
        if is_vouched and not wanted:
            return


def _worth_reading(member: Member) -> bool:
    entry, file_class = member
    if entry.kind == "file" and is_build_file(entry.path):
        return True
    if file_class.startswith("ELF"):
        return "x86-64" in file_class and "relocatable" not in file_class
    return may_hold_facts(entry) and (file_class != "data" or is_read_as_data(entry.path))
