"""cache: the archives that have been downloaded."""

from contextlib import suppress
from itertools import chain
from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.messages import RocmpackError, counted, human_size
from rocmpack.repo.lockfiles import pinned_digests
from rocmpack.upstream.transport.cache import SECTIONS, Cache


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
