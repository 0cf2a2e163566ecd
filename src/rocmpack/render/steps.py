"""The shell steps from a build's archives to its planned tree, for both makepkg and rpmbuild.

They run in the tree's root, and call the functions of `templates/functions.sh.j2`.
"""

import hashlib
import posixpath
import re
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from rocmpack.lock.pins import Lock
from rocmpack.plan.builds import Build
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import ClearStackFlag, Edit, Prune, ReplaceText, SetInterpreter
from rocmpack.plan.host import DOCS, LICENCES
from rocmpack.render.division import Division, Listings, cover, listings_of, words
from rocmpack.render.local import local_sources, source_names
from rocmpack.render.sources import PRUNER
from rocmpack.render.template import array, command, fill, numbered, operand, with_braces, word
from rocmpack.render.unpacking import Lines, Unpacking
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import basename, parent, with_ancestors

# Safe in a here-document, in a spec too.
_TAME_LINE = re.compile(r"(?!EOF$| *%)[ -~]*(?<![\\ ])")
_FIRST_WORD_OF_SCRIPT = "^#![[:space:]]*[^[:space:]]*"
_WORTH_A_GLOB = 4


class Source(NamedTuple):
    address: str  # or the name of a local file
    sha256: str


class Script:
    """What a build's PKGBUILD and its spec have in common."""

    def __init__(self, lock: Lock, build: Build) -> None:
        self.build = build
        self.division = Division(build)
        self.local = local_sources(build)

        unpacking = Unpacking(lock, build)
        self.sources = []
        for pin in unpacking.pins:
            self.sources.append(Source(lock.pins.url_of(pin), pin.sha256))
        for name, content in self.local.items():
            digest = hashlib.sha256(content)
            self.sources.append(Source(name, digest.hexdigest()))
        # The template unpacks the first so many sources, all with one function.
        self.side_by_side = len(unpacking.side_by_side)
        self.unpack_one = ""
        if unpacking.side_by_side:
            self.unpack_one = unpacking.function_for(unpacking.side_by_side[0])
        self.reads_srcdir = self.side_by_side < len(self.sources)

        self.steps = _steps(build, unpacking, self.division.listings)
        self.called = {self.unpack_one, *re.findall(r"(?m)^_\w+", self.steps)}
        self.functions = fill("functions.sh", called=self.called)


def _steps(build: Build, unpacking: Unpacking, listings: Listings) -> str:
    made = _made(build)
    copies = [placement for placement in made if placement.copy_of]
    written = [placement for placement in made if not placement.copy_of]
    stages = [
        unpacking.steps(),
        unpacking.moves(),
        _keep_licences(build, copies),
        _remove(build, made, listings),
        _add(build, written, copies, listings),
    ]
    for _, edits in groupby(build.edits.in_order, type):
        stages.append(_edit(list(edits), listings))
    paragraphs = ["\n".join(lines) for lines in stages]
    return "\n\n".join(filter(None, paragraphs))


def _made(build: Build) -> list[Placement]:
    """What is not packaged as it was unpacked, in order."""
    unpacked = build.unpacked.placements
    made = []
    for path, planned in build.placements.items():
        found = unpacked.get(path)
        if found and found.entry is planned.entry:
            continue
        if not found or not _stays(found.entry, planned):
            made.append(path)
    return [build.placements[path] for path in sorted(made)]


def _stays(unpacked: Entry, planned: Placement) -> bool:
    if planned.entry.kind != unpacked.kind:
        return False
    if unpacked.kind == "file":
        return bool(planned.archive) and not planned.copy_of
    return planned.entry.target == unpacked.target


def _keep_licences(build: Build, copies: list[Placement]) -> Lines:
    """Set the texts aside in `.licences/PACKAGE`, once for packages that have the same."""
    if not copies:
        return
    by_package = defaultdict(list)
    for copy in copies:
        name = copy.entry.path.removeprefix(f"{LICENCES}/{copy.package}/")
        by_package[copy.package].append((copy.copy_of, name))

    yield "# The licence texts, before any is left out or edited."
    yield "mkdir .licences"
    first_with: dict[tuple[tuple[str, str], ...], str] = {}
    for package in build.packages:
        texts = tuple(by_package[package])
        if texts in first_with:
            yield f"cp -r .licences/{first_with[texts]} .licences/{package}"
        elif texts:
            first_with[texts] = package
            yield from _copy_texts(build, package, texts)


def _copy_texts(build: Build, package: str, texts: tuple[tuple[str, str], ...]) -> Lines:
    usual = set()
    for path, name in texts:
        _, _, below_docs = path.partition(DOCS)
        if below_docs == name:
            usual.add(path)
        else:
            yield f"install -Dm644 {operand(path)} .licences/{package}/{word(name)}"
    if usual:
        yield command(f"_keep_licences {package}", _text_operands(build, usual))


def _text_operands(build: Build, texts: set[str]) -> list[str]:
    """`share/doc/*/NAME` wherever that is exactly the texts of that name."""
    unpacked = build.unpacked.placements
    docs = f"{build.prefix}/{DOCS}".removesuffix("/")
    in_docs = [path for path in unpacked if docs in path]
    components = [path for path in in_docs if parent(path) == docs]
    kinds = {unpacked[path].entry.kind for path in components}

    operands = []
    left = set(texts)
    for name in sorted({basename(path) for path in texts}):
        named = {f"{component}/{name}" for component in components}
        matched = named & unpacked.keys()
        left -= matched
        # A glob would go through a link, and pass over a hidden name.
        is_exact = matched <= texts and "link" not in kinds and "/." not in "".join(matched)
        if is_exact and len(matched) > 1:
            operands.append(f"{operand(docs)}/*/{word(name)}")
        else:
            owners = [basename(parent(path)) for path in sorted(matched & texts)]
            operands += with_braces(docs, owners, f"/{name}")
    return operands + [operand(path) for path in sorted(left)]


