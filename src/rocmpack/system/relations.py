"""A package's version, and what it says of other packages, as pacman and rpm spell them."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

# Every vendor's OpenCL provides or needs these.
SHARED_NAMES = ("opencl-driver", "opencl-icd-loader", "ocl-icd")
# The results of a comparison that each operator accepts.
OPERATORS = {"<": (-1,), "<=": (-1, 0), "=": (0,), ">=": (0, 1), ">": (1,)}

_EPOCH = re.compile(r"([0-9]{1,18}):")
_OPERATOR = re.compile(r"([<>]=?|=)")
_DEVEL_PART = re.compile(r"-dev(?:el)?(?=-|$)")

_Key = list[tuple[object, ...]]
# How the end of a version, and rpm's marks, sort among letters and digits.
_PACMAN_END = (0, 1)
_RPM_MARKS = {"~": (-3,), "": (-2,), "^": (-1,)}


class Version(Struct, frozen=True):
    """`1:6.1.0-2`. `<` is pacman's order, which is rpm's too wherever there are only numbers."""

    epoch: int
    version: str
    release: str = ""

    @classmethod
    def parse(cls, text: str) -> "Version":
        """Any text is a version. Debian's are divided in the same way."""
        epoch = _EPOCH.match(text)
        rest = text[epoch.end() :] if epoch else text
        version, release = rest.rsplit("-", 1) if "-" in rest else (rest, "")
        return cls(int(epoch[1]) if epoch else 0, version, release)

    def __str__(self) -> str:
        epoch = f"{self.epoch}:" if self.epoch else ""
        release = f"-{self.release}" if self.release else ""
        return epoch + self.version + release

    def __lt__(self, other: "Version") -> bool:
        return self.compare_as_pacman(other) < 0

    def __le__(self, other: "Version") -> bool:
        return self.compare_as_pacman(other) <= 0

    def compare_as_pacman(self, other: "Version") -> int:
        return self._compare(other, _pacman_key)

    def compare_as_rpm(self, other: "Version") -> int:
        return self._compare(other, _rpm_key)

    def _compare(self, other: "Version", key: Callable[[str], _Key]) -> int:
        """-1, 0 or 1. A version without a release equals every release of it."""
        ours = [self.epoch, key(self.version)]
        theirs = [other.epoch, key(other.version)]
        if self.release and other.release:
            ours.append(key(self.release))
            theirs.append(key(other.release))
        return (ours > theirs) - (ours < theirs)


def _pacman_key(text: str) -> _Key:
    """1.0rc1 < 1.0 < 1.0.a < 1.0.1 < 1.0..1"""
    key: _Key = []
    for separator, run in re.findall(r"([^A-Za-z0-9]*)([0-9]+|[A-Za-z]+)", text):
        key.append((len(separator), *_run_key(run)))
    key.append(_PACMAN_END)
    return key


def _rpm_key(text: str) -> _Key:
    """1.0~rc1 < 1.0 < 1.0^git < 1.0a < 1.0.1"""
    runs = re.findall(r"[~^]|[0-9]+|[A-Za-z]+|\Z", text)
    return [_RPM_MARKS.get(run) or _run_key(run) for run in runs]


def _run_key(run: str) -> tuple[object, ...]:
    """Letters come before digits, which count as a number of any length."""
    digits = run.lstrip("0")
    return (2, len(digits), digits) if run.isdigit() else (0, run)


class Relation(NamedTuple):
    """An entry of depends, provides or their kin. `str` gives rpm's spelling."""

    name: str
    operator: str = ""
    version: str = ""
    reason: str = ""

    @classmethod
    def parse(cls, text: str) -> "Relation":
        """Read `foo>=1: a reason` or `foo >= 1`. One of rpm's `(a or b)` is all name."""
        if text.startswith("("):
            return cls(text)
        wanted, _, reason = text.partition(": ")
        parts = map(str.strip, _OPERATOR.split(wanted, maxsplit=1))
        return cls(*parts)._replace(reason=reason)

    def __str__(self) -> str:
        return f"{self.name} {self.operator} {self.version}" if self.operator else self.name

    def for_arch(self) -> str:
        reason = f": {self.reason}" if self.reason else ""
        return self.name + self.operator + self.version + reason

    def is_met_by(self, provided: "Relation") -> bool:
        """As rpm judges it."""
        if self.name != provided.name:
            return False
        if not self.operator or provided.operator != "=":
            return True
        offered = Version.parse(provided.version)
        wanted = Version.parse(self.version)
        return offered.compare_as_rpm(wanted) in OPERATORS[self.operator]


def name_in(entry: str) -> str:
    return Relation.parse(entry).name


def without_repeats(entries: Iterable[str], taken: Iterable[str] = ()) -> tuple[str, ...]:
    """The first entry for each name that is not taken."""
    taken_names = set(map(name_in, taken))
    firsts: dict[str, str] = {}
    for entry in entries:
        firsts.setdefault(name_in(entry), entry)
    return tuple(entry for name, entry in firsts.items() if name not in taken_names)


def added(changes: Iterable[str]) -> list[str]:
    """Of a recipe's list, in which `!name` takes an entry away."""
    return [change for change in changes if not change.startswith("!")]


def removed(changes: Iterable[str]) -> list[str]:
    return [change.removeprefix("!") for change in changes if change.startswith("!")]


def related_name(relation: str) -> str:
    """`foo` for `foo>=1`, `foo(x86-64) = 1` and `foo: a reason`."""
    return re.split(r"[(:\s]", name_in(relation), maxsplit=1)[0]


def is_devel_name(name: str) -> bool:
    return without_devel(name) != name


def without_devel(name: str) -> str:
    """`rocm-bin` for `rocm-devel-bin`, `rocm-bin-devel` and `rocm-bin-dev`."""
    return _DEVEL_PART.sub("", name)


def is_soname(name: str) -> bool:
    return name.endswith(".so") or ".so." in name
