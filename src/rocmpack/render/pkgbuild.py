"""What the PKGBUILD says, beyond the steps that it shares with the spec."""

import re
from collections.abc import Iterable

from rocmpack.plan.builds import Build
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.arch import ArchPackage
from rocmpack.render.division import words
from rocmpack.render.metadata import description_of
from rocmpack.render.steps import Script
from rocmpack.render.template import array, command, fill, operand, phrase, prose, rows, word
from rocmpack.render.watch import nvchecker_entry
from rocmpack.system.relations import Relation, Version
from rocmpack.tree.paths import basename, parent

OPTIONS = ("!strip", "!debug", "!zipman", "!purge", "staticlibs", "libtool", "docs", "emptydirs")

_WORTH_A_VARIABLE = 4
_ARCHITECTURE = re.compile(r"\bx86_64\b")
_UNQUOTED_WORDS = re.compile(r"  [\w @+,.:*-]*/[\w @+,./:*{}-]*\\?")
_QUOTED_SOURCE = re.compile(r"""_repo=".*|  [\w -]*"(\$_repo|\$srcdir|https?:/)/[^'"]*"[^'"]*""")


def arch_files(plan: Plan, script: Script, packages: list[ArchPackage]) -> dict[str, str]:
    makedepends = _makedepends(script.build, packages)
    texts = {
        "PKGBUILD": _pkgbuild(plan, script, packages, makedepends),
        ".SRCINFO": _srcinfo(plan, script, packages, makedepends),
        ".nvchecker.toml": nvchecker_entry(plan),
    }
    return texts | {package.install: package.script for package in packages if package.script}


def _pkgbuild(
    plan: Plan, script: Script, packages: list[ArchPackage], makedepends: list[str]
) -> str:
    build = script.build
    officials: dict[str, str] = {}  # variables for what a package provides and conflicts with
    functions = {}
    for package in packages:
        tree = _tree(build.packages[package.name])
        settings = _settings(build, package, tree, officials)
        if build.packages[package.name].paths:
            settings += f"\n\n_take {tree} {script.division.checkpoint(package.name)}"
        functions[package.name] = settings
    repo = plan.lock.pins.source_of(build.pins[0].name).url if build.pins else ""
    text = fill(
        "PKGBUILD",
        recipe=plan.recipe,
        build=build,
        script=script,
        description=phrase(_description(plan, build)),
        tree=_tree(build.packages[build.pkgbase]),
        licences=list(map(word, build.licences)),
        makedepends=makedepends,
        options=" ".join(map(word, OPTIONS)),
        repo=repo,
        sources=[_source(source.address, repo) for source in script.sources],
        sums=[source.sha256 for source in script.sources],
        officials=officials.values(),
        division=_divide(script),
        functions=functions,
    )
    return "\n".join(map(_with_carch, text.split("\n")))


def _description(plan: Plan, build: Build) -> str:
    return description_of(plan) if build is plan.host else build.packages[build.pkgbase].description


def _source(address: str, repo: str) -> str:
    if repo and address.startswith(f"{repo}/"):
        return f'"$_repo{address.removeprefix(repo)}"'
    return f'"{address}"' if "/" in address else address


def _tree(package: Package) -> str:
    if package.separate:
        return "tree"
    return package.kind if package.kind in ("runtime", "devel") else f"parts/{package.name}"


def _divide(script: Script) -> str:
    """The first package keeps what the others leave."""
    division = script.division
    first, *others = script.build.packages.values()
    commands = []
    for package in others:
        if paths := words(division.cover(package.name, opened=division.shared)):
            commands.append(command(f"_split {_tree(package)}", paths))
    emptied = division.shared - division.directories[first.name]
    if tops := [operand(path) for path in sorted(emptied) if parent(path) not in emptied]:
        commands.append(command("rm -r", tops))
    return "\n\n".join(commands)


def _arrays(build: Build, package: ArchPackage) -> dict[str, tuple[str, ...]]:
    """The arrays that a package's function sets, in the order in which makepkg prints them."""
    return {
        "groups": package.groups,
        "license": () if list(package.licences) == build.licences else package.licences,
        "depends": package.depends,
        "optdepends": package.optdepends,
        "provides": package.provides,
        "conflicts": package.conflicts,
        "replaces": package.replaces,
        "backup": package.backup,
    }


