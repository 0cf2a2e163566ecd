"""From a selection to a lock: download, verify and scan its archives, and write down the facts."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import structs

from rocmpack.gpu.targets import in_order
from rocmpack.lock.inventory import format_inventory
from rocmpack.lock.pins import FACTS, SCHEMA, Lock, Pin, PinnedSource, Pins, text_digest, tidied
from rocmpack.lock.scan import discover_prefix, inventories_of, pin_of, stems_of
from rocmpack.messages import counted
from rocmpack.recipe.schema import Recipe, digest_of
from rocmpack.system.building import wanted_packages
from rocmpack.upstream.completion import Completion
from rocmpack.upstream.indexes.repository import Offer
from rocmpack.upstream.resolve import pinned_twice
from rocmpack.upstream.selection import Choice, Selection
from rocmpack.upstream.transport.cache import sighting_of
from rocmpack.upstream.transport.connection import MidUpdateError, Stamp
from rocmpack.upstream.transport.download import Checksum
from rocmpack.upstream.transport.gather import Gatherer, Scanned, Wanted


class Pinning:
    def __init__(self, recipe: Recipe, selection: Selection, gatherer: Gatherer) -> None:
        self.notes: list[str] = []
        self._recipe = recipe
        self._selection = selection
        self._gatherer = gatherer
        self._completion = Completion(recipe, selection)
        self._archives: dict[str, Scanned] = {}
        self._earlier: dict[str, Pin] = {}  # the tarballs that are pinned already, by name
        self._unchanged: set[str] = set()  # those of them that are known to be as they were
        self._lacking: set[str] = set()  # the CMake packages and .pc modules that none has
        for choice in selection.choices:
            self._recognise_tarballs(choice)

    def can_keep_lock(self) -> bool:
        """Whether the lock is all that is here of tarballs that have not changed."""
        if len(self._unchanged) != len(self._selection.offers):
            return False
        cache = self._gatherer.cache
        return not all(cache.has(pin.sha256) for pin in self._earlier.values())

    def kept_lock(self, old: Lock) -> Lock:
        if self._unchanged != old.inventories.keys() or old.pins.facts < FACTS:
            return self.new_lock()
        self.notes.append("the tarball has not changed since it was pinned, and was not downloaded")
        sources = []
        for choice in self._selection.choices:
            assert choice.before
            sources.append(self._record_of(choice, choice.before.prefix, choice.before.archives))
        return structs.replace(old, pins=self._pins_of(sources), base=self._recipe.base)

    def new_lock(self) -> Lock:
        self._gather()
        scans = {name: self._archives[name].scan for name in sorted(self._archives)}
        prefixes: dict[str, str] = {}
        for choice in self._selection.choices:
            choice.trust.announce()
            self.notes += choice.resolver.notes()
            own = [scans[offer.name] for offer in choice.offers]
            prefix = discover_prefix(own, choice.source.format)
            prefixes |= {scan.name: prefix for scan in own}
        self.notes += self._completion.notes(scans)
        self._lacking = wanted_packages(entry for scan in scans.values() for entry in scan.entries)

        inventories = inventories_of(list(scans.values()), prefixes)
        listings = {name: format_inventory(entries) for name, entries in inventories.items()}
        stems = stems_of(scans, self._selection.release)
        sources = []
        for choice in self._selection.choices:
            pins = tuple(self._pin_of(offer, choice, stems, listings) for offer in choice.offers)
            sources.append(self._record_of(choice, prefixes[pins[0].name], pins))
        scripts = {name: tidied(scan.script) for name, scan in scans.items() if scan.script}
        return Lock(self._pins_of(sources), inventories, scripts, self._recipe.base, listings)

    def _recognise_tarballs(self, choice: Choice) -> None:
        if choice.before is None or choice.before.url != choice.source.url:
            return
        pinned = {pin.location: pin for pin in choice.before.tarball}
        for offer in choice.offers:
            if pin := pinned.get(offer.location):
                self._earlier[offer.name] = pin
                if self._gatherer.is_unchanged(choice.url_of(offer), offer.stamp, sighting_of(pin)):
                    self._unchanged.add(offer.name)

    def _gather(self) -> None:
        """What a download shows to be missing is downloaded too, so go round."""
        while len(self._archives) < len(self._selection.offers):
            names = Counter(offer.name for offer in self._selection.offers)
            [(name, count)] = names.most_common(1)
            if count > 1:
                raise pinned_twice(name, self._recipe.path)
            for choice in self._selection.choices:
                self._gather_from(choice)
            self._completion.add_for([scanned.scan for scanned in self._archives.values()])

    def _gather_from(self, choice: Choice) -> None:
        offers = [offer for offer in choice.offers if offer.name not in self._archives]
        if not offers:
            return
        choice.trust.verify_index(choice.repository.signed_index, offers)
        files = []
        for offer in offers:
            checksum = offer.checksum
            if offer.name in self._unchanged:
                checksum = Checksum("sha256", self._earlier[offer.name].sha256)
            files.append(Wanted(choice.url_of(offer), checksum, offer.stamp))
        results = self._gatherer.scanned(files, choice.trust.verify_archive)
        for offer, scanned in zip(offers, results, strict=True):
            self._archives[offer.name] = _as_offered(scanned, offer)

    def _pin_of(
        self, offer: Offer, choice: Choice, stems: Mapping[str, str], listings: Mapping[str, str]
    ) -> Pin:
        path, scan = self._archives[offer.name]
        pin = pin_of(
            scan,
            listings[offer.name],
            stem=stems[offer.name],
            location=offer.location,
            size=path.stat().st_size,
            sha256=path.name,
        )
        stamp = Stamp() if offer.checksum else self._stamp_for(pin, choice.url_of(offer))
        return structs.replace(
            pin,
            requires=choice.resolver.left_to_distro(offer.requires),
            recommends=choice.resolver.left_to_distro(offer.recommends),
            needed_for=self._completion.needed_for.get(offer.name, ""),
            named_for=self._completion.named_for.get(offer.name, ""),
            modified=stamp.modified,
            etag=stamp.etag,
        )

    def _stamp_for(self, pin: Pin, url: str) -> Stamp:
        """What `outdated` will hold the server to."""
        earlier = self._earlier.get(pin.name)
        if earlier is None:
            self.notes.append(
                f"{pin.filename} has no published checksum or signature, "
                f"so this first download sets the pin:\nsha256 {pin.sha256}"
            )
        elif pin.name in self._unchanged:
            return sighting_of(earlier).stamp
        elif earlier.sha256 == pin.sha256:
            self.notes.append(
                f"the server could not confirm that {pin.filename} is as it was pinned; "
                "its sha256 shows that it is"
            )
        return self._gatherer.last_seen(url).stamp

    def _record_of(self, choice: Choice, prefix: str, pins: tuple[Pin, ...]) -> PinnedSource:
        source, resolver = choice.source, choice.resolver
        if resolver.other_gpus:
            left_out = counted(len(resolver.other_gpus), source.format)
            self.notes.append(f"left out {left_out} for other GPUs")
        return PinnedSource(
            name=source.name,
            url=source.url,
            prefix=prefix,
            digest=digest_of(source),
            key_url=choice.trust.key_url,
            fingerprint=choice.trust.fingerprint,
            skipped=tuple(sorted(resolver.skipped)),
            gfx=in_order(self._recipe.slim.gfx) if resolver.other_gpus else (),
            elsewhere=self._completion.whereabouts(self._lacking, choice),
            rpm=pins if source.format == "rpm" else (),
            deb=pins if source.format == "deb" else (),
            tarball=pins if source.format == "tarball" else (),
        )

    def _pins_of(self, sources: Sequence[PinnedSource]) -> Pins:
        return Pins(
            schema=SCHEMA,
            release=str(self._selection.release),
            pkgrel=1,
            facts=FACTS,
            main=sources[0],
            named=tuple(sources[1:]),
            base=text_digest(self._recipe.base) if self._recipe.base else "",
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
