"""What any archive may hold. Past these limits it is refused."""

from rocmpack.messages import DamagedError, printable

MAX_ENTRIES = 500_000
MAX_PATH = 4096
MAX_DEPTH = 128
MAX_NAME = 255  # bytes in one level of a path, which is all that Linux allows
MAX_NAMES = 64 << 20  # all paths and link targets together
MAX_UNPACKED = 64 << 30
# No real archive shrinks a hundredfold. One that does is refused long before the limit above.
MAX_RATIO = 100
UNPACKED_AT_ANY_RATIO = 12 << 30
LATEST_TIME = (1 << 32) - 1  # that the lock can hold

_NOT_NAMES = {"", ".", ".."}


def check_path(path: str) -> None:
    parts = path.split("/")
    if len(path) > MAX_PATH or len(parts) > MAX_DEPTH:
        limit = f"{MAX_PATH} characters or {MAX_DEPTH} levels"
        raise DamagedError(f"{printable(path[:60])}... is past the limit of {limit}")
    names = path.encode(errors="surrogateescape").split(b"/")
    if max(map(len, names)) > MAX_NAME:
        limit = f"{MAX_NAME} bytes"
        raise DamagedError(f"a name in {printable(path[:60])}... is past the limit of {limit}")
    is_absolute = not parts[0]
    is_plain = _NOT_NAMES.isdisjoint(parts[1:]) and "\0" not in path
    if not is_absolute or not is_plain:
        raise DamagedError(f"the path {printable(path)} is not absolute and plain")


def check_target(link: str, target: str) -> None:
    if not 0 < len(target) < MAX_PATH or "\0" in target:
        raise DamagedError(f"the link {printable(link)} has no usable target")


def check_unpacked_size(size: int, packed_size: int) -> None:
    if size > MAX_UNPACKED:
        raise DamagedError(f"it unpacks past the limit of {MAX_UNPACKED >> 30} GiB")
    if size > max(UNPACKED_AT_ANY_RATIO, MAX_RATIO * packed_size):
        limit = f"{UNPACKED_AT_ANY_RATIO >> 30} GiB and {MAX_RATIO} times its own size"
        raise DamagedError(f"it unpacks past the limit of {limit}")


class Tally:
    """How many entries an archive has had so far, and how long their names are."""

    def __init__(self) -> None:
        self._entries = 0
        self._names_size = 0

    def add(self, path: str, target: str = "") -> None:
        self._entries += 1
        self._names_size += len(path) + len(target)
        if self._entries > MAX_ENTRIES:
            raise DamagedError(f"it is past the limit of {MAX_ENTRIES:,} entries")
        if self._names_size > MAX_NAMES:
            raise past_limit("its names are", MAX_NAMES)


def past_limit(subject: str, limit: int) -> DamagedError:
    return DamagedError(f"{subject} past the limit of {limit >> 20} MiB")
