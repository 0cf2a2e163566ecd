import shutil

import pytest

from support.project import FORMATS, snapshot

PATTERNS = {"rpm": "*.rpm", "deb": "*.deb", "tarball": "*.tar.gz"}
LOCAL_FILE = '[[file]]\npath = "share/note"\nsource = "{}/note"\n'


def add_recipe(project, name, tables=""):
    recipe = project.root / f"recipes/{name}.toml"
    recipe.write_text(f'name = "{name}"\nextends = "{project.name}"\n{tables}')
    project.run("bump", "6.1", "--recipe", name)


@pytest.mark.parametrize("archive_format", FORMATS)
def test_archives_are_fetched_again_and_extracted(project, archive_format):
    project.bump_as(archive_format, {"lib/a": "a"})
    archive = next(project.out.glob(PATTERNS[archive_format]))
    shutil.rmtree(project.cache)
    said = project.run("fetch", "--into", "sources").stdout
    assert said == f"Linked 1 {archive_format} into sources\n"
    assert snapshot(project.root / "sources") == {archive.name: archive.read_bytes()}
    project.run("extract", "--into", "tree")
    own_path = "lib/a" if archive_format == "tarball" else "opt/rocm-6.1.0/lib/a"
    assert (project.root / "tree" / own_path).read_text() == "a"


def test_all_fetches_for_every_recipe(project):
    project.bump({"lib/a": "a"})
    add_recipe(project, "second-bin")
    linked = sorted(project.root.glob("out/*/*.rpm"))
    for path in linked:
        path.unlink()
    assert project.run("fetch", "--all").stdout.count("Linked 1 rpm") == 2
    assert sorted(project.root.glob("out/*/*.rpm")) == linked


def test_recipes_cannot_share_a_directory_if_they_mean_other_files(project):
    project.bump({"lib/a": "a"})
    for name in ("one", "two"):
        (project.root / "recipes" / name).mkdir()
        (project.root / "recipes" / name / "note").write_text(name)
        add_recipe(project, f"{name}-bin", LOCAL_FILE.format(name))
    assert "one-bin and two-bin" in project.refused("fetch", "--all", "--into", "sources")


def test_file_of_the_users_under_an_archives_name_is_kept(project):
    project.bump({"lib/a": "a"})
    mine = project.root / next(project.out.glob("*.rpm")).name
    mine.write_text("mine")
    assert f"{mine.name}.orig" in project.run("fetch", "--quiet", "--into", ".").stderr
    assert mine.with_name(f"{mine.name}.orig").read_text() == "mine"


@pytest.mark.parametrize("into", [[], ["--into", "out/trial-bin"], ["--into", "sources"]])
def test_local_sources_are_those_that_were_rendered(project, into):
    (project.root / "recipes/a").mkdir(parents=True)
    (project.root / "recipes/a/note").write_text("rendered")
    project.bump({"lib/a": "a"}, tables=LOCAL_FILE.format("a"))
    (project.root / "recipes/a/note").write_text("newer")
    before = snapshot(project.out)
    project.run("fetch", *into)
    assert snapshot(project.out) == before
    if "sources" in into:
        assert (project.root / "sources/note").read_text() == "rendered"
