"""`out/`: what it should hold and what it does, by the stamps of what rocmpack last wrote there."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from rocmpack.lint.rules.repository import INPUTS, Checkout, Output, stamp_of
from rocmpack.messages import RocmpackError
from rocmpack.plan.packages import devel_name
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.schema import Recipe, digest_of, filled, name_values
from rocmpack.render.files import render_builds
from rocmpack.repo.history import clones_of
from rocmpack.repo.ownership import is_users, write_own
from rocmpack.repo.workspace import Workspace
from rocmpack.system.relations import Version

STAMPS = ".rocmpack-stamps"
_STAMP = re.compile(r"^\s*([0-9a-f]{16})[ \t]+([^/\0\n]+?)\s*$", re.MULTILINE)


def checkout_of(workspace: Workspace, plan: Plan) -> Checkout:
    outputs = []
    for pkgbase, rendered in render_builds(plan).items():
        out = workspace.out(pkgbase)
        paths = [out / name for name in {*rendered, *stamped_files(out)}]
        found = {path.name: path.read_bytes() for path in paths if path.is_file()}
        outputs.append(Output(pkgbase, rendered, found, read_stamps(out)))
    return Checkout(
        plan.recipe,
        plan.lock,
        outputs=outputs,
        inputs=digest_of((plan.recipe.stamped, plan.lock.pins.document)),
        clones=clones_of(workspace.root, plan.recipe.name, workspace.names()),
        shared_names=_shared_names(workspace, plan),
    )


def read_stamps(directory: Path) -> dict[str, str]:
    """Each file's digest by its name, and under INPUTS that of the recipe and the pins."""
    path = directory / STAMPS
    if not path.is_file():
        return {}
    text = path.read_text("utf-8-sig", errors="replace")
    return {name: stamp for stamp, name in _STAMP.findall(text)}


def version_in(directory: Path) -> Version:
    """That of the PKGBUILD or the spec. After a merge they may have two, and the higher counts."""
    builds = filter(Path.is_file, [directory / "PKGBUILD", *directory.glob("*.spec")])
    text = "\n".join(path.read_text("utf-8-sig", errors="replace") for path in builds)

    def highest(keys: str) -> str:
        values = re.findall(rf"^(?:{keys}) *([0-9.]+)", text, re.MULTILINE)
        return max(values, key=Version.parse, default="0")

    epoch, version = highest("epoch=|Epoch:"), highest("pkgver=|Version:")
    return Version.parse(f"{epoch}:{version}-{highest('pkgrel=|Release:')}")


def stamped_files(directory: Path) -> list[str]:
    stamps = read_stamps(directory)
    return [name for name in stamps if name != INPUTS and (directory / name).is_file()]


def write_stamped(
    directory: Path, files: Mapping[str, bytes], inputs: str, optional: Collection[str] = ()
) -> list[Path]:
    """Make these the generated files of a directory. Returns the paths that changed.

    A user's own version of an `optional` file stays in its place.
    """
    before = read_stamps(directory)

    def is_own(name: str, content: bytes) -> bool:
        return name == STAMPS or stamp_of(content) == before.get(name)

    theirs = {name for name in optional if is_users(directory, name, files.get(name), is_own)}
    wanted = {name: content for name, content in files.items() if name not in theirs}
    stamps = {name: stamp_of(content) for name, content in wanted.items()} | {INPUTS: inputs}
    wanted[STAMPS] = "".join(f"{stamps[name]}  {name}\n" for name in sorted(stamps)).encode()
    former = [name for name in stamped_files(directory) if name not in theirs]
    return write_own(directory, wanted, is_own, former)


def _shared_names(workspace: Workspace, plan: Plan) -> dict[str, str]:
    """The plan's package names that another recipe gives too, with that recipe's path."""
    ours = _package_names(plan)
    shared: dict[str, str] = {}
    for name in workspace.names():
        if name == plan.recipe.name:
            continue
        with suppress(RocmpackError, OSError):  # a broken recipe is reported in its own turn
            other = workspace.recipe(name)
            if _may_give(other, ours):
                lock = workspace.lock(name)
                theirs = _package_names(make_plan(other, lock)) if lock else {name}
                shared |= dict.fromkeys(sorted(ours & theirs), other.path)
    return shared


def _package_names(plan: Plan) -> set[str]:
    rpm_names = {package.rpm_name for package in plan.packages.values()}
    return rpm_names.union(plan.packages)


def _may_give(recipe: Recipe, names: set[str]) -> bool:
    """Whether a recipe is worth planning, to see if it gives one of these names."""
    written = [recipe.name, recipe.devel.name or devel_name(recipe.name), f"{recipe.name}-devel"]
    written += [claim.name for claim in recipe.package]
    values = name_values(recipe.name) | {"gpu": "gfx*"}
    patterns = [filled(name, values) for name in written]
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
