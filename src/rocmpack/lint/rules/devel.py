"""Content rules: can one build against the packages?"""

import fnmatch
from collections import defaultdict
from collections.abc import Iterator

from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import printable
from rocmpack.plan.draft import Placement
from rocmpack.plan.host import SHADOWS
from rocmpack.plan.uses import Use, imported_end
from rocmpack.system import building
from rocmpack.system.distros import for_building
from rocmpack.system.rocm import rocm_library, tool_at
from rocmpack.tree.paths import ancestors, basename, installed, parent, shown, within
from rocmpack.tree.patterns import Patterns


@rule("missing-build-file", "error", "contents")
def missing_build_file(contents: Contents) -> Problems:
    """A CMake file, a .pc file or a header needs a file that the packages were made without.

    The recipe leaves it out or moves it, or it is in a package that neither this one nor devel
    requires. CMake then stops in every project that looks for that package, even quietly.
    """
    users = defaultdict(list)
    for use, lacked in _lacking(contents):
        if use.is_sure:
            users[lacked].append(use.user)
    # CMake itself looks for this one, in every project that enables HIP.
    language = contents.left_out_packages.get("cmake(hip-lang)")
    hip = f"{contents.prefix}/lib/cmake/hip"
    if language and hip in contents.tree.entries and contents.uses.build_files:
        users[language].append(hip)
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
    names = defaultdict(list)
    users = defaultdict(list)
    for use in contents.unmet_build_uses:
        name = _unknown(contents, use) if use.is_sure else ""
        if name and not _left_out(contents, use):
            group = use.user if use.kind == "imports" else name
            names[group].append(name)
            users[group].append(use.user)
    hint = "add what has it, drop what names it with a [[rule]], or waive this"
    for group, missed in names.items():
        first = missed[0]
        message = f"{paths(missed)}: named by {paths(users[group])}"
        cause = _whereabouts(contents, first)
        yield Problem(shown(first), f"{message}\n{cause}", hint)


def _lacking(contents: Contents) -> Iterator[tuple[Use, str]]:
    """Each use of something that the release has and a build would not, with that path."""
    for use in contents.unmet_build_uses:
        gone = _left_out(contents, use)
        if gone and _is_missed(use, gone):
            yield use, gone.entry.path
    for use in contents.build_uses if contents.has_optional_packages else ():
        package = contents.owners.get(use.user, "")
        for path in use.paths:
            if not contents.is_there_to_build(package, path):
                yield use, path


def _is_missed(use: Use, gone: Placement) -> bool:
    if use.kind == "imports":  # the linker takes the distro's copy of a library that a .pc names
        return use.is_sure or gone.rule != SHADOWS
    if for_building(use.name):
        return False
    # [keep] takes a directory of headers for the few that kernels include.
    return use.kind == "finds" or gone.is_by_recipe


def _left_out(contents: Contents, use: Use) -> Placement | None:
    if use.kind == "finds":
        ends = [contents.left_out_packages.get(use.name.lower(), "")]
    elif use.kind == "includes":
        places = building.header_places(use.name, use.user, contents.prefix)
        ends = [contents.tree.route(place).end for place in places]
    elif "*" in use.name:
        ends = fnmatch.filter(contents.left_out, imported_end(use, contents.tree))
    else:
        ends = [imported_end(use, contents.tree)]
    for end in ends:
        if end in contents.left_out:
            return contents.left_out[end]
    return None


def _by_directory(contents: Contents, users: dict[str, list[str]], verb: str) -> Problems:
    groups = defaultdict(list)
    for lacked in sorted(users):
        package = contents.owners.get(lacked)
        groups[parent(lacked), package].append(lacked)
    for (_, package), group in groups.items():
        first = group[0]
        if package:
            cause = f"in {package}, which is not required"
            hint = f"require {package}, or put these files in one package"
        else:
            cause = f"not there ({contents.left_out[first].rule})"
            hint = "keep it, or leave out what names it too"
        needing = paths(user for lacked in group for user in users[lacked])
        message = f"{paths(group)}: {verb} by {needing}, and {cause}"
        yield Problem(shown(first), message, hint)


def _unknown(contents: Contents, use: Use) -> str:
    """What to call the thing that a use does not find; empty if that is as it should be."""
    if use.kind == "imports":
        end = imported_end(use, contents.tree)
        return end if within(end, contents.prefix) else ""
    if for_building(use.name):
        return ""
    if use.kind == "finds":
        return use.name
    top, slash, _ = use.name.partition("/")
    if not slash or top.startswith("."):  # it may be the C library's
        return ""
    if basename(use.name) in contents.file_names:  # a project may have a root of its own
        return ""
    return f"{top}/"


def _whereabouts(contents: Contents, name: str) -> str:
    _, _, component = name.rstrip(")/").rpartition("(")
    for source in contents.lock.pins.sources if contents.lock else ():
        archive = source.elsewhere.get(name) or source.elsewhere.get(f"cmake({component})")
        if archive:
            return f"AMD ships it in {printable(archive)}"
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
        foreign = [path for path in foreign if not within(path, contents.prefix)]
        foreign += building.one_distros_paths(file)
        if foreign:
            name = shown(file.path)
            yield Problem(name, f"{name} has {paths(foreign)}", hint)


@rule("broken-compiler", "error", "contents")
def broken_compiler(contents: Contents) -> Problems:
    """The recipe keeps hipcc or clang, and leaves out a program or a directory that it must have.

    No HIP program can then be built. It is judged from the first `bump` that reads the devel half.
    """
    for problem, is_certain in _compilers_lack(contents):
        if is_certain:
            yield problem


@rule("incomplete-compiler", "warning", "contents")
def incomplete_compiler(contents: Contents) -> Problems:
    """The recipe keeps hipcc or clang, and leaves out some of the files that it compiles with."""
    for problem, is_certain in _compilers_lack(contents):
        if not is_certain:
            yield problem


def _compilers_lack(contents: Contents) -> Iterator[tuple[Problem, bool]]:
    dropped = [path for path, placement in contents.left_out.items() if placement.is_by_recipe]
    if not dropped or not contents.lock:
        return
    needers = defaultdict(list)
    for entry in contents.uses.users:
        tool = tool_at(entry.path, contents.prefix)
        if tool and entry.kind == "file":
            needers[tool].append(entry.path)
    hint = "keep it, or leave the compiler out too"
    for tool, programs in needers.items():
        lost = {need: _lost_of(need, dropped) for need in tool.needs}
        gone = [need for need in lost if lost[need] and not contents.uses.matching(need)]
        lacked = {path for need in gone or lost for path in lost[need]}
        if lacked:
            message = f"{paths(sorted(lacked))}: needed by {paths(programs)}, and left out"
            is_certain = bool(gone and contents.lock.pins.facts)
            yield Problem(shown(programs[0]), message, hint), is_certain


def _lost_of(pattern: str, dropped: list[str]) -> list[str]:
    """The files that it matches, and any link on the way to them."""
    needed = Patterns([pattern])
    on_the_way = set(ancestors(installed(pattern)))
    return [path for path in dropped if path in needed or path in on_the_way]


@blind_spot("contents")
def build_files(contents: Contents) -> Iterator[str]:
    unread = "what CMake files, .pc files and headers name"
    if contents.lock and not contents.lock.pins.facts:
        yield f"{unread}; the next bump adds that to the lock"
    is_unread = not contents.lock and not contents.workload and not contents.uses.build_files
    if is_unread and any(path.endswith("argets.cmake") for path in contents.tree.entries):
        yield f"{unread}; they are read in packages, and not in a directory"
