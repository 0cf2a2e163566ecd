"""Getting whole files over a connection that fails: retries, resumed downloads and checksums."""

import hashlib
import io
import re
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, NamedTuple, TypeVar
from urllib.parse import unquote

from rocmpack.formats.codec import Decompressed, codec_of
from rocmpack.formats.streams import Buffered, chunks_of
from rocmpack.messages import DamagedError, human_size
from rocmpack.tree.paths import basename
from rocmpack.upstream.transport.connection import (
    Connection,
    Directory,
    MismatchError,
    PassingError,
    Reply,
    Stamp,
    split_login,
)

T = TypeVar("T")

ATTEMPTS = 4
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
MAX_SMALL_FILE = 4 << 20  # an index of metadata, a directory listing or a key
MAX_ARCHIVE = 64 << 30
_HEAD = 512  # enough to tell what a reply is
_CHECK_PROXY = "check the URL, and whether a proxy asks for a login"

_LINK = re.compile(r"""href\s*=\s*["']?([^"'\s>?#]+)""", re.IGNORECASE)
_ARRAY_ITEM = re.compile(r'"name"\s*:\s*"([^"]+)"')
_LOGIN = re.compile(r"""type\s*=\s*["']?password""", re.IGNORECASE)


class Checksum(NamedTuple):
    algorithm: str
    digest: str

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            return hashlib.file_digest(file, self.algorithm).hexdigest() == self.digest

    def check(self, stream: Buffered) -> None:
        refuse_web_page(stream)
        running = hashlib.new(self.algorithm)
        for chunk in chunks_of(stream):
            running.update(chunk)
        if running.hexdigest() != self.digest:
            raise MismatchError(f"it does not match its published {self.algorithm}")


class Transport:
    """`mirror` is a base URL or a directory that stands in for the scheme and host of every URL."""

    def __init__(self, mirror: str, timeout: float, log: Callable[[str], None]) -> None:
        self.connection = _connect(mirror, timeout, log)
        self.locate = self.connection.locate
        self.log = log

    def read(self, url: str, parse: Callable[[bytes], T]) -> T:
        """Fetch a small file. A reply that `parse` calls damaged is fetched again."""

        def judge(stream: Buffered) -> T:
            try:
                return parse(stream.read(MAX_SMALL_FILE + 1))
            except DamagedError as error:
                raise PassingError(error.message, _CHECK_PROXY) from error

        return Download(self, url, limit=MAX_SMALL_FILE).run(io.BytesIO(), judge)

    def stamp_of(self, url: str) -> Stamp:
        patience = _Patience(self, url)
        while True:
            try:
                return self.connection.stamp_of(url)
            except PassingError as error:
                patience.bear(error)

    def list_directory(self, url: str) -> list[str]:
        if isinstance(self.connection, Directory):
            return self.connection.names_in(url)
        return self.read(url + "/", listed_names)


class _Patience:
    """Counts one file's failures. A try that got further than any before starts a new count."""

    def __init__(self, transport: Transport, url: str) -> None:
        self._place = transport.locate(url)
        # A directory gets a second try because a stale partial file costs one.
        self._attempts = ATTEMPTS if transport.connection.is_remote else 2
        self._log = transport.log
        self._failures = 0
        self._furthest = 0

    def bear(self, error: PassingError, position: int = 0) -> None:
        """Pause before the next try, or give up."""
        if position > self._furthest:
            self._furthest = position
            self._failures = 0
        self._failures += 1
        if self._failures >= self._attempts:
            raise error.lasting(self._place) from error
        self._log(f"{self._place}: {error.cause}; trying again")
        pause = FIRST_PAUSE * 2 ** (self._failures - 1)
        time.sleep(min(max(pause, error.wait), LONGEST_PAUSE))


class _ChangedError(MismatchError):
    """What has come so far is not the start of the file that the server has now."""

    def __init__(self) -> None:
        super().__init__("it changed while it was downloaded")


