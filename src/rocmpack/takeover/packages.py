"""The packages of a hand-written PKGBUILD in a recipe, with what rocmpack would not derive."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from rocmpack.formats.bash.expand import elided, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.gpu.cards import parse_gpus
from rocmpack.lint.rules.handwritten import arch_name_of_devel, has_capital
from rocmpack.messages import RocmpackError, some
from rocmpack.recipe.document import Document, one_line
from rocmpack.recipe.parse import checked
from rocmpack.recipe.schema import escaped
from rocmpack.system import officials
from rocmpack.system.distros import distros
from rocmpack.system.download import conventions
from rocmpack.system.relations import (
    SHARED_NAMES,
    Relation,
    Version,
    is_devel_name,
    is_soname,
    related_name,
)

_ARRAYS = ("depends", "optdepends", "provides", "conflicts", "replaces", "groups", "backup")
_LEAST_RECIPE = {"name": "a", "source": [{"url": "https://example.invalid", "rpms": ["a"]}]}
# It is empty now, and stands for libraries that are found in the binaries.
_COMPILER_LIBRARIES = "gcc-libs"


def recipe_takes(settings: Document) -> bool:
    try:
        checked(_LEAST_RECIPE | settings, "the new recipe")
    except RocmpackError:
        return False
    return True


def package_names(pkgbuild: Pkgbuild) -> list[str]:
    """The main one comes first: that which is named after the pkgbase, or else no -devel."""
    pkgbase = pkgbuild.first("pkgbase")
    names = pkgbuild.known("pkgname") or []
    return sorted(names, key=lambda name: (name != pkgbase, is_devel_name(name)))


class Packages:
    """Each method gives a part of the recipe, and adds to `notes` what it leaves out."""

    def __init__(self, pkgbuild: Pkgbuild, host: str, notes: list[str]) -> None:
        self._pkgbuild = pkgbuild
        self._notes = notes
        names = package_names(pkgbuild)
        self._siblings = {host, *names}
        self._main = names[0] if names else ""
        self._others = names[1:]

    def as_repack(self, sources: Sequence[str]) -> Document:
        main = self._metadata(self._main)
        devel: Document = {}
        claims = []
        for name in self._others:
            if is_devel_name(name) and not devel:
                devel = {"name": name} | self._metadata(name)
            elif claim := _claim_by_name(name, sources):
                claims.append({"name": name} | claim | self._metadata(name))
                self._notes.append(f"what {name} holds: its [[package]] is a guess from its name")
            else:
                self._note_end_of(name)
        return main | {"devel": devel or {"merge": True}, "package": claims}

    def as_add_on(self, sources: Sequence[str]) -> Document:
        unclaimed = list(sources)
        claims = []
        for name in self._others:
            own = [source for source in unclaimed if source in name]
            if own:
                claims.append(self._add_on(name, own))
                unclaimed = [source for source in unclaimed if source not in own]
            else:
                self._note_end_of(name)
        if unclaimed:
            claims.insert(0, self._add_on(self._main, unclaimed))
        return {"devel": {"merge": True}, "package": claims}

    def _add_on(self, name: str, sources: list[str]) -> Document:
        claim = {"name": name, "sources": sources, "separate": True}
        return claim | self._metadata(name)

    def _note_end_of(self, name: str) -> None:
        fate = f"until a [[package]] claims its files, {self._main} has them and replaces it"
        self._notes.append(f"the package {name}: {fate}")

    def _metadata(self, name: str) -> Document:
        package = self._pkgbuild.of_package(name)
        table: Document = {}
        description = one_line(package.first("pkgdesc"))
        if recipe_takes({"description": description}):
            table["description"] = escaped(description)
        elif typed := package.get("pkgdesc"):
            self._notes.append(f"pkgdesc: a recipe cannot hold {elided(typed[0])}")
        for array in _ARRAYS:
            if items := self._carried(package, array):
                table.setdefault("arch", {})[array] = items
        return table

    def _carried(self, package: Pkgbuild, array: str) -> list[str]:
        pkgver = package.first("pkgver")
        items = [one_line(item) for item in package.with_suffixed(array)]
        carried = []
        dropped = defaultdict(list)
        for item in dict.fromkeys(items):
            name = related_name(item)
            if not item or (name in self._siblings and array != "groups"):
                continue
            if reason := _obstacle(array, item):
                dropped[reason].append(elided(name))
            elif not _is_derived(array, Relation.parse(item)):
                carried.append(_for_any_release(array, item, pkgver))
        for reason, names in dropped.items():
            self._notes.append(f"{array}: {some(names)} ({reason})")
        return carried


def _is_derived(array: str, relation: Relation) -> bool:
    """A meta's name is not: its dependants must upgrade even if AMD lacks a member."""
    name = relation.name
    if array == "backup":
        return name.startswith("etc/")
    if array == "depends":
        return name in SHARED_NAMES or _is_library(name)
    is_known_name = name in SHARED_NAMES or _is_archs(name)
    if array == "provides":
        return is_known_name and ":" not in relation.version  # a derived one has no epoch
    if array == "conflicts":
        return is_known_name or name in officials.arch().rivals
    return False


def _is_archs(name: str) -> bool:
    arch = officials.arch()
    return name in arch.packages or name in arch.virtual.values()


def _is_another_rocm(name: str) -> bool:
    arch = officials.arch()
    if name in SHARED_NAMES:
        return False
    return _is_archs(name) or name in arch.metas or name in arch.rivals


def _is_library(name: str) -> bool:
    packages = {provider.arch for provider in distros().libraries}
    return name in packages or name == _COMPILER_LIBRARIES or is_soname(name)


def _obstacle(array: str, item: str) -> str:
    name = related_name(item)
    if not is_known(item):
        return "only running the PKGBUILD could tell"
    if not recipe_takes({"arch": {array: [item]}}):
        return "a recipe cannot hold it"
    if array == "depends" and _is_another_rocm(name):
        return "the recipe has the tree to itself, so add AMD's archives of these to its source"
    if array == "conflicts" and _is_archs(name) and item != name:
        return "a range would weaken the derived conflict; add it if none is derived"
    is_foreign = has_capital(name) or arch_name_of_devel(name)
    if is_foreign and array in ("depends", "optdepends", "conflicts", "replaces"):
        return "no Arch package has such a name"
    return ""


def _for_any_release(array: str, item: str, pkgver: str) -> str:
    if array != "provides":
        return escaped(item)
    relation = Relation.parse(item)
    if relation.version:
        version = Version.parse(relation.version)
    elif is_soname(relation.name):
        return item
    else:
        version = Version(0, pkgver)
    if version.version != pkgver:
        return item
    return f"{relation.name}={Version(version.epoch, '{version}')}"


def _claim_by_name(name: str, sources: Sequence[str]) -> Document:
    """What a package of this name would hold. Empty if the name does not tell."""
    words = name.split("-")
    own = [source for source in sources if source in name]
    if own or (sources and "extras" in words):
        return {"sources": own or list(sources)}
    for word in words:
        if word.startswith("gfx"):
            with suppress(RocmpackError):
                parse_gpus(word)
                return {"gfx": [word]}
        if word in conventions().claims:
            return dict(conventions().claims[word])
    markers = officials.arch().packages.get(name.removesuffix("-bin"))
    if not markers:
        return {}
    marker = markers[0]  # a path, or a library's stem
    return {"paths": [marker]} if "/" in marker else {"libraries": [f"{marker}.so"]}
