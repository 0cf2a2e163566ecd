"""The files of an application, from a wheel, a directory or one binary. Nothing is run."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from msgspec import Struct

from rocmpack.formats.directory import files_beneath
from rocmpack.formats.elf.binary import DAMAGE, Binary, Symbols
from rocmpack.formats.elf.examine import is_host_binary, seekable_copy
from rocmpack.formats.limits import check_unpacked_size
from rocmpack.formats.streams import CHUNK
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Elf
from rocmpack.tree.paths import basename

ROCM_SYMBOL = re.compile(r"_*(hip[A-Za-z]|nccl|roc[a-z]|hsa_|miopen|amd_comgr_|rsmi_)")
OWN_LINKER = "lld is a generic driver"  # a message of lld's, in whatever has that built in
# Each starts with a literal, which makes it many times quicker to search for.
_TELLING = (
    re.compile(rb"(ld\.lld)\0"),
    re.compile(rb"(opencl\.bc)\0"),
    re.compile(OWN_LINKER.encode()),
    # The path of a header that it was compiled with says nothing of where it looks.
    re.compile(rb"/opt/rocm-\d+\.\d+\.\d++(?![^\0]{0,160}/include/)"),
)
_HEAD = 20  # bytes that tell a binary from other files
# RuntimeError stands for a password, and NotImplementedError for an unknown method.
_UNREADABLE_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


class AppBinary(Struct, frozen=True):
    path: str
    elf: Elf
    strings: frozenset[str]
    symbols: Symbols  # only ROCm's

    @property
    def rocm_links(self) -> list[str]:
        return list(filter(is_rocm_name, self.elf.needed))

    @property
    def uses_rocm(self) -> bool:
        return any(map(is_rocm_name, self.elf.needed + self.elf.opens))


Files = dict[str, AppBinary | None]  # by path; None for what is no x86-64 binary


def read_files(path: Path) -> Files:
    if path.is_dir():
        return _read_directory(path)
    if is_wheel(path):
        return _read_wheel(path)
    if binary := _read_file(path, path.name):
        return {path.name: binary}
    hint = "give a wheel, a directory, an x86-64 binary, or a list such as requirements.txt"
    raise RocmpackError(f"{path} is nothing that rocmpack can read needs from", hint)


def is_wheel(path: Path) -> bool:
    return path.suffix.lower() in (".whl", ".zip")


def bundled_names(binaries: Iterable[AppBinary]) -> set[str]:
    """The file names and sonames that an application brings itself."""
    return {name for binary in binaries for name in (basename(binary.path), binary.elf.soname)}


def _read_directory(top: Path) -> Files:
    files: Files = {}
    for file in sorted(filter(Path.is_file, map(Path, files_beneath(top)))):
        name = str(file.relative_to(top))
        if file.suffix.lower() == ".whl":
            files |= _read_wheel(file)
        else:
            files[name] = None if file.is_symlink() else _read_file(file, name)
    return files


def _read_file(path: Path, name: str) -> AppBinary | None:
    with path.open("rb") as file:
        return _read_binary(file, name, str(path)) if is_host_binary(file.read(_HEAD)) else None


def _read_wheel(path: Path) -> Files:
    try:
        with zipfile.ZipFile(path) as wheel:
            members = [member for member in wheel.infolist() if not member.is_dir()]
            check_unpacked_size(sum(member.file_size for member in members), path.stat().st_size)
            members.sort(key=lambda member: member.filename)
            return {member.filename: _read_member(wheel, member) for member in members}
    except _UNREADABLE_ZIP as error:
        raise DamagedError(f"it is not a readable wheel ({error})").of(str(path)) from error
    except DamagedError as error:
        raise error.of(str(path)) from error


def _read_member(wheel: zipfile.ZipFile, member: zipfile.ZipInfo) -> AppBinary | None:
    with wheel.open(member) as stream:
        head = stream.read(_HEAD)
        if not is_host_binary(head):
            return None
        head += stream.read(CHUNK - _HEAD)
        with seekable_copy(head, stream, member.file_size) as copy:
            return _read_binary(copy, member.filename, f"{wheel.filename}: {member.filename}")


def _read_binary(file: IO[bytes], name: str, where: str) -> AppBinary:
    try:
        binary = Binary(file)
        elf = binary.facts()
        symbols = binary.symbols()
        strings = binary.find_strings(*_TELLING)
    except DAMAGE as error:
        raise DamagedError(f"its ELF tables cannot be read ({error})").of(where) from error
    of_rocm = symbols._replace(
        defined=frozenset(filter(ROCM_SYMBOL.match, symbols.defined)),
        undefined=frozenset(filter(ROCM_SYMBOL.match, symbols.undefined)),
    )
    return AppBinary(name, elf, frozenset(map(bytes.decode, strings)), of_rocm)
