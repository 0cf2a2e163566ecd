"""Finding every ROCm on a machine, with the one that the user most likely means first."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from msgspec import structs

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine, customs
from rocmpack.formats import python
from rocmpack.formats.directory import INERT, PYTHON_SOURCES, Progress, files_beneath
from rocmpack.formats.elf.examine import MAX_TEXT
from rocmpack.messages import RocmpackError
from rocmpack.needs.application import Application
from rocmpack.plan.prefix import module_settings
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import SYSTEM_DIRECTORIES
from rocmpack.system.release import upstream_prefix, version_order
from rocmpack.system.rocm import is_rocm_name, rocm_library
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import PREFIX, ancestors, basename, parent

_DISTRO_PREFIX = "/usr"
_HIP = "libamdhip64"


class NoRocmError(RocmpackError):
    pass


def find_installations(
    root: Path,
    environment: Mapping[str, str],
    applications: Sequence[Application] = (),
    progress: Progress | None = None,
) -> list[Installation]:
    """There is at least one. Their files are not yet read."""
    machine = Machine(root, environment, progress)
    host = Machine(Path("/"), environment, progress)
    is_system = not machine.root or machine.resolve("/usr") or machine.resolve("/opt")
    found = [] if is_system else _distinct(host, [installation_at(host, machine.root)])
    found = found or _distinct(machine, _candidates(machine, applications))
    if not found and not is_system:
        files = files_beneath(machine.root, INERT + PYTHON_SOURCES, progress)
        found = _distinct(host, _around_hip(host, sorted(files)))
    if not found:
        message = f"there is no ROCm in {root / 'opt/rocm'}, beside it or in {root / 'usr'}"
        hint = "name its directory, its venv or the tree's root with --root"
        raise NoRocmError(message, hint)
    return found


def installation_at(machine: Machine, path: str) -> Installation | None:
    """The ROCm whose prefix, libraries or Python environment is at `path`."""
    real = machine.route(path).end
    system = list(dict.fromkeys(machine.route(place).end for place in SYSTEM_DIRECTORIES))
    if real == _DISTRO_PREFIX:
        holding = tuple(place for place in system if _has_known_library(machine, place))
        return Installation(machine, "distro", _DISTRO_PREFIX, holding) if holding else None
    if basename(real).startswith("_rocm_"):
        return _in_environment(machine, parent(real))
    for name in ("lib", "lib64"):
        directory = machine.route(f"{real}/{name}").end
        if directory not in system and any(map(is_rocm_name, machine.names_in(directory))):
            return Installation(machine, "prefix", parent(directory), (directory,))
    is_part_of_another = real in system or upstream_prefix(real)
    if _has_known_library(machine, real) and not is_part_of_another:
        return Installation(machine, "bundle", real, (real,))
    return _in_environment(machine, real)


def active_site(machine: Machine) -> str:
    """The site-packages of the active venv or conda environment, if the machine has it."""
    stated = machine.stated("VIRTUAL_ENV") or machine.stated("CONDA_PREFIX")
    return site_of(machine, stated) if stated else ""


def site_of(machine: Machine, environment: str) -> str:
    site = python.site_packages(Path(machine.file(machine.route(environment).end)))
    return machine.path_of(site) if site else ""


def _candidates(
    machine: Machine, applications: Sequence[Application]
) -> Iterator[Installation | None]:
    own = [found for application in applications for found in _own(machine, application)]
    if len(applications) == 1:
        yield from (found for found in own if found.wheels or machine.has_inside(found.prefix))
    # A profile script sets ROCM_PATH for everybody, so that says less than an active venv.
    stated = machine.stated("ROCM_PATH")
    if stated and machine.route(stated).end != machine.route(PREFIX).end:
        yield installation_at(machine, stated)
    if site := active_site(machine):
        yield _in_environment(machine, site)
    versioned = machine.glob("/opt/rocm-*") + machine.glob("/opt/rocm/core-*")
    for place in (PREFIX, *sorted(versioned, key=version_order, reverse=True), _DISTRO_PREFIX):
        yield installation_at(machine, place)
    yield from own
    for place in dict.fromkeys(_other_places(machine)):
        # Much else has names like ROCm's.
        found = installation_at(machine, place)
        if found and (found.wheels or found.library(_HIP) or found.locate(".info/version")):
            yield found


def _other_places(machine: Machine) -> Iterator[str]:
    for directory in machine.search_path("PATH"):
        if any(machine.get(f"{directory}/{name}") for name in ("hipcc", "rocminfo")):
            yield parent(directory)
    yield from filter(None, map(machine.stated, ("HIP_PATH", "ROCM_HOME")))
    for directory in (*machine.library_path, *listed_directories(machine)):
        yield _prefix_around(machine, directory)
    yield from sorted(_modules(machine), key=version_order, reverse=True)
    if not machine.root:
        yield from (os.path.abspath(".venv"), sys.prefix)
    home = glob.escape(machine.stated("HOME"))
    for pattern in (*customs().other_places, *customs().system_sites):
        yield from machine.glob(pattern.replace("~", home))


def _own(machine: Machine, application: Application) -> Iterator[Installation]:
    """AMD's wheels, if it is installed among them, and the directories in which it has a HIP."""
    if application.directory is None or not application.directory.is_dir():
        return
    home = machine.path_of(application.site or application.directory)
    for site in (home, *ancestors(home)):
        if wheels := _wheels_in(machine, site):
            yield wheels
    home = machine.path_of(application.directory)
    files = [f"{home}/{binary.path}" for binary in application.binaries]
    yield from filter(None, _around_hip(machine, files))


