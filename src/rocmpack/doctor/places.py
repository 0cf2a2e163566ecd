"""Finding every ROCm on a machine, with the one that the user most likely means first."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import structs

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine, customs
from rocmpack.formats import python
from rocmpack.formats.directory import INERT, PYTHON_SOURCES, Progress, files_beneath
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
_VERSION_FILE = ".info/version"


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
    is_directory = bool(machine.root) and not machine.glob_all(["/usr", "/opt"])
    found = []
    if is_directory:
        found = _at(host, [machine.root])
    if not found:
        found = _at(machine, _places(machine, applications))
    if not found and is_directory:
        files = files_beneath(machine.root, INERT + PYTHON_SOURCES, progress)
        found = _at(host, _around_hip(host, sorted(files)))
    if not found:
        message = f"there is no ROCm in {root / 'opt/rocm'}, beside it or in {root / 'usr'}"
        hint = "name its directory, its venv or the tree's root with --root"
        raise NoRocmError(message, hint)
    return found


def installation_at(machine: Machine, path: str) -> Installation | None:
    """The ROCm whose prefix, libraries or Python environment is at `path`."""
    real = machine.real(path)
    system = dict.fromkeys(map(machine.real, SYSTEM_DIRECTORIES))
    if real == _DISTRO_PREFIX:
        return _distros(machine, system)
    if python.is_sdk_prefix(real):
        return _in_environment(machine, parent(real))
    for name in ("lib", "lib64"):
        directory = machine.real(f"{real}/{name}")
        names = machine.names_in(directory)
        if directory not in system and any(map(is_rocm_name, names)):
            return Installation(machine, "prefix", parent(directory), (directory,))
    is_part_of_another = real in system or upstream_prefix(real)
    if _has_known_library(machine, real) and not is_part_of_another:
        return _bundle(machine, real)
    return _in_environment(machine, real)


def active_site(machine: Machine) -> str:
    """The site-packages of the active venv or conda environment, if the machine has it."""
    stated = machine.stated("VIRTUAL_ENV") or machine.stated("CONDA_PREFIX")
    return site_of(machine, stated) if stated else ""


def site_of(machine: Machine, environment: str) -> str:
    directory = machine.file(machine.real(environment))
    site = python.site_packages(Path(directory))
    return machine.path_of(site) if site else ""


# Where to look


def _places(machine: Machine, applications: Sequence[Application]) -> Iterator[str]:
    bundles = []
    sites = []
    for application in applications:
        bundles += _bundles_of(machine, application)
        sites += _wheels_around(machine, application)
    if len(applications) == 1:
        yield from sites
        yield from filter(machine.has_inside, bundles)
    # A profile script sets ROCM_PATH for everybody, so that says less than an active venv.
    stated = machine.stated("ROCM_PATH")
    if machine.real(stated) != machine.real(PREFIX):
        yield stated
    yield active_site(machine)
    yield PREFIX
    versioned = machine.glob_all(["/opt/rocm-*", "/opt/rocm/core-*"])
    yield from sorted(versioned, key=version_order, reverse=True)
    yield _DISTRO_PREFIX
    yield from sites + bundles
    for place in dict.fromkeys(_other_places(machine)):
        if _is_surely_rocm(installation_at(machine, place)):
            yield place


def _other_places(machine: Machine) -> Iterator[str]:
    for directory in machine.search_path("PATH"):
        if {"hipcc", "rocminfo"}.intersection(machine.names_in(directory)):
            yield parent(directory)
    yield machine.stated("HIP_PATH")
    yield machine.stated("ROCM_HOME")
    for directory in (*machine.library_path, *listed_directories(machine)):
        yield _prefix_around(machine, directory)
    yield from sorted(_modules(machine), key=version_order, reverse=True)
    if not machine.root:
        yield os.path.abspath(".venv")
        yield sys.prefix
    home = glob.escape(machine.stated("HOME"))
    for pattern in customs().other_places + customs().system_sites:
        yield from machine.glob(pattern.replace("~", home))


def _is_surely_rocm(found: Installation | None) -> bool:
    """Much else has names like ROCm's."""
    if found is None:
        return False
    return bool(found.wheels or found.library(_HIP) or found.locate(_VERSION_FILE))


