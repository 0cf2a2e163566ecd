"""The facts that the content rules judge: of a plan, of built packages or of an installation."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property

from msgspec import Struct, structs

from rocmpack.gpu.kernels import Kernels, kernels_in
from rocmpack.gpu.support import Workload
from rocmpack.lock.pins import Lock
from rocmpack.messages import some
from rocmpack.plan.draft import Placement
from rocmpack.plan.host import public_libraries
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.plan.unpack import Clash, moved
from rocmpack.plan.uses import TO_BUILD, TO_LOAD, Use, Uses, icd_driver, is_icd, reachable, users_in
from rocmpack.recipe.schema import Recipe
from rocmpack.system.building import is_searched, packages_among
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import SYSTEM_DIRECTORIES, Loader
from rocmpack.system.relations import added, related_name
from rocmpack.system.release import Release, upstream_prefix
from rocmpack.tree.entry import Elf, Entry
from rocmpack.tree.paths import PREFIX, basename, shown
from rocmpack.tree.tree import Tree, add_directories, library_names


class Origin(Struct, frozen=True):
    """An archive or a package that files came from. A relation is `name` or `name=version`."""

    name: str
    version: str
    build: str
    requires: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    provides: tuple[str, ...] = ()
    suggests: tuple[str, ...] = ()  # only names
    pkgbase: str = ""  # of an Arch package


class Contents(Struct, frozen=True, dict=True):
    """All packages as one tree. With no owners, as in an installation, all is there together."""

    tree: Tree
    devel: Collection[str] = ()  # the paths that only a devel package has
    clashes: Sequence[Clash] = ()
    rpms: Sequence[Origin] = ()  # AMD's archives, in any format
    packages: Sequence[Origin] = ()  # built from them
    release: Release | None = None
    recipe: Recipe = Recipe(name="", source=())
    owners: Mapping[str, str] = {}  # each path's package; of a directory, the first
    shared: Sequence[Clash] = ()  # the files that several built packages have alike
    sent_to_devel: Collection[str] | None = None  # all that a recipe may have sent there
    home: str = ""  # the prefix, where that is in a place of its own
    lock: Lock | None = None  # of a plan
    left_out: Mapping[str, Placement] = {}  # AMD's files that a plan goes without
    planned: Loader | None = None  # a plan's, which has most answers already
    format: str = ""  # of AMD's archives, where it is known
    workload: Workload | None = None  # what an installation is examined for
    library_path: Sequence[str] = ()  # an installation's LD_LIBRARY_PATH

    # Packages

    def is_installed_with(self, package: str, path: str) -> bool:
        """Whether a path is a package's own, or that of a sibling which comes with it."""
        owner = self.owners.get(path, package)
        return not package or owner in self._closures.get(package, [package])

    def is_there_to_build(self, package: str, path: str) -> bool:
        """Whoever builds against a package is taken to have devel too."""
        present = (package, *self._devel_packages)
        return any(self.is_installed_with(name, path) for name in present)

    @cached_property
    def _devel_packages(self) -> set[str]:
        owners = set(map(self.owners.get, self.devel))
        return set(filter(None, owners))

    @property
    def has_optional_packages(self) -> bool:
        """Whether there is more than runtime, or than devel and what that requires."""
        brought = reachable(self._devel_packages, lambda name: self._closures.get(name, ()))
        return len(self.packages) > max(len(brought), 1)

    def absent_uses(self) -> Iterator[tuple[Use, str]]:
        """Each use that is met only with a package that is not required, and the path it lacks."""
        if not self.owners or len(self.packages) < 2:
            return
        alone = cache(self._uses_alone)
        for use in self.uses.all(*TO_LOAD):
            package = self.owners.get(use.user, "")
            absent = [path for path in use.paths if not self.is_installed_with(package, path)]
            if not absent:
                continue
            # Without that package, the search may go on and find another copy.
            user = self.tree.entries[use.user]
            again = alone(package).of(user, use.kind)
            found = {other.name for other in again if other.paths}
            if use.name not in found:
                yield use, absent[0]

    def _uses_alone(self, package: str) -> Uses:
        own = [path for path in self.owners if self.is_installed_with(package, path)]
        entries = {path: self.tree.entries[path] for path in own}
        add_directories(entries, own)
        return structs.replace(self, tree=Tree(entries), planned=None).uses

    @cached_property
    def _closures(self) -> dict[str, set[str]]:
        required = _required_siblings(self.packages)
        return {name: reachable([name], required.__getitem__) for name in required}

    # Files

    @cached_property
    def _users(self) -> list[Entry]:
        return users_in(self.tree)

    @cached_property
    def binaries(self) -> list[tuple[Entry, Elf]]:
        return [(entry, entry.elf) for entry in self._users if entry.elf]

    @cached_property
    def links(self) -> list[str]:
        return [entry.path for entry in self._users if entry.kind == "link"]

    @property
    def settings(self) -> list[Entry]:
        """The few small files whose text is known."""
        return [entry for entry in self._users if entry.text]

    @property
    def interpreted(self) -> list[Entry]:
        return [entry for entry in self._users if entry.interpreter]

    @cached_property
    def icds(self) -> dict[str, str]:
        """Each OpenCL ICD file, with the library that it names."""
        suspects = [path for path in self.tree.entries if ".icd" in path]
        icds = sorted(filter(is_icd, suspects))
        return {path: icd_driver(path, self.tree) for path in icds}

    @cached_property
    def prefixes(self) -> list[str]:
        if self.home:
            return [self.home]
        return sorted({upstream_prefix(entry.path) for entry, _ in self.binaries} - {""})

    @property
    def prefix(self) -> str:
        return self.prefixes[0] if self.prefixes else PREFIX

    # Libraries

    @cached_property
    def library_names(self) -> list[tuple[str, Entry]]:
        return list(library_names(self.tree, self._users))

    @cached_property
    def kernels(self) -> list[Kernels]:
        return kernels_in(self.tree)

    @cached_property
    def loader_entries(self) -> dict[str, str]:
        """Each directory as it is listed, with the file that lists it."""
        return listed_directories(self.tree)

    @cached_property
    def exported(self) -> list[str]:
        """The real directories that the loader searches for every program."""
        listed = (*self.loader_entries, *SYSTEM_DIRECTORIES)
        return [self.tree.route(directory).end for directory in listed]

    @cached_property
    def public(self) -> dict[str, set[str]]:
        return public_libraries(self.library_names, self.recipe.loader)

    @cached_property
    def loader(self) -> Loader:
        """It searches public directories even without an entry, so that one is missed only once."""
        directories = dict.fromkeys([*self.exported, *sorted(self.public)])
        if self.planned and set(self.planned.directories) == directories.keys():
            return self.planned
        return Loader(self.tree, directories, library_path=self.library_path)

    @cached_property
    def uses(self) -> Uses:
        return Uses(self.loader, self.prefix)

    # Building

    @cached_property
    def build_uses(self) -> list[Use]:
        """Those of the files that users' builds come upon."""
        files = [file for file in self.uses.build_files if is_searched(file.path, self.prefix)]
        return [use for file in files for use in self.uses.of(file, *TO_BUILD)]

    @cached_property
    def unmet_build_uses(self) -> list[Use]:
        return [use for use in self.build_uses if not use.paths]

    @cached_property
    def left_out_packages(self) -> dict[str, str]:
        return packages_among(self.left_out)

    @cached_property
    def file_names(self) -> set[str]:
        return set(map(basename, self.tree.entries))


