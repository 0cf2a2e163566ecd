"""The recipe and its local files, back from an AUR clone that `export` wrote."""

from pathlib import Path

import tomlkit
from tomlkit import TOMLDocument

from rocmpack.formats.bash.expand import is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.recipe.document import MAX_BYTES
from rocmpack.recipe.parse import parse_recipe
from rocmpack.recipe.standalone import IN_CLONE, without_preface
from rocmpack.system.relations import related_name
from rocmpack.takeover.adopt import published_version


def restore(clone: Path, pkgbuild: Pkgbuild) -> tuple[TOMLDocument, dict[str, bytes]]:
    """The recipe, and its local files by their paths in the repository."""

    def read(path: str, limit: int) -> bytes:
        """A clone is flat, and a link in it is no file of its own."""
        name = path.removeprefix("recipes/")
        if "/" in name or name == path or (clone / name).is_symlink():
            raise FileNotFoundError(2, "It is not a file of the clone", path)
        with (clone / name).open("rb") as file:
            return file.read(limit)

    data = read(f"recipes/{IN_CLONE}", MAX_BYTES + 1)
    recipe = parse_recipe(data, str(clone / IN_CLONE), read)
    text = data.decode("utf-8-sig").replace("\r\n", "\n")
    document = tomlkit.parse(without_preface(text))

    # The lock stayed behind, and with it the pkgrel and the packages that have ended.
    version = published_version(pkgbuild)
    packages = pkgbuild.known("pkgname") or []
    replaced = map(related_name, filter(is_known, pkgbuild.everywhere("replaces")))
    typed = set(map(related_name, recipe.arch.replaces))
    ended = sorted(set(replaced) - typed - set(packages))
    if version and packages and (version.release != "1" or ended):
        document["follows"] = {"version": str(version), "packages": packages + ended}
    files = {file.source: file.source_bytes for file in recipe.file if file.source}
    return document, files
