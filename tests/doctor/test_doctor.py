"""doctor on a staged installation, from which one piece at a time is taken away."""

import shutil

import pytest

from rpmkit import executable, library, link, program
from support.roots import HIP, write
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")
MIOPEN = "libMIOpen.so.1"
BITCODE = ("opencl", "ocml", "ockl", *(f"oclc_isa_version_{gpu}" for gpu in ("90a", 1030, 1031)))


@pytest.fixture
def root(project):
    """A healthy installation, and `app` beside it."""
    files = {
        "lib/librccl.so.1.0.60100": library("librccl.so.1", opens=["libhsa-runtime64.so"]),
        "lib/librocblas.so.4": library("librocblas.so.4", [HIP, "libz.so.1"]),
        "lib/rocblas/library/k_gfx90a.dat": "",
        "lib/rocblas/library/k_gfx1030.dat": "",
        "share/miopen/db/gfx90a68.db": "",
        "llvm": link("lib/llvm"),
        "lib/llvm/bin/ld.lld": program(),
        ".info/version": "6.1.0-82\n",
    }
    for soname in (HIP, MIOPEN, "libamdocl64.so", "libhsa-runtime64.so.1"):
        files[f"lib/{soname}"] = library(soname)
    for name in BITCODE:
        files[f"amdgcn/bitcode/{name}.bc"] = ""
    project.bump(files)
    project.run("stage", "root")
    strings = ["librocblas.so", "libMIOpen.so", "ld.lld", "opencl.bc"]
    write(project.root, {"/app": program(["librccl.so.1", HIP], strings)})
    return project.root / "root"


def doctor(project, *arguments, **environment):
    return project.findings("doctor", "--root", "root", *arguments, env=environment)


def view_with(root, *directories):
    """The start of a command that sees these directories of `root` in place of this machine's."""
    command = ["bwrap", "--dev-bind", "/", "/"]
    for name in directories:
        command += ["--bind", root / name, f"/{name}"]
    return command


def test_healthy_installation_has_no_finding(project, root):
    assert doctor(project) == set()
    assert doctor(project, "app", "--gfx", "gfx90a", ROCM_PATH="/opt/rocm") == set()


# What is taken away, with the rule, the subject and a part of the hint.
PIECES = {
    "opt/rocm/lib/librccl.so*": ("missing-library", "librccl.so.1", "install rccl"),
    "opt/rocm/lib/librocblas.so": ("missing-library", "librocblas.so", "rocblas-devel"),
    "opt/rocm/lib/libhsa-runtime64.so": ("missing-library", "libhsa-runtime64.so", "link it to"),
    "opt/rocm/*/bitcode/opencl.bc": ("missing-data", "amdgcn/bitcode/opencl.bc", "device-libs"),
    "opt/rocm/llvm": ("missing-data", "llvm/bin/ld.lld", "rocm-llvm"),
    "opt/rocm/lib/rocblas/library/*": ("no-kernel-data", "gfx90a", "install its data"),
    "opt/rocm/share/miopen/db/*": ("no-miopen-database", "gfx90a", "install its data"),
    "etc/ld.so.conf.d/*": ("no-loader-entry", "lib", "ld.so.conf.d"),
    "etc/OpenCL/vendors/*": ("missing-icd", "libamdocl64.so", "amdocl64.icd"),
}


@pytest.mark.parametrize("taken", PIECES)
def test_piece_that_is_taken_away_is_named_with_its_fix(project, root, taken):
    rule, subject, fix = PIECES[taken]
    for path in list(root.glob(taken)):
        path.unlink(missing_ok=True)
    [finding] = project.report("doctor", "--root", "root", "app", "--gfx", "gfx90a")
    assert finding["rule"] == rule
    assert finding["subject"] == subject
    assert fix in finding["hint"]
    assert finding["severity"] == ("warning" if rule == "no-miopen-database" else "error")


def test_gpu_is_read_from_the_kfd_topology_and_the_override_counts(project, root):
    topology = {
        "0/properties": "simd_count 0\ngfx_target_version 0\n",
        "1/properties": "simd_count 1\ngfx_target_version 100301\n",
    }
    write(root, topology, "/sys/class/kfd/kfd/topology/nodes")
    error, _ = project.report("doctor", "--root", "root")
    assert error["rule"] == "no-kernel-data"
    assert error["subject"] == "gfx1031"
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in error["hint"]
    assert doctor(project, HSA_OVERRIDE_GFX_VERSION="10.3.0") == {("no-miopen-database", "gfx1030")}


