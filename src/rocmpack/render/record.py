"""The record of what was rendered: all that a later version is compared with.

It is stored, since an old lock under a new recipe or a new rocmpack gives other packages than
those that users have. So a new field needs a default.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from rocmpack.gpu.kernels import kernels_in
from rocmpack.gpu.support import by_library, gpus_by_library, working_gpus
from rocmpack.gpu.targets import in_order
from rocmpack.lock.published import Earlier
from rocmpack.messages import printable
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import Edit
from rocmpack.plan.host import LICENCES
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat
from rocmpack.render.arch import distro_depends
from rocmpack.render.metadata import metadata_of
from rocmpack.system.officials import amds_releases
from rocmpack.system.relations import Version
from rocmpack.system.release import parse_release
from rocmpack.tree.entry import is_licence_text, soname_of
from rocmpack.tree.paths import PREFIX, basename, parent, shown
from rocmpack.tree.tree import library_names

Files = Mapping[str, bytes]  # of one build's directory
Fields = dict[str, dict[str, list[str]]]  # by package, then by a key such as arch.depends

DIRECTORY = "directory"
LINK = "-> "
_ON_THE_PATH = (f"{PREFIX}/bin", "/usr/bin")
_MARKS = {"runtime": "", "devel": " (devel)"}
# The opening comments, which name the maintainers, pkgrel, and the changelog.
_INESSENTIAL = re.compile(rb"(?m)\A(?:#.*\n)+|^(?:pkgrel=|Release:).*|^%changelog\n(?:.*\n)*")


class Built(Struct, frozen=True, omit_defaults=True):
    version: str
    packages: list[str]
    essence: dict[PackageFormat, str]  # a digest of all that decides what is built
    is_unraised: bool = False  # it has changed since it was given this version

    def differs_from(self, old: "Built") -> bool:
        formats = self.essence.keys() & old.essence.keys()
        return any(self.essence[name] != old.essence[name] for name in formats)


class File(NamedTuple):
    package: str
    role: str
    archive: str
    making: str  # DIRECTORY if it is an empty one, LINK and a target, or what decides its bytes


class Payload(Struct, frozen=True, omit_defaults=True, dict=True):
    """What is in the packages, which their PKGBUILD does not tell."""

    format: str
    kinds: dict[str, str]
    runtime: list[str]  # the runtime package, and the siblings that come with it
    gpus: list[str]
    package_gpus: dict[str, list[str]]
    library_gpus: dict[str, list[str]]
    kernel_libraries: list[str]  # those that cannot work without kernels
    sonames: dict[str, str]  # each with its package, as are the programs
    programs: dict[str, str]
    dependencies: list[str]
    required_sonames: list[str]
    licences: list[str]
    sizes: dict[str, int]
    package_sizes: dict[str, int]
    downloads: dict[str, int]  # for a user of each GPU
    pinned: str  # a digest of every archive, used or not
    archives: dict[str, str]
    archive_licences: list[str]
    licence_texts: dict[str, str]
    scripts: dict[str, str]
    # Each path's making, under "PACKAGE ROLE ARCHIVE". It is too long for the AUR, so a clone's
    # record has instead the id by which git knows the whole one.
    listing: dict[str, dict[str, str]] = {}
    whole: str = ""

    @cached_property
    def files(self) -> dict[str, File]:
        files = {}
        for heading, makings in self.listing.items():
            package, _, rest = heading.partition(" ")
            role, _, archive = rest.partition(" ")
            for path, making in makings.items():
                files[path] = File(package, role, archive, making)
        return files


class Record(Struct, frozen=True, omit_defaults=True):
    recipe: str
    builds: dict[str, Built]
    fields: Fields
    prefix: str = PREFIX
    earlier: tuple[Earlier, ...] = ()  # what the lock remembered then
    follows: str = ""  # the version in the recipe's [follows], which `earlier` accounts for
    payload: Payload | None = None  # None where there is only a .SRCINFO or a spec to go by

    @property
    def version(self) -> str:
        return (self.builds.get(self.recipe) or next(iter(self.builds.values()))).version

    @property
    def release(self) -> str:
        return Version.parse(self.version).version

    def version_before(self, pkgbase: str, packages: Iterable[str]) -> Version | None:
        """The highest at which this record has a pkgbase, or any of these packages."""
        versions = [
            Version.parse(old.version)
            for name, old in self.builds.items()
            if name == pkgbase or set(old.packages) & set(packages)
        ]
        return max(versions, default=None)

    def changed_since(self, old: "Record") -> list[str]:
        return [
            pkgbase
            for pkgbase, build in self.builds.items()
            if pkgbase not in old.builds or build.differs_from(old.builds[pkgbase])
        ]

    def unraised_since(self, old: "Record") -> list[str]:
        """The builds that have changed and kept their version."""
        unraised = []
        for pkgbase in self.changed_since(old):
            build = self.builds[pkgbase]
            if old.version_before(pkgbase, build.packages) == Version.parse(build.version):
                unraised.append(pkgbase)
        return unraised


def record_of(plan: Plan, rendered: Mapping[str, Files]) -> Record:
    return Record(
        recipe=plan.recipe.name,
        builds=builds_of(plan, rendered),
        fields=_fields(plan),
        prefix=plan.recipe.prefix_at(plan.release),
        earlier=plan.lock.pins.earlier,
        follows=plan.recipe.follows.version if plan.recipe.follows else "",
        payload=_payload(plan),
    )


def builds_of(plan: Plan, rendered: Mapping[str, Files]) -> dict[str, Built]:
    builds = {}
    for pkgbase, build in plan.builds.items():
        essence = essence_of(rendered[pkgbase])
        builds[pkgbase] = Built(str(build.version), list(build.packages), essence)
    return builds


def essence_of(files: Files) -> dict[PackageFormat, str]:
    """The local sources count through their checksums."""
    texts: dict[PackageFormat, bytes] = defaultdict(bytes)
    for name in sorted(files):
        content = files[name].replace(b"\r\n", b"\n")
        if name.endswith(".spec"):
            texts["rpm"] += _INESSENTIAL.sub(b"", content)
        elif name == "PKGBUILD" or name.endswith(".install"):
            texts["arch"] += _INESSENTIAL.sub(b"", content)
    return {package_format: _digest(text) for package_format, text in texts.items()}


def without_version(item: str, version: Version) -> str:
    """Every bump changes that."""
    series = _series(version.version)
    item = item.replace(str(version), "{version}-{pkgrel}")
    item = item.replace(version.version, "{version}")
    return re.sub(rf"(?<=[a-z]){re.escape(series)}(?=[- <=>(]|$)", "{series}", item)


def with_release(name: str, release: str) -> str:
    """The name as it was before `without_version`."""
    return name.replace("{version}", release).replace("{series}", _series(release))


def _series(release: str) -> str:
    return ".".join(release.split(".")[:2])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _fields(plan: Plan) -> Fields:
    metadata = metadata_of(plan)
    fields: Fields = {name: {} for name in plan.packages}
    for package_format in plan.recipe.formats:
        for name in plan.packages_in(package_format):
            described = structs.asdict(getattr(metadata[name], package_format))
            version = plan.build_of(name).version
            for key, value in described.items():
                fields[name][f"{package_format}.{key}"] = _items(key, value, version)
    return fields


def _items(key: str, value: str | Sequence[str], version: Version) -> list[str]:
    items = [value] if isinstance(value, str) else list(value)
    if key == "name":
        return items
    if key == "conflicts":  # those with each of AMD's releases are the same in every version
        release = parse_release(version.version)
        fixed = set(amds_releases(release)) - {"rocm-core"}
        items = [item for item in items if item not in fixed]
    items = [without_version(item, version) for item in items if item]
    if key.startswith("script"):
        return [_digest(text) for text in items]
    return items


def _payload(plan: Plan) -> Payload:
    kernels = kernels_in(plan.tree)
    gpus = list(working_gpus(kernels))
    served = gpus_by_library(kernels)
    packages = plan.packages.values()
    required_sonames: set[str] = set()
    licences: set[str] = set()
    for package in packages:
        required_sonames.update(package.needs.sonames)
        licences.update(package.licences)
    sizes, package_sizes = _sizes(plan)
    hashes = sorted(pin.sha256 for pin in plan.lock.pins.archives)
    return Payload(
        format=plan.lock.pins.main.format,
        kinds={package.name: package.kind for package in packages},
        runtime=plan.with_required(plan.runtime.name),
        gpus=gpus,
        package_gpus={package.name: list(package.gpus) for package in packages if package.gpus},
        library_gpus={name: list(in_order(served[name])) for name in sorted(served)},
        kernel_libraries=sorted(by_library(kernels)),
        sonames=dict(_public_sonames(plan)),
        programs=dict(_programs(plan)),
        dependencies=sorted(_dependencies(plan)),
        required_sonames=sorted(required_sonames),
        licences=sorted(licences),
        sizes=sizes,
        package_sizes=package_sizes,
        downloads={gpu: plan.download_for(gpu) for gpu in gpus},
        pinned=_digest(hashes),
        archives={pin.stem: pin.sha256[:16] for pin in plan.sources},
        archive_licences=sorted({pin.licence for pin in plan.sources}),
        licence_texts=dict(_licence_texts(plan)),
        scripts=dict(_scripts(plan)),
        listing=_listing(plan),
    )


def _sizes(plan: Plan) -> tuple[dict[str, int], dict[str, int]]:
    """By role, beside the download's, and by package."""
    download = sum(pin.size for pin in plan.sources)
    by_role = {"download": download, "runtime": 0, "devel": 0}
    by_package = dict.fromkeys(plan.packages, 0)
    for placement in plan.placements.values():
        if size := placement.entry.size:
            by_role[placement.role] += size
            by_package[placement.package] += size
    return by_role, by_package


