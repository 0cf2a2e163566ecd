"""The changes inside files, and the maintainer's own files."""

import json
import shutil

import pytest

from rpmkit import Rpm, executable, library, link
from support.project import FORMATS, LICENCE
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")


def edit(pattern, old, new):
    values = {"paths": [pattern], "replace": old, "with": new}
    return "[[edit]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def test_clearing_the_stack_flag_changes_one_byte_of_the_named_library(project):
    flagged = library("liba.so.1", flags=("-Wl,-z,execstack",))
    clean = library("libb.so.1")
    files = {"lib/liba.so.1": flagged, "lib/libb.so.1": clean}
    project.bump(files, tables='[[clear_exec_stack]]\nlibraries = ["lib/*"]')
    tree = project.staged()
    pairs = zip(flagged.data, tree["lib/liba.so.1"], strict=True)
    assert [(old, new) for old, new in pairs if old != new] == [(7, 6)]
    assert tree["lib/libb.so.1"] == clean.data
    assert project.findings("lint", project.base / "stage0") == set()


def test_red_hats_python_is_replaced_in_the_first_line_only(project):
    python = "/usr/libexec/platform-python"
    project.bump({"bin/smi": executable(f"#!{python} -s\n# {python}\n")})
    assert project.staged()["bin/smi"].decode() == f"#!/usr/bin/python3 -s\n# {python}\n"


def test_edits_run_in_order_and_once_on_a_file_with_two_names(project):
    files = {"share/a.txt": "a", "share/b.txt": link("a.txt"), "share/c.txt": "none"}
    tables = edit("share/*.txt", "a", "aa") + edit("share/b.txt", "aa", "[aa]")
    assert "share/a.txt" in project.bump(files, tables=tables).stdout
    tree = project.staged()
    assert tree["share/a.txt"] == b"[aa]"
    assert tree["share/c.txt"] == b"none"


def test_lint_judges_a_script_by_its_edited_first_line(project):
    files = {"bin/tool": executable("#!/__w/venv/bin/python\n")}
    project.bump(files, tables=edit("bin/tool", "/__w/venv/bin/python", "/usr/bin/python3"))
    assert project.findings() == set()


def test_lint_judges_a_loader_entry_by_its_edited_text(project):
    files = {"lib/libx.so.1": library("libx.so.1"), "lib/llvm/lib/libomp.so": library("libomp.so")}
    tables = edit("/etc/ld.so.conf.d", "/lib\n", "/lib\n/opt/rocm/lib/llvm/lib\n")
    assert "libomp.so" in project.bump(files, tables=tables, status=1).stdout
    staged = project.staged()["/etc/ld.so.conf.d/trial-bin.conf"]
    assert staged == b"/opt/rocm/lib\n/opt/rocm/lib/llvm/lib\n"


@pytest.mark.parametrize("pattern", ["lib/libx.so.1", "lib/libx.so", "lib/*.a", "lib"])
def test_edit_of_a_binary_is_refused(project, pattern):
    project.publish(Rpm("part", LICENCE | {"lib/libx.so.1": library("libx.so.1"), "lib/y.a": ""}))
    project.write_recipe(["part"], tables=edit(pattern, "answer", "riddle"))
    assert "which is a binary" in project.refused("bump", "6.1")


def test_edit_that_names_no_file_is_an_error_and_fails_stage(project):
    project.bump({"share/a": "a"}, tables=edit("share/b", "a", "b"), status=1)
    assert project.findings() == {("fruitless-edit", "a"), ("unmatched-pattern", "share/b")}
    project.refused("stage", project.base / "root")


def test_edit_of_files_that_are_left_out_is_passed_over(project):
    tables = edit("share/b", "a", "b") + '[keep]\npaths = ["share/a"]'
    project.bump({"share/a": "a", "share/b": "a"}, tables=tables)
    assert project.staged()["share/a"] == b"a"


def test_local_file_keeps_its_bytes_and_can_be_claimed(project):
    source = project.root / "recipes/files/firmware.bin"
    source.parent.mkdir(parents=True)
    source.write_bytes(b"\0\xff\r\n")
    tables = (
        '[[file]]\npath = "share/firmware"\nsource = "files/firmware.bin"\n'
        '[[package]]\nname = "firmware-bin"\npaths = ["share/firmware"]'
    )
    project.bump({"share/a": ""}, tables=tables)
    assert project.staged("--package", "firmware-bin")["share/firmware"] == b"\0\xff\r\n"
    assert "recipes/files/firmware.bin" in project.run("why", "share/firmware").stdout


# What the lock knows of an edit


@pytest.mark.parametrize("archive_format", FORMATS)
def test_bump_finds_an_edit_with_nothing_to_replace_and_lint_does_offline(project, archive_format):
    files = {"share/a": "old", "share/b": "new"}
    project.bump_as(archive_format, files, tables=edit("share/b", "old", "x"), status=1)
    shutil.rmtree(project.cache)
    assert project.findings() == {("fruitless-edit", "old")}


