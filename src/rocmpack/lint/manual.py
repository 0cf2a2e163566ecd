"""The rules as text: for `rocmpack explain`, and as the page in `docs/`."""

import textwrap
from collections.abc import Iterator
from functools import cache

from rocmpack.data import load
from rocmpack.lint.rule import Rule, Scope
from rocmpack.lint.runner import all_rules, rules_of
from rocmpack.messages import RocmpackError, suggestion
from rocmpack.recipe.schema import rule_id

_TITLES: dict[Scope, str] = {
    "repository": "The packaging repository",
    "recipe": "The recipe",
    "waivers": "Waivers",
    "contents": "Contents: plans, built packages and trees",
    "upgrade": "Upgrades",
    "history": "Against what was published, for bump, diff and export",
    "pkgbuild": "Hand-written PKGBUILDs",
    "installation": "Installations, for doctor",
}
_SPLIT_TITLE = "The split, as why prints it"
_WIDTH = 100
_RECIPES_OWN = {
    "recipe rule": "A `[[rule]]` of the recipe gave the path its role, by the pattern shown.",
    "recipe file": "A `[[file]]` of the recipe makes this file.",
    "recipe link": "A `[[link]]` of the recipe makes this link.",
}
_INTRODUCTION = """\
# Rules

This page is the output of `rocmpack explain --format markdown`. [Checking](checking.md) tells
how to run the rules and how to waive a finding."""


def explained(typed: str) -> Iterator[str]:
    """A rule of lint's, or one of the split's as `why` prints it."""
    name = rule_id(typed)
    rules = all_rules()
    reasons = explanations() | _RECIPES_OWN
    reason = next((known for known in reasons if _is_named(name, known)), None)
    if name not in rules and not reason:
        hint = suggestion(name, [*rules, *reasons], "rocmpack explain lists the rules")
        raise RocmpackError(f"there is no rule named {typed}", hint)
    if name in rules:
        yield from explanation(rules[name])
    if name in rules and reason:
        yield ""
    if reason:
        yield f"{reason} (a rule of the split)"
        yield "\n" + textwrap.fill(reasons[reason], _WIDTH)


def _is_named(typed: str, reason: str) -> bool:
    """`why` prints a recipe's rule with its pattern."""
    return typed == reason.replace(" ", "-") or f"{typed} ".startswith(f"{reason} ")


def explanation(rule: Rule) -> Iterator[str]:
    yield f"{rule.id} ({rule.severity})"
    for paragraph in rule.explanation.split("\n\n"):
        yield "\n" + textwrap.fill(paragraph, _WIDTH)


def index() -> Iterator[str]:
    for title, rules in _sections():
        yield title
        for rule in rules:
            yield _entry(f"{rule.id:<25} {rule.severity:<8}", rule.explanation)
    yield _SPLIT_TITLE
    for name, text in sorted(explanations().items()):
        yield _entry(f"{name:<34}", text)


def _entry(columns: str, text: str) -> str:
    room = _WIDTH - len(columns) - 3
    return f"  {columns} {textwrap.shorten(text, room, placeholder='...')}"


def page() -> Iterator[str]:
    yield _INTRODUCTION
    for title, rules in _sections():
        yield f"\n## {title}\n\n| Rule | Severity | Finding |\n|---|---|---|"
        for rule in rules:
            text = " ".join(rule.explanation.split())
            yield f"| `{rule.id}` | {rule.severity} | {text} |"
    yield f"\n## {_SPLIT_TITLE}\n\n| Rule | Reason |\n|---|---|"
    for name, text in sorted(explanations().items()):
        yield f"| `{name}` | {text} |"


def _sections() -> Iterator[tuple[str, list[Rule]]]:
    for scope, title in _TITLES.items():
        yield title, sorted(rules_of(scope), key=lambda rule: rule.id)


@cache
def explanations() -> dict[str, str]:
    texts = load("reasons", dict[str, str])
    return {name: " ".join(text.split()) for name, text in texts.items()}
