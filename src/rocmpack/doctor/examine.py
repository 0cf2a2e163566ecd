"""The steps of an examination."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path

from msgspec import structs

from rocmpack.doctor import compiler, packages
from rocmpack.doctor.account import unchecked
from rocmpack.doctor.gpus import Reader, gpus_of, hip_version
from rocmpack.doctor.installation import Installation
from rocmpack.doctor.kernels import Inspector
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.machine import customs
from rocmpack.doctor.places import NoRocmError, active_site, find_installations, site_of
from rocmpack.doctor.processes import Loading
from rocmpack.doctor.verdicts import Case, findings_of
from rocmpack.formats.directory import Progress
from rocmpack.gpu.support import Workload
from rocmpack.lint.contents import Contents
from rocmpack.lint.rule import Report
from rocmpack.lint.rules.installation import Examination
from rocmpack.needs.application import Application, read_application
from rocmpack.recipe.schema import LoaderChoice, Recipe
from rocmpack.system import ldconfig
from rocmpack.system.release import parse_release
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import basename, parent

_TEXTS = ("subject", "message", "hint", "file")  # of a finding
_MAX_CACHE_BYTES = 64 << 20
_BITCODE = "amdgcn/bitcode"
_CORE_BITCODE = ("opencl.bc", "ocml.bc", "ockl.bc")
_ROCRAND_HEADERS = "include/rocrand"


def diagnose(
    root: Path,
    named: Sequence[Application],
    gfx: Sequence[str],
    environment: Mapping[str, str],
    progress: Progress | None = None,
) -> Case:
    """`root` is a system's root, a prefix, an application's directory, a venv or site-packages."""
    installation, *others = find_installations(root, environment, named, progress)
    installation.load()
    applications = named or _implied_applications(installation, root)
    hip = hip_version(installation)
    gpus = gpus_of(installation.tree, gfx, hip)
    found = _first_facts(installation)
    found.devices = gpus.devices
    linker = Linker(installation, found)
    found.compiling = compiler.compiling(installation, has_system=not linker.borrows)

    loadings = [Loading(application, linker, gpus.names) for application in applications]
    is_whole = not named
    for loading in loadings:
        loading.load()
        is_whole |= loading.placed.has_this_rocm
    for binary in _tools(installation, applications, found, is_whole):
        linker.start(binary)
    if is_whole:
        for binary in _offered(installation, found):
            linker.start(binary)
    linker.survey()

    _note_missing_data(installation, applications, found)
    _note_missing_headers(linker)
    _note_wheels(linker)
    _note_modules(linker, loadings, is_whole)
    found.left_behind = list(packages.left_behind(installation))
    if not named:
        _note_unloadable(installation, found)

    reader = Reader(installation.tree, hip)
    kernels = Inspector(linker, reader, gpus.names).kernels(loadings)
    # AMD's wheels have their applications open every library, whatever those go on to use.
    has_applications = bool(named) and not installation.wheels
    found.workload = Workload(gpus.names, kernels, has_applications)
    contents = structs.replace(found.contents, workload=found.workload)
    return Case(contents, linker, loadings, gpus, reader, others, is_whole)


def diagnose_directory(
    directory: Path, applications: Sequence[Application] = (), gfx: Sequence[str] = ()
) -> Report:
    """Each ROCm in it, without the user's environment. The findings do not say where it lies."""
    try:
        case = diagnose(directory, applications, gfx, {})
    except NoRocmError:
        return Report([], ["whether it loads, as it has no ROCm of its own"])
    distros = [other for other in case.passed_over if other.layout == "distro"]
    cases = [structs.replace(case, passed_over=distros)]
    for other in case.passed_over:
        if other not in distros:  # which has no directory of its own
            cases.append(diagnose(Path(other.where), (), gfx, {}))
    top = str(directory.resolve())

    def relative(text: str) -> str:
        return text.replace(f"{top}/", "").replace(top, ".")

    findings = []
    notes: list[str] = []
    for case in cases:
        for finding in findings_of(case):
            texts = {key: relative(getattr(finding, key)) for key in _TEXTS}
            findings.append(structs.replace(finding, **texts))
        notes += map(relative, unchecked(case))
    return Report(findings, list(dict.fromkeys(notes)))


def _implied_applications(installation: Installation, root: Path) -> list[Application]:
    """The Python environment or the directory that has this ROCm, or the active environment."""
    machine = installation.tree
    top = os.path.realpath(root).rstrip("/")
    directory = _site_around(installation)
    if machine.root == top:
        directory = directory or active_site(machine)
    elif not directory and installation.prefix != top:
        directory = top
    if not directory:
        return []
    path = Path(machine.file(directory))
    application = read_application(path, is_quick=True, progress=machine.progress)
    return [application] if application.needs_rocm else []


