"""Which releases a recipe's sources offer, and which archives belong to one."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import structs

from rocmpack.lock.pins import Pin, Pins
from rocmpack.lock.stale import source_at
from rocmpack.messages import RocmpackError, some
from rocmpack.recipe.schema import Recipe, Source, digest_of
from rocmpack.system.release import Release, last_in, parse_release, read_release
from rocmpack.upstream.indexes.repository import Offer, Repository
from rocmpack.upstream.indexes.tarballs import TarballDirectory, releases_among
from rocmpack.upstream.transport.connection import NotFoundError, Stamp
from rocmpack.upstream.transport.gather import Gatherer

_CHECK_LISTING = "check the URL, the mirror if one is set, and whether a proxy asks for a login"


class Catalogue:
    def __init__(self, recipe: Recipe, gatherer: Gatherer) -> None:
        self.recipe = recipe
        self.gatherer = gatherer
        self._transport = gatherer.transport
        self._indexes: dict[Source, Repository] = {}

    def release_named(self, typed: str) -> Release:
        return self._latest() if typed.strip().lower() == "latest" else parse_release(typed)

    def source_of(self, release: Release) -> Source:
        """The source for a release, filled in."""
        if source := source_at(self.recipe, release):
            return source
        ranges = " and ".join(source.releases for source in self.recipe.source)
        hint = f"its sources cover {ranges}; choose one of those releases, or add a source"
        raise RocmpackError(f"{self.recipe.path} has no source for release {release}", hint)

    def repository_of(self, source: Source, release: Release) -> Repository:
        try:
            if source.format == "tarball":
                return TarballDirectory(source, release, self._transport)
            return self._indexed(source)
        except NotFoundError as error:
            raise self._unknown(release, error.message) from error

    def offers_of(self, repository: Repository, source: Source, release: Release) -> list[Offer]:
        """One repository may hold every release."""
        offers = repository.offers()
        if source.format == "tarball" or not self._template_of(release).is_shared:
            return offers
        offered = _releases_of(offers)
        if offered and release not in offered:
            raise self._unknown(release, f"{source.url} has no {source.format} of it")
        return [offer for offer in offers if _belongs_to(offer, release)]

    def newer_than(self, release: Release) -> list[Release]:
        """An empty answer is only given on listings that were really seen."""
        own_source = self.recipe.source_for(release)
        sources = [source for source in self.recipe.source if last_in(source.releases) > release]
        found: set[Release] = set()
        absent: dict[Source, NotFoundError] = {}
        for source in sources:
            try:
                found |= self._offered(source)
            except NotFoundError as error:
                absent[source] = error
        newer = sorted(later for later in found if later > release)
        if not newer and own_source in sources and release not in found:
            raise absent.get(own_source) or self._unproven(own_source, f"the pinned {release}")
        if absent and len(absent) == len(sources):
            raise next(iter(absent.values()))
        self._pass_over(absent.values())
        return newer

    def _latest(self) -> Release:
        found: set[Release] = set()
        absent = []
        sources = sorted(self.recipe.source, key=lambda source: last_in(source.releases))
        while sources and not (found and max(found) >= last_in(sources[-1].releases)):
            source = sources.pop()
            try:
                found |= self._called_latest(source) or self._offered(source)
            except NotFoundError as error:
                absent.append(error)
        if len(absent) == len(self.recipe.source):
            raise absent[0]
        if not found:
            message = f"the sources of {self.recipe.path} list no release"
            raise RocmpackError(message, "give a release by its number")
        self._pass_over(absent)
        return max(found)

    def replaced(self, pins: Pins) -> list[str]:
        """The pinned files that the index, or a tarball's server, now describes otherwise."""
        release = parse_release(pins.release)
        source = source_at(self.recipe, release)
        if source is None or digest_of(source) != pins.main.digest:
            return []  # the lock is stale, which lint reports
        offers = self.offers_of(self.repository_of(source, release), source, release)
        offer_at = {offer.location: offer for offer in offers}
        return [pin.filename for pin in pins.archives if _differs(pin, offer_at.get(pin.location))]

    def _pass_over(self, errors: Iterable[NotFoundError]) -> None:
        for error in errors:
            self.gatherer.observer.note(f"passed over a source: {error.message}")

    def _template_of(self, release: Release) -> Source:
        template = self.recipe.source_for(release)
        assert template
        return template

    def _indexed(self, source: Source) -> Repository:
        place = Source(url=source.url, suite=source.suite, component=source.component)
        if place not in self._indexes:
            if source.format == "deb":
                from rocmpack.upstream.indexes.apt import AptRepository

                self._indexes[place] = AptRepository(source, self.gatherer)
            else:
                from rocmpack.upstream.indexes.repodata import RpmRepository

                self._indexes[place] = RpmRepository(source.url, self.gatherer)
        return self._indexes[place]

    def _offered(self, source: Source) -> set[Release]:
        if not source.is_shared:
            names = self._listing(source, read_release)
            return self._served_by(source, filter(None, map(read_release, names)))
        if source.format == "tarball":
            names = self._listing(source, lambda name: ".tar" in name or name.endswith(".tgz"))
            return self._served_by(source, releases_among(names, self.recipe))
        return self._served_by(source, _releases_of(self._indexed(source).offers()))

    def _listing(self, source: Source, is_expected: Callable[[str], object]) -> list[str]:
        """A portal's page has links too, but none of the expected kind."""
        names = self._transport.list_directory(_listed_at(source))
        if self._transport.connection.is_remote and not any(map(is_expected, names)):
            raise self._unproven(source, "any release")
        return names

    def _called_latest(self, source: Source) -> set[Release]:
        """AMD may upload a release before it calls it the latest. The alias is never pinned."""
        if "{release}" not in source.url or source.format == "tarball":
            return set()
        alias = structs.replace(source, url=source.url.replace("{release}", "latest"))
        try:
            offers = self._indexed(alias).offers()
        except NotFoundError:
            return set()
        cores = [offer for offer in offers if offer.name == "rocm-core"]
        return self._served_by(source, _releases_of(cores or offers))

    def _served_by(self, source: Source, releases: Iterable[Release]) -> set[Release]:
        return {release for release in releases if self.recipe.source_for(release) is source}

    def _unproven(self, source: Source, missing: str) -> RocmpackError:
        place = self._transport.locate(_listed_at(source))
        message = f"cannot tell which release is the newest: {place} does not list {missing}"
        return RocmpackError(message, _CHECK_LISTING)

    def _unknown(self, release: Release, cause: str) -> RocmpackError:
        template = self._template_of(release)
        address = "URL and suite" if template.format == "deb" else "URL"
        hint = f"check the number, the source's {address}, and the mirror if one is set"
        with suppress(RocmpackError):
            offered = sorted(self._offered(template))
            if offered and release not in offered:
                hint = f"this source has {', '.join(other.directory for other in offered[-12:])}"
            if others := self._other_tarballs(template, release):
                hint += f"\nfor {release} it has only {some(others, 12)}"
        return RocmpackError(f"release {release.directory} is unknown: {cause}", hint)

    def _other_tarballs(self, template: Source, release: Release) -> list[str]:
        if template.format != "tarball":
            return []
        names = self._transport.list_directory(template.at(release).url)
        return sorted({name for name in names if f"-{release}.t" in name})


def _listed_at(source: Source) -> str:
    return source.url if source.is_shared else source.listing_url


def _releases_of(offers: Iterable[Offer]) -> set[Release]:
    return {release for offer in offers if (release := offer.release)}


def _belongs_to(offer: Offer, release: Release) -> bool:
    if offer.release:
        return offer.release == release
    # Some archives name no release. So does a nightly, such as 10.1.0~20260823 or 10.1.0a20260823.
    return "~" not in offer.version.version and not offer.name.startswith("amdrocm")


def _differs(pin: Pin, offer: Offer | None) -> bool:
    if offer is None:
        return True
    if offer.checksum is None:
        return offer.stamp.contradicts(Stamp(pin.size, pin.modified, pin.etag))
    if offer.checksum.algorithm == "sha256":
        return offer.checksum.digest != pin.sha256
    return offer.size not in (0, pin.size)
