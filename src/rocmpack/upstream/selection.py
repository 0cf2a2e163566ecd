"""A release, and the archives that are chosen for it from each of the recipe's sources."""

from pathlib import Path

from msgspec import Struct

from rocmpack.gpu.targets import gpus_in_name, narrowed, override_hint
from rocmpack.lock.pins import PinnedSource, Pins, noun_for
from rocmpack.messages import RocmpackError
from rocmpack.recipe.schema import Recipe, Source
from rocmpack.system.release import Release
from rocmpack.upstream.indexes.repository import Offer, Repository
from rocmpack.upstream.releases import Catalogue
from rocmpack.upstream.resolve import Resolver
from rocmpack.upstream.trust.policy import Trust


class Choice(Struct, frozen=True):
    """What is taken from one source."""

    source: Source
    before: PinnedSource | None  # the source of this name in the earlier lock
    repository: Repository
    resolver: Resolver
    trust: Trust

    @property
    def offers(self) -> list[Offer]:
        chosen = self.resolver.chosen
        return [chosen[name] for name in sorted(chosen)]

    def url_of(self, offer: Offer) -> str:
        return f"{self.source.url}/{offer.location}"


class Selection(Struct, frozen=True):
    release: Release
    choices: list[Choice]  # the unnamed source's first

    @property
    def source(self) -> Source:
        return self.choices[0].source

    @property
    def offers(self) -> list[Offer]:
        return [offer for choice in self.choices for offer in choice.offers]

    @property
    def noun(self) -> str:
        return noun_for(choice.source.format for choice in self.choices)


def select(
    catalogue: Catalogue, release: Release, before: Pins | None, key_file: Path | None
) -> Selection:
    """Each source's roots and all that they require, from the indexes alone."""
    selection = Selection(release, [])
    add_ons = catalogue.recipe.named_sources_for(release)
    names = ["", *(source.name for source in add_ons)]
    for name in names:
        source = catalogue.source_of(release, name)
        pinned = before.source_named(name) if before else None
        choice = _choose(catalogue, selection, source, pinned, key_file)
        selection.choices.append(choice)
    return selection


def _choose(
    catalogue: Catalogue,
    so_far: Selection,
    source: Source,
    pinned: PinnedSource | None,
    key_file: Path | None,
) -> Choice:
    recipe = catalogue.recipe
    release = so_far.release
    trust = Trust(source, pinned, key_file, catalogue.gatherer)
    repository = catalogue.repository_of(source, release)
    trust.verify_index(repository.signed_index, ())

    offers = catalogue.offers_of(repository, source, release)
    # A tarball is chosen by its name in the recipe, whichever GPUs that speaks of.
    gfx = () if source.format == "tarball" else recipe.slim.gfx
    resolver = Resolver(offers, source, recipe.path, repository.rules, gfx, so_far.offers)
    if not source.name:
        _check_gpus(recipe, release, resolver)
    trust.verify_index(repository.signed_index, resolver.chosen.values())
    return Choice(source, pinned, repository, resolver, trust)


def _check_gpus(recipe: Recipe, release: Release, resolver: Resolver) -> None:
    """From 7.14 a GPU's kernels are in archives of its own, so its absence shows in the index.

    The plan would find it out too, but only after the download, and without the other GPUs.
    """
    if not any(name.startswith("amdrocm") for name in resolver.other_gpus):
        return
    names = [*resolver.chosen, *resolver.other_gpus]
    available = gpus_in_name(" ".join(names))
    for gpu in narrowed(recipe.slim.gfx, available):
        if gpu not in available:
            message = f"{recipe.path}: release {release} has nothing for {gpu}"
            hint = override_hint(gpu, available) or "choose one of those"
            raise RocmpackError(f"{message}\nIt has {', '.join(available)}", hint)
