"""Loading on paper: the libraries that a binary gets, and the symbols that must be in them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine
from rocmpack.formats.elf.binary import Symbols
from rocmpack.lint.rules.installation import Examination
from rocmpack.lint.rules.loading import relies_on_caller
from rocmpack.needs.files import AppBinary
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
def _host() -> tuple[Machine, Loader]:
    host = Machine(Path("/"))
    return host, Loader(host, listed_directories(host))


@cache
def _from_the_host(name: str) -> list[Entry]:
    """A library with all that it links. Never one of ROCm's, whose lack that would hide."""
    _, loader = _host()
    route = None if is_rocm_name(name) else loader.find(name)
    if route is None or route.entry is None:
        return []
    return list(loader.load(route.entry).loaded.values())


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
        self.own: dict[str, tuple[str, AppBinary]] = {}  # of applications, with what each is called
        self.excused: set[str] = set()  # names that other Python packages may answer for
        # A wheel has each library under its soname alone, by design.
        offered = () if installation.wheels else found.offered
        self._bare_names = {library_stem(soname) + ".so" for soname in offered}
        self._verified: set[tuple[str, ...]] = set()

    def start(self, binary: Entry, loader: Loader | None = None) -> Process:
        """Load a binary that must work, with all that it links and opens."""
        process = Process(loader or self.loader, binary)
        self._settle(process, list(process.loaded.values()))
        return process

    def open(self, process: Process, name: str, caller: Entry | None) -> None:
        before = len(process.loaded)
        process.open(name, caller)
        self._settle(process, list(process.loaded.values())[before:])

    def survey(self) -> None:
        """Note what the parts of ROCm lack that nothing has needed."""
        for process in self.loader.processes:
            for miss in process.misses:
                is_part = self.installation.is_part(miss.requester)
                is_spare = is_part and miss.requester.path not in self.reached
                if is_spare and self._is_fault(process, miss):
                    self.found.spare_libraries[miss.name].append(miss.requester.path)

    def find(self, name: str, process: Process, caller: Entry | None) -> Entry | None:
        route = process.find(name, caller)
        return route.entry if route else next(iter(self._borrowed(name)), None)

    def can_start(self, program: str) -> bool:
        binary = self.root.get(program)
        misses = self.loader.load(binary).misses if binary else []
        return all(self._is_made_up_for(miss.name) for miss in misses)

    def name_of(self, binary: Entry) -> str:
        return self.own[binary.path][0] if binary.path in self.own else self.root.shown(binary.path)

    def symbols_of(self, library: Entry) -> Symbols:
        if self._is_an_applications(library):
            return self.own[library.path][1].symbols
        host, _ = _host()
        is_borrowed = self.borrows and host.get(library.path) is library
        return (host if is_borrowed else self.root).symbols(library.path)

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
                is_amds_fault = miss.name in rocm.libraries().unmet_upstream
                notes = self.found.spare_libraries if is_amds_fault else self.found.libraries
                notes[miss.name].append(self.name_of(miss.requester))
        own = [(binary, binary.elf) for binary in new if binary.elf and self._is_rocms(binary)]
        for binary, elf in own:
            self.reached[binary.path] = binary
            self._verify(process, binary, elf, is_whole=not unmet)
        for binary, elf in own:
            self._open_all(process, binary, elf)

    def _verify(self, process: Process, binary: Entry, elf: Elf, is_whole: bool) -> None:
        routes = (process.find(name, binary) for name in elf.needed)
        libraries = [route.entry for route in routes if route and route.entry]
        situation = (binary.path, *(library.path for library in libraries))
        if situation in self._verified:
            return
        self._verified.add(situation)
        symbols = self.symbols_of(binary)
        # Of an application's own libraries, only the symbols that are ROCm's are known.
        is_whole = is_whole and not any(map(self._is_an_applications, libraries))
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

    def _is_an_applications(self, binary: Entry) -> bool:
        return binary.path in self.own and not self.installation.is_part(binary)

    def _is_rocms(self, binary: Entry) -> bool:
        """It may be part of another ROCm than the one that is examined."""
        is_named_so = is_rocm_name(basename(binary.path)) and binary.path not in self.own
        return is_named_so or self.installation.is_part(binary)

    def _is_fault(self, process: Process, miss: Lookup) -> bool:
        if miss.name in self.excused and miss.requester.path in self.own:
            return False
        usual = self.installation.as_usual(miss.requester.path)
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
