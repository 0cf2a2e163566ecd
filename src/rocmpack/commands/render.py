"""From a recipe and its lock to the files in `out/`, offline."""

from msgspec import Struct

from rocmpack.commands.lint import judge_plan
from rocmpack.lint.rule import Finding
from rocmpack.lock.pins import Lock
from rocmpack.messages import printable
from rocmpack.plan.planner import Plan
from rocmpack.repo.journal import report
from rocmpack.repo.output import save
from rocmpack.repo.workspace import Workspace, plan_of
from rocmpack.report.changes import Changes


class Rendered(Struct, frozen=True):
    plan: Plan
    written: list[str]
    notes: list[str]
    findings: list[Finding]
    changes: Changes | None  # None if there is nothing to compare with


def render(
    workspace: Workspace, name: str, next_release: bool, pkgrel: int | None, reason: str
) -> Rendered:
    recipe = workspace.recipe(name)
    lock = workspace.required_lock(name)
    reason = printable(" ".join(reason.split()))
    if next_release:
        lock = lock.with_next_pkgrel(reason)
    elif pkgrel:
        lock = _with_pkgrel(lock, pkgrel, reason)
    plan = plan_of(recipe, lock)
    saved = save(workspace, plan, lock_too=next_release or bool(pkgrel))
    findings = judge_plan(plan, saved.checkout).findings
    return Rendered(plan, saved.changed, saved.notes, findings, None)


def _with_pkgrel(lock: Lock, pkgrel: int, reason: str) -> Lock:
    if pkgrel < lock.pins.pkgrel:
        fall = f"pkgrel falls from {lock.pins.pkgrel} to {pkgrel}"
        report(f"{fall}, so whoever has the higher one gets no upgrade")
    return lock.with_pkgrel(pkgrel, reason)
