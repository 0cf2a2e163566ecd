"""Putting each build's sources where makepkg or rpmbuild will find them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocmpack.lock.pins import Pins
from rocmpack.messages import RocmpackError
from rocmpack.plan.builds import Build
from rocmpack.plan.planner import Plan
from rocmpack.render.local import local_sources
from rocmpack.repo.journal import transaction
from rocmpack.repo.output import STAMPS
from rocmpack.repo.ownership import link_archives, unlink_archives, write_own
from rocmpack.repo.workspace import Workspace
from rocmpack.upstream.transport.cache import ARCHIVES
from rocmpack.upstream.transport.gather import Gatherer


def fetch(
    workspace: Workspace, plan: Plan, cached: Mapping[str, Path], into: Path | None
) -> dict[Path, int]:
    """`cached` has each archive's file by its name. Returns how many each directory was given."""
    linked: dict[Path, set[str]] = defaultdict(set)
    for build in plan.builds.values():
        directory = _directory_of(workspace, build, into)
        link_archives(directory, {pin.filename: cached[pin.name] for pin in build.pins})
        linked[directory].update(pin.name for pin in build.pins)
        # out/ and a clone have the local sources that their own checksums name.
        if into and not (directory / STAMPS).is_file():
            sources = _local_sources(workspace, build)
            write_own(directory, sources, is_own=lambda _name, _content: False)
    return {directory: len(names) for directory, names in linked.items()}


def refuse_shared_names(workspace: Workspace, plans: Sequence[Plan], into: Path) -> None:
    """Builds can share a directory only if they mean the same file by each name."""
    seen: dict[Path, tuple[str, str | bytes]] = {}
    for plan in plans:
        for build in plan.builds.values():
            sources: dict[str, str | bytes] = {pin.filename: pin.sha256 for pin in build.pins}
            sources.update(_local_sources(workspace, build))
            for filename, source in sources.items():
                path = _directory_of(workspace, build, into) / filename
                rival, first = seen.setdefault(path, (build.pkgbase, source))
                if first != source:
                    message = f"{rival} and {build.pkgbase} would put different files at {path}"
                    hint = "fetch them into different directories, with --recipe"
                    raise RocmpackError(message, hint)


def link_cached(
    workspace: Workspace, plan: Plan, old_pins: Pins | None, gatherer: Gatherer
) -> None:
    """Spare makepkg the download of what the cache has, and clear the earlier archives away."""
    cache = gatherer.cache
    is_in_cache = cache.link_finder()
    for build in plan.builds.values():
        out = workspace.out(build.pkgbase)
        pins = [pin for pin in build.pins if cache.has(pin.sha256)]
        try:
            with transaction():
                unlink_archives(out, build.pins, old_pins, is_in_cache)
                link_archives(out, {pin.filename: cache.path(ARCHIVES, pin.sha256) for pin in pins})
        except (OSError, RocmpackError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.message
            subject = f"the {plan.lock.pins.noun}s into {out}"
            gatherer.observer.note(f"cannot link {subject} ({cause}); makepkg will download them")


def _directory_of(workspace: Workspace, build: Build, into: Path | None) -> Path:
    """`export` may have made a clone for each build there."""
    if into is None:
        return workspace.out(build.pkgbase)
    return into / build.pkgbase if (into / build.pkgbase / STAMPS).is_file() else into


def _local_sources(workspace: Workspace, build: Build) -> dict[str, bytes]:
    """Those in `out/`, since its spec has their checksums and may be an older rocmpack's."""
    sources = local_sources(build)
    for name in sources:
        if (path := workspace.out(build.pkgbase) / name).is_file():
            sources[name] = path.read_bytes()
    return sources
