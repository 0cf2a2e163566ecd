"""The packages that a recipe declares, in terms that hold for Arch and for RPM."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeVar

from msgspec import Struct, structs

from rocmpack.messages import RocmpackError, some
from rocmpack.plan.claims import Claimed
from rocmpack.plan.depends import Dependencies
from rocmpack.recipe.schema import (
    Additions,
    ArchAdditions,
    Claim,
    Devel,
    PackageFormat,
    Recipe,
    RpmAdditions,
    filled,
)
from rocmpack.system import officials, spdx
from rocmpack.system.release import Release

PackageKind = Literal["runtime", "devel", "gpu", "all-gpus", "other"]
A = TypeVar("A", bound=Additions)


class Cause(Struct, frozen=True):
    """A path of one package, and a path of another that it needs."""

    user: str
    needed: str


class Package(Struct, frozen=True, kw_only=True):
    name: str
    rpm_name: str  # differs only for a devel package that the recipe does not name
    kind: PackageKind
    description: str
    purpose: str  # why one would install it, for a sibling that suggests it
    separate: bool = False  # it has a build of its own
    formats: tuple[PackageFormat, ...] = ("arch", "rpm")
    gpus: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    archives: frozenset[str] = frozenset()  # that its files come from, licence texts aside
    licence_texts: tuple[str, ...] = ()  # those of its paths that are copies
    licences: tuple[str, ...] = ()  # SPDX terms
    requires: tuple[str, ...] = ()  # siblings
    causes: dict[str, Cause] = {}  # by required sibling, unless only its kind is the cause
    suggests: tuple[str, ...] = ()
    needs: Dependencies = Dependencies()
    arch: ArchAdditions = ArchAdditions()  # from the recipe, with the placeholders filled in
    rpm: RpmAdditions = RpmAdditions()


def declare(recipe: Recipe, release: Release, shares: Iterable[Claimed]) -> list[Package]:
    """Runtime, devel unless it is merged, and one for each share. Some may get no files."""
    values = recipe.values_at(release)
    runtime = _runtime(recipe, values)
    devel = _devel(recipe, values)
    claimed = [_claimed(recipe, share, values) for share in shares]
    if recipe.devel.merge:
        arch = _joined(runtime.arch, devel.arch)
        rpm = _joined(runtime.rpm, devel.rpm)
        halves = [structs.replace(runtime, arch=arch, rpm=rpm)]
    else:
        halves = [runtime, devel]
    _check_names(recipe, halves + claimed)
    return halves + claimed


def with_all_gpus(recipe: Recipe, packages: dict[str, Package]) -> dict[str, Package]:
    """Where GPUs have packages, one without files stands for them all."""
    for_gpus = [package for package in packages.values() if package.kind == "gpu"]
    if not for_gpus:
        return packages
    name = _sibling_name(recipe.name, "all-gpus")
    every = Package(
        name=name,
        rpm_name=name,
        kind="all-gpus",
        description="ROCm's kernels for every GPU",
        purpose="kernels for every GPU",
        licences=packages[recipe.name].licences,
        requires=(recipe.name, *(package.name for package in for_gpus)),
        # The host's pkgbase would require those that require it, which no AUR helper can build.
        formats=("rpm",) if any(package.separate for package in for_gpus) else ("arch", "rpm"),
    )
    _check_names(recipe, [*packages.values(), every])
    return packages | {name: every}


def devel_name(name: str) -> str:
    return _sibling_name(name, "devel")


def _sibling_name(name: str, part: str) -> str:
    if name.endswith("-bin"):
        return f"{name.removesuffix('-bin')}-{part}-bin"
    return f"{name}-{part}"


def _runtime(recipe: Recipe, values: Mapping[str, str]) -> Package:
    return Package(
        name=recipe.name,
        rpm_name=recipe.name,
        kind="runtime",
        description=filled(recipe.description, values),
        purpose="the libraries and tools",
        licences=tuple(spdx.terms(list(recipe.licences))),
        arch=recipe.arch.with_values(values),
        rpm=recipe.rpm.with_values(values),
    )


def _devel(recipe: Recipe, values: Mapping[str, str]) -> Package:
    default = Package(
        name=devel_name(recipe.name),
        rpm_name=f"{recipe.name}-devel",
        kind="devel",
        description=f"{filled(recipe.description, values)} (development files)",
        purpose="headers and CMake files, to build against ROCm",
    )
    return _as_written(default, recipe, recipe.devel, values)


def _claimed(recipe: Recipe, share: Claimed, values: Mapping[str, str]) -> Package:
    if share.claim.per:
        values = {**values, "gpu": share.group}
    if share.gpus:
        purpose = f"kernels for {some(share.gpus, 4)}"
        description = f"ROCm's {purpose}"
    else:
        purpose = some([*share.claim.libraries, *share.claim.paths], 2)
        description = f"A part of ROCm, split from {recipe.name}"
    default = Package(
        name="",
        rpm_name="",
        kind="gpu" if share.gpus else "other",
        description=description,
        purpose=purpose,
        gpus=share.gpus,
    )
    return _as_written(default, recipe, share.claim, values)


def _as_written(
    default: Package, recipe: Recipe, table: Devel | Claim, values: Mapping[str, str]
) -> Package:
    name = filled(table.name, values)
    description = filled(table.description, values)
    purpose = description or default.purpose
    # Runtime quotes the purpose, and should not need a new pkgrel for another build's wording.
    if table.separate and default.kind != "other" and not recipe.keep:
        purpose = default.purpose
    return structs.replace(
        default,
        name=name or default.name,
        rpm_name=name or default.rpm_name,
        description=description or default.description,
        purpose=purpose,
        separate=table.separate,
        licences=tuple(spdx.terms(list(table.licences or recipe.licences))),
        arch=table.arch.with_values(values),
        rpm=table.rpm.with_values(values),
    )


def _joined(first: A, second: A) -> A:
    changes = {}
    for key, value in structs.asdict(first).items():
        added = getattr(second, key)
        changes[key] = f"{value}\n{added}".strip() if isinstance(value, str) else value + added
    return structs.replace(first, **changes)


def _check_names(recipe: Recipe, packages: Sequence[Package]) -> None:
    counts = Counter(package.name for package in packages)
    if recipe.builds("rpm"):
        counts |= Counter(package.rpm_name for package in packages)
    name, count = counts.most_common(1)[0]
    if count > 1:
        raise RocmpackError(
            f"{recipe.path}: two packages are called {name}",
            "rename one; the runtime and devel packages count too",
        )
    arch = officials.arch()
    for package in packages[1:] if recipe.builds("arch") else ():
        if package.name in arch.packages or package.name in arch.metas:
            raise RocmpackError(
                f"{recipe.path}: {package.name} is an official Arch package, so the AUR refuses it",
                f"call it {package.name}-bin",
            )
