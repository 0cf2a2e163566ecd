"""The role of each file: the recipe's rules first, then the defaults."""

from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.uses import Reach
from rocmpack.recipe.schema import in_force
from rocmpack.system.rocm import default_rule, layout
from rocmpack.tree.entry import Entry, Role, is_library
from rocmpack.tree.paths import PREFIX, installed, within

RECIPE_FILE = "recipe file"
RECIPE_LINK = "recipe link"
REPLACED = "replaced"
FOLLOWS_TARGET = "follows-target"
NEEDED_BY_RUNTIME = "needed-by-runtime"


def classify(draft: Draft) -> set[str]:
    """Give every entry its role. Returns the directories that are empty upstream and stay."""
    directories = [entry for entry in draft.entries.values() if entry.kind == "dir"]
    empty = [entry for entry in directories if _is_empty_upstream(draft, entry.path)]
    files = [entry for entry in draft.entries.values() if entry.kind != "dir"]
    for entry in files + empty:
        if decision := draft.recipe_rule(entry.path) or _default_decision(entry):
            draft.decide(entry.path, *decision)
    staying = {entry.path for entry in empty} & draft.entries.keys()
    return {path for path in staying if within(path, PREFIX) or draft.recipe_rule(path)}


def _is_empty_upstream(draft: Draft, directory: str) -> bool:
    return not draft.holds_anything(directory) and bool(draft.placements[directory].archive)


def _default_decision(entry: Entry) -> tuple[Role, str] | None:
    default = default_rule(entry.path)
    if default and (default.whole or default.role == "drop"):
        return default.role, default.name
    if entry.elf and is_library(entry):
        return "runtime", "library"
    if default is None or entry.kind == "link":
        return None
    return default.role, default.name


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


def take_back_needed(reach: Reach) -> None:
    """An extra is runtime after all if runtime needs it, or the recipe names it."""
    draft = reach.draft
    active = [draft.placements[entry.path] for entry in draft.active()]
    # Any other link follows its target instead.
    leading = [found for found in active if found.entry.kind == "file" or found.is_by_recipe]
    pending = [found.entry.path for found in leading if found.role == "runtime"]

    def take_back(paths: list[str]) -> None:
        for path in paths:
            if is_extra(draft.placements[path]):
                draft.decide(path, "runtime", NEEDED_BY_RUNTIME)
                pending.append(path)

    take_back(_named_by_recipe(reach))
    while pending:
        take_back(reach.used_by(draft.entries[pending.pop()]))


def _named_by_recipe(reach: Reach) -> list[str]:
    recipe = reach.draft.recipe
    paths = []
    for wanted in filter(None, (recipe.expect, recipe.keep)):
        paths += reach.libraries(wanted.libraries)
        for pattern in wanted.paths:
            paths += reach.matching(pattern)
    return paths


def remove_emptied_directories(draft: Draft, empty: set[str]) -> None:
    directories = [path for path, entry in draft.entries.items() if entry.kind == "dir"]
    for path in sorted(directories, reverse=True):  # each before the one that holds it
        if not draft.holds_anything(path) and path not in empty and path != PREFIX:
            draft.forget(path)
