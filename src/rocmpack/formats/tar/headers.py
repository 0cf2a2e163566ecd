"""A tar archive's headers, in the ustar, GNU and pax forms.

`tarfile` does not serve here. It takes a damaged header, or an archive cut between two members, for
the end. It reads an extended header of any size into memory, and it is several times slower.
"""

import struct
from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.formats.limits import past_limit
from rocmpack.formats.streams import Readable, read_exactly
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


class TarHeader(Struct, frozen=True):
    name: str
    flag: bytes  # the member's type
    mode: int
    size: int  # of the data that follows
    mtime: int
    target: str
    block: bytes
    extended: dict[str, str]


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


def skip_padding(stream: Readable, size: int) -> None:
    if padding := -size % BLOCK:
        read_exactly(stream, padding)


def field_number(field: bytes) -> int:
    """Octal, or GNU's binary form for what does not fit, such as a size of 8 GiB."""
    if field[0] == _BINARY_NUMBER:
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip(b" ")
    if digits.strip(b"01234567"):
        raise malformed()
    return int(digits or b"0", 8)


def decimal(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 20):
        raise malformed()
    return int(text)


def malformed() -> DamagedError:
    return DamagedError("one of its tar headers is damaged")


def _parse_block(block: bytes) -> TarHeader:
    if not is_header(block):
        raise malformed()
    name, mode, size, mtime, _, flag, target, magic, directory = _FIELDS.unpack(block)
    path = _text(name)
    if magic.startswith(_POSIX_MAGIC) and directory[0]:
        path = f"{_text(directory)}/{path}"
    is_before_1970 = mtime[0] > _BINARY_NUMBER
    return TarHeader(
        name=path,
        flag=flag,
        mode=field_number(mode) & 0o7777,
        size=field_number(size),
        mtime=0 if is_before_1970 else field_number(mtime),
        target=_text(target),
        block=block,
        extended={},
    )


def _read_extension(stream: Readable, header: TarHeader) -> list[tuple[str, str]]:
    if header.size > MAX_EXTENSION:
        raise past_limit("an extended header is", MAX_EXTENSION)
    data = read_exactly(stream, header.size)
    skip_padding(stream, header.size)
    if header.flag in _GNU_EXTENSIONS:
        return [(_GNU_EXTENSIONS[header.flag], _text(data))]
    return list(_pax_records(data))


def _pax_records(data: bytes) -> Iterator[tuple[str, str]]:
    """Each is `LENGTH KEY=VALUE` and a line end, where the length is that of the whole record."""
    start = 0
    while start < len(data):
        length = data[start : start + 10].partition(b" ")[0]
        end = start + decimal(_decoded(length))
        record = data[start + len(length) + 1 : end]
        key, equals, value = record.removesuffix(b"\n").partition(b"=")
        if end > len(data) or not equals or not record.endswith(b"\n"):
            raise malformed()
        yield _decoded(key), _decoded(value)
        start = end


def _with_extensions(header: TarHeader, extended: dict[str, str]) -> TarHeader:
    return structs.replace(
        header,
        name=extended.get("GNU.sparse.name") or extended.get("path") or header.name,
        target=extended.get("linkpath") or header.target,
        size=decimal(extended["size"]) if extended.get("size") else header.size,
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
    return _decoded(field.partition(b"\0")[0])


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
