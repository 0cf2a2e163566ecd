"""The packages under test, and the sets of them that a user can end up with."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from rocmpack.gpu.files import data_targets
from rocmpack.gpu.kernels import Kernels, kernels_in
from rocmpack.gpu.support import available_gpus, built_for, by_library
from rocmpack.gpu.targets import family_of, gpus_in_name, narrowed, without_features
from rocmpack.lint.contents import Contents
from rocmpack.plan.builds import relocated
from rocmpack.plan.prefix import module_variables
from rocmpack.plan.uses import reachable
from rocmpack.staging.built import modulefiles
from rocmpack.system.relations import Relation, Version
from rocmpack.tree.entry import Entry, is_licence_text, library_stem
from rocmpack.tree.paths import PREFIX, with_ancestors
from rocmpack.tree.tree import Tree
from rocmpack.trial.sandbox import settings

# What the runtime package of a split requires, on Arch and as an rpm.
_ANY_KERNELS = re.compile(r"-all-gpus(-bin)?$|\(kernels\)$")


class Packages:
    """`root` has all their files together, and `contents` says whose each one is."""

    def __init__(self, contents: Contents, root: Path) -> None:
        self.contents = contents
        self.origins = {origin.name: origin for origin in contents.packages}
        self.names = frozenset(self.origins)
        self.kernels_of = cache(self._kernels_of)
        self._root = root
        self._paths: dict[str, list[str]] = defaultdict(list)
        for path, owner in contents.owners.items():
            self._paths[owner].append(path)

    @cached_property
    def variables(self) -> dict[str, str]:
        """What `module load` sets, for packages with a prefix of their own."""
        text = "\n".join(file.text for file in modulefiles(self.contents.tree))
        return module_variables(text)

    @property
    def prefix(self) -> str:
        return self.variables.get("ROCM_PATH", PREFIX)

    def placed(self, path: str) -> str:
        """Where a path of `contents` is installed."""
        return relocated(path, self.prefix)

    @cached_property
    def public(self) -> dict[str, Entry]:
        """The libraries that are there for applications, by soname."""
        libraries = {}
        for directory, sonames in sorted(self.contents.public.items()):
            for soname in sonames:
                if library := self.contents.tree.resolve(f"{directory}/{soname}"):
                    libraries[soname] = library
        return dict(sorted(libraries.items()))

    def library(self, stem: str) -> Entry | None:
        named = (library for name, library in self.public.items() if library_stem(name) == stem)
        return next(named, None)

    @cached_property
    def runtime(self) -> str:
        """The others' names are made from its name, unless a recipe says which it is."""
        if self.contents.recipe.name in self.names:
            return self.contents.recipe.name
        if owner := self.contents.owners.get(f"{PREFIX}/.info/version"):
            return owner
        return min(sorted(self.names), key=len)

    @cached_property
    def devel(self) -> str:
        """Without a devel package, runtime has what there is to build against."""
        owners = (self.contents.owners[path] for path in sorted(self.contents.devel))
        return next(owners, self.runtime)

    def for_gpu(self, gpu: str) -> list[str]:
        return [
            name for name, gpus in self._gpus_by_package.items() if without_features(gpu) in gpus
        ]

    def gpus(self, named: Sequence[str]) -> tuple[str, ...]:
        """Those named, or else of each family the GPU that most libraries have kernels for."""
        kernels = self.contents.kernels
        served = available_gpus(kernels)
        if named:
            return narrowed(named, served)
        served &= set(self.contents.recipe.slim.gfx or served)
        families = defaultdict(list)
        for gpu in built_for(kernels):
            if gpu in served:
                families[family_of(gpu)].append(gpu)

        def libraries_for(gpu: str) -> int:
            return sum(store.run_on(gpu) for store in kernels)

        chosen = [max(members, key=libraries_for) for members in families.values()]
        return tuple(chosen or self.contents.recipe.slim.gfx or [settings().default_gpu])

    def installed_with(self, *names: str) -> frozenset[str]:
        """These, and what a package manager would surely bring with them."""
        return frozenset(reachable(names, self._required_by))

    def not_given(self, present: Collection[str]) -> list[str]:
        """The siblings that these require and that are not at hand. Kernels can be done without."""
        absent = set()
        for origin in map(self.origins.__getitem__, present):
            for relation in map(Relation.parse, origin.requires):
                name = _plain(relation)
                is_sibling = Version.parse(relation.version).version == origin.version
                if is_sibling and not self._providers[name] and not _ANY_KERNELS.search(name):
                    absent.add(name)
        return sorted(absent)

    def declares(self, present: Collection[str], *names: str) -> bool:
        """Whether one of these packages asks the distro for something by one of its names."""
        for origin in map(self.origins.__getitem__, present):
            relations = map(Relation.parse, (*origin.requires, *origin.suggests))
            if any(_plain(relation) in names for relation in relations):
                return True
        return False

    def install(self, present: Collection[str], root: Path) -> None:
        """Make a tree of only these packages, out of hard links."""
        for planned, entry in sorted(self._entries_of(present).items()):
            path = self.placed(planned)
            if entry.kind == "dir":
                os.makedirs(f"{root}{path}", exist_ok=True)
            else:
                os.link(f"{self._root}{path}", f"{root}{path}", follow_symlinks=False)

    def _entries_of(self, present: Collection[str]) -> dict[str, Entry]:
        paths = {path for name in present for path in self._paths[name]}
        return {path: self.contents.tree.entries[path] for path in with_ancestors(paths)}

    def _kernels_of(self, present: frozenset[str]) -> dict[str, list[Kernels]]:
        return by_library(kernels_in(Tree(self._entries_of(present))))

    def _required_by(self, name: str) -> Iterator[str]:
        for relation in map(Relation.parse, self.origins[name].requires):
            providers = self._providers[_plain(relation)]
            if len(providers) == 1:  # of several, the user may have any
                yield from providers

    @cached_property
    def _providers(self) -> dict[str, set[str]]:
        providers = defaultdict(set)
        for name, origin in self.origins.items():
            providers[name].add(name)
            for relation in map(Relation.parse, origin.provides):
                providers[_plain(relation)].add(name)
        return providers

    @cached_property
    def _gpus_by_package(self) -> dict[str, Collection[str]]:
        """By its name, so that a file in another GPU's package shows; or else by its files."""
        gpus: dict[str, Collection[str]] = {}
        for name in sorted(self.names - {self.runtime, self.devel}):
            gpus[name] = gpus_in_name(name) or self._gpus_of_files(name)
        return gpus

    def _gpus_of_files(self, name: str) -> set[str]:
        gpus: set[str] = set()
        for path in self._paths[name]:
            entry = self.contents.tree.entries[path]
            if entry.kind != "dir" and not is_licence_text(path):
                gpus.update(data_targets(path))
        return gpus


def _plain(relation: Relation) -> str:
    """Without rpm's marks of the architecture."""
    return relation.name.removesuffix("(x86-64)").removesuffix("()(64bit)")
