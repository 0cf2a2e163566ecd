"""What each `[[package]]` table takes. The first claim on a path wins."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from msgspec import Struct

from rocmpack.gpu.files import gpus_with_files, listed
from rocmpack.gpu.targets import family_of, in_order, narrowed
from rocmpack.plan.classify import is_extra
from rocmpack.plan.draft import Draft
from rocmpack.recipe.schema import Claim, in_force
from rocmpack.tree.paths import basename
from rocmpack.tree.patterns import PathIndex, matches_any


class Claimed(Struct, frozen=True):
    """The share of one package."""

    claim: Claim
    group: str  # what stands for {gpu} in a claim with `per`
    paths: Collection[str]
    gpus: tuple[str, ...]  # empty unless it is a package for particular GPUs


class Claims:
    """Takes files, links and empty directories. Other directories follow what they hold."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.taken: dict[str, str] = {}  # each path, with the part of a claim that took it
        self.shares: list[Claimed] = []
        self.unmatched: list[tuple[Claim, str]] = []  # an item, or a whole claim by its name
        for claim in in_force(draft.recipe.package, draft.release):
            self._settle(claim)

    def _settle(self, claim: Claim) -> None:
        unmatched_before = len(self.unmatched)
        if claim.per:
            groups = self._by_group(claim).items()
            shares = [self._take(claim, group, matches) for group, matches in groups]
        else:
            shares = [self._take(claim, "", self._matches(claim))]
        self.shares += shares
        is_reported = len(self.unmatched) > unmatched_before
        is_empty = not any(share.paths for share in shares)
        # A base's items are judged only in the base, but its package must not vanish unsaid.
        if is_empty and (claim.inherited or not is_reported):
            self.unmatched.append((claim, claim.name))

    def _take(self, claim: Claim, group: str, matches: Mapping[str, str]) -> Claimed:
        paths = {path: cause for path, cause in matches.items() if path not in self.taken}
        self.taken.update(paths)
        served: tuple[str, ...] = ()
        # A few patterns that take only kernels make a GPU's package as well as `gfx` does.
        if claim.per or claim.gfx or all(path in self._gpu_files for path in paths):
            named = {gpu for path in paths for gpu in self._gpu_files.get(path, ())}
            served = in_order(named & self._available or named)
        return Claimed(claim, group, paths, served)

    def _matches(self, claim: Claim) -> dict[str, str]:
        matches: dict[str, str] = {}
        by_item = {pattern: self._index.matching(pattern) for pattern in claim.paths}
        by_item |= {name: self._with_needs(name) for name in claim.libraries}
        by_item |= {name: self._brought_by(name) for name in claim.sources}
        for item, paths in by_item.items():
            if not paths:
                self.unmatched.append((claim, item))
            matches = dict.fromkeys(paths, item) | matches
        if claim.gfx:
            for path, served in self._files_within(claim).items():
                matches.setdefault(path, listed(served))
        return matches

    def _with_needs(self, name: str) -> list[str]:
        """The library that the loader finds, or else all that a name or a glob stands for."""
        uses = self._draft.uses
        called = (path for path in uses.library_names if matches_any(basename(path), [name]))
        return sorted(uses.closure(uses.libraries([name]) or called))

    def _brought_by(self, source: str) -> list[str]:
        """What a named source brings, less the files that another source has too."""
        pins = self._draft.lock.pins
        archives = {pin.name for pin in pins.archives if pins.source_of(pin.name).name == source}
        paths = []
        for path, placement in self._draft.placements.items():
            is_own = placement.archive in archives and archives.issuperset(placement.also_in)
            if is_own and (placement.entry.kind != "dir" or path in self._draft.empty):
                paths.append(path)
        return paths

    def _by_group(self, claim: Claim) -> dict[str, dict[str, str]]:
        """The files of each GPU or family, less those that two of them share."""

        def groups_of(served: Iterable[str]) -> list[str]:
            names = map(family_of, served) if claim.per == "family" else served
            return list(dict.fromkeys(names))

        matches: dict[str, dict[str, str]] = defaultdict(dict)
        for path, served in self._files_within(claim).items():
            group, *others = groups_of(served)
            if not others:
                matches[group][path] = group
        return {group: matches[group] for group in groups_of(in_order(self._available))}

    def _files_within(self, claim: Claim) -> dict[str, frozenset[str]]:
        """The per-GPU files that no GPU outside the claim's `gfx` has a use for."""
        if not claim.gfx:
            return self._gpu_files
        wanted = set(claim.gfx)
        files = {path: served for path, served in self._gpu_files.items() if served <= wanted}
        present = {gpu for served in files.values() for gpu in served}
        absent = [gpu for gpu in narrowed(claim.gfx, present) if gpu not in present]
        self.unmatched += [(claim, gpu) for gpu in absent]
        return files

    @cached_property
    def _available(self) -> set[str]:
        """The GPUs that the packages have kernels for, and that can thus have a package."""
        available = set(gpus_with_files(self._draft.entries.values()))
        if slim := self._draft.recipe.slim.gfx:
            available &= set(slim)
        return available

    @cached_property
    def _gpu_files(self) -> dict[str, frozenset[str]]:
        """The GPUs that each per-GPU file is for. Of a family, only those count that are here."""
        files = {}
        for path, placement in self._draft.placements.items():
            if "gfx" not in path and not placement.archive_gpus:
                continue
            served = frozenset(placement.gpus)
            if served and not is_extra(placement):
                files[path] = served & self._available or served
        return files

    @cached_property
    def _index(self) -> PathIndex:
        files = (path for path, entry in self._draft.entries.items() if entry.kind != "dir")
        return PathIndex([*files, *self._draft.empty])
