"""The steps of an examination."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.doctor.applications import binaries_in_use, load_application, own_kernels
from rocmpack.doctor.content import judged
from rocmpack.doctor.installation import Installation, installation_at, read_installation
from rocmpack.doctor.linking import Linker
from rocmpack.gpu.kernels import Kernels, kernels_in
from rocmpack.gpu.support import Workload
from rocmpack.lint.contents import Contents
from rocmpack.lint.rule import Finding, in_order
from rocmpack.lint.rules.installation import Examination
from rocmpack.needs.application import Application
from rocmpack.recipe.schema import LoaderChoice, Recipe
from rocmpack.system import ldconfig
from rocmpack.system.release import parse_release
from rocmpack.system.rocm import installations, rocm_library
from rocmpack.tree.entry import Entry, library_stem, soname_of
from rocmpack.tree.paths import basename, parent

_MAX_CACHE_BYTES = 64 << 20
_BITCODE = "amdgcn/bitcode"
_CORE_BITCODE = ("opencl.bc", "ocml.bc", "ockl.bc")
_ROCRAND_HEADERS = "include/rocrand"


class Diagnosis(Struct, frozen=True):
    findings: list[Finding]
    installation: Installation
    applications: Sequence[Application]
    contents: Contents
    linker: Linker
    gpus: Sequence[str]
    gpu_source: str


def diagnose(
    root: Path,
    applications: Sequence[Application],
    gfx: Sequence[str],
    environment: Mapping[str, str],
) -> Diagnosis:
    installation = read_installation(root, environment, _bundles(applications))
    machine = installation.tree
    gpus, gpu_source = machine.gpus(gfx)
    if environment.get("HSA_XNACK") == "1":
        gpus = [gpu if ":xnack" in gpu else f"{gpu}:xnack+" for gpu in gpus]
    found = _first_facts(installation)
    linker = Linker(machine, found)

    kernels: list[Kernels] = []
    for application in applications:
        in_use = binaries_in_use(application, linker, gpus)
        load_application(application, in_use, linker)
        kernels += own_kernels(application, in_use)
    for binary in _entry_points(installation, found.contents, applications):
        linker.start(binary)
    linker.survey(installation.is_part)

    reached = [binary for path, binary in linker.reached.items() if path in machine.entries]
    kernels += kernels_in(machine, reached)
    _note_missing_data(installation, applications, found)
    _note_missing_headers(installation, reached, found)
    if not applications:
        _note_unloadable(installation, found)

    workload = Workload(tuple(gpus), kernels, has_applications=bool(applications))
    contents = structs.replace(found.contents, workload=workload)
    findings = in_order(judged(contents, installation, linker))
    return Diagnosis(findings, installation, applications, contents, linker, gpus, gpu_source)


def _bundles(applications: Sequence[Application]) -> list[Path]:
    """The directories in which the application, if it is the only one, has its own HIP."""
    if len(applications) != 1 or applications[0].directory is None:
        return []
    files = (applications[0].directory / binary.path for binary in applications[0].binaries)
    return [file.parent for file in files if library_stem(file.name) == "libamdhip64"]


def _first_facts(installation: Installation) -> Examination:
    machine = installation.tree
    exported, library_path = installation.library_directories, machine.library_path
    if installation.layout == "bundle":  # its libraries are no other program's to find
        exported, library_path = (), exported + library_path
    recipe = Recipe(name="", source=(), loader=LoaderChoice(export=exported))
    cache = b"" if machine.has_libc() else None
    if (file := machine.resolve(ldconfig.CACHE_FILE)) and file.kind == "file":
        cache = machine.bytes_of(file, _MAX_CACHE_BYTES)
    stated = machine.rocm_path
    return Examination(
        contents=Contents(machine, recipe=recipe, library_path=library_path),
        prefix=installation.prefix,
        release=installation.release,
        is_distros=installation.layout == "distro",
        rocm_path=stated,
        rocm_path_is_valid=stated is None or installation_at(machine, stated) is not None,
        cache=cache,
    )


def _entry_points(
    installation: Installation, contents: Contents, applications: Sequence[Application]
) -> Iterator[Entry]:
    """What must load, apart from the applications themselves."""
    for application in applications:
        tools = map(installation.locate, application.named("data"))
        yield from (tool for tool in tools if tool and tool.elf)
    is_their_own = installation.prefix in map(installation.tree.inside, _bundles(applications))
    if is_their_own or not applications:
        for binary, _ in contents.binaries:
            if basename(binary.path) == "lld" or _is_offered(binary, installation, contents):
                yield binary


def _is_offered(binary: Entry, installation: Installation, contents: Contents) -> bool:
    if installation.layout == "bundle":
        return installation.is_part(binary)
    places = (f"{directory}/{soname_of(binary)}" for directory in contents.public)
    return parent(binary.path) in contents.public or binary in map(contents.tree.resolve, places)


def _note_missing_data(
    installation: Installation, applications: Sequence[Application], found: Examination
) -> None:
    wanted = {application.name: application.named("data") for application in applications}
    if any(name.startswith("oclc_") for name in installation.names_in(_BITCODE)):
        wanted["the kernel compiler"] = [f"{_BITCODE}/{name}" for name in _CORE_BITCODE]
    for needer, paths in wanted.items():
        for path in filterfalse(installation.locate, paths):
            found.data[path].append(needer)
    for application in applications:
        for prefix in filterfalse(installation.tree.resolve, application.prefixes):
            found.absent_prefixes[prefix].append(application.name)


def _note_missing_headers(
    installation: Installation, reached: Sequence[Entry], found: Examination
) -> None:
    """MIOpen's own kernels include them in later releases. Before, those for hiprtc may."""
    since = parse_release(installations().rocrand_headers_since)
    if found.release:
        are_used = found.release >= since or "libhiprtc" in map(library_stem, found.offered)
    else:
        are_used = max(found.hip_majors, default=0) >= since.major
    if are_used and not installation.names_in(_ROCRAND_HEADERS):
        for library in reached:
            if library_stem(soname_of(library)) == "libMIOpen":
                found.headers[_ROCRAND_HEADERS].append(library.path)


def _note_unloadable(installation: Installation, found: Examination) -> None:
    """A library that is there is meant to load, even if nothing else in ROCm links it."""
    machine = installation.tree
    for directory in installation.library_directories:
        for name in filter(rocm_library, machine.names_in(directory)):
            file = machine.resolve(f"{directory}/{name}")
            if file is None or file.kind != "file":
                continue
            if file.elf is None:
                found.hollow.append(file.path)
            elif file.elf.soname and not found.contents.loader.find(file.elf.soname):
                found.libraries[file.elf.soname].append("the programs that use it")
