"""Rules for `diff`, which compares a plan with one that was committed, and so may be published."""

from msgspec import Struct

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.lint.rules.intent import _KIND_NAMES
from rocmpack.plan.planner import Plan, full_version
from rocmpack.tree.paths import shown


class Upgrade(Struct, frozen=True):
    before: Plan
    after: Plan


@rule("version-falls", "error", "history")
def version_falls(upgrade: Upgrade) -> Problems:
    """The version is lower than the committed one, so users of that one get no upgrade.

    This happens when a lock is pinned afresh after a merge, or when the epoch is removed.
    """
    before, after = upgrade.before, upgrade.after
    if after.recipe.epoch != before.recipe.epoch:
        falls = after.recipe.epoch < before.recipe.epoch
        hint = f"set epoch = {before.recipe.epoch} again; an epoch can never be lowered"
    elif after.release != before.release:
        falls = after.release < before.release
        hint = f"if going back is meant, set epoch = {before.recipe.epoch + 1} in the recipe"
    else:
        falls = after.lock.pins.pkgrel < before.lock.pins.pkgrel
        hint = f"run rocmpack render --pkgrel {before.lock.pins.pkgrel + 1}"
    if falls:
        message = f"the version falls from {full_version(before)} to {full_version(after)}"
        yield Problem(full_version(after), message, hint)


@rule("path-changed-kind", "error", "upgrade")
def path_changed_kind(upgrade: Upgrade) -> Problems:
    """A path was a directory in the previous lock and is a link now, or the other way round.

    rpm cannot upgrade across that, and pacman cannot once another package has a file inside.
    `bump` and `diff` report this, since only they see two locks.
    """
    old = upgrade.before.tree.entries
    new = upgrade.after.tree.entries
    for path in sorted(old.keys() & new.keys()):
        if {old[path].kind, new[path].kind} != _KIND_NAMES.keys():
            continue
        was = _KIND_NAMES[old[path].kind]
        now = _KIND_NAMES[new[path].kind]
        yield Problem(
            shown(path),
            f"{shown(path)} was {was} in {upgrade.before.release}, and is {now} now",
            f"keep it {was} with [[move]] and [[link]], "
            "or waive this and have users remove the old packages first",
        )
