"""The nvchecker configuration that tells of a new release in the pinned release's source."""

import re

from msgspec import Struct

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Source
from rocmpack.render.template import fill
from rocmpack.system.release import Release

_NUMBER = r"\d+\.\d+(?:\.\d+)?"
_CORE = "(?:amdrocm-core|rocm-core)"
_LINK = r'href="(?:[^"]*/)?'
_CORE_DEB = rf"Filename: \S*/{_CORE}[\d.]*_({_NUMBER})(?:\.\d+)?-"
_CORE_RPM = rf"{_LINK}{_CORE}[\d.]*-({_NUMBER})(?:\.\d+)?-"


class Watch(Struct, frozen=True):
    """A page, and an expression whose one group finds each release on it."""

    url: str
    regex: str


def nvchecker_entry(plan: Plan) -> str:
    return fill("nvchecker.toml", name=plan.recipe.name, watch=_watch(plan))


def _watch(plan: Plan) -> Watch:
    pinned = plan.lock.pins.main
    url = pinned.url
    source = plan.recipe.source_for(plan.release) or Source(url)
    if not source.is_shared:
        return Watch(f"{source.listing_url}/", _directories(source))
    if pinned.format == "tarball":
        return Watch(f"{url}/", _tarballs(pinned.archives[0].filename, plan.release))
    if pinned.format == "deb":
        index = f"{url}/dists/{source.suite}/{source.component}/binary-amd64/Packages"
        return Watch(index, _CORE_DEB)
    return Watch(f"{url}/", _CORE_RPM)


def _directories(source: Source) -> str:
    """The name of a release's directory may have more in it than the number."""
    below_listing = source.url.removeprefix(f"{source.listing_url}/")
    directory = below_listing.partition("/")[0]
    before, *_, after = re.split(r"\{\w+\}", directory)
    return f'{_LINK}{_around_number(before, after)}/"'


def _tarballs(filename: str, release: Release) -> str:
    """The pinned name with another release in it, which no nightly or tests tarball has."""
    number = str(release)
    if number not in filename:
        number = release.series
    before, _, after = filename.rpartition(number)
    return _around_number(before, after)


def _around_number(before: str, after: str) -> str:
    return f"{_literal(before)}({_NUMBER}){_literal(after)}"


def _literal(text: str) -> str:
    return re.sub(r"[.+^]", r"\\\g<0>", text)
