"""The ROCm packages that the distros have themselves."""

from functools import cache

from msgspec import Struct

from rocmpack.data import load


class Arch(Struct, frozen=True, forbid_unknown_fields=True):
    rivals: tuple[str, ...]
    metas: tuple[str, ...]
    virtual: dict[str, str]
    packages: dict[str, tuple[str, ...]]


@cache
def arch() -> Arch:
    return load("arch", Arch)