def _around_hip(machine: Machine, files: Iterable[str]) -> Iterator[Installation | None]:
    for file in files:
        if library_stem(basename(file)) == _HIP:
            yield installation_at(machine, _prefix_around(machine, parent(file)))


def _prefix_around(machine: Machine, directory: str) -> str:
    """A directory of libraries may be a bundle, or part of a prefix."""
    above = parent(directory.rstrip("/"))
    is_prefix = machine.resolve(f"{above}/.info/version") or basename(above).startswith("_rocm_")
    return above if is_prefix else directory


def _in_environment(machine: Machine, path: str) -> Installation | None:
    """AMD's wheels, or else the ROCm that a package such as PyTorch bundles."""
    site = site_of(machine, path)
    if not site:
        return None
    if wheels := _wheels_in(machine, site):
        return wheels
    for package in machine.names_in(site):
        directory = f"{site}/{package}" if package.endswith(".libs") else f"{site}/{package}/lib"
        if glob.glob(f"{_HIP}.so*", root_dir=machine.file(directory)):
            return Installation(machine, "bundle", directory, (directory,))
    return None


def _wheels_in(machine: Machine, site: str) -> Installation | None:
    wheels = tuple(map(machine.path_of, python.sdk_prefixes(Path(machine.file(site)))))
    directories = tuple(f"{wheel}/lib" for wheel in wheels)
    return Installation(machine, "wheels", site, directories, wheels) if wheels else None


def _modules(machine: Machine) -> dict[str, str]:
    """The name of each module that sets ROCM_PATH, by that prefix."""
    patterns = [f"{glob.escape(path)}/*/*" for path in machine.search_path("MODULEPATH")]
    modules: dict[str, str] = {}
    for file in chain(*map(machine.glob, (*customs().modulefiles, *patterns))):
        text = machine.bytes_at(file, MAX_TEXT).decode(errors="replace")
        for _, variable, value in module_settings(text):
            if variable == "ROCM_PATH":
                name = f"{basename(parent(file))}/{basename(file)}"
                modules.setdefault(machine.route(value.strip()).end, name)
    modules.pop(machine.route(PREFIX).end, None)  # the default needs none
    return modules


def _distinct(machine: Machine, candidates: Iterable[Installation | None]) -> list[Installation]:
    by_prefix: dict[str, Installation] = {}
    for found in filter(None, candidates):
        by_prefix.setdefault(found.prefix, found)
    modules = _modules(machine) if by_prefix else {}
    return [
        structs.replace(found, module=modules.get(prefix, ""))
        for prefix, found in by_prefix.items()
    ]


def _has_known_library(machine: Machine, directory: str) -> bool:
    return any(map(rocm_library, machine.names_in(directory)))
