"""The lock's records, and its files. `docs/reference.md` gives the format."""

import hashlib
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import dropwhile
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from rocmpack.lock.inventory import Edited, format_inventory, parse_inventory
from rocmpack.lock.published import Earlier
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.system.release import Release, parse_release
from rocmpack.tree.entry import ArchiveFormat, Entry
from rocmpack.tree.paths import basename

SCHEMA = 3
FACTS = 1  # rises when scanning learns more; 1 is what CMake files, .pc files and headers name
PINS = "pins.toml"
BASE = "base.toml"
LOCK_FILES = (PINS, BASE, "files/*.tsv", "scripts/*.txt")

RPM_NAME = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,199}"
_PATH = r"(?:[A-Za-z0-9_][A-Za-z0-9._+~^-]*/)*[A-Za-z0-9][A-Za-z0-9._+~^-]{0,200}"
RPM_LOCATION = rf"{_PATH}\.rpm"
DEB_LOCATION = rf"{_PATH}\.deb"
TARBALL_LOCATION = rf"{_PATH}\.(?:tar(?:\.(?:gz|xz|zst|bz2))?|tgz)"
_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)

# These reach shell scripts, spec files and paths, so they are held to their forms wherever a lock
# comes from.
_Name = Annotated[str, Meta(pattern=rf"\A{RPM_NAME}\Z")]
_NameOrNone = Annotated[str, Meta(pattern=rf"\A(?:{RPM_NAME})?\Z")]
_Location = Annotated[
    str, Meta(pattern=rf"\A(?:{RPM_LOCATION}|{DEB_LOCATION}|{TARBALL_LOCATION})\Z")
]
_Url = Annotated[str, Meta(pattern=r"\Ahttps?://[A-Za-z0-9._~+,=@/:%-]+\Z")]
_Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Release = Annotated[str, Meta(pattern=r"\A[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,2}\Z")]
_Prefix = Annotated[str, Meta(pattern=r"\A/opt(?:/[A-Za-z0-9][A-Za-z0-9._+~-]*){1,2}\Z")]
_Pkgrel = Annotated[int, Meta(ge=1)]
_Time = Annotated[int, Meta(ge=0, lt=1 << 32)]


