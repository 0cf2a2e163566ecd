"""Which GPUs a library really has kernels for: in its bundles, in kpack archives or in data files.

Slimming, lint, `doctor`, `diff` and `gpus` all take their answer from `kernels_in`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from rocmpack.gpu.files import data_owner, is_index, is_shared, kernel_files, reads_data
from rocmpack.gpu.kpack import Kpacks
from rocmpack.gpu.targets import SPIRV, bitcode_target, runs_on, targets_in, without_features
from rocmpack.system.rocm import is_private_directory, is_rocm_name
from rocmpack.tree.entry import KPACK_SUFFIX, Elf, Entry, library_stem, soname_of
from rocmpack.tree.paths import basename, parent, within
from rocmpack.tree.tree import Tree, add_directories

BITCODE = "device bitcode"
Store = Literal["bundles", "kpack", "data", "database", "bitcode"]

_COMMON_INDEXES = ("/TensileLibrary.dat", "/TensileLibrary.yaml")  # one for all GPUs, until 5.1
_ANY_GPU = "gfx*"
_HCC_RUNTIME = "libhip_hcc"  # libraries that were built on it keep all their kernels inside


class Kernels(Struct, frozen=True):
    """The kernels that a library keeps in one store. It needs each of its stores to work."""

    name: str  # libfoo.so for its own code, and libfoo for its data: what a waiver names
    store: Store
    targets: frozenset[str]
    stubs: frozenset[str] = frozenset()  # pruned targets, whose entries lead to other code

    @property
    def library(self) -> str:
        return self.name.removesuffix(".so")

    @property
    def is_code(self) -> bool:
        return self.store not in ("bitcode", "database")

    def targets_for(self, gpu: str) -> frozenset[str]:
        """Those that HIP chooses from. It takes a stub before it would compile SPIR-V."""
        return self.targets - {SPIRV} if self.has_stub_for(gpu) else self.targets

    def has_stub_for(self, gpu: str) -> bool:
        return any(runs_on(stub, gpu) for stub in self.stubs)

    def run_on(self, gpu: str) -> bool:
        return any(runs_on(target, gpu) for target in self.targets_for(gpu))


def kernels_in(tree: Tree, binaries: Collection[Entry] | None = None) -> list[Kernels]:
    """The kernels of these binaries of a tree, by default of all its libraries, and its bitcode."""
    is_whole = binaries is None
    if binaries is None:
        binaries = _without_private_copies(shared_objects(tree))
    kpacks = Kpacks(tree)
    data = _DataFiles(tree)
    found = list(_bitcode(tree))
    per_gpu: list[Kernels] = []  # these add up, whereas each copy of a library stands alone
    for binary in binaries:
        found += data.read_by(binary)
        if _ANY_GPU not in kernels_name(binary):
            found += _own_code(binary, kpacks)
        elif not is_rocm_name(soname_of(binary)):  # ROCm's are extras for a few GPUs
            per_gpu += _own_code(binary, kpacks)

    stems = set(map(_stem, binaries))
    if is_whole:
        found += data.without_library(stems)
    for kernels in _unclaimed_archives(tree, kpacks):
        if is_whole or kernels.library in stems or kernels.name.endswith(KPACK_SUFFIX):
            per_gpu.append(kernels)
    found += _added_up(per_gpu)
    return sorted(dict.fromkeys(found), key=lambda kernels: (kernels.name, kernels.store))


def tree_of(entries: Iterable[Entry]) -> Tree:
    by_path = {entry.path: entry for entry in entries}
    add_directories(by_path, list(by_path))
    return Tree(by_path)


def shared_objects(tree: Tree) -> list[Entry]:
    """Libraries, and plug-ins such as Python's modules, whose names need not start with `lib`."""
    found = []
    for entry in tree.entries.values():
        elf = entry.elf
        if elf and (elf.soname or not elf.program):
            found.append(entry)
    return found


def bundled_targets(elf: Elf) -> frozenset[str]:
    """What a binary's own bundles have code for, with the features that the code requires."""
    restricted = set(map(without_features, elf.gpu_variants))
    unrestricted = (target for target, _ in elf.gpu_code if target not in restricted)
    return frozenset([*unrestricted, *elf.gpu_variants])


def kernels_name(binary: Entry) -> str:
    """A binary's name without its version. Its builds for different GPUs share one."""
    name = basename(binary.path)
    if ".so" in soname_of(binary):
        name = _stem(binary) + ".so"
    for target in targets_in(name):
        name = name.replace(target, _ANY_GPU)
    return name


