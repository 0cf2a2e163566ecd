"""Getting many archives into the cache and scanning them, all at once and largest first."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from rocmpack.formats.streams import CHUNK, Buffered, chunks_of, made_ahead
from rocmpack.lock.pins import Pin, Pins
from rocmpack.lock.scan import Scan
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.tree.paths import basename
from rocmpack.upstream.transport.cache import ARCHIVES, Cache, Sighting
from rocmpack.upstream.transport.connection import MidUpdateError, NotFoundError, Stamp
from rocmpack.upstream.transport.download import (
    MAX_ARCHIVE,
    Checksum,
    Download,
    Transport,
    refuse_web_page,
)

T = TypeVar("T")
MAX_WORKERS = 8  # bounds both memory and the load on AMD's server


class Observer:
    """Hears how a job is going. Its methods are called from several threads."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def expect(self, names: Sequence[str]) -> None:
        """These archives are not in the cache, and will be downloaded."""

    def progress(self, name: str, activity: str, done: int, total: int) -> None:
        """An archive is being downloaded or scanned."""

    def finished(self, name: str) -> None:
        """No more progress will come for this archive."""


class Wanted(Struct, frozen=True):
    """A file to get. Its stamp has at least the size, if that is known."""

    url: str
    checksum: Checksum | None  # None for a tarball that is not pinned yet
    stamp: Stamp

    @property
    def filename(self) -> str:
        return basename(self.url)


class Scanned(NamedTuple):
    path: Path  # in the cache, named after its sha256
    scan: Scan


