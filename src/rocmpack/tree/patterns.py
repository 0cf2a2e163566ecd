"""Path patterns: shell globs for each component, `**` for any number of directories.

A pattern that matches a directory matches all that it holds. A release has tens of thousands of
paths in a few thousand directories, and those leave the patterns in a few dozen states. So the
work is done once for each state.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from functools import cache, cached_property

from rocmpack.tree.paths import installed

WILDCARD = re.compile(r"[*?\[]")

_Position = tuple[int, int]  # which pattern, and how many of its components have matched


class _State:
    """What is left of the patterns inside a directory."""

    def __init__(
        self, parts: list[list[str]], inherited: int | None, reached: Iterable[_Position]
    ) -> None:
        self.inherited = inherited  # the first pattern that matches the directory or one above it
        self.anywhere: set[_Position] = set()  # at a `**`
        self.by_name: dict[str, set[_Position]] = defaultdict(set)
        self.by_glob: list[tuple[str, _Position]] = []
        self.last_names: dict[str, int] = {}  # each completes a pattern
        last_globs = []
        for index, at in sorted(reached):
            if inherited is not None and index >= inherited:
                break  # it could not come first
            pattern = parts[index]
            last = len(pattern) - 1
            while pattern[at] == "**" and at < last:
                self.anywhere.add((index, at))
                at += 1
            part = pattern[at]
            is_last = at == last
            if is_last and WILDCARD.search(part):
                last_globs.append((index, part))
            elif is_last:
                self.last_names.setdefault(part, index)
            elif WILDCARD.search(part):
                self.by_glob.append((part, (index, at + 1)))
            else:
                self.by_name[part].add((index, at + 1))
        self.last_globs = _any_of(tuple(dict.fromkeys(last_globs)))


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._parts = [_components(pattern) for pattern in patterns]
        self._states: dict[tuple[int | None, frozenset[_Position]], _State] = {}
        starts = {(index, 0) for index in range(len(self._parts))}
        self._directories = {"": self._state(None, starts)}

    def first(self, path: str) -> int | None:
        """The index of the first pattern that matches an absolute path."""
        above, _, name = path.rpartition("/")
        state = self._directories.get(above) or self._enter(above)
        index = state.last_names.get(name, state.inherited)
        if state.last_globs and (found := state.last_globs.match(name)):
            by_glob = int(str(found.lastgroup).removeprefix("p"))
            return by_glob if index is None else min(index, by_glob)
        return index

    def __contains__(self, path: str) -> bool:
        return self.first(path) is not None

    def _enter(self, path: str) -> _State:
        above, _, name = path.rpartition("/")
        outer = self._directories.get(above) or self._enter(above)
        onward = outer.anywhere.union(outer.by_name.get(name, ()))
        for glob, position in outer.by_glob:
            if fnmatchcase(name, glob):
                onward.add(position)
        self._directories[path] = self._state(self.first(path), onward)
        return self._directories[path]

    def _state(self, inherited: int | None, reached: set[_Position]) -> _State:
        key = (inherited, frozenset(reached))
        if key not in self._states:
            self._states[key] = _State(self._parts, inherited, reached)
        return self._states[key]


def matches_any(name: str, globs: Iterable[str]) -> bool:
    """For plain names, such as those of archives and sonames."""
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def _components(pattern: str) -> list[str]:
    return installed(pattern).removesuffix("/**").strip("/").split("/")


@cache
def _any_of(globs: tuple[tuple[int, str], ...]) -> re.Pattern[str] | None:
    """One expression for all the globs, with a group named after each one's pattern."""
    if not globs:
        return None
    groups = [f"(?P<p{index}>{translate(glob)})" for index, glob in globs]
    return re.compile("|".join(groups))


class PathIndex:
    def __init__(self, paths: Iterable[str]) -> None:
        self._unsorted = paths

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self._unsorted)

    def matching(self, pattern: str) -> list[str]:
        """Only the paths that hold the pattern's literal parts are tried."""
        before_sets, _, _ = installed(pattern).partition("[")
        start, *later = WILDCARD.split(before_sets)
        start = start.rstrip("/")
        middle = max(later, key=len, default="").strip("/")
        first = bisect_left(self._paths, start)
        last = bisect_left(self._paths, start + "\U0010ffff")
        matcher = Patterns([pattern])
        suspects = [path for path in self._paths[first:last] if middle in path]
        return [path for path in suspects if path in matcher]
