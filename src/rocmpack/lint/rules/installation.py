"""The rules of `doctor`: what an installation lacks, and what is in its way."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from rocmpack.gpu.devices import Devices
from rocmpack.gpu.files import kernel_files
from rocmpack.gpu.kernels import Kernels
from rocmpack.gpu.support import Workload
from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.lint.rules.loading import hiding_places
from rocmpack.messages import some
from rocmpack.system import ldconfig, rocm
from rocmpack.system.distros import system_libraries
from rocmpack.system.release import Release, version_order
from rocmpack.system.rocm import hip_major, hip_soname, rocm_library, rocm_major
from rocmpack.tree.entry import is_library, library_stem, soname_of
from rocmpack.tree.paths import basename, parent, shown

_DISTROS = ("Arch", "Fedora", "Debian")
_RPMS_BY_DIRECTORY = {"amdgcn": "rocm-device-libs", "llvm": "rocm-llvm"}
Needers = dict[str, list[str]]  # by what is needed
Lack = tuple[str, tuple[str, ...]]  # a library and versions, or "" and symbols that none defines


class Copies(Struct, frozen=True):
    """The files of one library in one process."""

    paths: tuple[str, ...]
    needer: str
    is_sure: bool  # or else it takes importing several modules


class Shortfall(Struct, frozen=True):
    """A kpack archive for an xnack mode has only some of a library's code objects."""

    target: str
    library: str
    held: int
    in_plain: int


class Compiling(Struct):
    """What hipcc would do. `parts` is empty where there is none."""

    parts: dict[str, str] = {}  # where the compiler, headers, bitcode and runtime come from
    foreign: list[str] = []  # the parts that are not this ROCm's
    lacking: list[str] = []
    tools: list[str] = []
    variables: dict[str, str] = {}
    system_headers: list[str] = []  # of another HIP
    other_hipcc: str = ""  # that comes first on PATH
    platform: str = ""  # HIP_PLATFORM, if it is not AMD's
    is_known: bool = False  # it is a hipcc whose needs are known


@dataclass
class Examination:
    """An installation, and the notes that are taken while it is loaded on paper."""

    contents: Contents
    prefix: str
    release: Release | None
    layout: str
    rocm_path: str
    bad_variables: list[tuple[str, str, str]]  # the name, the value, and what is not there
    cache: bytes | None  # the loader's; None where the tree is no whole system and has none

    def __post_init__(self) -> None:
        self.libraries: Needers = defaultdict(list)
        self.spare_libraries: Needers = defaultdict(list)  # nothing that was named gets to these
        self.unopened: Needers = defaultdict(list)  # the system's, which ROCm opens
        self.data: Needers = defaultdict(list)
        self.headers: Needers = defaultdict(list)
        self.absent_prefixes: Needers = defaultdict(list)
        self.symbols: dict[Lack, list[str]] = defaultdict(list)
        self.majors: dict[str, int] = {}  # of ROCm, by application
        self.hollow: list[str] = []  # files that only have a library's name
        self.hidden: dict[str, str] = {}  # the directory of each library of an application's
        self.copies: dict[str, Copies] = {}
        self.bindings: dict[str, Lack] = {}  # by the Python module that binds what is lacking
        self.wheel_versions: dict[str, list[str]] = {}
        self.wheel_copies: dict[str, list[str]] = {}
        self.left_behind: list[tuple[str, str]] = []  # a package, and its newer or older sibling
        self.compiling = Compiling()
        self.devices = Devices()
        self.workload = Workload((), ())
        self.unindexed: Needers = defaultdict(list)  # the absent files, by index; none if damaged
        self.unread_indexes: list[str] = []
        self.short_archives: dict[str, Shortfall] = {}

    @cached_property
    def offered(self) -> list[str]:
        """The sonames of ROCm's libraries."""
        libraries = [entry for entry, _ in self.contents.binaries if is_library(entry)]
        return sorted(set(map(soname_of, libraries)), key=version_order)

    @property
    def hip_majors(self) -> set[int]:
        """The majors of HIP that this ROCm serves."""
        majors = set(filter(None, map(rocm_major, self.offered)))
        if self.release and not majors:
            return {hip_major(self.release.major)}
        return majors

    @property
    def needed_kernels(self) -> list[Kernels]:
        """Those that a GPU does not work without."""
        spare = () if self.workload.has_applications else kernel_files().specialised
        needed = [kernels for kernels in self.workload.kernels if kernels.store != "database"]
        return [kernels for kernels in needed if kernels.library not in spare]

    @cached_property
    def overridden(self) -> Needers:
        """The sonames that LD_LIBRARY_PATH has other copies of, by the directory of those."""
        overridden = defaultdict(list)
        for names in self.contents.public.values():
            for name in sorted(names):
                copies = _copies(self.contents, name, self.contents.library_path)
                if copies and copies[0] not in self.contents.tree.entries:
                    overridden[parent(copies[0])].append(name)
        return overridden


