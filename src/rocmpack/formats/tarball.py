"""A tarball of a ROCm prefix, read in one pass while it may still be downloading."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import structs

from rocmpack.formats.codec import Decompressed, codec_of
from rocmpack.formats.licences import licence_of_entries
from rocmpack.formats.limits import LATEST_TIME
from rocmpack.formats.streams import CHUNK, Buffered, Readable, chunks_of
from rocmpack.formats.tar.headers import BLOCK, is_header
from rocmpack.formats.tar.members import Tar, examine_content, examine_members
from rocmpack.lock.scan import Scan
from rocmpack.messages import RocmpackError, printable
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX

_FILENAME = re.compile(r"(?P<name>.*?)(?:-(?P<version>\d+\.\d[\w.]*?))?(?:\.tar(?:\.\w+)?|\.t\wz)?")
# A tarball with nothing but one of these holds a part of a prefix, and encloses nothing.
_IN_A_PREFIX = (".info", ".kpack", "bin", "include", "lib", "lib64", "libexec", "share")
_IN_A_ROOT = ("opt", "usr")

_PKGINFO = "/.PKGINFO"
_MAX_PKGINFO = 1 << 20


def scan_tarball(stream: Readable, filename: str) -> Scan:
    """Paths are given as under /opt/rocm. `stream` may block, and is read to its end."""
    with open_tarball(stream) as tar:
        entries = examine_members(tar)
    enclosing = enclosing_directory(entries)
    if not is_prefix(entries, enclosing):
        hint = "name a tarball that has bin/ and lib/ at its top, or inside one directory"
        raise RocmpackError(f"{filename} does not hold a ROCm prefix", hint)
    name, version = name_and_version(filename)
    return Scan(
        name=name,
        version=version,
        build="",
        licence=licence_of_entries(entries),
        built=min(tar.newest, LATEST_TIME),
        large=False,
        script="",
        requires=(),
        entries=tuple(under_prefix(entries, enclosing)),
        enclosing=enclosing,
    )


@contextmanager
def open_tarball(stream: Readable) -> Iterator[Tar]:
    packed = Buffered(chunks_of(stream, CHUNK // 4))
    head = packed.peek(BLOCK)
    codec = "" if is_header(head) else codec_of(head)
    with Decompressed(packed, codec).in_thread() as plain:
        yield Tar(plain)


def name_and_version(filename: str) -> tuple[str, str]:
    found = _FILENAME.fullmatch(printable(filename))
    assert found  # each part of the pattern may be empty
    return found["name"], found["version"] or ""


def is_root_tree(entries: Sequence[Entry]) -> bool:
    """Whether the archive is to be unpacked at the root, as an image's layer is."""
    names = _names_in(entries)
    return names == {"etc"} or not names.isdisjoint(_IN_A_ROOT)


def is_prefix(entries: Sequence[Entry], enclosing: str) -> bool:
    names = _names_in(entries, enclosing)
    return "opt" not in names and not names.isdisjoint(_IN_A_PREFIX)


def enclosing_directory(entries: Sequence[Entry]) -> str:
    """The one name at the archive's top, if there is only one."""
    names = _names_in(entries)
    if len(names) == 1 and names.isdisjoint(_IN_A_PREFIX):
        return names.pop()
    return ""


def under_prefix(entries: Sequence[Entry], enclosing: str) -> Iterator[Entry]:
    top = member_path(PREFIX, enclosing)
    for entry in entries:
        if entry.path != top:
            path = PREFIX + entry.path.removeprefix(top)
            twin = PREFIX + entry.twin.removeprefix(top) if entry.twin else ""
            yield structs.replace(entry, path=path, twin=twin)


def member_path(path: str, enclosing: str) -> str:
    """The path in the tarball of what its scan has at `path`."""
    top = f"/{enclosing}" if enclosing else ""
    return top + path.removeprefix(PREFIX)


def _names_in(entries: Sequence[Entry], enclosing: str = "") -> set[str]:
    """What stands at the top of the archive, or of its enclosing directory."""
    inside = member_path(PREFIX, enclosing) + "/"
    names = set()
    for entry in entries:
        if entry.path.startswith(inside):
            below = entry.path.removeprefix(inside)
            names.add(below.partition("/")[0])
    return names


def read_tar(path: Path) -> tuple[list[Entry], dict[str, list[str]]]:
    """Its entries with their facts, and the values in its .PKGINFO by key, if it has one."""
    info = defaultdict(list)
    with path.open("rb") as file, open_tarball(file) as tar:
        for content in tar.contents("sha256"):
            member = content.entries[0].path
            if member != _PKGINFO:
                tar.entries[member] = examine_content(content)
                continue
            text = content.read(_MAX_PKGINFO).decode(errors="replace")
            for key, value in re.findall(r"(?m)^(\w+) = (.*)", text):
                info[key].append(printable(value))
    return list(tar.entries.values()), dict(info)
