import json
import re
import shutil

import pytest

from debkit import Deb
from rpmkit import Rpm, executable, library
from support.gpu import kpack, kpack_library, library_for
from support.project import LICENCE, of_release

INDEX = "lib/rocblas/library/TensileLibrary_lazy_{}.dat"
DOCS = '[[package]]\nname = "docs-bin"\npaths = ["share/html"]\n'


def publish(project, release, parts, scripts=None):
    rpms = [
        of_release(release, name, files, script=(scripts or {}).get(name, ""))
        for name, files in parts.items()
    ]
    project.publish(of_release(release, "top", requires=list(parts)), *rpms, release=release)


def update(project, old, new, tables=""):
    """Commit 6.1 with these rpms and their files, and bump to 6.2 with those."""
    publish(project, "6.1", old)
    publish(project, "6.2", new)
    project.write_recipe(["top"], tables)
    project.run("bump", "6.1", status=None)
    project.commit()
    project.run("bump", "6.2", status=None)


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def changes(project, *arguments):
    return json.loads(project.run("diff", "--format", "json", *arguments).stdout)


@pytest.fixture
def everything_changed(project, gcc):
    unchanged = {"share/mover": "", "bin/stays": executable("#!/bin/sh\n")}
    old = {
        "blas": {
            "lib/librocblas.so.4": library("librocblas.so.4"),
            "lib/libamdocl64.so": library("libamdocl64.so"),
            INDEX.format("gfx906"): "k",
            "share/doc/blas/LICENSE": "old",
        },
        "data": {"share/data": ""},
        "loader": unchanged,
        "old": {"bin/rocold": executable("#!/bin/sh\n"), "share/html/index": ""},
    }
    new = {
        "blas": {
            "lib/librocblas.so.5": library("librocblas.so.5", ["libnuma.so.1"]),
            "lib/librocfft.so.0": library("librocfft.so.0"),
            INDEX.format("gfx942"): "k" * 900_000,
            "share/doc/blas/LICENSE": "new",
        },
        "data": {"share/data": ""},
        "renamed": unchanged,
        "new": {"bin/rocnew": executable("#!/bin/sh\n")},
    }
    publish(project, "6.1", old, {"data": "ln -s rocm-6.1.0 rocm", "blas": "echo 1"})
    publish(project, "6.2", new, {"data": "ln -s rocm-6.2.0 rocm", "blas": "echo 2"})
    moving = '[[rule]]\nreleases = ">=6.2"\npaths = ["bin/stays"]\nrole = "devel"'
    project.write_recipe(["top"], DOCS + moving)
    project.run("bump", "6.1")
    project.commit()
    return project.run("bump", "6.2").stdout


def test_summary_has_losses_then_what_to_review_then_gains(project, everything_changed):
    text = project.run("diff", "--verbose").stdout
    assert rows(text.partition("Size")[0]) == [
        "Update from 6.1.0-1 to 6.2.0-1",
        "Lost",
        "GPUs lost gfx906",
        "packages gone docs-bin",
        "provides gone opencl-driver, rocm-opencl-runtime, rocm-opencl",
        "sonames gone libamdocl64.so",
        "sonames changed librocblas.so.4 -> librocblas.so.5",
        "programs gone rocold",
        "files gone /etc/OpenCL/vendors/amdocl64.icd, bin/rocold, lib/libamdocl64.so,",
        "lib/rocblas/library/TensileLibrary_lazy_gfx906.dat, share/html/index",
        "out of runtime stays",
        "To review",
        "licence texts changed share/doc/blas/LICENSE",
        "scripts changed blas",
        "dependencies added numactl; removed ocl-icd",
        "system sonames added libnuma.so.1; removed libOpenCL.so.1",
        "conflicts added docs-bin, rocfft, new, renamed; removed rocm-opencl-runtime, loader, old,",
        "rocm-opencl",
        "other metadata changed arch.backup of trial-bin, arch.replaces of trial-bin,",
        "arch.script of trial-bin, rpm.obsoletes of trial-bin, rpm.scripts of trial-bin",
        "rpms added new; removed old; renamed loader -> renamed",
        "moved to trial-devel-bin: bin/stays",
        "Gained",
        "packages new trial-devel-bin",
        "GPUs gained gfx942",
        "provides new rocfft",
        "sonames new librocfft.so.0",
        "programs new rocnew",
    ]


def test_full_screen_has_the_minor_rows_as_counts(project, everything_changed):
    lines = rows(project.run("diff").stdout)
    assert len(lines) <= 24
    assert "also provides new (1), sonames new (1), programs new (1)" in lines
    assert "GPUs gained gfx942" in lines


def test_bump_prints_the_same_summary(project, everything_changed):
    assert project.run("diff").stdout in everything_changed


