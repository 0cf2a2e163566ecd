"""fetch and cache: commands that work on AMD's archives themselves."""

from contextlib import suppress
from itertools import chain
from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.cli.progress import cached_archives
from rocmpack.commands.fetch import link_sources, refuse_shared_names
from rocmpack.messages import RocmpackError, counted, human_size
from rocmpack.repo.lockfiles import pinned_digests
from rocmpack.upstream.transport.cache import SECTIONS, Cache


@options.command("rocmpack fetch --all", "rocmpack fetch --into ~/rpmbuild/SOURCES")
@click.option("--into", type=options.DIRECTORY, help="Where to put them. By default, out/NAME.")
@options.recipes
@options.network
def fetch(into: Path | None, name: str | None, every: bool) -> None:
    """Put the pinned archives where makepkg or rpmbuild will find them, linked from the cache."""
    workspace = options.workspace()
    plans = [options.plan(chosen) for chosen in workspace.selected(name, every)]
    if into:
        refuse_shared_names(plans, into)
    fetched = [(plan, cached_archives(plan, plan.sources)) for plan in plans]
    lines = []
    for plan, archives in fetched:
        directory = into or workspace.out(plan.recipe.name)
        link_sources(plan, archives, directory)
        lines.append(f"Linked {counted(len(archives), plan.lock.pins.noun)} into {directory}")
    console.say(lines)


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
        console.say([f"Removed {counted(len(sizes), 'file')}, {human_size(sum(sizes))}"])
    console.answer([str(store.root), *_usage(store)])


def _usage(store: Cache) -> list[str]:
    sizes = {section: _sizes_in(store, section) for section in SECTIONS}
    sizes["total"] = list(chain.from_iterable(sizes.values()))
    return [
        f"  {section:<9} {human_size(sum(files)):>7}  {counted(len(files), 'file')}"
        for section, files in sizes.items()
    ]


def _sizes_in(store: Cache, section: str) -> list[int]:
    sizes = []
    for file in store.files(section):
        with suppress(FileNotFoundError):  # another run may rename or prune it meanwhile
            sizes.append(file.stat().st_size)
    return sizes
