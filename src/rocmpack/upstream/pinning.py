"""From a selection to a lock: download, verify and scan its archives, and write down the facts."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from rocmpack.gpu.targets import in_order
from rocmpack.lock.inventory import format_inventory
from rocmpack.lock.pins import SCHEMA, Lock, Pin, PinnedSource, Pins, text_digest, tidied
from rocmpack.lock.scan import discover_prefix, inventories_of, pin_of, stems_of
from rocmpack.messages import counted
from rocmpack.recipe.schema import Recipe, digest_of
from rocmpack.upstream.indexes.repository import Offer
from rocmpack.upstream.selection import Completion, Selection
from rocmpack.upstream.transport.cache import Sighting
from rocmpack.upstream.transport.connection import MidUpdateError, Stamp
from rocmpack.upstream.transport.download import Checksum
from rocmpack.upstream.transport.gather import Gatherer, Scanned, Wanted


class Pinning:
    """`before` is the earlier pins, of whichever release."""

    def __init__(
        self, recipe: Recipe, selection: Selection, before: Pins | None, gatherer: Gatherer
    ) -> None:
        self.notes: list[str] = []
        self._recipe = recipe
        self._selection = selection
        self._gatherer = gatherer
        self._completion = Completion(recipe, selection)
        self._earlier: dict[str, Pin] = {}  # the tarballs that are pinned already, by location
        if before and before.main.url == selection.source.url:
            self._earlier = {pin.location: pin for pin in before.main.tarball}
        self._unchanged = {offer.name for offer in selection.offers if self._is_unchanged(offer)}

    def can_keep_lock(self) -> bool:
        """Whether the lock is all that is here of tarballs that have not changed."""
        locations = {offer.location for offer in self._selection.offers}
        if locations != self._earlier.keys() or len(self._unchanged) != len(locations):
            return False
        return not all(self._gatherer.cache.has(pin.sha256) for pin in self._earlier.values())

    def kept_lock(self, old: Lock) -> Lock:
        self.notes.append("the tarball has not changed since it was pinned, and was not downloaded")
        pins = self._pins_of(old.pins.main.prefix, old.pins.archives)
        return structs.replace(old, pins=pins, base=self._recipe.base)

    def new_lock(self) -> Lock:
        archives = self._gather()
        self._selection.trust.announce()
        scans = {name: scanned.scan for name, scanned in archives.items()}
        self.notes += self._selection.resolver.notes + self._completion.notes(scans)
        prefix = discover_prefix(scans.values(), self._selection.source.format)
        inventories = inventories_of(list(scans.values()), dict.fromkeys(scans, prefix))
        listings = {name: format_inventory(entries) for name, entries in inventories.items()}
        scripts = {name: tidied(scan.script) for name, scan in scans.items() if scan.script}
        pins = self._pins_of(prefix, tuple(self._each_pin(archives, listings)))
        return Lock(pins, inventories, scripts, self._recipe.base, listings)

    def _is_unchanged(self, offer: Offer) -> bool:
        pin = self._earlier.get(offer.location)
        if pin is None:
            return False
        url = self._selection.url_of(offer)
        pinned = Sighting(Stamp(pin.size, pin.modified, pin.etag), pin.sha256)
        return self._gatherer.is_unchanged(url, offer.stamp, pinned)

    def _gather(self) -> dict[str, Scanned]:
        trust = self._selection.trust
        archives: dict[str, Scanned] = {}
        while offers := [offer for offer in self._selection.offers if offer.name not in archives]:
            trust.verify_index(self._selection.repository.signed_index, offers)
            results = self._gatherer.scanned(list(map(self._wanted, offers)), trust.verify_archive)
            for offer, scanned in zip(offers, results, strict=True):
                archives[offer.name] = _as_offered(scanned, offer)
            self._completion.add_for([scanned.scan for scanned in archives.values()])
        return dict(sorted(archives.items()))

    def _wanted(self, offer: Offer) -> Wanted:
        checksum = offer.checksum
        if offer.name in self._unchanged:
            checksum = Checksum("sha256", self._earlier[offer.location].sha256)
        return Wanted(self._selection.url_of(offer), checksum, offer.stamp)

    def _each_pin(
        self, archives: Mapping[str, Scanned], listings: Mapping[str, str]
    ) -> Iterator[Pin]:
        stems = stems_of(archives, self._selection.release)
        resolver = self._selection.resolver
        for offer in self._selection.offers:
            path, scan = archives[offer.name]
            pin = pin_of(
                scan,
                listings[offer.name],
                stem=stems[offer.name],
                location=offer.location,
                size=path.stat().st_size,
                sha256=path.name,
            )
            pin = structs.replace(
                pin,
                requires=resolver.left_to_distro(offer.requires),
                recommends=resolver.left_to_distro(offer.recommends),
                needed_for=self._completion.needed_for.get(offer.name, ""),
                named_for=self._completion.named_for.get(offer.name, ""),
            )
            yield pin if offer.checksum else self._stamped(pin, offer)

    def _stamped(self, pin: Pin, offer: Offer) -> Pin:
        """A tarball keeps the stamp that it was pinned with, so a mirror's dates change no lock."""
        earlier = self._earlier.get(offer.location)
        if earlier and earlier.sha256 == pin.sha256:
            if offer.name not in self._unchanged:
                self.notes.append(
                    f"the server could not confirm that {pin.filename} is as it was pinned; "
                    "its sha256 shows that it is"
                )
            return structs.replace(pin, modified=earlier.modified, etag=earlier.etag)
        if earlier is None:
            self.notes.append(
                f"{pin.filename} has no published checksum or signature, "
                f"so this first download sets the pin:\nsha256 {pin.sha256}"
            )
        stamp = self._gatherer.last_seen(self._selection.url_of(offer)).stamp
        return structs.replace(pin, modified=stamp.modified, etag=stamp.etag)

    def _pins_of(self, prefix: str, archives: tuple[Pin, ...]) -> Pins:
        source, resolver = self._selection.source, self._selection.resolver
        if resolver.other_gpus:
            left_out = counted(len(resolver.other_gpus), source.format)
            self.notes.append(f"left out {left_out} for other GPUs")
        main = PinnedSource(
            url=source.url,
            prefix=prefix,
            digest=digest_of(source),
            key_url=self._selection.trust.key_url,
            fingerprint=self._selection.trust.fingerprint,
            skipped=tuple(sorted(resolver.skipped)),
            gfx=in_order(self._recipe.slim.gfx) if resolver.other_gpus else (),
            rpm=archives if source.format == "rpm" else (),
            deb=archives if source.format == "deb" else (),
            tarball=archives if source.format == "tarball" else (),
        )
        base = text_digest(self._recipe.base) if self._recipe.base else ""
        return Pins(
            schema=SCHEMA, release=str(self._selection.release), pkgrel=1, main=main, base=base
        )


def _as_offered(scanned: Scanned, offer: Offer) -> Scanned:
    scan = scanned.scan
    if offer.checksum is None:  # nothing in a tarball says what it is called
        named = structs.replace(scan, name=offer.name, version=offer.version.version)
        return Scanned(scanned.path, named)
    if (scan.name, scan.version) != (offer.name, offer.version.version):
        message = f"{offer.filename} is {scan.name} {scan.version}, unlike in the metadata"
        raise MidUpdateError(message)
    return scanned
