"""The variables and functions of a PKGBUILD. tree-sitter finds the statements, and none is run."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from rocmpack.formats.bash.expand import SEVERAL, UNKNOWN, expand_value, expand_words, is_known
from rocmpack.formats.bash.syntax import MAX_WORDS, UnreadableError, split_words
from rocmpack.messages import RocmpackError
from rocmpack.system.download import without_query
from rocmpack.tree.paths import basename

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_BYTES = 1 << 20
MAX_STEPS = 20_000

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[.*?\])?(\+?)=(.*)", re.DOTALL)
_ASSIGNED = re.compile(r"(?<![\w$-])([A-Za-z_]\w*)(?:\[[^\]\n]*\])?\+?=")
_ASSIGNED_BY_DEFAULT = re.compile(r"\$\{(\w+):?=")
_SETS_ANYTHING = re.compile(
    r"(?:^|[;&|({]|\b(?:then|do|else)\s)\s*(?:source|\.|eval)\s", re.MULTILINE
)
_SETS_BY_NAME = re.compile(r"\b(?:read|mapfile|readarray|unset|printf\s+-v)\s([^\n;<|&]*)")


class SourceItem(Struct, frozen=True):
    array: str
    filename: str
    url: str  # empty for a local file


class Pkgbuild:
    def __init__(self, text: str, has_crlf: bool) -> None:
        self.text = text
        self.has_crlf = has_crlf
        self.variables = {"CARCH": ["x86_64"]}
        self.lines: dict[str, int] = {}  # where each variable is first set
        self.functions: dict[str, Node] = {}
        self.is_opaque = False  # it runs code that is not here, which may set anything
        self._steps = 0

    def get(self, name: str) -> list[str]:
        return self.variables.get(name, [SEVERAL] if self.is_opaque else [])

    def known(self, name: str) -> list[str] | None:
        values = self.get(name)
        return values if all(map(is_known, values)) else None

    def first(self, name: str) -> str:
        values = self.known(name)
        return values[0] if values else ""

    def suffixed(self, name: str) -> list[str]:
        """The names of an array and of its forms for each architecture."""
        names = [name]
        for arch in self.known("arch") or ["x86_64"]:
            if f"{name}_{arch}" in self.variables:
                names.append(f"{name}_{arch}")
        return names

    def with_suffixed(self, name: str) -> list[str]:
        """An array's values, with those for each architecture."""
        values = []
        for array in self.suffixed(name):
            values += self.get(array)
        return values

    def everywhere(self, name: str) -> list[str]:
        """An array's values for any architecture, at the top or in a package function."""
        values = self.with_suffixed(name)
        for function, node in self.functions.items():
            if not function.startswith("package"):
                continue
            if name in _ASSIGNED.findall(_text_of(node)):
                values += self._inside(function).get(name)
        return list(dict.fromkeys(values))

    def known_items(self, name: str) -> list[str]:
        """Those of `everywhere` that can be told without running anything."""
        return [item for item in self.everywhere(name) if is_known(item)]

    def sources(self) -> Iterator[SourceItem]:
        for array in self.suffixed("source"):
            for item in self.get(array):
                yield _source_item(array, item)

    def of_package(self, name: str) -> "Pkgbuild":
        """The variables as they are for one of the packages."""
        for function in (f"package_{name}", "package"):
            if function in self.functions:
                return self._inside(function)
        return self

    def _inside(self, function: str) -> "Pkgbuild":
        inner = Pkgbuild("", has_crlf=False)
        inner.variables = dict(self.variables)
        inner.is_opaque = self.is_opaque
        inner.run(self.functions[function].child_by_field_name("body"))
        return inner

    def commands(self) -> Iterator[tuple[int, str]]:
        """The line and text of each command or pipeline in a function, with its redirections."""
        waiting = list(reversed(self.functions.values()))
        while waiting:
            node = waiting.pop()
            if node.type in ("redirected_statement", "pipeline", "command"):
                yield _line_of(node), _text_of(node)
            else:
                waiting += reversed(node.named_children)

    def run(self, block: "Node | None") -> None:
        """Follow what a block's statements do to the variables."""
        if block is None:
            return
        for node in block.named_children:
            self._steps += 1
            self._follow(node)

    def _follow(self, node: "Node") -> None:
        if node.type == "function_definition" and (name := node.child_by_field_name("name")):
            self.functions[_text_of(name)] = node
        elif node.has_error or self._steps > MAX_STEPS:
            self._forget(node)
        elif node.type == "variable_assignment":
            self._assign(node)
        elif node.type == "variable_assignments" or _is_plain_declaration(node):
            self.run(node)
        elif node.type == "for_statement":
            self._loop(node)
        elif node.type not in ("comment", "variable_name", "word"):
            self._forget(node)

    def _assign(self, node: "Node") -> None:
        found = _ASSIGNMENT.match(_text_of(node))
        if not found or found[2]:
            self._forget(node)
            return
        name, _, appends, value = found.groups()
        self.lines.setdefault(name, _line_of(node))
        before = self.get(name) if appends else []
        if value.startswith("("):
            after = before + self._words(value[1:-1])
        else:  # this sets the first element, and leaves the others
            start = before[0] if before else ""
            first = start + expand_value(value, self.variables)
            others = self.variables.get(name, [])[1:]
            after = [first, *others]
        self.variables[name] = after if len(after) <= MAX_WORDS else [SEVERAL]

    def _words(self, text: str) -> list[str]:
        words: list[str] = []
        try:
            for word in split_words(text):
                words += expand_words(word, self.variables)
                if len(words) > MAX_WORDS or re.match(r"\[.*\]=", word):
                    return [SEVERAL]
        except (UnreadableError, RecursionError):
            return [SEVERAL]
        return words

    def _loop(self, node: "Node") -> None:
        variable = node.child_by_field_name("variable")
        values = node.children_by_field_name("value")
        text = " ".join(map(_text_of, values))
        words = self._words(text) if values else [SEVERAL]
        is_uncounted = any(SEVERAL in word for word in words)
        may_skip = re.search(r"\b(break|continue)\b", _text_of(node))
        if not variable or may_skip or is_uncounted:
            self._forget(node)
            return
        for word in words:
            self.variables[_text_of(variable)] = [word]
            if self._steps > MAX_STEPS:
                self._forget(node)
                return
            self.run(node.child_by_field_name("body"))

    def _forget(self, node: "Node") -> None:
        """Whatever a statement may set, itself or through a function, is unknown from here on."""
        text = self._with_called_functions(_text_of(node))
        if _SETS_ANYTHING.search(text):
            self.is_opaque = True
            self.variables.clear()
        names = _ASSIGNED.findall(text) + _ASSIGNED_BY_DEFAULT.findall(text)
        for arguments in _SETS_BY_NAME.findall(text):
            names += re.findall(r"\w+", arguments)
        for name in names:
            self.variables[name] = [SEVERAL]
            self.lines.setdefault(name, _line_of(node))

    def _with_called_functions(self, text: str) -> str:
        uncalled = set(self.functions)
        while called := uncalled.intersection(re.findall(r"[\w.+-]+", text)):
            uncalled -= called
            for name in called:
                text += "\n" + _text_of(self.functions[name])
        return text


