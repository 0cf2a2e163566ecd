"""What is left out of a tree. The rules are those of a recipe's `[slim]` and `[keep]`."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from rocmpack.gpu.files import aotriton_targets, data_owner, data_targets, tool_targets
from rocmpack.gpu.targets import in_order
from rocmpack.needs.application import Application, wanted_by
from rocmpack.needs.profiles import profiles
from rocmpack.plan.slim import is_for_others, needed_for
from rocmpack.plan.uses import Uses
from rocmpack.recipe.schema import Wanted
from rocmpack.slimming.source import Source
from rocmpack.system.loader import Loader
from rocmpack.system.rocm import is_rocm_name, rocm_library
from rocmpack.tree.entry import KPACK_SUFFIX, Entry, is_licence_text, library_stem, soname_of
from rocmpack.tree.paths import PREFIX, ancestors, basename, parent, with_ancestors

# An application may have such files too, so they count only where ROCm keeps its own.
_CODE_SUFFIXES = (".co", ".hsaco", ".kdb")
_ROCMS_DIRECTORIES = tuple(f"{PREFIX}/{name}" for name in ("bin/", "lib", "share/"))
# In this file, a package that is built on AMD's wheels lists the libraries that it opens at import.
_PRELOADS = "/_rocm_init.py"
_QUOTED_NAME = re.compile(r"""['"]([a-z][\w-]+)['"]""")


def lenders(source: Source, gfx: Collection[str]) -> tuple[str, ...]:
    """The other GPUs whose files these ones are linked to, as people do for an override."""
    found: set[str] = set()
    for link in source.links:
        if not set(gfx).isdisjoint(gpus_served(source, link)):
            found.update(gpus_served(source, source.tree.route(link).end))
    return in_order(found.difference(gfx))


def left_out(source: Source, gfx: Collection[str], applications: Sequence[Application]) -> set[str]:
    gone = {path for path in source.files if is_for_others(gpus_served(source, path), gfx)}
    for link in source.links - gone:  # what a link that stays leads to stays
        route = source.tree.route(link)
        gone.difference_update([*route.links, route.end])
    if applications:
        gone |= _unneeded(source, applications)
    gone |= {link for link in source.links if source.leads_through(link, gone)}
    # A directory goes with its last file. One that was empty stays.
    occupied = set(map(parent, source.entries))
    leaves = source.entries.keys() - occupied
    return source.entries.keys() - with_ancestors(leaves - gone)


def gpus_served(source: Source, path: str) -> Sequence[str]:
    """The GPUs that alone have a use for a file. Outside a ROCm, only a few names tell."""
    if "gfx" not in path:
        return ()
    if gpus := aotriton_targets(path):
        return gpus
    usual_paths = list(source.as_in_a_recipe(path))
    if path.endswith(KPACK_SUFFIX):
        usual_paths.append(f"{PREFIX}/{basename(path)}")
    for usual in usual_paths:
        is_foreign = usual.endswith(_CODE_SUFFIXES) and not usual.startswith(_ROCMS_DIRECTORIES)
        gpus = data_targets(usual) or tool_targets(usual)
        if gpus and (not is_foreign or kernels_owner(source, path)):
            return gpus
    return ()


def kernels_owner(source: Source, path: str) -> str:
    """The library whose kernel data this is. Its headers have a directory of the same name."""
    inside = path.removeprefix(source.top)
    return data_owner(inside) if "/library/" in inside or "/db/" in inside else ""


def _unneeded(source: Source, applications: Sequence[Application]) -> set[str]:
    """ROCm's files, less what the applications need and what the tree's other binaries do."""
    entries = source.entries
    rocms = {path for path in source.files if _is_rocms(source, entries[path])}
    wanted = _wanted_by(applications)
    starts = [path for path in source.files - rocms if entries[path].elf]
    starts += _paths_of(source, wanted.libraries)
    data = Wanted(paths=wanted.paths)

    loader = Loader(source.tree, sorted(source.library_directories), system=())
    needed: set[str] = set()
    for prefix in source.prefixes or {source.top}:
        needed |= needed_for(Uses(loader, prefix), data, starts)

    # In a flat directory the data is not where a prefix has it, so its owner decides.
    stems = set()
    for path in needed & source.files:
        stems.add(library_stem(soname_of(entries[path])))
    stems.discard("")
    return {path for path in rocms - needed if kernels_owner(source, path) not in stems}


def _wanted_by(applications: Sequence[Application]) -> Wanted:
    """One that has its own ROCm needs none from elsewhere, and still opens what its kind does."""
    others = [application for application in applications if not _has_all_it_needs(application)]
    wanted = Wanted()
    if len(others) == len(applications) or any(other.needs_rocm for other in others):
        wanted = wanted_by(others)
    libraries = list(wanted.libraries)
    paths = list(wanted.paths)
    for application in applications:
        for name in application.profiles:
            profile = profiles()[name]
            for stem in profile.opens + profile.may_open:
                libraries.append(f"{stem}.so")
            paths += profile.data
    return Wanted(tuple(libraries), tuple(paths))


def _has_all_it_needs(application: Application) -> bool:
    names = (basename(binary.path) for binary in application.binaries)
    return any(map(rocm_library, names)) and not application.named("links", "opens", "tries")


def _is_rocms(source: Source, entry: Entry) -> bool:
    """Licences stay, and so does a file at the top of a prefix, where AMD puts none."""
    path = entry.path
    is_at_the_top = entry.kind == "file" and parent(path) in source.amds_prefixes
    if is_at_the_top or is_licence_text(path):
        return False
    if not source.amds_prefixes.isdisjoint(ancestors(path)):
        return True
    if parent(path) in source.library_directories:
        return is_rocm_name(basename(path))
    is_data = path.endswith(KPACK_SUFFIX) or bool(kernels_owner(source, path))
    return is_data and any(source.as_in_a_recipe(path))


def _paths_of(source: Source, libraries: Collection[str]) -> list[str]:
    """Of these, and of those that a package preloads. A wheel has no bare links to go by."""
    names = [name.lower() for name in libraries]
    for path in source.files:
        if path.endswith(_PRELOADS):
            text = Path(path).read_text("utf-8-sig", errors="replace")
            names += [f"lib{name}" for name in _QUOTED_NAME.findall(text)]
    starts = tuple(names)
    return [path for path in source.files if basename(path).lower().startswith(starts)]
