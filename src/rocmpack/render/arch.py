"""What Arch is told about each package, before the recipe's `[arch]` tables."""

from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.plan.depends import Dependencies
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.overlaps import Overlaps, settings_of
from rocmpack.render.relations import Succession, all_gpus_package, sibling_relations
from rocmpack.render.scripts import install_script
from rocmpack.system.distros import system_libraries
from rocmpack.system.officials import arch
from rocmpack.system.relations import Relation, without_repeats

# A package without files has none of AMD's licences, and Arch wants no text shipped for this one.
_OF_NO_FILES = ("Unlicense",)


class ArchPackage(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    licences: tuple[str, ...]
    depends: tuple[str, ...]
    optdepends: tuple[str, ...]
    provides: tuple[str, ...]
    conflicts: tuple[str, ...]
    replaces: tuple[str, ...]
    groups: tuple[str, ...] = ()
    backup: tuple[str, ...]
    script: str

    @property
    def install(self) -> str:
        """The name of the script's file."""
        return f"{self.name}.install" if self.script else ""

    def tidied(self) -> "ArchPackage":
        """What is required is not optional too."""
        return structs.replace(self, optdepends=without_repeats(self.optdepends, self.depends))


def derive_arch(
    plan: Plan, package: Package, overlaps: Overlaps, succession: Succession
) -> ArchPackage:
    depends = sibling_relations(plan, package, "arch")
    provides = [*_official_provides(plan, overlaps), *succession.provides(package.name)]
    if all_gpus := all_gpus_package(plan, "arch"):
        # pacman takes the real package of a name, unless a provider is named or installed.
        kernels = Relation(all_gpus, "=", str(plan.version))
        if package.kind == "runtime":
            depends.append(kernels)
        elif package.kind == "gpu":
            provides.append(kernels)
    derived = ArchPackage(
        name=package.name,
        description=package.description,
        licences=_OF_NO_FILES if package.kind == "all-gpus" else package.licences,
        depends=(*_spelled(depends), *distro_depends(plan, package.needs)),
        optdepends=tuple(_optdepends(plan, package)),
        provides=_spelled(provides),
        conflicts=(*overlaps.conflicts, *_spelled(succession.conflicts(package.name))),
        replaces=_spelled(succession.replaces(package.name)),
        backup=tuple(path.removeprefix("/") for path in settings_of(plan, package)),
        script=install_script(plan, package, succession),
    )
    return derived.tidied()


def library_packages(plan: Plan, needs: Dependencies) -> dict[str, str]:
    """Arch's package for each soname that has one."""
    system = system_libraries()
    found = {}
    for soname in needs.sonames:
        known = system[soname].arch if soname in system else ""
        if name := plan.recipe.sonames.get(soname) or known:
            found[soname] = name
    return found


def distro_depends(plan: Plan, needs: Dependencies) -> list[str]:
    names = set(library_packages(plan, needs).values())
    names.update(wanted.arch for wanted in needs.required if wanted.arch)
    return sorted(names)


def _optdepends(plan: Plan, package: Package) -> Iterator[str]:
    for provider in package.needs.interpreters:
        if provider.arch != "bash":
            yield f"{provider.arch}: to run the scripts written in it"
    for wanted in package.needs.optional:
        if wanted.arch:
            yield f"{wanted.arch}: {wanted.reason or 'recommended by AMD'}"
    for sibling in package.suggests:
        if sibling in plan.packages_in("arch"):
            yield f"{sibling}: {plan.packages[sibling].purpose}"


def _official_provides(plan: Plan, overlaps: Overlaps) -> list[Relation]:
    virtual = arch().virtual
    names = overlaps.provides + [virtual[name] for name in overlaps.provides if name in virtual]
    return [Relation(name, "=", str(plan.release)) for name in names if name not in plan.packages]


def _spelled(relations: list[Relation]) -> tuple[str, ...]:
    return tuple(relation.for_arch() for relation in relations)
