"""doctor on a prefix wherever it lies, on what would mislead its compiler, and on its packages."""

import shutil

import pytest

from rocmpack.doctor.examine import diagnose_directory
from rpmkit import Rpm, executable, link
from support.binaries import library, program
from support.project import LICENCE
from support.roots import (
    HIP,
    diagnosis,
    small_tree,
    the_finding,
    verdicts,
    with_bare_link,
    write,
)

pytestmark = pytest.mark.usefixtures("gcc")
OWN = "/opt/rocm-releases/6.1.0"
CLANG = "lib/llvm/lib/clang/22"
VERSION = "#define HIP_VERSION_MAJOR {}\n#define HIP_VERSION_MINOR 1\n"


def headers(major, directory="include"):
    return {
        f"{directory}/hip/hip_runtime.h": "",
        f"{directory}/hip/hip_version.h": VERSION.format(major),
    }


def sdk():
    """The files that the compiled hipcc needs."""
    files = small_tree() | headers(6) | {"amdgcn": link("lib/llvm/amdgcn"), "share/hip/version": ""}
    files["bin/hipcc"] = executable(program().data + b"HIP_CLANG_PATH")
    for name in ("clang++", "lld", "clang-offload-bundler"):
        files[f"lib/llvm/bin/{name}"] = program()
    for name in ("ocml", "ockl", "opencl"):
        files[f"lib/llvm/amdgcn/bitcode/{name}.bc"] = ""
    files[f"{CLANG}/include/__clang_hip_runtime_wrapper.h"] = ""
    files[f"{CLANG}/lib/linux/libclang_rt.builtins-x86_64.a"] = ""
    return files


@pytest.fixture
def root(project):
    return write(project.root / "root", sdk())


def test_sound_compiler_is_said_to_take_all_from_this_rocm(project, root):
    report = diagnosis(project, HIP_PATH="/opt/rocm", HIP_CLANG_PATH="/opt/rocm/lib/llvm/bin")
    assert report["findings"] == []
    assert report["hipcc"]["builds"] is True
    assert report["hipcc"]["headers"] == "/opt/rocm/include/hip"
    assert "hipcc takes its compiler, headers" in project.run("doctor", "--root", "root").stdout


@pytest.mark.parametrize("with_hipcc", [True, False])
def test_distros_headers_of_another_hip_are_named(project, root, with_hipcc):
    write(root, headers(5, "/usr/include"))
    if not with_hipcc:
        (root / "opt/rocm/bin/hipcc").unlink()
    finding = the_finding(diagnosis(project))
    assert "/usr/include/hip" in finding["message"]
    expected = ("error", "mixed-toolchain") if with_hipcc else ("warning", "shadowed-headers")
    assert (finding["severity"], finding["rule"]) == expected


def test_cpath_does_not_move_hips_own_headers_ahead_of_the_distros(project, root):
    write(root, headers(5, "/usr/include"))
    assert diagnosis(project, CPATH="/opt/rocm/include")["hipcc"]["builds"] is False
    assert diagnosis(project, CPLUS_INCLUDE_PATH="/opt/rocm/include")["hipcc"]["builds"] is True


@pytest.mark.parametrize(
    "files",
    [headers(6, "/usr/include"), {"/usr/include/hip": link("/opt/rocm/include/hip")}],
    ids=["copy", "link"],
)
def test_headers_in_usr_that_are_this_rocms_are_no_finding(project, root, files):
    write(root, files)
    assert diagnosis(project)["findings"] == []


def test_distros_hip_of_another_major_is_linked_first(project, root):
    write(root, with_bare_link("libamdhip64.so.5", directory="/usr/lib/x86_64-linux-gnu"))
    assert ("error", "mixed-toolchain", "runtime") in verdicts(diagnosis(project))


@pytest.mark.parametrize(
    "name", ["HIP_PATH", "HIP_CLANG_PATH", "DEVICE_LIB_PATH", "HIP_DEVICE_LIB_PATH", "ROCM_HOME"]
)
def test_variable_that_leads_to_nothing_is_a_finding(project, root, name):
    report = diagnosis(project, **{name: "/opt/rocm/hip"})
    assert verdicts(report) == {("error", "bad-rocm-path", name)}


@pytest.mark.parametrize(
    ("name", "value", "severity", "subject"),
    [
        ("HIP_PATH", "/srv/other", "error", "headers"),
        ("HIP_CLANG_PATH", "/srv/other/lib/llvm/bin", "error", "compiler"),
        ("CPATH", "/srv/other/include", "error", "headers"),
        ("HIP_PLATFORM", "nvidia", "error", "HIP_PLATFORM"),
        ("DEVICE_LIB_PATH", "/srv/other/amdgcn/bitcode", "warning", "bitcode"),
        ("PATH", "/srv/other/bin:/opt/rocm/bin", "warning", "hipcc"),
    ],
)
def test_variable_that_leads_to_another_rocm_is_named(
    project, root, name, value, severity, subject
):
    write(root, sdk(), "/srv/other")
    findings = diagnosis(project, **{name: value})["findings"]
    [finding] = [found for found in findings if found["subject"] == subject]
    assert (finding["rule"], finding["severity"]) == ("mixed-toolchain", severity)
    assert name in finding["hint"]


