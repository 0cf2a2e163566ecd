"""`rocmpack test` on the stand-in's working SDK, beside the judges of ../shared."""

import json
import os
import random
import shutil
import sys

import pytest

import standin
from support import tools
from support.needing import need, need_sandbox, shared
from support.releases import in_root, on_standin, unloadable

pytestmark = pytest.mark.standin

RECIPE = """\
name = "sdk-bin"
maintainer = "M <m@example.invalid>"

[source]
url = "https://stable.repo.amd.com/rocm/sdk"
tarballs = ["therock-dist-linux-multiarch-{version}.tar.gz"]

BREAKAGE

[[package]]
name = "{stem}-{gpu}-bin"
per = "family"
"""
KINDS = {"load", "compile", "build", "kernels"}
PROGRAMS = ("hipcc", "enable_language(HIP)", "hip::device")
BREAKAGES = int(os.environ.get("ROCMPACK_TEST_BREAKAGES", "2"))
WAYS = {
    "dropped": '[[rule]]\npaths = ["{}"]\nrole = "drop"',
    "in devel": '[[rule]]\npaths = ["{}"]\nrole = "devel"',
    "in a package of its own": '[[package]]\nname = "sdk-part-bin"\npaths = ["{}"]',
}
PARTS = """
    lib/libamd_comgr.so* lib/libhsa-runtime64.so* lib/libhiprtc-builtins.so* lib/libamdhip64.so
    lib/libhiprtc.so lib/libhsakmt.so* lib/llvm/lib/libLLVM.so* lib/llvm/lib/libclang-cpp.so*
    lib/llvm/amdgcn/bitcode/ocml.bc lib/llvm/amdgcn/bitcode/oclc_isa_version_1100.bc amdgcn
    lib/llvm/bin/lld lib/llvm/bin/clang-offload-bundler lib/llvm/bin/clang++.cfg llvm
    lib/llvm/bin/llvm-objcopy lib/llvm/lib/clang/19/lib lib/llvm/lib/clang/19/include/stddef.h
    include/hip/hip_version.h include/hip/hip_runtime_api.h include/hsa include/amd_comgr
    bin/hipcc bin/hipvars.pm bin/hipconfig share/hip/version lib/.hipInfo lib/cmake/amd_comgr
    lib/cmake/AMDDeviceLibs lib/cmake/hip-lang lib/cmake/hip/hip-targets.cmake
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def pinned():
    need_sandbox()
    need("cmake", "make", "c++")
    with on_standin("sdk", name="sdk-bin") as project:
        project.recipe_file.parent.mkdir()
        project.recipe_file.write_text(RECIPE.replace("BREAKAGE", ""))
        project.run("bump", "10.5")
        yield project


@pytest.fixture
def sdk(pinned):
    yield pinned
    pinned.recipe_file.write_text(RECIPE.replace("BREAKAGE", ""))
    pinned.run("render")


def checks_of(project, *arguments, status=0):
    done = project.run("test", "--format", "json", *arguments, status=status)
    return json.loads(done.stdout)["checks"]


def subjects(checks, kind):
    return {check["subject"] for check in checks if check["check"] == kind}


def test_lock_passes_every_check_on_a_gpu_of_each_family(sdk):
    checks = checks_of(sdk, "--strict")
    assert {check["result"] for check in checks} == {"passed"}
    assert subjects(checks, "compile") == {"gfx942", "gfx1036", "gfx1100"}
    assert subjects(checks, "build") >= {*PROGRAMS, "find_package(hip)", "find_package(hiprtc)"}
    loaded = [check["detail"] for check in checks if check["check"] == "kernels"]
    assert loaded == ["2 kernels load"] * 3


@pytest.mark.parametrize("build", [tools.build_arch, tools.build_rpm])
def test_built_packages_pass_every_check(sdk, build):
    packages = build(sdk.out, sdk.base / build.__name__)
    checks = checks_of(sdk, "--strict", "--gfx", "gfx1100", *packages)
    assert {check["check"] for check in checks if check["result"] == "passed"} == KINDS


def test_named_gpu_without_kernels_fails(sdk):
    no_compiler = '[[rule]]\npaths = ["bin/hipcc", "**/cmake"]\nrole = "drop"'  # saves time
    sdk.recipe_file.write_text(RECIPE.replace("BREAKAGE", no_compiler))
    checks = checks_of(sdk, "--gfx", "gfx1030", status=1)
    failed = {check["subject"] for check in checks if check["result"] == "failed"}
    assert failed == {"librocblas.so.5 on gfx1030", "librocrand.so.1 on gfx1030"}


def seeded_breakages():
    pairs = [(part, way) for part in PARTS for way in WAYS]
    return random.Random(20).sample(pairs, BREAKAGES)


@pytest.mark.parametrize(("part", "way"), seeded_breakages())
def test_breakage_gets_the_judges_verdict(sdk, part, way):
    sdk.recipe_file.write_text(RECIPE.replace("BREAKAGE", WAYS[way].format(part)))
    linted = sdk.run("render", status=None).returncode
    checks = checks_of(sdk, "--gfx", "gfx1100", status=None)
    judged = [
        check for check in checks if check["check"] != "build" or check["subject"] in PROGRAMS
    ]
    failing = {check["check"] for check in judged if check["result"] == "failed"}
    print(f"{part} {way}: lint exits {linted}, and test fails {sorted(failing)}")
    assert failing == failing_for_the_judges(sdk, checks)


def failing_for_the_judges(project, checks):
    def fails(root, *command):
        return in_root(root, *command, check=False).returncode != 0

    def staged(*packages):
        root = project.base / "-".join(["root", *packages])
        shutil.rmtree(root, ignore_errors=True)
        project.run("stage", root, *(f"--package={name}" for name in packages), status=None)
        return root

    owners = {check["subject"]: check["package"] for check in checks if check["check"] == "load"}
    roots = {owner: staged(owner) for owner in {"sdk-devel-bin", *owners.values()}}
    with_gpu = staged("sdk-gfx110x-bin")
    building = ["env", "ROCM_PATH=/opt/rocm", sys.executable, shared("oracles/build-hip-project")]
    on_gpu = [shared("oracles/mock-gpu"), "gfx1100", sys.executable, shared("oracles/load-kernels")]
    verdicts = {
        "load": any(unloadable(roots[owners[soname]], [soname]) for soname in owners),
        "compile": fails(with_gpu, sys.executable, shared("oracles/compile-kernel")),
        "build": fails(roots["sdk-devel-bin"], *building),
        "kernels": fails(with_gpu, *on_gpu, "/opt/rocm/lib/librocrand.so.1"),
    }
    return {kind for kind, has_failed in verdicts.items() if has_failed}


@pytest.mark.parametrize(("release", "skipped"), [("6.1", "libhipsolver.so.0"), ("10.1", "")])
def test_every_library_of_a_release_loads_or_is_waived(release, skipped):
    with on_standin(release) as project:
        project.env["ROCMPACK_KEY"] = str(standin.key_of(project.mirror, release))
        project.run("bump", release)
        checks = checks_of(project, "--gfx", "gfx1100", status=None)
    loads = [check for check in checks if check["check"] == "load"]
    assert len(loads) > 20
    others = {check["subject"]: check["result"] for check in loads if check["result"] != "passed"}
    assert others == ({skipped: "skipped"} if skipped else {})
