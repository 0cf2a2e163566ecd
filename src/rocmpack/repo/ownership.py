"""Whose a file is. What is not provably rocmpack's own, and unchanged, is kept and reported."""

import filecmp
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from rocmpack.lock.pins import Pin, Pins
from rocmpack.repo import atomic
from rocmpack.repo.journal import report, transaction

Proof = Callable[[str, bytes], bool]  # whether rocmpack wrote this content under this name

_ARCHIVE_NAME = re.compile(r".*\.(rpm|deb|tgz|tar(\.\w+)?)")
_CACHED_NAME = re.compile(r"[0-9a-f]{64}")


def write_own(
    directory: Path, files: Mapping[str, bytes], is_own: Proof, former: Iterable[str] = ()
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


def link_archives(directory: Path, cached: Mapping[str, Path]) -> None:
    """Give files of the cache these names in a directory."""
    with transaction() as journal:
        journal.claim(directory)
        for name, source in cached.items():
            path = directory / name
            if os.path.lexists(path) and not (_leads_to_a_cache(path) or _is_copy(path, source)):
                _keep(path)
            atomic.link_file(source, path)


def unlink_archives(
    out: Path,
    kept: Sequence[Pin],
    old_pins: Pins | None,
    is_known: Callable[[Path], bool],
) -> None:
    """Remove the other archives that are provably AMD's: by `is_known`, or by their old pin."""
    earlier = {pin.filename: pin for pin in old_pins.archives} if old_pins else {}
    current = {pin.filename: pin.sha256 for pin in kept}

    def is_outdated(path: Path) -> bool:
        if path.is_symlink():
            return _leads_to_a_cache(path) and path.readlink().name != current.get(path.name)
        pin = earlier.get(path.name)
        if pin and pin.sha256 == current.get(path.name):
            return False
        # A file that was copied over a hard link is the user's, though the cache has it too.
        if is_known(path) and (pin is None or pin.size == path.stat().st_size):
            return True
        return pin is not None and sha256_of(path) == pin.sha256

    for path in sorted(out.iterdir()):
        if _ARCHIVE_NAME.fullmatch(path.name) and is_outdated(path):
            atomic.remove(path)


def _leads_to_a_cache(path: Path) -> bool:
    return path.is_symlink() and bool(_CACHED_NAME.fullmatch(path.readlink().name))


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


def _is_copy(path: Path, source: Path) -> bool:
    return path.is_file() and (path.samefile(source) or filecmp.cmp(path, source, shallow=False))


def sha256_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
