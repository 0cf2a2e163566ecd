"""render, diff, export and fetch."""

import sys
from pathlib import Path

import click

from rocmpack.cli import account, console, options
from rocmpack.commands import diff as diffing
from rocmpack.commands import render as rendering
from rocmpack.lint import output
from rocmpack.messages import RocmpackError, counted, printable
from rocmpack.recipe.schema import PackageFormat
from rocmpack.report import summary


@options.command("rocmpack export ../aur | sh -e", "rocmpack export ../copr --format rpm")
@click.argument("directory", metavar="DIR", type=options.DIRECTORY)
@options.recipe
@options.form("arch", "rpm", text="For a clone from the AUR, or for dist-git or COPR.")
@click.option("-m", "--message", "reason", metavar="REASON", help="Why, for the commit's message.")
def export(directory: Path, name: str | None, form: PackageFormat, reason: str | None) -> None:
    """Write the files to publish into a clone, and print the commands that commit them.

    It refuses an error finding, a change under a version that the clone's last commit has, and an
    out/ that is not up to date. With several builds, each has its clone in DIR/PKGBASE. Nothing
    is pushed.
    """
    from rocmpack.commands.export import export

    workspace = options.workspace()
    with workspace.writing():
        exported = export(workspace, workspace.plan(name), form, directory, _one_line(reason))

    # Standard output holds only the commands, so that a shell can read it.
    if exported.changes and exported.changes.packages_changed and not console.is_set("quiet"):
        click.echo(summary.as_text(exported.changes, console.is_set("verbose")), nl=False, err=True)
    click.echo(output.as_text(exported.findings, console.paint), nl=False, err=True)
    for clone in exported.clones:
        if clone.changed:
            console.note(f"wrote {', '.join(clone.changed)} in {clone.directory}")
        if clone.removed:
            console.note(f"removed {', '.join(clone.removed)}")
        if not clone.changed and not clone.removed:
            console.note(f"{clone.directory} has {clone.version} already")
        console.answer(clone.commands)


def _one_line(reason: str | None) -> str:
    return printable(" ".join((reason or "").split()))


@options.command(
    "rocmpack diff",
    "rocmpack diff ../aur",
    "rocmpack diff --format markdown | git commit -aF -",
)
@click.argument("reference", metavar="[GIT-REF|CLONE|SRCINFO]", default="HEAD")
@options.recipes
@options.form("text", "markdown", "json")
def diff(reference: str, name: str | None, every: bool, form: str) -> None:
    """Summarise what changed since a commit, by default HEAD, or since a clone's last one.

    The .SRCINFO of a hand-written package serves too. Losses come first. Long lists are
    shortened, unless --verbose is given.
    """
    workspace = options.workspace()
    changes = []
    findings = []
    for chosen in workspace.selected(name, every):
        if workspace.pins(chosen) or not every:
            comparison = diffing.diff(workspace, options.plan(chosen), reference)
        else:
            comparison = None
        if comparison:
            changes.append(comparison.changes)
            findings += comparison.findings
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
    sys.exit(console.status_of(findings))


@options.command("rocmpack render", "rocmpack render --next-release -m 'Depend on libdrm'")
@options.recipes
@click.option("--next-release", is_flag=True, help="Raise the pkgrel of what has changed.")
@click.option(
    "--pkgrel",
    type=click.IntRange(1, 99_999),
    metavar="N",
    help="Set pkgrel, to follow on from a package that is published already.",
)
@click.option("-m", "--message", "reason", metavar="REASON", help="Why, for the spec's changelog.")
@options.cache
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
    results = []
    with workspace.writing():
        for chosen in workspace.selected(name, every):
            plan = rendering.with_edits_tried(workspace.plan(chosen), options.cache_directory)
            results.append(
                rendering.render(workspace, plan, next_release, pkgrel, _one_line(reason))
            )
    account.finish(results)


@options.command("rocmpack fetch --all", "rocmpack fetch --into ~/rpmbuild/SOURCES")
@click.option("--into", type=options.DIRECTORY, help="Where to put them. By default, out/PKGBASE.")
@options.recipes
@options.network
def fetch(into: Path | None, name: str | None, every: bool) -> None:
    """Put the pinned archives where makepkg or rpmbuild will find them, linked from the cache."""
    from rocmpack.cli.progress import cached_archives
    from rocmpack.commands.fetch import fetch, refuse_shared_names

    workspace = options.workspace()
    plans = [options.plan(chosen) for chosen in workspace.selected(name, every)]
    if into:
        refuse_shared_names(workspace, plans, into)
    fetched = [(plan, cached_archives(plan, plan.sources)) for plan in plans]
    lines = []
    for plan, cached in fetched:
        for directory, count in fetch(workspace, plan, cached, into).items():
            lines.append(f"Linked {counted(count, plan.lock.pins.noun)} into {directory}")
    console.say(lines)
