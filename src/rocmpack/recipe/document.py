"""One recipe file, as people type and save it, to tidy TOML tables that have the recipe's shape."""

import re
import tomllib
from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec
from msgspec import structs

from rocmpack.gpu.cards import parse_gpus
from rocmpack.gpu.targets import in_order
from rocmpack.messages import RocmpackError, nearest, printable
from rocmpack.recipe import schema
from rocmpack.recipe.schema import LISTS, Recipe, Table, rule_id
from rocmpack.system import spdx
from rocmpack.tree.paths import PREFIX

Document = dict[str, Any]

MAX_BYTES = 1 << 20
_MOST_QUOTED = 12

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
    **dict.fromkeys(("patch", "patches", "sed"), "[[edit]], which replaces text"),
    "install": "message in [arch]",
    "maintainers": "maintainer for the first, and co_maintainers for the others",
    "pkgdesc": "description",
    "pkgname": "name",
    "pkgbase": "name",
    "pkgver": "rocmpack bump RELEASE",
    "pkgrel": "rocmpack render --pkgrel N",
    "url": "homepage, or url in [[source]]",
}


def one_line(text: str) -> str:
    return " ".join(text.split())


def _word(text: str) -> str:
    return text.strip().lower()


def _without_slash(path: str) -> str:
    return path.rstrip("/")


def _directory(typed: str) -> str:
    path = typed.strip()
    return _without_slash(path) or path


def _lines(text: str) -> str:
    lines = text.strip().split("\n")
    return "\n".join(line.rstrip() for line in lines)


def _range(text: str) -> str:
    """A bare number is that release alone."""
    return re.sub(r"^(?=\d)", "==", text.strip())


_PROSE = ("description", "maintainer", "co_maintainers", "contributors")
_METADATA = (*schema.ArchAdditions.__struct_fields__, *schema.RpmAdditions.__struct_fields__)
# By key, what removes the differences that mean nothing: letter case, spaces, closing slashes.
_TIDY: dict[str, Callable[[str], str]] = {
    **dict.fromkeys((*_CHOICES, "extends"), _word),
    **dict.fromkeys((*_PROSE, *_METADATA, "name", "sources"), one_line),
    **dict.fromkeys(("path", "from", "to", "export"), _without_slash),
    "add_to_path": lambda path: _directory(path).removeprefix(f"{PREFIX}/"),
    "fingerprint": lambda text: text.replace(" ", "").upper(),
    "licences": lambda text: spdx.canonical(text) or text,
    "message": _lines,
    "prefix": _directory,
    "releases": _range,
    "rule": rule_id,
    "url": _directory,
}


def read_document(data: bytes, where: str) -> Document:
    document = _decoded(data, where)
    for key in document.keys() & {"_base", "_written"}:
        raise RocmpackError(f"{where}: unknown key {key}", "remove it")
    for key in LISTS:
        if isinstance(document.get(key), dict):  # [source] and [[source]] are the same thing
            document[key] = [document[key]]
    as_recipe(document, where)

    slim = document.get("slim", {})
    claims = document.get("package", [])
    for table in (slim, *claims):
        if "gfx" in table:
            gpus = [parse_gpus(typed, where) for typed in table["gfx"]]
            table["gfx"] = in_order(chain(*gpus))
    if document.get("prefix") == PREFIX:
        document["prefix"] = ""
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
        return _tidied_table(tomllib.loads(data.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        message = f"{where} is not UTF-8 text (byte {error.start})"
        raise RocmpackError(message, "save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        if re.search(rb"^<{7} ", data, re.MULTILINE):
            message = f"{where} has an unresolved merge conflict"
            raise RocmpackError(message, "keep one side, and remove git's markers") from error
        message = f"{where} is not valid TOML: {error}"
        raise RocmpackError(message, _what_to_correct(data, str(error))) from error


def _what_to_correct(data: bytes, error: str) -> str:
    """Quoted, a no-break space or a lone carriage return can be seen."""
    place = re.search(r"line (\d+), column (\d+)", error)
    if not place:
        return "correct its end, where a quote or a bracket may be missing"
    row, column = map(int, place.groups())
    lines = data.decode("utf-8-sig").split("\n")
    rest = lines[row - 1][column - 1 :]
    if not rest:
        return "complete that line"
    return f"correct that line, which goes on with {rest[:_MOST_QUOTED]!r}"


def _tidied_table(table: Document) -> Document:
    tidy = {key: _tidied(key, value) for key, value in table.items()}
    if "path" in table and "source" in table:  # a [[file]] that is copied
        tidy.setdefault("text", "")
    destination = table.get("path", table.get("to"))
    if isinstance(destination, str) and destination.endswith("/"):
        tidy["_slashed"] = True
    return tidy


def _tidied(key: str, value: object) -> object:
    """A value of the wrong shape is left for `as_recipe` to refuse."""
    if isinstance(value, dict) and key in _TABLES:
        return _tidied_table(value)
    if isinstance(value, list):
        return [_tidied(key, item) for item in value]
    if isinstance(value, str) and key in _TIDY:
        return _TIDY[key](value)
    return value


def _mistake(validation: str, where: str) -> RocmpackError:
    """Reword msgspec's message, such as "Expected `int`, got `str` - at `$.epoch`"."""
    cause, _, location = validation.partition(" - at `$.")
    location = location.rstrip("`")
    place = f" in {location}" if location else ""
    without_indexes = re.sub(r"\[[^]]*\]", "", location)
    innermost = without_indexes.rpartition(".")[2]

    if unknown := re.match(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        key = printable(unknown[1])
        table = _TABLES.get(innermost, Recipe)
        hint = _right_key(key.lower(), table)
        return RocmpackError(f"{where}: unknown key {key}{place}", hint)
    if missing := re.match(r"Object missing required field `(.*)`", cause):
        key = missing[1]
        hint = "add it, or source" if key == "text" else "add it"
        return RocmpackError(f"{where}: the key {key} is missing{place}", hint)

    cause = cause[0].lower() + cause[1:]
    message = f"{where}: {cause}{place}".replace("`", "")
    if innermost in _CHOICES:
        return RocmpackError(message, f"write {_CHOICES[innermost]}")
    for kind, hint in _TYPE_HINTS.items():
        if cause.startswith(f"expected `{kind}"):
            return RocmpackError(message, hint)
    return RocmpackError(message, "correct it")


def _right_key(word: str, table: type[Table]) -> str:
    keys = _keys_of(table)
    if word in keys:
        return f"did you mean {word}?"
    if word in _HABITS:
        return f"use {_HABITS[word]}"
    if word in _keys_of(Recipe):
        return "it is a top-level key: move it above the first table"
    if headers := _headers_with(word):
        return "it belongs in " + " or ".join(headers)
    if close := nearest(word, keys, cutoff=0.75):
        return f"did you mean {close}?"
    return f"the keys there are {', '.join(keys)}"


def _headers_with(key: str) -> list[str]:
    headers = []
    for name, table in _TABLES.items():
        if key in _keys_of(table):
            headers.append(f"[[{name}]]" if name in LISTS else f"[{name}]")
    return headers


def _keys_of(table: type[Table]) -> list[str]:
    names = [field.encode_name for field in structs.fields(table)]
    return [name for name in names if not name.startswith("_")]
