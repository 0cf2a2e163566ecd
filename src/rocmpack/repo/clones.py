"""The clones from the AUR or of dist-git: what they have published, and what is written there."""

import hashlib
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.lint.rules.repository import INPUTS
from rocmpack.plan.planner import Plan
from rocmpack.render.record import Files, Record
from rocmpack.repo.history import GitError, files_at, git, has_commit, is_in_git
from rocmpack.repo.output import STAMPS, parse_stamps, stamped_files, write_stamped
from rocmpack.repo.published import KEPT, corrected, decoded, encoded, record_in
from rocmpack.repo.written import BUILD_FILES, RECORD, TELLING_FILES, files_in

_OPTIONAL = (".gitignore", ".nvchecker.toml", "LICENSE")  # no build reads these
# A user name, a password and a query are left out, since any of them may be a credential.
_REMOTE = re.compile(r"(?:https?|ssh|git)://(?:[^/]*@)?([\w.-]+(?::\d+)?)/([\w./~+-]+)(?:[?#].*)?")
_SCP_REMOTE = re.compile(r"(?:[^/]*@)?([\w-]+\.[\w.-]+):/?(\w[\w./~+-]*)")


class Written(Struct, frozen=True):
    """What `export` has done in one clone."""

    directory: Path
    version: str
    changed: list[str] = []
    removed: list[str] = []
    commands: list[str] = []  # shell lines that commit the exported files and no others


def clone_directories(directory: Path, plan: Plan) -> dict[str, Path]:
    """A recipe with several builds, now or once, has a clone for each inside the directory."""
    name = plan.recipe.name
    is_clone = files_in(directory, *BUILD_FILES)
    holds_clones = files_in(directory / name, STAMPS)
    if len(plan.builds) > 1 or (holds_clones and not is_clone):
        return {pkgbase: directory / pkgbase for pkgbase in plan.builds}
    return {name: directory}


def published_in(clone: Path) -> Files:
    """Its last commit. Where there is none, what was there before rocmpack, or without git."""
    found = files_in(clone)
    if not is_in_git(clone):
        return found
    committed = {}
    if has_commit(clone):
        everywhere = files_at(clone, "HEAD", ".", names=TELLING_FILES)
        committed = {name: everywhere[name] for name in everywhere if "/" not in name}
    if committed or STAMPS in found:
        return committed
    return found


def record_of_clones(clones: Iterable[Files], out: Path) -> Record | None:
    """The host's clone has the record of all builds, but each has the last word on its own."""
    records = []
    for files in clones:
        if found := record_in(files):
            records.append(found)
    if not records:
        return None
    records.sort(key=lambda record: record.payload is None)
    record, *others = records
    for other in others:
        record = corrected(record, other)
    return _with_listing(record, out)


def record_for_a_clone(record: Record, out: Path) -> bytes:
    assert record.payload
    whole = files_in(out, RECORD).get(RECORD, b"")
    payload = structs.replace(record.payload, listing={}, whole=_blob_id(whole))
    return encoded(structs.replace(record, payload=payload))


def _with_listing(record: Record, out: Path) -> Record:
    """The whole record is in `out/NAME`, or in the packaging repository's history."""
    wanted = record.payload.whole if record.payload else ""
    if not re.fullmatch("[0-9a-f]{40}", wanted):
        return record
    content = None
    for at_hand in files_in(out, RECORD, KEPT).values():
        if _blob_id(at_hand) == wanted:
            content = at_hand
    if content is None:
        with suppress(GitError):
            content = git(out.parent.parent, "cat-file", "blob", wanted)
    if whole := decoded(content):
        return structs.replace(record, payload=whole.payload)
    return record


def _blob_id(content: bytes) -> str:
    heading = b"blob %d\0" % len(content)
    return hashlib.sha1(heading + content).hexdigest()


def origin_of(directory: Path) -> str:
    try:
        url = git(directory, "config", "--get", "remote.origin.url")
    except GitError:
        return ""
    return url.decode(errors="replace").strip()


def public_address(remote: str) -> str:
    """Where others find a git remote. Empty for a path, or a host that only this machine knows."""
    found = _REMOTE.fullmatch(remote) or _SCP_REMOTE.fullmatch(remote)
    if not found:
        return ""
    host, path = found.groups()
    if "." not in host:
        return ""
    if not remote.startswith("http"):
        host, _, _port = host.partition(":")
    return f"https://{host}/{path}"


def write_clone(clone: Path, files: Files, published: Files, version: str, message: str) -> Written:
    former = set(stamped_files(clone))
    former.update(parse_stamps(published.get(STAMPS, b"")))
    removed = sorted(former.difference(files, [INPUTS]))
    paths = write_stamped(clone, files, optional=_OPTIONAL)
    changed = [path.name for path in paths if path.name in files]
    commands = []
    for arguments in _commit(clone, removed, message):
        command = ["git", "-C", str(clone), *arguments]
        commands.append(shlex.join(command))
    return Written(clone, version, changed, removed, commands)


def _commit(clone: Path, removed: list[str], message: str) -> list[list[str]]:
    """git's arguments for each step. There is none if the last commit has it all."""
    names = [*stamped_files(clone), STAMPS]
    files = {name: (clone / name).read_bytes() for name in names}
    steps = []
    committed = {}
    if not is_in_git(clone):
        steps.append(["init", "-q", "--initial-branch=master"])
    elif has_commit(clone):
        committed = files_at(clone, "HEAD", *names, *removed)
    if committed == files:
        return []
    steps.append(["add", "--force", "--", *names])
    with_crlf = [name for name in names if b"\r\n" in files[name]]
    if with_crlf:  # git may have converted them before the clone had .gitattributes
        steps.append(["add", "--renormalize", "--", *with_crlf])
    if removed:
        steps.append(["rm", "-q", "--cached", "--ignore-unmatch", "--", *removed])
    gone = [name for name in removed if name in committed]
    steps.append(["commit", "-m", message, "--", *names, *gone])  # and nothing else that is staged
    return steps
