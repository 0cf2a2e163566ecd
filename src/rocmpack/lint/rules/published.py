"""Rules that compare what is rendered with what was published."""

import json
from collections.abc import Sequence

from msgspec import Struct

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.lock.published import Earlier
from rocmpack.render.record import DIRECTORY, LINK, Payload, Record
from rocmpack.system.relations import Version
from rocmpack.tree.paths import with_ancestors


class Upgrade(Struct, frozen=True):
    before: Record
    after: Record
    is_export: bool = False  # until then, a change that lacks its pkgrel is work in progress
    to_carry: Sequence[Earlier] = ()  # what a lock must remember, to follow the clone


@rule("version-falls", "error", "history")
def version_falls(upgrade: Upgrade) -> Problems:
    """The version is lower than the published one, so users of that one get no upgrade.

    This happens when a lock is pinned afresh after a merge, when the epoch is removed, or when a
    package moves to a build with a lower pkgrel.
    """
    for pkgbase, build in upgrade.after.builds.items():
        before = upgrade.before.version_before(pkgbase, build.packages)
        after = Version.parse(build.version)
        if before is None or after >= before:
            continue
        if after.epoch != before.epoch:
            hint = f"set epoch = {before.epoch} again; an epoch can never be lowered"
        elif after.version != before.version:
            hint = f"if going back is meant, set epoch = {before.epoch + 1} in the recipe"
        elif not upgrade.is_export and upgrade.before.builds.keys() != upgrade.after.builds.keys():
            hint = "run rocmpack render --next-release"
        else:
            hint = f"run rocmpack render --pkgrel {pkgrel_after(before)}"
        whose = f" of {pkgbase}" if len(upgrade.after.builds) > 1 else ""
        yield Problem(str(after), f"the version{whose} falls from {before} to {after}", hint)


def pkgrel_after(version: Version) -> int:
    """A hand-written one may be 3.1."""
    whole = version.release.partition(".")[0]
    return int(whole) + 1 if whole.isdecimal() else 1


@rule("unraised-version", "error", "history")
def unraised_version(upgrade: Upgrade) -> Problems:
    """A build has changed, and has the version of the clone's last commit. Its users would get no
    upgrade, and new users another package under the same version.

    `export` reports this. A change to the maintainers or the changelog alone is none.
    """
    if upgrade.is_export:
        for pkgbase in upgrade.after.unraised_since(upgrade.before):
            version = upgrade.after.builds[pkgbase].version
            message = f"{pkgbase} has changed, and {version} is published already"
            yield Problem(version, message, "run rocmpack render --next-release -m REASON")


@rule("forgotten-package", "error", "history")
def forgotten_package(upgrade: Upgrade) -> Problems:
    """A package of the clone's last commit has ended or lost files to another, and the lock does
    not know that it was published. Nothing would carry its users over.

    `export` reports this, of a hand-written package or of a version that was never committed in
    the packaging repository.
    """
    before, after = upgrade.before, upgrade.after
    known = {old.name for old in after.earlier}
    for old in upgrade.to_carry:
        is_certain = before.payload or old.name not in after.fields
        if is_certain and old.name not in known and old.name in before.fields:
            packages = json.dumps(list(before.fields))
            yield Problem(
                old.name,
                f"{old.name} {old.version} is published, and its users would not be carried over",
                "add this to the recipe, then run rocmpack render:\n"
                f'[follows]\nversion = "{before.version}"\npackages = {packages}',
            )


@rule("path-changed-kind", "error", "upgrade")
def path_changed_kind(upgrade: Upgrade) -> Problems:
    """A path was a directory in the previous version and is a link now, or the other way round.

    rpm cannot upgrade across that, and pacman cannot once another package has a file inside.
    `bump`, `diff` and `export` report this, since only they see two versions.
    """
    old, new = upgrade.before.payload, upgrade.after.payload
    if not (old and new):
        return
    changed = dict.fromkeys(_directories(old) & _links(new), ("a directory", "a link"))
    changed |= dict.fromkeys(_links(old) & _directories(new), ("a link", "a directory"))
    release = upgrade.before.release
    for path, (was, now) in sorted(changed.items()):
        yield Problem(
            path,
            f"{path} was {was} in {release}, and is {now} now",
            f"keep it {was} with [[move]] and [[link]], "
            "or waive this and have users remove the old packages first",
        )


def _links(payload: Payload) -> set[str]:
    return {path for path, file in payload.files.items() if file.making.startswith(LINK)}


def _directories(payload: Payload) -> set[str]:
    files = {path for path, file in payload.files.items() if file.making != DIRECTORY}
    return with_ancestors(set(payload.files)) - files
