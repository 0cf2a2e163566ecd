"""Debian's versions and relations, as in its Policy Manual, sections 5.6.12 and 7.1."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from rocmpack.messages import DamagedError
from rocmpack.system.relations import OPERATORS, Relation, Version
from rocmpack.upstream.indexes.requirement import Requirement, Rich, VersionRules

VERSION = r"(?:[0-9]{1,9}:)?[A-Za-z0-9][A-Za-z0-9.+~:-]{0,199}"
# The single signs are an old spelling, and include equality.
_SIGNS = {"<<": "<", "<=": "<=", "<": "<=", "=": "=", ">": ">=", ">=": ">=", ">>": ">"}
_RELATION = re.compile(
    r"(?P<name>[A-Za-z0-9][A-Za-z0-9+._-]*)(?::[a-z0-9-]+)?\s*"
    rf"(?:\(\s*(?P<sign><<|<=|>=|>>|[<=>])\s*(?P<version>{VERSION})\s*\))?"
)
_RUNS = re.compile(r"([^0-9]*)([0-9]*)")
_NOTHING = ([0], 0)  # the weight of a run that the shorter version lacks


def compare_versions(first: Version, second: Version) -> int:
    if first.epoch != second.epoch:
        return -1 if first.epoch < second.epoch else 1
    order = _compare(first.version, second.version)
    return order or _compare(first.release, second.release)


def _compare(first: str, second: str) -> int:
    pairs = zip_longest(_weights(first), _weights(second), fillvalue=_NOTHING)
    for ours, theirs in pairs:
        if ours < theirs:
            return -1
        if ours > theirs:
            return 1
    return 0


def _weights(version: str) -> Iterator[tuple[list[int], int]]:
    """A tilde sorts before the end of the text, and letters before all other signs."""
    for text, number in _RUNS.findall(version):
        ranks = [_rank(character) for character in text]
        yield [*ranks, 0], int(number or 0)


def _rank(character: str) -> int:
    if character == "~":
        return -1
    if character.isalpha():
        return ord(character)
    return ord(character) + 256


def is_met(need: Relation, provided: Relation) -> bool:
    """Unlike rpm, dpkg wants a version where one is asked for, and compares the revision too."""
    if need.name != provided.name:
        return False
    if not need.operator:
        return True
    if not provided.version:
        return False
    offered = Version.parse(provided.version)
    wanted = Version.parse(need.version)
    return compare_versions(offered, wanted) in OPERATORS[need.operator]


DPKG_RULES = VersionRules(compare_versions, is_met)


def parse_relations(field: str) -> tuple[Requirement, ...]:
    """A field such as Depends."""
    relations: list[Requirement] = []
    for relation in filter(str.strip, field.split(",")):
        choices = tuple(map(_relation, relation.split("|")))
        if len(choices) == 1:
            relations += choices
        else:
            relations.append(Rich("or", choices))
    return tuple(relations)


def parse_provides(field: str) -> tuple[Relation, ...]:
    return tuple(map(_relation, filter(str.strip, field.split(","))))


def _relation(text: str) -> Relation:
    found = _RELATION.fullmatch(text.strip())
    if found is None:
        raise DamagedError(f"the relation {text.strip()[:200]!r} is malformed")
    if not found["sign"]:
        return Relation(found["name"])
    return Relation(found["name"], _SIGNS[found["sign"]], found["version"])
