"""Whose packages a plan's contents stand for: Arch's official ones, and AMD's rpms."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from msgspec import Struct

from rocmpack.data import load
from rocmpack.plan.draft import Placement
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import filled, release_values
from rocmpack.system import officials
from rocmpack.system.rocm import libraries
from rocmpack.tree.entry import is_library, library_stem, soname_of
from rocmpack.tree.paths import installed

_Markers = dict[str, tuple[str, ...]]


class _Rpms(Struct, frozen=True, forbid_unknown_fields=True):
    markers: _Markers
    releases: str = ""


class _Overlaps(Struct, frozen=True, forbid_unknown_fields=True):
    arch: _Markers
    members: dict[str, tuple[str, ...]]
    rpms: tuple[_Rpms, ...]


@cache
def _overlaps() -> _Overlaps:
    return load("overlaps", _Overlaps)


class Finder:
    """Looks for markers in a plan. A marker is a library's stem, or a path."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._libraries = _libraries_by_stem(plan.placements.values())
        self._left_out = {placement.entry.path for placement in plan.dropped}
        self._left_out |= _libraries_by_stem(plan.dropped).keys()

    def find(self, marker: str) -> Placement | None:
        if marker in self._libraries:
            return self._libraries[marker]
        entry = self._plan.tree.resolve(installed(marker))
        return self._plan.placements[entry.path] if entry else None

    def holder(self, markers: Iterable[str]) -> Placement | None:
        """Where these contents are, unless the recipe leaves a part of them out."""
        found = []
        for marker in markers:
            if placement := self.find(marker):
                found.append(placement)
            elif marker in self._left_out or installed(marker) in self._left_out:
                return None
        return min(found, key=lambda placement: placement.role != "runtime", default=None)

    def clashes(self, markers: Mapping[str, Iterable[str]]) -> dict[str, set[str]]:
        """For each of our packages, the names of which it has a marker, or something in one."""
        clashes = defaultdict(set)
        for name, found_by in markers.items():
            for placement in filter(None, map(self.find, found_by)):
                for package in self._plan.packages.values():
                    if package.name == placement.package or paths_in(placement.entry.path, package):
                        clashes[package.name].add(name)
        return clashes


def paths_in(directory: str, package: Package) -> tuple[str, ...]:
    start = bisect_left(package.paths, f"{directory}/")
    return package.paths[start : bisect_left(package.paths, f"{directory}0")]  # 0 follows /


def _libraries_by_stem(placements: Iterable[Placement]) -> dict[str, Placement]:
    return {
        library_stem(soname_of(placement.entry)): placement
        for placement in placements
        if placement.entry.elf and is_library(placement.entry)
    }


def provided_officials(plan: Plan, finder: Finder) -> dict[str, str]:
    """Each of Arch's official packages that is here in full, with the package that provides it."""
    providers = {}
    for name, markers in officials.arch().packages.items():
        if holder := finder.holder(markers):
            providers[name] = _provider(plan, holder.package, plan.recipe.provides_in)
    for pin in plan.sources:
        if pin.name in officials.arch().metas and _has_members(pin.name, providers):
            half = "devel" if pin.name.endswith("-sdk") else plan.recipe.provides_in
            providers[pin.name] = _provider(plan, plan.runtime.name, half)
    return providers


def _provider(plan: Plan, holder: str, half: str) -> str:
    """Devel can only provide what comes with it."""
    if half == "devel":
        for package in plan.packages.values():
            if package.kind == "devel" and holder in plan.with_required(package.name):
                return package.name
    return holder


def _has_members(meta: str, provided: dict[str, str]) -> bool:
    members = _overlaps().members.get(meta)
    if members is None:
        return meta in provided
    return all(_has_members(member, provided) for member in members)


def clashing_officials(finder: Finder) -> dict[str, set[str]]:
    """For each package, Arch's official ones that have some of the same files."""
    markers = {}
    for name, own in officials.arch().packages.items():
        markers[name] = [*own, *_overlaps().arch.get(name, ()), f"include/{name}"]
    return finder.clashes(markers)


def clashing_rpms(plan: Plan, finder: Finder) -> dict[str, set[str]]:
    """For each package, AMD's rpms of the same files."""
    if plan.lock.pins.main.is_bare_tree:
        return _rpms_by_contents(plan, finder)
    clashes = {plan.runtime.name: {pin.name for pin in plan.sources}}
    for name, package in plan.packages.items():
        if plan.runtime.name not in plan.with_required(name):
            clashes[name] = set(package.archives)
    if plan.lock.pins.main.format == "deb":
        return {package: set(map(_rpm_name, debs)) for package, debs in clashes.items()}
    return clashes


def _rpm_name(archive: str) -> str:
    """A deb has the rpm's name, but for its `-dev`."""
    return re.sub(r"-dev(?=[0-9.]*$)", "-devel", archive)


def _rpms_by_contents(plan: Plan, finder: Finder) -> dict[str, set[str]]:
    markers = defaultdict(list)
    for stem, library in libraries().libraries.items():
        if library.rpm:
            markers[library.rpm].append(stem)
    for table in _overlaps().rpms:
        if plan.release.is_in(table.releases):
            for name, more in table.markers.items():
                markers[filled(name, release_values(plan.release))] += more
    return finder.clashes(markers)
