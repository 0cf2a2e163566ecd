"""An rpm, a deb or a tarball, read the same way. Nothing above this module asks which it is."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from rocmpack.formats.codec import codec_of
from rocmpack.formats.deb import AR_MAGIC, open_deb, scan_deb
from rocmpack.formats.rpm.header import RPM_MAGIC, read_header
from rocmpack.formats.rpm.payload import read_payload, scan_rpm
from rocmpack.formats.streams import Content, Readable, Ticking
from rocmpack.formats.tar.headers import BLOCK, is_header
from rocmpack.formats.tar.members import Tar
from rocmpack.formats.tarball import open_tarball, scan_tarball
from rocmpack.lock.scan import Scan
from rocmpack.messages import DamagedError
from rocmpack.tree.entry import ArchiveFormat, Entry


def format_of(path: Path) -> ArchiveFormat:
    """Told by the first bytes, since a file in the cache has only its digest for a name."""
    with path.open("rb") as file:
        head = file.read(BLOCK)
    if head.startswith(RPM_MAGIC):
        return "rpm"
    if head.startswith(AR_MAGIC):
        return "deb"
    if is_header(head) or codec_of(head):
        return "tarball"
    raise DamagedError("it is not an rpm, a deb or a tarball, or its start is damaged")


def scan_archive(path: Path, filename: str, tick: Callable[[int], None] = lambda _: None) -> Scan:
    """All that it tells. `tick` hears how far into the file the scan is."""
    archive_format = format_of(path)
    if archive_format == "rpm":
        return scan_rpm(path, tick)
    with path.open("rb") as file:
        stream = Ticking(file, lambda: tick(file.tell()))
        return scan_deb(stream) if archive_format == "deb" else scan_tarball(stream, filename)


def read_entries(path: Path, tick: Callable[[], None] = lambda: None) -> list[Entry]:
    """What unpacking it at the root would give, without the facts that a scan adds."""
    with path.open("rb") as file:
        if format_of(path) == "rpm":
            return read_header(file).entries
        with _open_tar(path, Ticking(file, tick)) as tar:
            return tar.read_entries()


def read_contents(path: Path, tick: Callable[[], None]) -> Generator[Content, None, None]:
    """Each regular file once. Its first entry has the path that its hard links name as `twin`."""
    with path.open("rb") as file:
        if format_of(path) == "rpm":
            yield from read_payload(file, read_header(file), tick=tick)
        else:
            with _open_tar(path, Ticking(file, tick)) as tar:
                yield from tar.contents()


@contextmanager
def _open_tar(path: Path, stream: Readable) -> Iterator[Tar]:
    if format_of(path) == "deb":
        with open_deb(stream) as deb:
            yield deb.data
    else:
        with open_tarball(stream) as tar:
            yield tar
