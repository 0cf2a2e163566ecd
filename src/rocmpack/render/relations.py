"""The relations among a recipe's own packages: today's, and those that users upgrade from.

pacman and dnf both install every package that replaces an installed one, so a package that
loses files is replaced by all of their holders, and by itself.
"""

from collections.abc import Iterator

from msgspec import Struct

from rocmpack.lock.published import Earlier
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat, filled, name_values
from rocmpack.system.relations import Relation, Version
from rocmpack.system.release import Release

_Bounds = dict[str, Version]  # by package: the version below which a relation holds


def sibling_relations(
    plan: Plan, package: Package, package_format: PackageFormat
) -> list[Relation]:
    """One in another build has a pkgrel of its own.

    An AUR helper installs each pkgbase before it builds the next, and `=` would stop it there.
    """
    build = plan.build_of(package.name)
    release = Version(build.epoch, str(plan.release))
    across_builds = ">=" if package_format == "arch" else "="
    relations = []
    for sibling in package.requires:
        name = _name_of(plan.packages[sibling], package_format)
        if sibling in build.packages:
            relation = Relation(name, "=", str(build.version))
        else:
            relation = Relation(name, across_builds, str(release))
        relations.append(relation)
    return relations


def all_gpus_package(plan: Plan, package_format: PackageFormat) -> str:
    """Empty if this format has none."""
    for name, package in plan.packages_in(package_format).items():
        if package.kind == "all-gpus":
            return name
    return ""


class Handover(Struct, frozen=True):
    """What becomes of an earlier package, in one format."""

    record: Earlier
    name: str
    has_ended: bool
    holders: list[str]  # the main one first; itself, unless it has ended
    heirs: list[str]  # the packages that replace it

    @property
    def is_dropped(self) -> bool:
        return not self.holders

    @property
    def main_holder(self) -> str:
        return self.holders[0] if self.holders else ""


