"""Whose signature an archive needs before it is pinned for the first time."""

import threading
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from rocmpack.lock.pins import PinnedSource
from rocmpack.messages import DamagedError, RocmpackError, human_size
from rocmpack.recipe.schema import Source, digest_of
from rocmpack.system.rocm import layout
from rocmpack.upstream.indexes.repository import Offer, SignedIndex
from rocmpack.upstream.transport.connection import NotFoundError
from rocmpack.upstream.transport.download import MAX_SMALL_FILE
from rocmpack.upstream.transport.gather import Gatherer

if TYPE_CHECKING:
    from rocmpack.upstream.trust.signature import Key

_NAME_A_KEY = "name a key file with --key or ROCMPACK_KEY, or set key_url in the recipe's source"


class Trust:
    """An rpm is signed itself, a deb through its index, and a tarball not at all."""

    def __init__(
        self, source: Source, before: PinnedSource | None, key_file: Path | None, gatherer: Gatherer
    ) -> None:
        self._source = source
        self._key_file = key_file
        self._given = _read_key(key_file) if key_file else None  # even if it will not be needed
        if self._given and _has_own_key(source, self._given.fingerprint):
            self._given = self._key_file = None
        self._gatherer = gatherer
        self._is_signed = not source.unsigned and source.format != "tarball"
        self.key_url, self._stated = _key_for(source) if self._is_signed else ("", "")
        self._pinned = ""
        self._vouched: set[str] = set()  # the archives that were checked when they were pinned
        if before and before.fingerprint and before.key_url == self.key_url:
            self._pinned = before.fingerprint
            if _states_no_other_key(source, before):
                self._vouched = {pin.sha256 for pin in before.archives}
        self._key: Key | None = None
        self._loading = threading.Lock()

    @property
    def fingerprint(self) -> str:
        """Of the key that vouches for the pins."""
        if not self._is_signed:
            return ""
        return self._key.fingerprint if self._key else self._pinned

    def announce(self) -> None:
        """Tell of a key that goes into the lock and that nothing there or in the recipe names."""
        if self._key and self.fingerprint not in (self._stated, self._pinned):
            origin = self._key_file or f"{self.key_url}; compare it with one from another channel"
            self._gatherer.observer.note(f"pinning the key {self.fingerprint} from {origin}")

    def verify_archive(self, rpm: Path, filename: str) -> None:
        """Check an rpm's header. The scan then checks the payload against that header."""
        if self._is_signed and self._source.format == "rpm" and rpm.name not in self._vouched:
            self._loaded_key().check_rpm(rpm, filename)

    def verify_index(self, index: SignedIndex | None, chosen: Collection[Offer]) -> None:
        """Check the index that lists these archives. If all are pinned, no key is fetched."""
        if not self._is_signed or index is None:
            return
        from rocmpack.upstream.trust.signature import not_signed

        if not index.signature:
            raise not_signed(index.place)
        digests = {offer.checksum.digest for offer in chosen if offer.checksum}
        is_all_pinned = self._vouched and digests <= self._vouched
        if self._given or not is_all_pinned:
            self._loaded_key().check(index.place, index.text, [index.signature])

    def _loaded_key(self) -> "Key":
        with self._loading:
            if self._key is None:
                self._key = self._given or self._fetch_key()
            return self._key

    def _fetch_key(self) -> "Key":
        from rocmpack.upstream.trust.signature import parse_key

        if not self.key_url:
            message = f"no signing key is known for {self._source.url}"
            raise RocmpackError(message, f"{_NAME_A_KEY}, or unsigned = true")
        transport = self._gatherer.transport
        try:
            key = transport.read(self.key_url, parse_key)
        except NotFoundError as error:
            raise RocmpackError(f"no signing key: {error.message}", _NAME_A_KEY) from error
        expected = self._stated or self._pinned
        if expected and key.fingerprint != expected:
            raise RocmpackError(
                f"the key at {transport.locate(self.key_url)} is {key.fingerprint}, not {expected}",
                "if you know it to be right, pass it as a file with --key or ROCMPACK_KEY",
            )
        return key


def _read_key(path: Path) -> "Key":
    from rocmpack.upstream.trust.signature import parse_key

    hint = "correct --key or ROCMPACK_KEY"
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SMALL_FILE + 1)
    except OSError as error:
        raise RocmpackError(f"cannot read the key {path}: {error.strerror}", hint) from error
    if len(data) > MAX_SMALL_FILE:
        limit = human_size(MAX_SMALL_FILE)
        raise RocmpackError(f"the key {path} is past the limit of {limit}", hint)
    try:
        return parse_key(data)
    except DamagedError as error:
        hint = "export the key with gpg --export --armor"
        raise RocmpackError(f"{path}: {error.message}", hint) from error


def _key_for(source: Source) -> tuple[str, str]:
    """The key's URL and fingerprint, from the recipe or else from what is known of AMD's hosts."""
    for known in layout().keys:
        is_there = f"{source.url}/".startswith(known.under)
        if is_there and source.key_url in ("", known.url):
            return known.url, source.fingerprint or known.fingerprint
    return source.key_url, source.fingerprint


def _has_own_key(source: Source, given: str) -> bool:
    """One key file cannot serve two publishers, so it leaves a named source the key it names."""
    return bool(source.name and source.key_url) and source.fingerprint != given


def _states_no_other_key(source: Source, before: PinnedSource) -> bool:
    """A key file overrules the recipe's fingerprint. Its pins stand until the source changes."""
    return source.fingerprint in ("", before.fingerprint) or digest_of(source) == before.digest
