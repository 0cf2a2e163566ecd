"""doctor on a distro's ROCm and on an application's bundle, and lint's rules on a prefix."""

import json

import pytest

from rpmkit import executable, link
from rpmkit import library as compiled_library
from rpmkit import program as compiled_program
from support.binaries import library
from support.roots import HIP, diagnosis, small_tree, verdicts, with_bare_link, write

pytestmark = pytest.mark.usefixtures("gcc")
ROCBLAS = "librocblas.so.4"
BITCODE = ("opencl", "ocml", "ockl", "oclc_isa_version_1100", "oclc_isa_version_942")
# The libraries, rocBLAS's data beside them, the bitcode, and the linker.
DISTROS = {
    "Fedora": (
        "/usr/lib64",
        "rocblas/library",
        "/usr/lib64/rocm/llvm/lib/clang/19/lib/amdgcn/bitcode",
        "/usr/lib64/rocm/llvm/bin/ld.lld",
    ),
    "Debian": (
        "/usr/lib/x86_64-linux-gnu",
        "rocblas/4.4.0/library",
        "/usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode",
        "/usr/lib/llvm-17/bin/ld.lld",
    ),
}
ICD = "/opt/rocm/lib/libamdocl64.so\n"
FAULTS = {
    "build-host-runpath": lambda: {f"lib/{HIP}": library(HIP, runpath="/home/builder")},
    "build-id-links": lambda: {"/usr/lib/.build-id/a/b": link(f"/opt/rocm/lib/{HIP}")},
    "duplicate-icd": lambda: {
        "lib/libamdocl64.so": library("libamdocl64.so"),
        "/etc/OpenCL/vendors/a.icd": ICD,
        "/etc/OpenCL/vendors/b.icd": ICD,
    },
    "missing-bitcode": lambda: {"lib/llvm/amdgcn/bitcode/ocml.bc": ""},
    "missing-gpu-ids": lambda: {
        f"lib/{HIP}": compiled_library(HIP, opens=["/opt/amdgpu/share/libdrm/amdgpu.ids"])
    },
    "unresolved-dlopen": lambda: {f"lib/{HIP}": compiled_library(HIP, opens=["libamd_comgr.so"])},
    "unresolved-interpreter": lambda: {"bin/tool": executable("#!/usr/libexec/platform-python\n")},
}


@pytest.mark.parametrize("rule", FAULTS)
def test_doctor_finds_what_lint_finds(project, rule):
    write(project.root / "root", small_tree() | FAULTS[rule]())
    of_lint = verdicts({"findings": project.report("lint", "root")})
    assert {found_by for _, found_by, _ in of_lint} == {rule}
    assert verdicts(diagnosis(project)) == of_lint


@pytest.fixture(params=DISTROS)
def distro(request, project):
    libraries, data, bitcode, linker = DISTROS[request.param]
    files = with_bare_link(HIP, directory=libraries)
    files |= with_bare_link(ROCBLAS, library(ROCBLAS, [HIP]), libraries)
    files |= {f"{bitcode}/{name}.bc": "" for name in BITCODE}
    files[f"{libraries}/{data}/TensileLibrary_lazy_gfx1100.dat"] = ""
    files[linker] = compiled_program()
    # Other software, with a name like ROCm's and a fault of its own.
    files[f"{libraries}/libroc.so.0"] = library("libroc.so.0", ["libnowhere.so.1"])
    write(project.root / "root", files)
    return project.root / "root" / libraries.lstrip("/")


def test_distros_rocm_is_examined(project, distro):
    write(project.root, {"/app": compiled_program([ROCBLAS], ["ld.lld", "opencl.bc"])})
    report = diagnosis(project, "app", "--gfx", "gfx1100")
    assert report["layout"] == "distro"
    assert verdicts(report) == set()
    assert verdicts(diagnosis(project, ROCM_PATH="/usr")) == set()


def test_distros_rocm_lacks_data_for_another_gpu(project, distro):
    report = diagnosis(project, "--gfx", "MI300X")
    assert verdicts(report) == {("error", "no-kernel-data", "gfx942")}


