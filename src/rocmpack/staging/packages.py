"""A plan's packages, written straight from the archives and edited as the builds edit them."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from rocmpack.formats.codec import zstd
from rocmpack.formats.elf.pruner import prune
from rocmpack.formats.elf.tables import NotUnderstoodError
from rocmpack.formats.tarball import member_path
from rocmpack.lock.pins import Pin
from rocmpack.messages import RocmpackError, printable, some
from rocmpack.plan.builds import Build
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import ClearStackFlag, Edit, Prune, ReplaceText, SetInterpreter
from rocmpack.plan.planner import Plan
from rocmpack.staging.trees import Places, write_tree
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import installed, shown
from rocmpack.tree.tree import add_directories

_COPY = ".rocmpack-edit"
_READ_WRITE = b"\6"
_INTERPRETER = re.compile(rb"\A#![ \t]*\S*")


def pins_for(plan: Plan, names: Collection[str]) -> list[Pin]:
    """The archives that writing these packages reads."""
    used = {file.archive for file in _files_to_write(plan, names)}
    return [pin for pin in plan.lock.pins.archives if pin.name in used]


def installed_by(plan: Plan, names: Collection[str]) -> dict[str, Entry]:
    """What these packages install, under their own prefix, with the directories above it."""
    entries = {}
    for name in names:
        build = plan.build_of(name)
        for path in build.packages[name].paths:
            entries[path] = build.placements[path].entry
    add_directories(entries, list(entries))
    return entries


def write_packages(
    plan: Plan, names: Collection[str], archives: Mapping[str, Path], root: Path
) -> None:
    """Write just these packages into the empty directory `root`, which stands for /."""
    entries = installed_by(plan, names)
    files = _files_to_write(plan, names)
    written = entries | {file.entry.path: file.entry for file in files}
    add_directories(written, list(written))
    contents = {}
    for pin in pins_for(plan, names):
        contents[archives[pin.name]] = places_in(plan, pin, files)
    edits: list[Edit] = []
    for build in _builds(plan, names):
        edits += build.edits.in_order
    write_tree(root, written, contents, lambda: _finish_files(files, edits, root))
    # What was only written for an edit's sake.
    for path in sorted(written.keys() - entries.keys(), reverse=True):
        remove = os.rmdir if written[path].kind == "dir" else os.unlink
        remove(f"{root}{path}")


def _builds(plan: Plan, names: Collection[str]) -> list[Build]:
    builds = plan.builds.values()
    return [build for build in builds if build.packages.keys() & set(names)]


def _files_to_write(plan: Plan, names: Collection[str]) -> list[Placement]:
    """A text edit is judged on all its files, as in a build, even if only some are staged."""
    placements: dict[str, Placement] = {}
    for build in _builds(plan, names):
        paths: list[str] = []
        for name in build.packages.keys() & set(names):
            paths += build.packages[name].paths
        for edit in build.edits.in_order:
            if isinstance(edit, ReplaceText):
                paths += edit.paths
        placements |= {path: build.placements[path] for path in paths}
    files = [file for file in placements.values() if file.entry.kind == "file"]
    # Licence copies come last, since the first entry of a hard-link group gives its mode.
    return sorted(files, key=lambda file: (bool(file.copy_of), file.entry.path))


def places_in(plan: Plan, pin: Pin, files: Collection[Placement]) -> Places:
    source = plan.lock.pins.source_of(pin.name)
    twins = {
        installed(entry.path, source.prefix): installed(entry.twin, source.prefix)
        for entry in plan.lock.inventories[pin.name]
        if entry.twin
    }
    places = defaultdict(list)
    for file in files:
        if file.archive == pin.name:
            path = twins.get(file.source, file.source)
            member = member_path(path, pin.enclosing) if source.is_bare_tree else path
            places[member].append(file.entry)
    return places


def _finish_files(files: Collection[Placement], edits: list[Edit], root: Path) -> None:
    places = {}
    for file in files:
        path = file.entry.path
        place = places[path] = Path(f"{root}{path}")
        if not file.archive:
            place.write_bytes(file.content)
            place.chmod(file.entry.mode)
        elif file.copy_of:  # it was unpacked as a hard link to the original
            _rewrite(place, place.read_bytes())
            place.chmod(file.entry.mode)
    for edit in edits:
        _apply(edit, {path: places[path] for path in edit.paths if path in places})


def _apply(edit: Edit, files: dict[str, Path]) -> None:
    """`files` has the place of each of the edit's paths that is there."""
    match edit:
        case ReplaceText():
            _replace_text(edit, files)
        case SetInterpreter():
            for file in files.values():
                rest = _INTERPRETER.sub(b"", file.read_bytes())
                _rewrite(file, b"#!" + edit.interpreter.encode() + rest)
        case ClearStackFlag():
            for file in files.values():
                _clear_stack_flag(file, edit.offset)
        case Prune():
            for path, file in files.items():
                _prune(path, file, edit.gfx)


def _rewrite(file: Path, content: bytes) -> None:
    """Other hard links to the file keep what they had."""
    mode = file.stat().st_mode
    file.unlink()
    file.write_bytes(content)
    file.chmod(mode)


def _replace_text(edit: ReplaceText, files: dict[str, Path]) -> None:
    old = edit.old.encode()
    is_found = False
    for path, file in files.items():
        text = file.read_bytes()
        if b"\0" in text:
            message = f"an [[edit]] names {shown(path)}, which is not a text file"
            raise RocmpackError(message, "narrow its paths: rocmpack does not edit binaries")
        if old in text:
            is_found = True
            _rewrite(file, text.replace(old, edit.new.encode()))
    if not is_found:
        places = some(map(shown, files)) or "any file: its paths match none"
        message = f'an [[edit]] finds no "{printable(edit.old)}" in {places}'
        raise RocmpackError(message, "correct it, or limit it to the releases that need it")


def _clear_stack_flag(file: Path, offset: int) -> None:
    copy = Path(shutil.copyfile(file, file.with_name(_COPY)))
    with copy.open("r+b") as binary:
        binary.seek(offset)
        binary.write(_READ_WRITE)
    shutil.copymode(file, copy)
    copy.replace(file)


def _prune(path: str, file: Path, gfx: tuple[str, ...]) -> None:
    try:
        prune(str(file), str(file), gfx, zstd)
    except NotUnderstoodError as reason:
        hint = "turn off prune_libraries in [slim], or leave that library out"
        raise RocmpackError(f"cannot prune {shown(path)}: {reason}", hint) from reason
