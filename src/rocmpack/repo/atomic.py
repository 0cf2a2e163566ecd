"""The only ways in which rocmpack changes the user's directories. Each is whole, and can be undone.

Whether a file may be replaced at all is for `ownership` to say.
"""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from rocmpack.messages import RocmpackError
from rocmpack.repo.journal import PARTIAL, Journal, transaction


def write_files(files: Mapping[Path, bytes | None]) -> list[Path]:
    """Write every file beside its place, then rename them in order. Returns those that changed.

    None removes a file. A link to a file is written through.
    """
    prepared: dict[Path, Path | None] = {}
    with transaction():
        for path, content in files.items():
            if content is None and os.path.lexists(path):
                prepared[path] = None
            elif content is not None and (partial := _prepare(path, content)):
                prepared[path] = partial
        for path, partial in prepared.items():
            if partial:
                move(partial, _followed(path))
            else:
                remove(path)
    return list(prepared)


def link_file(source: Path, destination: Path) -> None:
    """Make no second copy: a hard link or, across file systems, a symbolic one."""
    with transaction() as journal:
        journal.claim(destination.parent)
        if destination.exists() and destination.samefile(source):
            return
        partial = journal.temporary_beside(destination)
        try:
            os.link(source, partial)
        except OSError:
            partial.symlink_to(source.absolute())
        move(partial, destination)


def move(source: Path, destination: Path) -> None:
    """Rename what was prepared in a claimed directory, replacing a file or link."""
    with _writing(destination) as journal:
        if os.path.lexists(destination):
            _refuse_directory(destination)
            _hold_on_to(destination, journal, beside=source)
        moved = _version_of(source)

        def take_back() -> None:
            if _version_of(destination) == moved:  # otherwise someone has edited it since
                _put_back(destination, source)

        journal.on_failure(take_back)
        source.replace(destination)


def remove(path: Path) -> None:
    with _writing(path) as journal:
        journal.claim(path.parent)
        _hold_on_to(path, journal, beside=path)
        path.unlink(missing_ok=True)


def keep_copy(path: Path) -> Path:
    """Move a file or link of the user's to the first free name of NAME.orig, NAME.2.orig..."""
    numbered = (f"{path.name}.{number}.orig" for number in itertools.count(2))
    copies = map(path.with_name, itertools.chain([f"{path.name}.orig"], numbered))
    with transaction() as journal:
        journal.claim(path.parent)
        _refuse_directory(path)
        copy = next(itertools.filterfalse(os.path.lexists, copies))
        move(path, copy)
    return copy


@contextmanager
def scratch_inside(directory: Path) -> Iterator[Path]:
    """A private directory on the file system of `directory`, which is made if need be."""
    with transaction() as journal:
        journal.claim(directory)
        yield journal.temporary(Path(tempfile.mkdtemp(prefix=PARTIAL, dir=directory)))


def _prepare(path: Path, content: bytes) -> Path | None:
    """None if the file has this content already."""
    with _writing(path) as journal:
        journal.claim(_followed(path).parent)
        _refuse_directory(path)
        if path.is_file() and path.read_bytes() == content:
            return None
        partial = journal.temporary_beside(_followed(path))
        with partial.open("xb") as file:
            file.write(content)
        with suppress(OSError):
            shutil.copymode(path, partial)
    return partial


def _hold_on_to(path: Path, journal: Journal, beside: Path) -> None:
    """Give a file a second name, from which it comes back if the transaction fails."""
    temporary = journal.temporary_beside(beside)
    journal.on_failure(lambda: _put_back(temporary, path))
    try:
        os.link(path, temporary, follow_symlinks=False)
    except OSError:  # without hard links, the file is absent until its successor comes
        path.replace(temporary)


def _put_back(path: Path, place: Path) -> None:
    if not os.path.lexists(place):
        path.replace(place)


def _version_of(path: Path) -> tuple[int, int] | None:
    status = path.lstat()
    return None if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_size)


def _followed(path: Path) -> Path:
    return path.resolve() if path.is_symlink() and path.is_file() else path


def _refuse_directory(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        raise RocmpackError(f"{path} is a directory, and a file belongs there", "move it away")


@contextmanager
def _writing(path: Path) -> Iterator[Journal]:
    try:
        with transaction() as journal:
            yield journal
    except OSError as error:
        hint = "free some space or fix the permissions, then run the command again"
        raise RocmpackError(f"cannot write {path}: {error.strerror}", hint) from error
