"""Writing a tree of entries from archives, and moving it into the user's directory.

Nothing can be written outside the target, because no link is ever followed: no entry may lie
beneath a link, files go into a fresh directory, and links are made last.
"""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from rocmpack.formats.archive import read_contents
from rocmpack.formats.streams import Readable, chunks_of
from rocmpack.messages import DamagedError, RocmpackError, printable, some
from rocmpack.repo import atomic
from rocmpack.repo.ownership import same_content
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import parent

T = TypeVar("T")
# The entries that get a file's content, by the first path of its hard-link group in the archive.
Places = Mapping[str, Sequence[Entry]]

_MAX_WORKERS = 8


def write_tree(
    root: Path,
    entries: Mapping[str, Entry],
    contents: Mapping[Path, Places],
    finish_files: Callable[[], None] = lambda: None,
) -> None:
    """Make `entries` under the empty `root`. `finish_files` writes those that no archive gives."""
    directories = [entry for entry in entries.values() if entry.kind == "dir"]
    for directory in sorted(directories, key=lambda entry: entry.path):
        place = f"{root}{directory.path}"
        os.mkdir(place)
        os.chmod(place, directory.mode & 0o777 | 0o700)
    for_each_archive(
        list(contents), lambda archive, tick: _unpack(archive, root, contents[archive], tick)
    )
    finish_files()
    for path, entry in entries.items():
        if entry.kind == "link":
            os.symlink(entry.target, f"{root}{path}")


def merge_tree(source: Path, target: Path, entries: Mapping[str, Entry]) -> None:
    """Move a written tree into `target`, unless that would replace something with other content."""
    names = [path.removeprefix("/") for path in _moves_into(target, entries)]
    lost = []
    for name in names:
        place = target / name
        if os.path.lexists(place) and not same_content(source / name, place):
            lost.append(printable(str(place)))
    if lost:
        message = f"other content is already in {some(lost)}"
        raise RocmpackError(message, "move that away, or use an empty directory")
    for name in names:
        atomic.move(source / name, target / name)


def for_each_archive(
    archives: Sequence[Path], job: Callable[[Path, Callable[[], None]], T]
) -> dict[Path, T]:
    """Run the jobs side by side, largest first. Each calls its tick often, to hear of a failure."""
    stopped = threading.Event()

    def tick() -> None:
        if stopped.is_set():
            raise CancelledError

    def run(archive: Path) -> T:
        try:
            return job(archive, tick)
        except DamagedError as error:
            raise error.of(str(archive)) from error

    largest_first = sorted(archives, key=lambda archive: -archive.stat().st_size)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKERS)) as pool:
        try:
            jobs = {pool.submit(run, archive): archive for archive in largest_first}
            return {jobs[done]: done.result() for done in as_completed(jobs)}
        finally:
            stopped.set()


def _moves_into(target: Path, entries: Mapping[str, Entry]) -> list[str]:
    """The paths to rename. A directory that `target` lacks moves whole."""
    moves = []
    merged = {""}
    for path in sorted(entries):
        if parent(path) not in merged:
            continue
        place = f"{target}{path}"
        is_directory = os.path.isdir(place) and not os.path.islink(place)
        needs_directory = entries[path].kind == "dir"
        if os.path.lexists(place) and is_directory != needs_directory:
            found = "a directory" if is_directory else "a file or link"
            message = f"{printable(place)} is in the way: it is {found}"
            raise RocmpackError(message, "use an empty directory")
        if is_directory:
            merged.add(path)
        else:
            moves.append(path)
    return moves


def _unpack(archive: Path, root: Path, places: Places, tick: Callable[[], None]) -> None:
    pending = dict(places)
    with closing(read_contents(archive, tick)) as contents:
        for content in contents:
            wanted: list[Entry] = []
            for entry in content.entries:
                wanted += pending.pop(entry.path, ())
            if wanted:
                _write_file(root, wanted, content)
    if pending:
        message = f"{archive} does not have {printable(min(pending))}, which the lock says it has"
        raise RocmpackError(message, "run rocmpack bump to write the lock again")


def _write_file(root: Path, entries: Sequence[Entry], content: Readable) -> None:
    first = f"{root}{entries[0].path}"
    with open(first, "xb") as file:
        file.writelines(chunks_of(content))
    os.chmod(first, entries[0].mode & 0o777)
    for entry in entries[1:]:
        os.link(first, f"{root}{entry.path}")
