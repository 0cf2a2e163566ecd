"""What is known of applications by name, beyond what their binaries show."""

import fnmatch
import re
from collections.abc import Collection
from functools import cache

from msgspec import Struct

from rocmpack.data import load
from rocmpack.tree.patterns import matches_any


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    packages: tuple[str, ...]
    files: tuple[str, ...]
    remark: str = ""
    links: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()
    data: tuple[str, ...] = ()
    may_open: tuple[str, ...] = ()
    opens_on_hip: dict[str, tuple[str, ...]] = {}


@cache
def profiles() -> dict[str, Profile]:
    return load("profiles", dict[str, Profile])


def matching_profiles(packages: Collection[str], files: Collection[str]) -> list[str]:
    matched = []
    for name, profile in profiles().items():
        has_package = any(matches_any(package, profile.packages) for package in packages)
        if has_package or any(matches_any(file, profile.files) for file in files):
            matched.append(name)
    return matched


def has_profile(file: str) -> bool:
    return _files_of_profiles().match(file) is not None


@cache
def _files_of_profiles() -> re.Pattern[str]:
    globs: list[str] = []
    for profile in profiles().values():
        globs += map(fnmatch.translate, profile.files)
    return re.compile("|".join(globs))
