"""Bash's parameter expansion and word splitting, over values that may be partly unknown."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

from rocmpack.formats.bash.syntax import MAX_WORDS, UnreadableError, expand_braces, unit_end, units

UNKNOWN = "\0"  # stands for some text
SEVERAL = "\0\1"  # stands for any number of words
MAX_VALUE = 4096
_MAX_MATCHED = 512  # matching a pattern takes cubic time

Variables = Mapping[str, list[str]]

_NAME = re.compile(r"\$([A-Za-z_]\w*)")
_SPECIAL_PARAMETER = re.compile(r"\$[\d@*#?$!-]")
_PARAMETER = re.compile(
    r"(?P<length>#?)(?P<name>[A-Za-z_]\w*)(?:\[(?P<index>[@*]|-?\d+)\])?"
    r"(?:(?P<operator>:?[-=+]|##?|%%?|/[/#%]?|\^\^?$|,,?$|:)(?P<argument>.*))?",
    re.DOTALL,
)
_DEFAULTS = ("-", "=", "+", ":-", ":=", ":+")
_EXTENDED_PATTERN = re.compile(r"[?*+@!]\(|\[:")


class _Piece(Struct, frozen=True):
    """A part of a word."""

    values: list[str]  # more than one for "${array[@]}"
    is_quoted: bool
    is_expansion: bool = False

    @property
    def text(self) -> str:
        return " ".join(self.values)


def is_known(text: str) -> bool:
    return UNKNOWN not in text


def elided(text: str) -> str:
    return text.replace(SEVERAL, "...").replace(UNKNOWN, "...")


def expand_words(word: str, variables: Variables) -> list[str]:
    """What a word gives as an element of an array."""
    fields = []
    try:
        for alternative in expand_braces(word):
            fields += _fields(_pieces(alternative, variables))
    except (UnreadableError, RecursionError):
        return [SEVERAL]
    return fields


def expand_value(word: str, variables: Variables) -> str:
    """What a word gives on the right of an assignment."""
    try:
        value = _joined(word, variables).replace(SEVERAL, UNKNOWN)
    except (UnreadableError, RecursionError):
        return UNKNOWN
    return value if len(value) <= MAX_VALUE else UNKNOWN


def _joined(word: str, variables: Variables) -> str:
    return "".join(piece.text for piece in _pieces(word, variables))


def _fields(pieces: Iterable[_Piece]) -> list[str]:
    fields: list[str | None] = [None]  # None: nothing has started this field
    for piece in pieces:
        for position, part in enumerate(_parts(piece)):
            if position:
                fields.append(None)
            if part is not None:
                fields[-1] = (fields[-1] or "") + part
    words = [field for field in fields if field is not None]
    if len(words) > MAX_WORDS or any(len(word) > MAX_VALUE for word in words):
        raise UnreadableError
    return words


def _parts(piece: _Piece) -> Iterator[str | None]:
    """What a piece adds to successive fields. Only an unquoted expansion is split at spaces."""
    if piece.is_quoted or not piece.is_expansion:
        yield from piece.values
        return
    for value in piece.values:
        # Unknown text may have spaces in it.
        widened = value.replace(SEVERAL, UNKNOWN).replace(UNKNOWN, SEVERAL)
        for part in re.split(r"[ \t\n]+", widened):
            yield part or None


def _pieces(text: str, variables: Variables, is_quoted: bool = False) -> Iterator[_Piece]:
    at = 0
    while at < len(text):
        name = _NAME.match(text, at)
        end = name.end() if name else unit_end(text, at, is_quoted)
        unit = text[at:end]
        if name or unit.startswith("${"):
            inside = name[1] if name else unit[2:-1]
            values = _parameter(inside, variables)
            yield _Piece(values, is_quoted, is_expansion=True)
        elif unit.startswith(("$(", "`")) or _SPECIAL_PARAMETER.match(text, at):
            yield _Piece([UNKNOWN], is_quoted, is_expansion=True)
        elif unit.startswith('"') and unit != '""':
            yield from _pieces(unit[1:-1], variables, is_quoted=True)
        elif unit != "\\\n":
            yield _literal(unit, is_quoted)
        at = end


def _literal(unit: str, is_quoted: bool) -> _Piece:
    if unit.startswith("$'"):
        text = UNKNOWN if "\\" in unit else unit[2:-1]
    elif unit == '""' or (unit.startswith("'") and not is_quoted):
        text = unit[1:-1]
    elif unit.startswith("\\"):
        escaped = unit[1:]
        keeps_backslash = is_quoted and escaped not in '$`"\\'
        text = unit if keeps_backslash else escaped
    else:
        return _Piece([unit], is_quoted)
    return _Piece([text], is_quoted=True)


def _parameter(text: str, variables: Variables) -> list[str]:
    """The value of `${text}`."""
    found = _PARAMETER.fullmatch(text)
    if not found:
        return [SEVERAL if "[@]" in text else UNKNOWN]
    length, name, index, operator, argument = found.groups("")
    is_array = index in ("@", "*")
    # The environment may set what the script does not.
    unset = [] if operator in _DEFAULTS else [SEVERAL]
    stored = variables.get(name, unset)
    values = stored if is_array else _element(stored, int(index or 0))

    if length:
        size = len(values) if is_array else len("".join(values))
        is_told = all(map(is_known, stored))
        return [str(size) if is_told else UNKNOWN]
    if operator and not all(map(is_known, values)):
        return [SEVERAL if index == "@" else UNKNOWN]
    if operator in _DEFAULTS:
        values = _defaulted(values, operator, argument, variables)
    elif operator == ":" and is_array:
        values = values[_span(argument, len(values))]
    elif operator:
        values = [_transformed(value, operator, argument, variables) for value in values]
    return values if index == "@" else [" ".join(values)]


def _element(values: list[str], index: int) -> list[str]:
    if any(SEVERAL in value for value in values):
        return [UNKNOWN]
    try:
        return [values[index]]
    except IndexError:
        return []


def _defaulted(values: list[str], operator: str, argument: str, variables: Variables) -> list[str]:
    is_set = any(values) if operator.startswith(":") else bool(values)
    if operator.endswith("+"):
        return [_joined(argument, variables)] if is_set else []
    return values if is_set else [_joined(argument, variables)]


def _transformed(value: str, operator: str, argument: str, variables: Variables) -> str:
    if operator == ":":
        return value[_span(argument, len(value))]
    if operator[0] in "^,":
        return _with_case(value, operator)
    replacement = ""
    if operator.startswith("/"):
        slash = _dividing_slash(argument, operator)
        replacement = _joined(argument[slash + 1 :], variables)
        argument = argument[:slash]
    pattern = _pattern(argument, variables)
    is_plain = is_known(pattern) and not _EXTENDED_PATTERN.search(pattern)
    if not is_plain or "&" in replacement or len(value) > _MAX_MATCHED:
        return UNKNOWN
    if operator in ("/", "//"):
        return _replaced_inside(value, operator, pattern, replacement)
    return _replaced_at_an_end(value, operator, pattern, replacement)


def _with_case(value: str, operator: str) -> str:
    """`^` and `,` change the first letter, and `^^` and `,,` all."""
    changed = value.upper() if operator[0] == "^" else value.lower()
    if len(operator) == 2:
        return changed
    return changed[:1] + value[1:]


def _span(argument: str, size: int) -> slice:
    """`${name:offset:length}`, where either number counts from the end if it is negative."""
    found = re.fullmatch(r" *(-?\d*) *(?:: *(-?\d+))?", argument)
    if not found:
        raise UnreadableError
    start = int(found[1] or 0)
    if start < 0:
        start += size
    if start < 0:
        return slice(0)
    length = int(found[2] or size)
    end = start + length if length >= 0 else length
    return slice(start, end)


def _replaced_at_an_end(value: str, operator: str, pattern: str, replacement: str) -> str:
    results = []
    for cut in range(len(value) + 1):
        head = value[:cut]
        tail = value[cut:]
        if "#" in operator and fnmatchcase(head, pattern):
            results.append(replacement + tail)
        elif "%" in operator and fnmatchcase(tail, pattern):
            results.append(head + replacement)
    choose = max if operator in ("#", "%") else min  # these two cut as little as they can
    return choose(results, key=len, default=value)


def _replaced_inside(value: str, operator: str, pattern: str, replacement: str) -> str:
    if not pattern:
        return value
    for start in range(len(value) or 1):
        if not fnmatchcase(value[start:], pattern + "*"):
            continue
        end = len(value)
        while not fnmatchcase(value[start:end], pattern):  # the longest match counts
            end -= 1
        rest = value[end:]
        if rest and operator == "//":
            rest = _replaced_inside(rest, operator, pattern, replacement)
        return value[:start] + replacement + rest
    return value


def _dividing_slash(argument: str, operator: str) -> int:
    for at, unit in units(argument):
        starts_the_pattern = at == 0 and operator == "//"
        if unit == "/" and not starts_the_pattern:
            return at
    return len(argument)


def _pattern(word: str, variables: Variables) -> str:
    """A pattern in the form that fnmatch takes."""
    pattern = ""
    for piece in _pieces(word, variables):
        pattern += glob.escape(piece.text) if piece.is_quoted else piece.text
    return pattern.replace("[^", "[!")
