"""Copying what stays of a tree, with its libraries pruned.

Nothing is written outside the copy: no path of a source lies beneath a link.
"""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from rocmpack.formats.codec import zstd
from rocmpack.formats.elf.pruner import prune
from rocmpack.formats.elf.tables import NotUnderstoodError
from rocmpack.gpu.targets import targets_to_keep
from rocmpack.plan.slim import is_left_whole, pruned_entry
from rocmpack.slimming.source import Source
from rocmpack.tree.entry import Entry


class Copy(Struct):
    source: Source
    top: str
    gfx: tuple[str, ...]
    gone: set[str]
    pruned: set[str] = set()
    left_whole: dict[str, str] = {}  # each binary that could not be pruned, with the reason

    def place_of(self, path: str) -> str:
        return self.top + path.removeprefix(self.source.top)

    def kept(self, kind: str) -> list[Entry]:
        of_kind = [entry for entry in self.source.entries.values() if entry.kind == kind]
        return [entry for entry in of_kind if entry.path not in self.gone]

    def write(self, prunes: bool, on_pruning: Callable[[str], None]) -> None:
        os.makedirs(self.top)
        for directory in self.kept("dir"):
            os.mkdir(self.place_of(directory.path))
        first_paths: dict[tuple[int, int], str] = {}  # of each hard-link group
        # A binary is known by its name, so of a group's names that one has to come first.
        for file in sorted(self.kept("file"), key=lambda entry: entry.elf is None):
            status = os.lstat(file.path)
            first = first_paths.setdefault((status.st_dev, status.st_ino), file.path)
            if first != file.path:
                os.link(self.place_of(first), self.place_of(file.path))
                if first in self.pruned:
                    self.pruned.add(file.path)
                continue
            is_pruned = prunes and self._prune(file, on_pruning)
            if not is_pruned:
                shutil.copyfile(file.path, self.place_of(file.path))
            copy_attributes(file.path, self.place_of(file.path))
        for link in self.kept("link"):
            os.symlink(link.target, self.place_of(link.path))
            copy_attributes(link.path, self.place_of(link.path))

    def settle_directories(self) -> None:
        """This comes last, since a directory may be read-only, and writing in it sets its time."""
        for directory in reversed(self.kept("dir")):
            copy_attributes(directory.path, self.place_of(directory.path))

    def _prune(self, file: Entry, on_pruning: Callable[[str], None]) -> bool:
        if is_left_whole(file):
            self.left_whole[file.path] = "its GPU code is in an unknown form"
        elif file.elf and file.elf.program:
            wanted = targets_to_keep(self.gfx)
            if any(target not in wanted for target, _ in file.elf.gpu_code):
                self.left_whole[file.path] = "it is a program, and only libraries are pruned"
        if not pruned_entry(file, self.gfx):
            return False
        on_pruning(file.path.removeprefix(self.source.top + "/"))
        try:
            prune(file.path, self.place_of(file.path), targets_to_keep(self.gfx), zstd)
        except NotUnderstoodError as reason:
            self.left_whole[file.path] = str(reason)
            return False
        self.pruned.add(file.path)
        return True


def copy_attributes(path: str, place: str) -> None:
    """As `cp -a` does. A set-user-ID file whose owner cannot be kept would become the user's."""
    status = os.lstat(path)
    with suppress(OSError):
        os.lchown(place, status.st_uid, status.st_gid)
    shutil.copystat(path, place, follow_symlinks=False)
    new = os.lstat(place)
    if stat.S_ISREG(status.st_mode) and (new.st_uid, new.st_gid) != (status.st_uid, status.st_gid):
        os.chmod(place, stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))
