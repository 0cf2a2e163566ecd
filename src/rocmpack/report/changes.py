"""What changed between two plans. These records are the summary's JSON, so keys are only added."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from rocmpack.plan.host import LICENCES
from rocmpack.plan.planner import Plan, full_version
from rocmpack.render.metadata import metadata_of
from rocmpack.render.relations import name_in
from rocmpack.system.relations import is_soname
from rocmpack.tree.entry import Half, is_licence_text, library_stem
from rocmpack.tree.paths import basename, shown

Sizes = dict[str, tuple[int, int]]  # before and after


# By package, then by a key such as arch.depends.
Fields = dict[str, dict[str, list[str]]]


class Delta(Struct, frozen=True):
    added: list[str] = []
    removed: list[str] = []
    changed: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


class Pair(Struct, frozen=True):
    old: str
    new: str


class Changes(Struct, frozen=True):
    version: Pair
    rpms: Delta  # archives of any format; changed: another file of the same release
    renamed_rpms: list[Pair]
    sonames: Delta
    changed_sonames: list[Pair]
    dependencies: Delta  # of runtime and devel: Arch's names and sonames together
    gpu_targets: dict[str, Delta]  # by library
    moved_to_runtime: list[str]
    moved_to_devel: list[str]
    licence_texts: Delta
    licences: Delta  # as the archives name them
    scripts: Delta
    sizes: dict[str, tuple[int, int]]  # before and after
    packages_changed: bool
    pkgrel_is_stale: bool

    recipe: str = ""
    format: Pair = Pair("rpm", "rpm")
    packages: Delta = Delta()
    gpus: Delta = Delta()  # those that work overall
    library_gpus: dict[str, Delta] = {}  # beyond that, of the libraries that both plans have
    provides: Delta = Delta()
    conflicts: Delta = Delta()
    programs: Delta = Delta()
    left_runtime: list[str] = []  # programs, sonames and provides that now take another package
    required_packages: Delta = Delta()
    optional_packages: Delta = Delta()
    required_sonames: Delta = Delta()
    package_licences: Delta = Delta()
    files: Delta = Delta()  # only where both plans have the same archives
    moved: dict[str, list[str]] = {}  # by the package that has them now
    metadata: dict[str, dict[str, Delta]] = {}  # by package, then by a key such as arch.depends
    package_sizes: dict[str, tuple[int, int]] = {}


def delta(old: Iterable[str], new: Iterable[str]) -> Delta:
    before = set(old)
    after = set(new)
    return Delta(added=sorted(after - before), removed=sorted(before - after))


def keyed_delta(old: Mapping[str, object], new: Mapping[str, object]) -> Delta:
    """It also tells which keys have another value."""
    changed = sorted(key for key in old.keys() & new.keys() if old[key] != new[key])
    return structs.replace(delta(old, new), changed=changed)


def archive_changes(old: Plan, new: Plan, renamed: Mapping[str, str]) -> Delta:
    before = {pin.stem: pin.sha256 for pin in old.sources if pin.stem not in renamed}
    after = {pin.stem: pin.sha256 for pin in new.sources if pin.stem not in renamed.values()}
    if old.release != new.release or old.lock.pins.format != new.lock.pins.format:
        return delta(before, after)  # every hash differs, so only the names tell anything
    return keyed_delta(before, after)


def renamed_archives(old: Plan, new: Plan) -> dict[str, str]:
    """One that went and one that came are the same if they have most files in common."""
    renamed = {}
    candidates = _holdings(new, unless_in=old)
    for stem, files in _holdings(old, unless_in=new).items():
        for candidate, its_files in candidates.items():
            common = len(files & its_files)
            if common > len(files) + len(its_files) - 2 * common:
                renamed[stem] = candidate
                del candidates[candidate]
                break
    return renamed


def _holdings(plan: Plan, unless_in: Plan) -> dict[str, set[str]]:
    """The files of each archive that the other plan lacks. A library goes by its stem."""
    shared = {pin.stem for pin in unless_in.sources}
    holdings = {}
    for pin in plan.sources:
        if pin.stem not in shared:
            holdings[pin.stem] = {
                library_stem(basename(entry.path)) or entry.path
                for entry in plan.lock.inventories[pin.name]
                if entry.kind != "dir" and not is_licence_text(entry.path)
            }
    return holdings


def licence_texts(plan: Plan) -> dict[str, str]:
    """The digest of each text that is packaged, in its own place or as a copy."""
    texts = {}
    for path, placement in plan.placements.items():
        if original := plan.unpacked.placements.get(placement.copy_of):
            texts[shown(placement.copy_of)] = original.entry.digest
        elif placement.entry.digest and is_licence_text(path) and not path.startswith(LICENCES):
            texts[shown(path)] = placement.entry.digest
    return texts


def scripts(plan: Plan) -> dict[str, str]:
    """With the release's own numbers taken out, or every script would change every time."""
    release = plan.release
    code = f"{release.major}{release.minor:02}{release.patch:02}"
    found = {}
    for pin in plan.sources:
        if pin.script:
            build = re.split(r"[.~]", pin.build)[0]
            any_number = "|".join(map(re.escape, (str(release), release.series, code, build)))
            script = plan.lock.scripts[pin.name]
            found[pin.stem] = re.sub(rf"(?<=[-_ ])({any_number})(?!\d)", "", script)
    return found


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


