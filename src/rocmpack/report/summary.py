"""A summary laid out for a screen, and as Markdown for a commit or a pull request."""

import re
from collections.abc import Callable, Sequence

from rocmpack.messages import printable
from rocmpack.report.changes import Changes
from rocmpack.report.rows import ARROW, Row, Sections, folded, sections, size_rows

WIDTH = 100
HEIGHT = 24
_LABEL_COLUMNS = 19
_LONGEST_NAME = 70  # in Markdown, where no line may be longer than WIDTH
_MARKDOWN_ROOM = 3  # times the lines that a row has on a screen

# Markdown, git and a forge all take this for plain words, unless it is a link.
_PLAIN = re.compile(r"[A-Za-z0-9]+([-+./= _][A-Za-z0-9]+|\+\+)*")
_LINK = re.compile(r"www\.|\bgh-\d", re.IGNORECASE)
# What would end a code span, and what a forge acts on in a commit's message even inside one.
_ACTIVE = re.compile(r"[^ -~]|[`#@<\[]|:(?=//)|(?<=\bgh)-(?=\d)", re.IGNORECASE)


class _Layout:
    """Lays rows out in lines, and remembers whether it had to shorten any."""

    def __init__(self, show: Callable[[str], str], room: int | None) -> None:
        self._show = show
        self._room = room
        self.has_shortened = False

    def lines(self, row: Row, start: str, indent: str) -> list[str]:
        longest = max(len(names) for names in row.parts.values())
        if self._room is None or row.lines is None:
            words = self._words(row, longest)
            return _wrapped(words, start, indent)
        most_lines = row.lines * self._room
        fewest = 1 if "" in row.parts else 0  # a count needs a word before it
        limit = min(longest, most_lines * WIDTH // 3)
        while True:
            words = self._words(row, limit)
            lines = _wrapped(words, start, indent)
            if len(lines) <= most_lines or limit == fewest:
                break
            limit -= 1
        if limit < longest:
            self.has_shortened = True
        return lines

    def _words(self, row: Row, limit: int) -> list[str]:
        """A row as the pieces between which a line may break, with so many names of each list."""
        words: list[str] = []
        for lead, names in row.parts.items():
            if not names:
                continue
            if words:
                words[-1] += ";"
            words += lead.split()
            words += self._list(names, limit)
        return words

    def _list(self, names: Sequence[str], limit: int) -> list[str]:
        if limit == 0:
            return [f"{len(names):,}"]
        words: list[str] = []
        for name in names[:limit]:
            if words:
                words[-1] += ","
            words += self._pieces(name)
        left_out = len(names) - limit
        if left_out > 0:
            words.append(f"and {left_out:,} more")
        return words

    def _pieces(self, name: str) -> list[str]:
        """Only a long pair is broken, after its arrow."""
        sides = [self._show(side) for side in name.split(ARROW)]
        text = ARROW.join(sides)
        if len(text) < _LONGEST_NAME:
            return [text]
        return re.split(r"(?<= ->) ", text)


def as_text(changes: Changes, verbose: bool = False, is_named: bool = False) -> str:
    told = sections(changes)
    layout = _Layout(printable, None if verbose else 1)
    lines = _screen(changes, told, layout)
    if len(lines) >= HEIGHT and not verbose:
        layout.has_shortened = True
        told = {heading: folded(rows) for heading, rows in told.items()}
        lines = _screen(changes, told, layout)
    title = _title(changes, is_named)
    return "\n".join([title, *lines, ""])


def _screen(changes: Changes, told: Sections, layout: _Layout) -> list[str]:
    indent = " " * _LABEL_COLUMNS
    lines = []
    for heading, rows in told.items():
        lines.append(heading)
        for row in rows:
            start = f"  {row.label}".ljust(_LABEL_COLUMNS)
            lines += layout.lines(row, start, indent)
    remarks = _remarks(changes, layout)  # before the sizes, which are no reason to look further
    for row in size_rows(changes):
        start = row.label.ljust(_LABEL_COLUMNS)
        lines += layout.lines(row, start, indent)
    return lines + remarks


def as_markdown(changes: Changes, verbose: bool = False, is_named: bool = False) -> str:
    """The first line is a commit's subject. git would drop a heading that starts with `#`."""
    layout = _Layout(_inert, None if verbose else _MARKDOWN_ROOM)
    lines = [_title(changes, is_named)]
    for heading, rows in sections(changes).items():
        lines.append(f"\n{heading}:\n")
        for row in rows:
            lines += layout.lines(row, f"- {row.label}: ", "  ")
    for row in size_rows(changes):
        lines.append("")
        lines += layout.lines(row, f"{row.label}: ", "")
    for remark in _remarks(changes, layout):
        lines.append(f"\n{remark}")
    return "\n".join(lines) + "\n"


def _title(changes: Changes, is_named: bool) -> str:
    old = printable(changes.version.old)
    new = changes.version.new
    name = f"{changes.recipe} " if is_named else ""
    if old != new:
        return f"Update {name}from {old} to {new}"
    if changes.packages_changed:
        return f"Changes in {name}{new}"
    return f"No changes in {name}{new}"


def _remarks(changes: Changes, layout: _Layout) -> list[str]:
    remarks = []
    if layout.has_shortened:
        remarks.append("For the whole lists, run rocmpack diff --verbose.")
    if changes.unchecked:
        unchecked = ", ".join(changes.unchecked)
        remarks.append(f"Not compared, since there is no record of the old ones: {unchecked}.")
    if changes.pkgrel_is_stale:
        advice = "Run rocmpack render --next-release."
        remarks.append(f"The packages changed and pkgrel did not. {advice}")
    return remarks


def _wrapped(words: Sequence[str], start: str, indent: str) -> list[str]:
    lines = []
    line = start + words[0]
    for word in words[1:]:
        longer = f"{line} {word}"
        if len(longer) <= WIDTH:
            line = longer
        else:
            lines.append(line)
            line = indent + word
    return [*lines, line]


def _inert(name: str) -> str:
    """A name from upstream, as text that formats, links, mentions and closes nothing."""
    is_plain = _PLAIN.fullmatch(name) and not _LINK.search(name)
    if is_plain and len(name) <= _LONGEST_NAME:
        return name
    escaped = _ACTIVE.sub(_escape, name)
    if len(escaped) > _LONGEST_NAME:
        escaped = "..." + escaped[3 - _LONGEST_NAME :]
    return f"`{escaped or ' '}`"


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code < 0x100:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}"
