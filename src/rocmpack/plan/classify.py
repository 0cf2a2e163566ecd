"""The role of each file: the recipe's rules first, then the defaults."""

import codecs
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from rocmpack.messages import RocmpackError
from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.uses import Kind, Uses, imported_end
from rocmpack.recipe.schema import in_force
from rocmpack.system.distros import is_system_directory
from rocmpack.system.rocm import build_names, default_rules, layout, rocm_library
from rocmpack.tree.entry import UNSURE, Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import PREFIX, basename, installed, parent, shown, within

RECIPE_FILE = "recipe file"
RECIPE_LINK = "recipe link"
REPLACED = "replaced"
FOLLOWS_LIBRARY = "follows-library"
FOLLOWS_TARGET = "follows-target"
NEEDED_BY_RUNTIME = "needed-by-runtime"

_TO_RUN: tuple[Kind, ...] = ("linked", "interpreter", "link", "opened")
_BESIDE_LIBRARIES = ("cmake", "pkgconfig", "../share/cmake", "../share/pkgconfig", "../include")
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
    is_script = text.startswith(b"#!") or path.endswith(".sh")
    is_text = b"\0" not in text
    if is_text and (is_script or path.startswith("/etc/")):
        return text.replace(b"\r\n", b"\n")
    return content


def drop_build_files_of_absent_libraries(draft: Draft) -> None:
    """A library that is left out takes its CMake package, its .pc file and its headers along."""
    dropped = {placement.entry.path for placement in draft.dropped}
    gone = set(filter(_LIBRARY.search, dropped - draft.entries.keys()))
    if not gone:
        return
    uses = draft.graph(draft.loader_directories)
    going = set()
    for top in (*_importing(uses, gone), *_named_after(draft, gone)):
        going.update(draft.under(top))
    going -= _headers_in_use(draft, uses, going)
    for path in sorted(going):
        placement = draft.placements[path]
        if placement.entry.kind != "dir" and not placement.is_by_recipe:
            draft.decide(path, "drop", FOLLOWS_LIBRARY)


def _importing(uses: Uses, gone: set[str]) -> Iterator[str]:
    """The .pc files and the directories of CMake packages that are for these libraries."""
    for file in uses.build_files:
        imports = list(uses.of(file, "imports"))
        lost = [use for use in imports if imported_end(use, uses.tree) in gone]
        directory = parent(file.path)
        if lost and file.path.endswith(".pc"):
            # The linker may find these elsewhere, and the file be for another library.
            if not any(use.paths and not use.is_sure for use in imports):
                yield file.path
        elif any(use.is_sure for use in lost):
            yield file.path if directory.endswith("lib/cmake") else directory


def _named_after(draft: Draft, gone: set[str]) -> Iterator[str]:
    """Headers do not say whose they are, and an old lock does not know what the others name."""
    present = {library_stem(basename(path)) for path, _ in draft.library_names()}
    names: dict[str, set[str]] = defaultdict(set)
    for path in gone:
        stem = library_stem(basename(path))
        if stem and stem not in present:
            names[parent(path)] |= build_names(stem)
    for directory, place in product(names, _BESIDE_LIBRARIES):
        holder = posixpath.normpath(f"{directory}/{place}")
        for path in draft.children.get(holder, ()):
            name, _, _ = basename(path).partition(".")
            if name.lower() in names[directory]:
                yield path


def _headers_in_use(draft: Draft, uses: Uses, going: set[str]) -> set[str]:
    """Those that a library reads at run time or another header includes."""
    names = set(map(basename, going))
    used = set()
    for file in uses.build_files:
        # Few include any of these, and the others are spared the search.
        included = file.mentions.includes if file.mentions else ()
        is_suspect = any(basename(name).lstrip(UNSURE) in names for name in included)
        if is_suspect and file.path not in going:
            used.update(uses.paths(file, "includes"))
    for binary in draft.binaries():
        library = rocm_library(soname_of(binary))
        for pattern in library.uses if library else ():
            used.update(draft.under(installed(pattern)))
    used &= going
    return uses.closure(used) if used else used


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
        stays = path in draft.empty or path == PREFIX
        if not stays and not draft.children.get(path):
            draft.forget(path)
