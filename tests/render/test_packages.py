"""The generated files, built by the real makepkg and rpmbuild, and compared with `stage`."""

import hashlib
import stat
from dataclasses import replace

import pytest

from debkit import Deb
from rpmkit import File, Rpm, directory, link
from support import tools
from support.awkward import AWKWARD, bump_awkward
from support.building import (
    KINDS,
    LISTING,
    build,
    check_pkgbuild,
    files_of,
    prepare,
    spec_of,
    staged_files,
)
from support.project import FORMATS, LICENCE
from support.releases import on_standin
from tarkit import Tarball

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gcc")]

CONFLICT = '[[conflict]]\npaths = ["share/contested"]\nwinner = "aaa"'


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("archive_format", FORMATS)
@pytest.mark.parametrize("kind", KINDS)
def test_packages_equal_the_plan_whatever_the_names(project, kind, archive_format):
    bump_awkward(project, archive_format)
    packages = build(project, kind)
    assert files_of(packages, kind) == staged_files(project)
    assert not list(project.base.rglob("ran"))
    assert [found for found in project.report("lint", *packages) if is_error(found)] == []

    runtime, devel = map(LISTING[kind], packages)
    assert runtime["opt/rocm/share/hollow"] is None
    assert runtime["opt/rocm/bin/to-moved"] == "-> ../share/new/place/file"
    assert runtime["opt/rocm/bin/twin-kept"] == sha256("#!/bin/sh\n")
    assert devel["opt/rocm/bin/twin-devel"] == sha256("#!/bin/sh\n")
    assert {f"opt/rocm/share/odd/{name}.devel" for name in AWKWARD} <= devel.keys()
    assert not [path for path in runtime if path.endswith((".drop", "lib64", "unwanted"))]
    assert not [path for path in runtime if "build-id" in path]


def is_error(finding):
    return finding["severity"] == "error"


def test_pkgbuild_with_awkward_text_is_clean(project):
    bump_awkward(project, "rpm")
    check_pkgbuild(project)
    assert project.findings("lint", project.out / "PKGBUILD") == set()


def test_rpm_keeps_awkward_text_and_private_libraries_to_itself(project):
    bump_awkward(project, "rpm")
    runtime = build(project, "rpm")[:1]
    assert "100% %(touch ran)" in tools.rpm_query(runtime, "--qf", "%{summary}")[0]
    provides = tools.rpm_query(runtime, "--provides")
    requires = tools.rpm_query(runtime, "--requires")
    assert "libuser.so.1()(64bit)" in provides
    assert "libz.so.1()(64bit)" in requires
    assert not [capability for capability in provides + requires if "libomp" in capability]


def check_both_builds(project):
    staged = staged_files(project)
    for kind in KINDS:
        assert files_of(build(project, kind, kind), kind) == staged
    return staged


@pytest.mark.parametrize("prefix", ["/opt/rocm", "/opt/rocm/core-6.1"])
def test_other_prefixes_and_closed_directories_build(project, prefix):
    closed = Rpm("closed", {"share": directory(0o555), "share/a": "a"}, prefix=prefix)
    other = Rpm("other", {"share/b": "b", "bin/b": link(f"{prefix}/share/b")}, prefix=prefix)
    project.bump(closed, other)
    assert check_both_builds(project)["opt/rocm/bin/b"] == "-> ../share/b"


def test_rpms_that_share_paths_or_are_large_build(project):
    project.bump(
        Rpm("aaa", {"share/contested": "winner", "share/agreed": "same"}),
        Rpm("zzz", {"share/contested": "loser", "share/agreed": "same"}, codec="xz"),
        Rpm("large", {"share/a": "a", "share/b": File(twin="share/a")}, is_large=True),
        Rpm("plain", LICENCE),
        tables=CONFLICT,
    )
    assert check_both_builds(project)["opt/rocm/share/contested"] == sha256("winner")


def test_debs_of_every_compression_build(project):
    project.bump_debs(
        Deb("aaa", {"share/contested": "winner"}, codec="gzip"),
        Deb("zzz", {"share/contested": "loser"}, codec="xz"),
        Deb("zstd", {"share/zstd": "zstd"}, codec="zstd"),
        Deb("plain", LICENCE, codec=""),
        tables=CONFLICT,
    )
    assert check_both_builds(project)["opt/rocm/share/contested"] == sha256("winner")


