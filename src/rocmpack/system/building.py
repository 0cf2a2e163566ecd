"""Where the compiler, CMake and pkg-config look for what a header or a package's file names."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from rocmpack.system.release import upstream_prefix
from rocmpack.tree.entry import UNSURE, Entry, Mentions
from rocmpack.tree.paths import PREFIX, basename, parent, within
from rocmpack.tree.tree import Tree

_CONFIG = re.compile(r"(.+?)(?:Config|-config)\.cmake|Find(.+)\.cmake")
# What `find_package` and pkg-config reach, given the prefix alone.
_SEARCHED = re.compile(r"/(?:include|(?:lib|lib64|share)/(?:[^/]+/)?(?:cmake|pkgconfig))/")
_SYSTEM_TOPS = ("usr", "etc", "lib", "lib64", "bin", "sbin", "dev", "proc", "sys", "opt/amdgpu")
# Where AMD's builds install a component before it is packaged.
_STAGING = re.compile(r".*/(?:stage|dist|dist/rocm|install|opt/rocm[^/]*)")


def is_searched(path: str, prefix: str) -> bool:
    """Whether users' builds come upon a file. Bundled projects keep theirs further down."""
    return within(path, prefix) and _SEARCHED.match(path, len(prefix)) is not None


def packages_among(paths: Iterable[str]) -> dict[str, str]:
    """The file by which each package is found, under a name like `cmake(hip)`, in lower case."""
    files = [path for path in paths if path.endswith((".cmake", ".pc"))]
    packages = {}
    for path in sorted(files, key=len, reverse=True):  # a bundled project's copy gives way
        name = basename(path)
        if name.endswith(".pc"):
            packages[f"pkgconfig({name.removesuffix('.pc')})".lower()] = path
        elif config := _CONFIG.fullmatch(name):
            packages[f"cmake({config[1] or config[2]})".lower()] = path
    return packages


def wanted_packages(entries: Iterable[Entry]) -> set[str]:
    """The packages that some of these files ask for, and none of them is."""
    paths = []
    asked: set[str] = set()
    for entry in entries:
        paths.append(entry.path)
        if entry.mentions:
            asked.update(name.removeprefix(UNSURE) for name in entry.mentions.finds)
    present = packages_among(paths)
    return {name for name in asked if name.lower() not in present}


def header_places(name: str, user: str, prefix: str) -> tuple[str, str]:
    return f"{parent(user)}/{name}", f"{prefix}/include/{name}"


def imported_place(name: str, user: str) -> str:
    return posixpath.join(parent(user), name)


def is_systems(path: str) -> bool:
    return any(within(path, f"/{top}") for top in _SYSTEM_TOPS)


def foreign_paths(file: Entry, tree: Tree) -> list[str]:
    """The absolute paths in a file that mean something only on the machine that built it."""
    written = file.mentions.paths if file.mentions else ()
    paths = {path.removeprefix("prefix=") for path in written}
    foreign = [path for path in paths if not is_systems(path) and not within(path, PREFIX)]
    return sorted(path for path in foreign if not tree.resolve(upstream_prefix(path + "/") or path))


def corrections(file: Entry, tree: Tree) -> Iterator[tuple[str, str]]:
    """Each text in a file that surely stands for the prefix, with what to write for it."""
    written = file.mentions.paths if file.mentions else ()
    roots = {_root_of(path, tree.resolve) for path in foreign_paths(file, tree)}
    home = parent(parent(parent(file.path)))  # of lib/pkgconfig/NAME.pc
    for line in written:
        stated = line.removeprefix("prefix=")
        if stated == line or within(stated, PREFIX) or tree.route(stated).end == home:
            continue
        if is_systems(stated) or stated.count("/") < 2:  # it may be right elsewhere in the file
            yield line, f"prefix={home}"
        else:
            yield stated, home
            roots.discard(stated)
    for root in roots - {""}:
        yield root, PREFIX


def usual_prefixes_in(file: Entry) -> set[str]:
    """The ways in which a file spells /opt/rocm and AMD's versioned names for it."""
    written = file.mentions.paths if file.mentions else ()
    paths = [path.removeprefix("prefix=") for path in written]
    roots = {upstream_prefix(path + "/") for path in paths} - {""}
    return roots | {PREFIX for path in paths if within(path, PREFIX)}


def with_path_replaced(file: Entry, old: str, new: str) -> Entry:
    """A file's facts once a path in its text is another."""
    mentions = file.mentions or Mentions()
    paths = [path.replace(old, new) for path in mentions.paths]
    old, new = old.removeprefix("prefix="), new.removeprefix("prefix=")
    imports = [name.replace(old.rstrip("/") + "/", new + "/", 1) for name in mentions.imports]
    changed = structs.replace(mentions, paths=tuple(paths), imports=tuple(imports))
    return structs.replace(file, mentions=changed)


def _root_of(path: str, exists: Callable[[str], object]) -> str:
    """The start of a foreign path, if the rest lies under the prefix and that is no accident."""
    parts = path.split("/")
    for length in range(3, len(parts) + 1):
        root = "/".join(parts[:length])
        rest = parts[length:]
        is_telling = len(rest) > 1 or _STAGING.fullmatch(root)
        if is_telling and exists(posixpath.normpath("/".join([PREFIX, *rest]))):
            return root
    return ""
