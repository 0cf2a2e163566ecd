import base64
import random
import socket

import pytest

from debkit import Deb
from rocmpack.tree.paths import basename
from rpmkit import Rpm
from support.project import snapshot

PART = Rpm("part", {"data": random.Random(0).randbytes(600_000)})
FAULTS = {
    "cut": "cut short",
    "unmeasured": "cut short",
    "stall": "timed out",
    "429": "answered 429",
    "503": "answered 503",
    "flip": "does not match",
    "login": "login",
    "endless": "larger than",
}
QUICK = {"ROCMPACK_TIMEOUT": "0.5"}


@pytest.fixture(autouse=True)
def _published(project):
    project.publish(PART)
    project.write_recipe(["part"])


def files_with(root, text):
    return [
        path for path, data in snapshot(root).items() if isinstance(data, bytes) and text in data
    ]


def is_whole(project):
    return (project.out / PART.filename).read_bytes() == PART.content()


@pytest.mark.parametrize("victim", [".rpm", "repomd.xml", "primary.xml.gz"])
@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault != "endless"])
def test_fault_that_happens_once_is_overcome(project, server, fault, victim):
    server.victim, server.faults = victim, [fault]
    project.run("bump", "6.1", env=QUICK)
    assert not server.faults
    assert is_whole(project)


def test_index_that_arrives_wrong_but_readable_is_read_again(project, server):
    server.victim, server.faults = "repomd.xml", ["misnamed"]
    project.run("bump", "6.1")
    server.faults = ["misnamed"] * 10
    assert "mid-update" in project.refused("bump", "6.1", "--cache", project.base / "cold")


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_fault_that_persists_names_the_rpm_and_the_cause(project, server, fault):
    server.faults = [fault] * 10
    message = project.refused("bump", "6.1", env=QUICK)
    assert PART.filename in message
    assert FAULTS[fault] in message
    assert len(server.faults) == 6


@pytest.mark.parametrize("second", ["none", "whole"])
def test_download_resumes_whether_or_not_the_server_knows_ranges(project, server, second):
    server.faults = ["cut", second]
    project.run("bump", "6.1")
    first, resumed = server.ranges(".rpm")
    assert first is None
    assert int(resumed[6:-1]) > 200_000
    assert is_whole(project)


@pytest.mark.parametrize("victim", [".rpm", "primary.xml.gz"])
@pytest.mark.parametrize("way", ["encoded", "labelled", "redirect"])
def test_encodings_and_redirects_do_not_change_the_bytes(project, server, way, victim):
    server.victim, server.faults = victim, [way] * (1 if way == "redirect" else 10)
    project.run("bump", "6.1")
    assert is_whole(project)


def test_download_goes_through_a_proxy(project, server):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "refused" in project.refused("bump", "6.1", "--mirror", mirror)
        project.run("bump", "6.1", "--mirror", mirror, env={"http_proxy": server.url})
    assert is_whole(project)


@pytest.mark.parametrize("damage", ["missing", "replaced"])
def test_disagreement_with_the_metadata_suggests_an_update_in_progress(project, damage):
    path = project.repository() / PART.filename
    path.unlink()
    if damage == "replaced":
        path.write_bytes(Rpm("part", {"data": "other"}).content())
    assert "mid-update" in project.refused("bump", "6.1")


def test_generated_files_keep_amds_url(project, server):
    project.run("bump", "6.1")
    assert files_with(project.root, b"127.0.0.1") == []
    assert "https://repo.radeon.com/rocm/rhel9/6.1/main" in (project.out / "PKGBUILD").read_text()


def test_warm_bump_downloads_only_the_index(project, server):
    project.run("bump", "6.1")
    server.requests.clear()
    project.run("bump", "6.1")
    assert [basename(path) for path, _ in server.requests] == ["repomd.xml"]


