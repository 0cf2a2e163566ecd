"""A recipe that takes over from a hand-written PKGBUILD, so that its users notice nothing."""

import re
from collections.abc import Iterator

from msgspec import Struct

from rocmpack.formats.bash.expand import elided
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.messages import counted, some
from rocmpack.recipe.document import Document, one_line
from rocmpack.recipe.standalone import as_toml
from rocmpack.system import officials
from rocmpack.system.download import without_query
from rocmpack.system.relations import Version, related_name, without_devel
from rocmpack.system.release import Release
from rocmpack.takeover.files import carry_files, directories_that_become_links
from rocmpack.takeover.packages import Packages, package_names, recipe_takes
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
    name = name or _recipe_name(pkgbuild, sources)
    packages = Packages(pkgbuild, name, left_behind)
    source_names = [table["name"] for table in sources.named]
    if sources.main:
        package_tables = packages.as_repack(source_names)
        advice = list(_advice_on_upgrading(facts, sources, name))
    else:
        package_tables = packages.as_add_on(source_names)
        advice = _advice_on_add_on(pkgbuild, name)

    source_tables = [*sources.main, *sources.named]
    is_single = len(source_tables) == 1 and not sources.named
    keys = {
        "name": name,
        "extends": sources.extends,
        "description": package_tables.pop("description", ""),
        **_identity(pkgbuild, sources.release, left_behind),
        "devel": package_tables.pop("devel"),
        "source": source_tables[0] if is_single else source_tables,
        **package_tables,
        **carry_files(facts, left_behind),
    }
    settings = {key: value for key, value in keys.items() if value}
    left_behind += _left_behind(pkgbuild, sources)
    once_each = list(dict.fromkeys(left_behind))
    add_on = ""
    if not sources.main:
        add_on = as_toml({"source": keys["source"], "package": keys["package"]})
    return Adopted(settings, sources.release, once_each, advice, add_on)


def _recipe_name(pkgbuild: Pkgbuild, sources: Sources) -> str:
    if not sources.main:
        return rocm_depended_on(pkgbuild) or _USUAL_HOST
    if names := package_names(pkgbuild):
        return names[0]
    return pkgbuild.first("pkgbase") or _USUAL_HOST


def _identity(pkgbuild: Pkgbuild, release: Release | None, left_behind: list[str]) -> Document:
    maintainers, contributors = _people(pkgbuild.text)
    identity: Document = {
        "maintainer": maintainers[0] if maintainers else "",
        "co_maintainers": maintainers[1:],
        "contributors": contributors,
        "homepage": without_query(pkgbuild.first("url")),
        **_versioning(pkgbuild, release),
    }
    if "follows" not in identity:
        left_behind.append("the version: write the one that users have in [follows]")

    carried: Document = {}
    for key, value in identity.items():
        if value and recipe_takes(carried | {key: value}):
            carried[key] = value
        elif value:
            left_behind.append(f"{key}: a recipe cannot hold {value}")
    return carried


def _versioning(pkgbuild: Pkgbuild, release: Release | None) -> Document:
    typed_epoch = pkgbuild.first("epoch")
    epoch = int(typed_epoch) if re.fullmatch(r"[0-9]{1,9}", typed_epoch) else 0
    pkgver = pkgbuild.first("pkgver")
    pkgrel = pkgbuild.first("pkgrel")
    is_told = pkgver and pkgrel and pkgbuild.known("epoch") is not None
    if not is_told:
        return {"epoch": epoch}

    published = Version(epoch, pkgver, pkgrel)
    # Our pkgver is the release, and theirs may be a higher number, such as the driver's.
    if release and Version(epoch, str(release)) < published:
        epoch += 1
    follows = {"version": str(published), "packages": package_names(pkgbuild)}
    return {"epoch": epoch, "follows": follows}


def _people(text: str) -> tuple[list[str], list[str]]:
    """The maintainers and the contributors. One who has stepped down is a contributor."""
    maintainers: list[str] = []
    contributors: list[str] = []
    for found in _PERSON.finditer(text):
        lines = found["people"].split("\n#")
        people = [one_line(line) for line in lines if line.strip()]
        if found["role"].lower() == "maintainer" and not found["past"]:
            maintainers += people
        else:
            contributors += people
    return maintainers, contributors


def _left_behind(pkgbuild: Pkgbuild, sources: Sources) -> Iterator[str]:
    for name, reason in _NOT_CARRIED.items():
        if any(pkgbuild.known_items(name)):
            yield f"{name}: {reason}"

    provides = {related_name(item) for item in pkgbuild.known_items("provides")}
    official = sorted(provides.intersection(officials.arch().packages))
    if official:
        yield f"provides: {some(official)} (each is derived from its files; export names any loss)"

    yield "the checksums: bump pins the files afresh, so compare the new sums with the old"
    if any("unsigned" in table for table in sources.main):
        yield "signatures: AMD did not sign these rpms, so the source is unsigned"

    taken = {download.url for download in sources.downloads}
    others = []
    for source in pkgbuild.sources():
        if without_query(source.url) not in taken:
            others.append(elided(source.filename))
    if others:
        count = counted(len(others), "source")
        yield f"{count} from elsewhere: {some(others, 8)}"


def _advice_on_add_on(pkgbuild: Pkgbuild, host: str) -> list[str]:
    add_on = pkgbuild.first("pkgname")
    return [
        f"{add_on} is an add-on, which is checked against {host} and depends on it.",
        f"If {host} is not yours, publish only the clone of {add_on}.",
    ]


def _advice_on_upgrading(facts: Handwritten, sources: Sources, name: str) -> Iterator[str]:
    pkgbuild = facts.pkgbuild
    pkgbase = pkgbuild.first("pkgbase")
    if pkgbase and pkgbase != name:
        yield f"The pkgbase was {pkgbase} and is now {name}, which is another AUR repository."

    accounted = [name, *pkgbuild.get("pkgname"), *pkgbuild.everywhere("conflicts")]
    for rival in officials.arch().rivals:
        if without_devel(rival) == name and rival not in accounted:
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
