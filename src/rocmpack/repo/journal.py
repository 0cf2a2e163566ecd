"""The record of what a command has changed on disk, so that all of it can be undone."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from rocmpack.messages import RocmpackError

PARTIAL = ".rocmpack-new"
_FILE_OR_SCRATCH = re.compile(rf"\..+\{PARTIAL}|\{PARTIAL}[a-z0-9_]{{8}}")


class Journal:
    def __init__(self, on_wait: Callable[[Path], None] | None) -> None:
        self.reports: list[str] = []
        self.is_writing = False
        self._on_wait = on_wait
        self._undoings: list[Callable[[], object]] = []
        self._temporaries: list[Path] = []
        self._claimed: set[tuple[int, int]] = set()
        self._locks = ExitStack()

    def on_failure(self, undo: Callable[[], object]) -> None:
        """Call this before the change: an interrupt may come at any moment after it."""
        self._undoings.append(undo)

    def temporary(self, path: Path) -> Path:
        """Have `path` removed at the end, whatever the outcome."""
        self._temporaries.append(path)
        self.on_failure(lambda: _discard(path))
        return path

    def temporary_beside(self, path: Path) -> Path:
        return self.temporary(path.with_name(f".{len(self._temporaries)}{PARTIAL}"))

    def claim(self, directory: Path) -> None:
        """Be the only run that writes in a directory, and clear what a killed one left there."""
        self.is_writing = True
        while True:
            self._make(directory)
            # The run that we waited for may have failed, and removed the directory again.
            with suppress(FileNotFoundError):
                if _identity(directory.stat()) in self._claimed:
                    return
                self._lock(directory)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        undoings = len(self._undoings)
        reports = len(self.reports)
        try:
            yield
        except BaseException:
            del self.reports[reports:]
            while len(self._undoings) > undoings:
                with suppress(OSError):
                    self._undoings[-1]()
                self._undoings.pop()  # only now, so that one which is interrupted is done again
            raise

    def close(self) -> None:
        with self._locks:
            for path in self._temporaries:
                _discard(path)

    def _make(self, directory: Path) -> None:
        if directory.is_dir():
            return
        if os.path.lexists(directory):
            hint = "move it away, or choose another place"
            raise RocmpackError(f"{directory} is not a directory", hint)
        self._make(directory.parent)
        self.on_failure(directory.rmdir)
        directory.mkdir(exist_ok=True)

    def _lock(self, directory: Path) -> None:
        # A lock on the directory itself leaves no file behind, and ends with its process.
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        self._locks.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if self._on_wait:
                self._on_wait(directory)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:
            pass  # NFS cannot lock a directory, which is no reason to refuse all work there
        if os.path.samestat(os.fstat(descriptor), directory.stat()):
            self._claimed.add(_identity(os.fstat(descriptor)))
            for name in filter(_FILE_OR_SCRATCH.fullmatch, os.listdir(directory)):
                _discard(directory / name)


_current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def transaction(on_wait: Callable[[Path], None] | None = None) -> Iterator[Journal]:
    """Changes that are undone if the block fails, or if a transaction around it does."""
    with ExitStack() as stack:
        journal = _current.get()
        if journal is None:
            journal = Journal(on_wait)
            stack.callback(journal.close)
            stack.callback(_current.reset, _current.set(journal))
        with journal.savepoint():
            yield journal


def report(text: str) -> None:
    """Tell the user what became of a file of theirs, once the command has succeeded."""
    with transaction() as journal:
        journal.reports.append(text)


def reported() -> list[str]:
    journal = _current.get()
    return journal.reports if journal else []


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _discard(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
