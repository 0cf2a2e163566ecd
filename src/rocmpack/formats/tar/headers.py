"""A tar archive's headers, in the ustar, GNU and pax forms, and the maps of its sparse files.

`tarfile` does not serve here. It takes a damaged header, or an archive cut between two members, for
the end. It reads an extended header of any size into memory, and it is several times slower.
"""

import struct
from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.formats.limits import past_limit
from rocmpack.formats.streams import CHUNK, Buffered, Part, Readable, chunks_of, read_exactly
from rocmpack.messages import DamagedError

BLOCK = 512
MAX_EXTENSION = 1 << 20
MAX_EXTENDED = 256 << 20  # all extended headers together, with a record counted as 64 bytes or more
MAX_PADDING = 16 << 20

_FIELDS = struct.Struct("100s8s16x12s12s8sc100s8s80x155s12x")
_POSIX_MAGIC = b"ustar\0"
_END = bytes(BLOCK)
_BLANK_CHECKSUM = sum(b" " * 8)
_BINARY_NUMBER = 0x80
_GNU_EXTENSIONS = {b"L": "path", b"K": "linkpath"}
_PAX = b"x"
_PAX_GLOBAL = b"g"  # such as the commit that `git archive` notes
_LEAST_RECORD_COST = 64

GNU_SPARSE = b"S"
_FIELD = 12
# GNU keeps the map's start in the header, and the rest in blocks of their own. A flag follows each.
_MAP_IN_HEADER = slice(386, 483)
_MAP_IN_BLOCK = slice(0, 505)
_REAL_SIZE = slice(483, 495)


class TarHeader(Struct, frozen=True):
    name: str
    flag: bytes  # the member's type
    mode: int
    size: int  # of the data that follows
    mtime: int
    target: str
    block: bytes
    extended: dict[str, str] = {}


