"""The plan's edits, made to a staged tree as the PKGBUILD and the spec make them."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rocmpack.formats.elf.bundles import prune_library
from rocmpack.formats.elf.pruner import NotUnderstoodError
from rocmpack.formats.streams import chunks_of
from rocmpack.messages import RocmpackError, printable, some
from rocmpack.plan.edits import ClearStackFlag, Edit, Prune, ReplaceText, SetInterpreter
from rocmpack.tree.paths import shown

_COPY = ".rocmpack-edit"
_READ_WRITE = b"\6"
_INTERPRETER = re.compile(rb"\A#![ \t]*\S*")


def apply_edit(edit: Edit, files: dict[str, Path]) -> None:
    """`files` has the place of each of the edit's paths that is there."""
    match edit:
        case ReplaceText():
            _replace_text(edit, files)
        case SetInterpreter():
            for file in files.values():
                _set_interpreter(file, edit.interpreter)
        case ClearStackFlag():
            for file in files.values():
                _clear_stack_flag(file, edit.offset)
        case Prune():
            for path, file in files.items():
                _prune(path, file, edit.gfx)


def detach(file: Path) -> None:
    """Give a hard link an inode of its own."""
    Path(shutil.copy(file, file.with_name(_COPY))).replace(file)


@contextmanager
def _own_copy(file: Path) -> Iterator[Path]:
    """A file to edit, which then replaces `file` and leaves its other hard links alone."""
    copy = Path(shutil.copyfile(file, file.with_name(_COPY)))
    yield copy
    shutil.copymode(file, copy)
    copy.replace(file)


def _replace_text(edit: ReplaceText, files: dict[str, Path]) -> None:
    old = edit.old.encode()
    is_found = False
    for path, file in files.items():
        if _is_binary(file):
            message = f"an [[edit]] names {shown(path)}, which is not a text file"
            raise RocmpackError(message, "narrow its paths: rocmpack does not edit binaries")
        text = file.read_bytes()
        if old in text:
            is_found = True
            with _own_copy(file) as copy:
                copy.write_bytes(text.replace(old, edit.new.encode()))
    if not is_found:
        places = some(map(shown, files)) or "any file: its paths match none"
        message = f'an [[edit]] finds no "{printable(edit.old)}" in {places}'
        raise RocmpackError(message, "correct it, or limit it to the releases that need it")


def _is_binary(file: Path) -> bool:
    with file.open("rb") as opened:
        return any(b"\0" in chunk for chunk in chunks_of(opened))


def _set_interpreter(file: Path, interpreter: str) -> None:
    rest = _INTERPRETER.sub(b"", file.read_bytes())
    with _own_copy(file) as copy:
        copy.write_bytes(b"#!" + interpreter.encode() + rest)


def _clear_stack_flag(file: Path, offset: int) -> None:
    with _own_copy(file) as copy, copy.open("r+b") as binary:
        binary.seek(offset)
        binary.write(_READ_WRITE)


def _prune(path: str, file: Path, gfx: tuple[str, ...]) -> None:
    try:
        prune_library(str(file), gfx)
    except NotUnderstoodError as reason:
        hint = "turn off prune_libraries in [slim], or leave that library out"
        raise RocmpackError(f"cannot prune {shown(path)}: {reason}", hint) from reason
