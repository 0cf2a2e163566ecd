"""Content rules: does each package work with only what it requires, and do they fit together?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

from msgspec import structs

from rocmpack.lint.contents import Contents, Origin, paths
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import some
from rocmpack.plan.unpack import Clash
from rocmpack.system.relations import Relation, Version, related_name, without_devel
from rocmpack.tree.entry import is_licence_text
from rocmpack.tree.paths import basename, shown


@rule("missing-sibling", "error", "contents")
def missing_sibling(contents: Contents) -> Problems:
    """A package needs a file of another, and does not require that package.

    That covers link targets, linked libraries, interpreters, an ICD's driver and the loader entry.
    Installed alone, the package would have a dangling link or a library that fails to load.
    """
    needs: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for use, needed in contents.absent_uses():
        if needed not in contents.devel or use.user in contents.devel:  # else runtime-needs-devel
            package = contents.owners[use.user]
            sibling = contents.owners[needed]
            needs[package, sibling].setdefault(use.user, needed)
    for (package, sibling), needed_by in needs.items():
        message = (
            f"{package} does not require {sibling}\n"
            f"{paths(needed_by)} cannot do without {paths(needed_by.values())}"
        )
        hint = "require it at the exact version, or put these files in one package"
        yield Problem(f"{package}:{sibling}", message, hint)


@rule("loose-devel-dependency", "error", "contents")
def loose_devel_dependency(contents: Contents) -> Problems:
    """A devel package does not require the exact version of its runtime.

    An upgrade can then mix releases. From another pkgbase, `>=` that version will do.
    """
    for package, sibling, problem in _loose(contents):
        if sibling == without_devel(package):
            yield problem


@rule("loose-sibling-dependency", "error", "contents")
def loose_sibling_dependency(contents: Contents) -> Problems:
    """A package requires one that is built with it, but not at the exact version.

    An upgrade can then mix releases. Packages of different versions are only siblings if one names
    an exact version of the other.
    """
    for package, sibling, problem in _loose(contents):
        if sibling != without_devel(package):
            yield problem


def _loose(contents: Contents) -> Iterator[tuple[str, str, Problem]]:
    versioned = {package.name: package for package in contents.packages if package.version}
    for package, other in permutations(versioned.values(), 2):
        relations = [need for need in package.requires if related_name(need) == other.name]
        asked = set(map(_exact_version, relations))
        is_built_with = _version(package) == _version(other)
        is_sibling = any(asked) or (asked and is_built_with)
        is_exact = other.version in asked or _version(other) in asked
        if is_exact or _is_as_tight_as_can_be(package, other, relations):
            continue
        if is_sibling or other.name == without_devel(package.name):
            message = f"{package.name} does not require {other.name}={_version(other)}"
            problem = Problem(package.name, message, "depend on the exact version")
            yield package.name, other.name, problem


def _is_as_tight_as_can_be(package: Origin, other: Origin, relations: list[str]) -> bool:
    """An AUR helper installs each pkgbase before it builds the next, which `=` would stop."""
    if package.pkgbase == other.pkgbase:
        return False
    for relation in map(Relation.parse, relations):
        lowest = Version.parse(relation.version)
        if relation.operator == ">=" and lowest.version == other.version:
            return True
    return False


def _version(package: Origin) -> str:
    return f"{package.version}-{package.build}"


def _exact_version(relation: str) -> str:
    """The one version that a relation accepts, less its epoch."""
    _, operator, version, _ = Relation.parse(relation)
    if operator != "=":
        return ""
    return str(structs.replace(Version.parse(version), epoch=0))


@rule("path-conflict", "error", "contents")
def path_conflict(contents: Contents) -> Problems:
    """Two archives or packages have different content at one path.

    The result depends on the order of unpacking.
    """
    hint = "skip one of them, or name the winner under [[conflict]] in the recipe"
    for holders, found in _by_holders(contents.clashes).items():
        yield Problem(shown(found[0]), f"{holders} differ at {paths(found)}", hint)


@rule("path-in-two-packages", "error", "contents")
def path_in_two_packages(contents: Contents) -> Problems:
    """Two built packages have the same file.

    pacman refuses to install both. rpm allows it only for as long as the two stay equal.
    """
    for holders, found in _by_holders(contents.shared).items():
        message = f"{holders} each have {paths(found)}"
        yield Problem(shown(found[0]), message, "give each path to one package")


def _by_holders(clashes: Sequence[Clash]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for clash in clashes:
        found[" and ".join(clash.holders)].append(clash.path)
    return found


@rule("missing-licence", "warning", "contents")
def missing_licence(contents: Contents) -> Problems:
    """No licence text comes with a package, in it or in one that it requires.

    MIT and its kin allow copies only with the text.
    """
    if not contents.binaries:
        return
    entries = contents.tree.entries
    suspects = [path for path in entries if "share/" in path or "/LICEN" in path]
    texts = [path for path in filter(_is_licence, suspects) if entries[path].kind != "dir"]
    hint = "add one under /usr/share/licenses"
    if all(path in contents.devel for path in texts):
        yield Problem("licence", "no licence text is installed", hint)
        return
    for package in sorted(set(contents.owners.values())):
        if not any(contents.is_installed_with(package, path) for path in texts):
            yield Problem(package, f"no licence text is installed with {package}", hint)


def _is_licence(path: str) -> bool:
    return is_licence_text(path) or ("/LICEN" in path and basename(path).startswith("LICEN"))


@blind_spot("contents")
def siblings_not_given(contents: Contents) -> Iterator[str]:
    given = {package.name for package in contents.packages}
    absent: set[str] = set()
    for package in contents.packages:
        for relation in package.requires:
            if _exact_version(relation) == _version(package):
                absent.add(related_name(relation))
    # rpm has a package require its own configuration.
    if absent := absent - given - {"config"}:
        yield f"what is required from {some(sorted(absent))}; lint all the packages together"
