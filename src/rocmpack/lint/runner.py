"""Running the rules on each kind of input, and applying a recipe's waivers."""

import importlib
import pkgutil

from msgspec import structs

from rocmpack.lint import rules
from rocmpack.lint.contents import Contents, contents_of
from rocmpack.lint.rule import BLIND_SPOTS, DECLARED, Finding, Report, Rule, Scope, in_order
from rocmpack.lint.rules import handwritten_contents, intent, repository
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.lint.rules.history import Upgrade
from rocmpack.messages import RocmpackError, suggestion
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Recipe, in_force, rule_id
from rocmpack.system.release import Release

_OUTSIDE_A_PREFIX = ("no-loader-entry", "missing-icd", "missing-gpu-ids")


def judge_checkout(checkout: repository.Checkout, plan: Plan) -> Report:
    """Every finding for one recipe, less those that it waives."""
    where = checkout.recipe.path
    contents = contents_of(plan)
    findings = run("repository", checkout, where)
    findings += run("recipe", plan, where)
    findings += run("contents", contents, where)
    findings += _unused_waivers(plan, findings)
    blind_spots = unchecked("repository", checkout)
    blind_spots += unchecked("recipe", plan)
    blind_spots += unchecked("contents", contents)
    return Report(in_order(unwaived(findings, plan)), blind_spots)


def judge_unplanned(checkout: repository.Checkout) -> Report:
    """What can be told of a recipe whose lock is absent, torn or too stale to plan."""
    recipe = checkout.recipe
    packages = f"the packages of {recipe.name}, for want of a lock that can be used"
    return Report(run("repository", checkout, recipe.path), [packages])


def lint_checkout(
    checkout: repository.Checkout, plan: Plan | None, before: Plan | None = None
) -> list[Finding]:
    """The same findings, with those of the upgrade from an earlier plan."""
    if plan is None:
        return judge_unplanned(checkout).findings
    findings = judge_checkout(checkout, plan).findings
    if before:
        findings += lint_upgrade(before, plan)
    return in_order(findings)


def _unused_waivers(plan: Plan, findings: list[Finding]) -> list[Finding]:
    # Whether a waiver for another kind of input is of use cannot be told from one lock.
    waivers = [
        waiver
        for waiver in in_force(plan.recipe.waiver, plan.release)
        if RULES[waiver.rule].scope not in ("upgrade", "history")
    ]
    return run("waivers", intent.Waived(waivers, findings), plan.recipe.path)


def lint_upgrade(before: Plan, after: Plan) -> list[Finding]:
    findings = run("upgrade", Upgrade(before, after), after.recipe.path)
    return unwaived(findings, after)


def lint_history(committed: Plan, plan: Plan) -> list[Finding]:
    findings = run("history", Upgrade(committed, plan), plan.recipe.path)
    return unwaived(findings, plan) + lint_upgrade(committed, plan)


def judge_contents(contents: Contents, where: str, is_bare_prefix: bool) -> Report:
    findings = run("contents", contents, where)
    blind_spots = unchecked("contents", contents)
    if is_bare_prefix:
        findings = [finding for finding in findings if finding.rule not in _OUTSIDE_A_PREFIX]
        blind_spots.append("the loader entry and the ICD file, which lie outside a prefix")
    return Report(findings, blind_spots)


def judge_pkgbuild(facts: Handwritten, where: str) -> Report:
    findings = run("pkgbuild", facts, where)
    contents = handwritten_contents.contents_shown(facts)
    for name in handwritten_contents.SHOWN_BY_TEXT:
        for finding in RULES[name].findings(contents, where):
            if finding.subject != "releases":  # leftover-source says that more exactly
                findings.append(handwritten_contents.located(finding, facts))
    return Report(findings, unchecked("pkgbuild", facts))


def unwaived(findings: list[Finding], plan: Plan) -> list[Finding]:
    return waived_by(plan.recipe, plan.release, Report(findings)).findings


def waived_by(recipe: Recipe, release: Release, report: Report) -> Report:
    """A report without the findings that a recipe waives."""
    findings = [
        finding
        for finding in report.findings
        if not recipe.waives(release, finding.rule, finding.subject)
    ]
    return structs.replace(report, findings=findings)


def check_waivers(recipe: Recipe) -> None:
    for waiver in recipe.waiver:
        find_rule(waiver.rule, recipe.path)


def _all_rules() -> dict[str, Rule]:
    for module in pkgutil.iter_modules(rules.__path__):
        importlib.import_module(f"{rules.__name__}.{module.name}")
    return DECLARED


RULES = _all_rules()


def rules_of(scope: Scope) -> list[Rule]:
    return [rule for rule in RULES.values() if rule.scope == scope]


def run(scope: Scope, facts: object, file: str) -> list[Finding]:
    findings: list[Finding] = []
    for rule in rules_of(scope):
        findings += rule.findings(facts, file)
    return findings


def unchecked(scope: Scope, facts: object) -> list[str]:
    """What the rules of a scope cannot judge from these facts."""
    lines: list[str] = []
    for admit in BLIND_SPOTS[scope]:
        lines += admit(facts)
    return lines


def find_rule(name: str, where: str = "") -> Rule:
    if rule := RULES.get(rule_id(name)):
        return rule
    message = f"there is no rule named {name}"
    hint = suggestion(name, RULES, "rocmpack explain lists the rules")
    raise RocmpackError(f"{where}: {message}" if where else message, hint)
