"""Wheels, packed and installed: their archives, and the RECORD that lists their files."""

import base64
import csv
import hashlib
import io
import os
import posixpath
import shutil
import zipfile
from pathlib import Path

from rocmpack.formats.limits import Tally, check_path
from rocmpack.formats.streams import CHUNK
from rocmpack.messages import DamagedError, RocmpackError, printable
from rocmpack.needs.files import opened_wheel
from rocmpack.slimming.copying import Copy, copy_attributes
from rocmpack.tree.paths import parent

_RECORD = ".dist-info/RECORD"


def unpack(wheel: Path, directory: Path) -> None:
    """Every member becomes a regular file, as under pip, so no link can lead a write away."""
    with opened_wheel(wheel) as archive:
        _check(archive.infolist())
        try:
            archive.extractall(directory)
        except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise DamagedError("a path in it is both a file and a directory") from error
        for member in archive.infolist():
            if member.external_attr >> 16 & 0o111:  # that is how a program is known
                (directory / member.filename).chmod(0o755)


def _check(members: list[zipfile.ZipInfo]) -> None:
    tally = Tally()
    seen = set()
    for member in members:
        tally.add(member.filename)
        check_path("/" + member.filename.removesuffix("/"))
        if member.filename in seen and not member.is_dir():
            raise DamagedError(f"it holds {printable(member.filename)} twice")
        seen.add(member.filename)
    if not any(name.endswith(_RECORD) for name in seen):
        raise DamagedError("it is not a wheel: it has no RECORD")


def pack(original: Path, directory: Path, wheel: Path) -> None:
    """The members that `directory` still has, in their order and with their modes and times."""
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(wheel, "w") as new:
        for member in old.infolist():
            file = directory / member.filename
            if member.is_dir() or not file.exists():
                continue
            header = zipfile.ZipInfo(member.filename, member.date_time)
            header.create_system = member.create_system
            header.external_attr = member.external_attr
            header.compress_type = member.compress_type
            header.file_size = file.stat().st_size  # tells zipfile whether it needs 64 bits
            with file.open("rb") as content, new.open(header, "w") as packed:
                shutil.copyfileobj(content, packed, CHUNK)


def correct_records(copy: Copy) -> None:
    """Drop the rows of what is gone, and give a pruned library its new digest and size."""
    for record in copy.kept("file"):
        if not record.path.endswith(_RECORD):
            continue
        text = Path(record.path).read_text("utf-8-sig", errors="surrogateescape")
        rows = _rows(text, record.path.removeprefix(f"{copy.source.top}/"))
        site = parent(parent(record.path))
        corrected = [_corrected(copy, site, row) for row in rows]
        if corrected != rows:
            place = copy.place_of(record.path)
            os.unlink(place)  # it may be read-only, or have other names
            with open(place, "w", encoding="utf-8", errors="surrogateescape") as file:
                csv.writer(file, lineterminator="\n").writerows(filter(None, corrected))
            copy_attributes(record.path, place)
            _drop_signatures(copy, record.path)


def _rows(text: str, name: str) -> list[list[str]]:
    try:
        return list(filter(None, csv.reader(io.StringIO(text))))
    except csv.Error as error:
        message = f"{printable(name)} is damaged: {error}"
        raise RocmpackError(message, "download or install that wheel again") from error


def _drop_signatures(copy: Copy, record: str) -> None:
    for path in (f"{record}.jws", f"{record}.p7s"):
        if path in copy.source.files:
            os.unlink(copy.place_of(path))
            copy.gone.add(path)


def _corrected(copy: Copy, site: str, row: list[str]) -> list[str]:
    name, *digest_and_size = row
    listed = posixpath.join(site, name)
    if copy.source.leads_through(listed, copy.gone):
        return []
    path = copy.source.tree.route(listed).end
    if path not in copy.pruned or not any(digest_and_size):
        return row
    with open(copy.place_of(path), "rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        size = file.tell()
    encoded = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    return [name, f"sha256={encoded}", str(size)]
