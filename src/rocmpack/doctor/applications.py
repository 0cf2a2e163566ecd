"""An application on an installation: which of its binaries load, and what they then lack."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from rocmpack.doctor.linking import Linker
from rocmpack.gpu.kernels import Kernels, bundled_targets, kernels_in
from rocmpack.gpu.targets import runs_on
from rocmpack.lint.rules.installation import Examination
from rocmpack.needs.application import Application, linked_major, release_tag
from rocmpack.needs.binaries import AppBinary, bundled_names
from rocmpack.system.process import Process
from rocmpack.system.rocm import is_rocm_name
from rocmpack.tree.entry import Entry
from rocmpack.tree.tree import Tree, add_directories


def binaries_in_use(
    application: Application, linker: Linker, gpus: Sequence[str]
) -> list[AppBinary]:
    """All but the backends that it would pass over here."""
    found = linker.found
    tag_here = f"{found.release.major}{found.release.minor}" if found.release else ""

    def drawbacks(backend: AppBinary) -> tuple[int, ...]:
        trial = Examination(found.prefix, found.release, found.offered)
        alone = structs.replace(application, needs=[])
        load_application(alone, [backend], Linker(linker.root, linker.loader, linker.host, trial))
        code = bundled_targets(backend.elf)
        return (
            bool(trial.libraries) and linked_major(backend) not in found.hip_majors,
            len(trial.libraries),
            len(trial.symbols),
            release_tag(backend) != tag_here,
            sum(not any(runs_on(target, gpu) for target in code) for gpu in gpus),
        )

    passed_over: set[str] = set()
    for group in application.backends:
        chosen = min(group, key=drawbacks)
        passed_over.update(backend.path for backend in group if backend is not chosen)
    return [binary for binary in application.binaries if binary.path not in passed_over]


def load_application(application: Application, in_use: list[AppBinary], linker: Linker) -> None:
    """Load what it links, open what it opens, and look for the symbols that it takes from those."""
    bundled = bundled_names(application.binaries)
    users = list(filter(_uses_rocm, in_use))
    processes = [
        linker.start(_stand_in(binary, application, bundled, linker), application.name)
        for binary in users
    ]
    is_linked = not any(application.name in needers for needers in linker.found.libraries.values())
    processes.append(Process(linker.loader))
    is_opened = _open_all(application, processes, linker)

    major = application.major or max(filter(None, map(linked_major, users)), default=None)
    # If its own search path leads it to a ROCm that suits it, the examined one does not matter.
    if major and not (is_linked and any(binary.rocm_links for binary in users)):
        linker.found.majors[application.name] = major
    if _has_versions(application, in_use, processes[0], linker) and is_linked and is_opened:
        libraries = [library for process in processes for library in linker.libraries_of(process)]
        linker.check_symbols(application.name, _undefined(in_use), libraries)


def _uses_rocm(binary: AppBinary) -> bool:
    return any(map(is_rocm_name, (*binary.elf.needed, *binary.elf.opens)))


def _stand_in(
    binary: AppBinary, application: Application, bundled: set[str], linker: Linker
) -> Entry:
    """A binary that asks the installation only for what the application does not bring."""
    needed = tuple(name for name in binary.rocm_links if name not in bundled)
    elf = structs.replace(binary.elf, soname="", needed=needed, opens=())
    home = linker.root.inside(application.directory) if application.directory else None
    if home is None:  # so $ORIGIN leads nowhere
        home = f"/{application.name}/is/not/installed"
    return Entry(f"{home}/{binary.path}", "file", elf=elf)


def _open_all(application: Application, processes: list[Process], linker: Linker) -> bool:
    """It is not known which of its binaries opens a library, so any that finds it will do."""
    names = application.named("opens")
    if application.from_profiles_only:
        names = application.named("links", "opens")
    is_complete = True
    for name in names:
        finders = (process for process in processes if process.find(name, process.first))
        if process := next(finders, None):
            linker.open(process, name, process.first)
        else:
            linker.found.libraries[name].append(application.name)
            is_complete = False
    return is_complete


def _has_versions(
    application: Application, in_use: list[AppBinary], process: Process, linker: Linker
) -> bool:
    bundled = bundled_names(application.binaries)
    needed = {pair for binary in in_use for pair in binary.symbols.versions_needed}
    outside = sorted((soname, version) for soname, version in needed if soname not in bundled)
    return linker.has_versions(application.name, outside, process, process.first)


def _undefined(in_use: list[AppBinary]) -> frozenset[str]:
    """Other vendors have symbols such as NCCL's too, so only a binary that links ROCm counts."""
    wanted = [binary.symbols.undefined for binary in in_use if binary.rocm_links]
    defined = [binary.symbols.defined for binary in in_use]
    return frozenset[str]().union(*wanted).difference(*defined)


def own_kernels(application: Application, in_use: list[AppBinary]) -> Iterator[Kernels]:
    """Its own GPU code, and the kernels of the ROCm libraries that it bundles."""
    binaries = [Entry(f"/{binary.path}", "file", elf=binary.elf) for binary in in_use]
    files = [Entry(f"/{path}", "file") for path in application.files]
    entries = {entry.path: entry for entry in (*files, *binaries)}
    add_directories(entries, list(entries))
    for kernels in kernels_in(Tree(entries), binaries):
        if kernels.store != "kpack":  # the tables of its archives were not read
            yield kernels
