"""render, diff and export."""

import sys
from pathlib import Path

import click

from rocmpack.cli import account, console, options
from rocmpack.commands import diff as diffing
from rocmpack.commands import export as exporting
from rocmpack.commands import render as rendering
from rocmpack.lint import output
from rocmpack.messages import RocmpackError
from rocmpack.recipe.schema import PackageFormat
from rocmpack.repo.history import plan_at
from rocmpack.report import summary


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
        exported = exporting.export(workspace, workspace.plan(name), form, directory)

    # Standard output holds only the commands, so that a shell can read it.
    click.echo(output.as_text(exported.findings, console.paint), nl=False, err=True)
    if exported.changed:
        console.note(f"wrote {', '.join(exported.changed)} in {directory}")
    if exported.removed:
        console.note(f"removed {', '.join(exported.removed)}")
    if not exported.changed and not exported.removed:
        console.note(f"{directory} has {exported.version} already")
    console.answer(exporting.commit_commands(exported, directory))
    sys.exit(console.status_of(exported.findings))


@options.command("rocmpack diff", "rocmpack diff --format markdown | git commit -aF -")
@click.argument("reference", metavar="[GIT-REF]", default="HEAD")
@options.recipes
@options.form("text", "markdown", "json")
def diff(reference: str, name: str | None, every: bool, form: str) -> None:
    """Summarise what changed since a commit, by default HEAD.

    Losses come first. Long lists are shortened, unless --verbose is given.
    """
    workspace = options.workspace()
    changes = []
    findings = []
    for chosen in workspace.selected(name, every):
        if before := plan_at(workspace.root, chosen, reference):
            its_changes, its_findings = diffing.diff(before, options.plan(chosen))
            changes.append(its_changes)
            findings += its_findings
        elif every:
            console.warn(f"{chosen} is not compared: {reference} does not have it with a lock")
        else:
            hint = "name a commit that has both, or commit them first"
            raise RocmpackError(f"{reference} has no recipes/{chosen}.toml with a lock", hint)

    if form == "json":
        console.answer_each(changes, every)
    else:
        write = summary.as_text if form == "text" else summary.as_markdown
        texts = [write(change, console.is_set("verbose"), is_named=every) for change in changes]
        click.echo("\n".join(texts), nl=False)
    click.echo(output.as_text(findings, console.paint), nl=False, err=form != "text")
    sys.exit(1 if findings else 0)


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
    if next_release and pkgrel:
        message = "--next-release and --pkgrel both set pkgrel"
        raise RocmpackError(message, "leave out one of them")
    if reason is not None and not next_release and not pkgrel:
        message = "-m gives the reason for a new pkgrel, and none is asked for"
        raise RocmpackError(message, "add --next-release or --pkgrel N")

    workspace = options.workspace()
    with workspace.writing():
        results = [
            rendering.render(workspace, chosen, next_release, pkgrel, reason or "")
            for chosen in workspace.selected(name, every)
        ]
    account.finish(results)
