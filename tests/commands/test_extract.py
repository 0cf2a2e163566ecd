import os
import stat
import struct
import tarfile

import pytest

from debkit import Deb
from rpmkit import COMPRESSORS, INT32, INT64, STRINGS, File, Rpm, directory, executable, link
from support.damage import capped
from support.needing import SHARED, need, shared
from support.project import snapshot
from support.tools import digest, rpm_listing, rpmbuild, run
from tarkit import Tarball

PREFIX = "opt/rocm-6.1.0"
FILES = {
    "bin/tool": executable("#!/bin/sh\n"),
    "bin/twin": File(twin="bin/tool"),
    "bin/alias": link("tool"),
    "empty": "",
    "hollow": directory(),
    "odd \n\udcff $(name)": "odd",
}
TREE = {
    "bin": None,
    "bin/tool": b"#!/bin/sh\n",
    "bin/twin": b"#!/bin/sh\n",
    "bin/alias": "-> tool",
    "empty": b"",
    "hollow": None,
    "odd \n\udcff $(name)": b"odd",
}
FORMATS = {
    "rpm": lambda files, **more: Rpm("part", files, **more),
    "deb": lambda files, **more: Deb("part", files, **more),
    "tarball": lambda files, **more: Tarball(files, top=f"./{PREFIX}/", **more),
}
TEST_RPMS = sorted(path.name for path in (SHARED / "data/rpms").glob("*.rpm")) or ["none"]


def written(project, archive, alter=bytes):
    path = project.base / archive.filename
    path.write_bytes(alter(archive.content()))
    return path


def extracted(project, *files):
    project.run("extract", "--into", "tree", *files)
    return project.root / "tree"


def refusal(project, *files, **options):
    return project.refused("extract", "--into", "tree", *files, **options)


def with_modes_and_links(root):
    """A snapshot that also has each file's mode and its number of hard links."""
    return snapshot(root, lambda path: (digest(path), path.stat().st_mode, path.stat().st_nlink))


@pytest.mark.parametrize("codec", COMPRESSORS)
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_and_codec_gives_the_same_tree(project, kind, codec):
    prefix = extracted(project, written(project, FORMATS[kind](FILES, codec=codec))) / PREFIX
    assert snapshot(prefix) == TREE
    assert (prefix / "bin/twin").samefile(prefix / "bin/tool")
    assert stat.S_IMODE((prefix / "bin/tool").stat().st_mode) == 0o755


@pytest.mark.parametrize("is_large", [False, True])
def test_both_forms_of_cpio_leave_out_a_ghost(project, is_large):
    rpm = Rpm("part", FILES | {"ghost": File(is_ghost=True)}, is_large=is_large)
    assert snapshot(extracted(project, written(project, rpm)) / PREFIX) == TREE


@pytest.mark.parametrize("name", TEST_RPMS)
def test_extract_agrees_with_rpm(project, name):
    rpm = shared(f"data/rpms/{name}")
    expected = rpm_listing(rpm)
    found = snapshot(extracted(project, rpm), digest)
    assert {path: found[path] for path in expected} == expected
    assert all(found[path] is None for path in found.keys() - expected.keys())


@pytest.fixture
def source(project):
    """A directory with all that a tar archive has a special form for."""
    top = project.base / "source"
    deep = top / ("long" * 15) / ("er" * 30)
    deep.mkdir(parents=True)
    (deep / "naïve 名").write_text("far")
    (deep / "naïve 名").chmod(0o751)
    (top / "empty").mkdir()
    (top / "first").write_text("shared")
    os.link(top / "first", deep / "second")
    os.link(top / "first", top / "third")
    (top / "link").symlink_to("empty")
    with (top / "holes").open("wb") as file:
        for number in range(1, 40):
            file.seek(number << 16)
            file.write(b"island")
        file.truncate(3 << 20)
    return top


