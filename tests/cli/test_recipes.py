"""Repositories with several recipes, bases and local files."""

import json
import os

import pytest

from rocmpack.recipe import parse
from rocmpack.recipe.parse import built_in_text
from support.project import URL, of_release, snapshot

RULES_FILE = '[[file]]\npath = "/usr/lib/udev/rules.d/70-kfd.rules"\nsource = "files/kfd.rules"'
ON_BUILT_IN = f"""\
name = "trial-bin"
maintainer = "M"
extends = "builtin:rpm"
[source]
url = "{URL}"
rpms = ["part"]
unsigned = true
"""


def add_recipe(project, name, text='extends = "trial-bin"'):
    (project.root / f"recipes/{name}.toml").write_text(f'name = "{name}"\n{text}\n')


def versions(project):
    srcinfos = sorted(project.root.glob("out/*/.SRCINFO"))
    return [file.read_text().split("pkgver = ")[1].split()[0] for file in srcinfos]


@pytest.fixture
def two(project):
    project.bump({})
    add_recipe(project, "second-bin")
    project.run("bump", "6.1", "--all")
    project.publish(of_release("6.2", "part"), release="6.2")
    return project


@pytest.fixture
def local_file(project):
    path = project.root / "recipes/files/kfd.rules"
    path.parent.mkdir(parents=True)
    path.write_text('KERNEL=="kfd"\n')
    project.bump({}, tables=RULES_FILE)
    return path


def test_all_takes_every_recipe(two):
    assert two.run("outdated", "--all", status=1).stdout == "second-bin 6.2.0\ntrial-bin 6.2.0\n"
    two.run("bump", "latest", "--all")
    assert versions(two) == ["6.2.0", "6.2.0"]
    assert two.run("outdated", "--all").stdout == ""


def test_render_all_follows_a_change_to_the_base(two):
    two.write_recipe(["part"], top='maintainer = "Another"')
    assert two.findings() == {
        ("stale-output", "out/second-bin/"),
        ("stale-output", "out/trial-bin/"),
    }
    two.run("render", "--all")
    assert two.findings() == set()


def test_all_changes_nothing_if_a_later_recipe_fails(two):
    add_recipe(two, "third-bin", f'[source]\nurl = "{URL}"\nrpms = ["absent"]\nunsigned = true')
    assert "absent" in two.refused("bump", "6.2", "--all")


def test_json_of_all_is_a_list(two):
    answer = json.loads(two.run("bump", "6.2", "--all", "--format", "json").stdout)
    assert [bumped["recipe"] for bumped in answer] == ["second-bin", "trial-bin"]


def test_all_and_recipe_exclude_each_other(two):
    assert "contradict" in two.refused("render", "--all", "--recipe", "trial-bin")


def test_two_recipes_may_not_give_one_package_name(project):
    claim = '[[package]]\nname = "{}"\npaths = ["share/a"]'
    project.bump({"share/a": "", "share/b": ""}, tables=claim.format("docs-bin"))
    add_recipe(project, "second-bin")
    refusal = project.refused("bump", "6.1", "--recipe", "second-bin")
    assert "recipes/trial-bin.toml both give a package named docs-bin" in refusal

    project.write_recipe(["part"], tables=claim.format("{stem}-docs-bin"))
    project.run("bump", "6.1", "--all")
    project.write_recipe(["part"], tables=claim.format("docs-bin"))
    assert ("shared-package-name", "docs-bin") in project.findings()


def test_package_may_not_bear_another_recipes_name(project):
    project.bump({"include/a.h": "", "share/a": ""})
    add_recipe(project, "trial-devel-bin")
    assert "named trial-devel-bin" in project.refused("render", "--recipe", "trial-bin")


def test_changed_local_file_makes_the_output_stale(project, local_file):
    assert project.findings() == set()
    local_file.write_text('KERNEL=="kfd", MODE="0666"\n')
    assert project.findings() == {("stale-output", "out/trial-bin/")}
    project.run("render")
    assert local_file.read_bytes() in snapshot(project.out).values()


def test_copy_of_a_local_file_goes_with_its_table(project, local_file):
    project.write_recipe(["part"])
    project.run("render")
    assert local_file.read_bytes() not in snapshot(project.out).values()


def test_line_ends_that_git_gave_a_local_file_are_named(project, local_file):
    local_file.write_bytes(local_file.read_bytes().replace(b"\n", b"\r\n"))
    [finding] = project.report("lint")
    assert "recipes/files/kfd.rules has gained CRLF line ends" in finding["hint"]


@pytest.mark.parametrize("link", ["recipes/files/kfd.rules", "recipes/files"])
def test_local_file_outside_the_repository_is_refused_through_a_link(project, local_file, link):
    outside = (project.root / link).rename(project.base / "outside")
    (project.root / link).symlink_to(outside)
    assert "leads outside the repository" in project.refused("render")


def test_local_file_may_be_a_link_within_the_repository(project, local_file):
    local_file.symlink_to(local_file.rename(project.root / "kfd.rules"))
    assert project.findings() == set()


def test_local_file_that_would_never_end_is_refused(project, local_file):
    local_file.unlink()
    os.mkfifo(local_file)
    assert "is not a file" in project.run("render", status=2, timeout=30).stderr


def test_newer_built_in_base_is_a_warning_until_the_next_bump(project, monkeypatch):
    project.bump({})
    project.recipe_file.write_text(ON_BUILT_IN)
    project.run("bump", "6.1")
    before = snapshot(project.out)

    newer = built_in_text().replace("\n", '\nhomepage = "https://new.invalid"\n', 1)
    monkeypatch.setattr(parse, "built_in_text", lambda _format: newer)
    assert project.findings() == {("older-base", "trial-bin")}
    project.run("render")
    assert snapshot(project.out) == before

    project.run("bump", "6.1")
    assert project.findings() == set()
    assert "https://new.invalid" in (project.out / "PKGBUILD").read_text()


@pytest.mark.parametrize(
    "command", [["sbom"], ["fetch"], ["stage", "../image"], ["size"]], ids=" ".join
)
def test_use_of_a_stale_lock_is_said_even_when_quiet(project, command):
    project.bump({})
    assert project.run(*command, "-q").stderr == ""
    project.write_recipe(["part", "more"])
    assert "warning: using a stale lock" in project.run(*command, "-q").stderr
