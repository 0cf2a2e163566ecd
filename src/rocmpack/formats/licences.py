"""Licence names recognised from their texts, since neither a deb nor a tarball states any."""

import re
from collections.abc import Iterable
from functools import cache

from msgspec import Struct

from rocmpack.data import load
from rocmpack.system import spdx
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import basename

MAX_LICENCE_TEXT = 1 << 20

_GAP = ".{0,600}?"
_HEADING = re.compile(r"\W*(?:the +)?([\w.+-]+) +licen[cs]e\b", re.IGNORECASE)
_IDENTIFIER = re.compile(r"SPDX-License-Identifier: *([\w.+() -]{1,200})")


class _Licence(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    phrases: tuple[str, ...]
    amends: str = ""


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    notices: tuple[str, ...]
    licences: tuple[_Licence, ...]


def licence_of_text(path: str, data: bytes) -> str:
    """An SPDX expression for all that the text grants. Nothing is guessed about an unknown one."""
    text = data.decode("utf-8-sig", errors="replace")
    if names := _quoted_in(text) or _named_in(text):
        return spdx.conjunction(names)
    is_notice = basename(path).lower().startswith(_table().notices)
    return "" if is_notice or not text.strip() else spdx.UNKNOWN


def licence_of_entries(entries: Iterable[Entry]) -> str:
    return spdx.conjunction([entry.licence for entry in entries if entry.licence])


def _quoted_in(text: str) -> list[str]:
    words = _words(text)
    found = []
    for licence in _table().licences:
        # A passage counts once, for the first licence in the table that has it.
        words, count = _pattern(licence.phrases).subn("", words)
        if count:
            found.append(licence)
    amended = {licence.amends for licence in found}
    return [licence.name for licence in found if licence.name not in amended]


def _named_in(text: str) -> list[str]:
    """A short file may only name its licence, in SPDX's way or in a heading."""
    names = [name.strip() for name in _IDENTIFIER.findall(text)]
    if heading := _HEADING.match(text):
        names.append(heading[1])
    return [name for name in dict.fromkeys(names) if spdx.is_expression(name)]


def _words(text: str) -> str:
    """The text without its case, punctuation and line breaks, which differ from copy to copy."""
    return " ".join(re.findall(r"[a-z0-9]+", text.lower())).replace("licence", "license")


@cache
def _pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    choices = (_GAP.join(map(_words, phrase.split("..."))) for phrase in phrases)
    return re.compile("|".join(rf"{choice}\b" for choice in choices))


@cache
def _table() -> _Table:
    return load("licence_texts", _Table)
