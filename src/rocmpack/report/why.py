"""Where a path or a soname comes from and goes, what needs it, and what a package needs."""

from collections.abc import Iterable, Iterator

from rocmpack.gpu.files import listed
from rocmpack.messages import RocmpackError, counted, human_size, printable, some, suggestion
from rocmpack.plan.draft import UNCLAIMED, Placement
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.plan.unpack import moved
from rocmpack.plan.uses import TO_BUILD, Kind, Use
from rocmpack.system.distros import system_libraries
from rocmpack.system.outside import DistroPackage, for_opened, is_optional_link
from rocmpack.system.release import under_usual_prefix
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.paths import PREFIX, basename, installed, parent, shown

_MOST_ANSWERS = 20
_MOST_USERS = 12

_Facts = Iterator[tuple[str, str]]  # labels and texts; an empty text is not printed

_LABELS: dict[Kind, str] = {
    "linked": "needed by",
    "opened": "opened by",
    "kernels": "read by",
    "data": "read by",
    "runs": "used by",
    **dict.fromkeys(TO_BUILD, "named by"),
}


def explain(plan: Plan, query: str) -> Iterator[str]:
    for package in plan.packages.values():
        if query in (package.name, package.rpm_name):
            yield f"{package.name} is a package"
            yield from _lines(_package_facts(plan, package))
            return
    yield from _explain_path(plan, query)


def _explain_path(plan: Plan, query: str) -> Iterator[str]:
    placements = _placements(plan, query.rstrip("/") or "/")
    uses = list(plan.uses.all(*_LABELS))
    of_libraries = [use for use in uses if use.kind in ("linked", "opened")]
    unmet = [use for use in of_libraries if use.name == query and not use.paths]
    if not placements and not unmet:
        raise _unknown(plan, query)
    for placement in placements[:_MOST_ANSWERS]:
        yield printable(placement.entry.path)
        yield from _lines(_facts(plan, placement, uses))
    if len(placements) > _MOST_ANSWERS:
        yield f"{len(placements) - _MOST_ANSWERS} more paths have this name; give one in full"
    if unmet:
        yield f"{printable(query)} is not in the packages"
        provider = _provider(plan, query, unmet)
        yield from _lines([("from", provider)])
        yield from _lines(_users(unmet))


def _lines(facts: Iterable[tuple[str, str]]) -> Iterator[str]:
    for label, text in facts:
        if text:
            yield f"  {label:<10} {printable(text)}"


def _placements(plan: Plan, query: str) -> list[Placement]:
    """What is or was at a path, or else all that has it as its file name."""
    own_prefix = plan.recipe.prefix_at(plan.release)
    path = under_usual_prefix(moved(installed(query), [(own_prefix, PREFIX)]))
    directory = plan.tree.route(parent(path)).end
    real_path = f"{directory}/{basename(path)}"
    gone = [placement for placement in plan.dropped if placement.entry.path not in plan.placements]
    everything = [*plan.placements.values(), *gone]
    if exact := [found for found in everything if found.entry.path in (path, real_path)]:
        return exact
    named = [found for found in everything if basename(found.entry.path) == query]
    return sorted(named, key=lambda found: found.entry.path)


def _unknown(plan: Plan, query: str) -> RocmpackError:
    as_typed = shown if "/" in query else basename
    names = set(map(as_typed, plan.placements))
    names.update(plan.packages)
    return RocmpackError(
        f"release {plan.release} of {plan.recipe.name} has nothing called {query}",
        suggestion(query, names, "give a path from /opt/rocm, a file name, a soname or a package"),
    )


def _facts(plan: Plan, placement: Placement, uses: list[Use]) -> _Facts:
    entry = placement.entry
    end = None
    if placement.role != "drop":
        end = plan.placements.get(plan.tree.route(entry.path).end)
    if entry.kind != "dir":
        yield _origin(plan, placement)
    if entry.kind == "link":
        yield "leads to", _destination(plan, end) if end else entry.target
    yield "package", _package(plan, placement)
    yield "claimed by", plan.claimed_by.get(entry.path, "")
    if placement.rule != UNCLAIMED or entry.path not in plan.claimed_by:
        yield "rule", placement.rule
    if entry.path in plan.edits.paths:
        yield "changed", "yes, as the generated files show"
    if end and end.entry.kind != "dir":
        path = end.entry.path
        of_it = [use for use in uses if path in use.paths]
        yield from _users([use for use in of_it if use.user != path])


def _users(uses: list[Use]) -> _Facts:
    users: dict[str, set[str]] = {label: set() for label in _LABELS.values()}
    for use in uses:
        users[_LABELS[use.kind]].add(shown(use.user))
    for label, paths in users.items():
        yield label, some(sorted(paths), _MOST_USERS)


def _origin(plan: Plan, placement: Placement) -> tuple[str, str]:
    pins = plan.lock.pins
    if placement.archive:
        return pins.source_of(placement.archive).format, _filename(plan, placement)
    maker = f"it is {placement.local}" if placement.local else "rocmpack makes it"
    return pins.noun, f"none; {maker}"


def _filename(plan: Plan, placement: Placement) -> str:
    pins = plan.lock.pins.archives
    return next((pin.filename for pin in pins if pin.name == placement.archive), "")


def _destination(plan: Plan, end: Placement) -> str:
    path = shown(end.entry.path) or PREFIX
    if end.archive and end.entry.kind != "dir":
        return f"{path}, from {_filename(plan, end)}"
    return path


def _package(plan: Plan, placement: Placement) -> str:
    if placement.role == "drop":
        return "none; left out"
    package = plan.packages[placement.package]
    names = " or ".join(dict.fromkeys([package.name, package.rpm_name]))
    if package.kind == "other":
        return names
    return f"{names} ({listed(package.gpus) or package.kind})"


def _package_facts(plan: Plan, package: Package) -> _Facts:
    entries = [plan.tree.entries[path] for path in package.paths]
    files = [entry for entry in entries if entry.kind != "dir"]
    number = counted(len(files), "file")
    size = sum(file.size for file in files)
    yield "holds", f"{number}, {human_size(size)}"
    yield "for", listed(package.gpus)
    for sibling in package.requires:
        if cause := package.causes.get(sibling):
            yield "requires", f"{sibling}, as {shown(cause.user)} needs {shown(cause.needed)}"
        else:
            yield "requires", sibling
    yield "suggests", some(package.suggests, _MOST_USERS)


def _provider(plan: Plan, soname: str, uses: list[Use]) -> str:
    if soname in plan.recipe.sonames:
        return f"{plan.recipe.sonames[soname]}, as the recipe says"
    if provider := system_libraries().get(soname):
        return _on_distros([DistroPackage(provider.arch, provider.fedora)])
    if packages := for_opened(soname):
        return _on_distros(packages)
    linking = [use.user for use in uses if use.kind == "linked"]
    if linking and all(is_optional_link(path, soname) for path in linking):
        return "no known package; what links it is optional"
    if library := rocm_library(soname):
        return f"AMD's {library.rpm}, which is left out"
    return "no known package"


def _on_distros(packages: list[DistroPackage]) -> str:
    on_arch = " and ".join(package.arch for package in packages if package.arch)
    on_fedora = " and ".join(package.fedora for package in packages if package.fedora)
    return f"{on_arch or 'no package'} on Arch, {on_fedora or 'no package'} on Fedora"