@pytest.mark.parametrize(
    "command",
    [
        "tar --format=gnu --gzip",
        "tar --format=gnu --sparse --blocking-factor=1",
        "tar --format=oldgnu --blocking-factor=2048",
        "tar --format=posix --sparse --zstd --pax-option=globexthdr.name=g,comment=any",
        "bsdtar --xz --options=compression-level=0",
        "bsdtar --format=gnutar",
    ],
)
def test_extract_agrees_with_tar(project, source, command):
    (source / "far link").symlink_to("far/" * 40)
    archive = project.base / "archive"
    run(*command.split(), "-cf", archive, "-C", source, ".")
    (project.base / "expected").mkdir()
    run("tar", "-xpf", archive, "-C", project.base / "expected")
    expected = with_modes_and_links(project.base / "expected")
    assert with_modes_and_links(extracted(project, archive)) == expected


def test_long_name_in_the_ustar_form_is_put_together(project):
    name = "long/" * 30 + "name"
    tarball = Tarball({name: "far"}, form=tarfile.USTAR_FORMAT)
    assert (extracted(project, written(project, tarball)) / name).read_text() == "far"


def test_file_that_tar_was_given_twice_is_unpacked_once(project, source):
    run("tar", "-cf", project.base / "archive", "-C", source, "first", "first")
    assert snapshot(extracted(project, project.base / "archive")) == {"first": b"shared"}


@pytest.mark.parametrize("codec", ["gzip", "xz", "zstd", "none"])
def test_extract_agrees_with_dpkg_deb_and_needs_no_program(project, source, codec):
    need("dpkg-deb")
    (source / "DEBIAN").mkdir()
    (source / "DEBIAN/control").write_text(Deb("part").control())
    deb = project.base / "part.deb"
    run("dpkg-deb", f"-Z{codec}", "--build", source, deb)
    run("dpkg-deb", "-x", deb, project.base / "expected")
    project.run("extract", "--into", "tree", deb, env={"PATH": "/nowhere"})
    expected = with_modes_and_links(project.base / "expected")
    assert with_modes_and_links(project.root / "tree") == expected


def test_later_archive_wins_a_path_whatever_the_formats(project):
    first = Deb("first", {"a": "old", "b": File(twin="a")})
    second = Rpm("second", {"a": "new"})
    done = project.run("extract", "--into", ".", written(project, first), written(project, second))
    assert snapshot(project.root / PREFIX) == {"a": b"new", "b": b"old"}
    assert "from 2 archives" in done.stdout


def test_file_with_other_content_is_never_replaced(project):
    deb = written(project, Deb("part", {"a": "a", "b": "b"}))
    extracted(project, deb)
    assert project.run("extract", "--into", "tree", deb).stderr == ""
    (project.root / "tree" / PREFIX / "b").write_text("mine")
    assert f"already in tree/{PREFIX}/b" in project.refused("extract", "--into", "tree", deb)


@pytest.mark.slow
def test_file_of_over_4_gib_streams_in_bounded_memory(project):
    size = (4 << 30) + 5
    spec = project.base / "big.spec"
    spec.write_text(
        "Name: big\nVersion: 1\nRelease: 1\nSummary: s\nLicense: MIT\nAutoReqProv: no\n"
        "%description\n"
        f"%install\nmkdir -p %{{buildroot}}/opt\ntruncate -s {size} %{{buildroot}}/opt/big\n"
        "%files\n/opt/big\n"
    )
    options = ["--define=_binary_payload w1.zstdio", "--define=__spec_install_post %{nil}"]
    rpmbuild(spec, project.base / "top", *options)
    rpms = project.base.glob("top/RPMS/*/*.rpm")
    project.run("extract", "--into", "tree", *rpms, preexec_fn=capped(200))
    assert (project.root / "tree/opt/big").stat().st_size == size


def right_to_wrong(archive):
    return archive.replace(b"right", b"wrong")


