import os
import sys
import time

import pytest

from rocmpack.formats.codec import zstd
from rpmkit import File, executable, library, link
from support.gpu import bundle, compressed, fat_library
from support.project import FORMATS, LICENCE, snapshot
from support.tools import digest, run
from tarkit import Tarball

PRUNING = '[slim]\ngfx = ["gfx90a"]\nprune_libraries = true'
SPLIT = """
[[package]]
name = "trial-{gpu}-bin"
per = "family"

[[package]]
name = "trial-doc-bin"
paths = ["share/html"]
"""
SPLIT_FILES = {
    "bin/tool": executable("#!/bin/sh\n"),
    "include/part.h": "header",
    "share/html/index.html": "page",
    "lib/rocblas/library/TensileLibrary_lazy_gfx1100.dat": "kernels",
    "lib/rocblas/library/TensileLibrary_lazy_gfx942.dat": "kernels",
}
KERNELS = [path for path in SPLIT_FILES if "gfx" in path]


@pytest.fixture
def demo(project):
    project.run("demo", ".")
    return project


def edit(paths, old, new):
    return f"[[edit]]\npaths = {paths}\nreplace = '{old}'\nwith = '{new}'\n"


def upstreams_in(staged):
    return sorted(staged.keys() & SPLIT_FILES.keys())


@pytest.mark.parametrize("suffix", [".tar", ".tar.zst"])
@pytest.mark.slow
def test_layer_is_reproducible_and_equals_the_tree(demo, suffix):
    assert f"ADD first{suffix} /\n" in demo.run("stage", f"first{suffix}").stdout
    time.sleep(1)  # so that a time stamp would differ
    demo.run("stage", f"second{suffix}", preexec_fn=lambda: os.umask(0o077))
    assert digest(demo.root / f"first{suffix}") == digest(demo.root / f"second{suffix}")
    demo.run("stage", "tree")
    (demo.root / "unpacked").mkdir()
    run("bsdtar", "-xf", f"first{suffix}", "-C", "unpacked", cwd=demo.root)
    assert snapshot(demo.root / "unpacked") == snapshot(demo.root / "tree")


def test_containerfile_lines_are_all_of_standard_output(demo):
    lines = demo.run("stage", "rootfs", env={"PATH": "/nowhere"}).stdout.splitlines()
    assert [line for line in lines if not line.startswith("#")] == [
        "RUN apt-get update && apt-get install -y --no-install-recommends "
        "libc6 libdrm2 libnuma1 libxml2 ocl-icd-libopencl1 python3",
        "COPY rootfs/ /",
        "RUN ldconfig",
        "ENV ROCM_PATH=/opt/rocm",
        "ENV PATH=$PATH:/opt/rocm/bin",
    ]
    for_el = lines[lines.index("# EL") + 1]
    assert for_el == "# RUN dnf install -y glibc libdrm libxml2 numactl-libs ocl-icd python3"


def test_staging_adds_to_a_root_but_never_mixes_two_rocms(demo):
    (demo.root / "rootfs/etc").mkdir(parents=True)
    (demo.root / "rootfs/etc/passwd").write_text("theirs")
    demo.run("stage", "rootfs")
    assert demo.run("stage", "rootfs", "--devel").stderr == ""
    assert (demo.root / "rootfs/etc/passwd").read_text() == "theirs"
    assert "remove it first" in demo.refused("stage", "rootfs")
    assert "is not a directory" in demo.refused("stage", "rootfs/etc/passwd/here")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("", "name is empty"),
        ("-", "standard output"),
        ("layer.tar.gz", ".tar or .tar.zst"),
        ("layer.tgz", ".tar or .tar.zst"),
        ("LAYER.ZIP", ".tar or .tar.zst"),
        ("layer.tar.lz", ".tar or .tar.zst"),
    ],
)
def test_name_that_means_no_directory_does_not_become_one(demo, target, cause):
    assert cause in demo.refused("stage", target)


def test_letter_case_of_a_layers_name_does_not_count(demo):
    demo.run("stage", "LAYER.TAR.ZST")
    run("zstd", "--test", demo.root / "LAYER.TAR.ZST")


def test_directory_in_a_layers_place_is_kept(demo):
    (demo.root / "layer.tar").mkdir()
    assert "layer.tar is a directory" in demo.refused("stage", "layer.tar")


