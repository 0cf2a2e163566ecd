"""The pruner as the one script that lies beside a PKGBUILD, so that a build needs no rocmpack."""

import re
from collections import defaultdict
from pathlib import Path

PRUNER = "prune-gpu-code.py"

_DIRECTORY = Path(__file__).parents[1] / "formats/elf"
# A module's docstring, its imports and its code.
_MODULE = re.compile(r'(""".*?""")\n\n((?:(?:import|from) .*?\n\n)+)(.*)', re.DOTALL)
_PRUNER_MODULES = {"tables": "ELF files", "offload": "Offload bundles", "pruner": "Pruning"}


def pruner_script() -> str:
    """The pruner's modules as one file, under the docstring of the last."""
    modules = set()
    names = defaultdict(set)
    parts = []
    for module, title in _PRUNER_MODULES.items():
        text = (_DIRECTORY / f"{module}.py").read_text("utf-8")
        _, docstring, imports, code, _ = _MODULE.split(text)
        modules.update(re.findall(r"(?m)^import .*", imports))
        for start, imported in re.findall(r"(?m)^(from (?!rocmpack)\S+ import) (.*)", imports):
            names[start].update(imported.split(", "))
        parts.append(f"# {title}\n\n{code}")
    # EL9 builds with Python 3.9, which cannot evaluate all the annotations.
    head = ["#!/usr/bin/env python3", docstring, "\nfrom __future__ import annotations\n"]
    head += sorted(modules)
    for start in sorted(names):
        imported = ", ".join(sorted(names[start]))
        head.append(f"{start} {imported}")
    return "\n".join(head) + "\n\n" + "\n\n".join(parts)