class Download:
    """One file on its way. `stamp` is what is known of it, and `tick` hears how much has come.

    `shows_splice` says that the judge would notice parts of two files, as a checksum does.
    """

    def __init__(
        self,
        transport: Transport,
        url: str,
        *,
        limit: int,
        stamp: Stamp | None = None,
        shows_splice: bool = False,
        tick: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.stamp = stamp or Stamp()
        self._connection = transport.connection
        self._patience = _Patience(transport, url)
        self._url = url
        self._limit = limit
        self._shows_splice = shows_splice
        self._tick = tick

    def into(self, partial: Path, judge: Callable[[Buffered], T]) -> T:
        with partial.open("a+b") as file:
            return self.run(file, judge)

    def run(self, partial: IO[bytes], judge: Callable[[Buffered], T]) -> T:
        """Complete `partial`, while `judge` reads it from the start. What it rejects comes anew."""
        # Damage may be the network's doing, or an earlier run's. If it comes again, it is not.
        may_be_damaged = self._connection.is_remote or partial.seek(0, io.SEEK_END) > 0
        while True:
            try:
                with closing(self._whole_file(partial)) as chunks:
                    return judge(Buffered(chunks))
            except PassingError as error:
                partial.truncate(0)
                self._patience.bear(error)
            except DamagedError:
                partial.truncate(0)
                if not may_be_damaged:
                    raise
                may_be_damaged = False

    def _whole_file(self, partial: IO[bytes]) -> Generator[bytes, None, None]:
        """The judge does not notice a link that drops, so it never reads a byte twice."""
        partial.seek(0)
        for chunk in chunks_of(partial):
            self._tick(partial.tell())
            yield chunk
        while not 0 < self.stamp.size == partial.tell():
            try:
                yield from self._rest(partial)
                return
            except _ChangedError:
                raise
            except PassingError as error:
                self._patience.bear(error, partial.seek(0, io.SEEK_END))

    def _rest(self, partial: IO[bytes]) -> Iterator[bytes]:
        may_resume = self._shows_splice or self.stamp.etag or self.stamp.modified
        start = partial.tell() if may_resume else 0
        with self._connection.open(self._url, start, self.stamp) as reply:
            self._refuse_size(reply.stamp.size)
            if reply.stamp.contradicts(self.stamp):
                self.stamp = reply.stamp
                if reply.start:
                    raise _ChangedError
            partial.seek(reply.start)
            for chunk in self._decoded(reply):
                if unseen := self._append(partial, chunk):
                    yield unseen
        if partial.tell() < self.stamp.size:  # with no length, a dropped link looks like the end
            raise MismatchError("it is cut short")
        if partial.read(1):
            raise _ChangedError

    def _append(self, partial: IO[bytes], chunk: bytes) -> bytes:
        """The part of a chunk that is new. A server may send what has come already once more."""
        known = partial.read(len(chunk))
        if not chunk.startswith(known):
            raise _ChangedError
        unseen = chunk[len(known) :]
        self._refuse_size(partial.tell() + len(unseen))
        partial.write(unseen)
        partial.flush()
        self._tick(partial.tell())
        return unseen

    def _refuse_size(self, size: int) -> None:
        if size > self._limit:
            raise MismatchError(f"it is larger than the {human_size(self._limit)} that it may have")

    def _decoded(self, reply: Reply) -> Iterator[bytes]:
        """Some servers only label a file as encoded, and others compress a .gz a second time."""
        if not reply.is_encoded:
            return reply.chunks
        stream = Buffered(reply.chunks)
        with suppress(zlib.error):
            inner = zlib.decompressobj(wbits=31).decompress(stream.peek(_HEAD), 8)
            if codec_of(inner) or not self._url.endswith("gz"):
                return chunks_of(Decompressed(stream, "gzip"))
        return chunks_of(stream)


def _connect(mirror: str, timeout: float, log: Callable[[str], None]) -> Connection:
    directory = unquote(mirror.removeprefix("file://")) if mirror.startswith("file://") else mirror
    if directory and Path(directory).is_dir():
        return Directory(directory, log)
    base, login = split_login(mirror)
    from rocmpack.upstream.transport.web import Server

    return Server(base, login, timeout, log)


def refuse_web_page(stream: Buffered) -> None:
    if stream.peek(_HEAD).lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise PassingError("the server sent a web page instead", _CHECK_PROXY)


def listed_names(data: bytes) -> list[str]:
    page = data.decode(errors="replace")
    found = _LINK.findall(page) + _ARRAY_ITEM.findall(page)
    if _LOGIN.search(page) or not (found or "<ul" in page):
        raise DamagedError("the reply is not a directory listing")
    if _is_cut_short(page.lower()):
        raise DamagedError("the directory listing is cut short")
    return [basename(unquote(name).rstrip("/")) for name in found]


def _is_cut_short(page: str) -> bool:
    """The newest names come last, so a page must close the outermost element that it opens."""
    for element in ("html", "body", "script", "table", "pre", "ul"):
        if f"<{element}" in page:
            return f"</{element}" not in page and "</body" not in page
    return page.rfind("<") > page.rfind(">")
