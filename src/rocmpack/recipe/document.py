"""One recipe file, as people type and save it, to TOML tables that have the recipe's shape."""

import re
import tomllib
from typing import Any

import msgspec
from msgspec import structs

from rocmpack.messages import RocmpackError, nearest, printable
from rocmpack.recipe import schema
from rocmpack.recipe.schema import LISTS, Recipe, Table

Document = dict[str, Any]

MAX_BYTES = 1 << 20

_TABLES: dict[str, type[Table]] = {
    **LISTS,
    "loader": schema.LoaderChoice,
    "expect": schema.Wanted,
    "slim": schema.Slim,
    "keep": schema.Keep,
    "follows": schema.Follows,
    "arch": schema.ArchAdditions,
    "rpm": schema.RpmAdditions,
    "devel": schema.Devel,
}
_CHOICES = {
    "role": "runtime, devel or drop",
    "provides_in": "runtime or devel",
    "rest": "drop or devel",
    "per": '"family" or "gfx"',
    "formats": '["arch"], ["rpm"] or both',
    "schema": "1, or upgrade rocmpack",
}
_TYPE_HINTS = {
    "str": "put one value in quotes",
    "int": "write a whole number from 0 up, without quotes",
    "bool": "write true or false",
    "array": 'write a list, such as ["a", "b"]',
    "object": "write it as a table, under a name in brackets",
}
# What packagers type out of habit, and what a recipe has for it.
_HABITS = {
    "patch": "[[edit]], which replaces text",
    "patches": "[[edit]], which replaces text",
    "sed": "[[edit]], which replaces text",
    "install": "message in [arch]",
    "maintainers": "maintainer for the first, and co_maintainers for the others",
    "pkgdesc": "description",
    "pkgname": "name",
    "pkgbase": "name",
    "pkgver": "rocmpack bump RELEASE",
    "pkgrel": "rocmpack render --pkgrel N",
    "url": "homepage, or url in [[source]]",
}


def read_document(data: bytes, where: str) -> Document:
    document = _decoded(data, where)
    for key in LISTS:
        if isinstance(document.get(key), dict):  # [source] and [[source]] are the same thing
            document[key] = [document[key]]
    _fold_case(document)
    for file in _tables(document, "file"):
        if "source" in file:
            file.setdefault("text", "")
    as_recipe(document, where)
    return document


def as_recipe(document: Document, where: str) -> Recipe:
    try:
        return msgspec.convert(document, Recipe)
    except msgspec.ValidationError as error:
        raise _mistake(str(error), where) from error


def _decoded(data: bytes, where: str) -> Document:
    if len(data) > MAX_BYTES:
        message = f"{where} is larger than {MAX_BYTES:,} bytes"
        raise RocmpackError(message, "replace long lists of paths with patterns")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        message = f"{where} is not UTF-8 text (byte {error.start})"
        raise RocmpackError(message, "save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        if re.search(rb"^<{7} ", data, re.MULTILINE):
            message = f"{where} has an unresolved merge conflict"
            raise RocmpackError(message, "keep one side, and remove git's markers") from error
        raise RocmpackError(f"{where} is not valid TOML: {error}", "correct that line") from error


def _tables(document: Document, key: str) -> list[Document]:
    """The tables of a `[[key]]`. A value of another shape is left for `as_recipe` to refuse."""
    tables = document.get(key)
    if not isinstance(tables, list):
        return []
    return [table for table in tables if isinstance(table, dict)]


def _fold_case(document: Document) -> None:
    """A word from a fixed set means the same in any letter case."""
    tables = [document, *_tables(document, "rule"), *_tables(document, "package")]
    if isinstance(document.get("keep"), dict):
        tables.append(document["keep"])
    for table in tables:
        for key in table.keys() & {"extends", *_CHOICES}:
            if isinstance(table[key], list):
                table[key] = [_folded(word) for word in table[key]]
            else:
                table[key] = _folded(table[key])


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _mistake(validation: str, where: str) -> RocmpackError:
    """Reword msgspec's message, such as "Expected `int`, got `str` - at `$.epoch`"."""
    cause, _, location = validation.partition(" - at `$.")
    location = location.rstrip("`")
    place = f" in {location}" if location else ""
    innermost = re.sub(r"\[[^]]*\]", "", location).split(".")[-1]

    if unknown := re.match(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        hint = _right_key(unknown[1], _TABLES.get(innermost, Recipe))
        return RocmpackError(f"{where}: unknown key {printable(unknown[1])}{place}", hint)
    if missing := re.match(r"Object missing required field `(.*)`", cause):
        hint = "add it, or source" if missing[1] == "text" else "add it"
        return RocmpackError(f"{where}: the key {missing[1]} is missing{place}", hint)

    message = f"{where}: {cause[0].lower()}{cause[1:].replace('`', '')}{place}"
    if innermost in _CHOICES:
        return RocmpackError(message, f"write {_CHOICES[innermost]}")
    expected = re.match(r"Expected `(\w+)", cause)
    return RocmpackError(message, _TYPE_HINTS.get(expected[1] if expected else "", "correct it"))


def _right_key(typed: str, table: type[Table]) -> str:
    keys = _keys_of(table)
    word = typed.lower()
    if word in keys:
        return f"did you mean {word}?"
    if word in _HABITS:
        return f"use {_HABITS[word]}"
    homes = [name for name, other in _TABLES.items() if word in _keys_of(other)]
    if word in _keys_of(Recipe):
        return "it is a top-level key: move it above the first table"
    if homes:
        return "it belongs in " + " or ".join(_header(name) for name in homes)
    if close := nearest(word, keys, cutoff=0.75):
        return f"did you mean {close}?"
    return f"the keys there are {', '.join(keys)}"


def _keys_of(table: type[Table]) -> list[str]:
    names = [field.encode_name for field in structs.fields(table)]
    return [name for name in names if not name.startswith("_")]


def _header(name: str) -> str:
    return f"[[{name}]]" if name in LISTS else f"[{name}]"
