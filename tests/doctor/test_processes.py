"""doctor on an application as the processes that it makes."""

import os
import subprocess

import pytest

from rpmkit import executable
from rpmkit import library as compiled_library
from support import wheels
from support.binaries import library, program
from support.needing import need
from support.roots import HIP, add_glibc, diagnosis, small_tree, the_finding, verdicts, write
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")
MPI = "libmpi_cxx.so.40"
AMDS_TABLE = "/opt/amdgpu/share/libdrm/amdgpu.ids"


@pytest.fixture
def root(project):
    """A whole system."""
    need("/sbin/ldconfig")
    root = write(project.root / "root", small_tree())
    add_glibc(root)
    write(root, {"/etc/ld.so.conf": "include /etc/ld.so.conf.d/*.conf\n"})
    run("/sbin/ldconfig", "-X", "-i", "-r", root)
    return root


def in_form(project, form, files):
    if form == "wheel":
        return wheels.wheel(project, "app-1-py3-none-any.whl", files)
    home = "root/srv/app" if form == "inside" else "app"
    write(project.root, files, f"/{home}")
    return f"{home}/{next(iter(files))}" if form == "file" else home


FORMS = ("wheel", "inside", "outside", "file")


@pytest.mark.parametrize("form", FORMS)
def test_system_library_that_an_application_links_must_be_there(project, root, form):
    files = {
        "app/ext.so": library("", [HIP, "libcore.so"], runpath="$ORIGIN/lib"),
        "app/lib/libcore.so": library("libcore.so", [MPI]),
    }
    name = in_form(project, form, files)
    assert verdicts(diagnosis(project, name)) == {("error", "missing-library", MPI)}
    write(root, {f"/usr/lib/{MPI}": library(MPI)})
    assert verdicts(diagnosis(project, name)) == set()


def test_backend_for_another_vendor_and_plugin_apart_from_rocm_are_not_judged(project, root):
    files = {
        "bin/server": program([HIP]),
        "bin/server-cuda": program(["libcudart.so.12"]),
        "plugins/libsql.so": library("libsql.so", ["libpq.so.5"]),
    }
    report = diagnosis(project, in_form(project, "outside", files))
    assert verdicts(report) == set()
    assert "the binaries of app that do not lead to this ROCm" in report["unchecked"]


def test_library_of_another_python_package_is_said_and_not_missed(project, root):
    files = {"vllm/_C.so": library("", [HIP, "libtorch.so", "libpython3.12.so.1.0"])}
    report = diagnosis(project, in_form(project, "wheel", files))
    assert verdicts(report) == set()
    assert [line for line in report["unchecked"] if "libtorch.so, which" in line]


def test_program_needs_a_search_path_or_a_launcher_for_its_own_library(project, root):
    files = {"bin/tool": program([HIP, "libown.so.1"]), "lib/libown.so.1": library("libown.so.1")}
    name = in_form(project, "outside", files)
    finding = the_finding(diagnosis(project, name))
    assert finding["hint"] == f"it is in {project.root}/app/lib; put that on LD_LIBRARY_PATH"
    write(
        project.root, {"/app/start": executable("#!/bin/sh\nLD_LIBRARY_PATH=lib exec bin/tool\n")}
    )
    assert verdicts(diagnosis(project, name)) == set()


def test_symbol_version_of_a_system_library_is_checked_for_each_binary(project, root):
    built = compiled_library("", [HIP], source="int getentropy(); int f() { return getentropy(); }")
    files = {"ext.so": executable(built.data.replace(b"GLIBC_2.25", b"GLIBC_9.99"))}
    report = diagnosis(project, in_form(project, "wheel", files))
    assert verdicts(report) == {("error", "unmet-symbol", "GLIBC_9.99")}


@pytest.mark.parametrize("form", ["file", "inside"])
@pytest.mark.parametrize("order", [(HIP, "libamdhip64.so"), ("libamdhip64.so", HIP)])
def test_hip_by_soname_and_a_wheels_by_bare_name_are_loaded_as_glibc_does(
    project, root, order, form
):
    """glibc takes the wheel's for its soname too, if that is loaded first."""
    need("bwrap")
    files = {
        "tool": program(order, runpath="$ORIGIN/torch/lib"),
        "torch/lib/libamdhip64.so": library(HIP),
    }
    in_form(project, "inside", files)
    inside = ["bwrap", "--bind", root, "/", "--proc", "/proc", "/srv/app/tool"]
    loaded = subprocess.run(inside, capture_output=True, text=True, check=True).stdout.split()
    copies = [path for path in loaded if "libamdhip64" in path]

    name = "root/srv/app/tool" if form == "file" else "root/srv/app"
    findings = diagnosis(project, name)["findings"]
    twice = [found["message"].split("\n")[1:] for found in findings if found["severity"] == "error"]
    assert twice == ([copies] if len(copies) > 1 else [])
    assert len(copies) == (2 if order[0] == HIP else 1)


def test_two_names_of_one_file_are_one_library(project, root):
    write(root, {"/srv/tool": program([HIP, "libamdhip64.so"], runpath="$ORIGIN")})
    os.link(root / "opt/rocm/lib" / HIP, root / "srv/libamdhip64.so")
    assert verdicts(diagnosis(project, "root/srv/tool")) == set()


@pytest.mark.parametrize("form", FORMS)
def test_own_libdrm_needs_the_table_where_it_looks(project, root, form):
    files = {
        "ext.so": library("", [HIP, "libdrm_amdgpu.so"], runpath="$ORIGIN"),
        "libdrm_amdgpu.so": compiled_library("libdrm_amdgpu.so", opens=[AMDS_TABLE]),
    }
    name = in_form(project, form, files)
    assert verdicts(diagnosis(project, name)) == {("warning", "missing-gpu-ids", AMDS_TABLE)}
    write(root, {AMDS_TABLE: "names"})
    assert verdicts(diagnosis(project, name)) == set()


def test_own_libdrm_may_look_anywhere(project, root):
    table = "/build/prefix/share/libdrm/amdgpu.ids"
    files = {"libdrm_amdgpu.so.1": compiled_library("libdrm_amdgpu.so.1", opens=[table])}
    report = diagnosis(project, in_form(project, "wheel", files))
    assert verdicts(report) == {("warning", "missing-gpu-ids", table)}


def test_gpu_code_of_a_library_that_a_program_brings_in_counts(project, root):
    files = {
        "server": program(["libggml-hip.so"], runpath="$ORIGIN"),
        "libggml-hip.so": wheels.gpu.library_for("libggml-hip.so", "gfx1100"),
    }
    report = diagnosis(project, in_form(project, "file", files), "--gfx", "gfx942")
    assert verdicts(report) == {("error", "no-kernel-data", "gfx942")}


def test_rocm_deep_in_an_applications_directory_is_found(project):
    files = {f"lib/vendor/rocm/{HIP}": library(HIP, ["libabsent.so.1"])}
    report = diagnosis(project, root=in_form(project, "outside", files))
    assert report["layout"] == "bundle"
    assert verdicts(report) == {("error", "missing-library", "libabsent.so.1")}
