"""The rules of `doctor` on doing work: do kernels load on each GPU, and does hipcc compile?"""

from rocmpack.gpu.runtime import is_at_least, since
from rocmpack.gpu.targets import without_features
from rocmpack.lint.contents import paths
from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.lint.rules.installation import Examination
from rocmpack.messages import some
from rocmpack.system.hipcc import SYSTEM_HEADERS
from rocmpack.tree.paths import basename, shown

# The variables that can lead hipcc to another's part, in the order in which they win.
_MISLEADING = {
    "compiler": ("HIP_CLANG_PATH", "ROCM_PATH", "HIP_PATH"),
    "headers": ("HIP_ROCCLR_HOME", "HIP_PATH", "ROCM_PATH"),
    "bitcode": ("DEVICE_LIB_PATH", "HIP_DEVICE_LIB_PATH", "HIP_CLANG_PATH", "ROCM_PATH"),
    "runtime": ("HIP_LIB_PATH", "HIP_PATH", "ROCM_PATH"),
}
_REMOVE_THE_DISTROS = "remove the distro's development package of HIP"


@rule("no-visible-gpu", "error", "installation")
def no_visible_gpu(found: Examination) -> Problems:
    """The machine has a GPU, and a variable keeps HIP from seeing any.

    An empty HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES hides all, and so
    does one whose first word names no GPU. HSA does not start with a malformed override.
    """
    devices = found.devices
    if devices.present and not devices.visible:
        setting = devices.settings[-1 if devices.offered else 0]
        name = setting.partition("=")[0]
        gpus = some(device.gpu for device in devices.present)
        yield Problem(name, f"with {setting}, HIP sees none of {gpus}", f"correct or unset {name}")


@rule("wrong-override", "error", "installation")
def wrong_override(found: Examination) -> Problems:
    """HSA_OVERRIDE_GFX_VERSION gives a GPU the code of another instruction set.

    It holds for every GPU, also for one that needs none. Kernels load, and then hang or crash.
    """
    for device in found.devices.visible:
        if device.has_foreign_code:
            other = without_features(device.passes_for)
            message = f"{device.override} makes {device.gpu} run the code of {other}"
            hint = (
                f"unset {device.override.partition('=')[0]}, or hide {device.gpu} while it is set"
            )
            yield Problem(device.gpu, message, hint)


@rule("blocked-gpu", "error", "installation")
def blocked_gpu(found: Examination) -> Problems:
    """A GPU has code in a library, and gets none, as HIP lists a GPU without code before it.

    HIP goes through the GPUs in order, and stops at the first that a bundle has nothing for. That
    is often an integrated one. HIP 5 aborts wherever it comes.
    """
    devices = found.devices
    needed = found.needed_kernels
    for device in devices.visible:
        served = [kernels for kernels in needed if kernels.run_on(device.passes_for)]
        blockers = {kernels.name: devices.in_the_way(device, kernels) for kernels in served}
        blocked = {name: other.gpu for name, other in blockers.items() if other}
        if blocked:
            first = some(dict.fromkeys(blocked.values()))
            message = f"{device.gpu} gets no kernels of {some(blocked)}, as HIP stops at {first}"
            setting = devices.way_to_hide(needed) or devices.way_to_hide(served)
            yield Problem(device.gpu, message, f"hide {first}: {setting}")


@rule("missing-kernel-file", "error", "installation")
def missing_kernel_file(found: Examination) -> Problems:
    """A Tensile index names a file that is not there, or cannot be read itself.

    The library starts, and crashes at the first problem of that shape. Copying only the files that
    have a GPU in their names loses the fallbacks, which all GPUs share.
    """
    hint = "install the library's data again, with its fallback files"
    for index, absent in found.unindexed.items():
        if absent:
            message = f"{shown(index)} names {some(absent)}, which is not there"
            yield Problem(absent[0], message, hint)
        else:
            yield Problem(basename(index), f"{shown(index)} is damaged", hint)


@rule("partial-xnack-archive", "error", "installation")
def partial_xnack_archive(found: Examination) -> Problems:
    """A kpack archive for an xnack mode has only some of the code objects of the plain one.

    Up to ROCm 7.14, the loader takes it in place of the plain one, and the other kernels fail with
    hipErrorInvalidImage. It is a warning where the release or the mode is not certain.
    """
    mended = since().kpack_falls_back
    if found.release and is_at_least(found.release, mended):
        return
    hint = f"remove that archive, so that the plain one is taken, or use ROCm {mended}"
    for archive, short in found.short_archives.items():
        share = f"{short.held} of the {short.in_plain} code objects of {basename(short.library)}"
        message = f"{shown(archive)} has {share}, and hides the plain archive on {short.target}"
        yield Problem(basename(archive), message, hint)


@rule("mixed-toolchain", "error", "installation")
def mixed_toolchain(found: Examination) -> Problems:
    """hipcc would take its compiler, headers, bitcode or runtime from outside this ROCm.

    clang looks in /usr/include and /usr/lib before HIP's own directories, and HIP_PATH and its kin
    lead elsewhere. It is a warning for bitcode, or if only another hipcc comes first on PATH.
    """
    compiling = found.compiling
    if compiling.platform:
        message = f"HIP_PLATFORM is {compiling.platform}, so hipcc does not build for AMD's GPUs"
        yield Problem("HIP_PLATFORM", message, "unset HIP_PLATFORM")
    if compiling.other_hipcc:
        message = f"the first hipcc on PATH is {compiling.other_hipcc}, which is not this ROCm's"
        yield Problem("hipcc", message, f"put {found.prefix}/bin first on PATH")
    for part in () if found.bad_variables else compiling.foreign:
        path = compiling.parts[part]
        causes = [
            name
            for name in _MISLEADING[part]
            if compiling.variables.get(name, found.prefix) != found.prefix
        ]
        hint = f"unset {causes[0]}" if causes else "take it off CPATH, LIBRARY_PATH and their kin"
        if path.startswith((*SYSTEM_HEADERS, "/usr/lib")) and part != "compiler":
            hint = _REMOVE_THE_DISTROS
        yield Problem(part, f"hipcc would take its {part} from {path}", hint)


@rule("shadowed-headers", "warning", "installation")
def shadowed_headers(found: Examination) -> Problems:
    """The system has the headers of another HIP.

    clang and CMake take those before this ROCm's, even where hipcc does not.
    """
    for directory in found.compiling.system_headers:
        if directory != found.compiling.parts.get("headers"):
            message = f"{directory} is of another HIP, and clang takes it before this ROCm's"
            yield Problem(directory, message, _REMOVE_THE_DISTROS)


@rule("hipcc-cannot-build", "error", "installation")
def hipcc_cannot_build(found: Examination) -> Problems:
    """hipcc is there, and a program, a header or another file that a build takes is not.

    It is a warning when applications are named, and none of them compiles.
    """
    lacking = [] if found.bad_variables else found.compiling.lacking
    own = [path for path in lacking if not path.startswith("/usr/include/")]
    if own:
        message = f"hipcc cannot build without {paths(own)}"
        yield Problem("hipcc", message, "install the whole compiler, and HIP's development files")
    for header in set(lacking) - set(own):
        message = f"hipcc cannot build without the C++ library's headers, such as {header}"
        yield Problem("libstdc++", message, "install g++, of the newest GCC that is installed")
