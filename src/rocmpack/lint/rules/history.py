"""Rules for `diff`, which compares a plan with one that was committed, and so may be published."""

from msgspec import Struct

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.plan.planner import Plan
from rocmpack.tree.paths import shown

_KIND_NAMES = {"dir": "a directory", "link": "a link"}


class Upgrade(Struct, frozen=True):
    before: Plan
    after: Plan


@rule("version-falls", "error", "history")
def version_falls(upgrade: Upgrade) -> Problems:
    """The version is lower than the committed one, so users of that one get no upgrade.

    This happens when a lock is pinned afresh after a merge, or when the epoch is removed.
    """
    before, after = upgrade.before.version, upgrade.after.version
    if after >= before:
        return
    if after.epoch != before.epoch:
        hint = f"set epoch = {before.epoch} again; an epoch can never be lowered"
    elif after.version != before.version:
        hint = f"if going back is meant, set epoch = {before.epoch + 1} in the recipe"
    else:
        hint = f"run rocmpack render --pkgrel {int(before.release) + 1}"
    yield Problem(str(after), f"the version falls from {before} to {after}", hint)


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
