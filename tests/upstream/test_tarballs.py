import hashlib
import json
import os
import random
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from support.project import LICENCE, TARBALL_NAME, Project, snapshot
from tarkit import Tarball

FILES = LICENCE | {"kept": "same", "edited": "old", "gone": "gone"}
OLD = Tarball(FILES)
NEW = Tarball(LICENCE | {"kept": "same", "edited": "new", "come": "come"})
LARGE = Tarball(FILES | {"data": random.Random(0).randbytes(600_000)})
OTHER_LARGE = Tarball(FILES | {"data": random.Random(1).randbytes(600_000)})
QUICK = {"ROCMPACK_TIMEOUT": "0.3"}


@pytest.fixture(autouse=True)
def _recipe(project, server):
    server.victim = ".tar.gz"
    project.write_recipe([TARBALL_NAME], key="tarballs", source="")


def publish(project, tarball, day=1):
    project.publish_tarballs(tarball)
    moment = 1_700_000_000 + day * 86_400
    os.utime(project.tarball_directory / tarball.filename, (moment, moment))


def is_pinned(project, tarball):
    return project.pins["tarball"][0]["sha256"] == hashlib.sha256(tarball.content()).hexdigest()


def test_first_download_sets_the_pin_and_says_so(project, server):
    publish(project, OLD)
    assert "this first download sets the pin" in project.run("bump", "6.1").stdout
    assert is_pinned(project, OLD)
    assert server.ranges(".tar.gz") == [None]
    assert (project.out / OLD.filename).read_bytes() == OLD.content()


@pytest.mark.parametrize("has_cache", [True, False])
@pytest.mark.parametrize("validator", ["Last-Modified", "ETag"])
def test_unchanged_tarball_is_not_downloaded_again(project, server, validator, has_cache):
    server.validator = validator
    publish(project, OLD)
    project.run("bump", "6.1")
    before = snapshot(project.root)
    if not has_cache:
        shutil.rmtree(project.cache)
    assert "sets the pin" not in project.run("bump", "6.1").stdout
    assert server.ranges(".tar.gz") == [None]
    assert snapshot(project.root) == before


def republished(project):
    return json.loads(project.run("outdated", "--format", "json").stdout)["republished"]


@pytest.mark.parametrize("news", ["Last-Modified", "ETag"])
def test_bump_ends_the_news_of_a_tarball_that_has_the_same_bytes(project, server, news):
    server.validator = news
    publish(project, OLD)
    project.run("bump", "6.1")
    pkgbuild = (project.out / "PKGBUILD").read_text()
    publish(project, OLD, day=2)
    server.etag_salt = b"another"
    assert republished(project) == [OLD.filename]

    project.run("bump", "6.1")
    shutil.rmtree(project.cache)
    assert republished(project) == []
    project.run("bump", "6.1")
    assert len(server.ranges(".tar.gz")) == 2
    assert (project.out / "PKGBUILD").read_text() == pkgbuild
    project.run("lint")


def test_new_date_in_a_directory_is_no_news(project):
    project.env["ROCMPACK_MIRROR"] = str(project.mirror)
    publish(project, OLD)
    project.run("bump", "6.1")
    publish(project, OLD, day=2)
    assert republished(project) == []


def test_server_that_tells_nothing_of_a_tarball_gives_no_all_clear(project, server):
    server.validator = ""
    publish(project, OLD)
    project.run("bump", "6.1")
    assert "does not tell whether it replaced" in project.run("outdated", "--quiet").stderr


@pytest.mark.parametrize("way", ["Last-Modified", "ETag", "no validator", "no HEAD", "directory"])
def test_changed_tarball_is_refused_with_the_changed_files(project, server, way):
    server.validator = {"no validator": "", "ETag": "ETag"}.get(way, "Last-Modified")
    server.knows_head = way != "no HEAD"
    if way == "directory":
        project.env["ROCMPACK_MIRROR"] = str(project.mirror)
    project.write_recipe([OLD.filename.removesuffix(".gz")], key="tarballs", source="")
    old, new = replace(OLD, codec=""), replace(NEW, codec="")
    assert len(old.content()) == len(new.content())
    publish(project, old)
    project.run("bump", "6.1")
    publish(project, new, day=2 if way in ("Last-Modified", "no HEAD") else 1)
    message = project.refused("bump", "6.1")
    assert "its pin\n  added: come\n  removed: gone\n  changed: edited\n" in message
    project.run("bump", "6.1", "--accept-republished")
    assert is_pinned(project, new)
    assert project.pins["pkgrel"] == 2


