"""The plan: every decision about the packages, as a pure function of the recipe and the lock."""

from collections.abc import Mapping

from msgspec import Struct, structs

from rocmpack.lock.pins import Lock, Pin
from rocmpack.plan.builds import Build, downloads_of_separate_builds, pkgbase_of
from rocmpack.plan.claims import Claims
from rocmpack.plan.depends import needs_by_package
from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.edits import Edits
from rocmpack.plan.licences import licences_of_package
from rocmpack.plan.packages import Package, with_all_gpus
from rocmpack.plan.prefix import relocate
from rocmpack.plan.shape import shape
from rocmpack.plan.slim import drops_the_rest
from rocmpack.plan.split import split
from rocmpack.plan.unpack import Unpacked, unpack
from rocmpack.plan.uses import Uses, reachable
from rocmpack.recipe.precedence import at_release
from rocmpack.recipe.schema import Claim, PackageFormat, Recipe
from rocmpack.system import spdx
from rocmpack.system.relations import Version
from rocmpack.system.release import Release
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import installed, with_ancestors
from rocmpack.tree.tree import Tree, add_directories


class Plan(Struct, frozen=True):
    recipe: Recipe
    lock: Lock
    placements: Mapping[str, Placement]  # what is packaged, by installed path
    dropped: list[Placement]
    tree: Tree
    loader_directories: list[str]
    uses: Uses
    packages: Mapping[str, Package]  # runtime, then devel, then those that the recipe claims
    claimed_by: Mapping[str, str]  # the pattern, library or GPUs that took each claimed path
    unmatched_claims: list[tuple[Claim, str]]  # and the part of each that takes nothing
    edits: Edits
    sources: list[Pin]  # the pinned archives, less those from which nothing is kept
    unpacked: Unpacked  # all pinned archives
    builds: Mapping[str, Build]  # by pkgbase, each after those that it requires

    @property
    def release(self) -> Release:
        return self.lock.release

    @property
    def runtime(self) -> Package:
        return self.packages[self.recipe.name]

    @property
    def host(self) -> Build:
        """The build of the package that is named after the recipe."""
        return self.builds[self.recipe.name]

    @property
    def version(self) -> Version:
        """The host's. Another build may have another pkgrel."""
        return self.host.version

    def build_of(self, package: str) -> Build:
        return self.builds.get(package) or self.host

    def download_for(self, gpu: str) -> int:
        """The bytes that one downloads for the host and this GPU's packages."""
        wanted = [name for name, package in self.packages.items() if gpu in package.gpus]
        needed = set(self.with_required(self.runtime.name, *wanted))
        builds = [build for build in self.builds.values() if needed & build.packages.keys()]
        return sum(pin.size for build in builds for pin in build.pins)

    def packages_in(self, package_format: PackageFormat) -> dict[str, Package]:
        packages = self.packages.items()
        return {name: package for name, package in packages if package_format in package.formats}

    def with_required(self, *names: str) -> list[str]:
        """These packages, and the siblings that the package manager installs with them."""
        reached = reachable(names, lambda name: self.packages[name].requires)
        return [name for name in self.packages if name in reached]

    def entries_of(self, *names: str) -> dict[str, Entry]:
        """What these packages install, with the directories above it."""
        paths = [path for name in names for path in self.packages[name].paths]
        entries = {path: self.tree.entries[path] for path in paths}
        add_directories(entries, paths)
        return entries


def make_plan(recipe: Recipe, lock: Lock) -> Plan:
    recipe = at_release(recipe, lock.release)
    unpacked = unpack(recipe, lock, lock.pins.archives)
    draft, edits = shape(recipe, lock, unpacked)
    claims = Claims(draft)
    packages = split(draft, unpacked.placements, claims)
    sources = _sources(draft, lock, packages)
    packages = _with_needs_and_licences(draft, lock, packages, sources)
    downloads = {recipe.name: sources}
    if any(package.separate for package in packages.values()):
        downloads = downloads_of_separate_builds(draft, unpacked, packages)
    packages = with_all_gpus(recipe, packages)
    builds = {
        pkgbase: _build(draft, pkgbase, pins, packages, unpacked, edits)
        for pkgbase, pins in downloads.items()
    }
    return Plan(
        recipe=recipe,
        lock=lock,
        placements=draft.placements,
        dropped=draft.dropped,
        tree=draft.tree,
        loader_directories=draft.loader_directories,
        uses=draft.uses,
        packages=packages,
        claimed_by=claims.taken,
        unmatched_claims=claims.unmatched,
        edits=edits,
        sources=sources,
        unpacked=unpacked,
        builds=builds,
    )


