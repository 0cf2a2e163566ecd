"""Which releases a recipe's sources offer, and which archives belong to one."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import structs

from rocmpack.lock.stale import source_at
from rocmpack.messages import RocmpackError, some
from rocmpack.recipe.schema import Recipe, Source
from rocmpack.system.release import Release, last_in, parse_release, read_release, release_of_add_on
from rocmpack.upstream.indexes.repository import Offer, Repository
from rocmpack.upstream.indexes.tarballs import TarballDirectory, is_tarball, release_in
from rocmpack.upstream.transport.connection import NotFoundError
from rocmpack.upstream.transport.gather import Gatherer

_CHECK_LISTING = "check the URL, the mirror if one is set, and whether a proxy asks for a login"
_BY_FAMILY = ">=7.10,<7.13"


class Catalogue:
    """Only the unnamed sources say which releases there are."""

    def __init__(self, recipe: Recipe, gatherer: Gatherer) -> None:
        self.recipe = recipe
        self.gatherer = gatherer
        self._transport = gatherer.transport
        self._indexes: dict[Source, Repository] = {}

    def release_named(self, typed: str) -> Release:
        if typed.strip().lower() == "latest":
            return self._latest()
        return parse_release(typed)

    def source_of(self, release: Release, name: str = "") -> Source:
        """The source for a release, filled in."""
        if source := source_at(self.recipe, release, name):
            return source
        ranges = " and ".join(source.releases for source in self.recipe.main_sources)
        hint = f"its sources cover {ranges}; choose one of those releases, or add a source"
        if release.is_in(_BY_FAMILY):
            hint += "\nAMD has it only by family: try rocmpack init --source tarball --gfx GPU"
        raise RocmpackError(f"{self.recipe.path} has no source for release {release}", hint)

    def repository_of(self, source: Source, release: Release) -> Repository:
        try:
            if source.format == "tarball":
                return TarballDirectory(source, release, self._transport)
            return self._indexed(source)
        except NotFoundError as error:
            if source.name:
                raise self._lacking(source, release, error.message) from error
            if self.recipe.source_for(release) is None:  # only the lock still knows it
                raise
            raise self._unknown(release, error.message) from error

    def offers_of(self, repository: Repository, source: Source, release: Release) -> list[Offer]:
        """One repository may hold every release."""
        offers = repository.offers()
        if source.format == "tarball":
            return offers
        if source.name:
            return _fittest(offers, release)
        if not self._template_of(release).is_shared:
            return offers
        offered = _releases_of(offers)
        if offered and release not in offered:
            raise self._unknown(release, f"{source.url} has no {source.format} of it")
        return [offer for offer in offers if _belongs_to(offer, release)]

    def newer_than(self, release: Release) -> list[Release]:
        """An empty answer is only given if every place that could have one was really seen."""
        sources = self.recipe.main_sources
        open_ended = [source for source in sources if _last_of(source) > release]
        found: set[Release] = set()
        absent = []
        for source in open_ended:
            try:
                found |= self._offered(source)
            except NotFoundError as error:
                absent.append(error)

        newer = [later for later in sorted(found) if later > release]
        if newer:
            self._pass_over(absent)
            return newer
        if absent:
            cause = absent[0]
            message = f"cannot tell whether a release is newer than {release}: {cause.message}"
            hint = f"{cause.hint}; to stay with what there is, limit the sources' releases"
            raise RocmpackError(message, hint)
        own_source = self.recipe.source_for(release)
        if own_source in open_ended and release not in found:
            raise self._unproven(self._template_of(release), f"the pinned {release}")
        return []

    def _latest(self) -> Release:
        sources = sorted(self.recipe.main_sources, key=_last_of)
        found: set[Release] = set()
        absent = []
        for source in reversed(sources):
            if found and max(found) >= _last_of(source):
                break
            try:
                found |= self._called_latest(source) or self._offered(source)
            except NotFoundError as error:
                absent.append(error)

        if len(absent) == len(sources):
            raise absent[0]
        if not found:
            message = f"the sources of {self.recipe.path} list no release that they are meant for"
            raise RocmpackError(message, "check their releases, or give a release by its number")
        self._pass_over(absent)
        return max(found)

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
        """A release counts even if it lacks the source's roots, since AMD renames them."""
        if not source.is_shared:
            names = self._listing(source, read_release)
            releases = {read_release(name) for name in names}
        elif source.format == "tarball":
            names = self._listing(source, is_tarball)
            releases = {release_in(name) for name in names}
        else:
            offers = self._indexed(source).offers()
            releases = {offer.release for offer in offers}
        return self._served_by(source, releases)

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

    def _served_by(self, source: Source, releases: Iterable[Release | None]) -> set[Release]:
        served = set()
        for release in releases:
            if release and self.recipe.source_for(release) is source:
                served.add(release)
        return served

    def _unproven(self, source: Source, missing: str) -> RocmpackError:
        place = self._transport.locate(_listed_at(source))
        message = f"cannot tell which release is the newest: {place} does not list {missing}"
        return RocmpackError(message, _CHECK_LISTING)

    def _unknown(self, release: Release, cause: str) -> RocmpackError:
        template = self._template_of(release)
        offered: list[Release] = []
        tarballs: list[str] = []
        with suppress(RocmpackError):  # these only improve the message
            offered = sorted(self._offered(template))
            tarballs = self._tarballs_at(template.at(release))

        others = [name for name in tarballs if release_in(name) == release]
        if others:
            message = f"release {release.directory} lacks a tarball of {self.recipe.path}: {cause}"
            hint = f"it has only {some(others, 12)}; change the source's tarballs or [slim] gfx"
            return RocmpackError(message, hint)
        if offered and release not in offered:
            newest = [other.directory for other in offered[-12:]]
            hint = f"this source has {', '.join(newest)}"
        else:
            address = "URL and suite" if template.format == "deb" else "URL"
            hint = f"check the number, the source's {address}, and the mirror if one is set"
        return RocmpackError(f"release {release.directory} is unknown: {cause}", hint)

    def _lacking(self, source: Source, release: Release, cause: str) -> NotFoundError:
        hint = f"correct that source in {self.recipe.path}, or limit its releases"
        with suppress(RocmpackError):
            if names := self._tarballs_at(source):
                hint += f"\nits directory has {some(names[::-1], 12)}"
        message = f"the source {source.name} cannot be had for {release.directory}: {cause}"
        return NotFoundError(message, hint)

    def _tarballs_at(self, source: Source) -> list[str]:
        if source.format != "tarball":
            return []
        names = self._transport.list_directory(source.url)
        return sorted({name for name in names if is_tarball(name)})


