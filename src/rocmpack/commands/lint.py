"""Linting whatever was named: repositories, hand-written PKGBUILDs, built packages and trees."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from rocmpack.lint.contents import Contents
from rocmpack.lint.rule import Report, in_order
from rocmpack.lint.runner import judge_contents, judge_pkgbuild, waived_by
from rocmpack.repo.workspace import Workspace
from rocmpack.system.release import Release, read_release

if TYPE_CHECKING:
    from rocmpack.formats.bash.pkgbuild import Pkgbuild


def judge_workspace(workspace: Workspace, name: str | None) -> Report:
    """The named recipe, or every one."""
    names = workspace.selected(name, every=not name)
    return Report.of_all([workspace.judge(workspace.recipe(name)) for name in names])


def judge_paths(paths: Sequence[Path], workspace: Workspace, name: str | None = None) -> Report:
    """Built packages and trees are judged together, and everything else on its own.

    `name` is a recipe of the workspace whose waivers apply to what has no recipe of its own.
    """
    from rocmpack.staging.built import is_package

    reports = []
    built = []
    for path in dict.fromkeys(paths):
        if path.suffix == ".toml":
            reports.append(_judge_elsewhere(Workspace.around(path.parent), path.stem))
        elif Workspace(path).names() or path.name == "recipes":
            reports.append(_judge_elsewhere(Workspace.around(path), name))
        elif (path / "PKGBUILD").is_file():
            reports.append(_judge_pkgbuild(path / "PKGBUILD", workspace, name))
        elif path.is_dir() or is_package(path):
            built.append(path)
        elif not _is_signature_of(path, paths):
            reports.append(_judge_pkgbuild(path, workspace, name))
    if built:
        reports.append(_judge_built(built, workspace, name))
    report = Report.of_all(reports)
    return structs.replace(report, findings=in_order(report.findings))


def load_pkgbuild(path: Path) -> "Pkgbuild":
    from rocmpack.formats.bash.pkgbuild import MAX_BYTES, read_pkgbuild

    with path.open("rb") as file:
        return read_pkgbuild(file.read(MAX_BYTES + 1), str(path))


def _is_signature_of(path: Path, paths: Sequence[Path]) -> bool:
    """`*.pkg.tar*` takes in the signatures that makepkg leaves beside the packages."""
    return path.suffix == ".sig" and path.with_suffix("") in paths


def _judge_elsewhere(workspace: Workspace, name: str | None) -> Report:
    """The findings name their files as they are reached from here."""
    report = judge_workspace(workspace, name)
    findings = [
        structs.replace(finding, file=str(workspace.root / finding.file))
        for finding in report.findings
    ]
    return structs.replace(report, findings=findings)


def _judge_pkgbuild(path: Path, workspace: Workspace, name: str | None) -> Report:
    from rocmpack.lint.rules.handwritten import Handwritten

    pkgbuild = load_pkgbuild(path)
    local = [source.filename for source in pkgbuild.sources() if not source.url]
    beside = {}
    for filename in (".SRCINFO", *(name for name in local if name.endswith(".conf"))):
        if (file := path.parent / filename).is_file():
            beside[filename] = file.read_text("utf-8-sig", errors="replace")
    report = judge_pkgbuild(Handwritten(pkgbuild, beside), str(path))
    if not name:
        return report
    recipe = workspace.choose(name)
    release = read_release(pkgbuild.first("pkgver")) or workspace.required_lock(recipe.name).release
    return waived_by(recipe, release, report)


def _judge_built(paths: Sequence[Path], workspace: Workspace, name: str | None) -> Report:
    from rocmpack.staging.built import as_one, read_artifact

    recipe = workspace.choose(name) if name else None
    artifacts = list(map(read_artifact, paths))
    contents = as_one(artifacts)
    is_bare_prefix = all(artifact.mount for artifact in artifacts)
    if recipe is None:
        return judge_contents(contents, str(paths[0]), is_bare_prefix)
    report = judge_contents(structs.replace(contents, recipe=recipe), str(paths[0]), is_bare_prefix)
    release = _release_built(contents) or workspace.required_lock(recipe.name).release
    return waived_by(recipe, release, report)


def _release_built(contents: Contents) -> Release | None:
    """The waivers of the packages' own release apply, wherever the lock has moved since."""
    releases = (read_release(package.version) for package in contents.packages)
    return next(filter(None, releases), None)
