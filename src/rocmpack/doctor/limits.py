"""What an examination has not checked. Each line completes "not checked: ..."."""

from collections.abc import Iterator, Sequence

from rocmpack.doctor.content import is_known_to_the_system
from rocmpack.doctor.installation import Installation
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.machine import Machine
from rocmpack.doctor.settings import Settings
from rocmpack.messages import some
from rocmpack.needs.application import Application
from rocmpack.plan.depends import own_interpreter, system_interpreter
from rocmpack.system.ldconfig import listed_directories
from rocmpack.tree.paths import parent


def unchecked(
    installation: Installation,
    settings: Settings,
    applications: Sequence[Application],
    linker: Linker,
) -> Iterator[str]:
    if not settings.gpus:
        yield "kernels for a GPU, as no GPU was found; name one with --gfx"
    if not applications:
        yield "libraries that are absent altogether; name the application that is to run"
    for application in applications:
        yield from _of_application(application, installation)
    yield from _of_layout(installation, settings)
    foreign = [path for path in linker.reached if path not in installation.tree.entries]
    if foreign:
        yield f"the data of the ROCm libraries that are taken from {some(_directories(foreign))}"
    if linker.absent_options:
        yield f"the features that open {some(sorted(linker.absent_options))}, which is not there"
    if not linker.host and (absent := _absent_interpreters(installation.tree)):
        yield f"the scripts that start with {some(absent)}, which is not there"
    if settings.passed_over:
        yield f"the effect of {some(settings.passed_over)}"
    yield "the kernel driver and the rights to /dev/kfd, as nothing is run"


def _of_application(application: Application, installation: Installation) -> Iterator[str]:
    name = application.name
    if not application.needs and not any(binary.rocm_links for binary in application.binaries):
        yield f"{name} against this ROCm, as no need of it was found"
    elif application.from_profiles_only:
        yield f"the sonames, symbols and GPU code of {name}, as it is only a list"
    else:
        yield f"the libraries that {name} needs apart from ROCm's"
    if application.unread:
        yield f"{some(application.unread)}, which {name} draws in"
    if any(binary.elf.kpack_paths for binary in application.binaries):
        yield f"the kpack archives of {name}"
    if application.named("data") and installation.layout == "distro":
        yield f"whether {name} finds the compiler's files, which are not where AMD has them"


def _of_layout(installation: Installation, settings: Settings) -> Iterator[str]:
    machine = installation.tree
    told = (*settings.library_path, *listed_directories(machine))
    searched = {machine.route(directory).end for directory in told}
    unsearched = sorted(set(installation.library_directories) - searched)
    if unsearched and not is_known_to_the_system(installation):
        yield f"how programs find {some(unsearched)}; it is taken to be on their search path"
    if installation.layout != "prefix":
        yield f"licence texts, which a {installation.layout} keeps in its own way"


def _absent_interpreters(machine: Machine) -> list[str]:
    """Of those that any distro has. The others are a finding."""
    named = {entry.interpreter for entry in machine.entries.values() if not entry.elf}
    usual = filter(system_interpreter, named)
    return sorted(name for name in usual if not own_interpreter(name, machine))


def _directories(paths: list[str]) -> list[str]:
    return sorted(set(map(parent, paths)))
