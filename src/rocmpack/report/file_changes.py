"""What changed between two plans in their files: which there are, where they go, and their size."""

from collections import defaultdict

from msgspec import structs

from rocmpack.model.entry import Half
from rocmpack.model.paths import shown
from rocmpack.plan.planner import Plan
from rocmpack.report.changes import Delta, keyed_delta

Sizes = dict[str, tuple[int, int]]  # before and after


def file_changes(old: Plan, new: Plan) -> Delta:
    """What the recipe has changed. Between other archives, that would be nearly every path."""
    if _hashes(old) != _hashes(new):
        return Delta()
    return keyed_delta(_makings(old), _makings(new))


def _hashes(plan: Plan) -> set[str]:
    return {pin.sha256 for pin in plan.lock.pins.archives}


def _makings(plan: Plan) -> dict[str, object]:
    """All that decides each file's bytes. A newer rocmpack may know more facts of the same file."""
    edits = defaultdict(list)
    for edit in plan.edits.in_order:
        for path in edit.paths:
            edits[path].append(structs.replace(edit, paths=()))
    makings: dict[str, object] = {}
    for path, placement in plan.placements.items():
        entry = placement.entry
        if entry.kind != "dir":
            origin = placement.archive, placement.source, placement.content
            makings[shown(path)] = (entry.mode, entry.target, origin, edits.get(path))
    return makings


def moved(old: Plan, new: Plan) -> dict[str, list[str]]:
    """The files that are in another package, by that package."""
    found = defaultdict(list)
    for package in new.packages.values():
        for path in package.paths:
            earlier = old.placements.get(path)
            if earlier and earlier.package != package.name and earlier.entry.kind != "dir":
                found[package.name].append(shown(path))
    return dict(found)


def moved_to(half: Half, old: Plan, new: Plan) -> list[str]:
    found = []
    for path, placement in new.placements.items():
        earlier = old.placements.get(path)
        if earlier and earlier.role != placement.role == half and placement.entry.kind != "dir":
            found.append(shown(path))
    return sorted(found)


def role_sizes(old: Plan, new: Plan) -> Sizes:
    return _side_by_side(_role_sizes(old), _role_sizes(new))


def package_sizes(old: Plan, new: Plan) -> Sizes:
    return _side_by_side(_package_sizes(old), _package_sizes(new))


def _role_sizes(plan: Plan) -> dict[str, int]:
    sizes = {"download": sum(pin.size for pin in plan.sources), "runtime": 0, "devel": 0}
    for placement in plan.placements.values():
        sizes[placement.role] += placement.entry.size
    return sizes


def _package_sizes(plan: Plan) -> dict[str, int]:
    sizes = {}
    for name, package in plan.packages.items():
        sizes[name] = sum(plan.tree.entries[path].size for path in package.paths)
    return sizes


def _side_by_side(old: dict[str, int], new: dict[str, int]) -> Sizes:
    return {name: (old.get(name, 0), new.get(name, 0)) for name in new | old}