def _settings(build: Build, package: ArchPackage, tree: str, officials: dict[str, str]) -> str:
    """The names with which both provides and conflicts begin are added to `officials`."""
    arrays = {
        key: [_item(build, entry) for entry in entries]
        for key, entries in _arrays(build, package).items()
    }
    common = []
    for provided, name in zip(package.provides, package.conflicts, strict=False):
        if provided != f"{name}={build.version.version}":
            break
        common.append(word(name))
    if len(common) >= _WORTH_A_VARIABLE:
        variable = "_" + re.sub(r"\W", "_", basename(tree)) + "_stands_for"
        while variable in officials:
            variable += "_too"
        officials[variable] = array(variable, rows(common))
        arrays["provides"][: len(common)] = [f'"${{{variable}[@]/%/=$pkgver}}"']
        arrays["conflicts"][: len(common)] = [f'"${{{variable}[@]}}"']
    lines = [f"pkgdesc={phrase(package.description)}"]
    lines += [array(key, items) for key, items in arrays.items() if items]
    if package.install:
        lines.append(f"install={package.install}")
    return "\n".join(lines)


def _item(build: Build, entry: str) -> str:
    """The package's own version is written as the variables that hold it."""
    epoch = "$epoch:" if build.epoch else ""
    variables = {
        str(build.version): f"{epoch}$pkgver-$pkgrel",
        str(Version(build.epoch, build.version.version)): f"{epoch}$pkgver",
        build.version.version: "$pkgver",
    }
    name, operator, version, reason = Relation.parse(entry)
    if version in variables and not reason and word(name) == name:
        return f'"{name}{operator}{variables[version]}"'
    return prose(entry)


def _makedepends(build: Build, packages: list[ArchPackage]) -> list[str]:
    names = set()
    if build.edits.pruned:
        names.add("python")
    if build.needs_zstd:
        names.add("zstd")
    if any(pin.large for pin in build.pins):
        names.add("rpm-tools")
    if len(packages) > 1:  # makepkg installs no split package's depends, and Arch wants them there
        names.update(Relation.parse(item).name for package in packages for item in package.depends)
    for package in packages:
        names -= {package.name, *(Relation.parse(item).name for item in package.provides)}
    return sorted(names)


def _with_carch(line: str) -> str:
    """Arch wants the architecture's name as a variable, in addresses and in paths."""
    if "x86_64" not in line:
        return line
    if _UNQUOTED_WORDS.fullmatch(line):
        return _ARCHITECTURE.sub('"$CARCH"', line)
    return _ARCHITECTURE.sub("$CARCH", line) if _QUOTED_SOURCE.fullmatch(line) else line


def _srcinfo(
    plan: Plan, script: Script, packages: list[ArchPackage], makedepends: list[str]
) -> str:
    build = script.build
    base = _section(
        f"pkgbase = {build.pkgbase}",
        pkgdesc=[_description(plan, build)],
        pkgver=[build.version.version],
        pkgrel=[build.version.release],
        epoch=[str(build.epoch)] if build.epoch else [],
        url=[plan.recipe.homepage],
        arch=["x86_64"],
        license=build.licences,
        makedepends=makedepends,
        noextract=[basename(source.address) for source in script.sources],
        options=OPTIONS,
        source=[source.address for source in script.sources],
        sha256sums=[source.sha256 for source in script.sources],
    )
    sections = [base]
    for package in packages:
        install = [package.install] if package.install else []
        fields = {"pkgdesc": [package.description], "install": install, **_arrays(build, package)}
        sections.append(_section(f"pkgname = {package.name}", **fields))
    return "\n".join(sections)


def _section(title: str, **fields: Iterable[str]) -> str:
    lines = [f"{title}\n"]
    for key, values in fields.items():
        lines += [f"\t{key} = {re.sub(' +', ' ', value).strip(' ')}\n" for value in values]
    return "".join(lines)