def _remove(build: Build, made: list[Placement], kept: Listings) -> Lines:
    unpacked = build.unpacked.placements.keys()
    made_anew = unpacked & {placement.entry.path for placement in made}
    removed = (unpacked - build.placements.keys()) | made_anew
    if not removed:
        return
    tops = listings_of(path for path in removed if parent(path) not in removed)
    present = {}
    for directory, names in tops.items():
        present[directory] = [*kept[directory], *names]
    unwanted = words(cover(tops, present))
    yield "# Left out or made anew below; rocmpack why PATH gives the reason."
    yield array("_unwanted", unwanted)
    yield r"""printf '%s\0' "${_unwanted[@]}" | xargs -0 rm -r"""


def _add(
    build: Build, written: list[Placement], copies: list[Placement], listings: Listings
) -> Lines:
    if written or copies:
        yield "# What AMD leaves to install scripts, to ldconfig or to the user."
    by_kind = defaultdict(list)
    for placement in written:
        by_kind[placement.entry.kind].append(placement)

    directories = _deepest(by_kind["dir"], copies)
    if directories:
        yield command("mkdir -p", numbered(directories))
    if copies:
        yield "cp -rT .licences usr/share/licenses"
        yield "rm -r .licences"
    links = [placement.entry for placement in by_kind["link"]]
    yield from _link(build, links, listings)
    for file in by_kind["file"]:
        yield from _write(build, file)


def _deepest(new: list[Placement], copies: list[Placement]) -> list[str]:
    """The directories to make, less those that come with the licence texts."""
    directories = {placement.entry.path for placement in new}
    if copies:
        directories -= with_ancestors({copy.entry.path for copy in copies})
        directories.add(parent(LICENCES))
    above = with_ancestors({parent(path) for path in directories})
    return sorted(directories - above)


def _link(build: Build, links: list[Entry], listings: Listings) -> Lines:
    """Links to everything in one directory become one command, and a series of them a loop."""
    groups = defaultdict(list)
    for link in links:
        directory = parent(link.path)
        real = posixpath.join(directory, parent(link.target))
        groups[directory, posixpath.normpath(real)].append(link)

    by_target = defaultdict(list)
    for (directory, real), group in groups.items():
        is_all = len(group) == len(listings[real])
        if is_all and _is_mirror(build, group, directory, real):
            yield f"ln -sr {operand(real)}/* {operand(directory)}/"
            continue
        for link in group:
            by_target[_target(link)].append(link.path)

    for target, paths in by_target.items():
        places = numbered(paths)
        if len(places) < len(paths):
            yield f"for _link in {' '.join(places)}; do"
            yield f'  ln -s {target} "$_link"'
            yield "done"
            continue
        for place in places:
            yield f"ln -s {target} {place}"


def _is_mirror(build: Build, links: list[Entry], directory: str, real: str) -> bool:
    """Whether `ln -sr real/*` would make each of these links, and is worth it."""
    if len(links) < _WORTH_A_GLOB:
        return False
    way_there = posixpath.relpath(real, directory or "/")
    for link in links:
        name = basename(link.path)
        if link.target != f"{way_there}/{name}" or name.startswith("."):
            return False
        original = build.placements.get(f"{real}/{name}")
        if not original or original.entry.kind != "file" or not original.archive:
            return False
    return True


def _target(link: Entry) -> str:
    if link.target.startswith("-"):
        return f"-- {word(link.target)}"
    before, lib, after = link.target.partition("../../lib/")
    if lib:  # rpmlint would take this for a mistaken %{_libdir}
        return word(f"{before}../../") + "'lib'" + word(f"/{after}")
    return word(link.target)


def _write(build: Build, file: Placement) -> Lines:
    path = operand(file.entry.path)
    mode = f"{file.entry.mode:o}"
    if file.local:
        source = source_names(build)[file.local]
        yield f'install -m{mode} "$srcdir/{source}" {path}'
        return
    text = file.content.decode()
    *lines, rest = text.split("\n")
    is_tame = all(_TAME_LINE.fullmatch(line) for line in lines)
    if rest or not is_tame:
        yield f"printf %s {word(text)} > {path}"
    else:
        yield f"cat > {path} <<-'EOF'"
        for line in lines:
            yield f"\t{line}" if line else ""
        yield "\tEOF"
    if mode != "644":
        yield f"chmod {mode} {path}"


def _edit(edits: list[Edit], listings: Listings) -> Lines:
    for edit in edits:
        paths = [operand(path) for path in edit.paths]
        match edit:
            case ReplaceText():
                with_globs = cover(listings_of(edit.paths), listings)
                start = f"_replace {word(edit.old)} {word(edit.new)}"
                yield command(start, words(with_globs))
            case SetInterpreter():
                yield "# These scripts start with an interpreter that is not there once installed."
                yield command(f"sed -i '1s|{_FIRST_WORD_OF_SCRIPT}|#!{edit.interpreter}|'", paths)
            case ClearStackFlag():
                for path in paths:
                    yield f"_clear_exec_stack {path} {edit.offset}"
            case Prune():
                kept = [f"--gfx {word(target)}" for target in edit.gfx]
                yield "# Cut the code for other GPUs out of these libraries."
                yield command(f'python3 "$srcdir/{PRUNER}" {" ".join(kept)}', paths)
