"""A recipe's `[[source]]` tables, from the addresses that a hand-written PKGBUILD downloads."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from rocmpack.formats.bash.expand import is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.messages import RocmpackError
from rocmpack.recipe.document import Document
from rocmpack.recipe.parse import built_in_recipe
from rocmpack.recipe.schema import Recipe, Source
from rocmpack.system.download import Download, conventions, read_download
from rocmpack.system.relations import related_name, without_devel
from rocmpack.system.release import Release, parse_release, read_release
from rocmpack.system.rocm import layout
from rocmpack.tree.paths import parent
from rocmpack.tree.patterns import matches_any

_START_AFRESH = "start from rocmpack init NAME --source rpm, deb or tarball"
_DISTRO = re.compile(r"(?<=/)(?:ubuntu|debian|rhel|sles)\d+(?=/|$)")
_RELEASE_DIRECTORY = re.compile(r"(?<=[^/]/)\d+\.\d+(\.\d+)?(_\w+)?(?=/|$)")
_LONGEST_NAME = 32
_OLDEST = Release(2, 0)
_FIRST_SIGNED = Release(3, 0)


class Sources(Struct, frozen=True):
    main: list[Document]  # none for a PKGBUILD that is only an add-on
    named: list[Document]
    extends: str
    release: Release | None
    downloads: list[Download]


def sources_of(pkgbuild: Pkgbuild, where: str) -> Sources:
    """A source is one repository. The one that gives most of ROCm chooses the release."""
    pkgver = read_release(pkgbuild.first("pkgver"))
    downloads = _downloads(pkgbuild, pkgver, where)
    groups = _by_repository(downloads)
    of_rocm = [group for group in groups if _is_rocm(group[0], pkgver)]
    main = max(of_rocm, key=len, default=[])
    release = _release(main, pkgver)

    others = [group for group in groups if group is not main]
    named = _named_tables(others, release)
    if not main:
        return Sources([], named, "builtin:tarball", release, downloads)

    archive_format = main[0].format
    built_in = built_in_recipe(archive_format)
    table = _table(main, release, follows_release=True)
    tables = _with_later_places(table, built_in.source)
    extends = f"builtin:{archive_format}" if _knows_any(built_in, main) else ""
    return Sources(tables, named, extends, release, downloads)


def _by_repository(downloads: list[Download]) -> list[list[Download]]:
    """Those from a release's neighbouring directory count as one."""
    groups = defaultdict(list)
    for download in downloads:
        url = _url_template(download.repository)
        groups[url, download.component, download.format].append(download)
    return list(groups.values())


def _named_tables(groups: list[list[Download]], release: Release | None) -> list[Document]:
    tables: dict[str, Document] = {}
    for group in groups:
        first = group[0]
        name = _source_name(first)
        if name in tables:
            name += f"-{len(tables)}"
        table = _table(group, release, follows_release=first.release is not None)
        tables[name] = {"name": name} | table
    return list(tables.values())


def _downloads(pkgbuild: Pkgbuild, pkgver: Release | None, where: str) -> list[Download]:
    """The archives that a recipe could take. Without any, the reason that is nearest is given."""
    urls = [source.url for source in pkgbuild.sources()]
    is_binary = pkgbuild.first("pkgname").endswith("-bin")
    archives = []
    for url in filter(is_known, urls):
        if download := read_download(url, is_binary):
            archives.append(download)

    usable = [download for download in archives if not _obstacle(download)]
    host = rocm_depended_on(pkgbuild)
    for download in usable:
        if host or download.is_add_on or _is_rocm(download, pkgver):
            return usable
    raise _refusal(where, urls, archives)


def _refusal(where: str, urls: list[str], archives: list[Download]) -> RocmpackError:
    if not all(map(is_known, urls)):
        message = f"{where} names its downloads in a way that only running it could tell"
        return RocmpackError(message, f"write the addresses out in a copy, or {_START_AFRESH}")
    if archives:
        first = archives[0]
        cause = _obstacle(first) or "is not the tarball of a ROCm release"
        message = f"{where} downloads {first.filename}, which {cause}"
    else:
        message = f"{where} downloads no prebuilt rpm, deb or tarball of ROCm"
    return RocmpackError(message, _START_AFRESH)


