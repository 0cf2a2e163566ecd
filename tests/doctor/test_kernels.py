"""doctor on the GPUs that HIP sees, and on whether their kernels are really there."""

import json
import struct
import zlib

import msgspec
import pytest

from support import gpu
from support.roots import (
    HIP,
    add_gpus,
    diagnosis,
    small_tree,
    the_finding,
    verdicts,
    with_bare_link,
    write,
)
from support.wheels import HIP_7

pytestmark = pytest.mark.usefixtures("gcc")
RAND = "librocrand.so.1"
DATA = "lib/rocblas/library"
FALLBACK = "TensileLibrary_Type_SS_Contraction_l_Ailk_Bljk_Cijk_Dijk_fallback"
TUNED = "TensileLibrary_Type_HH_Contraction_l_Ailk_Bljk_Cijk_Dijk_gfx1100"


def machine(project, gpus, targets=("gfx1030", "gfx1100"), hip=HIP):
    files = small_tree(hip) | with_bare_link(RAND, gpu.library_for(RAND, *targets))
    return add_gpus(write(project.root / "root", files), *gpus)


def loading(report):
    """Whether each GPU loads its kernels, in HIP's order."""
    visible = [device for device in report["devices"] if device["index"] is not None]
    visible.sort(key=lambda device: device["index"])
    return [(device["gpu"], device["loads_kernels"]) for device in visible]


def test_integrated_gpu_without_code_blocks_the_other_until_it_is_hidden(project):
    machine(project, ["gfx1036", "gfx1100"])
    report = diagnosis(project)
    assert verdicts(report) == {
        ("error", "no-kernel-data", "gfx1036"),
        ("error", "blocked-gpu", "gfx1100"),
    }
    for finding in report["findings"]:
        assert "set HIP_VISIBLE_DEVICES=1" in finding["hint"]
        assert "HSA_OVERRIDE" not in finding["hint"]
    assert verdicts(diagnosis(project, HIP_VISIBLE_DEVICES="1")) == set()


def test_gpu_without_code_that_comes_later_blocks_nothing(project):
    machine(project, ["gfx1100", "gfx1036"])
    assert loading(diagnosis(project)) == [("gfx1100", True), ("gfx1036", False)]


def test_hip_5_stops_at_any_gpu_without_code(project):
    machine(project, ["gfx1100", "gfx1036"], hip="libamdhip64.so.5")
    assert ("error", "blocked-gpu", "gfx1100") in verdicts(diagnosis(project))


def test_gpu_without_tensile_data_blocks_nothing(project):
    files = small_tree() | with_bare_link("librocblas.so.4")
    files |= {f"{DATA}/TensileLibrary_lazy_{name}.dat": "" for name in ("gfx1030", "gfx1100")}
    add_gpus(write(project.root / "root", files), "gfx1036", "gfx1100")
    finding = the_finding(diagnosis(project))
    assert finding["hint"].startswith("hide it: set HIP_VISIBLE_DEVICES=1;")
    assert "HSA_OVERRIDE" not in finding["hint"]


def test_override_is_not_advised_for_one_of_several_named_gpus(project):
    machine(project, [])
    assert "HSA_OVERRIDE" in the_finding(diagnosis(project, "--gfx", "gfx1036"))["hint"]
    assert "HSA_OVERRIDE" not in the_finding(diagnosis(project, "--gfx", "gfx1036,gfx1100"))["hint"]


def test_override_that_breaks_the_other_gpu_is_named(project):
    machine(project, ["gfx1036", "gfx1100"])
    report = diagnosis(project, HSA_OVERRIDE_GFX_VERSION="10.3.0")
    assert verdicts(report) == {("error", "wrong-override", "gfx1100")}
    assert verdicts(diagnosis(project, HSA_OVERRIDE_GFX_VERSION_1="10.3.0")) == set()


