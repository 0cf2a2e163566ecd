import json
import shutil
from pathlib import Path

import pytest

from support import tools
from support.project import Project, of_release, snapshot
from support.publishing import assert_aur_takes, clone_from_aur, committed, export_and_commit

EXTRAS = """
[arch]
message = "Join the render group."
[[file]]
path = "/usr/lib/udev/rules.d/70-kfd.rules"
source = "kfd.rules"
"""
ALWAYS = [
    ".SRCINFO",
    ".gitattributes",
    ".gitignore",
    ".nvchecker.toml",
    ".rocmpack-record",
    ".rocmpack-stamps",
    "LICENSE",
    "PKGBUILD",
    "rocmpack.toml",
]
FORMAT_1 = Path(__file__).parents[1] / "released/format-1"
DANGLING = '[[link]]\npath = "bin/x"\ntarget = "absent"\n'
WAIVER = '[[waiver]]\nrule = "{}"\nsubjects = ["{}"]\nreason = "It is meant"\n'
BY_HAND = "pkgbase = trial-bin\n\tepoch = {}\n\tpkgver = {}\n\tpkgrel = {}\n\npkgname = trial-bin\n"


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


def commit_in(project, clone, files):
    for name, text in files.items():
        (clone / name).write_text(text)
    project.git("-C", clone, "add", "-A")
    project.git("-C", clone, "commit", "-qm", "By hand")


def refused(project, clone, *options):
    before = snapshot(clone)
    said = project.refused("export", clone, *options)
    assert snapshot(clone) == before
    return said


def subject_of(project, clone):
    return project.git("-C", clone, "log", "-1", "--format=%s").strip()


def test_export_prints_a_commit_until_one_is_made(project, clone):
    project.run("export", clone)
    export_and_commit(project, clone)
    assert subject_of(project, clone) == "Update to 6.1.0-1"
    assert project.run("export", clone).stdout == ""


def test_file_that_an_uncommitted_export_removed_goes_from_the_commit(project, clone):
    export_and_commit(project, clone)
    drop_extras(project)
    project.run("export", clone)
    export_and_commit(project, clone)
    assert committed(project, clone) == ALWAYS


def test_taking_over_keeps_the_hand_written_files_and_needs_a_higher_pkgrel(project, clone):
    commit_in(project, clone, {"PKGBUILD": "by hand", ".SRCINFO": BY_HAND.format(0, "6.1.0", 3.1)})
    said = refused(project, clone)
    assert "falls from 6.1.0-3.1 to 6.1.0-1" in said
    assert "--pkgrel 4" in said
    project.run("render", "--pkgrel", "4")
    export_and_commit(project, clone)
    assert (clone / "PKGBUILD.orig").read_text() == "by hand"


def test_hand_written_package_of_the_same_version_is_not_replaced(project, clone):
    commit_in(project, clone, {".SRCINFO": BY_HAND.format(0, "6.1.0", 1)})
    assert "unraised-version" in refused(project, clone)


@pytest.mark.parametrize(
    ("package_format", "name", "text"),
    [
        ("arch", ".SRCINFO", BY_HAND.format(1, "5.0.0", 1)),
        ("arch", ".SRCINFO", "\ufeff" + BY_HAND.format(1, "5.0.0", 1).replace("\n", "\r\n")),
        ("rpm", "trial-bin.spec", "Epoch: 1\nVersion: 5.0.0\nRelease: 1%{?dist}\n"),
    ],
)
def test_clones_last_commit_is_what_is_published(project, clone, package_format, name, text):
    commit_in(project, clone, {name: text})
    shutil.copy(project.out / name, clone)
    for _ in range(2):
        assert "set epoch = 1" in refused(project, clone, "--format", package_format)


@pytest.mark.parametrize("package_format", ["arch", "rpm"])
def test_change_needs_a_higher_version_and_the_commit_has_its_reason(
    project, clone, package_format
):
    export_and_commit(project, clone, "--format", package_format)
    project.write_recipe(["part"])
    project.run("render")
    assert "6.1.0-1 is published already" in refused(project, clone, "--format", package_format)
    project.run("render", "--next-release", "-m", "Drop the rules")
    export_and_commit(project, clone, "--format", package_format)
    assert subject_of(project, clone) == "Update to 6.1.0-2: Drop the rules"