def test_layer_with_other_content_is_kept(demo):
    demo.run("stage", "layer.tar")
    assert demo.run("stage", "layer.tar").stderr == ""
    (demo.root / "layer.tar").write_text("mine")
    assert "kept as layer.tar.orig" in demo.run("stage", "--quiet", "layer.tar").stderr
    assert (demo.root / "layer.tar.orig").read_text() == "mine"


@pytest.mark.parametrize("mine", ["opt/rocm/.info/version", "etc/ld.so.conf.d/rocm-demo-bin.conf"])
def test_file_of_the_users_is_never_replaced(demo, mine):
    demo.run("stage", "rootfs")
    assert (demo.root / "rootfs" / mine).is_file()
    (demo.root / "rootfs" / mine).write_text("mine")
    assert mine in demo.refused("stage", "rootfs")


@pytest.mark.parametrize(
    ("left", "target"),
    [
        ("opt/rocm/core-6.0", "."),
        ("opt/rocm/lib/empty", None),
        ("opt/rocm-6.0.0", "rocm"),
        ("usr/share/licenses/rocm-demo-bin/gone", None),
    ],
)
def test_nothing_of_an_older_tree_stays_in_a_new_one(demo, left, target):
    demo.run("stage", "rootfs")
    place = demo.root / "rootfs" / left
    place.symlink_to(target) if target else place.mkdir()
    assert place.name in demo.refused("stage", "rootfs")


def test_error_findings_are_reported_and_the_tree_is_written(project, gcc):
    broken = library("libpart.so.1", ["libabsent.so.9"])
    project.bump({"lib/libpart.so.1": broken}, status=1)
    done = project.run("stage", "--quiet", "tree", status=1)
    assert "error[unresolved-soname]" in done.stderr
    assert "COPY tree/ /" in done.stdout
    assert "error" not in done.stdout
    assert (project.root / "tree/opt/rocm/lib/libpart.so.1").is_file()


@pytest.mark.parametrize("command", [["stage"], ["extract", "--into"]])
def test_what_a_killed_run_left_is_cleared_by_the_next(demo, command):
    demo.run(*command, "clean")
    kill_at_first_link = "import os; os.symlink = lambda *_: os.kill(os.getpid(), 9)"
    program = f"{kill_at_first_link}; from rocmpack.cli import main; main()"
    run(sys.executable, "-c", program, *command, "again", cwd=demo.root, env=demo.env, check=False)
    assert any((demo.root / "again").glob(".rocmpack-new*"))
    demo.run(*command, "again")
    assert snapshot(demo.root / "again") == snapshot(demo.root / "clean")


@pytest.mark.parametrize("command", [["stage"], ["extract", "--into"], ["fetch", "--into"]])
def test_use_of_a_stale_lock_is_said(project, command):
    project.bump({"lib/a": "a"})
    project.write_recipe(["other"])
    assert "rocmpack bump" in project.run(*command, "target").stderr


def test_every_format_stages_the_same_tree(project):
    files = {
        "bin/tool": executable("#!/usr/libexec/platform-python\nprint()\n"),
        "bin/again": File(twin="bin/tool"),
        "bin/alias": link("tool"),
        "share/odd name": "odd",
    }
    trees = []
    for archive_format in FORMATS:
        project.bump_as(archive_format, files)
        trees.append(project.staged())
    assert trees[0]["bin/again"] == b"#!/usr/bin/python3\nprint()\n"
    assert trees == [trees[0]] * len(FORMATS)


@pytest.mark.parametrize("top", ["./", "rocm-6.1.0/"])
def test_hard_link_has_its_content_when_the_first_path_is_left_out(project, top):
    files = {"share/dropped": "shared", "share/kept": File(twin="share/dropped"), **LICENCE}
    rule = '[[rule]]\npaths = ["share/dropped"]\nrole = "drop"'
    project.bump_tarball(Tarball(files, top=top), tables=rule)
    staged = project.staged()
    assert staged["share/kept"] == b"shared"
    assert "share/dropped" not in staged


