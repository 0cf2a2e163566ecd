"""Which version counts as published, and so has users to carry over."""

import shutil
import tomllib

import pytest

from support.project import of_release

FILES = {"include/a.h": "", "share/a": ""}
MERGED = "[devel]\nmerge = true"


def remembered(project, name="trial-bin"):
    pins = tomllib.loads((project.root / f"recipes/{name}.lock/pins.toml").read_text())
    return {package["name"] for package in pins.get("earlier", ())}


def rename(project, top=""):
    text = project.recipe_file.read_text().replace('"trial-bin"', f'"new-bin"\n{top}')
    project.recipe_file.unlink()
    project.recipe_file.with_name("new-bin.toml").write_text(text)


@pytest.fixture
def first(project):
    project.bump(FILES)
    project.publish(of_release("6.2", "part", FILES), release="6.2")
    return project


def test_committed_version_is_published_and_a_trial_leaves_no_trace(first):
    first.commit()
    first.write_recipe(["part"], MERGED)
    first.run("render", "--next-release")
    assert remembered(first) == {"trial-devel-bin"}
    first.write_recipe(["part"], '[[package]]\nname = "tried-bin"\npaths = ["share/a"]')
    first.run("render", "--next-release")
    first.write_recipe(["part"])
    first.run("bump", "6.2")
    assert "earlier" not in first.pins


def test_nothing_is_published_in_git_before_the_first_commit(first):
    first.git("init", "-q")
    first.write_recipe(["part"], MERGED)
    first.run("bump", "6.2")
    assert remembered(first) == set()


def test_without_git_a_version_is_published_once_a_higher_one_follows(first):
    first.write_recipe(["part"], MERGED)
    first.run("render")
    assert remembered(first) == set()
    first.write_recipe(["part"])
    first.run("render")
    first.run("bump", "6.2")
    first.write_recipe(["part"], MERGED)
    first.run("render")
    assert remembered(first) == {"trial-devel-bin"}


def test_lock_forgets_nothing_when_git_and_out_are_gone(first):
    first.commit()
    first.write_recipe(["part"], MERGED)
    first.run("render", "--next-release")
    shutil.rmtree(first.root / ".git")
    shutil.rmtree(first.root / "out")
    first.run("bump", "6.2")
    assert remembered(first) == {"trial-devel-bin"}


@pytest.mark.parametrize("commits", ["never", "before", "also after the renaming"])
@pytest.mark.parametrize("keeps_lock", [True, False])
def test_renamed_recipe_carries_its_users_over(first, commits, keeps_lock):
    if commits != "never":
        first.commit()
    rename(first)
    if keeps_lock:
        first.lock.rename(first.lock.with_name("new-bin.lock"))
    if commits.startswith("also"):
        first.commit()
    for release in ("6.1", "6.2"):
        first.run("bump", release)
        assert remembered(first, "new-bin") == {"trial-bin", "trial-devel-bin"}
    assert not first.out.exists()


def test_recipe_with_another_prefix_is_no_renaming(first):
    first.commit()
    rename(first, 'prefix = "/opt/releases/{version}"')
    first.run("bump", "6.2")
    assert remembered(first, "new-bin") == set()
    assert first.out.exists()


def test_first_version_is_above_the_hand_written_one(project):
    project.bump(FILES, tables='[follows]\nversion = "6.1.0-2.1"\npackages = ["trial-bin"]')
    assert project.pins["pkgrel"] == 3
    assert "history" not in project.pins


def test_release_below_the_hand_written_one_is_an_error(project):
    follows = '[follows]\nversion = "6.2.0-1"\npackages = ["trial-bin"]'
    assert "version-falls" in project.bump(FILES, tables=follows, status=1).stdout