def _copies(contents: Contents, name: str, directories: Iterable[str]) -> list[str]:
    """The different libraries that these directories have under a name."""
    files = (contents.tree.resolve(f"{directory}/{name}") for directory in directories)
    return list(dict.fromkeys(file.path for file in files if file and file.elf))


@rule("missing-library", "error", "installation")
def missing_library(found: Examination) -> Problems:
    """An application or a ROCm library links or opens a library that the loader cannot find."""
    for name, needing in found.libraries.items():
        yield _missed(name, needing, _how_to_get(name, found))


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
            yield _missed(name, needing, _how_to_get(name, found))


@rule("unopened-library", "warning", "installation")
def unopened_library(found: Examination) -> Problems:
    """ROCm opens one of the system's libraries at run time, and that is not installed.

    Without libnuma, for one, memory is not placed near the GPU, or the runtime does not start.
    """
    for name, opening in found.unopened.items():
        if name not in found.libraries:
            message = f"{name} is opened at run time by {paths(opening)}, and does not resolve"
            yield Problem(name, message, _how_to_get(name, found))


def _missed(name: str, needing: list[str], hint: str) -> Problem:
    return Problem(name, f"{shown(name)} is needed by {paths(needing)}", hint)


def _how_to_get(name: str, found: Examination) -> str:
    if name in rocm.libraries().unmet_upstream:
        return "AMD built against a version that current distros lack; only that part is affected"
    if hidden := found.hidden.get(name) or paths(hiding_places(found.contents, name)):
        return f"it is in {hidden}; put that on LD_LIBRARY_PATH"
    relatives = [soname for soname in found.offered if library_stem(soname) == library_stem(name)]
    if relatives:
        return _from_a_relative(name, relatives, found)
    if library := rocm_library(name):
        return _install(library.rpm, found)
    return _from_the_distro(name)


def _from_a_relative(name: str, relatives: list[str], found: Examination) -> str:
    newest = relatives[-1]
    if name in relatives:
        return "its link is gone; run ldconfig"
    if name != f"{library_stem(name)}.so":
        return f"this ROCm has {newest}; use a build that was made for it"
    if found.layout == "distro":
        return f"install the development package of {newest}, which has the link"
    if library := rocm_library(name):
        return f"link it to {newest}; AMD has the link in {library.rpm} or {library.rpm}-devel"
    return f"link it to {newest}"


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
    if found.layout == "distro":
        return f"install the distro's package of {rpms}"
    if found.layout == "wheels":
        return f"install the wheel that has {rpms}, such as rocm[libraries] or rocm[devel]"
    return f"install {rpms}, or the package that repacks it"


@rule("missing-data", "error", "installation")
def missing_data(found: Examination) -> Problems:
    """Device bitcode, the linker or another file for compiling kernels at run time is missing."""
    for path, needing in found.data.items():
        rpms = _RPMS_BY_DIRECTORY.get(path.partition("/")[0], "hip-devel and hipcc")
        yield _missed(path, needing, _install(rpms, found))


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
    for (provider, names), needing in found.symbols.items():
        if provider:
            cause = f"which {shown(provider)} lacks"
            remedy = f"get a newer {library_stem(basename(provider))}"
        else:
            cause = "which no library that it loads defines"
            remedy = "take all libraries from one release"
        message = f"{some(names)}, {cause}, is needed by {paths(needing)}"
        hint = f"{remedy}, or use a build for this system"
        if found.overridden:
            hint = f"take {some(found.overridden)} off LD_LIBRARY_PATH, or {remedy}"
        yield Problem(names[0], message, hint)


