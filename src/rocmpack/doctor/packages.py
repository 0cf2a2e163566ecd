"""Packages that must be of one release: AMD's wheels, separate Arch packages and Python modules."""

import re
from collections import defaultdict
from collections.abc import Iterator

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.machine import Machine, customs
from rocmpack.formats import python
from rocmpack.formats.elf.examine import MAX_TEXT
from rocmpack.lint.rules.installation import Examination
from rocmpack.needs.scripts import MAX_SCRIPT_BYTES, Script, read_script
from rocmpack.system.process import Process
from rocmpack.system.relations import Version
from rocmpack.system.release import version_order
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import Entry, library_stem, soname_of
from rocmpack.tree.paths import basename, parent

_PACMAN_DATABASE = "/var/lib/pacman"
_MAX_FILE_LIST = 32 << 20
_AMDSMI = "amdsmi/amdsmi_wrapper.py"
_BUILT_FOR = re.compile(r"\+.*rocm(\d+\.\d+)")


def wheel_versions(installation: Installation) -> dict[str, list[str]]:
    """AMD's wheels, and those that were built for another release of them, by version."""
    packages = installation.packages
    names = defaultdict(list)
    for name in filter(python.is_sdk_wheel, packages):
        names[re.sub(r"\.post\d+", "", packages[name])].append(name)
    series = [version_order(version)[:2] for version in names]
    for name, version in packages.items():
        built_for = _BUILT_FOR.search(version)
        if built_for and series and version_order(built_for[1]) not in series:
            names[built_for[1]].append(f"{name} {version}")
    return names


def copies_in_wheels(installation: Installation, found: Examination) -> dict[str, list[str]]:
    """The files of each library. Hard links count once, and so do the wheels of the families."""
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for library, _ in found.contents.binaries if installation.wheels else ():
        directory = parent(library.path)
        if directory in installation.library_directories and rocm_library(soname_of(library)):
            wheel = basename(parent(directory)).partition("_gfx")[0]
            files[soname_of(library)].setdefault(wheel, library.path)
    return {name: list(paths.values()) for name, paths in files.items() if len(paths) > 1}


def left_behind(installation: Installation) -> Iterator[tuple[str, str]]:
    """Each Arch package of another release than the sibling that it needs, with that sibling."""
    machine = installation.tree
    records = _pacman_records(machine) if installation.layout == "prefix" else {}
    for name, (version, record) in records.items():
        description = machine.bytes_at(f"{record}/desc", MAX_TEXT).decode(errors="replace")
        depends = description.partition("%DEPENDS%\n")[2].partition("\n\n")[0]
        for sibling, bound in re.findall(r"^(\S+?)>=(\S+)$", depends, re.MULTILINE):
            is_tied = sibling in records and Version.parse(bound).version == version
            if is_tied and records[sibling][0] != version:
                other, other_record = records[sibling]
                if all(_has_files_in(installation, own) for own in (record, other_record)):
                    yield f"{name} {version}", f"{sibling} {other}"


def _pacman_records(machine: Machine) -> dict[str, tuple[str, str]]:
    """The upstream version and the directory of each installed package."""
    settings = machine.bytes_at("/etc/pacman.conf", MAX_TEXT).decode(errors="replace")
    databases = [*re.findall(r"^\s*DBPath\s*=\s*(\S+)", settings, re.MULTILINE), _PACMAN_DATABASE]
    if machine.root:  # pacman --root may have been given any --dbpath
        databases += (parent(parent(mark)) for mark in machine.glob("/*/local/ALPM_DB_VERSION"))
    local = next(filter(machine.resolve, (f"{database}/local" for database in databases)), "")
    records = {}
    for directory in machine.names_in(local) if local else ():
        if parts := re.fullmatch(r"(.+)-([^-]+-[^-]+)", directory):
            records[parts[1]] = Version.parse(parts[2]).version, f"{local}/{directory}"
    return records


def _has_files_in(installation: Installation, record: str) -> bool:
    files = installation.tree.bytes_at(f"{record}/files", _MAX_FILE_LIST)
    return f"\n{installation.prefix.lstrip('/')}/".encode(errors="surrogateescape") in files


def installed_modules(installation: Installation) -> Iterator[Script]:
    """The amdsmi of ROCm itself, and those that the system's Python has."""
    machine = installation.tree
    homes = [f"{prefix}/share/amd_smi" for prefix in installation.wheels or [installation.prefix]]
    homes += machine.search_path("PYTHONPATH")
    if installation.layout in ("prefix", "distro"):
        homes += (site for pattern in customs().system_sites for site in machine.glob(pattern))
    files = filter(None, (machine.resolve(f"{home}/{_AMDSMI}") for home in homes))
    for path in dict.fromkeys(file.path for file in files):
        if script := read_script(path, machine.bytes_at(path, MAX_SCRIPT_BYTES)):
            yield script


def check_bindings(script: Script, path: str, linker: Linker) -> None:
    """A module that binds its functions on import fails whole if the library lacks one."""
    if len(script.opens) != 1 or not script.binds:
        return
    library = _library_of(script.opens[0], path, linker)
    if library and (lacking := script.binds - linker.root.symbols(library.path).defined):
        shown = linker.root.shown
        linker.found.bindings[shown(path)] = shown(library.path), tuple(sorted(lacking))


def _library_of(name: str, module: str, linker: Linker) -> Entry | None:
    """In the order of amdsmi's own search, after the ROCm that the module may be part of."""
    machine = linker.root
    own = linker.installation.library(library_stem(name))
    if linker.installation.has(module):
        return own
    home = machine.stated("ROCM_HOME") or machine.stated("ROCM_PATH")
    route = Process(linker.loader).find(name)
    candidates = [
        machine.resolve(f"{home}/lib/{name}") if home else None,
        route.entry if route else None,
        machine.resolve(f"{parent(module)}/{name}"),
        own,
    ]
    return next((library for library in candidates if library and library.elf), None)
