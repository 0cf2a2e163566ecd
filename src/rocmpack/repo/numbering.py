"""How a rendering follows the last one: each build's pkgrel, and what the lock remembers."""

from collections.abc import Mapping

from msgspec import structs

from rocmpack.lint.rules.published import pkgrel_after
from rocmpack.plan.builds import Build
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.plan.succession import remembering
from rocmpack.render.files import render_builds
from rocmpack.render.record import Files, Record, builds_of, record_of
from rocmpack.repo.published import Past, followed, shipped_in


def following(plan: Plan, past: Past, rise: str) -> tuple[Plan, Past]:
    """`rise` is the reason to raise pkgrel, if there is one."""
    plan = _numbered(plan, past, rise)
    plan = _with_changelogs(plan)
    # Without git, a version counts as published once a higher one follows it.
    if not past.has_git and _is_higher(plan, past.rendered):
        past = structs.replace(past, published=past.rendered)
    return _remembering(plan, past.published), past


def with_pkgrels(plan: Plan, pkgrels: Mapping[str, int], reason: str) -> Plan:
    lock = plan.lock
    for pkgbase, pkgrel in pkgrels.items():
        build = plan.builds[pkgbase]
        if build is plan.host:
            lock = lock.with_pkgrel(pkgrel, reason)
        else:
            lock = lock.with_separate_pkgrel(pkgbase, build.pins, pkgrel, reason)
    return make_plan(plan.recipe, lock)


def record_after(past: Past, plan: Plan, rendered: Mapping[str, Files]) -> Record:
    """It marks the builds that lack their pkgrel, so a later `--next-release` finds them."""
    record = record_of(plan, rendered)
    if past.last:
        for pkgbase in _unraised(record, past.last):
            build = record.builds[pkgbase]
            record.builds[pkgbase] = structs.replace(build, is_unraised=True)
    return record


def _numbered(plan: Plan, past: Past, rise: str) -> Plan:
    """A step higher if that is asked for, and never below what the recipe took over."""
    pkgrels = _next_pkgrels(plan, past) if rise else {}
    for pkgbase, floor in [*_floors(plan, past).items(), *_inherited(plan, past.last).items()]:
        present = plan.builds[pkgbase].pkgrel
        if floor > pkgrels.get(pkgbase, present):
            pkgrels[pkgbase] = floor
    if not pkgrels:
        return plan
    is_first = not rise and not past.rendered
    if is_first and plan.recipe.name in pkgrels:
        # The changelog starts there, and has no entry for a pkgrel that never was.
        pins = structs.replace(plan.lock.pins, pkgrel=pkgrels[plan.recipe.name])
        lock = structs.replace(plan.lock, pins=pins)
        plan = structs.replace(plan, lock=lock)
    return with_pkgrels(plan, pkgrels, rise)


def _next_pkgrels(plan: Plan, past: Past) -> dict[str, int]:
    """For the builds that have changed under their version or, if none has, for the host."""
    now = _outline(plan, past.last)
    for old in (past.published, past.rendered):
        if old is None:
            continue
        unraised = _unraised(now, old)
        pkgrels = {}
        for pkgbase, build in plan.builds.items():
            floor = _pkgrel_above(old, build)
            has_fallen = floor > build.pkgrel + 1
            if has_fallen or pkgbase in unraised:
                pkgrels[pkgbase] = floor
        if pkgrels:
            return pkgrels
    return {plan.recipe.name: plan.host.pkgrel + 1}


def _floors(plan: Plan, past: Past) -> dict[str, int]:
    """Above a hand-written package. After an adopted clone, its own unless the build differs."""
    old = followed(plan.recipe)
    if past.published and not past.rendered and not past.is_committed:
        old = past.published
    if old is None:
        return {}
    above = {}
    theirs = {}
    for pkgbase, build in plan.builds.items():
        above[pkgbase] = _pkgrel_above(old, build)
        theirs[pkgbase] = max(above[pkgbase] - 1, 1)
    if not old.payload:
        return above
    at_theirs = with_pkgrels(plan, theirs, "")
    for pkgbase in _outline(at_theirs, old).changed_since(old):
        theirs[pkgbase] = above[pkgbase]
    return theirs


def _inherited(plan: Plan, old: Record | None) -> dict[str, int]:
    """A package that gets a build of its own takes its pkgrel along."""
    if old is None:
        return {}
    pkgrels = {}
    for pkgbase, build in plan.builds.items():
        if pkgbase not in old.builds:
            pkgrels[pkgbase] = _pkgrel_above(old, build) - 1
    return pkgrels


def _pkgrel_above(old: Record, build: Build) -> int:
    """The lowest that is an upgrade for those who have any of its packages."""
    had = old.version_before(build.pkgbase, build.packages)
    now = build.version
    if had and had.epoch == now.epoch and had.version == now.version:
        return pkgrel_after(had)
    return 1


def _outline(plan: Plan, published: Record | None) -> Record:
    """Just enough of a record to tell which builds change."""
    plan = _remembering(plan, published)
    builds = builds_of(plan, render_builds(plan))
    return Record(plan.recipe.name, builds, fields={})


def _unraised(new: Record, old: Record) -> set[str]:
    """With the builds that had changed under this same version before."""
    unraised = set(new.unraised_since(old))
    for pkgbase, build in new.builds.items():
        was = old.builds.get(pkgbase)
        if was and was.is_unraised and was.version == build.version:
            unraised.add(pkgbase)
    return unraised


def _with_changelogs(plan: Plan) -> Plan:
    """A separate build's entry must be stored, to be in the changelogs of later releases."""
    lock = plan.lock
    for pkgbase, build in plan.builds.items():
        stored = lock.pins.separate.get(pkgbase)
        if build is not plan.host and stored != build.changelog:
            lock = lock.with_separate_pkgrel(pkgbase, build.pins, build.pkgrel, "")
    return structs.replace(plan, lock=lock)


def _is_higher(plan: Plan, old: Record | None) -> bool:
    if old is None:
        return False
    for build in plan.builds.values():
        had = old.version_before(build.pkgbase, build.packages)
        if had and had < build.version:
            return True
    return False


def _remembering(plan: Plan, published: Record | None) -> Plan:
    takeover = followed(plan.recipe)
    earlier = list(plan.lock.pins.earlier)
    if published and published.payload:
        earlier = list(published.earlier)
    elif last := published or takeover:
        # No record tells what the lock knew then: all but what a trial has added since.
        earlier = [old for old in earlier if old.version != last.version]
    if published is None:
        return remembering(plan, [], earlier)
    if takeover and takeover.version != published.follows:  # the recipe has gained it since
        taken_over = remembering(plan, [], ())
        earlier += taken_over.lock.pins.earlier
    return remembering(plan, shipped_in(published), earlier)
