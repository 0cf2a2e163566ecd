"""The tree while it is being planned: every path with its origin, its role and its rule."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from msgspec import Struct, structs

from rocmpack.gpu.files import data_targets, is_shared
from rocmpack.lock.pins import Lock
from rocmpack.messages import RocmpackError
from rocmpack.plan.uses import Uses, users_in
from rocmpack.recipe.schema import Recipe, in_force
from rocmpack.system.loader import Loader
from rocmpack.tree.entry import Entry, Role
from rocmpack.tree.paths import ancestors, parent, shown
from rocmpack.tree.patterns import Patterns
from rocmpack.tree.tree import Tree, library_names, relative_target

UNCLAIMED = "unclaimed"
RECIPE_RULE = "recipe rule"

_DECORATION = re.compile(r"^amdrocm-|-(host|devel|dev)(?![a-z])|-gfx.*|\d+\.\d+(\.\d+)?")


class Placement(Struct, frozen=True, gc=False):
    entry: Entry
    role: Role = "runtime"
    rule: str = UNCLAIMED  # what decided the role
    archive: str = ""  # empty for what rocmpack makes
    source: str = ""  # its path in that archive
    copy_of: str = ""  # the unpacked file that a licence text is copied from
    package: str = ""  # empty for what is left out
    content: bytes = b""  # of a file that rocmpack makes, before any edit
    local: str = ""  # the maintainer's file that has this content
    also_in: tuple[str, ...] = ()  # the other archives that have this path
    archive_gpus: tuple[str, ...] = ()  # if only the rpms or debs of these GPUs have it

    @property
    def gpus(self) -> Sequence[str]:
        """The GPUs that alone have a use for a file, by its path or else by its archives."""
        path = self.entry.path
        if self.entry.kind == "dir":
            return ()
        if named := data_targets(path):
            return named
        return () if self.archive_gpus and is_shared(path) else self.archive_gpus

    @property
    def is_by_recipe(self) -> bool:
        return self.rule.startswith("recipe ")


class Draft:
    def __init__(self, recipe: Recipe, lock: Lock, placements: dict[str, Placement]) -> None:
        self.recipe = recipe
        self.lock = lock
        self.release = lock.release
        self.placements = placements
        self.dropped: list[Placement] = []
        self.empty: set[str] = set()  # the directories that are empty upstream, and stay
        self.replaced: set[str] = set()  # the sonames whose bundled copies gave way to the distro's
        self.loader_directories: list[str] = []
        self.devel_package = ""  # once the tree is divided, and if there is one
        self.entries = {path: placement.entry for path, placement in placements.items()}
        self.tree = Tree(self.entries)
        # Most steps are about the few hundred entries that lead to others, so those are kept apart.
        self._active = {entry.path: entry for entry in users_in(self.tree) if not entry.text}
        self.children: dict[str, set[str]] = defaultdict(set)  # the paths in each directory
        for path in placements:
            self.children[path.rpartition("/")[0]].add(path)
        rules = in_force(recipe.rule, self.release)
        self._rules = [(pattern, rule.role) for rule in rules for pattern in rule.paths]
        self._patterns = Patterns(pattern for pattern, _ in self._rules)

    # Questions

    def recipe_rule(self, path: str) -> tuple[Role, str] | None:
        """The role that the recipe gives a path, and the name of that rule."""
        index = self._patterns.first(path)
        if index is None:
            return None
        pattern, role = self._rules[index]
        return role, f"{RECIPE_RULE} {pattern}"

    def under(self, path: str) -> list[str]:
        """A path and all that it holds."""
        if path not in self.entries:
            return []
        found = [path]
        for held in found:  # it grows as directories are entered
            found += self.children.get(held, ())
        return sorted(found)

    def active(self) -> list[Entry]:
        """The links, binaries and scripts."""
        return list(self._active.values())

    def binaries(self) -> list[Entry]:
        return [entry for entry in self._active.values() if entry.elf]

    def links(self) -> list[Entry]:
        return [entry for entry in self._active.values() if entry.kind == "link"]

    def library_names(self) -> list[tuple[str, Entry]]:
        return list(library_names(self.tree, self._active.values()))

    def graph(self, directories: Sequence[str]) -> Uses:
        """What each path uses, for as long as nothing changes."""
        loader = Loader(self.tree, directories)
        return Uses(loader, component_at=lambda path: component_of(self.placements[path].archive))

    @cached_property
    def uses(self) -> Uses:
        """The graph of the finished tree. Nothing may ask for it earlier."""
        return self.graph(self.loader_directories)

    # Changes

    def decide(self, path: str, role: Role, rule: str) -> None:
        placement = structs.replace(self.placements[path], role=role, rule=rule)
        if role == "drop":
            self.forget(path)
            self.dropped.append(placement)
        else:
            self.placements[path] = placement

    def drop(self, paths: Iterable[str], rule: str) -> None:
        for path in list(paths):
            self.decide(path, "drop", rule)

    def forget(self, path: str) -> None:
        del self.placements[path]
        del self.entries[path]
        self._active.pop(path, None)
        self.empty.discard(path)
        self.children[parent(path)].remove(path)

    def change(self, entry: Entry) -> None:
        self._put(structs.replace(self.placements[entry.path], entry=entry))

    def add(self, placement: Placement) -> bool:
        """Add what rocmpack makes, unless the path is taken or the recipe drops it."""
        path = placement.entry.path
        if path in self.entries:
            return False
        role, rule = self.recipe_rule(path) or (placement.role, placement.rule)
        placement = structs.replace(placement, role=role, rule=rule)
        if role == "drop":
            self.dropped.append(placement)
            return False
        self._add_directories_above(path)
        self._put(placement)
        return True

    def add_link(self, path: str, destination: str, rule: str) -> None:
        link = Entry(path, "link", 0o777, target=relative_target(path, destination))
        self.add(Placement(link, rule=rule))

    def add_file(self, path: str, text: str, rule: str) -> None:
        file = Entry(path, "file", 0o644, len(text), text=text)
        self.add(Placement(file, rule=rule, content=text.encode(errors="surrogateescape")))

    def _put(self, placement: Placement) -> None:
        entry = placement.entry
        self.children[parent(entry.path)].add(entry.path)
        self.placements[entry.path] = placement
        self.entries[entry.path] = entry
        if entry.target or entry.elf or entry.interpreter or entry.path in self._active:
            self._active[entry.path] = entry

    def _add_directories_above(self, path: str) -> None:
        for directory in ancestors(path):
            if directory not in self.entries:
                self._put(Placement(Entry(directory, "dir")))
            elif self.entries[directory].kind == "dir":
                return
            else:
                raise RocmpackError(
                    f"cannot add {shown(path)}: {shown(directory)} is not a directory",
                    f"use the real directory, or drop {shown(directory)} with a rule in "
                    f"{self.recipe.path}",
                )


@cache
def component_of(archive: str) -> str:
    """The name that a library's archives share.

    `rocblas-devel` gives `rocblas`, and `amdrocm-blas7.14-gfx942` gives `blas`.
    """
    return _DECORATION.sub("", archive) or archive
