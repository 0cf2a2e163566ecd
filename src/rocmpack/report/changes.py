"""What changed between two records. `Changes` is the summary's JSON, so keys are only added."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain

from msgspec import Struct, structs

from rocmpack.gpu.targets import in_order
from rocmpack.plan.host import LICENCES
from rocmpack.render.record import DIRECTORY, Fields, Payload, Record, with_release
from rocmpack.system.relations import Relation, is_soname
from rocmpack.tree.entry import is_licence_text, library_stem
from rocmpack.tree.paths import basename

# The parts of a path that change with every release, as in libz.so.1.3, clang/17/ and clang-17.
_NUMBERS = re.compile(r"(?<=[-./])\d+(?=[-./]|$)(?:\.\d+)*")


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
    recipe: str
    format: Pair
    packages: Delta
    gpus: Delta  # those that work overall
    library_gpus: dict[str, Delta]  # beyond that, of the libraries that both plans have
    provides: Delta
    conflicts: Delta
    programs: Delta
    left_runtime: list[str]  # programs, sonames and provides that now take another package
    required_packages: Delta
    optional_packages: Delta
    required_sonames: Delta
    package_licences: Delta
    files: Delta  # only where both plans have the same archives
    moved: dict[str, list[str]]  # by the package that has them now
    metadata: dict[str, dict[str, Delta]]  # by package, then by a key such as arch.depends
    package_sizes: dict[str, tuple[int, int]]
    prefix: Pair
    lost_files: list[str]
    moved_libraries: list[Pair]  # private ones, which a program finds by its RUNPATH
    builds: dict[str, Pair]  # the versions of each pkgbase that changed; empty where it has none
    downloads: dict[str, tuple[int, int]]  # for a user of each GPU
    unchecked: list[str]


def compare(before: Record, after: Record) -> Changes:
    old, new, unchecked = _comparable(before, after)
    renamed = _renamed_archives(old, new)
    sonames, changed_sonames = _soname_changes(old, new)
    gpus = _gpu_delta(old.gpus, new.gpus)
    gpu_targets = _gpus_by_library(old, new)
    paths = _delta(old.files, new.files)
    moved_libraries = _moved_libraries(new, paths)
    builds = _build_changes(before, after)
    names = partial(_name_changes, before, after)
    is_same_release = before.release == after.release
    return Changes(
        recipe=after.recipe,
        version=Pair(before.version, after.version),
        builds=builds,
        packages_changed=bool(builds),
        pkgrel_is_stale=bool(after.unraised_since(before)),
        unchecked=unchecked,
        # What users have
        prefix=Pair(before.prefix, after.prefix),
        packages=_delta(before.fields, after.fields),
        gpus=gpus,
        gpu_targets=gpu_targets,
        library_gpus=_beyond(gpus, gpu_targets, old, new),
        sonames=sonames,
        changed_sonames=changed_sonames,
        moved_libraries=moved_libraries,
        programs=_delta(old.programs, new.programs),
        left_runtime=_left_runtime(before, after),
        lost_files=_lost_files(old, new, paths, moved_libraries),
        files=_file_changes(old, new),
        moved=_moved_files(old, new),
        moved_to_runtime=_moved_to("runtime", old, new),
        moved_to_devel=_moved_to("devel", old, new),
        sizes=_side_by_side(old.sizes, new.sizes),
        package_sizes=_side_by_side(old.package_sizes, new.package_sizes),
        downloads=_side_by_side(old.downloads, new.downloads),
        # What the packages say
        metadata=_field_changes(before.fields, after.fields),
        provides=names("arch.provides", "rpm.provides"),
        conflicts=names("arch.conflicts", "rpm.conflicts"),
        required_packages=names("arch.depends", "rpm.requires"),
        optional_packages=names("arch.optdepends", "rpm.recommends"),
        required_sonames=_delta(old.required_sonames, new.required_sonames),
        dependencies=_delta(old.dependencies, new.dependencies),
        package_licences=_delta(old.licences, new.licences),
        # What AMD published
        format=Pair(old.format, new.format),
        rpms=_archive_changes(old, new, renamed, is_same_release),
        renamed_rpms=[Pair(*stems) for stems in sorted(renamed.items())],
        licences=_delta(old.archive_licences, new.archive_licences),
        licence_texts=_keyed_delta(old.licence_texts, new.licence_texts),
        scripts=_keyed_delta(old.scripts, new.scripts),
    )


def _comparable(before: Record, after: Record) -> tuple[Payload, Payload, list[str]]:
    """What the old side does not know is taken to be the same, and is named as not checked."""
    old, new = before.payload, after.payload
    assert new
    if old is None:
        return new, new, ["GPUs", "sonames", "files"]
    if not old.listing:
        return structs.replace(old, listing=new.listing), new, ["files"]
    return old, new, []


def _build_changes(before: Record, after: Record) -> dict[str, Pair]:
    old = {pkgbase: build.version for pkgbase, build in before.builds.items()}
    new = {pkgbase: build.version for pkgbase, build in after.builds.items()}
    changes = {}
    for pkgbase in after.changed_since(before):
        changes[pkgbase] = Pair(old.get(pkgbase, ""), new[pkgbase])
    for pkgbase in old:
        if pkgbase not in new:
            changes[pkgbase] = Pair(old[pkgbase], "")
    return changes


def _delta(old: Iterable[str], new: Iterable[str]) -> Delta:
    before = set(old)
    after = set(new)
    return Delta(added=sorted(after - before), removed=sorted(before - after))


def _keyed_delta(old: Mapping[str, object], new: Mapping[str, object]) -> Delta:
    """It also tells which keys have another value."""
    change = _delta(old, new)
    for key in sorted(old):
        if key in new and old[key] != new[key]:
            change.changed.append(key)
    return change


def _side_by_side(old: dict[str, int], new: dict[str, int]) -> dict[str, tuple[int, int]]:
    sizes = {}
    for name in new | old:
        sizes[name] = old.get(name, 0), new.get(name, 0)
    return sizes


def _soname_changes(old: Payload, new: Payload) -> tuple[Delta, list[Pair]]:
    """The sonames that came or went, and apart from them those that took another's place."""
    change = _delta(old.sonames, new.sonames)
    come = defaultdict(list)
    for soname in change.added:
        stem = library_stem(soname) or soname
        come[stem].append(soname)
    removed = []
    changed = []
    for soname in change.removed:
        successors = come.pop(library_stem(soname), None)
        if successors:
            changed.append(Pair(soname, " ".join(successors)))
        else:
            removed.append(soname)
    added = sorted(chain.from_iterable(come.values()))
    return Delta(added, removed), changed


