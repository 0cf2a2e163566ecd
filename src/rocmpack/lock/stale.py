"""The recipe's choices that decide which archives are taken, and whether a `bump` is due."""

from rocmpack.gpu.targets import tarball_family
from rocmpack.lock.pins import PinnedSource, Pins
from rocmpack.messages import some
from rocmpack.recipe.schema import Recipe, Source, digest_of
from rocmpack.system.release import Release, parse_release


def source_at(recipe: Recipe, release: Release, name: str = "") -> Source | None:
    """The recipe's source for a release, with the release and the GPU family filled in."""
    source = recipe.source_for(release, name)
    return source.at(release, tarball_family(recipe.slim.gfx, release)) if source else None


def named_libraries(recipe: Recipe) -> set[str]:
    """Those that the packages must have, even if no root requires them."""
    kept = recipe.keep.libraries if recipe.keep else ()
    return {*kept, *recipe.expect.libraries}


def is_settled(soname: str, recipe: Recipe, release: Release) -> bool:
    """Whether the recipe leaves a library to the distro, or does without it."""
    return soname in recipe.sonames or recipe.waives(release, "unresolved-soname", soname)


def staleness(recipe: Recipe, pins: Pins) -> str:
    """Why the pins no longer follow from the recipe; empty if they do."""
    release = parse_release(pins.release)
    for pinned in pins.sources:
        if cause := _change_in(pinned, recipe, release):
            return cause
    for source in recipe.named_sources_for(release):
        if pins.source_named(source.name) is None:
            return f"{recipe.path} has the source {source.name}, which the lock lacks"
    for pin in pins.archives:
        if pin.needed_for and is_settled(pin.needed_for, recipe, release):
            return f"{pin.name} was pinned for {pin.needed_for}, which {recipe.path} now settles"
        if pin.named_for and pin.named_for not in named_libraries(recipe):
            return f"{pin.name} was pinned for {pin.named_for}, which {recipe.path} no longer names"
    return ""


def _change_in(pinned: PinnedSource, recipe: Recipe, release: Release) -> str:
    source = source_at(recipe, release, pinned.name)
    if source is None and pinned.name:
        return f"the lock has the source {pinned.name}, which {recipe.path} no longer uses"
    tarballs = [pin.filename for pin in pinned.tarball]
    if source is None or digest_of(source) != pinned.digest:
        if source and tarballs and not set(source.tarballs) <= set(tarballs):
            asked = some(source.tarballs)
            return f"{recipe.path} asks for {asked}, but the lock has {some(tarballs)}"
        return f"{title_of(pinned.name)} in {recipe.path} has changed since the lock was written"
    asked_gpus = set(recipe.slim.gfx)
    if pinned.gfx and not (asked_gpus and asked_gpus <= set(pinned.gfx)):
        return f"{recipe.path} asks for more GPUs than the lock has ({some(pinned.gfx)})"
    return ""


def title_of(source_name: str) -> str:
    return f"the source {source_name}".rstrip()
