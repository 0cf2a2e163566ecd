"""Small wheels in the shape of published ones."""

import zipfile

import msgspec

from rpmkit import library as compiled_library
from support import gpu
from support.binaries import library
from support.roots import write

HIP_7 = "libamdhip64.so.7"
SITE = "lib/python3.12/site-packages"
TO_CORE = "$ORIGIN:$ORIGIN/../../_rocm_sdk_core/lib"


def wheel(project, name, files):
    """`files` maps paths to a `File`."""
    (project.root / name).parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(project.root / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, file in files.items():
            archive.writestr(path, file.data)
    return name


def cupy(project):
    """The name of hiprtc is in no string that can be read."""
    header = "/opt/rocm-7.0.0/lib/llvm/bin/../../../include/hip/hip_runtime.h"
    files = {"cupy/cuda/cub.cpython-312.so": compiled_library("", [HIP_7], [header])}
    return wheel(project, "cupy_rocm_7_0-14.2.0-cp312-cp312-linux_x86_64.whl", files)


def bitsandbytes(project):
    links = {
        "cuda128": ["libcudart.so.12"],
        "rocm64": ["libhipblas.so.2"],
        "rocm70": ["libhipblas.so.3"],
        "rocm714": ["libhipblas.so.3", "librocrand.so.1"],
    }
    files = {
        f"bitsandbytes/libbitsandbytes_{backend}.so": library("", needs, runpath="/opt/rocm-6.4.4")
        for backend, needs in links.items()
    }
    return wheel(project, "bitsandbytes-0.50.2-py3-none-linux_x86_64.whl", files)


def triton(project):
    """It has lld built in, and a profiler for each vendor."""
    linker = ["ld.lld", "lld is a generic driver.", "libhipblaslt.so"]
    files = {
        "triton/_C/libtriton.so": compiled_library("", opens=linker),
        "triton/_C/libproton.so": compiled_library("", opens=["libroctracer64.so"]),
        "triton/backends/nvidia/libcupti.so": compiled_library("", opens=["libOpenCL.so.1"]),
    }
    return wheel(project, "triton-3.9.0-cp312-abi3-linux_x86_64.whl", files)


def onnxruntime(project):
    provider = library("", ["libmigraphx_c.so.3", HIP_7], runpath="/opt/rocm-7.2.4/lib:")
    files = {"onnxruntime/capi/libonnxruntime_providers_migraphx.so": provider}
    return wheel(project, "onnxruntime_migraphx-1.27.1-cp312-cp312-linux_x86_64.whl", files)


def llama_cpp(project, *targets):
    files = {"llama_cpp/lib/libggml-hip.so": gpu.library_for("libggml-hip.so", *targets)}
    return wheel(project, "llama_cpp_python-0.3.0-cp312-cp312-linux_x86_64.whl", files)


def with_kpack(soname, group, runpath):
    """A library that links HIP, and has its kernels in ../.kpack/GROUP_TARGET.kpack."""
    paths = [f"../.kpack/{group}_@GFXARCH@.kpack"]
    reference = msgspec.msgpack.encode(
        {"kpack_search_paths": paths, "kernel_name": f"lib/{soname}"}
    )
    section = '__attribute__((section(".rocm_kpack_ref"), used))'
    source = f"{section} const char reference[] = {{{', '.join(map(str, reference))}}};\n"
    return compiled_library(soname, [HIP_7], runpath=runpath, source=source)


def install(site, package, version, files):
    """`files` maps paths in site-packages to a `File` or to text."""
    record = f"{package.replace('-', '_')}-{version}.dist-info/METADATA"
    write(site, {record: f"Name: {package}\n", **files}, prefix="")


def venv_with_rocm(venv, version="7.14.0", gpus=("gfx1100",)):
    """AMD's wheels, as TheRock lays them out. Returns its site-packages."""
    site = venv / SITE
    write(venv, {"/pyvenv.cfg": "home = /usr/bin\n"})
    comgr = "libamd_comgr.so.3"
    core = {
        f"_rocm_sdk_core/lib/{HIP_7}": library(HIP_7, [comgr], rpath="$ORIGIN"),
        f"_rocm_sdk_core/lib/{comgr}": library(comgr),
        "_rocm_sdk_core/lib/llvm/amdgcn/bitcode/ocml.bc": "",
    }
    rocblas = with_kpack("librocblas.so.5", "blas_lib", TO_CORE)
    install(site, "rocm", version, {"rocm_sdk/__init__.py": ""})
    install(site, "rocm-sdk-core", version, core)
    install(
        site, "rocm-sdk-libraries", version, {"_rocm_sdk_libraries/lib/librocblas.so.5": rocblas}
    )
    for name in gpus:
        index = f"lib/rocblas/library/{name}/TensileLibrary_lazy_{name}.dat"
        files = {f".kpack/blas_lib_{name}.kpack": gpu.kpack(name, "librocblas.so.5"), index: ""}
        device = {f"_rocm_sdk_libraries/{path}": content for path, content in files.items()}
        install(site, f"rocm-sdk-device-{name}", version, device)
    return site
