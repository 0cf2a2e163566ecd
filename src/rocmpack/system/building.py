"""Where the compiler, CMake and pkg-config look for what a header or a package's file names."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from msgspec import structs

from rocmpack.system.release import upstream_prefix
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import UNSURE, Entry, Mentions
from rocmpack.tree.paths import PREFIX, basename, parent, within
from rocmpack.tree.tree import Tree

PC_PREFIX = re.compile(r'prefix *= *"?(/[\w./+-]*)"? *\r?\n', re.ASCII)

_PC_HOME = re.compile(r"(.*)/(?:lib|lib64|share)(?:/[^/]+-linux-gnu)?/pkgconfig/[^/]+")
_MOST_NAMES = 40
_CONFIG = re.compile(r"(.+?)(?:Config|-config)\.cmake|Find(.+)\.cmake")
# What `find_package` and pkg-config reach, given the prefix alone.
_SEARCHED = re.compile(r"/(?:include|(?:lib|lib64|share)/(?:[^/]+/)?(?:cmake|pkgconfig))/")
_SYSTEM_TOPS = ("usr", "etc", "lib", "lib64", "bin", "sbin", "dev", "proc", "sys", "opt/amdgpu")
_NOT_EVERYWHERE = ("/usr/lib/x86_64-linux-gnu/", "/lib/x86_64-linux-gnu/", "/usr/local/")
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
            module = name.removesuffix(".pc").lower()
            packages[f"pkgconfig({module})"] = path
        elif config := _CONFIG.fullmatch(name):
            package = config[1] or config[2]
            packages[f"cmake({package.lower()})"] = path
    return packages


def wanted_packages(entries: Iterable[Entry]) -> set[str]:
    """The packages that some of these files ask for, and none of them is."""
    paths = []
    asked: set[str] = set()
    for entry in entries:
        paths.append(entry.path)
        if entry.mentions:
            asked.update(name.removeprefix(UNSURE) for name in entry.mentions.finds)
            asked.update(_components_included(entry.mentions))
    present = packages_among(paths)
    return {name for name in asked if name.lower() not in present}


def _components_included(mentions: Mentions) -> Iterator[str]:
    """ROCm's headers lie in a directory that is named as their CMake package is."""
    for name in mentions.includes:
        top, slash, _ = name.partition("/")
        if slash and is_rocm_name(f"lib{top}.so"):
            yield f"cmake({top})"


def header_places(name: str, user: str, prefix: str) -> tuple[str, str]:
    return f"{parent(user)}/{name}", f"{prefix}/include/{name}"


def imported_place(name: str, user: str) -> str:
    return posixpath.join(parent(user), name)


def _is_systems(path: str) -> bool:
    return any(within(path, f"/{top}") for top in _SYSTEM_TOPS)


def foreign_paths(file: Entry, tree: Tree) -> list[str]:
    """The absolute paths in a file that mean something only on the machine that built it."""
    foreign = set()
    for path in _absolute_paths(file):
        root = upstream_prefix(path + "/") or path
        is_known = _is_systems(path) or within(path, PREFIX)
        if not is_known and not tree.resolve(root):
            foreign.add(path)
    return sorted(foreign)


def one_distros_paths(file: Entry) -> list[str]:
    """The system's files that it cannot do without, and that Arch and Fedora have elsewhere."""
    imports = file.mentions.imports if file.mentions else ()
    return [name for name in imports if name.startswith(_NOT_EVERYWHERE)]


def corrections(file: Entry, tree: Tree) -> dict[str, str]:
    """Each text in a file that surely stands for the prefix, with what to write for it."""
    roots = {}
    # A bundled project's paths may be meant for its own directory, and not for the prefix.
    for path in foreign_paths(file, tree) if is_searched(file.path, PREFIX) else ():
        is_own = _is_own_include_directory(path, file, tree)
        roots[parent(path) if is_own else _root_of(path, tree)] = PREFIX
    lines = {}
    home = _PC_HOME.fullmatch(file.path)
    for stated in filter(None, map(PC_PREFIX.fullmatch, _written(file))):
        path = stated[1]
        if not home or within(path, PREFIX) or tree.route(path).end == home[1]:
            continue
        lines[stated[0]] = f"prefix={home[1]}\n"
        if not _is_systems(path) and path.count("/") > 1:  # or it may be right elsewhere
            roots[path] = home[1]
    return lines | {root: new for root, new in roots.items() if _stands_alone(root, file)}


def _is_own_include_directory(path: str, file: Entry, tree: Tree) -> bool:
    """An export's only one must have its package's headers, and the prefix's does have them."""
    imports = file.mentions.imports if file.mentions else ()
    directories = [name for name in imports if basename(name) == "include"]
    package = basename(parent(file.path))
    has_headers = tree.resolve(f"{PREFIX}/include/{package}") is not None
    return directories == [path] and has_headers and path.count("/") > 2


def _stands_alone(root: str, file: Entry) -> bool:
    """Whether it is the start of every path that has its text, up to the end of a name."""
    holders = [path for path in _absolute_paths(file) if root in path]
    return bool(root) and all(within(path, root) and path.count(root) == 1 for path in holders)


def lookalikes_in(file: Entry) -> set[str]:
    """The directories such as /opt/rocm-extras, which only start as the prefix does."""
    tops = set()
    for path in _absolute_paths(file):
        if path.startswith(PREFIX) and not within(path, PREFIX) and not upstream_prefix(path + "/"):
            tops.add("/".join(path.split("/")[:3]))
    return tops


def usual_prefixes_in(file: Entry) -> set[str]:
    """The ways in which a file spells /opt/rocm and AMD's versioned names for it."""
    roots = set()
    for path in _absolute_paths(file):
        roots.add(upstream_prefix(path + "/"))
        if within(path, PREFIX):
            roots.add(PREFIX)
    return roots - {""}


def with_path_replaced(file: Entry, old: str, new: str) -> Entry:
    """A file's facts once a path in its text is another."""
    mentions = file.mentions or Mentions()
    paths = [path.replace(old, new) for path in mentions.paths]
    old_root = _path_in(old).rstrip("/")
    new_root = _path_in(new)
    imports = []
    for name in mentions.imports:
        is_inside = old_root and within(name.removeprefix(UNSURE), old_root)
        imports.append(name.replace(old_root, new_root, 1) if is_inside else name)
    changed = structs.replace(mentions, paths=tuple(paths), imports=tuple(imports))
    return structs.replace(file, mentions=changed)


def _written(file: Entry) -> tuple[str, ...]:
    return file.mentions.paths if file.mentions else ()


def _absolute_paths(file: Entry) -> list[str]:
    return list(map(_path_in, _written(file)))


def _path_in(text: str) -> str:
    stated = PC_PREFIX.fullmatch(text)
    return stated[1] if stated else text


def _root_of(path: str, tree: Tree) -> str:
    """The start of a foreign path, if the rest lies under the prefix and that is no accident."""
    names = path.split("/")
    if len(names) > _MOST_NAMES:
        return ""
    for length in range(3, len(names) + 1):
        root = "/".join(names[:length])
        rest = names[length:]
        is_telling = len(rest) > 1 or _STAGING.fullmatch(root)
        place = posixpath.normpath(PREFIX + path.removeprefix(root))
        if is_telling and tree.resolve(place):
            return root
    return ""
