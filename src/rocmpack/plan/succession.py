"""From what was last published to this plan: which packages now hold each earlier one's files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import structs

from rocmpack.gpu.files import data_targets
from rocmpack.gpu.targets import gpus_in_name, in_order
from rocmpack.lock.pins import SCHEMA
from rocmpack.lock.published import Earlier, Shipped
from rocmpack.plan.host import LICENCES
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Follows
from rocmpack.system.relations import is_devel_name

_NUMBERS = re.compile(r"[0-9][0-9.]*")


def remembering(plan: Plan, published: Sequence[Shipped], earlier: Iterable[Earlier]) -> Plan:
    """The plan, with a lock that knows of all that users have.

    `earlier` is what the lock knew when `published` was. Its holders are among those packages, so
    following them on serves users who skip any number of versions.
    """
    current = _packages_of(plan)
    if not published and plan.recipe.follows:
        published = _hand_written(plan.recipe.follows, current)
    heirs = _Heirs(current, published)
    latest = {package.name: heirs.record_of(package) for package in published}
    records = [heirs.followed_on(record, latest) for record in earlier]
    records += latest.values()

    by_version = {}
    for record in filter(heirs.matters, records):
        by_version[record.name, record.version] = record
    kept = tuple(by_version.values())
    if kept == plan.lock.pins.earlier:
        return plan
    pins = structs.replace(plan.lock.pins, schema=SCHEMA, earlier=kept)
    lock = structs.replace(plan.lock, pins=pins)
    return structs.replace(plan, lock=lock)


def _packages_of(plan: Plan) -> dict[str, Shipped]:
    entries = plan.tree.entries
    packages = {}
    for name, package in plan.packages.items():
        build = plan.build_of(name)
        packages[name] = Shipped(
            name=name,
            rpm_name=package.rpm_name,
            version=str(build.version),
            kind=package.kind,
            formats=package.formats,
            is_separate=build is not plan.host,
            gpus=package.gpus,
            paths=frozenset(path for path in package.paths if entries[path].kind != "dir"),
        )
    return packages


def _hand_written(follows: Follows, current: dict[str, Shipped]) -> list[Shipped]:
    """Their files are not known. Those of an add-on are taken to be the ones that it has now."""
    main = current.get(follows.packages[0])
    is_add_on = main is not None and main.kind != "runtime"
    packages = []
    for name in follows.packages:
        kind = "devel" if is_devel_name(name) else "other"
        if name == follows.packages[0]:
            kind = main.kind if main else "runtime"
        paths = None
        if main and is_add_on and name not in current:
            paths = main.paths
        package = Shipped(
            name=name,
            rpm_name=name,
            version=follows.version,
            kind=kind,
            formats=("arch",),
            is_separate=is_add_on,
            paths=paths,
        )
        packages.append(package)
    return packages


class _Heirs:
    def __init__(self, current: dict[str, Shipped], published: Sequence[Shipped]) -> None:
        self._current = current
        self._new = current.keys() - {package.name for package in published}
        self._was_split = any(package.kind == "gpu" for package in published)
        self._owners: dict[str, str] = {}
        self._by_kind: dict[str, list[str]] = defaultdict(list)
        self._by_gpu: dict[str, set[str]] = {}
        for name, package in current.items():
            self._owners |= dict.fromkeys(package.paths or (), name)
            self._by_kind[package.kind].append(name)
            for gpu in _gpus_of(package):
                self._by_gpu.setdefault(gpu, set()).add(name)

        # A new path may be an old one with other numbers, as a library's is in every release.
        new_paths = set(self._owners)
        for package in published:
            new_paths.difference_update(package.paths or ())
        self._by_shape: dict[str, set[str]] = defaultdict(set)
        for path in new_paths:
            if not data_targets(path):
                self._by_shape[_shape(path)].add(self._owners[path])

    def record_of(self, old: Shipped) -> Earlier:
        gpus = _gpus_of(old)
        same = self._current.get(old.name)
        left_host = same is not None and same.is_separate and not old.is_separate
        return Earlier(
            name=old.name,
            rpm_name=None if old.rpm_name == old.name else old.rpm_name,
            version=old.version,
            only=old.formats[0] if len(old.formats) == 1 else None,
            holders=self._holders(old, gpus),
            lost_gpus=self._lost(gpus),
            left_host=left_host,
        )

    def followed_on(self, record: Earlier, latest: dict[str, Earlier]) -> Earlier:
        """An older record, with what has become of its holders."""
        holders: list[str] = []
        gpus = set(record.lost_gpus)
        for name in record.holders:
            if name in latest:
                holders += latest[name].holders
                gpus.update(latest[name].lost_gpus)
            else:
                holders.append(name)
        unique = tuple(dict.fromkeys(holders))
        return structs.replace(record, holders=unique, lost_gpus=self._lost(gpus))

    def matters(self, record: Earlier) -> bool:
        """Whether an upgrade by name alone would fail its users, or leave them uninformed."""
        same = self._current.get(record.name)
        if not same or record.holders != (same.name,):
            return True
        if record.lost_gpus or record.left_host:
            return True
        if record.name_in("arch") and "arch" not in same.formats:
            return True
        return record.name_in("rpm") not in ("", same.rpm_name)

    def _lost(self, gpus: set[str]) -> tuple[str, ...]:
        return in_order(gpus - self._by_gpu.keys())

    def _holders(self, old: Shipped, gpus: set[str]) -> tuple[str, ...]:
        """Itself first, then those of its kind, then those that have most of it."""
        shares: Counter[str] = Counter()
        if old.paths:
            for path in old.paths:
                shares.update(self._holders_of_path(path))
        else:
            shares.update(self._likely_holders(old))
        shares.update(self._holders_of_kernels(old, gpus))
        if old.name in self._current:
            shares[old.name] += 1
        if not self._was_split and shares.keys() >= set(self._by_kind["gpu"]):
            shares.update(self._by_kind["all-gpus"])

        def rank(name: str) -> tuple[bool, bool, int, str]:
            is_other_kind = name not in self._by_kind[old.kind]
            return name != old.name, is_other_kind, -shares[name], name

        return tuple(sorted(shares, key=rank))

    def _holders_of_path(self, path: str) -> Iterable[str]:
        if path.startswith(LICENCES):  # each package has copies under its own name
            return []
        if path in self._owners:
            return [self._owners[path]]
        return self._by_shape[_shape(path)]

    def _holders_of_kernels(self, old: Shipped, gpus: set[str]) -> set[str]:
        """Kernel files change their names and their form, so they are followed by their GPU."""
        names = set()
        for gpu in gpus & self._by_gpu.keys():
            names |= self._by_gpu[gpu]
        gpu_packages = names.intersection(self._by_kind["gpu"])
        if old.kind != "gpu":
            return gpu_packages & self._new
        return gpu_packages or names.difference(self._by_kind["devel"])

    def _likely_holders(self, old: Shipped) -> list[str]:
        """For a package with no files, or unknown ones: all that may have come out of it."""
        runtime = self._by_kind["runtime"]
        if old.kind in ("devel", "all-gpus"):
            return self._by_kind[old.kind] or runtime
        if old.kind == "gpu":
            return []
        if old.kind == "other" and old.name in self._current:
            return []
        new = self._new.difference(self._by_kind["all-gpus"])
        if self._was_split:
            new.difference_update(self._by_kind["gpu"])
        return [*runtime, *new]


def _shape(path: str) -> str:
    return _NUMBERS.sub("", path)


def _gpus_of(package: Shipped) -> set[str]:
    """The GPUs that it has files for."""
    if package.kind == "gpu":
        return set(package.gpus or gpus_in_name(package.name))
    gpus = set()
    for path in package.paths or ():
        gpus.update(data_targets(path))
    return gpus
