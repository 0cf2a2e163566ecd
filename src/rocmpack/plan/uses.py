"""What each path uses: one graph for a plan, for built packages and for an installation."""

import glob
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import product
from typing import Literal, NamedTuple

from rocmpack.gpu.kpack import Kpacks
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import Loader
from rocmpack.system.rocm import AMD_GPU_IDS, VENDORS, is_rocm_name, rocm_library
from rocmpack.tree.entry import Elf, Entry, soname_of
from rocmpack.tree.paths import PREFIX, installed, parent
from rocmpack.tree.patterns import PathIndex
from rocmpack.tree.tree import Route, Tree, library_names

Kind = Literal[
    "link",  # what a symbolic link leads to
    "linked",  # a library that a binary links, or that an OpenCL ICD file names
    "interpreter",
    "loader entry",  # the file that tells the loader of a library's directory
    "opened",  # a library whose name a binary holds
    "kernels",  # a kpack archive
    "data",  # any other file that a binary reads while it runs
]
TO_LOAD: tuple[Kind, ...] = ("linked", "interpreter", "link", "loader entry")
TO_READ: tuple[Kind, ...] = ("kernels", "data")

_Edges = Iterator[tuple[str, Sequence[str]]]
_NO_ELF = Elf()


class Use(NamedTuple):
    user: str
    kind: Kind
    name: str  # as the user asks for it
    paths: Sequence[str]  # the links on the way, then the files; empty if the tree has none


