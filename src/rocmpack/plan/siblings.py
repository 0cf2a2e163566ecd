"""Which other packages of the plan each one needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from rocmpack.plan import host
from rocmpack.plan.host import AMD_GPU_IDS, ICD, driver_among, reads_gpu_ids
from rocmpack.plan.packages import Cause, Package, PackageKind
from rocmpack.plan.uses import Reach, steps_on
from rocmpack.tree.entry import Entry, is_library, soname_of
from rocmpack.tree.paths import parent


class Siblings:
    """Whatever set a package manager accepts must work, so all that is needed is required."""

    def __init__(
        self, reach: Reach, packages: Mapping[str, Package], owners: Mapping[str, str]
    ) -> None:
        self._reach = reach
        self._packages = packages
        self._owners = owners
        self._causes: dict[str, dict[str, Cause]] = defaultdict(dict)
        self._suggested: dict[str, set[str]] = defaultdict(set)
        self._of_kind: dict[PackageKind, set[str]] = defaultdict(set)
        for name, package in packages.items():
            self._of_kind[package.kind].add(name)
        if self._of_kind["gpu"] or self._of_kind["other"]:
            for entry in sorted(reach.draft.active(), key=lambda entry: entry.path):
                self._follow(entry)
            self._follow_settings()

    def causes_of(self, package: Package) -> dict[str, Cause]:
        """One example for each sibling that has something that the package needs."""
        unwanted = {package.name}
        if package.kind == "runtime":  # it must work without devel, and lint tells if it cannot
            unwanted |= self._of_kind["devel"]
        causes = self._causes[package.name]
        return {sibling: cause for sibling, cause in causes.items() if sibling not in unwanted}

    def required_by(self, package: Package) -> tuple[str, ...]:
        required = set(self.causes_of(package))
        if package.kind in ("devel", "gpu"):
            required |= self._of_kind["runtime"]
        return self._in_order(required)

    def suggested_by(self, package: Package) -> tuple[str, ...]:
        suggested = self._suggested[package.name]
        if package.kind == "runtime":
            suggested = set(self._packages)
        return self._in_order(suggested - {package.name, *self.required_by(package)})

    def _follow(self, entry: Entry) -> None:
        self._require(entry.path, self._reach.required_by(entry))
        self._suggest(entry.path, self._reach.opened_by(entry))
        if reads_gpu_ids(entry) and AMD_GPU_IDS in self._owners:
            self._require(entry.path, [AMD_GPU_IDS])
        if is_library(entry):
            self._follow_library(entry)

    def _follow_library(self, entry: Entry) -> None:
        soname_link = f"{parent(entry.path)}/{soname_of(entry)}"
        if soname_link in self._owners:  # or ldconfig makes it, in the way of its owner
            self._require(entry.path, [soname_link])
        if self._of_kind["other"]:
            data = self._reach.data_of(entry)
            optional = self._of_kind["gpu"] | self._of_kind["devel"]
            self._suggest(entry.path, data)
            self._require(entry.path, [path for path in data if self._owners[path] not in optional])

    def _follow_settings(self) -> None:
        """A public library is found through the loader entry, and the ICD names its driver."""
        draft = self._reach.draft
        loader_entries = host.loader_entries(draft)
        for path, _ in self._reach.library_names:
            if parent(path) in self._reach.directories:
                self._require(path, loader_entries)
        driver = driver_among(self._reach.library_names)
        if driver and ICD in self._owners:
            self._require(ICD, steps_on(draft.tree.route(driver)))

    def _require(self, user: str, needed: Iterable[str]) -> None:
        causes = self._causes[self._owners[user]]
        for path in needed:
            if self._owners[path] not in causes:
                causes[self._owners[path]] = Cause(user, path)

    def _suggest(self, user: str, wanted: Iterable[str]) -> None:
        self._suggested[self._owners[user]].update(self._owners[path] for path in wanted)

    def _in_order(self, names: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name in self._packages if name in names)
