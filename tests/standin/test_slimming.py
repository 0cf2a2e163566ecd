"""`rocmpack slim` on real binaries."""

import json
import sys

import pytest

from support import tools
from support.project import snapshot
from support.releases import on_standin, wheel

pytestmark = pytest.mark.standin


def test_tree_is_what_a_recipe_makes_of_it():
    with on_standin("6.3.3") as project:
        project.run("bump", "6.3.3")
        project.run("stage", "--devel", "whole")
        project.run("slim", "whole/opt/rocm", "slim", "--gfx=gfx90a")
        with project.recipe_file.open("a") as recipe:
            recipe.write('\n[slim]\ngfx = ["gfx90a"]\nprune_libraries = true\n')
        project.run("stage", "--devel", "by-recipe")
        by_recipe = snapshot(project.root / "by-recipe/opt/rocm", tools.digest)
        assert snapshot(project.root / "slim", tools.digest) == by_recipe


def test_jax_plugin_loses_five_sixths_of_its_gpu_code_and_installs(project):
    plugin = wheel("jax-rocm10-pjrt==0.12.0")
    done = project.run("slim", plugin, "wheels", "--gfx=gfx1100", "--format=json")
    code = json.loads(done.stdout)["sizes"]["GPU code in binaries"]
    assert 0 < code["after"] < code["before"] / 6
    options = ("--no-index", "--no-deps", "--ignore-requires-python", "--target=site")
    install = (sys.executable, "-m", "pip", "install", *options, f"wheels/{plugin.name}")
    tools.run(*install, cwd=project.root)
    installed = project.root / "site/jax_plugins/xla_rocm10/xla_rocm_plugin.so"
    assert installed.stat().st_size < 440_000_000
