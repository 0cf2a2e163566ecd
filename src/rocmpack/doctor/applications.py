"""An application's files on a machine, and what Python has loaded by the time it opens each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import customs
from rocmpack.needs.application import Application
from rocmpack.needs.files import AppBinary, package_of
from rocmpack.plan.uses import reachable
from rocmpack.system.loader import Loader
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Entry, library_stem, soname_of
from rocmpack.tree.paths import basename, parent
from rocmpack.tree.patterns import matches_any

_GPU_TABLE = "/amdgpu.ids"
_GPU_TABLE_VARIABLE = "AMDGPU_ASIC_ID_TABLE_PATHS"


class Placed:
    """Making one lays the application's binaries on the machine, as if they were installed."""

    def __init__(self, application: Application, installation: Installation, usual: Loader) -> None:
        self.application = application
        self.installation = installation
        self.machine = installation.tree
        self.home = self._home()
        self.site = self.machine.path_of(application.site) if application.site else ""
        self.binaries = {self.path_of(binary.path): binary for binary in application.binaries}
        self.machine.lay(map(self.entry, application.binaries))
        # Whatever opens its modules, or launches its programs, knows where its libraries are.
        own = dict.fromkeys(map(parent, self.libraries.values()))
        defaults = (*usual.system, *own)
        self.loader = Loader(self.machine, usual.directories, defaults, usual.library_path)

    def path_of(self, relative: str) -> str:
        return f"{self.home}/{relative}"

    def entry(self, binary: AppBinary) -> Entry:
        return Entry(self.path_of(binary.path), "file", elf=binary.elf)

    def name_of(self, binary: AppBinary) -> str:
        """For a message."""
        if self.site:
            return self.path_of(binary.path).removeprefix(self.site + "/")
        if self.is_installed and len(self.binaries) > 1:
            return binary.path
        return self.application.name

    @cached_property
    def is_installed(self) -> bool:
        """Whether its binaries are files on disk, and not in a wheel."""
        return all(map(self.machine.inode, self.binaries))

    @property
    def has_this_rocm(self) -> bool:
        if self.installation.wheels:
            return self.site == self.installation.prefix
        directories = map(parent, self.binaries)
        return self.installation.layout == "bundle" and self.installation.prefix in directories

    @cached_property
    def libraries(self) -> dict[str, str]:
        """The paths of its own libraries that it links, by the names that it links."""
        paths = {binary.elf.soname: path for path, binary in self.binaries.items()}
        for path in (*map(self.path_of, self.application.files), *self.binaries):
            paths[basename(path)] = path
        linked = {}
        for binary in self.binaries.values():
            for name in binary.elf.needed:
                if name in paths:
                    linked[name] = paths[name]
        return linked

    def is_another_packages(self, name: str) -> bool:
        """Whether a module may count on Python for a library. The system's have a version."""
        if self.site:
            return name.startswith("libpython")
        if is_rocm_name(name):
            return False
        return name.endswith(".so") or matches_any(name, customs().loaded_by_python)

    def starting_points(self, in_use: Sequence[AppBinary]) -> list[AppBinary]:
        """Its programs, and all that leads to ROCm. What nothing links comes first."""
        by_path = {self.path_of(binary.path): binary for binary in in_use}
        linkers = self._linkers(by_path)
        users = [path for path, binary in by_path.items() if binary.uses_rocm]
        starts = reachable(users, lambda path: linkers.get(path, ()))
        for path, binary in by_path.items():
            stands_alone = binary.elf.program or len(in_use) == 1
            if stands_alone and not self.site:
                starts.add(path)
        in_order = sorted(starts, key=lambda path: (path in linkers, path))
        binaries = [by_path[path] for path in in_order]
        return [binary for binary in binaries if not _is_another_vendors(binary)]

    def loaded_before(self, module: AppBinary) -> Iterator[str]:
        """Python has imported its package, and the packages whose libraries it links."""
        package = self._package_of(self.path_of(module.path))
        own = [name for name in module.elf.needed if name in self.libraries]
        imported = {self._package_of(self.libraries[name]) for name in own}
        yield from self._preloaded(imported | {package})
        for name in own:
            path = self.libraries[name]
            is_imported = self._package_of(path) != package and not is_rocm_name(name)
            # PyTorch keeps HIP under another name than its soname, by which others then find it.
            is_renamed = basename(path) != name and not self.loader.find(name)
            if is_imported or is_renamed:
                yield path

    def as_opened(self, name: str) -> str:
        """Among AMD's wheels, which have no bare names, packages ask `rocm_sdk` for the path."""
        if name.endswith(".so"):
            return self._in_wheels.get(_short_name(name), name)
        return name

    def gpu_tables(self, binary: Entry) -> list[str]:
        """Where a binary looks for the names of GPUs, unless it can be shown the application's."""
        strings = set(binary.elf.opens if binary.elf else ())
        if binary.path in self.binaries:
            strings |= self.binaries[binary.path].strings
        if _GPU_TABLE_VARIABLE in strings and self._has_gpu_table():
            return []
        return sorted(text for text in strings if text.endswith(_GPU_TABLE))

    def _has_gpu_table(self) -> bool:
        return any(file.endswith(_GPU_TABLE) for file in self.application.files)

    def _home(self) -> str:
        directory = self.application.directory
        if directory is None:
            return ""
        if self.installation.wheels and not directory.is_dir():
            return self.installation.prefix  # a wheel would be installed beside AMD's
        return self.machine.path_of(directory)

    def _linkers(self, binaries: dict[str, AppBinary]) -> dict[str, list[str]]:
        """Those of these binaries that link each of its libraries."""
        linkers = defaultdict(list)
        for path, binary in binaries.items():
            for name in binary.elf.needed:
                if name in self.libraries:
                    route = self.machine.route(self.libraries[name])
                    linkers[route.end].append(path)
        return linkers

    def _package_of(self, path: str) -> str:
        """All of an application that is no environment is one package."""
        if not self.site:
            return ""
        return package_of(path.removeprefix(self.site + "/"))

    def _preloaded(self, packages: set[str]) -> Iterator[str]:
        """What these packages have `rocm_sdk` open; everything, if the names cannot be read."""
        for script in self.application.scripts:
            package = self._package_of(self.path_of(script.path))
            if script.preloads is None or package not in packages:
                continue
            named = self._in_wheels.keys() & map(str.lower, script.preloads)
            for name in sorted(named or self._in_wheels):
                yield self._in_wheels[name]

    @cached_property
    def _in_wheels(self) -> dict[str, str]:
        """The libraries of AMD's wheels, by `rocm_sdk`'s names for them."""
        libraries: dict[str, str] = {}
        if not self.installation.wheels:
            return libraries
        for path, entry in self.machine.entries.items():
            soname = soname_of(entry)
            if entry.elf and is_rocm_name(soname):
                libraries.setdefault(_short_name(soname), path)
        return libraries


def _is_another_vendors(binary: AppBinary) -> bool:
    if binary.rocm_links:
        return False
    theirs = customs().other_vendors
    return any(matches_any(name, theirs) for name in binary.elf.needed)


def _short_name(library: str) -> str:
    stem = library_stem(library)
    return stem.removeprefix("lib").lower()
