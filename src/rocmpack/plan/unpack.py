"""What unpacking the archives gives: one tree under /opt/rocm, with the recipe's moves done."""

import fnmatch
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from msgspec import Struct, structs

from rocmpack.gpu.targets import gpus_in_name, in_order
from rocmpack.lock.pins import Lock, Pin
from rocmpack.messages import RocmpackError, suggestion
from rocmpack.plan.draft import UNCLAIMED, Placement
from rocmpack.recipe.schema import Recipe, in_force
from rocmpack.system.distros import is_system_directory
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
from rocmpack.tree.patterns import Patterns

OUTSIDE_PREFIX = "outside-prefix"

# As umask 022 leaves each mode, but everyone may read a file, and run what its owner may.
FILE_MODES = [mode & 0o755 | (0o555 if mode & 0o100 else 0o444) for mode in range(0o1000)]


class Clash(Struct, frozen=True):
    path: str
    holders: tuple[str, ...]


class Unpacked(Struct):
    placements: dict[str, Placement] = {}
    late: list[str] = []  # archives that share a path, in the order that lets the winners win
    overlaps: list[str] = []  # every path with different content in two archives
    clashes: list[Clash] = []  # those of them for which no winner is named
    displaced: list[Placement] = []  # what lay at /opt/rocm, and so gives way to the prefix
    moves: list[tuple[str, str]] = []
    before_moves: dict[str, Entry] = {}


def unpack(recipe: Recipe, lock: Lock, pins: Sequence[Pin]) -> Unpacked:
    unpacked = Unpacked()
    placements = unpacked.placements
    shared: dict[str, list[Placement]] = {}
    for pin in pins:
        own = _placements(lock, pin, unpacked.displaced)
        for path in own.keys() & placements.keys():
            first = placements[path]
            rival = own.pop(path)
            if first.entry.kind != "dir" or rival.entry.kind != "dir":
                shared.setdefault(path, [first]).append(rival)
        placements |= own

    _settle_overlaps(recipe, lock, shared, unpacked)
    _add_directories(recipe, placements)
    unpacked.before_moves = {path: placement.entry for path, placement in placements.items()}
    for move in in_force(recipe.move, lock.release):
        source = installed(move.source)
        if source not in placements:
            continue
        is_directory = placements[source].entry.kind == "dir"
        destination = installed(move.destination(is_directory))
        unpacked.moves += _move(recipe, placements, source, destination)
    return unpacked


def moved(path: str, moves: Sequence[tuple[str, str]]) -> str:
    for source, destination in moves:
        if within(path, source):
            path = destination + path.removeprefix(source)
    return path


def _placements(lock: Lock, pin: Pin, displaced: list[Placement]) -> dict[str, Placement]:
    """Every entry where it lands, with the mode that it is packaged with."""
    origin = lock.pins.source_of(pin.name)
    # A tarball is named after a family of GPUs, and yet has all of ROCm.
    gpus = () if origin.is_bare_tree else gpus_in_name(pin.name)
    placements = {}
    for listed in lock.inventories[pin.name]:
        path = source = listed.path
        is_outside = path[0] == "/"
        if not is_outside:
            source = f"{origin.prefix}/{path}"
            path = f"{PREFIX}/{path}"
        mode = 0o755 if listed.kind == "dir" else FILE_MODES[listed.mode & 0o777]
        entry = structs.replace(listed, path=path, mode=mode)
        placement = Placement(entry, "runtime", UNCLAIMED, pin.name, source, archive_gpus=gpus)
        if is_outside and within(path, PREFIX):
            displaced.append(structs.replace(placement, role="drop", rule=OUTSIDE_PREFIX))
        else:
            placements[path] = placement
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
    parents = {path.rpartition("/")[0] for path in placements}
    directories = with_ancestors(parents | {PREFIX}) - {""}
    for directory in sorted(directories):
        if directory not in placements:
            placements[directory] = Placement(Entry(directory, "dir"))
        elif placements[directory].entry.kind != "dir":
            beneath = [path for path in placements if within(path, directory)]
            holders = {placements[path].archive for path in beneath}
            raise _not_a_directory(recipe, directory, sorted(holders - {""}))


