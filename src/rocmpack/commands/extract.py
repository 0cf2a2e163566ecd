"""Archives to a directory tree, with their own paths."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocmpack.formats.archive import read_entries
from rocmpack.messages import RocmpackError, printable
from rocmpack.repo.atomic import scratch_inside
from rocmpack.staging.trees import Places, for_each_archive, merge_tree, write_tree
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import ancestors
from rocmpack.tree.tree import add_directories


def extract_archives(archives: Sequence[Path], target: Path) -> int:
    """A later archive wins a path. All are judged before any is written. Counts the paths."""
    listings = for_each_archive(archives, read_entries)
    entries: dict[str, Entry] = {}
    owners: dict[str, Path] = {}
    for archive in archives:
        for entry in listings[archive]:
            earlier = entries.get(entry.path, entry)
            if (earlier.kind == "dir") != (entry.kind == "dir"):
                raise _clash(entry.path, owners[entry.path], archive)
            entries[entry.path] = entry
            owners[entry.path] = archive
    _refuse_paths_beneath_links(entries, owners)
    add_directories(entries, list(entries))

    contents = {archive: _places(listings[archive], archive, owners) for archive in archives}
    with scratch_inside(target) as scratch:
        write_tree(scratch, entries, contents)
        merge_tree(scratch, target, entries)
    return len(owners)


def _refuse_paths_beneath_links(entries: Mapping[str, Entry], owners: Mapping[str, Path]) -> None:
    for path, archive in owners.items():
        for above in ancestors(path):
            if above in entries and entries[above].kind != "dir":
                raise _clash(above, owners[above], archive)


def _places(listing: Sequence[Entry], archive: Path, owners: Mapping[str, Path]) -> Places:
    places = defaultdict(list)
    for entry in listing:
        if entry.kind == "file" and owners[entry.path] == archive:
            places[entry.twin or entry.path].append(entry)
    return places


def _clash(path: str, first: Path, second: Path) -> RocmpackError:
    holders = first.name
    if second != first:
        holders += f" and {second.name}"
    message = f"{printable(path)} is both a directory and a file or link in {holders}"
    return RocmpackError(message, "rocmpack never unpacks through a link; leave out one of them")
