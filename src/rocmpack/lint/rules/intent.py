"""Rules that compare a plan with its recipe, or with the plan before it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Finding, Problem, Problems, blind_spot, rule
from rocmpack.lint.rules.unmatched import exists_in
from rocmpack.messages import nearest, printable, some
from rocmpack.plan.planner import Plan
from rocmpack.plan.uses import Uses
from rocmpack.recipe.schema import Waiver
from rocmpack.system.distros import is_provided
from rocmpack.system.loader import Loader
from rocmpack.system.outside import for_requirement, is_optional_link
from rocmpack.tree.paths import basename, installed, parent, shown
from rocmpack.tree.patterns import matches_any
from rocmpack.tree.tree import Tree

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@rule("unmet-expectation", "error", "recipe")
def unmet_expectation(plan: Plan) -> Problems:
    """A library or path under `[expect]` does not resolve with the runtime package alone.

    A library or a program must also find all that it links, whether or not that is waived.
    """
    expect = plan.recipe.expect
    if not expect.libraries and not expect.paths:
        return
    runtime = Tree(plan.entries_of(*plan.with_required(plan.recipe.name)))
    uses = Uses(Loader(runtime, plan.loader_directories))
    hint = (
        f"add its {plan.lock.pins.noun}, put it in runtime, or remove the expectation; "
        "rocmpack why tells what became of it"
    )
    for name in expect.libraries:
        if found := uses.libraries([name]):
            yield from _unloadable(plan, uses, name, found[-1])
            continue
        offered = [path for path in uses.library_names if parent(path) in plan.loader_directories]
        message = f"{name} does not load with runtime alone"
        if close := nearest(name, map(basename, offered), 0.85):
            message += f"; {close} does"
        yield Problem(name, message, hint)
    for path in expect.paths:
        if exists_in(runtime, path):
            yield from _unloadable(plan, uses, path, runtime.route(installed(path)).end)
        else:
            yield Problem(path, f"{shown(path)} does not exist with runtime alone", hint)


def _unloadable(plan: Plan, uses: Uses, name: str, path: str) -> Problems:
    binary = uses.tree.get(path)
    misses = uses.loader.load(binary).misses if binary and binary.elf else []
    misses = [miss for miss in misses if not is_provided(miss.name, plan.recipe.sonames)]
    misses = [miss for miss in misses if not is_optional_link(miss.requester.path, miss.name)]
    if misses:
        needer = shown(misses[0].requester.path)
        lacked = paths(miss.name for miss in misses)
        message = f"{printable(name)} does not load, since {needer} needs {lacked}"
        hint = (
            "use a release in which it loads, name the package that has that under [sonames], "
            "or remove the expectation if the application can do without"
        )
        yield Problem(name, message, hint)


@rule("unaccounted-script", "warning", "recipe")
def unaccounted_script(plan: Plan) -> Problems:
    """An archive has an install script, and the recipe does not list it in `accounted_scripts`.

    Scripts are never run or copied, so whatever this one sets up is missing unless rocmpack or the
    recipe adds it.
    """
    hint = (
        "read it, add what it makes with [[file]] or [[link]], "
        f"then list the {plan.lock.pins.noun} in accounted_scripts"
    )
    for pin in plan.sources:
        if pin.script and not matches_any(pin.name, plan.recipe.accounted_scripts):
            script = f"recipes/{plan.recipe.name}.lock/scripts/{pin.stem}.txt"
            yield Problem(pin.name, f"{pin.name} has a script: {script}", hint)


@rule("unknown-requirement", "warning", "recipe")
def unknown_requirement(plan: Plan) -> Problems:
    """One of AMD's archives requires a distro package whose name on Arch and Fedora is not known.

    No package depends on it, so whatever needs it may fail.
    """
    askers = defaultdict(list)
    for pin in plan.sources:
        for requirement in (*pin.requires, *pin.recommends):
            if for_requirement(requirement) is None:
                askers[requirement].append(pin.name)
    hint = "add the distro's name for it under [arch] and [rpm] if it is needed, then waive this"
    for requirement, names in askers.items():
        name = printable(requirement)
        yield Problem(name, f"{name} is asked for by {some(names)}, and is no dependency", hint)


@rule("unpackageable-name", "error", "recipe")
def unpackageable_name(plan: Plan) -> Problems:
    """A file name holds a control character. rpmbuild refuses any, and makepkg a newline."""
    if "".join(plan.placements).isprintable():
        return
    hint = "drop it with [[rule]], or rename it with [[move]]"
    for path in filter(_CONTROL.search, plan.placements):
        yield Problem(shown(path), f"{shown(path)} cannot be packaged", hint)


@rule("no-maintainer", "warning", "recipe")
def no_maintainer(plan: Plan) -> Problems:
    """The recipe names no maintainer, so neither the PKGBUILD nor the changelog names one."""
    if not plan.recipe.maintainer:
        hint = f'add maintainer = "Name <address>" to {plan.recipe.path}'
        yield Problem("maintainer", "no maintainer is set", hint)


class Waived(Struct, frozen=True):
    waivers: list[Waiver]
    findings: list[Finding]


@rule("unused-waiver", "warning", "waivers")
def unused_waiver(facts: Waived) -> Problems:
    """A waiver covers no finding. Left there, it would hide a new fault of that kind."""
    hint = "remove it, or limit it to other releases"
    for waiver in facts.waivers:
        if waiver.inherited:  # it may well be of use to the base
            continue
        found = [finding.subject for finding in facts.findings if finding.rule == waiver.rule]
        for glob in waiver.subjects:
            if not any(matches_any(subject, [glob]) for subject in found):
                yield Problem(glob, f"the waiver of {waiver.rule} for {glob} covers nothing", hint)


@blind_spot("contents")
def symbols(contents: Contents) -> Iterator[str]:
    if contents.binaries and not contents.workload:
        yield "whether each symbol is defined; rocmpack doctor tells, for an installation"


@blind_spot("contents")
def install_scripts(contents: Contents) -> Iterator[str]:
    if contents.rpms and not contents.packages:
        yield "what AMD's install scripts add, such as a loader entry and the ICD file"
