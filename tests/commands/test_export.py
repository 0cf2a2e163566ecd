import pytest

from support import tools
from support.aur import assert_aur_takes, clone_from_aur, committed, export_and_commit
from support.project import snapshot

EXTRAS = """
[arch]
message = "Join the render group."
[[file]]
path = "/usr/lib/udev/rules.d/70-kfd.rules"
source = "kfd.rules"
"""
ALWAYS = [".SRCINFO", ".gitignore", ".nvchecker.toml", ".rocmpack-stamps", "LICENSE", "PKGBUILD"]


@pytest.fixture
def clone(project):
    (project.root / "recipes").mkdir()
    (project.root / "recipes/kfd.rules").write_text('KERNEL=="kfd"\n')
    project.bump({"share/a": "a"}, tables=EXTRAS)
    return clone_from_aur(project)


def drop_extras(project):
    project.write_recipe(["part"])
    project.run("render", "--next-release")


@pytest.mark.slow
def test_clone_passes_the_aurs_rules_and_builds(project, clone):
    export_and_commit(project, clone)
    assert_aur_takes(project, clone)
    assert project.git("-C", clone, "log", "--format=%s") == "Update to 6.1.0-1\n"
    project.run("fetch", "--into", clone)
    tools.makepkg(clone)
    assert project.git("-C", clone, "status", "--porcelain") == ""


def test_files_that_are_no_longer_needed_go_and_the_users_stay(project, clone):
    (clone / "notes.install").write_text("mine")
    export_and_commit(project, clone)
    assert len(committed(project, clone)) == len(ALWAYS) + 2
    drop_extras(project)
    export_and_commit(project, clone)
    assert committed(project, clone) == ALWAYS
    assert project.git("-C", clone, "status", "--porcelain") == "?? notes.install\n"


def test_edited_file_that_is_no_longer_needed_is_kept(project, clone):
    export_and_commit(project, clone)
    [script] = clone.glob("*.install")
    script.write_text("mine")
    drop_extras(project)
    assert f"{script.name}.orig" in export_and_commit(project, clone, "--quiet").stderr
    assert (clone / f"{script.name}.orig").read_text() == "mine"
    assert committed(project, clone) == ALWAYS


@pytest.mark.parametrize("name", [".gitignore", "LICENSE"])
@pytest.mark.parametrize("was_exported", [False, True])
def test_users_own_version_of_what_no_build_reads_stays(project, clone, name, was_exported):
    if was_exported:
        project.run("export", clone)
    (clone / name).write_text("*\n")
    assert export_and_commit(project, clone, "--quiet").stderr == ""
    assert (clone / name).read_text() == "*\n"
    assert_aur_takes(project, clone)


def test_second_export_changes_nothing(project, clone):
    project.run("export", clone)
    before = snapshot(clone, lambda path: path.stat().st_ino)
    assert "has 6.1.0-1 already" in project.run("export", clone).stderr
    assert snapshot(clone, lambda path: path.stat().st_ino) == before


def test_taking_over_keeps_the_hand_written_files_and_asks_for_a_higher_pkgrel(project, clone):
    (clone / "PKGBUILD").write_text("by hand")
    (clone / ".SRCINFO").write_text("pkgbase = trial-bin\n\tpkgver = 6.1.0\n\tpkgrel = 3\n")
    said = project.run("export", clone, "--quiet").stderr
    assert "had 6.1.0-3, so 6.1.0-1 is no upgrade" in said
    assert (clone / "PKGBUILD.orig").read_text() == "by hand"
    project.run("render", "--pkgrel", "4")
    assert project.run("export", clone, "--quiet").stderr == ""


@pytest.mark.slow
def test_rpm_export_builds_from_its_own_directory(project, clone):
    directory = project.base / "copr"
    project.run("export", directory, "--format", "RPM")
    assert not (directory / "PKGBUILD").exists()
    assert list(directory.glob("*.install")) == []
    project.run("fetch", "--into", directory)
    assert tools.build_rpm(directory, project.base / "top")


def test_clone_of_another_package_is_refused(project, clone):
    (clone / ".SRCINFO").write_text("pkgbase = other-bin\n")
    before = snapshot(clone)
    assert "holds the package other-bin" in project.refused("export", clone)
    assert snapshot(clone) == before


@pytest.mark.parametrize("directory", [".", "out/trial-bin", "out/aur", "recipes"])
def test_repositorys_own_directories_are_refused(project, clone, directory):
    assert "part of the packaging repository" in project.refused("export", directory)


def test_link_that_leads_nowhere_is_refused(project, clone):
    (project.base / "loop").symlink_to("loop")
    assert "is not a directory" in project.refused("export", "../loop")


def test_what_was_not_rendered_is_not_exported(project, clone):
    project.write_recipe(["part"])
    assert "run rocmpack render" in project.refused("export", clone)
    assert not (clone / "PKGBUILD").exists()


def test_format_that_the_recipe_does_not_build_is_refused(project):
    project.bump({}, top='formats = ["rpm"]')
    assert "arch among its formats" in project.refused("export", "../aur")


def test_findings_in_the_contents_give_status_1(project):
    project.bump({}, tables='[[link]]\npath = "bin/x"\ntarget = "absent"', status=1)
    assert "error[dangling-link]" in project.run("export", "../aur", status=1).stderr
