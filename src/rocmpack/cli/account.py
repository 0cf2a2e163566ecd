"""What `bump` and `render` say of their work, as text and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NoReturn

from rocmpack.cli import console
from rocmpack.commands.render import Rendered
from rocmpack.gpu.files import listed
from rocmpack.gpu.kernels import kernels_in
from rocmpack.gpu.support import working_gpus
from rocmpack.lint.output import count
from rocmpack.messages import counted, human_size, some
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.arch import distro_depends
from rocmpack.repo.journal import reported
from rocmpack.report import summary
from rocmpack.report.notes import notes_of
from rocmpack.tree.paths import shown

_WIDTH = 100


def finish(results: Sequence[Rendered], epilogue: Sequence[str] = ()) -> NoReturn:
    findings = []
    for rendered in results:
        console.say(_as_text(rendered))
        findings += rendered.findings
    console.say(epilogue)
    console.finish(findings)


def _as_text(rendered: Rendered) -> Iterator[str]:
    plan = rendered.plan
    archives = counted(len(plan.sources), plan.lock.pins.noun)
    yield f"{plan.recipe.name} {plan.version}, from {archives}"
    for title, text in _rows(plan, rendered.written):
        start = f"  {title:<8} "
        yield from textwrap.wrap(
            start + text,
            _WIDTH,
            subsequent_indent=" " * len(start),
            break_long_words=False,
            break_on_hyphens=False,
        )
    for text in (*rendered.notes, *notes_of(plan)):
        if text not in reported():  # those are printed at the end, even with --quiet
            yield console.labelled("note", text)
    yield ""
    if rendered.changes:
        yield summary.as_text(rendered.changes, console.is_set("verbose"))


def as_data(rendered: Rendered) -> dict[str, object]:
    plan = rendered.plan
    return {
        "recipe": plan.recipe.name,
        "release": str(plan.release),
        "version": str(plan.version),
        "format": plan.lock.pins.main.format,
        "packages": list(plan.packages),
        "builds": {pkgbase: str(build.version) for pkgbase, build in plan.builds.items()},
        "written": rendered.written,
        "notes": rendered.notes + list(notes_of(plan)),
        "findings": rendered.findings,
        "errors": count(rendered.findings, "error"),
        "warnings": count(rendered.findings, "warning"),
        "previous": rendered.previous,
        "republished": rendered.republished,
        "changes": rendered.changes,
    }


def _rows(plan: Plan, written: Sequence[str]) -> Iterator[tuple[str, str]]:
    for packages in _groups(plan):
        title = "package" if packages[0].kind == "other" else packages[0].kind
        yield title, _contents(plan, packages)
    if len(plan.builds) > 1:
        builds = [f"{pkgbase} {build.version}" for pkgbase, build in plan.builds.items()]
        yield "builds", some(builds, limit=7)
    directories = [shown(path) for path in plan.loader_directories]
    yield "loader", ", ".join(directories) or "no entry"
    depends = distro_depends(plan, plan.runtime.needs)
    yield "depends", ", ".join(depends) or "nothing"
    if targets := working_gpus(kernels_in(plan.tree)):
        yield "GPUs", shown(listed(targets))
    yield "wrote", ", ".join(_places(plan, written)) or "nothing; all is up to date"
    if copies := [path for path in written if path.endswith(".orig")]:
        yield "kept", ", ".join(copies)


def _places(plan: Plan, written: Sequence[str]) -> list[str]:
    places = []
    for path in written:
        top, name, *_ = path.split("/")
        if top == "out" and name not in plan.builds:
            continue  # a build that has ended
        places.append(path if console.is_set("verbose") else f"{top}/{name}")
    return list(dict.fromkeys(places))


def _groups(plan: Plan) -> list[list[Package]]:
    """A row for each package, but one for all GPUs' packages, of which there can be dozens."""
    packages = plan.packages.values()
    for_gpus = [package for package in packages if package.kind == "gpu"]
    if console.is_set("verbose") or not for_gpus:
        return [[package] for package in packages]
    others = [[package] for package in packages if package.kind != "gpu"]
    return [*others, for_gpus]


def _contents(plan: Plan, packages: Sequence[Package]) -> str:
    files = 0
    size = 0
    for package in packages:
        for path in package.paths:
            entry = plan.placements[path].entry
            if entry.kind != "dir":
                files += 1
                size += entry.size
    names = some([package.name for package in packages], limit=7)
    if not files:
        return f"no files in {names}"
    return f"{counted(files, 'file')}, {human_size(size)} in {names}"
