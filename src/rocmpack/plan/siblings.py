"""Which other packages of the plan each one needs.

Whatever set a package manager accepts must work, so all that is needed is required.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from msgspec import structs

from rocmpack.plan.draft import Draft
from rocmpack.plan.packages import Cause, Package, PackageKind
from rocmpack.plan.uses import TO_BUILD, TO_LOAD, TO_READ
from rocmpack.tree.entry import is_library, library_stem, soname_of
from rocmpack.tree.paths import parent

_HIP = ("libamdhip64", "libhiprtc")
_TO_COMPILE_KERNELS = ("kernel-toolchain", "device-bitcode")

# Each path with one that it uses, and whether it cannot do without.
_Ties = Iterator[tuple[str, str, bool]]


def with_siblings(draft: Draft, packages: Mapping[str, Package]) -> dict[str, Package]:
    """Each package with those that it requires, an example of why, and those that it suggests."""
    draft.devel_package = min(_names_of(packages, "devel"), default="")
    causes: dict[str, dict[str, Cause]] = defaultdict(dict)
    wanted = defaultdict(set)
    for user, used, is_needed in _ties(draft, packages):
        owner = packages[draft.placements[user].package]
        sibling = packages[draft.placements[used].package]
        # Runtime must work without devel, and lint tells if it cannot.
        if sibling is owner or (owner.kind, sibling.kind) == ("runtime", "devel"):
            continue
        wanted[owner.name].add(sibling.name)
        if is_needed:
            causes[owner.name].setdefault(sibling.name, Cause(user, used))

    for name, holder, cause in _build_ties(draft, packages):
        causes[name].setdefault(holder, cause)

    completed = {}
    for name, package in packages.items():
        required = set(causes[name])
        if _adds_to_runtime(draft, package):
            required.add(draft.recipe.name)
        suggested = set(packages) if package.kind == "runtime" else wanted[name]
        suggested -= {name, *required}
        completed[name] = structs.replace(
            package,
            requires=tuple(sibling for sibling in packages if sibling in required),
            causes=causes[name],
            suggests=tuple(sibling for sibling in packages if sibling in suggested),
        )
    return completed


def _adds_to_runtime(draft: Draft, package: Package) -> bool:
    """An add-on from a named source is for this ROCm, even if it links none of it."""
    sources = map(draft.lock.pins.source_of, package.archives)
    is_add_on = package.kind == "other" and all(source.name for source in sources)
    return package.kind in ("devel", "gpu") or (is_add_on and bool(package.archives))


def _ties(draft: Draft, packages: Mapping[str, Package]) -> _Ties:
    kinds = {package.kind for package in packages.values()}
    if kinds <= {"runtime", "devel"}:
        return
    for use in draft.uses.all(*TO_LOAD, "opened"):
        is_needed = use.kind != "opened"
        for path in use.paths:
            yield use.user, path, is_needed
    for library in filter(is_library, draft.binaries()):
        directory = parent(library.path)
        soname_link = f"{directory}/{soname_of(library)}"
        if soname_link in draft.entries:  # or ldconfig makes it, in the way of its owner
            yield library.path, soname_link, True
    if "other" not in kinds:
        return
    optional = _names_of(packages, "gpu", "devel")
    for user, path, is_sure in chain(_read(draft), _to_compile_kernels(draft)):
        holder = draft.placements[path].package
        yield user, path, is_sure and holder not in optional


def _names_of(packages: Mapping[str, Package], *kinds: PackageKind) -> set[str]:
    return {package.name for package in packages.values() if package.kind in kinds}


def _read(draft: Draft) -> _Ties:
    for use in draft.uses.all(*TO_READ):
        for path in use.paths:
            yield use.user, path, use.is_sure


def _to_compile_kernels(draft: Draft) -> _Ties:
    """Applications that use HIP run the linker on the bitcode, and require only HIP's package."""
    for binary in draft.binaries():
        if library_stem(soname_of(binary)) not in _HIP:
            continue
        for path, placement in draft.placements.items():
            if placement.rule in _TO_COMPILE_KERNELS or path.endswith("/ld.lld"):
                yield binary.path, path, True


def _build_ties(draft: Draft, packages: Mapping[str, Package]) -> Iterator[tuple[str, str, Cause]]:
    """The package that brings what each CMake file, .pc file and header names."""
    claimed = _names_of(packages, "gpu", "other")
    for use in draft.uses.all(*TO_BUILD) if claimed else ():
        user = draft.placements[use.user].package
        if user not in claimed:  # whoever builds has devel, so runtime need not carry this
            user = draft.devel_package or user
        for path in use.paths:
            holder = packages[draft.placements[path].package]
            is_needed = holder.kind == "other" or (holder.kind == "gpu" and use.is_sure)
            if is_needed and holder.name != user:
                yield user, holder.name, Cause(use.user, path)
