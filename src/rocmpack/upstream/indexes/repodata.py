"""A repository of rpms: its repodata says what each needs and holds, and each is signed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rocmpack.formats.codec import SUFFIXES, Decompressed
from rocmpack.formats.streams import chunks_of
from rocmpack.lock.pins import RPM_LOCATION, RPM_NAME
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.system.relations import Relation, Version
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import basename
from rocmpack.upstream.indexes.repository import Offer, Repository, parse_size
from rocmpack.upstream.indexes.requirement import Requirement, parse_rich
from rocmpack.upstream.transport.connection import MidUpdateError, NotFoundError, Stamp
from rocmpack.upstream.transport.download import MAX_ARCHIVE, Checksum
from rocmpack.upstream.transport.gather import Gatherer, Wanted

MAX_METADATA = 256 << 20  # each file, unpacked
MAX_TAGS = 8_000_000
MAX_RECORD = 64 << 20  # one rpm's part of it
MAX_RECORD_TAGS = 1_200_000
_OPERATORS = {"LT": "<", "LE": "<=", "EQ": "=", "GE": ">=", "GT": ">"}
_ALGORITHMS = ("sha1", "sha256", "sha384", "sha512")
# An encoding that the parser does not know is no ParseError.
_XML_ERRORS = (ElementTree.ParseError, ValueError, LookupError)


class RpmRepository(Repository):
    """Not all of AMD's repodata is signed, and it need not be."""

    def __init__(self, url: str, gatherer: Gatherer) -> None:
        self.url = url
        self._gatherer = gatherer
        self._files = self._read_repomd()

    def offers(self) -> list[Offer]:
        try:
            text = self._text_of("primary")
            records = _parse_records(text())
            return [_offer(record) for record in records if _is_for_x86_64(record)]
        except DamagedError as error:
            raise error.of(f"the metadata of {self.url}") from error

    def holders(self, names: Collection[str]) -> dict[str, set[str]]:
        exact: dict[str, set[str]] = defaultdict(set)
        versioned: dict[str, set[str]] = defaultdict(set)  # libx.so.1 will do for libx.so
        for holder, name in self._file_names(names):
            if name in names:
                exact[name].add(holder)
            elif ".so." in name:
                bare = f"{library_stem(name)}.so"
                if bare in names:
                    versioned[bare].add(holder)
        return {**versioned, **exact}

    def _file_names(self, sought: Collection[str]) -> Iterator[tuple[str, str]]:
        """Each rpm's name, with the name of each of its files. Nothing if none is sought."""
        if "filelists" not in self._files:
            return
        try:
            text = self._text_of("filelists")
            if not _has_any(text(), sought):
                return
            for record in _parse_records(text()):
                for file in record:
                    yield record.get("name", ""), basename(file.text or "")
        except DamagedError as error:
            raise error.of(f"the file lists of {self.url}") from error

    def _text_of(self, kind: str) -> Callable[[], Iterator[bytes]]:
        """A way to read a file of metadata, which is known to be within the limits."""
        try:
            path = self._fetch(kind)
        except RocmpackError:
            # repomd.xml has no checksum, and may have arrived damaged or been replaced since.
            asked_for = self._files[kind]
            self._files = self._read_repomd()
            if self._files.get(kind, asked_for) == asked_for:
                raise
            path = self._fetch(kind)
        codec = SUFFIXES.get(Path(self._files[kind].url).suffix, "")
        _check_extent(_plain_chunks(path, codec))
        return partial(_plain_chunks, path, codec)

    def _fetch(self, kind: str) -> Path:
        try:
            return self._gatherer.metadata(self._files[kind], MAX_METADATA)
        except NotFoundError as error:
            raise MidUpdateError(error.message) from error

    def _read_repomd(self) -> dict[str, Wanted]:
        url = f"{self.url}/repodata/repomd.xml"
        return self._gatherer.transport.read(url, lambda data: _parse_repomd(data, self.url))


def _plain_chunks(path: Path, codec: str) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from chunks_of(Decompressed(file, codec), 1 << 16)


def _check_extent(chunks: Iterator[bytes]) -> None:
    """Counting is far quicker than parsing, so it comes first."""
    size = tags = 0
    for chunk in chunks:
        if not size and b"<!DOCTYPE" in chunk:
            raise DamagedError("it declares a document type, which repository metadata never does")
        size += len(chunk)
        tags += chunk.count(b"<")
        if size > MAX_METADATA or tags > MAX_TAGS:
            limit = f"{MAX_METADATA >> 20} MiB or {MAX_TAGS:,} tags"
            raise DamagedError(f"it is past the limit of {limit}")


