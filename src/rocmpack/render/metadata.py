"""Each package's metadata: what is derived, as the recipe's `[arch]` and `[rpm]` change it.

The PKGBUILD, `.SRCINFO`, the spec, lint and the summary all read this one value.
"""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec import Struct, structs

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import ArchAdditions, RpmAdditions, filled, name_values, release_values
from rocmpack.render.arch import ArchPackage, derive_arch
from rocmpack.render.overlaps import Finder
from rocmpack.render.relations import answers_to, name_in, spaced, without_repeats
from rocmpack.render.rpm import RpmPackage, derive_rpm
from rocmpack.tree.paths import installed

Described = TypeVar("Described", ArchPackage, RpmPackage)


class Metadata(Struct, frozen=True):
    arch: ArchPackage
    rpm: RpmPackage


def description_of(plan: Plan) -> str:
    """That of all the packages together."""
    values = name_values(plan.recipe.name) | release_values(plan.release)
    return filled(plan.recipe.description, values)


def derived_metadata(plan: Plan) -> dict[str, Metadata]:
    """What the packages would have if the recipe said nothing."""
    finder = Finder(plan)
    arch = derive_arch(plan, finder)
    rpm = derive_rpm(plan, finder)
    return {name: Metadata(arch[name], rpm[name]) for name in plan.packages}


def metadata_of(plan: Plan) -> dict[str, Metadata]:
    derived = derived_metadata(plan)
    arch = {}
    rpm = {}
    for name, package in plan.packages.items():
        arch[name] = _changed_arch(derived[name].arch, package.arch)
        rpm[name] = _changed_rpm(derived[name].rpm, package.rpm)
    return {
        name: Metadata(_at_peace(arch[name], arch.values()), _at_peace(rpm[name], rpm.values()))
        for name in plan.packages
    }


def _changed_arch(derived: ArchPackage, additions: ArchAdditions) -> ArchPackage:
    depends = _changed(derived.depends, additions.depends)
    optdepends = _changed(derived.optdepends, additions.optdepends)
    backup = [path.removeprefix("/") for path in added(additions.backup)]
    return structs.replace(
        derived,
        depends=depends,
        optdepends=without_repeats(optdepends, taken=depends),
        provides=_changed(derived.provides, additions.provides),
        conflicts=_changed(derived.conflicts, additions.conflicts),
        replaces=_changed(derived.replaces, additions.replaces),
        groups=_changed(derived.groups, additions.groups),
        backup=tuple(dict.fromkeys(backup)),
        message=additions.message.strip("\n"),
    )


def _changed_rpm(derived: RpmPackage, additions: RpmAdditions) -> RpmPackage:
    def changed(entries: Sequence[str], changes: Sequence[str]) -> tuple[str, ...]:
        return _changed(entries, [spaced(change) for change in changes])

    requires = changed(derived.requires, additions.requires)
    recommends = without_repeats(changed(derived.recommends, additions.recommends), taken=requires)
    config = set(derived.config) - set(map(installed, removed(additions.config)))
    config.update(map(installed, added(additions.config)))
    return structs.replace(
        derived,
        requires=requires,
        recommends=recommends,
        suggests=without_repeats(derived.suggests, taken=requires + recommends),
        provides=changed(derived.provides, additions.provides),
        conflicts=changed(derived.conflicts, additions.conflicts),
        obsoletes=changed(derived.obsoletes, additions.obsoletes),
        config=tuple(sorted(config)),
    )


def added(changes: Iterable[str]) -> list[str]:
    return [change for change in changes if not change.startswith("!")]


def removed(changes: Iterable[str]) -> list[str]:
    return [change.removeprefix("!") for change in changes if change.startswith("!")]


def _changed(derived: Sequence[str], changes: Sequence[str]) -> tuple[str, ...]:
    """An added entry takes the place of a derived one of its name, unless that has a version."""
    unwanted = list(map(name_in, removed(changes)))
    restated = set(map(name_in, added(changes)))
    kept = []
    for entry in derived:
        if any(answers_to(entry, name) for name in unwanted):
            continue
        if entry.partition(": ")[0] not in restated:
            kept.append(entry)
    return tuple(dict.fromkeys([*kept, *added(changes)]))


def _at_peace(package: Described, everyone: Iterable[Described]) -> Described:
    """Packages that divide one tree must install together, whatever each conflicts with."""
    ours = {package.name}
    for sibling in everyone:
        if sibling.name != package.name:
            ours.add(sibling.name)
            ours.update(map(name_in, sibling.provides))
    conflicts = tuple(entry for entry in package.conflicts if entry not in ours)
    return structs.replace(package, conflicts=conflicts)
