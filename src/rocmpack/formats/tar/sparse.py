"""Files that are stored without their holes, as `tar --sparse` and bsdtar write them."""

from collections.abc import Iterator

from rocmpack.formats.streams import CHUNK, Buffered, Part, Readable, chunks_of, read_exactly
from rocmpack.formats.tar.headers import (
    BLOCK,
    MAX_EXTENSION,
    TarHeader,
    decimal,
    field_number,
    malformed,
)
from rocmpack.messages import DamagedError

GNU_SPARSE = b"S"

_FIELD = 12
# GNU keeps the map's start in the header, and the rest in blocks of their own. A flag follows each.
_MAP_IN_HEADER = slice(386, 483)
_MAP_IN_BLOCK = slice(0, 505)
_REAL_SIZE = slice(483, 495)


def is_sparse(header: TarHeader) -> bool:
    return header.flag == GNU_SPARSE or any(
        key.startswith("GNU.sparse.") for key in header.extended
    )


def expanded(header: TarHeader, stream: Readable, stored: Part) -> tuple[Readable, int]:
    """The file with its holes, and its size. `stored` is the member's part of `stream`."""
    if header.flag == GNU_SPARSE:
        numbers = _gnu_map(header, stream)
        size = field_number(header.block[_REAL_SIZE])
    elif header.extended.get("GNU.sparse.major") == "1":
        numbers = _pax_map(stored)
        size = decimal(header.extended.get("GNU.sparse.realsize", ""))
    else:
        raise DamagedError("it has a sparse file in a form before 1.0, which rocmpack cannot read")
    runs = list(zip(numbers[0::2], numbers[1::2], strict=True))
    if sum(length for _, length in runs) != stored.left:
        raise malformed()
    return Buffered(_filled(stored, runs, size)), size


def _gnu_map(header: TarHeader, stream: Readable) -> list[int]:
    table = bytearray(header.block[_MAP_IN_HEADER])
    while table.pop():
        if len(table) > MAX_EXTENSION:
            raise malformed()
        table += read_exactly(stream, BLOCK)[_MAP_IN_BLOCK]
    fields = [bytes(table[start : start + _FIELD]) for start in range(0, len(table), _FIELD)]
    numbers = [field_number(field) for field in fields if field[0]]
    if len(numbers) % 2:
        raise malformed()
    return numbers


def _pax_map(stored: Part) -> list[int]:
    """The member's data starts with lines: the count of runs, then each one's start and length."""
    text = read_exactly(stored, BLOCK).decode("latin-1")
    count = 2 * decimal(text.partition("\n")[0])
    lines = text.count("\n")
    while lines <= count:
        if len(text) > MAX_EXTENSION:
            raise malformed()
        block = read_exactly(stored, BLOCK).decode("latin-1")
        lines += block.count("\n")
        text += block
    return [decimal(line) for line in text.split("\n")[1 : count + 1]]


def _filled(stored: Part, runs: list[tuple[int, int]], size: int) -> Iterator[bytes]:
    position = 0
    for start, length in runs:
        if start < position or start + length > size:
            raise malformed()
        yield from _zeros(start - position)
        yield from chunks_of(Part(stored, length))
        position = start + length
    yield from _zeros(size - position)


def _zeros(size: int) -> Iterator[bytes]:
    for start in range(0, size, CHUNK):
        yield bytes(min(CHUNK, size - start))
