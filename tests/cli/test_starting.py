import json
import os
import shutil
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from rocmpack.recipe.parse import built_in_text, shipped_names, shipped_text
from rpmkit import Rpm
from support.needing import CHECKOUT
from support.project import snapshot
from support.tools import run

HANDWRITTEN = """\
# Maintainer: Name <old@example.invalid>
pkgname=old-bin
pkgver=6.1.0
pkgrel=3
epoch=1
pkgdesc="ROCm by hand"
url=https://example.invalid/rocm#readme
depends=(numactl)
_base=http://repo.radeon.com/rocm/rhel9/6.1/main
source=($_base/{rocblas,rocm-core6.1.0}-1.0.0.60100-82.el9.x86_64.rpm fix.patch)
package() { cp -a opt "$pkgdir"; }
"""


def recipe_of(project, name):
    return tomllib.loads((project.root / f"recipes/{name}.toml").read_text())


def test_worked_example_in_out_is_the_demos_output(project):
    project.run("demo", "demo", env={"PATH": "/nowhere"})
    made = snapshot(project.root / "demo/out")
    without_rpms = {path: data for path, data in made.items() if not path.endswith(".rpm")}
    assert without_rpms == snapshot(CHECKOUT / "out"), "run scripts/refresh"


def test_demo_can_be_run_again_and_lints_clean(project):
    project.run("demo", "demo")
    project.run("demo", "demo")
    assert project.findings("lint", "demo") == set()


def test_demo_keeps_out_of_a_packaging_repository(project):
    project.run("init")
    assert "a packaging repository already" in project.refused("demo", ".")


def test_init_writes_the_built_in_recipe_with_its_comments(project):
    project.run("init", "mine-bin")
    expected = built_in_text().replace('"rocm-bin"', '"mine-bin"')
    assert (project.root / "recipes/mine-bin.toml").read_text() == expected


@pytest.mark.parametrize(
    ("source", "key"), [("rpm", "rpms"), ("DEB", "debs"), ("tarball", "tarballs")]
)
def test_init_takes_the_built_in_recipe_of_a_format(project, source, key):
    project.run("init", "mine-bin", "--source", source)
    recipe = recipe_of(project, "mine-bin")
    assert recipe["name"] == "mine-bin"
    assert key in recipe["source"][0]


@pytest.mark.parametrize("shipped", shipped_names())
def test_init_starts_from_any_shipped_recipe(project, shipped):
    project.run("init", "mine-bin", "--like", shipped)
    assert recipe_of(project, "mine-bin") == tomllib.loads(shipped_text(shipped)) | {
        "name": "mine-bin"
    }


@pytest.mark.parametrize("shipped", shipped_names())
def test_gfx_adds_to_any_shipped_recipe_or_replaces_its_own(project, shipped):
    project.run("init", "--like", shipped, "--gfx", "RX 7900 XTX", "--gfx", "gfx90a")
    assert set(recipe_of(project, shipped)["slim"]["gfx"]) == {"gfx90a", "gfx1100"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rocm-bin"], "exists already"),
        (["rocm-bin", "--ci"], "exists already"),
        (["../Mine"], "not a package name"),
        (["mine-bin", "--like", "rocm-spilt-bin"], "did you mean rocm-split-bin?"),
        (["mine-bin", "--like", "opencl-amd", "--source", "rpm"], "give one of them"),
    ],
    ids=str,
)
def test_init_refuses(project, arguments, cause):
    project.run("init")
    assert cause in project.refused("init", *arguments)


def test_init_ci_leaves_a_configuration_that_exists(project):
    config = project.root / ".pre-commit-config.yaml"
    config.write_text("repos: []\n")
    assert "id: rocmpack-lint" in project.run("init", "--ci").stderr
    assert config.read_text() == "repos: []\n"


@pytest.mark.parametrize(
    ("url", "is_written"),
    [
        ("https://example.invalid/rocmpack.git", True),
        ("ssh://git@example.invalid/rocmpack.git", True),
        ("https://token@example.invalid/rocmpack.git", False),
        ("ssh://me:password@example.invalid/rocmpack.git", False),
        ("file:///home/me/rocmpack", False),
    ],
)
def test_workflows_install_from_where_rocmpack_came_unless_that_is_private(
    project, monkeypatch, url, is_written
):
    origin = json.dumps({"url": url, "vcs_info": {"commit_id": "c0ffee"}})
    monkeypatch.setattr(metadata.PathDistribution, "read_text", lambda _self, _name: origin)
    project.run("init", "--ci")
    workflows = [path.read_text() for path in project.root.glob(".github/workflows/*")]
    assert [url in text for text in workflows] == [is_written, is_written]


def test_init_from_a_pkgbuild_gives_a_recipe_that_bumps(project):
    (project.root / "PKGBUILD").write_text(HANDWRITTEN)
    said = project.run("init", "--from", "PKGBUILD").stdout
    for expected in ("fix.patch", "rocmpack bump 6.1"):
        assert expected in said
    assert recipe_of(project, "old-bin") == {
        "name": "old-bin",
        "maintainer": "Name <old@example.invalid>",
        "description": "ROCm by hand",
        "homepage": "https://example.invalid/rocm",
        "epoch": 1,
        "follows": {"version": "1:6.1.0-3", "packages": ["old-bin"]},
        "devel": {"merge": True},
        "source": {
            "url": "https://repo.radeon.com/rocm/rhel9/{release}/main",
            "rpms": ["rocblas", "rocm-core{version}"],
        },
    }
    project.publish(Rpm("rocblas"), Rpm("rocm-core6.1.0"))
    assert len(project.run("bump", "6.1", "--dry-run").stdout.split()) == 2


def pre_commit(project):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PRE_COMMIT_HOME": str(project.base / "pre-commit")}
    command = [sys.executable, "-m", "pre_commit", "run", "--all-files"]
    return run(*command, cwd=project.root, env=environment, check=False)


def use_published_hook(project):
    source = project.base / "rocmpack"
    unwanted = shutil.ignore_patterns(".git", ".venv", ".*_cache", "build", "*.egg-info")
    shutil.copytree(CHECKOUT, source, ignore=unwanted)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"], ["tag", "v1"]):
        project.git("-C", source, *command)
    config = {"repos": [{"repo": str(source), "rev": "v1", "hooks": [{"id": "rocmpack-lint"}]}]}
    (project.root / ".pre-commit-config.yaml").write_text(yaml.safe_dump(config))


def test_workflow_ends_in_lint(project):
    project.run("init", "--ci")
    workflow = yaml.safe_load((project.root / ".github/workflows/rocmpack.yml").read_text())
    assert workflow["jobs"]["lint"]["steps"][-1] == {"run": "rocmpack lint --format github"}


@pytest.mark.parametrize("hook", ["local", pytest.param("published", marks=pytest.mark.standin)])
def test_real_pre_commit_gates_on_lint(project, hook):
    project.bump({})
    project.run("init", "--ci")
    if hook == "published":
        use_published_hook(project)
    project.commit()
    clean = pre_commit(project)
    assert clean.returncode == 0, clean.stdout
    assert "Passed" in clean.stdout

    (project.out / "PKGBUILD").write_text("edited")
    edited = pre_commit(project)
    assert edited.returncode == 1
    assert "edited-output" in edited.stdout


def test_init_for_a_list_names_the_packages_whose_needs_it_does_not_know(project):
    (project.root / "list.txt").write_text("tensorflow-rocm==2.14.0.600\nodd-rocm\n-r gone.txt\n")
    assert "not known: odd-rocm, gone.txt" in project.run("init", "--for", "list.txt").stdout
