"""What is built together: one PKGBUILD and one spec, with the archives that they download."""

from collections.abc import Iterator, Mapping, Set
from graphlib import CycleError, TopologicalSorter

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
        return Version(self.epoch, self.changelog[0].release, str(self.pkgrel))

    @property
    def licences(self) -> list[str]:
        return spdx.terms([term for package in self.packages.values() for term in package.licences])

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
    is_inside = path == PREFIX or path.startswith(f"{PREFIX}/")
    return prefix + path.removeprefix(PREFIX) if is_inside else path


def pkgbase_of(package: Package, host: str) -> str:
    return package.name if package.separate else host


def downloads_of_separate_builds(
    draft: Draft, unpacked: Unpacked, packages: Packages
) -> dict[str, list[Pin]]:
    """For each pkgbase, in the order to build them, the archives that hold its files.

    This changes `packages` and the draft where a build does without an archive for a licence text.
    """
    host = draft.recipe.name
    held: dict[str, list[Placement]] = {pkgbase_of(one, host): [] for one in packages.values()}
    for package in packages.values():
        held[pkgbase_of(package, host)] += map(draft.placements.__getitem__, package.paths)
    hosts_needs = {
        sibling
        for package in packages.values()
        if not package.separate
        for sibling in reachable([package.name], lambda name: packages[name].requires)
    }

    contested = {moved(path, unpacked.moves) for path in unpacked.overlaps}
    downloads = {}
    for pkgbase, placements in held.items():
        files = [file for file in placements if file.archive and file.entry.kind == "file"]
        names = _holders(draft.lock, contested, [file for file in files if not file.copy_of], set())
        if pkgbase not in hosts_needs:
            packages[pkgbase] = _borrow_licence_texts(draft, packages[pkgbase], names)
        texts = [draft.placements[file.entry.path] for file in files if file.copy_of]
        names = _holders(draft.lock, contested, [text for text in texts if text.copy_of], names)
        downloads[pkgbase] = [pin for pin in draft.lock.pins.archives if pin.name in names]
    _refuse_shared_tarball(draft, downloads)
    return {pkgbase: downloads[pkgbase] for pkgbase in _in_order(draft, packages)}


def _holders(lock: Lock, contested: Set[str], files: list[Placement], taken: set[str]) -> set[str]:
    """Where several archives have the same file, one that is taken anyway will do."""
    unique = [
        file for file in files if not file.also_in or (file.copy_of or file.entry.path) in contested
    ]
    names = taken | {file.archive for file in unique}
    sizes = {pin.name: pin.size for pin in lock.pins.archives}
    for file in files:
        if file.archive not in names and names.isdisjoint(file.also_in):
            names.add(min(file.archive, *file.also_in, key=sizes.__getitem__))
    return names


def _borrow_licence_texts(draft: Draft, package: Package, archives: set[str]) -> Package:
    """A text from another archive than these becomes a link to the host's copy."""
    host = draft.recipe.name
    for path in package.licence_texts:
        text = draft.placements[path]
        hosts = path.replace(f"{LICENCES}/{package.name}/", f"{LICENCES}/{host}/", 1)
        if hosts not in draft.entries or archives.intersection([text.archive, *text.also_in]):
            continue
        draft.change(Entry(path, "link", 0o777, target=relative_target(path, hosts)))
        draft.placements[path] = structs.replace(draft.placements[path], archive="", copy_of="")
        if host not in package.requires:
            causes = package.causes | {host: Cause(path, hosts)}
            package = structs.replace(package, requires=(host, *package.requires), causes=causes)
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
    sorter = TopologicalSorter[str]()
    for package in packages.values():
        sorter.add(pkgbase_of(package, host))
    crossings = list(_crossings(packages, host))
    for package, sibling in crossings:
        sorter.add(pkgbase_of(package, host), pkgbase_of(sibling, host))
    try:
        return list(sorter.static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        reasons = [
            f"{shown(cause.user)} of {package.name} needs {shown(cause.needed)} of {sibling.name}"
            for package, sibling in crossings
            if (cause := package.causes.get(sibling.name))
            and {pkgbase_of(package, host), pkgbase_of(sibling, host)} <= set(circle)
        ]
        raise RocmpackError(
            f"{draft.recipe.path}: an AUR helper cannot build a circle, and "
            + "\n  ".join([" requires ".join(circle), *reasons[:4]]),
            "claim what is needed for the package that needs it, or leave out separate",
        ) from error


def _crossings(packages: Packages, host: str) -> Iterator[tuple[Package, Package]]:
    """Each package with a sibling that it requires from another build."""
    for package in packages.values():
        for sibling in map(packages.__getitem__, package.requires):
            if pkgbase_of(package, host) != pkgbase_of(sibling, host):
                yield package, sibling
