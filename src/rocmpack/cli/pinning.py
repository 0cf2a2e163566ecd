"""bump and demo."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from rocmpack.cli import account, console, options
from rocmpack.cli.progress import asking, gathering
from rocmpack.commands import bump as job
from rocmpack.commands.bump import Request, choose
from rocmpack.messages import RocmpackError, counted, human_size
from rocmpack.recipe.parse import built_in_text, parse_recipe
from rocmpack.recipe.schema import Recipe
from rocmpack.repo.workspace import BUILT_IN, Workspace

SAMPLE = Path(__file__).with_name("sample")
_TOUR = """\
This was a real bump, on a small sample release that ships with rocmpack. \
None of it is AMD's. Look at:
  {root}/recipes/{name}.toml            the recipe, which is all that a maintainer writes
  {root}/recipes/{name}.lock/           the pins, and a list of each rpm's files
  {root}/out/{name}/PKGBUILD            builds with makepkg
  {root}/out/{name}/{name}.spec  builds with rpmbuild -bb --define "_sourcedir $PWD"
Then, in {root}, try: rocmpack lint, rocmpack why librocblas.so, rocmpack size --gfx gfx90a
"""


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
    workspace = options.workspace()
    key = console.setting("key")
    key_file = Path(key) if key else None

    with nullcontext() if dry_run else workspace.writing():
        requests = [
            Request(recipe, release, text, key_file, allow_downgrade, accept_republished)
            for recipe, text in _recipes_to_bump(workspace, name, every)
        ]
        if dry_run:
            _preview(workspace, requests, every, form)
            return
        with gathering() as gatherer:
            results = [job.bump(workspace, request, gatherer) for request in requests]

    if form == "text":
        account.finish(results)
    console.answer_each(list(map(account.as_data, results)), every)
    sys.exit(max(console.status_of(bumped.findings) for bumped in results))


def _recipes_to_bump(
    workspace: Workspace, name: str | None, every: bool
) -> list[tuple[Recipe, str]]:
    """Each recipe, with its text if it is not on disk yet."""
    if not workspace.names() and name in (None, BUILT_IN):
        text = built_in_text()
        return [(parse_recipe(text.encode(), "the built-in recipe"), text)]
    names = workspace.selected(name, every)
    return [(workspace.recipe(chosen, newest_base=True), "") for chosen in names]


def _preview(workspace: Workspace, requests: Sequence[Request], every: bool, form: str) -> None:
    previews = []
    for request in requests:
        name = request.recipe.name
        with asking() as gatherer:
            selection = choose(request, workspace.pins(name), gatherer)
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
            archives = counted(len(sizes), selection.noun)
            console.note(f"{archives}, {human_size(total)} to download for {name}")
    if form == "json":
        console.answer_each(previews, every)


@options.command("rocmpack demo demo")
@click.argument("directory", type=options.DIRECTORY)
@options.cache
def demo(directory: Path) -> None:
    """Run bump on a small sample release, with no network and no compiler."""
    workspace = Workspace(directory)
    text = (SAMPLE / "recipe.toml").read_text(encoding="utf-8")
    recipe = parse_recipe(text.encode(), "the sample recipe")
    if not workspace.names():
        request = Request(recipe, "6.1", text)
    elif workspace.names() == [recipe.name]:
        request = Request(workspace.recipe(recipe.name), "6.1")
    else:
        message = f"{directory} is a packaging repository already"
        raise RocmpackError(message, "give the demo a directory of its own")
    with workspace.writing(), gathering(mirror=str(SAMPLE)) as gatherer:
        bumped = job.bump(workspace, request, gatherer)
    account.finish([bumped], [_TOUR.format(root=directory, name=recipe.name)])
