"""An rpm's headers: its files, its scripts and what it requires. rpmfile decodes the values."""

import hashlib
import stat
import struct
from typing import IO, Any, Literal, NamedTuple

from msgspec import Struct, structs
from rpmfile.errors import RPMError
from rpmfile.headers import extract_data, tags

from rocmpack.formats.limits import MAX_ENTRIES, Tally, check_path, check_target
from rocmpack.formats.streams import read_exactly
from rocmpack.lock.scan import for_review
from rocmpack.messages import DamagedError, printable
from rocmpack.tree.entry import Entry

MAX_HEADER_BYTES = 64 << 20
MAX_TAGS = 1024

_MAGIC = b"\x8e\xad\xe8\x01"
_INT16, _INT32, _INT64, _STRING, _BINARY, _STRINGS, _TRANSLATED = range(3, 10)

RPM_MAGIC = b"\xed\xab\xee\xdb"
_LEAD_SIZE = 96
_SIGNATURE_TAGS = {"dsa": 267, "rsa": 268, "sha1": 269, "sha256": 273, "openpgp": 278}
# rpmfile has names of its own for these.
_MAIN_TAGS = {
    **tags,
    "license": 1014,
    "filedigests": 1035,
    "providename": 1047,
    "payloadcompressor": 1125,
}
_Relation = Literal["require", "recommend", "suggest", "provide", "conflict"]
_GHOST = 1 << 6
_FILE_TYPE = 0o170000
_COMPARISON = 0b1110
_EQUAL = 0b1000
_MD5 = 1
_SHA256 = 8
_ALGORITHMS = {
    _MD5: "md5",
    2: "sha1",
    _SHA256: "sha256",
    9: "sha384",
    10: "sha512",
    11: "sha224",
    12: "sha3_256",
}
_SCRIPTS = (
    "pretrans",
    "prein",
    "postin",
    "preun",
    "postun",
    "posttrans",
    "triggerscripts",
    "filetriggerscripts",
)


class Tags:
    """A header's values by tag name, always as a list."""

    def __init__(self, file: IO[bytes], numbers: dict[str, int]) -> None:
        intro = read_exactly(file, 16)
        magic, _, count, size = struct.unpack(">4sIII", intro)
        if magic != _MAGIC:
            raise DamagedError("a header does not start where it should")
        if count > MAX_TAGS or size > MAX_HEADER_BYTES:
            limit = f"{MAX_TAGS} tags and {MAX_HEADER_BYTES >> 20} MiB"
            raise DamagedError(f"a header is past the limit of {limit}")
        index = read_exactly(file, 16 * count)
        self._store = read_exactly(file, size)
        rows = struct.iter_unpack(">IIII", index)
        self._index = {tag: place for tag, *place in rows}
        self._numbers = numbers
        self.raw = intro + index + self._store

    def numbers(self, name: str) -> list[int]:
        return self._values(name, (_INT16, _INT32, _INT64))

    def number(self, name: str, default: int = 0) -> int:
        return next(iter(self.numbers(name)), default)

    def blobs(self, name: str) -> list[bytes]:
        return self._values(name, (_STRING, _BINARY, _STRINGS, _TRANSLATED))

    def texts(self, name: str) -> list[str]:
        return [value.decode(errors="surrogateescape") for value in self.blobs(name)]

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def _values(self, name: str, kinds: tuple[int, ...]) -> list[Any]:
        if self._numbers[name] not in self._index:
            return []
        kind, offset, count = self._index[self._numbers[name]]
        tag = f"the header's {name} tag"
        fits = 0 < count <= len(self._store) - offset
        if kind not in kinds or not fits:
            raise DamagedError(f"{tag} is malformed")
        if count > MAX_ENTRIES:
            raise DamagedError(f"{tag} is past the limit of {MAX_ENTRIES:,} entries")
        try:
            if kind == _INT64:  # rpmfile does not decode these
                return list(struct.unpack_from(f">{count}Q", self._store, offset))
            value = extract_data(kind, offset, count, self._store)
        except (RPMError, ValueError, struct.error) as error:
            raise DamagedError(f"{tag} is malformed") from error
        return list(value) if isinstance(value, list | tuple) else [value]


class Member(NamedTuple):
    entry: Entry
    file_class: str  # what file(1) said when the rpm was built; empty if the header does not tell