def rocm_depended_on(pkgbuild: Pkgbuild) -> str:
    """The repack of ROCm that an add-on is for, if it names one."""
    own_names = pkgbuild.get("pkgname")
    for item in pkgbuild.everywhere("depends"):
        name = related_name(item)
        if name not in own_names and re.fullmatch(conventions().repack_name, name):
            return name
    return ""


def _obstacle(download: Download) -> str:
    if download.is_driver:
        return "belongs to AMD's driver, and not to ROCm"
    if download.format == "deb" and not download.component:
        return "is not in an apt repository's pool"
    if download.name.startswith("therock-") and not download.release:
        return "is not the tarball of a ROCm release"
    return ""


def _is_rocm(download: Download, pkgver: Release | None) -> bool:
    if download.is_add_on:
        return False
    if download.format != "tarball" or download.release:
        return True
    return pkgver is not None and read_release(download.version) == pkgver


def _release(downloads: list[Download], pkgver: Release | None) -> Release | None:
    releases = Counter(download.release for download in downloads if download.release)
    if releases:
        return releases.most_common(1)[0][0]
    # In the package of one component, pkgver may be that component's own number.
    oldest = _OLDEST
    if not downloads:
        oldest = parse_release(conventions().first_with_add_ons)
    return pkgver if pkgver and pkgver >= oldest else None


def _source_name(download: Download) -> str:
    name = without_devel(download.name.lower())
    name = re.sub(r"^amdrocm\d*-", "", name)
    name = re.sub(r"[^a-z0-9]+", "-", name)
    return name[:_LONGEST_NAME].strip("-") or "extra"


def _table(
    downloads: Sequence[Download], release: Release | None, follows_release: bool
) -> Document:
    first = downloads[0]
    if follows_release:
        url = _url_template(first.repository)
        names = [_name_template(download, release) for download in downloads]
    else:
        url = first.repository
        names = [download.root for download in downloads]
    table: Document = {"url": url}
    table[f"{first.format}s"] = list(dict.fromkeys(names))
    if first.format == "rpm" and release and release < _FIRST_SIGNED:
        table["unsigned"] = True
    if first.format == "deb" and "{release}" in url:
        table["suite"] = _classic_suite(downloads, release)
    if first.format == "deb" and first.component != "main":
        table["component"] = first.component
    return table


def _with_later_places(table: Document, built_in: Sequence[Source]) -> list[Document]:
    """The PKGBUILD's own source last, and before it the places that AMD has moved it to since."""
    distro = _DISTRO.search(table["url"])
    tables = []
    for source in built_in:
        if source.is_shared:
            url = _DISTRO.sub(distro[0], source.url) if distro else source.url
            tables.append({"releases": source.releases} | table | {"url": url})
            if url == table["url"]:
                return tables if len(tables) > 1 else [table]
    return [table]


def _knows_any(built_in: Recipe, downloads: list[Download]) -> bool:
    """Whether the built-in recipe's waivers and accounted scripts are about these archives."""
    names = list(built_in.accounted_scripts)
    for source in built_in.source:
        if not source.unsigned:
            names += [*source.roots, *source.optional]
    globs = [name.replace("{series}", "*") for name in names]
    return any(matches_any(download.name, globs) for download in downloads)


def _url_template(repository: str) -> str:
    url = re.sub(r"^http://(?=[\w.]*repo\.(radeon|amd)\.com/)", "https://", repository) + "/"
    for moving in layout().moving_urls:
        directory = parent(moving.rstrip("/"))
        url = url.replace(moving, directory + "/{release}/")
    return _RELEASE_DIRECTORY.sub("{release}", url.rstrip("/"), count=1)


def _name_template(download: Download, release: Release | None) -> str:
    if download.format == "tarball":
        return download.filename.replace(download.version, "{version}")
    name = re.sub(r"\d+\.\d+\.\d+$", "{version}", download.name)
    if release:
        series = re.escape(release.series)
        name = re.sub(rf"(?<![\d.]){series}(?=-|$)", "{series}", name)
    return name


def _classic_suite(downloads: Sequence[Download], release: Release | None) -> str:
    known = conventions()
    for download in downloads:
        ubuntu = download.build.rpartition("~")[2]
        if ubuntu in known.suites:
            return known.suites[ubuntu]
    unnamed = known.unnamed_suites.items()
    return next(suite for releases, suite in unnamed if not release or release.is_in(releases))
