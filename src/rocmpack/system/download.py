"""What the address of an rpm, a deb or a tarball tells, before anything is downloaded."""

import re
from functools import cache
from urllib.parse import unquote

from msgspec import Struct

from rocmpack.data import load
from rocmpack.system.release import Release, read_release, release_of_rpm, under_usual_prefix
from rocmpack.tree.entry import ArchiveFormat
from rocmpack.tree.paths import PREFIX, basename, parent

_LONGEST_FILENAME = 255
_NAME = r"(?P<name>.+?)(?:[-_](?P<version>\d[^-_]*)(?:-(?P<build>[^_]+?))?)?"
_FILENAMES: dict[ArchiveFormat, re.Pattern[str]] = {
    "rpm": re.compile(rf"{_NAME}(?:\.x86_64|\.noarch)?\.rpm"),
    "deb": re.compile(rf"{_NAME}(?:_amd64|_all)?\.deb"),
    "tarball": re.compile(
        r"(?P<name>.+?)-(?P<version>\d+\.\d+[^-]*?)(?P<build>)\.(?:tgz|tar(?:\.\w+)?)"
    ),
}
# Of a tarball's address, what shows that it holds sources, or binaries of ROCm.
_SOURCE_ARCHIVE = re.compile(r"/archive/|/refs/tags/|[-_.](src|source|orig)[-_.]")
_PREBUILT = re.compile(r"therock-dist-|://[^/]*\b(radeon|amd)\.com/")


class OpenclLoader(Struct, frozen=True, forbid_unknown_fields=True):
    archives: tuple[str, ...]
    releases: str
    directories: tuple[str, ...]


class Conventions(Struct, frozen=True, forbid_unknown_fields=True):
    driver_marks: tuple[str, ...]
    add_on_marks: tuple[str, ...]
    first_with_add_ons: str
    repack_name: str
    claims: dict[str, dict[str, list[str]]]
    arch_names: dict[str, str]
    suites: dict[str, str]
    unnamed_suites: dict[str, str]
    opencl_loaders: tuple[OpenclLoader, ...]


@cache
def conventions() -> Conventions:
    return load("handwritten", Conventions)


class Download(Struct, frozen=True):
    url: str  # or only a file name
    format: ArchiveFormat
    name: str
    version: str
    build: str

    @property
    def filename(self) -> str:
        return unquote(basename(self.url))

    @property
    def repository(self) -> str:
        if self.format == "deb" and "/pool/" in self.url:
            return self.url.partition("/pool/")[0].rstrip("/")
        return parent(self.url).rstrip("/")

    @property
    def component(self) -> str:
        """Of a deb in an apt tree; empty for anything else."""
        found = re.search(r"/pool/([^/]*)", self.url)
        return found[1] if found and self.format == "deb" else ""

    @property
    def is_driver(self) -> bool:
        return any(mark in self.url for mark in conventions().driver_marks)

    @property
    def is_add_on(self) -> bool:
        return any(mark in self.url for mark in conventions().add_on_marks)

    @property
    def root(self) -> str:
        """What a source names it by."""
        return self.filename if self.format == "tarball" else self.name

    @property
    def release(self) -> Release | None:
        """By the file's name, or else by its directory."""
        if self.is_driver or self.is_add_on:
            return None
        if self.format == "tarball":
            return read_release(self.version) if self.name.startswith("therock-") else None
        version = self.version.partition("~")[0]
        if release := release_of_rpm(self.name, version):
            return release
        path = self.repository.partition("/rocm/")[2]
        for directory in path.split("/"):
            if release := read_release(directory):
                return release
        return None


def without_query(url: str) -> str:
    return re.split(r"[?#]", url)[0]


def in_usual_layout(path: str) -> str:
    """A path of AMD's layouts, or of a repack that calls the prefix `core`, under /opt/rocm."""
    return re.sub(rf"^{PREFIX}/core(?=/|$)", PREFIX, under_usual_prefix(path))


def read_download(url: str, is_binary_package: bool = False) -> Download | None:
    """None for what is no prebuilt archive, such as a patch or a tarball of sources."""
    url = without_query(url)
    filename = unquote(basename(url))
    if len(filename) > _LONGEST_FILENAME:
        return None
    seems_prebuilt = is_binary_package or _PREBUILT.search(url)
    is_prebuilt = seems_prebuilt and not _SOURCE_ARCHIVE.search(url)
    for archive_format, pattern in _FILENAMES.items():
        found = pattern.fullmatch(filename)
        if found and (is_prebuilt or archive_format != "tarball"):
            return Download(url, archive_format, **found.groupdict(""))
    return None
