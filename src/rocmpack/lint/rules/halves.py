"""Content rules: do the packages that users run work without devel?"""

from collections import defaultdict

from rocmpack.gpu.files import data_owner
from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.lint.uses import uses_in
from rocmpack.system.rocm import default_rule, rocm_library
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import parent, shown

_KERNEL_COMPILERS = {"libhiprtc", "libMIOpen"}


@rule("runtime-needs-devel", "error", "contents")
def runtime_needs_devel(contents: Contents) -> Problems:
    """A package needs a file that only devel has, and does not require devel.

    That covers linked and opened libraries, link targets, interpreters, kernel data, and what
    compiling a kernel at run time takes: bitcode, the linker, and the HIP and rocRAND headers.
    """
    if not contents.devel:
        return
    hint = 'put it in runtime; in a recipe, that is a rule with role = "runtime"'
    users = defaultdict(list)
    for use in uses_in(contents):
        if use.user in contents.devel:
            continue
        needed = contents.devel_step(use.route_in(contents))
        if needed and not _requires_devel(contents, use.user, needed):
            users[needed].append(use.user)
    for needed, needing in users.items():
        message = f"{shown(needed)} is in devel, and is needed by {paths(sorted(needing))}"
        yield Problem(shown(needed), message, hint)
    for kind, files in _run_time_data_in_devel(contents).items():
        message = f"devel has files that are read at run time ({kind}): {paths(sorted(files))}"
        yield Problem(kind, message, hint)


def _requires_devel(contents: Contents, user: str, needed: str) -> bool:
    package = contents.owner(user)
    return bool(package) and contents.is_installed_with(package, needed)


def _run_time_data_in_devel(contents: Contents) -> dict[str, list[str]]:
    """By the name of the default rule that would have put them in runtime."""
    stranded = defaultdict(list)
    for path in contents.devel:
        if path in contents.devel_by_default or contents.tree.entries[path].kind == "dir":
            continue
        default = default_rule(path)
        if default and default.role == "runtime":
            stranded[default.name].append(path)
    compiles = contents.runtime_stems & _KERNEL_COMPILERS
    if not compiles:
        stranded.pop("kernel-headers", None)
    if not _has_libraries_of_its_own(contents):
        return stranded
    # Then it has their data too, and only what is surely runtime's counts.
    surely = {
        "kernel-data": [
            path
            for path in stranded["kernel-data"]
            if data_owner(parent(path)) in contents.runtime_stems
        ],
        "device-bitcode": stranded["device-bitcode"] if compiles else [],
    }
    return {kind: files for kind, files in surely.items() if files}


def _has_libraries_of_its_own(contents: Contents) -> bool:
    """Whether devel is the rest of ROCm, as beside a runtime that `[keep]` has cut down."""
    return any(
        entry.path in contents.devel and rocm_library(elf.soname)
        for entry, elf in contents.binaries
    )


@rule("missing-bare-link", "warning", "contents")
def missing_bare_link(contents: Contents) -> Problems:
    """A ROCm library's unversioned name does not resolve with runtime alone.

    TensorFlow, JAX, Blender and ROCm itself open `libfoo.so`, and report no GPU when they cannot.
    """
    public = set[str]().union(*contents.public.values())
    stems = {library_stem(name) for name in public if rocm_library(name)}
    hint = "put the link beside its library, in runtime"
    for stem in sorted(stems & contents.runtime_stems):
        name = f"{stem}.so"
        route = contents.loader.find(name)
        if not route:
            yield Problem(name, f"{name} is missing", hint)
        elif contents.devel_step(route):
            yield Problem(name, f"{name} is only in devel", hint)