def _site_around(installation: Installation) -> str:
    if installation.layout not in ("wheels", "bundle"):
        return ""
    prefix = installation.prefix
    for place in (prefix, parent(prefix), parent(parent(prefix))):  # as of torch/lib
        if site_of(installation.tree, place) == place:
            return place
    return ""


def _first_facts(installation: Installation) -> Examination:
    machine = installation.tree
    directories = installation.library_directories
    library_path = machine.library_path
    is_unloaded = installation.module and not set(directories) <= set(library_path)
    if installation.layout == "bundle" or is_unloaded:
        library_path = directories + library_path
    # The libraries of a bundle or of wheels are no other program's to find.
    exported = () if installation.layout in ("bundle", "wheels") else directories
    is_elsewhere = installation.layout == "prefix" and not installation.is_in_amds_place
    contents = Contents(
        machine,
        recipe=Recipe(name="", source=(), loader=LoaderChoice(export=exported)),
        library_path=library_path,
        home=installation.prefix if is_elsewhere else "",
    )
    cache = machine.bytes_at(ldconfig.CACHE_FILE, _MAX_CACHE_BYTES)
    return Examination(
        contents=contents,
        prefix=installation.prefixes[-1],
        release=installation.release,
        layout=installation.layout,
        rocm_path=machine.stated("ROCM_PATH"),
        bad_variables=list(compiler.bad_variables(machine)),
        cache=cache if cache or machine.has_libc() else None,
    )


def _tools(
    installation: Installation,
    applications: Sequence[Application],
    found: Examination,
    is_whole: bool,
) -> list[Entry]:
    """The programs that must start."""
    data = []
    for application in applications:
        data += application.named("data")
    files = list(map(installation.locate, data))
    if is_whole or "bin/hipcc" in data:
        own_tools = filter(installation.has, found.compiling.tools)
        files += map(installation.tree.get, own_tools)
    return [file for file in files if file and file.elf]


def _offered(installation: Installation, found: Examination) -> Iterator[Entry]:
    """What is there for applications to use."""
    for binary, _ in found.contents.binaries:
        if basename(binary.path) == "lld" or _is_public(binary, installation, found):
            yield binary


def _is_public(binary: Entry, installation: Installation, found: Examination) -> bool:
    home = parent(binary.path)
    if installation.layout == "bundle":
        return installation.is_part(binary)
    if installation.layout == "wheels":
        return is_library(binary) and home in installation.library_directories
    public = found.contents.public
    names = [f"{directory}/{soname_of(binary)}" for directory in public]
    return home in public or binary in map(installation.tree.resolve, names)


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


def _note_missing_headers(linker: Linker) -> None:
    """MIOpen's own kernels include them in later releases. Before, those for hiprtc may."""
    found = linker.found
    since = parse_release(customs().rocrand_headers_since)
    if found.release:
        are_used = found.release >= since or "libhiprtc" in map(library_stem, found.offered)
    else:
        are_used = max(found.hip_majors, default=0) >= since.major
    # AMD's wheels have them in devel alone, so that is no fault of the user's.
    if not are_used or found.layout == "wheels" or linker.installation.names_in(_ROCRAND_HEADERS):
        return
    for library in filter(linker.installation.is_part, linker.reached.values()):
        if library_stem(soname_of(library)) == "libMIOpen":
            found.headers[_ROCRAND_HEADERS].append(library.path)


def _note_wheels(linker: Linker) -> None:
    installation = linker.installation
    if not installation.wheels:
        return
    found = linker.found
    found.wheel_versions = packages.wheel_versions(installation)
    found.wheel_copies = packages.copies_in_wheels(installation)
    for path, library in linker.reached.items():
        directory = parent(path)
        if directory in linker.root.library_path and not installation.has(path):
            found.overridden[directory].append(soname_of(library))


def _note_modules(linker: Linker, loadings: Sequence[Loading], is_whole: bool) -> None:
    if is_whole:
        for script in packages.installed_modules(linker.installation):
            packages.check_bindings(script, script.path, linker)
    for loading in loadings:
        for script in loading.application.scripts:
            path = loading.placed.path_of(script.path)
            packages.check_bindings(script, path, linker)


def _note_unloadable(installation: Installation, found: Examination) -> None:
    """A library that is there is meant to load, even if nothing else in ROCm links it."""
    machine = installation.tree
    loader = found.contents.loader
    for directory in installation.library_directories:
        for name in filter(rocm_library, machine.names_in(directory)):
            file = machine.resolve(f"{directory}/{name}")
            if file is None or file.kind != "file":
                continue
            if file.elf is None:
                found.hollow.append(file.path)
                continue
            soname = file.elf.soname
            if soname and not installation.wheels and not loader.find(soname):
                found.libraries[soname].append("the programs that use it")
