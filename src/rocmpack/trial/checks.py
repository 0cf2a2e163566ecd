"""The four kinds of check: what each one runs, and which packages it may see."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct, structs

from rocmpack.gpu.kernels import Kernels
from rocmpack.gpu.support import by_library
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import PREFIX, basename, parent
from rocmpack.trial.packages import Packages
from rocmpack.trial.sandbox import PROBES, script_of, settings

Kind = Literal["load", "compile", "build", "kernels"]

KINDS: tuple[Kind, ...] = ("load", "compile", "build", "kernels")
SECONDS: dict[Kind, int] = {"load": 30, "compile": 90, "build": 180, "kernels": 90}

_PROOFS: dict[Kind, str] = {
    "load": "it opens",
    "compile": r"\d+ bytes of code",
    "build": "it builds and starts|it is found|its flags work",
    "kernels": r"\d+ kernels load",
}
_PROGRAM = f"{PROBES}/program.cpp"
_BUILD_PROBE = ("cc", "-rdynamic", "-pthread", f"{PROBES}/load_kernels.c", "-ldl", "-oload_kernels")
_CMAKE_FILE = re.compile(
    r"/(?:lib|lib64|share)/(?:[^/]+/)?cmake/(?:[^/]+/)?([^/]+)(?:-c|C)onfig\.cmake"
)
_PC_FILE = re.compile(r"/(?:lib|lib64|share)/pkgconfig/[^/]+\.pc")


class Check(Struct, frozen=True):
    kind: Kind
    subject: str
    package: str  # the one that it is about
    present: frozenset[str] = frozenset()  # all that it sees
    script: str = ""  # empty if there is nothing to run
    tools: tuple[str, ...] = ()  # of the host's
    file: str = ""  # the CMake or .pc file that it starts from
    gpu: str = ""  # to simulate
    obstacle: str = ""  # why there is nothing to run
    lacks: str = ""  # the kernels that have nothing for `gpu`, as a waiver names them
    is_elsewhere: bool = False  # a package that it does not see has them

    @property
    def proof(self) -> str:
        """The line that a probe prints once it is through."""
        return _PROOFS[self.kind]


def checks_of(packages: Packages, gpus: Sequence[str], seconds: int) -> list[Check]:
    """`seconds` is the time that each kernel has to load."""
    return [
        *_loads(packages),
        *_compilations(packages, gpus),
        *_builds(packages, gpus),
        *_kernel_loads(packages, gpus, seconds),
    ]


def _loads(packages: Packages) -> Iterator[Check]:
    for soname, library in packages.public.items():
        owner = packages.contents.owners[library.path]
        script = script_of(_python("open_library.py", soname))
        yield Check("load", soname, owner, packages.installed_with(owner), script, ("python3",))


def _compilations(packages: Packages, gpus: Sequence[str]) -> Iterator[Check]:
    runtime = packages.runtime
    library = packages.library("libhiprtc")
    if library is None:
        yield Check("compile", "hiprtc", runtime, obstacle="the packages have no hiprtc")
        return
    owner = packages.contents.owners[library.path]
    if owner == packages.devel and not packages.contents.recipe.keep:
        owner = runtime  # only [keep] may leave it to devel
    present = packages.installed_with(runtime, owner)
    for gpu in gpus:
        script = script_of(_python("compile_kernel.py", gpu))
        yield Check("compile", gpu, owner, present, script, ("python3",))


def _builds(packages: Packages, gpus: Sequence[str]) -> Iterator[Check]:
    devel = packages.devel
    check = Check("build", "hipcc", devel, packages.installed_with(devel))
    yield from _programs(packages, gpus, check)
    yield from _cmake_packages(packages, check)
    yield from _pc_files(packages, check)


def _programs(packages: Packages, gpus: Sequence[str], check: Check) -> Iterator[Check]:
    """An SDK has both hipcc and HIP's CMake files, so either one calls for all the ways."""
    prefix = packages.prefix
    hipcc = f"{prefix}/bin/hipcc"
    clang = f"{prefix}/llvm/bin/clang++"
    has_cmake = packages.contents.tree.resolve(f"{PREFIX}/lib/cmake/hip")
    if not has_cmake and not packages.contents.tree.resolve(f"{PREFIX}/bin/hipcc"):
        yield structs.replace(check, obstacle="the packages have no hipcc")
        return
    has_devel = has_cmake or packages.devel != packages.runtime
    if not has_devel and not packages.contents.recipe.keep:  # [keep] may ask for hipcc alone
        yield structs.replace(check, obstacle="none of the packages has HIP's development files")
        return
    targets = [f"--offload-arch={gpu}" for gpu in gpus]
    script = script_of([hipcc, *targets, _PROGRAM, "-o", "program"], ["./program"])
    yield structs.replace(check, script=script, tools=("c++",))
    if not has_devel:
        return
    # hipcc has shown that each GPU can be built for.
    ways = {
        "enable_language(HIP)": [
            "-DLANGUAGE=ON",
            f"-DCMAKE_HIP_COMPILER={clang}",
            f"-DCMAKE_HIP_ARCHITECTURES={gpus[0]}",
        ],
        "hip::device": [f"-DCMAKE_CXX_COMPILER={clang}", f"-DGPU_TARGETS={gpus[0]}"],
    }
    for subject, options in ways.items():
        script = script_of(_cmake(prefix, *options), ["cmake", "--build", "."], ["./program"])
        yield structs.replace(check, subject=subject, script=script, tools=("cmake", "make", "c++"))


