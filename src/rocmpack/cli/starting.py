"""The arguments and the output of `init`."""

from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.commands import init as steps
from rocmpack.messages import RocmpackError, printable
from rocmpack.recipe.parse import shipped_names
from rocmpack.repo.history import installed_from
from rocmpack.repo.workspace import Workspace


def _shipped_names(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in shipped_names() if name.startswith(start)]


@options.command(
    "rocmpack init my-rocm-bin --source tarball --ci",
    "rocmpack init my-rocm-bin --like rocm-split-bin",
    "rocmpack init --from PKGBUILD",
    "rocmpack init tf-bin --for tensorflow_rocm-*.whl --gfx gfx90a",
)
@click.argument("name", required=False)
@click.option(
    "--source",
    type=click.Choice(["rpm", "deb", "tarball"], case_sensitive=False),
    help="Start from the built-in recipe for this format of AMD's. By default, rpm.",
)
@click.option(
    "--like",
    metavar="RECIPE",
    shell_complete=_shipped_names,
    help="Start from a recipe that ships with rocmpack, such as rocm-split-bin or opencl-amd.",
)
@click.option(
    "--from",
    "pkgbuild",
    type=options.EXISTING,
    help="Take over a hand-written PKGBUILD, or an AUR clone that export wrote.",
)
@click.option(
    "--for",
    "paths",
    multiple=True,
    type=options.EXISTING,
    help="Keep only what this application needs.",
)
@options.gfx("Keep only this GPU's data.")
@click.option(
    "--ci", is_flag=True, help="Also set up lint for GitHub and pre-commit, and a bot that bumps."
)
def init(
    name: str | None,
    source: str | None,
    like: str | None,
    pkgbuild: Path | None,
    paths: tuple[Path, ...],
    gfx: tuple[str, ...],
    ci: bool,
) -> None:
    """Write a recipe to start from. No existing file is replaced."""
    starts = [start for start in (source, like, pkgbuild) if start is not None]
    if len(starts) > 1:
        message = "--source, --like and --from each name what to start from"
        raise RocmpackError(message, "give one of them")
    workspace = options.workspace()
    if ci and workspace.names() and not any([name, starts, paths, gfx]):
        _add_files(workspace, steps.ci_files(), [])
        return

    draft = steps.start(name, source, like, pkgbuild)
    if paths:
        steps.keep_needs_of(draft, paths)
    if gfx:
        steps.keep_gpus(draft, gfx)
    with workspace.writing():
        written = steps.add_recipe(workspace, draft)
        files = steps.ci_files() if ci else {}
        _add_files(workspace, files, written)
    _say_what_is_next(workspace, draft)


def _say_what_is_next(workspace: Workspace, draft: steps.Draft) -> None:
    if draft.left_behind:
        console.answer(["Not carried over:"])
        console.answer(f"  {printable(line)}" for line in draft.left_behind)
    console.answer(map(printable, draft.advice))
    command = f"rocmpack bump {draft.release or 'latest'}"
    if len(workspace.names()) > 1:
        command += f" --recipe {draft.document['name']}"
    console.say([f"Next: {command}"])


def _add_files(workspace: Workspace, files: dict[str, str], written: list[str]) -> None:
    """Write the set-up for CI, and tell of it and of what is `written` already."""
    written += steps.add_missing(workspace, files)
    console.say(f"Wrote {path}" for path in written)
    for path, text in files.items():
        file = workspace.root / path
        if not file.is_file() or file.read_bytes() != text.encode():
            console.note(f"{path} exists, and is left as it is. Add this to it:\n{text.rstrip()}")
    if files and not any(installed_from()):
        console.note(
            "set the repository variable ROCMPACK_SOURCE to git+URL@COMMIT, "
            "so that the workflows find rocmpack"
        )
