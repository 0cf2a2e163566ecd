import json
import shutil
from dataclasses import replace

import pytest

from rocmpack.lint.rules.repository import stamp_of
from rpmkit import Rpm, library, link
from support.project import of_release
from support.tools import run


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def as_by_an_older_rocmpack(project):
    pkgbuild = project.out / "PKGBUILD"
    before = stamp_of(pkgbuild.read_bytes())
    edit(pkgbuild, "# Generated", "# Made")
    edit(project.out / ".rocmpack-stamps", before, stamp_of(pkgbuild.read_bytes()))


RECIPE = "recipes/trial-bin.toml"
LOCK = "recipes/trial-bin.lock"
OUT = "out/trial-bin"
EDITS = {
    "source": ("stale-lock", RECIPE, '["part"]', '["part", "more"]'),
    "inventory": ("torn-lock", f"{LOCK}/files/part.tsv", "644", "755"),
    "merge markers": ("torn-lock", f"{LOCK}/pins.toml", "pkgrel", "<<<<<<< HEAD\npkgrel"),
    "PKGBUILD": ("edited-output", f"{OUT}/PKGBUILD", "pkgrel=1", "pkgrel=2"),
    "recipe": ("stale-output", RECIPE, "[source]", 'description = "New"\n[source]'),
}
REMOVALS = {LOCK: "stale-lock", f"{LOCK}/files": "torn-lock", f"{OUT}/.SRCINFO": "edited-output"}
TABLES = {
    "library": ("unmet-expectation", "librocblas.so", '[expect]\nlibraries = ["librocblas.so"]'),
    "devel path": (
        "unmet-expectation",
        "include/a.h",
        '[expect]\npaths = ["include/a.h", "share/a", "share/*"]',
    ),
    "rule": (
        "unmatched-pattern",
        "lib/*.x",
        '[[rule]]\npaths = ["lib/*.x", "share/a"]\nrole = "devel"',
    ),
    "move": ("unmatched-pattern", "gone", '[[move]]\nfrom = "gone"\nto = "there"'),
    "conflict": (
        "unmatched-pattern",
        "share/a",
        '[[conflict]]\npaths = ["share/a"]\nwinner = "part"',
    ),
    "stack": ("unmatched-pattern", "lib/x", '[[clear_exec_stack]]\nlibraries = ["lib/x"]'),
    "waiver": (
        "unused-waiver",
        "x",
        '[[waiver]]\nrule = "Dangling_Link"\nsubjects = ["x"]\nreason = "r"',
    ),
    "name": ("unpackageable-name", "a\\tb", '[[file]]\npath = "a\\tb"\ntext = ""'),
    "link": ("dangling-link", "bin/x", '[[link]]\npath = "bin/x"\ntarget = "absent"'),
}


def rules_found(project, **options):
    return {rule for rule, _ in project.findings(**options)}


@pytest.mark.parametrize("case", EDITS)
def test_edit_in_the_repository_is_an_error(project, case):
    rule, path, old, new = EDITS[case]
    project.bump({})
    edit(project.root / path, old, new)
    assert rules_found(project) == {rule}
    project.run("lint", status=1)
    project.run("lint", "--strict", "--ignore", rule.upper())


@pytest.mark.parametrize("path", REMOVALS)
def test_removal_from_the_repository_is_an_error(project, path):
    project.bump({})
    (project.root / path).rename(project.base / "removed")
    assert rules_found(project) == {REMOVALS[path]}
    project.run("lint", status=1)


def test_stray_inventory_tears_the_lock(project):
    project.bump({})
    (project.lock / "files/old.tsv").touch()
    assert rules_found(project) == {"torn-lock"}


def test_output_of_an_older_rocmpack_is_only_a_warning(project):
    project.bump({})
    as_by_an_older_rocmpack(project)
    assert rules_found(project) == {"older-templates"}
    project.run("lint")
    project.run("lint", "--strict", status=1)


@pytest.mark.parametrize("case", TABLES)
def test_recipe_is_compared_with_the_release(project, case):
    rule, subject, tables = TABLES[case]
    said = project.bump({"share/a": "", "include/a.h": ""}, tables=tables, status=None).stdout
    assert project.findings() == {(rule, subject)}
    assert f"[{rule}]" in said
    assert f"[{rule}]" in project.run("render", status=None).stdout
    if tables.startswith("[["):
        project.bump({"share/a": "", "include/a.h": ""}, tables=f'{tables}\nreleases = "<6"')
        assert project.findings() == set()


@pytest.mark.parametrize("path", [".", "recipes", "recipes/trial-bin.toml"])
def test_repository_can_be_named(project, path):
    project.bump({}, top="")
    assert [finding["file"] for finding in project.report("lint", path)] == [RECIPE]


def test_comment_in_the_recipe_changes_nothing(project):
    project.bump({})
    edit(project.recipe_file, "[source]", "# why\n[source]")
    assert project.findings() == set()


def test_missing_maintainer_unmatched_skip_and_unaccounted_script(project):
    rpms = Rpm("a", {"a": ""}, script="ldconfig"), Rpm("b", {"b": ""}, script="ldconfig")
    project.bump(*rpms, top='accounted_scripts = ["a"]', source='unsigned = true\nskip = ["*-doc"]')
    assert project.findings() == {
        ("no-maintainer", "maintainer"),
        ("unaccounted-script", "b"),
        ("unmatched-pattern", "*-doc"),
    }


