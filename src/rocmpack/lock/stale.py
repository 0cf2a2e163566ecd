"""The recipe's choices that decide which archives are taken, and whether a `bump` is due."""

from rocmpack.gpu.targets import tarball_family
from rocmpack.lock.pins import PinnedSource, Pins
from rocmpack.messages import some
from rocmpack.recipe.schema import Recipe, Source, digest_of
from rocmpack.system.release import Release, parse_release


def source_at(recipe: Recipe, release: Release) -> Source | None:
    """The recipe's source for a release, with the release and the GPU family filled in."""
    source = recipe.source_for(release)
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
    source = source_at(recipe, release)
    pinned = pins.main
    if source is None or digest_of(source) != pinned.digest:
        return _source_change(recipe, source, pinned)
    if pinned.gfx and not (recipe.slim.gfx and set(recipe.slim.gfx) <= set(pinned.gfx)):
        return f"{recipe.path} asks for more GPUs than the lock has ({some(pinned.gfx)})"
    for pin in pins.archives:
        if pin.needed_for and is_settled(pin.needed_for, recipe, release):
            return f"{pin.name} was pinned for {pin.needed_for}, which {recipe.path} now settles"
        if pin.named_for and pin.named_for not in named_libraries(recipe):
            return f"{pin.name} was pinned for {pin.named_for}, which {recipe.path} no longer names"
    return ""


def _source_change(recipe: Recipe, source: Source | None, pinned: PinnedSource) -> str:
    tarballs = [pin.filename for pin in pinned.tarball]
    if source and tarballs and not set(source.tarballs) <= set(tarballs):
        return f"{recipe.path} asks for {some(source.tarballs)}, but the lock has {some(tarballs)}"
    return f"the source in {recipe.path} has changed since the lock was written"
