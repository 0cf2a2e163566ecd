"""render, diff, fetch, size and export, on a recipe with a pkgbase for each GPU."""

import json
import re
import shlex

import pytest

from support.project import LICENCE, of_release, snapshot
from support.publishing import assert_aur_takes
from support.tools import run

SPLIT = '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "gfx"\nseparate = true\n'
HOST, GFX90A, GFX942 = "trial-bin", "trial-gfx90a-bin", "trial-gfx942-bin"
IDENTITY = {
    f"GIT_{who}_{what}": "test@example.invalid"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}


def kernels(gpu):
    return f"lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat"


def publish(project, release, gpus, text="k"):
    parts = [of_release(release, gpu, {kernels(gpu): text * gpus[gpu]}, codec="") for gpu in gpus]
    top = of_release(release, "top", LICENCE | {"share/a": "a"}, requires=list(gpus))
    project.publish(top, *parts, release=release)


def edit_of(gpu):
    return f'[[edit]]\npaths = ["{kernels(gpu)}"]\nreplace = "k"\nwith = "K"\n'


def pkgrels(project):
    pkgbuilds = sorted(project.root.glob("out/*/PKGBUILD"))
    return {
        path.parent.name: int(re.search(r"\npkgrel=(\d+)", path.read_text())[1])
        for path in pkgbuilds
    }


def export(project):
    """Returns the pkgbases that were committed, in order, and what was said."""
    done = project.run("export", "../aur")
    run("sh", "-e", input=done.stdout, cwd=project.root, env=project.env | IDENTITY)
    commits = [shlex.split(line) for line in done.stdout.splitlines() if " commit " in line]
    return [words[2].removeprefix("../aur/") for words in commits], done.stderr


@pytest.fixture
def split(project):
    publish(project, "6.1", {"gfx90a": 10_000, "gfx942": 50_000})
    project.write_recipe(["top"], SPLIT)
    project.run("bump", "6.1")
    return project


def test_each_build_has_its_own_directory_and_archives(split):
    def archives(directory):
        found = sorted(directory.glob("*/*.rpm"))
        return [(path.parent.name, path.name.partition("-")[0]) for path in found]

    expected = [(HOST, "top"), (GFX90A, "gfx90a"), (GFX942, "gfx942")]
    assert archives(split.root / "out") == expected
    for path in split.root.glob("out/*/*.rpm"):
        path.unlink()
    split.run("fetch")
    assert archives(split.root / "out") == expected
    split.run("export", "../aur")
    split.run("fetch", "--into", "../aur")
    assert archives(split.base / "aur") == expected
    assert split.run("fetch", "--into", "flat").stdout == "Linked 3 rpms into flat\n"


def test_lint_sees_every_build(split):
    (split.root / "out" / GFX942 / "PKGBUILD").write_text("mine")
    found = split.findings("lint", cwd=split.root / "out" / GFX90A)
    assert ("edited-output", f"out/{GFX942}/PKGBUILD") in found


def test_export_commits_the_host_first_and_then_only_what_changed(split):
    assert export(split)[0] == [HOST, GFX90A, GFX942]
    assert_aur_takes(split, split.base / "aur" / GFX942)
    assert export(split)[0] == []
    split.write_recipe(["top"], SPLIT + edit_of("gfx942"))
    split.run("render")
    assert f"{GFX942} has changed" in split.refused("export", "../aur")
    split.run("render", "--next-release")
    assert export(split)[0] == [HOST, GFX942]


@pytest.mark.parametrize("steps", ["", "render", "commit", "commit render", "commit render commit"])
def test_pkgrel_rises_only_in_the_build_that_changed(split, steps):
    steps = steps.split()
    if steps[:1] == ["commit"]:
        split.commit()
    split.write_recipe(["top"], SPLIT + edit_of("gfx942"))
    if "render" in steps:
        split.run("render")
    if steps[2:]:
        split.commit()
    split.run("render", "--next-release", "-m", "Patch it")
    assert pkgrels(split) == {HOST: 1, GFX90A: 1, GFX942: 2}
    assert "- Patch it" in (split.root / "out" / GFX942 / f"{GFX942}.spec").read_text()


