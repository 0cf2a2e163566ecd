"""How the tree falls into packages, for both kinds of build.

A release has tens of thousands of paths in a few hundred directories, so this goes by directory.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rocmpack.model.entry import Entry
from rocmpack.model.paths import with_ancestors
from rocmpack.plan.planner import Plan
from rocmpack.render.cover import Item, cover_tops, listings_of


class Checkpoint(NamedTuple):
    """What `find -printf '%y %P %l\\0' | sort -z` must give for a tree."""

    paths: int
    digest: str


class Division:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._lines: dict[str, list[bytes]] = {}
        self._covers: dict[tuple[str, tuple[str, ...]], list[Item]] = {}  # both builds ask alike
        self.listings: dict[str, list[str]] = defaultdict(list)
        self.directories: dict[str, set[str]] = {}  # that each package has, or has something in
        self.shared: set[str] = set()  # those of more than one package
        seen: set[str] = set()
        for name, package in plan.packages.items():
            entries = [plan.tree.entries[path] for path in package.paths]
            self._lines[name] = sorted(_lines_of(entries))
            own = listings_of(package.paths)
            for directory, names in own.items():
                self.listings[directory] += names
            held = {entry.path for entry in entries if entry.kind == "dir"}
            self.directories[name] = with_ancestors(held | own.keys()) - {""}
            self.shared |= seen & self.directories[name]
            seen |= self.directories[name]

    def cover(
        self, package: str, opened: Collection[str], apart: Collection[str] = ()
    ) -> list[Item]:
        """All of a package but for the `opened` directories themselves, and the paths `apart`.

        Every shared directory must be opened, and so must the directories above an opened one.
        """
        items = []
        for directory in ("", *self.directories[package].intersection(opened)):
            names = tuple(self._whole_in(directory, package, opened, apart))
            if (directory, names) not in self._covers:
                self._covers[directory, names] = cover_tops({directory: names}, self.listings)
            items += self._covers[directory, names]
        return sorted(items)

    def _whole_in(
        self, directory: str, package: str, opened: Collection[str], apart: Collection[str]
    ) -> Iterator[str]:
        for name in self.listings[directory]:
            path = f"{directory}/{name}"
            is_its_own = self._plan.placements[path].package == package
            if is_its_own and path not in opened and path not in apart:
                yield name

    def checkpoint(self, package: str) -> Checkpoint:
        placements = (self._plan.placements[path] for path in self.directories[package])
        borrowed = [placement.entry for placement in placements if placement.package != package]
        return _checkpoint(self._lines[package] + _lines_of(borrowed))

    def checkpoint_of_all(self) -> Checkpoint:
        return _checkpoint([line for lines in self._lines.values() for line in lines])


def _lines_of(entries: Iterable[Entry]) -> list[bytes]:
    lines = [f"{entry.kind[0]} {entry.path[1:]} {entry.target}" for entry in entries]
    return "\0".join(lines).encode(errors="surrogateescape").split(b"\0") if lines else []


def _checkpoint(lines: list[bytes]) -> Checkpoint:
    printed = b"\0".join([*sorted(lines), b""])
    return Checkpoint(len(lines), hashlib.sha256(printed).hexdigest())
