"""What changed between two records. `Changes` is the summary's JSON, so keys are only added."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

from msgspec import Struct, structs

from rocmpack.gpu.targets import in_order
from rocmpack.plan.host import LICENCES
from rocmpack.render.record import DIRECTORY, Fields, Payload, Record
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
    moved_libraries = _moved_libraries(old, new)
    builds = _build_changes(before, after)
    names = partial(_name_changes, before.fields, after.fields)
    is_same_release = before.version.rpartition("-")[0] == after.version.rpartition("-")[0]
    return Changes(
        recipe=after.recipe,
        version=Pair(before.version, after.version),
        builds=builds,
        packages_changed=bool(builds),
        pkgrel_is_stale=bool(after.unraised_since(before)),
        unchecked=unchecked,
        # What users have
        packages=_delta(before.fields, after.fields),
        gpus=gpus,
        gpu_targets=gpu_targets,
        library_gpus=_beyond(gpus, gpu_targets, old, new),
        sonames=sonames,
        changed_sonames=changed_sonames,
        moved_libraries=moved_libraries,
        programs=_delta(old.programs, new.programs),
        left_runtime=_left_runtime(before, after),
        lost_files=_lost_files(old, new, moved_libraries),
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
    changed = after.changed_since(before) + [pkgbase for pkgbase in old if pkgbase not in new]
    return {pkgbase: Pair(old.get(pkgbase, ""), new.get(pkgbase, "")) for pkgbase in changed}


def _delta(old: Iterable[str], new: Iterable[str]) -> Delta:
    before = set(old)
    after = set(new)
    return Delta(added=sorted(after - before), removed=sorted(before - after))


def _keyed_delta(old: Mapping[str, object], new: Mapping[str, object]) -> Delta:
    """It also tells which keys have another value."""
    changed = sorted(key for key in old.keys() & new.keys() if old[key] != new[key])
    return structs.replace(_delta(old, new), changed=changed)


def _side_by_side(old: dict[str, int], new: dict[str, int]) -> dict[str, tuple[int, int]]:
    return {name: (old.get(name, 0), new.get(name, 0)) for name in new | old}


def _soname_changes(old: Payload, new: Payload) -> tuple[Delta, list[Pair]]:
    """The sonames that came or went, and apart from them those that took another's place."""
    change = _delta(old.sonames, new.sonames)
    come = defaultdict(list)
    for soname in change.added:
        come[library_stem(soname) or soname].append(soname)
    removed = []
    changed = []
    for soname in change.removed:
        if successors := come.pop(library_stem(soname), None):
            changed.append(Pair(soname, " ".join(successors)))
        else:
            removed.append(soname)
    added = [soname for soname in change.added if (library_stem(soname) or soname) in come]
    return Delta(added, removed), changed


def _left_runtime(before: Record, after: Record) -> list[str]:
    if not (before.payload and after.payload):
        return []
    was_in = _holders(before.fields, before.payload)
    is_in = _holders(after.fields, after.payload)
    had = {name for name, package in was_in.items() if package in before.payload.runtime}
    return sorted(name for name in had & is_in.keys() if is_in[name] not in after.payload.runtime)


def _holders(fields: Fields, payload: Payload) -> dict[str, str]:
    """The package that has each program and soname, and that provides each name on Arch."""
    providers = {}
    for package, keys in fields.items():
        for provide in keys.get("arch.provides", ()):
            providers[Relation.parse(provide).name] = package
    return providers | payload.programs | payload.sonames


def _gpu_delta(old: Iterable[str], new: Iterable[str]) -> Delta:
    change = _delta(old, new)
    return Delta(list(in_order(change.added)), list(in_order(change.removed)))


def _gpus_by_library(old: Payload, new: Payload) -> dict[str, Delta]:
    changes = {}
    for name in sorted(old.library_gpus | new.library_gpus):
        if change := _gpu_delta(old.library_gpus.get(name, ()), new.library_gpus.get(name, ())):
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


def _moved_libraries(old: Payload, new: Payload) -> list[Pair]:
    """The loader finds a public one wherever it is."""
    come = {basename(path): path for path in sorted(new.files.keys() - old.files.keys())}
    public = set(map(library_stem, new.sonames))
    moved = []
    for path in sorted(old.files.keys() - new.files.keys()):
        name = basename(path)
        if is_soname(name) and name in come and library_stem(name) not in public:
            moved.append(Pair(path, come[name]))
    return moved


def _lost_files(old: Payload, new: Payload, moved_libraries: list[Pair]) -> list[str]:
    """In another release, a path with other version numbers in it stands for the same file."""
    gone = old.files.keys() - new.files.keys() - {pair.old for pair in moved_libraries}
    if old.pinned != new.pinned:
        come = {_NUMBERS.sub("", path) for path in new.files.keys() - old.files.keys()}
        gone = {path for path in gone if _NUMBERS.sub("", path) not in come}
    # The copies of licence texts go by their package's name.
    gone = {path for path in gone if not path.startswith(LICENCES)}
    return sorted(path for path in gone if old.files[path].making != DIRECTORY)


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
        if old.files.get(path, file).package != file.package:
            moved[file.package].append(path)
    return dict(moved)


def _moved_to(role: str, old: Payload, new: Payload) -> list[str]:
    now = [path for path, file in new.files.items() if file.role == role]
    return sorted(path for path in now if path in old.files and old.files[path].role != role)


def _archive_changes(
    old: Payload, new: Payload, renamed: Mapping[str, str], is_same_release: bool
) -> Delta:
    before = {stem: pin for stem, pin in old.archives.items() if stem not in renamed}
    after = {stem: pin for stem, pin in new.archives.items() if stem not in renamed.values()}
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
        if file.archive and file.archive not in unless_in.archives and not is_licence_text(path):
            holdings[file.archive].add(library_stem(basename(path)) or path)
    return holdings


def _field_changes(old: Fields, new: Fields) -> dict[str, dict[str, Delta]]:
    changes: dict[str, dict[str, Delta]] = defaultdict(dict)
    for package in sorted(old | new):
        before = old.get(package, {})
        after = new.get(package, {})
        # A .SRCINFO tells only some of the keys.
        for key in sorted(before.keys() & after.keys() or before | after):
            if change := _delta(before.get(key, ()), after.get(key, ())):
                changes[package][key] = change
    return dict(changes)


def _name_changes(old: Fields, new: Fields, *keys: str) -> Delta:
    """The names that came to or went from any of these keys, over all packages together.

    They are in the order of the keys, so that a short list starts with those of the first.
    """
    added = []
    removed = []
    for key in keys:
        if _has(old, key) and _has(new, key):
            change = _delta(_outside_names(old, key), _outside_names(new, key))
            added += change.added
            removed += change.removed
    return Delta(list(dict.fromkeys(added)), list(dict.fromkeys(removed)))


def _has(fields: Fields, key: str) -> bool:
    return any(key in package for package in fields.values())


def _outside_names(fields: Fields, key: str) -> set[str]:
    """Siblings, sonames and paths are told of elsewhere."""
    siblings = {*fields, *_values(fields, "rpm.name")}
    names = {Relation.parse(value).name for value in _values(fields, key)} - siblings
    if key != "rpm.requires":
        return names
    return {name for name in names if not is_soname(name.partition("(")[0]) and name[0] != "/"}


def _values(fields: Fields, key: str) -> Iterable[str]:
    for package in fields.values():
        yield from package.get(key, ())