def _left_runtime(before: Record, after: Record) -> list[str]:
    old, new = before.payload, after.payload
    if not old or not new:
        return []
    was_in = _holders(before.fields, old)
    left = []
    for name, package in _holders(after.fields, new).items():
        if was_in.get(name) in old.runtime and package not in new.runtime:
            left.append(name)
    return sorted(left)


def _holders(fields: Fields, payload: Payload) -> dict[str, str]:
    """The package that has each program and soname, and that provides each name on Arch."""
    providers = {}
    for package, keys in fields.items():
        for provide in keys.get("arch.provides", ()):
            providers[Relation.parse(provide).name] = package
    return providers | payload.programs | payload.sonames


def _gpu_delta(old: Iterable[str], new: Iterable[str]) -> Delta:
    change = _delta(old, new)
    gained = in_order(change.added)
    lost = in_order(change.removed)
    return Delta(list(gained), list(lost))


def _gpus_by_library(old: Payload, new: Payload) -> dict[str, Delta]:
    changes = {}
    for name in sorted(old.library_gpus | new.library_gpus):
        before = old.library_gpus.get(name, ())
        after = new.library_gpus.get(name, ())
        if change := _gpu_delta(before, after):
            changes[name] = change
    return changes


def _beyond(
    overall: Delta, by_library: Mapping[str, Delta], old: Payload, new: Payload
) -> dict[str, Delta]:
    """What the overall change does not tell, for libraries that need kernels on both sides."""
    changes = {}
    for library, change in by_library.items():
        if library in old.kernel_libraries and library in new.kernel_libraries:
            gained = [gpu for gpu in change.added if gpu not in overall.added]
            lost = [gpu for gpu in change.removed if gpu not in overall.removed]
            if gained or lost:
                changes[library] = Delta(gained, lost)
    return changes


def _moved_libraries(new: Payload, paths: Delta) -> list[Pair]:
    """The loader finds a public one wherever it is."""
    come = {basename(path): path for path in paths.added}
    public = {library_stem(soname) for soname in new.sonames}
    moved = []
    for path in paths.removed:
        name = basename(path)
        is_private = is_soname(name) and library_stem(name) not in public
        if is_private and name in come:
            moved.append(Pair(path, come[name]))
    return moved


