"""A file tree made of facts, whose paths are followed as the kernel follows them."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from rocmpack.tree.entry import Entry, is_library
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.patterns import WILDCARD

MAX_LINK_DEPTH = 40  # the kernel's own limit


class Route(NamedTuple):
    end: str  # where the path leads, whether or not something is there
    links: tuple[str, ...]  # the links on the way
    entry: Entry | None


class Tree:
    """Entries by absolute path. Every directory above an entry must be an entry too."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries

    def get(self, path: str) -> Entry | None:
        return self.entries.get(path)

    def names_in(self, directory: str) -> list[str]:
        inside = self.route(directory).end + "/"
        below = [path for path in self.entries if inside in path]
        return sorted(basename(path) for path in below if parent(path) + "/" == inside)

    def glob(self, pattern: str) -> list[str]:
        """The paths that match an absolute pattern and lead somewhere, as the shell sorts them."""
        paths = [""]
        for part in filter(None, pattern.split("/")):
            paths = [f"{path}/{name}" for path in paths for name in self._matches(path, part)]
        return sorted(filter(self.resolve, paths))

    def _matches(self, directory: str, part: str) -> list[str]:
        if not WILDCARD.search(part):
            return [part]
        names = [name for name in self.names_in(directory) if fnmatchcase(name, part)]
        return [name for name in names if part.startswith(".") or not name.startswith(".")]

    def text_of(self, file: Entry) -> str:
        return file.text

    def route(self, path: str) -> Route:
        """Follow a path as the kernel would."""
        here, pending = self._known_start(path)
        links: list[str] = []
        is_passable = True
        while pending:
            part = pending.pop()
            if part in ("", "."):
                continue
            if part == "..":
                here = parent(here)
                continue
            step = f"{here}/{part}"
            entry = self.get(step)
            if entry and entry.kind == "link" and len(links) < MAX_LINK_DEPTH:
                links.append(step)
                pending += entry.target.split("/")[::-1]
                if entry.target.startswith("/"):
                    here = ""
            else:
                here = step
                if not entry or entry.kind == "link" or (entry.kind == "file" and pending):
                    is_passable = False
        return Route(here, tuple(links), self.get(here) if is_passable else None)

    def _known_start(self, path: str) -> tuple[str, list[str]]:
        """The deepest real directory on a path, and the names after it, last first."""
        pending = []
        while path:
            path, _, name = path.rpartition("/")
            pending.append(name)
            if (directory := self.entries.get(path)) and directory.kind == "dir":
                break
        return path, pending

    def resolve(self, path: str) -> Entry | None:
        return self.route(path).entry

    def destination(self, link: Entry) -> str:
        """What a link names, in a real directory. That may itself be a link."""
        path = posixpath.join(parent(link.path) or "/", link.target).rstrip("/")
        name = basename(path)
        if name in (".", ".."):
            return self.route(path).end
        return f"{self.route(parent(path)).end}/{name}"


def library_names(tree: Tree, among: Iterable[Entry] | None = None) -> Iterator[tuple[str, Entry]]:
    """Every path that leads to a shared library, with that library."""
    for entry in tree.entries.values() if among is None else among:
        library = tree.resolve(entry.path) if entry.kind == "link" else entry
        if library and library.elf and is_library(library):
            yield entry.path, library


def add_directories(entries: dict[str, Entry], paths: Iterable[str]) -> list[str]:
    """Add the directories above `paths` that `entries` lacks, and return them."""
    added = []
    for directory in set(map(parent, paths)):
        while directory and directory not in entries:
            entries[directory] = Entry(directory, "dir")
            added.append(directory)
            directory = parent(directory)
    return added


def relative_target(link: str, destination: str) -> str:
    return posixpath.relpath(destination or "/", parent(link) or "/")
