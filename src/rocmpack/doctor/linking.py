"""Loading on paper: the libraries that a binary gets, and the symbols that must be in them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine
from rocmpack.formats.elf.binary import Symbols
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


class Own(NamedTuple):
    """A binary of an application's."""

    name: str
    symbols: Symbols  # only ROCm's


@cache
def _host() -> tuple[Machine, Loader]:
    host = Machine(Path("/"), {})
    return host, Loader(host, listed_directories(host))


@cache
def _from_the_host(name: str) -> list[Entry]:
    """A library with all that it links. Never one of ROCm's, whose lack that would hide."""
    if is_rocm_name(name):
        return []
    _, loader = _host()
    route = loader.find(name)
    if route is None or route.entry is None:
        return []
    process = loader.load(route.entry)
    return list(process.loaded.values())


class Linker:
    """Notes in an `Examination` what goes wrong when binaries are loaded."""

    def __init__(self, installation: Installation, found: Examination) -> None:
        self.installation = installation
        self.root = installation.tree
        self.found = found
        self.loader = found.contents.loader
        self.borrows = bool(self.root.root) and not self.root.has_libc()  # the host's libraries
        self.reached: dict[str, Entry] = {}  # ROCm's binaries that something needs, by path
        self.from_host: set[str] = set()
        self.absent_options: set[str] = set()  # system libraries for features, such as OpenGL
        self.own: dict[str, Own] = {}  # by path
        self.excused: set[str] = set()  # names that other Python packages may answer for
        # A wheel has each library under its soname alone, by design.
        offered = () if installation.wheels else found.offered
        self._bare_names = {library_stem(soname) + ".so" for soname in offered}
        self._verified: set[tuple[str, ...]] = set()

    def start(self, binary: Entry, loader: Loader | None = None) -> Process:
        """Load a binary that must work, with all that it links and opens."""
        process = Process(loader or self.loader, binary)
        self._settle(process, earlier=0)
        return process

    def open(self, process: Process, name: str, caller: Entry | None) -> None:
        earlier = len(process.loaded)
        process.open(name, caller)
        self._settle(process, earlier)

    def survey(self) -> None:
        """Note what the parts of ROCm lack that nothing has needed."""
        for process in self.loader.processes:
            for miss in process.misses:
                binary = miss.requester
                if binary.path in self.reached or not self.installation.is_part(binary):
                    continue
                if self._is_fault(process, miss):
                    self.found.spare_libraries[miss.name].append(binary.path)

    def find(self, name: str, process: Process, caller: Entry | None) -> Entry | None:
        if route := process.find(name, caller):
            return route.entry
        borrowed = self._borrowed(name)
        return borrowed[0] if borrowed else None

    def can_start(self, program: str) -> bool:
        binary = self.root.get(program)
        if binary is None:
            return False
        process = self.loader.load(binary)
        return all(self._is_made_up_for(miss.name) for miss in process.misses)

    def name_of(self, binary: Entry) -> str:
        own = self.own.get(binary.path)
        return own.name if own else self.root.shown(binary.path)

    def symbols_of(self, library: Entry) -> Symbols:
        if self._is_an_applications(library):
            return self.own[library.path].symbols
        host, _ = _host()
        if self.borrows and host.get(library.path) is library:
            return host.symbols(library.path)
        return self.root.symbols(library.path)

    def has_versions(self, binary: Entry, process: Process) -> bool:
        lacking = defaultdict(list)
        for soname, version in self.symbols_of(binary).versions_needed:
            library = self.find(soname, process, binary)
            if library is None:
                continue
            defined = self.symbols_of(library).versions_defined
            if defined and version not in defined:  # the loader lets one without versions pass
                lacking[library.path].append(version)
        needer = self.name_of(binary)
        for path, versions in lacking.items():
            provider = self.root.shown(path)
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
            names = tuple(sorted(undefined))
            self.found.symbols["", names].append(needer)

    def _settle(self, process: Process, earlier: int) -> None:
        """Judge the binaries that have just come into a process, and let them open their own."""
        new = list(process.loaded.values())[earlier:]
        is_whole = self._note_misses(process, new)
        of_rocm = list(filter(self._is_rocms, new))
        for binary in of_rocm:
            self.reached[binary.path] = binary
            self._verify(process, binary, is_whole)
        for binary in of_rocm:
            self._open_all(process, binary)

    def _note_misses(self, process: Process, binaries: Sequence[Entry]) -> bool:
        """Returns whether they got all that they link."""
        paths = {binary.path for binary in binaries}
        is_whole = True
        for miss in process.misses:
            if miss.requester.path not in paths or self._is_made_up_for(miss.name):
                continue
            is_whole = False
            if self._is_fault(process, miss):
                is_amds_fault = miss.name in rocm.libraries().unmet_upstream
                notes = self.found.spare_libraries if is_amds_fault else self.found.libraries
                notes[miss.name].append(self.name_of(miss.requester))
        return is_whole

    def _verify(self, process: Process, binary: Entry, is_whole: bool) -> None:
        libraries = []
        for name in _elf_of(binary).needed:
            route = process.find(name, binary)
            if route and route.entry:
                libraries.append(route.entry)
        situation = tuple(entry.path for entry in (binary, *libraries))
        if situation in self._verified:
            return
        self._verified.add(situation)
        are_known = not any(map(self._is_an_applications, libraries))
        if self.has_versions(binary, process) and is_whole and are_known:
            undefined = self.symbols_of(binary).undefined
            self.check_symbols(self.name_of(binary), undefined, process)

    def _open_all(self, process: Process, binary: Entry) -> None:
        for name in _elf_of(binary).opens:
            is_its_own = soname_of(binary).startswith(name)
            if not is_rocm_name(name):
                self._try_option(process, binary, name)
            elif process.find(name, binary):
                self.open(process, name, binary)
            elif name in self._bare_names and not is_its_own:
                self.found.libraries[name].append(binary.path)  # only this name for it is missing

    def _try_option(self, process: Process, opener: Entry, name: str) -> None:
        """Of the names that a binary holds for one of the system's libraries, any will do."""
        packages = for_opened(name)
        if not packages:
            return
        elf = _elf_of(opener)
        stem = library_stem(name)
        for other in elf.opens + elf.needed:
            if library_stem(other) == stem and self.find(other, process, opener):
                return
        if all(package.reason for package in packages):
            self.absent_options.add(name)
        else:
            self.found.unopened[name].append(opener.path)

    def _is_an_applications(self, binary: Entry) -> bool:
        return binary.path in self.own and not self.installation.is_part(binary)

    def _is_rocms(self, binary: Entry) -> bool:
        """It may be part of another ROCm than the one that is examined."""
        if self.installation.is_part(binary):
            return True
        return binary.path not in self.own and is_rocm_name(basename(binary.path))

    def _is_fault(self, process: Process, miss: Lookup) -> bool:
        path = miss.requester.path
        if miss.name in self.excused and path in self.own:
            return False
        usual = self.installation.as_usual(path)
        if is_optional_link(usual, miss.name) or self._is_made_up_for(miss.name):
            return False
        return not relies_on_caller(self.loader, process, miss)  # that has a rule of its own

    def _is_made_up_for(self, name: str) -> bool:
        return name == _THE_LOADER or bool(self._borrowed(name))

    def _borrowed(self, name: str) -> list[Entry]:
        supplied = _from_the_host(name) if self.borrows else []
        if supplied:
            self.from_host.add(name)
        return supplied


def _elf_of(binary: Entry) -> Elf:
    return binary.elf or Elf()
