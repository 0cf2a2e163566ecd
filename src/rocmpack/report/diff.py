"""Comparing two plans, in the terms that a reviewer acts on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from rocmpack.gpu import support
from rocmpack.gpu.kernels import Kernels, kernels_in
from rocmpack.gpu.support import gpus_by_library, working_gpus
from rocmpack.gpu.targets import in_order
from rocmpack.plan.planner import Plan, full_version
from rocmpack.render.arch import distro_depends
from rocmpack.report.changes import (
    Changes,
    Delta,
    Pair,
    archive_changes,
    delta,
    field_changes,
    fields_of,
    file_changes,
    keyed_delta,
    licence_texts,
    moved_files,
    moved_to,
    name_changes,
    package_sizes,
    providers,
    renamed_archives,
    role_sizes,
    scripts,
)
from rocmpack.tree.entry import library_stem, soname_of
from rocmpack.tree.paths import PREFIX, basename, parent
from rocmpack.tree.tree import library_names

_ON_THE_PATH = (f"{PREFIX}/bin", "/usr/bin")


class _Side:
    """One of the two plans, with what users get from it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.fields = fields_of(plan)
        self.kernels = kernels_in(plan.tree)
        self.gpus = working_gpus(self.kernels)
        self.sonames = dict(_public_sonames(plan))  # each with its package, as are the programs
        self.programs = dict(_programs(plan))
        self.licences: set[str] = set()
        self.required_sonames: set[str] = set()
        for package in plan.packages.values():
            self.licences.update(package.licences)
            self.required_sonames.update(package.needs.sonames)
        self.tags = {pin.licence for pin in plan.sources}
        self.licence_texts = licence_texts(plan)
        self.scripts = scripts(plan)


def compare(old: Plan, new: Plan) -> Changes:
    before = _Side(old)
    after = _Side(new)
    renamed = renamed_archives(old, new)
    sonames, changed_sonames = _soname_changes(before, after)
    gpus = _gpu_delta(before.gpus, after.gpus)
    gpu_targets = _gpus_by_library(before.kernels, after.kernels)
    files = file_changes(old, new)
    moved = moved_files(old, new)
    metadata = field_changes(before.fields, after.fields)
    packages_changed = any([files, moved, metadata, _basis(old) != _basis(new)])
    names = partial(name_changes, before.fields, after.fields)
    return Changes(
        recipe=new.recipe.name,
        version=Pair(full_version(old), full_version(new)),
        packages_changed=packages_changed,
        pkgrel_is_stale=packages_changed and full_version(old) == full_version(new),
        # What users have
        packages=delta(old.packages, new.packages),
        gpus=gpus,
        gpu_targets=gpu_targets,
        library_gpus=_beyond(gpus, gpu_targets, before.kernels, after.kernels),
        sonames=sonames,
        changed_sonames=changed_sonames,
        programs=delta(before.programs, after.programs),
        left_runtime=_left_runtime(before, after),
        files=files,
        moved=moved,
        moved_to_runtime=moved_to("runtime", old, new),
        moved_to_devel=moved_to("devel", old, new),
        sizes=role_sizes(old, new),
        package_sizes=package_sizes(old, new),
        # What the packages say
        metadata=metadata,
        provides=names("arch.provides", "rpm.provides"),
        conflicts=names("arch.conflicts", "rpm.conflicts"),
        required_packages=names("arch.depends", "rpm.requires"),
        optional_packages=names("arch.optdepends", "rpm.recommends"),
        required_sonames=delta(before.required_sonames, after.required_sonames),
        dependencies=delta(_dependencies(old), _dependencies(new)),
        package_licences=delta(before.licences, after.licences),
        # What AMD published
        format=Pair(old.lock.pins.format, new.lock.pins.format),
        rpms=archive_changes(old, new, renamed),
        renamed_rpms=[Pair(*stems) for stems in sorted(renamed.items())],
        licences=delta(before.tags, after.tags),
        licence_texts=keyed_delta(before.licence_texts, after.licence_texts),
        scripts=keyed_delta(before.scripts, after.scripts),
    )


def _basis(plan: Plan) -> object:
    """What goes into the packages besides their files and their metadata."""
    hashes = {pin.sha256 for pin in plan.sources}
    return plan.release, hashes, plan.recipe.homepage, plan.recipe.epoch


def _public_sonames(plan: Plan) -> Iterator[tuple[str, str]]:
    for path, library in library_names(plan.tree):
        if parent(path) in plan.loader_directories:
            yield soname_of(library), plan.placements[library.path].package


def _programs(plan: Plan) -> Iterator[tuple[str, str]]:
    for path, placement in plan.placements.items():
        if path.startswith(_ON_THE_PATH) and parent(path) in _ON_THE_PATH:
            program = plan.tree.resolve(path)
            if program and program.kind == "file" and program.mode & 0o111:
                yield basename(path), placement.package


def _soname_changes(before: _Side, after: _Side) -> tuple[Delta, list[Pair]]:
    """The sonames that came or went, and apart from them those that took another's place."""
    change = delta(before.sonames, after.sonames)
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


def _left_runtime(before: _Side, after: _Side) -> list[str]:
    had = before.plan.with_required(before.plan.runtime.name)
    has = after.plan.with_required(after.plan.runtime.name)
    was_in = providers(before.fields) | before.programs | before.sonames
    is_in = providers(after.fields) | after.programs | after.sonames
    kept = was_in.keys() & is_in.keys()
    return sorted(name for name in kept if was_in[name] in had and is_in[name] not in has)


def _gpu_delta(old: Iterable[str], new: Iterable[str]) -> Delta:
    change = delta(old, new)
    return Delta(list(in_order(change.added)), list(in_order(change.removed)))


def _gpus_by_library(old: list[Kernels], new: list[Kernels]) -> dict[str, Delta]:
    before = gpus_by_library(old)
    after = gpus_by_library(new)
    changes = {}
    for library in sorted(before.keys() | after.keys()):
        if change := _gpu_delta(before.get(library, ()), after.get(library, ())):
            changes[library] = change
    return changes


def _beyond(
    overall: Delta, by_library: Mapping[str, Delta], old: list[Kernels], new: list[Kernels]
) -> dict[str, Delta]:
    """What the overall change does not tell, for libraries that need kernels in both plans."""
    compared = support.by_library(old).keys() & support.by_library(new).keys()
    changes = {}
    for library in sorted(compared & by_library.keys()):
        gained = [gpu for gpu in by_library[library].added if gpu not in overall.added]
        lost = [gpu for gpu in by_library[library].removed if gpu not in overall.removed]
        if gained or lost:
            changes[library] = Delta(gained, lost)
    return changes


def _dependencies(plan: Plan) -> list[str]:
    marks = {"runtime": "", "devel": " (devel)"}
    found = []
    for package in plan.packages.values():
        if package.kind in marks:
            names = [*distro_depends(plan, package.needs), *package.needs.sonames]
            found += [name + marks[package.kind] for name in names]
    return found