class Succession:
    """Packages go by their names in the plan here, and relations name them as the format does."""

    def __init__(self, plan: Plan, package_format: PackageFormat) -> None:
        self._plan = plan
        self._format = package_format
        self._made = plan.packages_in(package_format)
        self.handovers = list(self._handovers())
        if package_format == "arch":
            self._leave_kernels_to_the_host()
        self._replaced: dict[str, _Bounds] = {name: {} for name in plan.packages}
        for handover in self.handovers:
            for heir in handover.heirs:
                _raise(self._replaced[heir], handover.name, handover.record.bound)
        if package_format == "arch":
            self._pass_on_chains()
        for name in self._out_of_range():
            _raise(self._replaced[plan.runtime.name], name, plan.version)

    def replaces(self, package: str) -> list[Relation]:
        replaced = self._replaced[package]
        relations = set(_relations(replaced, "<"))
        if self._format == "rpm":
            # dnf installs together only those that say the very same, so lower bounds count too.
            for handover in self.handovers:
                name, bound = handover.name, handover.record.bound
                if handover.heirs and name in replaced and bound < replaced[name]:
                    relations.add(Relation(name, "<", str(bound)))
        return sorted(relations)

    def provides(self, package: str) -> list[Relation]:
        """The names of ended packages, for whatever depends on them."""
        own = self._plan.build_of(package).version
        versions = {}
        for handover in self.handovers:
            if handover.has_ended and handover.main_holder == package:
                # A renamed recipe may start lower, and its siblings conflict with lower versions.
                versions[handover.name] = max(own, handover.record.bound)
        return _relations(versions, "=")

    def conflicts(self, package: str) -> list[Relation]:
        """For AUR helpers, which read no `replaces` and install one pkgbase at a time."""
        bounds = dict(self._replaced[package])
        bounds.pop(package, None)
        built_together = self._plan.build_of(package).packages
        is_host = package == self._plan.runtime.name
        for handover in self.handovers:
            if handover.name in built_together and not handover.has_ended:
                continue
            # If it was built with the host, it requires that at the old version.
            pins_host = handover.has_ended or handover.record.left_host
            if package in handover.holders or (is_host and pins_host):
                _raise(bounds, handover.name, handover.record.bound)
        return _relations(bounds, "<")

    def _handovers(self) -> Iterator[Handover]:
        by_name = {_name_of(package, self._format): key for key, package in self._made.items()}
        for record in self._plan.lock.pins.earlier:
            name = record.name_in(self._format)
            if not name:
                continue
            candidates = list(record.holders)
            if itself := by_name.get(name):
                # Until its version rises, a package would replace or exclude its own siblings.
                if self._plan.build_of(itself).version < record.bound:
                    continue
                candidates.insert(0, itself)
            holders = self._in_this_format(candidates)
            has_ended = not itself
            yield Handover(record, name, has_ended, holders, self._heirs(holders, has_ended))

    def _in_this_format(self, names: list[str]) -> list[str]:
        """A package that is not made in it stands for what it requires."""
        made = []
        for name in names:
            if name in self._made:
                made.append(name)
            elif name in self._plan.packages:
                made += self._plan.packages[name].requires
        return list(dict.fromkeys(made))

    def _heirs(self, holders: list[str], has_ended: bool) -> list[str]:
        """As few as bring all the holders; none if an upgrade by name does."""
        plan = self._plan
        if not holders:
            return [plan.runtime.name]
        first, *others = holders
        brought = set(plan.with_required(first))
        heirs: list[str] = []
        for name in others:
            if name in brought:
                continue
            required = plan.with_required(name)
            heirs = [heir for heir in heirs if heir not in required]
            heirs.append(name)
            brought.update(required)
        if heirs or has_ended:
            return [first, *heirs]
        return []

    def _leave_kernels_to_the_host(self) -> None:
        """Its dependency brings them all, unless a GPU's package comes as some replacement.

        To replace the host, pacman would remove it first, and move edited files aside.
        """
        for handover in self.handovers:
            if any(self._made[heir].kind == "gpu" for heir in handover.heirs):
                return
        plain_split = [self._plan.runtime.name, all_gpus_package(self._plan, "arch")]
        for handover in self.handovers:
            if handover.heirs == plain_split and not handover.has_ended:
                handover.heirs.clear()

    def _pass_on_chains(self) -> None:
        """pacman goes through installed packages by name, and skips one that it has chosen already.

        So if A is replaced by B, it never sees that B is replaced by C too. C has to replace A.
        """
        names = {handover.name for handover in self.handovers}
        for name in sorted(names, reverse=True):  # so that a longer chain is passed on whole
            for heir, replaced in self._replaced.items():
                if name in replaced and name < heir:
                    self._pass_on(name, replaced[name], heir)

    def _pass_on(self, name: str, bound: Version, heir: str) -> None:
        for replaced in self._replaced.values():
            if heir in replaced:
                lower = min(bound, replaced[heir])
                _raise(replaced, name, lower)

    def _out_of_range(self) -> set[str]:
        """Those that the recipe gave for earlier releases. They may predate the lock's memory."""
        recipe = self._plan.recipe
        values = name_values(recipe.name)
        names = set()
        for claim in recipe.package:
            if not claim.per and _has_ended(claim.releases, self._plan.release):
                names.add(filled(claim.name, values))
        remembered = {handover.name for handover in self.handovers}
        return names - remembered - self._plan.packages.keys()


def _name_of(package: Package, package_format: PackageFormat) -> str:
    return package.rpm_name if package_format == "rpm" else package.name


def _has_ended(releases: str, release: Release) -> bool:
    return not release.is_in(releases) and not Release(99, 99).is_in(releases)


def _raise(bounds: _Bounds, name: str, bound: Version) -> None:
    if name not in bounds or bounds[name] < bound:
        bounds[name] = bound


def _relations(versions: _Bounds, operator: str) -> list[Relation]:
    return [Relation(name, operator, str(versions[name])) for name in sorted(versions)]
