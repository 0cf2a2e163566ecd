"""A repository of debs: a signature vouches for InRelease, that for the index, that for each."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rocmpack.formats.codec import SUFFIXES, Decompressed
from rocmpack.formats.control import parse_stanzas
from rocmpack.formats.streams import Readable
from rocmpack.lock.pins import DEB_LOCATION, RPM_NAME
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.recipe.schema import Source
from rocmpack.system.relations import Relation, Version
from rocmpack.upstream.indexes.dpkg import DPKG_RULES, VERSION, parse_provides, parse_relations
from rocmpack.upstream.indexes.repository import Offer, Repository, SignedIndex, parse_size
from rocmpack.upstream.transport.connection import MidUpdateError, NotFoundError, Stamp
from rocmpack.upstream.transport.download import MAX_ARCHIVE, Checksum
from rocmpack.upstream.transport.gather import Gatherer, Wanted

MAX_INDEX = 64 << 20  # unpacked
MAX_INDEX_ITEMS = 1_000_000  # lines and relations together
_INDEX_NAMES = ("Packages.xz", "Packages.zst", "Packages.gz", "Packages.bz2", "Packages")
_DIGEST_LENGTHS = {"sha256": 64, "sha512": 128}

_BEGIN_TEXT = b"-----BEGIN PGP SIGNED MESSAGE-----"
_BEGIN_SIGNATURE = b"-----BEGIN PGP SIGNATURE-----"
_END_SIGNATURE = b"-----END PGP SIGNATURE-----"


class AptRepository(Repository):
    rules = DPKG_RULES
    signed_index: SignedIndex

    def __init__(self, source: Source, gatherer: Gatherer) -> None:
        self._suite_url = f"{source.url}/dists/{source.suite}"
        self._directory = f"{source.component}/binary-amd64"
        self._gatherer = gatherer
        self._transport = gatherer.transport
        self._read_release_file()

    def offers(self) -> list[Offer]:
        try:
            url, path = self._fetch_index()
        except MidUpdateError:
            # InRelease may have been replaced since it was read.
            asked_for = self._indexes
            self._read_release_file()
            if self._indexes == asked_for:
                raise
            url, path = self._fetch_index()
        codec = SUFFIXES.get(Path(url).suffix, "")
        try:
            with path.open("rb") as file:
                return parse_index(Decompressed(file, codec))
        except DamagedError as error:
            raise error.of(self._transport.locate(url)) from error

    def _read_release_file(self) -> None:
        try:
            self._transport.read(f"{self._suite_url}/InRelease", self._take_inrelease)
        except NotFoundError:
            with suppress(NotFoundError):
                return self._read_detached()
            raise

    def _take_inrelease(self, data: bytes) -> None:
        self._take("InRelease", *split_clearsigned(data))

    def _read_detached(self) -> None:
        url = f"{self._suite_url}/Release"
        signature = b""
        with suppress(NotFoundError):
            signature = self._transport.read(f"{url}.gpg", bytes)
        self._transport.read(url, lambda text: self._take("Release", text, signature))

    def _take(self, name: str, text: bytes, signature: bytes) -> None:
        self._indexes = self._indexes_in(text)
        place = self._transport.locate(f"{self._suite_url}/{name}")
        self.signed_index = SignedIndex(place, text, signature)

    def _indexes_in(self, text: bytes) -> list[Wanted]:
        """The one index, in each compression that is listed."""
        lines = text.decode(errors="replace").split("\n")
        try:
            fields = next(parse_stanzas(lines), {})
        except DamagedError as error:
            raise DamagedError("the reply is not an apt repository's Release file") from error
        algorithm = _algorithm_in(fields, "it")
        listed = _listed_files(fields[algorithm])
        indexes = []
        for name in _INDEX_NAMES:
            path = f"{self._directory}/{name}"
            if path in listed:
                digest, size = listed[path]
                checksum = _checksum(algorithm, digest, path)
                stamp = Stamp(parse_size(size, MAX_INDEX, path))
                indexes.append(Wanted(f"{self._suite_url}/{path}", checksum, stamp))
        if not indexes:
            place = self._transport.locate(self._suite_url)
            components = fields.get("components", "none")[:200]
            hint = f"set the source's component; it has: {components}"
            raise RocmpackError(f"{place} lists no {self._directory}/Packages", hint)
        return indexes

    def _fetch_index(self) -> tuple[str, Path]:
        name = Path(self.signed_index.place).name
        for index in self._indexes:
            try:
                return index.url, self._gatherer.metadata(index, MAX_INDEX)
            except NotFoundError:
                continue  # a server need not have each form that is listed
            except MidUpdateError as error:
                raise MidUpdateError(f"the index disagrees with {name}: {error.message}") from error
        place = self._transport.locate(f"{self._suite_url}/{self._directory}")
        raise MidUpdateError(f"{place} lacks the index that {name} lists")


def _listed_files(field: str) -> dict[str, tuple[str, str]]:
    """Each file's digest and size."""
    listed = {}
    for line in field.split("\n"):
        match line.split():
            case [digest, size, path]:
                listed[path] = (digest, size)
    return listed


