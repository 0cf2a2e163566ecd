"""Rules on what a recipe's `[arch]` and `[rpm]` tables do to the derived metadata."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.messages import suggestion
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import ArchAdditions, RpmAdditions
from rocmpack.render.arch import library_packages
from rocmpack.render.metadata import added, derived_metadata, metadata_of, removed
from rocmpack.render.relations import answers_to, name_in
from rocmpack.render.rpm import library_capabilities
from rocmpack.tree.paths import installed


@rule("removed-dependency", "error", "recipe")
def removed_dependency(plan: Plan) -> Problems:
    """`!name` in `depends` or `requires` takes away something that a package cannot work without.

    That is a library that one of its binaries needs, or a sibling. To name another provider of a
    library on Arch, use `[sonames]`.
    """
    packages = [
        package
        for package in plan.packages.values()
        if removed(package.arch.depends) or removed(package.rpm.requires)
    ]
    if not packages:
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
    packages = [
        package
        for package in plan.packages.values()
        if package.arch != ArchAdditions() or package.rpm != RpmAdditions()
    ]
    if not packages:
        return
    derived = derived_metadata(plan)
    for package in packages:
        if plan.recipe.builds("arch"):
            has = structs.asdict(derived[package.name].arch)
            yield from _idle_removals(package, "arch", package.arch, has)
            backup = ["/" + path.removeprefix("/") for path in added(package.arch.backup)]
            yield from _absent_files(plan, package, "arch.backup", backup)
        if plan.recipe.builds("rpm"):
            has = structs.asdict(derived[package.name].rpm)
            yield from _idle_removals(package, "rpm", package.rpm, has)
            config = map(installed, added(package.rpm.config))
            yield from _absent_files(plan, package, "rpm.config", config)


def _idle_removals(
    package: Package,
    table: str,
    additions: ArchAdditions | RpmAdditions,
    derived: dict[str, tuple[str, ...]],
) -> Problems:
    for key, item in _removals(additions):
        if key == "config":
            is_there = installed(item) in derived[key]
        else:
            is_there = any(answers_to(entry, name_in(item)) for entry in derived[key])
        if not is_there:
            hint = suggestion(item, map(name_in, derived[key]), f"remove !{item}")
            yield Problem(item, f"{package.name} has no {item} in {table}.{key} to take away", hint)


def _removals(additions: ArchAdditions | RpmAdditions) -> Iterator[tuple[str, str]]:
    for key, changes in structs.asdict(additions).items():
        if key != "message":
            yield from ((key, item) for item in removed(changes))


def _absent_files(plan: Plan, package: Package, key: str, paths: Iterable[str]) -> Problems:
    for path in paths:
        placement = plan.placements.get(path)
        if placement is None or placement.entry.kind == "dir":
            hint = "name a file by its whole path, or add it with [[file]]"
            yield Problem(path, f"{key} names {path}, which is not a packaged file", hint)
        elif placement.package != package.name:
            message = f"{key} of {package.name} names {path}, which is in {placement.package}"
            yield Problem(path, message, "list it in the table of that package")
