import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from rpmkit import Rpm
from support.needing import unavailable
from support.project import TARBALL_NAME, Project, of_release, snapshot
from tarkit import Tarball


@pytest.mark.parametrize("section", ["rpms", "scans", "metadata"])
def test_damaged_entry_is_noticed_and_replaced(project, section):
    project.bump({"a": "a"})
    before = snapshot(project.root)
    cached = snapshot(project.cache)
    for path in (project.cache / section).glob("?" * 64):
        data = path.read_bytes()
        path.write_bytes(data[:-3] + bytes([data[-3] ^ 1]) + data[-2:])
    project.run("bump", "6.1")
    assert snapshot(project.cache) == cached
    for aside in project.out.glob("*.orig"):  # what is written through a link may be the user's
        aside.unlink()
    assert snapshot(project.root) == before


@pytest.mark.slow
def test_two_runs_share_one_cache(project, server):
    rpms = [Rpm(f"part{number}", {f"file{number}": "x" * 300_000}, codec="") for number in range(8)]
    project.publish(*rpms)
    second = Project(project.base / "second")
    runs = []
    for user in (project, second):
        user.write_recipe([rpm.name for rpm in rpms])
        runs.append(subprocess.Popen(user.command("bump", "6.1"), cwd=user.root, env=project.env))
    assert [run.wait() for run in runs] == [0, 0]
    assert snapshot(project.root) == snapshot(second.root)
    assert len(server.ranges(".rpm")) == len(rpms)


@pytest.mark.slow
@pytest.mark.parametrize("archive_format", ["rpm", "tarball"])
def test_prune_leaves_what_a_running_bump_uses(project, server, archive_format):
    unused = Project(project.base / "unused")
    unused.env["ROCMPACK_CACHE"] = str(project.cache)
    unused.bump({"unused": "unused"})
    pruner = Project(project.base / "pruner")
    pruner.bump({"other": "other"})
    data = {"share/data": random.Random(0).randbytes(600_000)}
    if archive_format == "rpm":
        project.publish(Rpm("part", data), Rpm("quick", {"a": "a"}))
        project.write_recipe(["part", "quick"])
        server.victim = Rpm("part").filename
    else:
        project.publish_tarballs(Tarball(data))
        project.write_recipe([TARBALL_NAME], key="tarballs", source="")
        server.victim = ".tar.gz"
    server.faults = ["held"]

    running = subprocess.Popen(project.command("bump", "6.1"), cwd=project.root, env=project.env)
    assert server.stalling.wait(60)
    pruner.run("cache", "--prune", "--cache", project.cache)
    server.releasing.set()

    assert running.wait() == 0
    assert len(server.ranges(server.victim)) == 1
    for pin in project.pins[archive_format]:
        assert (project.out / pin["location"]).is_file()
    assert not (project.cache / "rpms" / unused.pins["rpm"][0]["sha256"]).exists()


def test_fetch_links_from_the_cache_and_downloads_what_it_lacks(project):
    project.bump({"a": "a"})
    shutil.rmtree(project.cache)
    project.run("fetch", "--into", "SOURCES")
    shutil.rmtree(project.mirror / "rocm")
    project.run("fetch", "--into", "again")
    [first] = (project.root / "SOURCES").iterdir()
    [second] = (project.root / "again").iterdir()
    assert first.samefile(second)
    assert not first.is_symlink()


def test_fetch_across_file_systems_makes_no_copy(project):
    places = filter(Path.is_dir, map(Path, ("/dev/shm", "/var/tmp")))
    elsewhere = [place for place in places if place.stat().st_dev != project.base.stat().st_dev]
    if not elsewhere:
        unavailable("needs a second file system, at /dev/shm or /var/tmp")
    project.bump({"a": "a"})
    with tempfile.TemporaryDirectory(dir=elsewhere[0]) as other:
        project.run("fetch", "--into", other)
        assert [path.resolve().parent for path in Path(other).iterdir()] == [project.cache / "rpms"]


def test_fetch_refuses_an_rpm_that_differs_from_its_pin(project):
    project.bump({"a": "a"})
    shutil.rmtree(project.cache)
    project.publish(Rpm("part", {"a": "b"}))
    assert "rocmpack bump 6.1.0 tells what changed" in project.refused("fetch", "--into", "SOURCES")


def test_prune_keeps_what_the_given_locks_use(project):
    project.bump({"a": "a"})
    old = shutil.copytree(project.lock, project.base / "old.lock")
    project.publish(of_release("6.2", "part"), release="6.2")
    project.run("bump", "6.2")
    (project.cache / "rpms/notes.txt").write_text("not rocmpack's")
    sizes = project.run("cache", "--prune", old, project.lock).stdout
    assert re.search(r"^  rpms .* 2 files$", sizes, re.MULTILINE)
    assert "Removed 2 files" in project.run("cache", "--prune").stdout
    shutil.rmtree(project.mirror / "rocm")
    project.run("fetch", "--into", "SOURCES")
    assert (project.cache / "rpms/notes.txt").exists()


def test_prune_without_any_lock_removes_nothing(project):
    assert "no lock" in project.refused("cache", "--prune")


def test_default_cache_follows_xdg(project):
    done = project.run("cache", env={"ROCMPACK_CACHE": "", "XDG_CACHE_HOME": "/xdg"})
    assert done.stdout.startswith("/xdg/rocmpack\n")
