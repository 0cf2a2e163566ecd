"""The files outside the prefix that make an installation work, in place of AMD's scripts."""

from collections.abc import Iterable

from rocmpack.plan.draft import Draft
from rocmpack.system.rocm import AMD_GPU_IDS, VENDORS, layout
from rocmpack.tree.entry import Entry, library_stem
from rocmpack.tree.paths import PREFIX, basename, installed

ICD = f"{VENDORS}/amdocl64.icd"
SYSTEM_GPU_IDS = "/usr/share/libdrm/amdgpu.ids"
LICENCES = "/usr/share/licenses"
DOCS = "share/doc/"
PYTHON_MODULES = f"{PREFIX}/lib/python"

_PYTHON_PATH = "python-path"
_SET_ROOT = f'[ -n "${{ROCM_PATH:-}}" ] || export ROCM_PATH={PREFIX}\n'
_EXTEND_PATH = 'case ":$PATH:" in *:{0}:*) ;; *) export PATH="$PATH:{0}" ;; esac\n'


def add_system_files(draft: Draft) -> None:
    name = draft.recipe.name
    _add_python_path(draft)
    if draft.loader_directories:
        text = "".join(f"{directory}\n" for directory in draft.loader_directories)
        draft.add_file(f"/etc/ld.so.conf.d/{name}.conf", text, "loader-entry")
    if driver := driver_among(draft.library_names()):
        draft.add_file(ICD, f"{driver}\n", "opencl-icd")
    profile = _SET_ROOT
    for directory in program_directories(draft):
        profile += _EXTEND_PATH.format(directory)
    draft.add_file(f"/etc/profile.d/{name}.sh", profile, "profile")
    for binary in draft.binaries():
        if binary.elf and AMD_GPU_IDS in binary.elf.opens:
            draft.add_link(AMD_GPU_IDS, SYSTEM_GPU_IDS, "gpu-ids-link")


def link_python_modules(draft: Draft) -> None:
    """Into a directory of their own, since AMD's has tests and a setup.py beside them."""
    for module in _python_modules(draft):
        draft.add_link(f"{PYTHON_MODULES}/{basename(module)}", module, _PYTHON_PATH)


def _python_modules(draft: Draft) -> list[str]:
    modules = map(installed, layout().python_modules)
    return [module for module in modules if f"{module}/__init__.py" in draft.entries]


def _add_python_path(draft: Draft) -> None:
    modules = _python_modules(draft)
    if not modules:
        return
    name = f"{draft.recipe.name}.pth"
    first, *others = (f"/usr/lib/{site}/{name}" for site in layout().python_sites)
    draft.add_file(first, f"{PYTHON_MODULES}\n", _PYTHON_PATH)
    if first not in draft.entries:  # the recipe drops it
        return
    module = draft.placements[f"{modules[0]}/__init__.py"]
    if module.role == "devel":
        draft.decide(first, "devel", _PYTHON_PATH)
    for path in others:
        draft.add_link(path, first, _PYTHON_PATH)


def program_directories(draft: Draft) -> list[str]:
    """Those that go on PATH."""
    wanted = dict.fromkeys(map(installed, ("bin", *draft.recipe.add_to_path)))
    return list(filter(draft.tree.resolve, wanted))


def driver_among(libraries: Iterable[tuple[str, Entry]]) -> str:
    """The path of AMD's OpenCL library, by its shortest name; empty if there is none."""
    paths = [path for path, _ in libraries if library_stem(basename(path)) == "libamdocl64"]
    return min(paths, key=lambda path: (len(basename(path)), path), default="")
