"""What rocmpack says: the errors that end a command, and the wording that messages share."""

import re
from collections.abc import Iterable


class RocmpackError(Exception):
    """The job cannot be done. `message` names the cause and `hint` the next step."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class DamagedError(RocmpackError):
    """A file is not what its format promises. The reader knows why, and its caller which file."""

    def __init__(self, cause: str) -> None:
        hint = "get the file again; if it stays the same, report it to whoever published it"
        super().__init__(cause, hint)

    def of(self, name: str) -> RocmpackError:
        return RocmpackError(f"{name}: {self.message}", self.hint)


def nearest(word: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    by_folded = {name.casefold(): name for name in sorted(names)}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def suggestion(word: str, names: Iterable[str], otherwise: str) -> str:
    name = nearest(word, names)
    return f"did you mean {name}?" if name else otherwise


def some(names: Iterable[str], limit: int = 3) -> str:
    """A list for a sentence: the first few names, and how many follow."""
    listed = list(names)
    if len(listed) <= limit + 1:
        return ", ".join(listed)
    return f"{', '.join(listed[:limit])} and {len(listed) - limit} more"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if abs(size) < 999.5 or unit == "GB":
            break
        size /= 1000
    if unit != "B" and abs(size) < 9.95:
        return f"{size:.1f} {unit}"
    return f"{size:.0f} {unit}"


_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line of text that cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
