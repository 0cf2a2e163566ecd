"""What AMD has published since a recipe was pinned. No archive is downloaded."""

from msgspec import Struct

from rocmpack.lock.pins import Pins
from rocmpack.recipe.schema import Recipe
from rocmpack.system.release import parse_release
from rocmpack.upstream.releases import Catalogue
from rocmpack.upstream.transport.gather import Gatherer


class Outlook(Struct, frozen=True):
    recipe: str
    pinned: str
    newer: list[str]  # oldest first
    republished: list[str]  # pinned files that have changed; looked for only if nothing is newer


def outlook_of(recipe: Recipe, pins: Pins, gatherer: Gatherer) -> Outlook:
    catalogue = Catalogue(recipe, gatherer)
    newer = catalogue.newer_than(parse_release(pins.release))
    republished = [] if newer else catalogue.replaced(pins)
    return Outlook(recipe.name, pins.release, list(map(str, newer)), republished)
