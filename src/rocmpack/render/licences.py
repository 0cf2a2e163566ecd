"""The copies that give each package its licence texts, in few commands."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from rocmpack.plan.draft import Placement
from rocmpack.plan.host import DOCS, LICENCES
from rocmpack.plan.planner import Plan
from rocmpack.render.template import operand, word
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, basename, parent

_DOCS = f"{PREFIX}/{DOCS}"


class LicenceCopies(Struct, frozen=True):
    """Packages that have the same texts. Paths are quoted for bash."""

    packages: list[str]
    texts: list[str]  # each keeps the name that it has below share/doc
    renamed: list[tuple[str, str]]  # a text from elsewhere, and its new name


def licence_copies(plan: Plan, copies: Iterable[Placement]) -> list[LicenceCopies]:
    by_package = defaultdict(set)
    for copy in copies:
        package, _, name = copy.entry.path.removeprefix(f"{LICENCES}/").partition("/")
        by_package[package].add((copy.copy_of, name))
    alike = defaultdict(list)
    for package in plan.packages:
        if package in by_package:
            alike[frozenset(by_package[package])].append(package)

    docs = _unpacked_docs(plan)
    groups = []
    for texts_in_common, packages in alike.items():
        usual = {path for path, name in texts_in_common if path.partition(DOCS)[2] == name}
        others = sorted((path, name) for path, name in texts_in_common if path not in usual)
        renamed = [(operand(path), word(name)) for path, name in others]
        groups.append(LicenceCopies(packages, _with_globs(usual, docs), renamed))
    return groups


def _unpacked_docs(plan: Plan) -> dict[str, Entry]:
    unpacked = plan.host.unpacked.placements
    return {path: unpacked[path].entry for path in unpacked if DOCS in path}


def _with_globs(texts: set[str], docs: dict[str, Entry]) -> list[str]:
    """`share/doc/*/NAME` wherever that is exactly the texts of that name."""
    components = [path for path in docs if f"{parent(path)}/" == _DOCS]
    left = set(texts)
    globs = []
    if all(docs[path].kind != "link" for path in components):  # a glob would go through one
        for name in sorted(set(map(basename, texts))):
            matched = {f"{component}/{name}" for component in components} & docs.keys()
            if len(matched) > 1 and matched <= texts and not any("/." in path for path in matched):
                globs.append(f"{operand(_DOCS)}*/{word(name)}")
                left -= matched
    return globs + [operand(path) for path in sorted(left)]