def test_json_has_the_first_releases_keys_and_everything_else(project, everything_changed):
    found = changes(project, "HEAD")
    assert found["renamed_rpms"] == [{"old": "loader", "new": "renamed"}]
    assert found["moved_to_devel"] == ["bin/stays"]
    assert found["gpu_targets"]["librocblas"]["removed"] == ["gfx906"]
    assert found["dependencies"]["added"] == ["libnuma.so.1", "numactl"]
    assert found["sizes"]["runtime"][1] - found["sizes"]["runtime"][0] > 800_000
    assert "opencl-driver" in found["provides"]["removed"]
    assert "rocfft" in found["conflicts"]["added"]
    assert found["metadata"]["trial-bin"]["rpm.requires"]["added"] == ["libnuma.so.1()(64bit)"]


def test_markdown_is_whole_as_a_commit_message(project, everything_changed):
    markdown = project.run("diff", "--format", "markdown").stdout
    assert markdown.startswith("Update from 6.1.0-1 to 6.2.0-1\n\nLost:\n\n- GPUs lost: gfx906")
    project.git("commit", "--all", "--cleanup=strip", "--message", markdown)
    assert project.git("log", "-1", "--format=%B").strip() == markdown.strip()


def test_kernels_that_move_to_another_store_are_neither_lost_nor_gained(project, gcc):
    old = {"lib/librocrand.so.1": library_for("librocrand.so.1", "gfx942")}
    new = {
        "lib/librocrand.so.1": kpack_library("librocrand.so.1", "rand_lib"),
        ".kpack/rand_lib_gfx942.kpack": kpack("gfx942", "librocrand.so.1"),
    }
    update(project, {"rand": old}, {"rand": new})
    assert "gfx942" not in project.run("diff").stdout


def many(word, count):
    return {
        f"{word}{number}": {f"bin/{word}{number}": executable("#!/bin/sh\n")}
        for number in range(count)
    }


def test_long_lists_are_counted_unless_verbose(project):
    update(project, many("old", 60), many("new", 60))
    short = project.run("diff").stdout
    assert len(short.splitlines()) <= 12
    assert max(map(len, short.splitlines())) <= 100
    shown, more = re.search(r"programs gone +(.*) and (\d+) more", short).groups()
    assert len(shown.split(", ")) + int(more) == 60
    assert "--verbose" in short

    whole = project.run("diff", "--verbose").stdout
    assert len(set(re.findall(r"old\d+", whole))) == 60
    assert "more" not in whole


AWKWARD = [
    "@everyone",
    "fixes #1",
    "[skip ci]",
    "<img src=x>",
    "`code`",
    "*bold*",
    "www.example.invalid",
    "GH-12",
    "\x1b[2J",
    "wide" + "\u5bbd" * 60,
    "long" * 60,
]


@pytest.mark.parametrize("verbosity", [[], ["--verbose"]])
def test_upstreams_names_are_inert_in_markdown(project, verbosity):
    programs = {f"bin/{name}": executable("#!/bin/sh\n") for name in AWKWARD}
    update(project, {"part": LICENCE}, {"part": LICENCE | programs})
    markdown = project.run("diff", "--format", "markdown", *verbosity).stdout
    assert "everyone" in markdown
    assert max(map(len, markdown.splitlines())) <= 100
    assert markdown.isascii()
    assert not re.search(r"[@#<\[\x1b]|GH-12", markdown)
    outside_code = re.sub(r"`[^`\n]*`", "", markdown)
    assert not re.search(r"[`*]|www", outside_code)


@pytest.mark.parametrize("archive_format", ["deb", "tarball"])
def test_change_of_format_is_one_row_and_loses_nothing(project, archive_format):
    files = {"bin/tool": executable("#!/bin/sh\n")}
    project.bump(files)
    project.commit()
    project.bump_as(archive_format, files)
    text = project.run("diff").stdout
    assert f"source rpms -> {archive_format}s" in rows(text)
    assert "Lost" not in text
    assert changes(project)["format"] == {"old": "rpm", "new": archive_format}


def test_debs_are_called_debs(project):
    project.bump_debs({})
    project.commit()
    project.bump_debs({}, Deb("more", {"share/more": ""}))
    assert "debs added more" in rows(project.run("diff").stdout)


