"""lint and explain."""

from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.lint.runner import all_rules, find_rule


def _rule_ids(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return sorted(name for name in all_rules() if name.startswith(start))


def _parse_rules(
    _context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]
) -> set[str]:
    names = " ".join(values).replace(",", " ").split()
    return {find_rule(name, "--ignore").id for name in names}


def reporting(function: options.F) -> options.F:
    """The options of a command that prints findings."""
    form = options.form("text", "json", "github")
    strict = click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
    ignore = click.option(
        "--ignore",
        multiple=True,
        metavar="RULE",
        callback=_parse_rules,
        shell_complete=_rule_ids,
        help="Leave out this rule's findings. A recipe has waivers for that.",
    )
    return ignore(strict(form(function)))


@options.command(
    "rocmpack lint",
    "rocmpack lint PKGBUILD",
    "rocmpack lint --recipe rocm-bin --format github *.pkg.tar.zst",
)
@click.argument("paths", nargs=-1, type=options.EXISTING)
@options.recipe
@reporting
def lint(
    paths: tuple[Path, ...], name: str | None, ignore: set[str], strict: bool, form: str
) -> None:
    """Check recipes, a PKGBUILD, or built packages, offline.

    Without PATHS, every recipe here is checked with its lock and out/, or else the PKGBUILD here.
    A PKGBUILD is parsed and never run. Packages, debs, tarballs and trees that are given together
    are judged together, and --recipe applies that recipe's waivers to them.
    """
    from rocmpack.commands.lint import judge_here, judge_paths

    workspace = options.workspace()
    report = judge_paths(paths, workspace, name) if paths else judge_here(workspace, name)
    findings = [finding for finding in report.findings if finding.rule not in ignore]
    console.finish(findings, form, strict, report.unchecked)


@options.command("rocmpack explain unresolved-soname", "rocmpack explain kernel-headers")
@click.argument("rule", nargs=-1, shell_complete=_rule_ids, metavar="[RULE]")
@options.form("text", "markdown")
def explain(rule: tuple[str, ...], form: str) -> None:
    """Say what a rule of lint's or of the split means, or list all rules."""
    from rocmpack.lint import manual

    if rule:
        console.answer(manual.explained(" ".join(rule)))
    else:
        console.answer(manual.index() if form == "text" else manual.page())
