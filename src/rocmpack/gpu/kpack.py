"""Where HIP finds the kernels of a library that keeps them in kpack archives."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from rocmpack.gpu.targets import SPIRV, gpus_of, targets, without_features
from rocmpack.tree.entry import KPACK_SUFFIX, Entry
from rocmpack.tree.paths import parent
from rocmpack.tree.tree import Route, Tree

PLACEHOLDER = "@GFXARCH@"
# A family, such as gfx110X, is no GPU's name, so HIP never asks for it.
_NAMED_TARGET = re.compile(r"(gfx[0-9a-f]+(?:-\d+)?(?:-[a-z]+|v\d)?(?::[a-z]+[+-])*)(?=[./])")


class Kpacks:
    """The kpack archives of a tree."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._found: dict[str, list[tuple[str, Route]]] = {}

    @cached_property
    def archives(self) -> list[Entry]:
        entries = self._tree.entries
        named = [entries[path] for path in entries if path.endswith(KPACK_SUFFIX)]
        return [entry for entry in named if entry.kind != "dir"]

    def routes(self, binary: Entry) -> list[Route]:
        """The way to each archive that a binary would open, on any GPU."""
        return [route for _, route in self._opened_by(binary)]

    def targets(self, binary: Entry) -> set[str]:
        """The targets for which the archives that a binary opens have its kernels."""
        kpack_name = binary.elf.kpack_name if binary.elf else ""
        found = set()
        for asked, route in self._opened_by(binary):
            table = route.entry.kpack if route.entry else ()
            if table is None:  # it was not read, so its name is all there is to go by
                found.add(asked)
            else:
                held = (target for target, name in table if name == kpack_name)
                found.update(_reachable(held, asked))
        return found - {""}

    def _opened_by(self, binary: Entry) -> Iterator[tuple[str, Route]]:
        for search_path in binary.elf.kpack_paths if binary.elf else ():
            pattern = posixpath.join(parent(binary.path) + "/", search_path)
            if pattern not in self._found:
                self._found[pattern] = list(self._expand(pattern))
            yield from self._found[pattern]

    def _expand(self, pattern: str) -> Iterator[tuple[str, Route]]:
        """Each archive that a search path leads to, with the target that HIP puts in to get it."""
        names = self._target_names if PLACEHOLDER in pattern else [""]
        for name in names:
            route = self._tree.route(pattern.replace(PLACEHOLDER, name, 1))
            if route.entry and route.entry.kind == "file":
                yield name, route

    @cached_property
    def _target_names(self) -> list[str]:
        names = {*targets().known, *targets().generics, SPIRV}
        for archive in self.archives:
            names.update(_NAMED_TARGET.findall(archive.path))
        return sorted(names)


def _reachable(held: Iterable[str], asked: str) -> Iterator[str]:
    """An archive that is opened for one GPU serves no other, whatever else its table lists."""
    openers = set(gpus_of(asked))
    for target in held:
        if not asked or without_features(target) == without_features(asked):
            yield target
        else:
            features = target.removeprefix(without_features(target))
            for gpu in openers.intersection(gpus_of(target)):
                yield gpu + features