def _required_siblings(packages: Sequence[Origin]) -> dict[str, set[str]]:
    """A name that several siblings provide brings in none of them for sure."""
    providers = defaultdict(set)
    for package in packages:
        for relation in package.provides:
            providers[related_name(relation)].add(package.name)
    sole = {}
    for name, names in providers.items():
        if len(names) == 1:
            sole[name] = names.pop()
    for package in packages:
        sole[package.name] = package.name
    required: dict[str, set[str]] = defaultdict(set)
    for package in packages:
        asked = sole.keys() & map(related_name, package.requires)
        required[package.name].update(sole[name] for name in asked)
    return required


def contents_of(plan: Plan) -> Contents:
    owners: dict[str, str] = {}
    devel: set[str] = set()
    for package in plan.packages.values():
        owners |= dict.fromkeys(package.paths, package.name)
        if package.kind == "devel":
            devel.update(package.paths)
    unpacked = plan.unpacked
    clashes = [clash for clash in unpacked.clashes if moved(clash.path, unpacked.moves) in owners]
    return Contents(
        tree=plan.tree,
        devel=devel,
        sent_to_devel=devel if plan.recipe.rule or plan.recipe.keep else (),
        clashes=clashes,
        rpms=[Origin(pin.name, pin.version, pin.build) for pin in plan.sources],
        packages=[_origin_of(package, plan) for package in plan.packages.values()],
        release=plan.release,
        recipe=plan.recipe,
        owners=owners,
        lock=plan.lock,
        left_out=_left_out(plan),
        planned=plan.uses.loader,
        format=plan.lock.pins.noun,
    )


def _left_out(plan: Plan) -> dict[str, Placement]:
    gone = {placement.entry.path: placement for placement in plan.dropped}
    moves = plan.unpacked.moves
    for path, entry in plan.unpacked.before_moves.items() if moves else ():
        if moved(path, moves) != path:
            gone[path] = Placement(entry, rule="recipe move")
    return {path: gone[path] for path in gone if path not in plan.placements}


def _origin_of(package: Package, plan: Plan) -> Origin:
    """Of its conflicts only the recipe's own are given, since none that is derived is at fault."""
    return Origin(
        name=package.name,
        version=str(plan.release),
        build=str(plan.lock.pins.pkgrel),
        requires=tuple(f"{sibling}={plan.release}" for sibling in package.requires),
        conflicts=tuple(added(package.arch.conflicts + package.rpm.conflicts)),
        suggests=package.suggests,
    )


def paths(names: Iterable[str]) -> str:
    """A few of these paths, for a message."""
    return some(map(shown, dict.fromkeys(names)))
