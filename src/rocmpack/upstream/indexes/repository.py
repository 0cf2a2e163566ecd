"""What `bump` asks of a repository, whether it has rpms, debs or tarballs."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from rocmpack.messages import DamagedError
from rocmpack.system.release import Release, release_of_rpm
from rocmpack.tree.paths import basename
from rocmpack.upstream.indexes.requirement import Capability, Requirement, VersionRules
from rocmpack.upstream.transport.connection import Stamp
from rocmpack.upstream.transport.download import Checksum, Transport

if TYPE_CHECKING:
    from rocmpack.upstream.trust.policy import Trust

MAX_ARCHIVE = 64 << 30

# Given a checksum and a way to complete a partial file, returns the file.
Store = Callable[[Checksum, Callable[[Path], None]], Path]


class Offer(Struct, frozen=True, eq=False):
    """An archive as its repository describes it."""

    name: str
    version: str
    evr: str  # the version with its epoch and build
    location: str
    size: int
    checksum: Checksum | None  # nobody publishes a tarball's
    provides: tuple[Capability, ...]
    requires: tuple[Requirement, ...]
    recommends: tuple[Requirement, ...] = ()
    stamp: Stamp = Stamp()  # a tarball's

    @property
    def filename(self) -> str:
        return basename(self.location)

    @property
    def release(self) -> Release | None:
        return release_of_rpm(self.name, self.version)


class Repository(Protocol):
    """Opening one raises `NotFoundError` if there is nothing at its URL."""

    rules: VersionRules

    def offers(self) -> list[Offer]:
        """All that it has, of any release."""

    def holders(self, names: Collection[str]) -> dict[str, set[str]]:
        """The archives that hold a file of each name, as far as the repository lists files."""

    def verify_index(self, trust: "Trust", chosen: Collection[Offer]) -> None:
        """Before these archives are downloaded: check what vouches for them all."""

    def verify_archive(self, trust: "Trust", path: Path, filename: str) -> None:
        """Before an archive is read: check what vouches for it alone."""


class IndexFile(Struct, frozen=True):
    """A file of metadata, as the repository's small top index describes it."""

    url: str
    checksum: Checksum
    size: int

    def fetch(self, transport: Transport, store: Store) -> Path:
        def complete(partial: Path) -> None:
            transport.download(self.url, partial, self.checksum, self.size, lambda _: None)

        return store(self.checksum, complete)


def parse_size(text: str, limit: int, subject: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise DamagedError(f"it gives {text[:40]!r} as the size of {subject}")
    if int(text) > limit:
        shown = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise DamagedError(f"{subject} is past the limit of {shown}")
    return int(text)
