"""Running the rules on each kind of input, and applying a recipe's waivers."""

import importlib
import os
from functools import cache

from rocmpack.lint import rules
from rocmpack.lint.rule import BLIND_SPOTS, DECLARED, Finding, Report, Rule, Scope
from rocmpack.messages import RocmpackError, suggestion
from rocmpack.recipe.schema import Recipe, rule_id
from rocmpack.system.release import Release

# The rules of these scopes are in the modules whose names start so, which no other scope loads.
_APART: dict[Scope, str] = {
    "pkgbuild": "handwritten",
    "installation": "installation",
    "repository": "repository",
    "history": "published",
    "upgrade": "published",
}


def judge(scope: Scope, facts: object, file: str) -> Report:
    return Report(run(scope, facts, file), unchecked(scope, facts))


def run(scope: Scope, facts: object, file: str) -> list[Finding]:
    return [finding for rule in rules_of(scope) for finding in rule.findings(facts, file)]


def unchecked(scope: Scope, facts: object) -> list[str]:
    """What the rules of a scope cannot judge from these facts."""
    _load(_APART.get(scope, ""))
    return [line for admit in BLIND_SPOTS[scope] for line in admit(facts)]


def unwaived(findings: list[Finding], recipe: Recipe, release: Release) -> list[Finding]:
    return [found for found in findings if not recipe.waives(release, found.rule, found.subject)]


def check_waivers(recipe: Recipe) -> None:
    for waiver in recipe.waiver:
        find_rule(waiver.rule, recipe.path)


def find_rule(name: str, where: str = "") -> Rule:
    _load("")
    if rule := DECLARED.get(rule_id(name)) or all_rules().get(rule_id(name)):
        return rule
    message = f"there is no rule named {name}"
    hint = suggestion(name, DECLARED, "rocmpack explain lists the rules")
    raise RocmpackError(f"{where}: {message}" if where else message, hint)


def rules_of(scope: Scope) -> list[Rule]:
    _load(_APART.get(scope, ""))
    return [rule for rule in DECLARED.values() if rule.scope == scope]


def all_rules() -> dict[str, Rule]:
    for group in ("", *_APART.values()):
        _load(group)
    return DECLARED


@cache
def _load(group: str) -> None:
    for file in sorted(os.listdir(rules.__path__[0])):
        its_group = next(filter(file.startswith, _APART.values()), "")
        if file.endswith(".py") and its_group == group and file != "__init__.py":
            importlib.import_module(f"{rules.__name__}.{file.removesuffix('.py')}")