@pytest.mark.parametrize(
    ("name", "recipe", "subject"),
    [
        ("rocblas", {}, "rocblas"),
        ("trial-bin", {"top": f'description = "{"x" * 256}"'}, "description"),
        (
            "trial-bin",
            {"tables": f'[[file]]\npath = "a"\ntext = "{"x" * 256_000}"'},
            "out/trial-bin/PKGBUILD",
        ),
    ],
    ids=["name", "description", "size"],
)
def test_aur_would_refuse(project, name, recipe, subject):
    project.name = name
    project.bump({}, status=1, **recipe)
    assert ("aur-refusal", subject) in project.findings()


@pytest.mark.parametrize(
    ("other", "subject"),
    [
        ({"version": "1.0.0.60200"}, "releases"),
        ({"build": "83.el9"}, "builds"),
        ({"build": "82.el8"}, "distros"),
        ({"build": "82"}, ""),
    ],
)
def test_rpms_of_mixed_releases_or_builds(project, other, subject):
    project.bump({}, replace(Rpm("b", {"b": ""}), **other), status=int(bool(subject)))
    assert project.findings() == ({("mixed-releases", subject)} if subject else set())


def test_different_content_at_one_path_is_an_error_until_a_winner_is_named(project):
    rpms = [Rpm(name, {"same": "same", "contested": name}) for name in "ab"]
    project.bump(*rpms, status=1)
    assert project.findings() == {("path-conflict", "contested")}
    project.bump(*rpms, tables='[[conflict]]\npaths = ["contested"]\nwinner = "a"')
    assert project.staged()["contested"] == b"a"


def test_bundled_library_that_cannot_be_left_out_is_an_error(project, gcc):
    files = {
        "lib/libx.so.1": library("libx.so.1", ["libLLVM-17.so"]),
        "lib/libLLVM-17.so": library("libLLVM-17.so"),
    }
    project.bump(files, status=1)
    assert project.findings() == {("shadowed-library", "libLLVM-17.so")}


def test_symbol_version_is_judged_against_the_recipes_target(project, gcc):
    source = "int getentropy(); int f(void) { return getentropy(); }"
    files = {"lib/libx.so.1": library("libx.so.1", source=source)}
    project.bump(files)
    project.bump(files, top='maintainer = "M"\nsymbol_versions = ["GLIBC_2.17"]', status=1)
    assert project.findings() == {("symbol-version-too-new", "GLIBC_2.25")}


def test_path_that_changes_between_directory_and_link_is_an_error(project):
    project.bump({"llvm/a": ""})
    project.commit()
    files = {"lib/llvm/a": "", "llvm": link("lib/llvm")}
    project.publish(of_release("6.2", "part", files), release="6.2")
    said = project.run("bump", "6.2", status=1).stdout
    assert "error[path-changed-kind]: llvm was a directory in 6.1.0" in said
    assert "path-changed-kind" in project.run("diff", status=1).stdout


def test_fresh_clone_lints_with_the_network_off(project):
    project.bump({})
    project.commit()
    clone = project.base / "clone"
    project.git("clone", "-q", ".", clone)
    shutil.rmtree(project.cache)
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--setenv", "PATH", "/nowhere"]
    done = run(*offline, *project.command("lint", "--strict"), cwd=clone, env=project.env)
    assert done.stdout == "No findings\n"
    assert not project.cache.exists()


def test_report_forms(project):
    project.bump({}, top="")
    hint = f'add maintainer = "Name <address>" to {RECIPE}'
    report = json.loads(project.run("lint", "--format", "json").stdout)
    assert report["errors"] == 0
    assert report["warnings"] == 1
    assert report["findings"] == [
        {
            "rule": "no-maintainer",
            "severity": "warning",
            "subject": "maintainer",
            "message": "no maintainer is set",
            "hint": hint,
            "file": RECIPE,
            "line": 0,
        }
    ]
    annotation = f"::warning file={RECIPE},title=no-maintainer::no maintainer is set%0Ahint: {hint}"
    assert project.run("lint", "--format", "github").stdout == f"{annotation}\n"


def test_misspelt_rule_to_ignore_is_refused(project):
    assert "did you mean no-maintainer?" in project.refused("lint", "--ignore", "no-mantainer")


def test_bare_lint_checks_a_hand_written_pkgbuild_or_says_that_it_does_not(project):
    (project.root / "PKGBUILD").write_text("pkgname=Old\npkgver=6.1.0\npkgrel=1\n")
    assert project.findings() == project.findings("lint", "PKGBUILD") != set()
    project.bump({})
    assert "not checked: the hand-written PKGBUILD" in project.run("lint").stderr
    assert "PKGBUILD" not in project.run("lint", cwd=project.out).stderr


@pytest.mark.parametrize("prefix", ["/opt/releases/{version}", "/opt/releases/6.1.0/inner"])
def test_prefix_that_another_recipe_has_is_refused(project, prefix):
    project.bump({}, top='prefix = "/opt/releases/{version}"')
    second = project.root / "recipes/second-bin.toml"
    start = 'name = "second-bin"\nextends = "trial-bin"\n'
    second.write_text(f'{start}prefix = "{prefix}"')
    assert "both install into" in project.refused("bump", "6.1", "--recipe", "second-bin")
    second.write_text(f'{start}prefix = "/opt/releases/other"')
    project.run("bump", "6.1", "--recipe", "second-bin")
    second.write_text(f'{start}prefix = "{prefix}"')
    assert ("shared-prefix", "/opt/releases/6.1.0") in project.findings()
