"""From a recipe and its lock to the files in `out/`, offline. `bump` ends with the same steps."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.commands.lint import judge_plan
from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.published import pkgrel_after
from rocmpack.lint.rules.repository import INPUTS, Checkout, shared_package_name, shared_prefix
from rocmpack.lock.pins import Pin
from rocmpack.messages import RocmpackError
from rocmpack.plan.builds import Build
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.plan.succession import remembering
from rocmpack.render.files import render_builds
from rocmpack.render.record import Record, builds_of, record_of
from rocmpack.repo.atomic import write_files
from rocmpack.repo.journal import report, reported
from rocmpack.repo.lockfiles import write_lock
from rocmpack.repo.output import checkout_of, retire, write_stamped
from rocmpack.repo.ownership import sha256_of, unlink_archives
from rocmpack.repo.published import (
    KEPT,
    RECORD,
    Past,
    encoded,
    files_in,
    followed,
    past_of,
    shipped_in,
    stored_in,
)
from rocmpack.repo.workspace import Workspace
from rocmpack.report.changes import Changes


class Rendered(Struct, frozen=True):
    plan: Plan
    written: list[str]
    notes: list[str]
    findings: list[Finding]
    past: Past | None  # None, as is the record, if out/ was up to date
    record: Record | None
    changes: Changes | None = None  # from here on, only of a bump
    previous: str | None = None  # the release that was pinned
    republished: Sequence[object] = ()  # what --accept-republished has accepted


def render(
    workspace: Workspace, plan: Plan, next_release: bool, pkgrel: int | None, reason: str
) -> Rendered:
    if pkgrel:
        highest = max(build.pkgrel for build in plan.builds.values())
        if pkgrel < highest:
            fall = f"pkgrel falls from {highest} to {pkgrel}"
            report(f"{fall}, so whoever has the higher one gets no upgrade")
        plan = _with_pkgrels(plan, dict.fromkeys(plan.builds, pkgrel), reason)
    return write_out(workspace, plan, rise=(reason or "Rebuild") if next_release else "")


def with_edits_tried(plan: Plan, cache_directory: Callable[[], Path]) -> Plan:
    """A new `[[edit]]` needs no `bump` as long as the cache has the archives with its files."""
    if not (plan.edits.asked or plan.lock.pins.edits):
        return plan
    from rocmpack.staging.edited import with_edit_facts
    from rocmpack.upstream.transport.cache import ARCHIVES, Cache

    def cached(pins: list[Pin]) -> dict[str, Path] | None:
        if not all(cache.has(pin.sha256) for pin in pins):
            return None
        return {pin.name: cache.path(ARCHIVES, pin.sha256) for pin in pins}

    with closing(Cache(cache_directory())) as cache:
        return with_edit_facts(plan, cached)


def write_out(workspace: Workspace, plan: Plan, rise: str, lock_too: bool = False) -> Rendered:
    """`rise` is the reason to raise pkgrel, if there is one. Call this inside `writing`."""
    name = plan.recipe.name
    earlier_reports = len(reported())
    checkout = checkout_of(workspace, plan)
    for problem in (*shared_package_name(checkout), *shared_prefix(checkout)):
        raise RocmpackError(problem.message, problem.hint)

    past = record = None
    if rise or not _is_up_to_date(workspace, checkout):
        past = past_of(workspace, plan)
        plan = _with_changelogs(_numbered(plan, past, rise))
        past = _followed_by(plan, past)
        plan = _remembering(plan, past.published)
        if checkout.lock and plan.lock.pins != checkout.lock.pins:
            checkout = checkout_of(workspace, plan)
        record = _record(plan, checkout, past)

    workspace.refuse_changes()
    changed = []
    for output in checkout.outputs:
        changed += write_stamped(workspace.out(output.pkgbase), output.rendered, checkout.inputs)
    if past and record:
        changed += _write_records(workspace, past, record)
    if lock_too or plan.lock.pins != workspace.pins(name):
        changed += write_lock(workspace.lock_directory(name), plan.lock)
    workspace.forget(changed)

    outputs = [structs.replace(output, found=output.rendered) for output in checkout.outputs]
    findings = judge_plan(plan, structs.replace(checkout, outputs=outputs)).findings
    written = [str(path.relative_to(workspace.root)) for path in changed]
    return Rendered(plan, written, reported()[earlier_reports:], findings, past, record)


def _is_up_to_date(workspace: Workspace, checkout: Checkout) -> bool:
    for output in checkout.outputs:
        if output.found != output.rendered or output.stamps.get(INPUTS) != checkout.inputs:
            return False
    return stored_in(files_in(workspace.out(checkout.recipe.name))) is not None


def _numbered(plan: Plan, past: Past, rise: str) -> Plan:
    """A step higher if that is asked for, and never below what the recipe took over."""
    pkgrels = _next_pkgrels(plan, past) if rise else {}
    for pkgbase, floor in _floors(plan, past).items():
        if floor > pkgrels.get(pkgbase, plan.builds[pkgbase].pkgrel):
            pkgrels[pkgbase] = floor
    if plan.recipe.name in pkgrels and not rise and not past.rendered:
        # The changelog starts there, and has no entry for a pkgrel that never was.
        pins = structs.replace(plan.lock.pins, pkgrel=pkgrels[plan.recipe.name])
        plan = structs.replace(plan, lock=structs.replace(plan.lock, pins=pins))
    return _with_pkgrels(plan, pkgrels, rise) if pkgrels else plan


def _floors(plan: Plan, past: Past) -> dict[str, int]:
    """Above a hand-written package. After an adopted clone, its own unless the build differs."""
    is_adopted = not past.rendered and not past.is_committed
    old = past.published if is_adopted and past.published else followed(plan.recipe)
    floors = {pkgbase: _pkgrel_above(old, build) for pkgbase, build in plan.builds.items()}
    if old and old.payload:
        theirs = {pkgbase: max(floor - 1, 1) for pkgbase, floor in floors.items()}
        changed = _outline(_with_pkgrels(plan, theirs, ""), old).changed_since(old)
        floors |= {pkgbase: theirs[pkgbase] for pkgbase in theirs if pkgbase not in changed}
    return floors


def _outline(plan: Plan, published: Record | None) -> Record:
    """Just enough of a record to tell which builds change."""
    rendered = render_builds(_remembering(plan, published))
    return Record(plan.recipe.name, builds_of(plan, rendered), {})


def _with_changelogs(plan: Plan) -> Plan:
    """A separate build's entry must be stored, to be in the changelogs of later releases."""
    lock = plan.lock
    for pkgbase, build in plan.builds.items():
        if build is not plan.host and lock.pins.separate.get(pkgbase) != build.changelog:
            lock = lock.with_separate_pkgrel(pkgbase, build.pins, build.pkgrel, "")
    return structs.replace(plan, lock=lock)


