"""init."""

from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.commands.init import add_missing, add_recipe, ci_files, installed_from, recipe_text
from rocmpack.commands.lint import load_pkgbuild
from rocmpack.messages import RocmpackError, printable
from rocmpack.needs.application import Application, read_application
from rocmpack.recipe.parse import BUILT_INS, shipped_names
from rocmpack.repo.workspace import BUILT_IN, Workspace
from rocmpack.takeover.adopt import Adopted, adopt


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
    "--from", "pkgbuild", type=options.EXISTING_FILE, help="Start from a hand-written PKGBUILD."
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
        _add_files(workspace, ci_files(), [])
        return

    adopted = _adopt(pkgbuild) if pkgbuild else None
    applications = [read_application(path) for path in paths]
    text = _recipe_text(name, source, like, adopted, applications, gfx)
    with workspace.writing():
        recipe = add_recipe(workspace, text)
        _add_files(workspace, ci_files() if ci else {}, [recipe])
    if adopted and adopted.left_behind:
        console.answer(["Not carried over:"])
        console.answer(f"  {printable(line)}" for line in adopted.left_behind)
    choice = f" --recipe {Path(recipe).stem}" if len(workspace.names()) > 1 else ""
    console.say([f"Next: rocmpack bump {_release_to_pin(adopted, applications)}{choice}"])


def _adopt(pkgbuild: Path) -> Adopted:
    return adopt(load_pkgbuild(pkgbuild), str(pkgbuild))


def _recipe_text(
    name: str | None,
    source: str | None,
    like: str | None,
    adopted: Adopted | None,
    applications: list[Application],
    gfx: tuple[str, ...],
) -> str:
    if adopted:
        return recipe_text(name or adopted.name or BUILT_IN, adopted.settings, applications, gfx)
    if like is not None:
        like = like.strip().lower().removesuffix(".toml")
        return recipe_text(name or like, {}, applications, gfx, like)
    return recipe_text(name or BUILT_IN, {}, applications, gfx, BUILT_INS[source or "rpm"])


def _add_files(workspace: Workspace, files: dict[str, str], written: list[str]) -> None:
    """Write the set-up for CI, and tell of it and of what is `written` already."""
    console.say(f"Wrote {path}" for path in [*written, *add_missing(workspace, files)])
    for path, text in files.items():
        file = workspace.root / path
        if not file.is_file() or file.read_bytes() != text.encode():
            console.note(f"{path} exists, and is left as it is. Add this to it:\n{text.rstrip()}")
    if files and not any(installed_from()):
        console.note(
            "set the repository variable ROCMPACK_SOURCE to git+URL@COMMIT, "
            "so that the workflows find rocmpack"
        )


def _release_to_pin(adopted: Adopted | None, applications: list[Application]) -> str:
    if adopted and adopted.release:
        return adopted.release.directory
    majors = {application.major for application in applications if application.major}
    if len(majors) == 1:  # the latest release may have other sonames
        return f"{majors.pop()}.N"
    return "RELEASE" if applications else "latest"
