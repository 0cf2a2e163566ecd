"""`rocmpack slim` on directories."""

import json
import os
import shutil
import stat

import pytest

from rpmkit import File, executable, library, link, program
from support import gpu
from support.process import run_killed
from support.project import snapshot
from support.roots import write

pytestmark = pytest.mark.usefixtures("gcc")
GPUS = ("gfx90a", "gfx1036", "gfx1100")
HIP = "libamdhip64.so.7"
FOR_GFX1100 = ("--gfx", "RX 7900 XTX")


def libraries():
    """As they lie in a prefix's lib/, and in an application's flat directory."""
    files = {
        HIP: library(HIP),
        "librocblas.so.5": library("librocblas.so.5", [HIP]),
        "librocrand.so.1": gpu.fat_library("librocrand.so.1", [gpu.bundle(GPUS, size=40_000)]),
    }
    for name in list(files):
        files[name.partition(".so")[0] + ".so"] = link(name)
    for target in GPUS:
        files[f"rocblas/library/TensileLibrary_lazy_{target}.dat"] = "index"
        files[f"rocblas/library/Kernels.so-000-{target}.hsaco"] = "kernels"
    return files


def prefix():
    files = {f"lib/{name}": content for name, content in libraries().items()}
    files["lib/librocfft.so.0"] = gpu.kpack_library("librocfft.so.0", "fft_lib")
    for target in GPUS:
        files[f".kpack/fft_lib_{target}.kpack"] = gpu.kpack(target, "librocfft.so.0")
        files[f"amdgcn/bitcode/oclc_isa_version_{target[3:]}.bc"] = "bitcode"
        files[f"share/miopen/db/{target}.db"] = "database"
    return files | {
        ".info/version": "6.1.0\n",
        "include/rocblas/rocblas.h": "header",
        "include/gfx90a.h": "only a name",
        "share/doc/part/LICENSE.md": "licence\n",
    }


@pytest.fixture
def source(project):
    return write(project.root, prefix(), "/source") / "source"


def slimmed(project, *options, source="source", status=0):
    done = project.run(
        "slim", source, "slim", *FOR_GFX1100, *options, "--format=json", status=status
    )
    return json.loads(done.stdout)


def files_in(directory):
    return {path for path, content in snapshot(directory).items() if content is not None}


def kept_code(library):
    return [line.split()[1].rpartition("--")[2] for line in gpu.loaded_code(library)]


@pytest.mark.parametrize("with_application", [False, True])
def test_it_keeps_what_a_recipe_keeps(project, with_application):
    write(project.root, {"/app": program(["librocblas.so.5", "librocrand.so.1"])})
    project.bump(prefix())
    project.run("stage", "--devel", "whole")
    slim = '[slim]\ngfx = ["gfx1100"]\nprune_libraries = true\n'
    keep = '[keep]\nlibraries = ["librocblas.so", "librocrand.so"]'
    project.bump(prefix(), tables=slim + keep * with_application)
    project.run("stage", "--devel", "by-recipe")

    slimmed(project, *["--for=app"] * with_application, source="whole/opt/rocm")
    assert snapshot(project.root / "slim") == snapshot(project.root / "by-recipe/opt/rocm")
    assert ("lib/librocfft.so.0" in files_in(project.root / "slim")) != with_application


def test_source_is_unchanged_and_the_account_is_true(project, source):
    before = snapshot(source)
    account = slimmed(project)
    assert snapshot(source) == before
    assert account["pruned"] == ["lib/librocrand.so.1"]
    assert account["removed"] == len(files_in(source) - files_in(project.root / "slim")) == 8
    sizes = account["sizes"]
    assert sizes["GPU code in binaries"] == {"before": 120_000, "after": 40_000}
    contents = snapshot(project.root / "slim").values()
    assert sizes["total"]["after"] == sum(len(data) for data in contents if type(data) is bytes)
    assert account["findings"] == []