@rule("duplicate-library", "error", "installation")
def duplicate_library(found: Examination) -> Problems:
    """The system has its own copy of a ROCm library, or two of AMD's wheels each have one.

    One shadows the other, and programs get parts of both. Hard links are one file, and no fault.
    """
    contents = found.contents
    for name, copies in found.wheel_copies.items():
        hint = "install the wheels again, and run rocm-sdk init; a copy of a venv must keep links"
        yield Problem(name, f"{name} is several files: {', '.join(copies)}", hint)
    chosen = {contents.tree.route(directory).end for directory in contents.library_path}
    for directory, names in contents.public.items():
        for name in names if directory not in chosen else ():
            copies = _copies(contents, name, [*contents.exported, directory])
            if any(path not in contents.tree.entries for path in copies):
                taken, *others = (f"{parent(path)}/{name}" for path in copies)
                message = f"{taken} shadows {some(others)}"
                yield Problem(name, message, "remove one of the two installations")


@rule("loaded-twice", "error", "installation")
def loaded_twice(found: Examination) -> Problems:
    """One process of an application gets two files of the same library.

    Each has a state of its own, so one HIP does not know the other's memory and kernels, and a
    second comgr aborts. It is a warning for a library of the system's, or if it takes two imports.
    """
    hint = "have all its parts use one ROCm, and link each library by the same name"
    for name, copies in found.copies.items():
        when = "" if copies.is_sure else ", if all its modules are imported"
        message = f"{copies.needer} loads {name} twice{when}"
        yield Problem(name, "\n".join([message, *copies.paths]), hint)


@rule("mismatched-module", "error", "installation")
def mismatched_module(found: Examination) -> Problems:
    """A Python module, such as amdsmi, binds a function that the library it opens does not have.

    It is of another release, and importing it fails with an undefined symbol.
    """
    for module, (library, names) in found.bindings.items():
        message = f"{shown(module)} binds {some(names)}, which {shown(library)} lacks"
        hint = f"install the module of that library's release; amdsmi's is in {found.prefix}/share"
        yield Problem(shown(module), message, hint)


@rule("mixed-wheels", "error", "installation")
def mixed_wheels(found: Examination) -> Problems:
    """A Python environment has AMD's wheels of several releases, or a package built for another."""
    if len(found.wheel_versions) > 1:
        lines = [f"{version}: {some(names)}" for version, names in found.wheel_versions.items()]
        message = "\n".join(["the wheels are of different releases of ROCm", *sorted(lines)])
        yield Problem("wheels", message, "install them all again in one command, from one index")


@rule("half-upgraded", "error", "installation")
def half_upgraded(found: Examination) -> Problems:
    """Arch packages that were built separately from one release are now of different releases.

    They require each other with `>=`, so that an AUR helper can upgrade them one after another.
    """
    for package, sibling in found.left_behind:
        message = f"{package} is installed beside {sibling}, and they must be of one release"
        yield Problem(package.split()[0], message, "finish the upgrade: build and install the rest")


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
    if found.cache is None:
        return
    contents = found.contents
    uncached_places = (*contents.loader.system, *contents.library_path)
    searched = {contents.tree.route(directory).end for directory in uncached_places}
    spellings = defaultdict(list)
    for listed in contents.loader_entries:
        spellings[contents.tree.route(listed).end].append(listed)
    lacking = []
    for directory in sorted(contents.public.keys() & spellings.keys() - searched):
        for name in sorted(filter(ldconfig.is_cacheable, contents.public[directory])):
            keys = (os.fsencode(f"{listed}/{name}\0") for listed in spellings[directory])
            if not any(key in found.cache for key in keys):
                lacking.append(name)
    if lacking:
        message = f"{ldconfig.CACHE_FILE} lacks {some(lacking)}"
        yield Problem(ldconfig.CACHE_FILE, message, "run ldconfig")


@rule("bad-rocm-path", "error", "installation")
def bad_rocm_path(found: Examination) -> Problems:
    """ROCM_PATH, HIP_PATH, HIP_CLANG_PATH or one of their kin is set, and leads to nothing."""
    for name, value, thing in found.bad_variables:
        hint = f"set {name}={found.prefix}" if thing == "ROCm" else f"unset {name}"
        yield Problem(name, f"{name} is {value}, where there is no {thing}", hint)


@rule("rocm-path-unset", "warning", "installation")
def rocm_path_unset(found: Examination) -> Problems:
    """An application has a prefix built in that does not exist, and ROCM_PATH is not set."""
    if found.rocm_path:
        return
    for prefix, looking in found.absent_prefixes.items():
        cause = f"{paths(looking)} looks under {prefix}, which does not exist"
        hint = f"set ROCM_PATH={found.prefix}"
        yield Problem("ROCM_PATH", f"ROCM_PATH is not set, and {cause}", hint)