@pytest.mark.parametrize(
    "taken",
    ["lib/llvm/bin/clang-offload-bundler", "share/hip/version", "include/hip/hip_runtime.h"],
)
def test_missing_part_is_an_error_unless_the_application_does_not_compile(project, root, taken):
    (root / "opt/rocm" / taken).unlink()
    finding = the_finding(diagnosis(project))
    assert (finding["severity"], finding["message"]) == (
        "error",
        f"hipcc cannot build without {taken}",
    )
    write(project.root, {"/app": program([HIP])})
    assert verdicts(diagnosis(project, "app")) == {("warning", "hipcc-cannot-build", "hipcc")}


def test_newest_gcc_must_have_its_cxx_headers(project, root):
    system = {f"/usr/lib/gcc/x86_64-linux-gnu/{version}/crtbegin.o": "" for version in (9, 12)}
    write(
        root, system | {"/usr/lib/libc.so.6": library("libc.so.6"), "/usr/include/c++/9/cmath": ""}
    )
    assert ("error", "hipcc-cannot-build", "libstdc++") in verdicts(diagnosis(project))
    write(root, {"/usr/include/c++/12/cmath": ""})
    assert diagnosis(project)["hipcc"]["builds"] is True


@pytest.mark.parametrize("way", ["--root", "ROCM_PATH", "PATH", "named"])
def test_bitcode_is_missed_in_a_home_directory_as_in_opt(project, root, way):
    (root / "opt/rocm/amdgcn").unlink()
    write(root, {".info/version": "6.1.0"})
    in_opt = verdicts(diagnosis(project))
    assert in_opt == {("error", "missing-bitcode", "amdgcn/bitcode")}
    home = project.root / "home/me/therock"
    shutil.move(root / "opt/rocm", home)
    arguments, environment = {
        "--root": (["--root", home], {}),
        "ROCM_PATH": ([], {"ROCM_PATH": home}),
        "PATH": (["--root", "."], {"PATH": home / "bin"}),
        "named": ([home], {}),
    }[way]
    findings = project.findings("doctor", *arguments, env=environment)
    assert ("missing-bitcode", "amdgcn/bitcode") in findings


@pytest.fixture
def own_prefix(project):
    """A release with a prefix of its own, as it is staged."""
    files = LICENCE | with_bare_link(HIP) | {"lib/libamdocl64.so": library("libamdocl64.so")}
    project.bump(Rpm("part", files), top='prefix = "/opt/rocm-releases/{version}"', status=None)
    project.run("stage", "root", status=None)
    return project.root / "root"


def test_prefix_of_its_own_is_found_unasked(project, own_prefix):
    report = diagnosis(project)
    assert report["installation"] == f"{own_prefix}{OWN}"
    assert report["findings"] == []
    assert [line for line in report["unchecked"] if "module load trial-bin/6.1.0" in line]


def test_default_and_module_are_each_sound_beside_the_other(project, own_prefix):
    write(own_prefix, small_tree())
    default = diagnosis(project, ROCM_PATH="/opt/rocm")
    assert (default["findings"], default["passed_over"]) == ([], [f"{own_prefix}{OWN}"])
    loaded = diagnosis(project, ROCM_PATH=OWN, LD_LIBRARY_PATH=f"{OWN}/lib")
    assert (loaded["findings"], loaded["installation"]) == ([], f"{own_prefix}{OWN}")


def pacman_has(root, name, version, depends, file):
    record = {"desc": f"%NAME%\n{name}\n\n%DEPENDS%\n{depends}\n\n", "files": f"%FILES%\n{file}\n"}
    write(root, record, f"/var/lib/pacman/local/{name}-{version}")


def test_package_that_was_left_in_the_prefix_of_its_release_is_named(project, own_prefix):
    earlier = OWN.replace("6.1.0", "6.0.2")
    pacman_has(own_prefix, "my-bin", "6.1.0-1", "glibc", f"{OWN[1:]}/lib/")
    pacman_has(own_prefix, "my-gfx110x-bin", "6.0.2-1", "my-bin>=6.0.2", f"{earlier[1:]}/lib/")
    assert verdicts(diagnosis(project)) == {("error", "half-upgraded", "my-gfx110x-bin")}


@pytest.mark.parametrize(("host", "is_half"), [("1:10.2.0-1", True), ("1:10.1.0-3", False)])
def test_separate_packages_must_be_of_one_release(project, root, host, is_half):
    pacman_has(root, "my-bin", host, "glibc", f"opt/rocm/lib/{HIP}")
    pacman_has(root, "my-gfx110x-bin", "1:10.1.0-1", "my-bin>=1:10.1.0", "opt/rocm/.kpack/")
    pacman_has(root, "git", "2.9-1", "glibc", "usr/bin/git")
    pacman_has(root, "git-extra", "2.8-1", "git>=2.8", "usr/bin/git-extra")
    expected = {("error", "half-upgraded", "my-gfx110x-bin")} if is_half else set()
    assert verdicts(diagnosis(project)) == expected


def test_each_rocm_of_a_directory_is_diagnosed(project):
    for name in ("rocm-6.1.0", "rocm-6.2.0"):
        write(project.root, {f"lib/{HIP}": library(HIP, [f"lib{name}.so.1"])}, f"/two/{name}")
    report = diagnose_directory(project.root / "two")
    assert {"librocm-6.1.0.so.1", "librocm-6.2.0.so.1"} <= {f.subject for f in report.findings}
