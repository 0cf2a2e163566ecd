"""Rules about the parts of a recipe that find nothing to work on."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypeVar

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.messages import printable
from rocmpack.plan.edits import ReplaceText
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Ranged, in_force
from rocmpack.system.loader import Loader
from rocmpack.tree.paths import installed, shown, within
from rocmpack.tree.patterns import PathIndex, matches_any
from rocmpack.tree.tree import Tree, library_names

R = TypeVar("R", bound=Ranged)


@rule("unmatched-pattern", "warning", "recipe")
def unmatched_pattern(plan: Plan) -> Problems:
    """A pattern or a claim in the recipe matches nothing in a release that it applies to.

    AMD may have moved the files, or an earlier `[[package]]` may have taken them all. A package
    that gets no file is not built. What a recipe has from its base is judged only in the base.
    """
    search = _Search(plan)
    unmatched = {
        "[[rule]]": search.rules(),
        "[[conflict]]": search.conflicts(),
        "[[clear_exec_stack]]": search.stack_fixes(),
        "[loader]": search.directories(),
        "[[move]]": search.moves(),
        "[keep]": search.keeps(),
        "skip": search.skips(),
        "[[package]]": search.claims(),
        "[[edit]]": search.edits(),
    }
    hint = "correct it, remove it, or limit it to other releases"
    for table, patterns in unmatched.items():
        for pattern in patterns:
            message = f"{shown(pattern)} in {table} matches nothing in {plan.release}"
            yield Problem(pattern, message, hint)


@rule("fruitless-edit", "error", "recipe")
def fruitless_edit(plan: Plan) -> Problems:
    """An `[[edit]]` names no file, so it will find nothing to replace, and the build will fail.

    Whether a file holds the text is seen only by `stage` and the builds, which read it.
    """
    for edit in plan.edits.in_order:
        if isinstance(edit, ReplaceText) and not edit.paths:
            text = printable(edit.old)
            hint = "correct its paths, remove it, or limit it to other releases"
            yield Problem(text, f"the [[edit]] of {text} names no file of {plan.release}", hint)


def exists_in(tree: Tree, pattern: str) -> bool:
    """A plain path may lead through links."""
    return bool(tree.resolve(installed(pattern)) or PathIndex(tree.entries).matching(pattern))


class _Search:
    """Each method gives the patterns of one kind of table that match nothing."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._recipe = plan.recipe

    def rules(self) -> Iterator[str]:
        for table in self._own(self._recipe.rule):
            yield from _absent(table.paths, self._all_paths)

    def conflicts(self) -> Iterator[str]:
        for conflict in self._own(self._recipe.conflict):
            yield from _absent(conflict.paths, PathIndex(self._plan.unpacked.overlaps))

    def stack_fixes(self) -> Iterator[str]:
        for fix in self._own(self._recipe.clear_exec_stack):
            libraries = PathIndex(path for path, _ in library_names(self._plan.tree))
            yield from _absent(fix.libraries, libraries)

    def directories(self) -> Iterator[str]:
        if directories := [*self._recipe.loader.export, *self._recipe.loader.private]:
            yield from _absent(directories, self._all_paths)

    def moves(self) -> Iterator[str]:
        for move in self._own(self._recipe.move):
            if not any(within(old, installed(move.source)) for old, _ in self._plan.unpacked.moves):
                yield move.source

    def keeps(self) -> Iterator[str]:
        if keep := self._recipe.keep:
            loader = Loader(self._plan.tree, self._plan.loader_directories)
            yield from (name for name in keep.libraries if not loader.find(name))
            yield from (path for path in keep.paths if not exists_in(self._plan.tree, path))

    def skips(self) -> Iterator[str]:
        source = self._recipe.source_for(self._plan.release)
        if source is None or source.inherited:
            return
        for glob in source.at(self._plan.release).skip:
            if not any(matches_any(name, [glob]) for name in self._plan.lock.pins.skipped):
                yield glob

    def claims(self) -> Iterator[str]:
        return (item for claim, item in self._plan.unmatched_claims if not claim.inherited)

    def edits(self) -> Iterator[str]:
        for edit in self._own(self._recipe.edit):
            absent = _absent(edit.paths, self._all_paths)
            yield from (path for path in absent if not self._plan.tree.resolve(installed(path)))

    def _own(self, tables: Iterable[R]) -> list[R]:
        return [table for table in in_force(tables, self._plan.release) if not table.inherited]

    @cached_property
    def _all_paths(self) -> PathIndex:
        dropped = (placement.entry.path for placement in self._plan.dropped)
        return PathIndex([*self._plan.placements, *dropped])


def _absent(patterns: Iterable[str], index: PathIndex) -> list[str]:
    return [pattern for pattern in patterns if not index.matching(pattern)]
