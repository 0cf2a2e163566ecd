"""Each `format-N` is a packaging repository as a release wrote it. It is never written again."""

import re
import shutil
from pathlib import Path

import pytest

from rocmpack.repo.workspace import Workspace
from support.project import snapshot

HERE = Path(__file__).parent
FORMATS = ("format-1", "format-2")
RECIPES = [
    (released, recipe.stem)
    for released in FORMATS
    for recipe in sorted(HERE.glob(f"{released}/recipes/*.toml"))
]

# It had nothing but licence texts. No such package is made, so its users are carried over.
EMPTY = {"pkgname = slim-devel-bin"}


def check_out(project, released):
    shutil.copytree(HERE / released, project.root, dirs_exist_ok=True)


def errors_of(project, *options):
    findings = project.report("lint", *options)
    return [finding for finding in findings if finding["severity"] == "error"]


def srcinfo_lines(root, name, keys):
    text = (root / "out" / name / ".SRCINFO").read_text()
    return set(re.findall(rf"^\s*((?:{keys})\w* = .*)$", text, re.MULTILINE))


@pytest.mark.parametrize("released", FORMATS)
def test_untouched_repository_lints_without_an_error(project, released):
    check_out(project, released)
    assert errors_of(project) == []


@pytest.mark.parametrize(("released", "name"), RECIPES)
def test_render_keeps_the_recipe_the_pins_and_the_names(project, released, name):
    check_out(project, released)
    project.run("render", "--recipe", name)
    before = snapshot(HERE / released / "recipes")
    after = snapshot(project.root / "recipes")
    changed = {path for path in before | after if before.get(path) != after.get(path)}
    assert changed == ({"slim-bin.lock/pins.toml"} if name == "slim-bin" else set())
    assert list(project.root.rglob("*.orig")) == []
    assert errors_of(project, "--recipe", name) == []
    for keys in ("pkgname", "pkgver|pkgrel|epoch"):
        before = srcinfo_lines(HERE / released, name, keys)
        assert before
        assert before - EMPTY <= srcinfo_lines(project.root, name, keys)


@pytest.mark.parametrize(("released", "name"), RECIPES)
def test_lock_that_is_written_again_keeps_every_pin(project, released, name):
    def digests():
        pins = (project.root / f"recipes/{name}.lock/pins.toml").read_text()
        return sorted(re.findall(r'sha256 = "(\w{64})"', pins))

    check_out(project, released)
    before = digests()
    names = srcinfo_lines(project.root, name, "pkgname")
    project.run("render", "--recipe", name, "--next-release")
    assert before
    assert digests() == before
    assert names - EMPTY <= srcinfo_lines(project.root, name, "pkgname")
    assert list(project.root.rglob("*.orig")) == []
    assert errors_of(project, "--recipe", name) == []


@pytest.mark.parametrize(("released", "name"), RECIPES)
def test_no_path_is_lost(released, name):
    rows = (HERE / f"{released}-paths.txt").read_text().splitlines()
    packaged = {row.partition(" ")[2] for row in rows if row.startswith(f"{name} ")}
    assert len(packaged) > 30
    assert packaged - Workspace(HERE / released).plan(name).placements.keys() == set()


@pytest.mark.parametrize(
    ("released", "name"), [("format-1", "every-key-bin"), ("format-2", "debs-slim-bin")]
)
def test_changed_recipe_is_still_noticed(project, released, name):
    check_out(project, released)
    recipe = project.root / f"recipes/{name}.toml"
    recipe.write_text(recipe.read_text().replace("epoch = 1", "epoch = 2"))
    assert [finding["rule"] for finding in errors_of(project)] == ["stale-output"]


def test_users_of_a_package_that_is_no_longer_made_are_carried_over(project):
    check_out(project, "format-1")
    project.run("render", "--recipe", "slim-bin", "--next-release")
    replaced = srcinfo_lines(project.root, "slim-bin", "replaces")
    assert [line.partition("<")[0] for line in replaced] == ["replaces = slim-devel-bin"]
