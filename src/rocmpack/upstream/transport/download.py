"""Getting whole files over a connection that fails: retries, resumed downloads and checksums."""

import hashlib
import io
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

from rocmpack.formats.codec import Decompressed
from rocmpack.formats.streams import CHUNK, chunks_of
from rocmpack.messages import DamagedError, RocmpackError, human_size
from rocmpack.tree.paths import basename
from rocmpack.upstream.transport.connection import (
    CHECK_URL,
    MismatchError,
    NotFoundError,
    PassingError,
    Reply,
    Stamp,
    connect,
)

T = TypeVar("T")

ATTEMPTS = 4
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
MAX_SMALL_FILE = 4 << 20  # an index of metadata, a directory listing or a key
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


class Patience:
    """Counts one file's failures. A try that got further than any before starts a new count."""

    def __init__(self, place: str, attempts: int, log: Callable[[str], None]) -> None:
        self._place = place
        self._attempts = attempts
        self._log = log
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


class Transport:
    def __init__(
        self, mirror: str, timeout: float, log: Callable[[str], None] = lambda _: None
    ) -> None:
        self.connection = connect(mirror, timeout, log)
        self._log = log

    def locate(self, url: str) -> str:
        return self.connection.locate(url)

    def patience_for(self, url: str) -> Patience:
        # A directory gets a second try because a stale partial file costs one.
        attempts = ATTEMPTS if self.connection.is_remote else 2
        return Patience(self.locate(url), attempts, self._log)

    def read(self, url: str, parse: Callable[[bytes], T]) -> T:
        """Fetch a small file. A reply that `parse` calls damaged is fetched again."""

        def attempt() -> T:
            try:
                with self.connection.open(url) as reply:
                    data = _small_body(reply)
                if len(data) > MAX_SMALL_FILE:
                    limit = human_size(MAX_SMALL_FILE)
                    message = f"{self.locate(url)} is past the limit of {limit}"
                    raise RocmpackError(message, CHECK_URL)
                return parse(data)
            except DamagedError as error:
                raise PassingError(error.message, _CHECK_PROXY) from error

        return self._retried(url, attempt)

    def stamp_of(self, url: str) -> Stamp:
        return self._retried(url, lambda: self.connection.stamp_of(url))

    def list_directory(self, url: str) -> list[str]:
        if self.connection.is_remote:
            return self.read(url + "/", listed_names)
        if not os.path.isdir(self.locate(url)):
            raise NotFoundError(f"{self.locate(url)} does not exist", CHECK_URL)
        return os.listdir(self.locate(url))

    def download(
        self, url: str, partial: Path, checksum: Checksum, size: int, tick: Callable[[int], None]
    ) -> None:
        """Complete `partial`. `size` is the most to accept; `tick` hears how much has come."""

        def attempt() -> None:
            have = size_on_disk(partial)
            if have >= size > 0 and checksum.matches(partial):
                return
            with self.connection.open(url, have if have < size else 0) as reply:
                _receive(reply, partial, size, tick)
            _judge(reply, partial, checksum, size)

        self._retried(url, attempt, lambda: size_on_disk(partial))

    def _retried(
        self, url: str, attempt: Callable[[], T], position: Callable[[], int] = lambda: 0
    ) -> T:
        patience = self.patience_for(url)
        while True:
            try:
                return attempt()
            except PassingError as error:
                patience.bear(error, position())


def size_on_disk(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def refuse_web_page(start: bytes) -> None:
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise PassingError("the server sent a web page instead", _CHECK_PROXY)


def _small_body(reply: Reply) -> bytes:
    data = _joined(reply.chunks, MAX_SMALL_FILE)
    if reply.is_encoded and data.startswith(b"\x1f\x8b") and len(data) <= MAX_SMALL_FILE:
        return Decompressed(io.BytesIO(data), "gzip").read(MAX_SMALL_FILE + 1)
    return data


def _joined(chunks: Iterable[bytes], limit: int) -> bytes:
    """Stops once it is past the limit."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > limit:
            break
    return bytes(data)


def _receive(reply: Reply, partial: Path, size: int, tick: Callable[[int], None]) -> None:
    limit = size + size // 100 + CHUNK  # room for an encoding, or to see a login page as such
    try:
        with partial.open("ab" if reply.start else "wb") as file:
            for chunk in reply.chunks:
                file.write(chunk)
                tick(file.tell())
                if file.tell() > limit:
                    partial.unlink()
                    raise MismatchError(f"it is larger than the expected {size:,} bytes")
    except BaseException:
        if reply.is_encoded:  # ranges count the bytes before encoding
            partial.unlink(missing_ok=True)
        raise


def _judge(reply: Reply, partial: Path, checksum: Checksum, size: int) -> None:
    """Some servers only label a file as encoded, so the bytes as sent are tried first."""
    if checksum.matches(partial):
        return
    if reply.is_encoded:
        _decode_in_place(partial, size)
        if checksum.matches(partial):
            return
    try:
        with partial.open("rb") as file:
            refuse_web_page(file.read(256))
    except PassingError:
        partial.unlink()
        raise
    mismatch = f"does not match its published {checksum.algorithm}"
    has_no_length = not reply.stamp.size and not reply.is_encoded
    if has_no_length and size_on_disk(partial) < size:  # a dropped link then looks like the end
        raise MismatchError(f"it is cut short and {mismatch}")
    partial.unlink()
    raise MismatchError(f"it {mismatch}")


def _decode_in_place(partial: Path, size: int) -> None:
    decoded = partial.with_suffix(".decoded")
    with suppress(DamagedError):
        with partial.open("rb") as source, decoded.open("wb") as file:
            for chunk in chunks_of(Decompressed(source, "gzip")):
                file.write(chunk)
                if file.tell() > size:
                    break
        decoded.replace(partial)
    decoded.unlink(missing_ok=True)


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
