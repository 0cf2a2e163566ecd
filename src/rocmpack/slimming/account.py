"""What slimming gave: sizes by kind, and what doctor has to say of it."""

import os
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from rocmpack.formats.directory import read_entry
from rocmpack.messages import human_size
from rocmpack.slimming.choice import gpus_served, kernels_owner
from rocmpack.slimming.copying import Copy
from rocmpack.slimming.source import Source
from rocmpack.tree.entry import KPACK_SUFFIX, Entry

_KINDS = ("GPU code in binaries", "kpack archives", "kernel data", "host code", "other", "total")
_GPU_CODE, _KPACK, _DATA, _HOST_CODE, _OTHER, _TOTAL = _KINDS
_ROW = "{:<20} {:>9} {:>9}"


class Change(Struct, frozen=True):
    before: int
    after: int


def sizes_of(copy: Copy) -> dict[str, Change]:
    """Bytes by kind. A file with several names counts once."""
    source = copy.source
    before = _Tally(source)
    after = _Tally(source)
    for path, entry in source.entries.items():
        if entry.kind != "file":
            continue
        before.add(entry, path)
        if path in copy.pruned:
            entry = read_entry(copy.place_of(path), path) or entry
        if path not in copy.gone:
            after.add(entry, copy.place_of(path))
    return {kind: Change(before.sizes[kind], after.sizes[kind]) for kind in _KINDS}


class _Tally:
    def __init__(self, source: Source) -> None:
        self.sizes: Counter[str] = Counter()
        self._source = source
        self._seen: set[tuple[int, int]] = set()

    def add(self, entry: Entry, file: str) -> None:
        status = os.lstat(file)
        inode = (status.st_dev, status.st_ino)
        if inode in self._seen:
            return
        self._seen.add(inode)
        by_target = dict(entry.elf.gpu_code) if entry.elf else {}
        gpu_code = sum(by_target.values())
        self.sizes[_GPU_CODE] += gpu_code
        self.sizes[self._kind(entry)] += status.st_size - gpu_code
        self.sizes[_TOTAL] += status.st_size

    def _kind(self, entry: Entry) -> str:
        path = entry.path
        if entry.elf:
            return _HOST_CODE
        if path.endswith(KPACK_SUFFIX):
            return _KPACK
        is_data = kernels_owner(self._source, path) or gpus_served(self._source, path)
        return _DATA if is_data else _OTHER


def as_lines(sizes: dict[str, Change]) -> Iterator[str]:
    yield _ROW.format("", "before", "after")
    for kind, change in sizes.items():
        if change.before:
            yield _ROW.format(kind, human_size(change.before), human_size(change.after))
