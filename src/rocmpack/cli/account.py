"""What `bump` and `render` say of their work, as text and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence

from msgspec import structs

from rocmpack.cli import console
from rocmpack.gpu.files import listed
from rocmpack.gpu.kernels import kernels_in
from rocmpack.gpu.support import working_gpus
from rocmpack.lint.output import count
from rocmpack.lint.rule import Finding
from rocmpack.messages import counted, human_size, some
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan, full_version
from rocmpack.render.arch import distro_depends
from rocmpack.repo.journal import reported
from rocmpack.report.notes import notes_of
from rocmpack.tree.paths import shown

_WIDTH = 100


def as_text(plan: Plan, written: Sequence[str], notes: Sequence[str]) -> Iterator[str]:
    archives = counted(len(plan.sources), plan.lock.pins.format)
    yield f"{plan.recipe.name} {full_version(plan)}, from {archives}"
    for title, text in _rows(plan, written):
        start = f"  {title:<8} "
        yield from textwrap.wrap(
            start + text,
            _WIDTH,
            subsequent_indent=" " * len(start),
            break_long_words=False,
            break_on_hyphens=False,
        )
    for text in (*notes, *notes_of(plan)):
        if text not in reported():  # those are printed at the end, even with --quiet
            yield console.labelled("note", text)
    yield ""


def as_data(
    plan: Plan, written: Sequence[str], notes: Sequence[str], findings: Sequence[Finding]
) -> dict[str, object]:
    return {
        "recipe": plan.recipe.name,
        "release": str(plan.release),
        "version": full_version(plan),
        "format": plan.lock.pins.format,
        "packages": list(plan.packages),
        "written": written,
        "notes": [*notes, *notes_of(plan)],
        "findings": [structs.asdict(finding) for finding in findings],
        "errors": count(findings, "error"),
        "warnings": count(findings, "warning"),
    }


def _rows(plan: Plan, written: Sequence[str]) -> Iterator[tuple[str, str]]:
    for packages in _groups(plan):
        title = "package" if packages[0].kind == "other" else packages[0].kind
        yield title, _contents(plan, packages)
    yield "loader", ", ".join(map(shown, plan.loader_directories)) or "no entry"
    yield "depends", ", ".join(distro_depends(plan, plan.runtime.needs)) or "nothing"
    if targets := working_gpus(kernels_in(plan.tree)):
        yield "GPUs", shown(listed(targets))
    yield "wrote", ", ".join(_places(written)) or "nothing; all is up to date"
    if copies := [path for path in written if path.endswith(".orig")]:
        yield "kept", ", ".join(copies)


def _groups(plan: Plan) -> list[list[Package]]:
    """A row for each package, but one for all GPUs' packages, of which there can be dozens."""
    packages = plan.packages.values()
    for_gpus = [package for package in packages if package.kind == "gpu"]
    if console.is_set("verbose") or not for_gpus:
        return [[package] for package in packages]
    return [*([package] for package in packages if package.kind != "gpu"), for_gpus]


def _contents(plan: Plan, packages: Sequence[Package]) -> str:
    entries = [plan.placements[path].entry for package in packages for path in package.paths]
    sizes = [entry.size for entry in entries if entry.kind != "dir"]
    names = some((package.name for package in packages), limit=7)
    return f"{counted(len(sizes), 'file')}, {human_size(sum(sizes))} in {names}"


def _places(written: Sequence[str]) -> list[str]:
    if console.is_set("verbose"):
        return list(written)
    return list(dict.fromkeys("/".join(path.split("/")[:2]) for path in written))
