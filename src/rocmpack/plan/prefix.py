"""A prefix of its own: the tree is planned under /opt/rocm, and moves there as the last step."""

import re
from collections.abc import Iterable, Mapping

from msgspec import structs

from rocmpack.plan import host
from rocmpack.plan.builds import Build, relocated
from rocmpack.plan.draft import Draft, Placement
from rocmpack.plan.edits import Edits
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, ancestors, parent, within
from rocmpack.tree.tree import Tree, relative_target

OWN_PREFIX = "own-prefix"
MODULEFILES = "/usr/share/modulefiles"

_VENDORS = f"{PREFIX}/etc/OpenCL/vendors"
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
    outside = [placement for path, placement in draft.placements.items() if not _is_inside(path)]
    for placement in outside:
        if placement.archive and placement.entry.kind != "dir":
            draft.decide(placement.entry.path, "drop", OWN_PREFIX)
    draft.empty &= {path for path in draft.empty if _is_inside(path)}


def add_modulefile(draft: Draft) -> None:
    """The recipe allows no character in these names that means anything to Tcl."""
    prefix = draft.recipe.prefix_at(draft.release)
    variables = [f"ROCM_PATH {prefix}"]
    if driver := host.driver_among(draft.library_names()):
        draft.add_file(f"{_VENDORS}/amdocl64.icd", f"{relocated(driver, prefix)}\n", "opencl-icd")
        variables.append(f"OCL_ICD_VENDORS {relocated(_VENDORS, prefix)}/")
    searched = {
        "PATH": host.program_directories(draft),
        "LD_LIBRARY_PATH": draft.loader_directories,
        "CMAKE_PREFIX_PATH": [PREFIX],
        "PYTHONPATH": [host.PYTHON_MODULES] if host.PYTHON_MODULES in draft.entries else [],
    }
    paths = []
    for variable, directories in searched.items():
        if value := ":".join(relocated(directory, prefix) for directory in directories):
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
    found = re.findall(r"(?m)^ *(setenv|prepend-path) (\w+) (.*)", modulefile)
    return [(command, name, re.sub(r"\\(.)", r"\1", value)) for command, name, value in found]


def _tcl_word(text: str) -> str:
    """The names of library directories are upstream's."""
    return "".join(char if char.isalnum() or char in "/:._+-" else f"\\{char}" for char in text)


def relocate(build: Build, tree: Tree, prefix: str) -> Build:
    """The build with every path as it is installed. `tree` is the whole plan's."""

    def moved(paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(relocated(path, prefix) for path in paths)

    placements = _relocated(build.placements, prefix)
    for link in build.links:
        destination = tree.destination(link)
        if _is_inside(link.path) != _is_inside(destination):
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
    edits = [structs.replace(edit, paths=moved(edit.paths)) for edit in build.edits.in_order]
    unpacked = _relocated(build.unpacked.placements, prefix)
    return structs.replace(
        build,
        prefix=prefix,
        packages=packages,
        placements=placements,
        active=[placements[relocated(entry.path, prefix)].entry for entry in build.active],
        edits=Edits(tuple(edits), []),
        unpacked=structs.replace(build.unpacked, placements=unpacked),
    )


def _relocated(placements: Mapping[str, Placement], prefix: str) -> dict[str, Placement]:
    moved = {}
    for placement in placements.values():
        entry = structs.replace(placement.entry, path=relocated(placement.entry.path, prefix))
        copy_of = relocated(placement.copy_of, prefix)
        moved[entry.path] = structs.replace(placement, entry=entry, copy_of=copy_of)
    if prefix in moved:
        for directory in ancestors(prefix):
            above = Placement(Entry(directory, "dir"), package=moved[prefix].package)
            moved.setdefault(directory, above)
    return moved


def _is_inside(path: str) -> bool:
    return within(path, PREFIX)
