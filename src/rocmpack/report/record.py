"""What a plan gives its users, in the terms that a summary compares."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.gpu.kernels import kernels_in
from rocmpack.gpu.support import by_library, gpus_by_library, working_gpus
from rocmpack.plan.host import LICENCES
from rocmpack.plan.planner import Plan
from rocmpack.render.arch import distro_depends
from rocmpack.render.metadata import metadata_of
from rocmpack.tree.entry import is_licence_text, soname_of
from rocmpack.tree.paths import PREFIX, basename, parent, shown
from rocmpack.tree.tree import library_names

Fields = dict[str, dict[str, list[str]]]  # by package, then by a key such as arch.depends

_ON_THE_PATH = (f"{PREFIX}/bin", "/usr/bin")
_MARKS = {"runtime": "", "devel": " (devel)"}


class File(Struct, frozen=True):
    package: str
    role: str
    archive: str
    making: object  # all that decides its bytes


class Record(Struct, frozen=True):
    recipe: str
    version: str
    release: str
    homepage: str
    format: str
    fields: Fields
    runtime: list[str]  # the runtime package, and the siblings that come with it
    gpus: list[str]
    library_gpus: dict[str, list[str]]
    kernel_libraries: list[str]  # those that cannot work without kernels
    sonames: dict[str, str]  # each with its package, as are the programs
    programs: dict[str, str]
    files: dict[str, File]
    dependencies: list[str]
    required_sonames: list[str]
    licences: list[str]
    sizes: dict[str, int]
    package_sizes: dict[str, int]
    pinned: list[str]  # the sha256 of every archive, used or not
    archives: dict[str, str]
    archive_licences: list[str]
    licence_texts: dict[str, str]
    scripts: dict[str, str]


def record_of(plan: Plan) -> Record:
    kernels = kernels_in(plan.tree)
    packages = plan.packages.values()
    sizes = Counter(download=sum(pin.size for pin in plan.sources), runtime=0, devel=0)
    package_sizes = Counter(dict.fromkeys(plan.packages, 0))
    for placement in plan.placements.values():
        if size := placement.entry.size:
            sizes[placement.role] += size
            package_sizes[placement.package] += size
    return Record(
        recipe=plan.recipe.name,
        version=str(plan.version),
        release=str(plan.release),
        homepage=plan.recipe.homepage,
        format=plan.lock.pins.main.format,
        fields=_fields(plan),
        runtime=plan.with_required(plan.runtime.name),
        gpus=list(working_gpus(kernels)),
        library_gpus={name: list(gpus) for name, gpus in gpus_by_library(kernels).items()},
        kernel_libraries=sorted(by_library(kernels)),
        sonames=dict(_public_sonames(plan)),
        programs=dict(_programs(plan)),
        files=dict(_files(plan)),
        dependencies=list(_dependencies(plan)),
        required_sonames=sorted({name for package in packages for name in package.needs.sonames}),
        licences=sorted({term for package in packages for term in package.licences}),
        sizes=dict(sizes),
        package_sizes=dict(package_sizes),
        pinned=sorted(pin.sha256 for pin in plan.lock.pins.archives),
        archives={pin.stem: pin.sha256 for pin in plan.sources},
        archive_licences=sorted({pin.licence for pin in plan.sources}),
        licence_texts=dict(_licence_texts(plan)),
        scripts=dict(_scripts(plan)),
    )


def _fields(plan: Plan) -> Fields:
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
    item = item.replace(str(plan.version), "{version}-{pkgrel}")
    item = item.replace(str(plan.release), "{version}")
    return re.sub(rf"(?<=[a-z]){re.escape(plan.release.series)}(?=-|$)", "{series}", item)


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


def _files(plan: Plan) -> Iterator[tuple[str, File]]:
    stems = {pin.name: pin.stem for pin in plan.sources}
    edits = defaultdict(list)
    for edit in plan.edits.in_order:
        for path in edit.paths:
            edits[path].append(structs.replace(edit, paths=()))
    for path, placed in plan.placements.items():
        entry = placed.entry
        if entry.kind != "dir":
            archive = stems.get(placed.archive, "")
            making = entry.mode, entry.target, placed.source, placed.content, edits.get(path)
            yield shown(path), File(placed.package, placed.role, archive, making)


def _dependencies(plan: Plan) -> Iterator[str]:
    for package in plan.packages.values():
        if package.kind in _MARKS:
            for name in (*distro_depends(plan, package.needs), *package.needs.sonames):
                yield name + _MARKS[package.kind]


def _licence_texts(plan: Plan) -> Iterator[tuple[str, str]]:
    """The digest of each text that is packaged, in its own place or as a copy."""
    for path, placement in plan.placements.items():
        if original := plan.unpacked.placements.get(placement.copy_of):
            yield shown(placement.copy_of), original.entry.digest
        elif placement.entry.digest and is_licence_text(path) and not path.startswith(LICENCES):
            yield shown(path), placement.entry.digest


def _scripts(plan: Plan) -> Iterator[tuple[str, str]]:
    """With the release's own numbers taken out, or every script would change every time."""
    release = plan.release
    code = f"{release.major}{release.minor:02}{release.patch:02}"
    for pin in plan.sources:
        if pin.script:
            build = re.split(r"[.~]", pin.build)[0]
            any_number = "|".join(map(re.escape, (str(release), release.series, code, build)))
            script = plan.lock.scripts[pin.name]
            yield pin.stem, re.sub(rf"(?<=[-_ ])({any_number})(?!\d)", "", script)