class Uses:
    """The tree must not change meanwhile. `component_at` tells which paths AMD ships together."""

    def __init__(
        self, loader: Loader, prefix: str = PREFIX, component_at: Callable[[str], str] | None = None
    ) -> None:
        self.loader = loader
        self.tree = loader.tree
        self.prefix = prefix
        self.users = users_in(self.tree)
        self._component_at = component_at
        self._kpacks = Kpacks(self.tree)
        self.matching = cache(self._matching)
        self._edges: dict[Kind, Callable[[Entry, Elf], _Edges]] = {
            "link": self._link,
            "linked": self._linked,
            "interpreter": self._interpreter,
            "loader entry": self._loader_entry,
            "opened": self._opened,
            "kernels": self._kernels,
            "data": self._data,
        }

    def of(self, entry: Entry, *kinds: Kind) -> Iterator[Use]:
        for kind in kinds:
            for name, paths in self._edges[kind](entry, entry.elf or _NO_ELF):
                yield Use(entry.path, kind, name, paths)

    def all(self, *kinds: Kind) -> Iterator[Use]:
        for kind, entry in product(kinds, self.users):
            yield from self.of(entry, kind)

    def paths(self, entry: Entry, *kinds: Kind) -> list[str]:
        return [path for use in self.of(entry, *kinds) for path in use.paths]

    def unmet(self, kind: Kind) -> dict[str, list[str]]:
        """Each name that the tree has nothing for, with the paths that ask for it."""
        askers = defaultdict(list)
        for use in self.all(kind):
            if not use.paths:
                askers[use.name].append(use.user)
        return askers

    def closure(self, paths: Iterable[str]) -> set[str]:
        """These, and the files and links that they need, with every name of each library."""
        reached = reachable(paths, self._needed_by)
        return {path for path in reached if self.tree.entries[path].kind != "dir"}

    def libraries(self, names: Iterable[str]) -> list[str]:
        """Those of these libraries that any program finds, with the links on the way."""
        return [step for name in names for step in steps_on(self.loader.find(name))]

    def _matching(self, pattern: str) -> list[str]:
        """Files and links. A plain path may lead through links, as `llvm/bin/ld.lld` does."""
        paths = self._index.matching(installed(pattern, glob.escape(self.prefix)))
        route = self.tree.route(installed(pattern, self.prefix))
        if route.entry and route.links:
            paths += [*route.links, *self._index.matching(glob.escape(route.end))]
        return paths

    @cached_property
    def library_names(self) -> dict[str, Entry]:
        return dict(library_names(self.tree, self.users))

    def _needed_by(self, path: str) -> Iterator[str]:
        entry = self.tree.entries[path]
        yield from self._aliases.get(path, ())
        yield from self.paths(entry, *TO_LOAD, *TO_READ)
        for use in self.of(entry, "opened"):
            if is_rocm_name(use.name):
                yield from use.paths

    # The edges of each kind

    def _link(self, entry: Entry, elf: Elf) -> _Edges:
        if entry.kind == "link":
            yield entry.target, steps_on(self.tree.route(entry.path))

    def _linked(self, entry: Entry, elf: Elf) -> _Edges:
        for name in [icd_driver(entry.path, self.tree)] if is_icd(entry.path) else elf.needed:
            yield name, steps_on(self.loader.find(name, entry))

    def _interpreter(self, entry: Entry, elf: Elf) -> _Edges:
        if entry.interpreter:
            route = own_interpreter(entry.interpreter, self.tree, self.prefix)
            yield entry.interpreter, steps_on(route)

    def _loader_entry(self, entry: Entry, elf: Elf) -> _Edges:
        directory = parent(entry.path)
        if entry.path in self.library_names and directory in self._listing_files:
            yield directory, steps_on(self.tree.route(self._listing_files[directory]))

    def _opened(self, entry: Entry, elf: Elf) -> _Edges:
        for name in elf.opens:
            if name != AMD_GPU_IDS:
                yield name, steps_on(self.loader.find(name, entry))

    def _kernels(self, entry: Entry, elf: Elf) -> _Edges:
        for route in self._kpacks.routes(entry):
            yield route.end, steps_on(route)
        if entry.elf and self._component_at and not self._knows_kpack_paths:
            # A lock of schema 1 does not hold them, which leaves the archives' names to go by.
            for kpack in self._kpacks.archives:
                if self._component_at(kpack.path) == self._component_at(entry.path):
                    yield kpack.path, [kpack.path]

    def _data(self, entry: Entry, elf: Elf) -> _Edges:
        if AMD_GPU_IDS in elf.opens:  # a link to the distro's, so it leads nowhere in a package
            yield AMD_GPU_IDS, [AMD_GPU_IDS] if self.tree.get(AMD_GPU_IDS) else []
        if entry.elf and (library := rocm_library(soname_of(entry))):
            for pattern in (*library.kernels, *library.uses):
                yield pattern, self.matching(pattern)

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        aliases = defaultdict(list)
        for path, library in self.library_names.items():
            aliases[library.path].append(path)
        return aliases

    @cached_property
    def _listing_files(self) -> dict[str, str]:
        listed = listed_directories(self.tree).items()
        return {self.tree.route(directory).end: file for directory, file in listed}

    @cached_property
    def _knows_kpack_paths(self) -> bool:
        return any(entry.elf and entry.elf.kpack_paths for entry in self.users)

    @cached_property
    def _index(self) -> PathIndex:
        return PathIndex(path for path, entry in self.tree.entries.items() if entry.kind != "dir")


def reachable(starts: Iterable[str], successors: Callable[[str], Iterable[str]]) -> set[str]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        new = set(successors(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def steps_on(route: Route | None) -> tuple[str, ...]:
    """What must be installed for a route to lead anywhere."""
    return (*route.links, route.end) if route and route.entry else ()


def own_interpreter(interpreter: str, tree: Tree, prefix: str = PREFIX) -> Route | None:
    program, _, named = interpreter.partition(" ")
    places = [f"{prefix}/bin/{named}", f"/usr/bin/{named}"] if named else [program]
    return next((route for route in map(tree.route, places) if route.entry), None)


def users_in(tree: Tree) -> list[Entry]:
    """The few hundred entries that lead to others."""
    users = [
        entry
        for entry in tree.entries.values()
        if entry.elf or entry.target or entry.interpreter or entry.text
    ]
    return sorted(users, key=lambda entry: entry.path)


def is_icd(path: str) -> bool:
    return path.endswith(".icd") and parent(path) == VENDORS


def icd_driver(icd: str, tree: Tree) -> str:
    file = tree.resolve(icd)
    return file.text.strip().partition("\n")[0].strip() if file else ""