def test_accepting_a_changed_tarball_needs_no_second_download(project, server):
    publish(project, OLD)
    project.run("bump", "6.1")
    publish(project, NEW, day=2)
    project.refused("bump", "6.1")
    project.run("bump", "6.1", "--accept-republished")
    assert len(server.ranges(".tar.gz")) == 2


def test_lock_is_the_same_from_a_server_and_from_its_directory(project):
    publish(project, OLD)
    project.run("bump", "6.1")
    other = Project(project.base / "other")
    other.write_recipe([TARBALL_NAME], key="tarballs", source="")
    other.run("bump", "6.1", "--mirror", project.mirror)
    assert snapshot(other.root) == snapshot(project.root)


def test_fetch_refuses_a_tarball_that_differs_from_its_pin(project):
    publish(project, OLD)
    project.run("bump", "6.1")
    shutil.rmtree(project.cache)
    publish(project, NEW)
    assert "tells what changed" in project.refused("fetch", "--into", "SOURCES")


def test_dry_run_tells_the_size_and_downloads_nothing(project, server):
    publish(project, LARGE)
    preview = json.loads(project.run("bump", "latest", "--dry-run", "--format", "json").stdout)
    assert preview["archives"] == [{"filename": LARGE.filename, "size": len(LARGE.content())}]
    assert server.ranges(".tar.gz") == []


@pytest.mark.parametrize("page", ["script", "links"])
def test_nightlies_tests_and_candidates_are_no_releases(project, page):
    project.publish_tarballs(
        *(Tarball(FILES, version=version) for version in ("6.1.0", "6.9.0", "6.10.0")),
        Tarball(version="7.0.0a20260823"),
        Tarball(version="7.1.0rc1"),
        Tarball(family="multiarch-tests", version="7.2.0"),
        Tarball(version="7.3.0-rc2"),
    )
    if page == "links":
        (project.tarball_directory / "index.html").unlink()
    project.run("bump", "6.1")
    assert project.run("outdated", status=1).stdout.split() == ["6.9.0", "6.10.0"]
    assert "latest is ROCm 6.10.0" in project.run("bump", "latest").stderr
    assert "this source has 6.1, 6.9, 6.10" in project.refused("bump", "7.3")


@pytest.mark.parametrize(
    ("gfx", "family"),
    [
        ([], "multiarch"),
        (["gfx1100"], "gfx110X-all"),
        (["gfx1100", "gfx1102"], "gfx110X-all"),
        (["gfx942"], "gfx94X-dcgpu"),
        (["gfx1100", "gfx942"], "multiarch"),
    ],
)
def test_family_is_that_of_the_chosen_gpus(project, gfx, family):
    publish(project, Tarball(family=family))
    project.write_recipe([TARBALL_NAME], f"[slim]\ngfx = {gfx}", key="tarballs", source="")
    printed = project.run("bump", "6.1", "--dry-run").stdout
    assert printed == f"therock-dist-linux-{family}-6.1.0.tar.gz\n"


@pytest.mark.parametrize(
    "filename",
    [
        "therock-dist-linux-gfx1151-6.2.0.tar.gz",
        "therock-dist-linux-multiarch-6.2.0.tar.zst",
        "rocm-6.2.0-linux-multiarch.tar.gz",
    ],
)
def test_release_whose_tarball_is_renamed_or_dropped_is_named(project, filename):
    publish(project, OLD)
    project.run("bump", "6.1")
    (project.tarball_directory / "index.html").unlink()
    (project.tarball_directory / filename).write_bytes(b"")
    assert project.run("outdated", status=1).stdout == "6.2.0\n"
    assert f"it has only {filename}" in project.refused("bump", "latest")


def test_missing_file_is_the_same_news_by_403_as_by_404(project, server):
    publish(project, OLD)
    by_404 = project.refused("bump", "6.2")
    server.absent = 403
    assert project.refused("bump", "6.2") == by_404.replace("answered 404", "answered 403")


