"""The shell steps from the unpacked archives to the planned tree, for both kinds of build."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from rocmpack.lock.pins import Pin
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import ClearStackFlag, Edit, Prune, ReplaceText, SetInterpreter
from rocmpack.plan.planner import Plan
from rocmpack.render.division import Item, Listings, cover_tops, listings_of, tops_of
from rocmpack.render.licences import LicenceCopies, licence_copies
from rocmpack.render.sources import source_names
from rocmpack.render.template import operand, word
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, basename, parent, with_ancestors, within

_TAME_LINE = re.compile(r"(?!EOF$| *%)[ -~]*(?<![\\ ])")  # safe in a here-document, in a spec too
_WORTH_A_GLOB = 4


class MadeFile(Struct, frozen=True):
    """It comes from `source` if it has one, else from `lines` or, failing that, from `text`."""

    path: str
    mode: str
    lines: list[str] | None  # None if the text cannot stand in a here-document
    text: str
    source: str = ""


class MirroredDirectory(Struct, frozen=True):
    """It gets a link to each file of the real one."""

    directory: str
    real: str


class EditStep(Struct, frozen=True):
    kind: Literal["replace", "interpreter", "stack", "prune"]
    arguments: list[str]
    paths: list[str]


class Steps(Struct, frozen=True):
    """All paths are quoted for bash, and relative to the package's root."""

    side_by_side: list[Pin]
    in_turn: list[Pin]
    has_closed_directories: bool
    prefix: str
    prefix_is_blocked: bool
    moves: list[tuple[str, str, str]]  # from, to, and the directory of the latter
    licences: list[LicenceCopies]
    removed: list[str]
    directories: list[str]
    links: list[tuple[str, str]]  # target and path
    mirrored: list[MirroredDirectory]
    files: list[MadeFile]
    edits: list[EditStep]


def steps_of(plan: Plan, listings: Listings | None = None) -> Steps:
    """`listings` are those of the plan's tree, if the caller has them."""
    listings = listings or listings_of(plan.placements)
    unpacked = plan.host.unpacked
    prefix = plan.lock.pins.prefix
    made = _made(plan)
    removed = unpacked.placements.keys() - plan.placements.keys()
    removed.update(path for path in made if path in unpacked.placements)
    copies = [placement for placement in made.values() if placement.copy_of]
    written = [placement for placement in made.values() if not placement.copy_of]
    links, mirrored = _links(plan, written, listings)
    has_closed_directories = _has_closed_directories(plan)
    in_turn = _in_turn(plan, has_closed_directories)
    return Steps(
        side_by_side=[pin for pin in plan.sources if pin not in in_turn],
        in_turn=in_turn,
        has_closed_directories=has_closed_directories,
        prefix=operand(prefix) if prefix != PREFIX else "",
        prefix_is_blocked=within(prefix, PREFIX) or bool(unpacked.displaced),
        moves=[(operand(old), operand(new), operand(parent(new))) for old, new in unpacked.moves],
        licences=licence_copies(plan, copies),
        removed=_removals(removed, listings),
        directories=_directories(written, copies),
        links=links,
        mirrored=mirrored,
        files=_made_files(plan, written),
        edits=[_edit_step(edit, listings) for edit in plan.edits.in_order],
    )


def words(items: Iterable[Item]) -> list[str]:
    return [
        f"{operand(item.directory)}/{item.name}" if item.is_glob else operand(item.path)
        for item in items
    ]


def _has_closed_directories(plan: Plan) -> bool:
    """Whether an archive makes a directory that the next could not be unpacked into."""
    if plan.lock.pins.format == "tarball":
        return True  # the lock does not have the mode of its root
    for pin in plan.sources:
        modes = {entry.mode for entry in plan.lock.inventories[pin.name] if entry.kind == "dir"}
        if any(mode & 0o755 != 0o755 for mode in modes):
            return True
    return False


def _in_turn(plan: Plan, has_closed_directories: bool) -> list[Pin]:
    """The archives that cannot be unpacked side by side with the others."""
    late = plan.host.unpacked.late
    by_name = {pin.name: pin for pin in plan.sources}
    delicate = [pin for pin in plan.sources if pin.large or has_closed_directories]
    return [pin for pin in delicate if pin.name not in late] + [by_name[name] for name in late]


