"""Downloading a tarball that has no checksum yet. It is hashed and scanned while it comes."""

import hashlib
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from msgspec import structs

from rocmpack.formats.codec import Decompressed, codec_of
from rocmpack.formats.streams import Buffered, chunks_of, made_ahead
from rocmpack.formats.tarball import scan_tarball
from rocmpack.lock.scan import Scan
from rocmpack.messages import DamagedError
from rocmpack.tree.paths import basename
from rocmpack.upstream.indexes.repository import MAX_ARCHIVE
from rocmpack.upstream.transport.connection import MismatchError, PassingError, Reply, Stamp
from rocmpack.upstream.transport.download import Transport, refuse_web_page, size_on_disk

_HEAD = 512  # enough to tell what a reply is


class _CannotResumeError(Exception):
    """The file has changed since its start was fetched, or the server sends only whole files."""


class FirstDownload:
    """`partial` may hold the start of the file that `stamp` describes."""

    def __init__(
        self,
        url: str,
        stamp: Stamp,
        partial: Path,
        transport: Transport,
        tick: Callable[[int], None],
    ) -> None:
        self.stamp = stamp
        self._url = url
        self._partial = partial
        self._connection = transport.connection
        self._patience = transport.patience_for(url)
        self._tick = tick

    def run(self) -> tuple[str, Scan]:
        """Complete the partial file, and give its sha256 and its scan."""
        # Damage may be the network's doing, or an earlier run's. If it comes again, it is not.
        may_retry = self._connection.is_remote or self._partial.exists()
        while True:
            try:
                return self._one_pass()
            except _CannotResumeError:
                self._partial.unlink()
            except DamagedError:
                self._partial.unlink(missing_ok=True)
                if not may_retry:
                    raise
                may_retry = False

    def _one_pass(self) -> tuple[str, Scan]:
        """One thread downloads and hashes, another inflates, and this one scans."""
        sha256 = hashlib.sha256()

        def hashed(chunks: Iterator[bytes]) -> Iterator[bytes]:
            for chunk in chunks_of(Buffered(chunks)):
                sha256.update(chunk)
                yield chunk

        with closing(self._whole_file()) as arriving, made_ahead(hashed(arriving)) as chunks:
            scan = scan_tarball(Buffered(chunks), basename(self._url))
        self.stamp = structs.replace(self.stamp, size=size_on_disk(self._partial))
        return sha256.hexdigest(), scan

    def _whole_file(self) -> Generator[bytes, None, None]:
        with suppress(FileNotFoundError), self._partial.open("rb") as file:
            for chunk in chunks_of(file):
                self._tick(file.tell())
                yield chunk
        while not 0 < self.stamp.size == size_on_disk(self._partial):
            try:
                yield from self._rest()
                return
            except PassingError as error:
                self._patience.bear(error, size_on_disk(self._partial))

    def _rest(self) -> Iterator[bytes]:
        have = size_on_disk(self._partial)
        has_validator = self.stamp.etag or self.stamp.modified
        if have and not has_validator and self._url.endswith(".tar"):
            raise _CannotResumeError  # no compressor's checksum would show a splice of two files
        with self._connection.open(self._url, have, self.stamp) as reply:
            has_changed = reply.stamp.contradicts(self.stamp)
            if have and (has_changed or not reply.start):
                raise _CannotResumeError
            chunks = reply.chunks if have else self._from_start(reply)
            if has_changed:
                self.stamp = reply.stamp
            yield from self._written(chunks)
        if size_on_disk(self._partial) < self.stamp.size:
            raise PassingError("the reply was cut short")

    def _from_start(self, reply: Reply) -> Iterator[bytes]:
        if reply.stamp.size > MAX_ARCHIVE:
            raise MismatchError(f"it is past the limit of {MAX_ARCHIVE >> 30} GiB")
        head = b""
        for chunk in reply.chunks:
            head += chunk
            if len(head) >= _HEAD:
                break
        refuse_web_page(head[:_HEAD])
        chunks = chain([head], reply.chunks)
        if reply.is_encoded and self._is_really_encoded(head):
            return chunks_of(Decompressed(Buffered(chunks), "gzip"))
        return chunks

    def _is_really_encoded(self, head: bytes) -> bool:
        """Some servers call a .tar.gz encoded, and others compress it a second time."""
        try:
            inner = zlib.decompressobj(wbits=31).decompress(head, 8)
        except zlib.error:
            return False
        return bool(codec_of(inner)) or self._url.endswith(".tar")

    def _written(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        limit = self.stamp.size or MAX_ARCHIVE
        with self._partial.open("ab") as file:
            for chunk in chunks:
                if file.tell() + len(chunk) > limit:
                    raise DamagedError(f"it is larger than the expected {limit:,} bytes")
                file.write(chunk)
                self._tick(file.tell())
                yield chunk
