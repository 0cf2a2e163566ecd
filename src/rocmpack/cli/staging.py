"""extract and stage: commands that write a tree."""

import sys
from pathlib import Path

import click

from rocmpack.cli import console, options
from rocmpack.cli.progress import cached_archives
from rocmpack.commands import stage as steps
from rocmpack.commands.extract import extract_archives
from rocmpack.formats.archive import format_of
from rocmpack.lint.output import as_text
from rocmpack.messages import counted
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
    archives = list(dict.fromkeys(files)) or _in_unpacking_order(options.plan(name))
    paths = counted(extract_archives(archives, into), "path")
    formats = set(map(format_of, archives))
    sources = counted(len(archives), formats.pop() if len(formats) == 1 else "archive")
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
    return [cached[name] for name in (*sorted(cached.keys() - set(late)), *late)]
