"""GPU targets: their names and families, and which code runs on which GPU.

A *GPU* is named as in `gfx90a`. A *target* is what code was built for: a GPU, a generic target
such as `gfx11-generic`, or SPIR-V. Either may end in features, as in `gfx90a:xnack-`.
"""

import re
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from typing import Literal

from msgspec import Struct

from rocmpack.data import load
from rocmpack.system.release import Release
from rocmpack.tree.paths import basename

SPIRV = "amdgcnspirv"
MULTIARCH = "multiarch"
# How a GPU gets its code, from the best to the worst.
Fit = Literal["native", "generic", "spirv", "override", "none"]
FITS: tuple[Fit, ...] = ("native", "generic", "spirv", "override", "none")

# A name has a fixed length, which tells it from what MIOpen appends: gfx90878.db is for gfx908.
_TARGET = re.compile(r"gfx(?:\d+(?:-\d+)?-generic|(?:1\d\d|[6-9]\d)[0-9a-fxX])")
_REVISION = re.compile(r"(?:-strict|v\d)$")


class Targets(Struct, frozen=True, forbid_unknown_fields=True):
    known: tuple[str, ...]
    overrides: dict[str, str]
    tarballs: dict[str, tuple[str, ...]]
    former_tarballs: dict[str, dict[str, str]]
    generics: dict[str, tuple[str, ...]]


@cache
def targets() -> Targets:
    return load("targets", Targets)


def in_order(gpus: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(gpus), key=lambda gpu: (len(gpu), gpu)))


def without_features(target: str) -> str:
    return target.partition(":")[0]


def is_generic(target: str) -> bool:
    return without_features(target).endswith("-generic")


def runs_on(target: str, gpu: str) -> bool:
    """Whether the runtime would take code for this target on this GPU."""
    return _fit(target, gpu) != "none"


def best_fit(code: Collection[str], gpu: str) -> Fit:
    """How a GPU is served by code for these targets."""
    fits: set[Fit] = {_fit(target, gpu) for target in code}
    fits.add("none")
    relative = targets().overrides.get(without_features(gpu))
    if relative and any(runs_on(target, relative) for target in code):
        fits.add("override")
    return min(fits, key=FITS.index)


@cache
def _fit(target: str, gpu: str) -> Fit:
    built_for, *required = target.split(":")
    name, *features = gpu.split(":")
    if "xnack+" not in features:  # it is off unless the user turns it on
        features.append("xnack-")
    modes = {feature[:-1]: feature for feature in features}
    for feature in required:
        mode = modes.get(feature[:-1])
        if mode and mode != feature:
            return "none"
    if built_for == SPIRV:
        return "spirv"
    if name not in gpus_of(built_for):
        return "none"
    return "generic" if is_generic(built_for) else "native"


def targets_to_keep(gpus: Collection[str]) -> tuple[str, ...]:
    """Every target whose code one of these GPUs may use."""
    kept = []
    for target in (*gpus, *targets().generics, SPIRV):
        if any(runs_on(target, gpu) for gpu in gpus):
            kept.append(target)
    return tuple(kept)


def override_hint(target: str, available: Collection[str]) -> str:
    """How to run a GPU on the code of a close relative, where that is known to work."""
    relative = targets().overrides.get(without_features(target), "")
    if relative not in available:
        return ""
    setting = f"HSA_OVERRIDE_GFX_VERSION={override_version(target)}"
    return f"use {relative}, and set {setting} when running on {target}"


def override_version(gpu: str) -> str:
    """The value of HSA_OVERRIDE_GFX_VERSION that makes a GPU pass for its relative."""
    relative = targets().overrides[without_features(gpu)]
    major = relative[:-2].removeprefix("gfx")
    minor = int(relative[-2], 16)
    stepping = int(relative[-1], 16)
    return f"{major}.{minor}.{stepping}"


@cache
def gpus_of(target: str) -> tuple[str, ...]:
    """The GPUs that a target or a family stands for. SPIR-V names none."""
    name = without_features(target).lower()
    if name.endswith("x"):
        start = name[:-1]
        return tuple(gpu for gpu in targets().known if gpu[:-1] == start)
    if name == SPIRV or is_generic(name):
        return targets().generics.get(name, ())
    return (_REVISION.sub("", name),)


def family_of(gpu: str) -> str:
    """The group in which AMD ships a GPU: gfx110x for gfx1100, and gfx90a for gfx90a."""
    family = gpu[:-1] + "x"
    for name in targets().tarballs:
        if name.lower().startswith(family):
            return family
    return gpu


def tarball_family(gpus: Iterable[str], release: Release | None = None) -> str:
    """What AMD calls the smallest tarball that has all of these GPUs."""
    families = set(map(family_of, gpus))
    for name in targets().tarballs:
        if families == {name.lower().partition("-")[0]}:
            former = targets().former_tarballs.get(name, {})
            return former.get(release.series, name) if release else name
    return MULTIARCH


def shipped_gpus() -> tuple[str, ...]:
    """The GPUs that AMD builds today's ROCm for."""
    return in_order(gpu for members in targets().tarballs.values() for gpu in members)


def narrowed(gpus: Collection[str], available: Collection[str]) -> tuple[str, ...]:
    """A whole family among `gpus` stands for those of its members that are available, if any is."""
    kept = []
    for gpu in gpus:
        family = gpus_of(gpu[:-1] + "x")
        is_whole = all(member in gpus for member in family)
        has_substitute = any(member in available for member in family)
        if gpu in available or not (is_whole and has_substitute):
            kept.append(gpu)
    return tuple(kept)


def targets_in(name: str) -> list[str]:
    """The targets and families in a path or an archive's name, as they are spelled there."""
    return _TARGET.findall(name) if "gfx" in name else []


@lru_cache(maxsize=1024)  # an archive's name comes up for each of its files
def gpus_in_name(name: str) -> tuple[str, ...]:
    """The GPUs that a path or an archive's name speaks of."""
    return in_order(gpu for target in targets_in(name) for gpu in gpus_of(target))


def bitcode_target(path: str) -> str:
    found = re.match(r"oclc_isa_version_([0-9a-f]+)\.", basename(path))
    return f"gfx{found[1]}" if found else ""
