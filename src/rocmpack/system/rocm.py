"""What is known of ROCm: its layout and its libraries. The facts are in `data/`."""

import re
from functools import cache

from msgspec import Struct

from rocmpack.data import load
from rocmpack.system.release import under_usual_prefix
from rocmpack.tree.entry import Role, library_stem
from rocmpack.tree.paths import PREFIX, within
from rocmpack.tree.patterns import Patterns, matches_any

VENDORS = "/etc/OpenCL/vendors"
AMD_GPU_IDS = "/opt/amdgpu/share/libdrm/amdgpu.ids"


class DefaultRule(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    role: Role
    paths: tuple[str, ...]
    whole: bool = False  # it takes libraries and links too, which otherwise have their own rules


class KeyLocation(Struct, frozen=True, forbid_unknown_fields=True):
    under: str
    url: str
    fingerprint: str = ""


class Layout(Struct, frozen=True, forbid_unknown_fields=True):
    moving_urls: tuple[str, ...]
    public_directories: tuple[str, ...]
    private_directories: tuple[str, ...]
    compiler_links: tuple[str, ...]
    python_modules: tuple[str, ...]
    python_sites: tuple[str, ...]
    keys: tuple[KeyLocation, ...]
    rules: tuple[DefaultRule, ...]


class KnownLibrary(Struct, frozen=True, forbid_unknown_fields=True):
    rpm: str
    kernels: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    majors: dict[str, int] = {}


class Tool(Struct, frozen=True, forbid_unknown_fields=True):
    paths: tuple[str, ...]
    needs: tuple[str, ...]
    runs: tuple[str, ...]


class Libraries(Struct, frozen=True, forbid_unknown_fields=True):
    name_pattern: str
    other_names: tuple[str, ...]
    never_shipped: tuple[str, ...]
    unmet_upstream: tuple[str, ...]
    hip_majors: dict[str, int]
    other_headers: tuple[str, ...]
    tools: tuple[Tool, ...]
    build_names: dict[str, tuple[str, ...]]
    libraries: dict[str, KnownLibrary]


@cache
def layout() -> Layout:
    return load("layout", Layout)


@cache
def libraries() -> Libraries:
    return load("libraries", Libraries)


def is_rocm_name(name: str) -> bool:
    stem = library_stem(name)
    if matches_any(stem, libraries().never_shipped):
        return False
    return re.match(libraries().name_pattern, stem) is not None


def is_rocms_own(name: str) -> bool:
    """Whether a library is known to be ROCm's, and so cannot be a copy of the distro's."""
    return is_rocm_name(name) or matches_any(library_stem(name), libraries().other_names)


def rocm_library(name: str) -> KnownLibrary | None:
    return libraries().libraries.get(library_stem(name))


def build_names(stem: str) -> set[str]:
    """What a library's CMake package, .pc file and headers may be called, in lower case."""
    name = stem.lower()
    others = libraries().build_names.get(stem, ())
    return {name, name.removeprefix("lib"), *others}


def tool_at(path: str, prefix: str) -> Tool | None:
    """What is known of a program that runs others."""
    if "/bin/" not in path or not within(path, prefix):
        return None
    usual = PREFIX + path.removeprefix(prefix)
    for tool in libraries().tools:
        if usual in _patterns_of(tool):
            return tool
    return None


@cache
def _patterns_of(tool: Tool) -> Patterns:
    return Patterns(tool.paths)


def rocm_major(soname: str) -> int | None:
    """The major release of ROCm that a soname belongs to, if it belongs to only one."""
    library = rocm_library(soname)
    return library.majors.get(soname.partition(".so.")[2]) if library else None


@cache
def is_public_directory(directory: str) -> bool:
    """Whether ROCm keeps libraries for applications here, and not plug-ins or the compiler's."""
    usual = under_usual_prefix(directory)
    globs = (f"{PREFIX}/{glob}" for glob in layout().public_directories)
    as_deep = [glob for glob in globs if glob.count("/") == usual.count("/")]
    return matches_any(usual, as_deep) and not is_private_directory(usual)


@cache
def is_private_directory(directory: str) -> bool:
    return under_usual_prefix(directory) in Patterns(layout().private_directories)


def default_rule(path: str) -> DefaultRule | None:
    patterns, rules = default_rules()
    index = patterns.first(under_usual_prefix(path))
    return None if index is None else rules[index]


@cache
def default_rules() -> tuple[Patterns, list[DefaultRule]]:
    pairs = [(path, rule) for rule in layout().rules for path in rule.paths]
    return Patterns(path for path, _ in pairs), [rule for _, rule in pairs]


def is_moving_url(url: str) -> bool:
    return any(part in url + "/" for part in layout().moving_urls)


def hip_major(rocm_major: int) -> int:
    """Releases with the same one can stand in for each other."""
    return libraries().hip_majors.get(str(rocm_major), rocm_major)


def hip_soname(rocm_major: int) -> str:
    return f"libamdhip64.so.{hip_major(rocm_major)}"
