"""render, diff and export."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from rocmpack.cli import account, console, options
from rocmpack.commands import export as job
from rocmpack.lint import output
from rocmpack.lint.runner import lint_checkout, lint_history
from rocmpack.lock.pins import Lock
from rocmpack.messages import RocmpackError, printable
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat
from rocmpack.repo.history import committed_plan, plan_at
from rocmpack.repo.journal import report
from rocmpack.repo.workspace import plan_of
from rocmpack.report import summary
from rocmpack.report.diff import compare


@options.command("rocmpack export ../aur/my-rocm-bin", "rocmpack export ../copr --format rpm")
@click.argument("directory", metavar="DIR", type=options.DIRECTORY)
@options.recipe
@options.form("arch", "rpm", text="For a clone from the AUR, or for dist-git or COPR.")
def export(directory: Path, name: str | None, form: PackageFormat) -> None:
    """Write the files to publish into a clone, and print the commands that commit them.

    Files that an earlier export wrote and that are no longer needed are removed. Nothing else is
    touched, and nothing is pushed.
    """
    workspace = options.workspace()
    with workspace.writing():
        exported = job.export(workspace, workspace.plan(name), form, directory)

    # Standard output holds only the commands, so that a shell can read it.
    click.echo(output.as_text(exported.findings, console.paint), nl=False, err=True)
    if exported.changed:
        console.note(f"wrote {', '.join(exported.changed)} in {directory}")
    if exported.removed:
        console.note(f"removed {', '.join(exported.removed)}")
    if not exported.changed and not exported.removed:
        console.note(f"{directory} has {exported.version} already")
    console.answer(job.commit_commands(exported, directory))
    sys.exit(console.status_of(exported.findings))


@options.command("rocmpack diff", "rocmpack diff --format markdown | git commit -aF -")
@click.argument("reference", metavar="[GIT-REF]", default="HEAD")
@options.recipes
@options.form("text", "markdown", "json")
def diff(reference: str, name: str | None, every: bool, form: str) -> None:
    """Summarise what changed since a commit, by default HEAD.

    Losses come first. Long lists are shortened, unless --verbose is given.
    """
    pairs = list(_plans_since(reference, name, every))
    changes = [compare(before, after) for before, after in pairs]
    if form == "json":
        console.answer_json(changes if every else changes[0])
    else:
        write = summary.as_text if form == "text" else summary.as_markdown
        texts = [write(change, console.is_set("verbose"), is_named=every) for change in changes]
        click.echo("\n".join(texts), nl=False)

    findings = []
    for before, after in pairs:
        findings += lint_history(before, after)
    click.echo(output.as_text(findings, console.paint), nl=False, err=form != "text")
    sys.exit(1 if findings else 0)


def _plans_since(reference: str, name: str | None, every: bool) -> Iterator[tuple[Plan, Plan]]:
    """Each selected recipe's plan in a commit, and now."""
    workspace = options.workspace()
    for selected in workspace.selected(name, every):
        if not every:
            after = options.plan(selected)
            yield committed_plan(workspace.root, selected, reference), after
        elif before := plan_at(workspace.root, selected, reference):
            yield before, options.plan(selected)
        else:
            console.warn(f"{selected} is not compared: {reference} does not have it with a lock")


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


def _with_pkgrel(lock: Lock, pkgrel: int | None, reason: str) -> Lock:
    reason = printable(" ".join(reason.split()))
    if pkgrel is None:
        return lock.with_next_pkgrel(reason)
    if pkgrel < lock.pins.pkgrel:
        report(
            f"pkgrel falls from {lock.pins.pkgrel} to {pkgrel}, "
            "so whoever has the higher one gets no upgrade"
        )
    return lock.with_pkgrel(pkgrel, reason)
