"""What a summary says, losses first: as text, as Markdown and as JSON."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from rocmpack.messages import human_size, printable
from rocmpack.report.changes import Changes, Delta, Pair
from rocmpack.system.officials import arch
from rocmpack.system.relations import Version

ARROW = " -> "
_OTHER_KEYS = ("description", "replaces", "obsoletes", "groups", "backup", "script", "scripts")
WIDTH = 100
HEIGHT = 24
_LABEL_COLUMNS = 19
_LONGEST_NAME = 70  # in Markdown, where no line may be longer than WIDTH
_MARKDOWN_ROOM = 3  # times the lines that a row has on a screen
_STALE_PKGREL = "The packages changed and pkgrel did not. Run rocmpack render --next-release."
_SHORTENED = "For the whole lists, run rocmpack diff --verbose."

# Markdown, git and a forge all take this for plain words, unless it is a link.
_PLAIN = re.compile(r"[A-Za-z0-9]+([-+./= _][A-Za-z0-9]+|\+\+)*")
_LINK = re.compile(r"www\.|\bgh-\d", re.IGNORECASE)
# What would end a code span, and what a forge acts on in a commit's message even inside one.
_ACTIVE = re.compile(r"[^ -~]|[`#@<\[]|:(?=//)|(?<=\bgh)-(?=\d)", re.IGNORECASE)


class Row(Struct, frozen=True):
    label: str
    parts: Mapping[str, Sequence[str]]  # lists of names, each after a word such as "added"
    lines: int | None = 1  # how much of a screen it may take; None for all that it needs
    is_minor: bool = False  # only counted where the screen is full


def sections(changes: Changes) -> dict[str, list[Row]]:
    """By heading. A row or a section with nothing to say is left out."""
    told = {}
    for heading, rows_of in (("Lost", _losses), ("To review", _for_review), ("Gained", _gains)):
        if said := [row for row in rows_of(changes) if any(row.parts.values())]:
            told[heading] = said
    return told


def folded(rows: list[Row]) -> list[Row]:
    """The same, with the minor rows as one row of counts."""
    minor = [row for row in rows if row.is_minor]
    if len(minor) < 2:
        return rows
    counts = [f"{row.label} ({sum(map(len, row.parts.values())):,})" for row in minor]
    return [*(row for row in rows if not row.is_minor), Row("also", {"": counts}, lines=None)]


def _losses(changes: Changes) -> list[Row]:
    return [
        Row("GPUs lost", {"": changes.gpus.removed}, lines=None),
        Row("packages gone", {"": changes.packages.removed}, lines=2),
        Row("provides gone", {"": _virtual_first(changes.provides.removed)}, lines=2),
        Row("sonames gone", {"": changes.sonames.removed}),
        Row("sonames changed", {"": _pairs(changes.changed_sonames)}),
        Row("libraries moved", {"": _pairs(changes.moved_libraries)}, lines=2),
        Row("programs gone", {"": changes.programs.removed}),
        Row("files gone", {"": changes.lost_files}),
        Row("out of runtime", {"": changes.left_runtime}),
        Row("kernels lost", {"": _kernels(changes, "removed")}),
    ]


def _for_review(changes: Changes) -> list[Row]:
    moves = {f"to {package}:": paths for package, paths in changes.moved.items()}
    return [
        Row("licences", _verbs(changes.package_licences)),
        Row("licence texts", _verbs(changes.licence_texts)),
        Row("scripts", _verbs(changes.scripts)),
        Row("dependencies", _dependencies(changes)),
        Row("system sonames", _verbs(changes.required_sonames), is_minor=True),
        Row("conflicts", _verbs(changes.conflicts)),
        Row("other metadata", {"changed": list(_other_metadata(changes))}, is_minor=True),
        _archives(changes),
        Row("files", {"changed": changes.files.changed, "added": changes.files.added}),
        Row("moved", moves, is_minor=True),
        Row("builds", _builds(changes), lines=2),
    ]


def _gains(changes: Changes) -> list[Row]:
    return [
        Row("packages new", {"": changes.packages.added}),
        Row("GPUs gained", {"": changes.gpus.added}, lines=None),
        Row("provides new", {"": _virtual_first(changes.provides.added)}, is_minor=True),
        Row("sonames new", {"": changes.sonames.added}, is_minor=True),
        Row("programs new", {"": changes.programs.added}, is_minor=True),
        Row("kernels gained", {"": _kernels(changes, "added")}, is_minor=True),
    ]


def _verbs(change: Delta) -> dict[str, list[str]]:
    return {"changed": change.changed, "added": change.added, "removed": change.removed}


def _pairs(pairs: list[Pair]) -> list[str]:
    return [f"{pair.old}{ARROW}{pair.new}" for pair in pairs]


def _virtual_first(names: list[str]) -> list[str]:
    """Other packages depend on names such as opencl-driver, so these are never cut off."""
    virtual = arch().virtual.values()
    return sorted(names, key=lambda name: name not in virtual)


def _kernels(changes: Changes, verb: str) -> list[str]:
    libraries = changes.library_gpus
    return [f"{gpu} in {name}" for name in libraries for gpu in _verbs(libraries[name])[verb]]


def _dependencies(changes: Changes) -> dict[str, list[str]]:
    optional = changes.optional_packages
    return _verbs(changes.required_packages) | {
        "optional added": optional.added,
        "optional removed": optional.removed,
    }


def _other_metadata(changes: Changes) -> Iterator[str]:
    """The keys that no other row tells of, in the packages that both plans have."""
    for package, keys in changes.metadata.items():
        if package not in (*changes.packages.added, *changes.packages.removed):
            for key in keys:
                if key.partition(".")[2] in _OTHER_KEYS:
                    yield f"{key} of {package}"


def _builds(changes: Changes) -> dict[str, list[str]]:
    """A new release changes them all, which goes without saying."""
    builds = defaultdict(list)
    for pkgbase, version in changes.builds.items():
        if not (version.old and version.new):
            builds["added" if version.new else "ended"].append(pkgbase)
        elif Version.parse(version.old).version == Version.parse(version.new).version:
            builds["changed"].append(pkgbase)
    return builds


def _archives(changes: Changes) -> Row:
    if changes.format.old != changes.format.new:
        return Row("source", {"": [f"{changes.format.old}s{ARROW}{changes.format.new}s"]})
    parts = _verbs(changes.rpms) | {"renamed": _pairs(changes.renamed_rpms)}
    return Row(f"{changes.format.new}s", parts)


def _sizes(changes: Changes) -> list[Row]:
    whole = changes.sizes["download"][1]
    shares = [
        f"{gpu} {human_size(size)}"
        for gpu, (_, size) in changes.downloads.items()
        if 0 < size < whole
    ]
    sizes = {"download": changes.sizes["download"]} | changes.package_sizes
    texts = []
    for name, (old, new) in sizes.items():
        if new:
            is_same = name in changes.packages.added or human_size(old) == human_size(new)
            was = "" if is_same else human_size(old) + ARROW
            texts.append(f"{name} {was}{human_size(new)}")
    rows = [Row("Size", {"": texts})]
    if shares:
        rows.append(Row("Download", {f"of {human_size(whole)}, a user needs for": shares}, lines=2))
    return rows


class _Layout:
    """Lays rows out in lines, and remembers whether it had to shorten any."""

    def __init__(self, show: Callable[[str], str], room: int | None) -> None:
        self._show = show
        self._room = room
        self.has_shortened = False

    def lines(self, row: Row, start: str, indent: str) -> list[str]:
        longest = max(map(len, row.parts.values()))
        if self._room is None or row.lines is None:
            return _wrapped(self._words(row, longest), start, indent)
        most_lines = row.lines * self._room
        fewest = 1 if "" in row.parts else 0  # a count needs a word before it
        limit = min(longest, most_lines * WIDTH // 3)
        while len(lines := _wrapped(self._words(row, limit), start, indent)) > most_lines:
            if limit == fewest:
                break
            limit -= 1
        self.has_shortened |= limit < longest
        return lines

    def _words(self, row: Row, limit: int) -> list[str]:
        """A row as the pieces between which a line may break, with so many names of each list."""
        words: list[str] = []
        for lead, names in row.parts.items():
            if names and words:
                words[-1] += ";"
            if names:
                words += lead.split()
                words += self._list(list(names[:limit]), len(names))
        return words

    def _list(self, names: list[str], total: int) -> Iterator[str]:
        for number, name in enumerate(names, start=1):
            text = ARROW.join(map(self._show, name.split(ARROW)))
            if number < len(names):
                text += ","
            # Only a long pair is broken, after its arrow.
            yield from re.split(r"(?<= ->) ", text) if len(text) > _LONGEST_NAME else [text]
        if len(names) < total:
            yield f"and {total - len(names):,} more" if names else f"{total:,}"


def as_text(changes: Changes, verbose: bool = False, is_named: bool = False) -> str:
    told = sections(changes)
    lines = _screen(changes, told, _Layout(printable, None if verbose else 1))
    if len(lines) >= HEIGHT and not verbose:
        layout = _Layout(printable, 1)
        layout.has_shortened = True
        lines = _screen(changes, {heading: folded(told[heading]) for heading in told}, layout)
    return "".join(f"{line}\n" for line in [_title(changes, is_named), *lines])


def _screen(changes: Changes, told: dict[str, list[Row]], layout: _Layout) -> list[str]:
    indent = " " * _LABEL_COLUMNS
    lines = []
    for heading, rows in told.items():
        lines.append(heading)
        for row in rows:
            lines += layout.lines(row, f"  {row.label}".ljust(_LABEL_COLUMNS), indent)
    remarks = _remarks(changes, layout)  # before the sizes, which are no reason to look further
    for row in _sizes(changes):
        lines += layout.lines(row, row.label.ljust(_LABEL_COLUMNS), indent)
    return lines + remarks


def as_markdown(changes: Changes, verbose: bool = False, is_named: bool = False) -> str:
    """The first line is a commit's subject. git would drop a heading that starts with `#`."""
    layout = _Layout(_inert, None if verbose else _MARKDOWN_ROOM)
    paragraphs = [_title(changes, is_named)]
    for heading, rows in sections(changes).items():
        items = []
        for row in rows:
            items += layout.lines(row, f"- {row.label}: ", "  ")
        paragraphs += [f"{heading}:", "\n".join(items)]
    for row in _sizes(changes):
        paragraphs.append("\n".join(layout.lines(row, f"{row.label}: ", "")))
    return "\n\n".join(paragraphs + _remarks(changes, layout)) + "\n"


