"""outdated."""

import sys
from collections.abc import Iterator

from msgspec import structs

from rocmpack.cli import console, options
from rocmpack.cli.console import answer_each
from rocmpack.cli.progress import asking
from rocmpack.commands.outdated import Outlook, outlook_of
from rocmpack.messages import some
from rocmpack.recipe.moved import ended_source
from rocmpack.recipe.schema import Recipe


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
    for recipe, outlook in zip(recipes, outlooks, strict=True):
        if form == "text":
            _list_newer(outlook, with_name=every)
        warnings = dict(_warnings_of(recipe, outlook))
        for message, hint in warnings.items():
            console.warn(message, hint)
        answers.append(structs.asdict(outlook) | {"warnings": list(warnings)})
    if form == "json":
        answer_each(answers, every)
    sys.exit(1 if any(outlook.newer for outlook in outlooks) else 0)


def _list_newer(outlook: Outlook, with_name: bool) -> None:
    start = f"{outlook.recipe} " if with_name else ""
    console.answer(start + release for release in outlook.newer)
    news = f"{outlook.newer[-1]} is out" if outlook.newer else "nothing is newer"
    console.note(f"{outlook.recipe} is at {outlook.pinned}, and {news}")


def _warnings_of(recipe: Recipe, outlook: Outlook) -> Iterator[tuple[str, str]]:
    if ended := ended_source(recipe):
        yield ended.message, ended.hint
    if outlook.republished:
        message = f"AMD has republished files of {outlook.pinned}: {some(outlook.republished)}"
        yield message, f"run rocmpack bump {outlook.pinned} to see what changed in them"
