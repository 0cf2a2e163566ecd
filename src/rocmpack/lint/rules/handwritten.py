"""Rules for what a hand-written PKGBUILD says and downloads. What is unknown is no finding."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sized
from itertools import chain

from msgspec import Struct

from rocmpack.formats.bash.expand import SEVERAL, elided, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild, SourceItem
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import counted, some
from rocmpack.system import officials, spdx
from rocmpack.system.download import Download, conventions, read_download
from rocmpack.system.relations import (
    SHARED_NAMES,
    Relation,
    is_devel_name,
    is_soname,
    related_name,
    without_devel,
)
from rocmpack.system.release import Release, read_release
from rocmpack.system.rocm import is_moving_url
from rocmpack.tree.paths import parent

_DIGESTS = ("ck", "md5", "sha1", "sha224", "sha256", "sha384", "sha512", "b2")
SUMS = [f"{digest}sums" for digest in _DIGESTS]
_IN_SRCINFO = ("pkgver", "pkgrel", "epoch", "pkgdesc", "url", "arch", "license", "options")
_RELATIONS = ("depends", "makedepends", "optdepends", "provides", "conflicts")
_NAMING = ("pkgbase", "pkgname", "depends", "optdepends", "conflicts", "replaces")
_MOST_NAMES = 5
_SIGNATURES = (".sig", ".sign", ".asc")


class Handwritten(Struct, frozen=True):
    pkgbuild: Pkgbuild
    beside: Mapping[str, str]  # the text of its .SRCINFO and of some local sources, by name

    def problem(self, variable: str, subject: str, message: str, hint: str) -> Problem:
        """A problem at the line that sets a variable."""
        line = self.line_of(variable)
        return Problem(elided(subject), elided(message), hint, line=line)

    def line_of(self, variable: str) -> int:
        """Where it is first set: at the top, for an architecture, or else in a function."""
        for name in self.pkgbuild.suffixed(variable):
            if name in self.pkgbuild.lines:
                return self.pkgbuild.lines[name]
        assignments = (f"{variable}=", f"{variable}+=")
        lines = self.pkgbuild.text.split("\n")
        for number, line in enumerate(lines, start=1):
            if line.lstrip().startswith(assignments):
                return number
        return 0

    def downloads(self) -> dict[SourceItem, Download]:
        """The sources that are rpms, debs or prebuilt tarballs."""
        found = {}
        for source in self.pkgbuild.sources():
            if download := read_download(source.url) or read_download(source.filename):
                found[source] = download
        return found

    def sums(self, array: str) -> dict[str, list[str]]:
        """The checksum arrays that go with a source array."""
        variables = self.pkgbuild.variables
        suffix = array.removeprefix("source")
        names = [name + suffix for name in SUMS]
        return {name: variables[name] for name in names if name in variables}


@blind_spot("pkgbuild")
def beyond_the_text(facts: Handwritten) -> Iterator[str]:
    yield "the files that a PKGBUILD packages; build it, and lint the result"
    arrays = ["source", *SUMS, "options", "license", *_RELATIONS]
    pkgbuild = facts.pkgbuild
    unknown = [name for name in arrays if pkgbuild.known_items(name) != pkgbuild.everywhere(name)]
    if pkgbuild.is_opaque:
        yield "what the PKGBUILD sets through source or eval"
    elif unknown:
        yield f"what only running the PKGBUILD could tell of {', '.join(unknown)}"


@rule("stripping-enabled", "error", "pkgbuild")
def stripping_enabled(facts: Handwritten) -> Problems:
    """makepkg strips binaries unless told not to, which removes sections that GPU code needs."""
    pkgbuild = facts.pkgbuild
    is_repack = facts.downloads() or pkgbuild.first("pkgname").endswith("-bin")
    options = pkgbuild.everywhere("options")
    if is_repack and "!strip" not in options and all(map(is_known, options)):
        hint = "set options=('!strip' '!debug' staticlibs)"
        yield facts.problem("options", "options", "options does not have !strip", hint)


@rule("non-spdx-licence", "warning", "pkgbuild")
def non_spdx_licence(facts: Handwritten) -> Problems:
    """Arch wants SPDX identifiers in `license`, or `LicenseRef-NAME` where there is none."""
    for name in facts.pkgbuild.known_items("license"):
        if not spdx.is_expression(name):
            hint = "use an identifier such as MIT, or LicenseRef-NAME"
            message = f"the licence {name} is not SPDX"
            yield facts.problem("license", name, message, hint)


@rule("stale-srcinfo", "error", "pkgbuild")
def stale_srcinfo(facts: Handwritten) -> Problems:
    """The .SRCINFO beside the PKGBUILD says something else, and it is all that the AUR reads."""
    if ".SRCINFO" not in facts.beside:
        return
    recorded = _read_srcinfo(facts.beside[".SRCINFO"])
    names = ["pkgname", *_IN_SRCINFO, "noextract"]
    for array in ("source", *_RELATIONS, *SUMS):
        names += facts.pkgbuild.suffixed(array)
    differing = []
    for name in names:
        values = facts.pkgbuild.known(name)
        if values is not None and _tidied(values) != _tidied(recorded[name]):
            differing.append(name)
    if differing:
        message = f".SRCINFO differs from the PKGBUILD in {', '.join(differing)}"
        hint = "run makepkg --printsrcinfo > .SRCINFO"
        yield facts.problem(differing[0], ".SRCINFO", message, hint)


def _read_srcinfo(text: str) -> dict[str, list[str]]:
    """The values that all packages share, and the packages' names."""
    recorded: dict[str, list[str]] = defaultdict(list)
    for line in text.split("\n"):
        key, _, value = map(str.strip, line.partition("="))
        if key == "pkgname" or "pkgname" not in recorded:
            recorded[key].append(value)
    return recorded


