"""Loading on paper: the libraries that a binary gets, and the symbols that must be in them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

from rocmpack.doctor.machine import Machine
from rocmpack.formats.elf.binary import DAMAGE, Binary, Symbols
from rocmpack.lint.rules.installation import Examination
from rocmpack.lint.rules.loading import relies_on_caller
from rocmpack.system import rocm
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import Loader
from rocmpack.system.outside import for_opened, is_optional_link
from rocmpack.system.process import Lookup, Process
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Elf, Entry, library_stem, soname_of
from rocmpack.tree.paths import basename

_THE_LOADER = "ld-linux-x86-64.so.2"  # it is in every process from the start


@cache
def _read_symbols(file: str) -> Symbols:
    try:
        with open(file, "rb") as opened:
            return Binary(opened).symbols()
    except DAMAGE:  # the rule for damaged binaries reports it
        return Symbols(frozenset(), frozenset(), frozenset(), ())


@cache
def _hosts_loader() -> Loader:
    host = Machine(Path("/"))
    return Loader(host, listed_directories(host))


@cache
def _from_the_host(name: str) -> list[Entry]:
    """A library with all that it links. Never one of ROCm's, whose lack that would hide."""
    route = None if is_rocm_name(name) else _hosts_loader().find(name)
    if route is None or route.entry is None:
        return []
    return list(_hosts_loader().load(route.entry).loaded.values())


class Linker:
    """Notes in an `Examination` what goes wrong when binaries are loaded."""

    def __init__(self, root: Machine, found: Examination) -> None:
        self.root = root
        self.found = found
        self.loader = found.contents.loader
        self.borrows = bool(root.root) and not root.has_libc()  # this machine's system libraries
        self.reached: dict[str, Entry] = {}  # ROCm's binaries that something needs, by path
        self.from_host: set[str] = set()
        self.absent_options: set[str] = set()  # system libraries for features, such as OpenGL
        self._bare_names = {library_stem(soname) + ".so" for soname in found.offered}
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

    def find(self, name: str, process: Process, caller: Entry | None) -> Entry | None:
        route = process.find(name, caller)
        return route.entry if route else next(iter(self._borrowed(name)), None)

    def symbols_of(self, library: Entry) -> Symbols:
        is_borrowed = self.borrows and _hosts_loader().tree.get(library.path) is library
        return _read_symbols(library.path if is_borrowed else self.root.root + library.path)

    def has_versions(
        self, needer: str, needed: Iterable[tuple[str, str]], process: Process, caller: Entry | None
    ) -> bool:
        lacking = defaultdict(list)
        for soname, version in needed:
            library = self.find(soname, process, caller)
            # The loader lets a library without any versions pass.
            defined = self.symbols_of(library).versions_defined if library else None
            if library and defined and version not in defined:
                lacking[library.path].append(version)
        for provider, versions in lacking.items():
            self.found.symbols[provider, tuple(versions)].append(needer)
        return not lacking

    def check_symbols(self, needer: str, undefined: frozenset[str], *processes: Process) -> None:
        for process in processes:
            libraries = list(process.loaded.values())
            for miss in process.misses:
                libraries += self._borrowed(miss.name)
            for library in libraries:
                undefined -= self.symbols_of(library).defined
        if undefined:
            self.found.symbols["", tuple(sorted(undefined))].append(needer)

    def _settle(self, process: Process, new: Sequence[Entry]) -> None:
        """Judge the binaries that have just come into a process, and let them open their own."""
        paths = {binary.path for binary in new}
        misses = [miss for miss in process.misses if miss.requester.path in paths]
        unmet = [miss for miss in misses if not self._is_made_up_for(miss.name)]
        for miss in unmet:
            if self._is_fault(process, miss):
                needer = self._applications.get(miss.requester.path, miss.requester.path)
                is_amds_fault = miss.name in rocm.libraries().unmet_upstream
                notes = self.found.spare_libraries if is_amds_fault else self.found.libraries
                notes[miss.name].append(needer)
        own = [(binary, binary.elf) for binary in new if binary.elf and self._is_rocms(binary)]
        for binary, elf in own:
            self.reached[binary.path] = binary
            self._verify(process, binary, elf, is_whole=not unmet)
        for binary, elf in own:
            self._open_all(process, binary, elf)

    def _verify(self, process: Process, binary: Entry, elf: Elf, is_whole: bool) -> None:
        routes = (process.find(name, binary) for name in elf.needed)
        situation = (binary.path, *(route.end for route in routes if route))
        if situation in self._verified:
            return
        self._verified.add(situation)
        symbols = self.symbols_of(binary)
        if self.has_versions(binary.path, symbols.versions_needed, process, binary) and is_whole:
            self.check_symbols(binary.path, symbols.undefined, process)

    def _open_all(self, process: Process, binary: Entry, elf: Elf) -> None:
        for name in elf.opens:
            if not is_rocm_name(name):
                self._try_option(process, binary, elf, name)
            elif process.find(name, binary):
                self.open(process, name, binary)
            elif name in self._bare_names and not soname_of(binary).startswith(name):
                self.found.libraries[name].append(binary.path)  # only this name for it is missing

    def _try_option(self, process: Process, opener: Entry, elf: Elf, name: str) -> None:
        """Of the names that a binary holds for one of the system's libraries, any will do."""
        packages = for_opened(name)
        if not packages:
            return
        for other in elf.opens + elf.needed:
            if library_stem(other) == library_stem(name) and self.find(other, process, opener):
                return
        if all(package.reason for package in packages):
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
        return name == _THE_LOADER or bool(self._borrowed(name))

    def _borrowed(self, name: str) -> list[Entry]:
        supplied = _from_the_host(name) if self.borrows else []
        if supplied:
            self.from_host.add(name)
        return supplied
