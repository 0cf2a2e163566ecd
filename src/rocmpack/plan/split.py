"""From one finished tree to its packages."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct, structs

from rocmpack.messages import RocmpackError
from rocmpack.plan.claims import Claims
from rocmpack.plan.classify import FOLLOWS_TARGET
from rocmpack.plan.draft import RECIPE_RULE, Draft, Placement
from rocmpack.plan.host import ICD, driver_among
from rocmpack.plan.licences import copy_licence_texts
from rocmpack.plan.packages import Declared, Package, declare
from rocmpack.plan.siblings import with_siblings
from rocmpack.recipe.schema import Claim
from rocmpack.tree.paths import PREFIX, parent
from rocmpack.tree.tree import Route

CONTENTS = "contents"


class Split(Struct, frozen=True):
    packages: dict[str, Package]  # with their paths and their siblings
    claimed_by: dict[str, str]  # for each claimed path, the part of the claim that took it
    unmatched: list[tuple[Claim, str]]


def split(draft: Draft, upstream: Mapping[str, Placement]) -> Split:
    """Give every path of the draft its package. A package that would be empty is not made."""
    claims = Claims(draft)
    declared = declare(draft.recipe, draft.release, claims.shares)

    leaders = _leaders(draft, declared, claims, draft.empty)
    archives = _archives_of(draft, leaders)
    texts = copy_licence_texts(draft, upstream, archives)
    for name, copies in texts.items():
        leaders |= dict.fromkeys(copies, name)
    ownership = Ownership(draft, leaders, declared.by_precedence)
    paths = ownership.record()

    made = {
        package.name: structs.replace(
            package,
            description=_description(package, has_siblings=len(paths) > 1),
            paths=tuple(sorted(paths[package.name])),
            archives=archives[package.name],
            licence_texts=tuple(texts[package.name]),
        )
        for package in declared.in_order
        if package.name in paths
    }
    _refuse_empty_runtime(draft, made[draft.recipe.name])
    return Split(with_siblings(draft, made), claims.taken, claims.unmatched)


def _leaders(
    draft: Draft, declared: Declared, claims: Claims, empty: Collection[str]
) -> dict[str, str]:
    """The package of each path that follows no other: by a claim, or else by its role."""
    devel = declared.devel or declared.runtime
    leaders = owners_by_role(draft, empty, declared.runtime.name, devel.name)
    for package, share in zip(declared.claimed, claims.shares, strict=True):
        leaders |= dict.fromkeys(share.paths, package.name)
    _let_icd_follow_driver(draft, leaders, claims.taken)
    _dissolve_empty_packages(draft, leaders, empty)
    return leaders


def _let_icd_follow_driver(draft: Draft, leaders: dict[str, str], claimed: Collection[str]) -> None:
    if claimed and ICD in draft.entries and ICD not in claimed:
        driver = draft.tree.route(driver_among(draft.library_names())).end
        if driver in claimed:
            leaders[ICD] = leaders[driver]


def _dissolve_empty_packages(draft: Draft, leaders: dict[str, str], empty: Collection[str]) -> None:
    """Empty directories alone make no package."""
    sizes = Counter(leaders.values())
    sizes.subtract(leaders[path] for path in empty)
    for path in empty:
        if sizes[leaders[path]] == 0:
            leaders[path] = draft.recipe.name


def _archives_of(draft: Draft, leaders: Mapping[str, str]) -> dict[str, frozenset[str]]:
    archives: dict[str, set[str]] = {draft.recipe.name: set()}
    pairs = {(package, draft.placements[path].archive) for path, package in leaders.items()}
    for package, archive in sorted(pairs):
        archives.setdefault(package, set()).add(archive)
    return {package: frozenset(names - {""}) for package, names in archives.items()}


def _refuse_empty_runtime(draft: Draft, runtime: Package) -> None:
    placements = (draft.placements[path] for path in runtime.paths)
    if all(placement.entry.kind == "dir" or placement.copy_of for placement in placements):
        raise RocmpackError(
            f"{draft.recipe.path}: nothing is left for {runtime.name} itself",
            "claim less; that package takes whatever no [[package]] does",
        )


def _description(package: Package, *, has_siblings: bool) -> str:
    if package.kind == "runtime" and has_siblings:
        return f"{package.description} (runtime)"
    return package.description


def owners_by_role(
    draft: Draft, empty: Collection[str], runtime: str, devel: str
) -> dict[str, str]:
    """For files, empty directories, and the links that a rule has put in devel."""
    owners = {}
    for path, placement in draft.placements.items():
        kind = placement.entry.kind
        if placement.role == "devel":
            if kind != "dir" or path in empty:
                owners[path] = devel
        elif kind == "file" or path in empty:
            owners[path] = runtime
    return owners


class Ownership:
    """A link goes with what it leads to, and a directory to the first package that uses it."""

    def __init__(self, draft: Draft, leaders: Mapping[str, str], order: Sequence[str]) -> None:
        """`leaders` has the packages of the files. `order` runs from runtime to devel."""
        self._draft = draft
        self._leaders = leaders
        self._rank = {name: rank for rank, name in enumerate(order)}
        self._runtime = order[0]
        self._devel = order[-1]
        self.owners = dict(leaders)
        self._use(PREFIX, self._runtime)
        for directory, paths in draft.children.items():
            for package in set(filter(None, map(leaders.get, paths))):
                self._use(directory, package)
        self._place_links()

    def record(self) -> dict[str, list[str]]:
        """Note every path's package in the draft. Returns the paths of each package."""
        placements = self._draft.placements
        for path in placements.keys() - self._leaders.keys():
            self._give_role(path)
        paths = defaultdict(list)
        for path, placement in placements.items():
            owner = self.owners[path]
            placements[path] = structs.replace(placement, package=owner)
            paths[owner].append(path)
        return dict(paths)

    def _give_role(self, follower: str) -> None:
        placement = self._draft.placements[follower]
        rule = placement.rule
        if placement.entry.kind == "dir":
            rule = CONTENTS
        elif placement.archive and not placement.is_by_recipe:
            rule = FOLLOWS_TARGET
        is_devel = self.owners.setdefault(follower, self._runtime) == self._devel
        self._draft.decide(follower, "devel" if is_devel else "runtime", rule)

    def _use(self, directory: str, package: str) -> None:
        while directory:
            owner = self.owners.get(directory)
            if owner and self._rank[owner] <= self._rank[package]:
                return
            self.owners[directory] = package
            directory = parent(directory)

    def _place_links(self) -> None:
        """Those to files come first, since they may be all that a directory holds."""
        links = sorted(link.path for link in self._draft.links() if link.path not in self._leaders)
        waiting = {link: self._draft.tree.route(link) for link in links}
        ready = [link for link, route in waiting.items() if not _is_directory(route)]
        while waiting:
            for link in ready:
                self.owners[link] = self._owner_of_link(link, waiting.pop(link))
                self._use(parent(link), self.owners[link])
            settled = [link for link, route in waiting.items() if route.end in self.owners]
            ready = settled or list(waiting)

    def _owner_of_link(self, link: str, route: Route) -> str:
        target_owner = self.owners.get(route.end, self._runtime)
        on_the_way = [target_owner, *map(self._leaders.get, route.links)]
        if self._devel not in on_the_way:
            return target_owner
        is_held_in_runtime = self._draft.placements[link].rule.startswith(RECIPE_RULE)
        return self._runtime if is_held_in_runtime else self._devel


def _is_directory(route: Route) -> bool:
    return route.entry is not None and route.entry.kind == "dir"
