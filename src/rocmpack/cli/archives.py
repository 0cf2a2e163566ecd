"""outdated and cache: the archives that AMD has, and those that have been downloaded."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
from msgspec import structs

from rocmpack.cli import console, options
from rocmpack.cli.progress import asking
from rocmpack.commands.outdated import Outlook, outlook_of
from rocmpack.messages import RocmpackError, counted, human_size
from rocmpack.repo.lockfiles import pinned_digests
from rocmpack.upstream.transport.cache import SECTIONS, Cache


@options.command("rocmpack outdated", "rocmpack outdated --all --format json")
@options.recipes
@options.form("text", "json")
@options.network
def outdated(name: str | None, every: bool, form: str) -> None:
    """List the releases that are newer than the pinned one. Exits 1 if there is any."""
    workspace = options.workspace()
    names = workspace.selected(name, every)
    recipes = [workspace.recipe(chosen, newest_base=True) for chosen in names]
    with asking() as gatherer:
        outlooks = [
            outlook_of(recipe, workspace.required_lock(recipe.name).pins, gatherer)
            for recipe in recipes
        ]
    answers = []
    for outlook in outlooks:
        if form == "text":
            _list_newer(outlook, with_name=every)
        for message, hint in outlook.warnings.items():
            console.warn(message, hint)
        answers.append(structs.asdict(outlook) | {"warnings": list(outlook.warnings)})
    if form == "json":
        console.answer_each(answers, every)
    sys.exit(1 if any(outlook.newer for outlook in outlooks) else 0)


def _list_newer(outlook: Outlook, with_name: bool) -> None:
    start = f"{outlook.recipe} " if with_name else ""
    console.answer(start + release for release in outlook.newer)
    news = "nothing is newer"
    if outlook.newer:
        news = f"{outlook.newer[-1]} is out"
    if outlook.held_to:
        news += f" within {outlook.held_to}"
    console.note(f"{outlook.recipe} is at {outlook.pinned}, and {news}")


@options.command("rocmpack cache", "rocmpack cache --prune recipes/*.lock ../other/recipes/*.lock")
@click.argument("locks", nargs=-1, type=options.EXISTING)
@click.option("--prune", is_flag=True, help="Remove all that none of the LOCKS uses.")
@options.cache
def cache(locks: tuple[Path, ...], prune: bool) -> None:
    """Show the cache's size, or prune it.

    LOCKS are lock directories or packaging repositories. By default, the repository here counts.
    """
    if locks and not prune:
        raise RocmpackError("locks are only of use when pruning", "add --prune")
    store = Cache(options.cache_directory())
    if prune:
        kept: set[str] = set()
        for path in locks or [options.workspace().root]:
            kept |= pinned_digests(path)
        sizes = store.prune(kept)
        files = counted(len(sizes), "file")
        console.say([f"Removed {files}, {human_size(sum(sizes))}"])
    console.answer([str(store.root), *_usage(store)])


def _usage(store: Cache) -> Iterator[str]:
    everything = []
    for section in SECTIONS:
        sizes = _sizes_in(store, section)
        everything += sizes
        yield _row(section, sizes)
    yield _row("total", everything)


def _row(title: str, sizes: list[int]) -> str:
    size = human_size(sum(sizes))
    files = counted(len(sizes), "file")
    return f"  {title:<9} {size:>7}  {files}"


def _sizes_in(store: Cache, section: str) -> list[int]:
    sizes = []
    for file in store.files(section):
        with suppress(FileNotFoundError):  # another run may rename or prune it meanwhile
            sizes.append(file.stat().st_size)
    return sizes
