"""doctor and gpus on Python environments."""

import json
import os
import shutil

import pytest

from rpmkit import library as compiled_library
from support import wheels
from support.binaries import library
from support.roots import HIP, diagnosis, small_tree, the_finding, verdicts, with_bare_link, write
from support.wheels import HIP_7, SITE, TO_CORE, install, venv_with_rocm

pytestmark = pytest.mark.usefixtures("gcc")
ROCBLAS = "librocblas.so.5"
COMGR = "lib/libamd_comgr.so.3"
PRELOADING = """
import rocm_sdk
rocm_sdk.initialize_process(preload_shortnames=['amdhip64', 'rocblas'], check_version='7.14.0')
"""
AMDSMI = """import ctypes
_libraries = {}
def find():
    return ctypes.CDLL("libamd_smi.so")
_libraries['libamd_smi.so'] = find()
amdsmi_init = _libraries['libamd_smi.so'].amdsmi_init
amdsmi_init.restype = ctypes.c_int
try:
    amdsmi_optional = _libraries['libamd_smi.so'].amdsmi_optional
except AttributeError:
    pass
"""
NEWER_AMDSMI = AMDSMI + "amdsmi_new = _libraries['libamd_smi.so'].amdsmi_new\n"


@pytest.fixture
def site(project):
    return venv_with_rocm(project.root / "venv")


def of_venv(project, *arguments, **environment):
    return diagnosis(project, *arguments, root="venv", **environment)


def smi_library():
    return compiled_library("libamd_smi.so.26", source="int amdsmi_init(void) { return 0; }")


@pytest.mark.parametrize(
    "way", ["active", "conda", "root", "site", "named", "package", "ROCM_PATH", "in .venv"]
)
def test_sound_venv_is_examined_and_has_no_findings(project, site, way):
    install(
        site,
        "app",
        "1",
        {"app/ext.so": library("", [HIP_7], rpath="$ORIGIN/../_rocm_sdk_core/lib")},
    )
    venv = project.root / "venv"
    arguments, environment = {
        "active": ([], {"VIRTUAL_ENV": venv}),
        "conda": ([], {"CONDA_PREFIX": venv}),
        "root": (["--root", venv], {}),
        "site": (["--root", site], {}),
        "named": ([venv], {}),
        "package": ([site / "app"], {}),
        "ROCM_PATH": ([], {"ROCM_PATH": site / "_rocm_sdk_core"}),
        "in .venv": ([], {}),
    }[way]
    if way == "in .venv":
        if os.path.exists("/opt/rocm"):
            pytest.skip("this machine's ROCm comes first")
        (project.root / ".venv").symlink_to(venv)
    command = ("doctor", "--gfx", "gfx1100", "--format", "json", *arguments)
    report = json.loads(project.run(*command, env=environment).stdout)
    assert report["findings"] == []
    assert (report["layout"], report["release"]) == ("wheels", "7.14.0")
    assert report["installation"] == str(site)


def test_active_venv_comes_before_the_default_rocm_which_is_said(project):
    root = write(project.root / "root", small_tree())
    venv_with_rocm(root / "home/me/venv")
    report = diagnosis(project, VIRTUAL_ENV="/home/me/venv", ROCM_PATH="/opt/rocm")
    assert report["layout"] == "wheels"
    assert report["passed_over"] == [f"{root}/opt/rocm"]
    assert f"the ROCm in {root}/opt/rocm; name it with --root" in report["unchecked"]


def test_venv_of_an_image_is_found_unasked(project):
    site = venv_with_rocm(project.root / "root/opt/venv")
    assert diagnosis(project)["installation"] == str(site)


def test_gpus_knows_the_wheels(project, site):
    for arguments, environment in (["--root", "venv"], {}), ([], {"VIRTUAL_ENV": site.parents[2]}):
        done = project.run("gpus", "--format", "json", *arguments, env=environment)
        assert json.loads(done.stdout)["libraries"]["librocblas"]["gfx1100"] == "native"


def test_missing_gpu_wheel_is_named(project, site):
    finding = the_finding(of_venv(project, "--gfx", "gfx942"))
    assert (finding["rule"], finding["subject"]) == ("no-kernel-data", "gfx942")
    assert "install the wheel rocm-sdk-device-gfx942" in finding["hint"]


def test_no_gpu_wheel_at_all_is_an_error_without_a_gpu_too(project):
    venv_with_rocm(project.root / "venv", gpus=())
    hints = {found["rule"]: found["hint"] for found in of_venv(project)["findings"]}
    assert "rocm-sdk-device-" in hints["missing-kpack"]


