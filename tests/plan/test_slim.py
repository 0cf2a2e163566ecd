import json
import re

import pytest

from rpmkit import Rpm, library, link, program
from support import gpu
from support.needing import shared
from support.project import LICENCE

pytestmark = pytest.mark.usefixtures("gcc")
DATA = {
    f"lib/rocblas/library/TensileLibrary_lazy_{gfx}.dat": gfx * 20_000
    for gfx in ("gfx906", "gfx90a", "gfx1030")
}
PRUNING = '[slim]\ngfx = ["gfx906"]\nprune_libraries = true'


def slim(*gpus):
    return f"[slim]\ngfx = {json.dumps(gpus)}"


def sources(project):
    return re.findall(r"source = .*/(.+?)-1\.0\.0", (project.out / ".SRCINFO").read_text())


def with_licence(name, files):
    return Rpm(name, {f"share/doc/{name}/LICENSE": name, **files})


def test_only_the_named_gpus_data_stays_of_the_real_file_names(project):
    rocblas = shared("data/names/rocblas-6.4.1-library-filenames.txt").read_text().split()
    miopen = shared("data/names/miopen-6.1.0-db-filenames.txt").read_text().split()
    paths = [f"lib/rocblas/library/{name}" for name in rocblas]
    paths += [f"share/miopen/db/{name}" for name in miopen]
    project.bump(dict.fromkeys(paths, ""), tables=slim("GFX908"))
    tree = project.staged()
    kept = [path for path in paths if path in tree]
    assert kept == [path for path in paths if "gfx908" in path or "gfx" not in path]
    assert "share/miopen/db/gfx90878.db" in kept
    assert len((project.out / "PKGBUILD").read_text().splitlines()) < 150


def test_files_are_known_as_another_gpus_by_their_path(project):
    staying = [
        "share/miopen/db/gfx908.tn.model",
        "share/miopen/db/gfx908_metadata.tn.model",
        "libexec/rocprofiler-compute/analysis_configs/gfx942/top.yaml",
        "include/hip/gfx942.h",
        ".kpack/blas_lib_gfx103X.kpack",
        ".kpack/blas_lib_gfx10-3-generic.kpack",
        "lib/libdevice_conv_operations_gfx1030.a",
    ]
    going = [
        "share/miopen/db/gfx908_ConvAsm1x1U_encoder.ktn.model",
        "share/miopen/db/gfx942.tn.model",
        ".kpack/blas_lib_gfx110X.kpack",
        ".kpack/blas_lib_gfx11-generic.kpack",
        ".kpack/blas_lib_gfx90a:xnack+.kpack",
        "lib/libMIOpenCKGroupedConv_gfx942.so",
        "lib/libdevice_conv_operations_gfx942.a",
        "lib/hipdnn_plugins/engines/arch_content/rocke/gfx942/kernels.bin",
        "lib/rdc/hsaco/gfx942/binary_search_kernels.hsaco",
        "lib/hipblaslt/library/gfx1250-strict/extop.co",
    ]
    project.bump(DATA | dict.fromkeys([*staying, *going], ""), tables=slim("gfx1030"))
    assert project.staged("--devel").keys() & {*staying, *going} == set(staying)


def test_tools_keep_their_test_kernels_when_gpus_get_packages(project):
    files = DATA | {"share/roctracer/gfx90a_copy.hsaco": ""}
    project.bump(files, tables='[[package]]\nname = "trial-{gpu}-bin"\nper = "gfx"')
    assert "share/roctracer/gfx90a_copy.hsaco" in project.staged(
        "--devel", "--package=trial-gfx906-bin"
    )


def test_per_gpu_rpms_leave_the_sources(project):
    rpms = [
        with_licence(f"blas-{gfx}", {f".kpack/blas_lib_{gfx}.kpack": ""})
        for gfx in ("gfx942", "gfx1100")
    ]
    project.bump(*rpms, tables=slim("gfx942"))
    assert sources(project) == ["blas-gfx942"]
    assert [path.name.split("-1.0")[0] for path in project.out.glob("*.rpm")] == ["blas-gfx942"]


