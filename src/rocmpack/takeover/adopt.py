"""A recipe that takes over from a hand-written PKGBUILD, so that its users notice nothing."""

import re
from collections.abc import Iterator

from msgspec import Struct

from rocmpack.formats.bash.expand import elided, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.messages import counted, some
from rocmpack.recipe.document import Document, one_line
from rocmpack.recipe.standalone import as_toml
from rocmpack.system import officials
from rocmpack.system.relations import Version, related_name, without_devel
from rocmpack.system.release import Release
from rocmpack.takeover.files import carry_files, directories_that_become_links
from rocmpack.takeover.packages import Packages, recipe_takes
from rocmpack.takeover.sources import Sources, rocm_depended_on, sources_of

_PERSON = re.compile(
    r"""^\#+\s* (?P<past>(?:former|previous|past|original)[ -])?
        (?:co-?)?(?P<role>maintainer|contribut[oe]r)s? [ \t]*:
        (?P<people> .* (?:\n\#[ \t]{2,}[^:\n]*>[ \t]*$)* )  # more may follow, indented""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_NOT_CARRIED = {
    "license": "it is taken from the archives; set licences to name others",
    "install": "no script is needed; put what it printed in [arch] message",
}
_USUAL_HOST = "rocm-bin"


class Adopted(Struct, frozen=True):
    settings: Document
    release: Release | None
    left_behind: list[str]
    advice: list[str]
    add_on: str  # its own tables, if it is only that


def adopt(facts: Handwritten, where: str, name: str | None) -> Adopted:
    pkgbuild = facts.pkgbuild
    left_behind: list[str] = []
    sources = sources_of(pkgbuild, where)
    packages = Packages(pkgbuild, left_behind)
    source_names = [table["name"] for table in sources.named]
    if sources.main:
        name = name or packages.main or pkgbuild.first("pkgbase") or _USUAL_HOST
        package_tables = packages.as_repack(source_names)
        advice = list(_advice_on_upgrading(facts, sources, name))
    else:
        name = name or rocm_depended_on(pkgbuild) or _USUAL_HOST
        package_tables = packages.as_add_on(source_names)
        advice = [
            f"{packages.main} is an add-on, which is checked against {name} and depends on it. "
            f"If {name} is not yours, publish only the clone of {packages.main}."
        ]

    tables = [*sources.main, *sources.named]
    settings = {
        "name": name,
        "extends": sources.extends,
        "description": package_tables.pop("description", ""),
        **_identity(pkgbuild, packages.names, sources.release, left_behind),
        "devel": package_tables.pop("devel"),
        "source": tables if len(tables) > 1 or sources.named else tables[0],
        **package_tables,
        **carry_files(facts, left_behind),
    }
    left_behind += _left_behind(pkgbuild, sources)
    settings = {key: value for key, value in settings.items() if value}
    add_on = "" if sources.main else as_toml({key: settings[key] for key in ("source", "package")})
    return Adopted(settings, sources.release, list(dict.fromkeys(left_behind)), advice, add_on)


def _published_version(pkgbuild: Pkgbuild) -> Version | None:
    pkgver, pkgrel = pkgbuild.first("pkgver"), pkgbuild.first("pkgrel")
    if not pkgver or not pkgrel or pkgbuild.known("epoch") is None:
        return None
    return Version.parse(f"{pkgbuild.first('epoch') or 0}:{pkgver}-{pkgrel}")


def _identity(
    pkgbuild: Pkgbuild, packages: list[str], release: Release | None, left_behind: list[str]
) -> Document:
    maintainers, contributors = _people(pkgbuild.text)
    epoch = pkgbuild.first("epoch")
    identity: Document = {
        "maintainer": maintainers[0] if maintainers else "",
        "co_maintainers": maintainers[1:],
        "contributors": contributors,
        "homepage": re.split(r"[?#]", pkgbuild.first("url"))[0],
        "epoch": int(epoch) if re.fullmatch(r"[0-9]{1,9}", epoch) else 0,
    }
    if published := _published_version(pkgbuild):
        identity["follows"] = {"version": str(published), "packages": packages}
        # Our pkgver is the release, and theirs may be a higher number, such as the driver's.
        if release and Version(published.epoch, str(release)) < published:
            identity["epoch"] += 1
    else:
        left_behind.append("the version: write the one that users have in [follows]")

    carried: Document = {}
    for key, value in identity.items():
        if value and recipe_takes(carried | {key: value}):
            carried[key] = value
        elif value:
            left_behind.append(f"{key}: a recipe cannot hold {value}")
    return carried


def _people(text: str) -> tuple[list[str], list[str]]:
    """The maintainers and the contributors. One who has stepped down is a contributor."""
    maintainers: list[str] = []
    contributors: list[str] = []
    for found in _PERSON.finditer(text):
        people = filter(None, map(one_line, found["people"].split("\n#")))
        if found["role"].lower() == "maintainer" and not found["past"]:
            maintainers += people
        else:
            contributors += people
    return maintainers, contributors


def _left_behind(pkgbuild: Pkgbuild, sources: Sources) -> Iterator[str]:
    for name, reason in _NOT_CARRIED.items():
        if any(value and is_known(value) for value in pkgbuild.everywhere(name)):
            yield f"{name}: {reason}"
    provides = set(map(related_name, pkgbuild.everywhere("provides")))
    if official := sorted(provides & officials.arch().packages.keys()):
        yield f"provides: {some(official)} (each is derived from its files; export names any loss)"
    yield "the checksums: bump pins the files afresh, so compare the new sums with the old"
    if any("unsigned" in table for table in sources.main):
        yield "signatures: AMD did not sign these rpms, so the source is unsigned"
    taken = tuple(download.url for download in sources.downloads)
    others = [source.filename for source in pkgbuild.sources() if not source.url.startswith(taken)]
    if others:
        yield f"{counted(len(others), 'source')} from elsewhere: {elided(some(others, 8))}"


def _advice_on_upgrading(facts: Handwritten, sources: Sources, name: str) -> Iterator[str]:
    pkgbase = facts.pkgbuild.first("pkgbase")
    if pkgbase and pkgbase != name:
        yield f"The pkgbase was {pkgbase} and is now {name}, which is another AUR repository."
    known = [*facts.pkgbuild.get("pkgname"), *facts.pkgbuild.everywhere("conflicts")]
    for rival in officials.arch().rivals:
        if rival != name and without_devel(rival) == name and rival not in known:
            yield (
                f"{rival} is another pkgbase with files in the same tree, so it will conflict. "
                f"To give both packages, start from rocmpack init --like {name}."
            )
    if directories := directories_that_become_links(facts, sources):
        yield (
            f"A link takes the place of {some(directories)}. Where Python has left files there, "
            'pacman stops with "exists in filesystem", and the user clears them with:'
        )
        yield f"  sudo find {' '.join(directories)} -name __pycache__ -prune -exec rm -r {{}} +"
