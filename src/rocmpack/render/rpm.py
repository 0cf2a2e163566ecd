"""What RPM is told about each package, before the recipe's `[rpm]` tables."""

import re
from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.plan.depends import Dependencies
from rocmpack.plan.host import SYSTEM_GPU_IDS
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.overlaps import Overlaps, settings_of
from rocmpack.render.relations import Succession, all_gpus_package, sibling_relations
from rocmpack.render.scripts import rpm_scripts
from rocmpack.system.distros import system_libraries
from rocmpack.system.relations import Relation, without_repeats
from rocmpack.system.rocm import AMD_GPU_IDS

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]*")


class RpmPackage(Struct, frozen=True, kw_only=True):
    """rpmbuild adds the provides of public libraries by itself."""

    name: str
    requires: tuple[str, ...]
    recommends: tuple[str, ...]
    suggests: tuple[str, ...]
    supplements: tuple[str, ...]
    provides: tuple[str, ...]
    conflicts: tuple[str, ...]
    obsoletes: tuple[str, ...]
    config: tuple[str, ...]
    scripts: str

    def tidied(self) -> "RpmPackage":
        """A name is wanted once, in the strongest way."""
        recommends = without_repeats(self.recommends, self.requires)
        suggests = without_repeats(self.suggests, self.requires + recommends)
        return structs.replace(self, recommends=recommends, suggests=suggests)


def derive_rpm(
    plan: Plan, package: Package, overlaps: Overlaps, succession: Succession
) -> RpmPackage:
    provides = [*_provides(plan, package, overlaps), *succession.provides(package.name)]
    derived = RpmPackage(
        name=package.rpm_name,
        requires=without_repeats(_requires(plan, package)),
        recommends=tuple(_recommends(package.needs)),
        suggests=_suggests(plan, package),
        supplements=_supplements(plan, package),
        provides=tuple(map(str, provides)),
        conflicts=tuple(overlaps.conflicts),
        obsoletes=tuple(map(str, succession.replaces(package.name))),
        config=settings_of(plan, package),
        scripts=rpm_scripts(plan, succession) if package.kind == "runtime" else "",
    )
    return derived.tidied()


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
    yield from map(str, sibling_relations(plan, package, "rpm"))
    if package.kind == "runtime" and all_gpus_package(plan, "rpm"):
        yield str(_kernels(plan))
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
    return tuple(sibling.rpm_name for sibling in siblings if sibling.kind in ("gpu", "other"))


def _supplements(plan: Plan, package: Package) -> tuple[str, ...]:
    """This makes dnf choose all GPUs among the providers of kernels, even with weak ones off.

    Suggests would not: the solver goes back to the one GPU that is enough.
    """
    if package.kind != "all-gpus":
        return ()
    return (f"({plan.runtime.rpm_name} unless {_kernels(plan).name})",)


def _provides(plan: Plan, package: Package, overlaps: Overlaps) -> Iterator[Relation]:
    own_names = {sibling.rpm_name for sibling in plan.packages.values()}
    for name in overlaps.provides:
        if name not in own_names:
            yield Relation(name, "=", str(plan.release))
    if package.kind in ("gpu", "all-gpus"):
        yield _kernels(plan)
    devel_kind = "runtime" if plan.recipe.devel.merge else "devel"
    if package.kind == devel_kind and ".a\n" in "\n".join(package.paths):
        version = plan.build_of(package.name).version
        yield Relation(f"{plan.recipe.name}-static", "=", str(version))


def _kernels(plan: Plan) -> Relation:
    return Relation(f"{plan.recipe.name}(kernels)", "=", str(plan.release))