def moved_files(old: Plan, new: Plan) -> dict[str, list[str]]:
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


def fields_of(plan: Plan) -> Fields:
    """The metadata of the formats that are built, without the version that every bump changes."""
    fields: Fields = {}
    for name, metadata in metadata_of(plan).items():
        fields[name] = {}
        for package_format in plan.recipe.formats:
            for key, value in structs.asdict(getattr(metadata, package_format)).items():
                items = [value] if isinstance(value, str) else value
                neutral = [_without_version(item, plan) for item in items if item]
                fields[name][f"{package_format}.{key}"] = neutral
    return fields


def _without_version(item: str, plan: Plan) -> str:
    item = item.replace(full_version(plan), "{version}-{pkgrel}")
    item = item.replace(str(plan.release), "{version}")
    return re.sub(rf"(?<=[a-z]){re.escape(plan.release.series)}(?=-|$)", "{series}", item)


def field_changes(old: Fields, new: Fields) -> dict[str, dict[str, Delta]]:
    changes: dict[str, dict[str, Delta]] = defaultdict(dict)
    for package in sorted(old.keys() | new.keys()):
        before = old.get(package, {})
        after = new.get(package, {})
        for key in sorted(before.keys() | after.keys()):
            if change := delta(before.get(key, ()), after.get(key, ())):
                changes[package][key] = change
    return dict(changes)


def name_changes(old: Fields, new: Fields, *keys: str) -> Delta:
    """The names that came to or went from any of these keys, over all packages together.

    They are in the order of the keys, so that a short list starts with those of the first.
    """
    added = []
    removed = []
    for key in keys:
        if _has(old, key) and _has(new, key):
            change = delta(_outside_names(old, key), _outside_names(new, key))
            added += change.added
            removed += change.removed
    return Delta(list(dict.fromkeys(added)), list(dict.fromkeys(removed)))


def providers(fields: Fields) -> dict[str, str]:
    """The package that provides each name on Arch."""
    found: dict[str, str] = {}
    for package, keys in fields.items():
        found |= dict.fromkeys(map(name_in, keys.get("arch.provides", ())), package)
    return found


def _has(fields: Fields, key: str) -> bool:
    return any(key in package for package in fields.values())


def _outside_names(fields: Fields, key: str) -> set[str]:
    """Siblings, sonames and paths are told of elsewhere."""
    siblings = {*fields, *_values(fields, "rpm.name")}
    names = set(map(name_in, _values(fields, key))) - siblings
    if key != "rpm.requires":
        return names
    return {name for name in names if not is_soname(name.partition("(")[0]) and name[0] != "/"}


def _values(fields: Fields, key: str) -> Iterable[str]:
    for package in fields.values():
        yield from package.get(key, ())
