"""One request for a file, from a server or from a directory, and the ways in which it fails."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from rocmpack.formats.limits import LATEST_TIME
from rocmpack.formats.streams import chunks_of
from rocmpack.messages import RocmpackError

CHECK_URL = "check the source's URL in the recipe, and the mirror if one is set"
MID_UPDATE = "AMD's repository may be mid-update: try again later"
_CHECK_NETWORK = "check the network and any proxy, then try again"
_CREDENTIALS = re.compile(r"(?P<scheme>\w+://)(?P<login>[^/]*)@(?P<rest>.*)", re.DOTALL)


class NotFoundError(RocmpackError):
    pass


class MidUpdateError(RocmpackError):
    """A file is absent, or is not what an index or a pin says."""

    def __init__(self, message: str) -> None:
        super().__init__(message, MID_UPDATE)


class PassingError(Exception):
    """A failure that may not happen again. `wait` is the pause that the server asked for."""

    def __init__(self, cause: str, hint: str = _CHECK_NETWORK, wait: int = 0) -> None:
        self.cause = cause
        self.hint = hint
        self.wait = wait

    def lasting(self, place: str) -> RocmpackError:
        return RocmpackError(f"cannot get {place}: {self.cause}", self.hint)


class MismatchError(PassingError):
    def lasting(self, place: str) -> RocmpackError:
        return MidUpdateError(f"cannot get {place}: {self.cause}")


class Stamp(Struct, frozen=True):
    """What a server tells of a file without sending it. What it does not tell is left empty."""

    size: int = 0
    modified: int = 0
    etag: str = ""

    def contradicts(self, other: "Stamp") -> bool:
        if self.size and other.size and self.size != other.size:
            return True
        if self.etag and other.etag:
            return self.etag != other.etag
        return bool(self.modified and other.modified) and self.modified != other.modified

    def confirms(self, other: "Stamp") -> bool:
        """Whether both are of the same bytes. An equal size alone proves nothing."""
        is_comparable = (self.etag and other.etag) or (self.modified and other.modified)
        return bool(is_comparable) and not self.contradicts(other)


class Reply(Struct, frozen=True):
    chunks: Iterator[bytes]  # as sent, with any Content-Encoding still on
    stamp: Stamp
    start: int = 0
    is_encoded: bool = False


class Connection(ABC):
    is_remote: bool

    @abstractmethod
    def locate(self, url: str) -> str:
        """Where a URL is really fetched from. It is safe to show."""

    @abstractmethod
    def open(self, url: str, start: int, expected: Stamp) -> AbstractContextManager[Reply]:
        """The file from `start` if it is the one expected and that can be done; else all of it."""

    def stamp_of(self, url: str) -> Stamp:
        with self.open(url, 0, Stamp()) as reply:  # the body is left unread
            return reply.stamp


class Directory(Connection):
    """A mirror on disk."""

    is_remote = False

    def __init__(self, root: str, log: Callable[[str], None]) -> None:
        self._root = root.rstrip("/")
        self._log = log

    def locate(self, url: str) -> str:
        return self._root + unquote(urlsplit(url).path)

    def names_in(self, url: str) -> list[str]:
        path = self.locate(url)
        if not os.path.isdir(path):
            raise NotFoundError(f"{path} does not exist", CHECK_URL)
        return os.listdir(path)

    @contextmanager
    def open(self, url: str, start: int, expected: Stamp) -> Iterator[Reply]:
        path = self.locate(url)
        self._log(f"get {path}")
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            raise NotFoundError(f"{path} does not exist or cannot be read", CHECK_URL)
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            stamp = Stamp(status.st_size, plausible_time(int(status.st_mtime)))
            yield Reply(chunks_of(file), stamp)


def split_login(mirror: str) -> tuple[str, str]:
    """A mirror's URL and the login in it. They are kept apart, so no message can show the login."""
    found = _CREDENTIALS.fullmatch(mirror)
    base = found["scheme"] + found["rest"] if found else mirror
    if base and not _is_base_url(base):
        shown = re.sub(r"^(\w+://)?.*@", r"\1***@", mirror, flags=re.DOTALL).partition("?")[0]
        raise RocmpackError(
            f"the mirror {shown} is neither a directory nor a URL",
            "set --mirror or ROCMPACK_MIRROR to a directory or to an http:// or https:// address",
        )
    return base, found["login"] if found else ""


def plausible_time(seconds: int) -> int:
    return seconds if 0 < seconds <= LATEST_TIME else 0


def _is_base_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    # An @ that is still here ends a password with a slash in it.
    return has_host and parts.scheme in ("http", "https") and not re.search(r"[?#@]", text)
