"""What happens in a repository while a slow `bump` runs in it."""

import subprocess
import threading
from contextlib import contextmanager

import pytest

from rocmpack.cli import pinning
from support.project import of_release, snapshot


@pytest.fixture
def pinned(project, server):
    project.bump({})
    for release in ("6.9", "6.10"):
        project.publish(of_release(release, "part"), release=release)
    return project


def start(project, *arguments):
    return subprocess.Popen(
        project.command(*arguments),
        cwd=project.root,
        env=project.env | {"ROCMPACK_TIMEOUT": "600"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


@contextmanager
def slow_bump(project, server, release):
    """A bump whose download hangs until the block ends."""
    server.faults = ["stall"]
    with start(project, "bump", release) as bump:
        try:
            assert server.stalling.wait(60)
            yield bump
        finally:
            server.closing.set()
        bump.said = bump.stderr.read()


def pinned_release(project):
    return (project.lock / "pins.toml").read_text().split('release = "')[1].partition('"')[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "second_status"), [("6.9", "6.10", 0), ("6.10", "6.9", 2)]
)
def test_second_writer_waits_and_looks_again(pinned, server, first, second, second_status):
    with slow_bump(pinned, server, first) as slow:
        waiting = start(pinned, "bump", second)
        assert "waiting for another rocmpack" in waiting.stderr.readline()
    waiting.communicate()
    assert slow.returncode == 0
    assert waiting.returncode == second_status
    assert pinned_release(pinned) == "6.10.0"
    assert pinned.findings() == set()


@pytest.mark.slow
def test_readers_do_not_wait(pinned, server):
    with slow_bump(pinned, server, "6.9"):
        pinned.run("lint", timeout=30)


@pytest.mark.slow
def test_file_that_is_edited_meanwhile_is_kept(pinned, server):
    with slow_bump(pinned, server, "6.9") as bump:
        (pinned.out / "PKGBUILD").write_text("mine")
    assert bump.returncode == 0
    assert "PKGBUILD.orig" in bump.said
    assert (pinned.out / "PKGBUILD.orig").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("path", ["recipes/trial-bin.toml", "recipes/trial-bin.lock/pins.toml"])
def test_input_that_changes_meanwhile_stops_the_bump(pinned, server, path):
    with slow_bump(pinned, server, "6.9") as bump:
        file = pinned.root / path
        file.write_text(f"# pulled\n{file.read_text()}")
        before = snapshot(pinned.root)
    assert bump.returncode == 2
    assert f"{path} changed while this command ran" in bump.said
    assert snapshot(pinned.root) == before


def test_recipe_that_appears_meanwhile_is_not_replaced(pinned, server, monkeypatch):
    unsigned = pinned.recipe_file.read_text()
    monkeypatch.setattr(pinning, "built_in_text", lambda: unsigned)
    pinned.recipe_file.unlink()
    server.faults = ["stall"]

    def write_meanwhile():
        server.stalling.wait(60)
        pinned.recipe_file.write_text("# mine")
        server.closing.set()

    threading.Thread(target=write_meanwhile).start()
    said = pinned.run("bump", "6.9", status=2).stderr
    assert "recipes/trial-bin.toml changed while this command ran" in said
    assert pinned.recipe_file.read_text() == "# mine"
    assert pinned_release(pinned) == "6.1.0"
