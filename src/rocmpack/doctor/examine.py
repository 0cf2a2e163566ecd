"""The steps of an examination."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path

from msgspec import structs

from rocmpack.doctor import compiler, gpus, packages
from rocmpack.doctor.account import unchecked
from rocmpack.doctor.applications import Loading
from rocmpack.doctor.installation import Installation
from rocmpack.doctor.kernels import judged_kernels
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.machine import customs
from rocmpack.doctor.places import NoRocmError, active_site, find_installations, site_of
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
from rocmpack.tree.paths import ancestors, basename, parent, within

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
    machine_gpus = gpus.gpus_of(installation.tree, gfx, gpus.hip_version(installation))
    linker = Linker(installation, _first_facts(installation))
    found = linker.found
    found.devices = machine_gpus.devices
    found.compiling = compiler.compiling(installation, has_system=not linker.borrows)

    loadings = [Loading(application, linker, machine_gpus.names) for application in applications]
    for loading in loadings:
        loading.load()
    is_whole = not named or any(within(installation.prefix, loading.home) for loading in loadings)
    for binary in _entry_points(linker, applications, is_whole):
        linker.start(binary)
    linker.survey()

    _note_missing_data(installation, applications, found)
    _note_missing_headers(linker)
    _note_packages(linker, loadings, is_whole)
    if not named:
        _note_unloadable(installation, found)

    reader = gpus.Reader(installation.tree, machine_gpus.devices.hip)
    kernels = judged_kernels(linker, loadings, reader, machine_gpus.names)
    # AMD's wheels have their applications open every library, whatever those go on to use.
    workload = Workload(machine_gpus.names, kernels, bool(named) and not installation.wheels)
    found.workload = workload
    contents = structs.replace(found.contents, workload=workload)
    return Case(contents, linker, loadings, machine_gpus, reader, others, is_whole)


def diagnose_directory(
    directory: Path, applications: Sequence[Application] = (), gfx: Sequence[str] = ()
) -> Report:
    """Without the user's environment, and with findings that are the same wherever it lies."""
    try:
        case = diagnose(directory, applications, gfx, {})
    except NoRocmError:
        return Report([], ["whether it loads, as it has no ROCm of its own"])
    top = str(directory.resolve())

    def relative(text: str) -> str:
        return text.replace(f"{top}/", "").replace(top, ".")

    findings = []
    for finding in findings_of(case):
        texts = {key: relative(getattr(finding, key)) for key in _TEXTS}
        findings.append(structs.replace(finding, **texts))
    return Report(findings, list(map(relative, unchecked(case))))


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
    places = [installation.prefix, *ancestors(installation.prefix)][:3]
    return next((place for place in places if site_of(installation.tree, place) == place), "")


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
        prefix=installation.wheels[-1] if installation.wheels else installation.prefix,
        release=installation.release,
        layout=installation.layout,
        rocm_path=machine.stated("ROCM_PATH"),
        bad_variables=list(compiler.bad_variables(machine)),
        cache=cache if cache or machine.has_libc() else None,
    )


def _entry_points(
    linker: Linker, applications: Sequence[Application], is_whole: bool
) -> Iterator[Entry]:
    """What must load, apart from the applications themselves."""
    installation = linker.installation
    data = [path for application in applications for path in application.named("data")]
    tools = list(map(installation.locate, data))
    if is_whole or "bin/hipcc" in data:
        tools += map(installation.tree.get, filter(installation.has, linker.found.compiling.tools))
    yield from (tool for tool in tools if tool and tool.elf)
    for binary, _ in linker.found.contents.binaries if is_whole else ():
        if basename(binary.path) == "lld" or _is_offered(binary, installation, linker.found):
            yield binary


def _is_offered(binary: Entry, installation: Installation, found: Examination) -> bool:
    if installation.layout == "bundle":
        return installation.is_part(binary)
    if installation.layout == "wheels":
        return is_library(binary) and parent(binary.path) in installation.library_directories
    public = found.contents.public
    places = (f"{directory}/{soname_of(binary)}" for directory in public)
    return parent(binary.path) in public or binary in map(installation.tree.resolve, places)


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


def _note_packages(linker: Linker, loadings: Sequence[Loading], is_whole: bool) -> None:
    installation = linker.installation
    found = linker.found
    found.wheel_versions = packages.wheel_versions(installation)
    found.wheel_copies = packages.copies_in_wheels(installation, found)
    found.left_behind = list(packages.left_behind(installation))
    for script in packages.installed_modules(installation) if is_whole else ():
        packages.check_bindings(script, script.path, linker)
    for loading in loadings:
        for script in loading.application.scripts:
            packages.check_bindings(script, f"{loading.home}/{script.path}", linker)
    for path, library in linker.reached.items() if installation.wheels else ():
        if parent(path) in installation.tree.library_path and not installation.has(path):
            found.overridden[parent(path)].append(soname_of(library))


def _note_unloadable(installation: Installation, found: Examination) -> None:
    """A library that is there is meant to load, even if nothing else in ROCm links it."""
    machine = installation.tree
    is_public = not installation.wheels
    for directory in installation.library_directories:
        for name in filter(rocm_library, machine.names_in(directory)):
            file = machine.resolve(f"{directory}/{name}")
            if file is None or file.kind != "file":
                continue
            if file.elf is None:
                found.hollow.append(file.path)
            elif file.elf.soname and is_public and not found.contents.loader.find(soname_of(file)):
                found.libraries[soname_of(file)].append("the programs that use it")