def test_lock_that_misplaces_the_files_gives_no_empty_tree(project):
    project.bump_tarball(Tarball({"lib/a": "a", **LICENCE}, top="right/"))
    pins = project.lock / "pins.toml"
    pins.write_text(pins.read_text().replace('"right"', '"wrong"'))
    assert "does not have /wrong/lib/a" in project.refused("stage", "tree")


def test_licence_copy_has_upstreams_bytes_and_an_inode_of_its_own(project):
    project.bump({"lib/a": "a"}, tables=edit(["share/doc/*/LICENSE.md"], "licence", "edited"))
    project.run("stage", "tree")
    copy = project.root / "tree/usr/share/licenses/trial-bin/part/LICENSE.md"
    assert copy.read_text() == "licence\n"
    assert copy.stat().st_nlink == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ["bin/tool", *KERNELS]),
        (["--devel"], ["bin/tool", "include/part.h", *KERNELS]),
        (["--package", "trial-bin-devel"], ["bin/tool", "include/part.h", *KERNELS]),
        (
            ["--package", "trial-gfx110X-bin", "--package", "trial-doc-bin"],
            [
                "bin/tool",
                "lib/rocblas/library/TensileLibrary_lazy_gfx1100.dat",
                "share/html/index.html",
            ],
        ),
    ],
)
def test_packages_are_staged_with_those_that_they_require(project, options, expected):
    project.bump_tarball(SPLIT_FILES, tables=SPLIT, status=None)
    assert upstreams_in(project.staged(*options)) == expected


def test_unknown_package_is_refused_with_the_nearest_name(project):
    project.bump_tarball(SPLIT_FILES, tables=SPLIT, status=None)
    said = project.refused("stage", "tree", "--package", "trial-docs-bin")
    assert "did you mean trial-doc-bin?" in said


def test_edits_are_literal_run_in_order_and_spare_a_hard_link(project):
    files = {"share/a": "1.* 1.* 12\r\n", "share/twin": File(twin="share/a"), "share/b": "none"}
    first = edit(["share/a", "share/b"], "1.*", r"&\1")
    second = edit(["share/a"], "1 ", "$(two) ")
    project.bump(files, tables=first + second)
    staged = project.staged()
    assert staged["share/a"] == b"&\\$(two) &\\$(two) 12\r\n"
    assert staged["share/twin"] == b"1.* 1.* 12\r\n"
    assert staged["share/b"] == b"none"


def test_edit_counts_what_it_finds_in_a_package_that_is_not_staged(project):
    files = {"share/a": "nothing", "include/deep/a.h": "old"}
    project.bump(files, tables=edit(["share/a", "include/deep/a.h"], "old", "new"))
    assert "include" not in project.staged()
    assert project.staged("--devel")["include/deep/a.h"] == b"new"


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["share/text"], 'finds no "old" in share/text'),
        (["share/absent"], "its paths match none"),
        (["share/data"], "share/data, which is not a text file"),
    ],
)
def test_edit_that_cannot_be_made_fails(project, paths, cause):
    files = {"share/text": "other", "share/data": b"old\0"}
    project.bump(files, tables=edit(paths, "old", "new"), status=None)
    assert cause in project.refused("stage", "tree")


def test_local_file_is_staged_byte_for_byte(project):
    (project.root / "recipes/files").mkdir(parents=True)
    (project.root / "recipes/files/icon").write_bytes(b"\xff\0\r\n")
    project.bump({"lib/a": "a"}, tables='[[file]]\npath = "share/icon"\nsource = "files/icon"')
    assert project.staged()["share/icon"] == b"\xff\0\r\n"


def test_layout_that_the_pruner_refuses_is_known_when_it_is_pinned(project, gcc):
    odd = fat_library("libfat.so.1", [bundle()]).data.replace(b"FatBinSeg", b"OtherName")
    done = project.bump({"lib/libfat.so.1": executable(odd)}, tables=PRUNING)
    assert "left whole" in done.stdout + done.stderr
    assert project.staged()["lib/libfat.so.1"] == odd


def test_damaged_code_fails_the_pruning(project, gcc):
    damaged = compressed(bundle(), 3, packed=zstd.compress(bundle()[:50_000]))
    project.bump({"lib/libfat.so.1": fat_library("libfat.so.1", [damaged])}, tables=PRUNING)
    assert "cannot prune lib/libfat.so.1" in project.refused("stage", "tree")
