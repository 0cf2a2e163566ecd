import random

import pytest

from rocmpack.formats.rpm.payload import scan_rpm
from rocmpack.messages import DamagedError
from rpmkit import Rpm, executable

NOISE = random.Random(0).randbytes(2 << 20)


def scanned(work, rpm):
    """Its scan, and the furthest place that the scan reported."""
    path = work / rpm.filename
    path.write_bytes(rpm.content())
    places = [0]
    scan = scan_rpm(path, places.append)
    return scan, max(places)


def test_rpm_with_nothing_to_read_is_not_unpacked(work):
    scan, furthest = scanned(work, Rpm("data", {"a.dat": NOISE, "b.hsaco": executable(NOISE)}))
    assert [entry.size for entry in scan.entries] == [len(NOISE), len(NOISE)]
    assert furthest == 0


def test_scan_stops_after_the_last_file_of_interest(work):
    files = {"bin/a": executable("#!/bin/sh\n"), "x": NOISE, "y": NOISE[::-1]}
    scan, furthest = scanned(work, Rpm("data", files))
    assert scan.entries[0].interpreter == "/bin/sh"
    assert 0 < furthest < len(NOISE)


def test_without_a_payload_digest_every_files_digest_is_checked(work):
    rpm = Rpm(
        "old",
        {"a": "right"},
        tags={5092: None},
        alter_archive=lambda data: data.replace(b"right", b"wrong"),
    )
    with pytest.raises(DamagedError, match="does not match its digest"):
        scanned(work, rpm)
