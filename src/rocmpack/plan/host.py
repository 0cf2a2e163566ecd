"""The files outside the prefix that make an installation work, in place of AMD's scripts."""

from collections.abc import Iterable, Sequence

from rocmpack.plan.draft import Draft
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import PREFIX, basename
from rocmpack.tree.tree import Tree, library_names

LOADER_ENTRIES = "/etc/ld.so.conf.d"
ICD = "/etc/OpenCL/vendors/amdocl64.icd"
AMD_GPU_IDS = "/opt/amdgpu/share/libdrm/amdgpu.ids"
SYSTEM_GPU_IDS = "/usr/share/libdrm/amdgpu.ids"
LICENCES = "/usr/share/licenses"
DOCS = "share/doc/"

_SET_ROOT = f"export ROCM_PATH={PREFIX}\n"
_EXTEND_PATH = (
    f'case ":$PATH:" in *:{PREFIX}/bin:*) ;; *) export PATH="$PATH:{PREFIX}/bin" ;; esac\n'
)


def loader_entries(draft: Draft) -> list[str]:
    """rocmpack's own, and any that the recipe adds."""
    return [path for path in draft.under(LOADER_ENTRIES) if draft.entries[path].kind != "dir"]


def add_system_files(draft: Draft, directories: Sequence[str]) -> None:
    name = draft.recipe.name
    if directories:
        text = "".join(f"{directory}\n" for directory in directories)
        draft.add_file(f"{LOADER_ENTRIES}/{name}.conf", text, "loader-entry")
    if driver := driver_among(draft.library_names()):
        draft.add_file(ICD, f"{driver}\n", "opencl-icd")
    profile = _SET_ROOT
    if f"{PREFIX}/bin" in draft.entries:
        profile += _EXTEND_PATH
    draft.add_file(f"/etc/profile.d/{name}.sh", profile, "profile")
    if any(map(reads_gpu_ids, draft.binaries())):
        draft.add_link(AMD_GPU_IDS, SYSTEM_GPU_IDS, "gpu-ids-link")


def reads_gpu_ids(entry: Entry) -> bool:
    return entry.elf is not None and AMD_GPU_IDS in entry.elf.opens


def opencl_driver(tree: Tree) -> str:
    return driver_among(library_names(tree))


def driver_among(libraries: Iterable[tuple[str, Entry]]) -> str:
    """The path of AMD's OpenCL library, by its shortest name; empty if there is none."""
    paths = [path for path, _ in libraries if library_stem(basename(path)) == "libamdocl64"]
    return min(paths, key=lambda path: (len(basename(path)), path), default="")
