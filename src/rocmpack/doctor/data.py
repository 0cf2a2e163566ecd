"""The files that compiling a kernel at run time takes, and the prefixes where they are sought."""

from collections.abc import Sequence

from rocmpack.doctor.installation import Installation
from rocmpack.lint.rules.installation import Examination
from rocmpack.needs.application import Application
from rocmpack.system.release import parse_release
from rocmpack.system.rocm import installations
from rocmpack.tree.entry import Entry, library_stem, soname_of

_BITCODE = "amdgcn/bitcode"
_CORE_BITCODE = ("opencl.bc", "ocml.bc", "ockl.bc")
_ROCRAND_HEADERS = "include/rocrand"


def note_missing_data(
    installation: Installation, applications: Sequence[Application], found: Examination
) -> None:
    wanted = []
    for application in applications:
        wanted += [(path, application.name) for path in application.named("data")]
        for prefix in application.prefixes:
            if not installation.tree.resolve(prefix):
                found.absent_prefixes[prefix].append(application.name)
    if any(name.startswith("oclc_") for name in _names_in(installation, _BITCODE)):
        wanted += [(f"{_BITCODE}/{name}", "the kernel compiler") for name in _CORE_BITCODE]
    for path, needer in wanted:
        if not installation.locate(path):
            found.data[path].append(needer)


def note_missing_headers(
    installation: Installation, reached: Sequence[Entry], found: Examination
) -> None:
    if _compiles_with_rocrand(found) and not _names_in(installation, _ROCRAND_HEADERS):
        for library in reached:
            if library_stem(soname_of(library)) == "libMIOpen":
                found.headers[_ROCRAND_HEADERS].append(library.path)


def _names_in(installation: Installation, path: str) -> list[str]:
    directory = installation.locate(path)
    return installation.tree.names_in(directory.path) if directory else []


def _compiles_with_rocrand(found: Examination) -> bool:
    """MIOpen's own kernels do in later releases. Before, those that it hands to hiprtc may."""
    since = parse_release(installations().rocrand_headers_since)
    if found.release is None:
        return max(found.hip_majors, default=0) >= since.major
    if found.release >= since:
        return True
    return "libhiprtc" in map(library_stem, found.offered)
