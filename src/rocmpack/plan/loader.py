"""Which directories the loader is told about, and what must not be in them."""

from collections import defaultdict
from collections.abc import Mapping

from rocmpack.plan.draft import Draft
from rocmpack.recipe.schema import LoaderChoice
from rocmpack.system.distros import shadows_system, system_libraries
from rocmpack.system.loader import Loader
from rocmpack.system.rocm import is_public_directory
from rocmpack.tree.entry import soname_of
from rocmpack.tree.paths import basename, installed, parent
from rocmpack.tree.patterns import Patterns
from rocmpack.tree.tree import Tree, library_names

SHADOWS = "shadows-system"


def public_libraries(tree: Tree, choice: LoaderChoice) -> dict[str, set[str]]:
    """The sonames that each public directory offers, whether as files or as links."""
    exported = {installed(directory) for directory in choice.export}
    private = Patterns(choice.private)
    offers = defaultdict(set)
    for path, library in library_names(tree):
        directory = parent(path)
        name = basename(path)
        if name != soname_of(library) or shadows_system(name):
            continue
        is_public = is_public_directory(directory) and directory not in private
        if is_public or directory in exported:
            offers[directory].add(name)
    return offers


def choose_directories(draft: Draft) -> list[str]:
    """The fewest public directories that reach every public library."""
    offers = public_libraries(draft.tree, draft.recipe.loader)
    exported = {installed(directory) for directory in draft.recipe.loader.export}
    chosen = exported & draft.entries.keys()
    unreached = set[str]().union(*offers.values())
    for directory in chosen:
        unreached -= offers.get(directory, set())

    def rank(directory: str) -> tuple[int, int, str]:
        return -len(offers[directory] & unreached), len(directory), directory

    while unreached:
        best = min(offers, key=rank)
        chosen.add(best)
        unreached -= offers[best]
    return sorted(chosen)


def shadowing(tree: Tree, directories: list[str]) -> dict[str, str]:
    """The paths here that the loader would take for a system library, each with its soname."""
    found = {}
    for path, library in library_names(tree):
        if parent(path) not in directories:
            continue
        soname = soname_of(library)
        if shadows_system(soname) or shadows_system(basename(path)):
            found[path] = soname
    return found


def drop_shadowing_libraries(draft: Draft, directories: list[str]) -> set[str]:
    """Leave out bundled system libraries. Returns the sonames that the distro now has to supply.

    One that is needed and that no distro has cannot go, and neither can one that the recipe
    claims. Lint reports both.
    """
    suspects = shadowing(draft.tree, directories)
    if not suspects:
        return set()
    irreplaceable = _irreplaceable(draft, directories, suspects)
    going = []
    replaced = set()
    for path, soname in suspects.items():
        if soname in irreplaceable or draft.recipe_rule(path):
            continue
        going.append(path)
        if draft.entries[path].kind == "file" and is_provided(soname, draft.recipe.sonames):
            replaced.add(soname)
    draft.drop(going, SHADOWS)
    return replaced


def _irreplaceable(draft: Draft, directories: list[str], suspects: Mapping[str, str]) -> set[str]:
    """The names by which the other binaries link a suspect that the distros lack."""
    loader = Loader(draft.tree, directories)
    names = set()
    for entry in draft.binaries():
        if entry.elf is None or entry.path in suspects:
            continue
        for name in entry.elf.needed:
            if is_provided(name, draft.recipe.sonames):
                continue
            route = loader.find(name, entry)
            if route and suspects.keys() & {*route.links, route.end}:
                names.add(name)
    return names


def is_provided(soname: str, recipes_sonames: dict[str, str]) -> bool:
    """Whether both Arch and Fedora have a library."""
    if soname in recipes_sonames:
        return True
    provider = system_libraries().get(soname)
    return bool(provider and provider.arch and provider.fedora)
