"""What a package needs from the distro, as sonames and interpreters. Names come in at render."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from rocmpack.system.distros import Provider, distros, system_libraries
from rocmpack.system.loader import Loader
from rocmpack.system.outside import DistroPackage, is_optional_link
from rocmpack.system.release import version_order
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, basename, parent
from rocmpack.tree.tree import Route, Tree

UNRESOLVED_SONAME = "unresolved-soname"
_ELF_LOADERS = ("/lib64/ld-linux-x86-64.so.2", "/usr/lib64/ld-linux-x86-64.so.2")


class Dependencies(Struct, frozen=True):
    sonames: tuple[str, ...] = ()
    versions: tuple[tuple[str, str], ...] = ()  # soname, and the highest version of each family
    interpreters: tuple[Provider, ...] = ()
    required: tuple[DistroPackage, ...] = ()  # what no soname stands for
    optional: tuple[DistroPackage, ...] = ()


def needs_of(entries: Iterable[Entry], loader: Loader, also: Iterable[str] = ()) -> Dependencies:
    sonames = set(also)
    versions: set[str] = set()
    interpreters = set()
    for entry in entries:
        if entry.elf:
            unmet = (name for name in entry.elf.needed if not loader.find(name, entry))
            sonames.update(name for name in unmet if not is_optional_link(entry.path, name))
            versions.update(entry.elf.versions)
        elif entry.interpreter and (provider := system_interpreter(entry.interpreter)):
            interpreters.add(provider)
    return Dependencies(
        sonames=tuple(sorted(sonames)),
        versions=_highest_versions(versions, sonames),
        interpreters=tuple(sorted(interpreters, key=lambda provider: provider.arch)),
    )


def _highest_versions(needs: set[str], sonames: Collection[str]) -> tuple[tuple[str, str], ...]:
    """Each of `needs` reads like `libc.so.6:GLIBC_2.34`."""
    by_family = {need.rpartition("_")[0]: need for need in sorted(needs, key=version_order)}
    highest = []
    for need in sorted(by_family.values()):
        soname, _, version = need.rpartition(":")
        if soname in sonames:
            highest.append((soname, version))
    return tuple(highest)


def system_interpreter(interpreter: str) -> Provider | None:
    """Who provides `/usr/bin/perl` or `/usr/bin/env perl`."""
    if interpreter in _ELF_LOADERS:
        return system_libraries()[basename(interpreter)]
    program, _, named = interpreter.partition(" ")
    if parent(program) not in ("/bin", "/usr/bin"):
        return None
    for provider in distros().interpreters:
        if basename(named or program) in provider.names:
            return provider
    return None


def own_interpreter(interpreter: str, tree: Tree) -> Route | None:
    program, _, named = interpreter.partition(" ")
    places = [f"{PREFIX}/bin/{named}", f"/usr/bin/{named}"] if named else [program]
    return next((route for route in map(tree.route, places) if route.entry), None)
