"""doctor against the loader's settings, and on roots with and without a system of their own."""

import pytest

from rpmkit import executable, link
from rpmkit import library as compiled_library
from support.binaries import library, program
from support.needing import need
from support.roots import (
    HIP,
    LOADER_ENTRY,
    add_glibc,
    diagnosis,
    small_tree,
    verdicts,
    with_bare_link,
    write,
)
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")
HSA = "libhsa-runtime64.so.1"
ZLIB = "libz.so.1"  # every host that runs Python has it
NEW_CALL = "int hsa_new(); int call(void) { return hsa_new(); }"


@pytest.fixture
def root(project):
    return write(project.root / "root", small_tree())


def make_whole(root):
    need("/sbin/ldconfig")
    add_glibc(root)
    write(root, {"/etc/ld.so.conf": "include /etc/ld.so.conf.d/*.conf\n"})
    run("/sbin/ldconfig", "-X", "-i", "-r", root)


def add_stale_rocm(root, *flags):
    current = compiled_library(HSA, source="int hsa_new(void) { return 1; }")
    write(root, with_bare_link(HSA, current))
    write(root, {f"lib/{HIP}": compiled_library(HIP, [HSA], flags=flags, source=NEW_CALL)})
    write(root, {f"/opt/old/lib/{HSA}": library(HSA)})


@pytest.mark.parametrize("spelling", ["/opt/old/lib", "root/opt/old/lib/", "/absent:/opt/old/lib"])
def test_library_path_comes_before_runpath(project, root, spelling):
    add_stale_rocm(root)
    assert verdicts(diagnosis(project)) == set()
    assert verdicts(diagnosis(project, LD_LIBRARY_PATH=spelling)) == {
        ("error", "unmet-symbol", "hsa_new"),
        ("warning", "overridden-library", "/opt/old/lib"),
    }


def test_rpath_comes_before_library_path(project, root):
    add_stale_rocm(root, "-Wl,--disable-new-dtags")
    report = diagnosis(project, LD_LIBRARY_PATH="/opt/old/lib")
    assert verdicts(report) == {("warning", "overridden-library", "/opt/old/lib")}


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("rpath", set()), ("runpath", {("error", "missing-library", "libinner.so.1")})],
)
def test_only_rpath_is_inherited(project, root, tag, expected):
    files = {
        f"lib/{HIP}": library(HIP, ["libmiddle.so.1"], **{tag: "$ORIGIN/private"}),
        "lib/private/libmiddle.so.1": library("libmiddle.so.1", ["libinner.so.1"]),
        "lib/private/libinner.so.1": library("libinner.so.1"),
    }
    write(root, files)
    assert verdicts(diagnosis(project)) == expected


def test_library_that_counts_on_its_caller_fails_an_application_that_links_it(project, root):
    files = {
        f"lib/{HIP}": library(HIP, [HSA], rpath="$ORIGIN/private"),
        "lib/private/libinner.so.1": library("libinner.so.1"),
    }
    write(root, files | with_bare_link(HSA, library(HSA, ["libinner.so.1"])))
    write(project.root, {"/through-hip": program([HIP]), "/direct": program([HSA])})
    assert diagnosis(project, "through-hip")["errors"] == 0
    assert ("error", "missing-library", "libinner.so.1") in verdicts(diagnosis(project, "direct"))


def test_included_file_may_have_any_name(project, root):
    write(root, {LOADER_ENTRY: "include /opt/rocm/etc/*\n", "etc/libraries": "/opt/rocm/lib\n"})
    assert verdicts(diagnosis(project)) == set()


def test_root_without_a_libc_says_what_it_took_from_the_host(project, root):
    write(root, {f"lib/{HIP}": library(HIP, [ZLIB])})
    report = diagnosis(project)
    assert verdicts(report) == set()
    assert report["from_host"] == ["libc.so.6", ZLIB]
    assert f"\n  libc.so.6, {ZLIB}\n" in project.run("doctor", "--root", "root").stdout


