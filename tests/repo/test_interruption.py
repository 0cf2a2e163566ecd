"""Kills, signals and full disks."""

import itertools
import resource
import shutil
import signal
import subprocess

import pytest

from rocmpack.repo import journal
from rpmkit import Rpm
from support.needing import need
from support.process import run_killed
from support.project import of_release, snapshot
from support.tools import run

pytestmark = pytest.mark.slow

ARCHIVES = (".rpm", ".deb", ".tar.gz")


@pytest.fixture
def updating(project):
    """At 6.1, with 6.2 published."""
    old = Rpm("old", {"old": "old"}, script="ldconfig")
    project.publish(Rpm("part", {"a": "a"}, requires=["old"]), old)
    project.write_recipe(["part"])
    project.run("bump", "6.1")
    part = of_release("6.2", "part", {"b": "b" * 50_000}, requires=["new"], codec="")
    project.publish(part, of_release("6.2", "new"), release="6.2")
    return project


def generated(root):
    files = snapshot(root)
    return {path: files[path] for path in files if not path.endswith((*ARCHIVES, ".rocmpack-new"))}


def kills(project, directories, *arguments):
    """Run a command once for each of its changes to the disk, and kill it just before that one.

    The last run has no such change left, and finishes.
    """
    saved = project.base / "saved"
    saved.mkdir()
    run("cp", "-a", *directories, saved)
    for moment in itertools.count(1):
        for directory in directories:
            shutil.rmtree(directory)
        run("cp", "-a", *saved.iterdir(), project.base)
        if not run_killed(moment, list(map(str, arguments)), project.root, project.env):
            assert moment > 5
            return
        yield moment


def assert_next_run_finishes(project, directories, *arguments):
    repaired = {}
    for moment in kills(project, directories, *arguments):
        project.run(*arguments)
        repaired[moment] = snapshot(directories[0])
    undisturbed = snapshot(directories[0])
    assert [moment for moment, found in repaired.items() if found != undisturbed] == []


def test_lint_passes_after_a_killed_bump_only_if_none_or_all_was_done(updating):
    before = generated(updating.root)
    passed = []
    for _ in kills(updating, [updating.root], "bump", "6.2"):
        if updating.run("lint", status=None).returncode != 1:
            passed.append(generated(updating.root))
    after = generated(updating.root)
    assert before in passed
    assert [found for found in passed if found not in (before, after)] == []


def test_killed_bump_is_finished_by_the_next(updating):
    assert_next_run_finishes(updating, [updating.root, updating.cache], "bump", "6.2")


@pytest.mark.parametrize("archive_format", ["deb", "tarball"])
def test_killed_first_bump_is_finished_by_the_next(project, archive_format):
    project.bump_as(archive_format, {"share/a": "a"})
    run("rm", "-r", project.lock, project.root / "out", *project.cache.iterdir())
    assert_next_run_finishes(project, [project.root, project.cache], "bump", "6.1")


def test_killed_export_is_finished_by_the_next(updating):
    clone = updating.base / "aur"
    updating.run("export", clone)
    updating.run("bump", "6.2")
    assert_next_run_finishes(updating, [clone], "export", clone)


def test_no_kill_loses_a_hand_edit(updating):
    (updating.out / "PKGBUILD").write_text("mine")
    for moment in kills(updating, [updating.root], "bump", "6.2"):
        updating.run("bump", "6.2")
        assert (updating.out / "PKGBUILD.orig").read_text() == "mine", moment


def listen_for_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_signal_during_a_download_leaves_the_repository_as_it_was(updating, server, sent, status):
    before = snapshot(updating.root)
    server.faults = ["stall"]
    with subprocess.Popen(
        updating.command("bump", "6.2"),
        cwd=updating.root,
        env=updating.env | {"ROCMPACK_TIMEOUT": "600"},
        stderr=subprocess.PIPE,
        preexec_fn=listen_for_ctrl_c,
    ) as bump:
        assert server.stalling.wait(60)
        bump.send_signal(sent)
        assert bump.wait(30) == status
        assert b"Traceback" not in bump.stderr.read()
    assert snapshot(updating.root) == before
    updating.run("bump", "6.2")


@pytest.mark.parametrize("arguments", [("bump", "6.2"), ("stage", "tree")])
def test_ctrl_c_while_temporary_files_are_cleared_is_too_late(updating, monkeypatch, arguments):
    discard = journal._discard

    def interrupted(path):
        signal.raise_signal(signal.SIGINT)
        discard(path)

    before = snapshot(updating.root)
    monkeypatch.setattr(journal, "_discard", interrupted)
    updating.run(*arguments)
    assert snapshot(updating.root) != before
    assert list(updating.root.rglob("*.rocmpack-new*")) == []


def allow_only_small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


@pytest.mark.parametrize(
    ("is_warm", "cause"), [(False, "cannot write to the cache"), (True, "cannot write out/")]
)
def test_failing_write_leaves_the_repository_as_it_was(updating, is_warm, cause):
    if is_warm:
        updating.run("bump", "6.2", cwd=shutil.copytree(updating.root, updating.base / "copy"))
    assert cause in updating.refused("bump", "6.2", preexec_fn=allow_only_small_files)
    updating.run("bump", "6.2")


def bump_with_mount(project, release, *mount):
    need("bwrap")
    command = ["bwrap", "--dev-bind", "/", "/", *mount, *project.command("bump", release)]
    return run(*command, cwd=project.root, env=project.env, check=False)


def test_full_cache_is_named(updating):
    before = snapshot(updating.root)
    done = bump_with_mount(updating, "6.2", "--size", "16384", "--tmpfs", updating.cache)
    assert done.returncode == 2
    assert f"cannot write to the cache in {updating.cache}: No space left" in done.stderr
    assert snapshot(updating.root) == before


def test_read_only_cache_is_named(updating):
    before = snapshot(updating.root)
    done = bump_with_mount(updating, "6.2", "--ro-bind", updating.cache, updating.cache)
    assert done.returncode == 2
    assert f"cannot write to the cache in {updating.cache}: Read-only" in done.stderr
    assert snapshot(updating.root) == before


def test_read_only_cache_that_has_everything_serves(updating):
    done = bump_with_mount(updating, "6.1", "--ro-bind", updating.cache, updating.cache)
    assert done.returncode == 0


def test_read_only_lock_undoes_what_was_written_in_out(updating):
    before = snapshot(updating.root)
    done = bump_with_mount(updating, "6.2", "--ro-bind", updating.lock, updating.lock)
    assert done.returncode == 2
    assert "cannot write recipes/trial-bin.lock/" in done.stderr
    assert snapshot(updating.root) == before
