"""From a recipe and its lock to the files in `out/`, offline. `bump` ends with the same steps."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.commands.lint import judge_plan
from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.repository import INPUTS, Checkout, shared_package_name, shared_prefix
from rocmpack.lock.pins import Pin
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan
from rocmpack.render.record import Record
from rocmpack.repo.atomic import write_files
from rocmpack.repo.journal import report, reported
from rocmpack.repo.lockfiles import write_lock
from rocmpack.repo.numbering import following, record_after, with_pkgrels
from rocmpack.repo.output import checkout_of, retire, write_stamped
from rocmpack.repo.ownership import sha256_of, unlink_archives
from rocmpack.repo.published import KEPT, Past, encoded, past_of, stored_in
from rocmpack.repo.workspace import Workspace
from rocmpack.repo.written import RECORD, files_in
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
        pkgrels = dict.fromkeys(plan.builds, pkgrel)
        plan = with_pkgrels(plan, pkgrels, reason)
    if next_release:
        return write_out(workspace, plan, rise=reason or "Rebuild")
    return write_out(workspace, plan, rise="")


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
    earlier_reports = len(reported())
    checkout = checkout_of(workspace, plan)
    _refuse_rivals(checkout)

    past = record = None
    if rise or not _is_up_to_date(workspace, checkout):
        pins = plan.lock.pins
        plan, past = following(plan, past_of(workspace, plan), rise)
        if plan.lock.pins != pins:
            checkout = checkout_of(workspace, plan)
        rendered = {output.pkgbase: output.rendered for output in checkout.outputs}
        record = record_after(past, plan, rendered)

    workspace.refuse_changes()
    changed = _write_builds(workspace, checkout)
    if past and record:
        changed += _write_records(workspace, past, record)
    changed += _write_lock(workspace, plan, lock_too)
    workspace.forget(changed)

    findings = _judge_as_written(plan, checkout)
    written = [str(path.relative_to(workspace.root)) for path in changed]
    notes = reported()[earlier_reports:]
    return Rendered(plan, written, notes, findings, past, record)


def _refuse_rivals(checkout: Checkout) -> None:
    for rule in (shared_package_name, shared_prefix):
        for problem in rule(checkout):
            raise RocmpackError(problem.message, problem.hint)


def _write_builds(workspace: Workspace, checkout: Checkout) -> list[Path]:
    changed = []
    for output in checkout.outputs:
        out = workspace.out(output.pkgbase)
        changed += write_stamped(out, output.rendered, checkout.inputs)
    return changed


def _write_lock(workspace: Workspace, plan: Plan, even_if_unchanged: bool) -> list[Path]:
    name = plan.recipe.name
    if even_if_unchanged or plan.lock.pins != workspace.pins(name):
        return write_lock(workspace.lock_directory(name), plan.lock)
    return []


def _judge_as_written(plan: Plan, checkout: Checkout) -> list[Finding]:
    outputs = [structs.replace(output, found=output.rendered) for output in checkout.outputs]
    checkout = structs.replace(checkout, outputs=outputs)
    return judge_plan(plan, checkout).findings


def _is_up_to_date(workspace: Workspace, checkout: Checkout) -> bool:
    for output in checkout.outputs:
        if output.found != output.rendered or output.stamps.get(INPUTS) != checkout.inputs:
            return False
    out = workspace.out(checkout.recipe.name)
    return stored_in(files_in(out)) is not None


def _write_records(workspace: Workspace, past: Past, record: Record) -> list[Path]:
    """And clear away the builds that have ended."""
    changed = []
    if past.rendered:
        changed += _retire_ended(workspace, past.rendered, record)
    kept = None
    if past.published and not past.is_committed:
        kept = encoded(past.published)
    out = workspace.out(record.recipe)
    return changed + write_files({out / KEPT: kept, out / RECORD: encoded(record)})


def _retire_ended(workspace: Workspace, old: Record, new: Record) -> list[Path]:
    digests = tuple(old.payload.archives.values()) if old.payload else ()

    def was_pinned(path: Path) -> bool:
        return str(sha256_of(path)).startswith(digests)

    changed = []
    in_use = {*new.builds, *workspace.names()}
    for pkgbase in old.builds:
        out = workspace.out(pkgbase)
        if pkgbase not in in_use and out.is_dir():
            unlink_archives(out, (), None, was_pinned)
            changed += retire(out, [RECORD, KEPT])
            report(f"the pkgbase {pkgbase} has ended, and its files are gone from out/")
    return changed
