"""Symbolic links: making upstream's survive the move, and adding those that it omits."""

import posixpath
from itertools import filterfalse

from msgspec import structs

from rocmpack.lock.pins import Lock
from rocmpack.plan.classify import FOLLOWS_TARGET, RECIPE_LINK
from rocmpack.plan.draft import Draft
from rocmpack.plan.unpack import Unpacked, moved
from rocmpack.system.release import Release, version_order
from rocmpack.system.rocm import layout
from rocmpack.tree.entry import Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import PREFIX, basename, parent, within
from rocmpack.tree.tree import Tree, relative_target

DEVICE_LIBRARIES = f"{PREFIX}/amdgcn"
BITCODE = f"{DEVICE_LIBRARIES}/bitcode"
DANGLES = "dangles-upstream"
_FIRST_WITH_CORE = Release(7, 9)


def retarget_links(draft: Draft, unpacked: Unpacked, prefix: str) -> None:
    """Point each link at what it meant upstream, by a relative path through real directories."""
    links = {}
    for path, entry in unpacked.before_moves.items():
        if entry.kind == "link":
            archive = unpacked.placements[moved(path, unpacked.moves)].archive
            source = draft.lock.pins.source_of(archive)
            # An add-on's may lead into its own prefix, or into ROCm's.
            own = source.prefix if source.name and not source.is_bare_tree else prefix
            target = _relocated_target(entry, own)
            if own != prefix:
                target = moved(target, [(prefix, PREFIX)])
            links[path] = structs.replace(entry, target=target)
    before = Tree(unpacked.before_moves | links)
    for old_path, link in links.items():
        path = moved(old_path, unpacked.moves)
        destination = moved(before.destination(link), unpacked.moves)
        entry = draft.entries[path]
        if destination == f"{parent(path)}/{entry.target}":
            continue  # most lead to a neighbour
        target = relative_target(path, destination)
        if target != posixpath.normpath(entry.target):
            draft.change(structs.replace(entry, target=target))


def _relocated_target(link: Entry, prefix: str) -> str:
    """An absolute target. A relative one may climb out of AMD's prefix and back in by its name."""
    target = link.target
    if not target.startswith("/"):
        directory = parent(moved(link.path, [(PREFIX, prefix)]))
        steps = target.split("/")
        while steps and steps[0] in (".", ".."):
            if steps.pop(0) == "..":
                directory = parent(directory)
        target = f"{directory}/{'/'.join(steps)}"
    return moved(target, [(prefix, PREFIX)])


def drop_dangling_links(draft: Draft, upstream: Tree) -> bool:
    """The recipe's own links stay, for lint to judge. Returns whether any link went."""
    links = [link.path for link in draft.links() if draft.placements[link.path].rule != RECIPE_LINK]
    dangling = list(filterfalse(draft.tree.resolve, links))
    for path in dangling:
        is_upstreams_fault = draft.placements[path].archive and not upstream.resolve(path)
        draft.decide(path, "drop", DANGLES if is_upstreams_fault else FOLLOWS_TARGET)
    return bool(dangling)


def add_soname_links(draft: Draft) -> None:
    """ldconfig would make these, and then no package would own them."""
    libraries = [entry for entry in draft.binaries() if is_library(entry)]
    libraries.sort(key=lambda library: version_order(library.path), reverse=True)
    for library in libraries:
        soname = soname_of(library)
        if library_stem(soname):
            draft.add_link(f"{parent(library.path)}/{soname}", library.path, "soname-link")


def add_bare_links(draft: Draft) -> None:
    """Applications open `libfoo.so`. Where upstream has none, it leads to the highest major."""
    directories = draft.loader_directories
    exported = {path: end for path, end in draft.library_names() if parent(path) in directories}
    taken = set(map(basename, exported))
    for path in sorted(exported, key=_by_version, reverse=True):
        name = basename(path)
        stem = library_stem(name)
        bare_name = f"{stem}.so"
        if stem and name == soname_of(exported[path]) and bare_name not in taken:
            taken.add(bare_name)
            draft.add_link(f"{parent(path)}/{bare_name}", path, "bare-link")


def _by_version(path: str) -> tuple[list[int], str]:
    return version_order(basename(path)), path


def add_bitcode_directory(draft: Draft) -> None:
    """Keep `amdgcn/bitcode` real: no package manager can upgrade a directory to a link, or back."""
    usual = draft.tree.route(BITCODE)
    mirrored = {BITCODE: usual.end if usual.entry else _bitcode_elsewhere(draft)}
    if DEVICE_LIBRARIES in usual.links and (top := draft.tree.resolve(DEVICE_LIBRARIES)):
        mirrored[DEVICE_LIBRARIES] = top.path
    draft.drop((path for path in usual.links if path in mirrored), "real-directory")
    for directory, real in mirrored.items():
        if real == directory:
            continue
        for path in draft.under(real):
            link = moved(path, [(real, directory)])
            if draft.entries[path].kind != "dir" and link != BITCODE:
                draft.add_link(link, path, "bitcode-link")


def _bitcode_elsewhere(draft: Draft) -> str:
    named = [path for path in draft.children if path.endswith("/amdgcn/bitcode")]
    return min(draft.entries.keys() & named, default=BITCODE)


def add_compiler_links(draft: Draft) -> None:
    """What rocm-llvm's install script does."""
    for directory in ("lib/llvm/bin", "llvm/bin"):
        real = draft.tree.route(f"{PREFIX}/{directory}").end
        for name in layout().compiler_links:
            if draft.tree.resolve(f"{real}/{name}"):
                draft.add_link(f"{PREFIX}/bin/{name}", f"{real}/{name}", "compiler-link")


def amd_prefix(lock: Lock) -> str:
    """Where AMD installs a release. A tarball does not say, but its contents are the same."""
    source = lock.pins.main
    if source.prefix != PREFIX or not source.is_bare_tree:
        return source.prefix
    if lock.release >= _FIRST_WITH_CORE:
        return f"{PREFIX}/core-{lock.release.series}"
    return f"{PREFIX}-{lock.release}"


def add_prefix_links(draft: Draft, prefix: str) -> None:
    """AMD's own prefix is compiled into its programs and into applications."""
    names = {f"/opt/rocm-{draft.release}", prefix}
    if prefix != PREFIX and within(prefix, PREFIX):
        names |= {f"{PREFIX}/core", f"{PREFIX}/core-{draft.release.major}"}
    for name in sorted(names):
        if within(name, PREFIX) or not draft.recipe.prefix:
            draft.add_link(name, PREFIX, "prefix-link")
