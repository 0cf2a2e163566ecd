"""All that some libraries and paths need: what they link and open, their data, and the links."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from rocmpack.gpu.kpack import Kpacks
from rocmpack.plan.depends import own_interpreter
from rocmpack.plan.draft import Draft, component_of
from rocmpack.system.loader import Loader
from rocmpack.system.rocm import is_rocm_name, rocm_library
from rocmpack.tree.entry import Entry, soname_of
from rocmpack.tree.paths import installed
from rocmpack.tree.patterns import PathIndex
from rocmpack.tree.tree import Route


def steps_on(route: Route | None) -> tuple[str, ...]:
    """What must be installed for a route to lead anywhere."""
    if route is None or route.entry is None:
        return ()
    return (*route.links, route.end)


class Reach:
    """What each part of a draft leads to. It must not outlive a change of links or binaries."""

    def __init__(self, draft: Draft, directories: Sequence[str]) -> None:
        self.draft = draft
        self.directories = directories
        self.loader = Loader(draft.tree, directories)
        self._kpacks = Kpacks(draft.tree)
        self._matched: dict[str, list[str]] = {}

    def libraries(self, names: Iterable[str], requester: Entry | None = None) -> list[str]:
        """Those of these libraries that the tree has, with the links on the way."""
        return [step for name in names for step in steps_on(self.loader.find(name, requester))]

    def required_by(self, entry: Entry) -> list[str]:
        """What a link needs to resolve, a library to load, or a program to start."""
        tree = self.draft.tree
        paths: list[str] = []
        if entry.kind == "link":
            paths += steps_on(tree.route(entry.path))
        if entry.interpreter:
            paths += steps_on(own_interpreter(entry.interpreter, tree))
        if entry.elf:
            paths += self.libraries(entry.elf.needed, entry)
        return paths

    def opened_by(self, entry: Entry) -> list[str]:
        return self.libraries(entry.elf.opens, entry) if entry.elf else []

    def used_by(self, entry: Entry) -> list[str]:
        return self.required_by(entry) + self.opened_by(entry)

    def data_of(self, entry: Entry) -> list[str]:
        """The kernels and other files that a binary reads while it runs."""
        paths = self._kpacks_of(entry)
        if library := rocm_library(soname_of(entry)):
            for pattern in (*library.kernels, *library.uses):
                paths += self.matching(pattern)
        return paths

    def matching(self, pattern: str) -> list[str]:
        """Files and links. A plain path may lead through links, as `llvm/bin/ld.lld` does."""
        if pattern not in self._matched:
            paths = self._index.matching(pattern)
            route = self.draft.tree.route(installed(pattern))
            if route.entry and route.links:
                paths += [*route.links, *self._index.matching(route.end)]
            self._matched[pattern] = paths
        return self._matched[pattern]

    def closure(self, paths: Iterable[str]) -> set[str]:
        """These, and the files and links that they need, with every name of each library."""
        tree = self.draft.tree
        reached: set[str] = set()
        pending = list(paths)
        while pending:
            entry = tree.entries[pending.pop()]
            if entry.path in reached or entry.kind == "dir":
                continue
            reached.add(entry.path)
            pending += self.required_by(entry)
            if entry.elf:
                pending += self.libraries(filter(is_rocm_name, entry.elf.opens), entry)
                pending += self.data_of(entry)
        aliases = {path for path, library in self.library_names if library.path in reached}
        return reached | aliases

    def _kpacks_of(self, binary: Entry) -> list[str]:
        if self._has_kpack_references:
            return [step for route in self._kpacks.routes(binary) for step in steps_on(route)]
        # An old lock does not hold them, which leaves the archives' names to go by.
        component = self._component(binary)
        archives = self._kpacks.archives
        return [kpack.path for kpack in archives if self._component(kpack) == component]

    def _component(self, entry: Entry) -> str:
        return component_of(self.draft.placements[entry.path].archive)

    @cached_property
    def _has_kpack_references(self) -> bool:
        return any(entry.elf and entry.elf.kpack_paths for entry in self.draft.binaries())

    @cached_property
    def library_names(self) -> list[tuple[str, Entry]]:
        return self.draft.library_names()

    @cached_property
    def _index(self) -> PathIndex:
        return PathIndex(path for path, entry in self.draft.entries.items() if entry.kind != "dir")
