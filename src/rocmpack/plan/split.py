"""From one finished tree to its packages."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import structs

from rocmpack.messages import RocmpackError
from rocmpack.plan.claims import Claims
from rocmpack.plan.classify import FOLLOWS_TARGET
from rocmpack.plan.draft import RECIPE_RULE, Draft, Placement
from rocmpack.plan.host import ICD, driver_among
from rocmpack.plan.licences import copy_licence_texts
from rocmpack.plan.packages import Package, declare
from rocmpack.plan.siblings import with_siblings
from rocmpack.tree.paths import PREFIX, parent
from rocmpack.tree.tree import Route

CONTENTS = "contents"


def split(draft: Draft, upstream: Mapping[str, Placement], claims: Claims) -> dict[str, Package]:
    """Give every path of the draft its package. A package that would be empty is not made."""
    declared = declare(draft.recipe, draft.release, claims.shares)
    runtime = draft.recipe.name
    devel = "" if draft.recipe.devel.merge else declared[1].name
    claimed = [package.name for package in declared if package.name not in (runtime, devel)]

    leaders = _leaders_by_role(draft, runtime, devel or runtime)
    for name, share in zip(claimed, claims.shares, strict=True):
        leaders |= dict.fromkeys(share.paths, name)
    _let_icd_follow_driver(draft, leaders, claims.taken)
    _dissolve_empty_packages(draft, leaders)
    archives = _archives_of(draft, leaders)
    texts = copy_licence_texts(draft, upstream, archives)
    for name, copies in texts.items():
        leaders |= dict.fromkeys(copies, name)
    # Devel comes last, since runtime may require any other.
    paths = Ownership(draft, leaders, [runtime, *claimed, devel]).record()
    _refuse_empty_runtime(draft, paths[runtime])

    made = {}
    for package in declared:
        name = package.name
        if name not in paths:
            continue
        description = package.description
        if name == runtime and len(paths) > 1:
            description += " (runtime)"
        made[name] = structs.replace(
            package,
            description=description,
            paths=tuple(sorted(paths[name])),
            archives=archives[name],
            licence_texts=tuple(texts[name]),
        )
    return with_siblings(draft, made)


def _leaders_by_role(draft: Draft, runtime: str, devel: str) -> dict[str, str]:
    """What follows no other path: files, empty directories, and links that a rule put in devel."""
    leaders = {}
    for path, placement in draft.placements.items():
        kind = placement.entry.kind
        if placement.role == "devel":
            if kind != "dir" or path in draft.empty:
                leaders[path] = devel
        elif kind == "file" or path in draft.empty:
            leaders[path] = runtime
    return leaders


def _let_icd_follow_driver(draft: Draft, leaders: dict[str, str], claimed: Collection[str]) -> None:
    if not claimed or ICD in claimed or ICD not in draft.entries:
        return
    name = driver_among(draft.library_names())
    driver = draft.tree.route(name).end
    if driver in claimed:
        leaders[ICD] = leaders[driver]


def _dissolve_empty_packages(draft: Draft, leaders: dict[str, str]) -> None:
    """Empty directories alone make no package."""
    sizes = Counter(leaders.values())
    for path in draft.empty:
        sizes[leaders[path]] -= 1
    for path in draft.empty:
        if sizes[leaders[path]] == 0:
            leaders[path] = draft.recipe.name


def _archives_of(draft: Draft, leaders: Mapping[str, str]) -> dict[str, frozenset[str]]:
    archives: dict[str, set[str]] = defaultdict(set)
    archives[draft.recipe.name] = set()
    for path, package in leaders.items():
        archives[package].add(draft.placements[path].archive)
    return {package: frozenset(archives[package] - {""}) for package in sorted(archives)}


def _refuse_empty_runtime(draft: Draft, paths: list[str]) -> None:
    for path in paths:
        placement = draft.placements[path]
        if placement.entry.kind != "dir" and not placement.copy_of:
            return
    raise RocmpackError(
        f"{draft.recipe.path}: nothing is left for {draft.recipe.name} itself",
        "claim less; that package takes whatever no [[package]] does",
    )


class Ownership:
    """A link goes with what it leads to, and a directory to the first package that uses it."""

    def __init__(self, draft: Draft, leaders: Mapping[str, str], order: Sequence[str]) -> None:
        """`leaders` has the packages of the files. `order` runs from runtime to devel."""
        self._draft = draft
        self._leaders = leaders
        self._rank = {name: rank for rank, name in enumerate(order)}
        self._runtime, *_, self._devel = order
        self._owners = dict(leaders)
        self._use(PREFIX, self._runtime)
        for directory, paths in draft.children.items():
            for package in set(map(leaders.get, paths)):
                if package:
                    self._use(directory, package)
        self._place_links()

    def record(self) -> dict[str, list[str]]:
        """Note every path's package in the draft. Returns the paths of each package."""
        placements = self._draft.placements
        paths = defaultdict(list)
        for path, placement in placements.items():
            if owner := self._leaders.get(path):
                placements[path] = structs.replace(placement, package=owner)
            else:
                owner = self._owners.get(path, self._runtime)
                placements[path] = self._following(placement, owner)
            paths[owner].append(path)
        return dict(paths)

    def _following(self, follower: Placement, owner: str) -> Placement:
        rule = follower.rule
        if follower.entry.kind == "dir":
            rule = CONTENTS
        elif follower.archive and not follower.is_by_recipe:
            rule = FOLLOWS_TARGET
        role = "devel" if owner == self._devel else "runtime"
        return structs.replace(follower, package=owner, role=role, rule=rule)

    def _use(self, directory: str, package: str) -> None:
        while directory:
            owner = self._owners.get(directory)
            if owner and self._rank[owner] <= self._rank[package]:
                return
            self._owners[directory] = package
            directory = parent(directory)

    def _place_links(self) -> None:
        """Those to files come first, since they may be all that a directory holds."""
        draft = self._draft
        links = {link.path for link in draft.links()}
        followers = links.difference(self._leaders)
        waiting = {link: draft.tree.route(link) for link in sorted(followers)}
        directories = draft.children.keys() | draft.empty
        ready = [link for link, route in waiting.items() if route.end not in directories]
        while waiting:
            for link in ready:
                route = waiting.pop(link)
                owner = self._owner_of_link(link, route)
                self._owners[link] = owner
                self._use(parent(link), owner)
            settled = [link for link, route in waiting.items() if route.end in self._owners]
            ready = settled or list(waiting)

    def _owner_of_link(self, link: str, route: Route) -> str:
        target_owner = self._owners.get(route.end, self._runtime)
        on_the_way = [target_owner, *map(self._leaders.get, route.links)]
        if self._devel not in on_the_way:
            return target_owner
        rule = self._draft.placements[link].rule
        if rule.startswith(RECIPE_RULE):  # the recipe holds it in runtime
            return self._runtime
        return self._devel
