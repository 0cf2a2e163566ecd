"""The sources that lie beside the PKGBUILD and the spec, so that a build needs no rocmpack."""

import re
from importlib.resources import files
from itertools import count

from rocmpack.plan.planner import Plan
from rocmpack.tree.paths import basename

PRUNER = "prune-gpu-code.py"

# What rocmpack, makepkg and the PKGBUILD keep in out/NAME and in its src/.
_RESERVED_NAMES = ("pkgbuild", "license", "pkg", "src", "runtime", "devel", "parts", PRUNER)
# The endings that mean something to one of those, or that .gitignore names.
_RESERVED_ENDING = re.compile(
    r"\.(install|spec|rpmlintrc|orig|log|part|sig|sign|asc|rpm|deb|tgz|tar(\.\w+)?)$"
)
_LONGEST_NAME = 100


def local_sources(plan: Plan) -> dict[str, bytes]:
    sources = {}
    if plan.edits.pruned:
        sources[PRUNER] = files("rocmpack").joinpath("formats/elf/pruner.py").read_bytes()
    for path, name in source_names(plan).items():
        sources[name] = plan.placements[path].content
    return sources


def source_names(plan: Plan) -> dict[str, str]:
    """The source of each `[[file]]` that has one. The AUR takes no directories."""
    if not any(file.source for file in plan.recipe.file):
        return {}
    origins = {path: plan.placements[path].local for path in sorted(plan.local_files)}
    taken = set(_RESERVED_NAMES)
    names = {}
    for origin in sorted(set(origins.values())):
        names[origin] = _free_name(_plain(basename(origin)), taken)
        taken.add(names[origin].lower())
    return {path: names[origin] for path, origin in origins.items()}


def _plain(name: str) -> str:
    """A name that makepkg, rpm and git take for an ordinary file."""
    name = re.sub(r"[^A-Za-z0-9._+-]", "_", name)[-_LONGEST_NAME:].lstrip(".-") or "file"
    if _RESERVED_ENDING.search(name.lower()):
        return "_".join(name.rsplit(".", 2))
    return name


def _free_name(name: str, taken: set[str]) -> str:
    if name.lower() not in taken:
        return name
    numbered = (f"{number}-{name}" for number in count(2))
    return next(candidate for candidate in numbered if candidate.lower() not in taken)


def needs_zstd(plan: Plan) -> bool:
    """Whether the pruner has compressed bundles to open."""
    binaries = (plan.unpacked.placements[path].entry.elf for path in plan.edits.pruned)
    return any(elf and elf.compressed for elf in binaries)