UNSAFE_FILES = {
    "parent directory": ({"../../../escaped": "x"}, "not absolute and plain"),
    "device": ({"null": File(mode=stat.S_IFCHR | 0o666)}, "is a device, pipe or socket"),
    "pipe": ({"pipe": File(mode=stat.S_IFIFO | 0o666)}, "is a device, pipe or socket"),
    "beneath a link": ({"out": link("elsewhere"), "out/deep/x": "x"}, "through a link"),
    "before its link": ({"out/deep/x": "x", "out": link("elsewhere")}, "through a link"),
    "beneath a file": ({"out": "x", "out/x": "x"}, "through a link"),
    "link to nothing": ({"out": link("")}, "no usable target"),
    "long path": ({"x" * 5000: ""}, "past the limit of 4096 characters"),
    "long name": ({"é" * 128: ""}, "past the limit of 255 bytes"),
    "deep path": ({"x/" * 200 + "x": ""}, "or 128 levels"),
}
BAD_ARCHIVES = {
    "altered file": (Rpm("a", {"a": "right"}, alter_archive=right_to_wrong), "its digest"),
    "altered link": (Rpm("a", {"a": link("right")}, alter_archive=right_to_wrong), "target"),
    "unlisted file": (Rpm("a", {"right": ""}, alter_archive=right_to_wrong), "does not list"),
    "missing file": (
        Rpm("a", {"a": "x"}, alter_archive=lambda cpio: cpio[cpio.rindex(b"070701") :]),
        "lacks",
    ),
    "larger than stated": (
        Rpm("a", {"a": "x" * 99}, tags={1028: (INT32, [4])}),
        "size that the header gives",
    ),
    "endless payload": (
        Rpm("a", {"a": "x"}, alter_archive=lambda cpio: cpio + bytes(8 << 20)),
        "more than the header",
    ),
    "huge payload": (
        Rpm("a", {"a": ""}, is_large=True, tags={5008: (INT64, [1 << 40])}),
        "limit of 64 GiB",
    ),
    "too many entries": (
        Rpm("a", {"a": ""}, tags={1117: (STRINGS, ["a"] * 500_001)}),
        "limit of 500,000 entries",
    ),
    "altered tar header": (Tarball({"right": ""}, alter_archive=right_to_wrong), "is damaged"),
    "cut at a member's end": (
        Tarball({"a": "a", "b": "b"}, alter_archive=lambda tar: tar[:1536]),
        "cut short",
    ),
    "two tars in a row": (Tarball({"a": "a"}, alter_archive=lambda tar: tar * 2), "data after"),
    "no tar inside": (Tarball(alter_archive=lambda _: b"<html>" * 99), "not a tar archive"),
    "path twice": (Tarball({"a": "first", "./a": "second"}), "holds /a twice"),
    "hard link outwards": (Tarball({"a": File(twin="../secret")}), "no earlier file"),
    "hard link through a link": (
        Deb("a", {"out": link("elsewhere"), "a": File(twin="out/secret")}),
        "no earlier file",
    ),
}


@pytest.mark.parametrize("case", UNSAFE_FILES)
@pytest.mark.parametrize("kind", FORMATS)
def test_unsafe_entry_is_refused(project, kind, case):
    files, cause = UNSAFE_FILES[case]
    assert cause in refusal(project, written(project, FORMATS[kind](files)))


@pytest.mark.parametrize("case", BAD_ARCHIVES)
def test_damaged_archive_is_refused_by_name(project, case):
    archive, cause = BAD_ARCHIVES[case]
    said = refusal(project, written(project, archive))
    assert archive.filename in said
    assert cause in said


@pytest.mark.parametrize("codec", ["gzip", "xz", "zstd", "bzip2"])
@pytest.mark.parametrize("keep", [50, 200, -1, -30])
@pytest.mark.parametrize("kind", FORMATS)
def test_truncated_archive_is_refused(project, kind, codec, keep):
    path = written(project, FORMATS[kind](FILES, codec=codec), lambda data: data[:keep])
    assert "cut short" in refusal(project, path)


def test_wrong_gzip_checksum_is_refused(project):
    path = written(project, Tarball(FILES), lambda data: data[:-8] + bytes(4) + data[-4:])
    assert "compressed data is damaged" in refusal(project, path)


def test_huge_header_is_refused_before_it_is_read(project):
    huge = struct.pack(">I", 1 << 31)
    path = written(project, Rpm("part"), lambda data: data[:108] + huge + data[112:])
    assert "64 MiB" in refusal(project, path, preexec_fn=capped(100))


@pytest.mark.parametrize("make", [Rpm, Deb])
def test_link_in_one_archive_cannot_redirect_another(project, make):
    outside = project.base / "outside"
    outside.mkdir()
    linking = written(project, make("linking", {"out": link(str(outside))}))
    beneath = written(project, make("beneath", {"out/x": "x"}))
    assert linking.name in refusal(project, linking, beneath)
    extracted(project, linking)
    assert "in the way" in refusal(project, beneath)
    assert not any(outside.iterdir())
