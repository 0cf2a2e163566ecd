"""An application as the processes that it makes: what they load, and what they then lack."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rocmpack.doctor.applications import Placed
from rocmpack.doctor.linking import Linker, Own
from rocmpack.gpu.kernels import bundled_targets
from rocmpack.gpu.targets import best_fit
from rocmpack.lint.rules.installation import Copies
from rocmpack.needs.application import Application, linked_major, release_tag
from rocmpack.needs.files import AppBinary
from rocmpack.system.process import Process
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import basename, parent

_MANGLING = re.compile(r"-[0-9a-f]{8}$")  # that auditwheel gives the libraries that it copies


class _Started(NamedTuple):
    process: Process
    binary: AppBinary | None  # None for an interpreter that has imported nothing


class Loading:
    def __init__(self, application: Application, linker: Linker, gpus: Sequence[str]) -> None:
        self.application = application
        self.linker = linker
        self.placed = Placed(application, linker.installation, linker.loader)
        self._introduce()
        self.in_use = self._without_other_backends(gpus)
        self.loaded: dict[str, Entry] = {}  # by any of its processes
        self._started: list[_Started] = []
        self._missed: set[str] = set()  # by its own binaries
        self._has_versions = True

    def load(self) -> None:
        """Load what it links, open what it opens, and look for the symbols that it takes."""
        for binary in self.placed.starting_points(self.in_use):
            if self.placed.path_of(binary.path) not in self.loaded:
                self._start(binary)
        self._started.append(_Started(Process(self.placed.loader), None))
        is_linked = not any(map(is_rocm_name, self._missed))
        is_opened = self._open_all()
        self._note_major(is_linked)
        if is_linked and is_opened and self._has_versions:
            self._note_symbols()
        self._note_copies(self._all_modules_together(), self.application.name, is_sure=False)
        for process, first in self._started:
            needer = self.placed.name_of(first) if first else self.application.name
            self._note_copies(process, needer, is_sure=True)

    @property
    def left_to_others(self) -> list[str]:
        """The libraries that it was taken to have from other Python packages."""
        return sorted(self._missed & self.linker.excused)

    def strangers(self) -> list[Entry]:
        """What it loads that is neither an application's own nor this ROCm's."""
        known = self.linker.own.keys() | self.linker.root.entries.keys()
        return [binary for binary in self.loaded.values() if binary.path not in known]

    def _introduce(self) -> None:
        placed = self.placed
        linker = self.linker
        for path, binary in placed.binaries.items():
            linker.own[path] = Own(placed.name_of(binary), binary.symbols)
            if not binary.elf.program:
                linker.excused.update(filter(placed.is_another_packages, binary.elf.needed))
        for name, path in placed.libraries.items():
            directory = parent(path)
            linker.found.hidden[name] = linker.root.shown(directory)

    # Backends

    def _without_other_backends(self, gpus: Sequence[str]) -> list[AppBinary]:
        passed_over: set[str] = set()
        for group in self.application.backends:
            chosen = min(group, key=lambda backend: self._drawbacks(backend, gpus))
            passed_over.update(backend.path for backend in group)
            passed_over.remove(chosen.path)
        binaries = self.application.binaries
        return [binary for binary in binaries if binary.path not in passed_over]

    def _drawbacks(self, backend: AppBinary, gpus: Sequence[str]) -> tuple[int, ...]:
        """The worst first."""
        found = dataclasses.replace(self.linker.found)  # without its notes
        trial = Linker(self.linker.installation, found)
        trial.own = self.linker.own
        trial.excused = self.linker.excused
        process = self._process_of(backend, trial)
        trial.check_symbols(backend.path, backend.symbols.undefined, process)

        is_for_this_major = linked_major(backend) in found.hip_majors
        series = found.release.series if found.release else ""
        is_for_this_series = release_tag(backend) == series.replace(".", "")
        code = bundled_targets(backend.elf)
        fits = [best_fit(code, gpu) for gpu in gpus]
        return (
            bool(found.libraries) and not is_for_this_major,
            len(found.libraries),
            len(found.symbols),
            not is_for_this_series,
            fits.count("none") + fits.count("override"),
        )

    # Processes

    def _start(self, binary: AppBinary) -> None:
        process = self._process_of(binary, self.linker)
        self._started.append(_Started(process, binary))
        for miss in process.misses:
            if miss.requester.path in self.placed.binaries:
                self._missed.add(miss.name)
        for path, entry in process.loaded.items():
            is_new = path not in self.loaded and path not in self.linker.reached
            if is_new and path in self.placed.binaries:
                self._has_versions &= self.linker.has_versions(entry, process)
        self.loaded |= process.loaded

    def _process_of(self, binary: AppBinary, linker: Linker) -> Process:
        entry = self.placed.entry(binary)
        if binary.elf.program and not is_library(entry):
            loader = self.placed.loader if self.application.has_launcher else linker.loader
            return linker.start(entry, loader)
        process = Process(self.placed.loader)
        for path in self.placed.loaded_before(binary):
            linker.open(process, path, None)
        linker.open(process, entry.path, None)
        return process

    def _open_all(self) -> bool:
        names = self.application.named("opens")
        if self.application.from_profiles_only:
            names = self.application.named("links", "opens")
        unopened = [name for name in names if not self._open(name)]
        for name in unopened:
            self.linker.found.libraries[name].append(self.application.name)
        return not unopened

    def _open(self, name: str) -> bool:
        """It is not known which of its binaries opens a library, so any that finds it will do."""
        wanted = self.placed.as_opened(name)
        for process, binary in self._started:
            caller = self.placed.entry(binary) if binary else None
            if process.find(wanted, caller):
                self.linker.open(process, wanted, caller)
                self.loaded |= process.loaded
                return True
        return False

    def _all_modules_together(self) -> Process:
        """One process may import them all. Those beside this ROCm get to come first."""
        modules = {}
        for process, binary in self._started:
            is_program = process.first is not None
            if binary and not is_program and not is_rocm_name(basename(binary.path)):
                modules[self.placed.path_of(binary.path)] = binary
        together = Process(self.placed.loader)
        for path in sorted(modules, key=self.linker.installation.has, reverse=True):
            for earlier in self.placed.loaded_before(modules[path]):
                together.open(earlier)
            together.open(path)
        return together

    # What is wrong

    def _note_major(self, is_linked: bool) -> None:
        linking = [binary for binary in self.in_use if binary.rocm_links]
        if is_linked and linking:
            return  # its search path has led it to a ROCm that suits it, whichever that is
        linked = [linked_major(binary) or 0 for binary in linking]
        major = self.application.major or max(linked, default=0)
        if major:
            self.linker.found.majors[self.application.name] = major

    def _note_symbols(self) -> None:
        """Other vendors have symbols such as NCCL's too, so only what links ROCm counts."""
        wanted: frozenset[str] = frozenset()
        for binary in self.in_use:
            if binary.rocm_links:
                wanted |= binary.symbols.undefined
        for binary in self.in_use:
            wanted -= binary.symbols.defined
        processes = [started.process for started in self._started]
        self.linker.check_symbols(self.application.name, wanted, *processes)

    def _note_copies(self, process: Process, needer: str, is_sure: bool) -> None:
        machine = self.linker.root
        for name, paths in _by_library(process.loaded.values()).items():
            matters = is_sure or is_rocm_name(name)
            if len(paths) == 1 or not matters:
                continue
            by_file = {machine.inode(path) or path: path for path in paths}
            if len(by_file) > 1:
                shown = tuple(map(machine.shown, by_file.values()))
                self.linker.found.copies[name] = Copies(shown, needer, is_sure)


def _by_library(binaries: Iterable[Entry]) -> dict[str, list[str]]:
    """Two majors of one of ROCm's libraries are as bad as two copies."""
    paths = defaultdict(list)
    for library in filter(is_library, binaries):
        name = soname_of(library)
        if is_rocm_name(name):
            stem = library_stem(name)
            name = _MANGLING.sub("", stem) + ".so"
        paths[name].append(library.path)
    return paths