def _made(plan: Plan) -> dict[str, Placement]:
    """What is not packaged as it was unpacked, by path and in order."""
    unpacked = plan.host.unpacked.placements
    touched = [
        path
        for path, planned in plan.placements.items()
        if path not in unpacked or unpacked[path].entry is not planned.entry
    ]
    return {
        path: plan.placements[path]
        for path in sorted(touched)
        if path not in unpacked or not _stays(unpacked[path].entry, plan.placements[path])
    }


def _stays(unpacked: Entry, planned: Placement) -> bool:
    if planned.entry.kind != unpacked.kind:
        return False
    if unpacked.kind == "file":
        return bool(planned.archive) and not planned.copy_of
    return planned.entry.target == unpacked.target


def _removals(removed: set[str], planned: Listings) -> list[str]:
    tops = tops_of(removed)
    unpacked = {directory: [*planned.get(directory, ()), *tops[directory]] for directory in tops}
    return words(cover_tops(tops, unpacked))


def _directories(written: list[Placement], copies: list[Placement]) -> list[str]:
    """The deepest new directories, less those that come with the licence texts."""
    directories = {placement.entry.path for placement in written if placement.entry.kind == "dir"}
    directories -= with_ancestors({copy.entry.path for copy in copies})
    deepest = directories - {parent(path) for path in directories}
    return [operand(path) for path in sorted(deepest)]


def _links(
    plan: Plan, written: list[Placement], listings: Listings
) -> tuple[list[tuple[str, str]], list[MirroredDirectory]]:
    """Links to everything in one directory become one command."""
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for link in (placement.entry for placement in written if placement.entry.kind == "link"):
        real = posixpath.normpath(posixpath.join(parent(link.path), parent(link.target)))
        groups[parent(link.path), real].append(link)
    single = []
    mirrored = []
    for (directory, real), group in groups.items():
        is_all = len(group) == len(listings.get(real, ())) >= _WORTH_A_GLOB
        if is_all and _is_mirror(plan, group, directory, real):
            mirrored.append(MirroredDirectory(operand(directory), operand(real)))
        else:
            single += group
    single.sort(key=lambda link: link.path)
    return [(_link_target(link.target), operand(link.path)) for link in single], mirrored


def _is_mirror(plan: Plan, links: list[Entry], directory: str, real: str) -> bool:
    """Whether `ln -sr real/*` would make each of these links."""
    way_there = posixpath.relpath(real, directory or "/")
    for link in links:
        name = basename(link.path)
        original = plan.placements.get(f"{real}/{name}")
        if link.target != f"{way_there}/{name}" or name.startswith("."):
            return False
        if not original or original.entry.kind != "file" or not original.archive:
            return False
    return True


def _link_target(target: str) -> str:
    if target.startswith("-"):
        return f"-- {word(target)}"
    if "../../lib/" in target:  # rpmlint would take this for a mistaken %{_libdir}
        before, _, after = target.partition("../../lib/")
        return f"{word(before + '../../')}'lib'{word('/' + after)}"
    return word(target)


def _made_files(plan: Plan, written: list[Placement]) -> list[MadeFile]:
    sources = source_names(plan)
    files = []
    for placement in written:
        entry = placement.entry
        if entry.kind != "file":
            continue
        path = operand(entry.path)
        mode = f"{entry.mode:o}"
        if placement.local:
            files.append(MadeFile(path, mode, None, "", sources[entry.path]))
        else:
            text = placement.content.decode()
            files.append(MadeFile(path, mode, _tame_lines(text), word(text)))
    return files


def _tame_lines(text: str) -> list[str] | None:
    *lines, rest = text.split("\n")
    if rest or not all(_TAME_LINE.fullmatch(line) for line in lines):
        return None
    return lines


def _edit_step(edit: Edit, listings: Listings) -> EditStep:
    paths = [operand(path) for path in edit.paths]
    match edit:
        case ReplaceText():
            with_globs = words(cover_tops(listings_of(edit.paths), listings))
            return EditStep("replace", [word(edit.old), word(edit.new)], with_globs)
        case SetInterpreter():
            return EditStep("interpreter", [edit.interpreter], paths)
        case ClearStackFlag():
            return EditStep("stack", [str(edit.offset)], paths)
        case Prune():
            return EditStep("prune", [word(target) for target in edit.gfx], paths)
