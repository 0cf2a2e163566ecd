"""Other jobs on the stand-in: the oldest layout, a very large library, and one application."""

import json
import re
import sys

import pytest

import standin
from support import tools
from support.needing import shared
from support.releases import (
    ADDITION,
    TENSORFLOW,
    in_root,
    on_standin,
    tensorflow_python,
    unloadable,
    wheel,
)

pytestmark = pytest.mark.standin

LIBRARIES_OF_2_0 = (
    "libhip_hcc.so",
    "libhsa-runtime64.so",
    "libhiprand.so",
    "libamdocl64.so",
    "libMIOpen.so",
    "libhsakmt.so",
    "librocfft.so",
)
LOADED_BY_TENSORFLOW = (
    "librccl.so.1",
    "libamdhip64.so",
    "librocblas.so",
    "libMIOpen.so",
    "libhipfft.so",
    "librocrand.so",
    "librocsolver.so",
    "libhipsparse.so",
    "libhipblaslt.so",
    "libroctracer64.so",
)
# What AMD's repository lacks, and leaves to the distro.
THE_DISTROS = ("glibc", "numactl-libs", "elfutils-libelf", "libdrm", "suitesparse", "/bin/sh")
ROCSPARSE = "opt/rocm/lib/librocsparse.so.0.1"


@pytest.fixture(scope="module")
def oldest():
    with on_standin("2.0") as project:
        project.run("bump", "2.0")
        project.ours = tools.build_arch(project.out, project.base / "ours")
        project.handwritten = shared("data/recipes/rocm-bin-2.0.PKGBUILD")
        yield project


def test_oldest_layout_exports_what_its_hand_written_recipe_does(oldest, work):
    root = work / "root"
    tools.pacman_install(root, oldest.ours[0])
    assert unloadable(root, LIBRARIES_OF_2_0) == []
    exported = (root / "etc/ld.so.conf.d/rocm-bin.conf").read_text().split()
    assert set(exported) == set(re.findall(r"\t(/opt/\S+)", oldest.handwritten.read_text()))


def test_hand_written_package_has_faults_that_ours_lacks(oldest, work):
    theirs = work / "theirs"
    oldest.run("fetch", "--recipe", "rocm-bin", "--into", theirs)
    (theirs / "PKGBUILD").write_text(oldest.handwritten.read_text())
    tools.makepkg(theirs, "--skipchecksums")  # its sums are AMD's
    assert oldest.findings("lint", *theirs.glob("*.pkg.tar.zst")) >= {
        ("shadowed-library", "libOpenCL.so.1"),
        ("missing-icd", "libamdocl64.so"),
        ("missing-bare-link", "librocblas.so"),
    }
    assert {rule for rule, _ in oldest.findings("lint", *oldest.ours)} == {"missing-licence"}


def test_adopted_recipe_takes_the_same_rpms(oldest):
    oldest.run("init", "adopted-bin", "--from", oldest.handwritten)
    oldest.run("bump", "2.0", "--recipe", "adopted-bin")
    taken = {path.name for path in (oldest.root / "out/adopted-bin").glob("*.rpm")}
    assert taken == set(re.findall(r"\S+\.rpm", oldest.handwritten.read_text()))


def test_closure_is_that_of_dnf(work):
    provides = "\n".join(f"Provides: {name}" for name in (*THE_DISTROS, "perl = 5.36"))
    (work / "distro.spec").write_text(tools.DISTRO_SPEC.format(name="distro", provides=provides))
    distro = tools.build_rpm(work, work / "top")[0].parent
    tools.run("createrepo_c", distro)

    with on_standin("6.1") as project:
        ours = project.run("bump", "6.1", "--dry-run").stdout.split()
    options = [
        f"--repofrompath=rocm,{project.mirror}/rocm/rhel9/6.1/main",
        f"--repofrompath=distro,{distro}",
        "--setopt=reposdir=/nowhere",
        f"--installroot={work}/root",
        "--releasever=9",
        "--nogpgcheck",
        "--assumeno",
    ]
    table = tools.run("dnf", *options, "install", "rocm-ml-sdk", "rocm-opencl-sdk", check=False)
    rows = re.findall(r"(\S+)\s+x86_64\s+(\S+)\s+rocm\s", table.stdout)
    assert set(ours) == {f"{name}-{version}.x86_64.rpm" for name, version in rows}


@pytest.fixture(scope="module")
def large():
    """5.2.3 has a library of 1.3 GB."""
    with on_standin("5.2.3", name="trial-bin") as project:
        project.recipe_file.parent.mkdir()
        project.recipe_file.write_text(standin.TRIAL_RECIPE)
        command = ["/usr/bin/time", "-f", "%M", *project.command("bump", "5.2.3")]
        done = tools.run(*command, cwd=project.root, env=project.env, check=False)
        project.peak_kb = int(done.stderr.split()[-1])
        project.first_findings = project.findings()
        yield project


