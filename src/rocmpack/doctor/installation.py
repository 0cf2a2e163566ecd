"""Finding the ROCm on a machine, and reading its files apart from all else that is there."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rocmpack.doctor.machine import Machine
from rocmpack.messages import RocmpackError
from rocmpack.system.loader import SYSTEM_DIRECTORIES
from rocmpack.system.release import Release, read_release, upstream_prefix, version_order
from rocmpack.system.rocm import VENDORS, installations, is_rocm_name, rocm_library
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import BUILD_IDS, PREFIX, basename, parent, within

# A prefix of its own, as AMD has it; a distro's, in /usr; or an application's flat directory.
Layout = Literal["prefix", "distro", "bundle"]
_DISTRO_PREFIX = "/usr"
_ALTERNATIVES = "/etc/alternatives"


class Installation(Struct, frozen=True):
    tree: Machine  # its entries are ROCm's files, and what tells the system of them
    layout: Layout
    prefix: str
    library_directories: tuple[str, ...]

    @property
    def where(self) -> str:
        return self.tree.root + self.prefix

    @property
    def release(self) -> Release | None:
        version = self.tree.resolve(f"{self.prefix}/.info/version")
        return read_release(version.text.partition("-")[0]) if version else None

    @property
    def is_known_to_the_system(self) -> bool:
        """Whoever uses a bundle, or a prefix in a place of its own, tells the loader of it."""
        if self.layout == "prefix":
            return self.prefix.startswith(PREFIX)
        return self.layout == "distro"

    def is_part(self, binary: Entry) -> bool:
        """A bundle also holds the application's own files, and those for other vendors' GPUs."""
        if self.layout == "bundle" and not is_rocm_name(basename(binary.path)):
            return False
        return binary.path in self.tree.entries

    def locate(self, path: str) -> Entry | None:
        """What stands here for a path in AMD's prefix."""
        places = [f"{self.prefix}/{path}"]
        if self.layout == "distro":
            places += _distros_places(self.tree, path)
        return next(filter(None, map(self.tree.resolve, places)), None)

    def names_in(self, path: str) -> list[str]:
        directory = self.locate(path)
        return self.tree.names_in(directory.path) if directory else []


def read_installation(
    root: Path, environment: Mapping[str, str], bundles: Sequence[Path] = ()
) -> Installation:
    """`bundles` are the directories in which an application has a ROCm of its own."""
    machine = Machine(root, environment)
    places = [machine.rocm_path, *map(machine.inside, bundles), *_usual_places(machine)]
    candidates = (installation_at(machine, place) for place in places if place)
    installation = next(filter(None, candidates), None)
    is_root = machine.resolve("/usr") or machine.resolve("/opt")
    if installation is None and not is_root:  # it may be ROCm's own directory
        installation = installation_at(Machine(Path("/"), environment), machine.root)
    if installation is None:
        message = f"there is no ROCm in {root / 'opt/rocm'}, beside it or in {root / 'usr'}"
        raise RocmpackError(message, "name the tree's root with --root, or set ROCM_PATH")
    _load(installation)
    return installation


def installation_at(machine: Machine, path: str) -> Installation | None:
    """The ROCm whose prefix or libraries are at `path`. Its files are not yet read."""
    real = machine.route(path).end
    system = list(dict.fromkeys(machine.route(place).end for place in SYSTEM_DIRECTORIES))
    if real == _DISTRO_PREFIX:
        holding = tuple(place for place in system if _has_known_library(machine, place))
        return Installation(machine, "distro", _DISTRO_PREFIX, holding) if holding else None
    for name in ("lib", "lib64"):
        directory = machine.route(f"{real}/{name}").end
        if directory not in system and any(map(is_rocm_name, machine.names_in(directory))):
            return Installation(machine, "prefix", parent(directory), (directory,))
    is_part_of_another = real in system or upstream_prefix(real)
    if _has_known_library(machine, real) and not is_part_of_another:
        return Installation(machine, "bundle", real, (real,))
    return None


def _usual_places(machine: Machine) -> Iterator[str]:
    yield PREFIX
    versioned = machine.glob("/opt/rocm-*") + machine.glob("/opt/rocm/core-*")
    yield from sorted(versioned, key=version_order, reverse=True)
    yield _DISTRO_PREFIX


def _has_known_library(machine: Machine, directory: str) -> bool:
    return any(map(rocm_library, machine.names_in(directory)))


def _load(installation: Installation) -> None:
    machine = installation.tree
    if installation.layout == "distro":
        _load_distros(machine, installation.library_directories)
    else:
        machine.load(installation.prefix)
    machine.add(_amds_icds(machine))
    if installation.layout == "prefix":
        machine.add(_links_into_prefix(machine))
        machine.load("/usr/share/licenses")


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
    layout = installations().distro
    for directory in directories:
        machine.add(_distros_libraries(machine, directory))
        for name in layout.beside_libraries:
            machine.load(f"{directory}/{name}")
    for directory in (*layout.data, *_distros_places(machine, "amdgcn/bitcode")):
        machine.load(directory)
    for pattern in layout.programs:
        machine.add(filter(None, map(machine.get, machine.glob(pattern))))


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
    for usual, patterns in installations().distro.places.items():
        if within(path, usual):
            rest = path.removeprefix(usual)
            return [found for pattern in patterns for found in machine.glob(pattern + rest)]
    return []
