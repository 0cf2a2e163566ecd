"""extract, stage and slim: commands that write a tree."""

import json
import sys
from pathlib import Path

import click
import msgspec

from rocmpack.cli import console, options
from rocmpack.cli.progress import cached_archives
from rocmpack.commands import stage as steps
from rocmpack.commands.extract import extract_archives
from rocmpack.formats.archive import format_of
from rocmpack.lint.output import as_json, as_text
from rocmpack.messages import RocmpackError, counted, printable, some
from rocmpack.plan.planner import Plan
from rocmpack.report.containerfile import containerfile
from rocmpack.staging.packages import pins_for


@options.command("rocmpack extract --into tree", "rocmpack extract --into tree rocblas*.deb")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=options.EXISTING_FILE)
@click.option(
    "--into", type=options.DIRECTORY, required=True, help="The directory that stands for /."
)
@options.recipe
@options.network
def extract(files: tuple[Path, ...], into: Path, name: str | None) -> None:
    """Unpack the pinned archives, or the given rpms, debs or tarballs, with their own paths.

    It needs no rpm, dpkg, tar or root.
    """
    archives = list(dict.fromkeys(files))
    if not archives:
        archives = _in_unpacking_order(options.plan(name))
    count = extract_archives(archives, into)

    formats = set(map(format_of, archives))
    noun = formats.pop() if len(formats) == 1 else "archive"
    paths = counted(count, "path")
    sources = counted(len(archives), noun)
    console.say([f"Unpacked {paths} from {sources} into {into}"])


@options.command(
    "rocmpack stage rootfs/",
    "rocmpack stage --devel rocm.tar.zst",
    "rocmpack stage --package rocm-gfx110x-bin rootfs/",
)
@click.argument("target", metavar="DIR|FILE.tar[.zst]", type=options.DESTINATION)
@click.option("--devel", is_flag=True, help="Add the devel package.")
@click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="NAME",
    help="Write this package, with those that it requires. May be repeated.",
)
@options.recipe
@options.network
def stage(target: Path, devel: bool, packages: tuple[str, ...], name: str | None) -> None:
    """Write the runtime package's tree, or an image layer of it, and print Containerfile lines.

    It has every GPU's kernels, unless --package names some. The exit status is 1 if lint has an
    error finding for the packages.
    """
    steps.refuse_other_archives(target)
    plan = options.plan(name)
    chosen = steps.choose_packages(plan, packages, devel)
    errors = steps.errors_of(plan)
    archives = cached_archives(plan, pins_for(plan, chosen))
    is_layer = steps.is_archive(target)
    write = steps.stage_layer if is_layer else steps.stage_tree
    write(plan, chosen, archives, target)

    console.answer(containerfile(plan, chosen, str(target), is_layer))
    click.echo(as_text(errors, console.paint), nl=False, err=True)
    sys.exit(console.status_of(errors))


def _in_unpacking_order(plan: Plan) -> list[Path]:
    """Those that win a path from another come last."""
    cached = cached_archives(plan, plan.lock.pins.archives)
    late = plan.unpacked.late
    early = sorted(cached.keys() - set(late))
    return [cached[name] for name in (*early, *late)]


@options.command(
    "rocmpack slim /opt/rocm rocm-slim --gfx gfx1100",
    'rocmpack slim .venv venv-slim --gfx "RX 7900 XTX"',
    "rocmpack slim jax_rocm10_pjrt-*.whl wheels --gfx MI300X",
)
@click.argument("source", type=options.EXISTING)
@click.argument("destination", metavar="DEST", type=options.DESTINATION)
@options.gfx("The GPUs to keep, by target, family or card.")
@click.option(
    "--for",
    "applications",
    multiple=True,
    metavar="APPLICATION",
    type=options.EXISTING,
    help="Keep only what this wheel, directory, binary or list needs. May be repeated.",
)
@click.option("--no-prune", is_flag=True, help="Leave other GPUs' code inside the libraries.")
@options.form("text", "json")
def slim(
    source: Path,
    destination: Path,
    gfx: tuple[str, ...],
    applications: tuple[Path, ...],
    no_prune: bool,
    form: str,
) -> None:
    """Copy a ROCm prefix, an application, a venv or a wheel without other GPUs' code.

    It needs no recipe and no network, and never changes SOURCE. The exit status is 1 if doctor
    finds something in DEST that it does not find in SOURCE.
    """
    from rocmpack.commands import slim as slimming
    from rocmpack.needs.application import read_application
    from rocmpack.slimming.account import as_lines

    if not gfx:
        raise RocmpackError("slim needs a GPU to keep", "name it with --gfx, as in --gfx gfx1100")
    needs = {path: read_application(path) for path in applications}
    request = slimming.Request(source, destination, gfx, needs, not no_prune, _say_pruning)
    outcome = slimming.slim(request)

    findings, unchecked = outcome.report.findings, outcome.report.unchecked
    if form == "json":
        account = msgspec.to_builtins(outcome)
        del account["report"]
        console.answer_json(account | json.loads(as_json(findings, unchecked)))
        sys.exit(console.status_of(findings, strict=True))
    if lenders := [gpu for gpu in outcome.gpus if gpu not in gfx]:
        console.note(f"{some(lenders)} is kept too, since files for {some(gfx)} link to its own")
    if outcome.not_copied:
        console.warn(f"pipes, sockets and devices are not copied: {some(outcome.not_copied)}")
    for library, reason in outcome.left_whole.items():
        console.warn(f"{library} is left whole: {reason}")
    written = printable(outcome.written)
    removed = counted(outcome.removed, "file")
    pruned = len(outcome.pruned)
    console.say([f"Wrote {written}: {removed} left out, {pruned} pruned", ""])
    console.say([*as_lines(outcome.sizes), ""])
    console.finish(findings, strict=True, unchecked=unchecked)


def _say_pruning(library: str) -> None:
    if sys.stderr.isatty() or console.is_set("verbose"):
        console.note(f"pruning {library}")