class Header(Struct, frozen=True):
    main: Tags
    members: dict[int, Member]  # by index in the header's file list; ghosts are left out
    algorithm: str  # of the files' digests

    @property
    def entries(self) -> list[Entry]:
        return [member.entry for member in self.members.values()]

    @property
    def script(self) -> str:
        """The install scripts as text for a reviewer."""
        scripts: list[tuple[str, str]] = []
        for name in _SCRIPTS:
            scripts += [(name, body) for body in self.main.texts(name)]
        return for_review(scripts)

    def relations(self, kind: _Relation) -> tuple[str, ...]:
        """Names, with `=VERSION` where the version is exact."""
        names = self.main.texts(f"{kind}name")
        versions = self.main.texts(f"{kind}version")
        flags = self.main.numbers(f"{kind}flags")
        relations = []
        for name, version, flag in zip(names, versions, flags, strict=False):
            if flag & _COMPARISON == _EQUAL:
                name += f"={version}"
            relations.append(printable(name))
        return tuple(relations)

    def check_payload(self, file: IO[bytes]) -> bool:
        """Compare the compressed payload with its digest. False if the header has none."""
        expected = self.main.text("payloaddigest")
        if not expected:
            return False
        start = file.tell()
        algorithm = _algorithm(self.main.number("payloaddigestalgo", _SHA256))
        found = hashlib.file_digest(file, algorithm)  # type: ignore[call-overload]
        if found.hexdigest() != expected:
            raise DamagedError(
                "its payload does not match the digest in its header: it is cut short or altered"
            )
        file.seek(start)
        return True


def read_header(file: IO[bytes]) -> Header:
    """Read both headers, and leave `file` at the start of the payload."""
    _, main = read_signed_header(file)
    try:
        members = _members(main)
    except (ValueError, IndexError) as error:
        raise DamagedError("the header's file list is inconsistent") from error
    paths = {member.entry.path for member in members.values()}
    if len(paths) != len(members):
        raise DamagedError("the header lists a path twice")
    return Header(main, members, _algorithm(main.number("filedigestalgo", _MD5)))


def read_signed_header(file: IO[bytes]) -> tuple[Tags, Tags]:
    """The signature header, and the main header that it signs."""
    if not file.read(_LEAD_SIZE).startswith(RPM_MAGIC):
        raise DamagedError("it is not an rpm")
    signature = Tags(file, _SIGNATURE_TAGS)
    read_exactly(file, -len(signature.raw) % 8)
    main = Tags(file, _MAIN_TAGS)
    for algorithm in ("sha256", "sha1"):
        stated = signature.text(algorithm)
        if stated and stated != hashlib.new(algorithm, main.raw).hexdigest():
            raise DamagedError("its header does not match its own digest")
    return signature, main


def _algorithm(number: int) -> str:
    if number not in _ALGORITHMS:
        raise DamagedError(f"it uses digest algorithm {number}, which rocmpack does not know")
    return _ALGORITHMS[number]


def _members(main: Tags) -> dict[int, Member]:
    """The header has a list for each fact about a file."""
    directories = main.texts("dirnames")
    names = zip(main.numbers("dirindexes"), main.texts("basenames"), strict=True)
    paths = [directories[number] + name for number, name in names]
    sizes = main.numbers("longfilesizes") or main.numbers("filesizes")
    modes, targets = main.numbers("filemodes"), main.texts("filelinktos")
    digests, flags = main.texts("filedigests"), main.numbers("fileflags")
    inodes = main.numbers("fileinodes")
    devices = main.numbers("filedevices") or [0] * len(paths)
    classes = main.numbers("fileclass") or [-1] * len(paths)
    class_names = dict(enumerate(main.texts("classdict")))

    members = {}
    tally = Tally()
    first_paths: dict[tuple[int, int], str] = {}  # of each hard-link group
    for index, path in enumerate(paths):
        tally.add(path, targets[index])
        if flags[index] & _GHOST:
            continue
        entry = _entry(path, modes[index], sizes[index], targets[index], digests[index])
        if entry.kind == "file":
            first = first_paths.setdefault((devices[index], inodes[index]), path)
            if first != path:
                entry = structs.replace(entry, twin=first)
        members[index] = Member(entry, class_names.get(classes[index], ""))
    return members


def _entry(path: str, mode: int, size: int, target: str, digest: str) -> Entry:
    check_path(path)
    permissions = mode & 0o7777
    file_type = mode & _FILE_TYPE
    if file_type == stat.S_IFREG:
        return Entry(path, "file", permissions, size, digest=digest)
    if file_type == stat.S_IFDIR:
        return Entry(path, "dir", permissions)
    if file_type == stat.S_IFLNK:
        check_target(path, target)
        return Entry(path, "link", permissions, target=target)
    raise DamagedError(f"{printable(path)} is a device, pipe or socket")