@pytest.mark.parametrize("tables", ["", '[keep]\npaths = ["kept"]'])
def test_tarball_that_holds_another_release_is_an_error(project, tables):
    files = FILES | {".info/version": "10.3.0\n"}
    project.bump_tarball(Tarball(files, version="10.3.0"), tables=tables)
    project.bump_tarball(Tarball(files, version="10.4.0"), tables=tables, status=1)
    assert ("mixed-releases", "releases") in project.findings()


def test_unchanged_tarball_is_scanned_again_if_its_lock_lacks_facts(project, server):
    publish(project, OLD)
    project.run("bump", "6.1")
    pins = project.lock / "pins.toml"
    pins.write_text(re.sub(r"facts = \d+\n", "", pins.read_text()))
    shutil.rmtree(project.cache)
    project.run("bump", "6.1")
    assert len(server.ranges(".tar.gz")) == 2


def test_missing_family_names_those_that_the_release_has(project):
    project.publish_tarballs(Tarball(family="gfx1151"), Tarball(family="gfx110X-dgpu"))
    message = project.refused("bump", "6.1")
    assert "therock-dist-linux-gfx110X-dgpu-6.1.0.tar.gz" in message


@pytest.mark.parametrize(
    "fault", ["cut", "unmeasured", "stall", "503", "flip", "login", "endless", "redirect"]
)
def test_fault_that_happens_once_is_overcome(project, server, fault):
    publish(project, LARGE)
    server.faults = [fault]
    project.run("bump", "6.1", env=QUICK)
    assert is_pinned(project, LARGE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cut", "cut short"),
        ("stall", "timed out"),
        ("403", "answered 403"),
        ("flip", "damaged"),
        ("login", "web page"),
        ("endless", "larger than"),
    ],
)
def test_fault_that_persists_pins_nothing(project, server, fault, cause):
    publish(project, LARGE)
    server.faults = [fault] * 20
    message = project.refused("bump", "6.1", env=QUICK)
    assert LARGE.filename in message
    assert cause in message


@pytest.mark.parametrize("way", ["encoded", "labelled"])
def test_encoding_does_not_change_the_pin(project, server, way):
    publish(project, LARGE)
    server.faults = [way] * 10
    project.run("bump", "6.1")
    assert is_pinned(project, LARGE)


@pytest.mark.parametrize("validator", ["Last-Modified", "ETag", ""])
def test_link_that_keeps_dropping_is_resumed(project, server, validator):
    server.validator = validator
    publish(project, LARGE)
    server.faults = ["trickle"] * 7
    project.run("bump", "6.1")
    assert is_pinned(project, LARGE)
    assert server.ranges(".tar.gz").count(None) == 1


@pytest.mark.parametrize("validator", ["Last-Modified", "ETag", ""])
def test_tarball_that_changes_while_it_comes_is_fetched_afresh(project, server, validator):
    def cut_and_replace(handler, data):
        handler.reply_cut(data)
        publish(project, OTHER_LARGE, day=2)

    server.validator = validator
    publish(project, LARGE)
    server.faults = [cut_and_replace]
    project.run("bump", "6.1")
    assert is_pinned(project, OTHER_LARGE)
    project.run("bump", "6.1")


@pytest.mark.slow
@pytest.mark.parametrize("then", [LARGE, OTHER_LARGE], ids=["same", "changed"])
def test_killed_download_is_resumed_only_if_the_file_is_the_same(project, server, then):
    def keep_silent(_handler, _data):
        server.stalling.set()
        server.closing.wait(60)

    publish(project, LARGE)
    server.faults = ["cut", keep_silent]
    running = subprocess.Popen(project.command("bump", "6.1"), cwd=project.root, env=project.env)
    assert server.stalling.wait(60)
    running.kill()
    running.wait()
    assert not project.lock.exists()

    publish(project, then, day=1 if then is LARGE else 2)
    project.run("bump", "6.1")
    assert is_pinned(project, then)
    was_resumed = server.ranges(".tar.gz")[-1] is not None
    assert was_resumed == (then is LARGE)


def test_tarball_that_is_cut_short_on_the_server_is_refused(project):
    publish(project, LARGE)
    os.truncate(project.tarball_directory / LARGE.filename, 300_000)
    assert f"{LARGE.filename}: it is cut short" in project.refused("bump", "6.1")
    assert not list(project.cache.rglob("*.partial"))
