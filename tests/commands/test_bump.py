import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from rocmpack.recipe import parse
from rocmpack.recipe.parse import built_in_text
from rpmkit import INT32, Rpm
from support.project import FORMATS, Project, of_release, snapshot

PART = Rpm("part", {"kept": "same", "edited": "old", "gone": "gone"})
OTHER = Rpm("other", {"file": "file"})


def pkgrel(project):
    return re.search(r"^pkgrel=(.*)$", (project.out / "PKGBUILD").read_text(), re.MULTILINE)[1]


def changelog(project):
    spec = (project.out / "trial-bin.spec").read_text()
    return re.findall(r"^\* .* - (\S+)\n- (.*)$", spec, re.MULTILINE)


def identity(path):
    status = path.stat()
    return status.st_mtime_ns, status.st_ino


def without_rpms(files):
    return {name: data for name, data in files.items() if not name.endswith(".rpm")}


@pytest.mark.parametrize("archive_format", ["rpm", "deb"])
def test_equal_inputs_give_equal_bytes(project, archive_format):
    files = {f"include/{name}/{name}.h": name for name in "abcdefgh"}
    project.bump_as(archive_format, files)
    other = Project(project.base / "elsewhere")
    shutil.copytree(project.root / "recipes", other.root / "recipes")
    shutil.rmtree(other.lock)
    elsewhere = {"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    other.run("bump", "6.1", "--mirror", project.mirror, env=elsewhere, timeout=60)
    assert snapshot(project.root) == snapshot(other.root)


@pytest.mark.parametrize("archive_format", FORMATS)
def test_second_bump_touches_no_file(project, archive_format):
    project.bump_as(archive_format, PART.files)
    before = snapshot(project.root, identity)
    project.run("bump", "6.1")
    assert snapshot(project.root, identity) == before


def test_only_generated_files_are_touched_in_out(project):
    project.out.mkdir(parents=True)
    theirs = {"PKGBUILD": b"by hand", "notes.txt": b"mine", "mine.rpm": b"mine"}
    for name, data in theirs.items():
        (project.out / name).write_bytes(data)
    done = project.bump(PART)
    assert "PKGBUILD.orig" in done.stdout + done.stderr
    project.publish(of_release("6.2", "part"), release="6.2")
    project.run("bump", "6.2")
    found = snapshot(project.out)
    assert found["PKGBUILD.orig"] == b"by hand"
    assert found["notes.txt"] == found["mine.rpm"] == b"mine"
    assert found.keys() - without_rpms(found) == {"mine.rpm", of_release("6.2", "part").filename}
    assert project.findings() == set()


@pytest.mark.parametrize("is_unlinked_first", [True, False])
@pytest.mark.parametrize("release", ["6.1", "6.2"])
def test_users_file_under_an_archives_name_is_not_lost(project, release, is_unlinked_first):
    project.bump(PART)
    project.publish(of_release("6.2", "part"), release="6.2")
    if is_unlinked_first:
        (project.out / PART.filename).unlink()
    (project.out / PART.filename).write_bytes(b"my own build")
    project.run("bump", release)
    assert b"my own build" in snapshot(project.out).values()


def test_render_needs_no_network_and_no_cache(project):
    project.bump(PART)
    before = without_rpms(snapshot(project.out))
    for directory in (project.cache, project.mirror, project.out):
        shutil.rmtree(directory)
    project.run("render")
    assert snapshot(project.out) == before
    assert not project.cache.exists()
    project.run("lint", cwd=project.out)


def test_one_of_several_recipes_is_picked_by_name(project):
    project.bump(PART)
    project.run("init", "second-bin")
    assert "second-bin, trial-bin" in project.refused("bump", "6.1")
    assert "did you mean trial-bin?" in project.refused("bump", "6.1", "--recipe", "trail-bin")
    project.run("bump", "6.1", "--recipe", "trial-bin")
    assert project.findings() == {("stale-lock", "second-bin")}


def test_pkgrel_rises_on_request_and_resets_with_the_release_while_epoch_stays(project):
    project.bump(PART, top="epoch = 2")
    project.run("render", "--next-release")
    project.run("bump", "6.1")
    assert pkgrel(project) == "2"
    project.publish(of_release("6.2", "part"), release="6.2")
    assert "2:6.1.0-2 to 2:6.2.0-1" in project.run("bump", "6.2").stdout
    spec = (project.out / "trial-bin.spec").read_text()
    assert "* Mon Apr 01 2024 Unnamed maintainer - 2:6.2.0-1\n" in spec
    assert "--allow-downgrade" in project.refused("bump", "6.1")
    project.run("bump", "6.1", "--allow-downgrade")


@pytest.mark.parametrize("has_cache", [True, False])
def test_republished_rpms_are_each_described_and_refused(project, has_cache):
    project.bump(PART, OTHER)
    project.publish(
        Rpm("part", {"kept": "same", "edited": "newer", "come": "come"}),
        replace(OTHER, tags={1006: (INT32, [1])}),
    )
    if not has_cache:
        shutil.rmtree(project.cache)
    message = project.refused("bump", "6.1")
    assert f"{OTHER.filename} no longer matches its pin\n  only the signature or header" in message
    differences = "added: come\n  removed: gone\n  changed: edited\n"
    assert f"{PART.filename} no longer matches its pin\n  {differences}" in message
    assert ("no longer in the cache" in message) != has_cache
    for _ in range(2):
        project.run("bump", "6.1", "--accept-republished")
        assert pkgrel(project) == "2"


def test_rebuild_under_another_file_name_is_republished_too(project):
    project.bump(PART)
    project.publish(replace(PART, build="83.el9"))
    assert "it is now part-1.0.0.60100-83.el9" in project.refused("bump", "6.1")


@pytest.mark.parametrize("tags", [{}, {5092: None}])
def test_truncated_rpm_with_matching_metadata_is_refused(project, tags):
    content = replace(PART, tags=tags).content()
    rpm = replace(PART)
    rpm.content = lambda: content[:-40]
    project.publish(rpm)
    project.write_recipe(["part"])
    assert "cut short" in project.refused("bump", "6.1")


def test_changelog_keeps_its_entries_across_bumps(project):
    project.bump(PART)
    project.run("render", "--next-release", "-m", "Depend on libdrm")
    project.run("bump", "6.1")
    project.publish(replace(PART, build="83.el9"))
    project.run("bump", "6.1", "--accept-republished")
    project.publish(of_release("6.2", "part"), release="6.2")
    project.run("bump", "6.2")
    assert changelog(project) == [
        ("6.2.0-1", "Repack ROCm 6.2.0"),
        ("6.1.0-3", "Take the files that AMD republished"),
        ("6.1.0-2", "Depend on libdrm"),
        ("6.1.0-1", "Repack ROCm 6.1.0"),
    ]


def test_changelog_keeps_a_release_that_was_taken_back(project):
    project.bump(PART)
    project.publish(of_release("6.2", "part"), release="6.2")
    project.run("bump", "6.2")
    project.run("bump", "6.1", "--allow-downgrade")
    project.run("bump", "6.1")
    assert [version for version, _ in changelog(project)] == ["6.1.0-1", "6.2.0-1", "6.1.0-1"]


def test_changelog_dates_never_run_backwards(project):
    project.bump(PART)
    project.publish(of_release("6.2", "part", tags={1006: (INT32, [1])}), release="6.2")
    project.run("bump", "6.2")
    assert (project.out / "trial-bin.spec").read_text().count("* Mon Apr 01 2024") == 2


def test_recipe_may_change_format_and_the_version_still_rises(project):
    for number, archive_format in enumerate(FORMATS, 1):
        project.bump_as(archive_format, PART.files)
        assert pkgrel(project) == str(number)
        [pin] = project.pins[archive_format]
        archives = [
            *project.out.glob("*.rpm"),
            *project.out.glob("*.deb"),
            *project.out.glob("*.gz"),
        ]
        assert [path.name for path in archives] == [pin["location"].split("/")[-1]]
        assert len(snapshot(project.lock / "files")) == 1


def test_version_does_not_fall_when_the_lock_is_deleted(project):
    project.bump(PART)
    shutil.rmtree(project.lock)
    project.run("bump", "6.1")
    project.run("render", "--next-release")
    shutil.rmtree(project.lock)
    assert "would fall from 6.1.0-2" in project.refused("bump", "6.1")
    project.run("bump", "6.1", "--allow-downgrade")


def test_epoch_does_not_fall(project):
    project.bump(PART, top="epoch = 2")
    project.write_recipe(["part"], top="epoch = 1")
    assert "the epoch would fall from 2 to 1" in project.refused("bump", "6.1")


def test_second_writer_looks_again(project, server):
    for release in ("6.9", "6.10"):
        project.publish(of_release(release, "part"), release=release)
    project.write_recipe(["part"])
    server.faults = ["held"]
    place = {"cwd": project.root, "env": project.env}
    first = subprocess.Popen(project.command("bump", "6.10"), **place)
    assert server.stalling.wait(60)
    second = subprocess.Popen(project.command("bump", "6.9"), **place)
    server.releasing.set()
    assert [first.wait(), second.wait()] == [0, 2]
    assert project.pins["release"] == "6.10.0"


def test_only_bump_refreshes_the_built_in_base(project, monkeypatch):
    project.publish(PART)
    project.write_recipe(["part"], top='extends = "builtin:rpm"')
    project.run("bump", "6.1")
    old = (project.lock / "base.toml").read_text()
    assert old == built_in_text("rpm")

    new = re.sub(r"^description = .*", 'description = "Newer words"', old, flags=re.MULTILINE)
    monkeypatch.setattr(parse, "built_in_text", lambda _: new)
    project.run("render")
    assert "Newer words" not in (project.out / "PKGBUILD").read_text()
    project.run("bump", "6.1")
    assert (project.lock / "base.toml").read_text() == new
    assert "Newer words" in (project.out / "PKGBUILD").read_text()


@pytest.mark.parametrize("command", [["bump", "6.1"], ["render"]])
def test_new_edit_is_tried_on_the_real_file(project, command):
    project.bump(PART)
    edit = '[[edit]]\npaths = ["edited"]\nreplace = "{}"\nwith = "new"'
    project.write_recipe(["part"], edit.format("absent"))
    assert "fruitless-edit" in project.run(*command, status=1).stdout
    project.write_recipe(["part"], edit.format("old"))
    project.run(*command)
    assert project.findings() == set()
