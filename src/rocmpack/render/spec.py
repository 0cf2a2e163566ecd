"""What the spec says, beyond the steps that it shares with the PKGBUILD."""

import re
import time
from collections.abc import Mapping

from msgspec import Struct

from rocmpack.lock.pins import Change
from rocmpack.messages import printable
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan, full_version
from rocmpack.render.division import Checkpoint, Division
from rocmpack.render.filelist import file_list
from rocmpack.render.metadata import Metadata, description_of, metadata_of
from rocmpack.render.overlaps import paths_in
from rocmpack.render.rpm import RpmPackage
from rocmpack.render.sources import needs_zstd
from rocmpack.render.template import path_regex, spec_text
from rocmpack.system import spdx
from rocmpack.tree.entry import is_library
from rocmpack.tree.paths import parent, with_ancestors


class Section(Struct, frozen=True):
    """One package of the spec. Its text is ready for rpm's macros."""

    kind: str
    selector: str  # what follows %package, %description and %files; empty for the main package
    summary: str
    licence: str
    gpus: tuple[str, ...]
    requires: list[str]
    recommends: list[str]
    suggests: list[str]
    provides: list[str]
    conflicts: list[str]
    obsoletes: list[str]
    runs_ldconfig: bool
    files: list[str]


class ChangelogEntry(Struct, frozen=True):
    date: str
    version: str
    lines: list[str]


class RpmBase(Struct, frozen=True):
    sections: list[Section]
    build_requires: list[str]
    private_directories: str  # a regular expression
    has_raw_names: bool
    changelog: list[ChangelogEntry]
    summary: Checkpoint

    @property
    def runtime(self) -> Section:
        return self.sections[0]

    @property
    def devel(self) -> Section | None:
        return next((section for section in self.sections if section.kind == "devel"), None)

    @property
    def licence(self) -> str:
        return self.runtime.licence

    @property
    def conflicts(self) -> list[str]:
        return self.runtime.conflicts


def rpm_base(
    plan: Plan, metadata: Mapping[str, Metadata] | None = None, division: Division | None = None
) -> RpmBase:
    metadata = metadata or metadata_of(plan)
    division = division or Division(plan)
    return RpmBase(
        sections=[
            _section(plan, package, metadata[name].rpm, division)
            for name, package in plan.packages.items()
        ],
        build_requires=_build_requires(plan),
        private_directories="|".join(_private_directories(plan)),
        has_raw_names=_has_raw_names(plan),
        changelog=[_changelog_entry(plan, change) for change in plan.lock.pins.changelog],
        summary=division.checkpoint_of_all(),
    )


def _section(plan: Plan, package: Package, rpm: RpmPackage, division: Division) -> Section:
    def with_macros(entries: tuple[str, ...], isa: str = "") -> list[str]:
        return [_with_macros(plan, entry, isa) for entry in entries]

    return Section(
        kind=package.kind,
        selector=_selector(plan, package),
        summary=spec_text(_summary(plan, package)),
        licence=spdx.conjunction(list(package.licences)),
        gpus=package.gpus,
        requires=with_macros(rpm.requires, isa="%{?_isa}"),
        recommends=with_macros(rpm.recommends),
        suggests=with_macros(rpm.suggests),
        provides=with_macros(rpm.provides),
        conflicts=with_macros(rpm.conflicts),
        obsoletes=with_macros(rpm.obsoletes),
        runs_ldconfig=_concerns_ldconfig(plan, package),
        files=file_list(plan, division, package.name, rpm.config),
    )


def _selector(plan: Plan, package: Package) -> str:
    if package.kind == "runtime":
        return ""
    if package.rpm_name.startswith(f"{plan.recipe.name}-"):
        suffix = package.rpm_name.removeprefix(f"{plan.recipe.name}-")
        if suffix[:1].isalnum():
            return f" {suffix}"
    return f" -n {package.rpm_name}"


def _summary(plan: Plan, package: Package) -> str:
    """rpmlint allows 79 characters, so what Arch gets in brackets is left out."""
    if package.kind == "runtime":
        return description_of(plan)
    if package.kind == "devel" and not plan.recipe.devel.description:
        return f"Development files for {plan.recipe.name}"
    return package.description


def _with_macros(plan: Plan, entry: str, isa: str) -> str:
    """The package's own name and version, as the macros that hold them."""
    words = spec_text(entry).split(" ")
    if len(words) != 3:
        return spec_text(entry)
    name, operator, version = words
    if version == str(plan.release):
        return f"{name} {operator} %{{version}}"
    if version != full_version(plan):
        return spec_text(entry)
    is_sibling = any(package.rpm_name == name for package in plan.packages.values())
    if name == plan.recipe.name or name.startswith(f"{plan.recipe.name}-"):
        name = "%{name}" + name.removeprefix(plan.recipe.name)
    epoch = "%{epoch}:" if plan.recipe.epoch else ""
    return f"{name}{isa if is_sibling else ''} {operator} {epoch}%{{version}}-%{{release}}"


def _concerns_ldconfig(plan: Plan, package: Package) -> bool:
    if package.kind == "runtime" or paths_in("/etc/ld.so.conf.d", package):
        return True
    entries = [plan.tree.entries[path] for path in package.paths if ".so" in path]
    return any(map(is_library, entries))


def _has_raw_names(plan: Plan) -> bool:
    names = "".join(plan.placements)
    return not names.isascii() and re.search("[\udc80-\udcff]", names) is not None


def _build_requires(plan: Plan) -> list[str]:
    names = []
    if plan.lock.pins.format != "tarball":
        names.append("bsdtar")
    if plan.edits.pruned:
        names.append("python3")
    if needs_zstd(plan):
        names.append("zstd")
    return names


def _private_directories(plan: Plan) -> list[str]:
    """Expressions for the libraries that are off the loader's path, by directory where possible."""
    public = set(plan.loader_directories)
    entries = plan.tree.entries.values()
    # A public library may lie elsewhere, behind a link.
    links = [entry.path for entry in entries if entry.kind == "link"]
    reached = {plan.tree.route(link).end for link in links if parent(link) in public}
    libraries = {entry.path for entry in entries if entry.elf and is_library(entry)}
    mixed = with_ancestors(public | set(map(parent, libraries & reached)))

    found = set()
    for path in libraries - reached:
        if parent(path) not in mixed:
            found.add(path_regex(parent(path)) + "/")
        elif parent(path) not in public:
            found.add(path_regex(path) + "$")
    widest: list[str] = []
    for expression in sorted(found):
        if not widest or not expression.startswith(widest[-1]):
            widest.append(expression)
    return widest


def _changelog_entry(plan: Plan, change: Change) -> ChangelogEntry:
    epoch = f"{plan.recipe.epoch}:" if plan.recipe.epoch else ""
    lines = [printable(line.strip().removeprefix("- ")) for line in change.reason.split("\n")]
    return ChangelogEntry(
        date=time.strftime("%a %b %d %Y", time.gmtime(change.date)),
        version=f"{epoch}{change.release}-{change.pkgrel}",
        # A backslash at the end of a line would join it to the next.
        lines=[spec_text(re.sub(r"\\$", r"\\ ", line)) for line in lines if line],
    )
