"""The recipe's choices that decide which archives are taken, and whether a `bump` is due."""

from collections.abc import Iterator

from rocmpack.gpu.targets import tarball_family
from rocmpack.lock.pins import PinnedSource, Pins
from rocmpack.messages import some
from rocmpack.recipe.schema import Recipe, Source, digest_of
from rocmpack.system.release import Release, parse_release


def source_at(recipe: Recipe, release: Release, name: str = "") -> Source | None:
    """The recipe's source for a release, with the release and the GPU family filled in."""
    source = recipe.source_for(release, name)
    if source is None:
        return None
    family = tarball_family(recipe.slim.gfx, release)
    return source.at(release, family)


def named_libraries(recipe: Recipe) -> set[str]:
    """Those that the packages must have, even if no root requires them."""
    kept = recipe.keep.libraries if recipe.keep else ()
    return {*kept, *recipe.expect.libraries}


def is_settled(soname: str, recipe: Recipe, release: Release) -> bool:
    """Whether the recipe leaves a library to the distro, or does without it."""
    return soname in recipe.sonames or recipe.waives(release, "unresolved-soname", soname)


def staleness(recipe: Recipe, pins: Pins) -> str:
    """Why the pins no longer follow from the recipe; empty if they do."""
    return next(_causes(recipe, pins), "")


def _causes(recipe: Recipe, pins: Pins) -> Iterator[str]:
    release = parse_release(pins.release)
    path = recipe.path
    for pinned in pins.sources:
        source = source_at(recipe, release, pinned.name)
        if source is None or digest_of(source) != pinned.digest:
            yield _change_in(pinned, source, path)
        if not _has_gpus(pinned, recipe.slim.gfx):
            yield f"{path} asks for more GPUs than the lock has ({some(pinned.gfx)})"
    for source in recipe.named_sources_for(release):
        if pins.source_named(source.name) is None:
            yield f"{path} has the source {source.name}, which the lock lacks"
    yield from _needless_additions(recipe, pins, release)


def _change_in(pinned: PinnedSource, source: Source | None, path: str) -> str:
    title = f"the source {pinned.name}" if pinned.name else "the source"
    if source is None and pinned.name:
        return f"the lock has {title}, which {path} no longer uses"
    asked = source.tarballs if source else ()
    tarballs = [pin.filename for pin in pinned.tarball]
    if tarballs and not set(asked) <= set(tarballs):
        return f"{path} asks for {some(asked)}, but the lock has {some(tarballs)}"
    return f"{title} in {path} has changed since the lock was written"


def _has_gpus(pinned: PinnedSource, asked: tuple[str, ...]) -> bool:
    """An empty list stands for every GPU."""
    if not pinned.gfx:
        return True
    return bool(asked) and set(asked) <= set(pinned.gfx)


def _needless_additions(recipe: Recipe, pins: Pins, release: Release) -> Iterator[str]:
    named = named_libraries(recipe)
    for pin in pins.archives:
        if pin.needed_for and is_settled(pin.needed_for, recipe, release):
            yield f"{pin.name} was pinned for {pin.needed_for}, which {recipe.path} now settles"
        if pin.named_for and pin.named_for not in named:
            yield f"{pin.name} was pinned for {pin.named_for}, which {recipe.path} no longer names"
