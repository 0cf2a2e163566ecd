"""Which library works on which GPU, and by what means."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from rocmpack.gpu import support
from rocmpack.gpu.cards import cards_of
from rocmpack.gpu.files import listed
from rocmpack.gpu.kernels import Kernels, kernels_in, shared_objects
from rocmpack.gpu.support import built_for, by_library, fit_of
from rocmpack.gpu.targets import Fit, in_order, override_version, shipped_gpus, targets
from rocmpack.messages import printable, some
from rocmpack.tree.paths import shown
from rocmpack.tree.tree import Tree

_WIDTH = 100
_OVERALL = "overall"
_MEANINGS: dict[Fit, str] = {
    "generic": "code for a whole generation of GPUs, which may be slower",
    "spirv": "portable code, which HIP compiles when it is first used",
}


class GpuTable(Struct, frozen=True):
    gpus: tuple[str, ...]
    libraries: dict[str, dict[str, Fit]]  # by library, then by GPU
    overall: dict[str, Fit]  # of the libraries that are not `selective`, together
    selective: list[str]  # AMD builds these for fewer GPUs
    overrides: dict[str, str]  # the HSA_OVERRIDE_GFX_VERSION for each GPU that needs one
    cards: dict[str, tuple[str, ...]]
    without_database: list[str]  # the GPUs on which MIOpen tunes at first use
    unchecked: list[str]  # the libraries with GPU code in an unknown form


def gpu_table(tree: Tree, asked: Sequence[str] = ()) -> GpuTable:
    """For the GPUs that are asked for, or else for all that any library works on."""
    found = kernels_in(tree)
    needed = by_library(found)
    gpus = in_order(asked or _worth_showing(found, needed.values()))
    essential = support.essential(found)
    libraries = {library: _fits(needed[library], gpus) for library in sorted(needed)}
    overridden: set[str] = set()
    for fits in libraries.values():
        overridden.update(gpu for gpu in gpus if fits[gpu] == "override")
    databases = [kernels for kernels in found if kernels.store == "database"]
    unknown = (entry for entry in shared_objects(tree) if entry.elf and entry.elf.unknown_bundles)
    return GpuTable(
        gpus=gpus,
        libraries=libraries,
        overall=_fits(essential, gpus) if essential else {},
        selective=sorted(needed.keys() - {kernels.library for kernels in essential}),
        overrides={gpu: override_version(gpu) for gpu in in_order(overridden)},
        cards={gpu: cards_of(gpu) for gpu in gpus},
        without_database=[gpu for gpu in gpus if not _all_run_on(databases, gpu)],
        unchecked=sorted(entry.path for entry in unknown),
    )


def _worth_showing(found: Sequence[Kernels], libraries: Collection[list[Kernels]]) -> set[str]:
    needed = [kernels for kernels in found if kernels.store != "database"]
    gpus = set(built_for(needed))
    for gpu in {*shipped_gpus(), *targets().overrides}:
        if any(fit_of(library, gpu) != "none" for library in libraries):
            gpus.add(gpu)
    return gpus


def _all_run_on(needed: Sequence[Kernels], gpu: str) -> bool:
    return all(kernels.run_on(gpu) for kernels in needed)


def _fits(needed: Sequence[Kernels], gpus: Sequence[str]) -> dict[str, Fit]:
    return {gpu: fit_of(needed, gpu) for gpu in gpus}


def as_lines(table: GpuTable) -> Iterator[str]:
    if not table.libraries:
        yield "No library here comes with kernels. HIP and OpenCL compile theirs at run time."
    elif not table.gpus:
        yield f"There are no kernels for any GPU in {printable(', '.join(table.libraries))}."
    else:
        yield from _grid(table)
        yield from _notes(table)
    if table.unchecked:
        yield f"Not checked: GPU code in an unknown form, in {some(map(shown, table.unchecked))}."


def _grid(table: GpuTable) -> Iterator[str]:
    """The GPUs are columns, in as many blocks as the width takes."""
    rows = {"": {gpu: gpu for gpu in table.gpus}}
    for library, fits in table.libraries.items():
        mark = " *" if library in table.selective else ""
        rows[printable(library) + mark] = dict(fits)
    rows[_OVERALL] = dict(table.overall)

    label_width = max(map(len, rows)) + 2
    cell_width = max(map(len, ["override", *table.gpus])) + 1
    per_block = max((_WIDTH - label_width) // cell_width, 1)
    for start in range(0, len(table.gpus), per_block):
        block = table.gpus[start : start + per_block]
        for label, cells in rows.items():
            line = "".join(cells[gpu].ljust(cell_width) for gpu in block)
            yield (label.ljust(label_width) + line).rstrip()
        yield ""


def _notes(table: GpuTable) -> Iterator[str]:
    if table.selective:
        yield "* AMD builds it for fewer GPUs, so it does not count overall"
    shown_fits = {fit for fits in table.libraries.values() for fit in fits.values()}
    for fit, meaning in _MEANINGS.items():
        if fit in shown_fits:
            yield f"{fit}: {meaning}"
    by_version = defaultdict(list)
    for gpu, version in table.overrides.items():
        by_version[version].append(gpu)
    for version, gpus in by_version.items():
        yield f"override: HSA_OVERRIDE_GFX_VERSION={version} on {listed(gpus)}"
    if table.without_database:
        yield f"MIOpen tunes at first use, having no database, on {some(table.without_database)}"
    gpu, *others = table.gpus
    if table.cards[gpu] and not others:
        yield f"{gpu} is {', '.join(table.cards[gpu])}"
