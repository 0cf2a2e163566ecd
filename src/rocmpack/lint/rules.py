"""What a rule is, and the register that `explain`, the docs and the runners all read."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct

from rocmpack.errors import RocmpackError, suggestion
from rocmpack.recipe import rule_id

Severity = Literal["error", "warning"]
Scope = Literal["repository", "recipe", "waivers", "contents", "upgrade", "pkgbuild", "installation"]


class Problem(NamedTuple):
    subject: str  # what a waiver names
    message: str
    hint: str
    file: str = ""
    line: int = 0


Problems = Iterator[Problem]
Check = TypeVar("Check", bound=Callable[..., Problems])


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    subject: str
    message: str
    hint: str
    file: str
    line: int


class Rule(NamedTuple):
    id: str
    severity: Severity
    scope: Scope
    check: Callable[[Any], Problems]

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.check) or ""

    def findings(self, facts: object, file: str) -> Iterator[Finding]:
        for each in self.check(facts):
            yield Finding(self.id, self.severity, each.subject, each.message, each.hint, each.file or file, each.line)


RULES: dict[str, Rule] = {}


def rule(name: str, severity: Severity, scope: Scope) -> Callable[[Check], Check]:
    """Register a check. Its docstring is its explanation. An id never changes once it is released."""

    def register(check: Check) -> Check:
        RULES[name] = Rule(name, severity, scope, check)
        return check

    return register


def run(scope: Scope, facts: object, file: str) -> list[Finding]:
    return [found for each in RULES.values() if each.scope == scope for found in each.findings(facts, file)]


def find_rule(name: str, where: str = "") -> Rule:
    if rule_id(name) not in RULES:
        hint = suggestion(name, RULES, "rocmpack explain lists the rules")
        raise RocmpackError(f"{where}{': ' if where else ''}there is no rule named {name}", hint)
    return RULES[rule_id(name)]


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        dict.fromkeys(findings), key=lambda each: (each.severity, each.file, each.rule, each.line, each.subject)
    )
