"""The check `build`, on small CMake packages and .pc files."""

import json

import pytest

from rpmkit import library
from support.building import build
from support.needing import need, need_sandbox

pytestmark = pytest.mark.slow

IMPORTS = """
add_library({name}::lib SHARED IMPORTED)
set_target_properties({name}::lib PROPERTIES
  IMPORTED_LOCATION "${{CMAKE_CURRENT_LIST_DIR}}/../../librocone.so.1"
  INTERFACE_INCLUDE_DIRECTORIES "{include}")
"""
PC = "prefix=/opt/rocm\nName: x\nDescription: x\nVersion: 1\n"
ONE = "lib/cmake/one/one-config.cmake"
SOUND = {
    "include/one.h": "",
    "lib/cmake/one/one-fortran-config.cmake": "",  # a part of it, which nobody can ask for
    ONE: IMPORTS.format(name="one", include="/opt/rocm/include"),
    "lib/pkgconfig/one.pc": PC + "Cflags: -I${prefix}/include\nLibs: -L${prefix}/lib -lrocone\n",
}


@pytest.fixture(autouse=True)
def _tools():
    need_sandbox()
    need("cmake", "make", "c++", "pkg-config")


def builds(project, *arguments, status=0):
    done = project.run("test", "--format", "json", *arguments, status=status)
    checks = json.loads(done.stdout)["checks"]
    return {check["subject"]: check for check in checks if check["subject"] != "hipcc"}


def bump(project, files, **options):
    project.bump({"lib/librocone.so.1": library("librocone.so.1")} | SOUND | files, **options)


def test_each_fault_fails_its_own_package_with_its_cause(project):
    faulty = {
        "lib/cmake/far/FarConfig.cmake": IMPORTS.format(name="far", include="/__w/elsewhere"),
        "lib/cmake/lost/lost-config.cmake": SOUND[ONE].replace("librocone", "librocgone"),
        "lib/pkgconfig/unlinked.pc": PC + "Libs: -lrocgone\n",
        "lib/pkgconfig/needy.pc": PC + "Requires: rocgone\n",
    }
    bump(project, faulty, status=None)
    checks = builds(project, status=1)
    failed = {
        name: check["detail"] for name, check in checks.items() if check["result"] == "failed"
    }
    assert failed.keys() == {"find_package(Far)", "find_package(lost)", "unlinked.pc", "needy.pc"}
    assert "/__w/elsewhere" in failed["find_package(Far)"]
    assert "-lrocgone" in failed["unlinked.pc"]
    assert "rocgone" in failed["needy.pc"]
    assert checks["find_package(one)"]["result"] == checks["one.pc"]["result"] == "passed"


def test_waiver_or_a_declared_dependency_makes_a_failure_a_skip(project):
    asking = "include(CMakeFindDependencyMacro)\nfind_dependency({})\n"
    files = {
        "lib/cmake/waived/waived-config.cmake": asking.format("rocgone"),
        "lib/cmake/json/json-config.cmake": asking.format("nlohmann_json 999"),
    }
    waiver = """[[waiver]]
        rule = "unresolved-build-dependency"
        subjects = ["cmake(rocgone)"]
        reason = "Nobody uses it."
    """
    bump(project, files, tables=waiver)
    checks = builds(project)
    assert checks["find_package(waived)"]["detail"].endswith("Nobody uses it.")
    assert checks["find_package(json)"]["result"] == "skipped"
    assert "nlohmann-json3-dev on Debian" in checks["find_package(json)"]["hint"]


@pytest.mark.parametrize("kind", ["lock", "arch", "rpm"])
def test_packages_are_tested_and_linted_under_a_prefix_of_their_own(project, kind):
    bump(project, {}, top='prefix = "/srv/rocm/{version}"\nmaintainer = "M <m@example.invalid>"')
    packages = [] if kind == "lock" else build(project, kind)
    checks = builds(project, *packages)
    passed = {name for name, check in checks.items() if check["result"] == "passed"}
    assert passed == {"librocone.so.1", "find_package(one)", "one.pc"}
    assert "/srv/rocm/6.1.0" in checks["one.pc"]["command"]
    assert project.findings("lint", *packages) == set()
