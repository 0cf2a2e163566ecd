"""The kernels of what gets loaded, and whether the files that hold them are whole."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from rocmpack.doctor.applications import Loading
from rocmpack.doctor.gpus import Reader
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.machine import Machine
from rocmpack.formats import tensile
from rocmpack.formats.elf.kpack import code_objects
from rocmpack.gpu.files import data_owner
from rocmpack.gpu.kernels import Kernels, kernels_in, tree_of
from rocmpack.gpu.kpack import Kpacks
from rocmpack.gpu.targets import runs_on, without_features
from rocmpack.lint.rules.installation import Examination, Shortfall
from rocmpack.tree.entry import KPACK_SUFFIX, Entry, library_stem, soname_of
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.tree import Tree


def judged_kernels(
    linker: Linker, loadings: Sequence[Loading], reader: Reader, gpus: Sequence[str]
) -> list[Kernels]:
    machine = linker.root
    reached = list(filter(linker.installation.is_part, linker.reached.values()))
    kernels = kernels_in(machine, list(map(reader.read, reached)))
    if linker.installation.wheels:
        kernels = _of_any_family(kernels)
    _follow_indexes(machine, reached, gpus, linker.found)
    _compare_archives(machine, machine, reached, gpus, linker.found)
    for loading in loadings:
        kernels += _of_application(loading, reader, gpus)
    return list(dict.fromkeys(kernels))


def _of_any_family(found: Iterable[Kernels]) -> list[Kernels]:
    """`rocm_sdk` takes a library from the wheel for the machine's family of GPUs."""
    copies = defaultdict(list)
    for kernels in found:
        copies[kernels.name, kernels.store].append(kernels)
    merged = []
    for (name, store), alike in copies.items():
        targets = frozenset(target for kernels in alike for target in kernels.targets)
        merged.append(Kernels(name, store, targets, alike[0].stubs))
    return merged


def _of_application(loading: Loading, reader: Reader, gpus: Sequence[str]) -> Iterator[Kernels]:
    """Its own GPU code, that of the ROCm that it bundles, and that of what else it loads."""
    machine = loading.machine
    own = [
        reader.read(loading.entries[binary.path], binary.code_version) for binary in loading.in_use
    ]
    files = [Entry(f"{loading.home}/{path}", "file") for path in loading.application.files]
    archives = [machine.resolve(file.path) for file in files if file.path.endswith(KPACK_SUFFIX)]
    tree = tree_of([*files, *filter(None, archives), *own])
    for kernels in kernels_in(tree, own):
        if kernels.store != "kpack" or loading.is_installed:
            yield kernels
    if loading.is_installed:
        _compare_archives(machine, tree, own, gpus, loading.linker.found)
    others = [reader.read(binary) for binary in loading.strangers()]
    yield from (found for found in kernels_in(tree_of(others), others) if found.store == "bundles")


def _follow_indexes(
    machine: Machine, libraries: Iterable[Entry], gpus: Sequence[str], found: Examination
) -> None:
    """Note the files that Tensile's indexes name, and that are not there."""
    stems = {library_stem(soname_of(library)) for library in libraries}
    names = set(map(without_features, gpus))
    for index in [path for path in machine.entries if "TensileLibrary_lazy_" in path]:
        gpu = tensile.gpu_of_index(basename(index))
        is_wanted = not names or any(runs_on(gpu.partition("-xnack")[0], name) for name in names)
        if gpu and is_wanted and data_owner(parent(index)) in stems:
            _follow_index(machine, index, gpu, found)


def _follow_index(machine: Machine, index: str, gpu: str, found: Examination) -> None:
    directory = parent(index)
    try:
        parts = tensile.parts_named(index, machine.bytes_at(index, tensile.MAX_BYTES))
    except ValueError:
        found.unindexed[index] = []
        return
    if parts is None:
        found.unread_indexes.append(index)
        return
    names = machine.files_in(directory)
    for part in parts:
        file = tensile.file_of(part, names)
        code = tensile.code_files(part, gpu)
        if not file:
            found.unindexed[index].append(f"{part}.dat")
        elif names.isdisjoint(code):
            data = machine.bytes_at(f"{directory}/{file}", tensile.MAX_BYTES)
            if tensile.has_solutions(file, data):
                found.unindexed[index].append(code[0])


def _compare_archives(
    machine: Machine, tree: Tree, binaries: Iterable[Entry], gpus: Sequence[str], found: Examination
) -> None:
    """Note the kpack archives for an xnack mode that have less than the plain ones."""
    kpacks = Kpacks(tree)
    for binary in binaries:
        archives = [route.entry for route in kpacks.routes(binary) if route.entry]
        targets = {target for archive in archives for target, _ in archive.kpack or ()}
        modes = [target for target in sorted(targets) if ":" in target and _is_used(target, gpus)]
        if not modes or binary.elf is None:
            continue
        held = _held_by_target(machine, archives, binary.elf.kpack_name)
        for mode in modes:
            archive, objects = held[mode]
            _, plain = held.get(without_features(mode), ("", set()))
            if plain - objects:
                shortfall = Shortfall(mode, binary.path, len(plain & objects), len(plain))
                found.short_archives.setdefault(machine.shown(archive), shortfall)


def _is_used(target: str, gpus: Collection[str]) -> bool:
    return not gpus or any(runs_on(target, gpu) for gpu in gpus)


def _held_by_target(
    machine: Machine, archives: Iterable[Entry], name: str
) -> dict[str, tuple[str, set[str]]]:
    """The archive for each target, and the code objects of one library that it has."""
    held: dict[str, tuple[str, set[str]]] = {}
    for archive in archives:
        with open(machine.file(archive.path), "rb") as file:
            for target, key in code_objects(file):
                _, objects = held.setdefault(target, (archive.path, set()))
                if key.partition("#")[0] == name:
                    objects.add(key)
    return held
