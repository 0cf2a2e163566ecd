"""An archive's entries as tab-separated text: path, kind, mode, size, and `key=value` facts."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct

from rocmpack.messages import DamagedError
from rocmpack.tree.entry import Elf, Entry, Kind, KpackTable, Mentions

_KINDS: dict[str, Kind] = {"file": "file", "dir": "dir", "link": "link"}
_ENTRY_TEXTS = ("target", "twin", "interpreter", "text", "digest", "licence")
_ELF_TEXTS = ("soname", "damage", "runpath_tag", "kpack_name")
_ELF_LISTS = ("needed", "runpath", "versions", "opens", "gpu_variants", "kpack_paths", "gpu_stubs")
_ELF_FLAGS = (
    "program",
    "exec_stack",
    "compressed",
    "had_gpu_code",
    "unknown_bundles",
    "unprunable",
)
_MENTIONS = Mentions.__struct_fields__
_EMPTY_TABLE = "none"
_AWKWARD = re.compile(r"[^!-$&-~]")
_PLAIN = "".join(chr(code) for code in range(33, 127) if chr(code) != "%")
_UNSAFE_PATH = re.compile(r"(?:^|/)\.\.?(?:/|$)|//|/$|^$|\0")

_unescaped = partial(unquote, errors="surrogateescape")


class Edited(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What an `[[edit]]` finds in its files, once the edits before it are made."""

    holders: tuple[str, ...] = ()  # the files that have its text
    binaries: tuple[str, ...] = ()  # those of them that are not text
    changed: tuple[str, ...] = ()  # an inventory's line for each whose facts it changes


def format_inventory(entries: Iterable[Entry]) -> str:
    return "".join(sorted(map(_format_entry, entries)))


def parse_inventory(text: str) -> tuple[Entry, ...]:
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line:
            continue
        try:
            entries.append(_parse_entry(line))
        except (ValueError, KeyError) as error:
            raise DamagedError(f"line {number} is not an inventory entry") from error
    return tuple(entries)


def _format_entry(entry: Entry) -> str:
    path = _escaped(entry.path)
    line = f"{path}\t{entry.kind}\t{entry.mode:o}\t{entry.size}"
    for key, text in _facts_of(entry):
        if text:
            line += f"\t{key}={text}"
    return line + "\n"


def _facts_of(entry: Entry) -> Iterator[tuple[str, str]]:
    for key in _ENTRY_TEXTS:
        if text := getattr(entry, key):
            yield key, _escaped(text)
    if entry.kpack is not None:
        words = [f"{target}={binary}" for target, binary in entry.kpack]
        yield "kpack", _format_list(words) or _EMPTY_TABLE
    if entry.mentions:
        for key in _MENTIONS:
            yield key, _format_list(getattr(entry.mentions, key))
    if entry.elf:
        yield from _elf_facts(entry.elf)


def _elf_facts(elf: Elf) -> Iterator[tuple[str, str]]:
    flags = [flag for flag in _ELF_FLAGS if getattr(elf, flag)]
    yield "elf", " ".join(flags) or "plain"
    for key in _ELF_TEXTS:
        yield key, _escaped(getattr(elf, key))
    for key in _ELF_LISTS:
        yield key, _format_list(getattr(elf, key))
    yield "stack_flags_at", str(elf.stack_flags_at or "")
    yield "gpu_code", _format_list(f"{target}:{size}" for target, size in elf.gpu_code)


def _parse_entry(line: str) -> Entry:
    path, kind, mode, size, *rest = line.split("\t")
    if "%" in path:
        path = _unescaped(path)
    # The plain tests spare nearly every path the slower pattern.
    is_suspect = "/." in path or "//" in path or "\0" in path or path[:1] in "." or path[-1] == "/"
    if is_suspect and _UNSAFE_PATH.search(path):
        raise ValueError(path)
    if not rest:
        return Entry(path, _KINDS[kind], int(mode, 8), int(size))
    facts = dict(fact.split("=", 1) for fact in rest)
    return Entry(path, _KINDS[kind], int(mode, 8), int(size), **_parse_facts(facts))


def _parse_facts(facts: dict[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key in facts.keys() & _ENTRY_TEXTS:
        values[key] = _unescaped(facts.pop(key))
    if "kpack" in facts:
        values["kpack"] = _parse_kpack(facts.pop("kpack"))
    lists = {}
    for key in facts.keys() & _MENTIONS:
        lists[key] = _parse_list(facts.pop(key))
    if lists:
        values["mentions"] = Mentions(**lists)
    if facts:
        values["elf"] = _parse_elf(facts)
    return values


def _parse_kpack(text: str) -> KpackTable:
    if text == _EMPTY_TABLE:
        return ()
    pairs = [word.split("=", 1) for word in _parse_list(text)]
    return tuple((target, binary) for target, binary in pairs)


def _parse_elf(facts: dict[str, str]) -> Elf:
    flags = facts.pop("elf").split()
    known = set(flags).intersection(_ELF_FLAGS)
    values: dict[str, Any] = dict.fromkeys(known, True)
    for key, text in facts.items():
        if key in _ELF_TEXTS:
            values[key] = _unescaped(text)
        elif key in _ELF_LISTS:
            values[key] = _parse_list(text)
        elif key == "stack_flags_at":
            values[key] = int(text)
        elif key == "gpu_code":
            pairs = [word.rsplit(":", 1) for word in _parse_list(text)]
            values[key] = tuple((target, int(size)) for target, size in pairs)
        else:
            raise KeyError(key)
    return Elf(**values)


def _format_list(words: Iterable[str]) -> str:
    return " ".join(map(_escaped, words))


def _parse_list(text: str) -> tuple[str, ...]:
    words = text.split()
    if "%" in text:
        return tuple(map(_unescaped, words))
    return tuple(words)


def _escaped(text: str) -> str:
    return quote(text, safe=_PLAIN, errors="surrogateescape") if _AWKWARD.search(text) else text
