"""Pinning a release: from a repository's index to a lock and the files in `out/`."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.commands.diff import judge_upgrade
from rocmpack.commands.fetch import link_cached
from rocmpack.commands.render import Rendered, write_out
from rocmpack.lint.rule import Finding, in_order
from rocmpack.lint.rules.published import Upgrade
from rocmpack.lint.runner import check_waivers
from rocmpack.lock.pins import Lock, Pins, TornLockError, check_pins
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.schema import Recipe
from rocmpack.repo.atomic import write_files
from rocmpack.repo.output import STAMPS
from rocmpack.repo.published import followed
from rocmpack.repo.workspace import Workspace
from rocmpack.repo.written import files_in, written_in
from rocmpack.report.changes import Changes, compare
from rocmpack.staging.edited import with_edit_facts
from rocmpack.system.relations import Version
from rocmpack.system.release import parse_release
from rocmpack.upstream.pinning import Pinning
from rocmpack.upstream.releases import Catalogue
from rocmpack.upstream.republished import (
    Republished,
    RepublishedError,
    examine,
    lines_of,
    republished,
)
from rocmpack.upstream.selection import Selection, select
from rocmpack.upstream.transport.gather import Gatherer


class Request(Struct, frozen=True):
    recipe: Recipe
    release: str  # as typed, or "latest"
    new_recipe: str = ""  # the recipe's text, if it is not on disk yet
    key_file: Path | None = None
    allow_downgrade: bool = False
    accept_republished: bool = False


def bump(workspace: Workspace, request: Request, gatherer: Gatherer) -> Rendered:
    recipe = request.recipe
    check_waivers(recipe)
    workspace.watch(workspace.root / recipe.path)  # a new one may appear meanwhile
    old_pins = workspace.pins(recipe.name)

    selection = choose(request, old_pins, gatherer)
    pinning = Pinning(recipe, selection, gatherer=gatherer)
    kept = _readable_lock(workspace, recipe) if pinning.can_keep_lock() else None
    lock = pinning.kept_lock(kept) if kept else pinning.new_lock()
    lock = structs.replace(lock, pins=check_pins(_following(lock.pins, old_pins)))
    replaced = _accept_republished(workspace, request, old_pins, lock, gatherer)

    plan = with_edit_facts(make_plan(recipe, lock), partial(gatherer.pinned, lock.pins))
    if not request.allow_downgrade:
        _refuse_falling_version(workspace.out(recipe.name), plan, has_lock=old_pins is not None)
    added = _add_recipe(workspace, request)
    rendered = write_out(workspace, plan, _reason_to_rise(lock.pins, old_pins), lock_too=True)
    link_cached(workspace, rendered.plan, old_pins, gatherer)

    changes, findings = _compare(rendered, request.allow_downgrade)
    return structs.replace(
        rendered,
        written=added + rendered.written,
        notes=pinning.notes + rendered.notes,
        findings=in_order(rendered.findings + findings),
        changes=changes,
        previous=old_pins.release if old_pins else None,
        republished=replaced,
    )


def choose(request: Request, old_pins: Pins | None, gatherer: Gatherer) -> Selection:
    """Choose the release and its archives, from the index alone."""
    catalogue = Catalogue(request.recipe, gatherer)
    release = catalogue.release_named(request.release)
    if old_pins and release < parse_release(old_pins.release) and not request.allow_downgrade:
        raise RocmpackError(
            f"{release} is older than the pinned {old_pins.release}",
            "pass --allow-downgrade, and raise the recipe's epoch if the newer one was published",
        )
    selection = select(catalogue, release, old_pins, request.key_file)
    gatherer.observer.note(f"{request.release} is ROCm {release}, from {selection.source.url}")
    return selection


def _following(new: Pins, old: Pins | None) -> Pins:
    if old is None:
        return new
    if new.release != old.release:
        return new.following(old, 1, "")
    return new.following(old, old.pkgrel, old.reason)


def _reason_to_rise(new: Pins, old: Pins | None) -> str:
    """Other archives of the same release need a higher pkgrel."""
    if old is None or new.release != old.release:
        return ""
    if {pin.sha256 for pin in new.archives} == {pin.sha256 for pin in old.archives}:
        return ""
    if republished(old, new):
        return "Take the files that AMD republished"
    taken = [source for source in new.named if source not in old.named]
    if taken and new.main.archives == old.main.archives:
        names = [f"{source.name} {source.archives[0].version}".strip() for source in taken]
        return f"Take {', '.join(names)}"
    return f"Repack from another set of AMD's {new.noun}s"


def _add_recipe(workspace: Workspace, request: Request) -> list[str]:
    if not request.new_recipe:
        return []
    workspace.refuse_changes()
    files = {workspace.root / request.recipe.path: request.new_recipe.encode()}
    workspace.forget(write_files(files))
    return [request.recipe.path]


def _compare(rendered: Rendered, allow_downgrade: bool) -> tuple[Changes | None, list[Finding]]:
    """With the last commit, as `diff` does, or else with what `out/` held."""
    plan, past, after = rendered.plan, rendered.past, rendered.record
    if not (past and after):
        return None, []
    published = past.published or followed(plan.recipe)
    findings = []
    if published and not allow_downgrade:
        findings += judge_upgrade(Upgrade(published, after), plan, ("history",))
    before = past.last or past.rendered
    if before is None:
        return None, findings
    findings += judge_upgrade(Upgrade(before, after), plan, ("upgrade",))
    changes = compare(before, after)
    is_news = changes.packages_changed or before.version != after.version
    return changes if is_news else None, findings


def _accept_republished(
    workspace: Workspace, request: Request, old_pins: Pins | None, lock: Lock, gatherer: Gatherer
) -> list[Republished]:
    pairs = republished(old_pins, lock.pins)
    old_lock = _readable_lock(workspace, request.recipe) if pairs else None
    files = [examine(old, new, old_lock, lock, gatherer.cache) for old, new in pairs]
    if files and not request.accept_republished:
        raise RepublishedError(lines_of(files), lock.release.directory)
    if files:
        gatherer.observer.note("\n".join(["accepting what was republished:", *lines_of(files)]))
    return files


def _readable_lock(workspace: Workspace, recipe: Recipe) -> Lock | None:
    with suppress(TornLockError):
        return workspace.lock(recipe.name)
    return None


def _refuse_falling_version(out: Path, plan: Plan, has_lock: bool) -> None:
    files = files_in(out)
    written = written_in(files)
    if STAMPS not in files or not written:  # without stamps, rocmpack did not write what is there
        return
    had = Version.parse(written.version)
    if plan.version.epoch < had.epoch:
        message = f"the epoch would fall from {had.epoch} to {plan.version.epoch}"
        raise RocmpackError(message, f"set epoch = {had.epoch} again, or pass --allow-downgrade")
    if plan.version < had and not has_lock:
        raise RocmpackError(
            f"the version would fall from {had}, which {out} has, to {plan.version}",
            "restore the lock from git, or pass --allow-downgrade; render --pkgrel N sets pkgrel",
        )
