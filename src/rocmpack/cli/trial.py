"""test."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.cli.progress import cached_archives
from rocmpack.commands.test import built_packages, locked_packages, scratch_directory
from rocmpack.messages import RocmpackError, printable
from rocmpack.trial.checks import KINDS
from rocmpack.trial.packages import Packages
from rocmpack.trial.run import Trial
from rocmpack.trial.sandbox import Sandboxes
from rocmpack.trial.verdicts import VERDICTS, Result

_NO_KERNEL_RUNS = "what a kernel computes: the check kernels loads GPU code, and runs none"


@options.command("rocmpack test", "rocmpack test --gfx gfx1100 out/rocm-bin/*.pkg.tar.zst")
@click.argument("paths", metavar="[PACKAGE]...", nargs=-1, type=options.EXISTING_FILE)
@options.recipe
@options.gfx("Test for this GPU. By default, one of each family that is served.", features=True)
@click.option("--strict", is_flag=True, help="Exit 1 if a check is skipped, too.")
@click.option(
    "--time-limit",
    type=click.IntRange(1, 86_400),
    metavar="SECONDS",
    help="How long a check may take. By default, 30 to 180 by its kind.",
)
@options.form("text", "json")
@options.network
def test(
    paths: tuple[Path, ...],
    name: str | None,
    gfx: tuple[str, ...],
    strict: bool,
    time_limit: int | None,
    form: str,
) -> None:
    """Run the packages in a sandbox: open each library, compile, build, and load the kernels.

    Without PACKAGEs, it tests what the lock would give. This runs AMD's code, under bubblewrap and
    with no network. It needs no root and no GPU: kernels load on a simulated one, and none runs.
    """
    with scratch_directory() as scratch:
        sandboxes = Sandboxes(scratch)
        trial = Trial(_packages(paths, name, scratch), sandboxes, gfx, time_limit)
        console.note("running AMD's code, in a sandbox")
        results = trial.run(_show_progress)
    counts = Counter(result.result for result in results)
    if not counts["passed"] and not counts["failed"]:
        first = results[0]
        message = f"no check could be run\n{first.check} {first.subject}: {first.detail}"
        raise RocmpackError(message, first.hint or "test packages that have ROCm's libraries")
    totals: dict[str, int] = {verdict: counts[verdict] for verdict in VERDICTS}
    unchecked = [*trial.unchecked, _NO_KERNEL_RUNS]
    if form == "json":
        console.answer_json(
            {"checks": results, **totals, "gpus": trial.gpus, "unchecked": unchecked}
        )
    else:
        console.answer(_report(results))
        for line in unchecked:
            console.note(f"not checked: {line}")
        console.answer(_tally(results))
    sys.exit(1 if counts["failed"] or (strict and counts["skipped"]) else 0)


def _packages(paths: Sequence[Path], name: str | None, scratch: Path) -> Packages:
    if paths:
        return built_packages(paths, options.workspace(), name, scratch)
    plan = options.plan(name)
    return locked_packages(plan, cached_archives(plan, plan.sources), scratch)


def _show_progress(line: str, done: int, total: int) -> None:
    if not console.is_set("quiet"):
        width = len(str(total))
        click.echo(f"[{done:>{width}}/{total}] {printable(line)}", err=True)


def _report(results: Sequence[Result]) -> Iterator[str]:
    """Failures come last, where they are seen."""
    for verdict, colour in (("skipped", "warning"), ("failed", "error")):
        for result in results:
            if result.result != verdict:
                continue
            label = console.paint(f"{verdict}[{result.check}]", colour)
            yield f"{label}: {printable(result.subject)}, in {printable(result.package)}"
            if verdict == "failed" and result.command:
                yield f"  $ {printable(result.command)}"
            yield f"  {result.detail}"
            if result.hint:
                yield console.labelled("hint", result.hint)
            yield ""


def _tally(results: Sequence[Result]) -> Iterator[str]:
    for kind in KINDS:
        counts = Counter(result.result for result in results if result.check == kind)
        parts = [f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]]
        yield f"{kind:<8} {', '.join(parts) or 'nothing to check'}"
