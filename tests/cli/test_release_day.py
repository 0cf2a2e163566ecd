"""What `outdated`, `bump` and `render` tell a program, and how versions are numbered."""

import json
import re

import pytest

from rpmkit import Rpm
from support.project import LICENCE, of_release, snapshot


@pytest.fixture
def pinned(project):
    project.bump({"share/a": "a"})
    return project


def answer(project, *arguments, status=0):
    return json.loads(project.run(*arguments, "--format", "json", status=status).stdout)


def changelog(project):
    text = (project.out / "trial-bin.spec").read_text().partition("%changelog\n")[2]
    return re.findall(r"^\* .* - (\S+)\n- (.*)", text, re.MULTILINE)


def test_outdated_as_json(pinned):
    current = {
        "recipe": "trial-bin",
        "pinned": "6.1.0",
        "newer": [],
        "republished": [],
        "warnings": [],
        "held_to": "",
    }
    assert answer(pinned, "outdated") == current
    for release in ("6.10", "6.2"):
        pinned.publish(of_release(release, "part"), release=release)
    assert answer(pinned, "outdated", status=1) == current | {"newer": ["6.2.0", "6.10.0"]}


def test_republished_file_is_named_by_outdated_and_by_bump(pinned):
    replaced = Rpm("part", LICENCE | {"share/a": "other"})
    pinned.publish(replaced)
    assert answer(pinned, "outdated")["republished"] == [replaced.filename]
    assert replaced.filename in pinned.run("outdated", "-q").stderr
    bumped = answer(pinned, "bump", "6.1", "--accept-republished")
    assert bumped["version"] == "6.1.0-2"
    assert [file["changed"] for file in bumped["republished"]] == [["share/a"]]


def test_bump_as_json_has_the_summary_and_the_findings(pinned):
    pinned.commit()
    pinned.publish(of_release("6.2", "part", script="ldconfig"), release="6.2")
    bumped = answer(pinned, "bump", "latest")
    assert bumped["previous"] == "6.1.0"
    assert bumped["release"] == "6.2.0"
    assert bumped["packages"] == ["trial-bin"]
    assert "out/trial-bin/PKGBUILD" in bumped["written"]
    assert bumped["changes"] == answer(pinned, "diff")
    assert bumped["findings"] == pinned.report("lint")


def test_bump_as_json_exits_1_on_an_error_finding(pinned):
    pinned.write_recipe(["part"], '[[link]]\npath = "bin/x"\ntarget = "absent"')
    assert answer(pinned, "bump", "6.1", status=1)["errors"] == 1


def test_dry_run_as_json_writes_nothing(pinned):
    rpm = of_release("6.2", "part")
    pinned.publish(rpm, release="6.2")
    before = snapshot(pinned.root)
    preview = answer(pinned, "bump", "latest", "--dry-run")
    assert preview["archives"] == [{"filename": rpm.filename, "size": len(rpm.content())}]
    assert snapshot(pinned.root) == before


def test_changelog_keeps_each_reason(pinned):
    pinned.run("render", "--pkgrel", "7", "-m", "Take over")
    pinned.run("render", "--next-release", "-m", " Fix 100%{name}\r\nfor good ")
    pinned.run("render", "--next-release")
    pinned.publish(of_release("6.2", "part"), release="6.2")
    pinned.run("bump", "6.2")
    entries = changelog(pinned)
    assert list(dict(entries)) == ["6.2.0-1", "6.1.0-9", "6.1.0-8", "6.1.0-7", "6.1.0-1"]
    assert dict(entries)["6.1.0-7"] == "Take over"
    assert dict(entries)["6.1.0-8"] == "Fix 100%%{name} for good"


def test_reason_that_is_no_text_is_escaped(pinned):
    pinned.run("render", "--next-release", "-m", "red\x1b[31m \udcff")
    assert changelog(pinned)[0] == ("6.1.0-2", r"red\x1b[31m \udcff")


def test_pkgrel_survives_a_bump_of_the_same_release(pinned):
    pinned.run("render", "--pkgrel", "7")
    before = snapshot(pinned.root)
    pinned.run("render", "--pkgrel", "7")
    pinned.run("bump", "6.1")
    assert snapshot(pinned.root) == before


def test_pkgrel_that_falls_is_said(pinned):
    pinned.run("render", "--pkgrel", "70")
    assert "falls from 70 to 7" in pinned.run("render", "--pkgrel", "7", "-q").stderr
    assert changelog(pinned)[0][0] == "6.1.0-7"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["-m", "Why"], "add --next-release"), (["--next-release", "--pkgrel", "3"], "leave out one")],
    ids=str,
)
def test_render_refuses_options_that_do_not_go_together(pinned, arguments, cause):
    assert cause in pinned.refused("render", *arguments)
