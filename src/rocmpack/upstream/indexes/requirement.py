"""What an archive asks of others. The forms are rpm's, in which Debian's `a | b` is `(a or b)`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from rocmpack.messages import DamagedError
from rocmpack.system.relations import OPERATORS, Relation, Version

MAX_NESTING = 32
_JOINERS = ("and", "or", "if", "unless", "with", "without")
# A name may hold brackets of its own, as in libc.so.6(GLIBC_2.34)(64bit).
_TOKEN = re.compile(r"[^\s()]+(?:\([^\s()]*\)[^\s()]*)*|[()]")


class Rich(NamedTuple):
    """The operands of `if` and `unless` are what is asked for, the condition, and any `else`."""

    operator: str
    operands: tuple["Requirement", ...]

    @property
    def is_single(self) -> bool:
        """Whether one archive must meet it alone."""
        return self.operator in ("with", "without")

    def in_force(self, holds: Callable[["Requirement"], bool]) -> tuple["Requirement", ...]:
        """What an `and`, an `if` or an `unless` asks for. `holds` judges a condition."""
        if self.operator == "and":
            return self.operands
        what, condition, *otherwise = self.operands
        applies = holds(condition) == (self.operator == "if")
        return (what,) if applies else tuple(otherwise)


Requirement = Relation | Rich


class VersionRules(NamedTuple):
    """Where rpm and dpkg differ."""

    compare: Callable[[Version, Version], int]  # -1, 0 or 1
    is_met: Callable[[Relation, Relation], bool]  # what is asked for, and what is provided


RPM_RULES = VersionRules(Version.compare_as_rpm, Relation.is_met_by)


def parse_rich(text: str) -> Requirement:
    tokens = _TOKEN.findall(text)[::-1]
    try:
        requirement = _operand(tokens, 0)
        if tokens:
            raise ValueError
    except (IndexError, ValueError) as error:
        raise DamagedError(f"the dependency {text[:200]!r} is malformed") from error
    return requirement


def _operand(tokens: list[str], depth: int) -> Requirement:
    token = tokens.pop()
    if token == ")" or token in _JOINERS or token in OPERATORS or depth > MAX_NESTING:
        raise ValueError
    if token != "(":
        return _relation(token, tokens)
    operands = [_operand(tokens, depth + 1)]
    joiners = []
    while (token := tokens.pop()) != ")":
        joiners.append(token)
        operands.append(_operand(tokens, depth + 1))
    if not joiners:
        return operands[0]
    if not _may_chain(*joiners):
        raise ValueError
    return Rich(joiners[0], tuple(operands))


def _relation(name: str, tokens: list[str]) -> Relation:
    if not tokens or tokens[-1] not in OPERATORS:
        return Relation(name)
    operator = tokens.pop()
    version = tokens.pop()
    if version in ("(", ")"):
        raise ValueError
    return Relation(name, operator, version)


def _may_chain(first: str, *rest: str) -> bool:
    if first in ("and", "or", "with"):
        return set(rest) <= {first}
    if first in ("if", "unless"):
        return rest in ((), ("else",))
    return first == "without" and not rest
