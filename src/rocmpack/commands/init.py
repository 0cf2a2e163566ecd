"""The first files of a packaging repository: a recipe, and the set-up for CI and the bot."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import tomlkit
from msgspec import Struct
from tomlkit import TOMLDocument

from rocmpack.formats.bash.pkgbuild import load_pkgbuild, texts_beside
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.messages import RocmpackError, some
from rocmpack.needs.application import expected_by, read_application, wanted_by
from rocmpack.recipe.parse import built_in_text, parse_recipe, shipped_text
from rocmpack.recipe.schema import Wanted
from rocmpack.recipe.standalone import as_toml
from rocmpack.render.template import fill
from rocmpack.repo.atomic import write_files
from rocmpack.repo.history import installed_from
from rocmpack.repo.published import KEPT
from rocmpack.repo.workspace import BUILT_IN, Workspace
from rocmpack.takeover.adopt import adopt
from rocmpack.takeover.clone import clone_at, restore

_ADOPTED = "# A rocmpack recipe, started from a hand-written PKGBUILD.\n"
_WANTED = """
# Only these are packaged, with what they link and open, and their data.
{keep}
# What the application loads. It is an error if any of it does not resolve with runtime alone.
{expect}"""
_SLIM = """
# Data for other GPUs is left out.
[slim]
gfx = []
# prune_libraries = true  # also cut their code out of libraries; this changes bytes
"""


class Draft(Struct):
    """A recipe that is not written yet."""

    document: TOMLDocument
    release: str = ""  # the one to pin first, if there is reason to prefer one
    left_behind: list[str] = []
    advice: list[str] = []
    local_files: dict[str, bytes] = {}
    published: bytes = b""  # the record of it
    add_on: str = ""  # the tables that a recipe of the same name could take instead

    def append(self, text: str) -> None:
        self.document = tomlkit.parse(self.document.as_string() + text)


def start(name: str | None, source: str | None, like: str | None, origin: Path | None) -> Draft:
    clone = clone_at(origin) if origin else None
    if clone:
        draft = _from_clone(clone)
    elif origin:
        pkgbuild = origin / "PKGBUILD" if origin.is_dir() else origin
        draft = _from_pkgbuild(pkgbuild, name)
    elif like is not None:
        draft = Draft(tomlkit.parse(shipped_text(like)))
    else:
        draft = Draft(tomlkit.parse(built_in_text(source or "rpm")))
        name = name or BUILT_IN
    if name:
        draft.document["name"] = name.strip()
    return draft


def _from_clone(clone: Path) -> Draft:
    restored = restore(clone)
    draft = Draft(tomlkit.parse(restored.text), local_files=restored.local_files)
    draft.release = restored.release.directory if restored.release else ""
    draft.published = restored.record
    if not restored.record:
        draft.left_behind = [f"what is published: that is in the clone of {restored.name}"]
    return draft


def _from_pkgbuild(path: Path, name: str | None) -> Draft:
    pkgbuild = load_pkgbuild(path)
    facts = Handwritten(pkgbuild, texts_beside(path, pkgbuild))
    adopted = adopt(facts, str(path), name)
    document = tomlkit.parse(_ADOPTED + as_toml(adopted.settings))
    if follows := document.get("follows"):
        follows.comment("what users have now; every version will be above it")
    directory = adopted.release.directory if adopted.release else ""
    return Draft(document, directory, adopted.left_behind, adopted.advice, add_on=adopted.add_on)


def keep_gpus(draft: Draft, gfx: Sequence[str]) -> None:
    if "slim" not in draft.document:
        draft.append(_SLIM)
    draft.document.setdefault("slim", {})["gfx"] = list(gfx)


def keep_needs_of(draft: Draft, paths: Sequence[Path]) -> None:
    applications = [read_application(path) for path in paths]
    if "keep" in draft.document or "expect" in draft.document:
        message = "the recipe to start from already says what to keep or expect"
        raise RocmpackError(message, "leave out --for, or start from --source")
    keep = _as_table("keep", wanted_by(applications))
    expect = _as_table("expect", expected_by(applications))
    draft.append(_WANTED.format(keep=keep, expect=expect))

    for application in applications:
        if unknown := [*application.unexplained, *application.unread]:
            names = some(dict.fromkeys(unknown))
            draft.left_behind.append(f"what these need, which is not known: {names}")

    # The latest release may have other sonames.
    majors = {application.major for application in applications if application.major}
    if not draft.release:
        draft.release = f"{majors.pop()}.N" if len(majors) == 1 else "RELEASE"


def _as_table(key: str, wanted: Wanted) -> str:
    return as_toml({key: msgspec.to_builtins(wanted)})


def add_recipe(workspace: Workspace, draft: Draft) -> list[str]:
    """Check a new recipe and write it. Returns its path, and those that go with it."""
    text = draft.document.as_string()
    recipe = parse_recipe(text.encode(), "the new recipe", lambda path, _: draft.local_files[path])
    if os.path.lexists(workspace.root / recipe.path):
        hint = "give the new recipe another name, or remove that one"
        if draft.add_on:
            hint = f"if that is the ROCm that the add-on is for, add this to it:\n{draft.add_on}"
        raise RocmpackError(f"{recipe.path} exists already", hint)
    files = {recipe.path: text.encode()}
    for path, content in draft.local_files.items():
        file = workspace.root / path
        if not os.path.lexists(file):
            files[path] = content
        elif not file.is_file() or file.read_bytes() != content:
            raise RocmpackError(f"{path} exists already, with other content", "move it away")
    if draft.published:
        files[f"out/{recipe.name}/{KEPT}"] = draft.published
    write_files({workspace.root / path: content for path, content in files.items()})
    return list(files)


def add_missing(workspace: Workspace, files: Mapping[str, str]) -> list[str]:
    """Write the files that are not there yet, and return their paths."""
    missing = [path for path in files if not os.path.lexists(workspace.root / path)]
    write_files({workspace.root / path: files[path].encode() for path in missing})
    return missing


def ci_files() -> dict[str, str]:
    url, commit = installed_from()
    return {
        ".github/workflows/rocmpack.yml": fill("workflow", url=url, commit=commit),
        ".github/workflows/rocmpack-bump.yml": fill("bot", url=url, commit=commit),
        ".pre-commit-config.yaml": fill("pre-commit", url=url, commit=commit),
    }
