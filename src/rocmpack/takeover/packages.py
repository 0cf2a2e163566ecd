"""The packages of a hand-written PKGBUILD in a recipe, with what rocmpack would not derive."""

import re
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


class Packages:
    """Each method gives a part of the recipe, and adds to `notes` what it leaves out."""

    def __init__(self, pkgbuild: Pkgbuild, notes: list[str]) -> None:
        self._pkgbuild = pkgbuild
        self._notes = notes
        self.names = pkgbuild.known("pkgname") or []
        # The main one comes first: that which is named after the pkgbase, or else no -devel.
        self.names.sort(key=lambda name: (name != pkgbuild.first("pkgbase"), is_devel_name(name)))
        self.main = self.names[0] if self.names else ""

    def as_repack(self, sources: Sequence[str]) -> Document:
        tables = self._metadata(self.main)
        tables |= {"devel": {"merge": True}, "package": []}
        for name in self.names[1:]:
            if is_devel_name(name) and "name" not in tables["devel"]:
                tables["devel"] = {"name": name} | self._metadata(name)
            elif claim := _claim_by_name(name, sources):
                tables["package"].append({"name": name} | claim | self._metadata(name))
                self._notes.append(f"what {name} holds: its [[package]] is a guess from its name")
            else:
                hint = f"until a [[package]] claims its files, {self.main} has them and replaces it"
                self._notes.append(f"the package {name}: {hint}")
        return tables

    def as_add_on(self, sources: Sequence[str]) -> Document:
        claims: list[Document] = []
        for name in self.names[1:]:
            if own := [source for source in sources if source in name]:
                claims.append({"name": name, "sources": own})
                sources = [source for source in sources if source not in own]
            else:
                self._notes.append(f"the package {name}: {self.main} has its files and replaces it")
        if sources:
            claims.insert(0, {"name": self.main, "sources": list(sources)})
        for claim in claims:
            claim |= {"separate": True} | self._metadata(claim["name"])
        return {"devel": {"merge": True}, "package": claims}

    def _metadata(self, name: str) -> Document:
        package = self._pkgbuild.of_package(name)
        table: Document = {}
        description = one_line(package.first("pkgdesc"))
        if recipe_takes({"description": description}):
            table["description"] = description
        elif package.get("pkgdesc"):
            self._notes.append(f"pkgdesc: a recipe cannot hold {elided(package.get('pkgdesc')[0])}")
        arch = {array: items for array in _ARRAYS if (items := self._carried(package, array))}
        return table | {"arch": arch} if arch else table

    def _carried(self, package: Pkgbuild, array: str) -> list[str]:
        carried = []
        dropped = defaultdict(list)
        items = map(one_line, package.with_suffixed(array))
        for item in dict.fromkeys(filter(None, items)):
            if reason := _obstacle(array, item):
                dropped[reason].append(elided(related_name(item)))
            elif not self._is_derived(array, related_name(item)):
                carried.append(_for_any_release(array, item, package.first("pkgver")))
        for reason, names in dropped.items():
            self._notes.append(f"{array}: {some(names)} ({reason})")
        return carried

    def _is_derived(self, array: str, name: str) -> bool:
        """Arch's metas are not: their dependants must upgrade even if AMD lacks a member."""
        arch = officials.arch()
        if array == "backup":
            return name.startswith("etc/")
        if array in ("groups", "replaces"):
            return False
        if name in (*self.names, *SHARED_NAMES, *arch.packages, *arch.virtual.values()):
            return True
        if array == "provides":
            return False
        if array == "conflicts":
            return name in arch.rivals
        is_library = name in {provider.arch for provider in distros().libraries} or is_soname(name)
        if array == "depends" and (is_library or name == _COMPILER_LIBRARIES):
            return True
        return name in arch.metas or bool(re.fullmatch(conventions().repack_name, name))


def _obstacle(array: str, item: str) -> str:
    name = related_name(item)
    if not is_known(item):
        return "only running the PKGBUILD could tell"
    if not recipe_takes({"arch": {array: [item]}}):
        return "a recipe cannot hold it"
    is_foreign = has_capital(name) or arch_name_of_devel(name)
    if is_foreign and array in ("depends", "optdepends", "conflicts", "replaces"):
        return "no Arch package has such a name"
    return ""


def _for_any_release(array: str, item: str, pkgver: str) -> str:
    if array != "provides":
        return item
    relation = Relation.parse(item)
    if relation.version:
        is_of_release = Version.parse(relation.version).version == pkgver
    else:
        is_of_release = not is_soname(relation.name)
    return relation.name + "={version}" if is_of_release else item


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
    markers = officials.arch().packages.get(name.removesuffix("-bin"), ())
    libraries = [f"{marker}.so" for marker in markers if "/" not in marker]
    if libraries:
        return {"libraries": libraries[:1]}
    return {"paths": list(markers[:1])} if markers else {}
