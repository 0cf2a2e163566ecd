"""How a build's tree falls into packages, as short lists of paths and globs."""

import fnmatch
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from rocmpack.gpu.targets import targets_in
from rocmpack.plan.builds import Build
from rocmpack.render.template import operand, with_braces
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


def cover(wanted: Listings, tree: Listings) -> list[Item]:
    """`tree` may list more than there is, which only makes a glob less likely."""
    items: list[Item] = []
    for directory, names in wanted.items():
        items += _cover_names(directory, names, tree[directory])
    return sorted(items)


def words(items: Iterable[Item]) -> list[str]:
    """Quoted for bash. Many plain names in one directory share a pair of braces."""
    quoted = []
    for directory, group in groupby(items, attrgetter("directory")):
        names = []
        for item in group:
            if item.is_glob:
                quoted.append(f"{operand(directory)}/{item.name}")
            else:
                names.append(item.name)
        quoted += with_braces(directory, names)
    return quoted


def _cover_names(directory: str, names: Sequence[str], listing: Sequence[str]) -> Iterator[Item]:
    left = set(names)
    for glob in _candidates(names):
        if len(left) < _WORTH_A_GLOB:
            break
        matched = set(_matching(glob, listing))
        # Shells and rpm disagree on whether a glob matches a hidden name, so none may be at stake.
        has_hidden = any(name.startswith(".") for name in matched)
        if matched <= left and not has_hidden:
            left -= matched
            yield Item(directory, glob, is_glob=True)
    for name in left:
        yield Item(directory, name)


def _matching(glob: str, names: Sequence[str]) -> list[str]:
    """Most globs have a plain start, or one plain part, and so need no expression compiled."""
    parts = glob.split("*")
    first, *_, last = parts
    longest = max(parts, key=len)
    likely = [name for name in names if longest in name]
    if glob in (f"{first}*", f"*{last}", f"*{longest}*"):
        return [name for name in likely if name.startswith(first) and name.endswith(last)]
    return fnmatch.filter(likely, glob)


def _candidates(names: Sequence[str]) -> list[str]:
    """The globs that match several of these names, with the widest first."""
    if len(names) < _WORTH_A_GLOB:
        return []
    counts: Counter[str] = Counter()
    for name in names:
        counts.update(_globs_for(name))
    worthy = []
    for glob in sorted(counts):
        if counts[glob] >= _WORTH_A_GLOB and _PLAIN.fullmatch(glob):
            worthy.append(glob)
    return sorted(worthy, key=counts.__getitem__, reverse=True)


def _globs_for(name: str) -> set[str]:
    globs = {"*"}
    if "*" in name:
        return globs
    globs.update(f"*{target}*" for target in targets_in(name))
    if first_word := _FIRST_WORD.match(name):
        globs.add(f"{first_word[0]}*")
    if name.startswith("lib") and ".so" in name:
        globs.add("lib*.so*")
        stem, _, _ = name.partition(".so")
        globs.add(f"{stem}.so*")
    elif "." in name:
        _, _, suffix = name.rpartition(".")
        globs.add(f"*.{suffix}")
    return globs


class Division:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._covers: dict[tuple[str, tuple[str, ...]], list[Item]] = {}  # both formats ask alike
        self.listings: dict[str, list[str]] = defaultdict(list)
        # What `find` prints for each package's files and links.
        self._lines: dict[str, list[str]] = defaultdict(list)
        used = defaultdict(set)
        for path, placement in build.placements.items():
            directory, _, name = path.rpartition("/")
            self.listings[directory].append(name)
            entry = placement.entry
            if entry.kind == "dir":
                used[placement.package].add(path)
            else:
                used[placement.package].add(directory)
                line = f"{entry.kind[0]} {path[1:]} {entry.target}"
                self._lines[placement.package].append(line)

        self.directories: dict[str, set[str]] = {}  # that each package has, or has something in
        self.shared: set[str] = set()  # those of more than one package
        seen: set[str] = set()
        for package in build.packages:
            directories = with_ancestors(used[package]) - {""}
            self.directories[package] = directories
            self.shared |= seen & directories
            seen |= directories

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
                self._covers[directory, names] = cover({directory: names}, self.listings)
            items += self._covers[directory, names]
        return sorted(items)

    def _whole_in(
        self, directory: str, package: str, opened: Collection[str], apart: Collection[str]
    ) -> Iterator[str]:
        for name in self.listings[directory]:
            path = f"{directory}/{name}"
            is_its_own = self._build.placements[path].package == package
            is_held = is_its_own or path in self.directories[package]
            if is_held and path not in opened and path not in apart:
                yield name

    def checkpoint(self, *packages: str) -> str:
        """The count and the digest of what `find -printf '%y %P %l\\0' | sort -z` must print."""
        directories: set[str] = set()
        lines = []
        for package in packages:
            directories |= self.directories[package]
            self._lines[package].sort()  # in place, as both formats ask
            lines += self._lines[package]
        lines += [f"d {path[1:]} " for path in directories]
        lines.sort()
        if not all(map(str.isascii, lines)):
            lines.sort(key=raw)
        printed = "\0".join([*lines, ""])
        digest = hashlib.sha256(raw(printed))
        return f"{len(lines)} {digest.hexdigest()}"


def raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
