"""A root file system as the loader sees it, read only as far as it is asked about."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from rocmpack.formats.directory import read_directory, read_entry
from rocmpack.formats.elf.binary import DAMAGE, Binary, Symbols
from rocmpack.formats.elf.examine import MAX_TEXT
from rocmpack.system.loader import SYSTEM_DIRECTORIES
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import within
from rocmpack.tree.tree import Tree

_TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
_C_LIBRARIES = ("libc.so.6", "ld-musl-x86_64.so.1")


class Machine(Tree):
    """`entries` holds what was loaded on purpose. Any other path is looked up on disk."""

    def __init__(self, root: Path) -> None:
        self._loaded: dict[str, Entry] = {}
        super().__init__(self._loaded)
        self.root = str(root.resolve()).rstrip("/")  # empty for the host
        self._read = cache(lambda path: read_entry(f"{self.root}{path}", path))
        self.symbols = cache(self._symbols)

    def get(self, path: str) -> Entry | None:
        return self._loaded.get(path) or self._read(path)

    def names_in(self, directory: str) -> list[str]:
        real = self.resolve(directory)
        if real and real.kind == "dir":
            return sorted(os.listdir(f"{self.root}{real.path}"))
        return []

    def text_of(self, file: Entry) -> str:
        return self.bytes_of(file, MAX_TEXT).decode(errors="surrogateescape")

    def bytes_of(self, file: Entry, limit: int) -> bytes:
        with open(f"{self.root}{file.path}", "rb") as opened:
            return opened.read(limit)

    def load(self, directory: str) -> None:
        top = self.resolve(directory)
        if top and top.kind == "dir":
            self.add(read_directory(Path(f"{self.root}{top.path}"), top.path))

    def add(self, entries: Iterable[Entry]) -> None:
        self._loaded.update((entry.path, entry) for entry in entries)

    def inside(self, path: Path | str) -> str | None:
        """What a path of the host is called within this root, if it lies there."""
        real = os.path.realpath(path)
        return real.removeprefix(self.root) if within(real, self.root) else None

    def has_libc(self) -> bool:
        """A root that has one is a whole system. Any other is meant to be laid over one."""
        return any(
            self.resolve(f"{directory}/{name}")
            for directory in SYSTEM_DIRECTORIES
            for name in _C_LIBRARIES
        )

    def gpus(self) -> list[str]:
        """From the kernel's KFD topology, where 90010 stands for gfx90a and 0 for a CPU."""
        gpus = []
        for node in self.names_in(_TOPOLOGY):
            properties = self.resolve(f"{_TOPOLOGY}/{node}/properties")
            text = self.text_of(properties) if properties and properties.kind == "file" else ""
            stated = re.search(r"gfx_target_version (\d{1,9})", text)
            if number := int(stated[1]) if stated else 0:
                gpus.append(gpu_of_version(number // 10000, number // 100 % 100, number % 100))
        return list(dict.fromkeys(gpus))

    def _symbols(self, path: str) -> Symbols:
        try:
            with open(f"{self.root}{path}", "rb") as file:
                return Binary(file).symbols()
        except DAMAGE:  # the rule for damaged binaries reports it
            return Symbols(frozenset(), frozenset(), frozenset(), ())


def gpu_of_version(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"