def test_applications_own_gpu_wheel_is_missed(project, site):
    torch = wheels.with_kpack("libtorch_hip.so", "torch", TO_CORE)
    install(site, "torch", "2.12.0+rocm7.14.0", {"torch/lib/libtorch_hip.so": torch})
    finding = the_finding(of_venv(project, "--gfx", "gfx1100"))
    assert finding["message"] == "there are no kernels for gfx1100 in libtorch_hip.so"
    assert "torch[device-gfx1100]" in finding["hint"]

    archive = wheels.gpu.kpack("gfx1100", "libtorch_hip.so")
    install(
        site, "amd-torch-device-gfx1100", "2.12.0", {"torch/.kpack/torch_gfx1100.kpack": archive}
    )
    assert of_venv(project, "--gfx", "gfx1100")["findings"] == []


def test_wheel_of_each_family_serves_its_own_gpus(project, site):
    shutil.rmtree(site / "_rocm_sdk_libraries")
    for family, gpu in {"gfx110X_all": "gfx1100", "gfx94X_dcgpu": "gfx942"}.items():
        files = {
            f"lib/{ROCBLAS}": library(ROCBLAS, [HIP_7], rpath=TO_CORE),
            f"lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat": "",
        }
        write(site, files, f"/_rocm_sdk_libraries_{family}")
    assert of_venv(project, "--gfx", "gfx942")["findings"] == []
    assert (
        "rocm-sdk-libraries-gfx120x-all"
        in the_finding(of_venv(project, "--gfx", "gfx1201"))["hint"]
    )


@pytest.mark.parametrize(
    ("package", "version", "is_mixed"),
    [
        ("rocm-sdk-devel", "7.13.0", True),
        ("rocm-sdk-device-gfx942", "7.14.0a20260701", True),
        ("torch", "2.11.0+rocm7.13.0", True),
        ("rocm-sdk-devel", "7.14.0.post1", False),
        ("torch", "2.12.0+rocm7.14.0", False),
        ("rocm-docs-core", "1.41.0", False),
    ],
)
def test_wheels_must_be_of_one_release(project, site, package, version, is_mixed):
    install(site, package, version, {})
    findings = of_venv(project, "--gfx", "gfx1100")["findings"]
    assert [found["rule"] for found in findings] == ["mixed-wheels"] * is_mixed
    assert all(package in found["message"] for found in findings)


@pytest.mark.parametrize("home", ["migraphx/lib", "_rocm_sdk_libraries/lib/migraphx/.."])
def test_library_whose_search_path_reaches_core_alone(project, site, home):
    name = "libmigraphx_gpu.so.2"
    reaching_core = library(name, [HIP_7, ROCBLAS], runpath="$ORIGIN/../../_rocm_sdk_core/lib")
    install(site, "migraphx", "2.19", {os.path.normpath(f"{home}/{name}"): reaching_core})
    finding = the_finding(of_venv(project, "--gfx", "gfx1100"))
    assert (finding["severity"], finding["rule"]) == ("error", "missing-library")
    assert finding["subject"] == ROCBLAS
    assert name in finding["message"]


def test_what_rocm_sdk_opens_beforehand_needs_no_search_path(project, site):
    files = {"torch/lib/libtorch_hip.so": library("libtorch_hip.so", [HIP_7, ROCBLAS])}
    install(site, "torch", "2.12.0", files)
    install(site, "vision", "1", {"vision/_C.so": library("", ["libtorch_hip.so", HIP_7])})
    assert ("error", "missing-library", HIP_7) in verdicts(of_venv(project))
    write(site, {"/torch/_rocm_init.py": PRELOADING})
    assert of_venv(project, "--gfx", "gfx1100")["findings"] == []


@pytest.mark.parametrize("way", ["copy", "hard link", "link"])
def test_library_in_core_and_in_devel_must_be_one_file(project, site, way):
    core, devel = (site / f"_rocm_sdk_{wheel}" / COMGR for wheel in ("core", "devel"))
    devel.parent.mkdir(parents=True)
    {"copy": shutil.copy, "hard link": os.link, "link": os.symlink}[way](core, devel)
    findings = of_venv(project, "--gfx", "gfx1100")["findings"]
    named = [str(core) in found["message"] and str(devel) in found["message"] for found in findings]
    assert named == ([True] if way == "copy" else [])


