"""Recipes that would look for new releases in a place that AMD has left."""

import json

import msgspec
from msgspec import Struct, structs

from rocmpack.data import load
from rocmpack.recipe.parse import BUILT_INS
from rocmpack.recipe.schema import Recipe, Source
from rocmpack.system.release import Release, parse_release


class _Move(Struct, frozen=True, forbid_unknown_fields=True):
    old: str
    last: str
    first: str
    new: str = ""
    fingerprint: str = ""


class _Moves(Struct, frozen=True, forbid_unknown_fields=True):
    move: tuple[_Move, ...]


class EndedSource(Struct, frozen=True):
    url: str
    message: str  # ends with the lines to add
    hint: str
    first_elsewhere: Release


def ended_source(recipe: Recipe, pinned: Release | None = None) -> EndedSource | None:
    """A source whose `releases` stop before the move was meant to end, and does not count.

    One whose roots would have to change too only counts once its last series is pinned.
    """
    for move in load("moves", _Moves).move:
        source = recipe.source_for(parse_release(move.first))
        is_due = move.new or (pinned and pinned >= parse_release(move.last))
        if is_due and source and f"://{move.old}/" in f"{source.url}/":
            return _ended(recipe, source, move)
    return None


def _ended(recipe: Recipe, source: Source, move: _Move) -> EndedSource:
    lines = [
        f"the source in {recipe.path} ends at {move.last}: "
        f"from {move.first} on, AMD publishes elsewhere"
    ]
    if move.new:
        lines += _as_table(_successor(source, move))
        hint = f"add these lines to {recipe.path}, above its first source"
        if len(recipe.source) == 1:
            hint += ", and write that one's heading as [[source]] too"
    else:
        hint = (
            f"add the later sources of the built-in {BUILT_INS[source.format]} above it, "
            f'or stay there with releases = "<{move.first}"'
        )
    return EndedSource(source.url, "\n".join(lines), hint, parse_release(move.first))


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
    lines = ["[[source]]"]
    for key, value in keys.items():
        lines.append(f"{key} = {json.dumps(value)}")
    return lines
