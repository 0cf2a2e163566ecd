"""The facts of a hand-written PKGBUILD, and its plainest rules. What is unknown is no finding."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from rocmpack.formats.bash.expand import SEVERAL, UNKNOWN, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild, SourceItem
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import some
from rocmpack.system import spdx
from rocmpack.system.download import Download, read_download
from rocmpack.system.relations import (
    SHARED_NAMES,
    arch_name_of_devel,
    has_capital,
    is_soname,
    related_name,
)

SUMS = (
    "cksums",
    "md5sums",
    "sha1sums",
    "sha224sums",
    "sha256sums",
    "sha384sums",
    "sha512sums",
    "b2sums",
)
_IN_SRCINFO = ("pkgver", "pkgrel", "epoch", "pkgdesc", "url", "arch", "license", "options")
_RELATIONS = ("depends", "makedepends", "optdepends", "provides", "conflicts")

_NAMING = ("pkgbase", "pkgname", "depends", "optdepends", "conflicts", "replaces")
_MOST_NAMES = 5


class Handwritten(Struct, frozen=True):
    pkgbuild: Pkgbuild
    beside: Mapping[str, str]  # the text of its .SRCINFO and local .conf sources, where they exist

    def problem(self, variable: str, subject: str, message: str, hint: str) -> Problem:
        """A problem at the line that sets a variable."""
        return Problem(_elided(subject), _elided(message), hint, line=self.line_of(variable))

    def line_of(self, variable: str) -> int:
        """Where it is first set: at the top, for an architecture, or else in a function."""
        for name in self.pkgbuild.suffixed(variable):
            if name in self.pkgbuild.lines:
                return self.pkgbuild.lines[name]
        for number, line in enumerate(self.pkgbuild.text.split("\n"), start=1):
            if line.lstrip().startswith((f"{variable}=", f"{variable}+=")):
                return number
        return 0

    def downloads(self) -> dict[SourceItem, Download]:
        """The sources that are rpms, debs or prebuilt tarballs."""
        return {
            source: download
            for source in self.pkgbuild.sources()
            if (download := read_download(source.url) or read_download(source.filename))
        }

    def sums(self, array: str) -> dict[str, list[str]]:
        """The checksum arrays that go with a source array."""
        names = [name + array.removeprefix("source") for name in SUMS]
        return {name: self.pkgbuild.get(name) for name in names if name in self.pkgbuild.variables}


def _elided(text: str) -> str:
    return text.replace(SEVERAL, "...").replace(UNKNOWN, "...")


@blind_spot("pkgbuild")
def beyond_the_text(facts: Handwritten) -> Iterator[str]:
    yield "the files that a PKGBUILD packages; build it, and lint the result"
    arrays = ["source", *SUMS, "options", "license", *_RELATIONS]
    unknown = [name for name in arrays if not all(map(is_known, facts.pkgbuild.everywhere(name)))]
    if facts.pkgbuild.is_opaque:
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
    for name in filter(is_known, facts.pkgbuild.everywhere("license")):
        if not spdx.is_expression(name):
            hint = "use an identifier such as MIT, or LicenseRef-NAME"
            yield facts.problem("license", name, f"the licence {name} is not SPDX", hint)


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
        message = f"{array} has {some(names, _MOST_NAMES)}, and the AUR allows no capital in a name"
        yield facts.problem(array, names[0], message, f"write {names[0].lower()}")
    for array, names in _names_with(facts, arch_name_of_devel):
        distro = "Debian" if names[0].endswith("-dev") else "Fedora"
        message = f"{array} has names that are {distro}'s: {some(names, _MOST_NAMES)}"
        hint = f"use Arch's names, such as {arch_name_of_devel(names[0])} for {names[0]}"
        yield facts.problem(array, names[0], message, hint)


def _names_with(
    facts: Handwritten, has_fault: Callable[[str], object]
) -> Iterator[tuple[str, list[str]]]:
    own_names = [name for name in facts.pkgbuild.get("pkgname") if not has_capital(name)]
    for array in _NAMING:
        names = dict.fromkeys(map(related_name, facts.pkgbuild.everywhere(array)))
        known = [name for name in names if is_known(name) and name not in own_names]
        if faulty := list(filter(has_fault, known)):
            yield array, faulty


@rule("unversioned-provides", "warning", "pkgbuild")
def unversioned_provides(facts: Handwritten) -> Problems:
    """A name in `provides` has no version.

    pacman then does not take the package for a dependency such as `rocm-core>=6`.
    """
    bare = [
        item
        for item in facts.pkgbuild.everywhere("provides")
        if is_known(item) and "=" not in item and item not in SHARED_NAMES and not is_soname(item)
    ]
    if bare:
        message = f"provides has no version for {some(bare, _MOST_NAMES)}"
        yield facts.problem("provides", bare[0], message, f'write "{bare[0]}=$pkgver"')
