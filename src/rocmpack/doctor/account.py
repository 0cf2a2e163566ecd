"""What was examined, and what was not checked."""

from collections.abc import Iterator

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import customs
from rocmpack.doctor.processes import Loading
from rocmpack.doctor.verdicts import Case
from rocmpack.gpu.devices import OVERRIDE
from rocmpack.lint import runner
from rocmpack.lint.contents import paths
from rocmpack.messages import printable, some
from rocmpack.needs.output import wrapped
from rocmpack.plan.uses import own_interpreter
from rocmpack.system.distros import system_interpreter
from rocmpack.system.ldconfig import listed_directories
from rocmpack.tree.paths import parent

_TITLES = {
    "prefix": "ROCm",
    "distro": "the distro's ROCm",
    "bundle": "the bundled ROCm",
    "wheels": "the wheels of ROCm",
}


def account(case: Case) -> Iterator[str]:
    installation = case.installation
    title = _TITLES[installation.layout]
    if installation.release:
        title += f" {installation.release}"
    lines = [f"Examined {title} in {installation.where}"]
    lines += (f"  {line}" for line in _circumstances(case))
    if _builds(case) and not case.linker.found.compiling.foreign:
        lines.append("hipcc takes its compiler, headers, bitcode and runtime from it")
    if from_host := sorted(case.linker.from_host):
        lines += ["Taken from the host, as the root has no libc:", *wrapped(from_host, "  ")]
    elif installation.tree.root:
        lines.append("No library was taken from the host")
    lines.append("Not checked:")
    lines += (f"  {line}" for line in unchecked(case))
    return map(printable, lines)


def _circumstances(case: Case) -> Iterator[str]:
    if names := ", ".join(case.gpus.names):
        yield f"for {names}, from {case.gpus.source}"
    devices = case.gpus.devices
    hidden = [device.gpu for device in devices.present if device not in devices.visible]
    if hidden:
        settings = " and ".join(devices.settings)
        yield f"without {some(hidden)}, because of {settings}"
    if library_path := ":".join(case.linker.root.library_path):
        yield f"with LD_LIBRARY_PATH={library_path}"
    for loading in case.loadings:
        if loading.application.site:
            yield f"with the packages in {loading.application.site}"


def _builds(case: Case) -> bool | None:
    """None if there is no hipcc, or none whose needs are known."""
    compiling = case.linker.found.compiling
    if not compiling.is_known:
        return None
    is_mixed = any(part != "bitcode" for part in compiling.foreign)
    tools_start = all(map(case.linker.can_start, compiling.tools))
    return tools_start and not (is_mixed or compiling.lacking or compiling.platform)


def account_as_data(case: Case) -> dict[str, object]:
    installation = case.installation
    parts = case.linker.found.compiling.parts
    return {
        "installation": installation.where,
        "layout": installation.layout,
        "release": str(installation.release) if installation.release else None,
        "passed_over": [other.where for other in case.passed_over],
        "gpus": case.gpus.names,
        "gpus_from": case.gpus.source or None,
        "devices": list(_devices_as_data(case)),
        "hipcc": {"builds": _builds(case), **parts} if parts else None,
        "library_path": installation.tree.library_path,
        "from_host": sorted(case.linker.from_host),
    }


def _devices_as_data(case: Case) -> Iterator[dict[str, object]]:
    devices = case.gpus.devices
    needed = case.linker.found.needed_kernels
    for device in devices.present:
        yield {
            "gpu": device.gpu,
            "passes_for": device.passes_for or None,
            "index": devices.visible.index(device) if device in devices.visible else None,
            "loads_kernels": devices.loads(device, needed),
        }


def unchecked(case: Case) -> Iterator[str]:
    """Each line completes "not checked: "."""
    yield from _of_gpus(case)
    if others := [other.where for other in case.passed_over]:
        yield f"the ROCm in {some(others, 8)}; name it with --root"
    if not case.loadings:
        yield "libraries that are absent altogether; name the application that is to run"
    for loading in case.loadings:
        yield from _of_application(loading)
        yield from _of_its_parts(loading)
    yield from _of_layout(case.installation)
    yield from _of_compiler(case)
    yield from _of_loading(case)
    yield "the kernel driver and the rights to /dev/kfd, as nothing is run"
    if not case.installation.wheels:
        yield from runner.unchecked("contents", case.contents)


