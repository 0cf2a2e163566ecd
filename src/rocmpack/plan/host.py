"""How the machine finds it all: the loader's directories, and the files outside the prefix."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Set

from rocmpack.plan.draft import Draft
from rocmpack.plan.uses import steps_on
from rocmpack.recipe.schema import LoaderChoice
from rocmpack.system.distros import is_provided, shadows_system
from rocmpack.system.loader import Loader
from rocmpack.system.process import Lookup, Process
from rocmpack.system.rocm import AMD_GPU_IDS, VENDORS, is_public_directory, is_rocms_own, layout
from rocmpack.tree.entry import Entry, library_stem, soname_of
from rocmpack.tree.paths import PREFIX, basename, installed, parent, within
from rocmpack.tree.patterns import Patterns

ICD = f"{VENDORS}/amdocl64.icd"
SYSTEM_GPU_IDS = "/usr/share/libdrm/amdgpu.ids"
LICENCES = "/usr/share/licenses"
DOCS = "share/doc/"
PYTHON_MODULES = f"{PREFIX}/lib/python"

_PYTHON_PATH = "python-path"
_SET_ROOT = f'[ -n "${{ROCM_PATH:-}}" ] || export ROCM_PATH={PREFIX}\n'
_EXTEND_PATH = 'case ":$PATH:" in *:{0}:*) ;; *) export PATH="$PATH:{0}" ;; esac\n'

SHADOWS = "shadows-system"
REACH_LINK = "reach-link"

Names = Iterable[tuple[str, Entry]]  # each path that leads to a library, with that library


def public_libraries(names: Names, choice: LoaderChoice) -> dict[str, set[str]]:
    """The sonames that each public directory offers, whether as files or as links."""
    exported = {installed(directory) for directory in choice.export}
    private = Patterns(choice.private)
    offers = defaultdict(set)
    for path, library in names:
        directory = parent(path)
        name = basename(path)
        if name != soname_of(library) or shadows_system(name):
            continue
        is_public = is_public_directory(directory) and directory not in private
        if is_public or directory in exported:
            offers[directory].add(name)
    return offers


def choose_directories(draft: Draft) -> None:
    """The fewest public directories that reach every public library."""
    offers = public_libraries(draft.library_names(), draft.recipe.loader)
    exported = {installed(directory) for directory in draft.recipe.loader.export}
    chosen = exported & draft.entries.keys()
    unreached = set[str]().union(*offers.values())
    for directory in chosen:
        unreached -= offers.get(directory, set())

    def rank(directory: str) -> tuple[int, int, str]:
        return -len(offers[directory] & unreached), len(directory), directory

    while unreached:
        best = min(offers, key=rank)
        chosen.add(best)
        unreached -= offers[best]
    draft.loader_directories = sorted(chosen)


def shadowing(names: Names, directories: Collection[str]) -> dict[str, str]:
    """The paths here that the loader would take for a system library, each with its soname."""
    found = {}
    for path, library in names:
        if parent(path) not in directories:
            continue
        soname = soname_of(library)
        if shadows_system(soname) or shadows_system(basename(path)):
            found[path] = soname
    return found


def drop_shadowing_libraries(draft: Draft) -> None:
    """Leave out bundled system libraries, which the distro then has to supply.

    One that is needed and that no distro has cannot go, and neither can one that the recipe
    claims. Lint reports both.
    """
    suspects = shadowing(draft.library_names(), draft.loader_directories)
    names = set(map(basename, suspects))
    loader = Loader(draft.tree, draft.loader_directories)
    irreplaceable = set()
    for entry in draft.binaries():
        linked = entry.elf.needed if entry.elf and entry.path not in suspects else ()
        for name in names.intersection(linked):
            needs_suspect = suspects.keys() & steps_on(loader.find(name, entry))
            if needs_suspect and not is_provided(name, draft.recipe.sonames):
                irreplaceable.add(name)
    for path, soname in suspects.items():
        if soname in irreplaceable or draft.recipe_rule(path):
            continue
        if draft.entries[path].kind == "file" and is_provided(soname, draft.recipe.sonames):
            draft.replaced.add(soname)
        draft.decide(path, "drop", SHADOWS)


def reach_private_libraries(draft: Draft) -> None:
    """Link each private library where the loader finds it for whatever links it or asks for it."""
    private = _private_libraries(draft)
    wanted = filter(None, (draft.recipe.keep, draft.recipe.expect))
    for name in (name for table in wanted for name in table.libraries):
        if name in private and is_rocms_own(name):
            _add_public_link(draft, private[name])
    # A library that is found through a link looks for its own from there, so this repeats.
    while True:
        size = len(draft.entries)
        for miss in _misses(draft, private.keys()):
            _link_for(draft, miss, private[miss.name])
        if len(draft.entries) == size:
            return


def _private_libraries(draft: Draft) -> dict[str, str]:
    """A path for each name that is not public. Of several, the nearest that runtime has."""

    def rank(path: str) -> tuple[bool, int, str]:
        return draft.placements[path].role == "devel", len(path), path

    paths = [path for path, library in draft.library_names() if _stands_for_itself(path, library)]
    public = {basename(path) for path in paths if parent(path) in draft.loader_directories}
    private: dict[str, str] = {}
    for path in sorted(paths, key=rank):
        name = basename(path)
        if name not in public:
            private.setdefault(name, path)
    return private


def _stands_for_itself(path: str, library: Entry) -> bool:
    """A sanitizer's build does not, nor does an alias such as LLVM's libgomp.so.1."""
    name = basename(path)
    is_alias = name != soname_of(library) and shadows_system(name)
    return not is_alias and "/asan/" not in path


def _misses(draft: Draft, private: Set[str]) -> list[Lookup]:
    loader = Loader(draft.tree, draft.loader_directories)

    def misses_in(processes: Iterable[Process]) -> list[Lookup]:
        misses = [miss for process in processes for miss in process.misses]
        return [miss for miss in misses if miss.name in private]

    # Few binaries link a private library, and nearly always they find it by themselves.
    askers = [entry for entry in draft.binaries() if entry.elf and private & {*entry.elf.needed}]
    if not misses_in(map(loader.load, askers)):
        return []
    return misses_in(loader.processes)


def _link_for(draft: Draft, miss: Lookup, library: str) -> None:
    """Best in a directory that only this binary searches, where any name can do no harm."""
    for directory in filter(None, map(draft.tree.resolve, miss.searched)):
        path = directory.path
        is_public = path in draft.loader_directories or is_public_directory(path)
        if directory.kind == "dir" and within(path, PREFIX) and not is_public:
            draft.add_link(f"{path}/{miss.name}", library, REACH_LINK)
            return
    # For the sake of one of AMD's tests, no unknown name is offered to every program.
    is_for_users = draft.placements[miss.requester.path].role == "runtime"
    if is_for_users or is_rocms_own(miss.name):
        _add_public_link(draft, library)


def _add_public_link(draft: Draft, library: str) -> None:
    name = basename(library)
    if not shadows_system(name) and library not in Patterns(draft.recipe.loader.private):
        draft.add_link(f"{PREFIX}/lib/{name}", library, REACH_LINK)
        choose_directories(draft)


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
