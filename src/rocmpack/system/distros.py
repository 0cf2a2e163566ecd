"""What the distros have: libraries, interpreters and their packages."""

from collections.abc import Collection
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
    licences: dict[str, str]
    libraries: tuple[Provider, ...]
    interpreters: tuple[Provider, ...]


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
    for provider in distros().interpreters:
        if parent(program) in ("/bin", "/usr/bin") and basename(named or program) in provider.names:
            return provider
    return None


@cache
def shadows_system(name: str) -> bool:
    """Whether a library of this name, on the loader's path, would be taken for the distro's."""
    stem = library_stem(name)
    return bool(stem) and (stem in _system_stems() or matches_any(stem, distros().never_shadow))


@cache
def _system_stems() -> frozenset[str]:
    return frozenset(map(library_stem, system_libraries()))
