"""A recipe's `[[source]]` tables, from the addresses that a hand-written PKGBUILD downloads."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from rocmpack.formats.bash.expand import is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.messages import RocmpackError
from rocmpack.recipe.document import Document
from rocmpack.recipe.parse import built_in_text, parse_recipe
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
    downloads = _downloads(pkgbuild, where)
    by_repository = defaultdict(list)
    for download in downloads:
        place = _url_template(download.repository), download.component, download.format
        by_repository[place].append(download)
    groups = list(by_repository.values())
    pkgver = read_release(pkgbuild.first("pkgver"))
    main = max((group for group in groups if _is_rocm(group[0], pkgver)), key=len, default=[])
    release = _release(main, pkgver)

    named: dict[str, Document] = {}
    for group in groups:
        if group is not main:
            name = _source_name(group[0])
            name += f"-{len(named)}" if name in named else ""
            named[name] = {"name": name} | _table(group, release, group[0].release is not None)
    if not main:
        return Sources([], list(named.values()), "builtin:tarball", release, downloads)
    built_in = parse_recipe(built_in_text(main[0].format).encode(), "the built-in recipe")
    tables = _with_later_places(_table(main, release, follows_release=True), built_in.source)
    extends = f"builtin:{main[0].format}" if _knows_any(built_in, main) else ""
    return Sources(tables, list(named.values()), extends, release, downloads)


def _downloads(pkgbuild: Pkgbuild, where: str) -> list[Download]:
    """The archives that a recipe could take. Without any, the reason that is nearest is given."""
    urls = [source.url for source in pkgbuild.sources()]
    is_binary = pkgbuild.first("pkgname").endswith("-bin")
    found = [read_download(url, is_binary) for url in urls if is_known(url)]
    archives = list(filter(None, found))
    usable = [download for download in archives if not _obstacle(download)]
    pkgver = read_release(pkgbuild.first("pkgver"))
    if any(download.is_add_on or _is_rocm(download, pkgver) for download in usable):
        return usable
    if usable and rocm_depended_on(pkgbuild):
        return usable
    if not all(map(is_known, urls)):
        message = f"{where} names its downloads in a way that only running it could tell"
        raise RocmpackError(message, f"write the addresses out in a copy, or {_START_AFRESH}")
    if archives:
        cause = _obstacle(archives[0]) or "is not the tarball of a ROCm release"
        message = f"{where} downloads {archives[0].filename}, which {cause}"
        raise RocmpackError(message, _START_AFRESH)
    raise RocmpackError(f"{where} downloads no prebuilt rpm, deb or tarball of ROCm", _START_AFRESH)


def rocm_depended_on(pkgbuild: Pkgbuild) -> str:
    """The repack of ROCm that an add-on is for, if it names one."""
    names = map(related_name, pkgbuild.everywhere("depends"))
    others = [name for name in names if name not in pkgbuild.get("pkgname")]
    return next((name for name in others if re.fullmatch(conventions().repack_name, name)), "")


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
    oldest = _OLDEST if downloads else parse_release(conventions().first_with_add_ons)
    return pkgver if pkgver and pkgver >= oldest else None


def _source_name(download: Download) -> str:
    name = re.sub(r"^amdrocm\d*-", "", without_devel(download.name.lower()))
    return re.sub(r"[^a-z0-9]+", "-", name)[:32].strip("-") or "extra"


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
    table: Document = {"url": url, f"{first.format}s": list(dict.fromkeys(names))}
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
