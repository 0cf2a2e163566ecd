"""Linting whatever was named: repositories, hand-written PKGBUILDs, built packages and trees."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from rocmpack.lint.contents import contents_of
from rocmpack.lint.rule import Report, Scope, in_order
from rocmpack.lint.rules.intent import Waived
from rocmpack.lint.rules.repository import Checkout
from rocmpack.lint.runner import check_waivers, find_rule, judge, run, unwaived
from rocmpack.lock.pins import TornLockError
from rocmpack.plan.planner import Plan
from rocmpack.recipe.precedence import at_release
from rocmpack.recipe.schema import Recipe, in_force
from rocmpack.repo.output import STAMPS, checkout_of
from rocmpack.repo.workspace import StaleLockError, Workspace, plan_of
from rocmpack.system.release import Release, read_release

_OUTSIDE_A_PREFIX = ("no-loader-entry", "missing-icd", "missing-gpu-ids")


def judge_here(workspace: Workspace, name: str | None) -> Report:
    """The recipes or, where there are none, the PKGBUILD."""
    pkgbuild = Path("PKGBUILD")
    if not pkgbuild.is_file():
        return judge_workspace(workspace, name)
    if not workspace.names() and not name:
        return judge_paths([pkgbuild], workspace)
    report = judge_workspace(workspace, name)
    if not Path(STAMPS).is_file():
        report.unchecked.append("the hand-written PKGBUILD here; run rocmpack lint PKGBUILD")
    return report


def judge_workspace(workspace: Workspace, name: str | None) -> Report:
    """The named recipe, or every one."""
    names = workspace.selected(name, every=not name)
    return Report.of_all(_judge_recipe(workspace, workspace.recipe(name)) for name in names)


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
        # `*.pkg.tar*` takes in the signatures that makepkg leaves beside the packages.
        elif path.suffix != ".sig" or path.with_suffix("") not in paths:
            reports.append(_judge_pkgbuild(path, workspace, name))
    if built:
        reports.append(_judge_built(built, workspace, name))
    report = Report.of_all(reports)
    return Report(in_order(report.findings), report.unchecked)


def judge_plan(plan: Plan, checkout: Checkout) -> Report:
    """Every finding for one recipe, less those that it waives."""
    recipe = plan.recipe
    check_waivers(recipe)
    facts: dict[Scope, object] = {"repository": checkout, "recipe": plan}
    facts["contents"] = contents_of(plan)
    report = Report.of_all(judge(scope, facts[scope], recipe.path) for scope in facts)
    # Whether a waiver for another kind of input is of use cannot be told from one lock.
    waivers = [
        waiver
        for waiver in in_force(recipe.waiver, plan.release)
        if find_rule(waiver.rule).scope not in ("upgrade", "history")
    ]
    findings = report.findings + run("waivers", Waived(waivers, report.findings), recipe.path)
    return Report(in_order(unwaived(findings, recipe, plan.release)), report.unchecked)


def _judge_recipe(workspace: Workspace, recipe: Recipe) -> Report:
    check_waivers(recipe)
    lock = damage = None
    try:
        if lock := workspace.lock(recipe.name):
            plan = plan_of(recipe, lock)
            return judge_plan(plan, checkout_of(workspace, plan))
    except TornLockError as error:
        damage = error
    except StaleLockError:
        pass  # stale-lock says why
    packages = f"the packages of {recipe.name}, for want of a lock that can be used"
    return Report(run("repository", Checkout(recipe, lock, damage), recipe.path), [packages])


def _judge_elsewhere(workspace: Workspace, name: str | None) -> Report:
    """The findings name their files as they are reached from here."""
    report = judge_workspace(workspace, name)
    findings = [
        structs.replace(finding, file=str(workspace.root / finding.file))
        for finding in report.findings
    ]
    return Report(findings, report.unchecked)


def _judge_pkgbuild(path: Path, workspace: Workspace, name: str | None) -> Report:
    from rocmpack.formats.bash.pkgbuild import load_pkgbuild, texts_beside
    from rocmpack.lint.rules.handwritten import Handwritten
    from rocmpack.lint.rules.handwritten_contents import SHOWN_BY_TEXT, contents_shown, located

    pkgbuild = load_pkgbuild(path)
    facts = Handwritten(pkgbuild, texts_beside(path, pkgbuild))
    report = judge("pkgbuild", facts, str(path))
    contents = contents_shown(facts)
    for rule in map(find_rule, SHOWN_BY_TEXT):
        for finding in rule.findings(contents, str(path)):
            if finding.subject != "releases":  # leftover-source says that more exactly
                report.findings.append(located(finding, facts))
    if not name:
        return report
    recipe, release = _recipe_at(workspace, name, [pkgbuild.first("pkgver")])
    return Report(unwaived(report.findings, recipe, release), report.unchecked)


def _judge_built(paths: Sequence[Path], workspace: Workspace, name: str | None) -> Report:
    from rocmpack.staging.built import as_one, read_artifact

    artifacts = list(map(read_artifact, paths))
    contents = as_one(artifacts)
    if name:
        versions = [package.version for package in contents.packages]
        recipe, release = _recipe_at(workspace, name, versions)
        contents = structs.replace(contents, recipe=recipe)
    report = judge("contents", contents, str(paths[0]))
    findings = unwaived(report.findings, recipe, release) if name else report.findings
    if all(artifact.mount for artifact in artifacts):
        findings = [finding for finding in findings if finding.rule not in _OUTSIDE_A_PREFIX]
        report.unchecked.append("the loader entry and the ICD file, which lie outside a prefix")
    return Report(findings, report.unchecked)


def _recipe_at(workspace: Workspace, name: str, versions: list[str]) -> tuple[Recipe, Release]:
    """The input's own release counts, wherever the lock has moved since."""
    recipe = workspace.choose(name)
    check_waivers(recipe)
    releases = filter(None, map(read_release, versions))
    release = next(releases, None) or workspace.required_lock(recipe.name).release
    return at_release(recipe, release), release
