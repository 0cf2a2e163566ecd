"""What ldconfig puts into the loader's cache: which directories, and which names in them."""

import re
from collections.abc import Iterator

from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import parent
from rocmpack.tree.tree import Tree

MAIN_FILE = "/etc/ld.so.conf"
CACHE_FILE = "/etc/ld.so.cache"
# Packages bring no main file. Every distro's has this line.
_USUAL_INCLUDE = "/etc/ld.so.conf.d/*.conf"
_INCLUDE = re.compile(r"include[ \t]+(.*)")


def listed_directories(tree: Tree) -> dict[str, str]:
    """The directories that ldconfig is told of, in its order, each with the file that lists it."""
    first = MAIN_FILE if tree.resolve(MAIN_FILE) else _USUAL_INCLUDE
    listed: dict[str, str] = {}
    read: set[str] = set()
    pending = [_lines(tree, first, read)]
    while pending:
        file, line = next(pending[-1], ("", ""))
        if not file:
            pending.pop()
        elif include := _INCLUDE.fullmatch(line):
            for pattern in reversed(re.findall(r"[^ \t]+", include[1])):
                whole = pattern if pattern.startswith("/") else f"{parent(file)}/{pattern}"
                pending.append(_lines(tree, whole, read))
        elif line.startswith("/"):
            # Long ago, a directory could be followed by =TYPE.
            directory = line.partition("=")[0].rstrip().rstrip("/")
            listed.setdefault(directory, file)
    return listed


def is_cacheable(name: str) -> bool:
    return name.startswith(("lib", "ld-")) and ".so" in name


def is_cached(name: str, library: Entry, is_link: bool) -> bool:
    """ldconfig caches a library's soname and its link for the linker, and no other alias."""
    if not is_cacheable(name):
        return False
    soname = library.elf.soname if library.elf else ""
    if soname in ("", name):
        return True
    return is_link and name.endswith(".so") and soname.startswith(name)


def _lines(tree: Tree, pattern: str, read: set[str]) -> Iterator[tuple[str, str]]:
    """Each file that matches and is not yet `read`, with each of its lines less the comment."""
    for path in tree.glob(pattern):
        file = tree.resolve(path)
        if file and file.kind == "file" and file.path not in read:
            read.add(file.path)
            for line in tree.text_of(file).split("\n"):
                yield path, line.partition("#")[0].lstrip()
