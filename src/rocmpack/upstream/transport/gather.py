"""Getting many archives into the cache and scanning them, all at once and largest first."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import Struct

from rocmpack.lock.pins import Pin, Pins
from rocmpack.lock.scan import Scan
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.tree.paths import basename
from rocmpack.upstream.indexes.repository import MAX_ARCHIVE
from rocmpack.upstream.transport.cache import ARCHIVES, Cache, Sighting
from rocmpack.upstream.transport.connection import MidUpdateError, NotFoundError, Stamp
from rocmpack.upstream.transport.download import Checksum, Transport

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


class Download(Struct, frozen=True):
    url: str
    checksum: Checksum | None  # None for a tarball that is not pinned yet
    size: int
    stamp: Stamp = Stamp()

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

    def store_metadata(self, checksum: Checksum, download: Callable[[Path], None]) -> Path:
        return self.cache.obtain("metadata", checksum, download)

    def pinned(self, pins: Pins, chosen: Iterable[Pin]) -> dict[str, Path]:
        """The cached file of each archive, by name."""
        wanted = {}
        for pin in chosen:
            checksum = Checksum("sha256", pin.sha256)
            wanted[pin.name] = Download(f"{pins.url}/{pin.location}", checksum, pin.size)
        try:
            paths = self._for_each(list(wanted.values()), self._obtain)
        except MidUpdateError as error:
            command = f"rocmpack bump {pins.release}"
            hint = f"AMD may have replaced the file: {command} tells what changed"
            raise RocmpackError(error.message, hint) from error
        return dict(zip(wanted, paths, strict=True))

    def scanned(
        self, wanted: Sequence[Download], verify: Callable[[Path, str], None]
    ) -> list[Scanned]:
        """`verify` sees each archive, with its file name, before anything else reads it."""

        def job(download: Download) -> Scanned:
            try:
                if download.checksum is None:
                    return self._first_download(download)
                path = self._obtain(download)
                verify(path, download.filename)
                return Scanned(path, self._scan(path, download.filename))
            except DamagedError as error:
                raise error.of(download.filename) from error

        return self._for_each(wanted, job)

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

    def _obtain(self, download: Download) -> Path:
        checksum = download.checksum
        assert checksum

        def complete(partial: Path) -> None:
            size = download.size or MAX_ARCHIVE
            try:
                self.transport.download(download.url, partial, checksum, size, tick)
            except NotFoundError as error:
                raise MidUpdateError(error.message) from error

        tick = self._ticker(download.filename, "downloading", download.size)
        return self.cache.under_sha256(self.cache.obtain(ARCHIVES, checksum, complete), checksum)

    def _scan(self, path: Path, filename: str) -> Scan:
        if scan := self.cache.load_scan(path.name):
            return scan
        from rocmpack.formats.archive import scan_archive

        scan = scan_archive(path, filename, self._ticker(filename, "scanning", path.stat().st_size))
        self.cache.save_scan(path.name, scan)
        return scan

    def _first_download(self, download: Download) -> Scanned:
        from rocmpack.upstream.transport.first_download import FirstDownload

        url, stamp = download.url, download.stamp
        place = self.transport.locate(url)
        with self.cache.first_download(place) as partial:
            earlier = self.last_seen(url)
            if self.is_unchanged(url, stamp, earlier) and self.cache.has(earlier.sha256):
                path = self._obtain(Download(url, Checksum("sha256", earlier.sha256), stamp.size))
                return Scanned(path, self._scan(path, download.filename))
            if not stamp.confirms(earlier.stamp):
                partial.unlink(missing_ok=True)  # it may be the start of another file
            self.cache.remember(place, Sighting(stamp))
            tick = self._ticker(download.filename, "downloading", download.size)
            job = FirstDownload(url, stamp, partial, self.transport, tick)
            sha256, scan = job.run()
            path = self.cache.adopt(partial, sha256)
            self.cache.save_scan(sha256, scan)
            self.cache.remember(place, Sighting(job.stamp, sha256))
        return Scanned(path, scan)

    def _ticker(self, name: str, activity: str, total: int) -> Callable[[int], None]:
        def tick(done: int) -> None:
            if self._stopped.is_set():
                raise CancelledError
            self.observer.progress(name, activity, done, total)

        return tick

    def _is_cached(self, download: Download) -> bool:
        return download.checksum is not None and self.cache.has(download.checksum.digest)

    def _for_each(self, wanted: Sequence[Download], job: Callable[[Download], T]) -> list[T]:
        def run(download: Download) -> T:
            result = job(download)
            self.observer.finished(download.filename)
            return result

        absent = [download.filename for download in wanted if not self._is_cached(download)]
        self.observer.expect(absent)
        pool = ThreadPoolExecutor(min(max(os.cpu_count() or 1, 3), MAX_WORKERS))
        largest_first = sorted(wanted, key=lambda download: -download.size)
        futures = {download: pool.submit(run, download) for download in largest_first}
        try:
            done, _ = wait(futures.values(), return_when=FIRST_EXCEPTION)
            for future in filter(done.__contains__, futures.values()):
                future.result()
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return [futures[download].result() for download in wanted]
