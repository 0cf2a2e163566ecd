"""An application's needs as text for people, and as data for programs."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rocmpack.gpu.kernels import bundled_targets
from rocmpack.gpu.targets import in_order
from rocmpack.messages import printable, some
from rocmpack.needs.application import Application
from rocmpack.needs.profiles import profiles
from rocmpack.system.rocm import hip_soname
from rocmpack.tree.paths import basename

_WIDTH = 96
_TITLES = {
    "links": "Links",
    "backends": "Links, in some of its backends",
    "opens": "Opens at run time",
    "tries": "May open",
    "data": "Data",
}


def describe(application: Application) -> Iterator[str]:
    lines = [f"{application.name}: {application.verdict}"]
    lines += _sources(application)
    lines += _needs(application)
    for targets, names in _binaries_by_targets(application).items():
        lines += [f"  GPU code in {some(names, 1)}", *wrapped(targets, "    ")]
    for group in application.backends:
        lines += ["  Loads one of", *wrapped([binary.path for binary in group], "    ")]
    if application.prefixes:
        lines.append(f"  Looks under {', '.join(application.prefixes)} unless ROCM_PATH is set.")
    return map(printable, lines)


def as_data(application: Application) -> dict[str, object]:
    targets = {target for built in _binaries_by_targets(application) for target in built}
    return {
        "application": application.name,
        "rocm_major": application.major,
        "rocm_majors": application.majors,
        "hip": hip_soname(application.major) if application.major else None,
        "gpus": in_order(targets),
        "backends": [[binary.path for binary in group] for group in application.backends],
        "profiles": application.profiles,
        "from_profiles_only": application.from_profiles_only,
        "needs_rocm": application.needs_rocm,
        "unexplained": application.unexplained,
        "unread": application.unread,
        "prefixes": application.prefixes,
        "needs": [need._asdict() for need in application.needs],
    }


def wrapped(names: Iterable[str], indent: str) -> list[str]:
    lines = textwrap.wrap(", ".join(names), _WIDTH, break_on_hyphens=False, break_long_words=False)
    return [indent + line for line in lines]


def _sources(application: Application) -> Iterator[str]:
    if application.from_profiles_only:
        matched = ", ".join(application.profiles) or "none matches"
        yield f"  Answered from profiles ({matched}); no binary was read."
        remarks = (profiles()[name].remark for name in application.profiles)
        yield from (f"  {remark}." for remark in remarks if remark)
    if application.unexplained:
        yield f"  ROCm is named by {some(application.unexplained)}; give its wheels or its venv."
    if application.unread:
        verb = "draws in" if application.from_profiles_only else "has"
        yield f"  It {verb} {some(application.unread)}, which was not read."


def _needs(application: Application) -> Iterator[str]:
    width = max((len(need.name) for need in application.needs), default=0)
    linked = {name for binary in application.binaries for name in binary.elf.needed}
    lines: dict[str, list[str]] = defaultdict(list)
    for kind, name, evidence in application.needs:
        group = "backends" if kind == "tries" and name in linked else kind
        seen = some(dict.fromkeys(evidence), 1)
        lines[group].append(f"    {name:{width}}  {seen}")
    for heading, title in _TITLES.items():
        if heading in lines:
            yield from (f"  {title}", *lines[heading])


def _binaries_by_targets(application: Application) -> dict[tuple[str, ...], list[str]]:
    names = defaultdict(list)
    for binary in application.binaries:
        if targets := bundled_targets(binary.elf):
            names[in_order(targets)].append(basename(binary.path))
    return names
