"""The plan: every decision about the packages, as a pure function of the recipe and the lock."""

from collections.abc import Mapping

from msgspec import Struct, structs

from rocmpack.lock.pins import Lock, Pin
from rocmpack.messages import RocmpackError
from rocmpack.plan import classify, links, loader, slim
from rocmpack.plan.builds import Build
from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.edits import Edits, plan_edits
from rocmpack.plan.host import add_system_files
from rocmpack.plan.licences import licences_of_package
from rocmpack.plan.needs import needs_by_package
from rocmpack.plan.packages import Package
from rocmpack.plan.slim import drops_the_rest, keep_only
from rocmpack.plan.split import split
from rocmpack.plan.unpack import Unpacked, unpack
from rocmpack.plan.uses import Reach
from rocmpack.recipe.schema import Claim, Recipe
from rocmpack.system.relations import Version
from rocmpack.system.release import Release
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, parent, with_ancestors
from rocmpack.tree.tree import Tree, add_directories


class Plan(Struct, frozen=True):
    recipe: Recipe
    lock: Lock
    placements: Mapping[str, Placement]  # what is packaged, by installed path
    dropped: list[Placement]
    tree: Tree
    loader_directories: list[str]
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

    @property
    def local_files(self) -> dict[str, bytes]:
        """The content of each `[[file]]` with a `source`, by installed path."""
        placements = self.placements.items()
        return {path: placement.content for path, placement in placements if placement.local}

    def with_required(self, *names: str) -> list[str]:
        """These packages, and the siblings that the package manager installs with them."""
        reached = set(names)
        pending = list(names)
        while pending:
            new = set(self.packages[pending.pop()].requires) - reached
            reached |= new
            pending += new
        return [name for name in self.packages if name in reached]

    def entries_of(self, *names: str) -> dict[str, Entry]:
        """What these packages install, with the directories above it."""
        paths = [path for name in names for path in self.packages[name].paths]
        entries = {path: self.tree.entries[path] for path in paths}
        add_directories(entries, paths)
        return entries

    def directories_of(self, name: str) -> set[str]:
        """Those that a package must own, so that none is left behind when it is removed."""
        paths = self.packages[name].paths
        own = {path for path in paths if self.tree.entries[path].kind == "dir"}
        above = with_ancestors(set(map(parent, paths))) - {""}
        present = self.with_required(name)
        return own | {path for path in above if self.placements[path].package not in present}


def make_plan(recipe: Recipe, lock: Lock) -> Plan:
    unpacked = unpack(recipe, lock, lock.pins.archives)
    draft = Draft(recipe, lock.release, dict(unpacked.placements))
    draft.dropped += unpacked.displaced
    links.retarget_links(draft, unpacked, links.amd_prefix(lock))
    upstream = Tree(dict(draft.entries))

    empty = classify.classify(draft)
    if recipe.slim.gfx:
        slim.drop_other_gpus(draft)
    classify.add_recipe_entries(draft)
    links.add_soname_links(draft)
    links.add_bitcode_directory(draft)
    links.add_compiler_links(draft)

    directories = loader.choose_directories(draft)
    replaced = loader.drop_shadowing_libraries(draft, directories)
    links.add_bare_links(draft, directories)
    if recipe.keep:
        keep_only(draft, recipe.keep, directories)
    if drops_the_rest(recipe):
        directories = loader.choose_directories(draft)
        replaced.clear()
        empty.clear()

    empty &= draft.entries.keys()
    classify.remove_emptied_directories(draft, empty)
    while links.drop_dangling_links(draft, upstream):
        classify.remove_emptied_directories(draft, empty)
    _refuse_nothing_left(draft)
    links.add_prefix_links(draft, links.amd_prefix(lock))
    add_system_files(draft, directories)
    edits = plan_edits(draft)

    reach = Reach(draft, directories)
    classify.take_back_needed(reach)
    shares = split(reach, unpacked.placements, empty)
    sources = _sources(draft, lock, shares.packages)
    packages = _with_needs_and_licences(reach, lock, shares.packages, sources, replaced)
    takes_all = len(sources) == len(lock.pins.archives)
    build = Build(
        pkgbase=recipe.name,
        packages=packages,
        pins=sources,
        unpacked=unpacked if takes_all else unpack(recipe, lock, sources),
        prefix=PREFIX,
        epoch=recipe.epoch,
        changelog=lock.pins.changelog,
    )
    return Plan(
        recipe=recipe,
        lock=lock,
        placements=draft.placements,
        dropped=draft.dropped,
        tree=draft.tree,
        loader_directories=directories,
        packages=packages,
        claimed_by=shares.claimed_by,
        unmatched_claims=shares.unmatched,
        edits=edits,
        sources=sources,
        unpacked=unpacked,
        builds={build.pkgbase: build},
    )


def _refuse_nothing_left(draft: Draft) -> None:
    placements = draft.placements.values()
    if not any(placement.archive and placement.entry.kind != "dir" for placement in placements):
        raise RocmpackError(
            f"{draft.recipe.path} leaves out every file of {draft.release}",
            "narrow the [[rule]] that drops them, or name something under [keep] that is there",
        )


def _with_needs_and_licences(
    reach: Reach,
    lock: Lock,
    packages: Mapping[str, Package],
    sources: list[Pin],
    replaced: set[str],
) -> dict[str, Package]:
    needs = needs_by_package(reach, packages, sources, replaced)
    # Runtime answers for the archives that give only links, or nothing.
    fileless = {pin.name for pin in sources}
    for package in packages.values():
        fileless -= package.archives
    completed = {}
    for name, package in packages.items():
        also = fileless if package.kind == "runtime" else set()
        licences = package.licences or licences_of_package(reach.draft, lock, package, also)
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


def full_version(plan: Plan) -> str:
    return str(plan.version)
