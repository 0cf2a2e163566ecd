"""What AMD has published since a recipe was pinned. No archive is downloaded."""

from msgspec import Struct, structs

from rocmpack.lock.pins import Pin, PinnedSource, Pins
from rocmpack.lock.stale import source_at
from rocmpack.messages import RocmpackError, some
from rocmpack.recipe.moved import EndedSource, ended_source
from rocmpack.recipe.parse import built_in_text, parse_recipe
from rocmpack.recipe.schema import Recipe, Source, digest_of
from rocmpack.system.release import Release, last_in, parse_release
from rocmpack.upstream.indexes.repository import Offer
from rocmpack.upstream.releases import Catalogue
from rocmpack.upstream.transport.cache import sighting_of
from rocmpack.upstream.transport.connection import NotFoundError
from rocmpack.upstream.transport.gather import Gatherer


class Outlook(Struct, frozen=True):
    recipe: str
    pinned: str
    held_to: str  # the range that the recipe keeps to, if it has an end
    newer: list[str]  # oldest first
    republished: list[str]  # pinned files that have changed; looked for only if nothing is newer
    warnings: dict[str, str]  # each with its hint


def outlook_of(recipe: Recipe, pins: Pins, gatherer: Gatherer) -> Outlook:
    release = parse_release(pins.release)
    catalogue = Catalogue(recipe, gatherer)
    warnings = {}
    if ended := ended_source(recipe, release):
        warnings[ended.message] = ended.hint
        newer = _newer_elsewhere(catalogue, pins, ended)
    else:
        newer = catalogue.newer_than(release)
    outlook = Outlook(
        recipe=recipe.name,
        pinned=pins.release,
        held_to=_bound(recipe),
        newer=[str(later) for later in newer],
        republished=[],
        warnings=warnings,
    )
    if not newer:
        for pinned in pins.sources:
            _check_pins(pinned, release, catalogue, outlook)
    if outlook.republished:
        message = f"AMD has republished files of {release}: {some(outlook.republished)}"
        outlook.warnings[message] = f"run rocmpack bump {release} to see what changed in them"
    return outlook


def _bound(recipe: Recipe) -> str:
    highest = max((source.releases for source in recipe.main_sources), key=last_in)
    return highest if last_in(highest) < last_in("") else ""


def _newer_elsewhere(catalogue: Catalogue, pins: Pins, ended: EndedSource) -> list[Release]:
    """Where a source has ended, the built-in recipe knows where AMD went on."""
    built_in = parse_recipe(built_in_text(pins.main.format).encode(), "the built-in recipe")
    later = [
        source for source in built_in.source if last_in(source.releases) >= ended.first_elsewhere
    ]
    recipe = structs.replace(catalogue.recipe, source=(*later, *catalogue.recipe.source))
    try:
        return Catalogue(recipe, catalogue.gatherer).newer_than(parse_release(pins.release))
    except RocmpackError as error:
        raise RocmpackError(f"{error.message}\n{ended.message}", ended.hint) from error


def _check_pins(
    pinned: PinnedSource, release: Release, catalogue: Catalogue, outlook: Outlook
) -> None:
    """Add the files that the index, or a tarball's server, now describes otherwise."""
    asked = source_at(catalogue.recipe, release, pinned.name)
    is_stale = asked is None or digest_of(asked) != pinned.digest
    try:
        repository = catalogue.repository_of(_as_pinned(pinned, asked), release)
        offer_at = {offer.location: offer for offer in repository.offers()}
    except NotFoundError:  # an add-on that is withdrawn
        offer_at = {}

    untold = []
    for pin in pinned.archives:
        offer = offer_at.get(pin.location)
        if offer:
            url = f"{pinned.url}/{pin.location}"
            is_same = _is_same(pin, offer, url, catalogue.gatherer)
        else:
            is_same = None if is_stale and pinned.deb else False  # it may be another suite's
        if is_same is None:
            untold.append(pin.filename)
        elif not is_same:
            outlook.republished.append(pin.filename)
    if untold:
        message = f"the server does not tell whether it replaced {some(untold)}"
        outlook.warnings[message] = f"run rocmpack bump {release}, which compares the files"


def _as_pinned(pinned: PinnedSource, asked: Source | None) -> Source:
    """The lock says where its files are, whatever the recipe asks for now, but for a suite."""
    locations = tuple(pin.location for pin in pinned.archives)
    if pinned.tarball:
        return Source(pinned.url, pinned.name, tarballs=locations)
    if pinned.rpm:
        return Source(pinned.url, pinned.name, rpms=locations)
    return structs.replace(asked or Source(pinned.url), url=pinned.url, debs=locations)


def _is_same(pin: Pin, offer: Offer, url: str, gatherer: Gatherer) -> bool | None:
    """None if only a download could tell."""
    if offer.checksum and offer.checksum.algorithm == "sha256":
        return offer.checksum.digest == pin.sha256
    sighting = sighting_of(pin)
    if gatherer.is_unchanged(url, offer.stamp, sighting):
        return True
    if offer.stamp.contradicts(sighting.stamp) or not gatherer.transport.connection.is_remote:
        return False
    return None