def _tidied(values: list[str]) -> list[str]:
    return [" ".join(value.split()) for value in values if value.strip()]


@rule("crlf-line-ends", "error", "pkgbuild")
def crlf_line_ends(facts: Handwritten) -> Problems:
    """The PKGBUILD has Windows line ends, which makepkg refuses."""
    if facts.pkgbuild.has_crlf:
        hint = "convert them to LF, and check git's core.autocrlf"
        yield Problem("PKGBUILD", "lines end in CRLF", hint, line=1)


@rule("impossible-name", "warning", "pkgbuild")
def impossible_name(facts: Handwritten) -> Problems:
    """A name cannot be an Arch package's: it has a capital, or it is Debian's or Fedora's.

    The AUR allows no capitals, and Arch has no `-dev` packages of ROCm's parts. A conflict with
    such a name keeps nothing out.
    """
    for array, names in _names_with(facts, has_capital):
        first = names[0]
        listed = some(names, _MOST_NAMES)
        message = f"{array} has {listed}, and the AUR allows no capital in a name"
        yield facts.problem(array, first, message, f"write {first.lower()}")
    for array, names in _names_with(facts, arch_name_of_devel):
        first = names[0]
        listed = some(names, _MOST_NAMES)
        distro = "Debian" if first.endswith("-dev") else "Fedora"
        message = f"{array} has names that are {distro}'s: {listed}"
        hint = f"use Arch's names, such as {arch_name_of_devel(first)} for {first}"
        yield facts.problem(array, first, message, hint)


def has_capital(name: str) -> bool:
    return name != name.lower() and not is_soname(name)


def arch_name_of_devel(name: str) -> str:
    """For AMD's name of a development package, the Arch package that has those files."""
    if not is_devel_name(name):
        return ""
    base = without_devel(name).removeprefix("lib")
    base = conventions().arch_names.get(base, base)
    return base if base in officials.arch().packages else ""


