"""Requests over HTTP, and what their answers mean."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from email.utils import formatdate, mktime_tz, parsedate_tz
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from rocmpack.formats.streams import CHUNK
from rocmpack.messages import RocmpackError
from rocmpack.upstream.transport.connection import (
    CHECK_URL,
    Connection,
    NotFoundError,
    PassingError,
    Reply,
    Stamp,
    plausible_time,
)

_ABSENT = (403, 404, 410)  # a bucket that may not be listed answers 403 for what it lacks
_BUSY = (408, 429, 502, 503, 504)
_UNDERSTOOD = (200, 404, 410, *_BUSY)  # answers that do not blame the form of the request


class Server(Connection):
    """AMD's hosts, or the `mirror` that stands in for them. `login` is as written in a URL."""

    is_remote = True

    def __init__(self, mirror: str, login: str, timeout: float, log: Callable[[str], None]) -> None:
        user, _, password = login.partition(":")
        self._login = (_unquoted(user), _unquoted(password)) if login else None
        self._mirror = mirror.rstrip("/")
        self._timeout = timeout
        self._log = log
        self._threads = threading.local()
        self._settings: dict[tuple[str, ...], Any] = {}  # each host's proxies and certificates

    def locate(self, url: str) -> str:
        return self._mirror + urlsplit(url).path if self._mirror else url

    def stamp_of(self, url: str) -> Stamp:
        with self._request("HEAD", url, {}) as response:
            if response.status_code in _UNDERSTOOD:
                return _reply_of(response, self.locate(url)).stamp
        return super().stamp_of(url)  # some servers know no HEAD

    @contextmanager
    def open(self, url: str, start: int, expected: Stamp) -> Iterator[Reply]:
        place = self.locate(url)
        if start:
            headers = {"Range": f"bytes={start}-", "If-Range": _validator(expected)}
            with self._request("GET", url, headers) as response:
                if _answers_range(response, start):
                    yield _reply_of(response, place, start)
                    return
        with self._request("GET", url, {}) as response:
            yield _reply_of(response, place)

    @contextmanager
    def _request(
        self, method: str, url: str, headers: Mapping[str, str | None]
    ) -> Iterator[requests.Response]:
        place = self.locate(url)
        self._log(f"{method.lower()} {place}")
        headers = {"Accept-Encoding": "identity", **headers}
        try:
            with self._send(requests.Request(method, place, headers, auth=self._login)) as response:
                yield response
        except (requests.Timeout, urllib3.exceptions.TimeoutError) as error:
            raise PassingError(f"it timed out after {self._timeout:g} s without data") from error
        except urllib3.exceptions.HTTPError as error:
            raise PassingError("the reply was cut short") from error
        except requests.RequestException as error:
            # The whole text is long, and may hold a proxy's password.
            found = re.search(r"\[(?:Errno -?\d+|SSL: \w+)\] ([^'\"(]+)", str(error))
            reason = found[1].strip() if found else type(error).__name__
            raise PassingError(f"the request failed ({reason})") from error

    def _send(self, request: requests.Request) -> requests.Response:
        if not hasattr(self._threads, "session"):
            self._threads.session = requests.Session()
        session: requests.Session = self._threads.session
        host = urlsplit(request.url)[:2]
        try:
            if host not in self._settings:  # requests would search the environment on every call
                settings = session.merge_environment_settings(request.url, {}, True, None, None)
                self._settings[host] = settings
            prepared = session.prepare_request(request)
            return session.send(prepared, timeout=self._timeout, **self._settings[host])
        except ValueError as error:
            cause = "its address, a redirect or the proxy's address is malformed"
            raise RocmpackError(f"cannot get {request.url}: {cause}", CHECK_URL) from error


def _validator(stamp: Stamp) -> str | None:
    """For If-Range, which takes no weak ETag."""
    if stamp.etag and not stamp.etag.startswith("W/"):
        return stamp.etag
    return formatdate(stamp.modified, usegmt=True) if stamp.modified else None


def _answers_range(response: requests.Response, start: int) -> bool:
    """False if it is the Range that the server failed on, as some do with 400, 416 or 501."""
    if response.status_code == 206:
        extent = response.headers.get("Content-Range", "")
        return extent.startswith(f"bytes {start}-") and not _is_encoded(response)
    return response.status_code in _UNDERSTOOD


def _reply_of(response: requests.Response, place: str, asked_start: int = 0) -> Reply:
    status = response.status_code
    answer = f"the server answered {status}"
    if status in _ABSENT:
        raise NotFoundError(f"cannot get {place}: {answer}", CHECK_URL)
    if status in _BUSY or status >= 500:
        wait = _number(response.headers.get("Retry-After", ""))
        raise PassingError(answer, "try again later", wait)
    start = asked_start if status == 206 else 0
    if status != 200 and not start:
        raise RocmpackError(f"cannot get {place}: {answer}", CHECK_URL)
    # read1 hands over what has come, so none of it is lost when the link drops.
    chunks = iter(partial(response.raw.read1, CHUNK, decode_content=False), b"")
    return Reply(chunks, _stamp_in(response, start), start, _is_encoded(response))


def _stamp_in(response: requests.Response, start: int) -> Stamp:
    headers = response.headers
    if _is_encoded(response):
        size = 0
    elif start:
        size = _number(headers["Content-Range"].partition("/")[2])
    else:
        size = _number(headers.get("Content-Length", ""))
    modified = _seconds(headers.get("Last-Modified", ""))
    etag = headers.get("ETag", "")
    return Stamp(size, modified, etag if re.fullmatch(r"[!-~]{1,200}", etag) else "")


def _seconds(text: str) -> int:
    date = parsedate_tz(text)
    if date is None or not 1970 <= date[0] <= 2100:
        return 0
    return plausible_time(mktime_tz(date))


def _unquoted(text: str) -> bytes:
    return os.fsencode(unquote(text))


def _is_encoded(response: requests.Response) -> bool:
    return "gzip" in response.headers.get("Content-Encoding", "").lower()


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0