def load_pkgbuild(path: Path) -> Pkgbuild:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    return read_pkgbuild(data, str(path))


def texts_beside(path: Path, pkgbuild: Pkgbuild) -> dict[str, str]:
    """Its .SRCINFO, and those of its local sources that may be a loader entry or a profile."""
    local = [source.filename for source in pkgbuild.sources() if not source.url]
    texts = {}
    for name in (".SRCINFO", *local):
        file = path.parent / name
        if name.endswith((".SRCINFO", ".conf", ".sh")) and file.is_file():
            texts[name] = file.read_text("utf-8-sig", errors="replace")
    return texts


def read_pkgbuild(data: bytes, where: str) -> Pkgbuild:
    if len(data) > MAX_BYTES:
        hint = "give a PKGBUILD, a package or a directory"
        raise RocmpackError(f"{where} is larger than {MAX_BYTES:,} bytes", hint)
    text = data.decode("utf-8-sig", errors="replace")
    pkgbuild = Pkgbuild(text.replace("\r\n", "\n"), has_crlf="\r\n" in text)
    if UNKNOWN not in text:
        pkgbuild.run(_parse(pkgbuild.text, where))
    if "pkgname" not in pkgbuild.variables and not pkgbuild.is_opaque:
        hint = "give a PKGBUILD saved as UTF-8, a package, a deb, a tarball or a directory"
        raise RocmpackError(f"{where} is not a PKGBUILD: it sets no pkgname", hint)
    return pkgbuild


def _parse(text: str, where: str) -> "Node":
    # A distro's package of rocmpack may come without these.
    try:
        import tree_sitter_bash
        from tree_sitter import Language, Parser
    except ImportError as error:
        raise RocmpackError(
            f"reading {where} as a PKGBUILD needs the Python module {error.name}",
            "run pip install tree-sitter tree-sitter-bash; nothing else in rocmpack needs them",
        ) from error
    parser = Parser(Language(tree_sitter_bash.language()))
    return parser.parse(text.encode()).root_node


def _text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _line_of(node: "Node") -> int:
    return node.start_point.row + 1


def _source_item(array: str, item: str) -> SourceItem:
    filename, has_name, url = item.partition("::")
    if not has_name:
        url = item
    if not has_name or not filename:
        filename = basename(without_query(url).rstrip("/"))
    is_remote = "://" in url or not is_known(url)
    return SourceItem(array, filename, url if is_remote else "")


def _is_plain_declaration(node: "Node") -> bool:
    """`declare -a` and `export` change nothing about a value; `-A`, `-i` and `-n` do."""
    if node.type != "declaration_command":
        return False
    flags = [_text_of(child) for child in node.named_children if child.type == "word"]
    return all(re.fullmatch(r"-[agrx]+", flag) for flag in flags)
