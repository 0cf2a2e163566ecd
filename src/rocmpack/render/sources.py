"""The sources that lie beside the PKGBUILD and the spec, so that a build needs no rocmpack."""

import re
from collections import defaultdict
from importlib.resources import files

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
# A module's docstring, its imports and its code.
_MODULE = re.compile(r'(""".*?""")\n\n((?:(?:import|from) .*?\n\n)+)(.*)', re.DOTALL)
_PRUNER_MODULES = {"tables": "ELF files", "offload": "Offload bundles", "pruner": "Pruning"}


def local_sources(plan: Plan) -> dict[str, bytes]:
    sources = {}
    if plan.edits.pruned:
        sources[PRUNER] = pruner_script().encode()
    for path, name in source_names(plan).items():
        sources[name] = plan.placements[path].content
    return sources


def pruner_script() -> str:
    """The pruner's modules as one file, under the docstring of the last."""
    modules = set()
    names = defaultdict(set)
    parts = []
    for module, title in _PRUNER_MODULES.items():
        text = files("rocmpack").joinpath(f"formats/elf/{module}.py").read_text("utf-8")
        _, docstring, imports, code, _ = _MODULE.split(text)
        modules.update(re.findall(r"(?m)^import .*", imports))
        for start, imported in re.findall(r"(?m)^(from (?!rocmpack)\S+ import) (.*)", imports):
            names[start].update(imported.split(", "))
        parts.append(f"# {title}\n\n{code}")
    # EL9 builds with Python 3.9, which cannot evaluate all the annotations.
    head = ["#!/usr/bin/env python3", docstring, "\nfrom __future__ import annotations\n"]
    head += sorted(modules)
    for start in sorted(names):
        head.append(f"{start} {', '.join(sorted(names[start]))}")
    return "\n".join(head) + "\n\n" + "\n\n".join(parts)


def source_names(plan: Plan) -> dict[str, str]:
    """The source of each `[[file]]` that has one. The AUR takes no directories."""
    if not any(file.source for file in plan.recipe.file):
        return {}
    origins = {path: plan.placements[path].local for path in sorted(plan.local_files)}
    taken = set(_RESERVED_NAMES)
    names = {}
    for origin in sorted(set(origins.values())):
        name = _plain(basename(origin))
        choices = [name, *(f"{number}-{name}" for number in range(2, len(taken) + 2))]
        names[origin] = next(choice for choice in choices if choice.lower() not in taken)
        taken.add(names[origin].lower())
    return {path: names[origin] for path, origin in origins.items()}


def _plain(name: str) -> str:
    """A name that makepkg, rpm and git take for an ordinary file."""
    name = re.sub(r"[^A-Za-z0-9._+-]", "_", name)[-_LONGEST_NAME:].lstrip(".-") or "file"
    if _RESERVED_ENDING.search(name.lower()):
        return "_".join(name.rsplit(".", 2))
    return name


def needs_zstd(plan: Plan) -> bool:
    """Whether the pruner has compressed bundles to open."""
    binaries = (plan.unpacked.placements[path].entry.elf for path in plan.edits.pruned)
    return any(elf and elf.compressed for elf in binaries)
