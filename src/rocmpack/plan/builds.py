"""What is built together: one PKGBUILD and one spec, with the archives that they download."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec import Struct, structs

from rocmpack.lock.pins import Change, Lock, Pin
from rocmpack.messages import RocmpackError
from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.edits import Edits
from rocmpack.plan.host import LICENCES
from rocmpack.plan.packages import Cause, Package
from rocmpack.plan.unpack import Unpacked, moved
from rocmpack.plan.uses import reachable
from rocmpack.system import spdx
from rocmpack.system.relations import Version
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, shown
from rocmpack.tree.tree import relative_target

Packages = dict[str, Package]


class Build(Struct, frozen=True, kw_only=True):
    """Its paths are the installed ones, where a plan's are always under /opt/rocm."""

    pkgbase: str  # the name of its first package, and of its directory in out/
    packages: Mapping[str, Package]
    pins: list[Pin]  # what it downloads
    unpacked: Unpacked  # what those give
    placements: Mapping[str, Placement]  # what its packages install, and the directories above
    active: list[Entry]  # its links, binaries and scripts
    local_files: list[Placement]  # each [[file]] that has a source
    edits: Edits
    prefix: str = PREFIX
    epoch: int
    changelog: tuple[Change, ...]  # newest first

    @property
    def pkgrel(self) -> int:
        return self.changelog[0].pkgrel

    @property
    def version(self) -> Version:
        newest = self.changelog[0]
        return Version(self.epoch, newest.release, str(newest.pkgrel))

    @property
    def licences(self) -> list[str]:
        terms: list[str] = []
        for package in self.packages.values():
            terms += package.licences
        return spdx.terms(terms)

    @property
    def binaries(self) -> list[Entry]:
        return [entry for entry in self.active if entry.elf]

    @property
    def links(self) -> list[Entry]:
        return [entry for entry in self.active if entry.target]

    @property
    def needs_zstd(self) -> bool:
        """Whether the pruner has compressed bundles to open."""
        binaries = (self.unpacked.placements[path].entry.elf for path in self.edits.pruned)
        return any(elf and elf.compressed for elf in binaries)


def relocated(path: str, prefix: str) -> str:
    """Where a planned path is installed."""
    return moved(path, [(PREFIX, prefix)])


def pkgbase_of(package: Package, host: str) -> str:
    return package.name if package.separate else host


def downloads_of_separate_builds(
    draft: Draft, unpacked: Unpacked, packages: Packages
) -> dict[str, list[Pin]]:
    """For each pkgbase, in the order to build them, the archives that hold its files.

    This changes `packages` and the draft where a build does without an archive for a licence text.
    """
    host = draft.recipe.name
    members = defaultdict(list)
    for package in packages.values():
        members[pkgbase_of(package, host)].append(package.name)
    # These cannot lean on the host, since they are built before it.
    hosts_needs = reachable(members[host], lambda name: packages[name].requires)
    contested = {moved(path, unpacked.moves) for path in unpacked.overlaps}

    downloads = {}
    for pkgbase, names in members.items():
        files: list[Placement] = []
        texts: list[str] = []
        for name in names:
            files += _upstream_files(draft, packages[name])
            texts += packages[name].licence_texts
        archives = _holders(draft.lock, contested, files, taken=set())
        if pkgbase not in hosts_needs:
            packages[pkgbase] = _borrow_licence_texts(draft, packages[pkgbase], archives)
        copies = [draft.placements[path] for path in texts if draft.placements[path].copy_of]
        archives = _holders(draft.lock, contested, copies, taken=archives)
        downloads[pkgbase] = [pin for pin in draft.lock.pins.archives if pin.name in archives]
    _refuse_shared_tarball(draft, downloads)
    return {pkgbase: downloads[pkgbase] for pkgbase in _in_order(draft, packages)}


def _upstream_files(draft: Draft, package: Package) -> Iterator[Placement]:
    """A link or a directory costs no download, since the build can make it."""
    for path in package.paths:
        placement = draft.placements[path]
        if placement.entry.kind == "file" and placement.archive and not placement.copy_of:
            yield placement


def _holders(lock: Lock, contested: Set[str], files: list[Placement], taken: set[str]) -> set[str]:
    """Where several archives have the same file, one that is taken anyway will do."""
    archives = set(taken)
    choices = []
    for file in files:
        unpacked_at = file.copy_of or file.entry.path
        if file.also_in and unpacked_at not in contested:
            choices.append([file.archive, *file.also_in])
        else:
            archives.add(file.archive)
    sizes = {pin.name: pin.size for pin in lock.pins.archives}
    for choice in choices:
        if archives.isdisjoint(choice):
            smallest = min(choice, key=sizes.__getitem__)
            archives.add(smallest)
    return archives


def _borrow_licence_texts(draft: Draft, package: Package, archives: set[str]) -> Package:
    """A text from another archive than these becomes a link to the host's copy."""
    host = draft.recipe.name
    for path in package.licence_texts:
        text = draft.placements[path]
        name = path.removeprefix(f"{LICENCES}/{package.name}/")
        hosts_copy = f"{LICENCES}/{host}/{name}"
        is_at_hand = not archives.isdisjoint([text.archive, *text.also_in])
        if is_at_hand or hosts_copy not in draft.entries:
            continue
        link = Entry(path, "link", 0o777, target=relative_target(path, hosts_copy))
        draft.placements[path] = structs.replace(text, archive="", copy_of="")
        draft.change(link)
        if host not in package.requires:
            package = structs.replace(
                package,
                requires=(host, *package.requires),
                causes=package.causes | {host: Cause(path, hosts_copy)},
            )
    return package


def _refuse_shared_tarball(draft: Draft, downloads: Mapping[str, list[Pin]]) -> None:
    takers: dict[str, str] = {}
    for pkgbase, pins in downloads.items():
        for pin in pins:
            first = takers.setdefault(pin.name, pkgbase)
            if first != pkgbase and draft.lock.pins.source_of(pin.name).is_bare_tree:
                raise RocmpackError(
                    f"{draft.recipe.path}: {pin.filename} cannot be divided, "
                    f"so {first} and {pkgbase} would each download all of it",
                    "take AMD's debs, which come by component and GPU, with "
                    'extends = "builtin:deb"; or leave out separate',
                )


def _in_order(draft: Draft, packages: Packages) -> list[str]:
    """An AUR helper installs each pkgbase before it builds one that requires it."""
    host = draft.recipe.name
    required: dict[str, list[str]] = defaultdict(list)
    for package in packages.values():
        pkgbase = pkgbase_of(package, host)
        theirs = [pkgbase_of(packages[name], host) for name in package.requires]
        required[pkgbase] += [other for other in theirs if other != pkgbase]
    try:
        return list(TopologicalSorter(required).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        lines = [" requires ".join(circle), *_causes_of(circle, packages, host)]
        raise RocmpackError(
            f"{draft.recipe.path}: an AUR helper cannot build a circle, and " + "\n  ".join(lines),
            "claim what is needed for the package that needs it, or leave out separate",
        ) from error


def _causes_of(circle: list[str], packages: Packages, host: str) -> Iterator[str]:
    steps = set(pairwise(circle))
    for package in packages.values():
        for name, cause in package.causes.items():
            step = pkgbase_of(package, host), pkgbase_of(packages[name], host)
            if step in steps:
                user = f"{shown(cause.user)} of {package.name}"
                yield f"{user} needs {shown(cause.needed)} of {name}"
