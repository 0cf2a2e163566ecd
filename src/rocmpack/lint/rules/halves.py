"""Content rules: do the packages that users run work without devel?"""

from collections import defaultdict

from rocmpack.gpu.files import data_owner
from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.plan.uses import TO_LOAD, steps_on
from rocmpack.system.rocm import default_rule, rocm_library
from rocmpack.tree.entry import is_library, library_stem, soname_of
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
    for use in contents.uses.all(*TO_LOAD, "opened", "kernels"):
        needed = next((path for path in use.paths if path in contents.devel), "")
        if not needed or use.user in contents.devel:
            continue
        package = contents.owners.get(use.user)
        if not package or not contents.is_installed_with(package, needed):
            users[needed].append(use.user)
    for needed, needing in users.items():
        message = f"{shown(needed)} is in devel, and is needed by {paths(sorted(needing))}"
        yield Problem(shown(needed), message, hint)
    for kind, files in _run_time_data_in_devel(contents).items():
        message = f"devel has files that are read at run time ({kind}): {paths(sorted(files))}"
        yield Problem(kind, message, hint)


def _runtime_stems(contents: Contents) -> set[str]:
    runtime = [entry for entry, _ in contents.binaries if entry.path not in contents.devel]
    return {library_stem(soname_of(entry)) for entry in runtime if is_library(entry)}


def _run_time_data_in_devel(contents: Contents) -> dict[str, list[str]]:
    """By the name of the default rule that would have put them in runtime."""
    stranded = defaultdict(list)
    for path in contents.devel if contents.sent_to_devel is None else contents.sent_to_devel:
        default = default_rule(path)
        if default and default.role == "runtime" and contents.tree.entries[path].kind != "dir":
            stranded[default.name].append(path)
    stems = _runtime_stems(contents)
    compiles = stems & _KERNEL_COMPILERS
    if not compiles:
        stranded.pop("kernel-headers", None)
    sonames = [elf.soname for entry, elf in contents.binaries if entry.path in contents.devel]
    if not any(map(rocm_library, sonames)):
        return stranded
    # Devel is the rest of ROCm, as `[keep]` leaves it, so only what is surely runtime's counts.
    data = stranded["kernel-data"]
    surely = {
        "kernel-data": [path for path in data if data_owner(parent(path)) in stems],
        "device-bitcode": stranded["device-bitcode"] if compiles else [],
    }
    return {kind: files for kind, files in surely.items() if files}


@rule("missing-bare-link", "warning", "contents")
def missing_bare_link(contents: Contents) -> Problems:
    """A ROCm library's unversioned name does not resolve with runtime alone.

    TensorFlow, JAX, Blender and ROCm itself open `libfoo.so`, and report no GPU when they cannot.
    """
    public = set[str]().union(*contents.public.values())
    stems = {library_stem(name) for name in public if rocm_library(name)}
    hint = "put the link beside its library, in runtime"
    for stem in sorted(stems & _runtime_stems(contents)):
        name = f"{stem}.so"
        route = contents.loader.find(name)
        if not route:
            yield Problem(name, f"{name} is missing", hint)
        elif any(path in contents.devel for path in steps_on(route)):
            yield Problem(name, f"{name} is only in devel", hint)