def test_amdsmi_of_a_venv_must_match_the_wheels_library(project, site):
    write(site, {"/_rocm_sdk_core/lib/libamd_smi.so.26": smi_library()})
    install(site, "amdsmi", "7.0.2", {"amdsmi/amdsmi_wrapper.py": AMDSMI})
    assert of_venv(project, "--gfx", "gfx1100")["findings"] == []
    install(site, "amdsmi", "7.0.2", {"amdsmi/amdsmi_wrapper.py": NEWER_AMDSMI})
    finding = the_finding(of_venv(project, "--gfx", "gfx1100"))
    assert finding["subject"] == f"{site}/amdsmi/amdsmi_wrapper.py"
    assert "binds amdsmi_new, which" in finding["message"]


@pytest.mark.parametrize(
    "home",
    [f"/srv/venv/{SITE}", "/usr/local/lib/python3.9/site-packages", "/opt/rocm/share/amd_smi"],
)
def test_amdsmi_must_match_the_systems_library(project, home):
    files = small_tree() | with_bare_link("libamd_smi.so.26", smi_library())
    files |= {"/srv/venv/pyvenv.cfg": "", f"{home}/amdsmi/amdsmi_wrapper.py": NEWER_AMDSMI}
    write(project.root / "root", files)
    finding = the_finding(diagnosis(project, VIRTUAL_ENV="/srv/venv"))
    assert finding["rule"] == "mismatched-module"
    assert finding["subject"].endswith("amdsmi/amdsmi_wrapper.py")


@pytest.fixture
def torch_venv(project):
    """PyTorch's own wheel bundles HIP under its bare name, and the system has one too."""
    site = write(project.root / "root", small_tree()) / "srv/venv" / SITE
    files = {
        "torch/lib/libamdhip64.so": library(HIP),
        "torch/lib/libtorch_hip.so": library(
            "libtorch_hip.so", ["libamdhip64.so"], rpath="$ORIGIN"
        ),
    }
    install(site, "torch", "2.5.0+rocm6.2", files)
    return site


def test_module_that_links_pytorch_gets_its_hip(project, torch_venv):
    install(torch_venv, "vllm", "1", {"vllm/_C.so": library("", [HIP, "libtorch_hip.so"])})
    report = diagnosis(project, VIRTUAL_ENV="/srv/venv")
    assert report["installation"] == str(torch_venv / "torch/lib")
    assert report["findings"] == []


def test_modules_with_different_hips_are_a_warning(project, torch_venv):
    install(torch_venv, "cupy", "1", {"cupy/ext.so": library("", [HIP_7])})
    write(project.root / "root", {f"/usr/lib/{HIP_7}": library(HIP_7)})
    report = diagnosis(project, VIRTUAL_ENV="/srv/venv")
    assert verdicts(report) == {("warning", "loaded-twice", "libamdhip64.so")}


def test_active_venv_without_rocm_changes_nothing(project):
    root = write(project.root / "root", small_tree())
    install(root / "venv" / SITE, "numpy", "2", {"numpy/core.so": library("", ["libabsent.so.1"])})
    assert diagnosis(project, VIRTUAL_ENV="/venv") == diagnosis(project)


def test_wheel_is_judged_as_if_installed_beside_amds(project, site):
    files = {"app/lib/ext.so": library("", [HIP_7], rpath=TO_CORE)}
    name = wheels.wheel(project, "app-1-py3-none-any.whl", files)
    assert of_venv(project, name, "--gfx", "gfx1100")["findings"] == []


@pytest.mark.slow
def test_progress_is_shown_for_a_large_venv(project, site):
    (site / "big").mkdir()
    for number in range(50_000):
        os.link(site / "rocm_sdk/__init__.py", site / f"big/{number}.py")
    assert "looked at 50," in project.run("doctor", "venv").stderr
    assert project.run("doctor", "venv", "--quiet").stderr == ""


def test_damaged_files_of_a_package_are_not_checked(project, site):
    module = library("", [HIP_7], rpath="$ORIGIN/../_rocm_sdk_core/lib")
    install(site, "app", "1", {"app/ext.so": module, "app/tests/x.whl": ""})
    whole = (site / "app/ext.so").read_bytes()
    (site / "app/tests/cut.so").write_bytes(whole[:100])
    report = of_venv(project)
    assert report["findings"] == []
    assert [line for line in report["unchecked"] if "cut.so" in line and "x.whl" in line]
