"""A recipe's `[[source]]`, from the addresses that a hand-written PKGBUILD downloads."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rocmpack.recipe.schema import Recipe, Source
from rocmpack.system.download import Download, conventions
from rocmpack.system.release import Release
from rocmpack.system.rocm import layout
from rocmpack.tree.paths import parent

Table = dict[str, object]

_DISTRO = re.compile(r"(?<=/)(?:ubuntu|debian|rhel|sles)\d+(?=/|$)")
_RELEASE_DIRECTORY = re.compile(r"(?<=[^/]/)\d+\.\d+(\.\d+)?(_\w+)?(?=/|$)")
_FIRST_SIGNED = Release(3, 0)


def of_main_repository(downloads: Sequence[Download]) -> list[Download]:
    """A source is one repository. Those from a release's neighbouring directory count too."""
    by_repository = defaultdict(list)
    for download in downloads:
        place = _url_template(download.repository), download.component, download.format
        by_repository[place].append(download)
    return max(by_repository.values(), key=len)


def source_tables(
    downloads: Sequence[Download], release: Release | None, built_in: Recipe
) -> list[Table]:
    """The PKGBUILD's own source last, and before it the places that AMD has moved it to since."""
    first = downloads[0]
    url = _url_template(first.repository)
    names = dict.fromkeys(_name_template(download, release) for download in downloads)
    table: Table = {"url": url, f"{first.format}s": list(names)}
    if first.format == "rpm" and release and release < _FIRST_SIGNED:
        table["unsigned"] = True
    if first.format == "deb" and "{release}" in url:
        table["suite"] = _classic_suite(downloads, release)
    if first.format == "deb" and first.component != "main":
        table["component"] = first.component

    channels = list(_channels_down_to(url, built_in.source))
    if len(channels) < 2 or channels[-1][1] != url:
        return [table]
    return [{"releases": releases} | table | {"url": address} for releases, address in channels]


def _channels_down_to(url: str, sources: Sequence[Source]) -> Iterator[tuple[str, str]]:
    """The range and address of each built-in source that holds many releases, as far as `url`."""
    distro = _DISTRO.search(url)
    for source in sources:
        if source.is_shared:
            address = _DISTRO.sub(distro[0], source.url) if distro else source.url
            yield source.releases, address
            if address == url:
                return


def _url_template(repository: str) -> str:
    url = re.sub(r"^http://(?=[\w.]*repo\.(radeon|amd)\.com/)", "https://", repository) + "/"
    for moving in layout().moving_urls:
        url = url.replace(moving, parent(moving.rstrip("/")) + "/{release}/")
    return _RELEASE_DIRECTORY.sub("{release}", url.rstrip("/"), count=1)


def _name_template(download: Download, release: Release | None) -> str:
    if download.format == "tarball":
        return download.filename.replace(download.version, "{version}")
    name = re.sub(r"\d+\.\d+\.\d+$", "{version}", download.name)
    if release:
        name = re.sub(rf"(?<![\d.]){re.escape(release.series)}(?=-|$)", "{series}", name)
    return name


def _classic_suite(downloads: Sequence[Download], release: Release | None) -> str:
    known = conventions()
    for download in downloads:
        if suite := known.suites.get(download.build.rpartition("~")[2]):
            return suite
    unnamed = known.unnamed_suites.items()
    return next(suite for releases, suite in unnamed if not release or release.is_in(releases))
