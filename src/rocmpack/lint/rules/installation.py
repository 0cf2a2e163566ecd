"""The rules of `doctor`. It gathers the facts from an installation, and these only judge them."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from rocmpack.lint.contents import paths
from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.messages import some
from rocmpack.system import rocm
from rocmpack.system.distros import system_libraries
from rocmpack.system.release import Release
from rocmpack.system.rocm import hip_major, hip_soname, rocm_library, rocm_major
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import basename, shown

_DISTROS = ("Arch", "Fedora", "Debian")
Needers = dict[str, list[str]]  # by what is needed


def _needers() -> Needers:
    return defaultdict(list)


class Mismatch(Struct, frozen=True):
    provider: str  # the library that lacks these versions; empty for symbols, which any may have
    names: tuple[str, ...]


@dataclass
class Examination:
    """It is filled in step by step."""

    prefix: str
    release: Release | None
    offered: list[str]  # the sonames of ROCm's libraries
    # What is missing.
    libraries: Needers = field(default_factory=_needers)
    spare_libraries: Needers = field(default_factory=_needers)  # nothing named gets to these
    unopened: Needers = field(default_factory=_needers)  # the system's, which ROCm opens
    data: Needers = field(default_factory=_needers)
    headers: Needers = field(default_factory=_needers)
    absent_prefixes: Needers = field(default_factory=_needers)
    symbols: dict[Mismatch, list[str]] = field(default_factory=lambda: defaultdict(list))
    # What is in the way.
    hidden: dict[str, list[str]] = field(default_factory=dict)  # a missing library's directories
    duplicates: dict[str, list[str]] = field(default_factory=dict)  # in the loader's order
    overridden: Needers = field(default_factory=_needers)  # sonames by who has another copy
    hollow: list[str] = field(default_factory=list)  # files that only have a library's name
    uncached: list[str] = field(default_factory=list)
    majors: dict[str, int] = field(default_factory=dict)  # of ROCm, by application
    rocm_path: str | None = None
    rocm_path_is_valid: bool = True
    is_distros: bool = False

    @property
    def hip_majors(self) -> set[int]:
        """The majors of HIP that this ROCm serves."""
        majors = set(filter(None, map(rocm_major, self.offered)))
        if self.release and not majors:
            return {hip_major(self.release.major)}
        return majors


@rule("missing-library", "error", "installation")
def missing_library(found: Examination) -> Problems:
    """An application or a ROCm library links or opens a library that the loader cannot find."""
    for name, needing in found.libraries.items():
        yield Problem(name, f"{name} is needed by {paths(needing)}", _how_to_get(name, found))


@rule("not-a-library", "error", "installation")
def not_a_library(found: Examination) -> Problems:
    """A file has the name of one of ROCm's libraries, and is no x86-64 binary.

    It may be empty, a pointer of Git LFS, or a library for another architecture.
    """
    for path in map(shown, found.hollow):
        yield Problem(path, f"{path} is no x86-64 library", "install it again")


@rule("broken-component", "warning", "installation")
def broken_component(found: Examination) -> Problems:
    """A part of ROCm lacks a library.

    Nothing that was named needs that part, or it is a known fault of AMD's build.
    """
    for name, needing in found.spare_libraries.items():
        if name not in found.libraries:
            yield Problem(name, f"{name} is needed by {paths(needing)}", _how_to_get(name, found))


@rule("unopened-library", "warning", "installation")
def unopened_library(found: Examination) -> Problems:
    """ROCm opens one of the system's libraries at run time, and that is not installed.

    Without libnuma, for one, memory is not placed near the GPU, or the runtime does not start.
    """
    for name, opening in found.unopened.items():
        if name not in found.libraries:
            message = f"{name} is opened at run time by {paths(opening)}, and does not resolve"
            yield Problem(name, message, _how_to_get(name, found))


def _how_to_get(name: str, found: Examination) -> str:
    if name in rocm.libraries().unmet_upstream:
        return "AMD built against a version that current distros lack; only that part is affected"
    if name in found.hidden:
        return f"it is in {paths(found.hidden[name])}; put that on LD_LIBRARY_PATH"
    if hint := _from_a_relative(name, found):
        return hint
    if library := rocm_library(name):
        return _install(library.rpm, found)
    return _from_the_distro(name)


def _from_a_relative(name: str, found: Examination) -> str:
    relatives = [soname for soname in found.offered if library_stem(soname) == library_stem(name)]
    if not relatives:
        return ""
    if name in relatives:
        return "its link is gone; run ldconfig"
    if name != f"{library_stem(name)}.so":
        return f"this ROCm has {relatives[-1]}; use a build that was made for it"
    if found.is_distros:
        return f"install the development package of {relatives[-1]}, which has the link"
    if library := rocm_library(name):
        return (
            f"link it to {relatives[-1]}; AMD has the link in {library.rpm} or {library.rpm}-devel"
        )
    return f"link it to {relatives[-1]}"


def _from_the_distro(name: str) -> str:
    system = system_libraries()
    if name in system:
        packages = {distro: system[name].on(distro.lower()) for distro in _DISTROS}
        offers = [f"{package} on {distro}" for distro, package in packages.items() if package]
        return f"install {', '.join(offers)}"
    if name.endswith(".so") and any(soname.startswith(name) for soname in system):
        return "install the distro's development package for it, which has that name as a link"
    return "install the package that has it"


def _install(rpms: str, found: Examination) -> str:
    if found.is_distros:
        return f"install the distro's package of {rpms}"
    return f"install {rpms}, or the package that repacks it"


@rule("missing-data", "error", "installation")
def missing_data(found: Examination) -> Problems:
    """Device bitcode, the linker or another file for compiling kernels at run time is missing."""
    for path, needing in found.data.items():
        message = f"{shown(path)} is needed by {paths(needing)}"
        yield Problem(path, message, _install(_rpms_with(path), found))


def _rpms_with(path: str) -> str:
    if path.startswith("amdgcn/"):
        return "rocm-device-libs"
    if path.startswith("llvm/"):
        return "rocm-llvm"
    return "hip-devel and hipcc"


@rule("missing-kernel-headers", "warning", "installation")
def missing_kernel_headers(found: Examination) -> Problems:
    """MIOpen is there, and rocRAND's headers are not.

    Some of the kernels that MIOpen compiles at run time include them. Dropout and recurrent
    networks then fail with an unknown error.
    """
    for path, needing in found.headers.items():
        message = f"rocRAND's headers in {path} are missing; kernels of {paths(needing)} use them"
        yield Problem(path, message, _install("rocrand-devel", found))


@rule("wrong-major", "error", "installation")
def wrong_major(found: Examination) -> Problems:
    """An application was built for another major of HIP. The ABI differs, so a link is no fix."""
    served = found.hip_majors
    for application, major in found.majors.items():
        if served and hip_major(major) not in served:
            here = max(served)
            if found.release and hip_major(found.release.major) == here:
                here = found.release.major
            built = f"{application} was built for ROCm {major} ({hip_soname(major)})"
            hint = f"install ROCm {major}, or a build of the application for ROCm {here}"
            yield Problem(application, f"{built}, and this is ROCm {here}", hint)


@rule("unmet-symbol", "error", "installation")
def unmet_symbol(found: Examination) -> Problems:
    """A binary needs a symbol or a symbol version that the libraries it gets do not have."""
    for mismatch, needing in found.symbols.items():
        if mismatch.provider:
            cause = f"which {shown(mismatch.provider)} lacks"
            remedy = f"get a newer {library_stem(basename(mismatch.provider))}"
        else:
            cause = "which no library that it loads defines"
            remedy = "take all libraries from one release"
        message = f"{some(mismatch.names)}, {cause}, is needed by {paths(needing)}"
        hint = f"{remedy}, or use a build for this system"
        if found.overridden:
            hint = f"take {some(found.overridden)} off LD_LIBRARY_PATH, or {remedy}"
        yield Problem(mismatch.names[0], message, hint)


@rule("duplicate-library", "error", "installation")
def duplicate_library(found: Examination) -> Problems:
    """The system has its own copy of a ROCm library.

    One shadows the other, and programs get parts of both.
    """
    for name, (taken, *others) in found.duplicates.items():
        message = f"{taken} shadows {some(others)}"
        yield Problem(name, message, "remove one of the two installations")


@rule("overridden-library", "warning", "installation")
def overridden_library(found: Examination) -> Problems:
    """LD_LIBRARY_PATH leads to other copies of ROCm's libraries.

    It comes before RUNPATH and the cache, so programs get parts of both installations.
    """
    for directory, names in found.overridden.items():
        message = f"LD_LIBRARY_PATH makes programs take {some(names)} from {directory}"
        yield Problem(directory, message, "take that directory off LD_LIBRARY_PATH")


@rule("stale-loader-cache", "error", "installation")
def stale_loader_cache(found: Examination) -> Problems:
    """/etc/ld.so.cache lacks libraries from the listed directories.

    The loader reads the cache, and not the list.
    """
    if found.uncached:
        message = f"/etc/ld.so.cache lacks {some(found.uncached)}"
        yield Problem("/etc/ld.so.cache", message, "run ldconfig")


@rule("bad-rocm-path", "error", "installation")
def bad_rocm_path(found: Examination) -> Problems:
    """ROCM_PATH is set, and there is no ROCm where it points."""
    if not found.rocm_path_is_valid:
        message = f"ROCM_PATH is {found.rocm_path}, where there is no ROCm"
        yield Problem("ROCM_PATH", message, f"set ROCM_PATH={found.prefix}")


@rule("rocm-path-unset", "warning", "installation")
def rocm_path_unset(found: Examination) -> Problems:
    """An application has a prefix built in that does not exist, and ROCM_PATH is not set."""
    if found.rocm_path is not None:
        return
    for prefix, looking in found.absent_prefixes.items():
        cause = f"{paths(looking)} looks under {prefix}, which does not exist"
        hint = f"set ROCM_PATH={found.prefix}"
        yield Problem("ROCM_PATH", f"ROCM_PATH is not set, and {cause}", hint)
