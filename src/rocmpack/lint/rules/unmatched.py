"""Rules about the parts of a recipe that find nothing to work on."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

from rocmpack.lint.contents import paths
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import printable
from rocmpack.plan.classify import REPLACED
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Ranged, in_force
from rocmpack.tree.paths import installed, shown, within
from rocmpack.tree.patterns import PathIndex, matches_any
from rocmpack.tree.tree import Tree

R = TypeVar("R", bound=Ranged)


@rule("unmatched-pattern", "warning", "recipe")
def unmatched_pattern(plan: Plan) -> Problems:
    """A pattern or a claim in the recipe matches nothing in a release that it applies to.

    AMD may have moved the files, or an earlier `[[package]]` may have taken them all. A package
    that gets no file is not built. What a recipe has from its base is judged only in the base.
    """
    hint = "correct it, remove it, or limit it to other releases"
    unmatched = chain(_unmatched_paths(plan), _unmatched_keeps(plan), _unmatched_names(plan))
    for table, pattern in unmatched:
        message = f"{shown(pattern)} in {table} matches nothing in {plan.release}"
        yield Problem(pattern, message, hint)


def _unmatched_paths(plan: Plan) -> Iterator[tuple[str, str]]:
    recipe = plan.recipe
    dropped = (placement.entry.path for placement in plan.dropped)
    every_path = PathIndex(chain(plan.placements, dropped))
    for table in _own(recipe.rule, plan):
        yield from _absent("[[rule]]", table.paths, every_path)
    for conflict in _own(recipe.conflict, plan):
        yield from _absent("[[conflict]]", conflict.paths, PathIndex(plan.unpacked.overlaps))
    for fix in _own(recipe.clear_exec_stack, plan):
        libraries = PathIndex(plan.uses.library_names)
        yield from _absent("[[clear_exec_stack]]", fix.libraries, libraries)
    yield from _absent("[loader]", recipe.loader.export, every_path)
    yield from _absent("[loader]", recipe.loader.private, every_path)
    yield from _absent("add_to_path", _unresolved(recipe.add_to_path, plan), every_path)
    for edit in _own(recipe.edit, plan):
        yield from _absent("[[edit]]", _unresolved(edit.paths, plan), every_path)
    moved = [old for old, _ in plan.unpacked.moves]
    for move in _own(recipe.move, plan):
        source = installed(move.source)
        if not any(within(path, source) for path in moved):
            yield "[[move]]", move.source


def _unmatched_keeps(plan: Plan) -> Iterator[tuple[str, str]]:
    keep = plan.recipe.keep
    if keep is None:
        return
    for name in keep.libraries:
        if not plan.uses.loader.find(name):
            yield "[keep]", name
    for path in keep.paths:
        if not exists_in(plan.tree, path):
            yield "[keep]", path


def _unmatched_names(plan: Plan) -> Iterator[tuple[str, str]]:
    source = plan.recipe.source_for(plan.release)
    if source and not source.inherited:
        skipped = plan.lock.pins.main.skipped
        for glob in source.at(plan.release).skip:
            if not any(matches_any(name, [glob]) for name in skipped):
                yield "skip", glob
    for claim, item in plan.unmatched_claims:
        is_for_gpus = claim.per or claim.gfx
        is_ended = item == claim.name and not is_for_gpus
        if is_ended or not claim.inherited:
            yield "[[package]]", item


def _unresolved(paths: Iterable[str], plan: Plan) -> list[str]:
    """A plain path may lead through links."""
    return [path for path in paths if not plan.tree.resolve(installed(path))]


def _own(tables: Iterable[R], plan: Plan) -> list[R]:
    return [table for table in in_force(tables, plan.release) if not table.inherited]


def _absent(table: str, patterns: Iterable[str], index: PathIndex) -> list[tuple[str, str]]:
    return [(table, pattern) for pattern in patterns if not index.matching(pattern)]


@rule("fruitless-edit", "error", "recipe")
def fruitless_edit(plan: Plan) -> Problems:
    """An `[[edit]]` will find nothing to replace, or will find it in a binary, so the build fails.

    `bump` tries each edit on the files, and the lock holds what it found.
    """
    hint = "correct it, remove it, or limit it to other releases"
    for edit in plan.edits.asked:
        text = printable(edit.old)
        name = f"the [[edit]] of {text}"
        found = edit.found
        if not edit.paths:
            yield Problem(text, f"{name} names no file of {plan.release}", hint)
        elif found and not found.holders:
            yield Problem(text, f"{name} finds none in {paths(edit.paths)}", hint)
        elif found and found.binaries:
            message = f"{name} would change a binary: {paths(found.binaries)}"
            yield Problem(text, message, "narrow its paths to text files")


@rule("unchecked-edit", "error", "recipe")
def unchecked_edit(plan: Plan) -> Problems:
    """An `[[edit]]` or its files have changed since it was tried, so it may fail the build."""
    hint = f"run rocmpack render, or bump {plan.release} if the archives are not in the cache"
    for edit in plan.edits.asked if plan.lock.pins.facts else ():
        if edit.paths and edit.found is None:
            text = printable(edit.old)
            yield Problem(text, f"the [[edit]] of {text} has not been tried on its files", hint)


@blind_spot("recipe")
def edits(plan: Plan) -> Iterator[str]:
    if not plan.lock.pins.facts and any(edit.found is None for edit in plan.edits.asked):
        yield "whether each [[edit]] finds its text; the next bump adds that to the lock"


@rule("dropped-addition", "warning", "recipe")
def dropped_addition(plan: Plan) -> Problems:
    """A `[[rule]]` drops a `[[file]]` or a `[[link]]` that the same recipe adds."""
    added = [file.path for file in _own(plan.recipe.file, plan)]
    added += [link.path for link in _own(plan.recipe.link, plan)]
    for path in added:
        if installed(path) not in plan.placements:
            message = f"the recipe adds {shown(path)}, and leaves it out again"
            yield Problem(path, message, "narrow the [[rule]], or remove the table")


@rule("replaced-directory", "warning", "recipe")
def replaced_directory(plan: Plan) -> Problems:
    """A `[[link]]` takes the place of a directory, and the files in that are left out."""
    hint = "[[move]] them to where the link leads, or drop them with a [[rule]]"
    files = [gone for gone in plan.dropped if gone.entry.kind != "dir"]
    replaced = [file.entry.path for file in files if file.rule == REPLACED]
    for link in in_force(plan.recipe.link, plan.release):
        inside = installed(link.path) + "/"
        lost = [path for path in replaced if path.startswith(inside)]
        if lost:
            message = f"the link {shown(link.path)} displaces {paths(lost)}"
            yield Problem(link.path, message, hint)


def exists_in(tree: Tree, pattern: str) -> bool:
    """A plain path may lead through links."""
    if tree.resolve(installed(pattern)):
        return True
    return bool(PathIndex(tree.entries).matching(pattern))