def test_family_stands_for_the_members_that_the_release_has(project):
    project.bump(DATA, tables=slim("gfx103X", "gfx90a-xnack-"))
    assert [path for path in DATA if path not in project.staged()] == list(DATA)[:1]
    assert project.findings() == set()


def refusal(project, files, gfx):
    project.publish(Rpm("part", files))
    project.write_recipe(["part"], slim(gfx))
    return project.refused("bump", "6.1")


def test_gpu_that_the_release_lacks_is_refused_with_the_override(project):
    message = refusal(project, DATA, "gfx1031")
    assert "gfx906, gfx90a, gfx1030" in message
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in message


def test_family_that_the_release_lacks_is_refused(project):
    assert "has nothing for gfx1200" in refusal(project, DATA, "gfx120X")


def test_code_objects_without_their_index_are_no_support(project):
    names = ["Kernels.so-000-gfx1010.hsaco", "TensileLibrary_Type_SS_Contraction_l_gfx1010.dat"]
    files = DATA | {f"lib/rocblas/library/{name}": "" for name in names}
    assert "has nothing for gfx1010" in refusal(project, files, "gfx1010")


def test_summary_names_the_gpus_that_work_after_slimming(project):
    files = DATA | {"lib/librand.so.1": gpu.library_for("librand.so.1", "gfx906", "gfx90a")}
    said = project.bump(files, tables=slim("gfx90a")).stdout
    assert re.search(r"GPUs +gfx90a\n", said)


@pytest.mark.parametrize("version", [0, 3], ids=["plain", "compressed"])
def test_pruning_keeps_only_the_code_that_the_gpu_may_use(project, work, version):
    targets = ("gfx906:xnack+", "gfx90a", "gfx9-generic", "gfx11-generic", "amdgcnspirv")
    bundle = gpu.compressed(gpu.bundle(targets), version) if version else gpu.bundle(targets)
    project.bump({"lib/libfat.so.1": gpu.fat_library("libfat.so.1", [bundle])}, tables=PRUNING)
    (work / "staged.so").write_bytes(project.staged()["lib/libfat.so.1"])
    [kept] = map(gpu.code_objects, gpu.loaded_bundles(work / "staged.so"))
    assert list(kept) == list(map(gpu.identity, ["gfx906:xnack+", "gfx9-generic", "amdgcnspirv"]))


def test_gpus_knows_that_a_stub_is_no_code_and_hides_spirv(project):
    fat = gpu.library_for("libamdhip64.so.7", "gfx906", "gfx1036", "amdgcnspirv")
    project.bump({"lib/libamdhip64.so.7": fat}, tables=PRUNING)
    project.run("stage", "tree")
    for place in ([], ["--root", "tree"]):
        done = project.run("gpus", "--gfx", "gfx906,gfx1036,gfx1100", "--format", "json", *place)
        fits = json.loads(done.stdout)["overall"]
        assert fits == {"gfx906": "native", "gfx1036": "none", "gfx1100": "spirv"}


def test_libraries_keep_their_bytes_unless_pruning_is_asked_for(project):
    fat = gpu.library_for("libfat.so.1", "gfx906", "gfx90a")
    project.bump({"lib/libfat.so.1": fat}, tables=PRUNING)
    assert len(project.staged()["lib/libfat.so.1"]) < len(fat.data)
    project.bump({"lib/libfat.so.1": fat}, tables=slim("gfx906"))
    assert project.staged()["lib/libfat.so.1"] == fat.data
    assert not list(project.out.glob("*.py"))


def test_bundles_of_an_unknown_form_are_left_whole_and_named(project):
    fat = gpu.fat_library("libfat.so.1", [gpu.bundle(), gpu.compressed(gpu.bundle(), 1)])
    said = project.bump({"lib/libfat.so.1": fat}, tables=PRUNING).stdout
    assert re.search(r"left whole.*unknown form.*lib/libfat\.so\.1", said)
    assert project.staged()["lib/libfat.so.1"] == fat.data


