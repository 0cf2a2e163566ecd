"""why, size and sbom: commands that answer, and write nothing."""

import sys

import click

from rocmpack.cli import console, options


@options.command("rocmpack why librocblas.so", "rocmpack why include/hip/hip_runtime.h")
@click.argument("query", metavar="PATH-SONAME-OR-PACKAGE")
@options.recipe
def why(query: str, name: str | None) -> None:
    """Tell which archive a file came from, which package has it, why, and what needs it."""
    from rocmpack.report.why import explain

    console.answer(explain(options.plan(name), query))


@options.command("rocmpack size --gfx gfx90a")
@options.recipe
@options.gfx("Also tell what keeping only this GPU would save.")
@options.form("text", "json")
def size(name: str | None, gfx: tuple[str, ...], form: str) -> None:
    """Show where the bytes are, by package, component, role and GPU target."""
    from rocmpack.report.size import chart, sizes_of

    sizes = sizes_of(options.plan(name), gfx)
    if form == "json":
        console.answer_json(sizes)
        return
    has_blocks = (sys.stdout.encoding or "").lower().startswith("utf")
    console.answer(chart(sizes, "█" if has_blocks else "#"))


@options.command("rocmpack sbom > rocm-bin.cdx.json")
@options.recipe
def sbom(name: str | None) -> None:
    """Print a CycloneDX bill of materials of the packages and their archives."""
    from rocmpack.report.sbom import sbom as bill

    click.echo(bill(options.plan(name)), nl=False)
