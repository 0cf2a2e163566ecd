"""A machine: its files, read only as far as they are asked about, its environment and its GPUs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import product
from pathlib import Path

from rocmpack.formats.directory import read_directory, read_entry
from rocmpack.formats.elf.examine import MAX_TEXT
from rocmpack.system.loader import SYSTEM_DIRECTORIES
from rocmpack.system.rocm import installations
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import within
from rocmpack.tree.tree import Tree

_TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_C_LIBRARIES = ("libc.so.6", "ld-musl-x86_64.so.1")


class Machine(Tree):
    """`entries` holds what was loaded on purpose. Any other path is looked up on disk."""

    def __init__(self, root: Path, environment: Mapping[str, str] = {}) -> None:
        self._loaded: dict[str, Entry] = {}
        super().__init__(self._loaded)
        self.root = str(root.resolve()).rstrip("/")  # empty for the host
        self.environment = environment
        self._read = cache(lambda path: read_entry(self.root + path, path))

    def get(self, path: str) -> Entry | None:
        return self._loaded.get(path) or self._read(path)

    def names_in(self, directory: str) -> list[str]:
        real = self.resolve(directory)
        return sorted(os.listdir(self.root + real.path)) if real and real.kind == "dir" else []

    def text_of(self, file: Entry) -> str:
        return self.bytes_of(file, MAX_TEXT).decode(errors="surrogateescape")

    def bytes_of(self, file: Entry, limit: int) -> bytes:
        with open(self.root + file.path, "rb") as opened:
            return opened.read(limit)

    def load(self, directory: str) -> None:
        top = self.resolve(directory)
        if top and top.kind == "dir":
            self.add(read_directory(Path(self.root + top.path), top.path))

    def add(self, entries: Iterable[Entry]) -> None:
        self._loaded.update((entry.path, entry) for entry in entries)

    def inside(self, path: Path | str) -> str | None:
        """What a path of the host is called within this root, if it lies there."""
        real = os.path.realpath(path)
        return real.removeprefix(self.root) if within(real, self.root) else None

    def stated(self, path: str) -> str:
        """A path from the environment, which may lead into the root from outside."""
        whole = os.path.abspath(path)
        return whole.removeprefix(self.root) if within(whole, self.root) else whole

    @property
    def rocm_path(self) -> str | None:
        stated = self.environment.get("ROCM_PATH")
        return self.stated(stated) if stated else None

    @cached_property
    def library_path(self) -> tuple[str, ...]:
        """The directories of LD_LIBRARY_PATH that the root has."""
        stated = re.findall("[^:;]+", self.environment.get("LD_LIBRARY_PATH", ""))
        return tuple(filter(self.resolve, dict.fromkeys(map(self.stated, stated))))

    @property
    def passed_over(self) -> list[str]:
        """The settings that change what is loaded, and that are not followed."""
        unfollowed = list(installations().unfollowed_variables)
        if not self._overriding_gpu():
            unfollowed.append(_OVERRIDE)
        return list(filter(self.environment.get, unfollowed))

    def has_libc(self) -> bool:
        """A root that has one is a whole system. Any other is meant to be laid over one."""
        places = product(SYSTEM_DIRECTORIES, _C_LIBRARIES)
        return any(self.resolve(f"{directory}/{name}") for directory, name in places)

    def gpus(self, gfx: Sequence[str]) -> tuple[Sequence[str], str]:
        """The GPUs to check for, and who named them."""
        if gfx:
            return gfx, "--gfx"
        if overriding := self._overriding_gpu():
            return [overriding], _OVERRIDE
        if self.root and (gpus := self._kernels_gpus()):
            return gpus, "the root's kernel"
        gpus = Machine(Path("/"))._kernels_gpus()
        return gpus, "the host's kernel" if gpus else ""

    def _overriding_gpu(self) -> str:
        version = self.environment.get(_OVERRIDE, "").strip()
        stated = re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d\d?)", version)
        return _gpu_of_version(*stated.groups()) if stated else ""

    def _kernels_gpus(self) -> list[str]:
        """From the kernel's KFD topology, where 90010 stands for gfx90a and 0 for a CPU."""
        gpus = []
        for node in self.names_in(_TOPOLOGY):
            properties = self.resolve(f"{_TOPOLOGY}/{node}/properties")
            text = self.text_of(properties) if properties and properties.kind == "file" else ""
            if stated := re.search(r"gfx_target_version (\d{1,2})(\d\d)(\d\d)", text):
                gpus.append(_gpu_of_version(*stated.groups()))
        return list(dict.fromkeys(gpus))


def _gpu_of_version(major: str, minor: str, stepping: str) -> str:
    return f"gfx{int(major)}{int(minor):x}{int(stepping):x}"
