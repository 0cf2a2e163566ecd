"""doctor, needs and gpus."""

import json
import os
import sys
from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.cli.checking import reporting
from rocmpack.doctor.account import account, account_as_data, unchecked
from rocmpack.doctor.examine import diagnose
from rocmpack.doctor.installation import read_installation
from rocmpack.lint.output import as_json
from rocmpack.messages import RocmpackError
from rocmpack.needs.application import read_application
from rocmpack.needs.output import as_data, describe
from rocmpack.report.gpus import as_lines, gpu_table
from rocmpack.tree.tree import Tree

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@options.command(
    'rocmpack doctor\nrocmpack doctor --root rootfs --gfx "RX 7900 XTX" tensorflow_rocm-*.whl'
)
@click.argument("paths", nargs=-1, type=options.EXISTING)
@click.option("--root", type=_DIRECTORY, default="/", help="The tree to examine.")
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

    PATHS are wheels, directories, binaries or lists of packages. Nothing is run, and no GPU is
    needed.
    """
    applications = [read_application(path) for path in paths]
    diagnosis = diagnose(root, applications, gfx, os.environ)
    findings = [finding for finding in diagnosis.findings if finding.rule not in ignore]
    if form == "json":
        report = json.loads(as_json(findings, list(unchecked(diagnosis))))
        console.answer_json(report | account_as_data(diagnosis))
        sys.exit(console.status_of(findings, strict))
    if form == "text":
        console.say([*account(diagnosis), ""])
    else:
        console.note("\n".join(account(diagnosis)))
    console.finish(findings, form, strict)


@options.command("rocmpack needs tensorflow_rocm-*.whl\nrocmpack needs requirements.txt")
@click.argument("paths", nargs=-1, required=True, type=options.EXISTING)
@options.form("text", "json")
def needs(paths: tuple[Path, ...], form: str) -> None:
    """List what an application needs from ROCm, with the evidence.

    PATHS are wheels, directories, binaries, or a requirements.txt, Pipfile.lock or uv.lock.
    Nothing is run.
    """
    applications = [read_application(path) for path in paths]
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
    help="Examine the ROCm that is installed in this tree, and not a recipe's.",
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
    if root:
        return read_installation(root, os.environ).tree
    if not name and not options.workspace().names():
        hint = "for the ROCm on this machine, run rocmpack gpus --root /"
        raise RocmpackError("there is no recipe here", hint)
    return options.plan(name).tree
