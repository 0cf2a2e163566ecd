"""A directory of tarballs. It has no index and no signature, only a page that names its files."""

import re
from collections.abc import Iterable
from contextlib import suppress

from rocmpack.lock.stale import source_at
from rocmpack.messages import RocmpackError
from rocmpack.recipe.schema import Recipe, Source
from rocmpack.system.relations import Relation, Version
from rocmpack.system.release import Release, read_release
from rocmpack.upstream.indexes.repository import Offer, Repository
from rocmpack.upstream.transport.connection import CHECK_URL, NotFoundError
from rocmpack.upstream.transport.download import MAX_ARCHIVE, Transport

_NUMBER = re.compile(r"[0-9]+\.[0-9]+(?:\.[0-9]+)?")
_SUFFIX = re.compile(r"\.(?:tar(?:\.\w+)?|tgz)$")


class TarballDirectory(Repository):
    def __init__(self, source: Source, release: Release, transport: Transport) -> None:
        self._source = source
        self._release = release
        self._transport = transport
        self._offers = [self._ask_about(filename) for filename in source.tarballs]
        for filename in source.optional:
            with suppress(NotFoundError):
                self._offers.append(self._ask_about(filename))

    def offers(self) -> list[Offer]:
        return self._offers

    def _ask_about(self, filename: str) -> Offer:
        stamp = self._transport.stamp_of(f"{self._source.url}/{filename}")
        if stamp.size > MAX_ARCHIVE:
            message = f"{filename} is past the limit of {MAX_ARCHIVE >> 30} GiB"
            raise RocmpackError(message, CHECK_URL)
        version = str(self._release)
        name = _SUFFIX.sub("", filename).replace(f"-{version}", "")
        return Offer(name, Version(0, version), filename, stamp, None, (Relation(filename),))


def releases_among(filenames: Iterable[str], recipe: Recipe) -> set[Release]:
    """Those for which the directory has just the names that the recipe would ask for.

    A nightly or a `-tests` tarball has another name, and so does not count.
    """
    listed = set(filenames)
    found = set()
    for number in set(_NUMBER.findall(" ".join(listed))):
        release = read_release(number)
        source = source_at(recipe, release) if release else None
        if release is None or source is None:
            continue
        if listed.issuperset(source.tarballs) and any(number in name for name in source.tarballs):
            found.add(release)
    return found
