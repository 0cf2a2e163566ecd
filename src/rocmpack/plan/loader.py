"""Which directories the loader is told about, and what must not be in them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from rocmpack.plan.draft import Draft
from rocmpack.recipe.schema import LoaderChoice
from rocmpack.system.distros import is_provided, shadows_system
from rocmpack.system.rocm import is_public_directory
from rocmpack.tree.entry import Entry, soname_of
from rocmpack.tree.paths import basename, installed, parent
from rocmpack.tree.patterns import Patterns

SHADOWS = "shadows-system"

Names = Iterable[tuple[str, Entry]]  # each path that leads to a library, with that library


def public_libraries(names: Names, choice: LoaderChoice) -> dict[str, set[str]]:
    """The sonames that each public directory offers, whether as files or as links."""
    exported = {installed(directory) for directory in choice.export}
    private = Patterns(choice.private)
    offers = defaultdict(set)
    for path, library in names:
        directory = parent(path)
        name = basename(path)
        if name != soname_of(library) or shadows_system(name):
            continue
        is_public = is_public_directory(directory) and directory not in private
        if is_public or directory in exported:
            offers[directory].add(name)
    return offers


def choose_directories(draft: Draft) -> None:
    """The fewest public directories that reach every public library."""
    offers = public_libraries(draft.library_names(), draft.recipe.loader)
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
    draft.loader_directories = sorted(chosen)


def shadowing(names: Names, directories: Collection[str]) -> dict[str, str]:
    """The paths here that the loader would take for a system library, each with its soname."""
    found = {}
    for path, library in names:
        soname = soname_of(library)
        if parent(path) in directories and any(map(shadows_system, (soname, basename(path)))):
            found[path] = soname
    return found


def drop_shadowing_libraries(draft: Draft) -> None:
    """Leave out bundled system libraries, which the distro then has to supply.

    One that is needed and that no distro has cannot go, and neither can one that the recipe
    claims. Lint reports both.
    """
    suspects = shadowing(draft.library_names(), draft.loader_directories)
    if not suspects:
        return
    irreplaceable = set()
    for use in draft.graph(draft.loader_directories).all("linked"):
        needs_suspect = use.user not in suspects and suspects.keys() & use.paths
        if needs_suspect and not is_provided(use.name, draft.recipe.sonames):
            irreplaceable.add(use.name)
    for path, soname in suspects.items():
        if soname in irreplaceable or draft.recipe_rule(path):
            continue
        if draft.entries[path].kind == "file" and is_provided(soname, draft.recipe.sonames):
            draft.replaced.add(soname)
        draft.decide(path, "drop", SHADOWS)
