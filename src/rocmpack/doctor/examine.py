"""Examining an installed ROCm and the applications that are to use it. Nothing is run."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from rocmpack.doctor import conflicts, data, limits
from rocmpack.doctor.applications import binaries_in_use, load_application, own_kernels
from rocmpack.doctor.content import content_findings
from rocmpack.doctor.installation import Installation, Layout, installation_at, read_installation
from rocmpack.doctor.linking import Host, Linker
from rocmpack.doctor.settings import Settings, read_settings
from rocmpack.gpu.kernels import Kernels, kernels_in
from rocmpack.gpu.support import Workload
from rocmpack.lint import runner
from rocmpack.lint.contents import Contents
from rocmpack.lint.rule import Finding, in_order
from rocmpack.lint.rules.installation import Examination
from rocmpack.lint.runner import run
from rocmpack.messages import printable
from rocmpack.needs.application import Application
from rocmpack.recipe.schema import LoaderChoice, Recipe
from rocmpack.system import ldconfig
from rocmpack.system.release import version_order
from rocmpack.tree.entry import Entry, is_library, library_stem, soname_of
from rocmpack.tree.paths import basename, parent

_TITLES: dict[Layout, str] = {
    "prefix": "ROCm",
    "distro": "the distro's ROCm",
    "bundle": "the bundled ROCm",
}
_WIDTH = 96


class Diagnosis(Struct, frozen=True):
    findings: list[Finding]
    installation: Installation
    settings: Settings
    from_host: list[str]  # the system's libraries, under a root that has none of its own
    unchecked: list[str]


def diagnose(
    root: Path,
    applications: Sequence[Application],
    gfx: Sequence[str],
    environment: Mapping[str, str],
) -> Diagnosis:
    installation = read_installation(root, environment, list(_bundles(applications)))
    machine = installation.tree
    settings = read_settings(machine, gfx, environment)
    contents = _contents_of(installation, settings)
    found = _first_facts(installation, contents, settings)
    host = Host() if machine.root and not machine.has_libc() else None
    linker = Linker(machine, contents.loader, host, found)

    kernels: list[Kernels] = []
    for application in applications:
        in_use = binaries_in_use(application, linker, settings.gpus)
        load_application(application, in_use, linker)
        kernels += own_kernels(application, in_use)
    for binary in _entry_points(installation, contents, applications):
        linker.start(binary)
    linker.survey(installation.is_part)

    reached = [binary for path, binary in linker.reached.items() if path in machine.entries]
    kernels += kernels_in(machine, reached)
    data.note_missing_data(installation, applications, found)
    data.note_missing_headers(installation, reached, found)
    if not applications:
        conflicts.note_unloadable(installation, contents, found)
    conflicts.note_other_copies(contents, machine, found)
    conflicts.note_hidden(contents, found)
    conflicts.note_uncached(contents, machine, found)

    workload = Workload(settings.gpus, kernels, has_applications=bool(applications))
    contents = structs.replace(contents, workload=workload)
    findings = [
        *_installation_findings(installation, found),
        *content_findings(contents, installation, linker),
    ]
    unchecked = [
        *limits.unchecked(installation, settings, applications, linker),
        *runner.unchecked("contents", contents),
    ]
    from_host = sorted(linker.from_host)
    return Diagnosis(in_order(findings), installation, settings, from_host, unchecked)


def examine(
    root: Path,
    applications: Sequence[Application],
    gfx: Sequence[str],
    environment: Mapping[str, str],
) -> list[Finding]:
    return diagnose(root, applications, gfx, environment).findings


def _bundles(applications: Sequence[Application]) -> Iterator[Path]:
    """The directories in which the application, if it is the only one, has its own HIP."""
    if len(applications) != 1:
        return
    [application] = applications
    for binary in application.binaries:
        if application.directory and library_stem(basename(binary.path)) == "libamdhip64":
            yield (application.directory / binary.path).parent


def _contents_of(installation: Installation, settings: Settings) -> Contents:
    """The libraries of a bundle are the application's own, and no other program's to find."""
    directories = installation.library_directories
    is_bundle = installation.layout == "bundle"
    choice = LoaderChoice(export=() if is_bundle else directories)
    return Contents(
        installation.tree,
        recipe=Recipe(name="", source=(), loader=choice),
        library_path=(*directories, *settings.library_path) if is_bundle else settings.library_path,
    )


def _first_facts(installation: Installation, contents: Contents, settings: Settings) -> Examination:
    offered = {soname_of(entry) for entry, _ in contents.binaries if is_library(entry)}
    stated = settings.rocm_path
    return Examination(
        prefix=installation.prefix,
        release=installation.release,
        offered=sorted(offered, key=version_order),
        rocm_path=stated,
        rocm_path_is_valid=stated is None or installation_at(installation.tree, stated) is not None,
        is_distros=installation.layout == "distro",
    )


def _entry_points(
    installation: Installation, contents: Contents, applications: Sequence[Application]
) -> Iterator[Entry]:
    """What must load, apart from the applications themselves."""
    for application in applications:
        tools = map(installation.locate, application.named("data"))
        yield from (tool for tool in tools if tool and tool.elf)
    is_their_own = any(
        installation.tree.inside(bundle) == installation.prefix for bundle in _bundles(applications)
    )
    if applications and not is_their_own:
        return
    for binary, _ in contents.binaries:
        if basename(binary.path) == "lld" or _is_offered(binary, installation, contents):
            yield binary


def _is_offered(binary: Entry, installation: Installation, contents: Contents) -> bool:
    if installation.layout == "bundle":
        return installation.is_part(binary)
    name = soname_of(binary)
    return parent(binary.path) in contents.public or any(
        installation.tree.resolve(f"{directory}/{name}") is binary for directory in contents.public
    )


def _installation_findings(installation: Installation, found: Examination) -> Iterator[Finding]:
    has_cache = installation.tree.resolve(ldconfig.CACHE_FILE) is not None
    for finding in run("installation", found, installation.where):
        if finding.rule == "stale-loader-cache" and not has_cache:  # it may be made on first boot
            yield structs.replace(finding, severity="warning")
        else:
            yield finding


def account(diagnosis: Diagnosis) -> Iterator[str]:
    installation = diagnosis.installation
    settings = diagnosis.settings
    title = _TITLES[installation.layout]
    if installation.release:
        title += f" {installation.release}"
    lines = [f"Examined {title} in {installation.where}"]
    if settings.gpus:
        lines.append(f"  for {', '.join(settings.gpus)}, from {settings.gpu_source}")
    if settings.library_path:
        lines.append(f"  with LD_LIBRARY_PATH={':'.join(settings.library_path)}")
    if diagnosis.from_host:
        lines.append("Taken from the host, as the root has no libc:")
        names = textwrap.wrap(", ".join(diagnosis.from_host), _WIDTH, break_on_hyphens=False)
        lines += (f"  {line}" for line in names)
    elif installation.tree.root:
        lines.append("No library was taken from the host")
    lines.append("Not checked:")
    lines += (f"  {line}" for line in diagnosis.unchecked)
    return map(printable, lines)


def account_as_data(diagnosis: Diagnosis) -> dict[str, object]:
    installation = diagnosis.installation
    return {
        "installation": installation.where,
        "layout": installation.layout,
        "release": str(installation.release) if installation.release else None,
        "gpus": diagnosis.settings.gpus,
        "gpus_from": diagnosis.settings.gpu_source or None,
        "library_path": diagnosis.settings.library_path,
        "from_host": diagnosis.from_host,
    }