def read_headers(stream: Readable) -> Iterator[TarHeader]:
    """Each member's header. The caller reads the member's data before it asks for the next."""
    extended: dict[str, str] = {}
    cost = 0
    block = stream.read(BLOCK)
    if block != _END and not is_header(block):
        raise DamagedError("it is not a tar archive" if len(block) == BLOCK else "it is cut short")
    while block != _END:
        header = _parse_block(block)
        if header.flag in (*_GNU_EXTENSIONS, _PAX, _PAX_GLOBAL):
            records = _read_extension(stream, header)
            cost += max(header.size, _LEAST_RECORD_COST * len(records), BLOCK // 2)
            if cost > MAX_EXTENDED:
                raise past_limit("its extended headers are", MAX_EXTENDED)
            if header.flag != _PAX_GLOBAL:
                extended.update(records)
        else:
            yield _with_extensions(header, extended) if extended else header
            extended = {}
        block = read_exactly(stream, BLOCK)
    _read_end(stream)


def is_header(block: bytes) -> bool:
    if len(block) != BLOCK:
        return False
    stated = block[148:156]
    nonzero = block.translate(None, b"\0")  # a fifth as many bytes to add up
    checksum = sum(nonzero) - sum(stated) + _BLANK_CHECKSUM
    return stated.strip(b" \0").lstrip(b"0") == b"%o" % checksum


def _field_number(field: bytes) -> int:
    """Octal, or GNU's binary form for what does not fit, such as a size of 8 GiB."""
    if field[0] == _BINARY_NUMBER:
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip(b" ")
    if digits.strip(b"01234567"):
        raise _malformed()
    return int(digits or b"0", 8)


def _decimal(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 20):
        raise _malformed()
    return int(text)


def _malformed() -> DamagedError:
    return DamagedError("one of its tar headers is damaged")


def _parse_block(block: bytes) -> TarHeader:
    if not is_header(block):
        raise _malformed()
    name, mode, size, mtime, _, flag, target, magic, directory = _FIELDS.unpack(block)
    path = _text(name)
    if magic.startswith(_POSIX_MAGIC) and directory[0]:
        path = f"{_text(directory)}/{path}"
    is_before_1970 = mtime[0] > _BINARY_NUMBER
    return TarHeader(
        name=path,
        flag=flag,
        mode=_field_number(mode) & 0o7777,
        size=_field_number(size),
        mtime=0 if is_before_1970 else _field_number(mtime),
        target=_text(target),
        block=block,
    )


def _read_extension(stream: Readable, header: TarHeader) -> list[tuple[str, str]]:
    if header.size > MAX_EXTENSION:
        raise past_limit("an extended header is", MAX_EXTENSION)
    data = read_exactly(stream, header.size)
    read_exactly(stream, -header.size % BLOCK)
    if header.flag in _GNU_EXTENSIONS:
        return [(_GNU_EXTENSIONS[header.flag], _text(data))]
    return list(_pax_records(data))


def _pax_records(data: bytes) -> Iterator[tuple[str, str]]:
    """Each is `LENGTH KEY=VALUE` and a line end, where the length is that of the whole record."""
    start = 0
    while start < len(data):
        length = data[start : start + 10].partition(b" ")[0]
        end = start + _decimal(_text(length))
        record = data[start + len(length) + 1 : end]
        key, equals, value = record.removesuffix(b"\n").partition(b"=")
        if end > len(data) or not equals or not record.endswith(b"\n"):
            raise _malformed()
        yield _text(key), value.decode(errors="surrogateescape")
        start = end


def _with_extensions(header: TarHeader, extended: dict[str, str]) -> TarHeader:
    return structs.replace(
        header,
        name=extended.get("GNU.sparse.name") or extended.get("path") or header.name,
        target=extended.get("linkpath") or header.target,
        size=_decimal(extended["size"]) if extended.get("size") else header.size,
        extended=extended,
    )


def _read_end(stream: Readable) -> None:
    """Only zeros may follow the end. Reading them all also has the codec check its trailer."""
    padding = stream.read(MAX_PADDING + 1)
    if padding.count(0) != len(padding):
        raise DamagedError("it has data after the mark that ends a tar archive")
    if len(padding) > MAX_PADDING:
        raise past_limit("the padding after its last member is", MAX_PADDING)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")


# Files that are stored without their holes, as `tar --sparse` and bsdtar write them


def expanded(header: TarHeader, stream: Readable, stored: Part) -> tuple[Readable, int]:
    """A file with any holes, and its size. `stored` is the member's part of `stream`."""
    if header.flag == GNU_SPARSE:
        numbers = _gnu_map(header, stream)
        size = _field_number(header.block[_REAL_SIZE])
    elif header.extended.get("GNU.sparse.major") == "1":
        numbers = _pax_map(stored)
        size = _decimal(header.extended.get("GNU.sparse.realsize", ""))
    elif any(key.startswith("GNU.sparse.") for key in header.extended):
        raise DamagedError("it has a sparse file in a form before 1.0, which rocmpack cannot read")
    else:
        return stored, header.size
    starts = numbers[0::2]
    lengths = numbers[1::2]
    runs = list(zip(starts, lengths, strict=True))
    if sum(lengths) != stored.left:
        raise _malformed()
    return Buffered(_filled(stored, runs, size)), size


def _gnu_map(header: TarHeader, stream: Readable) -> list[int]:
    table = bytearray(header.block[_MAP_IN_HEADER])
    while table.pop():
        if len(table) > MAX_EXTENSION:
            raise _malformed()
        table += read_exactly(stream, BLOCK)[_MAP_IN_BLOCK]
    numbers = []
    for start in range(0, len(table), _FIELD):
        field = bytes(table[start : start + _FIELD])
        if field[0]:
            numbers.append(_field_number(field))
    if len(numbers) % 2:
        raise _malformed()
    return numbers


def _pax_map(stored: Part) -> list[int]:
    """The member's data starts with lines: the count of runs, then each one's start and length."""
    lines = read_exactly(stored, BLOCK).decode("latin-1").split("\n")
    count = 2 * _decimal(lines[0])
    for _ in range(MAX_EXTENSION // BLOCK):
        if len(lines) > count + 1:
            return list(map(_decimal, lines[1 : count + 1]))
        unfinished = lines.pop()
        block = read_exactly(stored, BLOCK).decode("latin-1")
        lines += (unfinished + block).split("\n")
    raise _malformed()


def _filled(stored: Part, runs: list[tuple[int, int]], size: int) -> Iterator[bytes]:
    position = 0
    for start, length in runs:
        if start < position or start + length > size:
            raise _malformed()
        yield from _zeros(start - position)
        yield from chunks_of(Part(stored, length))
        position = start + length
    yield from _zeros(size - position)


def _zeros(size: int) -> Iterator[bytes]:
    for start in range(0, size, CHUNK):
        yield bytes(min(CHUNK, size - start))
