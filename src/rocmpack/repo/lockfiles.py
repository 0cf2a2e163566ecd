"""A lock's directory on disk."""

from contextlib import suppress
from pathlib import Path

from rocmpack.lock.pins import (
    LOCK_FILES,
    PINS,
    Lock,
    format_lock,
    format_pins,
    parse_pins,
    vouches_for,
)
from rocmpack.messages import RocmpackError
from rocmpack.repo.ownership import write_own


def lock_files(directory: Path) -> list[str]:
    """The names of the files that belong, or once belonged, to the lock."""
    paths = [path for pattern in LOCK_FILES for path in directory.glob(pattern)]
    names = {str(path.relative_to(directory)) for path in paths if path.is_file()}
    return sorted(name for name in names if not _is_users_note(name, names))


def write_lock(directory: Path, lock: Lock) -> list[Path]:
    """The pins are renamed last, so that an interrupted update shows as a torn lock."""
    old_pins = None
    with suppress(OSError, RocmpackError):
        old_pins = parse_pins((directory / PINS).read_bytes(), str(directory))

    def is_own(name: str, content: bytes) -> bool:
        if old_pins is None:
            return False
        if name == PINS:  # bump has read all of it but the comments
            return content.count(b"#") <= format_pins(old_pins).count(b"#")
        return vouches_for(old_pins, name, content)

    # Scripts go first: after a kill, one without its inventory would pass for the user's.
    former = lock_files(directory)[::-1]
    return write_own(directory, format_lock(lock), is_own, former)


def pinned_digests(path: Path) -> set[str]:
    """The sha256 of every archive in a lock, or in all the locks of a packaging repository."""
    files = [path] if path.is_file() else [*path.glob(PINS), *path.glob(f"recipes/*.lock/{PINS}")]
    if not files:
        hint = "name the locks to keep; to empty the cache, delete it"
        raise RocmpackError(f"there is no lock in {path}", hint)
    digests: set[str] = set()
    for file in files:
        pins = parse_pins(file.read_bytes(), str(file.parent))
        digests.update(pin.sha256 for pin in pins.archives)
    return digests


def _is_users_note(name: str, names: set[str]) -> bool:
    """An archive's scripts never come without its inventory."""
    return name.startswith("scripts/") and f"files/{Path(name).stem}.tsv" not in names
