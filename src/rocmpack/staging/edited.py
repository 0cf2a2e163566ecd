"""Trying a recipe's edits on the real files, so that the lock can tell what each one finds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import structs

from rocmpack.formats.archive import read_contents
from rocmpack.formats.elf.examine import examine_text
from rocmpack.formats.streams import CHUNK, chunks_of
from rocmpack.lock.inventory import Edited, format_inventory
from rocmpack.lock.pins import Pin
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import Asked
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.staging.packages import places_in
from rocmpack.tree.entry import Entry


def with_edit_facts(
    plan: Plan, archives_of: Callable[[list[Pin]], Mapping[str, Path] | None]
) -> Plan:
    """The plan of a lock that knows each edit. It stays as it is if the archives cannot be had."""
    asked = plan.edits.asked
    pins = plan.lock.pins
    facts = {edit.key: edit.found for edit in asked if edit.found is not None}
    if len(facts) < len(asked):
        files = [plan.placements[path] for path in {path for edit in asked for path in edit.paths}]
        holding = {file.archive for file in files}
        archives = archives_of([pin for pin in pins.archives if pin.name in holding])
        if archives is None:
            return plan
        facts = _tried(asked, _contents(plan, files, archives))
    if facts == pins.edits:
        return plan
    lock = structs.replace(plan.lock, pins=structs.replace(pins, edits=facts))
    return make_plan(plan.recipe, lock)


def _contents(
    plan: Plan, files: Sequence[Placement], archives: Mapping[str, Path]
) -> Iterator[tuple[Entry, bytes]]:
    yield from ((file.entry, file.content) for file in files if not file.archive)
    for pin in plan.lock.pins.archives:
        if pending := dict(places_in(plan, pin, files)):
            yield from _read(archives[pin.name], pending)


def _read(archive: Path, pending: dict[str, Sequence[Entry]]) -> Iterator[tuple[Entry, bytes]]:
    with closing(read_contents(archive, lambda: None)) as contents:
        for content in contents:
            wanted = [entry for member in content.entries for entry in pending.pop(member.path, ())]
            data = b"".join(chunks_of(content)) if wanted else b""
            yield from ((entry, data) for entry in wanted)
            if not pending:
                return


def _tried(asked: Sequence[Asked], contents: Iterator[tuple[Entry, bytes]]) -> dict[str, Edited]:
    edits_of = defaultdict(list)
    for edit in asked:
        for path in edit.paths:
            edits_of[path].append(edit)
    found: dict[str, dict[str, list[str]]] = {edit.key: defaultdict(list) for edit in asked}
    for entry, data in contents:
        for edit in edits_of[entry.path]:
            if edit.old.encode() not in data:
                continue
            found[edit.key]["holders"].append(entry.path)
            if b"\0" in data:
                found[edit.key]["binaries"].append(entry.path)
            before = _facts(entry, data)
            data = data.replace(edit.old.encode(), edit.new.encode())
            if (after := _facts(entry, data)) != before:
                found[edit.key]["changed"].append(format_inventory([after]).rstrip("\n"))
    return {key: Edited(**_in_order(lists)) for key, lists in found.items()}


def _facts(entry: Entry, data: bytes) -> Entry:
    return examine_text(Entry(entry.path, "file", entry.mode), data[:CHUNK])


def _in_order(lists: Mapping[str, list[str]]) -> dict[str, tuple[str, ...]]:
    return {key: tuple(sorted(items)) for key, items in lists.items()}
