"""Entries of depends, provides and their kin, in Arch's spelling and in RPM's."""

import re
from collections.abc import Iterable, Mapping

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import filled, name_values
from rocmpack.system.distros import system_libraries
from rocmpack.system.release import Release

_OPERATOR = re.compile(r" ?([<>]=?|=) ?")


def name_in(entry: str) -> str:
    """`rocblas` for `rocblas=6.1.0`, `rocblas >= 6` and `rocblas: a reason`."""
    if entry.startswith("("):  # one of RPM's choices, which has no one name
        return entry
    return re.split(r"[<>=\s]|: ", entry, maxsplit=1)[0]


def answers_to(entry: str, name: str) -> bool:
    """RPM's entry for a library also goes by its soname, and by the name of Fedora's package."""
    if name_in(entry) == name:
        return True
    if not entry.endswith("(64bit)"):
        return False
    soname = entry.partition("(")[0]
    provider = system_libraries().get(soname)
    if provider and provider.fedora == name:
        return True
    return name in (soname, f"{soname}()(64bit)")


def spaced(entry: str) -> str:
    """RPM wants a space on each side of an operator."""
    return _OPERATOR.sub(r" \1 ", entry)


def without_repeats(entries: Iterable[str], taken: Iterable[str] = ()) -> tuple[str, ...]:
    """The first entry for each name that is not taken."""
    names = set(map(name_in, taken))
    firsts = []
    for entry in entries:
        if name_in(entry) not in names:
            names.add(name_in(entry))
            firsts.append(entry)
    return tuple(firsts)


def own_clashes(plan: Plan, package: str, clashes: Mapping[str, set[str]]) -> list[str]:
    """What a package must conflict with, less what a sibling that it needs keeps away anyway."""
    names = set(clashes.get(package, ()))
    for sibling in plan.with_required(package):
        if package not in plan.with_required(sibling):
            names -= clashes.get(sibling, set())
    return sorted(names)


def retired_names(plan: Plan) -> list[str]:
    """The packages that the recipe gave for earlier releases and gives no more.

    Each requires its siblings at the old version, and so would block the upgrade.
    """
    names = {
        filled(claim.name, name_values(plan.recipe.name))
        for claim in plan.recipe.package
        if not claim.per and _has_ended(claim.releases, plan.release)
    }
    return sorted(names - plan.packages.keys())


def _has_ended(releases: str, release: Release) -> bool:
    return not release.is_in(releases) and not Release(99, 99).is_in(releases)
