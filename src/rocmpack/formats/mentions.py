"""What the files that others build against name: headers, .pc files and CMake packages."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from rocmpack.formats.cmake import ABSOLUTE_PATH, HERE, UNKNOWN, expanded, from_here, read_cmake
from rocmpack.system.building import PC_PREFIX
from rocmpack.tree.entry import UNSURE, Mentions
from rocmpack.tree.paths import basename

_HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".hxx", ".cuh", ".inc", ".inl", ".ipp")
_PRIVATE_TREE = re.compile(r"/(?:lib|lib64|libexec|llvm|share|clients|tests)(?:/|$)")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_DIRECTIVE = re.compile(r"\n[ \t]*+#[ \t]*+(include|ifndef|ifdef|if|endif|define)\b(.*)")
_INCLUDED = re.compile(r'\s*[<"]([\w./+-]+\.\w+)[>"]')
_PC_LINE = re.compile(r"^[ \t]*+([\w.]++)[ \t]*+([=:])([^#\n]*)", re.MULTILINE)
_PC_VERSION = re.compile(r"[<>=!]++\s*+[^\s,]*")
_LONGEST_DIRECTORY = 512


def mentions_in(path: str, content: bytes) -> Mentions | None:
    read = _reader_of(path)
    if read is None or b"\0" in content:  # what is not text cannot be mended either
        return None
    mentions = read(path, content.decode("utf-8-sig", errors="replace"))
    return None if mentions == Mentions() else mentions


def is_build_file(path: str) -> bool:
    return _reader_of(path) is not None


def _reader_of(path: str) -> Callable[[str, str], Mentions] | None:
    if path.endswith(_HEADER_SUFFIXES):
        above, included, _ = path.partition("/include/")
        return _read_header if included and not _PRIVATE_TREE.search(above) else None
    if path.endswith(".pc") and "/pkgconfig/" in path:
        return _read_pc
    if path.endswith(".cmake") and "/cmake/" in path:
        is_module = basename(path).startswith("Find")  # it looks for a package, and is none
        return None if is_module else read_cmake
    return None


def _read_header(path: str, text: str) -> Mentions:
    """The C++ library's headers, which have no suffix, are left out."""
    if "include" not in text:
        return Mentions()
    directives = _DIRECTIVE.findall("\n" + _COMMENT.sub("", text))
    opening = [directive for directive, _ in directives[:2]]
    has_guard = opening == ["ifndef", "define"]
    depth = -1 if has_guard else 0
    includes = set()
    for directive, rest in directives:
        if directive.startswith("if"):
            depth += 1
        elif directive == "endif":
            depth = max(depth - 1, 0)
        elif directive == "include" and (included := _INCLUDED.match(rest)):
            mark = UNSURE if depth > 0 else ""
            includes.add(mark + included[1])
    return Mentions.of(includes=includes)


def _read_pc(path: str, text: str) -> Mentions:
    variables = {"pcfiledir": HERE}
    fields: dict[str, str] = defaultdict(str)
    paths = set()
    for line in _PC_LINE.finditer(text):
        name, sign, written = line.groups()
        value = expanded(written.strip(), variables)
        if sign == "=":
            variables[name] = value
        else:
            fields[name.lower()] = value
        if stated := PC_PREFIX.match(text, line.start()):
            paths.add(stated[0])
        elif sign == "=" or name.lower() in ("cflags", "libs"):
            paths.update(ABSOLUTE_PATH.findall(written))

    flags = fields["cflags"] + " " + fields["libs"]
    imports = _named_by_flags(flags.replace('"', "").split())
    required = fields["requires"] + " " + fields["requires.private"]
    modules = _PC_VERSION.sub(" ", required).replace(",", " ").split()
    return Mentions.of(
        imports=(name for name in imports if UNKNOWN not in name),
        finds=(f"pkgconfig({module})" for module in modules if UNKNOWN not in module),
        paths=paths,
    )


def _named_by_flags(flags: list[str]) -> Iterator[str]:
    directory = UNKNOWN
    for flag in flags:
        option, value = flag[:2], flag[2:]
        is_path = value.startswith(("/", HERE)) and len(value) < _LONGEST_DIRECTORY
        if option == "-I" and is_path:
            yield from_here(value)
        elif option == "-L" and is_path:
            directory = value
        elif option == "-l":  # the linker may find it elsewhere
            yield UNSURE + from_here(f"{directory}/lib{value}.so")