def test_keep_takes_the_closure_of_links_opened_names_and_data(project):
    rocblas = {"lib/librocblas.so.4": library("librocblas.so.4", ["libhip_a.so.1"]), **DATA}
    hip = {"lib/libhip_a.so.1": library("libhip_a.so.1", opens=["libhsa_b.so"])}
    hsa = {"lib/libhsa_b.so.1": library("libhsa_b.so.1")}
    linker = {
        "llvm": link("lib/llvm"),
        "lib/llvm/bin/ld.lld": link("lld"),
        "lib/llvm/bin/lld": program(),
    }
    unused = {"lib/librocalution.so.1": library("librocalution.so.1", ["libgomp.so.1"])}
    project.bump(
        with_licence("rocblas", rocblas),
        with_licence("hip", hip | {"include/hsa.h": ""}),
        with_licence("hsa", hsa | {"lib/libhsa.a": ""}),
        with_licence("llvm", linker | {"lib/llvm/bin/opt": program()}),
        with_licence("rocalution", unused),
        tables='[keep]\nlibraries = ["librocblas.so"]\npaths = ["llvm/bin/ld.lld"]',
    )
    tree = project.staged("--devel")
    kept = {path for path in tree if tree[path] is not None and not path.startswith("/")}
    bare_links = ["lib/librocblas.so", "lib/libhip_a.so", "lib/libhsa_b.so"]
    licences = [f"share/doc/{name}/LICENSE" for name in ("rocblas", "hip", "hsa", "llvm")]
    assert kept == {*rocblas, *hip, *hsa, *linker, *bare_links, *licences}
    assert sources(project) == ["hip", "hsa", "llvm", "rocblas"]
    assert "libgomp" not in (project.out / ".SRCINFO").read_text()


def test_keep_takes_the_archives_that_a_library_names(project):
    libraries = {
        "lib/librocsparse.so.1": gpu.kpack_library("librocsparse.so.1", "blas_lib"),
        "lib/librocfft.so.0": gpu.kpack_library("librocfft.so.0", "fft_lib"),
    }
    project.bump(
        with_licence("sparse", libraries),
        Rpm("blas", {".kpack/blas_lib_gfx942.kpack": gpu.kpack("gfx942", "librocsparse.so.1")}),
        Rpm("fft", {".kpack/fft_lib_gfx942.kpack": gpu.kpack("gfx942", "librocfft.so.0")}),
        tables='[keep]\nlibraries = ["librocsparse.so"]',
    )
    archives = [path for path in project.staged() if path.startswith(".kpack/")]
    assert archives == [".kpack/blas_lib_gfx942.kpack"]


def test_what_is_to_be_kept_and_is_not_there_is_reported(project):
    keep = '[keep]\nlibraries = ["librocblass.so"]\npaths = ["share/a", "share/b"]'
    project.bump({"share/a": ""}, tables=keep)
    assert project.findings() == {
        ("unmatched-pattern", "librocblass.so"),
        ("unmatched-pattern", "share/b"),
    }


def test_size_answers_from_the_lock_and_predicts_the_saving(project):
    fat = gpu.fat_library("libfat.so.1", [gpu.bundle(("gfx906", "gfx90a"))])
    project.bump(
        Rpm("rocblas", DATA | LICENCE),
        Rpm("fat-devel", {"lib/libfat.so.1": fat, "lib/libfat.a": "x" * 5000}),
    )
    arguments = ("size", "--gfx", "GFX90A", "--format", "json")
    sizes = json.loads(project.run(*arguments, env={"ROCMPACK_CACHE": "/nowhere"}).stdout)
    shared_bytes = sizes["targets"].pop("shared")
    assert sizes["targets"] == {"gfx906": 220_000, "gfx90a": 220_000, "gfx1030": 140_000}
    # The lock has the library's size to two digits.
    assert shared_bytes == pytest.approx(len(fat.data) - 200_000 + 5000, abs=6000)
    assert sizes["roles"]["devel"] == pytest.approx(5000, abs=100)
    assert list(sizes["components"])[:2] == ["rocblas", "fat"]
    assert sum(sizes["components"].values()) == sizes["total"]
    assert sizes["saving"] == {"gfx": ["gfx90a"], "data": 260_000, "libraries": 100_000}
    assert "█" * 32 in project.run("size", env={"PYTHONUTF8": "1"}).stdout
    assert "did you mean gfx90a?" in project.refused("size", "--gfx", "gfx90aa")
