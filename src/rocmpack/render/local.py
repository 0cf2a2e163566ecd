"""The sources that lie beside the PKGBUILD and the spec, so that a build needs no rocmpack."""

import re

from rocmpack.plan.builds import Build
from rocmpack.render.sources import PRUNER, pruner_script
from rocmpack.tree.paths import basename

_TREES = ("runtime", "devel", "parts", "tree")  # in which the PKGBUILD gathers files
# What rocmpack, makepkg and the PKGBUILD keep in out/PKGBASE and in its src/.
_RESERVED_NAMES = ("pkgbuild", "license", "rocmpack.toml", PRUNER, "pkg", "src", *_TREES)
# The endings that mean something to one of those, or that .gitignore names.
_RESERVED_ENDING = re.compile(
    r"\.(install|spec|rpmlintrc|orig|log|part|sig|sign|asc|rpm|deb|tgz|tar(\.\w+)?)$"
)
_LONGEST_NAME = 100


def local_sources(build: Build) -> dict[str, bytes]:
    sources = {}
    if build.edits.pruned:
        sources[PRUNER] = pruner_script().encode()
    names = source_names(build)
    for file in build.local_files:
        sources[names[file.local]] = file.content
    return sources


def source_names(build: Build) -> dict[str, str]:
    """For the `source` of each `[[file]]`. The AUR takes no directories."""
    taken = set(_RESERVED_NAMES)
    names = {}
    for origin in sorted({file.local for file in build.local_files}):
        name = plain = _plain(basename(origin))
        number = 1
        while name.lower() in taken:
            number += 1
            name = f"{number}-{plain}"
        names[origin] = name
        taken.add(name.lower())
    return names


def _plain(name: str) -> str:
    """A name that makepkg, rpm and git take for an ordinary file."""
    name = re.sub(r"[^A-Za-z0-9._+-]", "_", name)
    name = name[-_LONGEST_NAME:].lstrip(".-") or "file"
    if _RESERVED_ENDING.search(name.lower()):
        return "_".join(name.rsplit(".", 2))
    return name