def _move(
    recipe: Recipe, placements: dict[str, Placement], source: str, destination: str
) -> list[tuple[str, str]]:
    """Move a path. A directory that meets another is merged into it, one child at a time."""
    if placements[source].entry.kind != "dir" and is_system_directory(destination):
        raise RocmpackError(
            f"{recipe.path}: cannot move {shown(source)} to {destination}, which is a directory",
            "add the file's name, or a closing slash",
        )
    if not _can_move(placements, source, destination):
        raise RocmpackError(
            f"{recipe.path}: cannot move {shown(source)} to {shown(destination)}",
            "move it to a free path in a real directory, outside itself",
        )
    if destination not in placements:
        _rename(placements, source, destination)
        return [(source, destination)]
    moves = []
    children = [path for path in placements if parent(path) == source]
    for child in sorted(children):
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
    moving = [path for path in placements if within(path, source)]
    for old in moving:
        new = destination + old.removeprefix(source)
        placement = placements.pop(old)
        entry = structs.replace(placement.entry, path=new)
        placements[new] = structs.replace(placement, entry=entry)
    if parent(source):
        _mark_as_emptied(placements, parent(source))
    for directory in ancestors(destination):
        placements.setdefault(directory, Placement(Entry(directory, "dir")))


def _mark_as_emptied(placements: dict[str, Placement], directory: str) -> None:
    """Only a directory that is empty in an archive stays empty in a package."""
    placements[directory] = structs.replace(placements[directory], archive="")


def _settle_overlaps(
    recipe: Recipe, lock: Lock, shared: Mapping[str, list[Placement]], unpacked: Unpacked
) -> None:
    choices = _choices(recipe, lock)
    losers: dict[str, set[str]] = {}
    for path, rivals in sorted(shared.items()):
        holders = [rival.archive for rival in rivals]
        if any(rival.entry.kind == "dir" for rival in rivals):
            raise _not_a_directory(recipe, path, holders)
        for holder in holders:
            losers.setdefault(holder, set())
        contents = {(rival.entry.digest, rival.entry.target) for rival in rivals}
        if len(contents) == 1:
            continue
        unpacked.overlaps.append(path)
        if winner := _winner(choices, path, holders):
            losers[winner].update(set(holders) - {winner})
        else:
            unpacked.clashes.append(Clash(path, tuple(holders)))
    unpacked.late = _winners_last(recipe, losers)
    turn = {name: number for number, name in enumerate(unpacked.late)}
    for path, rivals in shared.items():
        rivals.sort(key=lambda rival: turn[rival.archive])
        unpacked.placements[path] = _last_of(rivals)


def _not_a_directory(recipe: Recipe, path: str, holders: Sequence[str]) -> RocmpackError:
    return RocmpackError(
        f"{shown(path)} is both a directory and a file or link in {' and '.join(holders)}",
        f"rocmpack never unpacks through a link; skip one of the archives in {recipe.path}",
    )


def _choices(recipe: Recipe, lock: Lock) -> list[tuple[Patterns, set[str]]]:
    """The paths of each `[[conflict]]`, with the archives that its winner names."""
    archives = lock.inventories.keys()
    choices = []
    for conflict in in_force(recipe.conflict, lock.release):
        winner = conflict.winner
        winners = set()
        for archive in archives:
            source = lock.pins.source_of(archive)
            if fnmatch.filter([archive, source.name], winner):
                winners.add(archive)
        if not winners:
            otherwise = f"name a pinned {lock.pins.noun}, or limit the table to other releases"
            raise RocmpackError(
                f"{recipe.path}: the winner {winner} is no {lock.pins.noun} of {lock.release}",
                suggestion(winner, archives, otherwise),
            )
        choices.append((Patterns(conflict.paths), winners))
    return choices


def _winner(choices: Sequence[tuple[Patterns, set[str]]], path: str, holders: list[str]) -> str:
    for paths, winners in choices:
        for holder in holders:
            if holder in winners and path in paths:
                return holder
    return ""


def _winners_last(recipe: Recipe, losers: Mapping[str, set[str]]) -> list[str]:
    sorter = TopologicalSorter[str]()
    for name in sorted(losers):
        sorter.add(name, *sorted(losers[name]))
    try:
        return list(sorter.static_order())
    except CycleError as error:
        rivals = " and ".join(sorted(set(error.args[1])))
        raise RocmpackError(
            f"{recipe.path}: {rivals} each win a conflict against the other",
            "archives are unpacked whole, so name one winner for all paths they share",
        ) from error
