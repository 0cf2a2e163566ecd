"""A directory of tarballs. It has no index and no signature, only a page that names its files."""

import re
from contextlib import suppress

from rocmpack.messages import RocmpackError
from rocmpack.recipe.schema import Source
from rocmpack.system.relations import Relation, Version
from rocmpack.system.release import Release, read_release
from rocmpack.upstream.indexes.repository import Offer, Repository
from rocmpack.upstream.transport.connection import CHECK_URL, NotFoundError
from rocmpack.upstream.transport.download import MAX_ARCHIVE, Transport

_SUFFIX = re.compile(r"\.(?:tar(?:\.(?:gz|xz|zst|bz2))?|tgz)$")
_VERSION = re.compile(r"[-_]v?([0-9]+\.[0-9][A-Za-z0-9.+~]*)")
_NO_RELEASE = re.compile(r"[-_.](?:tests?|rc|alpha|beta|dev|nightly)(?![a-z])")


class TarballDirectory(Repository):
    def __init__(self, source: Source, release: Release, transport: Transport) -> None:
        self._source = source
        self._release = release
        self._transport = transport
        self._offers: dict[str, Offer] = {}
        for filename in source.tarballs:
            self._ask_about(filename)
        for filename in source.optional:
            with suppress(NotFoundError):
                self._ask_about(filename)

    def offers(self) -> list[Offer]:
        return list(self._offers.values())

    def _ask_about(self, filename: str) -> None:
        stamp = self._transport.stamp_of(f"{self._source.url}/{filename}")
        if stamp.size > MAX_ARCHIVE:
            message = f"{filename} is past the limit of {MAX_ARCHIVE >> 30} GiB"
            raise RocmpackError(message, CHECK_URL)
        name, version = self._name_and_version(filename)
        offer = Offer(
            name=name,
            version=Version(0, version),
            location=filename,
            stamp=stamp,
            checksum=None,
            provides=(Relation(filename),),  # which is how the recipe asks for it
        )
        other = self._offers.setdefault(name, offer)
        if other.filename != filename:
            message = f"{other.filename} and {filename} are two forms of {name}"
            raise RocmpackError(message, "name only one of them in the recipe's source")

    def _name_and_version(self, filename: str) -> tuple[str, str]:
        """The name has no version in it, so that the lock's files keep theirs."""
        stem = _SUFFIX.sub("", filename)
        own = _VERSION.search(stem) if self._source.name else None
        if own:
            return stem.replace(own[0], ""), own[1]
        return stem.replace(f"-{self._release}", ""), str(self._release)


def is_tarball(filename: str) -> bool:
    return _SUFFIX.search(filename) is not None


def release_in(filename: str) -> Release | None:
    """The release that a tarball is of. A nightly, a candidate or the tests are of none."""
    if not is_tarball(filename) or _NO_RELEASE.search(filename):
        return None
    versions = _VERSION.findall(_SUFFIX.sub("", filename))
    return read_release(versions[-1]) if versions else None
