"""`rocmpack test` on small libraries, which can be wrong in chosen ways."""

import json
import os
from pathlib import Path

import pytest

from rpmkit import library
from support import built, tools
from support.needing import need_sandbox
from support.project import snapshot

ON_OPENING = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
__attribute__((constructor)) static void start(void) { %s }
"""


@pytest.fixture(autouse=True)
def _sandbox():
    need_sandbox()


def libraries(**needs):
    """`one=["libx.so.1"]` gives librocone.so.1, which links that."""
    return {
        f"lib/libroc{name}.so.1": library(f"libroc{name}.so.1", linked)
        for name, linked in needs.items()
    }


def that_runs(statements):
    return {"lib/librocodd.so.1": library("librocodd.so.1", source=ON_OPENING % statements)}


def loads(project, *arguments, status=0, **options):
    done = project.run("test", "--format", "json", *arguments, status=status, **options)
    answer = json.loads(done.stdout)
    for verdict in ("passed", "failed", "skipped"):
        assert answer[verdict] == [check["result"] for check in answer["checks"]].count(verdict)
    return {check["subject"]: check for check in answer["checks"] if check["check"] == "load"}


def verdicts(checks):
    return {subject: check["result"] for subject, check in checks.items()}


def test_sound_libraries_pass_and_what_cannot_be_checked_is_skipped(project):
    project.bump(libraries(one=[], two=["librocone.so.1"]))
    assert verdicts(loads(project)) == {"librocone.so.1": "passed", "libroctwo.so.1": "passed"}
    done = project.run("test", "--strict", status=1)
    assert "skipped[compile]: hiprtc, in trial-bin\n  the packages have" in done.stdout
    assert "load     2 passed" in done.stdout
    assert "runs none" in done.stderr
    assert "not checked: kernels for gfx90a" in done.stderr


def test_hiprtc_without_its_functions_is_skipped_and_never_passed(project):
    project.bump({"lib/libhiprtc.so.6": library("libhiprtc.so.6")}, status=None)
    assert "compile  1 skipped" in project.run("test").stdout


def test_failure_has_the_command_the_error_the_package_and_a_way_on(project):
    undefined = library("librocodd.so.1", source="int gone(void); int f(void) { return gone(); }")
    project.bump(libraries(one=[]) | {"lib/librocodd.so.1": undefined})
    lines = project.run("test", status=1).stdout.partition("failed[load]: ")[2].splitlines()
    assert lines[0] == "librocodd.so.1, in trial-bin"
    assert lines[1].startswith("  $ python3")
    assert lines[2] == "  /opt/rocm/lib/librocodd.so.1: undefined symbol: gone"
    assert lines[3].startswith("hint: ")


def test_library_that_needs_a_file_of_devel_fails_and_is_told_so(project):
    rule = '[[rule]]\npaths = ["lib/librocone.so*"]\nrole = "devel"'
    project.bump(libraries(one=[], two=["librocone.so.1"]), tables=rule, status=1)
    checks = loads(project, status=1)
    assert verdicts(checks) == {"librocone.so.1": "passed", "libroctwo.so.1": "failed"}
    assert "lib/librocone.so.1 is in trial-devel-bin" in checks["libroctwo.so.1"]["hint"]


def test_packages_without_their_loader_entry_fail(project):
    rule = '[[rule]]\npaths = ["/etc/ld.so.conf.d/*"]\nrole = "drop"'
    project.bump(libraries(one=[]), tables=rule, status=1)
    assert verdicts(loads(project, status=1)) == {"librocone.so.1": "failed"}


def test_crash_fails_only_its_own_check(project):
    project.bump(libraries(one=[]) | that_runs("*(volatile int *)0 = 1;"))
    checks = loads(project, status=1)
    assert verdicts(checks) == {"librocodd.so.1": "failed", "librocone.so.1": "passed"}
    assert "Segmentation fault" in checks["librocodd.so.1"]["detail"]


def test_library_that_ends_the_process_with_status_0_fails(project):
    project.bump(that_runs("_exit(0);"))
    assert verdicts(loads(project, status=1)) == {"librocodd.so.1": "failed"}


@pytest.mark.slow
def test_hang_is_stopped_with_all_that_it_started(project):
    marker = f"9{os.getpid()}"
    start = f'if (!fork()) {{ setsid(); execl("/bin/sleep", "sleep", "{marker}", NULL); }} pause();'
    project.bump(libraries(one=[]) | that_runs(start))
    checks = loads(project, "--time-limit", "3", status=1)
    assert verdicts(checks) == {"librocodd.so.1": "failed", "librocone.so.1": "passed"}
    assert "time limit" in checks["librocodd.so.1"]["detail"]
    assert tools.run("pgrep", "-f", f"^sleep {marker}$", check=False).stdout == ""


def test_code_sees_nothing_of_the_user_and_leaves_nothing(project):
    secret = project.base / "secret"
    secret.write_text("")
    scratch = project.base / "scratch"
    scratch.mkdir()
    faults = [
        f'access("{secret}", F_OK) == 0',
        'getenv("USERS_OWN")',
        'fopen("/usr/written", "w")',
        'fopen("/opt/rocm/lib/librocodd.so.1", "a")',
    ]
    project.bump(that_runs(f"if ({' || '.join(faults)}) abort();"))
    before = snapshot(project.root)
    checks = loads(project, env={"USERS_OWN": "1", "TMPDIR": scratch})
    assert verdicts(checks) == {"librocodd.so.1": "passed"}
    assert snapshot(project.root) == before
    assert snapshot(scratch) == {}


def test_users_library_path_does_not_mend_a_package(project):
    (project.base / "librocone.so.1").write_bytes(library("librocone.so.1").data)
    project.bump(libraries(two=["librocone.so.1"]), status=1)
    checks = loads(project, status=1, env={"LD_LIBRARY_PATH": project.base})
    assert verdicts(checks) == {"libroctwo.so.1": "failed"}


@pytest.mark.parametrize("place", ["/opt/rocm/lib", "/usr/lib"])
def test_rocm_of_the_host_does_not_mend_a_package(project, place):
    """The host is a view of this machine, with one more library."""
    stray = project.base / "librocone.so.1"
    stray.write_bytes(library(stray.name).data)
    project.bump(libraries(two=[stray.name], six=[]), status=1)
    host = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/opt", "--tmpfs", "/usr/lib"]
    for path in [*Path("/opt").glob("*"), *Path("/usr/lib").iterdir()]:
        is_link = path.is_symlink()
        host += ["--symlink", path.readlink(), path] if is_link else ["--bind", path, path]
    host += ["--bind", stray, f"{place}/{stray.name}"]
    command = project.command("test", "--format", "json")
    done = tools.run(*host, *command, check=False, cwd=project.root, env=project.env)
    results = {check["subject"]: check["result"] for check in json.loads(done.stdout)["checks"]}
    assert (results["libroctwo.so.1"], results["librocsix.so.1"]) == ("failed", "passed")


def test_waiver_turns_the_failure_that_it_explains_into_a_skip(project):
    waiver = '[[waiver]]\nrule = "unresolved-soname"\nsubjects = ["libgone.*"]\nreason = "Unused."'
    files = libraries(one=[], two=["libgone.so.3"], six=["libelse.so.1"])
    project.bump(files, tables=waiver, status=1)
    checks = loads(project, status=1)
    assert verdicts(checks)["librocsix.so.1"] == "failed"
    assert checks["libroctwo.so.1"]["result"] == "skipped"
    assert checks["libroctwo.so.1"]["detail"].endswith("waived: Unused.")


def test_declared_dependency_that_the_host_lacks_is_a_skip(project):
    sonames = '[sonames]\n"librare.so.1" = "rare"'
    project.bump(libraries(one=[], two=["librare.so.1"]), tables=sonames)
    check = loads(project)["libroctwo.so.1"]
    assert (check["result"], check["hint"]) == ("skipped", "install rare on Arch")


def test_system_library_that_is_too_old_is_a_skip(project, tmp_path):
    (tmp_path / "map").write_text("GLIBCXX_3.4.99 { global: future; };")
    (tmp_path / "new.c").write_text("int future(void) { return 0; }")
    new = tmp_path / "libstdc++.so.6"
    options = ["-Wl,-soname,libstdc++.so.6", f"-Wl,--version-script={tmp_path}/map"]
    tools.run("gcc", "-shared", "-fPIC", *options, tmp_path / "new.c", "-o", new)
    source = "int future(void); int f(void) { return future(); }"
    needy = library("librocnew.so.1", flags=(str(new),), source=source)
    project.bump(libraries(one=[]) | {"lib/librocnew.so.1": needy}, status=1)
    check = loads(project)["librocnew.so.1"]
    assert check["result"] == "skipped"
    assert "GLIBCXX_3.4.99" in check["detail"]


def test_nothing_runs_without_bubblewrap(project):
    project.bump(libraries(one=[]))
    assert "bubblewrap is not installed" in project.refused("test", env={"PATH": project.base})


def test_nothing_runs_without_user_namespaces(project):
    project.bump(libraries(one=[]))
    confined = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    place = {"cwd": project.root, "env": project.env}
    done = tools.run(*confined, *project.command("test"), check=False, **place)
    assert (done.returncode, done.stdout) == (2, "")
    assert "user namespaces" in done.stderr


def test_scratch_directory_that_is_not_there_is_refused(project):
    project.bump(libraries(one=[]))
    assert "TMPDIR" in project.refused("test", env={"TMPDIR": project.base / "gone"})


def test_nothing_to_run_is_an_error(project):
    project.bump({"share/a": "a"})
    assert "no check could be run" in project.refused("test")


def two_packages(project, form, requires):
    entry = {"/etc/ld.so.conf.d/a.conf": "/opt/rocm/lib\n"}
    first = built.package(project, form, "a-bin", libraries(one=[]) | entry)
    linked = libraries(two=["librocone.so.1"])
    return first, built.package(project, form, "a-more-bin", linked, requires=requires)


@pytest.mark.parametrize("form", ["arch", "rpm"])
def test_built_package_sees_only_what_it_requires(project, form):
    checks = loads(project, *two_packages(project, form, ["a-bin=6.1.0-1"]))
    assert verdicts(checks) == {"librocone.so.1": "passed", "libroctwo.so.1": "passed"}
    checks = loads(project, *two_packages(project, form, []), status=1)
    assert verdicts(checks) == {"librocone.so.1": "passed", "libroctwo.so.1": "failed"}


@pytest.mark.parametrize("form", ["arch", "rpm"])
def test_sibling_that_is_not_given_is_asked_for(project, form):
    _, second = two_packages(project, form, ["a-bin=6.1.0-1"])
    assert "it needs a-bin" in project.refused("test", second)


def test_runtime_package_of_a_split_is_tested_without_its_kernels(project):
    files = libraries(one=[]) | {"/etc/ld.so.conf.d/a.conf": "/opt/rocm/lib\n"}
    runtime = built.package(project, "arch", "a-bin", files, requires=["a-all-gpus-bin=6.1.0-1"])
    assert verdicts(loads(project, runtime)) == {"librocone.so.1": "passed"}


def test_files_that_are_no_set_of_packages_are_refused(project):
    arch, _ = two_packages(project, "arch", [])
    old = built.package(project, "rpm", "a-bin", {"share/a": "1"}, version="6.0.0")
    new = built.package(project, "rpm", "a-bin", {"share/a": "2"})
    other = built.package(project, "rpm", "b-bin", {"share/a": "3"})
    (project.root / "notes.txt").write_text("hello")
    assert "both Arch packages and rpms" in project.refused("test", arch, new)
    assert "2 builds of a-bin" in project.refused("test", old, new)
    assert "cannot be installed together" in project.refused("test", new, other)
    assert "no Arch package and no rpm" in project.refused("test", "notes.txt")