def test_republished_archive_raises_only_its_build_and_a_new_release_resets_it(split):
    publish(split, "6.1", {"gfx90a": 10_001, "gfx942": 50_000})
    assert f"changed {GFX90A}" in split.run("bump", "6.1", "--accept-republished").stdout
    assert pkgrels(split) == {HOST: 1, GFX90A: 2, GFX942: 1}
    publish(split, "6.2", {"gfx90a": 1, "gfx942": 1})
    split.run("bump", "6.2")
    assert set(pkgrels(split).values()) == {1}
    spec = (split.root / "out" / GFX942 / f"{GFX942}.spec").read_text()
    assert re.findall(r" - (\S+)\n- ", spec) == ["6.2.0-1", "6.1.0-1"]


def test_package_that_moves_to_another_build_ends_above_its_version(project):
    project.bump({"include/a.h": "", "share/a": ""})
    project.run("render", "--pkgrel", "3")
    project.commit()
    project.write_recipe(["part"], "[devel]\nseparate = true")
    assert "of trial-devel-bin falls from 6.1.0-3" in project.run("diff", status=1).stdout
    project.run("render")
    assert pkgrels(project) == {HOST: 3, "trial-devel-bin": 3}
    project.run("render", "--next-release")
    assert pkgrels(project) == {HOST: 4, "trial-devel-bin": 4}
    project.run("diff")


def test_pkgbase_that_ends_is_said_and_its_clone_left_alone(split):
    export(split)
    clone = snapshot(split.base / "aur" / GFX90A)
    publish(split, "6.2", {"gfx942": 1})
    bumped = split.run("bump", "6.2")
    assert f"ended {GFX90A}" in bumped.stdout
    assert sorted(path.name for path in (split.root / "out").iterdir()) == [HOST, GFX942]
    commits, said = export(split)
    assert commits == [HOST, GFX942]
    assert f"the pkgbase {GFX90A} has ended" in said
    assert snapshot(split.base / "aur" / GFX90A) == clone


def test_users_file_in_an_ended_build_stays(split):
    out = split.root / "out" / GFX90A
    (out / "built.pkg.tar.zst").write_text("mine")
    split.write_recipe(["top"])
    split.run("render", "--next-release")
    assert sorted(snapshot(out)) == [".gitignore", "built.pkg.tar.zst"]


def test_clones_stay_where_they_are_when_one_build_is_left(split):
    export(split)
    split.write_recipe(["top"])
    split.run("render", "--next-release")
    assert export(split)[0] == [HOST]


def test_one_clone_is_refused_for_several_builds(split):
    assert "is one clone" not in split.run("export", "../aur").stderr
    assert f"move it to DIR/{HOST}" in split.refused("export", f"../aur/{HOST}")
    split.git("init", "-q", "../empty")
    split.git("-C", "../empty", "remote", "add", "origin", f"ssh://example.invalid/{HOST}.git")
    assert "is one clone" in split.refused("export", "../empty")


def test_size_and_summary_show_what_each_gpus_user_downloads(split):
    sizes = {pin["name"]: pin["size"] for pin in split.pins["rpm"]}
    answer = json.loads(split.run("size", "--format", "json").stdout)
    assert answer["download"] == sum(sizes.values())
    assert answer["downloads"] == {gpu: sizes["top"] + sizes[gpu] for gpu in ("gfx90a", "gfx942")}
    split.commit()
    for command in ("size", "diff"):
        assert re.search(r"Download.*\s+(.* )?gfx90a +1\d kB", split.run(command).stdout)


def test_ordinary_bump_leaves_nothing_to_remember(split):
    split.commit()
    publish(split, "6.2", {"gfx90a": 1, "gfx942": 1})
    split.run("bump", "6.2")
    assert "earlier" not in split.pins
    assert f"conflicts = {GFX90A}" not in (split.out / ".SRCINFO").read_text()


def test_diff_finds_kernels_that_leave_the_host(split):
    split.write_recipe(["top"])
    split.run("render")
    split.commit()
    split.write_recipe(["top"], SPLIT)
    assert "error[kernels-leave-host]" in split.run("diff", status=1).stdout


@pytest.mark.slow
def test_record_is_the_same_in_every_run(project):
    publish(project, "6.1", dict.fromkeys(["gfx908", "gfx90a", "gfx942", "gfx1100"], 1))
    project.write_recipe(["top"], SPLIT)
    project.run("bump", "6.1")
    record = project.out / ".rocmpack-record"
    first = record.read_bytes()
    for seed in "12":
        record.unlink()
        project.run("render", env={"PYTHONHASHSEED": seed}, timeout=60)
        assert record.read_bytes() == first
