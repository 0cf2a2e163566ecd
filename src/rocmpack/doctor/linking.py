"""Loading on paper: the libraries that a binary gets, and the symbols that must be in them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from rocmpack.doctor.machine import Machine
from rocmpack.formats.elf.binary import Symbols
from rocmpack.lint.rules.installation import Examination, Mismatch, Needers
from rocmpack.lint.rules.loading import relies_on_caller
from rocmpack.system import rocm
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import Loader
from rocmpack.system.outside import for_opened, is_optional_link
from rocmpack.system.process import Lookup, Process
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Entry, library_stem, soname_of
from rocmpack.tree.paths import basename

_THE_LOADER = "ld-linux-x86-64.so.2"  # it is in every process from the start


class Loaded(Struct, frozen=True):
    machine: Machine
    entry: Entry

    @property
    def symbols(self) -> Symbols:
        return self.machine.symbols(self.entry.path)


class Host:
    """This machine, which stands in for the system under a root that has none of its own."""

    def __init__(self) -> None:
        self._machine = Machine(Path("/"))
        self._loader = Loader(self._machine, listed_directories(self._machine))
        self.supply = cache(self._supply)

    def _supply(self, name: str) -> list[Loaded]:
        """A library with all that it links. Never one of ROCm's, whose lack that would hide."""
        route = None if is_rocm_name(name) else self._loader.find(name)
        if route is None or route.entry is None:
            return []
        loaded = self._loader.load(route.entry).loaded
        return [Loaded(self._machine, entry) for entry in loaded.values()]


class Linker:
    """Notes in an `Examination` what goes wrong when binaries are loaded."""

    def __init__(
        self, root: Machine, loader: Loader, host: Host | None, found: Examination
    ) -> None:
        self.root = root
        self.loader = loader
        self.host = host
        self.found = found
        self.reached: dict[str, Entry] = {}  # ROCm's binaries that something needs, by path
        self.from_host: set[str] = set()
        self.absent_options: set[str] = set()  # system libraries for features, such as OpenGL
        self._stems = set(map(library_stem, found.offered))
        self._applications: dict[str, str] = {}  # by the paths of their binaries
        self._verified: set[tuple[str, ...]] = set()

    def start(self, binary: Entry, application: str = "") -> Process:
        """Load a binary that must work, with all that it links and opens."""
        if application:
            self._applications[binary.path] = application
        process = Process(self.loader, binary)
        self._settle(process, list(process.loaded.values()))
        return process

    def open(self, process: Process, name: str, caller: Entry | None) -> None:
        before = len(process.loaded)
        process.open(name, caller)
        self._settle(process, list(process.loaded.values())[before:])

    def survey(self, is_part: Callable[[Entry], bool]) -> None:
        """Note what the parts of ROCm lack that nothing has needed."""
        for process in self.loader.processes:
            for miss in process.misses:
                is_spare = miss.requester.path not in self.reached and is_part(miss.requester)
                if is_spare and self._is_fault(process, miss):
                    self.found.spare_libraries[miss.name].append(miss.requester.path)

    def find(self, name: str, process: Process, caller: Entry | None) -> Loaded | None:
        route = process.find(name, caller)
        if route and route.entry:
            return Loaded(self.root, route.entry)
        supplied = self._from_host(name)
        return supplied[0] if supplied else None

    def libraries_of(self, process: Process) -> list[Loaded]:
        libraries = [Loaded(self.root, entry) for entry in process.loaded.values()]
        for name in {miss.name for miss in process.misses}:
            libraries += self._from_host(name)
        return libraries

    def has_versions(
        self, needer: str, needed: Iterable[tuple[str, str]], process: Process, caller: Entry | None
    ) -> bool:
        lacking = defaultdict(list)
        for soname, version in needed:
            library = self.find(soname, process, caller)
            # The loader lets a library without any versions pass.
            defined = library.symbols.versions_defined if library else None
            if library and defined and version not in defined:
                lacking[library.entry.path].append(version)
        for provider, versions in lacking.items():
            self.found.symbols[Mismatch(provider, tuple(versions))].append(needer)
        return not lacking

    def check_symbols(
        self, needer: str, undefined: frozenset[str], libraries: list[Loaded]
    ) -> None:
        for library in libraries:
            undefined -= library.symbols.defined
        if undefined:
            self.found.symbols[Mismatch("", tuple(sorted(undefined)))].append(needer)

    def _settle(self, process: Process, new: Sequence[Entry]) -> None:
        """Judge the binaries that have just come into a process, and let them open their own."""
        paths = {binary.path for binary in new}
        misses = [miss for miss in process.misses if miss.requester.path in paths]
        unmet = [miss for miss in misses if not self._is_made_up_for(miss.name)]
        for miss in unmet:
            if self._is_fault(process, miss):
                needer = self._applications.get(miss.requester.path, miss.requester.path)
                self._needers_of(miss.name)[miss.name].append(needer)
        own = list(filter(self._is_rocms, new))
        for binary in own:
            self.reached[binary.path] = binary
            self._verify(process, binary, is_whole=not unmet)
        for binary in own:
            self._open_all(process, binary)

    def _verify(self, process: Process, binary: Entry, is_whole: bool) -> None:
        routes = [process.find(name, binary) for name in (binary.elf.needed if binary.elf else ())]
        situation = (binary.path, *(route.end for route in routes if route))
        if situation in self._verified:
            return
        self._verified.add(situation)
        symbols = self.root.symbols(binary.path)
        if self.has_versions(binary.path, symbols.versions_needed, process, binary) and is_whole:
            self.check_symbols(binary.path, symbols.undefined, self.libraries_of(process))

    def _open_all(self, process: Process, binary: Entry) -> None:
        if binary.elf is None:
            return
        held = (*binary.elf.opens, *binary.elf.needed)
        for name in binary.elf.opens:
            if not is_rocm_name(name):
                alike = [other for other in held if library_stem(other) == library_stem(name)]
                if for_opened(name) and not any(self.find(one, process, binary) for one in alike):
                    self._note_absent_option(name, binary)
            elif process.find(name, binary):
                self.open(process, name, binary)
            elif name.removesuffix(".so") in self._stems and not soname_of(binary).startswith(name):
                self.found.libraries[name].append(binary.path)  # only this name for it is missing

    def _note_absent_option(self, name: str, opener: Entry) -> None:
        if all(package.reason for package in for_opened(name)):
            self.absent_options.add(name)
        else:
            self.found.unopened[name].append(opener.path)

    def _is_rocms(self, binary: Entry) -> bool:
        """It may be part of another ROCm than the one that is examined."""
        if binary.path in self._applications:
            return binary is self.root.entries.get(binary.path)
        return binary.path in self.root.entries or is_rocm_name(basename(binary.path))

    def _is_fault(self, process: Process, miss: Lookup) -> bool:
        if is_optional_link(miss.requester.path, miss.name) or self._is_made_up_for(miss.name):
            return False
        return not relies_on_caller(self.loader, process, miss)  # that has a rule of its own

    def _is_made_up_for(self, name: str) -> bool:
        return name == _THE_LOADER or bool(self._from_host(name))

    def _from_host(self, name: str) -> list[Loaded]:
        supplied = self.host.supply(name) if self.host else []
        if supplied:
            self.from_host.add(name)
        return supplied

    def _needers_of(self, name: str) -> Needers:
        if name in rocm.libraries().unmet_upstream:
            return self.found.spare_libraries
        return self.found.libraries
