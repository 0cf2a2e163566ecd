"""Which GPU works, as lint and doctor see it."""

import shutil

import pytest

from rocmpack.messages import RocmpackError
from rocmpack.plan.slim import check_targets
from rocmpack.system.release import Release
from rocmpack.tree.entry import Elf, Entry
from rpmkit import library, link
from support import gpu, tools
from support.needing import shared

pytestmark = pytest.mark.usefixtures("gcc")
GPU_RULES = ("uneven-gpu-support", "no-kernel-data", "missing-kpack")


def rocblas(*gpus, directory="lib"):
    indexes = {f"{directory}/rocblas/library/TensileLibrary_lazy_{gfx}.dat": "k" for gfx in gpus}
    return {f"{directory}/librocblas.so.4": library("librocblas.so.4"), **indexes}


def rocrand(*targets):
    return {"lib/librocrand.so.1": gpu.library_for("librocrand.so.1", *targets)}


def rocsparse(archives):
    files = {f".kpack/blas_lib_{name}.kpack": content for name, content in archives.items()}
    return {"lib/librocsparse.so.1": gpu.kpack_library("librocsparse.so.1", "blas_lib"), **files}


def sparse_kernels(target):
    return gpu.kpack(target, "librocsparse.so.1")


def said(project, *arguments):
    findings = project.report(*arguments)
    return [finding for finding in findings if finding["rule"] in GPU_RULES]


def linted(project, files, tables="", status=0):
    project.bump(files, tables=tables, status=status)
    return [finding["message"] for finding in said(project, "lint")]


def examined(project, files, *arguments, tables=""):
    project.bump(files, tables=tables, status=None)
    project.run("stage", "root")
    return said(project, "doctor", "--root", "root", *arguments)


WORKING = {
    "generic": ("gfx1151", lambda: rocrand("gfx11-generic")),
    "spirv": ("gfx90a", lambda: rocrand("amdgcnspirv")),
    "xnack off": ("gfx90a", lambda: rocrand("gfx90a:xnack-")),
    "xnack on": ("gfx90a:xnack+", lambda: rocrand("gfx90a:xnack+")),
    "family": ("gfx94X", lambda: rocblas("gfx942")),
    "kpack": ("MI300X", lambda: rocsparse({"gfx942": sparse_kernels("gfx942")})),
    "generic kpack": (
        "gfx1102",
        lambda: rocsparse({"gfx11-generic": sparse_kernels("gfx11-generic")}),
    ),
    "kpack with a feature": (
        "gfx90a",
        lambda: rocsparse({"gfx90a:xnack-": sparse_kernels("gfx90a:xnack-")}),
    ),
    "one index for all": (
        "gfx906",
        lambda: (
            rocblas()
            | {"lib/rocblas/library/TensileLibrary.dat": ""}
            | {"lib/rocblas/library/TensileLibrary_gfx906.co": ""}
        ),
    ),
    "directory for each GPU": (
        "gfx942",
        lambda: rocblas() | {"lib/rocblas/library/gfx942/TensileLibrary_lazy_gfx942.dat.zlib": ""},
    ),
    "linked index": (
        "gfx1031",
        lambda: (
            rocblas("gfx1030")
            | {
                "lib/rocblas/library/TensileLibrary_lazy_gfx1031.dat": link(
                    "TensileLibrary_lazy_gfx1030.dat"
                )
            }
        ),
    ),
    "library for another GPU": (
        "gfx90a",
        lambda: {"lib/librocCK_gfx942.so": gpu.library_for("librocCK_gfx942.so", "gfx942")},
    ),
}


@pytest.mark.parametrize("case", WORKING)
def test_gpu_that_has_kernels_passes(project, case):
    gfx, files = WORKING[case]
    assert examined(project, files(), "--gfx", gfx) == []


FAILING = {
    "another generation": ("gfx90a", "librocrand.so", lambda: rocrand("gfx11-generic")),
    "needs xnack": ("gfx90a", "HSA_XNACK=1", lambda: rocrand("gfx90a:xnack+")),
    "no index": (
        "gfx1010",
        "librocblas",
        lambda: rocblas("gfx90a") | {"lib/rocblas/library/Kernels.so-000-gfx1010.hsaco": ""},
    ),
    "kpack is no data": (
        "gfx942",
        "librocblas",
        lambda: rocblas() | rocsparse({"gfx942": sparse_kernels("gfx942")}),
    ),
    "no archive for it": (
        "gfx942",
        "librocsparse.so",
        lambda: rocsparse({"gfx1100": sparse_kernels("gfx1100")}),
    ),
    "archive of another library": (
        "gfx942",
        "librocsparse.so",
        lambda: rocsparse(
            {"gfx1100": sparse_kernels("gfx1100"), "gfx942": gpu.kpack("gfx942", "librocblas.so.5")}
        ),
    ),
    "renamed archive": (
        "gfx1101",
        "librocsparse.so",
        lambda: rocsparse(
            {"gfx1101": sparse_kernels("gfx1100"), "gfx90a": sparse_kernels("gfx90a")}
        ),
    ),
}


@pytest.mark.parametrize("case", FAILING)
def test_gpu_without_kernels_is_an_error(project, case):
    gfx, word, files = FAILING[case]
    [finding] = examined(project, files(), "--gfx", gfx)
    assert finding["rule"] == "no-kernel-data"
    assert finding["subject"] == gfx
    assert word in finding["message"] + finding["hint"]


def test_override_is_only_advised_if_every_library_has_the_relatives_code(project):
    [finding] = examined(project, rocblas("gfx1030") | rocrand("gfx1031"), "--gfx", "gfx1031")
    assert "HSA_OVERRIDE" not in finding["hint"]


