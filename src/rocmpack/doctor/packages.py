"""Packages that must be of one release: AMD's wheels, separate Arch packages and Python modules."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.machine import Machine, customs
from rocmpack.formats import python
from rocmpack.needs.scripts import MAX_SCRIPT_BYTES, Script, read_script
from rocmpack.system.process import Process
from rocmpack.system.relations import Version
from rocmpack.system.release import version_order
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import Entry, library_stem, soname_of
from rocmpack.tree.paths import basename, parent

_POST_RELEASE = re.compile(r"\.post\d+")
_BUILT_FOR = re.compile(r"\+.*rocm(\d+\.\d+)")

_USUAL_DATABASE = "/var/lib/pacman"
_STATED_DATABASE = re.compile(r"^\s*DBPath\s*=\s*(\S+)", re.MULTILINE)
_RECORD_NAME = re.compile(r"(.+)-([^-]+-[^-]+)")
_DEPENDS = re.compile(r"%DEPENDS%\n((?:.+\n)*)")
_MAX_FILE_LIST = 32 << 20

_AMDSMI = "amdsmi/amdsmi_wrapper.py"


# AMD's wheels


def wheel_versions(installation: Installation) -> dict[str, list[str]]:
    """AMD's wheels, and those that were built for another release of them, by version."""
    packages = installation.packages
    names = defaultdict(list)
    for name, version in packages.items():
        if python.is_sdk_wheel(name):
            release = _POST_RELEASE.sub("", version)
            names[release].append(name)
    series = [version_order(release)[:2] for release in names]
    for name, version in packages.items():
        built_for = _BUILT_FOR.search(version)
        if not built_for or not series:
            continue
        release = built_for[1]
        if version_order(release) not in series:
            names[release].append(f"{name} {version}")
    return names


def copies_in_wheels(installation: Installation) -> dict[str, list[str]]:
    """The files of each library. Hard links count once, and so do the wheels of the families."""
    by_wheel: dict[str, dict[str, str]] = defaultdict(dict)
    for path, entry in installation.tree.entries.items():
        directory = parent(path)
        soname = soname_of(entry)
        is_public = directory in installation.library_directories
        if entry.elf and is_public and rocm_library(soname):
            wheel = basename(parent(directory))
            kind, _, _family = wheel.partition("_gfx")
            by_wheel[soname].setdefault(kind, path)
    copies = {}
    for soname, files in by_wheel.items():
        if len(files) > 1:
            copies[soname] = list(files.values())
    return copies


# pacman's packages


class _Record(NamedTuple):
    name: str
    version: str  # without epoch and pkgrel
    directory: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def left_behind(installation: Installation) -> Iterator[tuple[str, str]]:
    """Each Arch package of another release than the sibling that it needs, with that sibling."""
    if installation.layout != "prefix":
        return
    machine = installation.tree
    records = _pacman_records(machine)
    for record in records.values():
        for name in _siblings(record, machine):
            sibling = records.get(name, record)
            if sibling.version == record.version:
                continue
            prefix = installation.prefix
            earlier = prefix.replace(sibling.version, record.version)  # if it has {version}
            if _has_files_in(prefix, sibling, machine) and _has_files_in(earlier, record, machine):
                yield str(record), str(sibling)


def _pacman_records(machine: Machine) -> dict[str, _Record]:
    local = _local_database(machine)
    if not local:
        return {}
    records = {}
    for directory in machine.names_in(local):
        if parts := _RECORD_NAME.fullmatch(directory):
            name, whole_version = parts.groups()
            version = Version.parse(whole_version).version
            records[name] = _Record(name, version, f"{local}/{directory}")
    return records


def _local_database(machine: Machine) -> str:
    settings = machine.text_at("/etc/pacman.conf")
    databases = [*_STATED_DATABASE.findall(settings), _USUAL_DATABASE]
    places = [f"{database}/local" for database in databases]
    if machine.root:  # pacman --root may have been given any --dbpath
        marks = machine.glob("/*/local/ALPM_DB_VERSION")
        places += map(parent, marks)
    return next(filter(machine.resolve, places), "")


def _siblings(record: _Record, machine: Machine) -> Iterator[str]:
    """The packages that it requires in its own version or a later one."""
    description = machine.text_at(f"{record.directory}/desc")
    depends = "".join(_DEPENDS.findall(description))
    for relation in depends.split():
        name, _, bound = relation.partition(">=")
        if Version.parse(bound).version == record.version:
            yield name


def _has_files_in(prefix: str, record: _Record, machine: Machine) -> bool:
    files = machine.bytes_at(f"{record.directory}/files", _MAX_FILE_LIST)
    relative = prefix.lstrip("/")
    return os.fsencode(f"\n{relative}/") in files


# Python modules


def installed_modules(installation: Installation) -> Iterator[Script]:
    """The amdsmi of ROCm itself, and those that the system's Python has."""
    machine = installation.tree
    homes = [f"{prefix}/share/amd_smi" for prefix in installation.prefixes]
    homes += machine.search_path("PYTHONPATH")
    if installation.layout in ("prefix", "distro"):
        homes += machine.glob_all(customs().system_sites)
    for home in homes:
        path = machine.route(f"{home}/{_AMDSMI}").end
        source = machine.bytes_at(path, MAX_SCRIPT_BYTES)
        if script := read_script(path, source):
            yield script


def check_bindings(script: Script, path: str, linker: Linker) -> None:
    """A module that binds its functions on import fails whole if the library lacks one."""
    if len(script.opens) != 1 or not script.binds:
        return
    [name] = script.opens
    library = _library_of(name, path, linker)
    if library is None:
        return
    machine = linker.root
    lacking = sorted(script.binds - machine.symbols(library.path).defined)
    if lacking:
        module = machine.shown(path)
        linker.found.bindings[module] = machine.shown(library.path), tuple(lacking)


def _library_of(name: str, module: str, linker: Linker) -> Entry | None:
    """In the order of amdsmi's own search, after the ROCm that the module may be part of."""
    machine = linker.root
    own = linker.installation.library(library_stem(name))
    if linker.installation.has(module):
        return own
    places = []
    if home := machine.stated("ROCM_HOME") or machine.stated("ROCM_PATH"):
        places.append(f"{home}/lib/{name}")
    if route := Process(linker.loader).find(name):
        places.append(route.end)
    places.append(f"{parent(module)}/{name}")
    for library in map(machine.resolve, places):
        if library and library.elf:
            return library
    return own
