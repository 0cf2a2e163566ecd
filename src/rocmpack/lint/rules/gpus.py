"""Content rules: does each library have kernels for the GPUs that it is meant for?"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from rocmpack.gpu.files import kernel_files, listed
from rocmpack.gpu.kernels import Kernels, kernels_name
from rocmpack.gpu.kpack import Kpacks
from rocmpack.gpu.support import built_for, common_gpus
from rocmpack.gpu.targets import (
    gpus_in_name,
    narrowed,
    override_hint,
    shipped_gpus,
    without_features,
)
from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import some
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import basename, parent, shown

_NAMES_SHOWN = 8


@rule("missing-bitcode", "error", "contents")
def missing_bitcode(contents: Contents) -> Problems:
    """The device bitcode is there, but not at `amdgcn/bitcode`.

    Compilers and frameworks look for it there.
    """
    if not contents.prefixes or contents.tree.resolve(f"{contents.prefix}/amdgcn/bitcode"):
        return
    bitcode = [path for path in contents.tree.entries if "/amdgcn/bitcode/" in path]
    homes = sorted(set(map(parent, bitcode)))
    if homes:
        message = f"amdgcn/bitcode does not resolve; the bitcode is in {paths(homes)}"
        yield Problem("amdgcn/bitcode", message, "link it there")


@rule("missing-kpack", "error", "contents")
def missing_kpack(contents: Contents) -> Problems:
    """A library keeps its kernels in kpack archives, and no archive has them.

    It loads, and its first kernel fails on every GPU. HIP looks for the archives relative to the
    library, usually in the hidden directory `.kpack`, which copying with `*` leaves behind.
    """
    stranded = {kernels.name for kernels in _judged(contents) if _lacks_kpack(kernels, contents)}
    kpacks = Kpacks(contents.tree)
    by_archive = defaultdict(list)
    for entry, elf in contents.binaries:
        if elf.kpack_paths and kernels_name(entry) in stranded and not kpacks.targets(entry):
            first = posixpath.join(parent(entry.path), elf.kpack_paths[0])
            by_archive[posixpath.normpath(first)].append(entry)

    for archive, libraries in by_archive.items():
        cause, hint = _kpack_fault(kpacks, libraries)
        names = some([shown(library.path) for library in libraries], _NAMES_SHOWN)
        message = f"the kernels of {names} should be in {shown(archive)}\n{cause}"
        yield Problem(basename(archive).partition("_@")[0], message, hint)


def _kpack_fault(kpacks: Kpacks, libraries: Sequence[Entry]) -> tuple[str, str]:
    archives = [route.entry for route in kpacks.routes(libraries[0]) if route.entry]
    if not archives:
        return "There is no such archive", "add the archives for your GPUs, or their package"
    if damaged := [archive.path for archive in archives if not archive.kpack]:
        return f"The table of {paths(damaged)} cannot be read", "get the archives again"
    found = paths(archive.path for archive in archives)
    return f"They are not in {found}", "take the libraries and the archives from one build"


def _lacks_kpack(kernels: Kernels, contents: Contents) -> bool:
    if kernels.store != "kpack" or kernels.targets:
        return False
    # AMD may have built none of these for the GPUs that the recipe is for.
    return not (contents.recipe.slim.gfx and kernels.library in kernel_files().selective)


@rule("uneven-gpu-support", "warning", "contents")
def uneven_gpu_support(contents: Contents) -> Problems:
    """One library has kernels for a GPU and another has none, or there is no bitcode for it.

    Applications that use both fail on that GPU. AMD builds some libraries for fewer GPUs; waive
    those once you know. A library that has no kernels at all is named too.
    """
    workload = contents.workload
    if workload and (workload.gpus or workload.has_applications):
        return  # other GPUs do not matter there, and no-kernel-data judges that one
    judged = [kernels for kernels in _judged(contents) if kernels.store != "database"]
    built = built_for(judged)
    wanted = narrowed(contents.recipe.slim.gfx, built) or built
    hint = "if your users have none of these GPUs, waive this, or name theirs under [slim]"
    if workload:
        hint = "check for your own GPU with --gfx"
    for kernels in judged:
        if _lacks_kpack(kernels, contents) or (workload and not kernels.targets):
            continue  # that is an error
        lacking = [gpu for gpu in wanted if not kernels.run_on(gpu)]
        if not kernels.targets and (kernels.store == "data" or not lacking):
            yield _without_kernels(kernels)
        elif lacking:
            message = f"{kernels.name} has nothing for {listed(lacking)}"
            yield Problem(kernels.name, message, hint)


@rule("no-kernel-data", "error", "contents")
def no_kernel_data(contents: Contents) -> Problems:
    """A library or an application has no kernels for the GPU, or there is no bitcode for it.

    Its first kernel aborts the program. Only `doctor` knows of a GPU to check for. Without one, it
    names the libraries that have kernels for none.
    """
    if not contents.workload:
        return
    needed = [kernels for kernels in _judged(contents) if kernels.store != "database"]
    if contents.workload.gpus:
        yield from _unserved(contents.workload.gpus, needed)
        return
    for kernels in needed:
        if not kernels.targets and kernels.store != "kpack":
            yield _without_kernels(kernels)


@rule("no-miopen-database", "warning", "contents")
def no_miopen_database(contents: Contents) -> Problems:
    """MIOpen has no database for the GPU. It works, but tunes and compiles kernels at first use."""
    if contents.workload:
        databases = [kernels for kernels in _judged(contents) if kernels.store == "database"]
        yield from _unserved(contents.workload.gpus, databases)


def _unserved(gpus: Collection[str], needed: Sequence[Kernels]) -> Problems:
    for gpu in narrowed(gpus, {*shipped_gpus(), *built_for(needed)}):
        if lacking := [kernels for kernels in needed if not kernels.run_on(gpu)]:
            by_library = {kernels.library: kernels.name for kernels in lacking}
            names = some(by_library.values(), _NAMES_SHOWN)
            what = "is no database" if lacking[0].store == "database" else "are no kernels"
            message = f"there {what} for {gpu} in {names}"
            yield Problem(without_features(gpu), message, _way_out(gpu, lacking, needed))


def _way_out(gpu: str, lacking: Sequence[Kernels], needed: Sequence[Kernels]) -> str:
    if all(kernels.run_on(f"{gpu}:xnack+") for kernels in lacking):
        return "their code needs xnack: set HSA_XNACK=1"
    # An override holds for the whole process, so every library must have the relative's code.
    of_libraries = [kernels for kernels in needed if kernels.store != "bitcode"]
    if hint := override_hint(gpu, common_gpus([*of_libraries, *lacking])):
        return hint
    others = listed(common_gpus(lacking))
    if all(kernels.store == "bundles" for kernels in lacking):
        return f"use a build that has code for {gpu}; this one runs on {others or 'no GPU'}"
    hint = f"install its data, or the package for {gpu}"
    return f"{hint}; there is some for {others}" if others else hint


def _without_kernels(kernels: Kernels) -> Problem:
    if kernels.store == "data":
        directory = f"{kernels.library.removeprefix('lib')}/library"
        hint = f"it looks beside itself for {directory}, with a TensileLibrary index for each GPU"
        return Problem(kernels.name, f"{kernels.name} has no kernel data", hint)
    hint = "use a build that has code for your GPUs, or leave the library out"
    return Problem(kernels.name, f"{kernels.name} has no GPU code left", hint)


def _judged(contents: Contents) -> list[Kernels]:
    """The kernels whose lack would be a fault."""
    workload = contents.workload
    found = list(workload.kernels if workload else contents.kernels)
    if not (workload and workload.has_applications):
        found = [kernels for kernels in found if kernels.library not in kernel_files().specialised]
    if _absent_gpu_packages(contents):
        found = [kernels for kernels in found if kernels.targets or kernels.store == "bundles"]
    return found


def _absent_gpu_packages(contents: Contents) -> list[str]:
    """What a runtime package that is linted alone leaves its kernels to."""
    given = {package.name for package in contents.packages}
    suggested = {name for package in contents.packages for name in package.suggests}
    return sorted(name for name in suggested - given if gpus_in_name(name))


@blind_spot("contents")
def unjudged_kernels(contents: Contents) -> Iterator[str]:
    if absent := _absent_gpu_packages(contents):
        yield f"the kernels in {some(absent)}, which were not given"
    if unknown := [entry.path for entry, elf in contents.binaries if elf.unknown_bundles]:
        yield f"some GPU code in {paths(unknown)}, which is in an unknown form"
    is_old_lock = any(elf.is_partly_known for _, elf in contents.binaries)
    if is_old_lock and any(kernels.store == "kpack" for kernels in contents.kernels):
        yield "which kpack archives each library needs; rocmpack bump adds that to the lock"

    workload = contents.workload
    if workload and not workload.has_applications:
        libraries = {kernels.library for kernels in workload.kernels}
        if passed := sorted(libraries.intersection(kernel_files().specialised)):
            yield f"{some(passed)}, which AMD builds for few GPUs; rocmpack gpus shows which"
