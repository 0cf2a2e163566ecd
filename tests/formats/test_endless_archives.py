"""Small files that unpack without end are refused within caps on memory and processor time."""

import tarfile

import pytest

from debkit import Deb
from rpmkit import COMPRESSORS, SUFFIXES
from support.damage import capped
from tarkit import header

MIB = 1 << 20
GIB = 1 << 30


def block(name, kind=tarfile.REGTYPE, **fields):
    return header(name, kind, **fields).tobuf(tarfile.GNU_FORMAT)


def extension(records):
    return block("pax", tarfile.XHDTYPE, size=len(records)) + records + bytes(-len(records) % 512)


def long_names():
    """Few members, each of which implies a hundred directories."""
    return b"".join(block(str(number) + f"/{'long' * 9}" * 100) for number in range(500))


# How a stream starts, what it then repeats for a GiB or more, and what the refusal says.
STREAMS = {
    "padding": (lambda: block("lib/a"), bytes(MIB), "padding after its last member"),
    "one file": (lambda: block("lib/a", size=1024 * GIB), bytes(MIB), "limit of 64 GiB"),
    "ratio": (lambda: block("lib/a", size=60 * GIB), bytes(MIB), "100 times its own size"),
    "long name": (lambda: block("a", b"L", size=GIB), b"a" * MIB, "limit of 1 MiB"),
    "headers": (lambda: b"", extension(b"6 a=b\n" * 170_000), "limit of 256 MiB"),
    "entries": (lambda: b"", block("lib", tarfile.DIRTYPE) * 2048, "500,000 entries"),
    "names": (long_names, bytes(MIB), "names are past the limit"),
}


def endless(case, codec):
    start, repeated, _ = STREAMS[case]
    return COMPRESSORS[codec](start()) + COMPRESSORS[codec](repeated) * 1024


def refusal(project, *arguments):
    return project.refused(*arguments, preexec_fn=capped(megabytes=200, seconds=30))


@pytest.mark.slow
@pytest.mark.parametrize("case", STREAMS)
def test_each_way_of_never_ending_meets_a_limit(project, case):
    path = project.base / "endless.tar.zst"
    path.write_bytes(endless(case, "zstd"))
    assert STREAMS[case][2] in refusal(project, "extract", "--into", "tree", path)


@pytest.mark.parametrize("codec", ["gzip", "xz", "zstd"])
@pytest.mark.parametrize("member", ["control", "data"])
def test_member_of_a_deb_cannot_go_on_for_ever(project, member, codec):
    replaced = {f"{member}.tar{SUFFIXES[codec]}": endless("padding", codec)}
    deb = Deb("part", codec=codec, alter_members=lambda members: members | replaced)
    (project.base / deb.filename).write_bytes(deb.content())
    assert "past the limit" in refusal(project, "lint", project.base / deb.filename)
