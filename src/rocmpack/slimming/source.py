"""The tree to slim, and the places in it where a ROCm lies."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.formats.directory import files_beneath, read_entry
from rocmpack.formats.python import sdk_prefixes
from rocmpack.gpu.kernels import tree_of
from rocmpack.messages import RocmpackError, printable
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import Entry, soname_of
from rocmpack.tree.paths import PREFIX, ancestors, basename, parent, within
from rocmpack.tree.tree import Tree, relative_target

_VERSION_FILE = ".info/version"


class Source(Struct, frozen=True):
    """Its paths are this machine's."""

    top: str
    entries: dict[str, Entry]  # all beneath the top, each after its directory
    files: set[str]  # links too
    links: set[str]
    tree: Tree
    library_directories: set[str]  # those that hold a library of ROCm's
    prefixes: set[str]  # the directories that are laid out as /opt/rocm is
    amds_prefixes: set[str]  # those that hold nothing but ROCm
    special: list[str]  # pipes, sockets and devices, which are not copied

    def as_in_a_recipe(self, path: str) -> Iterator[str]:
        """What a path would be under /opt/rocm. Nothing if it lies in no ROCm."""
        for directory in ancestors(path):
            if directory in self.prefixes:
                yield PREFIX + path.removeprefix(directory)
            if directory in self.library_directories:
                yield f"{PREFIX}/lib{path.removeprefix(directory)}"

    def leads_through(self, path: str, others: Collection[str]) -> bool:
        route = self.tree.route(path)
        return any(step in others for step in (*route.links, route.end))


def read_source(directory: Path, applications: Iterable[Path]) -> Source:
    """`applications` are the directories of those that it is slimmed for."""
    top = os.path.realpath(directory)
    found = []
    special = []
    for path in sorted(files_beneath(top)):
        entry = read_entry(path, path)
        if entry is None:
            special.append(path)
        else:
            found.append(_movable(entry, top) if entry.kind == "link" else entry)
    files = {entry.path for entry in found if entry.kind != "dir"}
    directories = [entry.path for entry in found if entry.kind == "dir"]
    for path in (top, *directories):
        if not os.access(path, os.R_OK | os.X_OK):  # it would be copied as an empty one
            raise RocmpackError(f"cannot read {printable(path)}", "fix its permissions")

    libraries = [entry for entry in found if entry.elf and rocm_library(soname_of(entry))]
    library_directories = {parent(library.path) for library in libraries}
    prefixes = set()
    for path in library_directories:
        if basename(path) in ("lib", "lib64"):
            prefixes.add(parent(path))
    of_wheels = _prefixes_of_wheels([top, *directories])
    amds = of_wheels | {path for path in prefixes if f"{path}/{_VERSION_FILE}" in files}
    for home in map(os.path.realpath, applications):
        amds.difference_update([home, *ancestors(home)])
    return Source(
        top=top,
        entries={entry.path: entry for entry in found},
        files=files,
        links={entry.path for entry in found if entry.kind == "link"},
        tree=tree_of(found),
        library_directories=library_directories,
        prefixes=prefixes | of_wheels,
        amds_prefixes=amds,
        special=special,
    )


def _movable(link: Entry, top: str) -> Entry:
    """A link that leaves the tree and comes back would lead from the copy into the source."""
    from_top = os.path.join(os.path.relpath(parent(link.path), top), link.target)
    if not os.path.normpath(from_top).startswith(("/", "../")):
        return link
    directory, name = os.path.split(os.path.join(top, from_top))
    named = os.path.normpath(f"{os.path.realpath(directory)}/{name}")
    for end in (named, os.path.realpath(link.path)):
        if within(end, top):
            return structs.replace(link, target=relative_target(link.path, end))
    return link


def _prefixes_of_wheels(directories: Collection[str]) -> set[str]:
    sites = {parent(path) for path in directories if basename(path).startswith("_rocm")}
    found: set[str] = set()
    for site in sites:
        found.update(map(str, sdk_prefixes(Path(site))))
    return found
