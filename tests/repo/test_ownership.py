"""Nothing that rocmpack did not write is replaced or removed without a word."""

import os
import shutil

import pytest

from rpmkit import Rpm
from support.project import of_release, snapshot

PART = Rpm("part", {"a": "a"}, requires=["old"])
OLD = Rpm("old", {"old": "old"}, script="ldconfig")


@pytest.fixture
def pinned(project):
    """At 6.1, with 6.2 published, which no longer has the rpm `old`."""
    project.publish(PART, OLD)
    project.publish(of_release("6.2", "part"), release="6.2")
    project.write_recipe(["part"])
    project.run("bump", "6.1")
    return project


def copies_in(project):
    return {path.name: path.read_bytes() for path in project.root.rglob("*.orig")}


def test_own_files_are_replaced_and_removed_in_silence(pinned):
    assert pinned.run("bump", "6.2", "--quiet").stderr == ""
    assert copies_in(pinned) == {}
    assert list(pinned.root.rglob("old*")) == []


@pytest.mark.parametrize(
    "path",
    [
        "out/trial-bin/PKGBUILD",
        "out/trial-bin/.gitignore",
        "recipes/trial-bin.lock/pins.toml",
        "recipes/trial-bin.lock/files/part.tsv",
        "recipes/trial-bin.lock/files/old.tsv",
        "recipes/trial-bin.lock/scripts/old.txt",
    ],
)
def test_edited_file_is_kept_and_said_even_when_quiet(pinned, path):
    file = pinned.root / path
    edited = file.read_bytes() + b"# mine\n"
    file.write_bytes(edited)
    assert f"kept as {path}.orig" in pinned.run("bump", "6.2", "--quiet").stderr
    assert copies_in(pinned) == {f"{file.name}.orig": edited}
    assert pinned.findings() == set()


def test_later_copy_does_not_overwrite_an_earlier_one(pinned):
    for text in ("first", "second", "third"):
        (pinned.out / "PKGBUILD").write_text(text)
        assert "warning: out/trial-bin/PKGBUILD" in pinned.run("render", "-q").stderr
    assert copies_in(pinned) == {
        "PKGBUILD.orig": b"first",
        "PKGBUILD.2.orig": b"second",
        "PKGBUILD.3.orig": b"third",
    }


@pytest.mark.parametrize(
    "path",
    [
        "out/trial-bin/prune-gpu-code.py",
        "out/trial-bin/mine-1.0.x86_64.rpm",
        "out/trial-bin/.rocmpack-newsletter",
        "recipes/trial-bin.lock/scripts/notes.txt",
        "recipes/trial-bin.lock/README",
    ],
)
def test_users_file_is_left_alone(pinned, path):
    (pinned.root / path).write_text("mine")
    pinned.run("render")
    pinned.run("bump", "6.2")
    assert (pinned.root / path).read_text() == "mine"
    assert pinned.findings() == set()


@pytest.mark.parametrize("directory", [".", "recipes/trial-bin.lock/scripts", "out/trial-bin"])
def test_what_a_killed_run_left_is_cleared_by_one_with_nothing_to_write(pinned, directory):
    before = snapshot(pinned.root)
    (pinned.root / directory / ".7.rocmpack-new").write_text("half")
    (pinned.root / directory / ".rocmpack-newabcd_123/root").mkdir(parents=True)
    pinned.run("render")
    assert snapshot(pinned.root) == before


def test_stray_inventory_is_moved_aside_so_that_bump_mends_the_lock(pinned):
    (pinned.lock / "files/merged.tsv").write_text("from another branch")
    pinned.run("bump", "6.2")
    assert copies_in(pinned) == {"merged.tsv.orig": b"from another branch"}
    assert pinned.findings() == set()


def test_users_archive_under_a_pinned_name_survives(pinned):
    coming = of_release("6.2", "part").filename
    for name in (OLD.filename, coming):
        (pinned.out / name).unlink(missing_ok=True)
        (pinned.out / name).write_text("rebuilt by hand")
    assert f"{coming}.orig" in pinned.run("bump", "6.2", "-q").stderr
    assert (pinned.out / OLD.filename).read_text() == "rebuilt by hand"
    assert copies_in(pinned) == {f"{coming}.orig": b"rebuilt by hand"}


def test_users_link_to_an_archive_is_left_alone(pinned):
    (pinned.out / "current.rpm").symlink_to(PART.filename)
    pinned.run("bump", "6.1")
    assert (pinned.out / "current.rpm").is_symlink()


def test_link_to_a_generated_file_is_written_through(pinned):
    elsewhere = shutil.move(pinned.out / "PKGBUILD", pinned.base / "PKGBUILD")
    (pinned.out / "PKGBUILD").symlink_to(elsewhere)
    pinned.run("bump", "6.2")
    assert (pinned.out / "PKGBUILD").is_symlink()
    assert "pkgver=6.2.0" in elsewhere.read_text()


@pytest.mark.parametrize("target", ["mine", "absent"])
def test_link_to_anything_else_is_moved_aside_and_not_followed(pinned, target):
    (pinned.base / "mine").write_text("mine")
    (pinned.out / "PKGBUILD").unlink()
    (pinned.out / "PKGBUILD").symlink_to(pinned.base / target)
    assert "a link of yours" in pinned.run("render", "-q").stderr
    assert (pinned.out / "PKGBUILD.orig").readlink() == pinned.base / target
    assert (pinned.base / "mine").read_text() == "mine"
    assert not (pinned.base / "absent").exists()


def test_replaced_file_keeps_its_mode(pinned):
    (pinned.out / "PKGBUILD").chmod(0o664)
    pinned.run("bump", "6.2")
    assert (pinned.out / "PKGBUILD").stat().st_mode & 0o777 == 0o664


@pytest.mark.parametrize(
    "path", ["out/trial-bin/trial-bin.spec", "recipes/trial-bin.lock/files/part.tsv"]
)
def test_directory_in_a_files_place_is_refused_with_nothing_changed(pinned, path):
    (pinned.out / "PKGBUILD").write_text("mine")
    (pinned.root / path).unlink()
    (pinned.root / path).mkdir()
    assert f"{path} is a directory" in pinned.refused("bump", "6.2")


def test_stamps_cannot_name_a_file_outside_their_directory(pinned):
    (pinned.root / "mine").write_bytes((pinned.out / "PKGBUILD").read_bytes())
    stamps = pinned.out / ".rocmpack-stamps"
    stamps.write_text(stamps.read_text() + stamps.read_text().replace("PKGBUILD", "../../mine"))
    pinned.run("render")
    assert (pinned.root / "mine").exists()


def test_dropping_a_format_removes_only_what_rocmpack_wrote(pinned):
    (pinned.out / "trial-bin.rpmlintrc").write_text("mine")
    (pinned.out / "other.spec").write_text("mine too")
    pinned.write_recipe(["part"], top='maintainer = "M <m@example.invalid>"\nformats = ["arch"]')
    assert "stale-output" in dict(pinned.findings())
    pinned.run("render")
    assert [path.name for path in pinned.out.glob("*.spec")] == ["other.spec"]
    assert copies_in(pinned) == {"trial-bin.rpmlintrc.orig": b"mine"}
    assert "stale-output" not in dict(pinned.findings())


def test_file_system_without_hard_links_serves(pinned, monkeypatch):
    def refuse(*_arguments, **_options):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    pinned.run("bump", "6.2")
    assert pinned.findings() == set()
    assert [path for path in snapshot(pinned.root) if "rocmpack-new" in path] == []
