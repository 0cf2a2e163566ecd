"""Putting a build's sources in one directory."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocmpack.lock.pins import Pins
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan
from rocmpack.render.sources import local_sources
from rocmpack.repo import atomic
from rocmpack.repo.journal import transaction
from rocmpack.repo.ownership import leads_to_a_cache, link_archives, sha256_of, write_own
from rocmpack.upstream.transport.cache import ARCHIVES, Cache
from rocmpack.upstream.transport.gather import Gatherer

_ARCHIVE_NAME = re.compile(r".*\.(rpm|deb|tgz|tar(\.\w+)?)")


def link_sources(plan: Plan, archives: Mapping[str, Path], directory: Path) -> None:
    """`archives` has each source's place in the cache, by its name."""
    link_archives(directory, {pin.filename: archives[pin.name] for pin in plan.sources})
    write_own(directory, local_sources(plan), is_own=lambda _name, _content: False)


def link_cached(out: Path, plan: Plan, old_pins: Pins | None, gatherer: Gatherer) -> None:
    """Spare makepkg the download of what the cache has, and clear the earlier archives away."""
    cache = gatherer.cache
    cached = [pin for pin in plan.sources if cache.has(pin.sha256)]
    try:
        with transaction():
            _remove_outdated(out, plan, old_pins, cache)
            link_archives(out, {pin.filename: cache.path(ARCHIVES, pin.sha256) for pin in cached})
    except (OSError, RocmpackError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.message
        subject = f"the {plan.lock.pins.noun}s into {out}"
        gatherer.observer.note(f"cannot link {subject} ({cause}); makepkg will download them")


def _remove_outdated(out: Path, plan: Plan, old_pins: Pins | None, cache: Cache) -> None:
    earlier = {pin.filename: pin for pin in old_pins.archives} if old_pins else {}
    current = {pin.filename: pin.sha256 for pin in plan.sources}
    is_in_cache = cache.link_finder()

    def is_outdated(path: Path) -> bool:
        if path.is_symlink():
            return leads_to_a_cache(path) and path.readlink().name != current.get(path.name)
        pin = earlier.get(path.name)
        # A file that was copied over a hard link is the user's, though the cache has it too.
        if is_in_cache(path) and (pin is None or pin.size == path.stat().st_size):
            return True
        if pin is None or pin.sha256 in current.values():
            return False
        return sha256_of(path) == pin.sha256

    for path in sorted(out.iterdir()):
        if _ARCHIVE_NAME.fullmatch(path.name) and is_outdated(path):
            atomic.remove(path)


def refuse_shared_names(plans: Sequence[Plan], directory: Path) -> None:
    """Recipes can share a directory only if they mean the same file by each name."""
    seen: dict[str, tuple[str, str | bytes]] = {}
    for plan in plans:
        sources: dict[str, str | bytes] = {pin.filename: pin.sha256 for pin in plan.sources}
        sources.update(local_sources(plan))
        for filename, source in sources.items():
            recipe, first = seen.setdefault(filename, (plan.recipe.name, source))
            if first != source:
                rivals = f"{recipe} and {plan.recipe.name}"
                message = f"{rivals} would put different files at {directory / filename}"
                raise RocmpackError(message, "fetch them into different directories, with --recipe")