def test_tarballs_build_with_or_without_an_enclosing_directory(project):
    tops = {"first": "rocm-6.1/", "second": "", "third": "./rocm/", "fourth": "./other/"}
    tarballs = []
    for name, top in tops.items():
        files = {f"bin/{name}": name, "share": directory(0o555), f"share/{name}": name}
        files[f"bin/{name}-twin"] = File(twin=f"bin/{name}")
        if top:
            files["."] = directory(0o700)
        tarballs.append(Tarball(files, family=name, top=top, codec="gzip" if top else "xz"))
    project.publish_tarballs(*tarballs)
    project.write_recipe([tarball.filename for tarball in tarballs], key="tarballs", source="")
    project.run("bump", "6.1")
    assert {f"opt/rocm/bin/{name}-twin" for name in tops} <= check_both_builds(project).keys()
    [package] = (project.base / "arch").iterdir()
    members = tools.run("bsdtar", "-tvf", package).stdout.splitlines()
    assert {line[:10] for line in members if line.startswith("d")} == {"drwxr-xr-x"}


def modes_and_owners(directory):
    rows = []
    for package in sorted(directory.glob("*.zst")):
        for line in tools.run("bsdtar", "-tvf", package, "opt").stdout.splitlines():
            mode, _, user, group, size, _, _, _, path, *_ = line.split()
            rows.append((mode, user, group, size, path))
    return rows


def test_one_tree_is_on_disk_and_repackaging_gives_the_same(project):
    project.bump({"share/data": File(b"data", stat.S_IFREG | 0o4777), "include/a.h": "a"})
    built = []
    for options in ((), ("--repackage",)):
        tools.makepkg(project.out, *options)
        assert len(list(project.out.rglob("data"))) == 1
        assert len(list(project.out.rglob("a.h"))) == 1
        built.append(modes_and_owners(project.out))
    assert built[0] == built[1]
    assert ("-rwxr-xr-x", "root", "root", "4", "opt/rocm/share/data") in built[0]


def test_pkgbuild_notices_a_tree_that_differs_from_the_plan(project):
    project.bump({"share/data": "data"})
    tools.makepkg(project.out, "--nobuild")
    share = project.out / "src/runtime/opt/rocm/share"
    (share / "data").rename(share / "other")
    done = tools.makepkg(project.out, "--noextract", check=False)
    assert done.returncode != 0
    assert "differs from the plan" in done.stderr


def test_spec_refuses_a_source_with_another_hash(project):
    part = Rpm("part", {"a": "a"})
    project.bump(part)
    (project.out / part.filename).unlink()
    (project.out / part.filename).write_bytes(replace(part, files={"a": "b"}).content())
    done = prepare(project, "rpm")
    assert done.returncode == 1
    assert f"{part.filename}: FAILED" in done.stdout


def test_builder_can_choose_the_payload(project):
    project.bump({})
    tools.rpmbuild(spec_of(project), project.base / "top", "--define=payload w1.gzdio")
    packages = project.base.glob("top/RPMS/*/*")
    assert tools.rpm_query(packages, "--qf", "%{payloadcompressor}") == ["gzip"]


@pytest.mark.parametrize("formats", ['["arch", "rpm"]', '["arch"]'])
def test_only_a_spec_refuses_names_that_it_cannot_tell_apart(project, formats):
    project.publish(Rpm("part", {"share/a%": "", "share/ab": ""}))
    rule = '[[rule]]\npaths = ["share/ab"]\nrole = "devel"'
    project.write_recipe(["part"], rule, top=f"formats = {formats}")
    if "rpm" in formats:
        assert "cannot tell share/a% from share/ab" in project.refused("bump", "6.1")
    else:
        project.run("bump", "6.1")


@pytest.mark.standin
def test_pkgbuild_for_6_1_stays_short_enough_to_review():
    with on_standin("6.1") as project:
        project.run("bump", "6.1")
        assert (project.out / "PKGBUILD").read_text().count("\n") < 400


def test_password_of_the_mirror_is_in_no_generated_file(project, server):
    project.env["ROCMPACK_MIRROR"] = server.url.replace("://", "://user:hunter2@")
    project.bump({"share/a": ""})
    for path in project.out.iterdir():
        assert b"hunter2" not in path.read_bytes(), path.name