def test_text_ends_with_the_sizes_and_the_findings(project, source):
    lines = project.run("slim", "source", "slim", *FOR_GFX1100).stdout.splitlines()
    assert lines[0] == "Wrote slim: 8 files left out, 1 pruned"
    assert "GPU code in binaries 120 kB 40 kB" in [" ".join(line.split()) for line in lines]
    assert lines[-1] == "No findings"


def test_without_pruning_a_library_keeps_its_bytes(project, source):
    slimmed(project, "--no-prune")
    kept = snapshot(project.root / "slim")
    assert kept.items() < snapshot(source).items()
    assert not any("gfx90a." in path for path in kept if path != "include/gfx90a.h")


def test_modes_times_links_and_hard_links_survive(project, source):
    write(source, {"bin/tool": File(b"#!/bin/sh\n", stat.S_IFREG | 0o4750)}, "")
    (source / "share/empty").mkdir(mode=0o550)
    (source / "share/away").symlink_to("/nowhere")
    (source / "share/twin").hardlink_to(source / "bin/tool")
    (source / "lib/a-second-name").hardlink_to(source / "lib/librocrand.so.1")
    os.mkfifo(source / "share/pipe")
    assert slimmed(project)["not_copied"] == ["share/pipe"]

    slim = project.root / "slim"
    for path in (".", *snapshot(slim)):
        old, new = (source / path).lstat(), (slim / path).lstat()
        assert (new.st_mode, new.st_mtime_ns) == (old.st_mode, old.st_mtime_ns)
        assert new.st_ino != old.st_ino
    assert (slim / "share/twin").samefile(slim / "bin/tool")
    assert (slim / "lib/a-second-name").samefile(slim / "lib/librocrand.so.1")
    assert kept_code(slim / "lib/a-second-name") == ["gfx1100"]
    assert os.readlink(slim / "share/away") == "/nowhere"


def test_link_that_comes_back_into_the_source_leads_into_the_copy(project, source):
    (project.root / "alternative").symlink_to(source / "lib/librocrand.so.1")
    ways = {"a": f"{source}/lib/librocrand.so", "b": "../source/lib", "c": "../alternative"}
    write(source, {name: link(target) for name, target in ways.items()}, "")
    slimmed(project)
    targets = [os.readlink(project.root / "slim" / name) for name in ways]
    assert targets == ["lib/librocrand.so", "lib", "lib/librocrand.so.1"]


def test_what_a_kept_link_leads_to_stays(project, source):
    index = "lib/rocblas/library/TensileLibrary_lazy_gfx1100.dat"
    links = {
        index: link("TensileLibrary_lazy_gfx1036.dat"),
        "db": link("share/miopen/db/gfx90a.db"),
    }
    write(source, links | {"mine/model_gfx90a.co": "mine"}, "")
    assert slimmed(project)["gpus"] == ["gfx1100", "gfx1036"]
    lost = files_in(source) - files_in(project.root / "slim")
    assert lost == {
        ".kpack/fft_lib_gfx90a.kpack",
        "lib/rocblas/library/Kernels.so-000-gfx90a.hsaco",
        "lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat",
    }
    assert kept_code(project.root / "slim/lib/librocrand.so.1") == ["gfx1036", "gfx1100"]


def test_application_keeps_its_own_files_and_what_they_link(project):
    files = {f"rocm/{name}": content for name, content in libraries().items()}
    files["rocm/libggml-hip.so"] = library("libggml-hip.so", ["librocblas.so.5"])
    own = {"bin/app": program(), "models/gfx90a.co": "its own", "rocm/notes-gfx90a.txt": "text"}
    write(project.root, files | own, "/source")
    slimmed(project, "--for=source")
    assert files_in(project.root / "slim") == {
        *own,
        *(f"rocm/{name}" for name in (HIP, "libamdhip64.so", "librocblas.so.5", "librocblas.so")),
        "rocm/libggml-hip.so",
        "rocm/rocblas/library/Kernels.so-000-gfx1100.hsaco",
        "rocm/rocblas/library/TensileLibrary_lazy_gfx1100.dat",
    }


