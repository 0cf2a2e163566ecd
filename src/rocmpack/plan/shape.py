"""From what the archives unpack to the one tree that the packages divide, step by step."""

from rocmpack.lock.pins import Lock
from rocmpack.messages import RocmpackError
from rocmpack.plan import classify, host, links, prefix, slim
from rocmpack.plan.draft import Draft
from rocmpack.plan.edits import Edits, plan_edits
from rocmpack.plan.unpack import Unpacked
from rocmpack.recipe.schema import Recipe
from rocmpack.tree.tree import Tree


def shape(recipe: Recipe, lock: Lock, unpacked: Unpacked) -> tuple[Draft, Edits]:
    draft = Draft(recipe, lock, dict(unpacked.placements))
    draft.dropped += unpacked.displaced
    amd_prefix = links.amd_prefix(lock)
    links.retarget_links(draft, unpacked, amd_prefix)
    upstream = Tree(dict(draft.entries))

    classify.classify(draft)
    if recipe.prefix:
        prefix.drop_outside(draft)
    if recipe.slim.gfx:
        slim.drop_other_gpus(draft)
    classify.add_recipe_entries(draft)
    links.add_soname_links(draft)
    links.add_bitcode_directory(draft)
    links.add_compiler_links(draft)

    host.choose_directories(draft)
    host.drop_shadowing_libraries(draft)
    links.add_bare_links(draft)
    host.reach_private_libraries(draft)
    classify.drop_build_files_of_absent_libraries(draft)
    if recipe.keep:
        slim.keep_only(draft, recipe.keep, draft.loader_directories)
    if slim.drops_the_rest(recipe):
        host.choose_directories(draft)
        draft.replaced.clear()
        draft.empty.clear()

    classify.remove_emptied_directories(draft)
    while links.drop_dangling_links(draft, upstream):
        classify.remove_emptied_directories(draft)
    _refuse_nothing_left(draft)
    links.add_prefix_links(draft, amd_prefix)
    host.link_python_modules(draft)
    if recipe.prefix:
        prefix.add_modulefile(draft)
    else:
        host.add_system_files(draft)
    edits = plan_edits(draft)
    classify.take_back_needed(draft)
    return draft, edits


def _refuse_nothing_left(draft: Draft) -> None:
    placements = draft.placements.values()
    if not any(placement.archive and placement.entry.kind != "dir" for placement in placements):
        raise RocmpackError(
            f"{draft.recipe.path} leaves out every file of {draft.release}",
            "narrow the [[rule]] that drops them, or name something under [keep] that is there",
        )
