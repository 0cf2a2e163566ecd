"""The first files of a packaging repository: a recipe, and the set-up for CI and the bot."""

import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib import metadata

import tomli_w

from rocmpack.messages import RocmpackError
from rocmpack.needs.application import Application, NeedKind
from rocmpack.recipe.parse import parse_recipe, renamed, shipped_text
from rocmpack.render.template import fill
from rocmpack.repo.atomic import write_files
from rocmpack.repo.workspace import BUILT_IN, Workspace
from rocmpack.tree.entry import library_stem

_BITCODE = "amdgcn/bitcode"
# Over https, what stands before an @ is a secret.
_REACHABLE_URL = re.compile(r"(https://|ssh://(\w+@)?)[\w:./~+-]+")
_SLIM_GPUS = re.compile(r"^(\[slim\]\n.*?)^gfx = \[.*?\]", re.MULTILINE | re.DOTALL)
_ADOPTED = "# A rocmpack recipe, started from a hand-written PKGBUILD.\n"
_WANTED = """
# Only these are packaged, with what they link and open, and their data.
{keep}
# What the application loads. It is an error if any of it does not resolve with runtime alone.
{expect}"""
_SLIM = """
# Data for other GPUs is left out.
[slim]
{gfx}
# prune_libraries = true  # also cut their code out of libraries; this changes bytes
"""


def recipe_text(
    name: str,
    settings: Mapping[str, object],
    applications: Sequence[Application],
    gfx: Sequence[str],
    like: str = BUILT_IN,
) -> str:
    """A shipped recipe under a new name, or one made of `settings`, slimmed as asked."""
    if settings:
        text = _ADOPTED + tomli_w.dumps({"name": name, **settings})
    else:
        text = renamed(shipped_text(like), name)
    if applications:
        if {"keep", "expect"} & tomllib.loads(text).keys():
            message = "the recipe to start from already says what to keep or expect"
            raise RocmpackError(message, "leave out --for, or start from --source")
        text += _wanted(applications)
    if gfx:
        text = _for_gpus(text, gfx)
    return text


def _for_gpus(text: str, gfx: Sequence[str]) -> str:
    line = f"gfx = {json.dumps(list(gfx))}"
    if "slim" in tomllib.loads(text):
        return _SLIM_GPUS.sub(lambda found: found[1] + line, text)
    return text + _SLIM.format(gfx=line)


def _wanted(applications: Sequence[Application]) -> str:
    libraries = _named(applications, "links", "opens")
    tried = _named(applications, "tries")
    paths = _named(applications, "data")
    if not libraries and not tried:
        names = ", ".join(application.name for application in applications)
        hint = "check with rocmpack needs, or leave out --for"
        raise RocmpackError(f"no need of ROCm was found in {names}", hint)
    keep = {
        "libraries": sorted({f"{library_stem(name)}.so" for name in libraries + tried}),
        "paths": sorted({_BITCODE if path.startswith(_BITCODE) else path for path in paths}),
    }
    expect = {"libraries": libraries, "paths": paths}
    return _WANTED.format(
        keep=tomli_w.dumps({"keep": keep}, indent=2),
        expect=tomli_w.dumps({"expect": expect}, indent=2),
    )


def _named(applications: Sequence[Application], *kinds: NeedKind) -> list[str]:
    names: set[str] = set()
    for application in applications:
        names.update(application.named(*kinds))
    return sorted(names)


def add_recipe(workspace: Workspace, text: str) -> str:
    """Check a new recipe and write it. Returns its path."""
    path = parse_recipe(text.encode(), "the new recipe").path
    if not add_missing(workspace, {path: text}):
        hint = "give the new recipe another name, or remove that one"
        raise RocmpackError(f"{path} exists already", hint)
    return path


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


def installed_from() -> tuple[str, str]:
    """The git URL and commit of this rocmpack, if it came from one that others can reach."""
    origin = json.loads(metadata.distribution("rocmpack").read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    commit = origin.get("vcs_info", {}).get("commit_id", "")
    if commit and _REACHABLE_URL.fullmatch(url):
        return url, commit
    return "", ""
