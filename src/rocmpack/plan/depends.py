"""What each package needs from the distro, as sonames and interpreters. Names come in at render."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

from msgspec import Struct

from rocmpack.lock.pins import Pin
from rocmpack.plan.draft import Draft
from rocmpack.plan.host import ICD
from rocmpack.plan.uses import Use
from rocmpack.system import outside
from rocmpack.system.building import is_searched
from rocmpack.system.distros import (
    Provider,
    building_providers,
    for_building,
    is_provided,
    system_interpreter,
)
from rocmpack.system.outside import DistroPackage
from rocmpack.system.release import version_order
from rocmpack.system.rocm import AMD_GPU_IDS, tool_at
from rocmpack.tree.entry import UNSURE, Entry
from rocmpack.tree.paths import PREFIX, basename

UNRESOLVED_SONAME = "unresolved-soname"

# A file that is of no use without a library of the distro's.
_IMPLIED = {ICD: "libOpenCL.so.1", AMD_GPU_IDS: "libdrm_amdgpu.so.1"}

_Wanted = set[DistroPackage]
_Reasons = dict[Provider, str]  # why one would want each; empty if it is required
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
    return {name: _needs(draft, name, code[name], asked[name], to_build[name]) for name in archives}


def _to_build(draft: Draft) -> dict[str, _Reasons]:
    """What each package's compiler and headers take from the distro."""
    providers: dict[str, _Reasons] = defaultdict(dict)
    for path, provider, reason in _for_headers(draft):
        package = draft.placements[path].package
        providers[package][provider] = reason
    for path, provider, reason in _for_compilers(draft):
        package = draft.placements[path].package
        providers[package].setdefault(provider, reason)
        if draft.devel_package:  # runtime's users may never compile, and devel's do
            providers[draft.devel_package][provider] = ""
    return providers


def _for_compilers(draft: Draft) -> Iterator[tuple[str, Provider, str]]:
    for entry in draft.active():
        if tool_at(entry.path, PREFIX):
            yield entry.path, building_providers()["c++"], _FOR_THE_COMPILER
            if "perl" in entry.interpreter:
                yield entry.path, building_providers()["perl"], "to run the scripts written in it"


def _for_headers(draft: Draft) -> Iterator[tuple[str, Provider, str]]:
    for file in draft.uses.build_files:
        # Few name anything of the distro's, and the others are spared the search.
        names = file.mentions.includes + file.mentions.finds if file.mentions else ()
        if not any(map(_provider_of, names)) or not is_searched(file.path, PREFIX):
            continue
        for use in draft.uses.of(file, "includes", "finds"):
            provider = _provider_of(use.name)
            if provider and not use.paths:
                yield file.path, provider, "to build against its headers"


@cache
def _provider_of(name: str) -> Provider | None:
    provider = for_building(name.removeprefix(UNSURE))
    return provider if provider and provider.arch else None


def _needs(
    draft: Draft, package: str, code: list[Entry], asked: _Wanted, to_build: _Reasons
) -> Dependencies:
    sonames = set(_implied(draft, package))
    wanted = set(asked)
    for provider, reason in to_build.items():
        wanted.add(DistroPackage(provider.arch, provider.fedora, reason))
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
        to_build=tuple(to_build),
    )


def _unmet(draft: Draft, code: list[Entry]) -> Iterator[Use]:
    for entry in code:
        for use in draft.uses.of(entry, "linked", "opened"):
            if not use.paths:
                yield use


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
    by_family = {}
    for need in sorted(needs, key=version_order):
        family, _, _ = need.rpartition("_")
        by_family[family] = need
    for need in sorted(by_family.values()):
        soname, _, version = need.rpartition(":")
        if soname in sonames:
            yield soname, version


def _required_by(pin: Pin) -> list[DistroPackage]:
    """Lint reports the names that are not known."""
    packages = [outside.for_requirement(name) for name in pin.requires]
    packages += [outside.for_requirement(name, is_weak=True) for name in pin.recommends]
    return [package for package in packages if package and (package.arch or package.fedora)]
