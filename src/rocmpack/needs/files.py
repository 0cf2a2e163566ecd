"""The files of an application, from a wheel, a directory, an environment or one binary."""

import lzma
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from msgspec import Struct

from rocmpack.formats import python
from rocmpack.formats.directory import INERT, PYTHON_SOURCES, Progress, files_beneath
from rocmpack.formats.elf.binary import DAMAGE, Binary, Symbols
from rocmpack.formats.elf.examine import MAX_TEXT, is_host_binary, seekable_copy
from rocmpack.formats.limits import check_unpacked_size
from rocmpack.formats.streams import CHUNK
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.needs.scripts import MAX_SCRIPT_BYTES, Script, read_script
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Elf
from rocmpack.tree.paths import basename, within

OWN_LINKER = "lld is a generic driver"  # a message of lld's, in whatever has that built in
_ROCM_SYMBOL = re.compile(r"_*(hip[A-Za-z]|nccl|roc[a-z]|hsa_|miopen|amd_comgr_|rsmi_|amdsmi_)")
# Each starts with a literal, which makes it many times quicker to search for.
_TELLING = (
    re.compile(rb"(ld\.lld)\0"),
    re.compile(rb"(opencl\.bc)\0"),
    re.compile(OWN_LINKER.encode()),
    re.compile(rb"LD_LIBRARY_PATH"),
    # The path of a header that it was compiled with says nothing of where it looks.
    re.compile(rb"/opt/rocm-\d+\.\d+\.\d++(?![^\0]{0,160}/include/)"),
)
_OF_LIBDRM = (re.compile(rb"/[ -~]{0,200}/amdgpu\.ids"), re.compile(rb"AMDGPU_ASIC_ID_TABLE_PATHS"))
_KERNEL_DATA = (".dat", ".zlib", ".co", ".hsaco", ".kpack", ".bc", ".db", ".kdb")
_HEAD = 20  # bytes that tell a binary from other files
# RuntimeError stands for a password, and NotImplementedError for an unknown method.
_UNREADABLE_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


class AppBinary(Struct, frozen=True):
    path: str
    elf: Elf
    strings: frozenset[str]
    symbols: Symbols  # only ROCm's
    code_version: int

    @property
    def rocm_links(self) -> list[str]:
        return list(filter(is_rocm_name, self.elf.needed))

    @property
    def uses_rocm(self) -> bool:
        return any(map(is_rocm_name, self.elf.needed + self.elf.opens))