def _lost_files(old: Payload, new: Payload, paths: Delta, moves: list[Pair]) -> list[str]:
    """In another release, a path with other version numbers in it stands for the same file."""
    moved = {pair.old for pair in moves}
    renumbered = set()
    if old.pinned != new.pinned:
        renumbered = {_NUMBERS.sub("", path) for path in paths.added}
    lost = []
    for path in paths.removed:
        if path.startswith(LICENCES):  # the copies go by their package's name
            continue
        if path in moved or old.files[path].making == DIRECTORY:
            continue
        if _NUMBERS.sub("", path) not in renumbered:
            lost.append(path)
    return lost


def _file_changes(old: Payload, new: Payload) -> Delta:
    """What the recipe has changed. Between other archives, that would be nearly every path."""
    if old.pinned != new.pinned:
        return Delta()
    before = {path: (file.archive, file.making) for path, file in old.files.items()}
    after = {path: (file.archive, file.making) for path, file in new.files.items()}
    return _keyed_delta(before, after)


def _moved_files(old: Payload, new: Payload) -> dict[str, list[str]]:
    """The files that are in another package, by that package."""
    moved = defaultdict(list)
    for path, file in sorted(new.files.items()):
        was = old.files.get(path, file)
        if was.package != file.package:
            moved[file.package].append(path)
    return dict(moved)


def _moved_to(role: str, old: Payload, new: Payload) -> list[str]:
    moved = []
    for path, file in new.files.items():
        was = old.files.get(path, file)
        if file.role == role and was.role != role:
            moved.append(path)
    return sorted(moved)


def _archive_changes(
    old: Payload, new: Payload, renamed: Mapping[str, str], is_same_release: bool
) -> Delta:
    before = dict(old.archives)
    after = dict(new.archives)
    for old_stem, new_stem in renamed.items():
        del before[old_stem]
        del after[new_stem]
    if not is_same_release or old.format != new.format:
        return _delta(before, after)  # every hash differs, so only the names tell anything
    return _keyed_delta(before, after)


def _renamed_archives(old: Payload, new: Payload) -> dict[str, str]:
    """One that went and one that came are the same if they have most files in common."""
    renamed = {}
    candidates = _holdings(new, unless_in=old)
    for stem, files in _holdings(old, unless_in=new).items():
        for candidate, its_files in candidates.items():
            if len(files & its_files) > len(files ^ its_files):
                renamed[stem] = candidate
                del candidates[candidate]
                break
    return renamed


def _holdings(record: Payload, unless_in: Payload) -> dict[str, set[str]]:
    """The files of each archive that the other side lacks. A library goes by its stem."""
    holdings = defaultdict(set)
    for path, file in record.files.items():
        if not file.archive or file.archive in unless_in.archives:
            continue
        if not is_licence_text(path):
            stem = library_stem(basename(path))
            holdings[file.archive].add(stem or path)
    return holdings


def _field_changes(old: Fields, new: Fields) -> dict[str, dict[str, Delta]]:
    changes: dict[str, dict[str, Delta]] = defaultdict(dict)
    for package in sorted(old | new):
        before = old.get(package, {})
        after = new.get(package, {})
        common = before.keys() & after.keys()  # a .SRCINFO tells only some of the keys
        for key in sorted(common or before | after):
            change = _delta(before.get(key, ()), after.get(key, ()))
            if change:
                changes[package][key] = change
    return dict(changes)


def _name_changes(old: Record, new: Record, *keys: str) -> Delta:
    """The names that came to or went from any of these keys, over all packages together.

    They are in the order of the keys, so that a short list starts with those of the first.
    """
    added: list[str] = []
    removed: list[str] = []
    for key in keys:
        if not _has(old.fields, key) or not _has(new.fields, key):
            continue
        before = _outside_names(old.fields, key)
        after = _outside_names(new.fields, key)
        added += sorted(after.difference(before, added))
        removed += sorted(before.difference(after, removed))
    added = [with_release(name, new.release) for name in added]
    removed = [with_release(name, old.release) for name in removed]
    return Delta(added, removed)


def _has(fields: Fields, key: str) -> bool:
    return any(key in package for package in fields.values())


def _outside_names(fields: Fields, key: str) -> set[str]:
    """Siblings, sonames and paths are told of elsewhere."""
    siblings = {*fields, *_values(fields, "rpm.name")}
    names = set()
    for value in _values(fields, key):
        name = Relation.parse(value).name
        capability, _, _ = name.partition("(")
        is_a_file = is_soname(capability) or name.startswith("/")
        if not (is_a_file and key == "rpm.requires"):
            names.add(name)
    return names - siblings


def _values(fields: Fields, key: str) -> Iterable[str]:
    for package in fields.values():
        yield from package.get(key, ())
