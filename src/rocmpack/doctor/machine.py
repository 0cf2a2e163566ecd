"""A machine: its files, read only as far as they are asked about, and its environment."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import product
from pathlib import Path

from msgspec import Struct

from rocmpack.data import load
from rocmpack.formats.directory import Progress, files_beneath, read_entry
from rocmpack.formats.elf.binary import DAMAGE, Binary, Symbols
from rocmpack.formats.elf.examine import MAX_TEXT
from rocmpack.system.loader import SYSTEM_DIRECTORIES
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import within
from rocmpack.tree.tree import Tree, add_directories

_C_LIBRARIES = ("libc.so.6", "ld-musl-x86_64.so.1")
_OUTSIDE = "/.outside"  # the host is seen here from within a root, for applications' own files


class DistroLayout(Struct, frozen=True, forbid_unknown_fields=True):
    beside_libraries: tuple[str, ...]
    data: tuple[str, ...]
    programs: tuple[str, ...]
    places: dict[str, tuple[str, ...]]


class Customs(Struct, frozen=True, forbid_unknown_fields=True):
    rocrand_headers_since: str
    unfollowed_variables: tuple[str, ...]
    other_places: tuple[str, ...]
    system_sites: tuple[str, ...]
    modulefiles: tuple[str, ...]
    other_vendors: tuple[str, ...]
    loaded_by_python: tuple[str, ...]
    distro: DistroLayout


@cache
def customs() -> Customs:
    return load("machines", Customs)


class Machine(Tree):
    """`entries` holds what was loaded on purpose. Any other path is looked up on disk."""

    def __init__(
        self, root: Path, environment: Mapping[str, str], progress: Progress | None = None
    ) -> None:
        self._loaded: dict[str, Entry] = {}
        super().__init__(self._loaded)
        self.root = str(root.resolve()).rstrip("/")  # empty for the host
        self.environment = environment
        self.progress = progress
        self.symbols = cache(self._symbols)
        self.files_in = cache(self._files_in)
        self._read = cache(lambda path: read_entry(self.file(path), path))
        self._laid: dict[str, Entry] = {}
        self._inodes: set[tuple[int, int]] = set()

    # Its paths, and those of the host

    def file(self, path: str) -> str:
        if within(path, _OUTSIDE):
            return path.removeprefix(_OUTSIDE) or "/"
        return self.root + path or "/"

    def path_of(self, file: Path | str) -> str:
        real = os.path.realpath(file).rstrip("/")
        if within(real, self.root):
            return real.removeprefix(self.root)
        return _OUTSIDE + real

    def shown(self, path: str) -> str:
        return path.removeprefix(_OUTSIDE)

    def has_inside(self, path: str) -> bool:
        return not within(path, _OUTSIDE)

    # Its files

    def get(self, path: str) -> Entry | None:
        if known := self._loaded.get(path) or self._laid.get(path):
            return known
        with suppress(PermissionError):  # the loader would pass over it too
            return self._read(path)
        return None

    def real(self, path: str) -> str:
        return self.route(path).end

    def glob_all(self, patterns: Iterable[str]) -> list[str]:
        return [path for pattern in patterns for path in self.glob(pattern)]

    def names_in(self, directory: str) -> list[str]:
        with suppress(OSError):
            return sorted(os.listdir(self.file(self.real(directory))))
        return []

    def _files_in(self, directory: str) -> set[str]:
        """The names that lead somewhere."""
        return {name for name in self.names_in(directory) if self.resolve(f"{directory}/{name}")}

    def text_of(self, file: Entry) -> str:
        return self.text_at(file.path)

    def text_at(self, path: str) -> str:
        start = self.bytes_at(path, MAX_TEXT)
        return start.decode(errors="surrogateescape")

    def bytes_at(self, path: str, limit: int) -> bytes:
        """Empty if no file is there, or none that this user may read."""
        file = self.resolve(path)
        if file and file.kind == "file":
            with suppress(OSError), open(self.file(file.path), "rb") as opened:
                return opened.read(limit)
        return b""

    def inode(self, path: str) -> tuple[int, int] | None:
        with suppress(OSError):
            status = os.lstat(self.file(path))
            return status.st_dev, status.st_ino
        return None

    def load(self, directory: str) -> None:
        self._load_all(self._paths_beneath(directory))

    def load_once(self, directory: str, skip: tuple[str, ...]) -> None:
        """Leave out the hard links to what an earlier call has loaded."""
        inodes = {path: self.inode(path) for path in self._paths_beneath(directory, skip)}
        new = [path for path, inode in inodes.items() if inode not in self._inodes]
        self._inodes.update(filter(None, inodes.values()))
        self._load_all(new)

    def add(self, entries: Iterable[Entry]) -> None:
        self._loaded.update((entry.path, entry) for entry in entries)

    def lay(self, entries: Iterable[Entry]) -> None:
        """Have an application's files be there, as when its wheel is installed."""
        laid = {entry.path: entry for entry in entries}
        add_directories(laid, list(laid))
        self._laid |= laid

    def has_libc(self) -> bool:
        """A root that has one is a whole system. Any other is meant to be laid over one."""
        places = product(SYSTEM_DIRECTORIES, _C_LIBRARIES)
        return any(self.resolve(f"{directory}/{name}") for directory, name in places)

    def _load_all(self, paths: Iterable[str]) -> None:
        entries = map(self._read, paths)
        self.add(filter(None, entries))

    def _paths_beneath(self, directory: str, skip: tuple[str, ...] = ()) -> list[str]:
        top = self.resolve(directory)
        if top is None:
            return []
        start = self.file(top.path)
        files = files_beneath(start, skip, self.progress)
        return [top.path + file.removeprefix(start) for file in files]

    def _symbols(self, path: str) -> Symbols:
        try:
            with open(self.file(path), "rb") as opened:
                return Binary(opened).symbols()
        except DAMAGE:  # the rule for damaged binaries reports it
            return Symbols(frozenset(), frozenset(), frozenset(), ())

    # Its environment, whose paths may lead into the root from outside

    def stated(self, variable: str) -> str:
        """Empty if it is not set."""
        path = self.environment.get(variable)
        return self._within_root(path) if path else ""

    def search_path(self, variable: str) -> tuple[str, ...]:
        """The directories that the root has."""
        stated = re.findall("[^:;]+", self.environment.get(variable, ""))
        directories = dict.fromkeys(map(self._within_root, stated))
        return tuple(filter(self.resolve, directories))

    @cached_property
    def library_path(self) -> tuple[str, ...]:
        return self.search_path("LD_LIBRARY_PATH")

    def _within_root(self, path: str) -> str:
        whole = os.path.abspath(path)
        return whole.removeprefix(self.root) if within(whole, self.root) else whole
