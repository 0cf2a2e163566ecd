"""`out/`: what it should hold and what it does, by the stamps of what rocmpack last wrote there."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from rocmpack.lint.rules.repository import INPUTS, Checkout, Output, stamp_of
from rocmpack.messages import RocmpackError
from rocmpack.plan.packages import devel_name
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.schema import Recipe, digest_of, filled, name_values
from rocmpack.render.files import render_builds
from rocmpack.repo import atomic
from rocmpack.repo.history import clones_of
from rocmpack.repo.journal import PARTIAL, transaction
from rocmpack.repo.ownership import is_users, write_own
from rocmpack.repo.workspace import Workspace
from rocmpack.system.release import parse_release
from rocmpack.tree.paths import within

STAMPS = ".rocmpack-stamps"
_STAMP = re.compile(r"^\s*([0-9a-f]{16})[ \t]+([^/\0\n]+?)\s*$", re.MULTILINE)


def checkout_of(workspace: Workspace, plan: Plan) -> Checkout:
    outputs = []
    for pkgbase, rendered in render_builds(plan).items():
        out = workspace.out(pkgbase)
        found = {}
        for name in {*rendered, *stamped_files(out)}:
            path = out / name
            if path.is_file():
                found[name] = path.read_bytes()
        outputs.append(Output(pkgbase, rendered, found, read_stamps(out)))
    return Checkout(
        plan.recipe,
        plan.lock,
        outputs=outputs,
        inputs=_inputs_of(plan),
        clones=clones_of(workspace.root, plan.recipe.name, workspace.names()),
        shared_names=_shared_names(workspace, plan),
        shared_prefix=_shared_prefix(workspace, plan),
    )


def read_stamps(directory: Path) -> dict[str, str]:
    """Each file's digest by its name, and under INPUTS that of the recipe and the pins."""
    path = directory / STAMPS
    return parse_stamps(path.read_bytes()) if path.is_file() else {}


def parse_stamps(content: bytes) -> dict[str, str]:
    text = content.decode("utf-8-sig", errors="replace")
    return {name: stamp for stamp, name in _STAMP.findall(text)}


def is_made_from(stamps: bytes, plan: Plan) -> bool:
    return parse_stamps(stamps).get(INPUTS) == _inputs_of(plan)


def _inputs_of(plan: Plan) -> str:
    return digest_of((plan.recipe.stamped, plan.lock.pins.document))


def stamped_files(directory: Path) -> list[str]:
    stamps = read_stamps(directory)
    return [name for name in stamps if name != INPUTS and (directory / name).is_file()]


def write_stamped(
    directory: Path, files: Mapping[str, bytes], inputs: str = "", optional: Collection[str] = ()
) -> list[Path]:
    """Make these the generated files of a directory. Returns the paths that changed.

    A user's own version of an `optional` file stays in its place.
    """
    before = read_stamps(directory)

    def is_own(name: str, content: bytes) -> bool:
        return name == STAMPS or stamp_of(content) == before.get(name)

    theirs = {name for name in optional if is_users(directory, name, files.get(name), is_own)}
    wanted = {name: content for name, content in files.items() if name not in theirs}
    stamps = {name: stamp_of(content) for name, content in wanted.items()}
    if inputs:
        stamps[INPUTS] = inputs
    lines = [f"{stamps[name]}  {name}\n" for name in sorted(stamps)]
    wanted[STAMPS] = "".join(lines).encode()
    former = [name for name in stamped_files(directory) if name not in theirs]
    return write_own(directory, wanted, is_own, former)


def retire(directory: Path, generated: Iterable[str]) -> list[Path]:
    """Remove the directory of a build that has ended, unless something in it is the user's."""
    stamps = read_stamps(directory)
    names = {*stamped_files(directory), STAMPS, *generated}

    def is_own(name: str, content: bytes) -> bool:
        return name not in stamps or stamp_of(content) == stamps[name]

    with transaction() as journal:
        journal.claim(directory)
        others = set(os.listdir(directory)) - names
        is_empty = all(name.endswith(PARTIAL) for name in others)
        if not is_empty:
            names.discard(".gitignore")  # it keeps built packages out of git
        changed = write_own(directory, {}, is_own, sorted(names))
        if is_empty and not any(path.suffix == ".orig" for path in changed):
            journal.claim(directory.parent)
            atomic.move(directory, journal.temporary_beside(directory))
    return changed


def _shared_prefix(workspace: Workspace, plan: Plan) -> str:
    """The other recipe whose own prefix is this one's, or lies in it or around it."""
    if not plan.recipe.prefix:
        return ""
    ours = plan.recipe.prefix_at(plan.release)
    for other in _other_recipes(workspace, plan):
        theirs = other.prefix
        with suppress(RocmpackError):
            if pins := workspace.pins(other.name):
                theirs = other.prefix_at(parse_release(pins.release))
        if other.prefix and (within(ours, theirs) or within(theirs, ours)):
            return other.path
    return ""


def _other_recipes(workspace: Workspace, plan: Plan) -> list[Recipe]:
    others = []
    for name in workspace.names():
        if name != plan.recipe.name:
            with suppress(RocmpackError, OSError):  # a broken one is reported in its own turn
                others.append(workspace.recipe(name))
    return others


def _shared_names(workspace: Workspace, plan: Plan) -> dict[str, str]:
    """The plan's package names that another recipe gives too, with that recipe's path."""
    ours = _package_names(plan)
    shared = {}
    for other in _other_recipes(workspace, plan):
        if not _may_give(other, ours):
            continue
        theirs = {other.name}
        with suppress(RocmpackError, OSError):
            if lock := workspace.lock(other.name):
                theirs = _package_names(make_plan(other, lock))
        for name in sorted(ours & theirs):
            shared[name] = other.path
    return shared


def _package_names(plan: Plan) -> set[str]:
    rpm_names = {package.rpm_name for package in plan.packages.values()}
    return rpm_names.union(plan.packages)


def _may_give(recipe: Recipe, names: set[str]) -> bool:
    """Whether a recipe is worth planning, to see if it gives one of these names."""
    written = [recipe.name, recipe.devel.name or devel_name(recipe.name), f"{recipe.name}-devel"]
    written += [claim.name for claim in recipe.package]
    written.append("{stem}-all-gpus*")
    values = name_values(recipe.name) | {"gpu": "gfx*"}
    patterns = [filled(name, values) for name in written]
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
