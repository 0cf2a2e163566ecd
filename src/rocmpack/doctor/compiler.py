"""Whether hipcc would compile, and with the parts of this ROCm."""

import glob
import re
from collections.abc import Iterator

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine
from rocmpack.doctor.places import installation_at
from rocmpack.formats.elf.examine import MAX_TEXT
from rocmpack.formats.python import DEVEL
from rocmpack.lint.rules.installation import Compiling
from rocmpack.system.hipcc import DIRECTORY_VARIABLES, SEARCH_VARIABLES, SYSTEM_HEADERS, Hipcc
from rocmpack.system.release import version_order
from rocmpack.tree.entry import soname_of
from rocmpack.tree.paths import basename, parent, within

# What must be where each variable points, and the files that show it. A ROCm shows ROCm and HIP.
_EXPECTED = {
    "ROCM_PATH": ("ROCm", ()),
    "ROCM_HOME": ("ROCm", ()),
    "HIP_PATH": ("HIP", ("include/hip",)),
    "HIP_CLANG_PATH": ("clang", ("clang++", "clang")),
    "DEVICE_LIB_PATH": ("bitcode", ("ocml.bc",)),
    "HIP_DEVICE_LIB_PATH": ("bitcode", ("ocml.bc",)),
}
_VERSION = re.compile(rb"#define\s+HIP_VERSION_(?:MAJOR|MINOR|PATCH)\s+(\d+)")
_MAX_HIPCC_BYTES = 16 << 20
_AMDS_PLATFORMS = ("", "amd", "hcc")


def bad_variables(machine: Machine) -> Iterator[tuple[str, str, str]]:
    """Each that points where something is not, with its value and what is not there."""
    for name, (thing, signs) in _EXPECTED.items():
        stated = machine.stated(name)
        paths = [f"{stated}/{sign}" for sign in signs]
        if not stated or any(map(machine.resolve, paths)):
            continue
        if thing not in ("ROCm", "HIP") or not installation_at(machine, stated):
            yield name, stated, thing


def compiling(installation: Installation, has_system: bool) -> Compiling:
    machine = installation.tree
    found = Compiling()
    if installation.layout in ("bundle", "distro"):
        return found
    found.system_headers = _other_headers(installation)
    prefix = _prefix_with_hipcc(installation)
    if not prefix:
        return found
    stated = filter(machine.stated, DIRECTORY_VARIABLES)
    found.variables = {name: machine.stated(name) for name in stated}
    searches = {name: machine.search_path(name) for name in SEARCH_VARIABLES}
    hipcc = Hipcc(machine, prefix, found.variables, searches)
    found.parts = hipcc.parts
    found.foreign = [
        part for part, path in hipcc.parts.items() if _is_foreign(part, path, installation)
    ]
    found.other_hipcc = _other_hipcc(installation)
    platform = machine.environment.get("HIP_PLATFORM", "")
    if platform not in _AMDS_PLATFORMS:
        found.platform = platform
    found.is_known = _is_amds(machine, f"{prefix}/bin/hipcc")
    if found.is_known:
        found.lacking = list(hipcc.lacking())
        found.tools = hipcc.tools()
        if has_system:
            found.lacking += _lacking_from_the_system(machine)
    return found


def _prefix_with_hipcc(installation: Installation) -> str:
    """Without the devel wheel, AMD's wheels are not meant to be built against."""
    devel = [wheel for wheel in installation.wheels if basename(wheel).startswith(DEVEL)]
    for prefix in (installation.prefix, *devel):
        if installation.tree.resolve(f"{prefix}/bin/hipcc"):
            return prefix
    return ""


def _is_amds(machine: Machine, hipcc: str) -> bool:
    """Whether it is one of the two that the model describes."""
    content = machine.bytes_at(hipcc, _MAX_HIPCC_BYTES)
    return b"hipcc.pl" in content or b"HIP_CLANG_PATH" in content


def _is_foreign(part: str, path: str, installation: Installation) -> bool:
    if not path or installation.has(path):
        return False
    if part == "headers":
        return not _are_its_headers(path, installation)
    if part == "runtime":  # only the soname stays in a program
        taken = installation.tree.get(path)
        own = installation.library("libamdhip64")
        if taken and own:
            return soname_of(taken) != soname_of(own)
    return True


def _other_headers(installation: Installation) -> list[str]:
    others = []
    for directory in SYSTEM_HEADERS:
        place = f"{directory}/hip"
        has_headers = installation.tree.glob(f"{place}/hip_*.h")
        if has_headers and not _are_its_headers(place, installation):
            others.append(place)
    return others


def _are_its_headers(directory: str, installation: Installation) -> bool:
    """They are its own files, or the system has a copy of the same version."""
    machine = installation.tree
    real = machine.real(directory)
    headers = machine.glob(glob.escape(real) + "/hip_*.h")
    files = map(machine.resolve, headers)
    if all(file and installation.has(file.path) for file in files):
        return True
    own = installation.locate("include/hip/hip_version.h")
    if own is None or parent(real) not in SYSTEM_HEADERS:
        return False
    theirs = _version_in(machine, f"{real}/hip_version.h")
    return theirs == _version_in(machine, own.path)


def _version_in(machine: Machine, header: str) -> bytes:
    """All of it, if it states none."""
    content = machine.bytes_at(header, MAX_TEXT)
    numbers = _VERSION.findall(content)
    return b".".join(numbers) or content


def _other_hipcc(installation: Installation) -> str:
    """The first on PATH, if it is another's. A venv has a launcher for that of its wheels."""
    machine = installation.tree
    for directory in machine.search_path("PATH"):
        hipcc = machine.resolve(f"{directory}/hipcc")
        if hipcc is None:
            continue
        is_launcher = installation.wheels and within(installation.prefix, parent(directory))
        if is_launcher or installation.has(hipcc.path):
            break
        return f"{directory}/hipcc"
    return ""


def _lacking_from_the_system(machine: Machine) -> list[str]:
    """clang takes the C++ library of the newest GCC, even if only its C compiler is installed."""
    compilers = map(parent, machine.glob("/usr/lib*/gcc/x86_64*/*/crtbegin.o"))
    newest = max(compilers, key=lambda path: version_order(basename(path)), default="*")
    usual = f"/usr/include/c++/{basename(newest)}/cmath"
    found = machine.glob_all([usual, f"{newest}/include/g++*/cmath"])
    return [] if found else [usual]