def _of_gpus(case: Case) -> Iterator[str]:
    gpus = case.gpus
    if not gpus.names and not gpus.devices.present:
        yield "kernels for a GPU, as no GPU was found; name one with --gfx"
    if doubtful := sorted(case.reader.doubtful):
        yield f"whether HIP reads the form of the code in {some(doubtful)}, for want of its version"
    if indexes := case.linker.found.unread_indexes:
        yield f"the files that {paths(indexes[:1])} names, as its form is not known"


def _of_application(loading: Loading) -> Iterator[str]:
    application = loading.application
    name = application.name
    if application.unexplained:
        yield f"what {some(application.unexplained)} in {name} needs of ROCm"
    elif not application.needs_rocm:
        yield f"{name} against this ROCm, as no need of it was found"
    elif application.from_profiles_only:
        yield f"the sonames, symbols and GPU code of {name}, as it is only a list"
    elif loading.placed.binaries.keys() - loading.loaded.keys():
        yield f"the binaries of {name} that do not lead to this ROCm"


def _of_its_parts(loading: Loading) -> Iterator[str]:
    application = loading.application
    name = application.name
    if application.site:
        yield f"the packages in {name} that neither name nor link ROCm"
    if loading.left_to_others:
        yield f"{some(loading.left_to_others)}, which {name} has from other packages"
    if application.unread:
        verb = "draws in" if application.from_profiles_only else "has"
        yield f"what is in {some(application.unread)}, which {name} {verb}"
    uses_kpack = any(binary.elf.kpack_paths for binary in application.binaries)
    if uses_kpack and not loading.placed.is_installed:
        yield f"the kpack archives of {name}, as it is not installed"


def _of_layout(installation: Installation) -> Iterator[str]:
    machine = installation.tree
    told = (*machine.library_path, *listed_directories(machine))
    searched = set(map(machine.real, told))
    unsearched = sorted(set(installation.library_directories) - searched)
    if unsearched and installation.module:
        yield f"whether programs have it: it is judged as after module load {installation.module}"
    elif unsearched and not installation.is_known_to_the_system and not installation.wheels:
        yield f"how programs find {some(unsearched)}; it is taken to be on their search path"
    if installation.layout != "prefix":
        yield "licence texts, which only a prefix has in a known place"


def _of_compiler(case: Case) -> Iterator[str]:
    installation = case.installation
    compiling = case.linker.found.compiling
    if compiling.is_known and case.linker.borrows:
        yield "the system's C++ headers and linker, which hipcc needs"
    elif compiling.parts and not compiling.is_known:
        yield "whether hipcc has all that it runs, as it is neither of AMD's two"
    elif not compiling.parts and installation.locate("bin/hipcc"):
        cause = "rocm[devel] is not unpacked" if installation.wheels else "it is not AMD's own"
        yield f"whether hipcc compiles, as {cause}"
    for loading in case.loadings:
        if installation.layout == "distro" and loading.application.named("data"):
            name = loading.application.name
            yield f"whether {name} finds the compiler's files, which are not where AMD has them"


def _of_loading(case: Case) -> Iterator[str]:
    linker = case.linker
    machine = linker.root
    foreign = linker.reached.keys() - machine.entries.keys()
    directories = {machine.shown(parent(path)) for path in foreign}
    if directories:
        yield f"the data of the ROCm libraries that are taken from {_some(directories)}"
    if linker.absent_options:
        yield f"the features that open {_some(linker.absent_options)}, which is not there"
    if interpreters := _absent_interpreters(case):
        yield f"the scripts that start with {_some(interpreters)}, which is not there"
    if variables := _unfollowed_variables(case):
        yield f"the effect of {some(variables)}"


def _absent_interpreters(case: Case) -> set[str]:
    """Of those that any distro has. The others are a finding."""
    if case.linker.borrows:
        return set()
    named = {script.interpreter for script in case.contents.interpreted if not script.elf}
    usual = filter(system_interpreter, named)
    return {name for name in usual if not own_interpreter(name, case.linker.root)}


def _unfollowed_variables(case: Case) -> list[str]:
    names = list(customs().unfollowed_variables)
    if case.gpus.source != OVERRIDE and not case.gpus.devices.present:
        names.append(OVERRIDE)
    environment = case.linker.root.environment
    return list(filter(environment.get, names))


def _some(names: set[str]) -> str:
    return some(sorted(names))
