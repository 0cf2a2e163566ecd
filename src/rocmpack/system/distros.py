"""What the distros have: libraries, interpreters and their packages."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cache

from msgspec import Struct

from rocmpack.data import load
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.patterns import matches_any

_ELF_LOADERS = ("/lib64/ld-linux-x86-64.so.2", "/usr/lib64/ld-linux-x86-64.so.2")


class Provider(Struct, frozen=True, forbid_unknown_fields=True):
    """The package that has something on each distro. An empty name means that there is none."""

    names: tuple[str, ...] = ()
    arch: str = ""
    fedora: str = ""
    debian: str = ""
    ubuntu: str | None = None  # None: as on Debian
    el: str | None = None  # None: as on Fedora

    def on(self, distro: str) -> str:
        name: str | None = getattr(self, distro)
        if name is not None:
            return name
        return self.debian if distro == "ubuntu" else self.fedora


class Distros(Struct, frozen=True, forbid_unknown_fields=True):
    never_shadow: tuple[str, ...]
    symbol_versions: tuple[str, ...]
    foreign_interpreters: dict[str, str]
    arch_links: dict[str, str]
    licences: dict[str, str]
    libraries: tuple[Provider, ...]
    interpreters: tuple[Provider, ...]
    for_building: tuple[Provider, ...]


@cache
def distros() -> Distros:
    return load("distros", Distros)


@cache
def system_libraries() -> dict[str, Provider]:
    return {name: provider for provider in distros().libraries for name in provider.names}


def is_provided(soname: str, recipes_sonames: Collection[str]) -> bool:
    """Whether both Arch and Fedora have a library."""
    provider = system_libraries().get(soname, Provider())
    return soname in recipes_sonames or bool(provider.arch and provider.fedora)


def system_interpreter(interpreter: str) -> Provider | None:
    """Who provides `/usr/bin/perl` or `/usr/bin/env perl`."""
    if interpreter in _ELF_LOADERS:
        return system_libraries()[basename(interpreter)]
    program, _, named = interpreter.partition(" ")
    if parent(program) not in ("/bin", "/usr/bin"):
        return None
    name = basename(named or program)
    for provider in distros().interpreters:
        if name in provider.names:
            return provider
    return None


def for_building(name: str) -> Provider | None:
    """Who has a header, or a package like `cmake(ZLIB)`. It has no names if every system does."""
    top, slash, _ = name.lower().partition("/")
    return building_providers().get(top + slash)


@cache
def building_providers() -> dict[str, Provider]:
    return {name: provider for provider in distros().for_building for name in provider.names}


class _Filesystem(Struct, frozen=True, forbid_unknown_fields=True):
    directories: tuple[str, ...]


def is_system_directory(path: str) -> bool:
    """Whether the distro owns it."""
    names = path.split("/")
    for globs in _system_directories():
        if len(names) <= len(globs) and all(map(_fits, names, globs)):
            return True
    return False


def _fits(name: str, glob: str) -> bool:
    """Most are plain names, and compiling a pattern for each would show in lint's time."""
    return fnmatchcase(name, glob) if "*" in glob else name == glob


@cache
def _system_directories() -> list[list[str]]:
    return [path.split("/") for path in load("filesystem", _Filesystem).directories]


@cache
def shadows_system(name: str) -> bool:
    """Whether a library of this name, on the loader's path, would be taken for the distro's."""
    stem = library_stem(name)
    return bool(stem) and (stem in _system_stems() or matches_any(stem, distros().never_shadow))


@cache
def _system_stems() -> frozenset[str]:
    return frozenset(map(library_stem, system_libraries()))
