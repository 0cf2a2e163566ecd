"""What has changed since a commit or a clone. `bump` and `export` compare in the same way."""

from pathlib import Path

from msgspec import Struct

from rocmpack.lint.rule import Finding, Scope
from rocmpack.lint.rules.published import Upgrade
from rocmpack.lint.runner import check_waivers, find_rule, run, unwaived
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan
from rocmpack.plan.succession import remembering
from rocmpack.render.files import render_builds
from rocmpack.render.record import Record, record_of
from rocmpack.repo.clones import clone_directories, published_in, record_of_clones
from rocmpack.repo.published import record_at, shipped_in
from rocmpack.repo.workspace import Workspace
from rocmpack.repo.written import BUILD_FILES, files_in, written_in
from rocmpack.report.changes import Changes, compare


class Comparison(Struct, frozen=True):
    changes: Changes
    findings: list[Finding]


def diff(workspace: Workspace, plan: Plan, reference: str) -> Comparison | None:
    """None if `reference` is a commit that lacks the recipe."""
    check_waivers(plan.recipe)
    path = Path(reference)
    if path.is_file():
        before: Record | None = _record_of_file(path)
    elif path.is_dir() and ("/" in reference or _has_a_build(path)):
        before = _record_of_directory(workspace, plan, path)
    elif reference.startswith((".", "/")):  # no commit's name does
        raise RocmpackError(f"there is no {reference}", "name a clone, a .SRCINFO or a commit")
    else:
        before = record_at(workspace.root, plan.recipe.name, reference)
    if before is None:
        return None
    after = record_of(plan, render_builds(plan))
    findings = judge_upgrade(Upgrade(before, after), plan)
    findings += _judge_kernels(before, plan)
    return Comparison(compare(before, after), findings)


def judge_upgrade(
    upgrade: Upgrade, plan: Plan, scopes: tuple[Scope, ...] = ("history", "upgrade")
) -> list[Finding]:
    findings = []
    for scope in scopes:
        findings += run(scope, upgrade, plan.recipe.path)
    return unwaived(findings, plan.recipe, plan.release)


def _judge_kernels(before: Record, plan: Plan) -> list[Finding]:
    """`lint` finds this from the lock's memory, once there is a rendering to give it one."""
    if len(plan.builds) == 1:
        return []
    successor = remembering(plan, shipped_in(before), ())
    findings = find_rule("kernels-leave-host").findings(successor, plan.recipe.path)
    return unwaived(list(findings), plan.recipe, plan.release)


def _has_a_build(directory: Path) -> bool:
    """Otherwise its name is taken for a branch's."""
    inside = [f"*/{pattern}" for pattern in BUILD_FILES]
    return bool(files_in(directory, *BUILD_FILES, *inside))


def _record_of_file(path: Path) -> Record:
    if path.name == "PKGBUILD":
        path = path.with_name(".SRCINFO")
    name = path.name if path.suffix == ".spec" else ".SRCINFO"
    if path.is_file():
        record = written_in({name: path.read_bytes()})
        if record:
            return record
    hint = "name a .SRCINFO, as makepkg --printsrcinfo writes it, a clone or a commit"
    raise RocmpackError(f"{path} does not give a package's name and version", hint)


def _record_of_directory(workspace: Workspace, plan: Plan, directory: Path) -> Record:
    clones = [directory]
    if not files_in(directory, *BUILD_FILES):
        clones = list(clone_directories(directory, plan).values())
    published = [published_in(clone) for clone in clones]
    if record := record_of_clones(published, workspace.out(plan.recipe.name)):
        return record
    hint = "name a clone that has a .SRCINFO or a spec in its last commit"
    raise RocmpackError(f"nothing is published in {directory}", hint)
