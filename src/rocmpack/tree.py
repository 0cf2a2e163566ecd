"""A file tree made of facts, and the dynamic loader's view of it."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from rocmpack.model import Entry, is_library, parent

MAX_LINK_DEPTH = 40  # the kernel's own limit
SYSTEM_DIRECTORIES = ("/usr/lib64", "/usr/lib", "/lib64", "/lib", "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu")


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

    def route(self, path: str) -> Route:
        """Follow a path as the kernel would."""
        pending, here, found = path.split("/")[::-1], "", True
        links: list[str] = []
        while pending:
            part = pending.pop()
            if part == "..":
                here = parent(here)
            elif part not in ("", "."):
                entry = self.get(f"{here}/{part}")
                if entry and entry.kind == "link" and len(links) < MAX_LINK_DEPTH:
                    links.append(f"{here}/{part}")
                    pending += entry.target.split("/")[::-1]
                    here = "" if entry.target.startswith("/") else here
                else:
                    here = f"{here}/{part}"
                    found &= entry is not None and (entry.kind == "dir" or (entry.kind == "file" and not pending))
        return Route(here, tuple(links), self.get(here) if found else None)

    def resolve(self, path: str) -> Entry | None:
        return self.route(path).entry

    def destination(self, link: Entry) -> str:
        """What a link names, in a real directory. That may itself be a link."""
        path = posixpath.join(parent(link.path) or "/", link.target).rstrip("/")
        directory, _, name = path.rpartition("/")
        return self.route(path).end if name in (".", "..") else f"{self.route(directory).end}/{name}"


class Loader:
    """Finds libraries as glibc does: in the requester's RUNPATH, the configured directories, then the system's."""

    def __init__(self, tree: Tree, directories: Iterable[str], system: Iterable[str] = SYSTEM_DIRECTORIES) -> None:
        self.tree = tree
        self.directories = (*directories, *system)
        self._real_directory = cache(lambda directory: tree.route(directory).end)

    def find(self, name: str, requester: Entry | None = None) -> Route | None:
        directories = [*runpath_of(requester), *self.directories] if requester else self.directories
        if requester and is_library(requester) and parent(requester.path) not in self.directories:
            # A plug-in is opened by something that has loaded its neighbours already.
            directories = [*directories, parent(requester.path)]
        places = (f"{each}/{name}" for each in directories if self.tree.get(f"{self._real_directory(each)}/{name}"))
        for place in [name] if name.startswith("/") else places:
            route = self.tree.route(place)
            if route.entry and route.entry.elf:
                return route
        return None


def runpath_of(entry: Entry) -> Iterator[str]:
    for directory in entry.elf.runpath if entry.elf else ():
        expanded = directory.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", parent(entry.path))
        if expanded.startswith("/"):
            yield expanded


def library_names(tree: Tree) -> Iterator[tuple[str, Entry]]:
    """Every path that leads to a shared library, with that library."""
    for path, entry in tree.entries.items():
        library = tree.resolve(path) if entry.kind == "link" else entry
        if library and library.elf and is_library(library):
            yield path, library


def add_directories(entries: dict[str, Entry], paths: Iterable[str]) -> list[str]:
    """Add the directories above `paths` that `entries` lacks, and return them."""
    added = []
    for directory in {path.rpartition("/")[0] for path in paths}:
        while directory and directory not in entries:
            entries[directory] = Entry(directory, "dir")
            added.append(directory)
            directory = parent(directory)
    return added


def relative_target(link: str, destination: str) -> str:
    return posixpath.relpath(destination or "/", parent(link) or "/")


def configured_directories(entries: Iterable[Entry]) -> dict[str, str]:
    """The directories that the `ld.so.conf.d` files among `entries` list, each with its file."""
    listed: dict[str, str] = {}
    for entry in sorted((each for each in entries if is_loader_entry(each.path)), key=lambda each: each.path):
        for line in entry.text.split("\n"):
            if (directory := line.partition("#")[0].strip().rstrip("/")).startswith("/"):
                listed.setdefault(directory, entry.path)
    return listed


def is_loader_entry(path: str) -> bool:
    return path == "/etc/ld.so.conf" or (path.endswith(".conf") and parent(path).endswith("/ld.so.conf.d"))
