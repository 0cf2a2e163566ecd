"""The options that commands share, and what they select."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rocmpack.cli import console
from rocmpack.messages import RocmpackError

if TYPE_CHECKING:
    from rocmpack.plan.planner import Plan
    from rocmpack.repo.workspace import Workspace

F = TypeVar("F", bound=Callable[..., Any])


class _Destination(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # as an unset variable gives; Path would take it for "."
            raise RocmpackError("the destination's name is empty", "name one, or write . for here")
        return super().convert(value, param, ctx)


EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DESTINATION = _Destination(path_type=Path)
DIRECTORY = _Destination(file_okay=False, path_type=Path)


def _remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value:
        context.meta[str(parameter.name)] = value


def _flag(*names: str, text: str) -> Callable[[F], F]:
    """A flag that may stand before or after the command's name."""
    return click.option(*names, is_flag=True, help=text, expose_value=False, callback=_remember)


def _setting(name: str, metavar: str, text: str) -> Callable[[F], F]:
    """An option that may stand before or after the command's name, or in a variable."""
    return click.option(
        f"--{name}",
        metavar=metavar,
        help=f"{text} [env: ROCMPACK_{name.upper()}]",
        expose_value=False,
        callback=_remember,
    )


def verbosity(function: F) -> F:
    function = _flag("-v", "--verbose", text="Say more, such as each request.")(function)
    return _flag("-q", "--quiet", text="Print only results, findings and errors.")(function)


def cache(function: F) -> F:
    return _setting("cache", "DIR", "The cache directory.")(function)


def network(function: F) -> F:
    timeout = _setting("timeout", "SECONDS", "How long to wait for data, 20 by default.")
    mirror = _setting("mirror", "URL|DIR", "Download from here instead of AMD's host.")
    return mirror(timeout(cache(function)))


def key(function: F) -> F:
    return _setting("key", "FILE", "Trust this key instead of AMD's.")(function)


def command(*examples: str) -> Callable[[Callable[..., None]], click.Command]:
    """A command with the options that all have, and examples at the end of its help."""
    lines = "\n".join(examples).split("\n")
    epilog = "\n  ".join(["\b\nExample:", *lines])
    return lambda function: verbosity(click.command(epilog=epilog)(function))


def recipe(function: F) -> F:
    return click.option(
        "--recipe",
        "name",
        metavar="NAME",
        shell_complete=_recipe_names,
        help="Which recipe, if there are several.",
    )(function)


def recipes(function: F) -> F:
    """--recipe or --all, as the `name` and `every` that `Workspace.selected` takes."""
    every = click.option("--all", "every", is_flag=True, help="Do this for every recipe.")
    return recipe(every(function))


def _recipe_names(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in workspace().names() if name.startswith(start)]


def form(*choices: str, text: str = "The output's form.") -> Callable[[F], F]:
    return click.option(
        "--format",
        "form",
        type=click.Choice(choices, case_sensitive=False),
        default=choices[0],
        show_default=True,
        help=text,
    )


def gfx(text: str, features: bool = False) -> Callable[[F], F]:
    """GPUs by target, family or card. With `features`, gfx90a:xnack+ keeps its ending."""

    def parse(
        _context: click.Context, _parameter: click.Parameter, values: Sequence[str]
    ) -> tuple[str, ...]:
        if not values:
            return ()
        from rocmpack.gpu.cards import parse_gpus

        return parse_gpus(",".join(values), "--gfx", features=features)

    return click.option("--gfx", multiple=True, metavar="GPU", callback=parse, help=text)


def workspace() -> "Workspace":
    from rocmpack.repo.workspace import Workspace

    return Workspace.around(Path())


def plan(name: str | None) -> "Plan":
    """The plan of the chosen recipe, with a warning if its lock is stale."""
    from rocmpack.lock.stale import staleness

    chosen = workspace().plan(name)
    if cause := staleness(chosen.recipe, chosen.lock.pins):
        hint = f"run rocmpack bump {chosen.release.directory}"
        console.warn(f"using a stale lock: {cause}", hint)
    return chosen


def cache_directory() -> Path:
    chosen = console.setting("cache")
    if chosen is None:
        import platformdirs

        return platformdirs.user_cache_path("rocmpack")
    try:
        return Path(chosen).expanduser()
    except RuntimeError as error:
        message = f"the cache {chosen} starts with ~, but names no user's home"
        raise RocmpackError(message, "write ~/DIR, or correct --cache or ROCMPACK_CACHE") from error
