"""What unpacking the archives gives: one tree under /opt/rocm, with the recipe's moves done."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from msgspec import Struct, structs

from rocmpack.gpu.targets import gpus_in_name, in_order
from rocmpack.lock.pins import Lock, Pin
from rocmpack.messages import RocmpackError, suggestion
from rocmpack.plan.draft import UNCLAIMED, Placement
from rocmpack.recipe.schema import Recipe, in_force
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import (
    PREFIX,
    ancestors,
    basename,
    installed,
    parent,
    shown,
    with_ancestors,
    within,
)
from rocmpack.tree.patterns import Patterns, matches_any

OUTSIDE_PREFIX = "outside-prefix"


class Clash(Struct, frozen=True):
    path: str
    holders: tuple[str, ...]


class Unpacked(Struct, frozen=True):
    placements: dict[str, Placement]
    late: list[str]  # archives that share a path, in the order that lets the winners win
    clashes: list[Clash]  # different content at one path, and no winner named
    overlaps: list[str]  # every path with different content in two archives
    displaced: list[Placement]  # what lay at /opt/rocm, and so gives way to the prefix
    moves: list[tuple[str, str]]
    before_moves: dict[str, Entry]


def unpack(recipe: Recipe, lock: Lock, pins: Sequence[Pin]) -> Unpacked:
    placements: dict[str, Placement] = {}
    shared: dict[str, list[Placement]] = {}
    displaced = []
    for placement in chain.from_iterable(_placements(lock, pin) for pin in pins):
        if placement.role == "drop":
            displaced.append(placement)
            continue
        entry = placement.entry
        first = placements.setdefault(entry.path, placement)
        if first is not placement and {entry.kind, first.entry.kind} != {"dir"}:
            shared.setdefault(entry.path, [first]).append(placement)

    overlaps = settle_overlaps(recipe, lock, shared)
    turn = {name: number for number, name in enumerate(overlaps.order)}
    for path, rivals in shared.items():
        placements[path] = _last_of(sorted(rivals, key=lambda rival: turn[rival.archive]))

    _add_directories(recipe, placements)
    entries = {path: placement.entry for path, placement in placements.items()}

    moves = []
    for move in in_force(recipe.move, lock.release):
        moves += _move(recipe, placements, installed(move.source), installed(move.to))
    return Unpacked(
        placements=placements,
        late=overlaps.order,
        clashes=overlaps.clashes,
        overlaps=overlaps.differing,
        displaced=displaced,
        moves=moves,
        before_moves=entries,
    )


def moved(path: str, moves: Sequence[tuple[str, str]]) -> str:
    for source, destination in moves:
        if within(path, source):
            path = destination + path.removeprefix(source)
    return path


def _placements(lock: Lock, pin: Pin) -> list[Placement]:
    """Every entry where it lands, with the mode that a user with umask 022 gives it."""
    origin = lock.pins.source_of(pin.name)
    # A tarball is named after a family of GPUs, and yet has all of ROCm.
    gpus = () if origin.is_bare_tree else gpus_in_name(pin.name)
    placements = []
    for listed in lock.inventories[pin.name]:
        is_inside = listed.path[0] != "/"
        path = f"{PREFIX}/{listed.path}" if is_inside else listed.path
        source = f"{origin.prefix}/{listed.path}" if is_inside else listed.path
        mode = 0o755 if listed.kind == "dir" else listed.mode & 0o755
        entry = structs.replace(listed, path=path, mode=mode)
        placement = Placement(entry, "runtime", UNCLAIMED, pin.name, source, archive_gpus=gpus)
        if not is_inside and within(path, PREFIX):
            placement = structs.replace(placement, role="drop", rule=OUTSIDE_PREFIX)
        placements.append(placement)
    return placements


def _last_of(rivals: Sequence[Placement]) -> Placement:
    """The file that stays when several archives have a path. It serves the GPUs of them all."""
    *earlier, last = rivals
    gpus = [rival.archive_gpus for rival in rivals]
    return structs.replace(
        last,
        also_in=tuple(rival.archive for rival in earlier),
        archive_gpus=in_order(chain(*gpus)) if all(gpus) else (),
    )


def _add_directories(recipe: Recipe, placements: dict[str, Placement]) -> None:
    """Add those that no archive lists, and refuse a path beneath a link or a file."""
    for directory in sorted(with_ancestors({PREFIX, *map(parent, placements)}) - {""}):
        if directory not in placements:
            placements[directory] = Placement(Entry(directory, "dir"))
        elif placements[directory].entry.kind != "dir":
            holders = {placements[path].archive for path in placements if within(path, directory)}
            raise not_a_directory(recipe, directory, sorted(holders - {""}))


def _move(
    recipe: Recipe, placements: dict[str, Placement], source: str, destination: str
) -> list[tuple[str, str]]:
    """Move a path. A directory that meets another is merged into it, one child at a time."""
    if source not in placements:
        return []
    if not _can_move(placements, source, destination):
        raise RocmpackError(
            f"{recipe.path}: cannot move {shown(source)} to {shown(destination)}",
            "move it to a free path in a real directory, outside itself",
        )
    if destination not in placements:
        _rename(placements, source, destination)
        return [(source, destination)]
    moves = []
    for child in sorted(path for path in placements if parent(path) == source):
        moves += _move(recipe, placements, child, f"{destination}/{basename(child)}")
    _mark_as_emptied(placements, source)
    return moves


def _can_move(placements: dict[str, Placement], source: str, destination: str) -> bool:
    if within(destination, source) or within(PREFIX, source):
        return False
    directories = [path for path in ancestors(destination) if path in placements]
    if destination in placements:
        directories += [source, destination]
    return all(placements[path].entry.kind == "dir" for path in directories)


def _rename(placements: dict[str, Placement], source: str, destination: str) -> None:
    for path in [path for path in placements if within(path, source)]:
        placement = placements.pop(path)
        entry = structs.replace(placement.entry, path=destination + path.removeprefix(source))
        placements[entry.path] = structs.replace(placement, entry=entry)
    if parent(source):
        _mark_as_emptied(placements, parent(source))
    for directory in ancestors(destination):
        placements.setdefault(directory, Placement(Entry(directory, "dir")))


def _mark_as_emptied(placements: dict[str, Placement], directory: str) -> None:
    """Only a directory that is empty in an archive stays empty in a package."""
    placements[directory] = structs.replace(placements[directory], archive="")


class Overlaps(Struct, frozen=True):
    order: list[str]  # the archives that share a path, winners last
    differing: list[str]  # every path with different content in two archives
    clashes: list[Clash]  # those of them for which no winner is named


def settle_overlaps(
    recipe: Recipe, lock: Lock, shared: Mapping[str, Sequence[Placement]]
) -> Overlaps:
    choices = _choices(recipe, lock)
    losers: dict[str, set[str]] = {}
    differing = []
    clashes = []
    for path, rivals in sorted(shared.items()):
        holders = [rival.archive for rival in rivals]
        if any(rival.entry.kind == "dir" for rival in rivals):
            raise not_a_directory(recipe, path, holders)
        for holder in holders:
            losers.setdefault(holder, set())
        if len({(rival.entry.digest, rival.entry.target) for rival in rivals}) == 1:
            continue
        differing.append(path)
        if winner := _winner(choices, path, holders):
            losers[winner].update(set(holders) - {winner})
        else:
            clashes.append(Clash(path, tuple(holders)))
    return Overlaps(_winners_last(recipe, losers), differing, clashes)


def not_a_directory(recipe: Recipe, path: str, holders: Sequence[str]) -> RocmpackError:
    return RocmpackError(
        f"{shown(path)} is both a directory and a file or link in {' and '.join(holders)}",
        f"rocmpack never unpacks through a link; skip one of the archives in {recipe.path}",
    )


def _choices(recipe: Recipe, lock: Lock) -> list[tuple[Patterns, str]]:
    """The paths of each `[[conflict]]`, with the glob that names its winner."""
    pinned = lock.inventories.keys()
    choices = []
    for conflict in in_force(recipe.conflict, lock.release):
        winner = conflict.winner
        if not any(matches_any(name, [winner]) for name in pinned):
            otherwise = f"name a pinned {lock.pins.noun}, or limit the table to other releases"
            raise RocmpackError(
                f"{recipe.path}: the winner {winner} is no {lock.pins.noun} of {lock.release}",
                suggestion(winner, pinned, otherwise),
            )
        choices.append((Patterns(conflict.paths), winner))
    return choices


def _winner(choices: Sequence[tuple[Patterns, str]], path: str, holders: Sequence[str]) -> str:
    for paths, glob in choices:
        for holder in holders:
            if path in paths and matches_any(holder, [glob]):
                return holder
    return ""


def _winners_last(recipe: Recipe, losers: Mapping[str, set[str]]) -> list[str]:
    sorter = TopologicalSorter({name: sorted(losers[name]) for name in sorted(losers)})
    try:
        return list(sorter.static_order())
    except CycleError as error:
        rivals = " and ".join(sorted(set(error.args[1])))
        raise RocmpackError(
            f"{recipe.path}: {rivals} each win a conflict against the other",
            "archives are unpacked whole, so name one winner for all paths they share",
        ) from error
