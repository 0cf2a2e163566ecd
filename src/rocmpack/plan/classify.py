"""The role of each file: the recipe's rules first, then the defaults."""

import codecs
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from rocmpack.messages import RocmpackError
from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.uses import Kind
from rocmpack.recipe.schema import in_force
from rocmpack.system.building import imported_place
from rocmpack.system.distros import is_system_directory
from rocmpack.system.rocm import default_rules, layout, libraries, rocm_library
from rocmpack.tree.entry import UNSURE, Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import PREFIX, basename, installed, parent, shown, within

RECIPE_FILE = "recipe file"
RECIPE_LINK = "recipe link"
REPLACED = "replaced"
FOLLOWS_LIBRARY = "follows-library"
FOLLOWS_TARGET = "follows-target"
NEEDED_BY_RUNTIME = "needed-by-runtime"

_TO_RUN: tuple[Kind, ...] = ("linked", "interpreter", "link", "opened")
_LIBRARY = re.compile(r"/lib[^/]+\.(?:a|so|so\.[^/]+)$")


def classify(draft: Draft) -> None:
    """Give each file and link its role, and each directory that is empty upstream."""
    filled = set(draft.children)
    patterns, defaults = default_rules()
    for path, placement in list(draft.placements.items()):
        entry = placement.entry
        decision = draft.recipe_rule(path) if draft.recipe.rule else None
        if entry.kind == "dir":
            if path in filled or not placement.archive:
                continue
            if decision or within(path, PREFIX):
                draft.empty.add(path)
        index = patterns.first(path)
        default = None if index is None else defaults[index]
        if decision:
            draft.decide(path, *decision)
        elif entry.elf and is_library(entry) and not (default and default.whole):
            draft.decide(path, "runtime", "library")
        elif default and (default.whole or entry.kind != "link"):
            draft.decide(path, default.role, default.name)


def add_recipe_entries(draft: Draft) -> None:
    """The recipe's own files and links replace whatever upstream has there."""
    for file in in_force(draft.recipe.file, draft.release):
        path = installed(file.path)
        there = draft.tree.resolve(path)
        if _holds_files(draft, there) or is_system_directory(path):
            raise _replaces_directory(draft, path, "file")
        was_executable = there and there.kind == "file" and there.mode & 0o100
        mode = 0o755 if file.executable or was_executable else 0o644
        content = _as_unix_text(path, file.content)
        entry = Entry(
            path, "file", mode, len(content), text=content.decode(errors="surrogateescape")
        )
        draft.drop(draft.under(path), REPLACED)
        draft.add(Placement(entry, rule=RECIPE_FILE, content=content, local=file.source))
    for link in in_force(draft.recipe.link, draft.release):
        path = installed(link.path)
        if is_system_directory(path):
            raise _replaces_directory(draft, path, "link")
        draft.drop(draft.under(path), REPLACED)
        draft.add(Placement(Entry(path, "link", 0o777, target=link.target), rule=RECIPE_LINK))


def _holds_files(draft: Draft, directory: Entry | None) -> bool:
    held = draft.under(directory.path)[1:] if directory else []
    return any(draft.entries[path].kind != "dir" for path in held)


def _replaces_directory(draft: Draft, path: str, kind: str) -> RocmpackError:
    return RocmpackError(
        f"{draft.recipe.path}: the {kind} {shown(path)} would replace a directory",
        f"add the {kind}'s name to its path, or drop the directory with a [[rule]]",
    )


def _as_unix_text(path: str, content: bytes) -> bytes:
    """The kernel, the shell and the loader take a byte order mark or a CR for part of a name."""
    text = content.removeprefix(codecs.BOM_UTF8)
    is_read_by_them = text.startswith(b"#!") or path.startswith("/etc/") or path.endswith(".sh")
    return text.replace(b"\r\n", b"\n") if is_read_by_them and b"\0" not in text else content


