"""The package of every path. Files lead, and links and directories follow."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import structs

from rocmpack.model.paths import PREFIX, parent
from rocmpack.model.tree import Route
from rocmpack.plan.classify import FOLLOWS_TARGET
from rocmpack.plan.draft import RECIPE_RULE, Draft

CONTENTS = "contents"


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
