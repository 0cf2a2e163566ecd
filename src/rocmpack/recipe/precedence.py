"""Which of two tables holds: a recipe's or its base's, one for some releases or one for all."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from rocmpack.recipe.document import Document
from rocmpack.recipe.schema import LISTS, Claim, Ranged, Recipe, filled, filled_in, name_values
from rocmpack.system.release import Release
from rocmpack.tree.paths import installed

# These are steps, and the base's are done first. Of other tables the first match wins.
_BASE_FIRST = ("edit", "move")
# Tables of these kinds make something, and replace another that makes the same thing.
_MAKERS = ("file", "link", "package")
# Sources and the packages' metadata are filled in where they are used, with a GPU's name too.
_FILLED = (
    *(key for key in LISTS if key != "source"),
    *("accounted_scripts", "add_to_path", "expect", "homepage", "keep", "loader"),
)


def merged(base: Document, own: Document) -> Document:
    result = _merged_by_key(_inheritance(base, own), own)
    for key in LISTS:
        inherited = [table | {"_inherited": True} for table in _surviving(base, own, key)]
        written = own.get(key, [])
        result[key] = inherited + written if key in _BASE_FIRST else written + inherited
    return result


def _inheritance(base: Document, own: Document) -> Document:
    # What the base took over is not what this recipe's users have.
    inheritance = {key: value for key, value in base.items() if key != "follows"}
    for chosen, opposite in (("merge", "separate"), ("separate", "merge")):
        if own.get("devel", {}).get(chosen) and opposite in base.get("devel", {}):
            inheritance["devel"] = inheritance["devel"] | {opposite: False}
    return inheritance


def _merged_by_key(base: Document, own: Document) -> Document:
    result = base | own
    for key in base.keys() & own.keys():
        if isinstance(own[key], dict):
            result[key] = _merged_by_key(base[key], own[key])
    return result


def _surviving(base: Document, own: Document, key: str) -> list[Document]:
    """The base's tables, less those that the recipe replaces in every release."""
    tables: list[Document] = base.get(key, [])
    if key == "source":
        names = {table.get("name", "") for table in own.get("source", [])}
        return [table for table in tables if table.get("name", "") not in names]
    if key not in _MAKERS:
        return tables

    values = name_values(own["name"])
    ranges = defaultdict(list)
    for kind in _MAKERS:
        for table in own.get(kind, []):
            ranges[_product(table, values)].append(table.get("releases", ""))
    surviving = []
    for table in tables:
        replaced_in = ranges[_product(table, values)]
        if not replaced_in:
            surviving.append(table)
        elif all(replaced_in):
            surviving.append(table | {"_overridden": True})
    return surviving


def _product(table: Document, values: Mapping[str, str]) -> str:
    """The path or the package that a table makes."""
    return installed(table["path"]) if "path" in table else filled(table["name"], values)


def at_release(recipe: Recipe, release: Release) -> Recipe:
    """The recipe with its placeholders filled in, and without the tables that others replace."""
    if recipe.written:
        return recipe
    values = recipe.values_at(release)
    changes: dict[str, Any] = {key: filled_in(getattr(recipe, key), values) for key in _FILLED}

    rivals: dict[str, list[Ranged]] = defaultdict(list)
    for kind in _MAKERS:
        for table in changes[kind]:
            if release.is_in(table.releases):
                rivals[_product(structs.asdict(table), values)].append(table)
    beaten = set()
    for tables in rivals.values():
        best = max(map(_rank, tables))
        beaten |= {table for table in tables if _rank(table) < best}
    for kind in _MAKERS:
        changes[kind] = tuple(table for table in changes[kind] if table not in beaten)

    changes["package"] = in_order_of_claim(changes["package"])
    return structs.replace(recipe, written=recipe, **changes)


def _rank(table: Ranged) -> tuple[bool, ...]:
    return not table.inherited, not table.overridden, bool(table.releases)


def in_order_of_claim(claims: tuple[Claim, ...]) -> tuple[Claim, ...]:
    """A claim on a library takes its kernels too, which would leave a base's GPUs nothing."""
    if any(claim.inherited and _is_for_gpus(claim) for claim in claims):
        return tuple(sorted(claims, key=_is_for_gpus, reverse=True))
    return claims


def _is_for_gpus(claim: Claim) -> bool:
    names_gpus = claim.paths and all("gfx" in pattern for pattern in claim.paths)
    return bool(claim.per or claim.gfx or names_gpus)
