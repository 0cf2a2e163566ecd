"""What an archive asks of others. The forms are rpm's, in which Debian's `a | b` is `(a or b)`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct
from rpm_version import evr_compare

from rocmpack.messages import DamagedError

MAX_NESTING = 32
COMPARISONS = {"<": (-1,), "<=": (-1, 0), "=": (0,), ">=": (0, 1), ">": (1,)}
_OPERATORS = ("and", "or", "if", "unless", "with", "without")
# A name may hold brackets of its own, as in libc.so.6(GLIBC_2.34)(64bit).
_TOKEN = re.compile(r"[^\s()]+(?:\([^\s()]*\)[^\s()]*)*|[()]")


class Capability(NamedTuple):
    name: str
    comparison: str = ""
    version: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))

    def is_met_by(self, provided: "Capability") -> bool:
        """As rpm judges it."""
        if self.name != provided.name:
            return False
        if not self.comparison or provided.comparison != "=":
            return True
        wanted, offered = self.version, provided.version
        if "-" not in wanted or "-" not in offered:  # without a release, any release will do
            wanted = wanted.partition("-")[0]
            offered = offered.partition("-")[0]
        return compare_versions(offered, wanted) in COMPARISONS[self.comparison]


class Rich(NamedTuple):
    """The operands of `if` and `unless` are what is asked for, the condition, and any `else`."""

    operator: str
    operands: tuple["Requirement", ...]


Requirement = Capability | Rich


class VersionRules(Struct, frozen=True):
    """Where rpm and dpkg differ."""

    compare: Callable[[str, str], int]  # -1, 0 or 1
    is_met: Callable[[Capability, Capability], bool]  # what is asked for, and what is provided


def compare_versions(first: str, second: str) -> int:
    return int(evr_compare(_with_epoch(first), _with_epoch(second)))


RPM_RULES = VersionRules(compare_versions, Capability.is_met_by)


def _with_epoch(version: str) -> str:
    return version if ":" in version else f"0:{version}"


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
    if token == ")" or token in _OPERATORS or token in COMPARISONS or depth > MAX_NESTING:
        raise ValueError
    if token != "(":
        return _capability(token, tokens)
    operands = [_operand(tokens, depth + 1)]
    operators = []
    while (token := tokens.pop()) != ")":
        operators.append(token)
        operands.append(_operand(tokens, depth + 1))
    if not operators:
        return operands[0]
    if not _may_chain(*operators):
        raise ValueError
    return Rich(operators[0], tuple(operands))


def _capability(name: str, tokens: list[str]) -> Capability:
    if not tokens or tokens[-1] not in COMPARISONS:
        return Capability(name)
    comparison = tokens.pop()
    version = tokens.pop()
    if version in ("(", ")"):
        raise ValueError
    return Capability(name, comparison, version)


def _may_chain(first: str, *rest: str) -> bool:
    if first in ("and", "or", "with"):
        return all(operator == first for operator in rest)
    if first in ("if", "unless"):
        return rest in ((), ("else",))
    return first == "without" and not rest
