"""Each package's metadata: what is derived, as the recipe's `[arch]` and `[rpm]` change it.

The PKGBUILD, `.SRCINFO`, the spec, lint and the summary all read this one value.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct, structs

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Additions, RpmAdditions, filled
from rocmpack.render.arch import ArchPackage, derive_arch
from rocmpack.render.overlaps import find_overlaps
from rocmpack.render.relations import Succession
from rocmpack.render.rpm import RpmPackage, derive_rpm
from rocmpack.system.distros import system_libraries
from rocmpack.system.relations import Relation, added, name_in, removed
from rocmpack.tree.paths import installed

Described = TypeVar("Described", ArchPackage, RpmPackage)


class Metadata(Struct, frozen=True):
    arch: ArchPackage
    rpm: RpmPackage


def description_of(plan: Plan) -> str:
    """That of all the packages together."""
    values = plan.recipe.values_at(plan.release)
    return filled(plan.recipe.description, values)


def derived_metadata(plan: Plan) -> dict[str, Metadata]:
    """What the packages would have if the recipe said nothing."""
    on_arch = Succession(plan, "arch")
    as_rpms = Succession(plan, "rpm")
    derived = {}
    for name, (arch_overlaps, rpm_overlaps) in find_overlaps(plan).items():
        derived[name] = Metadata(
            derive_arch(plan, plan.packages[name], arch_overlaps, on_arch),
            derive_rpm(plan, plan.packages[name], rpm_overlaps, as_rpms),
        )
    return derived


def metadata_of(plan: Plan) -> dict[str, Metadata]:
    arch = {}
    rpm = {}
    for name, derived in derived_metadata(plan).items():
        package = plan.packages[name]
        arch[name] = _changed(derived.arch, package.arch)
        rpm[name] = _changed(derived.rpm, package.rpm)
    _make_peace(plan, arch)
    _make_peace(plan, rpm)
    return {name: Metadata(arch[name], rpm[name]) for name in plan.packages}


def lists_of(additions: Additions) -> dict[str, tuple[str, ...]]:
    return {key: items for key, items in structs.asdict(additions).items() if key != "message"}


def as_entry(additions: Additions, key: str, item: str) -> str:
    """An item of the recipe, as the metadata spells it."""
    if key == "backup":
        return item.removeprefix("/")
    if key == "config":
        return installed(item)
    if isinstance(additions, RpmAdditions):  # rpm wants a space on each side of an operator
        return re.sub(r" ?([<>]=?|=) ?", r" \1 ", item)
    return item


def answers_to(entry: str, name: str) -> bool:
    """RPM's entry for a library also goes by its soname, and by the name of Fedora's package."""
    if not entry.endswith("(64bit)"):
        return name == name_in(entry)
    soname = entry.partition("(")[0]
    provider = system_libraries().get(soname)
    if provider and provider.fedora == name:
        return True
    return name in (entry, soname, f"{soname}()(64bit)")


def _changed(package: Described, additions: Additions) -> Described:
    lists = {}
    for key, changes in lists_of(additions).items():
        new = [as_entry(additions, key, item) for item in added(changes)]
        unwanted = [as_entry(additions, key, item) for item in removed(changes)]
        lists[key] = _changed_list(getattr(package, key), new, unwanted)
    return structs.replace(package, **lists).tidied()


def _changed_list(derived: Sequence[str], new: list[str], unwanted: list[str]) -> tuple[str, ...]:
    """A new entry takes the place of a derived one of its name, unless that has a version."""
    restated = set(map(name_in, new))
    kept = [entry for entry in derived if entry.partition(": ")[0] not in restated]
    for name in map(name_in, unwanted):
        kept = [entry for entry in kept if not answers_to(entry, name)]
    return tuple(dict.fromkeys(kept + new))


def _make_peace(plan: Plan, packages: dict[str, Described]) -> None:
    """Packages that divide one tree must install together, whatever each conflicts with."""
    names = {package.name for package in packages.values()}
    provides: dict[str, dict[str, str]] = defaultdict(dict)  # each provider's version of a name
    for key, package in packages.items():
        for entry in package.provides:
            relation = Relation.parse(entry)
            provides[relation.name][key] = relation.version
    for key, package in packages.items():
        conflicts = []
        for entry in package.conflicts:
            if entry in names:
                continue
            other_providers = provides[entry].keys() - {key}
            if not other_providers:
                conflicts.append(entry)
            elif isinstance(package, RpmPackage):  # a real rpm has this name too; a provide has not
                conflicts.append(f"{entry}(x86-64)")
            else:
                conflicts += _around_provides(plan, key, entry, provides[entry])
        packages[key] = structs.replace(package, conflicts=tuple(conflicts))


def _around_provides(plan: Plan, package: str, name: str, versions: dict[str, str]) -> list[str]:
    """Conflicts that a real Arch package of this name meets, and siblings' provides do not.

    A provide's `6.1.0` is equal to `6.1.0-0`, and every real pkgrel is higher.
    """
    release = str(plan.release)
    if set(versions.values()) != {release}:
        return []
    apart = versions.keys() - plan.build_of(package).packages.keys()
    if not apart:
        return [f"{name}<{release}-0", f"{name}>{release}-0"]
    # An AUR helper upgrades one build at a time, and a package before those that require it.
    is_first = all(package in plan.with_required(provider) for provider in apart)
    return [f"{name}>{release}-0"] if is_first else []