class Gatherer:
    def __init__(self, cache: Cache, transport: Transport, observer: Observer) -> None:
        self.cache = cache
        self.transport = transport
        self.observer = observer
        self._stopped = threading.Event()

    def metadata(self, wanted: Wanted, limit: int) -> Path:
        return self._obtain("metadata", wanted, limit, lambda _: None)

    def pinned(self, pins: Pins, chosen: Iterable[Pin]) -> dict[str, Path]:
        """The cached file of each archive, by name."""
        wanted = {}
        for pin in chosen:
            checksum = Checksum("sha256", pin.sha256)
            wanted[pin.name] = Wanted(pins.url_of(pin), checksum, Stamp(pin.size))
        try:
            paths = self._for_each(list(wanted.values()), self._archive)
        except MidUpdateError as error:
            hint = (
                f"AMD may have replaced the file: rocmpack bump {pins.release} tells what changed"
            )
            raise RocmpackError(error.message, hint) from error
        return dict(zip(wanted, paths, strict=True))

    def scanned(
        self, files: Sequence[Wanted], verify: Callable[[Path, str], None]
    ) -> list[Scanned]:
        """`verify` sees each archive, with its file name, before anything else reads it."""

        def job(wanted: Wanted) -> Scanned:
            try:
                if wanted.checksum is None:
                    return self._first_download(wanted)
                path = self._archive(wanted)
                verify(path, wanted.filename)
                return self._scan(path, wanted.filename)
            except DamagedError as error:
                raise error.of(wanted.filename) from error

        return self._for_each(files, job)

    def is_unchanged(self, url: str, now: Stamp, earlier: Sighting) -> bool:
        """Whether a tarball is as it was, as far as can be told without downloading it."""
        if not earlier.sha256:
            return False
        if self.transport.connection.is_remote:
            return now.confirms(earlier.stamp)
        is_same_size = now.size == earlier.stamp.size
        place = Path(self.transport.locate(url))
        return is_same_size and Checksum("sha256", earlier.sha256).matches(place)

    def last_seen(self, url: str) -> Sighting:
        return self.cache.last_seen(self.transport.locate(url))

    def _archive(self, wanted: Wanted) -> Path:
        assert wanted.checksum
        tick = self._ticker(wanted.filename, "downloading", wanted.stamp.size)
        try:
            path = self._obtain(ARCHIVES, wanted, MAX_ARCHIVE, tick)
        except NotFoundError as error:
            raise MidUpdateError(error.message) from error
        return self.cache.under_sha256(path, wanted.checksum)

    def _obtain(
        self, section: str, wanted: Wanted, limit: int, tick: Callable[[int], None]
    ) -> Path:
        url, checksum, stamp = wanted.url, wanted.checksum, wanted.stamp
        assert checksum
        if stamp.size:
            limit = stamp.size + CHUNK  # room to see a login page as such
        job = Download(self.transport, url, limit=limit, stamp=stamp, shows_splice=True, tick=tick)
        return self.cache.obtain(section, checksum, lambda path: job.into(path, checksum.check))

    def _scan(self, path: Path, filename: str) -> Scanned:
        scan = self.cache.load_scan(path.name)
        if scan is None:
            from rocmpack.formats.archive import scan_archive

            tick = self._ticker(filename, "scanning", path.stat().st_size)
            scan = scan_archive(path, filename, tick)
            self.cache.save_scan(path.name, scan)
        return Scanned(path, scan)

    def _first_download(self, wanted: Wanted) -> Scanned:
        url, stamp = wanted.url, wanted.stamp
        place = self.transport.locate(url)
        with self.cache.first_download(place) as partial:
            earlier = self.cache.last_seen(place)
            if self.is_unchanged(url, stamp, earlier) and self.cache.has(earlier.sha256):
                path = self._archive(Wanted(url, Checksum("sha256", earlier.sha256), stamp))
                return self._scan(path, wanted.filename)
            if not stamp.confirms(earlier.stamp):
                partial.unlink(missing_ok=True)  # it may be the start of another file
            self.cache.remember(place, Sighting(stamp))
            job = Download(
                self.transport,
                url,
                limit=MAX_ARCHIVE,
                stamp=stamp,
                shows_splice=not url.endswith(".tar"),  # a compressor has a checksum of its own
                tick=self._ticker(wanted.filename, "downloading", stamp.size),
            )
            sha256, scan = job.into(partial, lambda stream: _hash_and_scan(stream, wanted.filename))
            path = self.cache.adopt(partial, sha256)
            self.cache.save_scan(sha256, scan)
            stamp = structs.replace(job.stamp, size=path.stat().st_size)
            self.cache.remember(place, Sighting(stamp, sha256))
        return Scanned(path, scan)

    def _ticker(self, name: str, activity: str, total: int) -> Callable[[int], None]:
        def tick(done: int) -> None:
            if self._stopped.is_set():
                raise CancelledError
            self.observer.progress(name, activity, done, total)

        return tick

    def _is_cached(self, wanted: Wanted) -> bool:
        return wanted.checksum is not None and self.cache.has(wanted.checksum.digest)

    def _for_each(self, files: Sequence[Wanted], job: Callable[[Wanted], T]) -> list[T]:
        def run(wanted: Wanted) -> T:
            result = job(wanted)
            self.observer.finished(wanted.filename)
            return result

        self.observer.expect([wanted.filename for wanted in files if not self._is_cached(wanted)])
        pool = ThreadPoolExecutor(min(max(os.cpu_count() or 1, 3), MAX_WORKERS))
        largest_first = sorted(files, key=lambda wanted: -wanted.stamp.size)
        futures = {wanted: pool.submit(run, wanted) for wanted in largest_first}
        try:
            for future in as_completed(futures.values()):
                future.result()
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return [futures[wanted].result() for wanted in files]


def _hash_and_scan(stream: Buffered, filename: str) -> tuple[str, Scan]:
    """One thread downloads and hashes, another inflates, and this one scans."""
    from rocmpack.formats.tarball import scan_tarball

    refuse_web_page(stream)
    sha256 = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks_of(stream):
            sha256.update(chunk)
            yield chunk

    with made_ahead(hashed()) as chunks:
        scan = scan_tarball(Buffered(chunks), filename)
    return sha256.hexdigest(), scan
