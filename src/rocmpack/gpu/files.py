"""Which GPUs a file is for, judged by its path."""

import re
from collections.abc import Iterable
from functools import cache

from msgspec import Struct

from rocmpack.data import load
from rocmpack.gpu.targets import gpus_in_name, in_order, targets
from rocmpack.system.release import under_usual_prefix
from rocmpack.system.rocm import libraries
from rocmpack.tree.entry import KPACK_SUFFIX, Entry
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.patterns import Patterns

_patterns = cache(Patterns)
_AOTRITON = re.compile(r"/aotriton\.images/amd-gfx([0-9a-fx]+)(?:/|$)")


class KernelFiles(Struct, frozen=True, forbid_unknown_fields=True):
    per_gpu: tuple[str, ...]
    shared: tuple[str, ...]
    of_tools: tuple[str, ...]
    index_suffixes: tuple[str, ...]
    index_parts: tuple[str, ...]
    databases: tuple[str, ...]
    selective: tuple[str, ...]
    specialised: tuple[str, ...]


@cache
def kernel_files() -> KernelFiles:
    return load("kernels", KernelFiles)


def data_targets(path: str) -> list[str]:
    """The GPUs that alone have a use for a file: none if it is shared, or merely names a GPU."""
    if "gfx" not in path or is_shared(path) or tool_targets(path):
        return []
    return _named_within(path, kernel_files().per_gpu)


def tool_targets(path: str) -> list[str]:
    """The GPUs that a tool's own test kernel is for."""
    return _named_within(path, kernel_files().of_tools) if "gfx" in path else []


def aotriton_targets(path: str) -> list[str]:
    """The GPUs of one of PyTorch's sets of attention kernels. In amd-gfx11xx, x is any digit."""
    found = _AOTRITON.search(path)
    if found is None:
        return []
    pattern = "gfx" + found[1].replace("x", ".")
    return [gpu for gpu in targets().known if re.fullmatch(pattern, gpu)]


def is_shared(path: str) -> bool:
    """Whether every GPU needs this file, although it is named after one."""
    return under_usual_prefix(path) in _patterns(kernel_files().shared)


def data_owner(path: str) -> str:
    """The library whose kernel data lies at this path, under any prefix or in a flat bundle."""
    patterns, stems = _data_directories()
    index = patterns.first(path)
    return "" if index is None else stems[index]


def reads_data(stem: str) -> bool:
    return stem in _data_directories()[1]


def is_index(path: str) -> bool:
    name = basename(path)
    if not name.endswith(kernel_files().index_suffixes):
        return False
    return not any(part in name for part in kernel_files().index_parts)


def gpus_with_files(entries: Iterable[Entry]) -> tuple[str, ...]:
    """The GPUs that have kpack archives or indexed kernel data, and so can have a package."""
    gpus: set[str] = set()
    for entry in entries:
        path = entry.path
        if "gfx" not in path or entry.kind == "dir":
            continue
        is_of_data = is_index(path) and data_owner(parent(path))
        if is_of_data or path.endswith(KPACK_SUFFIX):
            named = gpus_in_name(basename(path))
            gpus.update(named or data_targets(path))
    return in_order(gpus)


def listed(gpus: Iterable[str]) -> str:
    return ", ".join(in_order(gpus))


def _named_within(path: str, places: tuple[str, ...]) -> list[str]:
    usual = under_usual_prefix(path)
    return list(gpus_in_name(usual)) if usual in _patterns(places) else []


@cache
def _data_directories() -> tuple[Patterns, list[str]]:
    patterns = []
    stems = []
    for stem, library in libraries().libraries.items():
        for directory in library.kernels:
            patterns.append("/**/" + directory.removeprefix("lib/").removeprefix("**/"))
            stems.append(stem)
    return Patterns(patterns), stems