def _has_any(chunks: Iterator[bytes], names: Collection[str]) -> bool:
    """Searching is far quicker than parsing too, and what is sought is mostly the distro's."""
    words = [f"/{name}".encode(errors="replace") for name in names]
    overlap = max(map(len, words))
    text = b""
    for chunk in chunks:
        text = text[-overlap:] + chunk
        if any(word in text for word in words):
            return True
    return False


def _parse_records(chunks: Iterator[bytes]) -> Iterator[Element]:
    parser: ElementTree.XMLPullParser[Element] = ElementTree.XMLPullParser(["end"])
    size = tags = 0  # since the last record ended
    try:
        for chunk in chunks:
            size += len(chunk)
            tags += chunk.count(b"<")
            if size > MAX_RECORD or tags > MAX_RECORD_TAGS:
                limit = f"{MAX_RECORD >> 20} MiB or {MAX_RECORD_TAGS:,} tags"
                raise DamagedError(f"one rpm's part of it is past the limit of {limit}")
            parser.feed(chunk)
            for _, element in parser.read_events():  # type: ignore[misc]
                if isinstance(element, Element) and element.tag.rpartition("}")[2] == "package":
                    yield element
                    element.clear()
                    size = tags = 0
        parser.close()
    except _XML_ERRORS as error:
        raise DamagedError(f"it is not XML ({error})") from error


def _parse_repomd(data: bytes, url: str) -> dict[str, Wanted]:
    try:
        records = ElementTree.fromstring(data).findall("{*}data")
    except _XML_ERRORS as error:
        raise DamagedError("the reply is not repository metadata") from error
    files = {}
    for record in records:
        kind = record.get("type", "")
        if kind not in ("primary", "filelists"):
            continue
        location = _attribute(record, "location", "href")
        if not re.fullmatch(r"(?:\w[\w.+-]*/)*\w[\w.+-]*", location):
            raise DamagedError(f"it names {location[:200]!r}, which is not in the repository")
        size = parse_size(record.findtext("{*}size") or "0", MAX_METADATA, location)
        files[kind] = Wanted(f"{url}/{location}", _checksum(record), Stamp(size))
    if "primary" not in files:
        raise DamagedError("the reply is not repository metadata")
    return files


def _is_for_x86_64(record: Element) -> bool:
    return record.findtext("{*}arch") in ("x86_64", "noarch")


def _offer(record: Element) -> Offer:
    name = record.findtext("{*}name", "")
    location = _attribute(record, "location", "href")
    element = record.find("{*}version")
    is_plain = re.fullmatch(RPM_NAME, name) and re.fullmatch(RPM_LOCATION, location)
    if element is None or not is_plain:
        subject = f"the rpm {name[:100]!r} at {location[:200]!r}"
        raise DamagedError(f"{subject} has no plain name, version or location")
    size = parse_size(_attribute(record, "size", "package") or "0", MAX_ARCHIVE, location)
    version = _version(element)
    provides = [Relation(name, "=", str(version))]
    provides += _relations(record, "provides")
    for file in record.iterfind("{*}format/{*}file"):
        provides.append(Relation(file.text or ""))
    return Offer(
        name=name,
        version=version,
        location=location,
        stamp=Stamp(size),
        checksum=_checksum(record),
        provides=tuple(dict.fromkeys(provides)),
        requires=_requirements(record, "requires"),
        recommends=_requirements(record, "recommends") + _requirements(record, "suggests"),
    )


def _requirements(record: Element, kind: str) -> tuple[Requirement, ...]:
    needs: list[Requirement] = []
    for need in _relations(record, kind):
        is_rich = need.name.startswith("(")
        needs.append(parse_rich(need.name) if is_rich else need)
    return tuple(needs)


def _relations(record: Element, kind: str) -> Iterator[Relation]:
    for entry in record.iterfind("{*}format/{*}" + kind + "/{*}entry"):
        operator = _OPERATORS.get(entry.get("flags", ""), "")
        version = str(_version(entry)) if operator else ""
        yield Relation(entry.get("name", ""), operator, version)


def _version(element: Element) -> Version:
    epoch = element.get("epoch", "")
    number = int(epoch) if re.fullmatch(r"[0-9]{1,9}", epoch) else 0
    return Version(number, element.get("ver", ""), element.get("rel", ""))


def _attribute(record: Element, child: str, name: str) -> str:
    element = record.find("{*}" + child)
    return "" if element is None else element.get(name, "")


def _checksum(record: Element) -> Checksum:
    named = _attribute(record, "checksum", "type")
    algorithm = "sha1" if named == "sha" else named
    digest = record.findtext("{*}checksum", "").strip().lower()
    if algorithm not in _ALGORITHMS or not re.fullmatch(r"[0-9a-f]{40,128}", digest):
        raise DamagedError(f"it gives a checksum of type {named[:40]!r} that rocmpack cannot use")
    return Checksum(algorithm, digest)
