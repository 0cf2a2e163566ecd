"""The files outside the prefix that make an installation work, in place of AMD's scripts."""

from collections.abc import Iterable

from rocmpack.plan.draft import Draft
from rocmpack.system.rocm import AMD_GPU_IDS, VENDORS
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import PREFIX, basename, installed

ICD = f"{VENDORS}/amdocl64.icd"
SYSTEM_GPU_IDS = "/usr/share/libdrm/amdgpu.ids"
LICENCES = "/usr/share/licenses"
DOCS = "share/doc/"

_SET_ROOT = f'[ -n "${{ROCM_PATH:-}}" ] || export ROCM_PATH={PREFIX}\n'
_EXTEND_PATH = 'case ":$PATH:" in *:{0}:*) ;; *) export PATH="$PATH:{0}" ;; esac\n'


def add_system_files(draft: Draft) -> None:
    """A prefix of its own has none of these, so that it changes nothing until it is chosen."""
    if draft.recipe.prefix:
        return
    name = draft.recipe.name
    if draft.loader_directories:
        text = "".join(f"{directory}\n" for directory in draft.loader_directories)
        draft.add_file(f"/etc/ld.so.conf.d/{name}.conf", text, "loader-entry")
    if driver := driver_among(draft.library_names()):
        draft.add_file(ICD, f"{driver}\n", "opencl-icd")
    extensions = map(_EXTEND_PATH.format, program_directories(draft))
    draft.add_file(f"/etc/profile.d/{name}.sh", _SET_ROOT + "".join(extensions), "profile")
    if any(entry.elf and AMD_GPU_IDS in entry.elf.opens for entry in draft.binaries()):
        draft.add_link(AMD_GPU_IDS, SYSTEM_GPU_IDS, "gpu-ids-link")


def program_directories(draft: Draft) -> list[str]:
    """Those that go on PATH."""
    wanted = dict.fromkeys(map(installed, ("bin", *draft.recipe.add_to_path)))
    return list(filter(draft.tree.resolve, wanted))


def driver_among(libraries: Iterable[tuple[str, Entry]]) -> str:
    """The path of AMD's OpenCL library, by its shortest name; empty if there is none."""
    paths = [path for path, _ in libraries if library_stem(basename(path)) == "libamdocl64"]
    return min(paths, key=lambda path: (len(basename(path)), path), default="")