def test_application_inside_a_prefix_keeps_its_files(project, source):
    own = {"bin/app": program(["librocblas.so.5"]), "share/app/model": "its own"}
    write(source, own, "")
    slimmed(project, "--for=source/bin/app")
    kept = files_in(project.root / "slim")
    assert kept >= {*own, "lib/librocblas.so.5"}
    assert "lib/librocrand.so.1" not in kept


def test_library_that_cannot_be_pruned_is_kept_whole_and_named(project, source):
    odd = (source / "lib/librocrand.so.1").read_bytes().replace(b"FatBinSeg", b"OtherName")
    write(source, {"lib/librocrand.so.1": executable(odd)}, "")
    assert list(slimmed(project)["left_whole"]) == ["lib/librocrand.so.1"]
    assert (project.root / "slim/lib/librocrand.so.1").read_bytes() == odd


def test_what_slimming_breaks_is_a_finding_and_what_was_broken_is_not(project, source):
    files = {
        "lib/libextra_gfx90a.so": library("libextra_gfx90a.so"),
        "lib/librocsolver.so.0": library("librocsolver.so.0", ["libextra_gfx90a.so"]),
        "lib/libhipblas.so.3": library("libhipblas.so.3", ["librocabsent.so.1"]),
    }
    write(source, files, "")
    findings = slimmed(project, status=1)["findings"]
    assert [finding["subject"] for finding in findings] == ["libextra_gfx90a.so"]


def test_one_application_of_several_may_need_no_rocm(project, source):
    write(project.root, {"one": program([HIP]), "plain": program()}, "")
    slimmed(project, "--for=one", "--for=plain")


def test_pytorch_loses_other_gpus_attention_kernels(project, source):
    sets = ("gfx90a", "gfx11xx", "gfx110x", "gfx115x", "gfx99xx")
    write(source, {f"torch/aotriton.images/amd-{name}/flash/a.aks2": "k" for name in sets}, "")
    slimmed(project)
    kept = os.listdir(project.root / "slim/torch/aotriton.images")
    assert sorted(kept) == ["amd-gfx110x", "amd-gfx11xx", "amd-gfx99xx"]


def test_damaged_record_is_refused(project, source):
    write(source, {"a.dist-info/RECORD": '"' + "a" * 200_000}, "")
    assert "RECORD is damaged" in project.refused("slim", "source", "slim", *FOR_GFX1100)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["source", "source/lib/slim", *FOR_GFX1100], "lies in source"),
        (["source", "alias/slim", *FOR_GFX1100], "lies in source"),
        (["source", "taken", *FOR_GFX1100], "not empty"),
        (["source", "taken/mine", *FOR_GFX1100], "not empty"),
        (["source", "slim.whl", *FOR_GFX1100], "gives no wheel"),
        (["source", "new/slim", "--gfx=gfx1201"], "has nothing for gfx1201"),
        (["source", "slim"], "--gfx"),
        (["taken", "slim", *FOR_GFX1100], "has no kernels"),
        (["taken/mine", "slim", *FOR_GFX1100], "no directory and no wheel"),
    ],
)
def test_refusals_change_nothing(project, source, arguments, cause):
    write(project.root, {"/taken/mine": "mine", "/alias": link("source")})
    assert cause in project.refused("slim", *arguments)


def test_after_a_kill_there_is_all_of_it_or_nothing(project, source):
    slimmed(project)
    slim = project.root / "slim"
    whole = snapshot(slim)
    arguments = ["slim", "source", "slim", *FOR_GFX1100]
    for moment in range(1, 200, 3):
        shutil.rmtree(slim, ignore_errors=True)
        slim.mkdir()
        was_killed = run_killed(moment, arguments, project.root, project.env)
        assert snapshot(slim) in ({}, whole)
        if not was_killed:
            break
    assert moment > 10
    assert snapshot(slim) == whole
    assert sorted(os.listdir(project.root)) == ["slim", "source"]
