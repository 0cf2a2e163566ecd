"""How the tree falls into packages, as short lists of paths and globs."""

import fnmatch
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from rocmpack.gpu.targets import targets_in
from rocmpack.plan.planner import Plan
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import with_ancestors

_WORTH_A_GLOB = 3
_PLAIN = re.compile(r"[A-Za-z0-9_+.*-]+")
_FIRST_WORD = re.compile(r"[A-Za-z0-9]+[-_]")

Listings = Mapping[str, Sequence[str]]  # the names in each directory


class Item(NamedTuple):
    directory: str
    name: str
    is_glob: bool = False

    @property
    def path(self) -> str:
        return f"{self.directory}/{self.name}"


def listings_of(paths: Iterable[str]) -> Listings:
    listings = defaultdict(list)
    for path in paths:
        directory, _, name = path.rpartition("/")  # one call for both, as every path passes here
        listings[directory].append(name)
    return listings


def cover(wanted: Collection[str], tree: Iterable[str]) -> list[Item]:
    """`wanted` holds a directory only together with all that `tree` has in it."""
    return cover_tops(tops_of(wanted), listings_of(tree))


def tops_of(wanted: Collection[str]) -> Listings:
    """What is wanted in each directory that is not wanted whole."""
    listings = listings_of(wanted)
    return {directory: listings[directory] for directory in listings if directory not in wanted}


def cover_tops(tops: Listings, tree: Listings) -> list[Item]:
    """`tree` may list more than there is, which only makes a glob less likely."""
    items: list[Item] = []
    for directory, names in tops.items():
        items += _cover_names(directory, names, tree[directory])
    return sorted(items)


def _cover_names(directory: str, names: Sequence[str], listing: Sequence[str]) -> Iterator[Item]:
    left = set(names)
    for glob in _candidates(names):
        if len(left) < _WORTH_A_GLOB:
            break
        matched = set(_matching(glob, listing))
        # Shells and rpm disagree on whether a glob matches a hidden name, so none may be at stake.
        if matched <= left and not any(name.startswith(".") for name in matched):
            left -= matched
            yield Item(directory, glob, is_glob=True)
    for name in left:
        yield Item(directory, name)


def _matching(glob: str, names: Sequence[str]) -> list[str]:
    """Most globs have a plain start, or one plain part, and so need no expression compiled."""
    first, *_, last = glob.split("*")
    longest = max(glob.split("*"), key=len)
    likely = [name for name in names if longest in name]
    if glob in (f"{first}*", f"*{last}", f"*{longest}*"):
        return [name for name in likely if name.startswith(first) and name.endswith(last)]
    return fnmatch.filter(likely, glob)


def _candidates(names: Sequence[str]) -> list[str]:
    """The globs that match several of these names, with the widest first."""
    if len(names) < _WORTH_A_GLOB:
        return []
    counts = Counter(chain.from_iterable(map(_globs_for, names)))
    worthy = [glob for glob, count in counts.items() if count >= _WORTH_A_GLOB]
    return sorted(filter(_PLAIN.fullmatch, worthy), key=lambda glob: (-counts[glob], glob))


def _globs_for(name: str) -> set[str]:
    globs = {"*"}
    if "*" in name:
        return globs
    globs.update(f"*{target}*" for target in targets_in(name))
    if first_word := _FIRST_WORD.match(name):
        globs.add(f"{first_word[0]}*")
    if name.startswith("lib") and ".so" in name:
        globs.add("lib*.so*")
        globs.add(name.partition(".so")[0] + ".so*")
    elif "." in name:
        globs.add("*" + name[name.rindex(".") :])
    return globs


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
