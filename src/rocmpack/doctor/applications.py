"""An application on an installation: which of its binaries load, and what they then lack."""

import dataclasses
from collections.abc import Sequence

from msgspec import structs

from rocmpack.doctor.linking import Linker
from rocmpack.gpu.kernels import Kernels, bundled_targets, kernels_in, tree_of
from rocmpack.gpu.targets import best_fit
from rocmpack.needs.application import Application, linked_major, release_tag
from rocmpack.needs.binaries import AppBinary, bundled_names
from rocmpack.system.process import Process
from rocmpack.tree.entry import Entry


def binaries_in_use(
    application: Application, linker: Linker, gpus: Sequence[str]
) -> list[AppBinary]:
    """All but the backends that it would pass over here."""
    found = linker.found
    tag_here = f"{found.release.major}{found.release.minor}" if found.release else ""

    def drawbacks(backend: AppBinary) -> tuple[int, ...]:
        trial = dataclasses.replace(found)  # without its notes
        alone = structs.replace(application, needs=[])
        load_application(alone, [backend], Linker(linker.root, trial))
        code = bundled_targets(backend.elf)
        fits = [best_fit(code, gpu) for gpu in gpus]
        return (
            bool(trial.libraries) and linked_major(backend) not in found.hip_majors,
            len(trial.libraries),
            len(trial.symbols),
            release_tag(backend) != tag_here,
            fits.count("none") + fits.count("override"),
        )

    passed_over: set[str] = set()
    for group in application.backends:
        chosen = min(group, key=drawbacks)
        passed_over.update(backend.path for backend in group if backend is not chosen)
    return [binary for binary in application.binaries if binary.path not in passed_over]


def load_application(application: Application, in_use: list[AppBinary], linker: Linker) -> None:
    """Load what it links, open what it opens, and look for the symbols that it takes from those."""
    bundled = bundled_names(application.binaries)
    users = [binary for binary in in_use if binary.uses_rocm]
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
    versions = {pair for binary in in_use for pair in binary.symbols.versions_needed}
    outside = sorted(pair for pair in versions if pair[0] not in bundled)
    has_versions = linker.has_versions(application.name, outside, processes[0], processes[0].first)
    if has_versions and is_linked and is_opened:
        # Other vendors have symbols such as NCCL's too, so only a binary that links ROCm counts.
        linking = [binary for binary in users if binary.rocm_links]
        wanted = frozenset(name for binary in linking for name in binary.symbols.undefined)
        defined = [binary.symbols.defined for binary in in_use]
        linker.check_symbols(application.name, wanted.difference(*defined), *processes)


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


def own_kernels(application: Application, in_use: list[AppBinary]) -> list[Kernels]:
    """Its own GPU code, and the kernels of the ROCm libraries that it bundles."""
    binaries = [Entry(f"/{binary.path}", "file", elf=binary.elf) for binary in in_use]
    files = [Entry(f"/{path}", "file") for path in application.files]
    found = kernels_in(tree_of([*files, *binaries]), binaries)
    return [kernels for kernels in found if kernels.store != "kpack"]  # no table was read