@pytest.mark.parametrize(
    "tables",
    [
        '[[rule]]\npaths = ["a"]\nrole = "drop"',
        '[[rule]]\npaths = ["a"]\nrole = "devel"',
        '[[move]]\nfrom = "a"\nto = "c"',
        '[[edit]]\npaths = ["a"]\nreplace = "old"\nwith = "new"',
        '[[file]]\npath = "c"\ntext = ""',
        '[arch]\nmessage = "Log in again."',
        '[rpm]\nrequires = ["python3"]',
    ],
)
def test_diff_says_when_the_packages_changed_and_pkgrel_did_not(project, tables):
    project.bump(Rpm("part", {"a": "old", "b": ""}))
    project.commit()
    project.write_recipe(["part"], tables)
    assert "pkgrel did not" in project.run("diff").stdout
    project.run("render", "--next-release")
    assert "pkgrel" not in project.run("diff").stdout


def test_recipes_changes_to_files_are_named(project):
    project.bump({"a": "", "b": "old"})
    project.commit()
    tables = [
        '[[rule]]\npaths = ["a"]\nrole = "drop"',
        '[[edit]]\npaths = ["b"]\nreplace = "old"\nwith = "new"',
        '[[file]]\npath = "c"\ntext = ""',
    ]
    project.write_recipe(["part"], "\n".join(tables))
    assert {"files gone a", "files changed b; added c"} <= set(rows(project.run("diff").stdout))


def test_provide_that_moves_to_devel_is_a_loss(project, gcc):
    project.bump({"lib/librocfft.so.0": library("librocfft.so.0"), "include/a.h": ""})
    project.commit()
    project.write_recipe(["part"], top='provides_in = "devel"')
    assert "rocfft" in changes(project)["left_runtime"]


def test_maintainer_and_pkgrel_alone_change_no_package(project):
    project.bump({"include/a.h": ""})
    project.commit()
    project.write_recipe(["part"], top='maintainer = "Someone else"')
    assert project.run("diff").stdout.startswith("No changes in 6.1.0-1")
    project.run("render", "--next-release")
    assert not changes(project)["packages_changed"]


def test_base_and_local_files_are_read_from_the_commit(project):
    project.bump({})
    (project.root / "recipes/a.rules").write_text("old")
    tables = '[[file]]\npath = "/usr/lib/udev/rules.d/a.rules"\nsource = "a.rules"'
    project.write_recipe(["part"], tables)
    (project.root / "recipes/second-bin.toml").write_text(
        'name = "second-bin"\nextends = "trial-bin"'
    )
    project.run("bump", "6.1", "--all")
    project.commit()
    assert not changes(project, "--recipe", "second-bin")["packages_changed"]
    (project.root / "recipes/a.rules").write_text("new")
    assert changes(project, "--recipe", "second-bin")["packages_changed"]


def test_all_names_each_recipe_and_says_which_are_new(project):
    project.bump({})
    project.commit()
    (project.root / "recipes/second-bin.toml").write_text(
        'name = "second-bin"\nextends = "trial-bin"'
    )
    project.run("bump", "6.1", "--all")
    assert "second-bin is not compared" in project.run("diff", "--all").stderr
    project.commit()
    titles = re.findall(r"No changes in (\S+)", project.run("diff", "--all").stdout)
    assert titles == ["second-bin", "trial-bin"]
    assert [found["recipe"] for found in changes(project, "--all")] == titles


def test_pkgrel_that_falls_is_an_error(project):
    project.bump({})
    project.run("render", "--next-release")
    project.commit()
    shutil.rmtree(project.lock)
    shutil.rmtree(project.out)
    project.run("bump", "6.1", "--allow-downgrade")
    said = project.run("diff", status=1).stdout
    assert "error[version-falls]: the version falls from 6.1.0-2 to 6.1.0-1" in said
    assert "--pkgrel 3" in said


def test_release_may_fall_only_under_a_higher_epoch(project):
    update(project, {"part": LICENCE}, {"part": LICENCE})
    project.commit()
    project.run("bump", "6.1", "--allow-downgrade")
    assert "epoch = 1" in project.run("diff", status=1).stdout
    project.write_recipe(["top"], top="epoch = 1")
    project.run("render")
    project.run("diff")
    project.commit()
    project.write_recipe(["top"])
    assert "from 1:6.1.0-1 to 6.1.0-1" in project.run("diff", status=1).stdout


def test_diff_needs_a_commit_with_a_lock(project):
    project.write_recipe(["part"])
    project.commit()
    project.bump({})
    assert "HEAD has no recipes/trial-bin.toml with a lock" in project.refused("diff")
    assert "nonesuch" in project.refused("diff", "nonesuch")


@pytest.mark.parametrize("has_git", [True, False])
def test_bump_after_an_edit_of_the_recipe_tells_what_ends(project, has_git):
    project.bump({"share/html/index": ""}, tables=DOCS)
    if has_git:
        project.commit()
    said = project.bump({"share/html/index": ""}).stdout
    assert "packages gone docs-bin" in rows(said)
    if has_git:
        assert project.run("diff").stdout in said


