"""What RPM is told about each package, before the recipe's `[rpm]` tables."""

import re
from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.plan.depends import Dependencies
from rocmpack.plan.host import SYSTEM_GPU_IDS
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.overlaps import Finder, clashing_rpms, paths_in
from rocmpack.render.relations import own_clashes, retired_names, without_repeats
from rocmpack.system.distros import system_libraries
from rocmpack.system.rocm import AMD_GPU_IDS

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]*")


class RpmPackage(Struct, frozen=True, kw_only=True):
    """rpmbuild adds the provides of public libraries by itself."""

    name: str
    requires: tuple[str, ...]
    recommends: tuple[str, ...]
    suggests: tuple[str, ...]
    provides: tuple[str, ...]
    conflicts: tuple[str, ...]
    obsoletes: tuple[str, ...]
    config: tuple[str, ...]

    def tidied(self) -> "RpmPackage":
        """A name is wanted once, in the strongest way."""
        recommends = without_repeats(self.recommends, self.requires)
        suggests = without_repeats(self.suggests, self.requires + recommends)
        return structs.replace(self, recommends=recommends, suggests=suggests)


def derive_rpm(plan: Plan, finder: Finder) -> dict[str, RpmPackage]:
    clashes = clashing_rpms(plan, finder)
    derived = {}
    for name, package in plan.packages.items():
        derived[name] = RpmPackage(
            name=package.rpm_name,
            requires=without_repeats(_requires(plan, package)),
            recommends=tuple(_recommends(package.needs)),
            suggests=_suggests(plan, package),
            provides=_provides(plan, package),
            conflicts=tuple(own_clashes(plan, name, clashes)),
            obsoletes=_obsoletes(plan) if package.kind == "runtime" else (),
            config=_config(plan, package),
        ).tidied()
    return derived


def library_capabilities(needs: Dependencies) -> list[str]:
    """Sonames and symbol versions, as rpm's own generator writes them."""
    wanted = [(soname, "") for soname in needs.sonames]
    wanted += [(soname, version) for soname, version in needs.versions if soname in needs.sonames]
    return [
        f"{soname}({version})(64bit)"
        for soname, version in sorted(wanted)
        if _PLAIN_NAME.fullmatch(soname + version)
    ]


def _requires(plan: Plan, package: Package) -> Iterator[str]:
    for sibling in package.requires:
        yield f"{plan.packages[sibling].rpm_name} = {plan.version}"
    yield from library_capabilities(package.needs)
    link = plan.placements.get(AMD_GPU_IDS)
    if link and link.package == package.name:
        yield SYSTEM_GPU_IDS
    system = system_libraries()
    linked = {system[soname].fedora for soname in package.needs.sonames if soname in system}
    for wanted in package.needs.required:
        if wanted.fedora and wanted.fedora not in linked:
            yield wanted.fedora


def _recommends(needs: Dependencies) -> Iterator[str]:
    yield from (provider.fedora for provider in needs.interpreters if provider.fedora != "bash")
    yield from (wanted.fedora for wanted in needs.optional if wanted.fedora)


def _suggests(plan: Plan, package: Package) -> tuple[str, ...]:
    """Not Recommends: dnf installs all of those, and nobody wants every GPU's package."""
    siblings = [plan.packages[name] for name in package.suggests]
    return tuple(sibling.rpm_name for sibling in siblings if sibling.kind != "devel")


def _provides(plan: Plan, package: Package) -> tuple[str, ...]:
    if package.kind == "devel" and ".a\n" in "\n".join(package.paths):
        return (f"{plan.recipe.name}-static = {plan.version}",)
    return ()


def _obsoletes(plan: Plan) -> tuple[str, ...]:
    return tuple(f"{name} < {plan.version}" for name in retired_names(plan))


def _config(plan: Plan, package: Package) -> tuple[str, ...]:
    in_etc = paths_in("/etc", package)
    return tuple(path for path in in_etc if plan.tree.entries[path].kind == "file")
