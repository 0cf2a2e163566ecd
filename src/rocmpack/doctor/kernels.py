"""The kernels of what gets loaded, and whether the files that hold them are whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from rocmpack.doctor.gpus import Reader
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.processes import Loading
from rocmpack.formats import tensile
from rocmpack.formats.elf.kpack import code_objects
from rocmpack.gpu.files import data_owner
from rocmpack.gpu.kernels import Kernels, kernels_in, tree_of
from rocmpack.gpu.kpack import Kpacks
from rocmpack.gpu.targets import runs_on, without_features
from rocmpack.lint.rules.installation import Shortfall
from rocmpack.tree.entry import KPACK_SUFFIX, Entry, library_stem, soname_of
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.tree import Tree


class Inspector:
    """For these GPUs, or for all if there are none."""

    def __init__(self, linker: Linker, reader: Reader, gpus: Sequence[str]) -> None:
        self._linker = linker
        self._machine = linker.root
        self._found = linker.found
        self._reader = reader
        self._gpus = gpus

    def kernels(self, loadings: Sequence[Loading]) -> list[Kernels]:
        installation = self._linker.installation
        reached = list(filter(installation.is_part, self._linker.reached.values()))
        readable = list(map(self._reader.read, reached))
        kernels = kernels_in(self._machine, readable)
        if installation.wheels:
            kernels = _of_any_family(kernels)
        self._follow_indexes(reached)
        self._compare_archives(self._machine, reached)
        for loading in loadings:
            kernels += self._of_application(loading)
            kernels += self._of_strangers(loading)
        return list(dict.fromkeys(kernels))

    def _of_application(self, loading: Loading) -> list[Kernels]:
        """Its own GPU code, and that of the ROCm that it bundles."""
        placed = loading.placed
        binaries = []
        for binary in loading.in_use:
            entry = placed.entry(binary)
            binaries.append(self._reader.read(entry, binary.code_version))
        paths = map(placed.path_of, loading.application.files)
        tree = tree_of([*map(self._file_at, paths), *binaries])
        found = kernels_in(tree, binaries)
        if not placed.is_installed:  # its archives come in other wheels
            return [kernels for kernels in found if kernels.store != "kpack"]
        self._compare_archives(tree, binaries)
        return found

    def _file_at(self, path: str) -> Entry:
        """Only an archive has more to tell than its name."""
        archive = self._machine.get(path) if path.endswith(KPACK_SUFFIX) else None
        return archive or Entry(path, "file")

    def _of_strangers(self, loading: Loading) -> list[Kernels]:
        binaries = list(map(self._reader.read, loading.strangers()))
        found = kernels_in(tree_of(binaries), binaries)
        return [kernels for kernels in found if kernels.store == "bundles"]

    def _is_used(self, target: str) -> bool:
        if not self._gpus:
            return True
        return any(runs_on(target, gpu) for gpu in self._gpus)

    # Tensile's indexes

    def _follow_indexes(self, libraries: Iterable[Entry]) -> None:
        sonames = map(soname_of, libraries)
        stems = set(map(library_stem, sonames))
        for path in self._machine.entries:
            gpu = tensile.gpu_of_index(path)
            if gpu and self._is_used(gpu) and data_owner(parent(path)) in stems:
                self._follow_index(path, gpu)

    def _follow_index(self, index: str, gpu: str) -> None:
        data = self._machine.bytes_at(index, tensile.MAX_BYTES)
        try:
            parts = tensile.parts_named(index, data)
        except ValueError:
            self._found.unindexed[index] = []
            return
        if parts is None:
            self._found.unread_indexes.append(index)
            return
        for part in parts:
            if absent := self._absent_file(parent(index), part, gpu):
                self._found.unindexed[index].append(absent)

    def _absent_file(self, directory: str, part: str, gpu: str) -> str:
        names = self._machine.files_in(directory)
        file = tensile.file_of(part, names)
        if not file:
            return f"{part}.dat"
        code = tensile.code_files(part, gpu)
        if names.intersection(code):
            return ""
        data = self._machine.bytes_at(f"{directory}/{file}", tensile.MAX_BYTES)
        return code[0] if tensile.has_solutions(file, data) else ""

    # kpack's archives

    def _compare_archives(self, tree: Tree, binaries: Iterable[Entry]) -> None:
        """Note those for an xnack mode that have less than the plain ones."""
        kpacks = Kpacks(tree)
        for binary in binaries:
            routes = kpacks.routes(binary)
            archives = dict(_by_target(route.entry for route in routes))
            for target, archive in archives.items():
                plain = archives.get(without_features(target), archive)
                if plain != archive and self._is_used(target):
                    self._compare(binary, target, archive, plain)

    def _compare(self, binary: Entry, target: str, archive: str, plain: str) -> None:
        held = self._objects_of(binary, archive)
        wanted = self._objects_of(binary, plain)
        if wanted <= held:
            return
        library = basename(binary.path)
        shortfall = Shortfall(target, library, len(wanted & held), len(wanted))
        self._found.short_archives.setdefault(self._machine.shown(archive), shortfall)

    def _objects_of(self, binary: Entry, archive: str) -> set[str]:
        name = binary.elf.kpack_name if binary.elf else ""
        with open(self._machine.file(archive), "rb") as file:
            held = code_objects(file)
        return {key for _, key in held if key.startswith(name + "#")}


def _by_target(archives: Iterable[Entry | None]) -> Iterator[tuple[str, str]]:
    for archive in filter(None, archives):
        for target, _ in archive.kpack or ():
            yield target, archive.path


def _of_any_family(found: Iterable[Kernels]) -> list[Kernels]:
    """`rocm_sdk` takes a library from the wheel for the machine's family of GPUs."""
    copies = defaultdict(list)
    for kernels in found:
        copies[kernels.name, kernels.store].append(kernels)
    merged = []
    for first, *others in copies.values():
        targets = first.targets
        for other in others:
            targets |= other.targets
        merged.append(structs.replace(first, targets=targets))
    return merged
