"""Pinning a release: from a repository's index to a lock and the files in `out/`."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.commands.diff import diff
from rocmpack.commands.fetch import link_cached
from rocmpack.commands.render import Rendered, write_out
from rocmpack.lint.rule import Finding, in_order
from rocmpack.lint.runner import check_waivers
from rocmpack.lock.pins import Lock, Pins, TornLockError, check_pins
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.schema import Recipe
from rocmpack.repo.output import STAMPS, version_in
from rocmpack.repo.workspace import Workspace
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
    out = workspace.out(recipe.name)
    old_pins = workspace.pins(recipe.name)

    selection = choose(request, old_pins, gatherer)
    pinning = Pinning(recipe, selection, old_pins, gatherer)
    kept = _readable_lock(workspace, recipe) if pinning.can_keep_lock() else None
    lock = pinning.kept_lock(kept) if kept else pinning.new_lock()
    lock = structs.replace(lock, pins=check_pins(_numbered(lock.pins, old_pins)))

    old_lock = _readable_lock(workspace, recipe) if lock.pins != old_pins else None
    replaced = _accept_republished(request, old_pins, old_lock, lock, gatherer)
    plan = make_plan(recipe, lock)
    if not request.allow_downgrade:
        _refuse_falling_version(out, plan, has_lock=old_pins is not None)
    changes = None
    findings: list[Finding] = []
    with suppress(RocmpackError):  # today's recipe need not suit the previous release
        if old_lock:
            changes, findings = diff(make_plan(recipe, old_lock), plan, is_committed=False)

    rendered = write_out(workspace, plan, lock_too=True, new_recipe=request.new_recipe)
    link_cached(out, plan, old_pins, gatherer)
    return structs.replace(
        rendered,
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


def _numbered(new: Pins, old: Pins | None) -> Pins:
    """With their pkgrel and their changelog."""
    if old is None:
        return new
    if new.release != old.release:
        return new.following(old, 1, "")
    if {pin.sha256 for pin in new.archives} == {pin.sha256 for pin in old.archives}:
        return new.following(old, old.pkgrel, old.reason)
    if republished(old, new):
        return new.following(old, old.pkgrel + 1, "Take the files that AMD republished")
    return new.following(old, old.pkgrel + 1, f"Repack from another set of AMD's {new.noun}s")


def _accept_republished(
    request: Request, old_pins: Pins | None, old_lock: Lock | None, lock: Lock, gatherer: Gatherer
) -> list[Republished]:
    pairs = republished(old_pins, lock.pins)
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
    # Without stamps, rocmpack did not write what is there.
    had = version_in(out) if (out / STAMPS).is_file() else Version(0, "0")
    if plan.version.epoch < had.epoch:
        message = f"the epoch would fall from {had.epoch} to {plan.version.epoch}"
        raise RocmpackError(message, f"set epoch = {had.epoch} again, or pass --allow-downgrade")
    if plan.version < had and not has_lock:
        raise RocmpackError(
            f"the version would fall from {had}, which {out} has, to {plan.version}",
            "restore the lock from git, or pass --allow-downgrade; render --pkgrel N sets pkgrel",
        )
