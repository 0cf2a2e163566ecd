import json
import re

import pytest

from rpmkit import library

PER_FAMILY = '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"'


def sizes_of(project):
    return json.loads(project.run("size", "--format", "json").stdout)


def test_size_speaks_of_packages(project):
    files = {
        "include/x.h": "h" * 5000,
        ".kpack/blas_lib_gfx942.kpack": "k" * 9000,
        "share/doc/part/LICENSE.md": "l" * 100,
    }
    project.bump(files, tables=PER_FAMILY, status=None)
    sizes = sizes_of(project)
    assert sizes["packages"]["trial-devel-bin"] == 5100
    assert sizes["packages"]["trial-gfx94x-bin"] == 9100
    assert sum(sizes["packages"].values()) == sizes["total"]
    assert "By package\n  trial-bin " in project.run("size").stdout


@pytest.mark.usefixtures("gcc")
def test_components_of_a_tarball_come_from_its_paths(project):
    files = {
        "lib/librocblas.so.5": library("librocblas.so.5"),
        "lib/rocblas/library/TensileLibrary_lazy_gfx942.dat": "d",
        "include/rocblas/rocblas.h": "h",
        "lib/llvm/bin/clang": "c",
        "lib/cmake/rocprim/rocprim-config.cmake": "c",
    }
    project.bump_tarball(files)
    components = sizes_of(project)["components"].keys()
    assert components == {"rocblas", "llvm", "rocprim", "part", "licence texts", "generated"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("why share/a", "lint render upstream formats"),
        ("size", "lint render upstream formats"),
        ("sbom", "lint render upstream"),
        ("lint", "upstream formats report lint.rules.handwritten lint.rules.installation"),
    ],
)
def test_command_loads_only_what_it_uses(project, command, unused):
    project.bump({"share/a": "a"})
    said = project.run(*command.split(), env={"PYTHONVERBOSE": "1"}, timeout=60).stderr
    loaded = set(re.findall(r"^import '([\w.]+)'", said, re.MULTILINE))
    assert "rocmpack.plan.planner" in loaded
    unwanted = {"requests", "pysequoia", *(f"rocmpack.{name}" for name in unused.split())}
    assert loaded & unwanted == set()