def test_application_built_for_another_major(project, root):
    write(project.root, {"/old": program(["libamdhip64.so.5"])})
    assert doctor(project, "old") == {
        ("wrong-major", "old"),
        ("missing-library", "libamdhip64.so.5"),
    }


def test_parts_of_two_releases(project, root):
    write(root, {"lib/libother.so.1.0.60002": library("libother.so.1")})
    assert doctor(project) == {("mixed-releases", "releases")}


def test_undefined_symbol_of_a_library(project, root):
    source = "int absent(); int f(void) { return absent(); }"
    write(root, {f"lib/{MIOPEN}": library(MIOPEN, source=source)})
    assert doctor(project) == {("unmet-symbol", "absent")}


def test_of_an_applications_undefined_symbols_only_rocms_count(project, root):
    source = "int hipNew(), PyFoo(); int f(void) { return hipNew() + PyFoo(); }"
    write(project.root, {"/ext.so": library("", [HIP], source=source)})
    assert doctor(project, "ext.so") == {("unmet-symbol", "hipNew")}


def test_symbol_version_that_the_host_lacks(project, root):
    built = library(MIOPEN, source="int getentropy(); int f(void) { return getentropy(); }")
    write(root, {f"lib/{MIOPEN}": executable(built.data.replace(b"GLIBC_2.25", b"GLIBC_9.99"))})
    assert doctor(project) == {("unmet-symbol", "GLIBC_9.99")}


def test_broken_part_is_an_error_only_for_those_who_need_it(project, root):
    write(root, {"lib/libunused.so": library("libunused.so", ["libnowhere.so.1"])})
    assert doctor(project, "app") == {("broken-component", "libnowhere.so.1")}
    assert doctor(project) == {("missing-library", "libnowhere.so.1")}


def test_shadowing_in_both_directions(project, root):
    write(root, {"lib/libOpenCL.so.1": library("libOpenCL.so.1"), f"/usr/lib/{HIP}": library(HIP)})
    assert doctor(project) == {("shadowed-library", "libOpenCL.so.1"), ("duplicate-library", HIP)}


def test_stale_loader_cache(project, root):
    write(root, {"/etc/ld.so.conf": "include /etc/ld.so.conf.d/*.conf\n"})
    run(*view_with(root, "opt", "etc"), "/sbin/ldconfig", "-X", "-i")
    assert doctor(project) == set()
    write(root, {"lib/libnew.so.1": library("libnew.so.1")})
    assert doctor(project) == {("stale-loader-cache", "/etc/ld.so.cache")}


def test_rocm_path(project, root):
    write(project.root, {"/built-in": program([HIP], ["/opt/rocm-6.0.0"])})
    assert doctor(project, ROCM_PATH="/opt/nowhere") == {("bad-rocm-path", "ROCM_PATH")}
    assert doctor(project, "built-in") == {("rocm-path-unset", "ROCM_PATH")}
    assert doctor(project, "built-in", ROCM_PATH="/opt/rocm") == set()


def test_amds_own_layout_is_found_through_absolute_links(project, root):
    (root / "opt/rocm-6.1.0").unlink()
    (root / "opt/rocm").rename(root / "opt/rocm-6.1.0")
    alternative = "/etc/alternatives/rocm"
    write(root, {"/opt/rocm": link(alternative), alternative: link("/opt/rocm-6.1.0")})
    assert doctor(project, "app", "--gfx", "gfx90a") == set()
    shutil.rmtree(root / "opt")
    assert "there is no ROCm" in project.refused("doctor", "--root", "root")


def test_prefix_elsewhere_is_found_by_rocm_path(project, root):
    shutil.rmtree(root / "etc")
    (root / "opt/rocm").rename(root / "elsewhere")
    findings = doctor(project, "app", "--gfx", "gfx90a", ROCM_PATH="/elsewhere")
    assert findings == {("missing-icd", "libamdocl64.so")}


@pytest.mark.parametrize(
    ("library_path", "severity"), [("", "error"), ("/opt/rocm/lib", "warning")]
)
def test_running_system_is_examined_without_root_option(project, root, library_path, severity):
    command = [*view_with(root, "opt"), *project.command("doctor", "app")]
    environment = project.env | {"LD_LIBRARY_PATH": library_path}
    done = run(*command, cwd=project.root, env=environment, check=False)
    assert f"{severity}[no-loader-entry]" in done.stdout