def test_reason_given_to_export_stays_text(project, clone):
    export_and_commit(project, clone, "-m", "It's $(touch x)\n`touch y`")
    assert subject_of(project, clone) == "Update to 6.1.0-1: It's $(touch x) `touch y`"


def test_trial_that_was_never_committed_needs_no_higher_version(project, clone):
    project.run("export", clone)
    project.write_recipe(["part"])
    project.run("render")
    export_and_commit(project, clone)
    assert committed(project, clone) == ALWAYS


@pytest.mark.parametrize(
    "tables", ["[devel]\nmerge = true", '[[package]]\nname = "part-bin"\npaths = ["share/a"]']
)
def test_published_package_that_the_lock_never_knew_stops_the_export(project, tables):
    project.bump({"include/a.h": "", "share/a": "", "share/b": ""})
    clone = clone_from_aur(project)
    export_and_commit(project, clone)
    project.write_recipe(["part"], tables)
    project.run("render")
    project.run("render", "--next-release")
    said = refused(project, clone)
    assert "forgotten-package" in said

    advice = said[said.index("[follows]") : said.index("to publish")]
    project.write_recipe(["part"], f"{tables}\n{advice}")
    for arguments in ([], ["--next-release"]):
        project.run("render", *arguments)
        export_and_commit(project, clone)
        assert "replaces = trial-" in (clone / ".SRCINFO").read_text()


def test_what_else_is_staged_stays_out_of_the_commit(project, clone):
    (clone / "private").write_text("mine")
    project.git("-C", clone, "add", "private")
    export_and_commit(project, clone)
    drop_extras(project)
    export_and_commit(project, clone)
    assert committed(project, clone) == ALWAYS
    assert project.git("-C", clone, "status", "--porcelain") == "A  private\n"


@pytest.mark.parametrize(("first", "second"), [("arch", "rpm"), ("rpm", "arch")])
def test_clone_of_the_other_format_is_refused(project, clone, first, second):
    export_and_commit(project, clone, "--format", first)
    assert f"pass --format {first}" in refused(project, clone, "--format", second)


def test_losses_are_told_after_a_fix_by_hand_in_the_clone(project, clone):
    project.commit()
    export_and_commit(project, clone)
    commit_in(project, clone, {"PKGBUILD": (clone / "PKGBUILD").read_text() + "true\n"})
    project.publish(of_release("6.2", "part", {"share/b": "b"}), release="6.2")
    project.run("bump", "6.2")
    said = project.run("export", clone).stderr
    assert "files gone share/a" in " ".join(said.split())
    assert "PKGBUILD.orig" in said


def test_new_maintainer_needs_no_higher_version(project, clone):
    export_and_commit(project, clone)
    project.write_recipe(["part"], EXTRAS, top='maintainer = "Another"')
    project.run("render")
    export_and_commit(project, clone)
    assert "Another" in project.git("-C", clone, "show", "HEAD:PKGBUILD")


def test_waiver_lets_a_change_out_under_its_old_version(project, clone):
    export_and_commit(project, clone)
    project.write_recipe(["part"], WAIVER.format("unraised-version", "6.1.0-1"))
    project.run("render")
    export_and_commit(project, clone)
    assert committed(project, clone) == ALWAYS


@pytest.mark.parametrize("has_git", [True, False])
def test_export_and_diff_tell_what_the_clones_users_lose(project, clone, has_git):
    export_and_commit(project, clone)
    if has_git:
        project.commit()
    project.publish(of_release("6.2", "part", {"share/b": "b"}), release="6.2")
    bumped = project.run("bump", "6.2").stdout
    summary = project.run("diff", clone).stdout
    assert "files gone share/a" in " ".join(summary.split())
    assert summary in bumped
    assert summary in project.run("export", clone).stderr


def test_files_are_said_to_be_unchecked_where_the_whole_record_is_gone(project, clone):
    export_and_commit(project, clone)
    project.write_recipe(["part"])
    project.run("render")
    assert json.loads(project.run("diff", clone, "--format", "json").stdout)["unchecked"] == [
        "files"
    ]


