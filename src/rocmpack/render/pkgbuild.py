"""What the PKGBUILD says, beyond the steps that it shares with the spec."""

import re
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan, full_version
from rocmpack.render.arch import ArchPackage
from rocmpack.render.division import Checkpoint, Division
from rocmpack.render.metadata import Metadata, description_of, metadata_of
from rocmpack.render.relations import name_in
from rocmpack.render.sources import needs_zstd
from rocmpack.render.steps import words
from rocmpack.render.template import operand, prose, word
from rocmpack.tree.paths import basename, parent

OPTIONS = ("!strip", "!debug", "!zipman", "!purge", "staticlibs", "libtool", "docs", "emptydirs")

_WORTH_A_VARIABLE = 4
_ARCHITECTURE = re.compile(r"\bx86_64\b")
_UNQUOTED_WORDS = re.compile(r"  [\w @+,.:*-]*/[\w @+,./:*-]*\\?")
_QUOTED_SOURCE = re.compile(r"""_repo=".*|  [\w -]*"(\$_repo|\$srcdir|\.\.)/[^'"]*"[^'"]*""")
_SCRIPTLET_NAME = re.compile(r"(pre|post)(_(?:install|upgrade|remove))")


class Function(Struct, frozen=True):
    """One `package_NAME()`. Paths and the items of arrays are quoted for bash."""

    package: ArchPackage
    arrays: dict[str, list[str]]
    tree: str  # where prepare() leaves its files
    paths: list[str]  # none for runtime, which is what the others leave
    checkpoint: Checkpoint


class ArchBase(Struct, frozen=True):
    description: str
    packages: list[ArchPackage]
    licences: list[str]
    makedepends: list[str]
    functions: list[Function]
    officials: dict[str, list[str]]  # variables for what a package provides and conflicts with
    emptied: list[str]  # the directories in which runtime has nothing, though several others do


def arch_base(
    plan: Plan, metadata: Mapping[str, Metadata] | None = None, division: Division | None = None
) -> ArchBase:
    packages = [described.arch for described in (metadata or metadata_of(plan)).values()]
    division = division or Division(plan)
    officials: dict[str, list[str]] = {}
    functions = []
    for package in packages:
        planned = plan.packages[package.name]
        arrays = _arrays(plan, package)
        common = _provided_and_conflicting(plan, package)
        if len(common) >= _WORTH_A_VARIABLE:
            variable = _variable(planned, taken=officials)
            officials[variable] = [word(name) for name in common]
            arrays["provides"][: len(common)] = [f'"${{{variable}[@]/%/=$pkgver}}"']
            arrays["conflicts"][: len(common)] = [f'"${{{variable}[@]}}"']
        checkpoint = division.checkpoint(package.name)
        paths = _paths(planned, division)
        functions.append(Function(package, arrays, _tree(planned), paths, checkpoint))
    emptied = division.shared - division.directories[plan.runtime.name]
    return ArchBase(
        description=description_of(plan),
        packages=packages,
        licences=plan.host.licences,
        makedepends=_makedepends(plan, packages),
        functions=functions,
        officials=officials,
        emptied=[operand(path) for path in sorted(emptied) if parent(path) not in emptied],
    )


def arrays_of(package: ArchPackage, all_licences: list[str]) -> dict[str, tuple[str, ...]]:
    """The arrays that a package's function sets, in the order in which makepkg prints them."""
    return {
        "groups": package.groups,
        "license": () if list(package.licences) == all_licences else package.licences,
        "depends": package.depends,
        "optdepends": package.optdepends,
        "provides": package.provides,
        "conflicts": package.conflicts,
        "replaces": package.replaces,
        "backup": package.backup,
    }


def _arrays(plan: Plan, package: ArchPackage) -> dict[str, list[str]]:
    epoch = "$epoch:" if plan.recipe.epoch else ""
    variables = {full_version(plan): f"{epoch}$pkgver-$pkgrel", str(plan.release): "$pkgver"}
    return {
        key: [_item(entry, variables) for entry in entries]
        for key, entries in arrays_of(package, plan.host.licences).items()
    }


