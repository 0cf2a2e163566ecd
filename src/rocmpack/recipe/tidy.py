"""Removing the differences that mean nothing: closing slashes, letter case, stray spaces."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from msgspec import structs

from rocmpack.gpu.cards import parse_gpus
from rocmpack.gpu.targets import in_order
from rocmpack.recipe.schema import (
    LISTS,
    Additions,
    Claim,
    Devel,
    File,
    Link,
    Move,
    Ranged,
    Recipe,
    Source,
    Waiver,
    rule_id,
)
from rocmpack.system import spdx
from rocmpack.tree.paths import PREFIX

Described = TypeVar("Described", Recipe, Devel, Claim)
A = TypeVar("A", bound=Additions)

_DEFAULT = Recipe(name="")


def tidied(recipe: Recipe, where: str) -> Recipe:
    changes: dict[str, Any] = {}
    for key in LISTS:
        changes[key] = tuple(_tidy_table(table, where) for table in getattr(recipe, key))
    changes["maintainer"] = _one_line(recipe.maintainer)
    changes["co_maintainers"] = tuple(map(_one_line, recipe.co_maintainers))
    changes["contributors"] = tuple(map(_one_line, recipe.contributors))
    prefix = _directory(recipe.prefix)
    changes["prefix"] = "" if prefix == PREFIX else prefix
    changes["add_to_path"] = tuple(
        _directory(directory).removeprefix(f"{PREFIX}/") for directory in recipe.add_to_path
    )
    changes["slim"] = structs.replace(recipe.slim, gfx=_gpus(recipe.slim.gfx, where))
    if recipe.devel != _DEFAULT.devel:
        changes["devel"] = _tidy_metadata(recipe.devel)
    is_from_rpms = all(source.format == "rpm" for source in recipe.main_sources)
    if recipe.description == _DEFAULT.description and not is_from_rpms:
        changes["description"] = recipe.description.replace("rpms", "builds")
    return _tidy_metadata(structs.replace(recipe, **changes))


def _tidy_table(table: Ranged, where: str) -> Ranged:
    releases = re.sub(r"^(?=\d)", "==", table.releases.strip())
    table = structs.replace(table, releases=releases)
    match table:
        case Source():
            url = table.url.strip().rstrip("/")
            fingerprint = table.fingerprint.replace(" ", "").upper()
            name = table.name.strip().lower()
            return structs.replace(table, name=name, url=url, fingerprint=fingerprint)
        case Move():
            return structs.replace(table, source=table.source.rstrip("/"), to=table.to.rstrip("/"))
        case File() | Link():
            return structs.replace(table, path=table.path.rstrip("/"))
        case Waiver():
            return structs.replace(table, rule=rule_id(table.rule))
        case Claim():
            sources = tuple(name.strip().lower() for name in table.sources)
            gfx = _gpus(table.gfx, where)
            claim = structs.replace(table, name=table.name.strip(), gfx=gfx, sources=sources)
            return _tidy_metadata(claim)
    return table


def _tidy_metadata(package: Described) -> Described:
    return structs.replace(
        package,
        description=_one_line(package.description),
        licences=tuple(spdx.canonical(text) or text for text in package.licences),
        arch=_tidy_additions(package.arch),
        rpm=_tidy_additions(package.rpm),
    )


def _tidy_additions(additions: A) -> A:
    changes: dict[str, object] = {}
    for key, value in structs.asdict(additions).items():
        if isinstance(value, str):
            changes[key] = "\n".join(line.rstrip() for line in value.strip().split("\n"))
        else:
            changes[key] = tuple(_one_line(item) for item in value)
    tidy = structs.replace(additions, **changes)
    # A digest leaves out only the very object that is the default.
    return additions if tidy == additions else tidy


def _gpus(typed: Iterable[str], where: str) -> tuple[str, ...]:
    return in_order(gpu for text in typed for gpu in parse_gpus(text, where))


def _directory(typed: str) -> str:
    return re.sub(r"(?<=[^/])/+$", "", typed.strip())


def _one_line(text: str) -> str:
    return " ".join(text.split())
