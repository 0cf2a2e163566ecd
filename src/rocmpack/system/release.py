"""ROCm release numbers: as people type them, and as AMD puts them in directories and names."""

import re
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from rocmpack.messages import RocmpackError
from rocmpack.tree.paths import PREFIX

_HIGHEST = 99  # each part has two digits
_TYPED = re.compile(
    r"(?:rocm[-_ ]?)?v?([0-9]{1,2})\.([0-9]{1,2})(?:\.([0-9]{1,2}))?/?", re.IGNORECASE
)
# 60100 is 6.1.0. The bounds keep out build counters such as HIP's 40091.
_CODE = re.compile(r"\d\.\d+\.([3-9]|1\d)([01]\d)([01]\d)$")
_UPSTREAM_PREFIX = re.compile(r"/opt/rocm(?:-\d[^/]*|/core-\d[^/]*)?(?=/)")


class Release(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    @property
    def series(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def directory(self) -> str:
        """AMD leaves out a patch level of zero."""
        return str(self) if self.patch else self.series

    def is_in(self, releases: str) -> bool:
        return not releases or _specifiers(releases).contains(str(self))


def last_in(releases: str) -> Release:
    """The highest release that a range could ever hold. It is at one of the range's bounds."""
    candidates = {Release(_HIGHEST, _HIGHEST, _HIGHEST)}
    for bound in _specifiers(releases):
        major, minor, patch, *_ = [*version_order(bound.version), 0, 0, 0]
        candidates |= {
            Release(major, _HIGHEST, _HIGHEST),
            Release(major, minor, _HIGHEST),
            Release(major, minor, patch),
            Release(major, minor, patch - 1),
            Release(major, minor - 1, _HIGHEST),
            Release(major - 1, _HIGHEST, _HIGHEST),
        }
    possible = [release for release in candidates if min(release) >= 0]
    inside = [release for release in possible if release.is_in(releases)]
    return max(inside, default=Release(0, 0))


def read_release(text: str) -> Release | None:
    found = _TYPED.fullmatch(text.strip())
    if found is None:
        return None
    major, minor, patch = found.groups(default="0")
    return Release(int(major), int(minor), int(patch))


def parse_release(text: str) -> Release:
    if release := read_release(text):
        return release
    raise RocmpackError(
        f"{text!r} is not a ROCm release", "give a number such as 6.1 or 6.3.3, or latest"
    )


def coded_release(version: str) -> Release | None:
    """The release at the end of a version such as `4.1.0.60100`, or of a library's file name."""
    found = _CODE.search(version)
    return Release(*map(int, found.groups())) if found else None


def release_of_rpm(name: str, version: str) -> Release | None:
    """The release that an rpm or a deb belongs to. Those named `amdrocm` have it as version."""
    if name.startswith("amdrocm"):
        return read_release(version)
    return _named_release(name, version) or coded_release(version)


def release_of_add_on(name: str, version: str) -> Release | None:
    """The release that it was built for, if it says. Its version is otherwise its own."""
    if found := re.search(r"rocm([0-9.]+)$", version):  # 2.17.0.rocm10.0.0
        return read_release(found[1])
    return _named_release(name, version) or coded_release(version)


def _named_release(name: str, version: str) -> Release | None:
    """As in amdrocm-blas10.1, whose version is 10.1.0."""
    release = read_release(version)
    return release if release and "rocm" in name and release.series in name else None


def upstream_prefix(path: str) -> str:
    """The ROCm prefix that holds `path`, in any of AMD's forms; empty if there is none."""
    found = _UPSTREAM_PREFIX.match(path)
    return found[0] if found else ""


def under_usual_prefix(path: str) -> str:
    """The path as it would be under /opt/rocm."""
    if not path.startswith(("/opt/rocm-", "/opt/rocm/core-")):
        return path
    prefix = upstream_prefix(path + "/")
    return PREFIX + path.removeprefix(prefix) if prefix else path


def version_order(name: str) -> list[int]:
    """A sort key that puts `libx.so.10` after `libx.so.9`."""
    return [int(number) for number in re.findall(r"[0-9]{1,18}", name)]


@cache
def _specifiers(releases: str) -> SpecifierSet:
    return SpecifierSet(releases)