def test_bump_compares_with_the_commit_and_not_with_a_trial(project):
    update(project, {"part": LICENCE | {"a": ""}}, {"part": LICENCE})
    publish(project, "6.3", {"part": LICENCE})
    said = rows(project.run("bump", "6.3").stdout)
    assert {"Update from 6.1.0-1 to 6.3.0-1", "files gone a"} <= set(said)


def test_old_side_is_what_was_rendered_and_not_the_committed_recipe(project):
    project.bump({"a": "", "b": ""})
    project.write_recipe(["part"], '[[rule]]\npaths = ["a"]\nrole = "drop"')
    project.commit()
    assert changes(project)["lost_files"] == ["a"]


def test_path_with_other_version_numbers_is_not_lost(project):
    old = {"lib/clang/17/a": "", "share/tool-1.2.3": "", "share/b1": ""}
    new = {"lib/clang/18/a": "", "share/tool-1.3": "", "share/b2": ""}
    update(project, {"part": LICENCE | old}, {"part": LICENCE | new})
    assert changes(project)["lost_files"] == ["share/b1"]


def test_private_library_that_moves_is_listed(project, gcc):
    omp = library("libomp.so")
    old = {"lib/llvm/lib/libomp.so": omp}
    update(
        project, {"part": LICENCE | old}, {"part": LICENCE | {"lib/llvm/lib/x86/libomp.so": omp}}
    )
    moved = "libraries moved lib/llvm/lib/libomp.so -> lib/llvm/lib/x86/libomp.so"
    assert moved in rows(project.run("diff").stdout)


@pytest.mark.parametrize("record", [None, "<<<<<<< ours\n", "{}"])
def test_commit_without_a_usable_record_is_compared_by_its_recipe_and_lock(project, record):
    project.bump({"a": "", "b": ""})
    path = project.out / ".rocmpack-record"
    path.write_text(record) if record else path.unlink()
    project.commit()
    assert project.run("diff").stdout.startswith("No changes")
    project.write_recipe(["part"], '[[rule]]\npaths = ["a"]\nrole = "drop"')
    assert changes(project)["lost_files"] == ["a"]


SRCINFO = """\
pkgbase = trial-bin
\tpkgver = 6.0.2
\tpkgrel = 3
\tprovides = rocm-hip-sdk
\tdepends_x86_64 = libdrm

pkgname = trial-bin

pkgname = trial-extras-bin
\tprovides = migraphx=6.0.2
"""


@pytest.mark.parametrize("given", ["old", "old/.SRCINFO", "old/PKGBUILD"])
def test_hand_written_package_is_compared_by_its_srcinfo(project, given):
    project.bump({})
    (project.root / "old").mkdir()
    (project.root / "old/PKGBUILD").write_text("touch ran")
    (project.root / "old/.SRCINFO").write_text("\ufeff" + SRCINFO, newline="\r\n")
    said = rows(project.run("diff", given).stdout)
    assert said[:4] == [
        "Update from 6.0.2-3 to 6.1.0-1",
        "Lost",
        "packages gone trial-extras-bin",
        "provides gone migraphx, rocm-hip-sdk",
    ]
    assert "dependencies removed libdrm" in said
    assert said[-1].endswith("GPUs, sonames, files.")


def test_own_srcinfo_differs_in_no_metadata(project, gcc):
    project.bump({"lib/librocfft.so.0": library("librocfft.so.0"), "include/a.h": ""})
    assert changes(project, "out/trial-bin/.SRCINFO")["metadata"] == {}


def test_what_is_no_package_is_refused(project):
    project.bump({})
    (project.base / "empty").mkdir()
    assert "nothing is published in ../empty" in project.refused("diff", "../empty")
    assert "there is no ../absent" in project.refused("diff", "../absent")
    assert "name and version" in project.refused("diff", "recipes/trial-bin.toml")


def test_new_prefix_leads_the_losses(project):
    project.bump({"share/a": ""})
    project.commit()
    project.write_recipe(["part"], top='prefix = "/opt/r/{version}"')
    said = rows(project.run("diff").stdout)
    assert said[1:3] == ["Lost", "all files moved /opt/rocm -> /opt/r/6.1.0"]


def test_name_that_follows_the_series_is_the_same_name_and_is_shown_whole(project):
    provides = '[rpm]\nprovides = ["base{series} = {version}"]'
    update(project, {"part": LICENCE}, {"part": LICENCE}, provides)
    assert not any(changes(project)["provides"].values())
    project.write_recipe(["top"], provides.replace("base", "core"))
    found = changes(project)["provides"]
    assert (found["removed"], found["added"]) == (["base6.1"], ["core6.2"])
