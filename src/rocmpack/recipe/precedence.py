"""Which of two tables holds: a recipe's or its base's, one for some releases or one for all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from msgspec import structs

from rocmpack.recipe.document import Document
from rocmpack.recipe.schema import (
    LISTS,
    Claim,
    File,
    Ranged,
    Recipe,
    TextEdit,
    filled,
    filled_in,
    in_force,
    name_values,
)
from rocmpack.system.release import Release
from rocmpack.tree.paths import PREFIX, basename, installed

# These are steps, and the base's are done first. Of other tables the first match wins.
_BASE_FIRST = ("edit", "move")
# Tables of these kinds make something, and replace another that makes the same thing.
_MAKERS = ("file", "link", "package")
_OPPOSITES = {"merge": "separate", "separate": "merge"}  # in [devel]
# Sources and the packages' metadata are filled in where they are used, with a GPU's name too.
_FILLED = (
    *(key for key in LISTS if key != "source"),
    *("accounted_scripts", "add_to_path", "expect", "homepage", "keep", "loader"),
)


def merged(base: Document, own: Document) -> Document:
    result = _merged_by_key(_inheritance(base, own), own)
    for key in LISTS:
        surviving = _surviving(base, own, key)
        inherited = [table | {"_inherited": True} for table in surviving]
        written = own.get(key, [])
        if key in _BASE_FIRST:
            result[key] = inherited + written
        else:
            result[key] = written + inherited
    return result


def _inheritance(base: Document, own: Document) -> Document:
    inheritance = dict(base)
    inheritance.pop("follows", None)  # what the base took over is not what our users have

    own_devel = own.get("devel", {})
    base_devel = base.get("devel", {})
    for chosen, opposite in _OPPOSITES.items():
        if own_devel.get(chosen) and opposite in base_devel:
            inheritance["devel"] = base_devel | {opposite: False}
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
        own_sources = own.get("source", [])
        names = {table.get("name", "") for table in own_sources}
        return [table for table in tables if table.get("name", "") not in names]
    if key not in _MAKERS:
        return tables

    values = name_values(own["name"])
    ranges = defaultdict(list)
    for kind in _MAKERS:
        for table in own.get(kind, []):
            product = _product(table, values)
            ranges[product].append(table.get("releases", ""))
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
    if table.get("_slashed") and table.get("source"):
        return installed(table["path"]) + "/" + basename(table["source"])
    if "path" in table:
        return installed(table["path"])
    return filled(table["name"], values)


def at_release(recipe: Recipe, release: Release) -> Recipe:
    """The recipe with its placeholders filled in, and without the tables that others replace."""
    if recipe.written:
        return recipe
    values = recipe.values_at(release)
    planned = values | {"prefix": PREFIX}  # paths move to another prefix only in the end
    keys: dict[str, Any] = {}
    for key in _FILLED:
        keys[key] = filled_in(getattr(recipe, key), planned)
    keys["file"] = tuple(_completed(file, values) for file in keys["file"])
    keys["edit"] = tuple(_with_texts(edit, values) for edit in keys["edit"])

    makers = chain.from_iterable(keys[kind] for kind in _MAKERS)
    beaten = _beaten(in_force(makers, release), values)
    for kind in _MAKERS:
        keys[kind] = tuple(table for table in keys[kind] if table not in beaten)
    keys["package"] = in_order_of_claim(keys["package"])
    return structs.replace(recipe, written=recipe, **keys)


def _completed(file: File, values: Mapping[str, str]) -> File:
    if file.placeholders:
        return structs.replace(file, text=filled(file.text, values))
    if file.slashed and file.source:  # a copy goes into the directory under its own name
        path = f"{file.path}/{basename(file.source)}"
        return structs.replace(file, path=path, slashed=False)
    return file


def _with_texts(edit: TextEdit, values: Mapping[str, str]) -> TextEdit:
    if not edit.placeholders:
        return edit
    old = filled(edit.old, values)
    new = filled(edit.new, values)
    return structs.replace(edit, old=old, new=new)


def _beaten(tables: Iterable[Ranged], values: Mapping[str, str]) -> set[Ranged]:
    rivals = defaultdict(list)
    for table in tables:
        product = _product(structs.asdict(table), values)
        rivals[product].append(table)
    beaten = set()
    for same in rivals.values():
        best = max(map(_rank, same))
        beaten |= {table for table in same if _rank(table) < best}
    return beaten


def _rank(table: Ranged) -> tuple[bool, ...]:
    return not table.inherited, not table.overridden, bool(table.releases)


def in_order_of_claim(claims: tuple[Claim, ...]) -> tuple[Claim, ...]:
    """A claim on a library takes its kernels too, which would leave a base's GPUs nothing."""
    if any(claim.inherited and _is_for_gpus(claim) for claim in claims):
        return tuple(sorted(claims, key=_is_for_gpus, reverse=True))
    return claims


def _is_for_gpus(claim: Claim) -> bool:
    if claim.per or claim.gfx:
        return True
    return bool(claim.paths) and all("gfx" in pattern for pattern in claim.paths)
