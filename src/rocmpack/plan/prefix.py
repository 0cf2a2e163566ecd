"""A prefix of its own: the tree is planned under /opt/rocm, and moves there as the last step."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import structs

from rocmpack.plan import host
from rocmpack.plan.builds import Build, relocated
from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.edits import Edit, Edits, SetInterpreter
from rocmpack.system.rocm import VENDORS
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, ancestors, parent, within
from rocmpack.tree.tree import Tree, relative_target

OWN_PREFIX = "own-prefix"
MODULEFILES = "/usr/share/modulefiles"

_VENDORS = PREFIX + VENDORS
_PLAIN_PATH = re.compile(r"[A-Za-z0-9_+./-]+")  # it stands in a command for sed
_SETTING = re.compile(r"^ *(setenv|prepend-path) (\w+) (.*)", re.MULTILINE)
_MODULEFILE = """\
#%Module1.0
module-whatis {{ROCm {release}, from the package {name}}}

{paths}

# Where the module system can, it keeps to one ROCm, and unloading restores these variables.
if {{[llength [info commands pushenv]]}} {{
    family rocm
    {pushed}
}} else {{
    {settings}
}}
"""


def drop_outside(draft: Draft) -> None:
    """Two releases would meet in whatever AMD puts outside the prefix."""
    outside = [path for path in draft.placements if not _is_inside(path)]
    for path in outside:
        placement = draft.placements[path]
        if placement.archive and placement.entry.kind != "dir":
            draft.decide(path, "drop", OWN_PREFIX)
    draft.empty.difference_update(outside)


def add_modulefile(draft: Draft) -> None:
    """The recipe allows no character in these names that means anything to Tcl."""
    prefix = draft.recipe.prefix_at(draft.release)
    variables = [f"ROCM_PATH {prefix}"]
    driver = host.driver_among(draft.library_names())
    if driver:
        icd = relocated(driver, prefix) + "\n"
        draft.add_file(PREFIX + host.ICD, icd, "opencl-icd")
        variables.append(f"OCL_ICD_VENDORS {relocated(_VENDORS, prefix)}/")
    searched = {
        "PATH": host.program_directories(draft),
        "LD_LIBRARY_PATH": draft.loader_directories,
        "CMAKE_PREFIX_PATH": [PREFIX],
    }
    if host.PYTHON_MODULES in draft.entries:
        searched["PYTHONPATH"] = [host.PYTHON_MODULES]
    paths = []
    for variable, directories in searched.items():
        value = ":".join(relocated(directory, prefix) for directory in directories)
        if value:
            paths.append(f"prepend-path {variable} {_tcl_word(value)}")
    text = _MODULEFILE.format(
        name=draft.recipe.name,
        release=draft.release,
        paths="\n".join(paths),
        pushed="\n    ".join(f"pushenv {variable}" for variable in variables),
        settings="\n    ".join(f"setenv {variable}" for variable in variables),
    )
    draft.add_file(f"{MODULEFILES}/{draft.recipe.name}/{draft.release}", text, "modulefile")


def module_settings(modulefile: str) -> list[tuple[str, str, str]]:
    """The command, variable and value of each `setenv` and `prepend-path` that it has."""
    settings = []
    for command, name, word in _SETTING.findall(modulefile):
        value = re.sub(r"\\(.)", r"\1", word)
        settings.append((command, name, value))
    return settings


def module_variables(modulefile: str) -> dict[str, str]:
    return {name: value for _, name, value in module_settings(modulefile)}


def _tcl_word(text: str) -> str:
    """The names of library directories are upstream's."""
    return re.sub(r"[^\w/:.+-]", r"\\\g<0>", text)


def relocate(build: Build, tree: Tree, prefix: str) -> Build:
    """The build with every path as it is installed. `tree` is the whole plan's."""

    def moved(paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(relocated(path, prefix) for path in paths)

    placements = _relocated(build.placements, prefix)
    for link in build.links:
        destination = tree.destination(link)
        if _names_the_prefix(link, destination):
            path = relocated(link.path, prefix)
            target = relative_target(path, relocated(destination, prefix))
            entry = structs.replace(link, path=path, target=target)
            placements[path] = structs.replace(placements[path], entry=entry)
    if not any(parent(path) == "/opt" for path in placements):
        placements.pop("/opt", None)

    packages = {}
    for name, package in build.packages.items():
        paths = [path for path in moved(package.paths) if path in placements]
        texts = moved(package.licence_texts)
        packages[name] = structs.replace(package, paths=tuple(paths), licence_texts=texts)
    edits: list[Edit] = []
    for edit in build.edits.in_order:
        edits.append(structs.replace(edit, paths=moved(edit.paths)))
    edits += _set_interpreters(build, prefix)
    active = moved(entry.path for entry in build.active)
    unpacked = _relocated(build.unpacked.placements, prefix)
    return structs.replace(
        build,
        prefix=prefix,
        packages=packages,
        placements=placements,
        active=[placements[path].entry for path in active],
        edits=Edits(tuple(edits), []),
        unpacked=structs.replace(build.unpacked, placements=unpacked),
    )


def _names_the_prefix(link: Entry, destination: str) -> bool:
    """Whether the link's text holds only while the tree is at /opt/rocm."""
    if not _is_inside(link.path) or link.target.startswith("/"):
        return _is_inside(destination)
    from_prefix = posixpath.join(parent(link.path), link.target).removeprefix(f"{PREFIX}/")
    return posixpath.normpath(from_prefix).split("/")[0] == ".."


def _set_interpreters(build: Build, prefix: str) -> Iterator[SetInterpreter]:
    """A script that starts with a program of ROCm's takes this release's."""
    scripts = defaultdict(list)
    for entry in build.active:
        program, _, _ = entry.interpreter.partition(" ")
        if _is_inside(program) and _PLAIN_PATH.fullmatch(program):
            scripts[program].append(relocated(entry.path, prefix))
    for program in sorted(scripts):
        paths = tuple(sorted(scripts[program]))
        yield SetInterpreter(paths, relocated(program, prefix))


def _relocated(placements: Mapping[str, Placement], prefix: str) -> dict[str, Placement]:
    moved = {}
    for planned, placement in placements.items():
        path = relocated(planned, prefix)
        entry = structs.replace(placement.entry, path=path)
        copy_of = relocated(placement.copy_of, prefix)
        moved[path] = structs.replace(placement, entry=entry, copy_of=copy_of)
    if prefix in moved:
        for directory in ancestors(prefix):
            above = Placement(Entry(directory, "dir"), package=moved[prefix].package)
            moved.setdefault(directory, above)
    return moved


def _is_inside(path: str) -> bool:
    return within(path, PREFIX)
