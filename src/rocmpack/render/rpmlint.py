"""The rpmlint filters that a build calls for. From 2.7 on, one that matches nothing is an error."""

import posixpath
import re
from collections.abc import Iterator

from rocmpack.plan.builds import Build
from rocmpack.render.template import fill, path_regex
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import parent

# What rpmlint takes for a shared library, a proper soname, a development file and its package.
_LIBRARY = re.compile(r"/lib(64)?/[^/]+\.so[.0-9]*$")
_PROPER_SONAME = re.compile(r".*(\.so(\.\d+)+|\d\.so)")
_DEVELOPMENT_SUFFIXES = (".h", ".hpp", ".c", ".cpp", ".a", ".pc")
_DEVEL_NAMES = ("-devel", "-headers", "-static", "-source", "-debug", "-prof")

Filters = Iterator[tuple[str, str]]  # each pattern, with its reason


def rpmlintrc(build: Build) -> str:
    listing = "\n".join([*build.placements, ""])  # one text is far quicker to search than its lines
    certain = dict(_certain(build, listing))
    return fill("rpmlintrc", certain=certain, possible=dict(_possible(build, listing)))


def _certain(build: Build, listing: str) -> Filters:
    elves = {entry.path: entry.elf for entry in build.binaries if entry.elf}
    libraries = [elf for path, elf in elves.items() if _LIBRARY.search(path)]
    runpaths = [elf.runpath for path, elf in elves.items() if path.startswith("/opt/")]
    if any(place.startswith(("$ORIGIN", "/opt/")) for runpath in runpaths for place in runpath):
        reason = "Binaries find their private libraries by the paths that AMD gave them."
        yield "binary-or-shlib-defines-rpath", reason
    if not all(_PROPER_SONAME.fullmatch(elf.soname) for elf in libraries):
        yield "(no|invalid)-soname", "Plug-ins are opened by path."
    if libraries:
        yield "non-versioned-file-in-library-package", "Libraries come with their data and tools."
    if _has_development_files_outside_devel(build):
        reason = "Applications open the bare .so links, and kernels include headers as they run."
        yield "devel-file-in-non-devel-package", reason
    if "/." in listing:
        yield "hidden-file-or-dir", "ROCm reads .info and .kpack."
    scripts = [entry for entry in build.active if entry.mode & 0o111]
    if any(script.interpreter.startswith("/usr/bin/env ") for script in scripts):
        yield "env-script-interpreter", "Scripts start as AMD wrote them."


def _has_development_files_outside_devel(build: Build) -> bool:
    for package in build.packages.values():
        entries = (build.placements[path].entry for path in package.paths)
        if not package.rpm_name.endswith(_DEVEL_NAMES) and any(map(_is_for_development, entries)):
            return True
    return False


def _is_for_development(entry: Entry) -> bool:
    if not entry.path.startswith("/opt/"):
        return False
    if entry.kind == "link":
        is_bare = entry.path.endswith(".so") and not entry.target.endswith(".so")
        return is_bare and "/lib/lib" in entry.path
    return entry.kind == "file" and entry.path.endswith(_DEVELOPMENT_SUFFIXES)


def _possible(build: Build, listing: str) -> Filters:
    """These turn on bytes that the lock does not record."""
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

    with_binaries = {build.placements[entry.path].package for entry in build.binaries}
    if build.packages.keys() - with_binaries:
        yield "no-binary$", "Headers and kernel data belong to one architecture."
    if any(build.packages[name].rpm_name.endswith(_DEVEL_NAMES) for name in with_binaries):
        reason = "Tools that only build code bring their private libraries."
        yield "non-devel-file-in-devel-package", reason
    if crossing := {parent(link.path) for link in build.links if _leads_to_sibling(build, link)}:
        directories = "|".join(sorted(set(map(path_regex, crossing))))
        reason = "Some links lead into a required package, and rpmlint looks at one at a time."
        yield f"dangling-(relative-)?symlink ({directories})/", reason


def _leads_to_sibling(build: Build, link: Entry) -> bool:
    named = build.placements.get(posixpath.normpath(f"{parent(link.path)}/{link.target}"))
    return named is not None and named.package != build.placements[link.path].package
