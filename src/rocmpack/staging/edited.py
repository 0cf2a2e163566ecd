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

ArchivesOf = Callable[[list[Pin]], Mapping[str, Path] | None]
_Files = Iterator[tuple[Entry, bytes]]


def with_edit_facts(plan: Plan, archives_of: ArchivesOf) -> Plan:
    """The plan of a lock that knows each edit. It stays as it is if the archives cannot be had."""
    asked = plan.edits.asked
    pins = plan.lock.pins
    facts = {edit.key: edit.found for edit in asked if edit.found}
    if len(facts) < len(asked):
        paths = {path for edit in asked for path in edit.paths}
        files = [plan.placements[path] for path in paths]
        holding = {file.archive for file in files}
        archives = archives_of([pin for pin in pins.archives if pin.name in holding])
        if archives is None:
            return plan
        facts = _tried(asked, _contents(plan, files, archives))
    if facts == pins.edits:
        return plan
    lock = structs.replace(plan.lock, pins=structs.replace(pins, edits=facts))
    return make_plan(plan.recipe, lock)


def _contents(plan: Plan, files: Sequence[Placement], archives: Mapping[str, Path]) -> _Files:
    for file in files:
        if not file.archive:
            yield file.entry, file.content
    for pin in plan.lock.pins.archives:
        places = places_in(plan, pin, files)
        if places:
            yield from _read(archives[pin.name], dict(places))


def _read(archive: Path, pending: dict[str, Sequence[Entry]]) -> _Files:
    with closing(read_contents(archive, lambda: None)) as contents:
        for content in contents:
            wanted: list[Entry] = []
            for member in content.entries:
                wanted += pending.pop(member.path, ())
            data = b"".join(chunks_of(content)) if wanted else b""
            for entry in wanted:
                yield entry, data
            if not pending:
                return


def _tried(asked: Sequence[Asked], files: _Files) -> dict[str, Edited]:
    edits_of = defaultdict(list)
    for edit in asked:
        for path in edit.paths:
            edits_of[path].append(edit)
    holders = defaultdict(list)
    binaries = defaultdict(list)
    changed = defaultdict(list)
    for entry, data in files:
        for edit in edits_of[entry.path]:
            old = edit.old.encode()
            if old not in data:
                continue
            holders[edit.key].append(entry.path)
            if b"\0" in data:
                binaries[edit.key].append(entry.path)
            before = _facts(entry, data)
            data = data.replace(old, edit.new.encode())
            after = _facts(entry, data)
            if after != before:
                changed[edit.key].append(after)
    keys = [edit.key for edit in asked]
    return {key: _edited(holders[key], binaries[key], changed[key]) for key in keys}


def _facts(entry: Entry, data: bytes) -> str:
    """The file's line in an inventory, less its size."""
    examined = examine_text(Entry(entry.path, "file", entry.mode), data[:CHUNK])
    return format_inventory([examined]).rstrip("\n")


def _edited(*lists: list[str]) -> Edited:
    return Edited(*(tuple(sorted(items)) for items in lists))
