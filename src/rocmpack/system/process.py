"""What a program has loaded, in glibc's order, and where each binary in it looks for a name."""

import re
from collections import deque
from collections.abc import Iterable
from functools import cache

from msgspec import Struct

from rocmpack.system import ldconfig
from rocmpack.tree.entry import Elf, Entry, is_library, soname_of
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.tree import Route, Tree

Directories = tuple[str, ...]

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")


class Found(Struct, frozen=True):
    entry: Entry
    route: Route
    origin: str  # the directory that has the name, even if what it has is a link


class Search:
    """Every answer is remembered, so the tree must not change meanwhile."""

    def __init__(
        self,
        tree: Tree,
        directories: Iterable[str],
        system: Iterable[str],
        library_path: Iterable[str],
    ) -> None:
        self.tree = tree
        self.system = tuple(system)
        self.directories = (*directories, *self.system)
        self.library_path = tuple(library_path)
        self.search = cache(self._search)
        self._search_system = cache(self._search_cache_and_defaults)
        self._real_directory = cache(lambda directory: tree.route(directory).end)

    def by_soname(self, library: Entry) -> Found | None:
        """Where any program finds this very library, if it is public."""
        if not is_library(library):
            return None
        found = self.search(soname_of(library), _expanded(self.library_path, None), ())
        return found if found and found.entry == library else None

    def _search(self, name: str, before: Directories, after: Directories) -> Found | None:
        """`before` and `after` are the directories that are tried around the cache."""
        if name.startswith("/"):
            return self._look_in([parent(name)], basename(name))
        if "/" in name:
            return None  # it depends on the current directory
        found = self._look_in(before, name) or self._search_system(name)
        return found or self._look_in(after, name)

    def _search_cache_and_defaults(self, name: str) -> Found | None:
        for directory in self.directories:
            if found := self._look_in([directory], name):
                is_link = found.entry.path != f"{found.origin}/{name}"
                if _is_untagged(found.entry) or ldconfig.is_cached(name, found.entry, is_link):
                    return found
        return self._look_in(self.system, name)

    def _look_in(self, directories: Iterable[str], name: str) -> Found | None:
        for directory in directories:
            real = self._real_directory(directory)
            if self.tree.get(f"{real}/{name}"):
                route = self.tree.route(f"{directory}/{name}")
                if route.entry and route.entry.elf:
                    return Found(route.entry, route, real)
        return None


def _is_untagged(binary: Entry) -> bool:
    """Whether it is unknown if its search path is an RPATH or a RUNPATH. It gets the benefit."""
    return binary.elf is not None and not binary.elf.runpath_tag


class Lookup(Struct, frozen=True):
    """A library that a binary links, and what the loader made of the name."""

    requester: Entry
    name: str
    route: Route | None
    searched: Directories  # before the cache, as its search path came out in this process


class _Scope(Struct, frozen=True):
    """Where one binary of a process looks."""

    origin: str = ""
    rpath: Directories = ()  # its own and what it inherited; it hands this on
    before_cache: Directories = ()
    after_cache: Directories = ()


class Process:
    """Unlike glibc, it goes on after a library that is missing."""

    def __init__(self, search: Search, first: Entry | None = None) -> None:
        self.first = first
        self.loaded: dict[str, Entry] = {}  # by path, in the order of loading
        self._search = search
        self._lookups: dict[tuple[str, str], Lookup] = {}
        self._by_name: dict[str, Found] = {}
        self._scopes: dict[str, _Scope] = {}
        self._library_path = _expanded(search.library_path, origin=None)
        self._program = _Scope(before_cache=self._library_path)
        if first and first.elf:
            self._start(first, first.elf)

    @property
    def misses(self) -> list[Lookup]:
        return [lookup for lookup in self._lookups.values() if lookup.route is None]

    def find(self, name: str, caller: Entry | None = None) -> Route | None:
        """What a loaded binary got for a name that it links, or else what it would open."""
        if caller and (lookup := self._lookups.get((caller.path, name))):
            return lookup.route
        found = self._locate(name, caller)
        return found.route if found else None

    def _locate(self, name: str, caller: Entry | None = None) -> Found | None:
        scope = self._scopes.get(caller.path, self._program) if caller else self._program
        if "$" in name:
            name = _with_origin(name, scope.origin)
        loaded = self._by_name.get(name)
        return loaded or self._search.search(name, scope.before_cache, scope.after_cache)

    def open(self, name: str, caller: Entry | None = None) -> Route | None:
        """dlopen. What is opened inherits the RPATH of the program, and not that of its caller."""
        found = self._locate(name, caller)
        if found and self._add(found, name, self._program.rpath):
            self._link(found.entry)
        return found.route if found else None

    def _start(self, binary: Entry, elf: Elf) -> None:
        by_path = Found(binary, Route(binary.path, (), binary), parent(binary.path))
        found = self._search.by_soname(binary) or by_path
        is_program = elf.program and not is_library(binary)
        if is_program:
            self._library_path = _expanded(self._search.library_path, found.origin)
        self._add(found, binary.path, inherited=())
        if is_program:
            self._program = self._scopes[binary.path]
        self._link(binary)

    def _link(self, first: Entry) -> None:
        """Breadth first, which decides who brings in a library that two binaries link."""
        pending = deque([first])
        while pending:
            requester = pending.popleft()
            scope = self._scopes[requester.path]
            for name in requester.elf.needed if requester.elf else ():
                found = self._locate(name, requester)
                route = found.route if found else None
                lookup = Lookup(requester, name, route, scope.before_cache)
                self._lookups[requester.path, name] = lookup
                if found and self._add(found, name, scope.rpath):
                    pending.append(found.entry)

    def _add(self, found: Found, name: str, inherited: Directories) -> bool:
        """Returns whether the binary is new to the process."""
        binary = found.entry
        if "$" not in name:
            self._by_name.setdefault(name, found)
        if binary.path in self.loaded or binary.elf is None:
            return False
        self.loaded[binary.path] = binary
        self._by_name.setdefault(binary.elf.soname, found)
        self._scopes[binary.path] = self._scope_of(found, binary.elf, inherited)
        return True

    def _scope_of(self, found: Found, elf: Elf, inherited: Directories) -> _Scope:
        if _is_untagged(found.entry):
            # There is no telling what it inherits, so a library is taken to find its neighbours.
            home = parent(found.entry.path)
            neighbours = (home,) if is_library(found.entry) else ()
            return _Scope(home, (), _expanded(elf.runpath, home) + self._library_path, neighbours)
        own = _expanded(elf.runpath, found.origin)
        if elf.runpath and elf.runpath_tag == "runpath":
            return _Scope(found.origin, inherited, (*self._library_path, *own))
        rpath = tuple(dict.fromkeys((*own, *inherited)))
        return _Scope(found.origin, rpath, (*rpath, *self._library_path))


@cache
def _expanded(directories: Directories, origin: str | None) -> Directories:
    """Those that are relative to the current directory are left out."""
    if origin is not None:
        directories = tuple(_with_origin(directory, origin) for directory in directories)
    return tuple(directory for directory in directories if directory.startswith("/"))


def _with_origin(path: str, origin: str) -> str:
    return _ORIGIN.sub(lambda _: origin or "/", path)
