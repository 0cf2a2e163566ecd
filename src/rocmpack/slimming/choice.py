"""What is left out of a tree. The rules are those of a recipe's `[slim]` and `[keep]`."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rocmpack.gpu.files import data_owner, data_targets, tool_targets
from rocmpack.needs.application import Application, profiles, wanted_by
from rocmpack.plan.slim import is_for_others, needed_for
from rocmpack.plan.uses import Uses
from rocmpack.recipe.schema import Wanted
from rocmpack.slimming.source import Source
from rocmpack.system.loader import Loader
from rocmpack.system.rocm import is_rocm_name, rocm_library
from rocmpack.tree.entry import KPACK_SUFFIX, Entry, is_licence_text, library_stem, soname_of
from rocmpack.tree.paths import PREFIX, ancestors, basename, parent, with_ancestors

# In this file, a package that is built on AMD's wheels lists the libraries that it opens at import.
_PRELOADS = "/_rocm_init.py"


def left_out(source: Source, gfx: Collection[str], applications: Sequence[Application]) -> set[str]:
    files = {path for path, entry in source.entries.items() if entry.kind != "dir"}
    gone = {path for path in files if is_for_others(gpus_served(source, path), gfx)}
    if applications:
        gone |= _unneeded(source, files, applications)
    gone |= set(_links_to(source, gone))
    # A directory goes with its last file. One that was empty stays.
    occupied = set(map(parent, source.entries))
    leaves = source.entries.keys() - occupied
    return source.entries.keys() - with_ancestors(leaves - gone)


def gpus_served(source: Source, path: str) -> Sequence[str]:
    """The GPUs that alone have a use for a file. Outside a ROCm, only an archive's name tells."""
    if "gfx" not in path:
        return ()
    usual_paths = list(source.as_in_a_recipe(path))
    if path.endswith(KPACK_SUFFIX):
        usual_paths.append(f"{PREFIX}/{basename(path)}")
    for usual in usual_paths:
        if gpus := data_targets(usual) or tool_targets(usual):
            return gpus
    return ()


def kernels_owner(source: Source, path: str) -> str:
    """The library whose kernel data this is. Its headers have a directory of the same name."""
    inside = path.removeprefix(source.top)
    return data_owner(inside) if "/library/" in inside or "/db/" in inside else ""


def _links_to(source: Source, gone: Collection[str]) -> Iterator[str]:
    for path, entry in source.entries.items():
        if entry.kind == "link":
            route = source.tree.route(path)
            if route.end in gone or any(link in gone for link in route.links):
                yield path


def _unneeded(source: Source, files: set[str], applications: Sequence[Application]) -> set[str]:
    """ROCm's files, less what the applications need and what the tree's other binaries do."""
    rocms = {path for path in files if _is_rocms(source, source.entries[path])}
    others = [path for path in files - rocms if source.entries[path].elf]
    wanted = _wanted_by(applications)
    names = _file_names(source, wanted.libraries)
    loader = Loader(source.tree, sorted(source.library_directories), system=())
    needed: set[str] = set()
    for prefix in source.prefixes or {source.top}:
        needed |= needed_for(Uses(loader, prefix), Wanted(paths=wanted.paths), others + names)

    # In a flat directory the data is not where a prefix has it, so its owner decides.
    libraries = [source.entries[path] for path in needed & files]
    stems = {library_stem(soname_of(library)) for library in libraries if library.elf}
    stems.discard("")
    return {path for path in rocms - needed if kernels_owner(source, path) not in stems}


def _wanted_by(applications: Sequence[Application]) -> Wanted:
    """One that has its own ROCm needs none from elsewhere, and still opens what its kind does."""
    libraries: list[str] = []
    paths: list[str] = []
    for application in applications:
        has_its_own = any(rocm_library(basename(binary.path)) for binary in application.binaries)
        if not has_its_own or application.named("links", "opens", "tries"):
            wanted = wanted_by([application])
            libraries += wanted.libraries
            paths += wanted.paths
        for profile in map(profiles().__getitem__, application.profiles):
            libraries += (f"{stem}.so" for stem in (*profile.opens, *profile.may_open))
            paths += profile.data
    return Wanted(tuple(libraries), tuple(paths))


def _is_rocms(source: Source, entry: Entry) -> bool:
    """Licences stay, and so does a file at the top of a prefix, where AMD puts none."""
    path = entry.path
    if is_licence_text(path) or (entry.kind == "file" and parent(path) in source.amds_prefixes):
        return False
    if not source.amds_prefixes.isdisjoint(ancestors(path)):
        return True
    if parent(path) in source.library_directories:
        return is_rocm_name(basename(path))
    is_data = path.endswith(KPACK_SUFFIX) or bool(kernels_owner(source, path))
    return is_data and any(source.as_in_a_recipe(path))


def _file_names(source: Source, libraries: Collection[str]) -> list[str]:
    """A wheel has no bare links, so a library goes by the start of its name."""
    starts = [f"{library_stem(name).lower()}.so" for name in libraries]
    for path in source.entries:
        if path.endswith(_PRELOADS):
            text = Path(path).read_text("utf-8-sig", errors="replace")
            starts += [f"lib{name}" for name in re.findall(r"""['"]([a-z][\w-]+)['"]""", text)]
    return [
        path
        for path, entry in source.entries.items()
        if entry.kind != "dir" and basename(path).lower().startswith(tuple(starts))
    ]
