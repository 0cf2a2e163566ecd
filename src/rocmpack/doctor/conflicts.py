"""What keeps the loader from ROCm's libraries: lost links, other copies and a stale cache."""

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine
from rocmpack.lint.contents import Contents
from rocmpack.lint.rules.installation import Examination
from rocmpack.lint.rules.loading import hiding_places
from rocmpack.system import ldconfig
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.paths import parent

_MAX_CACHE_BYTES = 64 << 20


def note_unloadable(installation: Installation, contents: Contents, found: Examination) -> None:
    """A library that is there is meant to load, even if nothing else in ROCm links it."""
    machine = installation.tree
    seen = set()
    for directory in installation.library_directories:
        for name in filter(rocm_library, machine.names_in(directory)):
            file = machine.resolve(f"{directory}/{name}")
            if not file or file.kind != "file" or file.path in seen:
                continue
            seen.add(file.path)
            if file.elf is None:
                found.hollow.append(file.path)
            elif file.elf.soname and not contents.loader.find(file.elf.soname):
                found.libraries[file.elf.soname].append("the programs that use it")


def note_other_copies(contents: Contents, machine: Machine, found: Examination) -> None:
    for directory, names in sorted(contents.public.items()):
        for name in sorted(names):
            copies = _copies(machine, name, [*contents.exported, directory])
            if any(path not in machine.entries for path in copies):
                found.duplicates[name] = [f"{parent(path)}/{name}" for path in copies]
            taken = _copies(machine, name, list(contents.library_path))[:1]
            if taken and taken[0] not in machine.entries:
                found.overridden[parent(taken[0])].append(name)


def note_hidden(contents: Contents, found: Examination) -> None:
    for name in (*found.libraries, *found.spare_libraries):
        if directories := hiding_places(contents, name):
            found.hidden[name] = directories


def _copies(machine: Machine, name: str, directories: list[str]) -> list[str]:
    """The different libraries that these directories have under a name."""
    libraries = (machine.resolve(f"{directory}/{name}") for directory in directories)
    return list(dict.fromkeys(library.path for library in libraries if library and library.elf))


def note_uncached(contents: Contents, machine: Machine, found: Examination) -> None:
    cache = machine.resolve(ldconfig.CACHE_FILE)
    if cache and cache.kind == "file":
        cached = machine.bytes_of(cache, _MAX_CACHE_BYTES)
    elif machine.has_libc():
        cached = b""
    else:
        return  # ldconfig runs where this tree is installed
    uncached_places = (*contents.loader.system, *contents.library_path)
    searched = {machine.route(directory).end for directory in uncached_places}
    for directory, names in sorted(contents.public.items()):
        spellings = [
            listed for listed in contents.loader_entries if machine.route(listed).end == directory
        ]
        if not spellings or directory in searched:
            continue
        for name in sorted(filter(ldconfig.is_cacheable, names)):
            paths = (f"{listed}/{name}\0".encode(errors="surrogateescape") for listed in spellings)
            if not any(path in cached for path in paths):
                found.uncached.append(name)
