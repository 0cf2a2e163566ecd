"""Which GPUs work, library by library and overall, given the kernels that a tree has."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from rocmpack.gpu.files import kernel_files
from rocmpack.gpu.kernels import Kernels
from rocmpack.gpu.targets import (
    FITS,
    Fit,
    best_fit,
    gpus_of,
    in_order,
    is_generic,
    targets,
    without_features,
)


class Workload(Struct, frozen=True):
    """What an installation is examined for. A package has no workload."""

    gpus: tuple[str, ...]  # empty if none was named or found
    kernels: Sequence[Kernels]  # of the libraries that get loaded, and the applications' own
    has_applications: bool = False


def built_for(found: Iterable[Kernels]) -> tuple[str, ...]:
    """The GPUs that some library was built for by name. Bitcode covers all, and does not count."""
    named: set[str] = set()
    for kernels in found:
        for target in kernels.targets:
            if kernels.store != "bitcode" and not is_generic(target):
                named.update(gpus_of(target))
    return in_order(named)


def served_gpus(kernels: Kernels) -> set[str]:
    """The GPUs that run these kernels, without an override."""
    candidates = {*targets().known, *built_for([kernels])}
    return set(filter(kernels.run_on, candidates))


def common_gpus(needed: Collection[Kernels]) -> set[str]:
    """The GPUs that run all of these kernels."""
    return set.intersection(*map(served_gpus, needed)) if needed else set()


def available_gpus(found: Collection[Kernels]) -> set[str]:
    """The GPUs that any library has kernels for; without a library, those with bitcode."""
    of_libraries = [kernels for kernels in found if kernels.store != "bitcode" and kernels.targets]
    return set().union(*map(served_gpus, of_libraries or found))


def by_library(found: Iterable[Kernels]) -> dict[str, list[Kernels]]:
    """What each library needs in order to work. A database only makes it start sooner."""
    needed = defaultdict(list)
    for kernels in found:
        if kernels.is_code:
            needed[kernels.library].append(kernels)
    return dict(needed)


def fit_of(needed: Collection[Kernels], gpu: str) -> Fit:
    """How a GPU runs all of these kernels together: the worst of their fits."""
    fits: list[Fit] = [best_fit(kernels.targets_for(gpu), gpu) for kernels in needed]
    fit: Fit = max(fits, key=FITS.index)
    if fit == "override":  # an override holds for the whole process
        relative = targets().overrides[without_features(gpu)]
        return fit if all(kernels.run_on(relative) for kernels in needed) else "none"
    return fit


def gpus_by_library(found: Collection[Kernels]) -> dict[str, set[str]]:
    """The GPUs that each library works on, by its stem, wherever it keeps its kernels."""
    gpus = {kernels.library: served_gpus(kernels) for kernels in found if not kernels.is_code}
    for library, needed in by_library(found).items():
        gpus[library] = common_gpus(needed)
    return gpus


def essential(found: Collection[Kernels]) -> list[Kernels]:
    """The kernels that decide whether a GPU works: not those that AMD builds for only some."""
    needed = [kernels for kernels in found if kernels.is_code]
    usual = [kernels for kernels in needed if kernels.library not in kernel_files().selective]
    return usual or needed


def working_gpus(found: Collection[Kernels]) -> tuple[str, ...]:
    """The GPUs that all the essential libraries have kernels for."""
    return in_order(common_gpus(essential(found)))
