"""What has changed since a commit, and whether its users can upgrade."""

from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.history import Upgrade
from rocmpack.lint.runner import check_waivers, run, unwaived
from rocmpack.plan.planner import Plan
from rocmpack.report.changes import Changes, compare
from rocmpack.report.record import record_of


def diff(before: Plan, after: Plan, is_committed: bool = True) -> tuple[Changes, list[Finding]]:
    recipe = after.recipe
    check_waivers(recipe)
    upgrade = Upgrade(before, after)
    findings = run("history", upgrade, recipe.path) if is_committed else []
    findings += run("upgrade", upgrade, recipe.path)
    changes = compare(record_of(before), record_of(after))
    return changes, unwaived(findings, recipe, after.release)
