"""Debian's control format, in which a deb describes itself and apt lists a repository."""

import re
from collections.abc import Iterable, Iterator

from rocmpack.messages import DamagedError, printable

_FIELD_NAME = re.compile(r"[!-9;-~]+")


def parse_stanzas(lines: Iterable[str]) -> Iterator[dict[str, str]]:
    """Each stanza's fields, by their names in lower case. A value keeps its line breaks."""
    fields: dict[str, list[str]] = {}
    value: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip(" \t\r\n"):
            yield from _finished(fields)
            fields = {}
        elif line[0] in " \t" and fields:
            value.append(line.strip())
        elif not line.startswith("#"):
            name, colon, first = line.partition(":")
            if not colon or not _FIELD_NAME.fullmatch(name):
                raise DamagedError(f"line {number} of its control data is not a field")
            if name.lower() in fields:
                raise DamagedError(f"line {number} of its control data repeats {name[:40]}")
            value = fields[name.lower()] = [first.strip()]
    yield from _finished(fields)


def names_in(field: str) -> tuple[str, ...]:
    """A field such as Depends in an rpm's words: `a`, `a=VERSION` if exact, or `(a or b)`."""
    relations = []
    for relation in filter(str.strip, field.split(",")):
        choices = [_name_in(choice) for choice in relation.split("|")]
        either = " or ".join(choices)
        relations.append(f"({either})" if len(choices) > 1 else either)
    return tuple(map(printable, relations))


def _name_in(choice: str) -> str:
    unspaced = "".join(choice.split())
    qualified, _, limit = unspaced.partition("(")
    name = qualified.partition(":")[0]
    if limit.startswith("="):
        name += limit.partition(")")[0]
    return name


def _finished(fields: dict[str, list[str]]) -> Iterator[dict[str, str]]:
    if fields:
        yield {name: "\n".join(lines) for name, lines in fields.items()}
