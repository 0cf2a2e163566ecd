"""A recipe, its local files and what it has published, back from the clones that `export` wrote."""

from pathlib import Path

from msgspec import Struct

from rocmpack.messages import RocmpackError
from rocmpack.recipe.document import MAX_BYTES
from rocmpack.recipe.parse import parse_recipe
from rocmpack.recipe.standalone import IN_CLONE, as_text, without_preface
from rocmpack.repo.written import RECORD, files_in, written_in
from rocmpack.system.relations import Version
from rocmpack.system.release import Release, read_release


class Restored(Struct, frozen=True):
    name: str
    text: str
    local_files: dict[str, bytes]  # by path in the repository
    record: bytes  # of what is published; only the clone of the host's build has it
    release: Release | None


def clone_at(path: Path) -> Path | None:
    """The clone that a path names: itself, its PKGBUILD, or the directory of a recipe's clones."""
    directory = path.parent if path.name in ("PKGBUILD", IN_CLONE) else path
    if (directory / IN_CLONE).is_file():
        return directory
    if not path.is_dir() or (path / "PKGBUILD").exists():
        return None
    clones = [recipe.parent for recipe in path.glob(f"*/{IN_CLONE}")]
    hosts = [clone for clone in clones if _has_record(clone)]
    if len(hosts) != 1:
        raise RocmpackError(f"{path} has no PKGBUILD", "give a PKGBUILD, or one AUR clone")
    return hosts[0]


def _has_record(clone: Path) -> bool:
    return (clone / RECORD).is_file()


def restore(clone: Path) -> Restored:
    def read(path: str, limit: int) -> bytes:
        """A clone is flat, and a link in it is no file of its own."""
        name = path.removeprefix("recipes/")
        if "/" in name or name == path or (clone / name).is_symlink():
            raise FileNotFoundError(2, "It is not a file of the clone", path)
        with (clone / name).open("rb") as file:
            return file.read(limit)

    data = read(f"recipes/{IN_CLONE}", MAX_BYTES + 1)
    recipe = parse_recipe(data, str(clone / IN_CLONE), read)
    text = without_preface(as_text(data))
    local_files = {file.source: file.source_bytes for file in recipe.file if file.source}
    host = clone
    if not _has_record(clone):
        host = clone.resolve().parent / recipe.name
    record = files_in(host, RECORD).get(RECORD, b"")
    return Restored(recipe.name, text, local_files, record, _release_in(clone))


def _release_in(clone: Path) -> Release | None:
    written = written_in(files_in(clone))
    if not written:
        return None
    version = Version.parse(written.version)
    return read_release(version.version)
