"""Whose a file is. What is not provably rocmpack's own, and unchanged, is kept and reported."""

import filecmp
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from rocmpack.repo import atomic
from rocmpack.repo.journal import report, transaction

Proof = Callable[[str, bytes], bool]  # whether rocmpack wrote this content under this name

_ARCHIVE_NAME = re.compile(r".*\.(rpm|deb|tgz|tar(\.\w+)?)")
_CACHED_NAME = re.compile(r"[0-9a-f]{64}")


def no_proof(_name: str, _content: bytes) -> bool:
    return False


def write_own(
    directory: Path,
    files: Mapping[str, bytes],
    is_own: Proof = no_proof,
    former: Iterable[str] = (),
) -> list[Path]:
    """Write `files` in their order, after removing those of `former` that are not among them.

    Returns the paths that changed, with the copies that were kept.
    """
    outdated = [name for name in former if name not in files]
    wanted = {**dict.fromkeys(outdated), **files}
    copies = []
    with transaction() as journal:
        journal.claim(directory)
        for name, content in wanted.items():
            if is_users(directory, name, content, is_own):
                copies.append(_keep(directory / name))
        changes = {directory / name: content for name, content in wanted.items()}
        return atomic.write_files(changes) + copies


def link_archives(
    directory: Path,
    wanted: Mapping[str, Path],
    were_pinned: Mapping[str, str] | None = None,
    is_cached: Callable[[Path], bool] | None = None,
) -> None:
    """Link cached archives under their file names.

    An earlier archive goes if it has the sha256 that `were_pinned` gives its name, or if
    `is_cached` says that it is a link to the cache.
    """

    def is_own(path: Path) -> bool:
        if path.is_symlink() and not _leads_to_a_cache(path):
            return False
        if is_cached and is_cached(path):
            return True
        digest = (were_pinned or {}).get(path.name)
        return digest is not None and _has_sha256(path, digest)

    with transaction() as journal:
        journal.claim(directory)
        for path in sorted(directory.iterdir()):
            if path.name not in wanted and _ARCHIVE_NAME.fullmatch(path.name) and is_own(path):
                atomic.remove(path)
        for filename, cached in wanted.items():
            path = directory / filename
            if os.path.lexists(path) and not (_can_relink(path, cached) or is_own(path)):
                _keep(path)
            atomic.link_file(cached, path)


def same_content(first: Path, second: Path) -> bool:
    """Whether nothing is lost if one of two files or links replaces the other."""
    if first.is_symlink() and second.is_symlink():
        return os.readlink(first) == os.readlink(second)
    if first.is_symlink() or second.is_symlink():
        return False
    return filecmp.cmp(first, second, shallow=False)


def is_users(directory: Path, name: str, wanted: bytes | None, is_own: Proof) -> bool:
    """Whether something would be lost if `wanted` took the place of what is there."""
    path = directory / name
    if not path.is_file():
        return os.path.lexists(path)
    found = path.read_bytes()
    # git's core.autocrlf changes line ends, which is nobody's work.
    forms = (found, found.replace(b"\r\n", b"\n"))
    return not any(form == wanted or is_own(name, form) for form in forms)


def _keep(path: Path) -> Path:
    cause = "a link of yours" if path.is_symlink() else "not as rocmpack wrote it"
    copy = atomic.keep_copy(path)
    report(f"{path} was {cause}, and is kept as {copy}")
    return copy


def _can_relink(path: Path, cached: Path) -> bool:
    if path.is_symlink() and _leads_to_a_cache(path):
        return True
    return path.is_file() and (path.samefile(cached) or filecmp.cmp(path, cached, shallow=False))


def _leads_to_a_cache(link: Path) -> bool:
    return bool(_CACHED_NAME.fullmatch(link.readlink().name))


def _has_sha256(path: Path, digest: str) -> bool:
    if path.is_symlink():  # the cache may have been emptied since
        return path.readlink().name == digest
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest
