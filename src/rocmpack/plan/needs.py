"""Everything that one package needs from the distro, from its own binaries and archives."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse

from msgspec import structs

from rocmpack.lock.pins import Pin
from rocmpack.plan.depends import UNRESOLVED_SONAME, Dependencies, needs_of
from rocmpack.plan.draft import Draft
from rocmpack.plan.host import AMD_GPU_IDS, ICD
from rocmpack.plan.loader import is_provided
from rocmpack.plan.packages import Package
from rocmpack.plan.uses import Reach
from rocmpack.system import outside
from rocmpack.system.outside import DistroPackage
from rocmpack.tree.entry import Entry

# A file that is of no use without a library of the distro's.
_IMPLIED = {ICD: "libOpenCL.so.1", AMD_GPU_IDS: "libdrm_amdgpu.so.1"}


def needs_by_package(
    reach: Reach, packages: Mapping[str, Package], sources: Sequence[Pin], replaced: Collection[str]
) -> dict[str, Dependencies]:
    """`replaced` has the sonames of the bundled libraries that gave way to the distro's."""
    draft = reach.draft
    runnable: dict[str, list[Entry]] = defaultdict(list)
    for entry in draft.active():
        if entry.kind == "file":
            runnable[draft.placements[entry.path].package].append(entry)

    implied: dict[str, set[str]] = defaultdict(set)
    implied[draft.recipe.name] = set(filterfalse(outside.is_bundled_for_tests, replaced))
    for path, soname in _IMPLIED.items():
        if path in draft.placements:
            implied[draft.placements[path].package].add(soname)

    asked = _asked_by_archives(draft, packages, sources)
    needs = {}
    for name in packages:
        linked = needs_of(runnable[name], reach.loader, implied[name])
        wanted = {*asked[name], *_opened_or_optional(reach, runnable[name])}
        needs[name] = structs.replace(
            linked,
            sonames=tuple(soname for soname in linked.sonames if not _is_waived(draft, soname)),
            required=tuple(sorted(package for package in wanted if not package.reason)),
            optional=tuple(sorted(package for package in wanted if package.reason)),
        )
    return needs


def _is_waived(draft: Draft, soname: str) -> bool:
    if is_provided(soname, draft.recipe.sonames):
        return False
    return draft.recipe.waives(draft.release, UNRESOLVED_SONAME, soname)


def _opened_or_optional(reach: Reach, entries: Iterable[Entry]) -> Iterator[DistroPackage]:
    for entry in entries:
        if entry.elf is None:
            continue
        for name in entry.elf.opens:
            if outside.for_opened(name) and not reach.loader.find(name, entry):
                yield from outside.for_opened(name)
        for name in entry.elf.needed:
            package = outside.for_optional_link(entry.path, name)
            if package and not reach.loader.find(name, entry):
                yield package


def _asked_by_archives(
    draft: Draft, packages: Mapping[str, Package], sources: Sequence[Pin]
) -> dict[str, set[DistroPackage]]:
    """What an archive requires goes with its binaries and scripts, or else with its other files."""
    with_code = defaultdict(set)
    for entry in draft.active():
        if entry.kind == "file":
            placement = draft.placements[entry.path]
            with_code[placement.archive].add(placement.package)
    asked: dict[str, set[DistroPackage]] = defaultdict(set)
    for pin in sources:
        with_files = {name for name, package in packages.items() if pin.name in package.archives}
        for name in with_code[pin.name] or with_files or {draft.recipe.name}:
            asked[name].update(_translated(pin))
    return asked


def _translated(pin: Pin) -> list[DistroPackage]:
    """Lint reports the names that are not known."""
    packages = [outside.for_requirement(name) for name in pin.requires]
    packages += [outside.for_requirement(name, is_weak=True) for name in pin.recommends]
    return [package for package in packages if package and (package.arch or package.fedora)]