def test_edit_whose_text_an_earlier_one_took_is_fruitless(project):
    tables = edit("share/a", "one", "two") + edit("share/a", "on", "x")
    project.bump({"share/a": "one"}, tables=tables, status=1)
    assert project.findings() == {("fruitless-edit", "on")}


def test_data_file_stops_an_edit_only_if_it_has_the_text(project):
    files = {"share/x/a": "one", "share/x/b": "\0two"}
    project.bump(files, tables=edit("share/x", "one", "1"))
    assert project.staged()["share/x/a"] == b"1"
    project.bump(files, tables=edit("share/x", "two", "2"), status=1)
    assert project.findings() == {("fruitless-edit", "two")}


def test_changed_edit_is_an_error_until_it_is_tried(project):
    project.bump({"share/a": "one"}, tables=edit("share/a", "one", "two"))
    project.write_recipe(["part"], tables=edit("share/a", "on", "tw"))
    assert ("unchecked-edit", "on") in project.findings()
    project.run("render")
    assert project.findings() == set()

    project.write_recipe(["part"], tables=edit("share/a", "ne", "ff"))
    shutil.rmtree(project.cache)
    assert "unchecked-edit" in project.run("render", status=1).stdout


# Scripts


@pytest.mark.parametrize(
    ("old", "new"),
    [("/__w/python -u", "/usr/bin/python3 -W ignore"), ("/__w/python", "/usr/bin/env -S python3")],
)
def test_first_line_may_have_arguments_after_an_edit(project, old, new):
    project.bump({"bin/tool": executable("#!/__w/python -u\n")}, tables=edit("bin/tool", old, new))
    assert project.findings() == set()


def test_scripts_start_although_they_were_saved_on_windows(project):
    source = project.root / "recipes/files/ours"
    source.parent.mkdir(parents=True)
    source.write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\necho ours\r\n")
    tables = '[[file]]\npath = "bin/ours"\nsource = "files/ours"\nexecutable = true'
    project.bump({"bin/amds": executable("#!/bin/sh -e\r\necho amds\r\n")}, tables=tables)
    project.run("stage", project.base / "root")
    for name in ("ours", "amds"):
        assert run(project.base / "root/opt/rocm/bin" / name).stdout == f"{name}\n"


def test_script_with_a_binary_tail_keeps_its_bytes(project):
    script = b"#!/bin/sh\r\nexit\r\n\0\r\n"
    project.bump({"bin/unpack": executable(script)})
    assert project.staged()["bin/unpack"] == script


def test_profile_keeps_a_users_rocm_path_and_extends_path_once(project):
    top = 'add_to_path = ["lib/llvm/bin", "absent"]'
    project.bump({"bin/a": "", "lib/llvm/bin/b": ""}, top=top)
    assert ("unmatched-pattern", "absent") in project.findings()
    profile = project.staged()["/etc/profile.d/trial-bin.sh"].decode()
    script = f'set -u\n{profile}{profile}echo "$ROCM_PATH $PATH"'
    path = "/bin:/opt/rocm/bin:/opt/rocm/lib/llvm/bin"
    assert run("sh", "-c", script, env={"PATH": "/bin"}).stdout == f"/opt/rocm {path}\n"
    assert run("sh", "-c", script, env={"PATH": "/bin", "ROCM_PATH": "/x"}).stdout == f"/x {path}\n"


# The recipe's own files and links


@pytest.mark.parametrize("path", ["bin", "tools", "/usr/bin"])
def test_file_does_not_replace_a_directory(project, path):
    project.publish(Rpm("part", LICENCE | {"bin/a": "", "tools": link("bin")}))
    project.write_recipe(["part"], tables=f'[[file]]\npath = "{path}"\ntext = "x"')
    assert "would replace a directory" in project.refused("bump", "6.1")


def test_link_over_a_directory_names_what_it_displaces(project):
    project.bump({"old/a": "", "new/a": ""}, tables='[[link]]\npath = "old"\ntarget = "new"')
    assert project.findings() == {("replaced-directory", "old")}


def test_file_that_replaces_a_program_can_be_run(project):
    tables = '[[file]]\npath = "bin/tool"\ntext = "#!/bin/sh\\necho ours\\n"'
    project.bump({"bin/tool": executable("#!/bin/sh\n")}, tables=tables)
    project.run("stage", project.base / "root")
    assert run(project.base / "root/opt/rocm/bin/tool").stdout == "ours\n"


def test_rule_that_drops_the_recipes_own_file_is_said(project):
    tables = '[[file]]\npath = "etc/a"\ntext = ""\n[[rule]]\nrole = "drop"\npaths = ["etc"]'
    done = project.bump({"etc/b": "", "share/a": ""}, tables=tables)
    assert "added by a recipe, and left out by a rule: etc/a\n" in done.stdout
    assert project.findings() == {("dropped-addition", "etc/a")}


@pytest.mark.parametrize(("path", "top"), [("/lib/udev/x.rules", "/lib"), ("/bin/x", "/bin")])
def test_file_beneath_one_of_archs_links_is_an_error(project, path, top):
    project.bump({"share/a": ""}, tables=f'[[file]]\npath = "{path}"\ntext = ""', status=1)
    assert project.findings() == {("beneath-system-link", top)}
