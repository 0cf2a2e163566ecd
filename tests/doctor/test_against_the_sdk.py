"""doctor beside the real HIP runtime and the real compiler, on seeded random machines.

ROCMPACK_TEST_MACHINES says how many of each kind are tried.
"""

import json
import os
import random
import shutil
import sys
from pathlib import Path

import pytest

import standin
from rocmpack.formats.elf.pruner import prune
from support import wheels
from support.needing import need, need_root, need_sandbox, shared
from support.project import clean_environment
from support.releases import in_root, on_standin
from support.roots import LOADER_ENTRY, diagnosis, write
from support.tools import run

pytestmark = pytest.mark.standin
MACHINES = int(os.environ.get("ROCMPACK_TEST_MACHINES", "3"))
GPUS = ("gfx1100", "gfx1100", "gfx1036", "gfx1030", "gfx942", "gfx1101")
KERNEL = """\
#include <hip/hip_runtime.h>
extern "C" __global__ void wave(float* x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }
extern "C" void launch(float* x) { wave<<<1, 64>>>(x); }
"""
BUILDS = {
    "compressed": ["--offload-arch=gfx1100", "--offload-arch=gfx1030", "--offload-compress"],
    "generic": ["--offload-arch=gfx11-generic", "--offload-arch=gfx942", "-mcode-object-version=6"],
}
WORDS = ("0", "0", "1", "1", "2", "3", "-1", " 1", "", "0x1", "GPU-0000000000000002", "GPU-00")
PARTS = """
    bin/hipvars.pm bin/hipconfig bin/rocm_agent_enumerator llvm amdgcn share/hip/version include/hip
    include/hsa lib/.hipInfo lib/libamdhip64.so lib/llvm/bin/lld lib/llvm/bin/clang-offload-bundler
    lib/llvm/bin/clang++ lib/llvm/bin/clang-19 lib/llvm/bin/llvm-objcopy lib/llvm/bin/clang++.cfg
    lib/llvm/lib/libclang-cpp.so.19.1 lib/llvm/lib/clang/19/include lib/llvm/lib/clang/19/lib
    lib/llvm/amdgcn/bitcode/ocml.bc
""".split()  # noqa: SIM905
VARIABLES = {
    "HIP_PATH": "",
    "HIP_ROCCLR_HOME": "",
    "HIP_CLANG_PATH": "/lib/llvm/bin",
    "DEVICE_LIB_PATH": "/lib/llvm/amdgcn/bitcode",
    "HIP_DEVICE_LIB_PATH": "/lib/llvm/amdgcn/bitcode",
    "CPATH": "/include",
    "CPLUS_INCLUDE_PATH": "/include",
}


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    """A root that has it in /opt/rocm."""
    need(*standin.TOOLS, "cmake", "c++", "perl")
    need_sandbox()
    root = write(tmp_path_factory.mktemp("sdk"), {LOADER_ENTRY: "/opt/rocm/lib\n"})
    (root / "opt/rocm").mkdir(parents=True)
    [tarball] = standin.mirror("sdk").glob("rocm/sdk/*10.5.0.tar.gz")
    run("tar", "-xf", tarball, "-C", root / "opt/rocm")
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def libraries(sdk):
    """The SDK's own for three GPUs, the same pruned, and others in newer forms."""
    directory = write(sdk / "srv", {"/kernel.hip": KERNEL})
    whole = shutil.copy(sdk / "opt/rocm/lib/librocrand.so.1", directory / "whole.so")
    prune(str(whole), str(directory / "pruned.so"), ["gfx1100"])
    for name, flags in BUILDS.items():
        compiler = (sdk / "opt/rocm/llvm/bin/clang++", "-O2", "-shared", "-fPIC")
        run(*compiler, *flags, directory / "kernel.hip", "-o", directory / f"{name}.so")
    return sorted(directory.glob("*.so"))


def random_gpus(chance):
    gpus = ",".join(chance.choices(GPUS, k=chance.choice([1, 2, 2, 3, 3])))
    variables = {}
    for name in ("HIP", "ROCR", "CUDA"):
        if chance.random() < 0.25:
            words = chance.choices(WORDS, k=chance.randint(1, 3))
            variables[f"{name}_VISIBLE_DEVICES"] = ",".join(words)
    if chance.random() < 0.15:
        name = "HSA_OVERRIDE_GFX_VERSION" + chance.choice(["", "", "_1"])
        variables[name] = chance.choice(["10.3.0", "11.0.0", "11.0"])
    return gpus, variables


def check(predicted, output, machine):
    """`output` has a line for each GPU in HIP's order, or one for all if HIP died."""
    lines = [line.split() for line in output.splitlines()]
    if output.startswith("every GPU"):
        assert not any(loads for _, loads in predicted), machine
    else:
        assert predicted == [(line[0].rstrip(":"), line[1] == line[3]) for line in lines], machine


def by_doctor(root, library, gpus, variables):
    """It reads the simulated kernel too."""
    command = (sys.executable, "-m", "rocmpack", "doctor", "--root", root, "--format", "json")
    environment = clean_environment() | variables | {"ROCMPACK_MIRROR": str(root)}
    done = run(shared("oracles/mock-gpu"), gpus, *command, library, check=False, env=environment)
    report = json.loads(done.stdout)
    visible = [device for device in report["devices"] if device["index"] is not None]
    visible.sort(key=lambda device: device["index"])
    failing = {found["subject"] for found in report["findings"] if found["severity"] == "error"}
    for device in visible:
        assert device["loads_kernels"] or {device["gpu"], device["passes_for"]} & failing
    return [(device["passes_for"], device["loads_kernels"]) for device in visible]