def _item(entry: str, variables: Mapping[str, str]) -> str:
    """The package's own version is written as the variables that hold it."""
    relation = re.fullmatch(r"([A-Za-z0-9_@+.-]+[<>=]+)(.+)", entry)
    if relation and relation[2] in variables:
        return f'"{relation[1]}{variables[relation[2]]}"'
    return prose(entry)


def _provided_and_conflicting(plan: Plan, package: ArchPackage) -> list[str]:
    """The names with which both arrays begin."""
    common = []
    for provided, name in zip(package.provides, package.conflicts, strict=False):
        if provided != f"{name}={plan.release}":
            break
        common.append(name)
    return common


def _variable(package: Package, taken: Collection[str]) -> str:
    owner = re.sub(r"\W", "_", basename(_tree(package)))
    variable = f"_{owner}_stands_for"
    while variable in taken:
        variable += "_too"
    return variable


def _tree(package: Package) -> str:
    return package.kind if package.kind in ("runtime", "devel") else f"parts/{package.name}"


def _paths(package: Package, division: Division) -> list[str]:
    if package.kind == "runtime":
        return []
    return words(division.cover(package.name, opened=division.shared))


def _makedepends(plan: Plan, packages: list[ArchPackage]) -> list[str]:
    names = set()
    if plan.edits.pruned:
        names.add("python")
    if needs_zstd(plan):
        names.add("zstd")
    if any(pin.large for pin in plan.sources):
        names.add("rpm-tools")
    if len(packages) > 1:  # makepkg installs no split package's depends, and Arch wants them there
        names.update(name_in(entry) for package in packages for entry in package.depends)
    provided = {name_in(entry) for package in packages for entry in package.provides}
    return sorted(names - provided - plan.packages.keys())


def with_carch(pkgbuild: str) -> str:
    """Arch wants the architecture's name as a variable, in addresses and in paths."""
    return "\n".join(map(_line_with_carch, pkgbuild.split("\n")))


def _line_with_carch(line: str) -> str:
    if _UNQUOTED_WORDS.fullmatch(line):
        return _ARCHITECTURE.sub('"$CARCH"', line)
    if _QUOTED_SOURCE.fullmatch(line):
        return _ARCHITECTURE.sub("$CARCH", line)
    return line


def message_lines(message: str) -> list[str]:
    """Quoted for any POSIX shell. pacman calls each function whose name it finds in the script."""
    quoted = ["'" + line.replace("'", r"'\''") + "'" for line in message.split("\n")]
    return [_SCRIPTLET_NAME.sub(r"\1''\2", line) for line in quoted]


def srcinfo(plan: Plan, base: ArchBase, local_sources: Mapping[str, str]) -> str:
    recipe = plan.recipe
    pins = plan.lock.pins
    sections = [
        _section(
            f"pkgbase = {recipe.name}",
            pkgdesc=[base.description],
            pkgver=[pins.release],
            pkgrel=[str(pins.pkgrel)],
            epoch=[str(recipe.epoch)] if recipe.epoch else [],
            url=[recipe.homepage],
            arch=["x86_64"],
            license=base.licences,
            makedepends=base.makedepends,
            noextract=[*(pin.filename for pin in plan.sources), *local_sources],
            options=OPTIONS,
            source=[*(f"{pins.url}/{pin.location}" for pin in plan.sources), *local_sources],
            sha256sums=[*(pin.sha256 for pin in plan.sources), *local_sources.values()],
        )
    ]
    for package in base.packages:
        sections.append(
            _section(
                f"pkgname = {package.name}",
                pkgdesc=[package.description],
                install=[package.install] if package.install else [],
                **arrays_of(package, base.licences),
            )
        )
    return "\n".join(sections)


def _section(title: str, **fields: Iterable[str]) -> str:
    lines = [f"{title}\n"]
    for key, values in fields.items():
        lines += [f"\t{key} = {_single_spaced(value)}\n" for value in values]
    return "".join(lines)


def _single_spaced(value: str) -> str:
    return re.sub(" +", " ", value).strip(" ")
