"""An installed ROCm in any of its layouts, and reading its files apart from all else."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rocmpack.doctor.machine import Machine, customs
from rocmpack.formats import python
from rocmpack.formats.directory import INERT, PYTHON_SOURCES
from rocmpack.plan.host import LICENCES
from rocmpack.system.release import Release, read_release, upstream_prefix, version_order
from rocmpack.system.rocm import VENDORS, is_rocm_name, rocm_library
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import BUILD_IDS, PREFIX, basename, within

# AMD's prefix; a distro's, in /usr; an application's flat directory; or AMD's Python wheels.
Layout = Literal["prefix", "distro", "bundle", "wheels"]
_ALTERNATIVES = "/etc/alternatives"
# A wheel has no links to directories.
_LINKED_DIRECTORIES = {"llvm": "lib/llvm", "amdgcn": "lib/llvm/amdgcn"}


class Installation(Struct, frozen=True):
    tree: Machine  # its entries are ROCm's files, and what tells the system of them
    layout: Layout
    prefix: str  # of wheels, their site-packages
    library_directories: tuple[str, ...]
    wheels: tuple[str, ...] = ()  # the prefix of each
    module: str = ""  # what `module load` calls it

    @property
    def where(self) -> str:
        return self.tree.file(self.prefix)

    @property
    def prefixes(self) -> tuple[str, ...]:
        return self.wheels or (self.prefix,)

    @property
    def packages(self) -> dict[str, str]:
        """The versions of the Python packages around its wheels."""
        return python.installed(Path(self.where)) if self.wheels else {}

    @property
    def release(self) -> Release | None:
        if core := self.packages.get("rocm-sdk-core"):
            major, minor, patch, *_ = *version_order(core), 0, 0, 0
            return Release(major, minor, patch)
        file = self.locate(".info/version")
        if file is None:
            return None
        version, _, _build = file.text.partition("-")
        return read_release(version)

    @property
    def is_in_amds_place(self) -> bool:
        return self.layout == "prefix" and bool(upstream_prefix(self.prefix + "/"))

    @property
    def is_known_to_the_system(self) -> bool:
        """Whoever uses a module, a bundle or a prefix elsewhere tells the loader of it."""
        return self.layout == "distro" or (self.is_in_amds_place and not self.module)

    def has(self, path: str) -> bool:
        return any(within(path, prefix) for prefix in self.prefixes)

    def is_part(self, binary: Entry) -> bool:
        """A bundle also holds the application's own files, and those for other vendors' GPUs."""
        if self.layout == "bundle" and not is_rocm_name(basename(binary.path)):
            return False
        return binary.path in self.tree.entries

    def as_usual(self, path: str) -> str:
        """One of its paths as it would be under /opt/rocm."""
        for prefix in self.prefixes:
            if within(path, prefix):
                return PREFIX + path.removeprefix(prefix)
        return path

    def locate(self, path: str) -> Entry | None:
        """What stands here for a path in AMD's prefix."""
        places = [f"{self.prefix}/{path}"]
        if self.layout == "distro":
            places += _distros_places(self.tree, path)
        top, slash, rest = path.partition("/")
        unlinked = _LINKED_DIRECTORIES.get(top, top) + slash + rest
        places += (f"{wheel}/{unlinked}" for wheel in reversed(self.wheels))
        entries = map(self.tree.resolve, places)
        return next(filter(None, entries), None)

    def names_in(self, path: str) -> list[str]:
        directory = self.locate(path)
        return self.tree.names_in(directory.path) if directory else []

    def library(self, stem: str) -> Entry | None:
        """By any of its names."""
        for directory in self.library_directories:
            for name in self.tree.names_in(directory):
                if library_stem(name) == stem:
                    file = self.tree.resolve(f"{directory}/{name}")
                    if file and file.elf:
                        return file
        return None

    def load(self) -> None:
        machine = self.tree
        if self.layout == "distro":
            _load_distros(machine, self.library_directories)
        elif self.layout == "wheels":
            for wheel in self.wheels:
                machine.load_once(wheel, INERT + PYTHON_SOURCES)
        else:
            machine.load(self.prefix)
        if self.layout == "prefix":
            machine.load(LICENCES)
        if not self.wheels and not self.module:
            machine.add(_amds_icds(machine))
        if self.is_in_amds_place and not self.module:
            machine.add(_links_into_prefix(machine))


def _amds_icds(machine: Machine) -> Iterator[Entry]:
    """Other vendors' are not ROCm's affair."""
    for path in machine.glob(f"{VENDORS}/*"):
        entry = machine.get(path)
        icd = machine.resolve(path)
        if entry and icd and "amdocl" in path + icd.text:
            yield entry


def _links_into_prefix(machine: Machine) -> Iterator[Entry]:
    for path in machine.glob(f"{BUILD_IDS}/*"):
        for name in machine.names_in(path):
            link = machine.get(f"{path}/{name}")
            if link and PREFIX in link.target:
                yield link
    # AMD's own installer makes this link through the alternatives, and no package owns it.
    link = machine.get(PREFIX)
    if link and link.kind == "link" and not within(link.target, _ALTERNATIVES):
        yield link


def _load_distros(machine: Machine, directories: Sequence[str]) -> None:
    layout = customs().distro
    for directory in directories:
        machine.add(_distros_libraries(machine, directory))
        for name in layout.beside_libraries:
            machine.load(f"{directory}/{name}")
    for directory in (*layout.data, *_distros_places(machine, "amdgcn/bitcode")):
        machine.load(directory)
    programs = map(machine.get, machine.glob_all(layout.programs))
    machine.add(filter(None, programs))


def _distros_libraries(machine: Machine, directory: str) -> Iterator[Entry]:
    """Other software has names like ROCm's, so an unknown one must be linked with a known one."""
    candidates = {}
    for name in filter(is_rocm_name, machine.names_in(directory)):
        library = machine.resolve(f"{directory}/{name}")
        candidates[name] = library.elf.needed if library and library.elf else ()
    known = filter(rocm_library, candidates)
    linked_by_known = {library_stem(needed) for name in known for needed in candidates[name]}
    for name, needed in candidates.items():
        is_related = any(map(rocm_library, (name, *needed)))
        if is_related or library_stem(name) in linked_by_known:
            path = f"{directory}/{name}"
            yield from filter(None, (machine.get(path), machine.resolve(path)))


def _distros_places(machine: Machine, path: str) -> list[str]:
    for usual, patterns in customs().distro.places.items():
        if within(path, usual):
            rest = path.removeprefix(usual)
            return machine.glob_all(pattern + rest for pattern in patterns)
    return []
