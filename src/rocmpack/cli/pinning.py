"""bump, render and outdated."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rocmpack.cli import console, options
from rocmpack.model.errors import RocmpackError
from rocmpack.model.wording import counted, human_size, printable, some

if TYPE_CHECKING:
    from rocmpack.jobs.bump import Bumped, Request
    from rocmpack.jobs.outdated import Outlook
    from rocmpack.jobs.workspace import Workspace
    from rocmpack.model.lock.pins import Lock
    from rocmpack.model.recipe.schema import Recipe


@options.command("rocmpack bump latest", "rocmpack bump 6.1 --dry-run")
@click.argument("release")
@options.recipes
@click.option("--dry-run", is_flag=True, help="Print the files to be pinned, and write nothing.")
@click.option("--allow-downgrade", is_flag=True, help="Accept a release older than the pinned one.")
@click.option(
    "--accept-republished",
    is_flag=True,
    help="Accept new hashes for the pinned release; raises pkgrel.",
)
@options.form("text", "json")
@options.key
@options.network
def bump(
    release: str,
    name: str | None,
    every: bool,
    dry_run: bool,
    allow_downgrade: bool,
    accept_republished: bool,
    form: str,
) -> None:
    """Pin a release, and write its PKGBUILD and spec.

    RELEASE is a number such as 10.1 or 6.3.3, or latest. Without a recipe, the built-in one is
    copied and used.
    """
    from rocmpack.cli.progress import gathering
    from rocmpack.jobs import bump as job

    workspace = options.workspace()
    key = console.setting("key")
    key_file = Path(key) if key else None

    with nullcontext() if dry_run else workspace.writing():
        requests = [
            job.Request(recipe, release, text, key_file, allow_downgrade, accept_republished)
            for recipe, text in _recipes_to_bump(workspace, name, every)
        ]
        if dry_run:
            _preview(workspace, requests, every, form)
            return
        with gathering() as gatherer:
            results = [job.bump(workspace, request, gatherer) for request in requests]

    findings = [finding for bumped in results for finding in bumped.findings]
    if form == "json":
        _answer_each([_data_of(bumped) for bumped in results], every)
        sys.exit(console.status_of(findings))
    for bumped in results:
        console.say(account_of(bumped))
    console.finish(findings)


def _recipes_to_bump(
    workspace: "Workspace", name: str | None, every: bool
) -> list[tuple["Recipe", str]]:
    """Each recipe, with its text if it is not on disk yet."""
    from rocmpack.jobs.workspace import BUILT_IN
    from rocmpack.model.recipe.parse import parse_recipe
    from rocmpack.model.recipe.shipped import built_in_text

    if not workspace.names() and name in (None, BUILT_IN):
        text = built_in_text()
        return [(parse_recipe(text.encode(), "the built-in recipe"), text)]
    names = workspace.selected(name, every)
    return [(workspace.recipe(chosen, newest_base=True), "") for chosen in names]


def _preview(workspace: "Workspace", requests: Sequence["Request"], every: bool, form: str) -> None:
    from rocmpack.cli.progress import asking
    from rocmpack.jobs.bump import select

    with asking() as gatherer:
        selections = {
            request.recipe.name: select(request, workspace.pins(request.recipe.name), gatherer)
            for request in requests
        }
    previews = []
    for name, selection in selections.items():
        sizes = {offer.filename: offer.size for offer in selection.offers}
        total = sum(sizes.values())
        previews.append(
            {
                "recipe": name,
                "release": str(selection.release),
                "format": selection.source.format,
                "archives": [{"filename": file, "size": size} for file, size in sizes.items()],
                "size": total,
            }
        )
        if form == "text":
            console.answer(sizes)
            archives = counted(len(sizes), selection.source.format)
            console.note(f"{archives}, {human_size(total)} to download for {name}")
    if form == "json":
        _answer_each(previews, every)


def account_of(bumped: "Bumped") -> Iterator[str]:
    from rocmpack.cli import account
    from rocmpack.report import summary

    yield from account.as_text(bumped.plan, bumped.written, bumped.notes)
    if bumped.changes:
        yield summary.as_text(bumped.changes, console.is_set("verbose"))


def _data_of(bumped: "Bumped") -> dict[str, object]:
    from rocmpack.cli import account

    data = account.as_data(bumped.plan, bumped.written, bumped.notes, bumped.findings)
    return data | {
        "previous": bumped.previous.release if bumped.previous else None,
        "republished": bumped.republished,
        "changes": bumped.changes,
    }


def _answer_each(results: Sequence[object], every: bool) -> None:
    """With --all the answer is a list, however many recipes there are."""
    console.answer_json(results if every else results[0])


@options.command("rocmpack render", "rocmpack render --next-release -m 'Depend on libdrm'")
@options.recipes
@click.option("--next-release", is_flag=True, help="Raise pkgrel by one.")
@click.option(
    "--pkgrel",
    type=click.IntRange(1, 99_999),
    metavar="N",
    help="Set pkgrel, to follow on from a package that is published already.",
)
@click.option("-m", "--message", "reason", metavar="REASON", help="Why, for the spec's changelog.")
def render(
    name: str | None, every: bool, next_release: bool, pkgrel: int | None, reason: str | None
) -> None:
    """Generate out/ again from the recipe and the lock, offline."""
    from rocmpack.cli import account
    from rocmpack.jobs.workspace import plan_of
    from rocmpack.lint.runner import lint_checkout

    is_new_version = next_release or pkgrel is not None
    if next_release and pkgrel:
        message = "--next-release and --pkgrel both set pkgrel"
        raise RocmpackError(message, "leave out one of them")
    if reason is not None and not is_new_version:
        message = "-m gives the reason for a new pkgrel, and none is asked for"
        raise RocmpackError(message, "add --next-release or --pkgrel N")

    workspace = options.workspace()
    lines: list[str] = []
    findings = []
    with workspace.writing():
        for chosen in workspace.selected(name, every):
            recipe = workspace.recipe(chosen)
            lock = workspace.required_lock(chosen)
            if is_new_version:
                lock = _with_pkgrel(lock, pkgrel, reason or "")
            plan = plan_of(recipe, lock)
            saved = workspace.save(plan, lock_too=is_new_version)
            lines += account.as_text(plan, saved.changed, saved.notes)
            findings += lint_checkout(saved.checkout, plan)
    console.say(lines)
    console.finish(findings)


def _with_pkgrel(lock: "Lock", pkgrel: int | None, reason: str) -> "Lock":
    from rocmpack.jobs.journal import report

    reason = printable(" ".join(reason.split()))
    if pkgrel is None:
        return lock.with_next_pkgrel(reason)
    if pkgrel < lock.pins.pkgrel:
        report(
            f"pkgrel falls from {lock.pins.pkgrel} to {pkgrel}, "
            "so whoever has the higher one gets no upgrade"
        )
    return lock.with_pkgrel(pkgrel, reason)


@options.command("rocmpack outdated", "rocmpack outdated --all --format json")
@options.recipes
@options.form("text", "json")
@options.network
def outdated(name: str | None, every: bool, form: str) -> None:
    """List the releases that are newer than the pinned one. Exits 1 if there is any."""
    from msgspec import structs

    from rocmpack.cli.progress import asking
    from rocmpack.jobs.outdated import outlook_of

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
        _answer_each(answers, every)
    sys.exit(1 if any(outlook.newer for outlook in outlooks) else 0)


def _list_newer(outlook: "Outlook", with_name: bool) -> None:
    start = f"{outlook.recipe} " if with_name else ""
    console.answer(start + release for release in outlook.newer)
    news = f"{outlook.newer[-1]} is out" if outlook.newer else "nothing is newer"
    console.note(f"{outlook.recipe} is at {outlook.pinned}, and {news}")


def _warnings_of(recipe: "Recipe", outlook: "Outlook") -> Iterator[tuple[str, str]]:
    from rocmpack.model.recipe.moved import ended_source

    if ended := ended_source(recipe):
        yield ended.message, ended.hint
    if outlook.republished:
        message = f"AMD has republished files of {outlook.pinned}: {some(outlook.republished)}"
        yield message, f"run rocmpack bump {outlook.pinned} to see what changed in them"


COMMANDS = [bump, render, outdated]