def _without_private_copies(libraries: list[Entry]) -> list[Entry]:
    """A second build for the sanitizers, say, is not what applications load."""
    public = [library for library in libraries if not is_private_directory(parent(library.path))]
    stems = set(map(_stem, public))
    return public + [library for library in libraries if _stem(library) not in stems]


def _own_code(binary: Entry, kpacks: Kpacks) -> Iterator[Kernels]:
    elf = binary.elf or Elf()
    name = kernels_name(binary)
    if elf.gpu_code or elf.had_gpu_code:
        yield Kernels(name, "bundles", bundled_targets(elf), frozenset(elf.gpu_stubs))
    if elf.kpack_paths:
        yield Kernels(name, "kpack", frozenset(kpacks.targets(binary)))


def _unclaimed_archives(tree: Tree, kpacks: Kpacks) -> Iterator[Kernels]:
    """Where it is not known which library opens which archive, they speak for themselves."""
    binaries = (entry.elf for entry in tree.entries.values() if entry.elf)
    if not kpacks.archives or any(elf.kpack_paths for elf in binaries):
        return
    for archive in kpacks.archives:
        name = basename(archive.path)
        if archive.kpack:
            for target, binary in archive.kpack:
                if stem := library_stem(basename(binary)):
                    yield Kernels(stem + ".so", "kpack", frozenset([target]))
        elif named := targets_in(name):
            group = name.partition("_gfx")[0] + KPACK_SUFFIX
            yield Kernels(group, "kpack", frozenset(named))


def _bitcode(tree: Tree) -> Iterator[Kernels]:
    paths = (path for path in tree.entries if "oclc_isa_version_" in path)
    found = {bitcode_target(path) for path in paths if tree.resolve(path)}
    found.discard("")
    if found:
        yield Kernels(BITCODE, "bitcode", frozenset(found))


class _DataFiles:
    """The kernel data of a tree: for each library, the targets that each directory serves."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._served: dict[str, dict[str, set[str]]] = defaultdict(dict)
        by_directory = defaultdict(list)
        for path, entry in tree.entries.items():
            is_telling = "gfx" in path or path.endswith(_COMMON_INDEXES)
            if not is_telling or entry.kind == "dir":
                continue
            if entry.kind == "file" or tree.resolve(path):
                by_directory[parent(path)].append(path)
        for directory, paths in by_directory.items():
            if stem := data_owner(directory):
                self._served[stem][directory] = self._targets(stem, directory, paths)

    def read_by(self, library: Entry) -> Iterator[Kernels]:
        stem = _stem(library)
        if not reads_data(stem):
            return
        served = self._served.get(stem, {})
        if stem not in kernel_files().databases:
            # Tensile looks beside the library, so a copy of that elsewhere has no data.
            home = parent(library.path)
            name = stem.removeprefix("lib")
            linked = self._tree.route(f"{home}/{name}").end
            served = {
                directory: targets
                for directory, targets in served.items()
                if within(directory, home) or within(directory, linked)
            }
        needed = library.elf.needed if library.elf else ()
        if served or _HCC_RUNTIME not in map(library_stem, needed):
            yield _data_kernels(stem, served.values())

    def without_library(self, stems: Collection[str]) -> Iterator[Kernels]:
        for stem, served in self._served.items():
            if stem not in stems:
                yield _data_kernels(stem, served.values())

    def _targets(self, stem: str, directory: str, paths: list[str]) -> set[str]:
        if stem in kernel_files().databases:
            paths = [path for path in paths if not is_shared(path)]
        elif "library" not in directory.split("/"):
            paths = []
        elif not any(path.endswith(_COMMON_INDEXES) for path in paths):
            paths = list(filter(is_index, paths))
        found = set()
        of_directory = targets_in(basename(directory))
        for path in paths:
            found.update(targets_in(basename(path)) or of_directory)
        return found


def _data_kernels(stem: str, served: Iterable[set[str]]) -> Kernels:
    store: Store = "database" if stem in kernel_files().databases else "data"
    return Kernels(stem, store, frozenset().union(*served))


def _added_up(found: Iterable[Kernels]) -> Iterable[Kernels]:
    merged: dict[tuple[str, Store], set[str]] = defaultdict(set)
    for kernels in found:
        merged[kernels.name, kernels.store] |= kernels.targets
    for (name, store), targets in merged.items():
        yield Kernels(name, store, frozenset(targets))


def _stem(binary: Entry) -> str:
    return soname_of(binary).partition(".so")[0]
