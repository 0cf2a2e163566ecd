"""The record, in a directory of generated files, of what rocmpack last wrote there."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from rocmpack.lint.rules.repository import INPUTS, stamp_of
from rocmpack.lock.pins import Pins
from rocmpack.messages import RocmpackError
from rocmpack.recipe.schema import Recipe
from rocmpack.repo.ownership import is_users, write_own
from rocmpack.system.release import Release, parse_release, read_release

STAMPS = ".rocmpack-stamps"
_LINE = re.compile(r"([0-9a-f]{16})\s+([^/\0]+)")

_HEAD = 1 << 16  # the version stands near the top of each file


def read_stamps(directory: Path) -> dict[str, str]:
    """Each file's digest by its name, and under INPUTS that of the recipe and the pins."""
    path = directory / STAMPS
    if not path.is_file():
        return {}
    lines = path.read_text("utf-8-sig", errors="replace").split("\n")
    matches = (_LINE.fullmatch(line.strip()) for line in lines)
    return {match[2]: match[1] for match in matches if match}


def stamps_of(files: Mapping[str, bytes], inputs: str) -> dict[str, str]:
    stamps = {name: str(stamp_of(content)) for name, content in files.items()}
    return stamps | {INPUTS: inputs}


def stamped_files(directory: Path, stamps: Mapping[str, str]) -> list[str]:
    return [name for name in stamps if name != INPUTS and (directory / name).is_file()]


def write_stamped(
    directory: Path, files: Mapping[str, bytes], inputs: str, optional: Collection[str] = ()
) -> list[Path]:
    """Make these the generated files of a directory. Returns the paths that changed.

    A user's own version of an `optional` file stays in its place.
    """
    before = read_stamps(directory)

    def is_own(name: str, content: bytes) -> bool:
        return name == STAMPS or stamp_of(content) == before.get(name)

    theirs = {name for name in optional if is_users(directory, name, files.get(name), is_own)}
    wanted = {name: content for name, content in files.items() if name not in theirs}
    lines = [f"{stamp}  {name}\n" for name, stamp in sorted(stamps_of(wanted, inputs).items())]
    wanted[STAMPS] = "".join(lines).encode()
    former = [name for name in stamped_files(directory, before) if name not in theirs]
    return write_own(directory, wanted, is_own, former)


def refuse_falling_version(out: Path, recipe: Recipe, pins: Pins, has_lock: bool) -> None:
    if not (out / STAMPS).is_file():  # then rocmpack did not write what is there
        return
    text = _head(out / "PKGBUILD") + _head(out / f"{recipe.name}.spec")
    epoch = max(_numbers("epoch=|Epoch:", text), default=0)
    if recipe.epoch < epoch:
        message = f"the epoch would fall from {epoch} to {recipe.epoch}"
        raise RocmpackError(message, f"set epoch = {epoch} again, or pass --allow-downgrade")
    if has_lock or recipe.epoch > epoch:
        return
    # After a merge there may be two of each.
    releases = filter(None, map(read_release, _values("pkgver=|Version:", text)))
    release = max(releases, default=Release(0, 0))
    pkgrel = max(_numbers("pkgrel=|Release:", text), default=0)
    if (parse_release(pins.release), pins.pkgrel) < (release, pkgrel):
        raise RocmpackError(
            f"the version would fall from {release}-{pkgrel}, which {out} has, "
            f"to {pins.release}-{pins.pkgrel}",
            "restore the lock from git, or pass --allow-downgrade; render --pkgrel N sets pkgrel",
        )


def _head(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_HEAD) + "\n"


def _values(keys: str, text: str) -> list[str]:
    return re.findall(rf"^(?:{keys}) *([0-9.]{{1,12}})", text, re.MULTILINE)


def _numbers(keys: str, text: str) -> list[int]:
    return [int(value) for value in _values(keys, text) if value.isdecimal()]
