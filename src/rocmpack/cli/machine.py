"""doctor, needs and gpus."""

import json
import os
import sys
from contextlib import closing
from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.cli.checking import reporting
from rocmpack.doctor.account import account, account_as_data, unchecked
from rocmpack.doctor.examine import diagnose
from rocmpack.doctor.gpus import readable_tree
from rocmpack.doctor.machine import Machine
from rocmpack.doctor.places import active_site, find_installations, installation_at
from rocmpack.doctor.verdicts import findings_of
from rocmpack.lint.output import as_json
from rocmpack.messages import RocmpackError, some
from rocmpack.needs.application import read_application
from rocmpack.needs.output import as_data, describe
from rocmpack.report.gpus import as_lines, gpu_table
from rocmpack.tree.tree import Tree

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_HOST = Path("/")


class _FileCount:
    """Progress on standard error: one line that changes on a terminal, and a few in a log."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._step = 2_000 if self._is_terminal else 50_000
        self._seen = 0

    def __call__(self, more: int) -> None:
        is_due = (self._seen + more) // self._step > self._seen // self._step
        self._seen += more
        if is_due and not console.is_set("quiet"):
            end = "\r" if self._is_terminal else "\n"
            click.echo(f"looked at {self._seen:,} files{end}", err=True, nl=False)

    def close(self) -> None:
        if self._is_terminal and self._seen >= self._step:
            click.echo("\x1b[K", err=True, nl=False)


@options.command(
    'rocmpack doctor\nrocmpack doctor --root rootfs --gfx "RX 7900 XTX" tensorflow_rocm-*.whl'
)
@click.argument("paths", nargs=-1, type=options.EXISTING)
@click.option(
    "--root",
    type=_DIRECTORY,
    default="/",
    help="What to examine: a system's root, ROCm's own directory or a venv.",
)
@options.gfx("The GPUs to check for. By default, those that the kernel reports.", features=True)
@reporting
def doctor(
    paths: tuple[Path, ...],
    root: Path,
    gfx: tuple[str, ...],
    ignore: set[str],
    strict: bool,
    form: str,
) -> None:
    """Explain why an installed ROCm, or an application on it, does not work.

    PATHS are wheels, venvs, directories, binaries or lists of packages. Nothing is run, and no GPU
    is needed.
    """
    if root == _HOST and len(paths) == 1 and (paths[0] / ".info/version").exists():
        root, paths = paths[0], ()  # it is ROCm itself
    with closing(_FileCount()) as count:
        applications = [read_application(path, is_quick=True, progress=count) for path in paths]
        case = diagnose(root, applications, gfx, os.environ, count)
    findings = [finding for finding in findings_of(case) if finding.rule not in ignore]
    if form == "json":
        report = json.loads(as_json(findings, list(unchecked(case))))
        console.answer_json(report | account_as_data(case))
        sys.exit(console.status_of(findings, strict))
    if form == "text":
        console.say([*account(case), ""])
    else:
        console.note("\n".join(account(case)))
    console.finish(findings, form, strict)


@options.command("rocmpack needs tensorflow_rocm-*.whl\nrocmpack needs requirements.txt")
@click.argument("paths", nargs=-1, required=True, type=options.EXISTING)
@options.form("text", "json")
def needs(paths: tuple[Path, ...], form: str) -> None:
    """List what an application needs from ROCm, with the evidence.

    PATHS are wheels, venvs, directories, binaries, or a requirements.txt, Pipfile.lock or uv.lock.
    Nothing is run.
    """
    with closing(_FileCount()) as count:
        applications = [read_application(path, progress=count) for path in paths]
    if form == "json":
        console.answer_json([as_data(application) for application in applications])
    else:
        for application in applications:
            console.answer(describe(application))


@options.command('rocmpack gpus\nrocmpack gpus --root / --gfx "RX 7900 XTX"')
@options.recipe
@click.option(
    "--root",
    type=_DIRECTORY,
    help="Examine the ROCm that is in this tree, directory or venv, and not a recipe's.",
)
@options.gfx("Show this GPU. By default, all that any library has kernels for.", features=True)
@options.form("text", "json")
def gpus(name: str | None, root: Path | None, gfx: tuple[str, ...], form: str) -> None:
    """Show which libraries have kernels for which GPUs.

    A library has native code, generic code or SPIR-V for a GPU, works through an override, or has
    none. Nothing is run, and no GPU is needed.
    """
    table = gpu_table(_chosen_tree(name, root), gfx)
    if form == "json":
        console.answer_json(table)
    else:
        console.answer(as_lines(table))


def _chosen_tree(name: str | None, root: Path | None) -> Tree:
    if root and name:
        raise RocmpackError("--root and --recipe name two different trees", "give only one")
    if root is None and (name or options.workspace().names()):
        return options.plan(name).tree
    host = Machine(_HOST, os.environ)
    site = active_site(host)
    if root is None and not (site and installation_at(host, site)):
        hint = "for the ROCm on this machine, run rocmpack gpus --root /"
        raise RocmpackError("there is no recipe here", hint)
    with closing(_FileCount()) as count:
        installation, *others = find_installations(root or Path(site), os.environ, (), count)
        installation.load()
    if others:
        passed_over = some(other.where for other in others)
        console.note(f"this is the ROCm in {installation.where}, and not that in {passed_over}")
    return readable_tree(installation)
