"""What pacman and rpm run: messages for the user, and taking /opt/rocm over from AMD's rpms."""

import re
from collections import defaultdict

from msgspec import Struct

from rocmpack.gpu.files import listed
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.render.overlaps import paths_in
from rocmpack.render.relations import Handover, Succession, all_gpus_package
from rocmpack.render.template import fill
from rocmpack.system.relations import Relation, Version
from rocmpack.tree.paths import PREFIX

_SCRIPTLET_NAME = re.compile(r"(pre|post)(_(?:install|upgrade|remove))")
# A name or a target that needs no quoting in Lua or in a spec.
_PLAIN_PATH = re.compile(r"[A-Za-z0-9._+/-]+")


class Notice(Struct, frozen=True):
    """For those who upgrade from this release or an earlier one."""

    release: Version
    lines: list[str]


def install_script(plan: Plan, package: Package, succession: Succession) -> str:
    """The text of its `.install` file; empty if it needs none."""
    message = package.arch.message.strip("\n")
    lines = message.split("\n") if message else []
    notices = []
    losses = []
    apart = []
    if package.kind == "runtime":
        notices = _notices(plan, succession.handovers)
        apart = _separate_kernels(plan)
        if _comes_as_replacement(package, succession.handovers):
            losses = _losses(plan, succession.handovers)
    if not (lines or notices or apart):
        return ""
    return fill(
        "pacman-script.sh",
        recipe=plan.recipe,
        message=_quoted(lines),
        losses=_quoted(losses),
        notices=notices,
        apart=apart,
    )


def _comes_as_replacement(package: Package, handovers: list[Handover]) -> bool:
    """pacman then installs it afresh, and does not say which version was there."""
    return any(handover.main_holder == package.name for handover in handovers if handover.heirs)


def _quoted(lines: list[str]) -> list[str]:
    """For any POSIX shell. pacman calls each function whose name it finds in the script."""
    quoted = ["'" + line.replace("'", r"'\''") + "'" for line in lines]
    return [_SCRIPTLET_NAME.sub(r"\1''\2", line) for line in quoted]


def _separate_kernels(plan: Plan) -> list[Package]:
    """The GPUs' packages, if the host cannot pull one in."""
    if all_gpus_package(plan, "arch"):
        return []
    return [package for package in plan.packages.values() if package.kind == "gpu"]


def _notices(plan: Plan, handovers: list[Handover]) -> list[Notice]:
    """By release alone, since the host sees only its own pkgrel. Each thing is said once."""
    by_release = defaultdict(list)
    for handover in handovers:
        last = Version.parse(handover.record.version)
        release = Version(last.epoch, last.version)
        by_release[release].append(handover)
    notices = []
    said: set[str] = set()
    for release in sorted(by_release, reverse=True):
        lines = _losses(plan, by_release[release]) + _moves(plan, by_release[release])
        new = [line for line in lines if line not in said]
        if new:
            notices.append(Notice(release, _quoted(new)))
        said.update(lines)
    return notices


def _losses(plan: Plan, handovers: list[Handover]) -> list[str]:
    lines = []
    gpus: set[str] = set()
    for handover in handovers:
        gpus.update(handover.record.lost_gpus)
        if handover.is_dropped:
            lines.append(f"{handover.name} has ended: this version has none of its files.")
    if gpus:
        lines.append(f"{plan.recipe.name} no longer has kernels for {listed(gpus)}.")
    return list(dict.fromkeys(lines))


def _moves(plan: Plan, handovers: list[Handover]) -> list[str]:
    """What pacman installs by `replaces`, and the user of an AUR helper has to."""
    with_host = plan.with_required(plan.runtime.name)
    lines = []
    for handover in handovers:
        brought = {handover.name, *with_host}
        missing = ", ".join(name for name in handover.heirs if name not in brought)
        if missing:
            lines.append(f"If you had {handover.name}, see that you have {missing} too.")
    return lines


def rpm_scripts(plan: Plan, succession: Succession) -> str:
    """For the host package. They are in Lua, which needs nothing installed."""
    return fill(
        "rpm-scripts.spec",
        takes_prefix=not plan.recipe.prefix,
        own_tree=_link_to_prefix(plan),
        links=_links_of_amds_scripts(plan),
        triggers=_triggers(plan, succession.handovers),
    )


def _triggers(plan: Plan, handovers: list[Handover]) -> dict[Relation, list[str]]:
    """What to tell whom. rpm looks only at the first trigger on a name, so each has one."""
    by_name = defaultdict(list)
    for handover in handovers:
        if handover.is_dropped or handover.record.lost_gpus:
            by_name[handover.name].append(handover)
    triggers = {}
    for name, own in by_name.items():
        bound = max(handover.record.bound for handover in own)
        triggers[Relation(name, "<", str(bound))] = _losses(plan, own)
    return triggers


def _link_to_prefix(plan: Plan) -> str:
    """Our link where AMD's rpms of this very release have their directory."""
    names = (f"{PREFIX}/core-{plan.release.series}", f"{PREFIX}-{plan.release}")
    return next((name for name in names if name in plan.placements), "")


def _links_of_amds_scripts(plan: Plan) -> dict[str, str]:
    """Those of ours that the scripts of AMD's rpms may take for their own, and remove."""
    at_top = [path for path in paths_in(PREFIX, plan.runtime) if path.count("/") == 3]
    in_bin = paths_in(f"{PREFIX}/bin", plan.runtime)
    made = [path for path in in_bin if not plan.placements[path].archive]
    links = {}
    for path in at_top + made:
        target = plan.tree.entries[path].target
        if target and _PLAIN_PATH.fullmatch(path + target):
            links[path] = target
    return links
