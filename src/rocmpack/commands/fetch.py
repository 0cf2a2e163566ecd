"""Putting a build's sources in one directory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan
from rocmpack.render.sources import local_sources
from rocmpack.repo import ownership
from rocmpack.repo.journal import transaction


def link_sources(plan: Plan, archives: Mapping[str, Path], directory: Path) -> None:
    """`archives` has each source's place in the cache, by its name."""
    with transaction():
        ownership.link_archives(
            directory, {pin.filename: archives[pin.name] for pin in plan.sources}
        )
        ownership.write_own(directory, local_sources(plan))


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
