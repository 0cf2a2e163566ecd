"""One packaging repository, walked through the stand-in's rpms and built at each release."""

import re
import sys

import pytest

from support import tools
from support.building import KINDS, bump_and_build, installed, staged
from support.distro import build_distro
from support.needing import shared
from support.releases import ADDITION, in_root, on_standin, tensorflow_python, unloadable

pytestmark = pytest.mark.standin

RELEASES = ("6.0.2", "6.1", "6.3.3", "7.14")
RPMLINT_MUST_PASS = {
    "dangling-relative-symlink",
    "dangling-symlink",
    "devel-dependency",
    "executable-stack",
    "incoherent-version-in-changelog",
    "invalid-ldconfig-symlink",
    "library-without-ldconfig-postin",
    "library-without-ldconfig-postun",
    "macro-in-comment",
    "missing-PT_GNU_STACK-section",
    "no-%build-section",
    "no-ldconfig-symlink",
    "non-conffile-in-etc",
    "non-standard-dir-perm",
    "specfile-error",
    "unversioned-explicit-provides",
    "world-writable",
    "wrong-script-interpreter",
}


@pytest.fixture(scope="module")
def project():
    with on_standin(*RELEASES) as made:
        yield made


@pytest.fixture(scope="module")
def built(project):
    builds = {}
    for release in RELEASES:
        build = builds[release] = bump_and_build(project, release)
        root = project.base / f"staged-{release}"
        build.runtime_plan = staged(project, root)
        build.whole_plan = staged(project, root, "--devel")
    return builds


@pytest.fixture(scope="module")
def install(project):
    """Installs on top of the distro's names, with dependency and conflict checks on."""
    distro = build_distro(project.base / "distro")

    def install(kind, root, *packages):
        manager = tools.pacman if kind == "arch" else tools.rpm
        if not root.exists():
            manager(root, "-U", distro[kind])
        manager(root, "-U", *packages)
        return root

    return install


def test_bare_names_load_from_the_runtime_package_alone(built, install, work):
    runtime, devel = built["6.1"].packages["arch"]
    root = install("arch", work / "root", runtime)
    names = sorted(path.name for path in (root / "opt/rocm/lib").glob("lib*.so"))
    assert {"libamdhip64.so", "librocblas.so", "libMIOpen.so", "libamdocl64.so"} <= set(names)
    assert unloadable(root, names) == ["libhipsolver.so"]  # no distro has its SuiteSparse

    install("arch", root, devel)
    assert (root / "opt/rocm/include/rocblas/rocblas.h").is_file()


def test_kernel_compiles_with_the_runtime_rpm_alone(built, install, work):
    root = install("rpm", work / "root", built["6.3.3"].packages["rpm"][0])
    assert "compiled" in in_root(root, sys.executable, shared("oracles/compile-kernel")).stdout


def test_tensorflow_imports_with_the_runtime_package_and_not_without(built, install, work):
    (work / "empty/opt").mkdir(parents=True)
    without = in_root(work / "empty", tensorflow_python(), "-c", ADDITION, check=False)
    assert "cannot open shared object" in without.stderr

    root = install("arch", work / "root", built["6.0.2"].packages["arch"][0])
    assert "sum 5" in in_root(root, tensorflow_python(), "-c", ADDITION).stdout
    assert "RWE" not in tools.run("readelf", "-lW", root / "opt/rocm/lib/libamdhip64.so").stdout


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("release", RELEASES)
def test_built_packages_equal_the_plan(built, release, kind):
    runtime, devel = built[release].files(kind)
    assert runtime == tools.files_only(built[release].runtime_plan)
    assert runtime | devel == tools.files_only(built[release].whole_plan)
    assert runtime.keys() & devel.keys() == set()


def test_every_binary_keeps_its_bytes_and_none_is_lost_unnoticed(built):
    build = built["6.1"]
    upstream = {}
    for rpm in build.out.glob("*.rpm"):
        upstream |= tools.files_only(tools.rpm_listing(rpm))
    differing = set()
    for path, content in upstream.items():
        packaged = build.whole_plan.get(path.replace("opt/rocm-6.1.0/", "opt/rocm/"))
        if packaged != content and ".build-id" not in path:
            differing.add(path.removeprefix("opt/rocm-6.1.0/"))

    announced = {
        "lib/cmake/hip/hip-targets.cmake",
        "lib/libOpenCL.so",
        "lib/libOpenCL.so.1",
        "lib/libOpenCL.so.1.2",
        "lib/llvm/bin/flang",
        "libexec/rocm_smi/rocm_smi.py",
    }
    assert differing == announced | {"amdgcn"}
    assert [path for path in announced if path.split(".so")[0] not in build.said] == []