@pytest.mark.parametrize("autocrlf", ["input", "true"])
def test_local_file_is_committed_with_its_own_line_ends(project, clone, autocrlf):
    (project.root / "recipes/kfd.rules").write_bytes(b"one\r\ntwo\r\n")
    project.run("render")
    project.git("-C", clone, "config", "core.autocrlf", autocrlf)
    (clone / ".gitattributes").write_text("* text=auto\n")
    export_and_commit(project, clone)
    project.git("-c", f"core.autocrlf={autocrlf}", "clone", "-q", clone, project.base / "users")
    for name in ("kfd.rules", "PKGBUILD"):
        assert (project.base / "users" / name).read_bytes() == (project.out / name).read_bytes()


@pytest.mark.parametrize(
    ("remote", "said"),
    [
        (
            "https://me:secret@example.invalid/me/rocm.git?key=secret",
            "https://example.invalid/me/rocm.git",
        ),
        ("secret@example.invalid:me/rocm.git", "https://example.invalid/me/rocm.git"),
        ("ssh://secret@example.invalid:2222/me/rocm", "https://example.invalid/me/rocm"),
        ("/home/secret/rocm", "it has no public address"),
        ("file:///home/secret/rocm", "it has no public address"),
        ("nas:secret/rocm", "it has no public address"),
    ],
)
def test_clone_names_the_packaging_repository_and_leaks_nothing(project, clone, remote, said):
    project.commit()
    project.git("remote", "add", "origin", remote)
    project.run("export", clone)
    assert f"The packaging repository: {said}\n" in (clone / "rocmpack.toml").read_text()
    everything = "".join(path.read_text() for path in clone.iterdir() if path.is_file())
    assert "secret" not in everything
    assert str(project.base) not in everything


def test_clone_gives_the_recipe_back_with_its_base_and_local_files(project, clone):
    (project.root / "recipes/later.rules").write_text("later")
    later = '[[file]]\nreleases = ">=7"\npath = "share/later"\nsource = "later.rules"\n'
    (project.root / "recipes/heir-bin.toml").write_text(
        f'name = "heir-bin"\nextends = "trial-bin"\n{later}'
    )
    project.run("bump", "6.1", "--recipe", "heir-bin")
    project.run("render", "--pkgrel", "3", "--recipe", "heir-bin")
    export_and_commit(project, clone, "--recipe", "heir-bin")
    assert_aur_takes(project, clone)

    adopter = Project(project.base / "adopter")
    adopter.run("init", "--from", clone)
    adopter.run("bump", "6.1", "--mirror", project.mirror)
    assert b"later" in snapshot(adopter.root / "recipes").values()
    assert adopter.run("diff", clone).stdout.startswith("No changes in 6.1.0-3")


def test_repository_of_format_1_is_exported_only_after_render(project):
    shutil.copytree(FORMAT_1, project.root, dirs_exist_ok=True)
    project.commit()
    clone = clone_from_aur(project)
    assert "hint: run rocmpack render\n" in refused(project, clone, "--recipe", "slim-bin")
    project.run("render", "--recipe", "slim-bin")
    said = project.run("diff", "--recipe", "slim-bin").stdout
    assert "packages gone slim-devel-bin" in " ".join(said.split())
    assert "pkgrel did not" in said
    export_and_commit(project, clone, "--recipe", "slim-bin")
    assert (clone / "PKGBUILD").read_text() == (project.root / "out/slim-bin/PKGBUILD").read_text()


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


@pytest.mark.parametrize("package_format", ["arch", "rpm"])
def test_error_finding_stops_the_export_until_it_is_waived(project, package_format):
    project.bump({}, tables=DANGLING, status=1)
    clone = project.base / "new"
    assert "dangling-link: " in refused(project, clone, "--format", package_format)
    assert not clone.exists()
    project.bump({}, tables=DANGLING + WAIVER.format("dangling-link", "bin/x"))
    assert " commit " in project.run("export", clone, "--format", package_format).stdout
