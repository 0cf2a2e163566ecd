import codecs
import re
from pathlib import Path

import pytest

from rocmpack.lock.pins import text_digest
from rpmkit import Rpm, link
from support.project import of_release, snapshot


def test_inventory_does_not_change_when_only_the_release_does(project):
    project.write_recipe(["part"])
    inventories = []
    for release, size in (("6.1", 12_345), ("6.2", 12_399)):
        build_id = {f"/usr/lib/.build-id/ab/{size}": link("../../../../opt/x")}
        project.publish(
            of_release(release, "part", {"lib/data": "x" * size, **build_id}), release=release
        )
        project.run("bump", release)
        inventories.append(snapshot(project.lock / "files"))
    assert inventories == [{"part.tsv": b"lib/data\tfile\t644\t12000\n"}] * 2


def test_scripts_are_kept_for_review_and_stay_text(project):
    project.bump(Rpm("part", {"a": "a"}, script=f"touch {project.base}/ran\n\techo \x1b[2J"))
    kept = (project.lock / "scripts/part.txt").read_text()
    assert kept == f"%postin\ntouch {project.base}/ran\n\techo \\x1b[2J\n"
    assert not (project.base / "ran").exists()
    for name in ("PKGBUILD", "trial-bin.spec"):
        assert f"{project.base}/ran" not in (project.out / name).read_text()


TREATMENTS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "byte order mark": lambda data: codecs.BOM_UTF8 + data,
    "trailing spaces stripped": lambda data: re.sub(rb"[ \t]+\n", b"\n", data),
    "trailing spaces added": lambda data: data.replace(b"\n", b" \n"),
    "no last line end": bytes.rstrip,
    "blank last line": lambda data: data + b"\n",
}


@pytest.mark.parametrize("treatment", TREATMENTS)
def test_lock_as_git_and_hooks_leave_it_gives_the_same_output(project, treatment):
    top = 'extends = "builtin:rpm"\naccounted_scripts = ["part"]\nmaintainer = "M"'
    project.bump(Rpm("part", {"a": "a", "b ": "b"}, script="one \t\n\ntwo"), top=top)
    findings = project.findings()
    before = snapshot(project.root)
    for path in filter(Path.is_file, project.lock.rglob("*")):
        path.write_bytes(TREATMENTS[treatment](path.read_bytes()))
    assert project.findings() == findings
    assert "nothing; all is up to date" in project.run("render").stdout
    project.run("bump", "6.1")
    assert snapshot(project.root) == before


def test_old_lock_whose_script_was_stripped_names_the_cause(project):
    project.bump(Rpm("part", {"a": "a"}, script="one\ntwo"))
    pins = project.lock / "pins.toml"
    unstripped = text_digest("%postin\none \ntwo\n")
    pins.write_text(pins.read_text().replace(project.pins["rpm"][0]["script"], unstripped))
    assert "stripped its trailing spaces" in project.refused("render")
    project.run("bump", "6.1")
    assert project.pins["pkgrel"] == 1


@pytest.mark.parametrize("command", [["render"], ["bump", "6.1"]])
def test_merge_conflict_is_named(project, command):
    project.bump({})
    pins = project.lock / "pins.toml"
    conflict = "<<<<<<< HEAD\npkgrel = 2\n=======\npkgrel = 3\n>>>>>>> other\n"
    pins.write_text(pins.read_text().replace("pkgrel = 1\n", conflict))
    message = project.refused(*command)
    assert "merge conflict" in message
    assert "delete" not in message


def test_older_schema_is_left_until_the_lock_is_written_anyway(project):
    project.bump(Rpm("part", {"a": "a"}))
    pins = project.lock / "pins.toml"
    pins.write_text(pins.read_text().replace("schema = 3", "schema = 1"))
    project.run("render")
    assert project.pins["schema"] == 1
    project.run("render", "--next-release")
    assert project.pins["schema"] == 3


def test_lock_from_a_newer_rocmpack_says_so(project):
    project.bump({})
    pins = project.lock / "pins.toml"
    pins.write_text(re.sub("schema = .", "schema = 4", pins.read_text()))
    assert "upgrade rocmpack" in project.refused("render")


def test_lock_cannot_bring_shell_into_the_pkgbuild(project):
    project.bump({})
    pins = project.lock / "pins.toml"
    pins.write_text(pins.read_text().replace('location = "', 'location = "$(id)'))
    assert "damaged" in project.refused("render")
