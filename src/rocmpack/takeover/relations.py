"""A recipe's `[arch]` table: what a hand-written PKGBUILD says that rocmpack would not derive."""

from collections import defaultdict

from rocmpack.formats.bash.expand import elided, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.lint.rules.handwritten import arch_name_of_devel, has_capital
from rocmpack.messages import RocmpackError, some
from rocmpack.recipe.document import one_line
from rocmpack.recipe.parse import checked
from rocmpack.system import officials
from rocmpack.system.distros import distros
from rocmpack.system.relations import SHARED_NAMES, Relation, Version, is_soname, related_name

_ARRAYS = ("depends", "optdepends", "provides", "conflicts", "replaces", "groups", "backup")
_LEAST_RECIPE = {"name": "a", "source": [{"url": "https://example.invalid", "rpms": ["a"]}]}
# It is empty now, and stands for libraries that are found in the binaries.
_COMPILER_LIBRARIES = "gcc-libs"


def recipe_takes(settings: dict[str, object]) -> bool:
    try:
        checked(_LEAST_RECIPE | settings, "the new recipe")
    except RocmpackError:
        return False
    return True


def sort_out(pkgbuild: Pkgbuild) -> tuple[dict[str, list[str]], list[str]]:
    """The table, and a line for each kind of item that is left out."""
    own_names = {*pkgbuild.get("pkgname"), *pkgbuild.get("pkgbase")}
    pkgbuild = pkgbuild.of_package(pkgbuild.first("pkgname"))  # it becomes the runtime package
    pkgver = pkgbuild.first("pkgver")
    carried = defaultdict(list)
    left_behind = []
    for array in _ARRAYS:
        dropped = defaultdict(list)
        items = map(one_line, pkgbuild.with_suffixed(array))
        for item in dict.fromkeys(filter(None, items)):
            if reason := _reason_to_drop(array, item, own_names):
                dropped[reason].append(elided(related_name(item)))
            else:
                carried[array].append(
                    _for_any_release(item, pkgver) if array == "provides" else item
                )
        for reason, names in dropped.items():
            left_behind.append(f"{array}: {some(names)} ({reason})")
    return dict(carried), left_behind


def _reason_to_drop(array: str, item: str, own_names: set[str]) -> str:
    name = related_name(item)
    if not is_known(item):
        return "only running the PKGBUILD could tell"
    if not recipe_takes({"arch": {array: [item]}}):
        return "a recipe cannot hold it"
    if array in ("groups", "backup"):
        return ""
    if has_capital(name) or arch_name_of_devel(name):
        return "no Arch package has such a name"
    if array == "replaces":
        return ""
    arch = officials.arch()
    rocm_names = {*arch.packages, *arch.metas, *arch.rivals, *arch.virtual.values()}
    if name in own_names or name in rocm_names or name in SHARED_NAMES:
        return "this follows from the contents"
    libraries = {provider.arch for provider in distros().libraries}
    if array == "depends" and (name in libraries or name == _COMPILER_LIBRARIES or is_soname(name)):
        return "this is worked out from the binaries"
    return ""


def _for_any_release(provided: str, pkgver: str) -> str:
    relation = Relation.parse(provided)
    if relation.version:
        is_of_release = Version.parse(relation.version).version == pkgver
    else:
        is_of_release = not is_soname(relation.name)
    return relation.name + "={version}" if is_of_release else provided
