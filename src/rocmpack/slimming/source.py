"""The tree to slim, and the places in it where a ROCm lies."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rocmpack.formats.directory import read_directory
from rocmpack.formats.python import sdk_prefixes
from rocmpack.gpu.kernels import tree_of
from rocmpack.messages import RocmpackError, printable
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import Entry, soname_of
from rocmpack.tree.paths import PREFIX, ancestors, basename, parent
from rocmpack.tree.tree import Tree

_VERSION_FILE = ".info/version"


class Source(Struct, frozen=True):
    """Paths are this machine's, so that an absolute link leads where it really does."""

    top: str
    entries: dict[str, Entry]  # all beneath the top, each after its directory
    tree: Tree
    library_directories: set[str]  # those that hold a library of ROCm's
    prefixes: set[str]  # the directories that are laid out as /opt/rocm is
    amds_prefixes: set[str]  # those that hold nothing but ROCm

    def as_in_a_recipe(self, path: str) -> Iterator[str]:
        """What a path would be under /opt/rocm. Nothing if it lies in no ROCm."""
        for directory in ancestors(path):
            if directory in self.prefixes:
                yield PREFIX + path.removeprefix(directory)
            if directory in self.library_directories:
                yield f"{PREFIX}/lib{path.removeprefix(directory)}"


def read_source(directory: Path) -> Source:
    top = os.path.realpath(directory)
    found = sorted(read_directory(Path(top), top), key=lambda entry: entry.path)
    entries = {entry.path: entry for entry in found}
    directories = [top, *(entry.path for entry in found if entry.kind == "dir")]
    for path in directories:
        if not os.access(path, os.R_OK | os.X_OK):  # it would be copied as an empty one
            raise RocmpackError(f"cannot read {printable(path)}", "fix its permissions")

    libraries = [entry for entry in found if entry.elf and rocm_library(soname_of(entry))]
    library_directories = {parent(library.path) for library in libraries}
    amds_prefixes = {path for path in directories if f"{path}/{_VERSION_FILE}" in entries}
    for site in {parent(path) for path in directories if basename(path).startswith("_rocm_")}:
        amds_prefixes.update(map(str, sdk_prefixes(Path(site))))
    prefixes = {parent(path) for path in library_directories if basename(path) in ("lib", "lib64")}
    return Source(
        top, entries, tree_of(found), library_directories, prefixes | amds_prefixes, amds_prefixes
    )
