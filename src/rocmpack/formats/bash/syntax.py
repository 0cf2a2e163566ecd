"""Where bash's words and quotes end, and brace expansion, which works on the text alone."""

import re
from collections.abc import Iterator
from itertools import pairwise

MAX_WORDS = 10_000
_SPACE = " \t\n"
_CLOSERS = {'"': '"', "${": "}", "$(": ")"}
_QUOTED = re.compile(r"'[^']*' | \$'(?:\\.|[^'\\])*' | `(?:\\.|[^`\\])*`", re.VERBOSE | re.DOTALL)
_SEQUENCE = re.compile(r"(-?\d{1,9})\.\.(-?\d{1,9})")


class UnreadableError(Exception):
    """Bash that this reader does not follow. Its value is unknown."""


def unit_end(text: str, at: int, in_double_quotes: bool = False) -> int:
    """The end of the escape, quoted string, substitution or character that starts at `at`."""
    if text[at] == "\\":
        return at + 2
    quotes = "`" if in_double_quotes else ("`", "'", "$'")
    if text.startswith(quotes, at):
        if quoted := _QUOTED.match(text, at):
            return quoted.end()
        raise UnreadableError
    for opener, closer in _CLOSERS.items():
        if text.startswith(opener, at):
            return _nesting_end(closer, text, at + len(opener))
    return at + 1


def _nesting_end(closer: str, text: str, at: int) -> int:
    """The end of something that can hold other units."""
    depth = 0
    while at < len(text):
        if text[at] == closer and not depth:
            return at + 1
        if closer == ")" and text[at] == "(":
            depth += 1
        elif closer == ")" and text[at] == ")":
            depth -= 1
        at = unit_end(text, at, in_double_quotes=closer == '"')
    raise UnreadableError


def units(text: str) -> Iterator[tuple[int, str]]:
    at = 0
    while at < len(text):
        end = unit_end(text, at)
        yield at, text[at:end]
        at = end


def split_words(text: str) -> Iterator[str]:
    """The words between an array's brackets. Comments are left out."""
    text += "\n"
    at = 0
    while at < len(text):
        if text[at] in _SPACE or text.startswith("\\\n", at):
            at += 1
        elif text[at] == "#":
            at = text.index("\n", at)
        else:
            start = at
            while at < len(text) and text[at] not in _SPACE:
                at = unit_end(text, at)
            yield text[start:at]


def expand_braces(word: str) -> list[str]:
    done = []
    waiting = [word]
    while waiting:
        current = waiting.pop()
        if "{" in current and (alternatives := _expand_first_braces(current)):
            waiting += reversed(alternatives)
        else:
            done.append(current)
        if len(done) + len(waiting) > MAX_WORDS:
            raise UnreadableError
    return done


def _expand_first_braces(word: str) -> list[str]:
    marks = min(_brace_marks(word), default=None)
    if marks is None:
        return []
    parts = [word[start + 1 : end] for start, end in pairwise(marks)]
    if len(parts) == 1:
        parts = _sequence(parts[0])
    before = word[: marks[0]]
    after = word[marks[-1] + 1 :]
    return [before + part + after for part in parts]


def _brace_marks(word: str) -> Iterator[list[int]]:
    """For each pair of braces that expands: where they are, and the commas between them."""
    opened: list[list[int]] = []
    for at, unit in units(word):
        if unit == "{":
            opened.append([at])
        elif unit == "," and opened:
            opened[-1].append(at)
        elif unit == "}" and opened:
            marks = [*opened.pop(), at]
            has_comma = len(marks) > 2
            if has_comma or ".." in word[marks[0] : at]:
                yield marks


def _sequence(text: str) -> list[str]:
    found = _SEQUENCE.fullmatch(text)
    if not found:
        raise UnreadableError
    first, last = map(int, found.groups())
    if abs(first - last) > MAX_WORDS:
        raise UnreadableError
    is_padded = any(re.match(r"-?0\d", bound) for bound in found.groups())
    width = max(map(len, found.groups())) if is_padded else 0
    step = 1 if first <= last else -1
    numbers = range(first, last + step, step)
    return [str(number).zfill(width) for number in numbers]
