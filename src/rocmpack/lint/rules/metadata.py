"""Rules on what a recipe's `[arch]` and `[rpm]` tables do to the derived metadata."""

from collections.abc import Iterable

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.messages import some, suggestion
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Additions
from rocmpack.render.arch import ArchPackage, library_packages
from rocmpack.render.metadata import (
    answers_to,
    as_entry,
    derived_metadata,
    lists_of,
    metadata_of,
)
from rocmpack.render.rpm import RpmPackage, library_capabilities
from rocmpack.system.officials import arch
from rocmpack.system.relations import added, name_in, removed
from rocmpack.tree.paths import installed


@rule("removed-dependency", "error", "recipe")
def removed_dependency(plan: Plan) -> Problems:
    """`!name` in `depends` or `requires` takes away something that a package cannot work without.

    That is a library that one of its binaries needs, or a sibling. To name another provider of a
    library on Arch, use `[sonames]`.
    """
    packages = plan.packages.values()
    if not any(removed(package.arch.depends + package.rpm.requires) for package in packages):
        return
    metadata = metadata_of(plan)
    for package in packages:
        if plan.recipe.builds("arch"):
            kept = metadata[package.name].arch.depends
            yield from _lost(package, "arch.depends", _arch_needs(plan, package), kept)
        if plan.recipe.builds("rpm"):
            kept = metadata[package.name].rpm.requires
            yield from _lost(package, "rpm.requires", _rpm_needs(plan, package), kept)


def _arch_needs(plan: Plan, package: Package) -> dict[str, str]:
    """Each dependency, with what it is needed for."""
    needs = dict.fromkeys(package.requires, "its files")
    for soname, name in library_packages(plan, package.needs).items():
        needs.setdefault(name, soname)
    return needs


def _rpm_needs(plan: Plan, package: Package) -> dict[str, str]:
    needs = {plan.packages[sibling].rpm_name: "its files" for sibling in package.requires}
    return needs | dict.fromkeys(library_capabilities(package.needs), "that library")


def _lost(package: Package, key: str, needs: dict[str, str], kept: Iterable[str]) -> Problems:
    for name in sorted(needs.keys() - set(map(name_in, kept))):
        subject = name.partition("(")[0]
        yield Problem(
            subject,
            f"{key} takes {subject} away from {package.name}, which needs {needs[name]}",
            "keep the dependency, or leave out what needs it; rocmpack why tells what that is",
        )


@rule("unmatched-metadata", "warning", "recipe")
def unmatched_metadata(plan: Plan) -> Problems:
    """An item under `[arch]` or `[rpm]` has no effect.

    Either `!name` takes away what the package does not have, or `backup` or `config` names a
    path that is not one of that package's files.
    """
    packages = [package for package in plan.packages.values() if _has_changes(package)]
    derived = derived_metadata(plan) if packages else {}
    for package in packages:
        if plan.recipe.builds("arch"):
            yield from _idle_removals(package, "arch", derived[package.name].arch)
            backup = ["/" + path.removeprefix("/") for path in added(package.arch.backup)]
            yield from _absent_files(plan, package, "arch.backup", backup)
        if plan.recipe.builds("rpm"):
            yield from _idle_removals(package, "rpm", derived[package.name].rpm)
            config = map(installed, added(package.rpm.config))
            yield from _absent_files(plan, package, "rpm.config", config)


def _has_changes(package: Package) -> bool:
    return any(lists_of(package.arch).values()) or any(lists_of(package.rpm).values())


def _idle_removals(package: Package, table: str, derived: ArchPackage | RpmPackage) -> Problems:
    additions: Additions = getattr(package, table)
    for key, changes in lists_of(additions).items():
        entries = getattr(derived, key)
        for item in removed(changes):
            name = name_in(as_entry(additions, key, item))
            if not any(answers_to(entry, name) for entry in entries):
                message = f"{package.name} has no {item} in {table}.{key} to take away"
                hint = suggestion(item, map(name_in, entries), f"remove !{item}")
                yield Problem(item, message, hint)


def _absent_files(plan: Plan, package: Package, key: str, paths: Iterable[str]) -> Problems:
    for path in paths:
        placement = plan.placements.get(path)
        if placement is None or placement.entry.kind == "dir":
            hint = "name a file by its whole path, or add it with [[file]]"
            yield Problem(path, f"{key} names {path}, which is not a packaged file", hint)
        elif placement.package != package.name:
            message = f"{key} of {package.name} names {path}, which is in {placement.package}"
            yield Problem(path, message, "list it in the table of that package")


@rule("taken-package-name", "warning", "recipe")
def taken_package_name(plan: Plan) -> Problems:
    """A package has the name of another repack in the AUR.

    The AUR refuses the push. From a repository of your own, pacman would take your package for a
    new version of the other, and leave its users with only a part of ROCm.
    """
    recipe = plan.recipe
    taken_over = recipe.follows.packages if recipe.follows else ()
    for name in plan.packages_in("arch") if recipe.builds("arch") else ():
        is_ours = name in taken_over or f"{name}-".startswith(f"{recipe.name}-")
        if name in arch().rivals and not is_ours:
            message = f"{name} is another maintainer's package in the AUR"
            yield Problem(name, message, "give the recipe or that [[package]] another name")


@rule("kernels-leave-host", "error", "recipe")
def kernels_leave_host(plan: Plan) -> Problems:
    """Kernels that were published in Arch's runtime package move into separate builds.

    It cannot depend on those, since AUR helpers build no circle of pkgbases. So whoever upgrades
    with one is left with no kernels, and only a message says so.
    """
    kinds = {name: package.kind for name, package in plan.packages.items()}
    on_arch = [record for record in plan.lock.pins.earlier if record.name_in("arch")]
    main_holders = [kinds.get(name) for record in on_arch for name in record.holders[:1]]
    if not plan.recipe.builds("arch") or "all-gpus" in main_holders:  # a split came in between
        return
    for record in on_arch:
        apart = [name for name in record.holders if name not in plan.host.packages]
        kernels = [name for name in apart if kinds.get(name) == "gpu"]
        if kernels and record.holders[0] == plan.runtime.name:
            yield Problem(
                record.name,
                f"{record.name} {record.version} has kernels that are now in {some(kernels)}, "
                "which it cannot pull in",
                "publish the split without separate first, and set it in a later version",
            )
