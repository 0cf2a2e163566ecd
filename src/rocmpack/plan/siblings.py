"""Which other packages of the plan each one needs.

Whatever set a package manager accepts must work, so all that is needed is required.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import structs

from rocmpack.plan.draft import Draft
from rocmpack.plan.packages import Cause, Package
from rocmpack.plan.uses import TO_LOAD, TO_READ
from rocmpack.tree.entry import is_library, soname_of
from rocmpack.tree.paths import parent


def with_siblings(draft: Draft, packages: Mapping[str, Package]) -> dict[str, Package]:
    """Each package with those that it requires, an example of why, and those that it suggests."""
    causes: dict[str, dict[str, Cause]] = defaultdict(dict)
    wanted = defaultdict(set)
    for user, used, is_needed in _ties(draft, packages):
        owner = packages[draft.placements[user].package]
        sibling = packages[draft.placements[used].package]
        # Runtime must work without devel, and lint tells if it cannot.
        if sibling is owner or (owner.kind, sibling.kind) == ("runtime", "devel"):
            continue
        wanted[owner.name].add(sibling.name)
        if is_needed:
            causes[owner.name].setdefault(sibling.name, Cause(user, used))

    completed = {}
    for name, package in packages.items():
        required = set(causes[name])
        if package.kind in ("devel", "gpu"):
            required.add(draft.recipe.name)
        suggested = set(packages) if package.kind == "runtime" else wanted[name]
        suggested -= {name, *required}
        completed[name] = structs.replace(
            package,
            requires=tuple(sibling for sibling in packages if sibling in required),
            causes=causes[name],
            suggests=tuple(sibling for sibling in packages if sibling in suggested),
        )
    return completed


def _ties(draft: Draft, packages: Mapping[str, Package]) -> Iterator[tuple[str, str, bool]]:
    """Each path with one that it uses, and whether it cannot do without."""
    kinds = {package.kind for package in packages.values()}
    if kinds <= {"runtime", "devel"}:
        return
    optional = {name for name, package in packages.items() if package.kind in ("gpu", "devel")}
    for use in draft.uses.all(*TO_LOAD, "opened"):
        yield from ((use.user, path, use.kind != "opened") for path in use.paths)
    for library in filter(is_library, draft.binaries()):
        soname_link = f"{parent(library.path)}/{soname_of(library)}"
        if soname_link in draft.entries:  # or ldconfig makes it, in the way of its owner
            yield library.path, soname_link, True
    if "other" in kinds:
        for use in draft.uses.all(*TO_READ):
            for path in use.paths:
                yield use.user, path, draft.placements[path].package not in optional