class Files:
    """Paths are relative to the application.

    An environment may have a hundred thousand files. With `is_telling`, which is asked of a
    binary's name, a package is read only if it says ROCm, links it, or has such a binary.
    """

    def __init__(
        self,
        path: Path,
        is_telling: Callable[[str], bool] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.binaries: list[AppBinary] = []
        self.scripts: list[Script] = []
        self.others: list[str] = []  # but for headers and the like
        self.unread: list[str] = []  # binaries for other systems, and damaged files
        self.requirements: list[str] = []  # of wheels that are not installed
        self.top = path.resolve() if path.is_dir() else path.resolve().parent
        self.site = python.site_packages(self.top) if path.is_dir() else None
        self._is_telling = is_telling
        self._progress = progress
        if path.is_dir():
            self._read_directory()
        elif is_wheel(path):
            self._read_wheel(str(path))
        else:
            self._read_file(str(path), path.resolve().name)
        if not (path.is_dir() or is_wheel(path) or self.binaries or self.scripts):
            hint = "give a wheel, a directory, an x86-64 binary, or a list such as requirements.txt"
            raise RocmpackError(f"{path} is nothing that rocmpack can read needs from", hint)

    def _read_directory(self) -> None:
        if self.site is None:
            self._read_all(files_beneath(self.top, INERT, self._progress))
            return
        if self.site != self.top and not (self.top / "pyvenv.cfg").exists():
            skip = (*INERT, self.site.name)
            self._read_all(files_beneath(self.top, skip, self._progress))
        packages = defaultdict(list)
        prefixes = python.sdk_prefixes(self.site)
        for child in sorted(self.site.iterdir()):
            is_amds = child in prefixes or child.name.startswith("rocm_sdk")
            if not is_amds and child.suffix != ".dist-info":
                packages[package_of(child.name)].append(str(child))
        for name, parts in packages.items():
            self._read_package(name, parts)

    def _read_package(self, name: str, parts: list[str]) -> None:
        is_whole = self._is_telling is None or python.says_rocm(name)
        skip = INERT if is_whole else INERT + PYTHON_SOURCES
        files = [part for part in parts if not part.endswith(skip)]
        for part in parts:
            files += files_beneath(part, skip, self._progress)
        libraries = [file for file in files if ".so" in basename(file)]
        if is_whole:
            self._read_all(files)
        elif any(map(self._is_of_interest, libraries)):
            # What it has `rocm_sdk` open beforehand is in one of its first modules.
            first_modules = [str(module) for part in parts for module in Path(part).glob("_*.py")]
            self._read_all(files + first_modules)
        else:
            self.others += map(self._name_of, libraries)

    def _is_of_interest(self, file: str) -> bool:
        if self._is_telling and self._is_telling(basename(file)):
            return True
        try:
            with open(file, "rb", opener=_without_waiting) as opened:
                return any(map(is_rocm_name, Binary(opened).needed))
        except DAMAGE:
            return False

    def _name_of(self, file: str) -> str:
        return file.removeprefix(str(self.top).rstrip("/") + "/")

    def _read_all(self, files: Iterable[str]) -> None:
        for file in sorted(filter(os.path.isfile, files)):
            name = self._name_of(file)
            try:
                if file.lower().endswith(".whl"):
                    self._read_wheel(file)
                elif file.endswith(_KERNEL_DATA) or self._is_mere_link(file):
                    self.others.append(name)
                else:
                    self._read_file(file, name)
            except (RocmpackError, PermissionError):  # packages have such files for their tests
                self.unread.append(name)

    def _is_mere_link(self, file: str) -> bool:
        """uv and Nix can make every file of an environment a link into their store."""
        if not os.path.islink(file):
            return False
        if within(os.path.realpath(file), str(self.top)):
            return True
        return self.site is None and is_rocm_name(basename(file))

    def _read_file(self, file: str, name: str) -> None:
        with open(file, "rb") as opened:
            head = opened.read(_HEAD)
            if is_host_binary(head):
                self.binaries.append(_read_binary(opened, name, file))
            else:
                self._read_other(name, head, opened)

    def _read_wheel(self, file: str) -> None:
        with opened_wheel(Path(file)) as wheel:
            for member in sorted(wheel.infolist(), key=lambda member: member.filename):
                if not member.is_dir() and not member.filename.endswith(INERT):
                    self._read_member(wheel, member)

    def _read_member(self, wheel: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        name = member.filename
        with wheel.open(member) as stream:
            head = stream.read(_HEAD)
            if not is_host_binary(head):
                self._read_other(name, head, stream)
                return
            head += stream.read(CHUNK - _HEAD)
            with seekable_copy(head, stream, member.file_size) as copy:
                self.binaries.append(_read_binary(copy, name, f"{wheel.filename}: {name}"))

    def _read_other(self, name: str, head: bytes, rest: IO[bytes]) -> None:
        if name.endswith(PYTHON_SOURCES) or head.startswith(b"#!"):
            if script := read_script(name, head + rest.read(MAX_SCRIPT_BYTES)):
                self.scripts.append(script)
            return
        self.others.append(name)
        if name.endswith(".dist-info/METADATA"):
            headers = (head + rest.read(MAX_TEXT)).decode(errors="replace")
            stated = re.findall(r"^Requires-Dist: *(.*)", headers, re.MULTILINE)
            self.requirements += (line.strip() for line in stated if "extra ==" not in line)
        elif head.startswith((b"\x7fELF", b"MZ")) and not name.endswith(_KERNEL_DATA):
            self.unread.append(name)


def is_wheel(path: Path) -> bool:
    return path.suffix.lower() in (".whl", ".zip") and not path.is_dir()


@contextmanager
def opened_wheel(path: Path) -> Iterator[zipfile.ZipFile]:
    """Damage that shows while it is read is reported too."""
    try:
        with zipfile.ZipFile(path) as wheel:
            size = sum(member.file_size for member in wheel.infolist())
            check_unpacked_size(size, path.stat().st_size)
            yield wheel
    except _UNREADABLE_ZIP as error:
        raise DamagedError(f"it is not a readable wheel ({error})").of(str(path)) from error
    except DamagedError as error:
        raise error.of(str(path)) from error


def package_of(path: str) -> str:
    """For a path in site-packages. auditwheel keeps the libraries of `foo` in `foo.libs`."""
    return path.partition("/")[0].partition(".")[0]


def bundled_names(binaries: Iterable[AppBinary]) -> set[str]:
    """The file names and sonames that an application brings itself."""
    return {name for binary in binaries for name in (basename(binary.path), binary.elf.soname)}


def _without_waiting(file: str, flags: int) -> int:
    return os.open(file, flags | os.O_NONBLOCK)  # it may be a pipe


def _read_binary(file: IO[bytes], name: str, where: str) -> AppBinary:
    patterns = _TELLING + _OF_LIBDRM if basename(name).startswith("libdrm") else _TELLING
    try:
        binary = Binary(file)
        elf = binary.facts()
        symbols = binary.symbols()
        strings = binary.find_strings(*patterns)
    except DAMAGE as error:
        raise DamagedError(f"its ELF tables cannot be read ({error})").of(where) from error
    of_rocm = symbols._replace(
        defined=frozenset(filter(_ROCM_SYMBOL.match, symbols.defined)),
        undefined=frozenset(filter(_ROCM_SYMBOL.match, symbols.undefined)),
    )
    return AppBinary(
        name, elf, frozenset(map(bytes.decode, strings)), of_rocm, binary.gpu_code.version
    )
