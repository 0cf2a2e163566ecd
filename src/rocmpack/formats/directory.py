"""A directory on this machine, read into the same facts as an archive."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from rocmpack.formats.elf.examine import examine_file, may_hold_facts
from rocmpack.formats.limits import MAX_ENTRIES
from rocmpack.messages import RocmpackError
from rocmpack.tree.entry import Entry


def read_entry(file: str, path: str) -> Entry | None:
    """The facts about `file` on this machine, which stands at `path` in its tree."""
    try:
        status = os.lstat(file)
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return Entry(path, "link", 0o777, target=os.readlink(file))
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, "dir")
    if not stat.S_ISREG(status.st_mode):
        return None
    entry = Entry(path, "file", stat.S_IMODE(status.st_mode), status.st_size)
    if not may_hold_facts(entry):
        return entry
    with open(file, "rb") as opened:
        return examine_file(entry, opened)


def read_directory(directory: Path, mount: str) -> Iterator[Entry]:
    """Everything beneath `directory`, as if that stood at `mount`."""
    for file in files_beneath(directory):
        if entry := read_entry(file, mount + file.removeprefix(str(directory))):
            yield entry


def files_beneath(directory: Path) -> list[str]:
    """Directories and links too. A link to a directory is not followed."""
    files: list[str] = []
    for here, subdirectories, names in os.walk(directory):
        files += (f"{here}/{name}" for name in (*subdirectories, *names))
        if len(files) > MAX_ENTRIES:
            message = f"{directory} has more than {MAX_ENTRIES:,} entries"
            raise RocmpackError(message, "give the directory of ROCm or the application alone")
    return files