def _title(changes: Changes, is_named: bool) -> str:
    version = changes.version
    name = f"{changes.recipe} " if is_named else ""
    if version.old != version.new:
        return f"Update {name}from {printable(version.old)} to {version.new}"
    if changes.packages_changed:
        return f"Changes in {name}{version.new}"
    return f"No changes in {name}{version.new}"


def _remarks(changes: Changes, layout: _Layout) -> list[str]:
    remarks = [_SHORTENED] if layout.has_shortened else []
    if changes.unchecked:
        unchecked = ", ".join(changes.unchecked)
        remarks.append(f"Not compared, since there is no record of the old ones: {unchecked}.")
    if changes.pkgrel_is_stale:
        remarks.append(_STALE_PKGREL)
    return remarks


def _wrapped(words: Iterable[str], start: str, indent: str) -> list[str]:
    first, *rest = words
    lines = [start + first]
    for word in rest:
        if len(lines[-1]) + 1 + len(word) <= WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word)
    return lines


def _inert(name: str) -> str:
    """A name from upstream, as text that formats, links, mentions and closes nothing."""
    if len(name) <= _LONGEST_NAME and _PLAIN.fullmatch(name) and not _LINK.search(name):
        return name
    escaped = _ACTIVE.sub(_escape, name)
    if len(escaped) > _LONGEST_NAME:
        escaped = "..." + escaped[3 - _LONGEST_NAME :]
    return f"`{escaped or ' '}`"


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
