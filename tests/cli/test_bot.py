import os
import re
import shutil

import pytest
import yaml

from rpmkit import Rpm, library, link
from support.bot import BRANCH, WORKFLOW, Forge
from support.gpu import library_for
from support.needing import need
from support.project import LICENCE, of_release
from support.tools import run
from tarkit import Tarball

pytestmark = pytest.mark.slow


@pytest.fixture
def forge(project):
    project.bump({"share/a": "a"})
    return Forge(project)


def release(project, number, files=None, **fields):
    rpm = of_release(number, "part", LICENCE | (files or {"share/a": "a"}), **fields)
    project.publish(rpm, release=number)


def test_workflows_pass_actionlint_and_ask_for_the_least(project):
    project.run("init", "--ci")
    run("actionlint", *project.root.glob(".github/workflows/*.yml"), cwd=project.root)
    workflow = yaml.safe_load((project.root / WORKFLOW).read_text())
    job = workflow["jobs"]["bump"]
    assert workflow["permissions"] == {}
    assert job["permissions"] == {"contents": "write", "pull-requests": "write"}
    assert [step for step in job["steps"] if "${{" in step.get("run", "")] == []
    actions = [step["uses"] for step in job["steps"] if "uses" in step]
    assert actions == ["actions/checkout@v6", "actions/setup-python@v6"]  # on Node 24


def test_one_pull_request_follows_the_newest_release(project, forge):
    before = forge.branches()
    forge.run_bot()
    assert forge.branches() == before

    release(project, "6.2")
    forge.run_bot()
    opened = forge.pull_requests
    pushed = forge.branches()
    assert opened[0]["title"] == "Update trial-bin from 6.1.0-1 to 6.2.0-1"

    forge.run_bot()
    assert forge.pull_requests == opened
    assert forge.branches() == pushed

    release(project, "6.3")
    forge.run_bot()
    [request] = forge.pull_requests
    assert "6.3.0-1" in request["title"]
    assert "No findings" in request["body"]
    project.run("lint", "--strict", cwd=forge.clone("--branch", BRANCH))


def test_republished_file_gets_a_pull_request_that_says_so(project, forge):
    replaced = Rpm("part", LICENCE | {"share/a": "other"})
    project.publish(replaced)
    forge.run_bot()
    [request] = forge.pull_requests
    assert request["title"] == "trial-bin: AMD republished files of 6.1.0"
    assert replaced.filename in request["body"]
    assert "pkgrel=2" in forge.git("show", f"{BRANCH}:out/trial-bin/PKGBUILD")


def test_failure_to_reach_amd_fails_the_job(project, server, forge):
    shutil.rmtree(project.mirror / "rocm")
    forge.run_bot(status=2)
    assert forge.pull_requests == []


def test_findings_reach_the_pull_request_as_text_and_fail_the_job(project, forge):
    name = "$(touch ran)"
    release(project, "6.2", {f"share/doc/{name}/LICENSE": "licence"})
    project.write_recipe(["part"], '[expect]\npaths = ["share/absent"]')
    forge.push()
    forge.run_bot(status=1)
    [request] = forge.pull_requests
    assert "error[unmet-expectation]" in request["body"]
    assert name in request["body"]
    assert list(project.base.rglob("ran")) == []


def test_pull_request_that_could_not_be_opened_is_tried_again(project, forge):
    release(project, "6.2")
    forge.run_bot(status=2, GH_FAILS="create")
    forge.run_bot()
    assert len(forge.pull_requests) == 1


def commit_as_person(project, forge):
    clone = forge.clone("--branch", BRANCH)
    project.run("render", "--next-release", cwd=clone)
    project.git("-C", clone, "commit", "-qam", "Mine")
    # The bot's name on a later commit does not make the branch its own again.
    bot = "user.email=41898282+github-actions[bot]@users.noreply.github.com"
    project.git("-C", clone, "-c", bot, "commit", "-q", "--allow-empty", "-m", "Later")
    project.git("-C", clone, "push", "-q")
    return forge.git("rev-parse", BRANCH)


def test_persons_commit_stays_while_the_pull_request_is_open_and_after(project, forge):
    release(project, "6.2")
    forge.run_bot()
    theirs = commit_as_person(project, forge)
    assert "left as it is" in forge.run_bot().stdout
    forge.end_pull_request()
    assert "stays so" in forge.run_bot().stdout
    assert len(forge.pull_requests) == 1

    release(project, "6.3")
    forge.run_bot()
    assert [request["state"] for request in forge.pull_requests] == ["CLOSED", "OPEN"]
    assert "pkgver=6.3.0" in forge.git("show", f"{BRANCH}-2:out/trial-bin/PKGBUILD")
    assert forge.git("rev-parse", BRANCH) == theirs

    forge.git("branch", "-D", BRANCH)
    assert "has all of this already" in forge.run_bot().stdout
    forge.end_pull_request()
    assert "stays so" in forge.run_bot().stdout
    assert len(forge.pull_requests) == 2


