"""A directory on this machine, read into the same facts as an archive."""

import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from rocmpack.formats.elf.examine import examine_file, may_hold_facts
from rocmpack.formats.limits import MAX_ENTRIES
from rocmpack.messages import RocmpackError
from rocmpack.tree.entry import Entry

Progress = Callable[[int], None]  # it is told how many more files have been seen

# Most of a Python environment is such files, and they say nothing of what loads.
PYTHON_SOURCES = (".py", ".pyx")
INERT = (
    *("__pycache__", ".pyc", ".pyi", ".pxd", ".json", ".md", ".rst", ".html", ".js", ".png"),
    *(".h", ".hh", ".hpp", ".cuh", ".inc", ".inl", ".c", ".cc", ".cpp", ".cu", ".mod"),
)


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


def files_beneath(
    directory: Path | str, skip: tuple[str, ...] = (), progress: Progress | None = None
) -> list[str]:
    """Directories and links too, but for names that end as in `skip`. No link is followed."""
    files: list[str] = []
    pending = [str(directory)]
    seen = 0
    while pending:
        children = _children(pending.pop())
        seen += len(children)
        if seen > MAX_ENTRIES:
            message = f"{directory} has more than {MAX_ENTRIES:,} entries"
            raise RocmpackError(message, "give the directory of ROCm or the application alone")
        if progress:
            progress(len(children))
        for child in children:
            if not child.name.endswith(skip):
                files.append(child.path)
                if child.is_dir(follow_symlinks=False):
                    pending.append(child.path)
    return files


def _children(directory: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(directory))
    except (PermissionError, NotADirectoryError):
        return []