@pytest.mark.parametrize(
    ("environment", "seen"),
    [
        ({"HIP_VISIBLE_DEVICES": "2,0"}, "gfx942 gfx1030"),
        ({"HIP_VISIBLE_DEVICES": "1,1,0"}, "gfx1100 gfx1030"),
        ({"HIP_VISIBLE_DEVICES": "1, 0"}, "gfx1100"),
        ({"HIP_VISIBLE_DEVICES": "1,7,0"}, "gfx1100"),
        ({"HIP_VISIBLE_DEVICES": "GPU-0000000000000003"}, "gfx942"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "gfx1100"),
        ({"CUDA_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "0"}, "gfx1030"),
        ({"ROCR_VISIBLE_DEVICES": "2, 0"}, "gfx942 gfx1030"),
        ({"ROCR_VISIBLE_DEVICES": "1,1,0"}, "gfx1100"),
        ({"ROCR_VISIBLE_DEVICES": "gpu-0000000000000002"}, "gfx1100"),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, "gfx942"),
    ],
)
def test_variables_choose_and_order_the_gpus(project, environment, seen):
    gpus = ["gfx1030", "gfx1100", "gfx942"]
    machine(project, gpus, targets=gpus)
    assert diagnosis(project, **environment)["gpus"] == seen.split()


@pytest.mark.parametrize(
    "environment",
    [
        {"HIP_VISIBLE_DEVICES": "-1"},
        {"CUDA_VISIBLE_DEVICES": ""},
        {"ROCR_VISIBLE_DEVICES": "5"},
        {"ROCR_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "1"},
        {"HSA_OVERRIDE_GFX_VERSION": "11"},
    ],
)
def test_variable_that_hides_every_gpu_is_named(project, environment):
    machine(project, ["gfx1030", "gfx1100"])
    report = diagnosis(project, **environment)
    errors = {verdict for verdict in verdicts(report) if verdict[0] == "error"}
    assert errors == {("error", "no-visible-gpu", list(environment)[-1])}


@pytest.mark.parametrize(
    ("environment", "advice"),
    [
        ({"HIP_VISIBLE_DEVICES": "0"}, "set HIP_VISIBLE_DEVICES=1"),
        ({"ROCR_VISIBLE_DEVICES": "1,0"}, "set HIP_VISIBLE_DEVICES=0"),
        ({"ROCR_VISIBLE_DEVICES": "0"}, "set ROCR_VISIBLE_DEVICES=1"),
    ],
)
def test_advice_to_hide_heeds_what_is_set_and_works(project, environment, advice):
    machine(project, ["gfx1036", "gfx1100"])
    assert advice in the_finding(diagnosis(project, **environment))["hint"]
    name, value = advice.removeprefix("set ").split("=")
    assert loading(diagnosis(project, **environment | {name: value})) == [("gfx1100", True)]


def test_gpu_that_a_container_was_not_given_does_not_count(project):
    write(machine(project, ["gfx1036", "gfx1100"]), {"/dev/dri/renderD129": ""})
    assert loading(diagnosis(project)) == [("gfx1100", True)]


def test_tenth_node_comes_after_the_second(project):
    machine(project, ["gfx1030"] * 9 + ["gfx1100"])
    assert diagnosis(project, HIP_VISIBLE_DEVICES="9")["gpus"] == ["gfx1100"]


def of_version(target, version):
    """A bundle whose code starts as a GPU's ELF file of that code object version does."""
    plain = bytearray(gpu.bundle([target], size=9000))
    plain[gpu.PAGE : gpu.PAGE + 20] = struct.pack(
        "<4s5B7xHH", b"\x7fELF", 2, 1, 1, 64, version - 2, 3, 224
    )
    return bytes(plain)


FORMS = {
    "compressed": (lambda: gpu.compressed(gpu.bundle(["gfx1100"], size=9000), 2), "6.1", "6.2"),
    "for gfx11-generic": (lambda: gpu.bundle(["gfx11-generic"], size=9000), "6.3", "6.4"),
    "SPIR-V": (lambda: gpu.bundle(["amdgcnspirv"], size=9000), "6.3", "6.4"),
    "of code object version 6": (lambda: of_version("gfx1100", 6), "6.1", "6.2"),
}


@pytest.mark.parametrize("form", FORMS)
def test_code_counts_only_if_the_trees_own_hip_reads_its_form(project, form):
    bundle, too_early, first = FORMS[form]
    files = small_tree() | with_bare_link(RAND, gpu.fat_library(RAND, [bundle()]))
    root = write(project.root / "root", files | {".info/version": f"{too_early}.0"})
    finding = the_finding(diagnosis(project, "--gfx", "gfx1100"))
    assert f"is {form}, which HIP reads from {first} on" in finding["message"]
    table = project.run("gpus", "--root", "root", "--gfx", "gfx1100", "--format", "json").stdout
    assert json.loads(table)["overall"] == {"gfx1100": "none"}

    write(root, {".info/version": f"{first}.0"})
    assert diagnosis(project, "--gfx", "gfx1100")["findings"] == []


def test_hips_own_file_name_tells_more_than_the_release(project):
    root = machine(project, ["gfx1100"], targets=["gfx11-generic"])
    assert [line for line in diagnosis(project)["unchecked"] if "for want of its version" in line]
    (root / "opt/rocm/lib" / HIP).rename(root / f"opt/rocm/lib/{HIP}.1.40091")
    (root / "opt/rocm/lib" / HIP).symlink_to(f"{HIP}.1.40091")
    assert "this is HIP 6.1" in the_finding(diagnosis(project))["message"]


@pytest.fixture(params=["", ".zlib"])
def tensile(request, project):
    """The directory of rocBLAS's data, whose files end in this."""

    def packed(content):
        data = msgspec.msgpack.encode(content)
        return zlib.compress(data) if request.param else data

    rows = [{"library": {"type": "Placeholder", "value": name}} for name in (TUNED, FALLBACK)]
    solutions = packed({"solutions": [{"name": "Cijk"}]})
    files = {
        f"TensileLibrary_lazy_gfx1100.dat{request.param}": packed({"library": {"rows": rows}}),
        f"{TUNED}.dat{request.param}": solutions,
        f"{TUNED}.co": "code",
        f"{FALLBACK}.dat{request.param}": solutions,
        f"{FALLBACK}_gfx1100.hsaco": "code",
    }
    root = write(project.root / "root", small_tree() | with_bare_link("librocblas.so.4"))
    return write(root / "opt/rocm" / DATA, files, prefix="")


@pytest.mark.parametrize("taken", [f"{FALLBACK}.dat", f"{FALLBACK}_gfx1100.hsaco", f"{TUNED}.co"])
def test_tensile_index_is_followed_to_its_files(project, tensile, taken):
    assert diagnosis(project, "--gfx", "gfx1100")["findings"] == []
    next(tensile.glob(f"{taken}*")).unlink()
    for gpus in (["--gfx", "gfx1100"], []):
        assert verdicts(diagnosis(project, *gpus)) == {("error", "missing-kernel-file", taken)}


def test_index_of_another_gpu_is_not_followed(project, tensile):
    (tensile / f"{TUNED}.co").unlink()
    (tensile / "TensileLibrary_lazy_gfx942.dat").write_bytes(b"\x82 in another form")
    report = diagnosis(project, "--gfx", "gfx942")
    assert report["findings"] == []
    assert [line for line in report["unchecked"] if "gfx942.dat names" in line]


def test_index_that_is_cut_short_is_damaged(project, tensile):
    index = next(tensile.glob("*lazy*"))
    index.write_bytes(index.read_bytes()[:-30])
    assert "is damaged" in the_finding(diagnosis(project))["message"]


def archive(target, bundles):
    toc = {f"lib/{RAND}#{number}": {target: {"ordinal": 0}} for number in bundles}
    table = msgspec.msgpack.encode({"gfx_arches": [target], "toc": toc})
    return struct.pack("<4sIQ", b"KPAK", 1, 64).ljust(64, b"\0") + table


@pytest.mark.parametrize(
    ("release", "mode", "held", "xnack", "severity"),
    [
        ("7.14.0", "xnack-", [2], "0", "error"),
        ("7.14.0", "xnack+", [2], "1", "error"),
        ("10.0.0", "xnack-", [2], "0", "warning"),
        ("10.1.0", "xnack-", [2], "0", None),
        ("7.14.0", "xnack-", range(4), "0", None),
        ("7.14.0", "xnack+", [2], "0", None),
    ],
)
def test_xnack_archive_is_compared_with_the_plain_one(
    project, release, mode, held, xnack, severity
):
    name = f"rand_lib_gfx90a:{mode}.kpack"
    files = small_tree(HIP_7) | with_bare_link(RAND, gpu.kpack_library(RAND, "rand_lib"))
    files[".kpack/rand_lib_gfx90a.kpack"] = archive("gfx90a", range(4))
    files[f".kpack/{name}"] = archive(f"gfx90a:{mode}", held)
    write(project.root / "root", files | {".info/version": release})
    report = diagnosis(project, "--gfx", "gfx90a", HSA_XNACK=xnack)
    assert verdicts(report) == ({(severity, "partial-xnack-archive", name)} if severity else set())
    assert all("1 of the 4 code objects" in found["message"] for found in report["findings"])
