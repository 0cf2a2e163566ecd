"""From a recipe and its lock to the files in `out/`, offline."""

from collections.abc import Sequence

from msgspec import Struct, structs

from rocmpack.commands.lint import judge_plan
from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.repository import shared_package_name
from rocmpack.messages import RocmpackError, printable
from rocmpack.plan.planner import Plan
from rocmpack.repo.atomic import write_files
from rocmpack.repo.journal import report, reported
from rocmpack.repo.lockfiles import write_lock
from rocmpack.repo.output import checkout_of, write_stamped
from rocmpack.repo.workspace import Workspace, plan_of
from rocmpack.report.changes import Changes


class Rendered(Struct, frozen=True):
    plan: Plan
    written: list[str]
    notes: list[str]
    findings: list[Finding]
    changes: Changes | None = None  # None if there is nothing to compare with
    previous: str | None = None  # the release that was pinned before a bump
    republished: Sequence[object] = ()  # what --accept-republished has accepted


def render(
    workspace: Workspace, name: str, next_release: bool, pkgrel: int | None, reason: str
) -> Rendered:
    recipe = workspace.recipe(name)
    lock = workspace.required_lock(name)
    reason = printable(" ".join(reason.split()))
    if next_release:
        lock = lock.with_next_pkgrel(reason)
    elif pkgrel:
        if pkgrel < lock.pins.pkgrel:
            fall = f"pkgrel falls from {lock.pins.pkgrel} to {pkgrel}"
            report(f"{fall}, so whoever has the higher one gets no upgrade")
        lock = lock.with_pkgrel(pkgrel, reason)
    return write_out(workspace, plan_of(recipe, lock), lock_too=next_release or bool(pkgrel))


def write_out(workspace: Workspace, plan: Plan, lock_too: bool, new_recipe: str = "") -> Rendered:
    """Write `out/`, and the lock if asked. This is done inside `Workspace.writing`."""
    earlier_reports = len(reported())
    workspace.refuse_changes()
    checkout = checkout_of(workspace, plan)
    for problem in shared_package_name(checkout):
        raise RocmpackError(problem.message, problem.hint)

    changed = []
    if new_recipe:
        changed += write_files({workspace.root / plan.recipe.path: new_recipe.encode()})
    for output in checkout.outputs:
        changed += write_stamped(workspace.out(output.pkgbase), output.rendered, checkout.inputs)
    if lock_too:
        changed += write_lock(workspace.lock_directory(plan.recipe.name), plan.lock)
    workspace.forget(changed)

    outputs = [structs.replace(output, found=output.rendered) for output in checkout.outputs]
    findings = judge_plan(plan, structs.replace(checkout, outputs=outputs)).findings
    written = [str(path.relative_to(workspace.root)) for path in changed]
    return Rendered(plan, written, reported()[earlier_reports:], findings)
