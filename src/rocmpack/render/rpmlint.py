"""The rpmlint filters that a build calls for. From 2.7 on, one that matches nothing is an error."""

import posixpath
import re
from collections.abc import Iterator

from rocmpack.plan.builds import Build
from rocmpack.plan.packages import Package
from rocmpack.render.template import fill, path_regex
from rocmpack.tree.entry import Elf, Entry
from rocmpack.tree.paths import parent, within

# What rpmlint takes for a shared library, a proper soname, a development file and its package.
_LIBRARY = re.compile(r"/lib(64)?/[^/]+\.so[.0-9]*$")
_PROPER_SONAME = re.compile(r".*(\.so(\.\d+)+|\d\.so)")
_DEVELOPMENT_SUFFIXES = (".h", ".hpp", ".c", ".cpp", ".a", ".pc")
_DEVEL_NAMES = ("-devel", "-headers", "-static", "-source", "-debug", "-prof")

Filters = Iterator[tuple[str, str]]  # each pattern, with its reason


def rpmlintrc(build: Build) -> str:
    listing = "\n".join([*build.placements, ""])  # one text is far quicker to search than its lines
    certain = dict(_for_binaries(build))
    certain.update(_for_files(build, listing))
    # These turn on bytes that the lock does not record.
    possible = dict(_for_contents(build, listing))
    possible.update(_for_division(build))
    return fill("rpmlintrc", certain=certain, possible=possible)


def _for_binaries(build: Build) -> Filters:
    sonames = []
    search_path: list[str] = []
    for entry in build.binaries:
        elf = entry.elf or Elf()
        if _LIBRARY.search(entry.path):
            sonames.append(elf.soname)
        if within(entry.path, build.prefix):
            search_path += elf.runpath
    if any(place.startswith(("$ORIGIN", "/opt/")) for place in search_path):
        reason = "Binaries find their private libraries by the paths that AMD gave them."
        yield "binary-or-shlib-defines-rpath", reason
    if not all(map(_PROPER_SONAME.fullmatch, sonames)):
        yield "(no|invalid)-soname", "Plug-ins are opened by path."
    if sonames:
        yield "non-versioned-file-in-library-package", "Libraries come with their data and tools."


def _for_files(build: Build, listing: str) -> Filters:
    if _has_development_files_outside_devel(build):
        reason = "Applications open the bare .so links, and kernels include headers as they run."
        yield "devel-file-in-non-devel-package", reason
    if "/." in listing:
        yield "hidden-file-or-dir", "ROCm reads .info and .kpack."
    if any(map(_runs_through_env, build.active)):
        yield "env-script-interpreter", "Scripts start as AMD wrote them."


def _runs_through_env(entry: Entry) -> bool:
    is_executable = entry.mode & 0o111 != 0
    return is_executable and entry.interpreter.startswith("/usr/bin/env ")


def _is_devel(package: Package) -> bool:
    return package.rpm_name.endswith(_DEVEL_NAMES)


def _has_development_files_outside_devel(build: Build) -> bool:
    for package in build.packages.values():
        if _is_devel(package):
            continue
        for path in package.paths:
            entry = build.placements[path].entry
            if _is_for_development(entry) and within(path, build.prefix):
                return True
    return False


def _is_for_development(entry: Entry) -> bool:
    if entry.kind == "link":
        is_bare = entry.path.endswith(".so") and not entry.target.endswith(".so")
        return is_bare and "/lib/lib" in entry.path
    return entry.kind == "file" and entry.path.endswith(_DEVELOPMENT_SUFFIXES)


def _for_contents(build: Build, listing: str) -> Filters:
    yield "files-duplicate", "Equal files stay apart, as AMD ships them."
    if build.binaries:
        reason = "Binaries keep their bytes, since stripping breaks the GPU code in them."
        yield "unstripped-binary-or-object|missing-hash-section", reason
    if ".a\n" in listing:
        pattern = "static-library-without-(debuginfo|symtab)|lto-no-text-in-archive"
        yield pattern, "Static archives keep their bytes."
    if ".hsaco\n" in listing or ".co\n" in listing:
        checks = "missing-PT_GNU_STACK-section|shared-library-without-dependency-information"
        yield rf"({checks}) .*\.(hsaco|co)$", "Code objects are for the GPU."
    if "/usr/bin" in build.placements:
        yield "no-manual-page-for-binary", "AMD ships no manual pages."


def _for_division(build: Build) -> Filters:
    with_binaries = {build.placements[entry.path].package for entry in build.binaries}
    if build.packages.keys() - with_binaries:
        yield "no-binary$", "Headers and kernel data belong to one architecture."
    if any(_is_devel(build.packages[name]) for name in with_binaries):
        reason = "Tools that only build code bring their private libraries."
        yield "non-devel-file-in-devel-package", reason
    crossing = set()
    for link in build.links:
        if _leads_to_sibling(build, link):
            crossing.add(path_regex(parent(link.path)))
    if crossing:
        directories = "|".join(sorted(crossing))
        reason = "Some links lead into a required package, and rpmlint looks at one at a time."
        yield f"dangling-(relative-)?symlink ({directories})/", reason


def _leads_to_sibling(build: Build, link: Entry) -> bool:
    owner = build.placements[link.path].package
    named = posixpath.normpath(f"{parent(link.path)}/{link.target}")
    if named not in build.placements:
        return build.packages[owner].separate
    return build.placements[named].package != owner
