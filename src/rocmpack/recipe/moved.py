"""Recipes that would look for new releases in a place that AMD has left."""

import json

import msgspec
from msgspec import Struct, structs

from rocmpack.data import load
from rocmpack.recipe.schema import Recipe, Source
from rocmpack.system.release import parse_release


class _Move(Struct, frozen=True, forbid_unknown_fields=True):
    old: str
    last: str
    new: str
    first: str
    fingerprint: str = ""


class _Moves(Struct, frozen=True, forbid_unknown_fields=True):
    move: tuple[_Move, ...]


class EndedSource(Struct, frozen=True):
    url: str
    message: str  # ends with the lines to add
    hint: str


def ended_source(recipe: Recipe) -> EndedSource | None:
    """A source whose `releases` stop before the move was meant to end, and does not count."""
    for move in load("moves", _Moves).move:
        source = recipe.source_for(parse_release(move.first))
        if source and f"://{move.old}/" in f"{source.url}/":
            cause = (
                f"the source in {recipe.path} ends at {move.last}: "
                f"from {move.first} on, AMD publishes elsewhere"
            )
            lines = _as_table(_successor(source, move))
            hint = f"add these lines to {recipe.path}, above its first source"
            if len(recipe.source) == 1:
                hint += ", and write that one's heading as [[source]] too"
            return EndedSource(source.url, "\n".join([cause, *lines]), hint)
    return None


def _successor(source: Source, move: _Move) -> Source:
    return structs.replace(
        source,
        releases=f">={move.first}",
        url=source.url.replace(move.old, move.new),
        key_url="",
        fingerprint="" if source.unsigned else move.fingerprint,
        inherited=False,
    )


def _as_table(source: Source) -> list[str]:
    keys = {"releases": source.releases} | msgspec.to_builtins(source)
    return ["[[source]]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