def _last_of(source: Source) -> Release:
    return last_in(source.releases)


def _listed_at(source: Source) -> str:
    return source.url if source.is_shared else source.listing_url


def _releases_of(offers: Iterable[Offer]) -> set[Release]:
    return {release for offer in offers if (release := offer.release)}


def _belongs_to(offer: Offer, release: Release) -> bool:
    if offer.release:
        return offer.release == release
    # Some archives name no release. So does a nightly, such as 10.1.0~20260823 or 10.1.0a20260823.
    return "~" not in offer.version.version and not offer.name.startswith("amdrocm")


def _fittest(offers: Iterable[Offer], release: Release) -> list[Offer]:
    """An add-on has versions of its own. Of each name, those that suit the release best."""
    by_name = defaultdict(list)
    for offer in offers:
        by_name[offer.name].append(offer)
    fittest = []
    for versions in by_name.values():
        best = max(_fitness(offer, release) for offer in versions)
        fittest += [offer for offer in versions if _fitness(offer, release) == best]
    return fittest


def _fitness(offer: Offer, release: Release) -> tuple[bool, Release]:
    """A stable version beats a candidate, and one for an earlier release one for a later."""
    version = offer.version.version
    is_stable = "~" not in version
    built_for = release_of_add_on(offer.name, version) or release
    if built_for > release:
        return is_stable, Release(0, 0)
    return is_stable, built_for
