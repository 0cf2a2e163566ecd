"""What was examined, and what was not checked."""

from collections.abc import Iterator

from rocmpack.doctor.examine import Diagnosis
from rocmpack.doctor.installation import Installation
from rocmpack.lint import runner
from rocmpack.messages import printable, some
from rocmpack.needs.application import Application
from rocmpack.needs.output import wrapped
from rocmpack.plan.uses import own_interpreter
from rocmpack.system.distros import system_interpreter
from rocmpack.system.ldconfig import listed_directories
from rocmpack.tree.paths import parent

_TITLES = {"prefix": "ROCm", "distro": "the distro's ROCm", "bundle": "the bundled ROCm"}


def account(diagnosis: Diagnosis) -> Iterator[str]:
    installation = diagnosis.installation
    title = _TITLES[installation.layout]
    if installation.release:
        title += f" {installation.release}"
    lines = [f"Examined {title} in {installation.where}"]
    if diagnosis.gpus:
        lines.append(f"  for {', '.join(diagnosis.gpus)}, from {diagnosis.gpu_source}")
    if library_path := installation.tree.library_path:
        lines.append(f"  with LD_LIBRARY_PATH={':'.join(library_path)}")
    if from_host := sorted(diagnosis.linker.from_host):
        lines += ["Taken from the host, as the root has no libc:", *wrapped(from_host, "  ")]
    elif installation.tree.root:
        lines.append("No library was taken from the host")
    lines.append("Not checked:")
    lines += (f"  {line}" for line in unchecked(diagnosis))
    return map(printable, lines)


def account_as_data(diagnosis: Diagnosis) -> dict[str, object]:
    installation = diagnosis.installation
    return {
        "installation": installation.where,
        "layout": installation.layout,
        "release": str(installation.release) if installation.release else None,
        "gpus": diagnosis.gpus,
        "gpus_from": diagnosis.gpu_source or None,
        "library_path": installation.tree.library_path,
        "from_host": sorted(diagnosis.linker.from_host),
    }


def unchecked(diagnosis: Diagnosis) -> Iterator[str]:
    """Each line completes "not checked: "."""
    linker = diagnosis.linker
    machine = linker.root
    if not diagnosis.gpus:
        yield "kernels for a GPU, as no GPU was found; name one with --gfx"
    if not diagnosis.applications:
        yield "libraries that are absent altogether; name the application that is to run"
    for application in diagnosis.applications:
        yield from _of_application(application, diagnosis.installation)
    yield from _of_layout(diagnosis.installation)
    if foreign := {parent(path) for path in linker.reached if path not in machine.entries}:
        yield f"the data of the ROCm libraries that are taken from {some(sorted(foreign))}"
    if linker.absent_options:
        yield f"the features that open {some(sorted(linker.absent_options))}, which is not there"
    # An interpreter that no distro has is a finding.
    named = {script.interpreter for script in diagnosis.contents.interpreted if not script.elf}
    absent = [name for name in named if not own_interpreter(name, machine)]
    if not linker.borrows and (usual := sorted(filter(system_interpreter, absent))):
        yield f"the scripts that start with {some(usual)}, which is not there"
    if machine.passed_over:
        yield f"the effect of {some(machine.passed_over)}"
    yield "the kernel driver and the rights to /dev/kfd, as nothing is run"
    yield from runner.unchecked("contents", diagnosis.contents)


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


def _of_layout(installation: Installation) -> Iterator[str]:
    machine = installation.tree
    told = (*machine.library_path, *listed_directories(machine))
    searched = {machine.route(directory).end for directory in told}
    unsearched = sorted(set(installation.library_directories) - searched)
    if unsearched and not installation.is_known_to_the_system:
        yield f"how programs find {some(unsearched)}; it is taken to be on their search path"
    if installation.layout != "prefix":
        yield f"licence texts, which a {installation.layout} keeps in its own way"
