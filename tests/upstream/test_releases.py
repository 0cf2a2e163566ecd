import json
import random
import re
import shutil
import sys

import pytest

import rpmkit
from rocmpack.system.release import last_in
from rocmpack.tree.paths import basename
from rpmkit import Rpm
from support.project import FORMATS, of_release, snapshot
from support.tools import run

SHARED_SOURCE = """
[[source]]
url = "https://repo.amd.com/all"
rpms = ["amdrocm-core{series}"]
unsigned = true
"""
LISTING = "/rocm/rhel9/"


def page_of(*names):
    links = "".join(f'<a href="{name}/">{name}/</a>\n' for name in names)
    return f"<html><body><pre>{links}</pre></body></html>".encode()


def offer(project, *releases):
    for release in releases:
        project.publish(of_release(release, "part"), release=release)
    project.write_recipe(["part"])


def offer_shared(project, *versions):
    rpms = []
    for version in versions:
        series = ".".join(version.split(".")[:2])
        place = {"version": version, "prefix": f"/opt/rocm/core-{series}"}
        rpms.append(Rpm(f"amdrocm-core{series}", {"share/a": version}, **place))
        rpms.append(Rpm("amdrocm-core", version=version))
    rpmkit.publish(project.mirror / "all", rpms)
    project.write_recipe(["part"], SHARED_SOURCE, source='unsigned = true\nreleases = "<7.10"')
    text = project.recipe_file.read_text()
    project.recipe_file.write_text(text.replace("\n[source]", "\n[[source]]"))


def test_spellings_of_a_release_are_one_release(project):
    offer(project, "6.1", "6.1.2")
    assert "6.1 is ROCm 6.1.0" in project.run("bump", "6.1").stderr
    assert "pkgver=6.1.0\n" in (project.out / "PKGBUILD").read_text()
    before = snapshot(project.root)
    for typed in ("6.1.0", "v6.1", "rocm-6.1.0", "ROCm-6.1"):
        assert "nothing; all is up to date" in project.run("bump", typed).stdout
    assert snapshot(project.root) == before


@pytest.mark.parametrize(
    ("typed", "words"), [("6.7", "this source has 6.1, 6.2"), ("six", "not a ROCm release")]
)
def test_unknown_release_is_refused(project, server, typed, words):
    offer(project, "6.1", "6.2")
    assert words in project.refused("bump", typed)


@pytest.mark.parametrize("is_served", [False, True])
def test_outdated_lists_newer_releases_of_every_source(project, request, is_served):
    if is_served:
        request.getfixturevalue("server")
    offer(project, "6.8", "6.9", "6.10")
    for junk in ("7.0_rc1", "7.0-beta", "latest"):
        project.repository(junk).mkdir(parents=True)
    offer_shared(project, "7.14.0", "7.14.1", "7.15.0~20260620")
    project.run("bump", "6.9")
    assert project.run("outdated", status=1).stdout.split() == ["6.10.0", "7.14.0", "7.14.1"]
    project.run("bump", "latest")
    assert project.run("outdated").stdout == ""


def test_shared_repository_gives_only_the_release_asked_for(project):
    offer_shared(project, "7.13.0", "7.14.0", "7.14.1")
    project.run("bump", "7.14")
    assert project.staged()["share/a"] == b"7.14.0"
    assert list(snapshot(project.lock / "files")) == ["amdrocm-core.tsv"]
    assert "this source has 7.13, 7.14, 7.14.1" in project.refused("bump", "7.15")


def test_latest_follows_amds_alias_and_pins_the_numbered_directory(project, server):
    offer(project, "6.1", "6.2", "6.3")
    project.publish(of_release("6.2", "rocm-core"), release="latest")
    project.run("bump", "latest")
    assert project.pins["url"] == "https://repo.radeon.com/rocm/rhel9/6.2/main"


def test_built_in_recipe_finds_the_latest_on_amds_new_host(project, server):
    places = {"7.14": "packages-multi-arch", "10.1": "core/packages"}
    for series, place in places.items():
        sdk = Rpm(f"amdrocm-core-sdk{series}", version=f"{series}.0")
        rpmkit.publish(project.mirror / f"rocm/{place}/rhel9/x86_64", [sdk])
    assert "latest is ROCm 10.1.0" in project.run("bump", "latest", "--dry-run").stderr
    assert all(path.startswith("/rocm/core/") for path, _ in server.requests)


def test_source_that_cannot_hold_a_newer_release_is_not_asked(project, server):
    old = (
        '[[source]]\nreleases = "==5.0.*"\nurl = "https://x.invalid/old/{release}"\nrpms = ["a"]\n'
    )
    offer(project, "6.1")
    text = project.recipe_file.read_text()
    project.recipe_file.write_text(text.replace("[source]", old + "[[source]]"))
    server.pages = {"/old/": "403", "/old/latest/repodata/repomd.xml": "403"}
    project.run("bump", "latest")
    project.run("outdated")


@pytest.mark.parametrize(
    ("releases", "last"),
    [
        ("", "99.99.99"),
        (">=7.14,<10", "9.99.99"),
        ("<7.14", "7.13.99"),
        ("<5.2.3", "5.2.2"),
        ("<=6.1", "6.1.0"),
        ("==5.0.*", "5.0.99"),
        ("==6.*", "6.99.99"),
        ("~=6.1", "6.99.99"),
        ("~=6.1.0", "6.1.99"),
        ("<=6.2,!=6.2", "6.1.99"),
    ],
)
def test_last_release_of_a_range(releases, last):
    assert str(last_in(releases)) == last


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (page_of("terms", "help"), "does not list any release"),
        (page_of("5.7", "6.0"), "does not list the pinned 6.1.0"),
        (page_of("6.1", "6.2")[:50], "cut short"),
        (b'<a href="6.1/">6.1/</a><a hre', "cut short"),
        (b"", "not a directory listing"),
        ("login", "not a directory listing"),
        (lambda handler, _: handler.send(page_of("6.1"), length=9999), "cut short"),
    ],
    ids=range(7),
)
def test_listing_that_proves_nothing_is_no_all_clear(project, server, page, cause):
    offer(project, "6.1", "6.2")
    project.run("bump", "6.1")
    server.pages[LISTING] = page
    assert cause in project.refused("outdated")


