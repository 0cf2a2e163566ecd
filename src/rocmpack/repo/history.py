"""What git knows: the files of a commit, and clones inside `out/`."""

import errno
import io
import json
import re
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from rocmpack.lock.pins import LOCK_FILES, PINS, parse_lock
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.parse import parse_recipe
from rocmpack.tree.paths import basename
from rocmpack.tree.patterns import matches_any

# fsmonitor is the one setting by which listing files would run a repository's own program.
_GIT = ("git", "-c", "core.fsmonitor=false", "--literal-pathspecs")
_GITLINK = "160000"


class GitError(RocmpackError):
    """git is absent, or has no such repository or commit."""


def git(root: Path, *arguments: str, given: bytes = b"") -> bytes:
    try:
        done = subprocess.run([*_GIT, "-C", root, *arguments], input=given, capture_output=True)
    except FileNotFoundError as error:
        raise GitError("git is not installed", "install it, to compare with a commit") from error
    if done.returncode:
        first_line = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        hint = "run this in a git repository, and name a commit in it"
        raise GitError(f"git: {first_line.removeprefix('fatal: ')}", hint)
    return done.stdout


def is_in_git(directory: Path) -> bool:
    """A repository that git refuses to read must not pass for a plain directory."""
    try:
        return git(directory, "rev-parse", "--is-inside-work-tree").strip() == b"true"
    except GitError:
        if (directory / ".git").exists():
            raise
        return False


def has_commit(directory: Path) -> bool:
    try:
        return bool(git(directory, "rev-parse", "--verify", "HEAD"))
    except GitError:
        return False


def files_at(
    root: Path, reference: str, *paths: str, names: Sequence[str] = ("*",)
) -> dict[str, bytes]:
    """The files of a commit that are at or under these paths, and have one of these names."""
    blobs = {}
    for facts, path in _rows(git(root, "ls-tree", "-rz", "--end-of-options", reference, *paths)):
        _mode, kind, blob = facts.split()
        if kind == "blob" and any(fnmatchcase(basename(path), name) for name in names):
            blobs[path] = blob

    reply = io.BytesIO(git(root, "cat-file", "--batch", given="\n".join(blobs.values()).encode()))
    files = {}
    for path in blobs:
        _blob, _kind, size = reply.readline().split()
        files[path] = reply.read(int(size))
        reply.readline()
    return files


def plan_at(root: Path, name: str, reference: str) -> Plan | None:
    """None if the commit lacks the recipe or its lock."""
    recipe_path = f"recipes/{name}.toml"
    lock_path = f"recipes/{name}.lock"
    files = files_at(root, reference, recipe_path, lock_path)
    in_lock = {path.removeprefix(f"{lock_path}/"): content for path, content in files.items()}
    if recipe_path not in files or PINS not in in_lock:
        return None
    lock_files = {path: in_lock[path] for path in in_lock if matches_any(path, LOCK_FILES)}
    lock = parse_lock(lock_files, f"{reference}:{lock_path}")

    def read(path: str, limit: int) -> bytes:
        found = files_at(root, reference, path)
        if path not in found:
            raise FileNotFoundError(errno.ENOENT, f"it is not in {reference}", path)
        return found[path][:limit]

    return make_plan(parse_recipe(files[recipe_path], recipe_path, read, lock.base), lock)


def installed_from() -> tuple[str, str]:
    """The git URL and commit of this rocmpack, if it came from one that others can reach."""
    from importlib import metadata

    origin = json.loads(metadata.distribution("rocmpack").read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    commit = origin.get("vcs_info", {}).get("commit_id", "")
    if commit and re.fullmatch(r"(https://|ssh://(\w+@)?)[\w:./~+-]+", url):
        return url, commit
    return "", ""


def clones_of(root: Path, name: str, names: list[str]) -> list[str]:
    """The clones and gitlinks that are reported with one recipe, by their paths from the root."""
    clones = _gitlinks(root)
    for pattern in ("out/.git", "out/*/.git", "out/*/*/.git"):
        clones.update(str(marker.parent.relative_to(root)) for marker in root.glob(pattern))

    def recipe_of(clone: str) -> str:
        directory = f"{clone}/".split("/")[1]
        return directory if directory in names else min(names, default=name)

    return sorted(clone for clone in clones if recipe_of(clone) == name)


def _gitlinks(root: Path) -> set[str]:
    try:
        listing = git(root, "ls-files", "--stage", "-z", "--", "out")
    except GitError:
        return set()
    return {path for facts, path in _rows(listing) if facts.startswith(_GITLINK)}


def _rows(listing: bytes) -> list[list[str]]:
    rows = listing.decode(errors="replace").split("\0")
    return [row.split("\t", 1) for row in rows if row]
