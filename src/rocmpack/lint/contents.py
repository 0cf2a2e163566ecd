"""The facts that the content rules judge: of a plan, of built packages or of an installation."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from msgspec import Struct, structs

from rocmpack.gpu.kernels import Kernels, kernels_in
from rocmpack.gpu.support import Workload
from rocmpack.messages import some
from rocmpack.plan.loader import public_libraries
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.plan.unpack import Clash, moved
from rocmpack.recipe.schema import Recipe
from rocmpack.render.metadata import added
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import SYSTEM_DIRECTORIES, Loader
from rocmpack.system.relations import related_name
from rocmpack.system.release import Release, upstream_prefix
from rocmpack.system.rocm import layout
from rocmpack.tree.entry import Elf, Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import PREFIX, basename, parent, shown
from rocmpack.tree.tree import Route, Tree, add_directories, library_names

VENDORS = "/etc/OpenCL/vendors"


class Origin(Struct, frozen=True):
    """An archive or a package that files came from. A relation is `name` or `name=version`."""

    name: str
    version: str
    build: str
    requires: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    provides: tuple[str, ...] = ()
    suggests: tuple[str, ...] = ()  # only names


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
    devel_by_default: Collection[str] = ()  # known to be there by a default rule; saves asking
    format: str = ""  # of AMD's archives, where it is known
    workload: Workload | None = None  # what an installation is examined for
    library_path: Sequence[str] = ()  # an installation's LD_LIBRARY_PATH

    @property
    def archive_word(self) -> str:
        return self.format or "archive"

    # Packages

    def owner(self, path: str) -> str:
        return self.owners.get(path, "")

    def installed_with(self, package: str) -> frozenset[str]:
        """A package, with the siblings that it requires and those that they require."""
        return self._closures.get(package) or frozenset([package])

    def is_installed_with(self, package: str, path: str) -> bool:
        owner = self.owner(path)
        return not owner or not package or owner in self.installed_with(package)

    def absent_step(self, package: str, route: Route | None) -> str:
        """The first thing on a route that a package and its dependencies do not bring."""
        for step in _steps(route):
            if not self.is_installed_with(package, step):
                return step
        return ""

    def devel_step(self, route: Route | None) -> str:
        """The first thing on a route that is only there with devel installed."""
        return next((step for step in _steps(route) if step in self.devel), "")

    def alone(self, package: str) -> "Contents":
        """What a user has who asks for only this package."""
        present = self.installed_with(package)
        if present not in self._subsets:
            owners = {path: owner for path, owner in self.owners.items() if owner in present}
            entries = {path: self.tree.entries[path] for path in owners}
            add_directories(entries, owners)
            self._subsets[present] = structs.replace(self, tree=Tree(entries), owners=owners)
        return self._subsets[present]

    @cached_property
    def _subsets(self) -> dict[frozenset[str], "Contents"]:
        return {}

    @cached_property
    def _closures(self) -> dict[str, frozenset[str]]:
        required = _required_siblings(self.packages)
        closures = {}
        for name in required:
            reached = {name}
            waiting = [name]
            while waiting:
                siblings = required[waiting.pop()] - reached
                reached |= siblings
                waiting += siblings
            closures[name] = frozenset(reached)
        return closures

    # Files

    @cached_property
    def binaries(self) -> list[tuple[Entry, Elf]]:
        found = [(entry, entry.elf) for entry in self.tree.entries.values() if entry.elf]
        return sorted(found, key=lambda binary: binary[0].path)

    @cached_property
    def links(self) -> list[str]:
        return sorted(path for path, entry in self.tree.entries.items() if entry.kind == "link")

    @cached_property
    def settings(self) -> list[Entry]:
        """The few small files whose text is known."""
        found = [entry for entry in self.tree.entries.values() if entry.text]
        return sorted(found, key=lambda entry: entry.path)

    @cached_property
    def interpreted(self) -> list[Entry]:
        return [entry for entry in self.tree.entries.values() if entry.interpreter]

    @cached_property
    def icds(self) -> dict[str, str]:
        """Each OpenCL ICD file, with the library that it names."""
        icds = {}
        for path in sorted(path for path in self.tree.entries if path.startswith(VENDORS)):
            if path.endswith(".icd") and parent(path) == VENDORS:
                icd = self.tree.resolve(path)
                icds[path] = icd.text.strip().partition("\n")[0].strip() if icd else ""
        return icds

    @cached_property
    def prefixes(self) -> list[str]:
        return sorted({upstream_prefix(entry.path) for entry, _ in self.binaries} - {""})

    @property
    def prefix(self) -> str:
        return self.prefixes[0] if self.prefixes else PREFIX

    # Libraries

    @cached_property
    def library_names(self) -> list[tuple[str, Entry]]:
        return sorted(library_names(self.tree), key=lambda named: named[0])

    @cached_property
    def runtime_stems(self) -> set[str]:
        return {
            library_stem(soname_of(entry))
            for entry, _ in self.binaries
            if is_library(entry) and entry.path not in self.devel
        }

    @cached_property
    def kernels(self) -> list[Kernels]:
        return kernels_in(self.tree)

    def sonames_like(self, name: str) -> list[str]:
        """The sonames that the packages have of the same library."""
        stem = library_stem(name)
        if not stem:
            return []
        sonames = {
            soname_of(library)
            for path, library in self.library_names
            if library_stem(basename(path)) == stem
        }
        return sorted(sonames)

    @cached_property
    def loader_entries(self) -> dict[str, str]:
        """Each directory as it is listed, with the file that lists it."""
        return listed_directories(self.tree)

    @cached_property
    def listing_files(self) -> dict[str, str]:
        """The same, by the real directory."""
        listed = self.loader_entries.items()
        return {self.tree.route(directory).end: file for directory, file in listed}

    @cached_property
    def exported(self) -> list[str]:
        """The real directories that the loader searches for every program."""
        listed = (*self.loader_entries, *SYSTEM_DIRECTORIES)
        return [self.tree.route(directory).end for directory in listed]

    @cached_property
    def public(self) -> dict[str, set[str]]:
        return public_libraries(self.tree, self.recipe.loader)

    @cached_property
    def loader(self) -> Loader:
        """It searches public directories even without an entry, so that one is missed only once."""
        directories = dict.fromkeys([*self.exported, *sorted(self.public)])
        return Loader(self.tree, directories, library_path=self.library_path)


def _required_siblings(packages: Sequence[Origin]) -> dict[str, set[str]]:
    """A name that several siblings provide brings in none of them for sure."""
    providers = defaultdict(set)
    for package in packages:
        for relation in package.provides:
            providers[related_name(relation)].add(package.name)
    sole = {name: names.pop() for name, names in providers.items() if len(names) == 1}
    sole |= {package.name: package.name for package in packages}
    required: dict[str, set[str]] = defaultdict(set)
    for package in packages:
        names = map(related_name, package.requires)
        required[package.name].update(sole[name] for name in names if name in sole)
    return required


def _steps(route: Route | None) -> tuple[str, ...]:
    return (*route.links, route.end) if route else ()


def contents_of(plan: Plan) -> Contents:
    owners: dict[str, str] = {}
    devel: set[str] = set()
    for package in plan.packages.values():
        owners |= dict.fromkeys(package.paths, package.name)
        if package.kind == "devel":
            devel.update(package.paths)
    defaults = {rule.name for rule in layout().rules if rule.role == "devel"}
    clashes = [
        clash
        for clash in plan.unpacked.clashes
        if moved(clash.path, plan.unpacked.moves) in plan.placements
    ]
    return Contents(
        tree=plan.tree,
        devel=devel,
        devel_by_default={path for path in devel if plan.placements[path].rule in defaults},
        clashes=clashes,
        rpms=[Origin(pin.name, pin.version, pin.build) for pin in plan.sources],
        packages=[_origin_of(package, plan) for package in plan.packages.values()],
        release=plan.release,
        recipe=plan.recipe,
        owners=owners,
        format=plan.lock.pins.format,
    )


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