def _cmake_packages(packages: Packages, check: Check) -> Iterator[Check]:
    # The compilers are the host's, so finding out whether they work would only cost time.
    trusting = ("-DCMAKE_C_COMPILER_WORKS=ON", "-DCMAKE_CXX_COMPILER_WORKS=ON")
    for path, found in _matching(packages, _CMAKE_FILE, "onfig.cmake"):
        name = found[1]
        # CMake looks only in directories that are named after the package.
        is_findable = f"/{name}".lower() in parent(found[0]).lower()
        if is_findable and name not in settings().internal_cmake_packages:
            command = _cmake(packages.prefix, f"-DPACKAGE={name}", *trusting)
            yield _about(packages, path, check, f"find_package({name})", command)


def _pc_files(packages: Packages, check: Check) -> Iterator[Check]:
    paths = [path for path, _ in _matching(packages, _PC_FILE, ".pc")]
    directories = ":".join(sorted({packages.placed(parent(path)) for path in paths}))
    for path in paths:
        command = ["sh", f"{PROBES}/use_pc_file.sh", packages.placed(path), directories]
        about = _about(packages, path, check, basename(path), command)
        yield structs.replace(about, tools=("pkg-config", "c++"))


def _matching(
    packages: Packages, pattern: re.Pattern[str], ending: str
) -> Iterator[tuple[str, re.Match[str]]]:
    paths = [path for path in packages.contents.tree.entries if path.endswith(ending)]
    for path in sorted(paths):
        if found := pattern.fullmatch(path, len(PREFIX)):
            yield path, found


def _about(packages: Packages, path: str, check: Check, subject: str, command: list[str]) -> Check:
    """Whoever builds against a file has devel, and the package that the file is in."""
    owner = packages.contents.owners[path]
    return structs.replace(
        check,
        subject=subject,
        package=owner,
        file=path,
        present=packages.installed_with(packages.devel, owner),
        script=script_of(command),
        tools=("cmake", "make", "c++"),
    )


def _kernel_loads(packages: Packages, gpus: Sequence[str], seconds: int) -> Iterator[Check]:
    everywhere = by_library(packages.contents.kernels)
    for soname, library in packages.public.items():
        needed = everywhere.get(library_stem(soname), [])
        for gpu in gpus if needed else ():
            owner = packages.contents.owners[library.path]
            present = packages.installed_with(packages.runtime, owner, *packages.for_gpu(gpu))
            check = Check("kernels", f"{soname} on {gpu}", owner, present, gpu=gpu)
            installed = packages.kernels_of(present).get(library_stem(soname), [])
            if lacks := _without_code(needed, gpu):
                yield structs.replace(check, lacks=lacks)
            elif lacks := _without_code(installed, gpu):
                yield structs.replace(check, lacks=lacks, is_elsewhere=True)
            else:
                command = ["./load_kernels", packages.placed(library.path), str(seconds)]
                script = script_of(_BUILD_PROBE, command)
                yield structs.replace(check, script=script, tools=("cc",))


def _without_code(stores: Sequence[Kernels], gpu: str) -> str:
    """Tensile's kernels are never registered with HIP, so only their files can show this."""
    return next((kernels.name for kernels in stores if not kernels.run_on(gpu)), "")


def _python(probe: str, argument: str) -> list[str]:
    return ["python3", "-I", "-S", f"{PROBES}/{probe}", argument]


def _cmake(prefix: str, *options: str) -> list[str]:
    return ["cmake", "-S", PROBES, "-B", ".", f"-DCMAKE_PREFIX_PATH={prefix}", *options]