@pytest.mark.parametrize("victim", [".deb", "/Release", "Packages.gz"])
@pytest.mark.parametrize("fault", ["cut", "503", "login", "encoded", "labelled", "redirect"])
def test_fault_in_an_apt_repository_is_overcome(project, server, fault, victim):
    deb = Deb("part", PART.files, codec="gzip")
    server.victim = victim
    server.faults = [fault]
    project.bump_debs(deb)
    assert not server.faults
    assert (project.out / deb.filename).read_bytes() == deb.content()


def test_tries_that_make_progress_do_not_count(project, server):
    server.faults = ["trickle"] * 7
    project.run("bump", "6.1")
    assert is_whole(project)
    assert server.ranges(".rpm").count(None) == 1


def wrong_range(handler, data):
    handler.send(data[10:], 206, Content_Range=f"bytes 10-{len(data) - 1}/{len(data)}")


@pytest.mark.parametrize("answer", ["400", "403", "416", "500", "501", wrong_range])
def test_download_starts_afresh_if_the_server_fails_on_a_range(project, server, answer):
    def without_ranges(handler, data):
        handler.misbehave(answer if handler.headers.get("Range") else "none", data)

    server.faults = ["cut", *[without_ranges] * 10]
    project.run("bump", "6.1")
    assert is_whole(project)


def test_partial_file_of_other_bytes_is_not_built_upon(project, server):
    server.faults = [lambda handler, data: handler.reply_cut(bytes(len(data)))]
    project.run("bump", "6.1")
    assert is_whole(project)


def test_password_of_the_mirror_is_sent_and_never_shown(project, server):
    mirror = server.url.replace("//", "//user:s3cret%2F@x@")
    printed = project.run("bump", "6.1", "--verbose", "--mirror", mirror).stderr
    assert server.logins == {"Basic " + base64.b64encode(b"user:s3cret/@x").decode()}
    server.victim = "repomd.xml"
    server.faults = ["503"] * 10
    printed += project.refused("bump", "6.1", "--verbose", "--mirror", mirror)
    printed += project.refused("bump", "6.9", "--mirror", mirror)
    assert server.url in printed
    assert "s3cret" not in printed
    assert files_with(project.base, b"s3cret") == []


@pytest.mark.parametrize(
    "mirror",
    [
        "http://[127.0.0.1",
        "http://127.0.0.1:port",
        "http://",
        "http://127.0.0.1/?token=s3cret",
        "http://user:s3cret/x@127.0.0.1",
        "http://127.0.0.1:/s3cret@127.0.0.1",
        "ftp://user:s3cret@127.0.0.1",
        "user:s3cret@127.0.0.1",
    ],
)
def test_malformed_mirror_is_refused_without_its_password(project, mirror):
    message = project.refused("bump", "6.1", "--mirror", mirror)
    assert "is neither a directory nor a URL" in message
    assert "s3cret" not in message


@pytest.mark.parametrize("location", ["/caf\xe9", "http://[127.0.0.1"])
def test_malformed_redirect_is_named(project, server, location):
    server.faults = [lambda handler, _: handler.send(b"", 302, Location=location)] * 10
    assert "redirect" in project.refused("bump", "6.1")


@pytest.mark.parametrize("encoding", ["Shift_JIS", "no-such-encoding"])
def test_page_in_a_foreign_encoding_is_no_metadata(project, server, encoding):
    page = f'<?xml version="1.0" encoding="{encoding}"?><html>ログイン</html>'.encode("shift_jis")
    server.pages["/rocm/rhel9/6.1/main/repodata/repomd.xml"] = page
    assert "not repository metadata" in project.refused("bump", "6.1")


def test_progress_without_a_terminal_is_a_count(project):
    rpms = [Rpm(f"part{number}", {f"file{number}": "x"}) for number in range(9)]
    assert project.bump(*rpms).stderr.count("fetched 9 of 9 files") == 1
    assert "fetched" not in project.run("bump", "6.1").stderr
