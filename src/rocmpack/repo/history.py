"""What git knows: a recipe and its lock in a commit, and clones inside `out/`."""

import errno
import io
import subprocess
from pathlib import Path

from rocmpack.lock.pins import LOCK_FILES, PINS, parse_lock
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.parse import parse_recipe
from rocmpack.tree.patterns import matches_any

_GITLINK = "160000"


def committed_plan(root: Path, name: str, reference: str) -> Plan:
    if plan := plan_at(root, name, reference):
        return plan
    hint = "name a commit that has both, or commit them first"
    raise RocmpackError(f"{reference} has no recipes/{name}.toml with a lock", hint)


def plan_at(root: Path, name: str, reference: str) -> Plan | None:
    """None if the commit lacks the recipe or its lock."""
    recipe_path = f"recipes/{name}.toml"
    lock_path = f"recipes/{name}.lock"
    files = _files_at(root, reference, recipe_path, lock_path)
    if recipe_path not in files or f"{lock_path}/{PINS}" not in files:
        return None
    in_lock = {path.removeprefix(f"{lock_path}/"): content for path, content in files.items()}
    lock_files = {path: in_lock[path] for path in in_lock if matches_any(path, LOCK_FILES)}
    lock = parse_lock(lock_files, f"{reference}:{lock_path}")

    def read(path: str, limit: int) -> bytes:
        if path not in (found := _files_at(root, reference, path)):
            raise FileNotFoundError(errno.ENOENT, f"it is not in {reference}", path)
        return found[path][:limit]

    return make_plan(parse_recipe(files[recipe_path], recipe_path, read, lock.base), lock)


def _files_at(root: Path, reference: str, *paths: str) -> dict[str, bytes]:
    """The files of a commit that are at or under these paths."""
    listing = _git(root, "ls-tree", "-r", "-z", "--end-of-options", reference, *paths)
    blobs = {}
    for row in listing.split(b"\0")[:-1]:
        facts, path = row.split(b"\t", 1)
        _mode, kind, blob = facts.split()
        if kind == b"blob":
            blobs[path.decode(errors="replace")] = blob

    request = b"".join(blob + b"\n" for blob in blobs.values())
    reply = io.BytesIO(_git(root, "cat-file", "--batch", given=request))
    files = {}
    for name in blobs:
        _blob, _type, size = reply.readline().split()
        files[name] = reply.read(int(size))
        reply.readline()
    return files


def _git(root: Path, *arguments: str, given: bytes = b"") -> bytes:
    command = ["git", "--literal-pathspecs", "-C", str(root), *arguments]
    try:
        done = subprocess.run(command, input=given, capture_output=True, check=False)
    except FileNotFoundError as error:
        hint = "install it; diff compares with a commit"
        raise RocmpackError("git is not installed", hint) from error
    if done.returncode:
        first_line = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        cause = first_line.removeprefix("fatal: ")
        raise RocmpackError(
            f"git: {cause}", "run this in a git repository, and name a commit in it"
        )
    return done.stdout


def clones_of(root: Path, name: str, names: list[str]) -> list[str]:
    """The clones and gitlinks that are reported with one recipe, by their paths from the root."""

    def recipe_of(clone: str) -> str:
        directory = f"{clone}/".split("/")[1]
        return directory if directory in names else min(names, default=name)

    return [clone for clone in _nested_clones(root) if recipe_of(clone) == name]


def _nested_clones(root: Path) -> list[str]:
    patterns = ("out/.git", "out/*/.git", "out/*/*/.git")
    markers = [marker for pattern in patterns for marker in root.glob(pattern)]
    clones = {str(marker.parent.relative_to(root)) for marker in markers}
    return sorted(clones | _gitlinks(root))


def _gitlinks(root: Path) -> set[str]:
    # fsmonitor is the one setting by which listing files would run a repository's own program.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "--stage", "-z", "--", "out"]
    try:
        listed = subprocess.run(command, cwd=root, capture_output=True, check=False)
    except OSError:
        return set()
    rows = listed.stdout.decode(errors="replace").split("\0")
    return {row.partition("\t")[2] for row in rows if row.startswith(_GITLINK)}
