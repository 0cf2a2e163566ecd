"""A deb: the ar archive, its three members, and the facts that they give."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from rocmpack.formats.codec import SUFFIXES, Decompressed
from rocmpack.formats.control import names_in, parse_stanzas
from rocmpack.formats.licences import licence_of_entries
from rocmpack.formats.limits import LATEST_TIME, past_limit
from rocmpack.formats.streams import Part, Readable, read_exactly
from rocmpack.formats.tar.members import Tar, examine_members
from rocmpack.lock.scan import Scan, for_review
from rocmpack.messages import DamagedError, printable
from rocmpack.system.relations import Version

AR_MAGIC = b"!<arch>\n"
MAX_MEMBERS = 64

_HEADER = struct.Struct("16s12s20x10s2s")
_HEADER_END = b"`\n"

MAX_CONTROL_FILE = 1 << 20  # the fields, or one script
MAX_CONTROL_FILES = 64 << 20  # all of them, with the list of every file's md5sum

_SCRIPTS = ("config", "preinst", "postinst", "prerm", "postrm", "triggers")
_KEPT = {f"/{name}" for name in ("control", *_SCRIPTS)}


class ArMember(Struct, frozen=True):
    name: str
    mtime: int
    data: Part


def read_members(stream: Readable) -> Iterator[ArMember]:
    """What the caller leaves unread of a member is passed over when it asks for the next."""
    if stream.read(len(AR_MAGIC)) != AR_MAGIC:
        raise DamagedError("it is not a deb")
    for _ in range(MAX_MEMBERS + 1):
        header = stream.read(_HEADER.size)
        if not header:
            return
        header += read_exactly(stream, _HEADER.size - len(header))
        name, mtime, size, end = _HEADER.unpack(header)
        has_numbers = size.strip().isdigit() and mtime.strip().isdigit()
        if end != _HEADER_END or not has_numbers:
            raise DamagedError("one of its ar headers is damaged")
        data = Part(stream, int(size))
        # GNU ar ends a name with a slash, and dpkg-deb does not.
        bare_name = name.rstrip().removesuffix(b"/")
        yield ArMember(bare_name.decode("latin-1"), int(mtime), data)
        data.skip_rest()
        read_exactly(stream, int(size) % 2)
    raise DamagedError(f"it is past the limit of {MAX_MEMBERS} ar members")


class Deb(Struct, frozen=True):
    fields: dict[str, str]
    scripts: dict[str, str]
    built: int
    data: Tar


@contextmanager
def open_deb(stream: Readable) -> Iterator[Deb]:
    """The caller reads `data` to its end. What follows that is checked on leaving."""
    members = read_members(stream)
    version = _next_member(members, "debian-binary")
    if not version.data.read(16).startswith(b"2."):
        raise DamagedError("it is in a version of the deb format that rocmpack cannot read")
    control = _next_member(members, "control.tar")
    files = _control_files(Tar(_decompressed(control)))
    scripts = {name: files[name] for name in _SCRIPTS if name in files}
    fields = _fields(files.get("control", ""))
    payload = _next_member(members, "data.tar")
    with _decompressed(payload).in_thread() as data:
        yield Deb(fields, scripts, version.mtime, Tar(data))
    for _ in members:  # such as a signature
        pass


def _next_member(members: Iterator[ArMember], name: str) -> ArMember:
    for member in members:
        if member.name == name or member.name.startswith(f"{name}."):
            return member
        if not member.name.startswith("_"):  # dpkg passes over these
            raise DamagedError(f"it is not a deb: it has no {name} where one should be")
    raise DamagedError(f"it is cut short before its {name}")


def _decompressed(member: ArMember) -> Decompressed:
    suffix = member.name.partition(".tar")[2]
    return Decompressed(member.data, SUFFIXES.get(suffix, suffix))


def _control_files(tar: Tar) -> dict[str, str]:
    """The text of the fields and of the scripts, by name."""
    texts = {}
    total = 0
    for content in tar.contents():
        entry = content.entries[0]
        total += entry.size
        if total > MAX_CONTROL_FILES:
            raise past_limit("its control files are", MAX_CONTROL_FILES)
        if entry.path in _KEPT:
            if entry.size > MAX_CONTROL_FILE:
                raise past_limit(f"its {entry.path[1:]} file is", MAX_CONTROL_FILE)
            texts[entry.path] = content.read(entry.size).decode(errors="surrogateescape")
    for path in _KEPT & (tar.entries.keys() - texts.keys()):
        link = tar.entries[path]
        end = link.target or link.twin
        texts[path] = texts.get(link.twin) or f"(a link to {end})"
    return {path[1:]: text for path, text in texts.items()}


def _fields(control: str) -> dict[str, str]:
    lines = control.removeprefix("\ufeff").split("\n")
    stanzas = list(parse_stanzas(lines))
    fields = stanzas[0] if len(stanzas) == 1 else {}
    if not fields.get("package") or not fields.get("version"):
        raise DamagedError("its control file does not give one Package and its Version")
    return fields


def scan_deb(stream: Readable) -> Scan:
    with open_deb(stream) as deb:
        entries = examine_members(deb.data)
    version = Version.parse(deb.fields["version"])
    depends = [deb.fields.get(key, "") for key in ("pre-depends", "depends")]
    return Scan(
        name=printable(deb.fields["package"]),
        version=printable(version.version),
        build=printable(version.release),
        licence=licence_of_entries(entries),
        built=min(deb.built, LATEST_TIME),
        large=False,
        script=for_review(deb.scripts.items()),
        requires=names_in(",".join(depends)),
        entries=tuple(entries),
    )
