"""What ROCm wants from the distro beyond the libraries that it cannot load without."""

from collections.abc import Iterable
from functools import cache

from msgspec import Struct, structs

from rocmpack.data import load
from rocmpack.system.distros import distros, system_libraries
from rocmpack.system.release import under_usual_prefix
from rocmpack.tree.patterns import Patterns, matches_any

_DISTROS = ("fedora", "el", "debian", "ubuntu")


class DistroPackage(Struct, frozen=True, order=True):
    """An empty name means that nothing is needed, or to be had, on that distro."""

    arch: str
    fedora: str
    reason: str = ""  # why one would want it; empty if it is required


class _Row(Struct, frozen=True, forbid_unknown_fields=True):
    names: tuple[str, ...]
    arch: str = ""
    fedora: str = ""
    reason: str = ""
    paths: tuple[str, ...] = ()

    @property
    def package(self) -> DistroPackage:
        return DistroPackage(self.arch, self.fedora, self.reason)


class _Outside(Struct, frozen=True, forbid_unknown_fields=True):
    bundled_for_tests: tuple[str, ...]
    optional_links: tuple[_Row, ...]
    opened: tuple[_Row, ...]
    requirements: tuple[_Row, ...]


@cache
def _outside() -> _Outside:
    return load("outside", _Outside)


def is_bundled_for_tests(soname: str) -> bool:
    return matches_any(soname, _outside().bundled_for_tests)


def is_optional_link(path: str, soname: str) -> bool:
    """Whether nothing else is lost when the binary at `path` fails to load for lack of `soname`."""
    return for_optional_link(path, soname) is not None


def for_optional_link(path: str, soname: str) -> DistroPackage | None:
    for row in _named(_outside().optional_links, soname):
        if under_usual_prefix(path) in Patterns(row.paths):
            return row.package
    return None


@cache
def for_opened(name: str) -> list[DistroPackage]:
    """Who has a library whose name a binary holds, and which it probably opens while it runs."""
    if rows := _named(_outside().opened, name):
        return [row.package for row in rows]
    if provider := system_libraries().get(name):
        return [DistroPackage(provider.arch, provider.fedora, f"{name} is opened at run time")]
    return []


@cache
def for_requirement(requirement: str, *, is_weak: bool = False) -> DistroPackage | None:
    """The distros' names for what an archive requires. Of `a | b`, the first known one counts."""
    for name in requirement.split(" | "):
        if package := _translated(name):
            if is_weak and not package.reason:
                return structs.replace(package, reason="AMD recommends it")
            return package
    return None


def _translated(name: str) -> DistroPackage | None:
    if rows := _named(_outside().requirements, name):
        return rows[0].package
    # If a binary links one of these, its soname makes the package a hard dependency.
    for provider in (*distros().libraries, *distros().interpreters):
        if name in map(provider.on, _DISTROS) and (provider.arch or provider.fedora):
            return DistroPackage(provider.arch, provider.fedora, "AMD's packages ask for it")
    return None


def _named(rows: Iterable[_Row], name: str) -> list[_Row]:
    return [row for row in rows if matches_any(name, row.names)]