def _wheels_around(machine: Machine, application: Application) -> list[str]:
    """The site-packages with AMD's wheels that an application is, or is installed in."""
    directory = application.site or application.directory
    if directory is None or not directory.is_dir():
        return []
    home = machine.path_of(directory)
    return [site for site in (home, *ancestors(home)) if _wheels_in(machine, site)]


def _bundles_of(machine: Machine, application: Application) -> list[str]:
    directory = application.directory
    if directory is None or not directory.is_dir():
        return []
    home = machine.path_of(directory)
    files = [f"{home}/{binary.path}" for binary in application.binaries]
    return _around_hip(machine, files)


def _around_hip(machine: Machine, files: Iterable[str]) -> list[str]:
    hips = [file for file in files if library_stem(basename(file)) == _HIP]
    return [_prefix_around(machine, parent(hip)) for hip in hips]


def _prefix_around(machine: Machine, directory: str) -> str:
    """A directory of libraries may be a bundle, or part of a prefix."""
    above = parent(directory.rstrip("/"))
    if python.is_sdk_prefix(above) or machine.resolve(f"{above}/{_VERSION_FILE}"):
        return above
    return directory


def _modules(machine: Machine) -> dict[str, str]:
    """The name of each module that sets ROCM_PATH, by that prefix."""
    patterns = list(customs().modulefiles)
    for directory in machine.search_path("MODULEPATH"):
        patterns.append(glob.escape(directory) + "/*/*")
    modules: dict[str, str] = {}
    for file in machine.glob_all(patterns):
        *_, name, version = file.split("/")
        for _, variable, value in module_settings(machine.text_at(file)):
            if variable == "ROCM_PATH":
                prefix = machine.real(value.strip())
                modules.setdefault(prefix, f"{name}/{version}")
    modules.pop(machine.real(PREFIX), None)  # the default needs none
    return modules


# What is there


def _at(machine: Machine, places: Iterable[str]) -> list[Installation]:
    modules = _modules(machine)
    by_prefix: dict[str, Installation] = {}
    for place in filter(None, places):
        if found := installation_at(machine, place):
            module = modules.get(found.prefix, "")
            by_prefix.setdefault(found.prefix, structs.replace(found, module=module))
    return list(by_prefix.values())


def _distros(machine: Machine, system: Iterable[str]) -> Installation | None:
    holding = [directory for directory in system if _has_known_library(machine, directory)]
    if not holding:
        return None
    return Installation(machine, "distro", _DISTRO_PREFIX, tuple(holding))


def _bundle(machine: Machine, directory: str) -> Installation:
    return Installation(machine, "bundle", directory, (directory,))


def _in_environment(machine: Machine, path: str) -> Installation | None:
    """AMD's wheels, or else the ROCm that a package such as PyTorch bundles."""
    site = site_of(machine, path)
    if not site:
        return None
    if wheels := _wheels_in(machine, site):
        directories = tuple(f"{wheel}/lib" for wheel in wheels)
        return Installation(machine, "wheels", site, directories, wheels)
    for package in machine.names_in(site):
        directory = f"{site}/{package}"
        if not package.endswith(".libs"):
            directory += "/lib"
        if glob.glob(f"{_HIP}.so*", root_dir=machine.file(directory)):
            return _bundle(machine, directory)
    return None


def _wheels_in(machine: Machine, site: str) -> tuple[str, ...]:
    prefixes = python.sdk_prefixes(Path(machine.file(site)))
    return tuple(map(machine.path_of, prefixes))


def _has_known_library(machine: Machine, directory: str) -> bool:
    names = machine.names_in(directory)
    return any(map(rocm_library, names))