def test_root_with_a_libc_is_judged_alone(project, root):
    write(root, {f"lib/{HIP}": library(HIP, [ZLIB])})
    make_whole(root)
    report = diagnosis(project)
    assert verdicts(report) == {("error", "missing-library", ZLIB)}
    assert report["from_host"] == []

    write(root, {f"/usr/lib/{ZLIB}": library(ZLIB)})
    assert verdicts(diagnosis(project)) == set()


def test_system_library_of_a_whole_root_must_load_too(project, root):
    files = {
        f"lib/{HIP}": library(HIP, ["libelf.so.1"]),
        "/usr/lib/libelf.so.1": library("libelf.so.1", [ZLIB]),
    }
    make_whole(write(root, files))
    assert verdicts(diagnosis(project)) == {("error", "missing-library", ZLIB)}


def test_whole_root_on_which_ldconfig_never_ran(project, root):
    add_glibc(root)
    assert verdicts(diagnosis(project)) == {("warning", "stale-loader-cache", "/etc/ld.so.cache")}


def test_opened_system_library_is_looked_for(project, root):
    write(root, {f"lib/{HIP}": compiled_library(HIP, opens=["libnuma.so", "libGL.so.1"])})
    make_whole(root)
    report = diagnosis(project)
    assert verdicts(report) == {("warning", "unopened-library", "libnuma.so")}
    assert [line for line in report["unchecked"] if "libGL.so.1" in line]

    write(root, with_bare_link("libnuma.so.1", directory="/usr/lib"))
    assert verdicts(diagnosis(project)) == set()


def test_library_that_holds_its_own_bare_name_does_not_need_it(project, root):
    write(root, {f"lib/{HSA}": compiled_library(HSA, opens=["libhsa-runtime64.so"])})
    assert diagnosis(project)["errors"] == 0


def test_library_that_nothing_links_must_still_be_one(project, root):
    write(root, {f"lib/{HIP}": "version https://git-lfs.example/spec/v1\n"})
    assert ("error", "not-a-library", f"lib/{HIP}") in verdicts(diagnosis(project))


def test_library_that_has_lost_its_links_does_not_load(project, root):
    write(root, {f"lib/{HSA}.14.0": library(HSA)})
    assert verdicts(diagnosis(project)) == {("error", "missing-library", HSA)}


def test_rocm_path_that_names_the_library_directory_is_wrong(project, root):
    report = diagnosis(project, ROCM_PATH="/opt/rocm/lib")
    assert verdicts(report) == {("error", "bad-rocm-path", "ROCM_PATH")}


def test_interpreter_that_a_whole_root_lacks_is_said(project, root):
    make_whole(write(root, {"bin/hipconfig": executable("#!/usr/bin/perl\n")}))
    assert [line for line in diagnosis(project)["unchecked"] if "/usr/bin/perl" in line]


def test_debugger_for_a_python_that_is_not_installed_is_no_finding(project, root):
    write(root, {"bin/rocgdb-py3.9": program(["libpython3.9.so.1.0"])})
    assert verdicts(diagnosis(project)) == set()


def test_links_into_a_deleted_directory_are_one_error_if_any_of_them_matters(project, root):
    write(root, {"bin/amdclang": link("../llvm/bin/clang"), "bin/ld.lld": link("../llvm/bin/lld")})
    assert verdicts(diagnosis(project)) == {("error", "dangling-link", "bin/amdclang")}


def test_other_softwares_loader_entries_are_not_judged(project, root):
    entries = {"/etc/ld.so.conf.d/more.conf": "/opt/cuda/lib64\n/opt/rocm/lib64\n"}
    write(root, entries)
    assert verdicts(diagnosis(project)) == {("warning", "dead-loader-entry", "/opt/rocm/lib64")}


def test_setting_that_is_not_followed_is_named(project, root):
    report = diagnosis(project, ROCBLAS_TENSILE_LIBPATH="/data", HSA_OVERRIDE_GFX_VERSION="11")
    assert "the effect of ROCBLAS_TENSILE_LIBPATH, HSA_OVERRIDE_GFX_VERSION" in report["unchecked"]