def test_what_outdated_could_not_see_is_not_called_calm(project, server):
    server.validator = ""
    project.bump_tarball(Tarball(LICENCE))
    printed = Forge(project).run_bot().stdout
    assert "::warning::" in printed
    assert "Nothing is new" not in printed


def test_closed_pull_request_stays_closed_without_its_branch_and_as_main_moves(project, forge):
    release(project, "6.2")
    forge.run_bot()
    forge.end_pull_request()
    project.run("render", "--next-release")
    forge.push()
    forge.run_bot()
    forge.git("branch", "-D", BRANCH)
    forge.run_bot()
    assert len(forge.pull_requests) == 1
    assert BRANCH not in forge.branches()


def test_error_that_only_bump_and_diff_see_fails_the_job(project):
    project.bump({"share/a/b": "a", "share/c/b": "a"})
    forge = Forge(project)
    release(project, "6.2", {"share/a": link("c"), "share/c/b": "a"})
    forge.run_bot(status=1)
    [request] = forge.pull_requests
    assert "rocmpack bump found errors in trial-bin:\n\n    error[" in request["body"]


@pytest.mark.parametrize(
    ("answer", "status", "heading"),
    [
        ((1, "failed load libx.so"), 1, "rocmpack test for trial-bin"),
        ((2, "error: the packages take 30 GB"), 0, "rocmpack test was skipped for trial-bin"),
    ],
)
def test_result_of_the_test_is_in_the_pull_request(project, forge, answer, status, heading):
    release(project, "6.2")
    forge.run_bot(status=status, test=answer)
    assert f"{heading}:\n\n    {answer[1]}\n" in forge.pull_requests[0]["body"]


def test_real_test_runs_on_what_was_bumped(project, forge, gcc):
    need("bwrap")
    loads = {"lib/libsound.so.1": library("libsound.so.1")}
    release(project, "6.2", loads)
    forge.run_bot(test=None)
    assert re.search(
        r"rocmpack test for trial-bin:\n.*passed", forge.pull_requests[0]["body"], re.S
    )

    unbound = library("libunbound.so.1", source="int gone(void); int use(void) { return gone(); }")
    release(project, "6.3", loads | {"lib/libunbound.so.1": unbound})
    forge.run_bot(status=1, test=None)
    assert "undefined symbol: gone" in forge.pull_requests[0]["body"]


def test_gpu_to_test_is_one_that_every_library_has(project, forge, gcc):
    targets = {"librocrand.so.1": ("gfx1030", "gfx1100"), "librccl.so.1": ("gfx1030", "gfx90a")}
    release(project, "6.2", {f"lib/{name}": library_for(name, *targets[name]) for name in targets})
    forge.run_bot()
    assert forge.test_calls[0][0] == ["--recipe", "trial-bin", "--gfx", "gfx1030"]


def test_recipes_take_the_disk_in_turn_and_one_that_fails_stops_no_other(project):
    project.publish(*(Rpm(name, LICENCE) for name in ("first", "lost", "second")))
    for name in ("first", "lost", "second"):
        project.name = f"{name}-bin"
        project.write_recipe([name])
        project.run("bump", "6.1", "--recipe", project.name)
    forge = Forge(project)
    project.publish(
        *(of_release("6.2", name, LICENCE) for name in ("first", "second")), release="6.2"
    )
    forge.run_bot(status=2)
    assert forge.test_calls == [[["--recipe", "first-bin"], 1], [["--recipe", "second-bin"], 1]]
    [request] = forge.pull_requests
    assert "rocmpack bump 6.2.0 failed for lost-bin" in request["body"]
    assert "Update second-bin" in request["body"]


def test_pull_request_has_every_pkgbase(project):
    tables = '[[package]]\nname = "more-bin"\npaths = ["share/more"]\nseparate = true'
    project.bump(Rpm("part", LICENCE), Rpm("more", {"share/more": "a"}), tables=tables)
    forge = Forge(project)
    more = of_release("6.2", "more", {"share/more": "b"})
    project.publish(of_release("6.2", "part", LICENCE), more, release="6.2")
    forge.run_bot()
    assert "pkgver=6.2.0" in forge.git("show", f"{BRANCH}:out/more-bin/PKGBUILD")
    project.run("lint", cwd=forge.clone("--branch", BRANCH))


def test_new_date_of_a_tarball_is_recorded_once(project, server):
    tarball = Tarball(LICENCE)
    project.bump_tarball(tarball)
    forge = Forge(project)
    os.utime(project.tarball_directory / tarball.filename, (1_700_000_000, 1_700_000_000))
    forge.run_bot()
    assert forge.pull_requests[0]["title"] == "trial-bin: note the new date of AMD's files"
    assert project.run("outdated", cwd=forge.clone("--branch", BRANCH)).stderr.count("\n") == 1
