"""Licence names: whether one is an SPDX expression, and the nearest one for an rpm's tag."""

import re
from functools import cache

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from rocmpack.system.distros import distros

UNKNOWN = "LicenseRef-unknown"  # for a text that is not recognised, or an empty tag


@cache
def canonical(text: str) -> str:
    """The expression as SPDX spells it; empty if it is none."""
    try:
        return canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return ""


def is_expression(text: str) -> bool:
    return canonical(text) == " ".join(text.split())


def expression_for(tag: str) -> str:
    """A tag that SPDX lacks becomes a `LicenseRef`, so that no more is claimed than AMD said."""
    tag = " ".join(tag.split())
    if known := distros().licences.get(tag.lower()) or canonical(tag):
        return known
    parts = re.split(r" and |, ", tag, flags=re.IGNORECASE)
    if len(parts) > 1 and "(" not in tag:
        return conjunction([expression_for(part) for part in parts])
    name = re.sub(r"[^A-Za-z0-9.]+", "-", tag).strip("-")
    return f"LicenseRef-{name}" if name else UNKNOWN


def terms(expressions: list[str]) -> list[str]:
    """The distinct licences that all apply."""
    found = set()
    for expression in expressions:
        if "(" in expression or " OR " in expression:
            found.add(expression)
        else:
            found.update(expression.split(" AND "))
    return sorted(found)


def conjunction(expressions: list[str]) -> str:
    parts = terms(expressions)
    if len(parts) == 1:
        return parts[0]
    return " AND ".join(f"({part})" if " OR " in part else part for part in parts)