def parse_index(stream: Readable) -> list[Offer]:
    data = stream.read(MAX_INDEX + 1)
    items = sum(map(data.count, (b"\n", b",", b"|")))
    if len(data) > MAX_INDEX or items > MAX_INDEX_ITEMS:
        limit = f"{MAX_INDEX >> 20} MiB, or {MAX_INDEX_ITEMS:,} lines and relations"
        raise DamagedError(f"it is past the limit of {limit}")
    lines = data.decode("utf-8-sig", errors="replace").split("\n")
    offers = []
    for fields in parse_stanzas(lines):
        if fields.get("architecture") in ("amd64", "all"):
            offers.append(_offer(fields))
    return offers


def _offer(fields: Mapping[str, str]) -> Offer:
    name = fields.get("package", "")
    version = fields.get("version", "")
    location = fields.get("filename", "").removeprefix("./")
    forms = ((RPM_NAME, name), (VERSION, version), (DEB_LOCATION, location))
    if not all(re.fullmatch(form, text) for form, text in forms):
        subject = f"the deb {name[:100]!r} at {location[:200]!r}"
        raise DamagedError(f"{subject} has no plain name, version or location")

    def joined(*keys: str) -> str:
        return ",".join(fields.get(key, "") for key in keys)

    algorithm = _algorithm_in(fields, name)
    size = parse_size(fields.get("size", ""), MAX_ARCHIVE, location)
    itself = Relation(name, "=", version)
    return Offer(
        name=name,
        version=Version.parse(version),
        location=location,
        stamp=Stamp(size),
        checksum=_checksum(algorithm, fields[algorithm], location),
        provides=(itself, *parse_provides(joined("provides"))),
        requires=parse_relations(joined("pre-depends", "depends")),
        recommends=parse_relations(joined("recommends", "suggests")),
    )


def _algorithm_in(fields: Mapping[str, str], subject: str) -> str:
    """MD5 and SHA-1 cannot carry a signature's trust."""
    for algorithm in _DIGEST_LENGTHS:
        if algorithm in fields:
            return algorithm
    raise DamagedError(f"{subject} has no SHA256 field")


def _checksum(algorithm: str, digest: str, subject: str) -> Checksum:
    if not re.fullmatch(rf"[0-9a-fA-F]{{{_DIGEST_LENGTHS[algorithm]}}}", digest):
        raise DamagedError(f"it gives {digest[:140]!r} as the {algorithm} of {subject}")
    return Checksum(algorithm, digest.lower())


def split_clearsigned(data: bytes) -> tuple[bytes, bytes]:
    """The very bytes that were signed, and the signature. A text without one is returned whole."""
    lines = [line.rstrip(b" \t\r") for line in data.strip().split(b"\n")]
    if _BEGIN_TEXT not in lines:
        return data, b""
    if lines[0] != _BEGIN_TEXT:
        raise DamagedError("it has text before its signed part")
    try:
        text_start = lines.index(b"") + 1
        text_end = lines.index(_BEGIN_SIGNATURE, text_start)
        end = lines.index(_END_SIGNATURE, text_end) + 1
    except ValueError as error:
        raise DamagedError("it is cut short") from error
    if end < len(lines):
        raise DamagedError("it has text after its signature")
    text = (line.removeprefix(b"- ") for line in lines[text_start:text_end])
    return b"\r\n".join(text), b"\n".join(lines[text_end:end])
