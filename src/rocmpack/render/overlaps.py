"""Other people's packages that a plan's contents stand for, or cannot be installed beside."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from rocmpack.plan.draft import Placement
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.system import officials
from rocmpack.system.officials import Markers
from rocmpack.system.relations import is_devel_name
from rocmpack.tree.entry import is_library, library_stem, soname_of
from rocmpack.tree.paths import installed

_ByPackage = dict[str, set[str]]


class Overlaps(Struct, frozen=True):
    """Their names, for one of our packages in one format."""

    provides: list[str] = []
    conflicts: list[str] = []


def find_overlaps(plan: Plan) -> dict[str, tuple[Overlaps, Overlaps]]:
    """For each package: on Arch, and as an rpm."""
    if plan.recipe.prefix:  # nothing finds it there unless asked to
        return dict.fromkeys(plan.packages, (Overlaps(), Overlaps()))
    finder = _Finder(plan)
    arch = officials.arch()
    arch_providers = finder.providers(arch.packages)
    metas = _meta_providers(plan, arch_providers)
    arch_clashes = finder.clashes(arch.contents())
    for name in plan.packages:
        arch_clashes[name].update(arch.rivals)

    rpms = officials.rpm_markers(plan.release)
    rpm_providers = finder.providers(rpms)
    rpm_clashes = finder.clashes(rpms)
    for name, archives in _repacked_rpms(plan).items():
        rpm_clashes[name].update(archives)
    rpm_clashes[plan.runtime.name].update(officials.amds_releases(plan.release))
    return {
        name: (
            _overlaps_of(plan, name, arch_providers | metas, arch_clashes),
            _overlaps_of(plan, name, rpm_providers | metas, rpm_clashes),
        )
        for name in plan.packages
    }


def _overlaps_of(
    plan: Plan, package: str, providers: Mapping[str, str], clashes: _ByPackage
) -> Overlaps:
    provided = sorted(name for name, provider in providers.items() if provider == package)
    clashing = clashes[package].difference(provided)
    for sibling in plan.with_required(package):
        if package not in plan.with_required(sibling):  # it keeps them away already
            clashing -= clashes[sibling]
    return Overlaps(provided, provided + sorted(clashing))


def _meta_providers(plan: Plan, providers: Mapping[str, str]) -> dict[str, str]:
    """A meta is provided by the first package that brings all of its members; an SDK by devel."""
    known = dict(providers)
    metas = {}
    for meta, members in officials.arch().metas.items():
        wanted = {known.get(member, "") for member in members}
        bringers = [name for name in plan.packages if wanted <= set(plan.with_required(name))]
        if bringers:
            half = "devel" if meta.endswith("-sdk") else plan.recipe.provides_in
            known[meta] = metas[meta] = _provider(plan, bringers[0], half)
    return metas


def _provider(plan: Plan, holder: str, half: str) -> str:
    """Devel can only provide what comes with it."""
    if half == "devel":
        for package in plan.packages.values():
            if package.kind == "devel" and holder in plan.with_required(package.name):
                return package.name
    return holder


def _repacked_rpms(plan: Plan) -> _ByPackage:
    """AMD's names for the archives that each package is made of. Runtime's cover its dependants."""
    archives = {
        name: set(package.archives)
        for name, package in plan.packages.items()
        if plan.runtime.name not in plan.with_required(name) or name not in plan.host.packages
    }
    archives[plan.runtime.name] = {pin.name for pin in plan.host.pins}
    names = defaultdict(set)
    for package, held in archives.items():
        for archive in held:
            if not plan.lock.pins.source_of(archive).is_bare_tree:
                names[package].add(re.sub(r"-dev(?=[0-9.]*$)", "-devel", archive))
    return names


class _Finder:
    """Looks for markers in a plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._libraries = _libraries_by_stem(plan.placements.values())
        self._left_out = {placement.entry.path for placement in plan.dropped}
        self._left_out |= _libraries_by_stem(plan.dropped).keys()

    def providers(self, markers: Markers) -> dict[str, str]:
        """Each name whose contents are here in full, with the package that provides it."""
        providers = {}
        for name, found_by in markers.items():
            if holder := self._holder(found_by):
                half = "devel" if is_devel_name(name) else self._plan.recipe.provides_in
                providers[name] = _provider(self._plan, holder, half)
        return providers

    def clashes(self, markers: Markers) -> _ByPackage:
        """For each package, the names of which it has a marker, or something in one."""
        clashes = defaultdict(set)
        for name, found_by in markers.items():
            for placement in filter(None, map(self._find, found_by)):
                for package in self._packages_at(placement):
                    clashes[package].add(name)
        return clashes

    def _find(self, marker: str) -> Placement | None:
        if marker in self._libraries:
            return self._libraries[marker]
        entry = self._plan.tree.resolve(installed(marker))
        return self._plan.placements[entry.path] if entry else None

    def _holder(self, markers: Iterable[str]) -> str:
        """Empty if the recipe leaves a part of these contents out."""
        found = []
        for marker in markers:
            if placement := self._find(marker):
                found.append(placement)
            elif marker in self._left_out or installed(marker) in self._left_out:
                return ""
        found.sort(key=lambda placement: placement.role != "runtime")
        return found[0].package if found else ""

    def _packages_at(self, placement: Placement) -> list[str]:
        names = [placement.package]
        if placement.entry.kind == "dir":
            packages = self._plan.packages.values()
            names += [other.name for other in packages if paths_in(placement.entry.path, other)]
        return names


def paths_in(directory: str, package: Package) -> tuple[str, ...]:
    start = bisect_left(package.paths, f"{directory}/")
    return package.paths[start : bisect_left(package.paths, f"{directory}0")]  # 0 follows /


def _libraries_by_stem(placements: Iterable[Placement]) -> dict[str, Placement]:
    return {
        library_stem(soname_of(placement.entry)): placement
        for placement in placements
        if placement.entry.elf and is_library(placement.entry)
    }


def settings_of(plan: Plan, package: Package) -> tuple[str, ...]:
    """The files that an admin may edit, and an upgrade must then keep."""
    in_etc = paths_in("/etc", package)
    return tuple(path for path in in_etc if plan.tree.entries[path].kind == "file")
