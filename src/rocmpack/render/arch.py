"""What Arch is told about each package, before the recipe's `[arch]` tables."""

from collections.abc import Iterator

from msgspec import Struct, structs

from rocmpack.plan.depends import Dependencies
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.overlaps import Finder, clashing_officials, provided_officials
from rocmpack.render.relations import own_clashes, retired_names, without_repeats
from rocmpack.system.distros import system_libraries
from rocmpack.system.officials import arch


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
    backup: tuple[str, ...] = ()
    message: str = ""

    @property
    def install(self) -> str:
        """The name of the script that shows the message."""
        return f"{self.name}.install" if self.message else ""

    def tidied(self) -> "ArchPackage":
        """What is required is not optional too."""
        return structs.replace(self, optdepends=without_repeats(self.optdepends, self.depends))


def derive_arch(plan: Plan, finder: Finder) -> dict[str, ArchPackage]:
    providers = provided_officials(plan, finder)
    clashes = clashing_officials(finder)
    rivals = {name: set(arch().rivals) for name in plan.packages}
    derived = {}
    for name, package in plan.packages.items():
        provided = sorted(official for official in providers if providers[official] == name)
        clashing = own_clashes(plan, name, clashes) + own_clashes(plan, name, rivals)
        replaces = _replaces(plan) if package.kind == "runtime" else ()
        siblings = [f"{sibling}={plan.version}" for sibling in package.requires]
        derived[name] = ArchPackage(
            name=name,
            description=package.description,
            licences=package.licences,
            depends=(*siblings, *distro_depends(plan, package.needs)),
            optdepends=tuple(_optdepends(plan, package)),
            provides=_provides(plan, provided),
            conflicts=without_repeats([*provided, *replaces, *clashing]),
            replaces=replaces,
            message=package.arch.message.strip("\n"),
        ).tidied()
    return derived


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
        yield f"{sibling}: {plan.packages[sibling].purpose}"


def _provides(plan: Plan, officials: list[str]) -> tuple[str, ...]:
    virtual = arch().virtual
    names = officials + [virtual[name] for name in officials if name in virtual]
    return tuple(f"{name}={plan.release}" for name in names if name not in plan.packages)


def _replaces(plan: Plan) -> tuple[str, ...]:
    return tuple(f"{name}<{plan.version}" for name in retired_names(plan))
