"""What each package needs from the distro, as sonames and interpreters. Names come in at render."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

from msgspec import Struct, structs

from rocmpack.lock.pins import Pin
from rocmpack.plan.draft import Draft
from rocmpack.plan.host import ICD
from rocmpack.plan.uses import Use
from rocmpack.system import outside
from rocmpack.system.building import is_searched
from rocmpack.system.distros import Provider, for_building, is_provided, system_interpreter
from rocmpack.system.outside import DistroPackage
from rocmpack.system.release import version_order
from rocmpack.system.rocm import AMD_GPU_IDS, tool_at
from rocmpack.tree.entry import UNSURE, Entry
from rocmpack.tree.paths import PREFIX, basename

UNRESOLVED_SONAME = "unresolved-soname"

# A file that is of no use without a library of the distro's.
_IMPLIED = {ICD: "libOpenCL.so.1", AMD_GPU_IDS: "libdrm_amdgpu.so.1"}

_Wanted = set[DistroPackage]
_FOR_THE_COMPILER = "C++ headers, for hipcc and for kernels compiled at run time"


class Dependencies(Struct, frozen=True):
    sonames: tuple[str, ...] = ()
    versions: tuple[tuple[str, str], ...] = ()  # soname, and the highest version of each family
    interpreters: tuple[Provider, ...] = ()
    required: tuple[DistroPackage, ...] = ()  # what no soname stands for
    optional: tuple[DistroPackage, ...] = ()
    to_build: tuple[Provider, ...] = ()  # for its compiler and headers; they are in the above too


def needs_by_package(
    draft: Draft, archives: Mapping[str, Collection[str]], sources: Sequence[Pin]
) -> dict[str, Dependencies]:
    """`archives` has those that each package's files come from."""
    code: dict[str, list[Entry]] = defaultdict(list)
    with_code = defaultdict(set)
    for entry in draft.active():
        if entry.kind == "file":
            placement = draft.placements[entry.path]
            code[placement.package].append(entry)
            with_code[placement.archive].add(placement.package)

    # What an archive requires goes with its binaries and scripts, or else with its other files.
    asked: dict[str, _Wanted] = defaultdict(set)
    for pin in sources:
        with_files = {name for name in archives if pin.name in archives[name]}
        for name in with_code[pin.name] or with_files or {draft.recipe.name}:
            asked[name].update(_required_by(pin))
    to_build = _to_build(draft)
    for name, providers in to_build.items():
        for provider, reason in providers.items():
            asked[name].add(DistroPackage(provider.arch, provider.fedora, reason))
    needs = {name: _needs(draft, name, code[name], asked[name]) for name in archives}
    return {name: structs.replace(needs[name], to_build=tuple(to_build[name])) for name in needs}


def _to_build(draft: Draft) -> dict[str, dict[Provider, str]]:
    """What each package's compiler and headers take from the distro, with why if optional."""
    asked = []
    compilers = [entry for entry in draft.active() if tool_at(entry.path, PREFIX)]
    for compiler in compilers:
        asked.append((compiler.path, "c++", _FOR_THE_COMPILER))
        if "perl" in compiler.interpreter:
            asked.append((compiler.path, "perl", "to run the scripts written in it"))
    of_compilers = [name for _, name, _ in asked]
    for file in draft.uses.build_files:
        if _may_need_distro(file) and is_searched(file.path, PREFIX):
            unmet = (use for use in draft.uses.of(file, "includes", "finds") if not use.paths)
            asked += [(file.path, use.name, "to build against its headers") for use in unmet]

    providers: dict[str, dict[Provider, str]] = defaultdict(dict)
    for path, name, reason in asked:
        provider = for_building(name)
        if provider and provider.arch:
            providers[draft.placements[path].package].setdefault(provider, reason)
    # Runtime's users may never compile. Devel's do.
    if devel := draft.devel_package:
        providers[devel] |= dict.fromkeys(filter(None, map(for_building, of_compilers)), "")
    return providers


def _may_need_distro(file: Entry) -> bool:
    names = (*file.mentions.includes, *file.mentions.finds) if file.mentions else ()
    return any(map(_is_of_a_package, names))


@cache
def _is_of_a_package(name: str) -> bool:
    provider = for_building(name.removeprefix(UNSURE))
    return bool(provider and provider.arch)


def _needs(draft: Draft, package: str, code: list[Entry], asked: _Wanted) -> Dependencies:
    sonames = set(_implied(draft, package))
    wanted = set(asked)
    for use in _unmet(draft, code):
        if use.kind == "opened":
            wanted.update(outside.for_opened(use.name))
        elif optional := outside.for_optional_link(use.user, use.name):
            wanted.add(optional)
        elif _is_distros(draft, use.name):
            sonames.add(use.name)
    versions = {version for entry in code if entry.elf for version in entry.elf.versions}
    started = {entry.interpreter for entry in code if not entry.elf}
    interpreters = set(filter(None, map(system_interpreter, started)))
    return Dependencies(
        sonames=tuple(sorted(sonames)),
        versions=tuple(_highest_versions(versions, sonames)),
        interpreters=tuple(sorted(interpreters, key=lambda provider: provider.arch)),
        required=tuple(sorted(need for need in wanted if not need.reason)),
        optional=tuple(sorted(need for need in wanted if need.reason)),
    )


def _unmet(draft: Draft, code: list[Entry]) -> Iterator[Use]:
    for entry in code:
        yield from (use for use in draft.uses.of(entry, "linked", "opened") if not use.paths)


def _implied(draft: Draft, package: str) -> Iterator[str]:
    for path, soname in _IMPLIED.items():
        if path in draft.placements and draft.placements[path].package == package:
            yield soname
    if package == draft.recipe.name:
        yield from (name for name in draft.replaced if not outside.is_bundled_for_tests(name))


def _is_distros(draft: Draft, soname: str) -> bool:
    """Whether to ask the distro for it. What only the packages have is an error finding instead."""
    if is_provided(soname, draft.recipe.sonames):
        return True
    is_held = soname in map(basename, draft.uses.library_names)
    return not is_held and not draft.recipe.waives(draft.release, UNRESOLVED_SONAME, soname)


def _highest_versions(needs: set[str], sonames: set[str]) -> Iterator[tuple[str, str]]:
    """Each of `needs` reads like `libc.so.6:GLIBC_2.34`."""
    by_family = {need.rpartition("_")[0]: need for need in sorted(needs, key=version_order)}
    for need in sorted(by_family.values()):
        soname, _, version = need.rpartition(":")
        if soname in sonames:
            yield soname, version


def _required_by(pin: Pin) -> list[DistroPackage]:
    """Lint reports the names that are not known."""
    packages = [outside.for_requirement(name) for name in pin.requires]
    packages += [outside.for_requirement(name, is_weak=True) for name in pin.recommends]
    return [package for package in packages if package and (package.arch or package.fedora)]
