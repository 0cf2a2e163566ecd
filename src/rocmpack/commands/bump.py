"""Pinning a release: from a repository's index to a lock and the files in `out/`."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.lint.rule import Finding
from rocmpack.lint.runner import lint_checkout
from rocmpack.lock.pins import Lock, Pins, TornLockError, check_pins
from rocmpack.lock.scan import schema_for
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.schema import Recipe
from rocmpack.repo.ownership import link_archives
from rocmpack.repo.stamps import refuse_falling_version
from rocmpack.repo.workspace import Workspace
from rocmpack.report.changes import Changes
from rocmpack.report.diff import compare
from rocmpack.system.release import Release, parse_release
from rocmpack.upstream.pinning import Pinning
from rocmpack.upstream.releases import Catalogue
from rocmpack.upstream.republished import (
    Republished,
    RepublishedError,
    examine,
    lines_of,
    republished,
)
from rocmpack.upstream.selection import Selection, select_roots
from rocmpack.upstream.transport.cache import ARCHIVES
from rocmpack.upstream.transport.gather import Gatherer
from rocmpack.upstream.trust.policy import Trust


class Request(Struct, frozen=True):
    recipe: Recipe
    release: str  # as typed, or "latest"
    new_recipe: str = ""  # the recipe's text, if it is not on disk yet
    key_file: Path | None = None
    allow_downgrade: bool = False
    accept_republished: bool = False


class Bumped(Struct, frozen=True):
    plan: Plan
    changes: Changes | None  # None if there is no earlier lock, or if it is the same
    written: list[str]
    notes: list[str]
    findings: list[Finding]
    previous: Pins | None = None
    republished: list[Republished] = []  # what --accept-republished has accepted


def bump(workspace: Workspace, request: Request, gatherer: Gatherer) -> Bumped:
    recipe = request.recipe
    out = workspace.out(recipe.name)
    old_pins = workspace.pins(recipe.name)

    selection = select(request, old_pins, gatherer)
    pinning = Pinning(recipe, selection, old_pins, gatherer)
    kept = _readable_lock(workspace, recipe) if pinning.can_keep_lock() else None
    lock = pinning.kept_lock(kept) if kept else pinning.new_lock()
    lock = _numbered(lock, old_pins)

    old_lock = _readable_lock(workspace, recipe) if lock.pins != old_pins else None
    replaced = _accept_republished(request, old_pins, old_lock, lock, gatherer)
    if not request.allow_downgrade:
        refuse_falling_version(out, recipe, lock.pins, has_lock=old_pins is not None)

    plan = make_plan(recipe, lock)
    old_plan = _plan_if_possible(recipe, old_lock)
    changes = compare(old_plan, plan) if old_plan else None

    saved = workspace.save(plan, request.new_recipe, lock_too=True)
    _link_cached(out, plan, old_pins, gatherer)
    findings = lint_checkout(saved.checkout, plan, old_plan)
    notes = [*pinning.notes, *saved.notes]
    return Bumped(plan, changes, saved.changed, notes, findings, old_pins, replaced)


def select(request: Request, old_pins: Pins | None, gatherer: Gatherer) -> Selection:
    """Choose the release and its archives, from the index alone."""
    catalogue = Catalogue(request.recipe, gatherer.transport, gatherer.store_metadata)
    release = _release_of(request, catalogue, gatherer)
    if old_pins and release < parse_release(old_pins.release) and not request.allow_downgrade:
        raise RocmpackError(
            f"{release} is older than the pinned {old_pins.release}",
            "pass --allow-downgrade, and raise the recipe's epoch if the newer one was published",
        )
    source = catalogue.source_of(release)
    trust = Trust(source, old_pins, request.key_file, gatherer)
    selection = select_roots(request.recipe, release, catalogue, trust)
    gatherer.observer.note(f"{request.release} is ROCm {release}, from {source.url}")
    return selection


def _release_of(request: Request, catalogue: Catalogue, gatherer: Gatherer) -> Release:
    if request.release.strip().lower() == "latest":
        return catalogue.latest(gatherer.observer.note)
    return parse_release(request.release)


def _numbered(lock: Lock, old_pins: Pins | None) -> Lock:
    """With its pkgrel, its changelog and its schema."""
    pins = _after(old_pins, lock.pins) if old_pins else lock.pins
    schema = schema_for(structs.replace(lock, pins=pins))
    return structs.replace(lock, pins=check_pins(structs.replace(pins, schema=schema)))


def _after(old: Pins, new: Pins) -> Pins:
    if new.release != old.release:
        return new.following(old, 1, "")
    if {pin.sha256 for pin in new.archives} == {pin.sha256 for pin in old.archives}:
        return new.following(old, old.pkgrel, old.reason)
    if republished(old, new):
        return new.following(old, old.pkgrel + 1, "Take the files that AMD republished")
    return new.following(old, old.pkgrel + 1, f"Repack from another set of AMD's {new.format}s")


def _accept_republished(
    request: Request, old_pins: Pins | None, old_lock: Lock | None, lock: Lock, gatherer: Gatherer
) -> list[Republished]:
    pairs = republished(old_pins, lock.pins)
    files = [examine(old, new, old_lock, lock, gatherer.cache) for old, new in pairs]
    if files and not request.accept_republished:
        raise RepublishedError(lines_of(files), lock.release.directory, files)
    if files:
        gatherer.observer.note("\n".join(["accepting what was republished:", *lines_of(files)]))
    return files


def _readable_lock(workspace: Workspace, recipe: Recipe) -> Lock | None:
    with suppress(TornLockError):
        return workspace.lock(recipe.name)
    return None


def _plan_if_possible(recipe: Recipe, lock: Lock | None) -> Plan | None:
    """Today's recipe need not suit the previous release: it may name a GPU that is new."""
    with suppress(RocmpackError):
        return make_plan(recipe, lock) if lock else None
    return None


def _link_cached(out: Path, plan: Plan, old_pins: Pins | None, gatherer: Gatherer) -> None:
    cache = gatherer.cache
    cached = [pin for pin in plan.sources if cache.has(pin.sha256)]
    wanted = {pin.filename: cache.path(ARCHIVES, pin.sha256) for pin in cached}
    current = {pin.sha256 for pin in plan.sources}
    earlier = old_pins.archives if old_pins else ()
    outdated = {pin.filename: pin.sha256 for pin in earlier if pin.sha256 not in current}
    sizes = {pin.filename: pin.size for pin in earlier}
    is_link = cache.link_finder()

    def is_cached(path: Path) -> bool:
        """A file that was copied over a hard link is the user's, though the cache has it too."""
        return is_link(path) and sizes.get(path.name) in (None, path.stat().st_size)

    try:
        link_archives(out, wanted, outdated, is_cached)
    except (OSError, RocmpackError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.message
        subject = f"the {plan.lock.pins.format}s into {out}"
        gatherer.observer.note(f"cannot link {subject} ({cause}); makepkg will download them")