def _names_with(
    facts: Handwritten, has_fault: Callable[[str], object]
) -> Iterator[tuple[str, list[str]]]:
    own_names = [name for name in facts.pkgbuild.get("pkgname") if not has_capital(name)]
    for array in _NAMING:
        faulty = []
        for item in facts.pkgbuild.everywhere(array):
            name = related_name(item)
            if is_known(name) and name not in own_names and has_fault(name):
                faulty.append(name)
        if faulty:
            yield array, list(dict.fromkeys(faulty))


@rule("unversioned-provides", "warning", "pkgbuild")
def unversioned_provides(facts: Handwritten) -> Problems:
    """A name in `provides` has no version.

    pacman then does not take the package for a dependency such as `rocm-core>=6`.
    """
    bare = []
    for item in facts.pkgbuild.known_items("provides"):
        provided = Relation.parse(item)
        needs_version = provided.name not in SHARED_NAMES and not is_soname(provided.name)
        if needs_version and not provided.version:
            bare.append(provided.name)
    if bare:
        message = f"provides has no version for {some(bare, _MOST_NAMES)}"
        hint = f'write "{bare[0]}=$pkgver"'
        yield facts.problem("provides", bare[0], message, hint)


@rule("checksum-count", "error", "pkgbuild")
def checksum_count(facts: Handwritten) -> Problems:
    """A checksum array is not as long as its source array, so makepkg stops."""
    for array in facts.pkgbuild.suffixed("source"):
        sources = facts.pkgbuild.get(array)
        sums = facts.sums(array)
        if not sums and not facts.pkgbuild.is_opaque:
            sums = {"sha256sums": []}
        for name, values in sums.items():
            if _are_countable(sources, values) and len(sources) != len(values):
                items = counted(len(sources), "item")
                message = f"{array} has {items}, and {name} has {len(values)}"
                place = name if facts.sums(array) else array
                yield facts.problem(place, name, message, "run updpkgsums")


def _are_countable(*arrays: list[str]) -> bool:
    return not any(SEVERAL in value for value in chain(*arrays))


@rule("skipped-checksum", "error", "pkgbuild")
def skipped_checksum(facts: Handwritten) -> Problems:
    """A download has SKIP for a checksum.

    AMD replaces files under the same name, and nobody would notice.
    """
    for array in facts.pkgbuild.suffixed("source"):
        sums = facts.sums(array)
        if not _are_countable(facts.pkgbuild.get(array), *sums.values()):
            continue
        sources = [source for source in facts.pkgbuild.sources() if source.array == array]
        filenames = {source.filename for source in sources}
        skipped = []
        for source, *values in zip(sources, *sums.values(), strict=False):
            is_skipped = set(values) == {"SKIP"}
            if is_skipped and _needs_checksum(source, filenames):
                skipped.append(source.filename)
        if skipped:
            message = f"SKIP is the checksum of {some(skipped)}"
            yield facts.problem(min(sums), skipped[0], message, "run updpkgsums")


def _needs_checksum(source: SourceItem, filenames: set[str]) -> bool:
    is_checkout = re.match(r"(git|svn|hg|bzr|fossil)[+:]", source.url)
    is_signed = any(source.filename + suffix in filenames for suffix in _SIGNATURES)
    if is_checkout or is_signed or source.filename.endswith(_SIGNATURES):
        return False
    return "://" in source.url or read_download(source.filename) is not None


@rule("plain-http", "error", "pkgbuild")
def plain_http(facts: Handwritten) -> Problems:
    """Sources come over http or ftp.

    Whoever is on the path when the sums are updated chooses what gets pinned.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for source in facts.pkgbuild.sources():
        if host := re.match(r"(\w+\+)?(http|ftp)://[^/]*", source.url):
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
            directory = parent(source.url).partition("/pool/")[0]
            arrays.setdefault(directory, source.array)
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
    candidates = fitting or by_release
    _, commonest = max((len(by_release[release]), release) for release in candidates)
    # A pkgver that is far from every source is the version of something else, such as the driver.
    if stated and not fitting and abs(stated.major - commonest.major) <= 1:
        return stated
    return commonest
