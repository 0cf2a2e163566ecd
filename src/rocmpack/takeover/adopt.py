"""A recipe from a hand-written PKGBUILD that repacks AMD's rpms, debs or a tarball."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rocmpack.formats.bash.expand import elided, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild, load_pkgbuild
from rocmpack.messages import RocmpackError, counted, some
from rocmpack.recipe.parse import built_in_text, parse_recipe
from rocmpack.recipe.schema import Recipe
from rocmpack.system.download import Download, read_download
from rocmpack.system.release import Release, read_release
from rocmpack.takeover.relations import recipe_takes, sort_out
from rocmpack.takeover.sources import of_main_repository, source_tables
from rocmpack.tree.patterns import matches_any

_START_AFRESH = "start from rocmpack init NAME --source rpm, deb or tarball"
_OLDEST = Release(2, 0)
_NOT_CARRIED = {
    "makedepends": "they are worked out from the archives",
    "license": "it is taken from the archives; set licences to name others",
    "install": "no script is needed; put what it printed in [arch] message",
}


class Adopted(Struct, frozen=True):
    settings: dict[str, object]
    release: Release | None
    left_behind: list[str]


def adopt(path: Path) -> Adopted:
    pkgbuild = load_pkgbuild(path)
    downloads = of_main_repository(_downloads(pkgbuild, str(path)))
    archive_format = downloads[0].format
    release = _release(pkgbuild, downloads)
    built_in = parse_recipe(built_in_text(archive_format).encode(), "the built-in recipe")
    sources = source_tables(downloads, release, built_in)
    arch, left_behind = sort_out(pkgbuild)
    identity = {key: value for key, value in _identity(pkgbuild).items() if value}
    refused = [key for key in identity if not recipe_takes({key: identity[key]})]
    settings = {
        "name": pkgbuild.first("pkgbase") or pkgbuild.first("pkgname"),
        "extends": f"builtin:{archive_format}" if _knows_any(built_in, downloads) else "",
        **{key: value for key, value in identity.items() if key not in refused},
        "source": sources if len(sources) > 1 else sources[0],
        "arch": arch,
    }
    left_behind += _left_behind(pkgbuild, downloads)
    left_behind += [f"{key}: a recipe cannot hold {identity[key]}" for key in refused]
    if "unsigned" in sources[0]:
        left_behind.append("signatures: AMD did not sign these rpms, so the source is unsigned")
    return Adopted(
        settings={key: value for key, value in settings.items() if value},
        release=release,
        left_behind=left_behind,
    )


def _downloads(pkgbuild: Pkgbuild, where: str) -> list[Download]:
    """The archives that a recipe could take. Without any, the reason that is nearest is given."""
    urls = [source.url for source in pkgbuild.sources()]
    is_binary = pkgbuild.first("pkgname").endswith("-bin")
    found = (read_download(url, is_binary) for url in urls if is_known(url))
    archives = [download for download in found if download]
    stated = read_release(pkgbuild.first("pkgver"))
    usable = [download for download in archives if not _obstacle(download, stated)]
    if usable:
        return usable
    if not all(map(is_known, urls)):
        message = f"{where} names its downloads in a way that only running it could tell"
        raise RocmpackError(message, f"write the addresses out in a copy, or {_START_AFRESH}")
    if archives:
        first = archives[0]
        message = f"{where} downloads {first.filename}, which {_obstacle(first, stated)}"
        raise RocmpackError(message, _START_AFRESH)
    raise RocmpackError(f"{where} downloads no prebuilt rpm, deb or tarball of ROCm", _START_AFRESH)


def _obstacle(download: Download, pkgver: Release | None) -> str:
    if download.is_driver:
        return "belongs to AMD's driver, and not to ROCm"
    if download.format == "deb" and not download.component:
        return "is not in an apt repository's pool"
    has_pkgver = pkgver is not None and read_release(download.version) == pkgver
    if download.format == "tarball" and not (download.release or has_pkgver):
        return "is not the tarball of a ROCm release"
    return ""


def _release(pkgbuild: Pkgbuild, downloads: list[Download]) -> Release | None:
    releases = Counter(download.release for download in downloads if download.release)
    if releases:
        return releases.most_common(1)[0][0]
    # In the package of one component, pkgver may be that component's own number.
    stated = read_release(pkgbuild.first("pkgver"))
    return stated if stated and stated >= _OLDEST else None


def _knows_any(built_in: Recipe, downloads: list[Download]) -> bool:
    """Whether the built-in recipe's waivers and accounted scripts are about these archives."""
    names = list(built_in.accounted_scripts)
    for source in built_in.source:
        if not source.unsigned:
            names += [name.replace("{series}", "*") for name in (*source.roots, *source.optional)]
    return any(matches_any(download.name, names) for download in downloads)


def _identity(pkgbuild: Pkgbuild) -> dict[str, object]:
    maintainer = re.search(r"(?mi)^#\s*Maintainer:[ \t]*(\S.*)$", pkgbuild.text)
    epoch = pkgbuild.first("epoch")
    return {
        "maintainer": " ".join(maintainer[1].split()) if maintainer else "",
        "description": " ".join(pkgbuild.first("pkgdesc").split()),
        "homepage": re.split(r"[?#]", pkgbuild.first("url"))[0],
        "epoch": int(epoch) if epoch.isdecimal() else 0,
    }


def _left_behind(pkgbuild: Pkgbuild, downloads: list[Download]) -> Iterator[str]:
    for name, reason in _NOT_CARRIED.items():
        if any(value and is_known(value) for value in pkgbuild.everywhere(name)):
            yield f"{name}: {reason}"
    names = pkgbuild.known("pkgname") or []
    if len(names) > 1:
        yield f"the packages {', '.join(names)}: name them with [devel] and [[package]]"
    else:
        yield "the single package: headers go to a second one, unless you set [devel] merge = true"
    pkgrel = pkgbuild.first("pkgrel")
    if pkgrel.isdecimal():
        yield f"pkgrel: to stay at this release, run rocmpack render --pkgrel {int(pkgrel) + 1}"
    yield "the checksums: bump pins the files afresh, so compare the new sums with the old"
    for function in pkgbuild.functions:
        yield f"{function}(): use [[rule]], [[move]], [[file]] or [[link]] for what is not derived"
    taken = tuple(download.url for download in downloads)
    others = [source.filename for source in pkgbuild.sources() if not source.url.startswith(taken)]
    if others:
        yield f"{counted(len(others), 'source')} from elsewhere: {elided(some(others, 8))}"
