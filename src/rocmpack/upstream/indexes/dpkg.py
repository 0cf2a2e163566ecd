"""Debian's versions and relations, as in its Policy Manual, sections 5.6.12 and 7.1."""

import re
from itertools import zip_longest

from rocmpack.formats.control import split_version
from rocmpack.messages import DamagedError
from rocmpack.upstream.indexes.requirement import (
    COMPARISONS,
    Capability,
    Requirement,
    Rich,
    VersionRules,
)

VERSION = r"(?:[0-9]{1,9}:)?[A-Za-z0-9][A-Za-z0-9.+~:-]{0,199}"
# The single signs are an old spelling, and include equality.
_SIGNS = {"<<": "<", "<=": "<=", "<": "<=", "=": "=", ">": ">=", ">=": ">=", ">>": ">"}
_RELATION = re.compile(
    r"(?P<name>[A-Za-z0-9][A-Za-z0-9+._-]*)(?::[a-z0-9-]+)?\s*"
    rf"(?:\(\s*(?P<sign><<|<=|>=|>>|[<=>])\s*(?P<version>{VERSION})\s*\))?"
)
_RUNS = re.compile(r"([^0-9]*)([0-9]*)")


def compare_versions(first: str, second: str) -> int:
    for ours, theirs in zip(split_version(first), split_version(second), strict=True):
        runs = zip_longest(_RUNS.findall(ours), _RUNS.findall(theirs), fillvalue=("", ""))
        for our_run, their_run in runs:
            left, right = _weight(*our_run), _weight(*their_run)
            if left != right:
                return -1 if left < right else 1
    return 0


def _weight(text: str, number: str) -> tuple[list[int], int]:
    """A tilde sorts before the end of the text, and letters before all other signs."""
    return [*map(_rank, text), 0], int(number or 0)


def _rank(character: str) -> int:
    if character == "~":
        return -1
    return ord(character) if character.isalpha() else ord(character) + 256


def is_met(need: Capability, provided: Capability) -> bool:
    """Unlike rpm, dpkg wants a version where one is asked for, and compares the revision too."""
    if need.name != provided.name:
        return False
    if not need.comparison:
        return True
    if not provided.version:
        return False
    return compare_versions(provided.version, need.version) in COMPARISONS[need.comparison]


DPKG_RULES = VersionRules(compare_versions, is_met)


def parse_relations(field: str) -> tuple[Requirement, ...]:
    """A field such as Depends."""
    relations: list[Requirement] = []
    for relation in filter(str.strip, field.split(",")):
        choices = tuple(map(_capability, relation.split("|")))
        relations.append(choices[0] if len(choices) == 1 else Rich("or", choices))
    return tuple(relations)


def parse_provides(field: str) -> tuple[Capability, ...]:
    return tuple(map(_capability, filter(str.strip, field.split(","))))


def _capability(text: str) -> Capability:
    found = _RELATION.fullmatch(text.strip())
    if found is None:
        raise DamagedError(f"the relation {text.strip()[:200]!r} is malformed")
    if not found["sign"]:
        return Capability(found["name"])
    return Capability(found["name"], _SIGNS[found["sign"]], found["version"])
