"""A recipe that travels in an AUR clone, and comes back from it."""

import tomllib

import pytest

from rocmpack.recipe.parse import parse_recipe
from rocmpack.recipe.precedence import at_release
from rocmpack.recipe.schema import in_force
from rocmpack.recipe.standalone import standalone_text
from rocmpack.system.release import Release
from support.plans import declared
from support.project import Project

BASE = """\
name = "base"
extends = "builtin:deb"
accounted_scripts = []

[[file]]
releases = "<7"
path = "/etc/a"
source = "files/a"

[[file]]
path = "bin/"
source = "../tools/b"

[[package]]
name = "{stem}-{gpu}"
per = "family"
"""
HEIR = """\
name = "heir"
extends = "base"

[[file]]
releases = ">=6.2"
path = "/etc/a"
text = "own"

[[package]]
name = "{stem}-blas"
libraries = ["librocblas.so"]
"""
FILES = {"recipes/files/a": "a", "tools/b": "b"}
FLAT = {"recipes/files/a": "a-1", "tools/b": "b-1"}


def reader(texts):
    return lambda path, _limit: texts[path].encode()


def meaning(text, files, release):
    recipe = at_release(parse_recipe(text.encode(), "it", reader(files)), release)
    contents = {file.path: file.content for file in in_force(recipe.file, release)}
    claims = [claim.name for claim in recipe.package]
    return contents, claims, recipe.accounted_scripts, recipe.source_for(release).url


def test_recipe_with_a_base_means_the_same_alone():
    repository = FILES | {"recipes/base.toml": BASE, "recipes/heir.toml": HEIR}
    alone = standalone_text("heir", reader(repository), FLAT)
    clone = {f"recipes/{FLAT[path]}": text for path, text in FILES.items()}
    assert tomllib.loads(alone)["extends"] == "builtin:deb"
    for release, text in ((Release(6, 1), b"a"), (Release(6, 2), b"own")):
        assert meaning(alone, clone, release) == meaning(HEIR, repository, release)
        assert meaning(alone, clone, release)[0] == {"/etc/a": text, "bin/b": b"b"}


def adopter_of(project):
    clone = project.base / "clone"
    project.run("export", clone)
    adopter = Project(project.base / "adopter")
    adopter.env = project.env
    said = adopter.run("init", "--from", clone).stdout
    adopter.run(*said.rpartition("Next: rocmpack ")[2].split())
    return adopter


def test_clone_gives_the_recipe_back_as_it_was_typed(project):
    project.bump({"share/a": "a"}, tables='# Why.\n[arch]\ngroups = [ "rocm" ]')
    adopter = adopter_of(project)
    assert adopter.recipe_file.read_text() == project.recipe_file.read_text()
    assert (adopter.out / "PKGBUILD").read_text() == (project.out / "PKGBUILD").read_text()


def test_adopter_has_the_local_files_and_goes_on_from_the_published_version(project):
    (project.root / "recipes/files").mkdir(parents=True)
    (project.root / "recipes/files/rocm.conf").write_bytes(b"one\r\n")
    tables = '[[file]]\npath = "/etc/sysctl.d/"\nsource = "files/rocm.conf"'
    project.bump({"share/a": "a", "include/a.h": ""}, tables=tables)
    project.commit()
    project.write_recipe(["part"], f"{tables}\n[devel]\nmerge = true")
    project.run("render", "--pkgrel", "3")
    adopter = adopter_of(project)
    assert adopter.staged() == project.staged()
    assert (adopter.out / "PKGBUILD").read_text() == (project.out / "PKGBUILD").read_text()
    [replaced] = declared(adopter, "replaces")["trial-bin"]
    assert replaced.startswith("trial-devel-bin<")


@pytest.mark.parametrize("source", ["../README", "a/b", "link"])
def test_clone_gives_only_its_own_files(project, source):
    clone = project.base / "clone"
    (clone / "a").mkdir(parents=True)
    for path in (clone / "a/b", project.base / "README"):
        path.write_text("not the clone's")
    (clone / "link").symlink_to("../README")
    (clone / "PKGBUILD").write_text("pkgname=trial-bin")
    recipe = f'name = "a"\nextends = "builtin:rpm"\nfile = {{path = "a", source = "{source}"}}'
    (clone / "rocmpack.toml").write_text(recipe)
    assert "not a file of the clone" in project.refused("init", "--from", clone)
