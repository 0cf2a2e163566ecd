"""why, diff, size, sbom and needs: commands that answer, and write nothing."""

import json
import sys
from pathlib import Path

import click

from rocmpack.cli import console, options


@options.command("rocmpack why librocblas.so\nrocmpack why include/hip/hip_runtime.h")
@click.argument("query", metavar="PATH-OR-SONAME")
@options.recipe
def why(query: str, name: str | None) -> None:
    """Tell which rpm a file came from, which package has it, why, and what needs it."""
    from rocmpack.why import explain

    console.answer(explain(options.workspace().plan(name), query))


@options.command("rocmpack diff\nrocmpack diff --format markdown | git commit -aF -")
@click.argument("reference", metavar="[GIT-REF]", default="HEAD")
@options.recipe
@options.form("text", "markdown", "json")
def diff(reference: str, name: str | None, form: str) -> None:
    """Summarise what changed since a commit, by default HEAD."""
    from rocmpack.diff import compare, summary
    from rocmpack.history import committed_plan
    from rocmpack.lint import lint_upgrade, report

    workspace = options.workspace()
    after = workspace.plan(name)
    before = committed_plan(workspace.root, after.recipe.name, reference)
    write = {"text": summary.as_text, "markdown": summary.as_markdown, "json": summary.as_json}[form]
    click.echo(write(compare(before, after)), nl=False)
    findings = lint_upgrade(before, after)
    click.echo(report.as_text(findings, console.paint), nl=False, err=form != "text")
    sys.exit(1 if findings else 0)


@options.command("rocmpack size --gfx gfx90a")
@options.recipe
@options.gfx("Also tell what keeping only this GPU would save.")
@options.form("text", "json")
def size(name: str | None, gfx: tuple[str, ...], form: str) -> None:
    """Show where the bytes are, by component, role and GPU target."""
    import msgspec

    from rocmpack.size import chart, sizes_of

    sizes = sizes_of(options.workspace().plan(name), gfx)
    block = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    console.answer([json.dumps(msgspec.to_builtins(sizes), indent=2)] if form == "json" else chart(sizes, block))


@options.command("rocmpack sbom > rocm-bin.cdx.json")
@options.recipe
def sbom(name: str | None) -> None:
    """Print a CycloneDX bill of materials of the pinned rpms."""
    from rocmpack.render.sbom import sbom as bill

    click.echo(bill(options.workspace().plan(name)), nl=False)


@options.command("rocmpack needs tensorflow_rocm-*.whl\nrocmpack needs requirements.txt")
@click.argument("paths", nargs=-1, required=True, type=options.EXISTING)
@options.form("text", "json")
def needs(paths: tuple[Path, ...], form: str) -> None:
    """List what an application needs from ROCm, with the evidence.

    PATHS are wheels, directories, binaries, or a requirements.txt, Pipfile.lock or uv.lock. Nothing is run.
    """
    from rocmpack.needs import as_data, describe, read_application

    applications = [read_application(path) for path in paths]
    if form == "json":
        console.answer([json.dumps([as_data(each) for each in applications], indent=2)])
    else:
        console.answer(line for each in applications for line in describe(each))


COMMANDS = [why, diff, size, sbom, needs]
