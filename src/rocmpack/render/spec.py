"""What the spec says, beyond the steps that it shares with the PKGBUILD."""

import re
import textwrap
import time
from collections.abc import Iterable, Mapping
from itertools import filterfalse
from typing import NamedTuple

from rocmpack.lock.pins import Change
from rocmpack.messages import printable
from rocmpack.plan.builds import Build
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.division import Listings
from rocmpack.render.filelist import file_list
from rocmpack.render.metadata import description_of
from rocmpack.render.rpm import RpmPackage
from rocmpack.render.rpmlint import rpmlintrc
from rocmpack.render.steps import Script
from rocmpack.render.template import fill, path_regex, rows, spec_text
from rocmpack.system import spdx
from rocmpack.system.relations import Relation, Version
from rocmpack.tree.entry import is_library
from rocmpack.tree.paths import PREFIX, parent, with_ancestors

_RELATIONS = (
    "requires",
    "recommends",
    "suggests",
    "supplements",
    "provides",
    "obsoletes",
    "conflicts",
)
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_LOADER_ENTRIES = "/etc/ld.so.conf.d"
_MANY = 12
_WIDTH = 82  # after a tag's name
_FIRST_DATE = 631_238_400  # rpm refuses a changelog from before 1990
_DESCRIPTIONS = {
    "runtime": "The libraries, kernel data and tools of ROCm, with all that is needed to\n"
    "compile GPU kernels at run time.",
    "devel": "Headers, build files and static archives, to build against ROCm.",
    "all-gpus": "It has no files, and requires the package of each GPU.",
    "other": "A part of ROCm that can be installed or left out by itself.",
}


class Section(NamedTuple):
    """One package of the spec. Its text is ready for rpm's macros."""

    selector: str  # what follows %package, %description and %files; empty for the main package
    summary: str
    description: str
    licence: str
    relations: str
    runs_ldconfig: bool
    scripts: str
    files: str


def rpm_files(plan: Plan, script: Script, rpms: Mapping[str, RpmPackage]) -> dict[str, str]:
    build = script.build
    sections = []
    for name, rpm in rpms.items():
        sections.append(_section(plan, script, build.packages[name], rpm))
    sources = ""
    sums = []
    for number, source in enumerate(script.sources):
        sources += _tags(f"Source{number}", [source.address])
        sums.append(f"{source.sha256}  %{{SOURCE{number}}}")
    changelog = [_changelog_entry(plan, change) for change in build.changelog]
    spec = fill(
        "spec",
        recipe=plan.recipe,
        build=build,
        script=script,
        has_raw_names=_has_raw_names(build),
        private_directories="|".join(_private_directories(plan, build)),
        sections=sections,
        sources=sources,
        sums="\n".join(sums),
        checkpoint=script.division.checkpoint(*rpms),
        build_requires=_build_requires(script),
        # rpmlint wants no tabs, so here-documents lose theirs.
        steps=re.sub(r"^\t|^(cat > .* <<)-", r"\1", script.steps, flags=re.MULTILINE),
        changelog="\n\n".join(changelog),
    )
    return {f"{build.pkgbase}.spec": spec, f"{build.pkgbase}.rpmlintrc": rpmlintrc(build)}


def _has_raw_names(build: Build) -> bool:
    """Whether a name or a link's target is not UTF-8."""
    targets = [link.target for link in build.links]
    unusual = filterfalse(str.isascii, [*build.placements, *targets])
    return any(map(_RAW_BYTE.search, unusual))


def _tags(name: str, values: Iterable[str]) -> str:
    return "".join(f"{name + ':':15} {value}\n" for value in values)


def _section(plan: Plan, script: Script, package: Package, rpm: RpmPackage) -> Section:
    build = script.build
    return Section(
        selector=_selector(build, package),
        summary=spec_text(_summary(plan, package)),
        description=_description(package),
        licence=spdx.conjunction(list(package.licences)),
        relations=_relations(build, rpm),
        runs_ldconfig=_concerns_ldconfig(build, script.division.listings, package),
        scripts=rpm.scripts.strip("\n"),
        files="\n".join(file_list(plan, script, package, rpm.config)),
    )


