"""What each path uses: one graph for a plan, for built packages and for an installation."""

import glob
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from rocmpack.gpu.kpack import Kpacks
from rocmpack.system.building import header_places, imported_place, packages_among
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import Loader
from rocmpack.system.rocm import AMD_GPU_IDS, VENDORS, is_rocm_name, rocm_library, tool_at
from rocmpack.tree.entry import UNSURE, Elf, Entry, soname_of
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
    "runs",  # the programs and files with which a compiler works
    "includes",  # a header
    "imports",  # a file that a CMake file or a .pc file names
    "finds",  # another CMake package or .pc file
]
TO_LOAD: tuple[Kind, ...] = ("linked", "interpreter", "link", "loader entry")
TO_READ: tuple[Kind, ...] = ("kernels", "data", "runs")
TO_BUILD: tuple[Kind, ...] = ("includes", "imports", "finds")

_Edges = Iterator[tuple[str, Sequence[str]]]
_NO_ELF = Elf()


class Use(NamedTuple):
    user: str
    kind: Kind
    name: str  # as the user asks for it
    paths: Sequence[str]  # the links on the way, then the files; empty if the tree has none
    is_sure: bool  # false if only some jobs need it


class Uses:
    """The tree must not change meanwhile. `component_at` tells which paths AMD ships together."""

    def __init__(
        self, loader: Loader, prefix: str = PREFIX, component_at: Callable[[str], str] | None = None
    ) -> None:
        self.loader = loader
        self.tree = loader.tree
        self.prefix = prefix
        self._component_at = component_at
        self._kpacks = Kpacks(self.tree)
        self._steps_to = cache(lambda path: steps_on(self.tree.route(path)))
        self.matching = cache(self._matching)
        self._edges: dict[Kind, Callable[[Entry, Elf], _Edges]] = {
            "link": self._link,
            "linked": self._linked,
            "interpreter": self._interpreter,
            "loader entry": self._loader_entry,
            "opened": self._opened,
            "kernels": self._kernels,
            "data": self._data,
            "runs": self._runs,
            "includes": self._includes,
            "imports": self._imports,
            "finds": self._finds,
        }

    def of(self, entry: Entry, *kinds: Kind) -> Iterator[Use]:
        for kind in kinds:
            for name, paths in self._edges[kind](entry, entry.elf or _NO_ELF):
                plain = name.removeprefix(UNSURE)
                yield Use(entry.path, kind, plain, paths, is_sure=plain == name)

    def all(self, *kinds: Kind) -> Iterator[Use]:
        for kind in kinds:
            for entry in self.build_files if kind in TO_BUILD else self.users:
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
        """These, and the files and links that they need, with every name of each library.

        What it takes to build against them comes only with headers and the like that are asked for.
        """
        asked = reachable(paths, self._built_with)
        reached = reachable(asked, self._needed_by)
        return {path for path in reached if self.tree.entries[path].kind != "dir"}

    def libraries(self, names: Iterable[str]) -> list[str]:
        """Those of these libraries that any program finds, with the links on the way."""
        return [step for name in names for step in steps_on(self.loader.find(name))]

    def _matching(self, pattern: str) -> list[str]:
        """Files and links. A plain path may lead through links, as `llvm/bin/ld.lld` does."""
        paths = self._index.matching(installed(pattern, glob.escape(self.prefix)))
        route = self.tree.route(installed(pattern, self.prefix))
        if route.entry and route.links:
            paths += route.links
            paths += self._index.matching(glob.escape(route.end))
        return paths

    @cached_property
    def users(self) -> list[Entry]:
        return users_in(self.tree)

    @cached_property
    def library_names(self) -> dict[str, Entry]:
        return dict(library_names(self.tree, self.users))

    @cached_property
    def build_files(self) -> list[Entry]:
        return build_files_in(self.tree)

    def _built_with(self, path: str) -> list[str]:
        entry = self.tree.entries[path]
        return self.paths(entry, *TO_BUILD) if entry.mentions else []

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
            yield entry.target, self._steps_to(entry.path)

    def _linked(self, entry: Entry, elf: Elf) -> _Edges:
        names = elf.needed
        if is_icd(entry.path):
            names = (icd_driver(entry.path, self.tree),)
        for name in names:
            yield name, steps_on(self.loader.find(name, entry))

    def _interpreter(self, entry: Entry, elf: Elf) -> _Edges:
        if entry.interpreter:
            route = own_interpreter(entry.interpreter, self.tree, self.prefix)
            yield entry.interpreter, steps_on(route)

    def _loader_entry(self, entry: Entry, elf: Elf) -> _Edges:
        directory = parent(entry.path)
        if entry.path in self.library_names and directory in self._listing_files:
            yield directory, self._steps_to(self._listing_files[directory])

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

    def _runs(self, entry: Entry, elf: Elf) -> _Edges:
        if entry.kind == "file" and (tool := tool_at(entry.path, self.prefix)):
            yield from ((pattern, self.matching(pattern)) for pattern in tool.needs)
            yield from ((UNSURE + pattern, self.matching(pattern)) for pattern in tool.runs)

    def _includes(self, entry: Entry, elf: Elf) -> _Edges:
        for name in entry.mentions.includes if entry.mentions else ():
            beside, in_root = header_places(name.removeprefix(UNSURE), entry.path, self.prefix)
            yield name, self._steps_to(beside) or self._steps_to(in_root)

    def _imports(self, entry: Entry, elf: Elf) -> _Edges:
        for name in entry.mentions.imports if entry.mentions else ():
            place = imported_place(name.removeprefix(UNSURE), entry.path)
            if "*" in name:
                yield name, self._index.matching(place)
            else:
                yield name, self._steps_to(place)

    def _finds(self, entry: Entry, elf: Elf) -> _Edges:
        for name in entry.mentions.finds if entry.mentions else ():
            file = self._packages.get(name.removeprefix(UNSURE).lower())
            yield name, self._steps_to(file) if file else ()

    @cached_property
    def _packages(self) -> dict[str, str]:
        return packages_among(self.tree.entries)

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


def imported_end(use: Use, tree: Tree) -> str:
    """Where an import leads, whether or not something is there."""
    return tree.route(imported_place(use.name, use.user)).end


def own_interpreter(interpreter: str, tree: Tree, prefix: str = PREFIX) -> Route | None:
    program, _, named = interpreter.partition(" ")
    places = [program]
    if named:
        places = [f"{prefix}/bin/{named}", f"/usr/bin/{named}"]
    for place in places:
        route = tree.route(place)
        if route.entry:
            return route
    return None


def users_in(tree: Tree) -> list[Entry]:
    """The few hundred entries that lead to others."""
    users = [
        entry
        for entry in tree.entries.values()
        if entry.elf or entry.target or entry.interpreter or entry.text
    ]
    return sorted(users, key=lambda entry: entry.path)


def build_files_in(tree: Tree) -> list[Entry]:
    """The headers, CMake files and .pc files that name anything."""
    files = [entry for entry in tree.entries.values() if entry.mentions]
    return sorted(files, key=lambda entry: entry.path)


def is_icd(path: str) -> bool:
    return path.endswith(".icd") and parent(path) == VENDORS


def icd_driver(icd: str, tree: Tree) -> str:
    file = tree.resolve(icd)
    text = file.text.strip() if file else ""
    first_line, _, _ = text.partition("\n")
    return first_line.strip()