@pytest.mark.parametrize("kind", KINDS)
def test_upgraded_root_equals_a_fresh_install(built, install, work, kind):
    for release in RELEASES:
        packages = built[release].packages[kind]
        upgraded = install(kind, work / "upgraded", *packages)
        assert installed(upgraded) == built[release].whole_plan


@pytest.mark.parametrize("kind", KINDS)
def test_devel_needs_its_exact_runtime(built, install, work, kind):
    root = install(kind, work / "root", built["7.14"].packages[kind][0])
    with pytest.raises(AssertionError, match=r"rocm-bin(\(x86-64\) )?= ?6\.3\.3-1"):
        install(kind, root, built["6.3.3"].packages[kind][1])


@pytest.mark.parametrize("release", RELEASES)
def test_pkgbuild_is_one_to_sign(built, release):
    build = built[release]
    assert (build.out / "PKGBUILD").read_text().count("\n") < 450
    assert tools.run("shellcheck", build.out / "PKGBUILD").stdout == ""
    assert build.srcinfo == (build.out / ".SRCINFO").read_text()
    assert {rule for rule, _ in build.findings} <= {"no-maintainer", "uneven-gpu-support"}


@pytest.mark.parametrize("kind", KINDS)
def test_recipes_waivers_apply_to_built_packages(project, built, kind):
    def errors(*options):
        findings = project.report("lint", *options, *built["6.1"].packages[kind])
        return {finding["subject"] for finding in findings if finding["severity"] == "error"}

    assert errors() == {"libcholmod.so.3", "libsuitesparseconfig.so.4"}
    assert errors("--recipe", "rocm-bin") == set()


def test_rpms_pass_rpmlint(built):
    build = built["6.1"]
    filters = build.out / "rocm-bin.rpmlintrc"
    files = [build.out / "rocm-bin.spec", *build.packages["rpm"]]
    report = tools.run("rpmlint", "-r", filters, *files, check=False).stdout
    assert "2 packages and 1 specfiles checked" in report
    assert RPMLINT_MUST_PASS & set(re.findall(r": [EW]: (\S+)", report)) == set()


def test_runtime_rpm_keeps_private_libraries_to_itself(built):
    runtime = built["6.1"].packages["rpm"][:1]
    provides = tools.rpm_query(runtime, "--provides")
    requires = tools.rpm_query(runtime, "--requires")
    assert "libamdhip64.so.6(hip_6.0)(64bit)" in provides
    assert "libnuma.so.1()(64bit)" in requires
    assert "libgomp" not in str(provides)
    assert not re.search(r"libLLVM|libomp|libroctracer_tool|libcholmod", str(provides + requires))
    assert str(tools.rpm_query(runtime, "--scripts")).count("/sbin/ldconfig") == 2


@pytest.mark.parametrize(
    ("release", "change"),
    [
        ("6.1", "rocprofiler-register"),
        ("6.3.3", "libhsakmt.so.1"),
        ("6.3.3", "gfx1100"),
        ("7.14", "opencl-driver"),
    ],
)
def test_summary_names_what_changed(built, release, change):
    assert change in built[release].said


def test_layout_with_a_core_directory(built, install, work):
    build = built["7.14"]
    root = install("arch", work / "root", build.packages["arch"][0])
    assert [rpm.name for rpm in build.out.glob("*.rpm") if "7.14" not in rpm.name] == []
    assert unloadable(root, ["libamdhip64.so", "librocblas.so", "libMIOpen.so"]) == []
    assert unloadable(root, ["librocm_sysdeps_z.so"]) == ["librocm_sysdeps_z.so"]
    assert (root / "opt/rocm/amdgcn/bitcode/opencl.bc").is_file()
    assert (root / "opt/rocm/core-7.14/lib/librccl.so").is_file()
    assert (root / "opt/rocm/.kpack/blas_lib_gfx942.kpack").is_file()
    assert (root / "etc/ld.so.conf.d/rocm-bin.conf").read_text() == "/opt/rocm/lib\n"
