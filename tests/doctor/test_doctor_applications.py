"""doctor on applications in the shape of published wheels."""

import pytest

from rpmkit import File
from support import wheels
from support.binaries import library, program
from support.roots import HIP, diagnosis, small_tree, verdicts, with_bare_link, write
from support.wheels import HIP_7

pytestmark = pytest.mark.usefixtures("gcc")


def install(project, hip, *others, release=None):
    files = small_tree(hip)
    for soname in others:
        files |= with_bare_link(soname)
    if release:
        files[".info/version"] = release
    return write(project.root / "root", files)


@pytest.mark.parametrize(("hip", "hipblas"), [(HIP, "libhipblas.so.2"), (HIP_7, "libhipblas.so.3")])
def test_one_backend_that_resolves_is_enough(project, hip, hipblas):
    install(project, hip, hipblas)
    assert verdicts(diagnosis(project, wheels.bitsandbytes(project))) == set()


def test_only_the_backend_for_this_major_is_reported_if_none_resolves(project):
    install(project, HIP_7)
    report = diagnosis(project, wheels.bitsandbytes(project))
    assert verdicts(report) == {("error", "missing-library", "libhipblas.so.3")}


def test_backends_for_other_majors_only(project):
    install(project, "libamdhip64.so.5")
    name = wheels.bitsandbytes(project)
    assert ("error", "wrong-major", name) in verdicts(diagnosis(project, name))


def test_programs_for_two_majors_are_no_backends(project):
    install(project, HIP_7)
    write(project.root, {"/apps/tool6": program([HIP]), "/apps/tool7": program([HIP_7])})
    assert ("error", "missing-library", HIP) in verdicts(diagnosis(project, "apps"))


def test_triton_needs_only_hip(project):
    install(project, HIP_7)
    assert verdicts(diagnosis(project, wheels.triton(project))) == set()


def test_cupy_misses_hiprtc(project):
    install(project, HIP_7)
    report = diagnosis(project, wheels.cupy(project))
    assert ("error", "missing-library", "libhiprtc.so.7") in verdicts(report)


def test_prefix_that_is_only_in_a_runpath_calls_for_no_rocm_path(project):
    install(project, HIP_7, "libmigraphx_c.so.3")
    assert verdicts(diagnosis(project, wheels.onnxruntime(project))) == set()


def test_runpath_that_leads_to_another_rocm_is_followed_and_said(project):
    root = install(project, HIP)
    other = {name: library(name) for name in (HIP_7, "libmigraphx_c.so.3")}
    write(root, other, "/opt/rocm-7.2.4/lib")
    report = diagnosis(project, wheels.onnxruntime(project))
    assert verdicts(report) == set()
    assert [line for line in report["unchecked"] if "/opt/rocm-7.2.4/lib" in line]


def test_program_finds_its_own_libraries_through_origin(project):
    root = install(project, HIP)
    files = {
        "bin/tool": program([HIP, "librccl.so.1"], runpath="$ORIGIN/../lib"),
        "lib/librccl.so.1": library("librccl.so.1"),
    }
    write(root, files, "/srv/app")
    assert verdicts(diagnosis(project, "root/srv/app/bin/tool")) == set()


@pytest.mark.parametrize(
    ("hip", "release", "message"),
    [
        (HIP_7, "10.1.0", None),
        (HIP_7, "7.2.4", None),
        (HIP, "6.4.0", "built for ROCm 10 (libamdhip64.so.7), and this is ROCm 6"),
    ],
)
def test_rocm_10_has_the_hip_of_7(project, hip, release, message):
    install(project, hip, release=release)
    (project.root / "requirements.txt").write_text("jax-rocm10-plugin\n")
    findings = diagnosis(project, "requirements.txt")["findings"]
    messages = [found["message"] for found in findings if found["rule"] == "wrong-major"]
    assert messages == ([f"requirements.txt was {message}"] if message else [])


@pytest.mark.parametrize(
    ("target", "gpu", "works"),
    [
        ("gfx1100", "gfx1100", True),
        ("gfx1100", "gfx1030", False),
        ("gfx11-generic", "gfx1102", True),
        ("gfx11-generic", "gfx90a", False),
        ("amdgcnspirv", "gfx90a", True),
        ("gfx90a:xnack+", "gfx90a", False),
        ("gfx90a:xnack+", "gfx90a:xnack+", True),
    ],
)
def test_application_needs_code_for_the_gpu(project, target, gpu, works):
    install(project, HIP)
    report = diagnosis(project, wheels.llama_cpp(project, target), "--gfx", gpu)
    assert verdicts(report) == (set() if works else {("error", "no-kernel-data", gpu)})


def test_xnack_is_taken_from_the_environment(project):
    install(project, HIP)
    name = wheels.llama_cpp(project, "gfx90a:xnack+")
    assert verdicts(diagnosis(project, name, "--gfx", "gfx90a", HSA_XNACK="1")) == set()


@pytest.mark.parametrize(("gpu", "errors"), [("gfx942", 0), ("gfx1100", 1)])
def test_rocblas_in_a_wheel_is_judged_by_the_data_in_that_wheel(project, gpu, errors):
    install(project, HIP)
    files = {
        "torch/lib/librocblas.so": library("librocblas.so", [HIP]),
        "torch/lib/rocblas/library/TensileLibrary_lazy_gfx942.dat": File(b"index"),
    }
    name = wheels.wheel(project, "torch-2.5.0-cp312-cp312-linux_x86_64.whl", files)
    assert diagnosis(project, name, "--gfx", gpu)["errors"] == errors
