"""The ROCm packages that the distros and AMD have themselves."""

from collections import defaultdict
from functools import cache

from msgspec import Struct

from rocmpack.data import load
from rocmpack.system.release import Release
from rocmpack.system.rocm import libraries

# By package. A marker is a library's name without `.so`, or a path.
Markers = dict[str, tuple[str, ...]]


class Arch(Struct, frozen=True, forbid_unknown_fields=True):
    rivals: tuple[str, ...]
    own_places: tuple[str, ...]
    metas: dict[str, tuple[str, ...]]
    virtual: dict[str, str]
    packages: Markers
    shares: Markers

    def contents(self) -> Markers:
        """All that each package is known to have."""
        return {
            name: (
                *self.packages.get(name, ()),
                *self.shares.get(name, ()),
                *(f"{place}/{name}" for place in self.own_places),
            )
            for name in self.packages | self.shares
        }


class _Names(Struct, frozen=True, forbid_unknown_fields=True):
    markers: Markers
    releases: str = ""
    with_series: bool = False


class _Versioned(Struct, frozen=True, forbid_unknown_fields=True):
    names: tuple[str, ...]
    releases: tuple[str, ...]
    every_series: str = ""  # a range, in which a repack's own series has these names too


class _Rpms(Struct, frozen=True, forbid_unknown_fields=True):
    root: str
    names: tuple[_Names, ...]
    versioned: tuple[_Versioned, ...]


@cache
def arch() -> Arch:
    return load("arch", Arch)


@cache
def _rpms() -> _Rpms:
    return load("rpms", _Rpms)


def rpm_markers(release: Release) -> Markers:
    """The rpms that a repack of this release may stand for."""
    markers: Markers = defaultdict(tuple)
    for stem, library in libraries().libraries.items():
        if library.rpm not in ("", _rpms().root):
            markers[library.rpm] += (stem,)
    for table in _rpms().names:
        if release.is_in(table.releases):
            for name, more in table.markers.items():
                markers[name] += more
                if table.with_series:
                    markers[name + release.series] += more
    return markers


def amds_releases(release: Release) -> list[str]:
    """The rpms that the rest of each of AMD's releases requires, this one's among them."""
    names = [_rpms().root]
    for table in _rpms().versioned:
        numbers = list(table.releases)
        if table.every_series and release.is_in(table.every_series):
            numbers.append(release.series)
        names += [name + number for name in table.names for number in numbers]
    return names