def test_distros_rocm_lacks_a_library(project, distro):
    for path in distro.glob("libamdhip64*"):
        path.unlink()
    [finding] = diagnosis(project)["findings"]
    assert finding["subject"] == HIP
    assert finding["hint"].startswith("install the distro's package")


def test_system_without_rocm_is_refused(project):
    write(project.root / "root", {"/usr/lib/libroc.so.0": library("libroc.so.0")})
    assert "there is no ROCm" in project.refused("doctor", "--root", "root")


@pytest.fixture
def bundle(project):
    """It has rocBLAS's data, and not hipBLASLt's."""
    files = {
        HIP: library(HIP),
        ROCBLAS: library(ROCBLAS, [HIP, "libhipblaslt.so.0", "libdrm.so.2"]),
        "libhipblaslt.so.0": library("libhipblaslt.so.0", [HIP]),
        "libdrm.so.2": library("libdrm.so.2"),
        "libggml-hip.so": library("libggml-hip.so", [ROCBLAS]),
        "rocblas/library/TensileLibrary_lazy_gfx1201.dat": "",
    }
    write(project.root, files, "/root/usr/lib/ollama/rocm")
    return project.root / "root/usr/lib/ollama/rocm"


@pytest.mark.parametrize("way", ["ROCM_PATH", "ROCM_PATH in a root", "root", "application"])
def test_flat_bundle_is_examined(project, bundle, way):
    arguments, environment = {
        "ROCM_PATH": ([], {"ROCM_PATH": str(bundle)}),
        "ROCM_PATH in a root": (["--root", "root"], {"ROCM_PATH": "/usr/lib/ollama/rocm"}),
        "root": (["--root", bundle], {}),
        "application": ([bundle.parent], {}),
    }[way]
    command = ("doctor", "--gfx", "gfx1201", "--format", "json", *arguments)
    [finding] = json.loads(project.run(*command, env=environment, status=1).stdout)["findings"]
    assert finding["message"] == "there are no kernels for gfx1201 in libhipblaslt"

    write(bundle, {"/hipblaslt/library/TensileLibrary_lazy_gfx1201.dat": ""})
    assert json.loads(project.run(*command, env=environment).stdout)["findings"] == []


def test_application_with_a_bundle_is_judged_by_that_and_not_by_the_systems(project, bundle):
    write(project.root / "root", small_tree())
    assert diagnosis(project, bundle.parent)["installation"] == str(bundle)


def test_bundle_that_lacks_a_library_of_rocm(project, bundle):
    (bundle / HIP).unlink()
    report = diagnosis(project, ROCM_PATH="/usr/lib/ollama/rocm")
    assert ("error", "missing-library", HIP) in verdicts(report)


def test_no_gpu_is_said_in_text_and_in_json(project):
    write(project.root / "root", small_tree())
    report = diagnosis(project)
    if report["gpus"]:
        pytest.skip("this machine has a GPU")
    assert "no GPU was found" in report["unchecked"][0]
    assert report["unchecked"][0] in project.run("doctor", "--root", "root").stdout


@pytest.mark.parametrize(
    ("typed", "lacking"),
    [
        ("Radeon RX 7900 XTX", set()),
        ("gfx110X", {"gfx1101", "gfx1102", "gfx1103"}),
        ("gfx1100,gfx94X", {"gfx942"}),
    ],
)
def test_gpus_are_named_as_people_name_them(project, typed, lacking):
    files = with_bare_link(ROCBLAS) | {"lib/rocblas/library/TensileLibrary_lazy_gfx1100.dat": ""}
    write(project.root / "root", small_tree() | files)
    report = diagnosis(project, "--gfx", typed)
    assert verdicts(report) == {("error", "no-kernel-data", gpu) for gpu in lacking}


def test_missing_rocrand_headers_are_named(project):
    root = write(project.root / "root", small_tree() | with_bare_link("libMIOpen.so.1"))
    missing = ("warning", "missing-kernel-headers", "include/rocrand")
    assert verdicts(diagnosis(project)) == {missing}
    write(root, {"include/rocrand/rocrand_xorwow.h": ""})
    assert verdicts(diagnosis(project)) == set()
