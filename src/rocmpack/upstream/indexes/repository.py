"""What `bump` asks of a repository, whether it has rpms, debs or tarballs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection

from msgspec import Struct

from rocmpack.messages import DamagedError
from rocmpack.system.relations import Relation, Version
from rocmpack.system.release import Release, release_of_rpm
from rocmpack.tree.paths import basename
from rocmpack.upstream.indexes.requirement import RPM_RULES, Requirement
from rocmpack.upstream.transport.connection import Stamp
from rocmpack.upstream.transport.download import Checksum


class Offer(Struct, frozen=True, eq=False):
    """An archive as its repository describes it."""

    name: str
    version: Version
    location: str
    stamp: Stamp  # an index gives the size alone
    checksum: Checksum | None  # nobody publishes a tarball's
    provides: tuple[Relation, ...]
    requires: tuple[Requirement, ...] = ()
    recommends: tuple[Requirement, ...] = ()

    @property
    def filename(self) -> str:
        return basename(self.location)

    @property
    def size(self) -> int:
        return self.stamp.size

    @property
    def release(self) -> Release | None:
        return release_of_rpm(self.name, self.version.version)


class SignedIndex(Struct, frozen=True):
    """The file whose signature vouches for all that a repository offers."""

    place: str
    text: bytes
    signature: bytes


class Repository(ABC):
    """Opening one raises `NotFoundError` if there is nothing at its URL."""

    rules = RPM_RULES
    signed_index: SignedIndex | None = None

    @abstractmethod
    def offers(self) -> list[Offer]:
        """All that it has, of any release."""

    def holders(self, names: Collection[str]) -> dict[str, set[str]]:
        """The archives that hold a file of each name, if the repository lists files."""
        return {}


def parse_size(text: str, limit: int, subject: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise DamagedError(f"it gives {text[:40]!r} as the size of {subject}")
    if int(text) > limit:
        shown = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise DamagedError(f"{subject} is past the limit of {shown}")
    return int(text)
