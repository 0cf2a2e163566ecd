"""Built packages, archives and trees that are linted together, as one installation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from rocmpack.jobs.artifacts import Artifact, identity
from rocmpack.lint.contents import Contents
from rocmpack.model.entry import Entry
from rocmpack.model.paths import with_ancestors
from rocmpack.model.relations import is_devel_name, related_name
from rocmpack.model.release import release_of_rpm
from rocmpack.model.tree import Tree, add_directories
from rocmpack.plan.overlaps import Clash

Holders = list[tuple[Artifact, Entry]]


def as_one(artifacts: Sequence[Artifact]) -> Contents:
    artifacts = sorted(artifacts, key=lambda artifact: is_devel_name(artifact.origin.name))
    holders: dict[str, Holders] = defaultdict(list)
    for artifact in artifacts:
        for entry in artifact.entries:
            holders[entry.path].append((artifact, entry))
    entries = {path: holding[0][1] for path, holding in holders.items()}
    add_directories(entries, list(entries))

    contested = {path: holding for path, holding in holders.items() if len(holding) > 1}
    different = {path for path, holding in contested.items() if _differ(holding)}
    amds = list(filter(_is_amds, artifacts))
    built = [
        artifact for artifact in artifacts if artifact.origin.version and not _is_amds(artifact)
    ]
    # Only where every file is in a package is it known what each package brings.
    are_packages = len(built) == len(artifacts)
    return Contents(
        tree=Tree(entries),
        devel=_only_in_devel(artifacts),
        clashes=[_clash(path, contested[path]) for path in sorted(different)],
        shared=list(_shared(contested, different)) if are_packages else [],
        rpms=[artifact.origin for artifact in amds],
        packages=[artifact.origin for artifact in built],
        owners=_owners(artifacts) if are_packages else {},
        format=amds[0].format if amds else "",
    )


def _is_amds(artifact: Artifact) -> bool:
    origin = artifact.origin
    return artifact.format != "arch" and release_of_rpm(origin.name, origin.version) is not None


def _differ(holding: Holders) -> bool:
    return len({identity(artifact, entry) for artifact, entry in holding}) > 1


def _clash(path: str, holding: Holders) -> Clash:
    return Clash(path, tuple(artifact.origin.name for artifact, _ in holding))


def _shared(contested: dict[str, Holders], different: set[str]) -> Iterator[Clash]:
    for path in sorted(contested.keys() - different):
        artifacts = [artifact for artifact, entry in contested[path] if entry.kind != "dir"]
        if any(_install_together(*pair) for pair in combinations(artifacts, 2)):
            yield _clash(path, contested[path])


def _install_together(first: Artifact, second: Artifact) -> bool:
    """Not if they are two builds of one package, or are declared to be alternatives."""
    names = {first.origin.name, second.origin.name}
    conflicts = map(related_name, (*first.origin.conflicts, *second.origin.conflicts))
    return first.format == second.format and len(names) == 2 and names.isdisjoint(conflicts)


def _owners(artifacts: Sequence[Artifact]) -> dict[str, str]:
    owners: dict[str, str] = {}
    for artifact in reversed(artifacts):
        owners |= dict.fromkeys(_paths_of([artifact]), artifact.origin.name)
    return owners


def _only_in_devel(artifacts: Sequence[Artifact]) -> set[str]:
    """With no runtime package to compare it with, a devel package is judged as a whole."""
    devel = [artifact for artifact in artifacts if is_devel_name(artifact.origin.name)]
    others = [artifact for artifact in artifacts if not is_devel_name(artifact.origin.name)]
    return _paths_of(devel) - _paths_of(others) if others else set()


def _paths_of(artifacts: Sequence[Artifact]) -> set[str]:
    paths: set[str] = set()
    for artifact in artifacts:
        paths.update(entry.path for entry in artifact.entries)
    return with_ancestors(paths)
