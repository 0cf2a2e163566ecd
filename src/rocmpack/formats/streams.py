"""Bytes that can only be read forwards: buffered, cut to a length, or made ahead in a thread."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from msgspec import Struct

from rocmpack.messages import DamagedError
from rocmpack.tree.entry import Entry

CHUNK = 1 << 20
_CHUNKS_AHEAD = 8


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Buffered:
    """Chunks of any size, read in pieces of any other. A read is short only at the end."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = b""
        self._used = 0

    def read(self, size: int, /) -> bytes:
        start = self._used
        if start + size <= len(self._chunk):
            self._used += size
            return self._chunk[start : self._used]
        parts = [memoryview(self._chunk)[start:]]
        missing = size - len(parts[0])
        self._used = len(self._chunk)
        while missing and (chunk := next(self._chunks, b"")):
            parts.append(memoryview(chunk)[:missing])
            self._chunk, self._used = chunk, len(parts[-1])
            missing -= self._used
        return b"".join(parts)

    def peek(self, size: int) -> bytes:
        data = self.read(size)
        self._chunk = data + self._chunk[self._used :]
        self._used = 0
        return data


class Part:
    """The next `size` bytes of a stream, all of which must be there."""

    def __init__(self, stream: Readable, size: int) -> None:
        self._stream = stream
        self.left = size

    def read(self, size: int, /) -> bytes:
        data = read_exactly(self._stream, min(size, self.left))
        self.left -= len(data)
        return data

    def skip_rest(self) -> None:
        while self.left:
            self.read(CHUNK)


class Ticking(Struct, frozen=True):
    """A stream that calls `tick` before each read, which may report progress or cancel."""

    stream: Readable
    tick: Callable[[], None]

    def read(self, size: int, /) -> bytes:
        self.tick()
        return self.stream.read(size)


def read_exactly(stream: Readable, size: int) -> bytes:
    data = stream.read(size)
    if len(data) != size:
        raise DamagedError("it is cut short")
    return data


def chunks_of(stream: Readable, size: int = CHUNK) -> Iterator[bytes]:
    while chunk := stream.read(size):
        yield chunk


@contextmanager
def made_ahead(chunks: Iterator[bytes]) -> Iterator[Iterator[bytes]]:
    """The same chunks and errors, from a thread that keeps a few ahead of the reader."""
    from concurrent.futures import ThreadPoolExecutor

    def in_order() -> Iterator[bytes]:
        ask = partial(thread.submit, next, chunks, b"")
        coming = deque(ask() for _ in range(_CHUNKS_AHEAD))
        while chunk := coming.popleft().result():
            coming.append(ask())
            yield chunk

    # Once a block of this size has been freed, glibc keeps that much for reuse. Otherwise it hands
    # each chunk's pages back to the kernel, which costs a sixth of a scan's time.
    bytes(_CHUNKS_AHEAD * CHUNK)
    thread = ThreadPoolExecutor(1)
    try:
        yield in_order()
    finally:
        thread.shutdown(cancel_futures=True)


class Content(Part):
    """The bytes of one file, which may stand at several paths. They are hashed as they are read."""

    def __init__(self, stream: Readable, entries: list[Entry], algorithm: str | None) -> None:
        super().__init__(stream, entries[0].size)
        self.entries = entries
        self._hash = hashlib.new(algorithm) if algorithm else None

    def read(self, size: int, /) -> bytes:
        data = super().read(size)
        if self._hash:
            self._hash.update(data)
        return data

    def digest(self) -> str:
        """Read the rest, and give the digest of it all. Empty if no algorithm was asked for."""
        self.skip_rest()
        return self._hash.hexdigest() if self._hash else ""
