"""outdated."""

import sys

from msgspec import structs

from rocmpack.cli import console, options
from rocmpack.cli.progress import asking
from rocmpack.commands.outdated import Outlook, outlook_of


@options.command("rocmpack outdated", "rocmpack outdated --all --format json")
@options.recipes
@options.form("text", "json")
@options.network
def outdated(name: str | None, every: bool, form: str) -> None:
    """List the releases that are newer than the pinned one. Exits 1 if there is any."""
    workspace = options.workspace()
    names = workspace.selected(name, every)
    recipes = [workspace.recipe(chosen, newest_base=True) for chosen in names]
    with asking() as gatherer:
        outlooks = [
            outlook_of(recipe, workspace.required_lock(recipe.name).pins, gatherer)
            for recipe in recipes
        ]
    answers = []
    for outlook in outlooks:
        if form == "text":
            _list_newer(outlook, with_name=every)
        for message, hint in outlook.warnings.items():
            console.warn(message, hint)
        answers.append(structs.asdict(outlook) | {"warnings": list(outlook.warnings)})
    if form == "json":
        console.answer_each(answers, every)
    sys.exit(1 if any(outlook.newer for outlook in outlooks) else 0)


def _list_newer(outlook: Outlook, with_name: bool) -> None:
    start = f"{outlook.recipe} " if with_name else ""
    console.answer(start + release for release in outlook.newer)
    news = f"{outlook.newer[-1]} is out" if outlook.newer else "nothing is newer"
    within = f" within {outlook.held_to}" if outlook.held_to else ""
    console.note(f"{outlook.recipe} is at {outlook.pinned}, and {news}{within}")