def drop_build_files_of_absent_libraries(draft: Draft) -> None:
    """A library that is left out takes its CMake package, its .pc file and its headers along."""
    dropped = (placement.entry for placement in draft.dropped if placement.archive)
    gone = {entry.path for entry in dropped if _LIBRARY.search(entry.path)} - draft.entries.keys()
    if not gone:
        return
    files = [entry for entry in draft.entries.values() if entry.mentions]
    going = set()
    for top in (*_importing(draft, files, gone), *_named_after(draft, gone)):
        going.update(draft.under(top))
    going -= _headers_in_use(draft, [file for file in files if file.path not in going], going)
    for path in sorted(going):
        placement = draft.placements[path]
        if placement.entry.kind != "dir" and not placement.is_by_recipe:
            draft.decide(path, "drop", FOLLOWS_LIBRARY)


def _importing(draft: Draft, files: list[Entry], gone: set[str]) -> Iterator[str]:
    """The .pc files and the directories of CMake packages that name one of these libraries."""
    uses = draft.graph(draft.loader_directories)
    for use in (use for file in files for use in uses.of(file, "imports") if not use.paths):
        is_pc = use.user.endswith(".pc")
        end = draft.tree.route(imported_place(use.name, use.user)).end
        if end in gone and (use.is_sure or is_pc):
            is_alone = is_pc or parent(use.user).endswith("lib/cmake")
            yield use.user if is_alone else parent(use.user)


def _named_after(draft: Draft, gone: set[str]) -> Iterator[str]:
    """Headers do not say whose they are, and an old lock does not know what the others name."""
    names = defaultdict(set)
    present = {library_stem(basename(path)) for path, _ in draft.library_names()}
    for path in gone:
        stem = library_stem(basename(path))
        if stem and stem not in present:
            others = libraries().build_names.get(stem, ())
            names[parent(path)].update([stem.removeprefix("lib").lower(), stem.lower(), *others])
    for directory, own in names.items():
        for place in ("cmake", "pkgconfig", "../share/cmake", "../share/pkgconfig", "../include"):
            held = draft.children.get(posixpath.normpath(f"{directory}/{place}"), ())
            yield from (path for path in held if basename(path).partition(".")[0].lower() in own)


def _headers_in_use(draft: Draft, staying: list[Entry], going: set[str]) -> set[str]:
    """Those that a library reads at run time or another header includes."""
    if not any("/include/" in path for path in going):
        return set()
    names = set(map(basename, going))
    uses = draft.graph(draft.loader_directories)
    used = set()
    for file in staying:
        included = file.mentions.includes if file.mentions else ()
        if any(basename(name).removeprefix(UNSURE) in names for name in included):
            used.update(uses.paths(file, "includes"))
    for library in filter(None, (rocm_library(soname_of(entry)) for entry in draft.binaries())):
        for pattern in library.uses:
            used.update(draft.under(installed(pattern)))
    return uses.closure(used & going)


def is_extra(placement: Placement) -> bool:
    """Whether it is in devel as one of AMD's tests, samples or tools."""
    if placement.role != "devel":
        return False
    return any(rule.whole and rule.name == placement.rule for rule in layout().rules)


def take_back_needed(draft: Draft) -> None:
    """An extra is runtime after all if runtime needs it, or the recipe names it."""
    needed = []
    for wanted in filter(None, (draft.recipe.expect, draft.recipe.keep)):
        needed += draft.uses.libraries(wanted.libraries)
        for pattern in wanted.paths:
            needed += draft.uses.matching(pattern)
    for entry in draft.active():
        placement = draft.placements[entry.path]
        # Any other link follows its target instead.
        if placement.role == "runtime" and (entry.kind == "file" or placement.is_by_recipe):
            needed += draft.uses.paths(entry, *_TO_RUN)
    for path in needed:  # it grows as extras come back
        if is_extra(draft.placements[path]):
            draft.decide(path, "runtime", NEEDED_BY_RUNTIME)
            needed += draft.uses.paths(draft.entries[path], *_TO_RUN)


def remove_emptied_directories(draft: Draft) -> None:
    directories = [path for path, entry in draft.entries.items() if entry.kind == "dir"]
    for path in sorted(directories, reverse=True):  # each before the one that holds it
        if not draft.children.get(path) and path not in draft.empty and path != PREFIX:
            draft.forget(path)
