"""An application on an installation: what its processes load, and what they then lack."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from rocmpack.doctor.linking import Linker
from rocmpack.doctor.machine import customs
from rocmpack.gpu.kernels import bundled_targets
from rocmpack.gpu.targets import best_fit
from rocmpack.lint.rules.installation import Copies
from rocmpack.needs.application import Application, linked_major, release_tag
from rocmpack.needs.files import AppBinary, package_of
from rocmpack.plan.uses import reachable
from rocmpack.system.loader import Loader
from rocmpack.system.process import Process
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.patterns import matches_any

_GPU_TABLE = "/amdgpu.ids"
_MANGLING = re.compile(r"-[0-9a-f]{8}$")  # that auditwheel gives the libraries that it copies


class Loading:
    """The application's files are laid on the machine, and loaded from there."""

    def __init__(self, application: Application, linker: Linker, gpus: Sequence[str]) -> None:
        self.application = application
        self.linker = linker
        self.machine = linker.root
        self.home = self._home()
        self.entries = {binary.path: self._entry_of(binary) for binary in application.binaries}
        self.machine.lay(self.entries.values())
        self._introduce(linker)
        self.in_use = self._without_other_backends(gpus)
        self.loaded: dict[str, Entry] = {}  # by any of its processes
        self.left_to_others: set[str] = set()
        self._callers: list[tuple[Process, Entry | None]] = []

    def load(self) -> None:
        """Load what it links, open what it opens, and look for the symbols that it takes."""
        for binary in self._starting_points():
            if self.entries[binary.path].path not in self.loaded:
                self._start(binary)
        processes = [process for process, _ in self._callers]
        misses = [miss for process in processes for miss in process.misses]
        own_misses = {miss.name for miss in misses if miss.requester.path in self.linker.own}
        self.left_to_others = own_misses & self.linker.excused
        is_linked = not any(map(is_rocm_name, own_misses))
        self._note_major(is_linked)

        self._callers.append((Process(self._loader), None))
        is_opened = all([self._open(name) for name in self._opened_names()])  # noqa: C419
        processes = [process for process, _ in self._callers]
        if is_linked and is_opened and not self.linker.found.symbols:
            self.linker.check_symbols(self.application.name, self._undefined(), *processes)
        self._note_copies(self._all_modules_together(), self.application.name, is_sure=False)
        for process, first in self._callers:
            needer = self.linker.name_of(first) if first else self.application.name
            self._note_copies(process, needer, is_sure=True)

    def strangers(self) -> list[Entry]:
        """What it loads that is neither its own nor this ROCm's."""
        known = self.linker.own.keys() | self.machine.entries.keys()
        return [binary for path, binary in self.loaded.items() if path not in known]

    def gpu_tables(self, binary: Entry) -> list[str]:
        """Where a binary looks for the names of GPUs, unless it finds the application's own."""
        _, own = self.linker.own.get(binary.path, ("", None))
        strings = {*(binary.elf.opens if binary.elf else ()), *(own.strings if own else ())}
        is_told = "AMDGPU_ASIC_ID_TABLE_PATHS" in strings
        if is_told and any(file.endswith(_GPU_TABLE) for file in self.application.files):
            return []
        return sorted(text for text in strings if text.endswith(_GPU_TABLE))

    # Where it is

    @property
    def is_installed(self) -> bool:
        """Whether its binaries are files on disk, and not in a wheel."""
        return all(self.machine.inode(entry.path) for entry in self.entries.values())

    def _home(self) -> str:
        directory = self.application.directory
        installation = self.linker.installation
        if directory is None or (installation.wheels and not directory.is_dir()):
            return installation.prefix  # a wheel would be installed beside AMD's
        return self.machine.path_of(directory)

    def _entry_of(self, binary: AppBinary) -> Entry:
        return Entry(f"{self.home}/{binary.path}", "file", elf=binary.elf)

    def _introduce(self, linker: Linker) -> None:
        application = self.application
        for binary in application.binaries:
            is_alone = len(application.binaries) == 1 and not application.site
            name = application.name if is_alone else f"{application.name}/{binary.path}"
            linker.own[self.entries[binary.path].path] = name, binary
            if not binary.elf.program:
                linker.excused.update(filter(self._is_another_packages, binary.elf.needed))
        for name, path in self._by_name.items():
            linker.found.hidden[name] = self.machine.shown(parent(path))

    def _is_another_packages(self, name: str) -> bool:
        """The system's libraries have a version in their names."""
        if self.application.site:
            return name.startswith("libpython")
        is_unversioned = name.endswith(".so") and not is_rocm_name(name)
        return is_unversioned or matches_any(name, customs().loaded_by_python)

    @cached_property
    def _by_name(self) -> dict[str, str]:
        """Its own libraries that it links."""
        binaries = self.application.binaries
        files = {basename(path): path for path in (*self.application.files, *self.entries)}
        paths = {binary.elf.soname: binary.path for binary in binaries} | files
        linked = {name for binary in binaries for name in binary.elf.needed}
        return {name: f"{self.home}/{paths[name]}" for name in sorted(linked & paths.keys())}

    @cached_property
    def _loader(self) -> Loader:
        """Whatever opens its modules, or launches its programs, knows where its libraries are."""
        usual = self.linker.loader
        own = dict.fromkeys(map(parent, self._by_name.values()))
        return Loader(self.machine, usual.directories, (*usual.system, *own), usual.library_path)

    def _package_of(self, path: str) -> str:
        site = self.application.site
        return package_of(path.removeprefix(f"{self.machine.path_of(site)}/")) if site else ""

    # What is loaded

    def _without_other_backends(self, gpus: Sequence[str]) -> list[AppBinary]:
        passed_over: set[str] = set()
        for group in self.application.backends:
            chosen = min(group, key=lambda backend: self._drawbacks(backend, gpus))
            passed_over.update(backend.path for backend in group if backend is not chosen)
        return [binary for binary in self.application.binaries if binary.path not in passed_over]

    def _drawbacks(self, backend: AppBinary, gpus: Sequence[str]) -> tuple[int, ...]:
        found = self.linker.found
        trial = Linker(self.linker.installation, dataclasses.replace(found))  # without its notes
        trial.own, trial.excused = self.linker.own, self.linker.excused
        process = self._process_of(backend, trial)
        trial.check_symbols(backend.path, backend.symbols.undefined, process)
        tag_here = f"{found.release.major}{found.release.minor}" if found.release else ""
        fits = [best_fit(bundled_targets(backend.elf), gpu) for gpu in gpus]
        return (
            bool(trial.found.libraries) and linked_major(backend) not in found.hip_majors,
            len(trial.found.libraries),
            len(trial.found.symbols),
            release_tag(backend) != tag_here,
            fits.count("none") + fits.count("override"),
        )

    def _starting_points(self) -> list[AppBinary]:
        """Its programs, and all that leads to ROCm. What nothing links comes first."""
        linkers = defaultdict(list)
        for binary in self.in_use:
            for name in self._by_name.keys() & binary.elf.needed:
                path = self.machine.route(self._by_name[name]).end
                linkers[path].append(self.entries[binary.path].path)
        users = [self.entries[binary.path].path for binary in self.in_use if binary.uses_rocm]
        leading = reachable(users, lambda path: linkers.get(path, ()))
        starts = []
        for binary in filter(_is_for_amd, self.in_use):
            is_alone = len(self.in_use) == 1 or binary.elf.program
            if self.entries[binary.path].path in leading or (
                is_alone and not self.application.site
            ):
                starts.append(binary)
        return sorted(starts, key=lambda binary: self.entries[binary.path].path in linkers)

    def _start(self, binary: AppBinary) -> None:
        process = self._process_of(binary, self.linker)
        self._callers.append((process, self.entries[binary.path]))
        for path in process.loaded.keys() - self.loaded.keys():
            if path in self.linker.own and path not in self.linker.reached:
                name, own = self.linker.own[path]
                self.linker.has_versions(
                    name, own.symbols.versions_needed, process, process.loaded[path]
                )
        self.loaded |= process.loaded

    def _process_of(self, binary: AppBinary, linker: Linker) -> Process:
        entry = self.entries[binary.path]
        if binary.elf.program and not is_library(entry):
            return linker.start(entry, self._loader if self.application.has_launcher else None)
        process = Process(self._loader)
        for path in (*self._loaded_before(binary), entry.path):
            linker.open(process, path, None)
        return process

    def _loaded_before(self, module: AppBinary) -> Iterator[str]:
        """Python has imported its package, and the packages whose libraries it links."""
        package = self._package_of(self.entries[module.path].path)
        own = {name: self._by_name[name] for name in module.elf.needed if name in self._by_name}
        yield from self._preloaded({package, *map(self._package_of, own.values())})
        for name, path in own.items():
            is_imported = self._package_of(path) != package and not is_rocm_name(name)
            if is_imported or (basename(path) != name and not self._loader.find(name)):
                yield path

    def _preloaded(self, packages: set[str]) -> Iterator[str]:
        """What these packages have `rocm_sdk` open."""
        for script in self.application.scripts:
            package = self._package_of(f"{self.home}/{script.path}")
            if script.preloads is not None and package in packages:
                named = [
                    word.lower() for word in script.preloads if word.lower() in self._in_wheels
                ]
                yield from (self._in_wheels[word] for word in sorted(named or self._in_wheels))

    @cached_property
    def _in_wheels(self) -> dict[str, str]:
        """The libraries of AMD's wheels, by `rocm_sdk`'s names for them."""
        binaries = self.linker.found.contents.binaries if self.linker.installation.wheels else ()
        libraries: dict[str, str] = {}
        for binary, _ in binaries:
            if is_rocm_name(soname_of(binary)):
                libraries.setdefault(_short_name(soname_of(binary)), binary.path)
        return libraries

    def _opened_names(self) -> list[str]:
        kinds = ("links", "opens") if self.application.from_profiles_only else ("opens",)
        return self.application.named(*kinds)

    def _open(self, name: str) -> bool:
        """It is not known which of its binaries opens a library, so any that finds it will do."""
        # Among AMD's wheels, packages ask `rocm_sdk` where a library is.
        wanted = self._in_wheels.get(_short_name(name), name) if name.endswith(".so") else name
        for process, caller in self._callers:
            if process.find(wanted, caller):
                self.linker.open(process, wanted, caller)
                self.loaded |= process.loaded
                return True
        self.linker.found.libraries[name].append(self.application.name)
        return False

    def _all_modules_together(self) -> Process:
        """One process may import them all. Those with a ROCm of their own get to come first."""
        together = Process(self._loader)
        modules = [first for process, first in self._callers if first and not process.first]
        paths = [module.path for module in modules if not is_rocm_name(basename(module.path))]
        for path in sorted(paths, key=self.linker.installation.has, reverse=True):
            for earlier in (*self._loaded_before(self.linker.own[path][1]), path):
                together.open(earlier)
        return together

    # What is wrong

    def _note_major(self, is_linked: bool) -> None:
        linking = [binary for binary in self.in_use if binary.rocm_links]
        linked = filter(None, map(linked_major, linking))
        major = self.application.major or max(linked, default=None)
        # If its own search path leads it to a ROCm that suits it, the examined one does not matter.
        if major and not (is_linked and linking):
            self.linker.found.majors[self.application.name] = major

    def _undefined(self) -> frozenset[str]:
        """Other vendors have symbols such as NCCL's too, so only what links ROCm counts."""
        wanted = [binary.symbols.undefined for binary in self.in_use if binary.rocm_links]
        defined = [binary.symbols.defined for binary in self.in_use]
        return frozenset[str]().union(*wanted).difference(*defined)

    def _note_copies(self, process: Process, needer: str, is_sure: bool) -> None:
        for name, paths in _by_library(process.loaded.values()).items():
            if len(paths) > 1 and (is_sure or is_rocm_name(name)):
                files = {self.machine.inode(path) or path: path for path in paths}
                shown = tuple(map(self.machine.shown, files.values()))
                if len(files) > 1:
                    self.linker.found.copies[name] = Copies(shown, needer, is_sure)


def _is_for_amd(binary: AppBinary) -> bool:
    vendors = customs().other_vendors
    return bool(binary.rocm_links) or not any(
        matches_any(name, vendors) for name in binary.elf.needed
    )


def _short_name(library: str) -> str:
    return library_stem(library).removeprefix("lib").lower()


def _by_library(binaries: Iterable[Entry]) -> dict[str, list[str]]:
    """Two majors of one of ROCm's libraries are as bad as two copies."""
    paths = defaultdict(list)
    for library in filter(is_library, binaries):
        name = soname_of(library)
        if is_rocm_name(name):
            name = _MANGLING.sub("", library_stem(name)) + ".so"
        paths[name].append(library.path)
    return paths
