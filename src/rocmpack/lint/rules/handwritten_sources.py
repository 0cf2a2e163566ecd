"""Rules for what a hand-written PKGBUILD downloads. An unknown value never gives a finding."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sized

from rocmpack.formats.bash.expand import SEVERAL
from rocmpack.formats.bash.pkgbuild import SourceItem
from rocmpack.lint.rule import Problems, rule
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.messages import counted, some
from rocmpack.system.download import read_download
from rocmpack.system.release import Release, read_release
from rocmpack.system.rocm import is_moving_url
from rocmpack.tree.paths import parent

_VCS = re.compile(r"(git|svn|hg|bzr|fossil)[+:]")
_SIGNATURE = re.compile(r"\.(sig|sign|asc)$")
_WITHOUT_TLS = re.compile(r"(\w+\+)?(http|ftp)://[^/]*")


@rule("checksum-count", "error", "pkgbuild")
def checksum_count(facts: Handwritten) -> Problems:
    """A checksum array is not as long as its source array, so makepkg stops."""
    for array in facts.pkgbuild.suffixed("source"):
        sources = facts.pkgbuild.get(array)
        sums = facts.sums(array)
        if not sums and not facts.pkgbuild.is_opaque:
            sums = {"sha256sums": []}
        for name, values in sums.items():
            if _is_countable(sources) and _is_countable(values) and len(sources) != len(values):
                items = counted(len(sources), "item")
                message = f"{array} has {items}, and {name} has {len(values)}"
                place = name if facts.sums(array) else array
                yield facts.problem(place, name, message, "run updpkgsums")


def _is_countable(values: list[str]) -> bool:
    return not any(SEVERAL in value for value in values)


@rule("skipped-checksum", "error", "pkgbuild")
def skipped_checksum(facts: Handwritten) -> Problems:
    """A download has SKIP for a checksum.

    AMD replaces files under the same name, and nobody would notice.
    """
    for array in facts.pkgbuild.suffixed("source"):
        sums = facts.sums(array)
        if not sums or not all(map(_is_countable, [facts.pkgbuild.get(array), *sums.values()])):
            continue
        sources = [source for source in facts.pkgbuild.sources() if source.array == array]
        filenames = {source.filename for source in sources}
        skipped = [
            source.filename
            for source, *values in zip(sources, *sums.values(), strict=False)
            if set(values) == {"SKIP"} and _needs_checksum(source, filenames)
        ]
        if skipped:
            message = f"SKIP is the checksum of {some(skipped)}"
            yield facts.problem(min(sums), skipped[0], message, "run updpkgsums")


def _needs_checksum(source: SourceItem, filenames: set[str]) -> bool:
    if _VCS.match(source.url) or _SIGNATURE.search(source.filename):
        return False
    signatures = {f"{source.filename}.{suffix}" for suffix in ("sig", "sign", "asc")}
    if signatures & filenames:
        return False
    return "://" in source.url or read_download(source.filename) is not None


@rule("plain-http", "error", "pkgbuild")
def plain_http(facts: Handwritten) -> Problems:
    """Sources come over http or ftp.

    Whoever is on the path when the sums are updated chooses what gets pinned.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for source in facts.pkgbuild.sources():
        if host := _WITHOUT_TLS.match(source.url):
            counts[source.array, host[0]] += 1
    for (array, address), count in counts.items():
        message = f"{address} serves {counted(count, 'source')} without TLS"
        yield facts.problem(array, address, message, "use https")


@rule("moving-url", "error", "pkgbuild")
def moving_url(facts: Handwritten) -> Problems:
    """Sources come from a directory that AMD refills with each release.

    The PKGBUILD stops building on that day.
    """
    arrays: dict[str, str] = {}  # by directory; an apt tree counts as one
    for source in facts.pkgbuild.sources():
        if is_moving_url(source.url):
            arrays.setdefault(parent(source.url).partition("/pool/")[0], source.array)
    for directory, array in arrays.items():
        message = f"{directory} changes with every release"
        yield facts.problem(array, directory, message, "use the release's own directory")


@rule("leftover-source", "error", "pkgbuild")
def leftover_source(facts: Handwritten) -> Problems:
    """A source is from another ROCm release than the rest, or than pkgver.

    A line was missed in the last update.
    """
    by_release = defaultdict(list)
    for source, download in facts.downloads().items():
        if download.release:
            by_release[download.release].append(source)
    if not by_release:
        return
    intended = _intended_release(by_release, facts.pkgbuild.first("pkgver"))
    for release, sources in by_release.items():
        if release != intended:
            names = [source.filename for source in sources]
            message = f"{some(names)}: from ROCm {release}, while the package is {intended}"
            hint = "update the file name and its checksum"
            yield facts.problem(sources[0].array, names[0], message, hint)


def _intended_release(by_release: Mapping[Release, Sized], pkgver: str) -> Release:
    stated = read_release(pkgver)
    fitting = [release for release in by_release if release == stated or release.series == pkgver]
    commonest = max(fitting or by_release, key=lambda release: (len(by_release[release]), release))
    # A pkgver that is far from every source is the version of something else, such as the driver.
    if stated and not fitting and abs(stated.major - commonest.major) <= 1:
        return stated
    return commonest
