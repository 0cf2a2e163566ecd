"""The rpmlint filters that a plan calls for. From 2.7 on, one that matches nothing is an error."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from rocmpack.plan.planner import Plan
from rocmpack.render.template import path_regex
from rocmpack.tree.entry import Elf, Entry
from rocmpack.tree.paths import parent

# What rpmlint takes for a shared library, for a proper soname and for a development file.
_LIBRARY = re.compile(r"/lib(64)?/[^/]+\.so[.0-9]*$")
_PROPER_SONAME = re.compile(r".*(\.so(\.\d+)+|\d\.so)")
_DEVELOPMENT_SUFFIXES = (".h", ".hpp", ".c", ".cpp", ".a", ".pc")


class Filter(Struct, frozen=True):
    reason: str
    pattern: str


class Filters(Struct, frozen=True):
    certain: list[Filter]
    possible: list[Filter]  # these turn on bytes that the lock does not record


def filters_of(plan: Plan) -> Filters:
    binaries = {entry.path: entry.elf for entry in plan.tree.entries.values() if entry.elf}
    listing = "\n".join([*plan.placements, ""])  # one text is far quicker to search than its lines
    return Filters(
        certain=[*_for_binaries(binaries), *_for_files(plan, listing)],
        possible=[*_possible(plan, binaries, listing), *_for_division(plan, binaries)],
    )


def _for_binaries(binaries: dict[str, Elf]) -> Iterator[Filter]:
    libraries = [elf for path, elf in binaries.items() if _LIBRARY.search(path)]
    if any(_searches_the_prefix(path, elf) for path, elf in binaries.items()):
        reason = "Binaries find their private libraries by the paths that AMD gave them."
        yield Filter(reason, "binary-or-shlib-defines-rpath")
    if not all(_PROPER_SONAME.fullmatch(elf.soname) for elf in libraries):
        yield Filter("Plug-ins are opened by path.", "(no|invalid)-soname")
    if libraries:
        reason = "Libraries come with their data and tools."
        yield Filter(reason, "non-versioned-file-in-library-package")


def _searches_the_prefix(path: str, elf: Elf) -> bool:
    in_prefix = path.startswith("/opt/")
    return in_prefix and any(entry.startswith(("$ORIGIN", "/opt/")) for entry in elf.runpath)


def _for_files(plan: Plan, listing: str) -> Iterator[Filter]:
    entries = plan.tree.entries
    others = [package for package in plan.packages.values() if not _is_devel(package.rpm_name)]
    if any(_has_development_files(map(entries.__getitem__, other.paths)) for other in others):
        reason = "Applications open the bare .so links, and kernels include headers as they run."
        yield Filter(reason, "devel-file-in-non-devel-package")
    if "/." in listing:
        yield Filter("ROCm reads .info and .kpack.", "hidden-file-or-dir")
    if any(_runs_through_env(entry) for entry in entries.values() if entry.interpreter):
        yield Filter("Scripts start as AMD wrote them.", "env-script-interpreter")


def _is_devel(name: str) -> bool:
    return name.endswith(("-devel", "-headers", "-static", "-source", "-debug", "-prof"))


def _has_development_files(entries: Iterable[Entry]) -> bool:
    for entry in entries:
        if not entry.path.startswith("/opt/"):
            continue
        if entry.kind == "file" and entry.path.endswith(_DEVELOPMENT_SUFFIXES):
            return True
        is_bare = entry.path.endswith(".so") and not entry.target.endswith(".so")
        if entry.kind == "link" and is_bare and "/lib/lib" in entry.path:
            return True
    return False


def _runs_through_env(entry: Entry) -> bool:
    return entry.interpreter.startswith("/usr/bin/env ") and bool(entry.mode & 0o111)


def _possible(plan: Plan, binaries: dict[str, Elf], listing: str) -> Iterator[Filter]:
    yield Filter("Equal files stay apart, as AMD ships them.", "files-duplicate")
    if binaries:
        reason = "Binaries keep their bytes, since stripping breaks the GPU code in them."
        yield Filter(reason, "unstripped-binary-or-object|missing-hash-section")
    if ".a\n" in listing:
        pattern = "static-library-without-(debuginfo|symtab)|lto-no-text-in-archive"
        yield Filter("Static archives keep their bytes.", pattern)
    if ".hsaco\n" in listing or ".co\n" in listing:
        checks = "missing-PT_GNU_STACK-section|shared-library-without-dependency-information"
        yield Filter("Code objects are for the GPU.", rf"({checks}) .*\.(hsaco|co)$")
    if "/usr/bin" in plan.placements:
        yield Filter("AMD ships no manual pages.", "no-manual-page-for-binary")


def _for_division(plan: Plan, binaries: dict[str, Elf]) -> Iterator[Filter]:
    with_binaries = {plan.placements[path].package for path in binaries}
    if plan.packages.keys() - with_binaries:
        yield Filter("Headers and kernel data belong to one architecture.", "no-binary$")
    if any(_is_devel(plan.packages[name].rpm_name) for name in with_binaries):
        reason = "Tools that only build code bring their private libraries."
        yield Filter(reason, "non-devel-file-in-devel-package")
    if crossing := _links_into_siblings(plan):
        directories = "|".join(sorted({path_regex(parent(link)) for link in crossing}))
        reason = "Some links lead into a required package, and rpmlint looks at one at a time."
        yield Filter(reason, f"dangling-(relative-)?symlink ({directories})/")


def _links_into_siblings(plan: Plan) -> list[str]:
    links = [entry for entry in plan.tree.entries.values() if entry.kind == "link"]
    crossing = []
    for link in links:
        named = plan.placements.get(posixpath.normpath(f"{parent(link.path)}/{link.target}"))
        if named and named.package != plan.placements[link.path].package:
            crossing.append(link.path)
    return crossing