def _relations(build: Build, rpm: RpmPackage) -> str:
    text = ""
    for key in _RELATIONS:
        entries = [_with_macros(build, key, entry) for entry in getattr(rpm, key)]
        if key == "conflicts" and len(entries) > _MANY:
            entries = rows(entries, ", ", _WIDTH)
        if key == "supplements" and entries:
            text += (
                "# dnf takes this one for kernels, unless a GPU's package is named or installed.\n"
            )
        text += _tags(key.title(), entries)
    return text


def _selector(build: Build, package: Package) -> str:
    if package.rpm_name == build.pkgbase:
        return ""
    suffix = package.rpm_name.removeprefix(f"{build.pkgbase}-")
    if suffix != package.rpm_name and suffix[:1].isalnum():
        return f" {suffix}"
    return f" -n {package.rpm_name}"


def _summary(plan: Plan, package: Package) -> str:
    """rpmlint allows 79 characters, so what Arch gets in brackets is left out."""
    if package.kind == "runtime":
        return description_of(plan)
    if package.kind == "devel" and not plan.recipe.devel.description:
        return f"Development files for {plan.recipe.name}"
    return package.description


def _description(package: Package) -> str:
    if package.kind == "gpu":
        return textwrap.fill(f"ROCm's kernels and kernel data for {', '.join(package.gpus)}.", 79)
    return _DESCRIPTIONS[package.kind]


def _with_macros(build: Build, key: str, entry: str) -> str:
    """The package's own name and version, as the macros that hold them."""
    name, operator, version, _ = Relation.parse(spec_text(entry))
    release = build.version.version
    if version == release:
        return f"{name} {operator} %{{version}}"
    if build.epoch and version == f"{build.epoch}:{release}":
        return f"{name} {operator} %{{epoch}}:%{{version}}"
    if version != str(build.version):
        return spec_text(entry)
    siblings = [package.rpm_name for package in build.packages.values()]
    if key == "requires" and name in siblings:
        name += "%{?_isa}"
    name = re.sub(rf"^{re.escape(build.pkgbase)}(?=$|[-%])", "%{name}", name)
    epoch = "%{epoch}:" if build.epoch else ""
    return f"{name} {operator} {epoch}%{{version}}-%{{release}}"


def _concerns_ldconfig(build: Build, listings: Listings, package: Package) -> bool:
    if build.prefix != PREFIX:
        return False
    if package.kind == "runtime":
        return True
    paths = [entry.path for entry in build.binaries if is_library(entry)]
    paths += [f"{_LOADER_ENTRIES}/{name}" for name in listings[_LOADER_ENTRIES]]
    return any(build.placements[path].package == package.name for path in paths)


def _build_requires(script: Script) -> str:
    names = []
    if {"_unpack_rpm", "_unpack_deb"} & script.called:
        names.append("bsdtar")
    if script.build.edits.pruned:
        names.append("python3")
    if script.build.needs_zstd:
        names.append("zstd")
    return _tags("BuildRequires", names)


def _private_directories(plan: Plan, build: Build) -> list[str]:
    """Expressions for the libraries that are off the loader's path, by directory where possible."""
    if build.prefix != PREFIX:
        return ["/"]
    public = set(plan.loader_directories)
    # A public library may lie elsewhere, behind a link.
    reached = set()
    for link in build.links:
        if parent(link.path) in public:
            reached.add(plan.tree.route(link.path).end)
    libraries = {entry.path for entry in build.binaries if is_library(entry)}
    elsewhere = {parent(path) for path in libraries & reached}
    mixed = with_ancestors(public | elsewhere)

    found = set()
    for path in libraries - reached:
        if parent(path) not in mixed:
            found.add(path_regex(parent(path)) + "/")
        elif parent(path) not in public:
            found.add(path_regex(path) + "$")
    return _widest(found)


def _widest(expressions: set[str]) -> list[str]:
    widest: list[str] = []
    for expression in sorted(expressions):
        if not widest or not expression.startswith(widest[-1]):
            widest.append(expression)
    return widest


def _changelog_entry(plan: Plan, change: Change) -> str:
    moment = time.gmtime(max(change.date, _FIRST_DATE))
    date = time.strftime("%a %b %d %Y", moment)
    author = plan.recipe.maintainer or "Unnamed maintainer"
    version = Version(plan.recipe.epoch, change.release, str(change.pkgrel))
    lines = [f"* {date} {author} - {version}"]
    for line in change.reason.split("\n"):
        item = line.strip().removeprefix("- ")
        if item:
            lines.append(f"- {printable(item)}")
    return "\n".join(map(spec_text, lines))
