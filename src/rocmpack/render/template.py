"""Filling in the templates, with text that stays text in bash and in a spec file."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

import jinja2

_BARE = re.compile(r"[A-Za-z0-9_@+,./:=-]+")
_BRACEABLE = re.compile(r"[A-Za-z0-9_+.-]+")
_NUMBERED = re.compile(r"([A-Za-z0-9_/.-]+\.)([0-9]+)(/[A-Za-z0-9_/.-]+)")
_WORTH_BRACES = 5
_WIDTH = 92  # with its indent, braces and backslash, a line has 100 columns
_PLAIN_ASCII = re.compile(r"[ -#%&(-\[\]-_a-~]*")  # printable, and none of $ ' \ `
_FOR_ANSI_C = re.compile(rb"[^ -&(-\[\]-~]")
_SPECIAL_IN_FILES = re.compile(r"[\x00-\x20\x7f%\[\]{}*?\\\"'\udc80-\udcff]")


def fill(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.j2").render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rocmpack.templates", ""),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        optimized=False,  # each is compiled anew in every run, and filled only a few times
        trim_blocks=True,
        lstrip_blocks=True,
        # Jinja's usual delimiters all occur in bash or in spec macros.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<{",
        variable_end_string="}>",
        comment_start_string="<#",
        comment_end_string="#>",
    )
    environment.filters |= {"phrase": phrase, "spec_text": spec_text, "nest": _nested}
    environment.globals["array"] = array
    return environment


def _nested(script: str) -> str:
    """Indent a script into a function. Here-documents start their lines with a tab, and stay."""
    return re.sub(r"^(?=[^\t\n])", "  ", script, flags=re.MULTILINE)


def array(name: str, items: Collection[str]) -> str:
    if len(items) < 2:
        return f"{name}=({''.join(items)})"
    return "\n  ".join([f"{name}=(", *items]) + "\n)"


def command(start: str, operands: Iterable[str]) -> str:
    """Its last arguments stand one on each line."""
    return " \\\n  ".join([start, *operands])


def word(text: str) -> str:
    """One bash word on one line, whatever bytes a file name holds."""
    if _BARE.fullmatch(text):
        return text
    if _PLAIN_ASCII.fullmatch(text):
        return f"'{text}'"
    raw = text.encode(errors="surrogateescape")
    escaped = _FOR_ANSI_C.sub(lambda found: b"\\x%02x" % ord(found[0]), raw)
    return f"$'{escaped.decode()}'"


def operand(path: str) -> str:
    """An absolute path as an argument, for a script that runs in the package's root."""
    if path.startswith("/-"):
        return word(f".{path}")
    return word(path.removeprefix("/") or ".")


def with_braces(directory: str, names: Collection[str], tail: str = "") -> list[str]:
    """Operands for `directory/NAME` and the tail, as `directory/{a,b,c}` where there are many."""
    start = operand(directory) + "/"
    is_plain = _BARE.fullmatch(start + tail) and all(map(_BRACEABLE.fullmatch, names))
    if len(names) < _WORTH_BRACES or not is_plain:
        return [operand(f"{directory}/{name}{tail}") for name in names]
    operands = []
    for row in rows(names, ",", _WIDTH - len(start + tail)):
        operands.append(f"{start}{{{row}}}{tail}" if "," in row else start + row + tail)
    return operands


def numbered(paths: Iterable[str]) -> list[str]:
    """Operands, as `python3.{9,10,11}/x` where many differ only in a directory's last number."""
    groups = defaultdict(list)
    for path in paths:
        found = _NUMBERED.fullmatch(path)
        before, number, after = found.groups() if found else (path, "", "")
        groups[before, after].append(number)
    operands = []
    for (before, after), numbers in groups.items():
        if len(numbers) < _WORTH_BRACES:
            operands += [operand(before + number + after) for number in numbers]
        else:
            operands.append(f"{operand(before)}{{{','.join(sorted(numbers, key=int))}}}{after}")
    return operands


def rows(items: Iterable[str], separator: str = " ", width: int = _WIDTH) -> list[str]:
    """As many on each line as fit."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1] + separator + item) <= width:
            lines[-1] += separator + item
        else:
            lines.append(item)
    return lines


def phrase(text: str) -> str:
    """One line of prose in double quotes."""
    return '"' + re.sub(r'([$`"\\])', r"\\\1", text) + '"'


def prose(text: str) -> str:
    """One printable line as a bash word, in the quotes that a person would choose."""
    if _BARE.fullmatch(text) or _PLAIN_ASCII.fullmatch(text):
        return word(text)
    return phrase(text)


def spec_text(text: str) -> str:
    """rpm takes a backslash to hide the next character, so an empty macro goes between."""
    return re.sub(r"\\(?=%|\Z)", r"\\%{nil}", text.replace("%", "%%"))


def files_pattern(path: str) -> str:
    """A path for %files. No escape works in every rpm, but `?` for an awkward character does."""
    return _SPECIAL_IN_FILES.sub("?", path)


def path_regex(path: str) -> str:
    """A regular expression for a path that needs no backslash, which spec macros would eat."""
    return re.sub(r"[^A-Za-z0-9_/-]", ".", path)
