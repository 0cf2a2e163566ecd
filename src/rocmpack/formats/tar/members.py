"""A tar archive's members as entries and contents, held to the limits."""

from collections.abc import Iterator

from msgspec import structs

from rocmpack.formats.codec import Decompressed
from rocmpack.formats.elf.examine import examine_stream
from rocmpack.formats.licences import MAX_LICENCE_TEXT, licence_of_text
from rocmpack.formats.limits import Tally, check_path, check_target, check_unpacked_size
from rocmpack.formats.streams import Content, Part, read_exactly
from rocmpack.formats.tar.headers import BLOCK, GNU_SPARSE, TarHeader, expanded, read_headers
from rocmpack.messages import DamagedError, printable
from rocmpack.tree.entry import Entry, is_licence_text
from rocmpack.tree.paths import ancestors

_FILES = (b"0", b"\0", b"7", GNU_SPARSE)
_HARD_LINK = b"1"
_LINK = b"2"
_DEVICES = (b"3", b"4", b"6")
_DIRECTORY = b"5"


class Tar:
    """One pass over an archive. Paths are absolute, as if it were unpacked at the root."""

    def __init__(self, stream: Decompressed) -> None:
        self.entries: dict[str, Entry] = {}  # of the members so far
        self.newest = 0  # the latest time stamp so far
        self._stream = stream
        self._tally = Tally()
        self._first_beneath: dict[str, str] = {}  # by directory, whether it is listed or not
        self._unpacked_size = 0

    def contents(self, algorithm: str | None = None) -> Iterator[Content]:
        """Each regular file once, under the first of its paths.

        A later hard link copies that path's entry, with any facts that the caller has added.
        """
        for header in read_headers(self._stream):
            self._tally.add(header.name, header.target)
            self.newest = max(self.newest, header.mtime)
            path = _path(header.name)
            if header.flag in _FILES and not header.name.endswith("/"):
                yield from self._file(path, header, algorithm)
            else:
                self._add(self._without_content(path, header))

    def read_entries(self) -> list[Entry]:
        for _ in self.contents():
            pass
        return list(self.entries.values())

    def _file(self, path: str, header: TarHeader, algorithm: str | None) -> Iterator[Content]:
        stored = Part(self._stream, header.size)
        data, size = expanded(header, self._stream, stored)
        self._unpacked_size += max(size, header.size)
        check_unpacked_size(self._unpacked_size, self._stream.packed_size)
        entry = Entry(path, "file", header.mode, size)
        self._add(entry)
        yield Content(data, [entry], algorithm)
        stored.skip_rest()
        read_exactly(self._stream, -header.size % BLOCK)

    def _without_content(self, path: str, header: TarHeader) -> Entry:
        if header.flag == _DIRECTORY or header.flag in _FILES:
            return Entry(path, "dir", header.mode)
        if header.flag == _LINK:
            check_target(path, header.target)
            return Entry(path, "link", 0o777, target=header.target)
        if header.flag == _HARD_LINK:
            return self._hard_link(path, _path(header.target))
        if header.flag in _DEVICES:
            raise DamagedError(f"{printable(path)} is a device, pipe or socket")
        raise DamagedError(f"{printable(path)} is of a type that rocmpack cannot read")

    def _hard_link(self, path: str, earlier_path: str) -> Entry:
        earlier = self.entries.get(earlier_path)
        if earlier is None or earlier.kind == "dir":
            link = f"the hard link {printable(path)}"
            raise DamagedError(f"{link} names {printable(earlier_path)}, which is no earlier file")
        if earlier.kind == "link":
            return structs.replace(earlier, path=path)
        return structs.replace(earlier, path=path, twin=earlier.twin or earlier.path)

    def _add(self, entry: Entry) -> None:
        if not entry.path and entry.kind == "dir":  # the root, as `./`
            return
        check_path(entry.path or "/")
        earlier = self.entries.get(entry.path)
        # GNU tar stores a file that it was given twice as a hard link to itself.
        if earlier and entry.twin == (earlier.twin or earlier.path):
            return
        if earlier and (earlier.kind, entry.kind) != ("dir", "dir"):
            raise DamagedError(f"it holds {printable(entry.path)} twice")
        if entry.kind != "dir" and entry.path in self._first_beneath:
            raise _beneath(self._first_beneath[entry.path], entry)
        self._note_directories_above(entry.path)
        self.entries[entry.path] = entry

    def _note_directories_above(self, path: str) -> None:
        for directory in ancestors(path):
            if directory in self._first_beneath:
                return
            self._first_beneath[directory] = path
            if directory not in self.entries:
                self._tally.add(directory)  # unpacking would make it
            elif self.entries[directory].kind != "dir":
                raise _beneath(path, self.entries[directory])


def _beneath(path: str, blocker: Entry) -> DamagedError:
    place = f"{printable(path)} lies beneath the {blocker.kind} {printable(blocker.path)}"
    return DamagedError(f"{place}, and rocmpack never unpacks through a link")


def _path(name: str) -> str:
    """As tar does, take a name with `./` or `/` in front as relative to the root."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return "/".join(["", *parts])


def examine_members(tar: Tar) -> list[Entry]:
    """All its entries, by path, with a digest for every file."""
    for content in tar.contents("sha256"):
        entry = examine_content(content)
        tar.entries[entry.path] = entry
    return [tar.entries[path] for path in sorted(tar.entries)]


def examine_content(content: Content) -> Entry:
    entry = content.entries[0]
    if is_licence_text(entry.path):
        licence = licence_of_text(entry.path, content.read(MAX_LICENCE_TEXT))
        entry = structs.replace(entry, licence=licence)
    elif entry.size:
        # Every byte passes by anyway, so a binary is known by its content, whatever its name.
        entry = examine_stream(entry, content)
    return structs.replace(entry, digest=content.digest())