class _Record(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A new key has a default, so a lock of an earlier schema reads as one that lacks the fact."""


class Pin(_Record, frozen=True):
    """One archive: an rpm, a deb or a tarball."""

    name: _Name
    stem: _Name  # the name without the release in it; names the archive's files in the lock
    version: str
    build: str
    location: _Location
    size: int
    sha256: _Sha256
    licence: str
    built: _Time
    content: str  # a digest of its files, which signing it again does not change
    inventory: str
    script: str = ""
    large: bool = False  # an rpm whose payload is in the form for files of 4 GiB and more
    requires: tuple[str, ...] = ()  # from outside the repository; "a | b" is a choice
    recommends: tuple[str, ...] = ()  # the same, for weak dependencies
    needed_for: str = ""  # it was taken only because a binary links this soname
    named_for: str = ""  # it was taken only because [keep] or [expect] names this library
    enclosing: _NameOrNone = ""  # the one directory that holds all of a tarball
    modified: _Time = 0  # a tarball's Last-Modified and ETag, as the server gave them
    etag: str = ""

    @property
    def filename(self) -> str:
        return basename(self.location)


class PinnedSource(_Record, frozen=True, kw_only=True):
    """Where some of the lock's archives came from, and which those are."""

    name: _NameOrNone = ""  # empty for the source that chooses the release
    url: _Url
    prefix: _Prefix  # where its archives install; paths in their inventories are relative to it
    digest: str = msgspec.field(name="source")  # of the recipe's table
    key_url: str = ""
    fingerprint: str = ""
    skipped: tuple[str, ...] = ()
    gfx: tuple[str, ...] = ()  # the archives of other GPUs than these were left out
    # The archive that has each CMake package or .pc module that the pinned ones ask for and lack.
    elsewhere: dict[str, _Name] = {}
    rpm: tuple[Pin, ...] = ()
    deb: tuple[Pin, ...] = ()
    tarball: tuple[Pin, ...] = ()

    def __post_init__(self) -> None:
        given = [pins for pins in (self.rpm, self.deb, self.tarball) if pins]
        if len(given) != 1:
            raise ValueError("it must pin either rpms, debs or tarballs")

    @property
    def archives(self) -> tuple[Pin, ...]:
        return self.rpm or self.deb or self.tarball

    @property
    def format(self) -> ArchiveFormat:
        """Also what a message calls one of its archives."""
        if self.tarball:
            return "tarball"
        return "deb" if self.deb else "rpm"

    @property
    def is_bare_tree(self) -> bool:
        """Whether an archive is the prefix itself: no package, with no metadata and no signature.

        It holds whole components, whichever GPUs its name speaks of.
        """
        return bool(self.tarball)

    @property
    def has_licence_tags(self) -> bool:
        return bool(self.rpm)


class Change(_Record, frozen=True):
    """An entry of the changelog."""

    release: _Release
    pkgrel: _Pkgrel
    date: _Time
    reason: str


class Pins(_Record, frozen=True, kw_only=True, dict=True):
    schema: int
    release: _Release
    pkgrel: _Pkgrel
    main: PinnedSource  # the unnamed source; in the file, its keys stand at the top
    named: tuple[PinnedSource, ...] = ()
    base: str = ""  # a digest of the built-in recipe that the recipe extends
    reason: str = ""  # for this pkgrel
    history: tuple[Change, ...] = ()  # the earlier versions, newest first
    separate: dict[_Name, tuple[Change, ...]] = {}  # each separate build's versions, by pkgbase
    earlier: tuple[Earlier, ...] = ()  # published packages whose users must be carried over
    facts: int = 0  # the `FACTS` of the rocmpack that scanned the archives
    edits: dict[str, Edited] = {}  # what each [[edit]] finds, by a digest of it and its files

    def __post_init__(self) -> None:
        names = [source.name for source in self.sources]
        if self.main.name or len(set(names)) < len(names):
            raise ValueError("each source but the first needs a name of its own")
        if len(self._source_by_archive) < len(self.archives):
            raise ValueError("two archives have one name")

    def source_named(self, name: str) -> PinnedSource | None:
        return next((source for source in self.sources if source.name == name), None)

    @property
    def sources(self) -> tuple[PinnedSource, ...]:
        return (self.main, *self.named)

    @cached_property
    def archives(self) -> tuple[Pin, ...]:
        """Those of every source. No two have one name, one stem or one filename."""
        return tuple(pin for source in self.sources for pin in source.archives)

    def source_of(self, archive_name: str) -> PinnedSource:
        return self._source_by_archive[archive_name]

    @cached_property
    def _source_by_archive(self) -> dict[str, PinnedSource]:
        return {pin.name: source for source in self.sources for pin in source.archives}

    def url_of(self, pin: Pin) -> str:
        return f"{self.source_of(pin.name).url}/{pin.location}"

    @property
    def noun(self) -> str:
        return noun_for(source.format for source in self.sources)

    @property
    def document(self) -> dict[str, Any]:
        """What `pins.toml` holds. Stamps hash this, so it outlasts any change to the records."""
        keys = msgspec.to_builtins(self)
        head = {key: keys.pop(key) for key in ("schema", "release", "pkgrel")}
        return {**head, **keys.pop("main"), **keys}

    @property
    def changelog(self) -> tuple[Change, ...]:
        return self.changelog_of("", self.main.archives)

    def changelog_of(self, pkgbase: str, archives: Iterable[Pin]) -> tuple[Change, ...]:
        """Of a separate build, or without a `pkgbase` of the host's; newest first.

        Dates are those of the build's `archives` and not the clock's, so equal inputs give equal
        bytes.
        """
        if not pkgbase:
            return _headed(self.history, self.release, self.pkgrel, self.reason, archives)
        stored = self.separate.get(pkgbase, ())
        if stored and stored[0].release == self.release:
            return stored
        return _headed(_before(stored, self.release, 1), self.release, 1, "", archives)

    def following(self, old: "Pins", pkgrel: int, reason: str) -> "Pins":
        """These pins as the version after `old`, with its changelogs and what it remembers."""
        history = _before(old.changelog, self.release, pkgrel)
        return structs.replace(
            self,
            schema=SCHEMA,
            pkgrel=pkgrel,
            reason=reason,
            history=history,
            separate=old.separate,
            earlier=old.earlier,
            edits=old.edits,
        )


def _headed(
    history: Sequence[Change], release: str, pkgrel: int, reason: str, archives: Iterable[Pin]
) -> tuple[Change, ...]:
    dates = [pin.built for pin in archives]
    dates += [change.date for change in history]
    date = max(dates, default=0)
    newest = Change(release, pkgrel, date, reason or f"Repack ROCm {release}")
    return (newest, *history)


def _before(changelog: Iterable[Change], release: str, pkgrel: int) -> tuple[Change, ...]:
    """Without the entries that this version undoes."""

    def is_undone(change: Change) -> bool:
        return change.release == release and change.pkgrel >= pkgrel

    return tuple(dropwhile(is_undone, changelog))


class Lock(Struct, frozen=True):
    pins: Pins
    inventories: Mapping[str, tuple[Entry, ...]]  # by archive; paths are relative to the prefix
    scripts: Mapping[str, str]
    base: str = ""  # the text of the built-in recipe that the recipe extends
    listings: Mapping[str, str] = {}  # the inventories as text, where that is at hand already

    @property
    def release(self) -> Release:
        return parse_release(self.pins.release)

    def with_pkgrel(self, pkgrel: int, reason: str = "") -> "Lock":
        if pkgrel == self.pins.pkgrel:
            reason = reason or self.pins.reason
        pins = self.pins.following(self.pins, pkgrel, reason)
        return structs.replace(self, pins=check_pins(pins))

    def with_separate_pkgrel(
        self, pkgbase: str, archives: Sequence[Pin], pkgrel: int, reason: str
    ) -> "Lock":
        release = self.pins.release
        history = _before(self.pins.changelog_of(pkgbase, archives), release, pkgrel)
        changelog = _headed(history, release, pkgrel, reason, archives)
        separate = self.pins.separate | {pkgbase: changelog}
        pins = structs.replace(self.pins, schema=SCHEMA, separate=separate)
        return structs.replace(self, pins=check_pins(pins))


class TornLockError(RocmpackError):
    """The lock's files do not belong together, as after an interrupted update or a bad merge."""


def noun_for(formats: Iterable[ArchiveFormat]) -> str:
    """What a message calls one of several archives."""
    distinct = set(formats)
    return distinct.pop() if len(distinct) == 1 else "archive"


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def check_pins(pins: Pins) -> Pins:
    """Refuse to write what could not be read back."""
    try:
        return msgspec.convert(msgspec.to_builtins(pins), Pins)
    except (msgspec.ValidationError, UnicodeError) as error:
        message = f"these {pins.noun}s cannot be pinned: {error}"
        raise RocmpackError(message, f"check that they are ROCm's {pins.noun}s") from error


def format_pins(pins: Pins) -> bytes:
    heading = b"# Written by rocmpack bump. Change the recipe, not this file.\n"
    return heading + msgspec.toml.encode(pins.document)


def format_lock(lock: Lock) -> dict[str, bytes]:
    """The lock's files by their path in its directory. The pins are last, to be written last."""
    files = {BASE: lock.base.encode()} if lock.base else {}
    for pin in lock.pins.archives:
        listing = lock.listings.get(pin.name) or format_inventory(lock.inventories[pin.name])
        files[f"files/{pin.stem}.tsv"] = listing.encode()
        if pin.script:
            files[f"scripts/{pin.stem}.txt"] = lock.scripts[pin.name].encode()
    return {**files, PINS: format_pins(lock.pins)}


def parse_pins(data: bytes, where: str) -> Pins:
    text = _text(data)
    if _CONFLICT.search(text):
        raise TornLockError(
            f"{where}/{PINS} has an unresolved merge conflict",
            f"take all of {where} from the side with the higher release and pkgrel "
            "(git checkout --ours or --theirs), then run rocmpack bump",
        )
    try:
        document = tomllib.loads(text)
        schema = document.get("schema")
        if isinstance(schema, int) and not 1 <= schema <= SCHEMA:
            message = f"{where}/{PINS} has schema {schema}; this rocmpack reads up to {SCHEMA}"
            raise RocmpackError(message, "upgrade rocmpack")
        source_keys = document.keys() & PinnedSource.__struct_encode_fields__
        main = {key: document.pop(key) for key in source_keys}
        return msgspec.convert(document | {"main": main}, Pins)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        hint = f"restore it from git, or delete {where} and run rocmpack bump to pin afresh"
        raise TornLockError(f"{where}/{PINS} is damaged: {error}", hint) from error


def parse_lock(files: Mapping[str, bytes], where: str) -> Lock:
    pins = parse_pins(files[PINS], where)
    hint = f"run rocmpack bump {pins.release} to write the lock again"
    texts = {}
    for name, digest in _digests(pins).items():
        if name not in files:
            raise TornLockError(f"{where}/{name} is missing", hint)
        if (text := _as_written(files[name], digest)) is None:
            message = f"{where}/{name} is not the file that {PINS} was written with"
            raise TornLockError(message, hint + _likely_cause(name, files[name]))
        texts[name] = text
    # Any other stray file is the user's, and does no harm.
    others = files.keys() - texts.keys()
    strays = [name for name in others if name.startswith("files/")]
    if strays:
        raise TornLockError(f"{where}/{min(strays)} belongs to no pinned {pins.noun}", hint)

    inventories, scripts = {}, {}
    for pin in pins.archives:
        try:
            inventories[pin.name] = parse_inventory(texts[f"files/{pin.stem}.tsv"])
        except DamagedError as error:
            raise TornLockError(f"{where}/files/{pin.stem}.tsv: {error.message}", hint) from error
        if pin.script:
            scripts[pin.name] = texts[f"scripts/{pin.stem}.txt"]
    return Lock(pins, inventories, scripts, texts.get(BASE, ""))


def vouches_for(pins: Pins, name: str, data: bytes) -> bool:
    """Whether this is what the pins were written with, as the lock's file `name`."""
    digest = _digests(pins).get(name)
    return digest is not None and _as_written(data, digest) is not None


def tidied(text: str) -> str:
    """A text as hooks and editors leave it: no trailing spaces, and one line end to close it."""
    lines = (line.rstrip(" \t\r") for line in text.rstrip(" \t\r\n").split("\n"))
    return "\n".join(lines) + "\n" if text.strip() else ""


def _digests(pins: Pins) -> dict[str, str]:
    digests = {BASE: pins.base} if pins.base else {}
    for pin in pins.archives:
        digests[f"files/{pin.stem}.tsv"] = pin.inventory
        if pin.script:
            digests[f"scripts/{pin.stem}.txt"] = pin.script
    return digests


def _as_written(data: bytes, digest: str) -> str | None:
    text = _text(data)
    if text_digest(text) != digest:
        text = tidied(text)
    return text if text_digest(text) == digest else None


def _likely_cause(name: str, data: bytes) -> str:
    if _CONFLICT.search(_text(data)):
        return "; it has an unresolved merge conflict"
    if name.startswith("scripts/"):  # the first release kept a script's trailing spaces
        return "; a hook may have stripped its trailing spaces, which a new lock does not have"
    return ""


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
