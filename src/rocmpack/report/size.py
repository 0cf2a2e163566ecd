"""Where the bytes are. Sizes come from the lock, so each file's is good to two digits."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.gpu.files import data_owner, data_targets
from rocmpack.gpu.kernels import kernels_in
from rocmpack.gpu.support import working_gpus
from rocmpack.messages import human_size, printable
from rocmpack.plan.draft import Placement, component_of
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.plan.slim import check_targets
from rocmpack.recipe.schema import Slim
from rocmpack.system.rocm import libraries
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import PREFIX, basename

SHARED = "shared"
_NAME_WIDTH = 22
_BAR_WIDTH = 32
_MOST_COMPONENTS = 15
# Directories that all components share. The first name beneath them is the component's.
_SHARED = re.compile(rf"{PREFIX}/(?:(?:lib|libexec|include|share|doc|cmake|pkgconfig|\.kpack)/)*")
_ENDING = re.compile(r"(?<=.)(?:_lib)?(?:_gfx|\.).*")


class Saving(Struct, frozen=True):
    gfx: tuple[str, ...]
    data: int
    libraries: int  # more, with prune_libraries


class Sizes(Struct, frozen=True):
    total: int
    components: dict[str, int]
    roles: dict[str, int]
    targets: dict[str, int]
    saving: Saving | None
    packages: dict[str, int]
    download: int
    downloads: dict[str, int]  # for a user of each GPU


def sizes_of(plan: Plan, gfx: tuple[str, ...]) -> Sizes:
    components: Counter[str] = Counter()
    packages: Counter[str] = Counter()
    roles: Counter[str] = Counter()
    targets: Counter[str] = Counter()
    for placement in plan.placements.values():
        size = placement.entry.size
        if not size:
            continue
        components[_component(plan, placement)] += size
        packages[placement.package] += size
        roles[placement.role] += size
        targets.update(_bytes_by_target(placement.entry))
    targets[SHARED] = roles.total() - targets.total()
    gpus = working_gpus(kernels_in(plan.tree))
    return Sizes(
        total=roles.total(),
        components=_largest_first(components),
        roles=_largest_first(roles),
        targets=_largest_first(targets),
        saving=_saving(plan, gfx) if gfx else None,
        packages={name: packages[name] for name in plan.packages},
        download=sum(pin.size for pin in plan.sources),
        downloads={gpu: plan.download_for(gpu) for gpu in gpus},
    )


def _component(plan: Plan, placement: Placement) -> str:
    if not placement.archive:
        return "generated"
    source = plan.lock.pins.source_of(placement.archive)
    if not source.is_bare_tree:
        return component_of(placement.archive)
    if placement.copy_of:
        return "licence texts"
    return _component_at(placement.entry)


def _bytes_by_target(entry: Entry) -> dict[str, int]:
    if entry.elf is None or not entry.elf.gpu_code:
        served = data_targets(entry.path)
        if len(served) != 1:
            return {}
        return dict.fromkeys(served, entry.size)
    code_size = sum(size for _, size in entry.elf.gpu_code)
    # Rounding can make the parts exceed the whole.
    share = entry.size / code_size if code_size > entry.size else 1
    return {target: int(size * share) for target, size in entry.elf.gpu_code}


def _largest_first(sizes: Counter[str]) -> dict[str, int]:
    return {name: size for name, size in sizes.most_common() if size > 0}


def _saving(plan: Plan, gfx: tuple[str, ...]) -> Saving:
    upstream = (placement.entry for placement in plan.unpacked.placements.values())
    check_targets(gfx, upstream, plan.release, "--gfx")
    slimmed = _total(plan, Slim(gfx=gfx))
    pruned = _total(plan, Slim(gfx=gfx, prune_libraries=True))
    return Saving(gfx, _total(plan) - slimmed, slimmed - pruned)


def _total(plan: Plan, slim: Slim | None = None) -> int:
    if slim:
        plan = make_plan(structs.replace(plan.recipe, slim=slim), plan.lock)
    return sum(entry.size for entry in plan.tree.entries.values())


def chart(sizes: Sizes, block: str) -> Iterator[str]:
    yield f"Installed size: {human_size(sizes.total)}"
    weighty = [size for size in sizes.targets.values() if size * 1000 >= sizes.total]
    tables = {
        "package": {name: size for name, size in sizes.packages.items() if size},
        "component": _shortened(sizes.components, _MOST_COMPONENTS),
        "role": sizes.roles,
        "GPU target": _shortened(sizes.targets, len(weighty)),
    }
    for title, table in tables.items():
        yield f"\nBy {title}"
        yield from _rows(table, sizes.total, block)
    whole = human_size(sizes.download)
    if any(share < sizes.download for share in sizes.downloads.values()):
        yield f"\nDownload: {whole} in all, and for a user of each GPU"
        yield from _rows(sizes.downloads, sizes.download, block)
    else:
        yield f"\nDownload: {whole}, for a user of any GPU"
    if saving := sizes.saving:
        gfx = ", ".join(saving.gfx)
        yield f"\nKeeping only {gfx} would save {human_size(saving.data)} of data files,"
        yield f"and {human_size(saving.libraries)} more with prune_libraries."


def _shortened(table: dict[str, int], most: int) -> dict[str, int]:
    """The largest rows, and one for the rest."""
    rows = list(table.items())
    rest = [size for _, size in rows[most:]]
    if len(rest) < 2:
        return table
    return dict(rows[:most]) | {f"{len(rest)} others": sum(rest)}


def _rows(table: dict[str, int], total: int, block: str) -> Iterator[str]:
    largest = max([1, *table.values()])
    width = max([_NAME_WIDTH, *map(len, table)])
    for name, size in table.items():
        bar = block * round(_BAR_WIDTH * size / largest)
        share = size / (total or 1)
        label = printable(name).ljust(width)
        amount = human_size(size)
        yield f"  {label} {amount:>7} {share:>4.0%}  {bar}".rstrip()


def _component_at(entry: Entry) -> str:
    """A file's component as its path suggests, for a tarball, which does not say."""
    stem = data_owner(entry.path) or library_stem(basename(entry.path))
    if library := libraries().libraries.get(stem):
        return library.rpm
    shared = _SHARED.match(entry.path)
    start = shared.end() if shared else 1
    name, _, _ = entry.path[start:].partition("/")
    return _ENDING.sub("", name).removeprefix("lib") or name