def test_generic_code_covers_only_its_own_generation(project):
    files = rocblas("gfx90a", "gfx1100") | rocrand("gfx11-generic")
    assert linted(project, files) == ["librocrand.so has nothing for gfx90a"]


def test_library_that_is_pruned_to_nothing_keeps_its_findings(project):
    files = rocblas("gfx906") | rocrand("gfx90a", "gfx11-generic")
    pruning = '[slim]\ngfx = ["gfx906"]\nprune_libraries = true'
    assert linted(project, files, pruning) == ["librocrand.so has nothing for gfx906"]
    [finding] = examined(project, files, "--gfx", "gfx906", tables=pruning)
    assert finding["message"] == "there are no kernels for gfx906 in librocrand.so"


def test_rocblas_without_any_data_is_named(project):
    assert linted(project, rocblas()) == ["librocblas has no kernel data"]
    [finding] = examined(project, rocblas())
    assert finding["severity"] == "error"
    assert finding["message"] == "librocblas has no kernel data"


def test_copy_of_a_library_is_not_excused_by_the_original(project):
    files = rocblas("gfx90a") | rocblas(directory="lib/app")
    assert linted(project, files) == ["librocblas has no kernel data"]


def test_sanitizers_build_is_not_judged(project):
    asan = gpu.library_for("librocrand.so.1", "gfx90a:xnack+")
    assert linted(project, rocrand("gfx90a") | {"lib/asan/librocrand.so.1": asan}) == []


def test_rocblas_of_rocm_2_needs_no_data(project):
    files = {
        "lib/libhip_hcc.so": library("libhip_hcc.so"),
        "lib/librocblas.so.0": library("librocblas.so.0", ["libhip_hcc.so"]),
    }
    assert linted(project, files) == []


@pytest.mark.parametrize(
    ("archives", "cause"),
    [
        ({}, "There is no such archive"),
        ({"gfx942": "not an archive"}, "cannot be read"),
        ({"gfx942": gpu.kpack("gfx942", "librocblas.so.5")}, "They are not in"),
        ({"gfx94X": sparse_kernels("gfx942")}, "There is no such archive"),
    ],
    ids=["absent", "damaged", "another's", "named after a family"],
)
def test_library_without_its_kpack_archive_is_an_error(project, archives, cause):
    [message] = linted(project, rocsparse(archives), status=1)
    assert "lib/librocsparse.so.1" in message
    assert cause in message


def test_library_that_amd_did_not_build_for_the_recipes_gpu_is_only_a_warning(project):
    files = rocsparse({"gfx1151": sparse_kernels("gfx1151")})
    files["lib/librccl.so.1"] = gpu.kpack_library("librccl.so.1", "rccl_lib")
    messages = linted(project, files, '[slim]\ngfx = ["gfx1151"]')
    assert messages == ["librccl.so has nothing for gfx1151"]


def test_archives_from_amds_tool_are_found_until_the_library_moves(project):
    prefix = project.root / "root/opt/rocm"
    shutil.copytree(shared("data/kpack/split"), prefix, copy_function=shutil.copyfile)
    for directory in (prefix, prefix / "lib"):
        directory.chmod(0o755)
    (prefix / "lib/libamdhip64.so.7").write_bytes(library("libamdhip64.so.7").data)
    assert said(project, "lint", "root") == []
    (prefix / "lib/python").mkdir()
    (prefix / "lib/_solver.so").rename(prefix / "lib/python/_solver.so")
    [finding] = said(project, "lint", "root")
    assert finding["rule"] == "missing-kpack"


def test_flat_bundle_without_hipblaslts_data_is_named(project):
    files = rocblas("gfx1100", directory="bundle")
    files["bundle/libhipblaslt.so.0"] = library("libhipblaslt.so.0")
    for path, content in files.items():
        (project.root / path).parent.mkdir(parents=True, exist_ok=True)
        (project.root / path).write_bytes(getattr(content, "data", b""))
    [finding] = said(project, "lint", "bundle")
    assert finding["message"] == "libhipblaslt has no kernel data"


@pytest.mark.slow
def test_host_package_alone_leaves_its_kernels_to_the_packages_that_it_suggests(project, work):
    files = rocblas("gfx942") | rocsparse({"gfx942": sparse_kernels("gfx942")})
    project.bump(files, tables='[[package]]\nname = "trial-{gpu}-bin"\nper = "family"')
    built = tools.build_arch(project.out, work / "built")
    host, kernels = (package for package in built if "all-gpus" not in package.name)
    assert said(project, "lint", host) == []
    assert "trial-gfx94x-bin" in project.run("lint", host).stderr
    assert said(project, "lint", host, kernels) == []


def test_old_lock_stays_valid_for_a_gpu_without_an_index():
    rocblas_of_schema_1 = Entry("/opt/rocm/lib/librocblas.so.4", "file", elf=Elf("librocblas.so.4"))
    code = Entry("/opt/rocm/lib/rocblas/library/Kernels.so-000-gfx1010.hsaco", "file")
    check_targets(["gfx1010"], [rocblas_of_schema_1, code], Release(6, 1, 0), "old")
    with pytest.raises(RocmpackError):
        check_targets(["gfx1010"], [code], Release(6, 1, 0), "new")


def test_applications_builds_for_single_gpus_count_together(project):
    (project.root / "app").mkdir()
    for gfx in ("gfx1100", "gfx90a"):
        name = f"libbackend-{gfx}.so"
        backend = gpu.fat_library(name, [gpu.bundle([gfx], size=10)], needs=["libamdhip64.so.6"])
        (project.root / "app" / name).write_bytes(backend.data)
    hip = {"lib/libamdhip64.so.6": library("libamdhip64.so.6")}
    [finding] = examined(project, hip, "app", "--gfx", "gfx90a,gfx1030")
    assert finding["subject"] == "gfx1030"
