"""Progress on standard error: bars on a terminal, and a count in a log."""

import math
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rocmpack.cli import console, options
from rocmpack.lock.pins import Pin
from rocmpack.messages import RocmpackError, counted, human_size, printable
from rocmpack.plan.planner import Plan
from rocmpack.upstream.transport.cache import Cache
from rocmpack.upstream.transport.download import Transport
from rocmpack.upstream.transport.gather import Gatherer, Observer

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

DEFAULT_TIMEOUT = 20.0
_LONGEST_TIMEOUT = 86_400
_SECONDS_BETWEEN_COUNTS = 15


class Log(Observer):
    def __init__(self, quiet: bool, verbose: bool) -> None:
        self._quiet = quiet
        self._verbose = verbose
        self._lock = threading.Lock()
        self._received: dict[str, int] = {}  # bytes of each archive that is to be downloaded
        self._pending: set[str] = set()
        self._counted_at = time.monotonic()

    def note(self, text: str) -> None:
        if not self._quiet:
            self._print(console.labelled("note", text))

    def detail(self, text: str) -> None:
        if self._verbose:
            self._print(printable(text))

    def expect(self, names: Sequence[str]) -> None:
        self._received = dict.fromkeys(names, 0)
        self._pending = set(names)
        self._counted_at = time.monotonic()

    def progress(self, name: str, activity: str, done: int, total: int) -> None:
        if activity != "downloading" or name not in self._pending:
            return
        with self._lock:
            self._received[name] = done
            if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
                self._count()

    def finished(self, name: str) -> None:
        with self._lock:
            if name in self._pending:
                self._pending.remove(name)
                if not self._pending:
                    self._count()

    def close(self) -> None:
        self._quiet = True
        self._verbose = False

    def _count(self) -> None:
        self._counted_at = time.monotonic()
        size = sum(self._received.values())
        if self._quiet or not size:
            return
        total = len(self._received)
        if total == 1 and not self._pending:
            [fetched] = self._received
        else:
            fetched = f"{total - len(self._pending)} of {counted(total, 'file')}"
        self._print(f"fetched {fetched} ({human_size(size)})")

    def _print(self, text: str) -> None:
        click.echo(text, err=True)


class Bars(Log):
    def __init__(self, verbose: bool) -> None:
        super().__init__(quiet=False, verbose=verbose)
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def progress(self, name: str, activity: str, done: int, total: int) -> None:
        with self._lock:
            if self._quiet:
                return
            if self._bars is None:
                self._bars = self._start()
            if name not in self._tasks:
                self._tasks[name] = self._bars.add_task("")
            label = f"{activity:<11} {name}"
            task = self._tasks[name]
            self._bars.update(task, description=label, completed=done, total=total or None)

    def finished(self, name: str) -> None:
        with self._lock:
            if self._bars and name in self._tasks:
                self._bars.remove_task(self._tasks.pop(name))

    def close(self) -> None:
        with self._lock:
            super().close()
            if self._bars:
                self._bars.stop()

    def _print(self, text: str) -> None:
        if self._bars:
            plain = click.unstyle(text)
            self._bars.console.print(plain, markup=False, highlight=False, soft_wrap=True)
        else:
            super()._print(text)

    @staticmethod
    def _start() -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

        columns = (
            BarColumn(bar_width=20),
            DownloadColumn(),
            TextColumn("{task.description}", markup=False),
        )
        terminal = Console(stderr=True)
        bars = Progress(*columns, console=terminal, transient=True, redirect_stdout=False)
        bars.start()
        return bars


@contextmanager
def gathering(mirror: str | None = None, cache: Cache | None = None) -> Iterator[Gatherer]:
    quiet = console.is_set("quiet")
    verbose = console.is_set("verbose")
    is_watched = sys.stderr.isatty() and not quiet
    observer = Bars(verbose) if is_watched else Log(quiet, verbose)
    mirror = mirror or console.setting("mirror") or ""
    transport = Transport(mirror, _timeout(), observer.detail)
    cache = cache or Cache(options.cache_directory())
    # What was fetched stays safe from pruning until the command has done with it.
    click.get_current_context().call_on_close(cache.close)
    with closing(observer):
        yield Gatherer(cache, transport, observer)


@contextmanager
def asking() -> Iterator[Gatherer]:
    """For commands that only read metadata. They write nothing, not even in the cache."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Cache(Path(scratch))) as cache,
        gathering(cache=cache) as gatherer,
    ):
        yield gatherer


def _timeout() -> float:
    text = console.setting("timeout") or str(DEFAULT_TIMEOUT)
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return min(float(text), _LONGEST_TIMEOUT)
    message = f"the time-out {text!r} is not a number of seconds"
    raise RocmpackError(message, "correct --timeout or ROCMPACK_TIMEOUT")


def cached_archives(plan: Plan, pins: Sequence[Pin]) -> dict[str, Path]:
    with gathering() as gatherer:
        return gatherer.pinned(plan.lock.pins, pins)
