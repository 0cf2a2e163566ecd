"""The disposable store of downloads and scans. A file under its digest is checked on every use."""

import fcntl
import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import IO

import msgspec
from msgspec import Struct, structs

from rocmpack.lock.inventory import format_inventory, parse_inventory
from rocmpack.lock.pins import FACTS, SCHEMA, Pin
from rocmpack.lock.scan import Scan
from rocmpack.messages import RocmpackError
from rocmpack.upstream.transport.connection import Stamp
from rocmpack.upstream.transport.download import Checksum

ARCHIVES = "rpms"  # debs and tarballs too
SECTIONS = (ARCHIVES, "scans", "metadata")
_IN_USE = "in-use.lock"


class Sighting(Struct, frozen=True):
    """What was last at a tarball's URL. It has no sha256 until its download is complete."""

    stamp: Stamp = Stamp()
    sha256: str = ""


def sighting_of(pin: Pin) -> Sighting:
    return Sighting(Stamp(pin.size, pin.modified, pin.etag), pin.sha256)


class Cache:
    """A run holds a shared lock on each digest that it uses, so that `prune` leaves those alone.

    The locks are on single bytes of one file, and end with `close` or with the process.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._in_use: IO[bytes] | None = None
        self._opening = Lock()

    def close(self) -> None:
        if self._in_use:
            self._in_use.close()
            self._in_use = None

    def path(self, section: str, digest: str) -> Path:
        return self.root / section / digest

    def has(self, sha256: str) -> bool:
        """Whether an archive is here, for as long as this run lasts."""
        self._hold(sha256)
        return self.path(ARCHIVES, sha256).is_file()

    def obtain(self, section: str, checksum: Checksum, download: Callable[[Path], object]) -> Path:
        """The file with this checksum. If it is missing or damaged, `download` completes it."""
        path = self.path(section, checksum.digest)
        self._hold(checksum.digest)
        if _is_whole(path, checksum):
            return path
        with self._downloading(path) as partial:
            if not _is_whole(path, checksum):  # another run may have got it meanwhile
                download(partial)
                partial.replace(path)  # no fsync: damage from a power cut is noticed like any other
        return path

    def under_sha256(self, path: Path, checksum: Checksum) -> Path:
        """Old repositories publish other digests, and pins are always sha256."""
        if checksum.algorithm == "sha256":
            return path
        with path.open("rb") as file:
            sha256 = Checksum("sha256", hashlib.file_digest(file, "sha256").hexdigest())
        return self.obtain(ARCHIVES, sha256, lambda partial: partial.hardlink_to(path))

    def first_download(self, url: str) -> AbstractContextManager[Path]:
        """The partial file of an archive whose checksum is not known, for one run at a time."""
        self._hold(_digest_of(url))
        return self._downloading(self.path(ARCHIVES, _digest_of(url)))

    def adopt(self, partial: Path, sha256: str) -> Path:
        self._hold(sha256)
        return partial.replace(self.path(ARCHIVES, sha256))

    def last_seen(self, url: str) -> Sighting:
        body = self._read_sealed("metadata", _digest_of(url))
        return msgspec.json.decode(body, type=Sighting) if body else Sighting()

    def remember(self, url: str, sighting: Sighting) -> None:
        self._write_sealed("metadata", _digest_of(url), msgspec.json.encode(sighting))

    def load_scan(self, sha256: str) -> Scan | None:
        body = self._read_sealed("scans", sha256)
        if not body:
            return None
        head, _, inventory = body.partition(b"\n")
        entries = sorted(parse_inventory(inventory.decode()), key=lambda entry: entry.path)
        return structs.replace(msgspec.json.decode(head, type=Scan), entries=tuple(entries))

    def save_scan(self, sha256: str, scan: Scan) -> None:
        head = msgspec.json.encode(structs.replace(scan, entries=()))
        inventory = format_inventory(scan.entries).encode()
        self._write_sealed("scans", sha256, head + b"\n" + inventory)

    def files(self, section: str) -> list[Path]:
        """Only what is named after a digest: the directory is the user's, and may hold more."""
        named = (self.root / section).glob("[0-9a-f]" * 32 + "*")
        return sorted(path for path in named if path.suffix != ".lock")

    def link_finder(self) -> Callable[[Path], bool]:
        """Tells a link to a cached archive."""
        known = set(map(_identity, self.files(ARCHIVES))) - {None}
        return lambda path: _identity(path) in known

    def prune(self, keep: Collection[str]) -> list[int]:
        """Remove what neither these digests nor a running job use. Gives each file's size."""
        sizes = []
        for path in chain.from_iterable(map(self.files, SECTIONS)):
            digest = path.name.partition(".")[0]
            if digest in keep:
                continue
            with self._writing(path), suppress(BlockingIOError, FileNotFoundError):
                self._lock(digest, fcntl.LOCK_EX | fcntl.LOCK_NB)
                size = path.stat().st_size
                path.unlink()
                sizes.append(size)
            self._lock(digest, fcntl.LOCK_UN)
        return sizes

    def _hold(self, digest: str) -> None:
        with suppress(OSError):  # a cache that cannot be written cannot be pruned either
            self._lock(digest, fcntl.LOCK_SH)

    def _lock(self, digest: str, operation: int) -> None:
        with self._opening:
            if self._in_use is None:
                self.root.mkdir(parents=True, exist_ok=True)
                self._in_use = (self.root / _IN_USE).open("a+b")
        fcntl.lockf(self._in_use, operation, 1, int(digest[:15], 16))

    def _read_sealed(self, section: str, digest: str) -> bytes:
        """Empty if the file is absent, damaged or of an older format."""
        try:
            seal, _, body = self.path(section, digest).read_bytes().partition(b"\n")
        except OSError:
            return b""
        return body if seal == _seal(digest, body) else b""

    def _write_sealed(self, section: str, digest: str, body: bytes) -> None:
        """It needs no lock and no rename, since the seal shows a part for what it is."""
        path = self.path(section, digest)
        with self._writing(path):
            path.write_bytes(_seal(digest, body) + b"\n" + body)

    @contextmanager
    def _downloading(self, path: Path) -> Iterator[Path]:
        partial = path.with_suffix(".partial")
        with self._writing(path), path.with_suffix(".lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield partial
            finally:
                if partial.exists() and not partial.stat().st_size:
                    partial.unlink()

    @contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            message = f"cannot write to the cache in {self.root}: {error.strerror}"
            hint = "free some space, or name a writable directory with --cache or ROCMPACK_CACHE"
            raise RocmpackError(message, hint) from error


def _is_whole(path: Path, checksum: Checksum) -> bool:
    return path.is_file() and checksum.matches(path)


def _identity(path: Path) -> tuple[int, int] | None:
    """A file's device and inode."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _digest_of(url: str) -> str:
    return hashlib.sha256(url.encode(errors="surrogateescape")).hexdigest()


def _seal(digest: str, body: bytes) -> bytes:
    heading = f"{SCHEMA}.{FACTS} {digest} ".encode()
    return hashlib.sha256(heading + body).hexdigest().encode()