@pytest.mark.parametrize("seed", range(MACHINES))
def test_doctor_and_hip_6_agree_on_which_gpus_work(sdk, libraries, seed):
    chance = random.Random(seed)
    gpus, variables = random_gpus(chance)
    library = chance.choice([*libraries, *libraries[-2:]])
    oracles = shared("oracles")
    environment = clean_environment() | variables | {"LD_LIBRARY_PATH": str(sdk / "opt/rocm/lib")}
    command = (oracles / "mock-gpu", gpus, oracles / "load-kernels", library)
    loaded = run(*command, check=False, env=environment).stdout
    check(by_doctor(sdk, library, gpus, variables), loaded, (library, gpus, variables))


@pytest.mark.parametrize("seed", range(MACHINES))
def test_doctor_and_hip_7_agree_on_which_gpus_work(libraries, work, seed):
    need("debootstrap")
    need_root()
    chance = random.Random(f"7 {seed}")
    gpus, variables = random_gpus(chance)
    built = chance.choice(libraries)
    library = work / built.name
    library.write_bytes(built.read_bytes().replace(b"libamdhip64.so.6", b"libamdhip64.so.7"))
    settings = [f"{name}={value}" for name, value in variables.items()]
    command = ("env", *settings, "mock-gpu", gpus, "load-kernels", library.name)
    loaded = run(shared("oracles/newer-hip"), work, *command, check=False).stdout
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    root = cache / "rocm-stand-in-mirror/hip-7"
    check(by_doctor(root, library, gpus, variables), loaded, (library, gpus, variables))


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def random_compiler(chance, root):
    """Break the root at random, and return the variables to go with it."""
    prefix = root / "opt/rocm"
    (root / "usr/local/include").mkdir(parents=True)
    if chance.random() < 0.3:  # as from 6.2 on
        script = (prefix / "bin/hipcc.pl").read_text()
        lines = [line for line in script.split("\n") if '-isystem \\"$HIP_INCLUDE' not in line]
        write(root, {"bin/hipcc.pl": "\n".join(lines)})
    if chance.random() < 0.3:
        other = shutil.copytree(prefix / "include/hip", root / "usr/local/include/hip")
        version = other / "hip_version.h"
        version.write_text(version.read_text().replace("MINOR 7", "MINOR 2"))
    for part in chance.sample(PARTS, chance.choice([0, 0, 1, 1, 2])):
        remove(prefix / part)
    names = chance.sample(sorted(VARIABLES), chance.choice([0, 1, 1, 2]))
    homes = ("/opt/rocm", "/opt/other", "/opt/rocm/hip")
    return {name: chance.choice(homes) + VARIABLES[name] for name in names}


@pytest.mark.parametrize("seed", range(MACHINES))
def test_doctor_and_the_compiler_agree_on_whether_hipcc_works(sdk, project, tmp_path, seed):
    root = tmp_path / "root"
    run("cp", "-al", sdk, root)
    run("cp", "-al", sdk / "opt/rocm", root / "opt/other")
    variables = random_compiler(random.Random(seed), root)
    settings = [f"{name}={value}" for name, value in variables.items()]
    headers = ("--ro-bind", root / "usr/local/include", "/usr/local/include")
    command = ("env", "WAYS=hipcc", "PATH=/usr/bin:/bin", *settings, sys.executable)
    inside = (shared("oracles/in-root"), root, *command, shared("oracles/build-hip-project"))
    built = run("bwrap", "--dev-bind", "/", "/", *headers, *inside, check=False)
    report = diagnosis(project, "--gfx", "gfx1100", root=root, **variables)
    shutil.rmtree(root)
    assert built.stdout.startswith(("ok", "FAIL")), built.stderr
    assert report["hipcc"]["builds"] == (built.returncode == 0), (variables, built.stdout)
    assert report["errors"] or report["hipcc"]["builds"]


def test_tree_that_is_kept_for_cupy_compiles(gcc):
    need_sandbox()
    with on_standin("sdk") as project:
        files = {"cupy/cuda/cub.so": wheels.library("", ["libamdhip64.so.6"])}
        wheel = wheels.wheel(project, "cupy_rocm_6_0-13.0-cp312-cp312-linux_x86_64.whl", files)
        project.run("init", "cupy-bin", "--source", "tarball", "--for", wheel, "--gfx", "gfx1100")
        recipe = project.root / "recipes/cupy-bin.toml"
        text = recipe.read_text().replace("rocm/core/tarball", "rocm/sdk")
        recipe.write_text(text.replace("{family}", "multiarch"))
        project.run("bump", "10.5", "--recipe", "cupy-bin")
        project.run("stage", "--recipe", "cupy-bin", "root")

        source = write(project.root, {"/kernel.cpp": KERNEL}) / "kernel.cpp"
        root, code = project.root / "root", project.root / "kernel.hsaco"
        hipcc = "/opt/rocm/bin/hipcc"
        in_root(root, hipcc, "-x", "hip", "-E", "-v", "/dev/null")  # how CuPy finds the headers
        in_root(root, hipcc, "--genco", "--offload-arch=gfx1100", source, "-o", code)
        assert b"amdhsa--gfx1100" in code.read_bytes()
        assert (root / "opt/rocm/llvm/bin/llvm-objcopy").exists()
        report = diagnosis(project, wheel, "--gfx", "gfx1100")
        assert (report["errors"], report["hipcc"]["builds"]) == (0, True)
