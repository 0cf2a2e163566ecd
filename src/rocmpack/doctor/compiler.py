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
        if not stated or any(machine.resolve(f"{stated}/{sign}") for sign in signs):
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
    stated = {name: machine.stated(name) for name in DIRECTORY_VARIABLES}
    found.variables = {name: path for name, path in stated.items() if path}
    searches = {name: machine.search_path(name) for name in SEARCH_VARIABLES}
    hipcc = Hipcc(machine, prefix, found.variables, searches)
    found.parts = hipcc.parts
    found.foreign = [
        part for part, path in hipcc.parts.items() if _is_foreign(part, path, installation)
    ]
    found.other_hipcc = _other_hipcc(installation)
    if machine.environment.get("HIP_PLATFORM", "") not in _AMDS_PLATFORMS:
        found.platform = machine.environment["HIP_PLATFORM"]
    found.is_known = _is_amds(machine, f"{prefix}/bin/hipcc")
    if found.is_known:
        found.lacking = list(hipcc.lacking())
        found.lacking += _lacking_from_the_system(machine) if has_system else ()
        found.tools = hipcc.tools()
    return found


def _prefix_with_hipcc(installation: Installation) -> str:
    """Without the devel wheel, AMD's wheels are not meant to be built against."""
    prefixes = [installation.prefix]
    prefixes += (wheel for wheel in installation.wheels if basename(wheel).startswith(DEVEL))
    return next((path for path in prefixes if installation.tree.resolve(f"{path}/bin/hipcc")), "")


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
        taken, own = installation.tree.get(path), installation.library("libamdhip64")
        return not (taken and own and soname_of(taken) == soname_of(own))
    return True


def _other_headers(installation: Installation) -> list[str]:
    machine = installation.tree
    places = [f"{directory}/hip" for directory in SYSTEM_HEADERS]
    holding = [place for place in places if machine.glob(f"{place}/hip_*.h")]
    return [place for place in holding if not _are_its_headers(place, installation)]


def _are_its_headers(directory: str, installation: Installation) -> bool:
    """They are its own files, or the system has a copy of the same version."""
    machine = installation.tree
    real = machine.route(directory).end
    files = map(machine.resolve, machine.glob(f"{glob.escape(real)}/hip_*.h"))
    if all(file and installation.has(file.path) for file in files):
        return True
    own = installation.locate("include/hip/hip_version.h")
    if own is None or parent(real) not in SYSTEM_HEADERS:
        return False
    theirs = machine.bytes_at(f"{real}/hip_version.h", MAX_TEXT)
    ours = machine.bytes_at(own.path, MAX_TEXT)
    return (_VERSION.findall(theirs) or theirs) == (_VERSION.findall(ours) or ours)


def _other_hipcc(installation: Installation) -> str:
    """The first on PATH, if it is another's. A venv has a launcher for that of its wheels."""
    machine = installation.tree
    for directory in machine.search_path("PATH"):
        if hipcc := machine.resolve(f"{directory}/hipcc"):
            is_launcher = installation.wheels and within(installation.prefix, parent(directory))
            return "" if is_launcher or installation.has(hipcc.path) else f"{directory}/hipcc"
    return ""


def _lacking_from_the_system(machine: Machine) -> list[str]:
    """clang takes the C++ library of the newest GCC, even if only its C compiler is installed."""
    compilers = map(parent, machine.glob("/usr/lib*/gcc/x86_64*/*/crtbegin.o"))
    newest = max(compilers, key=lambda path: version_order(basename(path)), default="*")
    usual = f"/usr/include/c++/{basename(newest)}/cmath"
    return [] if machine.glob(usual) or machine.glob(f"{newest}/include/g++*/cmath") else [usual]
