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


def shipped(plan: Plan) -> list[Shipped]:
    entries = plan.tree.entries
    return [
        Shipped(
            name=name,
            rpm_name=package.rpm_name,
            version=str(plan.build_of(name).version),
            kind=package.kind,
            formats=tuple(form for form in plan.recipe.formats if form in package.formats),
            is_separate=name not in plan.host.packages,
            gpus=package.gpus,
            paths=frozenset(path for path in package.paths if entries[path].kind != "dir"),
        )
        for name, package in plan.packages.items()
    ]


def remembering(plan: Plan, published: Sequence[Shipped], earlier: Iterable[Earlier]) -> Plan:
    """The plan, with a lock that knows of all that users have.

    `earlier` is what the lock knew when `published` was. Its holders are among those packages, so
    following them on serves users who skip any number of versions.
    """
    current = shipped(plan)
    if not published and plan.recipe.follows:
        published = _hand_written(plan.recipe.follows, current)
    heirs = _Heirs(current, published)
    latest = {package.name: heirs.record_of(package) for package in published}
    records = [_followed_on(record, latest) for record in earlier]
    records += [latest[package.name] for package in published]
    kept = {(record.name, record.version): record for record in records if heirs.matters(record)}
    if tuple(kept.values()) == plan.lock.pins.earlier:
        return plan
    pins = structs.replace(plan.lock.pins, schema=SCHEMA, earlier=tuple(kept.values()))
    return structs.replace(plan, lock=structs.replace(plan.lock, pins=pins))


def _hand_written(follows: Follows, current: list[Shipped]) -> list[Shipped]:
    """Their files are not known. Those of an add-on are taken to be the ones that it has now."""
    main = next((package for package in current if package.name == follows.packages[0]), None)
    add_on = main if main and main.kind != "runtime" else None
    kinds = {name: "devel" if is_devel_name(name) else "other" for name in follows.packages}
    kinds[follows.packages[0]] = add_on.kind if add_on else "runtime"
    kept = {package.name for package in current}
    return [
        Shipped(
            name=name,
            rpm_name=name,
            version=follows.version,
            kind=kind,
            formats=("arch",),
            is_separate=add_on is not None,
            paths=add_on.paths if add_on and name not in kept else None,
        )
        for name, kind in kinds.items()
    ]


def _followed_on(record: Earlier, latest: dict[str, Earlier]) -> Earlier:
    holders: list[str] = []
    lost_gpus = list(record.lost_gpus)
    for name in record.holders:
        holders += latest[name].holders if name in latest else [name]
        lost_gpus += latest[name].lost_gpus if name in latest else ()
    unique = tuple(dict.fromkeys(holders))
    return structs.replace(record, holders=unique, lost_gpus=in_order(lost_gpus))


class _Heirs:
    def __init__(self, current: Sequence[Shipped], published: Sequence[Shipped]) -> None:
        self._current = {package.name: package for package in current}
        self._new = self._current.keys() - {package.name for package in published}
        self._was_split_by_gpu = any(package.kind == "gpu" for package in published)
        self._owners = {path: package.name for package in current for path in package.paths or ()}
        self._gpus = {package.name: _gpus_of(package) for package in current}

        # A new path may be an old one with other numbers, as a library's is in every release.
        self._by_shape: dict[str, set[str]] = defaultdict(set)
        old_paths = set[str]().union(*(package.paths or () for package in published))
        for path in self._owners.keys() - old_paths:
            if not data_targets(path):
                self._by_shape[_NUMBERS.sub("", path)].add(self._owners[path])

    def record_of(self, old: Shipped) -> Earlier:
        gpus = _gpus_of(old)
        shares = self._by_files(old.paths) if old.paths else Counter(self._by_kind(old))
        shares.update(self._by_gpus(old, gpus))
        same = self._current.get(old.name)
        if same:
            shares[old.name] += 1
        if not self._was_split_by_gpu and set(self._of_kind("gpu")) <= shares.keys():
            shares.update(self._of_kind("all-gpus"))

        def rank(name: str) -> tuple[bool, bool, int, str]:
            return name != old.name, self._current[name].kind != old.kind, -shares[name], name

        return Earlier(
            name=old.name,
            rpm_name=None if old.rpm_name == old.name else old.rpm_name,
            version=old.version,
            only=old.formats[0] if len(old.formats) == 1 else None,
            holders=tuple(sorted(shares, key=rank)),
            lost_gpus=in_order(gpus.difference(*self._gpus.values())),
            left_host=same is not None and same.is_separate and not old.is_separate,
        )

    def matters(self, record: Earlier) -> bool:
        """Whether an upgrade by name alone would fail its users, or leave them uninformed."""
        same = self._current.get(record.name)
        if not same or record.holders != (same.name,) or record.lost_gpus or record.left_host:
            return True
        has_left_arch = same.kind == "all-gpus" and "arch" not in same.formats
        if has_left_arch and record.name_in("arch"):
            return True
        return record.name_in("rpm") not in ("", same.rpm_name)

    def _by_files(self, paths: Iterable[str]) -> Counter[str]:
        shares: Counter[str] = Counter()
        for path in paths:
            if path.startswith(LICENCES):  # each package has copies under its own name
                continue
            if path in self._owners:
                shares[self._owners[path]] += 1
            else:
                shares.update(self._by_shape.get(_NUMBERS.sub("", path), ()))
        return shares

    def _by_gpus(self, old: Shipped, gpus: set[str]) -> list[str]:
        """Kernel files change their names and their form, so they are followed by their GPU."""
        names = [name for name in self._current if self._gpus[name] & gpus]
        for_gpus = [name for name in names if self._current[name].kind == "gpu"]
        if old.kind == "gpu":
            return for_gpus or [name for name in names if self._current[name].kind != "devel"]
        return [name for name in for_gpus if name in self._new]

    def _by_kind(self, old: Shipped) -> list[str]:
        """For a package with no files, or unknown ones: all that may have come out of it."""
        if old.kind == "gpu":
            return []
        if old.kind in ("devel", "all-gpus"):
            return self._of_kind(old.kind) or self._of_kind("runtime")
        if old.kind == "other" and old.name in self._current:
            return []
        unrelated = {*self._of_kind("all-gpus")}
        if self._was_split_by_gpu:
            unrelated.update(self._of_kind("gpu"))
        return [*self._of_kind("runtime"), *self._new - unrelated]

    def _of_kind(self, kind: str) -> list[str]:
        return [name for name, package in self._current.items() if package.kind == kind]


def _gpus_of(package: Shipped) -> set[str]:
    """The GPUs that it has files for."""
    if package.kind == "gpu":
        return set(package.gpus or gpus_in_name(package.name))
    return {gpu for path in package.paths or () for gpu in data_targets(path)}
