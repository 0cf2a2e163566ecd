"""The copies that give each package its licence texts, in few commands."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rocmpack.plan.builds import Build
from rocmpack.plan.draft import Placement
from rocmpack.plan.host import DOCS, LICENCES
from rocmpack.render.template import command, operand, with_braces, word
from rocmpack.tree.paths import basename, parent


def keep_licences(build: Build, copies: Iterable[Placement]) -> Iterator[str]:
    """Set the texts aside in `.licences/PACKAGE`."""
    by_package = defaultdict(list)
    for copy in copies:
        name = copy.entry.path.removeprefix(f"{LICENCES}/{copy.package}/")
        by_package[copy.package].append((copy.copy_of, name))
    alike = defaultdict(list)
    for package in filter(by_package.get, build.packages):
        alike[tuple(by_package[package])].append(package)

    if alike:
        yield "# The licence texts, before any is left out or edited."
        yield "mkdir .licences"
    for texts, (first, *others) in alike.items():
        usual = {path for path, name in texts if path.partition(DOCS)[2] == name}
        if usual:
            yield command(f"_keep_licences {first}", _with_globs(build, usual))
        for path, name in texts:
            if path not in usual:
                yield f"install -Dm644 {operand(path)} .licences/{first}/{word(name)}"
        yield from (f"cp -r .licences/{first} .licences/{other}" for other in others)


def _with_globs(build: Build, texts: set[str]) -> list[str]:
    """`share/doc/*/NAME` wherever that is exactly the texts of that name."""
    unpacked = build.unpacked.placements
    docs = f"{build.prefix}/{DOCS}"
    in_docs = {path for path in unpacked if docs in path}
    components = [path for path in in_docs if f"{parent(path)}/" == docs]
    left = set(texts)
    globs = []
    if all(unpacked[path].entry.kind != "link" for path in components):  # a glob would follow one
        for name in sorted(set(map(basename, texts))):
            matched = {f"{component}/{name}" for component in components} & in_docs
            if len(matched) > 1 and matched <= texts and "/." not in "".join(matched):
                globs.append(f"{operand(docs)}*/{word(name)}")
                left -= matched
            elif chosen := sorted(matched & texts):
                owners = [basename(parent(path)) for path in chosen]
                globs += with_braces(docs.removesuffix("/"), owners, f"/{name}")
                left -= matched
    return globs + [operand(path) for path in sorted(left)]