def test_portal_in_place_of_another_source_is_no_all_clear(project, server):
    offer(project, "6.1")
    offer_shared(project, "7.14.0")
    project.run("bump", "6.1")
    server.pages["/all/repodata/repomd.xml"] = page_of("terms")
    assert "not repository metadata" in project.refused("outdated")
    assert "not repository metadata" in project.refused("bump", "latest")


@pytest.mark.parametrize("status", [403, 404])
def test_absent_source_of_later_releases_is_no_all_clear(project, server, status):
    server.absent = status
    offer(project, "6.1")
    offer_shared(project)
    shutil.rmtree(project.mirror / "all")
    project.run("bump", "latest")
    assert "cannot tell whether a release is newer" in project.refused("outdated")
    project.publish(of_release("6.2", "part"), release="6.2")
    assert "passed over a source" in project.run("outdated", status=1).stderr


def test_optional_files_may_be_absent_by_403(project, server):
    server.absent = 403
    project.bump_debs({"a": "a"})  # there is no InRelease, no Release.gpg and no latest
    project.run("bump", "latest")
    assert "this source has 6.1" in project.refused("bump", "6.2")


def test_release_whose_archives_are_renamed_is_named(project):
    offer_shared(project, "7.14.0")
    project.run("bump", "7.14")
    rpmkit.publish(project.mirror / "all", [Rpm("rocm-sdk10.0", version="10.0.0")])
    assert project.run("outdated", status=1).stdout == "10.0.0\n"


def test_end_of_the_classic_tree_is_not_the_end_of_rocm(project):
    offer(project, "7.2")
    project.run("bump", "7.2")
    assert "ends at 7.2" in project.refused("outdated")
    sdk = Rpm("amdrocm-core-sdk10.1", version="10.1.0")
    rpmkit.publish(project.mirror / "rocm/core/packages/rhel9/x86_64", [sdk])
    done = project.run("outdated", status=1)
    assert done.stdout == "10.1.0\n"
    assert "ends at 7.2" in done.stderr


def test_releases_hold_a_recipe_to_a_series(project, server):
    offer(project, "6.1", "6.1.2", "6.2")
    project.publish(of_release("6.2", "rocm-core"), release="latest")
    project.write_recipe(["part"], source='unsigned = true\nreleases = "==6.1.*"')
    project.run("bump", "6.1")
    assert project.run("outdated", status=1).stdout == "6.1.2\n"
    assert "latest is ROCm 6.1.2" in project.run("bump", "latest").stderr
    assert "nothing is newer within ==6.1.*" in project.run("outdated").stderr
    assert "its sources cover ==6.1.*" in project.refused("bump", "6.2")


@pytest.mark.parametrize("archive_format", FORMATS)
def test_replaced_file_is_seen_although_the_source_has_changed(project, archive_format):
    project.bump_as(archive_format, {"a": "old"})
    project.bump_as(archive_format, {"a": random.Random(0).randbytes(999)}, status=2)
    project.recipe_file.write_text(project.recipe_file.read_text() + 'skip = ["zz"]\n')
    assert "AMD has republished" in project.run("outdated").stderr


def test_newer_release_counts_even_if_the_pinned_one_was_withdrawn(project, server):
    offer(project, "6.1")
    project.run("bump", "6.1")
    server.pages[LISTING] = page_of("6.2")
    assert project.run("outdated", status=1).stdout == "6.2.0\n"


def test_outdated_does_not_say_current_when_it_cannot_ask(project, server):
    offer(project, "6.1")
    project.run("bump", "6.1")
    (project.mirror / "rocm").rename(project.mirror / "gone")
    assert "404" in project.refused("outdated")


@pytest.mark.slow
@pytest.mark.parametrize(("release", "newest"), [("6.9", "6.10.0"), ("7.13", "7.14.0")])
def test_real_nvchecker_finds_the_newest_release(project, server, release, newest):
    offer(project, "6.9", "6.9.2", "6.10")
    project.repository("7.0_rc1").mkdir(parents=True)
    offer_shared(project, "7.13.0", "7.14.0")
    project.run("bump", release)
    config = project.base / "nvchecker.toml"
    text = (project.out / ".nvchecker.toml").read_text()
    config.write_text(re.sub(r"https://[\w.]+", server.url, text))
    printed = run(sys.executable, "-m", "nvchecker", "-c", config, "--logger", "json").stdout
    events = map(json.loads, printed.splitlines())
    [update] = [event for event in events if event["event"] == "updated"]
    assert (update["name"], update["version"]) == ("trial-bin", newest)


@pytest.mark.parametrize("archive_format", FORMATS)
def test_outdated_names_a_file_that_was_replaced(project, archive_format):
    def answer():
        return json.loads(project.run("outdated", "--format", "json", status=None).stdout)

    project.bump_as(archive_format, {"a": "old"})
    assert answer()["republished"] == []
    project.bump_as(archive_format, {"a": random.Random(0).randbytes(999)}, status=2)
    [pin] = project.pins[archive_format]
    assert answer()["republished"] == [basename(pin["location"])]