def _public_sonames(plan: Plan) -> Iterator[tuple[str, str]]:
    for path, library in library_names(plan.tree):
        if parent(path) in plan.loader_directories:
            package = plan.placements[library.path].package
            yield printable(soname_of(library)), package


def _programs(plan: Plan) -> Iterator[tuple[str, str]]:
    for path, placement in plan.placements.items():
        if path.startswith(_ON_THE_PATH) and parent(path) in _ON_THE_PATH:
            program = plan.tree.resolve(path)
            if program and program.kind == "file" and program.mode & 0o111:
                yield printable(basename(path)), placement.package


def _listing(plan: Plan) -> dict[str, dict[str, str]]:
    stems = {pin.name: pin.stem for pin in plan.sources}
    edits = defaultdict(list)
    for edit in plan.edits.in_order:
        for path in edit.paths:
            edits[path].append(structs.replace(edit, paths=()))
    filled = set(map(parent, plan.placements))
    listing: dict[str, dict[str, str]] = defaultdict(dict)
    for path in sorted(plan.placements.keys() - filled):
        placed = plan.placements[path]
        archive = stems.get(placed.archive, "")
        heading = f"{placed.package} {placed.role} {archive}"
        listing[heading][shown(path)] = _making(placed, edits.get(path))
    return dict(listing)


def _making(placed: Placement, edits: list[Edit] | None) -> str:
    entry = placed.entry
    if entry.kind == "dir":
        return DIRECTORY
    if entry.kind == "link":
        return LINK + printable(entry.target)
    is_moved = not entry.path.endswith(placed.source)
    if placed.content or edits or is_moved:
        origin = _digest((placed.source, placed.content, edits))
        return f"{entry.mode:o} {origin}"
    return f"{entry.mode:o}"


def _dependencies(plan: Plan) -> Iterator[str]:
    for package in plan.packages.values():
        if package.kind in _MARKS:
            names = [*distro_depends(plan, package.needs), *package.needs.sonames]
            for name in names:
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
        if not pin.script:
            continue
        build, *_ = re.split(r"[.~]", pin.build)
        numbers = [str(release), release.series, code, build]
        any_number = "|".join(re.escape(number) for number in numbers)
        script = plan.lock.scripts[pin.name]
        script = re.sub(rf"(?<=[-_ ])({any_number})(?!\d)", "", script)
        yield pin.stem, _digest(script)
