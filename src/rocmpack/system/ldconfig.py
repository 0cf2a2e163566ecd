"""What ldconfig puts into the loader's cache: which directories, and which names in them."""

import posixpath
import re
from collections.abc import Iterator

from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import parent
from rocmpack.tree.tree import Tree

MAIN_FILE = "/etc/ld.so.conf"
CACHE_FILE = "/etc/ld.so.cache"
# Packages bring no main file. Every distro's has this line.
_USUAL_INCLUDE = "/etc/ld.so.conf.d/*.conf"
_INCLUDE = re.compile(r"include[ \t]")
_MAX_FILES = 500


def listed_directories(tree: Tree) -> dict[str, str]:
    """The directories that ldconfig is told of, in its order, each with the file that lists it."""
    listed: dict[str, str] = {}
    for file, line in _lines(tree, MAIN_FILE if tree.resolve(MAIN_FILE) else _USUAL_INCLUDE, set()):
        if line.startswith("/"):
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
    """Each line less its comment, with its file, as the includes lead to files not yet `read`."""
    for path in tree.glob(pattern):
        file = tree.resolve(path)
        if not file or file.kind != "file" or file.path in read or len(read) > _MAX_FILES:
            continue
        read.add(file.path)
        for whole in tree.text_of(file).split("\n"):
            line = whole.partition("#")[0].lstrip()
            yield path, line
            if _INCLUDE.match(line):
                for included in re.findall(r"[^ \t]+", line)[1:]:
                    yield from _lines(tree, posixpath.join(parent(path), included), read)