def test_large_library_is_scanned_in_little_memory(large):
    assert large.peak_kb < 200_000
    unresolved = {name for rule, name in large.first_findings if rule == "unresolved-soname"}
    assert unresolved == {"libedit.so.2", "libz3.so.4"}  # Debian's own


def test_large_library_is_pruned_to_one_gpu(large, work):
    large.run("stage", work / "whole", status=1)
    slim = '[slim]\ngfx = ["gfx906"]\nprune_libraries = true\n'
    large.recipe_file.write_text(standin.TRIAL_RECIPE + slim)
    large.run("render", status=1)
    large.run("stage", work / "pruned", status=1)

    whole = work / "whole" / ROCSPARSE
    pruned = work / "pruned" / ROCSPARSE
    assert whole.stat().st_size >= 6 * pruned.stat().st_size
    wanted = [line for line in gpu_code(whole) if "gfx906" in line]
    assert wanted
    assert [line for line in gpu_code(pruned) if "gfx906" in line] == wanted
    assert tools.run("readelf", "--all", "--wide", pruned).stderr == ""
    assert unloadable(work / "pruned", ["librocsparse.so", "librocrand.so"]) == []

    runtime = tools.build_arch(large.out, work / "built")[0]
    assert tools.arch_listing(runtime)[ROCSPARSE] == tools.digest(pruned)


def gpu_code(library):
    return tools.run(sys.executable, shared("oracles/gpu-code"), library).stdout.splitlines()


def test_tensorflow_on_one_gpu():
    application = wheel(TENSORFLOW)
    with on_standin("6.0.2", "6.1", name="tf-bin") as project:
        project.run("init", "tf-bin", "--for", application, "--gfx", "gfx90a")
        for release in ("6.0.2", "6.1"):
            root = project.root / release
            if release == "6.1":  # its hipSOLVER does not load, so go on as the manual says
                assert "libhipsolver.so does not" in project.run("bump", release, status=1).stdout
                kept, heading, expected = project.recipe_file.read_text().partition("\n[expect]")
                expected = re.sub(r".*libhipsolver.*\n", "", expected, count=1)
                project.recipe_file.write_text(kept + heading + expected)
            project.run("bump", release)
            project.run("stage", root)
            assert_has_only_what_tensorflow_needs(root)
            project.run("doctor", "--root", root, "--gfx", "gfx90a", application)
        added = in_root(project.root / "6.0.2", tensorflow_python(), "-c", ADDITION)
        assert "sum 5" in added.stdout

        for path in ("lib/librccl.so.1", "lib/libhipblaslt.so", "amdgcn/bitcode/opencl.bc"):
            (root / "opt/rocm" / path).unlink()
        findings = project.report("doctor", "--root", root, application)
        missed = {finding["subject"] for finding in findings if finding["severity"] == "error"}
        assert missed >= {"librccl.so.1", "libhipblaslt.so", "amdgcn/bitcode/opencl.bc"}


def assert_has_only_what_tensorflow_needs(root):
    assert unloadable(root, LOADED_BY_TENSORFLOW) == []
    for path in ("lib/libhipsolver.so", "amdgcn/bitcode/opencl.bc", "llvm/bin/ld.lld"):
        assert (root / "opt/rocm" / path).is_file()
    names = [path.name for path in root.rglob("*")]
    assert "TensileLibrary_lazy_gfx90a.dat" in names
    unwanted = re.compile(r"gfx(?!90a|908\S*\.tn\.model)|rocalution|\.a$")
    assert [name for name in names if unwanted.search(name)] == []


@pytest.mark.parametrize(
    ("requirement", "profile", "major", "expected"),
    [
        (TENSORFLOW, "TensorFlow", 6, {"librccl.so.1", "libhipblaslt.so", "llvm/bin/ld.lld"}),
        ("jax-rocm60-pjrt", "JAX", 6, {"libMIOpen.so.1", "amdgcn/bitcode/opencl.bc"}),
        ("cupy-rocm-5-0", "CuPy", 5, {"libamdhip64.so.5", "libhipfft.so", "bin/hipcc"}),
    ],
)
def test_needs_of_published_wheels(project, requirement, profile, major, expected):
    shared("mirror/build")
    [found] = json.loads(project.run("needs", "--format", "json", wheel(requirement)).stdout)
    assert found["profiles"] == [profile]
    assert found["rocm_major"] == major
    assert expected <= {need["name"] for need in found["needs"]}


def test_doctor_agrees_with_the_loader_on_symbol_versions():
    with on_standin("6.3.3") as project:
        project.run("bump", "6.3.3")
        project.run("stage", "root")
        fails_to_load = bool(unloadable(project.root / "root", ["libamdhip64.so"]))
        findings = project.findings("doctor", "--root", "root")
        assert (("unmet-symbol", "CXXABI_1.3.15") in findings) == fails_to_load
