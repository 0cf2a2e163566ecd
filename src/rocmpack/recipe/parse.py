"""From a recipe's file, with its bases and local files, to a recipe or to one clear error."""

import posixpath
from collections.abc import Callable
from importlib import resources

from msgspec import structs

from rocmpack.messages import RocmpackError, printable, suggestion
from rocmpack.recipe.document import MAX_BYTES, Document, as_recipe, one_line, read_document
from rocmpack.recipe.precedence import merged
from rocmpack.recipe.problems import PACKAGE_NAME, problems_of
from rocmpack.recipe.schema import DESCRIPTION, Recipe

# Gives at most so many bytes of a path in the repository, or raises OSError.
Read = Callable[[str, int], bytes]

MAX_BASES = 16
MAX_LOCAL_FILE = 16 << 20
_SHIPPED = "rocmpack.recipes"
_BUILT_IN = "builtin:"

# For each format of AMD's, the recipe that `extends = "builtin:FORMAT"` names.
BUILT_INS = {"rpm": "rocm-bin", "deb": "rocm-deb-bin", "tarball": "rocm-tarball-bin"}
_BUILT_IN_NAMES = ", ".join(_BUILT_IN + name for name in BUILT_INS)


def _no_files(path: str, _limit: int) -> bytes:
    raise FileNotFoundError(2, "No such file or directory", path)


def parse_recipe(data: bytes, where: str, read: Read = _no_files, locked_base: str = "") -> Recipe:
    """`locked_base` is the built-in recipe that the last `bump` saw; by default, today's."""
    document: Document = {}
    documents = lineage(data, where, read)
    for path, own in reversed(documents.items()):
        base = _base_name(own)
        if base.startswith(_BUILT_IN):
            document = _built_in(base, path, locked_base)
        document = merged(document, own) if document else own
        recipe = checked(document, path)  # so that a mistake is blamed on the file that has it
    return recipe


def has_newer_base(recipe: Recipe) -> bool:
    """Whether the next `bump` would bring in another built-in recipe than the locked one."""
    if not recipe.base:
        return False
    locked = parse_recipe(recipe.base.encode(), "the lock's base")
    return locked != built_in_recipe(locked.source[0].format)


def lineage(data: bytes, where: str, read: Read) -> dict[str, Document]:
    """A recipe's document by its path, and then that of each base which is not built in."""
    documents: dict[str, Document] = {}
    while True:
        document = documents[where] = read_document(data, where)
        for file in document.get("file", []):
            if "source" in file:
                _read_local_file(file, where, read)
        name = _base_name(document)
        if not name or name.startswith(_BUILT_IN):
            return documents
        where = f"recipes/{name}.toml"
        data = _read_base(name, where, list(documents), read)


def _base_name(document: Document) -> str:
    typed: str = document.get("extends", "")
    return typed.removesuffix(".toml")


def checked(document: Document, where: str) -> Recipe:
    recipe = as_recipe(document, where)
    for problem, hint in problems_of(recipe):
        raise RocmpackError(f"{where}: {printable(problem)}", hint)
    description = recipe.description
    is_from_rpms = all(source.rpms for source in recipe.main_sources)
    if description == DESCRIPTION and not is_from_rpms:
        description = description.replace("rpms", "builds")
    # Stored digests hold these two even at their defaults, and a copy is not left out as one.
    slim = structs.replace(recipe.slim)
    return structs.replace(recipe, description=one_line(description), slim=slim)


def _read_base(name: str, path: str, chain: list[str], read: Read) -> bytes:
    where = chain[-1]
    choices = f"name a recipe beside it, or one of {_BUILT_IN_NAMES}"
    if not PACKAGE_NAME.fullmatch(name):
        raise RocmpackError(
            f"{where} extends {printable(name)}, which is no recipe's name", choices
        )
    if path in chain:
        members = chain[chain.index(path) :]
        cycle = " extends ".join([*members, path])
        raise RocmpackError(f"there is a cycle: {cycle}", "remove extends from one of them")
    if len(chain) > MAX_BASES:
        raise RocmpackError(f"{chain[0]} has more than {MAX_BASES} bases", "merge some of them")
    try:
        return read(path, MAX_BYTES + 1)
    except OSError as error:
        message = f"{where} extends {name}, but {path} cannot be read: {error.strerror}"
        raise RocmpackError(message, choices) from error


def _built_in(name: str, where: str, locked_base: str) -> Document:
    archive_format = name.removeprefix(_BUILT_IN).strip()
    if archive_format not in BUILT_INS:
        message = f"{where} extends {printable(name)}, which rocmpack does not have"
        raise RocmpackError(message, f"write one of {_BUILT_IN_NAMES}")
    text = built_in_text(archive_format)
    if locked_base:
        locked = parse_recipe(locked_base.encode(), f"the locked base of {where}")
        if locked.source[0].format == archive_format:  # otherwise `extends` has been changed
            text = locked_base
    return read_document(text.encode(), name) | {"_base": text}


def local_path(source: str) -> str:
    """Where the source of a `[[file]]` is in the repository."""
    return posixpath.normpath(posixpath.join("recipes", source))


def _read_local_file(file: Document, where: str, read: Read) -> None:
    typed = file["source"]
    subject = f"{where}: the source {printable(typed)}"
    path = local_path(typed)
    top = path.partition("/")[0]
    if top in ("", "..", ".git") or "\0" in path:
        hint = "copy the file into the repository, and give its path from recipes/"
        raise RocmpackError(f"{subject} is outside the repository", hint)
    try:
        content = read(path, MAX_LOCAL_FILE + 1)
    except OSError as error:
        hint = f"a source is relative to the recipe, so put the file at {printable(path)}"
        raise RocmpackError(f"{subject} cannot be read: {error.strerror}", hint) from error
    if len(content) > MAX_LOCAL_FILE:
        message = f"{subject} is larger than {MAX_LOCAL_FILE:,} bytes"
        raise RocmpackError(message, "package a file of that size on its own")
    file["source"] = path
    file["_source_bytes"] = content


def built_in_recipe(archive_format: str) -> Recipe:
    text = built_in_text(archive_format)
    return parse_recipe(text.encode(), "the built-in recipe")


def built_in_text(archive_format: str = "rpm") -> str:
    return shipped_text(BUILT_INS[archive_format])


def shipped_names() -> list[str]:
    names = []
    for file in resources.files(_SHIPPED).iterdir():
        if file.name.endswith(".toml"):
            names.append(file.name.removesuffix(".toml"))
    return sorted(names)


def shipped_text(typed: str) -> str:
    name = typed.strip().lower().removesuffix(".toml")
    names = shipped_names()
    if name not in names:
        choices = ", ".join(names)
        hint = suggestion(name, names, f"pick one of {choices}")
        raise RocmpackError(f"rocmpack ships no recipe named {printable(typed)}", hint)
    file = resources.files(_SHIPPED) / f"{name}.toml"
    return file.read_text(encoding="utf-8")
