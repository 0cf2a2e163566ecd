"""The role of each file: the recipe's rules first, then the defaults."""

from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.uses import TO_LOAD
from rocmpack.recipe.schema import in_force
from rocmpack.system.rocm import default_rules, layout
from rocmpack.tree.entry import Entry, is_library
from rocmpack.tree.paths import PREFIX, installed, within

RECIPE_FILE = "recipe file"
RECIPE_LINK = "recipe link"
REPLACED = "replaced"
FOLLOWS_TARGET = "follows-target"
NEEDED_BY_RUNTIME = "needed-by-runtime"


def classify(draft: Draft) -> None:
    """Give each file and link its role, and each directory that is empty upstream."""
    filled = set(draft.children)
    patterns, defaults = default_rules()
    for path, placement in list(draft.placements.items()):
        entry = placement.entry
        decision = draft.recipe_rule(path) if draft.recipe.rule else None
        if entry.kind == "dir":
            if path in filled or not placement.archive:
                continue
            if decision or within(path, PREFIX):
                draft.empty.add(path)
        index = patterns.first(path)
        default = None if index is None else defaults[index]
        if decision:
            draft.decide(path, *decision)
        elif entry.elf and is_library(entry) and not (default and default.whole):
            draft.decide(path, "runtime", "library")
        elif default and (default.whole or entry.kind != "link"):
            draft.decide(path, default.role, default.name)


def add_recipe_entries(draft: Draft) -> None:
    """The recipe's own files and links replace whatever upstream has there."""
    for file in in_force(draft.recipe.file, draft.release):
        path = installed(file.path)
        draft.drop(draft.under(path), REPLACED)
        mode = 0o755 if file.executable else 0o644
        text = file.content.decode(errors="surrogateescape")
        entry = Entry(path, "file", mode, len(file.content), text=text)
        draft.add(Placement(entry, rule=RECIPE_FILE, content=file.content, local=file.source))
    for link in in_force(draft.recipe.link, draft.release):
        path = installed(link.path)
        draft.drop(draft.under(path), REPLACED)
        draft.add(Placement(Entry(path, "link", 0o777, target=link.target), rule=RECIPE_LINK))


def is_extra(placement: Placement) -> bool:
    """Whether it is in devel as one of AMD's tests, samples or tools."""
    if placement.role != "devel":
        return False
    return any(rule.whole and rule.name == placement.rule for rule in layout().rules)


def take_back_needed(draft: Draft) -> None:
    """An extra is runtime after all if runtime needs it, or the recipe names it."""
    needed = []
    for wanted in filter(None, (draft.recipe.expect, draft.recipe.keep)):
        needed += draft.uses.libraries(wanted.libraries)
        for pattern in wanted.paths:
            needed += draft.uses.matching(pattern)
    for entry in draft.active():
        placement = draft.placements[entry.path]
        # Any other link follows its target instead.
        if placement.role == "runtime" and (entry.kind == "file" or placement.is_by_recipe):
            needed += draft.uses.paths(entry, *TO_LOAD, "opened")
    for path in needed:  # it grows as extras come back
        if is_extra(draft.placements[path]):
            draft.decide(path, "runtime", NEEDED_BY_RUNTIME)
            needed += draft.uses.paths(draft.entries[path], *TO_LOAD, "opened")


def remove_emptied_directories(draft: Draft) -> None:
    directories = [path for path, entry in draft.entries.items() if entry.kind == "dir"]
    for path in sorted(directories, reverse=True):  # each before the one that holds it
        if not draft.children.get(path) and path not in draft.empty and path != PREFIX:
            draft.forget(path)
