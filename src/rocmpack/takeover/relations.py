"""A recipe's `[arch]` table: what a hand-written PKGBUILD says that rocmpack would not derive."""

import re
from collections import defaultdict

import tomli_w
from msgspec import Struct

from rocmpack.formats.bash.expand import is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.messages import RocmpackError, some
from rocmpack.recipe.parse import parse_recipe
from rocmpack.system import officials
from rocmpack.system.distros import distros
from rocmpack.system.relations import SHARED_NAMES, is_foreign_name, is_soname, related_name

_ARRAYS = ("depends", "optdepends", "provides", "conflicts", "replaces", "groups", "backup")
_LEAST_RECIPE = {"name": "a", "source": {"url": "https://example.invalid", "rpms": ["a"]}}
# It is empty now, and stands for libraries that are found in the binaries.
_COMPILER_LIBRARIES = "gcc-libs"


class Relations(Struct, frozen=True):
    carried: dict[str, list[str]]
    left_behind: list[str]


def recipe_takes(settings: dict[str, object]) -> bool:
    try:
        parse_recipe(tomli_w.dumps(_LEAST_RECIPE | settings).encode(), "the new recipe")
    except RocmpackError:
        return False
    return True


def sort_out(pkgbuild: Pkgbuild) -> Relations:
    own_names = {*pkgbuild.get("pkgname"), *pkgbuild.get("pkgbase")}
    pkgbuild = pkgbuild.of_package(pkgbuild.first("pkgname"))  # it becomes the runtime package
    carried = defaultdict(list)
    left_behind = []
    for array in _ARRAYS:
        dropped = defaultdict(list)
        for item in _items(pkgbuild, array):
            if reason := _reason_to_drop(array, item, own_names):
                dropped[reason].append(related_name(item) if is_known(item) else "...")
            else:
                carried[array].append(_for_any_release(array, item, pkgbuild.first("pkgver")))
        left_behind += [f"{array}: {some(names)} ({reason})" for reason, names in dropped.items()]
    return Relations(dict(carried), left_behind)


def _items(pkgbuild: Pkgbuild, array: str) -> list[str]:
    items = []
    for name in pkgbuild.suffixed(array):
        items += pkgbuild.variables.get(name, [])
    return [" ".join(item.split()) for item in dict.fromkeys(items) if item.strip()]


def _reason_to_drop(array: str, item: str, own_names: set[str]) -> str:
    name = related_name(item)
    if not is_known(item):
        return "only running the PKGBUILD could tell"
    if not recipe_takes({"arch": {array: [item]}}):
        return "a recipe cannot hold it"
    if array in ("groups", "backup"):
        return ""
    if is_foreign_name(name):
        return "no Arch package has such a name"
    if array == "replaces":
        return ""
    if name in own_names or name in _rocm_packages() or name in SHARED_NAMES:
        return "this follows from the contents"
    if array == "depends" and (name in _library_packages() or is_soname(name)):
        return "this is worked out from the binaries"
    return ""


def _rocm_packages() -> set[str]:
    arch = officials.arch()
    return {*arch.packages, *arch.metas, *arch.rivals, *arch.virtual.values()}


def _library_packages() -> set[str]:
    return {_COMPILER_LIBRARIES, *(provider.arch for provider in distros().libraries)}


def _for_any_release(array: str, item: str, pkgver: str) -> str:
    if array == "provides" and item == related_name(item) and not is_soname(item):
        return item + "={version}"
    if pkgver and array == "provides":
        return re.sub(rf"={re.escape(pkgver)}(-\d+)?$", "={version}", item)
    return item
