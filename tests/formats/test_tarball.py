import hashlib
import io
import tarfile

import pytest

from debkit import Deb
from rocmpack.formats.archive import read_entries, scan_archive
from rocmpack.formats.codec import zstd
from rocmpack.formats.tarball import name_and_version, scan_tarball
from rocmpack.messages import RocmpackError
from rpmkit import BUILT, File, Rpm, executable, library, link
from tarkit import Tarball, header

FILES = {
    ".info/version": "6.1.0\n",
    "bin/tool": executable("#!/bin/sh\n"),
    "bin/again": File(twin="bin/tool"),
    "llvm": link("lib/llvm"),
}


def scanned(tarball):
    return scan_tarball(io.BytesIO(tarball.content()), tarball.filename)


def files_of(scan):
    return {entry.path: entry for entry in scan.entries if entry.kind != "dir"}


def test_scan_has_the_facts_of_each_file_under_the_usual_prefix():
    scan = scanned(Tarball(FILES))
    files = files_of(scan)
    assert scan.built == BUILT
    assert files["/opt/rocm/.info/version"].text == "6.1.0\n"
    assert files["/opt/rocm/llvm"].target == "lib/llvm"
    assert files["/opt/rocm/bin/again"].twin == "/opt/rocm/bin/tool"
    assert files["/opt/rocm/bin/again"].interpreter == "/bin/sh"
    assert files["/opt/rocm/bin/again"].digest == hashlib.sha256(b"#!/bin/sh\n").hexdigest()


@pytest.mark.parametrize(
    ("top", "enclosing"),
    [("", ""), ("/", ""), ("rocm-6.1/", "rocm-6.1"), ("./a b/", "a b"), (".//./x/", "x")],
)
def test_way_of_naming_members_changes_no_path(top, enclosing):
    scan = scanned(Tarball(FILES, top=top))
    assert scan.entries == scanned(Tarball(FILES)).entries
    assert scan.enclosing == enclosing


@pytest.mark.parametrize("path", ["lib/a", "share/a", ".kpack/a"])
def test_part_of_a_prefix_is_no_enclosing_directory(path):
    assert list(files_of(scanned(Tarball({path: "a"})))) == [f"/opt/rocm/{path}"]


@pytest.mark.parametrize(
    "paths",
    [[], ["alone"], ["opt/rocm/lib/a"], ["opt/rocm/lib/a", "lib/b"], ["rocm/lib/a", "README"]],
)
def test_other_layout_is_not_taken_for_a_prefix(paths):
    with pytest.raises(RocmpackError, match="does not hold a ROCm prefix"):
        scanned(Tarball(dict.fromkeys(paths, "text")))


@pytest.mark.parametrize(
    ("filename", "parts"),
    [
        ("therock-dist-linux-gfx90a-10.1.0.tar.gz", ("therock-dist-linux-gfx90a", "10.1.0")),
        ("dist-gfx110X-all-10.1.0a20260823.tgz", ("dist-gfx110X-all", "10.1.0a20260823")),
        ("amdrocm10-migraphx-2.19.0.tar.zst", ("amdrocm10-migraphx", "2.19.0")),
        ("rocm.tar", ("rocm", "")),
    ],
)
def test_name_and_version_come_from_the_file_name(filename, parts):
    assert name_and_version(filename) == parts


def test_every_format_gives_the_same_facts(work, gcc):
    files = {
        "bin/tool": executable("#!/usr/bin/env python3\n"),
        "bin/twin": File(twin="bin/tool"),
        "lib/libpart.so.1": library("libpart.so.1", needs=["libother.so.2"]),
        "lib/libpart.so": link("libpart.so.1"),
    }
    archives = [Rpm("a", files, prefix="/opt/rocm"), Deb("a", files, prefix="/opt/rocm")]
    found = []
    for archive in [*archives, Tarball(files)]:
        (work / "nameless").write_bytes(archive.content())
        found.append(files_of(scan_archive(work / "nameless", archive.filename)))
    from_rpm, from_deb, from_tarball = found
    assert from_rpm["/opt/rocm/lib/libpart.so.1"].elf.soname == "libpart.so.1"
    assert from_deb == from_rpm
    assert from_tarball == from_rpm


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.slow
def test_file_of_over_8_gib_is_followed_by_the_next(work, form):
    piece = 64 << 20
    size = (8 << 30) + piece
    start = zstd.compress(header("big", size=size).tobuf(form))
    end = zstd.compress(header("next").tobuf(form) + bytes(1024))
    (work / "big").write_bytes(start + zstd.compress(bytes(piece)) * (size // piece) + end)
    sizes = {entry.path: entry.size for entry in read_entries(work / "big")}
    assert sizes == {"/big": size, "/next": 0}
