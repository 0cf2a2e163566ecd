"""lint, doctor and explain."""

import os
from pathlib import Path

import click

from rocmpack.cli import console, options


def _rule_ids(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    from rocmpack.lint.rules import RULES

    return sorted(name for name in RULES if name.startswith(start))


def _parse_rules(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> set[str]:
    from rocmpack.lint.rules import find_rule

    return {find_rule(name, "--ignore").id for value in values for name in value.split(",")}


def _reporting(function: options.F) -> options.F:
    function = options.form("text", "json", "github")(function)
    function = click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")(function)
    text = "Leave out this rule's findings. A recipe has waivers for that."
    return click.option(
        "--ignore", multiple=True, metavar="RULE", callback=_parse_rules, shell_complete=_rule_ids, help=text
    )(function)


@options.command("rocmpack lint\nrocmpack lint PKGBUILD\nrocmpack lint --format github *.pkg.tar.zst")
@click.argument("paths", nargs=-1, type=options.EXISTING)
@options.recipe
@_reporting
def lint(paths: tuple[Path, ...], name: str | None, ignore: set[str], strict: bool, form: str) -> None:
    """Check recipes, a PKGBUILD, or built packages, offline.

    Without PATHS, every recipe here is checked with its lock and out/. A PKGBUILD is parsed and never run. Packages
    and trees that are given together are judged together.
    """
    from rocmpack.inputs import lint_paths, lint_workspace

    findings = lint_paths(paths) if paths else lint_workspace(options.workspace(), name)
    console.finish([each for each in findings if each.rule not in ignore], form, strict)


@options.command("rocmpack doctor\nrocmpack doctor --root rootfs --gfx gfx90a tensorflow_rocm-*.whl")
@click.argument("paths", nargs=-1, type=options.EXISTING)
@click.option(
    "--root", type=click.Path(exists=True, file_okay=False, path_type=Path), default="/", help="The tree to examine."
)
@options.gfx("The GPU to check for. By default, those that the kernel reports.")
@_reporting
def doctor(
    paths: tuple[Path, ...], root: Path, gfx: tuple[str, ...], ignore: set[str], strict: bool, form: str
) -> None:
    """Explain why an installed ROCm, or an application on it, does not work.

    PATHS are wheels, directories or binaries. Nothing is run, and no GPU is needed.
    """
    from rocmpack.doctor import examine
    from rocmpack.needs import read_application

    findings = examine(root, [read_application(path) for path in paths], gfx, os.environ)
    console.finish([each for each in findings if each.rule not in ignore], form, strict)


@options.command("rocmpack explain unresolved-soname")
@click.argument("rule", required=False, shell_complete=_rule_ids)
@options.form("text", "markdown")
def explain(rule: str | None, form: str) -> None:
    """Say what a rule finds and why it matters, or list all rules."""
    from rocmpack.lint import manual
    from rocmpack.lint.rules import find_rule

    console.answer(manual.explanation(find_rule(rule)) if rule else manual.index() if form == "text" else manual.page())


COMMANDS = [lint, doctor, explain]
