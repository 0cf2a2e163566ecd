"""0 and 1 mean that the job was done, and 2 that nothing was changed."""

import os
import subprocess

import pytest

from rocmpack.cli import account
from rocmpack.repo.workspace import Workspace
from support.process import run_main
from support.project import of_release, snapshot


class Panic(BaseException):
    """As an extension module raises it."""


@pytest.fixture
def pinned(project):
    project.bump({})
    project.publish(of_release("6.2", "part"), release="6.2")
    return project


def redirected(project, redirection, *arguments):
    command = ["bash", "-c", f'"$@" {redirection}', "-", *project.command(*arguments)]
    place = {"cwd": project.root, "env": project.env}
    done = subprocess.run(command, capture_output=True, text=True, check=False, **place)
    assert "Traceback" not in done.stderr
    return done


def failing_with(error):
    def fail(*_arguments):
        raise error

    return fail


@pytest.mark.parametrize(("command", "status"), [("lint", 0), ("sbom", 0), ("outdated", 1)])
def test_closed_pipe_leaves_the_status_to_the_job(pinned, command, status):
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"stdout": writing, "stderr": subprocess.PIPE, "capture_output": False}
    done = pinned.run(command, "-q", status=status, **streams)
    os.close(writing)
    assert done.stderr == ""


def test_full_output_after_writing_leaves_the_status_to_the_job(pinned):
    done = redirected(pinned, ">/dev/full", "bump", "6.2")
    assert done.returncode == 0
    assert "warning: cannot write to standard output: No space left" in done.stderr
    assert "pkgver=6.2.0" in (pinned.out / "PKGBUILD").read_text()


@pytest.mark.parametrize("command", ["sbom", "outdated"])
def test_full_output_fails_a_command_whose_job_is_to_print(pinned, command):
    done = redirected(pinned, ">/dev/full", command)
    assert done.returncode == 2
    assert "error: cannot write to standard output" in done.stderr


@pytest.mark.parametrize("arguments", [["outdated"], ["bump", "6.2"]], ids=" ".join)
def test_closed_output_is_refused_before_any_work(pinned, arguments):
    before = snapshot(pinned.root)
    done = redirected(pinned, ">&-", *arguments)
    assert done.returncode == 2
    assert "error: standard output is closed" in done.stderr
    assert snapshot(pinned.root) == before


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_standard_error_cannot_change_the_status(pinned, redirection):
    assert redirected(pinned, redirection, "bump", "6.2").returncode == 0
    assert redirected(pinned, redirection, "bump", "6.1").returncode == 2


@pytest.mark.parametrize(
    "error",
    [
        KeyError("x"),
        EOFError("which click takes for Ctrl-D"),
        BrokenPipeError(32, "which click turns into status 1"),
        MemoryError(),
        RecursionError(),
        SystemExit("which Python turns into status 1"),
        Panic(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_anything_unforeseen_is_one_message_and_undoes_what_was_written(pinned, monkeypatch, error):
    (pinned.out / "PKGBUILD").write_text("mine")
    monkeypatch.setattr(account, "_as_text", failing_with(error))
    assert "PKGBUILD.orig" not in pinned.refused("bump", "6.2")


def test_interrupt_after_writing_undoes_it(pinned, monkeypatch):
    before = snapshot(pinned.root)
    monkeypatch.setattr(account, "_as_text", failing_with(KeyboardInterrupt()))
    pinned.run("bump", "6.2", status=130)
    assert snapshot(pinned.root) == before


@pytest.mark.parametrize("earlier", [None, "an earlier edit"])
def test_undoing_spares_an_edit_that_was_made_after_the_write(pinned, monkeypatch, earlier):
    def edit_and_fail(*_arguments):
        (pinned.out / "PKGBUILD").write_text("mine")
        raise KeyError

    if earlier:
        (pinned.out / "PKGBUILD").write_text(earlier)
    monkeypatch.setattr(account, "_as_text", edit_and_fail)
    pinned.run("bump", "6.2", status=2)
    assert (pinned.out / "PKGBUILD").read_text() == "mine"
    assert [copy.read_text() for copy in pinned.out.glob("*.orig")] == (
        [earlier] if earlier else []
    )
    assert "pkgver = 6.1.0" in (pinned.out / ".SRCINFO").read_text()


def test_failed_demo_leaves_no_directory(project, monkeypatch):
    monkeypatch.setattr(account, "_as_text", failing_with(KeyError()))
    project.refused("demo", "deep/demo")


def test_verbose_adds_the_traceback(pinned, monkeypatch):
    monkeypatch.setattr(Workspace, "names", failing_with(KeyError("x")))
    done = run_main(["lint", "--verbose"], pinned.root, pinned.env)
    assert done.returncode == 2
    assert "Traceback" in done.stderr
    assert "error: rocmpack failed with KeyError: 'x'" in done.stderr


def test_cache_in_the_home_of_no_user_is_refused(pinned):
    assert "names no user's home" in pinned.refused("bump", "6.2", "--cache", "~cache")


@pytest.mark.parametrize("command", [["export"], ["demo"], ["extract", "--into"]], ids=" ".join)
def test_empty_destination_is_not_taken_for_here(pinned, command):
    assert "name is empty" in pinned.refused(*command, "")


@pytest.mark.parametrize("credentials", ["me:hunter2", "me:hun/ter2@ [x]", "hunter2"])
def test_password_stays_out_of_a_traceback(pinned, monkeypatch, credentials):
    mirror = f"http://{credentials}@mirror.invalid"
    monkeypatch.setattr(Workspace, "names", failing_with(ValueError(mirror)))
    done = run_main(["lint", "--verbose"], pinned.root, pinned.env | {"ROCMPACK_MIRROR": mirror})
    assert "http://***@mirror.invalid" in done.stderr
    assert "ter2" not in done.stderr


def test_password_stays_out_of_a_usage_error(pinned):
    assert "hunter2" not in pinned.run("lint", "http://me:hunter2@mirror.invalid", status=2).stderr


def test_text_that_the_terminal_cannot_show_is_escaped(project):
    project.bump({"share/caf\u00e9": ""})
    done = project.run("why", "share/caf\u00e9", env={"PYTHONIOENCODING": "koi8-r"}, timeout=60)
    assert "caf\\xe9" in done.stdout
