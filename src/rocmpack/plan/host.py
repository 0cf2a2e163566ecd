"""The files outside the prefix that make an installation work, in place of AMD's scripts."""

from collections.abc import Iterable

from rocmpack.plan.draft import Draft
from rocmpack.system.rocm import AMD_GPU_IDS, VENDORS
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import PREFIX, basename

ICD = f"{VENDORS}/amdocl64.icd"
SYSTEM_GPU_IDS = "/usr/share/libdrm/amdgpu.ids"
LICENCES = "/usr/share/licenses"
DOCS = "share/doc/"

_SET_ROOT = f"export ROCM_PATH={PREFIX}\n"
_EXTEND_PATH = (
    f'case ":$PATH:" in *:{PREFIX}/bin:*) ;; *) export PATH="$PATH:{PREFIX}/bin" ;; esac\n'
)


def add_system_files(draft: Draft) -> None:
    name = draft.recipe.name
    if draft.loader_directories:
        text = "".join(f"{directory}\n" for directory in draft.loader_directories)
        draft.add_file(f"/etc/ld.so.conf.d/{name}.conf", text, "loader-entry")
    if driver := driver_among(draft.library_names()):
        draft.add_file(ICD, f"{driver}\n", "opencl-icd")
    profile = _SET_ROOT
    if f"{PREFIX}/bin" in draft.entries:
        profile += _EXTEND_PATH
    draft.add_file(f"/etc/profile.d/{name}.sh", profile, "profile")
    if any(entry.elf and AMD_GPU_IDS in entry.elf.opens for entry in draft.binaries()):
        draft.add_link(AMD_GPU_IDS, SYSTEM_GPU_IDS, "gpu-ids-link")


def driver_among(libraries: Iterable[tuple[str, Entry]]) -> str:
    """The path of AMD's OpenCL library, by its shortest name; empty if there is none."""
    paths = [path for path, _ in libraries if library_stem(basename(path)) == "libamdocl64"]
    return min(paths, key=lambda path: (len(basename(path)), path), default="")
