"""Entries of depends, provides and their kin, in Arch's spelling and in RPM's."""

from collections.abc import Iterable, Mapping

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import filled, name_values
from rocmpack.system.relations import Relation
from rocmpack.system.release import Release


def name_in(entry: str) -> str:
    return Relation.parse(entry).name


def without_repeats(entries: Iterable[str], taken: Iterable[str] = ()) -> tuple[str, ...]:
    """The first entry for each name that is not taken."""
    taken_names = set(map(name_in, taken))
    firsts: dict[str, str] = {}
    for entry in entries:
        firsts.setdefault(name_in(entry), entry)
    return tuple(entry for name, entry in firsts.items() if name not in taken_names)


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
