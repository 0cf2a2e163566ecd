"""What the PKGBUILD says, beyond the steps that it shares with the spec."""

import re
from collections.abc import Collection, Iterable

from rocmpack.plan.builds import Build, relocated
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.arch import ArchPackage
from rocmpack.render.division import words
from rocmpack.render.metadata import description_of
from rocmpack.render.steps import Script
from rocmpack.render.template import array, command, fill, operand, phrase, prose, rows, word
from rocmpack.render.watch import nvchecker_entry
from rocmpack.system.relations import Relation, Version, name_in
from rocmpack.tree.paths import basename, parent

OPTIONS = ("!strip", "!debug", "!zipman", "!purge", "staticlibs", "libtool", "docs", "emptydirs")

_WORTH_A_VARIABLE = 4
_MANY = 12  # conflicts, which then share their lines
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
    for package in packages:
        if package.script:
            texts[package.install] = package.script
    return texts


def _pkgbuild(
    plan: Plan, script: Script, packages: list[ArchPackage], makedepends: list[str]
) -> str:
    build = script.build
    officials: dict[str, str] = {}  # variables for what a package provides and conflicts with
    functions = {}
    for package in packages:
        planned = build.packages[package.name]
        tree = _tree(planned)
        body = _settings(build, package, tree, officials)
        if planned.paths:
            checkpoint = script.division.checkpoint(package.name)
            body += f"\n\n_take {tree} {checkpoint}"
        functions[package.name] = body
    repo = ""
    if build.pins:
        first = build.pins[0]
        repo = plan.lock.pins.source_of(first.name).url
    text = fill(
        "PKGBUILD",
        recipe=plan.recipe,
        build=build,
        script=script,
        description=phrase(_description(plan, build)),
        tree=_tree(build.packages[build.pkgbase]),
        licences=list(map(word, build.licences)),
        makedepends=rows(makedepends),
        options=" ".join(map(word, OPTIONS)),
        repo=repo,
        sources=[_source(source.address, repo) for source in script.sources],
        sums=[source.sha256 for source in script.sources],
        officials=officials.values(),
        division=_divide(script),
        functions=functions,
    )
    lines = text.split("\n")
    return "\n".join(map(_with_carch, lines))


def _description(plan: Plan, build: Build) -> str:
    if build is plan.host:
        return description_of(plan)
    return build.packages[build.pkgbase].description


def _source(address: str, repo: str) -> str:
    if repo and address.startswith(f"{repo}/"):
        return f'"$_repo{address.removeprefix(repo)}"'
    return f'"{address}"' if "/" in address else address


def _tree(package: Package) -> str:
    if package.separate:
        return "tree"
    if package.kind in ("runtime", "devel"):
        return package.kind
    return f"parts/{package.name}"


def _divide(script: Script) -> str:
    """The first package keeps what the others leave."""
    division = script.division
    first, *others = script.build.packages.values()
    commands = []
    for package in others:
        items = division.cover(package.name, opened=division.shared)
        if items:
            start = f"_split {_tree(package)}"
            commands.append(command(start, words(items)))
    emptied = division.shared - division.directories[first.name]
    tops = [path for path in sorted(emptied) if parent(path) not in emptied]
    if tops:
        commands.append(command("rm -r", map(operand, tops)))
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
        "backup": _backup(build, package),
    }


def _backup(build: Build, package: ArchPackage) -> tuple[str, ...]:
    paths = [relocated(f"/{path}", build.prefix) for path in package.backup]
    return tuple(path.removeprefix("/") for path in paths)


def _settings(build: Build, package: ArchPackage, tree: str, officials: dict[str, str]) -> str:
    """The names with which both provides and conflicts begin are added to `officials`."""
    arrays = {}
    for key, entries in _arrays(build, package).items():
        arrays[key] = [_item(build, entry) for entry in entries]

    common = _provided_and_conflicting(build, package)
    count = len(common)
    if count >= _WORTH_A_VARIABLE:
        variable = _variable_for(tree, taken=officials)
        officials[variable] = array(variable, rows(common))
        arrays["provides"][:count] = [f'"${{{variable}[@]/%/=$pkgver}}"']
        arrays["conflicts"][:count] = [f'"${{{variable}[@]}}"']

    conflicts = arrays["conflicts"]
    if len(conflicts) > _MANY:
        conflicts[1:] = rows(conflicts[1:])

    lines = [f"pkgdesc={phrase(package.description)}"]
    for key, items in arrays.items():
        if items:
            lines.append(array(key, items))
    if package.install:
        lines.append(f"install={package.install}")
    return "\n".join(lines)


def _provided_and_conflicting(build: Build, package: ArchPackage) -> list[str]:
    common = []
    for provided, name in zip(package.provides, package.conflicts, strict=False):
        if provided != f"{name}={build.version.version}":
            break
        common.append(word(name))
    return common


def _variable_for(tree: str, taken: Collection[str]) -> str:
    owner = re.sub(r"\W", "_", basename(tree))
    variable = f"_{owner}_stands_for"
    while variable in taken:
        variable += "_too"
    return variable


def _item(build: Build, entry: str) -> str:
    """The package's own version is written as the variables that hold it."""
    epoch = "$epoch:" if build.epoch else ""
    release = build.version.version
    variables = {
        str(build.version): f"{epoch}$pkgver-$pkgrel",
        str(Version(build.epoch, release)): f"{epoch}$pkgver",
        release: "$pkgver",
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
    if len(packages) == 1:
        return sorted(names)
    # makepkg installs no split package's depends, and Arch wants them there.
    own: set[str] = set()
    for package in packages:
        names.update(map(name_in, package.depends))
        own.update(map(name_in, package.provides))
        own.add(package.name)
    return sorted(names - own)


def _with_carch(line: str) -> str:
    """Arch wants the architecture's name as a variable, in addresses and in paths."""
    if "x86_64" not in line:
        return line
    if _UNQUOTED_WORDS.fullmatch(line):
        return _ARCHITECTURE.sub('"$CARCH"', line)
    if _QUOTED_SOURCE.fullmatch(line):
        return _ARCHITECTURE.sub("$CARCH", line)
    return line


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
        section = _section(
            f"pkgname = {package.name}",
            pkgdesc=[package.description],
            install=install,
            **_arrays(build, package),
        )
        sections.append(section)
    return "\n".join(sections)


def _section(title: str, **fields: Iterable[str]) -> str:
    lines = [f"{title}\n"]
    for key, values in fields.items():
        for value in values:
            single_spaced = re.sub(" +", " ", value).strip(" ")
            lines.append(f"\t{key} = {single_spaced}\n")
    return "".join(lines)
