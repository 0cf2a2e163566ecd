import os
import pty
import re
import subprocess
from contextlib import suppress

import click
import pytest

from rocmpack.cli.program import command_named, rocmpack
from rocmpack.lint.runner import all_rules
from rpmkit import Rpm
from support.needing import CHECKOUT

COMMANDS = sorted(rocmpack.commands)


def on_a_terminal(project, *arguments, **environment):
    ours, theirs = pty.openpty()
    environment = project.env | {"TERM": "xterm", "COLUMNS": "120"} | environment
    with subprocess.Popen(
        project.command(*arguments), cwd=project.root, env=environment, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        seen = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while data := os.read(ours, 1 << 16):
                seen += data
    os.close(ours)
    return seen.decode()


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_every_help_has_an_example(project, command):
    said = project.run(*command, "--help").stdout
    assert re.search(rf"Example:\n +rocmpack {''.join(command)}", said)


def test_commands_load_only_what_they_use(project):
    def imported_by(*arguments):
        traced = project.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}, timeout=60).stderr
        return set(re.findall(r"\| +((?:rocmpack\.)?\w+)", traced))

    project.bump({})
    assert "rocmpack.plan" not in imported_by("--help")
    by_why = imported_by("why", "LICENSE.md")
    assert "rocmpack.plan" in by_why
    assert by_why.isdisjoint({"rocmpack.upstream", "requests", "pysequoia", "jinja2"})


def test_every_command_and_option_is_in_the_reference():
    reference = (CHECKOUT / "docs/reference.md").read_text()
    words = set(re.findall(r"[\w-]+", reference))
    for name in COMMANDS:
        command = command_named(name)
        options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
        assert {name, *(max(option.opts, key=len) for option in options)} - words == set()


def test_progress_goes_to_standard_error_without_colour(project):
    done = project.bump({})
    assert "fetched" in done.stderr
    assert "fetched" not in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize("arguments", [["-q", "bump", "6.1"], ["bump", "6.1", "--quiet"]], ids=str)
def test_quiet_may_stand_before_or_after_the_command(project, arguments):
    project.bump({})
    done = project.run(*arguments, "--cache", project.base / "cold")
    assert done.stdout + done.stderr == ""


def test_verbose_names_each_request_and_file(project):
    project.bump({})
    (project.out / "PKGBUILD").unlink()
    done = project.run("bump", "6.1", "--verbose")
    assert "repomd.xml" in done.stderr
    assert "out/trial-bin/PKGBUILD" in done.stdout


def test_terminal_gets_bars_and_colour_unless_no_color_is_set(project, server):
    project.publish(Rpm("part", {"a": "x" * 400_000}, codec=""))
    project.write_recipe(["part"], top="")
    server.faults = ["cut"]  # the pause before the retry lets the bar be drawn
    assert "downloading part-" in on_a_terminal(project, "bump", "6.1")
    assert "\x1b[33m" in on_a_terminal(project, "lint")
    assert "\x1b" not in on_a_terminal(project, "lint", NO_COLOR="1")


def test_shell_completion_knows_commands_rules_and_recipes(project):
    def completed(line):
        asked = {
            "_ROCMPACK_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return [row.partition(",")[2] for row in project.run(env=asked).stdout.split()]

    assert completed("rocmpack bu") == ["bump"]
    assert completed("rocmpack explain dang") == ["dangling-link"]
    assert completed("rocmpack init --like rocm-sp") == ["rocm-split-bin"]


def test_explain_and_the_rules_page_have_one_source(project):
    page = (CHECKOUT / "docs/rules.md").read_text()
    assert project.run("explain", "--format", "markdown").stdout == page, "run scripts/refresh"
    assert "glibc 2.41" in project.run("explain", "executable-stack").stdout
    assert "did you mean executable-stack?" in project.refused("explain", "exec-stack")


def test_every_rule_is_explained():
    assert [name for name, rule in all_rules().items() if not rule.explanation] == []


def test_no_two_rules_have_one_id():
    sources = "".join(path.read_text() for path in CHECKOUT.glob("src/**/*.py"))
    ids = re.findall(r"^@rule\(\s*([^,]+),", sources, re.MULTILINE)
    assert len(ids) == len(all_rules())


def test_every_rule_is_named_by_a_test():
    tests = "".join(path.read_text() for path in (CHECKOUT / "tests").rglob("test_*.py"))
    assert [name for name in all_rules() if name not in tests] == []


@pytest.mark.parametrize("command", ["lint", "render", "diff", "size", "sbom", "outdated", "fetch"])
def test_command_outside_a_repository_says_how_to_start(project, command):
    assert "rocmpack bump RELEASE" in project.refused(command)


@pytest.mark.parametrize(
    ("option", "cause"),
    [("--mirror=nowhere", "neither a directory nor a URL"), ("--timeout=soon", "not a number")],
)
def test_bad_setting_is_refused(project, option, cause):
    assert cause in project.refused("bump", "6.1", option)
