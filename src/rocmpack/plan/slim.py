"""`[slim]` and `[keep]`: only what the chosen GPUs and the application use."""

from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse

from msgspec import structs

from rocmpack.gpu.files import data_targets, listed, tool_targets
from rocmpack.gpu.kernels import kernels_in, tree_of
from rocmpack.gpu.support import available_gpus
from rocmpack.gpu.targets import SPIRV, narrowed, override_hint, targets_to_keep, without_features
from rocmpack.messages import RocmpackError
from rocmpack.plan.draft import Draft, component_of
from rocmpack.plan.uses import Uses
from rocmpack.recipe.schema import Keep, Recipe, Wanted
from rocmpack.system.release import Release
from rocmpack.tree.entry import Entry, is_licence_text
from rocmpack.tree.tree import Tree

OTHER_GPU = "other-gpu"
NOT_KEPT = "not-kept"


def check_targets(
    gfx: Collection[str], entries: Iterable[Entry], release: Release, where: str
) -> None:
    refuse_absent_gpus(gfx, tree_of(entries), f"{where}: release {release}")


def refuse_absent_gpus(gfx: Collection[str], tree: Tree, subject: str) -> None:
    """Refuse a GPU that no library of the tree has kernels for."""
    available = available_gpus(kernels_in(tree))
    binaries = (entry.elf for entry in tree.entries.values() if entry.elf)
    if any(elf.is_partly_known for elf in binaries):
        # It was pinned when any file counted, with or without an index. Lint warns of it.
        for path in tree.entries:
            available.update(data_targets(path))
    if not available:
        message = f"{subject} has no kernels for any particular GPU"
        raise RocmpackError(message, "there is nothing to slim, so name no GPU for it")
    for gpu in narrowed(gfx, available):
        if gpu not in available:
            hint = override_hint(gpu, available) or "choose one of those"
            message = f"{subject} has nothing for {gpu}\nIt has {listed(available)}"
            raise RocmpackError(message, hint)


def is_for_others(users: Collection[str], gfx: Collection[str]) -> bool:
    """`users` are the GPUs that alone have a use for a file."""
    return bool(users) and set(users).isdisjoint(gfx)


def drop_other_gpus(draft: Draft) -> None:
    gfx = draft.recipe.slim.gfx
    check_targets(gfx, draft.entries.values(), draft.release, draft.recipe.path)
    unused = []
    for path, placement in draft.placements.items():
        users = placement.gpus or tool_targets(path)
        if placement.entry.kind != "dir" and is_for_others(users, gfx):
            unused.append(path)
    draft.drop(filterfalse(draft.recipe_rule, unused), OTHER_GPU)


def pruned_entry(entry: Entry, gfx: Collection[str]) -> Entry | None:
    """A library's facts once other GPUs' code is cut out. None if it is not to be pruned."""
    elf = entry.elf
    if elf is None or not elf.gpu_code or elf.program or is_left_whole(entry):
        return None
    wanted = targets_to_keep(gfx)
    kept = {target: size for target, size in elf.gpu_code if target in wanted}
    removed = {target: size for target, size in elf.gpu_code if target not in wanted}
    if not removed:
        return None
    has_machine_code = any(target != SPIRV for target in kept)
    stubs = {*removed, *elf.gpu_stubs} if has_machine_code else ()
    pruned = structs.replace(
        elf,
        gpu_code=tuple(kept.items()),
        gpu_variants=tuple(name for name in elf.gpu_variants if without_features(name) in wanted),
        gpu_stubs=tuple(sorted(stubs)),
        had_gpu_code=not kept,
    )
    # The lock's sizes are rounded, so the parts can exceed the whole.
    size = entry.size - sum(removed.values())
    size = max(size, sum(kept.values()))
    return structs.replace(entry, size=size, elf=pruned)


def is_left_whole(entry: Entry) -> bool:
    """Whether a library's GPU code is in a form that the pruner does not know."""
    elf = entry.elf
    return elf is not None and not elf.program and (elf.unknown_bundles or elf.unprunable)


def drops_the_rest(recipe: Recipe) -> bool:
    return recipe.keep is not None and recipe.keep.rest == "drop"


def keep_only(draft: Draft, wanted: Wanted, directories: Sequence[str]) -> None:
    """Drop, or leave to devel, all but what is wanted and what that needs."""
    kept = _kept(draft, wanted, directories)
    files = [path for path, entry in draft.entries.items() if entry.kind != "dir"]
    rest = [path for path in files if path not in kept]
    if isinstance(wanted, Keep) and wanted.rest == "devel":
        for path in rest:
            if draft.placements[path].role == "runtime":
                draft.decide(path, "devel", NOT_KEPT)
    else:
        draft.drop(rest, NOT_KEPT)


def needed_for(uses: Uses, wanted: Wanted, also: Iterable[str]) -> set[str]:
    """What is wanted, these other paths, and all that they need."""
    paths = [*also, *uses.libraries(wanted.libraries)]
    for pattern in (*wanted.paths, ".info/version"):
        paths += uses.matching(pattern)
    return uses.closure(paths)


def _kept(draft: Draft, wanted: Wanted, directories: Sequence[str]) -> set[str]:
    placements = draft.placements
    by_recipe = [path for path, placement in placements.items() if placement.is_by_recipe]
    kept = needed_for(draft.graph(directories), wanted, by_recipe)

    components = {component_of(placements[path].archive) for path in kept}
    for path in filter(is_licence_text, placements):
        if component_of(placements[path].archive) in components:
            kept.add(path)
    return kept
