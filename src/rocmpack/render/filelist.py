"""The %files lists of a spec. They only ever name what is in a package, and never exclude."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from rocmpack.messages import RocmpackError
from rocmpack.plan.builds import relocated
from rocmpack.plan.host import LICENCES
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.division import Division, Item, Listings, raw
from rocmpack.render.steps import Script
from rocmpack.render.template import files_pattern
from rocmpack.system.distros import is_system_directory
from rocmpack.tree.paths import shown, with_ancestors, within


def file_list(plan: Plan, script: Script, package: Package, config: Collection[str]) -> list[str]:
    division = script.division
    directories = division.directories[package.name]
    prefix = script.build.prefix
    configured = {relocated(path, prefix) for path in config}
    marked = configured.intersection(package.paths) - directories
    the_distros = set()
    for path in directories:
        if not within(path, prefix) and is_system_directory(path):
            the_distros.add(path)
    # These cannot be listed whole, so what they hold is.
    opened = division.shared | with_ancestors(marked | the_distros)
    opened &= directories
    bare = _to_own(plan, package, opened - the_distros)
    items = division.cover(package.name, opened, apart=marked)

    _refuse_lookalikes(plan, division, bare, may_match=bare)
    _refuse_lookalikes(plan, division, marked, may_match=marked)
    globbed = {item.directory for item in items if item.is_glob}
    _refuse_lookalikes(plan, division, globbed, may_match=())
    named = [item.path for item in items if not item.is_glob]
    if any(map(_is_inexact, named)):
        whole = directories.union(package.paths) - opened - marked
        _refuse_lookalikes(plan, division, named, may_match=whole)

    lines = [f"%dir {files_pattern(path)}" for path in sorted(bare)]
    lines += [f"%config(noreplace) {files_pattern(path)}" for path in sorted(marked)]
    lines += map(_line, items)
    return [_quoted_if_in_lib(line) for line in lines]


def _to_own(plan: Plan, package: Package, directories: set[str]) -> set[str]:
    """The last package to be removed must take a directory along.

    rpm removes a package and one that it suggests in any order, so only devel is sure to go first.
    """
    if package.kind != "devel":
        return directories
    required = set(plan.with_required(package.name)) - {package.name}
    placements = plan.build_of(package.name).placements
    return {path for path in directories if placements[path].package not in required}


def _line(item: Item) -> str:
    if item.is_glob:
        pattern = f"{files_pattern(item.directory)}/{item.name}"
    else:
        pattern = files_pattern(item.path)
    return f"%license {pattern}" if within(item.path, LICENCES) else pattern


def _quoted_if_in_lib(line: str) -> str:
    """rpmlint takes a bare /usr/lib for a mistaken %{_libdir}. Newer rpms expand no quoted glob."""
    directive, slash, rest = line.partition("/")
    if rest.startswith("usr/lib/") and not {"*", "?"} & set(rest):
        return f'{directive}"{slash}{rest}"'
    return line


def _is_inexact(path: str) -> bool:
    return "?" in files_pattern(path)


def _refuse_lookalikes(
    plan: Plan, division: Division, paths: Iterable[str], may_match: Collection[str]
) -> None:
    """The pattern of an awkward name can match another name too."""
    for path in sorted(filter(_is_inexact, paths)):
        for other in _matches(files_pattern(path), division.listings):
            if other != path and other not in may_match:
                raise RocmpackError(
                    f"a spec file cannot tell {shown(path)} from {shown(other)}",
                    f"put both in one package, or move or drop one, in {plan.recipe.path}",
                )


def _matches(pattern: str, listings: Listings) -> list[str]:
    paths = [""]
    for glob in pattern.split("/")[1:]:
        directories, paths = paths, []
        for directory in directories:
            for name in listings.get(directory, ()):
                if _may_match(name, glob):
                    paths.append(f"{directory}/{name}")
    return sorted(paths)


def _may_match(name: str, glob: str) -> bool:
    """Whether rpm's `?` stands for a character or for a byte turns on the builder's locale."""
    return fnmatchcase(name, glob) or fnmatchcase(raw(name), raw(glob))
