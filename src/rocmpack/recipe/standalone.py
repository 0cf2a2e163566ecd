"""A recipe as TOML text, and as the one file that travels in an AUR clone."""

from collections.abc import Mapping
from functools import reduce
from itertools import dropwhile

import msgspec
import tomlkit
from tomlkit.items import Array

from rocmpack.recipe.document import MAX_BYTES, Document, as_recipe
from rocmpack.recipe.parse import Read, lineage, local_path
from rocmpack.recipe.precedence import in_order_of_claim, merged
from rocmpack.recipe.schema import LISTS
from rocmpack.tree.paths import basename

IN_CLONE = "rocmpack.toml"
PREFACE = "## "  # starts each line that `export` puts above the recipe

_LONGEST_LIST = 80


def as_toml(settings: Mapping[str, object]) -> str:
    document = tomlkit.parse(tomlkit.dumps(settings))
    _break_long_lists(document)
    return tomlkit.dumps(document)


def _break_long_lists(value: object) -> None:
    if isinstance(value, Array):
        value.multiline(len(value.as_string()) > _LONGEST_LIST)
    elif isinstance(value, dict):
        for inner in value.values():
            _break_long_lists(inner)
    elif isinstance(value, list):  # of tables
        for table in value:
            _break_long_lists(table)


def standalone_text(name: str, read: Read, sources: Mapping[str, str]) -> str:
    """The recipe as it was typed, or with its bases merged in if they are not built in.

    `sources` has the name in the clone of each local file, by its path in the repository.
    """
    where = f"recipes/{name}.toml"
    data = read(where, MAX_BYTES)
    text = as_text(data)
    documents = list(lineage(data, where, read).values())
    if len(documents) > 1:
        text = "# The recipes that this one extended are merged in.\n"
        text += as_toml(_flattened(documents))
    document = tomlkit.parse(text)
    files = document.get("file", [])
    if not isinstance(files, list):  # written as [file]
        files = [files]
    for file in files:
        if "source" not in file:
            continue
        if file["path"].endswith("/"):  # it is named after its source, whose name may change
            file["path"] += basename(file["source"])
        file["source"] = sources[local_path(file["source"])]
    return document.as_string()


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig").replace("\r\n", "\n")


def without_preface(text: str) -> str:
    lines = text.splitlines(keepends=True)
    rest = dropwhile(lambda line: line.startswith(PREFACE), lines)
    return "".join(rest).lstrip("\n")


def _flattened(documents: list[Document]) -> Document:
    flat = reduce(merged, reversed(documents))
    flat["extends"] = documents[-1].get("extends", "")
    claims = as_recipe(flat, "").package
    flat["package"] = msgspec.to_builtins(in_order_of_claim(claims))
    for key in LISTS:
        flat[key] = [_as_typed(table) for table in flat[key]]
    for key in (*LISTS, "extends"):
        if not flat[key]:
            del flat[key]
    return flat


def _as_typed(table: Document) -> Document:
    """Without what reading adds to it."""
    typed = {key: value for key, value in table.items() if not key.startswith("_")}
    if table.get("_overridden") and table.get("releases"):  # nothing else would rank the two
        typed["_overridden"] = True
    if table.get("_slashed"):
        typed["to" if "to" in table else "path"] += "/"
    if "_source_bytes" in table:
        typed["source"] = f"../{table['source']}"
        del typed["text"]
    return typed
