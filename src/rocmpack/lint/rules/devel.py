"""Content rules: can one build against the packages?"""

import fnmatch
from collections import defaultdict
from collections.abc import Iterator

from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import printable
from rocmpack.plan.uses import Use
from rocmpack.system import building
from rocmpack.system.distros import for_building
from rocmpack.system.rocm import rocm_library, tool_at
from rocmpack.tree.paths import ancestors, basename, installed, parent, shown, within
from rocmpack.tree.patterns import Patterns


@rule("missing-build-file", "error", "contents")
def missing_build_file(contents: Contents) -> Problems:
    """A CMake file, a .pc file or a header needs a file that the packages were made without.

    The file is left out by the recipe, or is in a package that neither this one nor devel requires.
    CMake then stops in every project that looks for that package, even quietly.
    """
    users = defaultdict(list)
    for use, lacked in _lacking(contents):
        if use.is_sure:
            users[lacked].append(use.user)
    yield from _by_directory(contents, users, "needed")


@rule("unresolved-build-dependency", "warning", "contents")
def unresolved_build_dependency(contents: Contents) -> Problems:
    """A CMake file, a .pc file or a header names something that not every build will find.

    Either neither the packages nor the distros are known to have it, or it is left out and only
    some projects need it. Projects that use that file may fail to build.
    """
    users = defaultdict(list)
    for use, lacked in _lacking(contents):
        if not use.is_sure:
            users[lacked].append(use.user)
    yield from _by_directory(contents, users, "named")
    yield from _found_nowhere(contents)


def _found_nowhere(contents: Contents) -> Problems:
    """The files that one config misses are one finding."""
    groups = defaultdict(list)
    for use in contents.unmet_build_uses:
        if use.is_sure and (name := _unknown(contents, use)) and not _left_out(contents, use):
            groups[use.user if use.kind == "imports" else name].append((name, use.user))
    hint = "add what has it, drop what names it with a [[rule]], or waive this"
    for group in groups.values():
        names, users = zip(*group, strict=True)
        message = f"{paths(names)}: named by {paths(users)}\n{_whereabouts(contents, names[0])}"
        yield Problem(shown(names[0]), message, hint)


def _lacking(contents: Contents) -> Iterator[tuple[Use, str]]:
    """Each use of something that the release has and a build would not, with that path."""
    for use in contents.unmet_build_uses:
        gone = contents.left_out.get(_left_out(contents, use))
        # [keep] takes a directory of headers for the few that kernels include.
        if gone and (gone.is_by_recipe or use.kind != "includes"):
            yield use, gone.entry.path
    for use in contents.build_uses if contents.has_optional_packages else ():
        package = contents.owners.get(use.user, "")
        for path in use.paths:
            if not contents.is_there_to_build(package, path):
                yield use, path


def _left_out(contents: Contents, use: Use) -> str:
    if use.kind == "finds":
        return contents.left_out_packages.get(use.name.lower(), "")
    if use.kind == "includes":
        places = list(building.header_places(use.name, use.user, contents.prefix))
    else:
        places = [building.imported_place(use.name, use.user)]
    for place in places:
        end = contents.tree.route(place).end
        for path in fnmatch.filter(contents.left_out, end) if "*" in end else [end]:
            if path in contents.left_out:
                return path
    return ""


def _by_directory(contents: Contents, users: dict[str, list[str]], verb: str) -> Problems:
    groups = defaultdict(list)
    for lacked in sorted(users):
        groups[parent(lacked), contents.owners.get(lacked)].append(lacked)
    for (_, package), group in groups.items():
        needing = paths(user for lacked in group for user in users[lacked])
        if package:
            cause = f"in {package}, which is not required"
            hint = f"require {package}, or put these files in one package"
        else:
            cause = f"left out by {contents.left_out[group[0]].rule}"
            hint = "keep it, or leave out what names it too"
        yield Problem(shown(group[0]), f"{paths(group)}: {verb} by {needing}, and {cause}", hint)


def _unknown(contents: Contents, use: Use) -> str:
    """What to call the thing that a use does not find; empty if that is as it should be."""
    if use.kind == "imports":
        end = contents.tree.route(building.imported_place(use.name, use.user)).end
        return end if within(end, contents.prefix) else ""
    if for_building(use.name):
        return ""
    if use.kind == "finds":
        return use.name
    # A plain name may be the C library's, and a project may have a root of its own in include/.
    top, slash, _ = use.name.partition("/")
    is_judged = slash and not top.startswith(".") and basename(use.name) not in contents.file_names
    return f"{top}/" if is_judged else ""


def _whereabouts(contents: Contents, name: str) -> str:
    for source in contents.lock.pins.sources if contents.lock else ():
        if name in source.elsewhere:
            return f"AMD ships it in {printable(source.elsewhere[name])}"
    component = name.partition("(")[2].removesuffix(")") or name.removesuffix("/")
    if rocm_library(f"lib{component}.so"):
        return f"AMD ships it with the development files of lib{component}"
    return "No package is known to have it"


@rule("build-host-path", "warning", "contents")
def build_host_path(contents: Contents) -> Problems:
    """A CMake file or a .pc file has a path of the machine that built it.

    Builds fail there, or take whatever someone has put at that path. Where the path surely stands
    for the prefix, a recipe's packages have it rewritten already.
    """
    hint = "write the right path with an [[edit]], or waive this if nothing uses the file"
    for file in contents.uses.build_files:
        if not building.is_searched(file.path, contents.prefix):
            continue
        foreign = building.foreign_paths(file, contents.tree)
        if foreign := [path for path in foreign if not within(path, contents.prefix)]:
            yield Problem(shown(file.path), f"{shown(file.path)} has {paths(foreign)}", hint)


@rule("incomplete-compiler", "warning", "contents")
def incomplete_compiler(contents: Contents) -> Problems:
    """The recipe leaves out something that hipcc or clang needs to compile HIP, and keeps them."""
    hint = "keep it, or leave the compiler out too"
    dropped = [path for path, placement in contents.left_out.items() if placement.is_by_recipe]
    needers = defaultdict(list)
    for entry in contents.uses.users if dropped else ():
        tool = tool_at(entry.path, contents.prefix)
        if tool and entry.kind == "file":
            needers[tool.needs].append(entry.path)
    for needs, tools in needers.items():
        places = [installed(pattern, contents.prefix) for pattern in needs]
        needed = Patterns(places)
        on_the_way = {above for place in places for above in ancestors(place)}
        if lacked := sorted(path for path in dropped if path in needed or path in on_the_way):
            message = f"{paths(lacked)}: needed by {paths(tools)}, and left out"
            yield Problem(shown(tools[0]), message, hint)


@blind_spot("contents")
def build_files(contents: Contents) -> Iterator[str]:
    unread = "what CMake files, .pc files and headers name"
    if contents.lock and not contents.lock.pins.facts:
        yield f"{unread}; the next bump adds that to the lock"
    is_unread = not contents.lock and not contents.workload and not contents.uses.build_files
    if is_unread and any(path.endswith("argets.cmake") for path in contents.tree.entries):
        yield f"{unread}; they are read in packages, and not in a directory"