def _build(
    draft: Draft,
    pkgbase: str,
    pins: list[Pin],
    packages: Mapping[str, Package],
    unpacked: Unpacked,
    edits: Edits,
) -> Build:
    """Its share of the plan's packages, tree and edits."""
    recipe = draft.recipe
    lock = draft.lock
    is_host = pkgbase == recipe.name
    own = {}
    for name, package in packages.items():
        if pkgbase_of(package, recipe.name) == pkgbase:
            own[name] = package
    placements = draft.placements
    if len(own) < len(packages):
        placements = _placements_of(draft, own)
    if len(pins) < len(lock.pins.archives):
        unpacked = unpack(recipe, lock, pins)
    build = Build(
        pkgbase=pkgbase,
        packages=own,
        pins=pins,
        unpacked=unpacked,
        placements=placements,
        active=[entry for entry in draft.active() if entry.path in placements],
        local_files=_local_files(recipe, placements),
        edits=_edits_in(edits, placements, is_host),
        epoch=recipe.epoch,
        changelog=lock.pins.changelog_of("" if is_host else pkgbase, pins),
    )
    if not recipe.prefix:
        return build
    return relocate(build, draft.tree, recipe.prefix_at(lock.release))


def _placements_of(draft: Draft, packages: Mapping[str, Package]) -> dict[str, Placement]:
    paths: set[str] = set()
    for package in packages.values():
        paths.update(package.paths)
    return {path: draft.placements[path] for path in with_ancestors(paths)}


def _local_files(recipe: Recipe, placements: Mapping[str, Placement]) -> list[Placement]:
    paths = {installed(file.path) for file in recipe.file}
    files = [placements[path] for path in sorted(paths & placements.keys())]
    return [file for file in files if file.local]


def _edits_in(edits: Edits, placements: Mapping[str, Placement], is_host: bool) -> Edits:
    """An edit that names no file at all stays with the host, whose build it fails."""
    own = []
    for edit in edits.in_order:
        paths = tuple(path for path in edit.paths if path in placements)
        if paths or (is_host and not edit.paths):
            own.append(structs.replace(edit, paths=paths))
    return Edits(tuple(own), [])


def _with_needs_and_licences(
    draft: Draft, lock: Lock, packages: Mapping[str, Package], sources: list[Pin]
) -> dict[str, Package]:
    archives = {name: package.archives for name, package in packages.items()}
    needs = needs_by_package(draft, archives, sources)
    # Runtime answers for the archives that give only links, or nothing.
    fileless = {pin.name for pin in sources}
    for package in packages.values():
        fileless -= package.archives
    completed = {}
    for name, package in packages.items():
        also = fileless if package.kind == "runtime" else set()
        licences = package.licences or licences_of_package(draft, lock, package, also)
        if package.kind == "runtime" and draft.recipe.devel.merge:
            licences = tuple(spdx.terms([*licences, *draft.recipe.devel.licences]))
        completed[name] = structs.replace(package, needs=needs[name], licences=licences)
    return completed


def _sources(draft: Draft, lock: Lock, packages: Mapping[str, Package]) -> list[Pin]:
    used = {draft.placements[link.path].archive for link in draft.links()}
    for package in packages.values():
        used |= package.archives
        used.update(draft.placements[path].archive for path in package.licence_texts)
    if not drops_the_rest(draft.recipe):
        # An archive that has no files loses none, and still says what the packages stand for.
        used |= {name for name, entries in lock.inventories.items() if not entries}
    return [pin for pin in lock.pins.archives if pin.name in used]
