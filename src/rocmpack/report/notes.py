"""What the plan left out or changed, in words, so that nothing is lost unnoticed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rocmpack.messages import counted, human_size, some
from rocmpack.plan import classify, host, links, prefix, slim, unpack
from rocmpack.plan.draft import RECIPE_RULE
from rocmpack.plan.edits import ClearStackFlag, SetInterpreter
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import in_force
from rocmpack.system import spdx
from rocmpack.system.distros import shadows_system
from rocmpack.system.rocm import is_rocms_own, libraries
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import PREFIX, basename, installed, parent, shown
from rocmpack.tree.patterns import matches_any

_WIDTH = 110
_MOST_NAMES = 6

# A few files that one did not ask to lose are named. Many that one did are counted.
_NAMED = {
    links.DANGLES: "dangling upstream",
    classify.FOLLOWS_LIBRARY: "with their libraries",
    host.SHADOWS: "so as not to shadow the system's",
    "host-owned": "from a place that belongs to the host",
    prefix.OWN_PREFIX: "outside the recipe's prefix",
    unpack.OUTSIDE_PREFIX: "outside AMD's prefix but in the way of it",
}
_COUNTED = {slim.OTHER_GPU: "for other GPUs", slim.NOT_KEPT: "not needed by what is kept"}


def notes_of(plan: Plan) -> Iterator[str]:
    yield from _left_out(plan)
    # One who splits a package off expects it to be optional.
    for sibling in plan.runtime.requires:
        cause = plan.runtime.causes[sibling]
        yield f"{plan.runtime.name} requires {sibling}, which has {shown(cause.needed)}"
    changes = {
        "kept off the loader's path, so as not to shadow the system's": _hidden_libraries(plan),
        "added by a recipe, and left out by a rule": _dropped_additions(plan),
        "headers of other projects, which can hide a project's own": _bundled_headers(plan),
        "linked where the loader looks for them": _by_rule(plan, host.REACH_LINK),
        "edited, where they hold the text": _edited(plan),
        "paths of AMD's build machine rewritten": plan.edits.mended,
        "executable stack cleared": plan.edits.paths_of(ClearStackFlag),
        "interpreter replaced with the distro's": plan.edits.paths_of(SetInterpreter),
        "code for other GPUs is pruned from": plan.edits.pruned,
        "left whole, since its GPU code is in an unknown form": plan.edits.left_whole,
        "licence not recognised; read it, and set licences in the recipe": _unknown_licences(plan),
    }
    for what, paths in changes.items():
        if paths:
            yield _naming(what, paths)


def _left_out(plan: Plan) -> Iterator[str]:
    by_rule: dict[str, list[Entry]] = defaultdict(list)
    for placement in plan.dropped:
        if placement.archive and placement.entry.kind != "dir":
            by_rule[placement.rule].append(placement.entry)
    for rule, entries in sorted(by_rule.items()):
        if rule in _NAMED:
            yield _naming(f"left out, {_NAMED[rule]}", (entry.path for entry in entries))
        elif rule in _COUNTED:
            yield f"left out, {_COUNTED[rule]}: {_amount(entries)}"
        elif rule.startswith(RECIPE_RULE):
            yield f"left out, by the {rule}: {_amount(entries)}"


def _hidden_libraries(plan: Plan) -> list[str]:
    names = plan.uses.library_names
    private = [path for path in names if parent(path) not in plan.loader_directories]
    return [path for path in private if shadows_system(basename(path))]


def _dropped_additions(plan: Plan) -> set[str]:
    files = {file.path for file in in_force(plan.recipe.file, plan.release)}
    linked = {link.path for link in in_force(plan.recipe.link, plan.release)}
    return set(map(installed, files | linked)) - plan.placements.keys()


def _bundled_headers(plan: Plan) -> list[str]:
    """They come first in every build that has ROCm's include directory."""
    bundled = []
    packaged = {library_stem(basename(path)) for path in plan.uses.library_names}
    root = plan.tree.route(f"{PREFIX}/include").end
    for name in plan.tree.names_in(root):
        path = f"{root}/{name}"
        as_library = f"lib{name.partition('.')[0]}.so"
        is_own = is_rocms_own(as_library) or matches_any(name, libraries().other_headers)
        is_directory = plan.tree.entries[path].kind == "dir"
        is_foreign = is_directory and library_stem(as_library) not in packaged
        if not is_own and (is_foreign or shadows_system(as_library)):
            bundled.append(path)
    return bundled


def _by_rule(plan: Plan, rule: str) -> list[str]:
    return [path for path in plan.uses.library_names if plan.placements[path].rule == rule]


def _edited(plan: Plan) -> set[str]:
    made = plan.edits.in_order[: len(plan.edits.asked)]
    return {path for edit in made for path in edit.paths}


def _unknown_licences(plan: Plan) -> set[str]:
    unnamed = [package for package in plan.packages.values() if spdx.UNKNOWN in package.licences]
    texts = [plan.placements[path] for package in unnamed for path in package.licence_texts]
    return {text.copy_of for text in texts if text.entry.licence == spdx.UNKNOWN}


def _amount(entries: list[Entry]) -> str:
    size = sum(entry.size for entry in entries)
    return f"{counted(len(entries), 'file')}, {human_size(size)}"


def _naming(what: str, paths: Iterable[str]) -> str:
    """As many of the paths as fit on a line, and how many follow."""
    names = _once_each(paths)
    for limit in range(_MOST_NAMES, 0, -1):
        note = f"{what}: {some(names, limit)}"
        if len(note) <= _WIDTH:
            break
    return note


def _once_each(paths: Iterable[str]) -> list[str]:
    """A library with several names is named once, as `lib/libfoo.so*`."""
    groups = defaultdict(list)
    for path in sorted(paths):
        stem = library_stem(basename(path))
        glob = f"{parent(path)}/{stem}.so*" if stem else path
        groups[glob].append(path)
    names = []
    for glob, group in groups.items():
        name = glob if len(group) > 1 else group[0]
        names.append(shown(name))
    return names
