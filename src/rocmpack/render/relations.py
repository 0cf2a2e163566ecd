"""The relations among a recipe's own packages: today's, and those that users upgrade from.

pacman and dnf both install every package that replaces an installed one, so a package that
loses files is replaced by all of their holders, and by itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from rocmpack.lock.published import Earlier
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat, filled, name_values
from rocmpack.system.relations import Relation, Version
from rocmpack.system.release import Release


def sibling_relations(
    plan: Plan, package: Package, package_format: PackageFormat
) -> list[Relation]:
    """One in another build has a pkgrel of its own.

    An AUR helper installs each pkgbase before it builds the next, and `=` would stop it there.
    """
    build = plan.build_of(package.name)
    release = str(Version(build.epoch, str(plan.release)))
    relations = []
    for sibling in package.requires:
        name = plan.packages[sibling].rpm_name if package_format == "rpm" else sibling
        if sibling in build.packages:
            relations.append(Relation(name, "=", str(build.version)))
        else:
            relations.append(Relation(name, "=" if package_format == "rpm" else ">=", release))
    return relations


def all_gpus_package(plan: Plan, package_format: PackageFormat) -> str:
    packages = plan.packages_in(package_format).values()
    return next((package.name for package in packages if package.kind == "all-gpus"), "")


class Handover(Struct, frozen=True):
    """What becomes of an earlier package, in one format."""

    record: Earlier
    name: str
    has_ended: bool
    holders: list[str]  # the main one first; itself, unless it has ended

    @property
    def is_dropped(self) -> bool:
        return self.has_ended and not self.holders


class Succession:
    """Packages go by their names in the plan here, and relations name them as the format does."""

    def __init__(self, plan: Plan, package_format: PackageFormat) -> None:
        self._plan = plan
        self._format = package_format
        self._by_name = {
            package.rpm_name if package_format == "rpm" else name: name
            for name, package in plan.packages_in(package_format).items()
        }
        self.handovers = list(self._handovers())
        # By package: the names that it replaces, each with the version below which it does.
        self._replaced: dict[str, dict[str, Version]] = defaultdict(dict)
        for handover in self.handovers:
            for heir in self.heirs(handover):
                self._replace(heir, handover.name, handover.record.bound)
        if package_format == "arch":
            self._pass_on_chains()
        for name in self._out_of_range():
            self._replace(plan.runtime.name, name, plan.version)

    def replaces(self, package: str) -> list[Relation]:
        return _below(self._replaced[package].items())

    def provides(self, package: str) -> list[Relation]:
        """The names of ended packages, for whatever depends on them."""
        own = self._plan.build_of(package).version
        versions = {}
        for handover in self.handovers:
            if handover.has_ended and handover.holders[:1] == [package]:
                # A renamed recipe may start lower, and its siblings conflict with lower versions.
                versions[handover.name] = max(own, handover.record.bound)
        return [Relation(name, "=", str(version)) for name, version in sorted(versions.items())]

    def conflicts(self, package: str) -> list[Relation]:
        """For AUR helpers, which read no `replaces` and install one pkgbase at a time."""
        build = self._plan.build_of(package)
        bounds = {}
        for name, bound in self._replaced[package].items():
            if self._by_name.get(name) != package:
                bounds[name] = bound
        for handover in self.handovers:
            if handover.name in build.packages:
                continue
            # Built with the host, it requires that at the old version.
            pins_host = handover.has_ended or handover.record.left_host
            if package in handover.holders or (pins_host and package == self._plan.runtime.name):
                bound = handover.record.bound
                bounds[handover.name] = max(bound, bounds.get(handover.name, bound))
        return _below(bounds.items())

    def _handovers(self) -> Iterator[Handover]:
        for record in self._plan.lock.pins.earlier:
            name = record.name_in(self._format)
            itself = self._by_name.get(name)
            # Until its version rises, a package would replace or exclude its own siblings.
            if itself and self._plan.build_of(itself).version < record.bound:
                continue
            if name:
                holders = self._made([itself, *record.holders] if itself else record.holders)
                yield Handover(record, name, not itself, holders)

    def _made(self, names: Iterable[str]) -> list[str]:
        """A package that this format lacks stands for what it requires."""
        made = []
        for name in names:
            if name in self._by_name.values():
                made.append(name)
            elif name in self._plan.packages:
                made += self._plan.packages[name].requires
        return list(dict.fromkeys(made))

    def heirs(self, handover: Handover) -> list[str]:
        """The packages that replace it: as few as bring all the holders."""
        if handover.is_dropped:
            return [self._plan.runtime.name]
        first, *others = handover.holders
        brought = set(self._plan.with_required(first))
        all_gpus = all_gpus_package(self._plan, self._format)
        if self._format == "arch" and all_gpus in others and first == self._plan.runtime.name:
            # The host depends on it. To replace the host, pacman would move edited files aside.
            brought.update(self._plan.with_required(all_gpus))
        heirs: list[str] = []
        for name in others:
            if name not in brought:
                required = self._plan.with_required(name)
                heirs = [heir for heir in heirs if heir not in required] + [name]
                brought.update(required)
        return [first, *heirs] if heirs or handover.has_ended else []

    def _replace(self, heir: str, name: str, bound: Version) -> None:
        self._replaced[heir][name] = max(bound, self._replaced[heir].get(name, bound))

    def _pass_on_chains(self) -> None:
        """pacman goes through installed packages by name, and skips one that it has chosen already.

        So if A is replaced by B, it never sees that B is replaced by C too. C has to replace A.
        """
        names = sorted({handover.name for handover in self.handovers}, reverse=True)
        for name in names:  # from the last, so that a longer chain is passed on whole
            for heir in list(self._replaced):
                bound = self._replaced[heir].get(name)
                if bound and name < heir:
                    self._pass_on(name, bound, heir)

    def _pass_on(self, name: str, bound: Version, heir: str) -> None:
        for package, replaced in self._replaced.items():
            if heir in replaced:
                self._replace(package, name, min(bound, replaced[heir]))

    def _out_of_range(self) -> list[str]:
        """Those that the recipe gave for earlier releases. They may predate the lock's memory."""
        recipe = self._plan.recipe
        known = {*self._plan.packages, *(handover.name for handover in self.handovers)}
        names = {
            filled(claim.name, name_values(recipe.name))
            for claim in recipe.package
            if not claim.per and _has_ended(claim.releases, self._plan.release)
        }
        return sorted(names - known)


def _has_ended(releases: str, release: Release) -> bool:
    return not release.is_in(releases) and not Release(99, 99).is_in(releases)


def _below(bounds: Iterable[tuple[str, Version]]) -> list[Relation]:
    return [Relation(name, "<", str(bound)) for name, bound in sorted(bounds)]