def _next_pkgrels(plan: Plan, past: Past) -> dict[str, int]:
    """For the builds that have changed under their version or, if none has, for the host."""
    now = _outline(plan, past.last)
    for old in filter(None, (past.published, past.rendered)):
        pkgrels = {}
        for pkgbase, build in plan.builds.items():
            floor = _pkgrel_above(old, build)
            if floor > build.pkgrel + 1 or pkgbase in _unraised(now, old):
                pkgrels[pkgbase] = floor
        if pkgrels:
            return pkgrels
    return {plan.recipe.name: plan.host.pkgrel + 1}


def _pkgrel_above(old: Record | None, build: Build) -> int:
    """The lowest that is an upgrade for those who have any of its packages."""
    had = old.version_before(build.pkgbase, build.packages) if old else None
    if had and (had.epoch, had.version) == (build.version.epoch, build.version.version):
        return pkgrel_after(had)
    return 1


def _unraised(new: Record, old: Record) -> set[str]:
    """With the builds that had changed under this same version before."""
    unraised = set(new.unraised_since(old))
    for pkgbase in new.builds.keys() & old.builds.keys():
        was = old.builds[pkgbase]
        if was.is_unraised and was.version == new.builds[pkgbase].version:
            unraised.add(pkgbase)
    return unraised


def _with_pkgrels(plan: Plan, pkgrels: Mapping[str, int], reason: str) -> Plan:
    lock = plan.lock
    for pkgbase, pkgrel in pkgrels.items():
        if pkgbase == plan.recipe.name:
            lock = lock.with_pkgrel(pkgrel, reason)
        else:
            lock = lock.with_separate_pkgrel(pkgbase, plan.builds[pkgbase].pins, pkgrel, reason)
    return make_plan(plan.recipe, lock)


def _followed_by(plan: Plan, past: Past) -> Past:
    """Without git, a version counts as published once a higher one follows it."""
    if past.has_git or not past.rendered:
        return past
    for build in plan.builds.values():
        had = past.rendered.version_before(build.pkgbase, build.packages)
        if had and had < build.version:
            return structs.replace(past, published=past.rendered)
    return past


def _remembering(plan: Plan, published: Record | None) -> Plan:
    takeover = followed(plan.recipe)
    if published and published.payload:
        earlier = list(published.earlier)
    else:  # no record tells what the lock knew then: all but what a trial has added since
        last = published or takeover
        earlier = [old for old in plan.lock.pins.earlier if not last or old.version != last.version]
    if published and takeover and takeover.version != published.follows:  # it has come later
        earlier += remembering(plan, [], ()).lock.pins.earlier
    return remembering(plan, shipped_in(published) if published else [], earlier)


def _record(plan: Plan, checkout: Checkout, past: Past) -> Record:
    record = record_of(plan, {output.pkgbase: output.rendered for output in checkout.outputs})
    for pkgbase in _unraised(record, past.last) if past.last else ():
        record.builds[pkgbase] = structs.replace(record.builds[pkgbase], is_unraised=True)
    return record


def _write_records(workspace: Workspace, past: Past, record: Record) -> list[Path]:
    """And clear away the builds that have ended."""
    changed = _retire_ended(workspace, past.rendered, record) if past.rendered else []
    out = workspace.out(record.recipe)
    kept = encoded(past.published) if past.published and not past.is_committed else None
    return changed + write_files({out / KEPT: kept, out / RECORD: encoded(record)})


def _retire_ended(workspace: Workspace, old: Record, new: Record) -> list[Path]:
    digests = tuple(old.payload.archives.values()) if old.payload else ()

    def was_pinned(path: Path) -> bool:
        return str(sha256_of(path)).startswith(digests)

    changed = []
    for pkgbase in sorted(old.builds.keys() - {*new.builds, *workspace.names()}):
        out = workspace.out(pkgbase)
        if out.is_dir():
            unlink_archives(out, (), None, was_pinned)
            changed += retire(out, [RECORD, KEPT])
            report(f"the pkgbase {pkgbase} has ended, and its files are gone from out/")
    return changed
