"""The nvchecker configuration that tells of a new release in the pinned release's source."""

import re

from msgspec import Struct

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Source
from rocmpack.render.template import fill

_NUMBER = r"\d+\.\d+(?:\.\d+)?"
_CORE = "(?:amdrocm-core|rocm-core)"


class Watch(Struct, frozen=True):
    """A page, and an expression whose one group finds each release on it."""

    url: str
    regex: str


def nvchecker_entry(plan: Plan) -> str:
    return fill("nvchecker.toml", name=plan.recipe.name, watch=_watch(plan))


def _watch(plan: Plan) -> Watch:
    pinned = plan.lock.pins.main
    source = plan.recipe.source_for(plan.release) or Source(url=pinned.url)
    if not source.is_shared:
        return Watch(f"{source.listing_url}/", _directories(source))
    if pinned.format == "tarball":
        return Watch(f"{pinned.url}/", _tarballs(plan))
    if pinned.format == "deb":
        index = f"{pinned.url}/dists/{source.suite}/{source.component}/binary-amd64/Packages"
        return Watch(index, rf"Filename: \S*/{_CORE}[\d.]*_({_NUMBER})(?:\.\d+)?-")
    return Watch(f"{pinned.url}/", rf'href="(?:[^"]*/)?{_CORE}[\d.]*-({_NUMBER})(?:\.\d+)?-')


def _directories(source: Source) -> str:
    """The name of a release's directory may have more in it than the number."""
    directory = source.url.removeprefix(f"{source.listing_url}/").partition("/")[0]
    before, *_, after = re.split(r"\{\w+\}", directory)
    return rf'href="(?:[^"]*/)?{_literal(before)}({_NUMBER}){_literal(after)}/"'


def _tarballs(plan: Plan) -> str:
    """The pinned name with another release in it, which no nightly or tests tarball has."""
    filename = plan.lock.pins.archives[0].filename
    number = str(plan.release) if str(plan.release) in filename else plan.release.series
    before, _, after = filename.rpartition(number)
    return f"{_literal(before)}({_NUMBER}){_literal(after)}"


def _literal(text: str) -> str:
    return re.sub(r"[.+^]", r"\\\g<0>", text)
