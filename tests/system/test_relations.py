import random
import subprocess

import pytest

from rocmpack.system.relations import Relation, Version, related_name
from support.needing import need

PARTS = ("0", "1", "2", "09", "10", "a", "rc", "B")


def _pairs(separators):
    """Versions that begin alike, since the order is only in doubt there."""
    chance = random.Random(1)

    def run():
        return chance.choice(separators) + chance.choice(PARTS)

    def ending():
        runs = "".join(run() for _ in range(chance.randrange(3)))
        return runs + chance.choice(("", "", "-1", "-2", "-1.1"))

    for _ in range(150):
        start = chance.choice(("6", "6.1"))
        yield start + ending(), chance.choice(("", "", "", "0:", "1:")) + start + ending()


def test_versions_are_in_pacmans_order():
    need("vercmp")
    for first, second in _pairs(("", ".", ".", "_", "+", "..")):
        expected = int(subprocess.check_output(["vercmp", first, second]))
        ours, theirs = Version.parse(first), Version.parse(second)
        assert ours.compare_as_pacman(theirs) == expected, (first, second)
        assert (ours < theirs, ours > theirs) == (expected < 0, expected > 0)
        assert (ours <= theirs, ours >= theirs) == (expected <= 0, expected >= 0)


def test_versions_are_in_rpms_order():
    need("rpm")
    pairs = [pair for pair in _pairs(("", ".", "_", "~", "^")) if "".join(pair).count("-") != 1]
    calls = " ".join(
        f"%{{lua:print(rpm.vercmp('{first}', '{second}'))}}" for first, second in pairs
    )
    expected = subprocess.check_output(["rpm", "--eval", calls]).split()
    found = [Version.parse(first).compare_as_rpm(Version.parse(second)) for first, second in pairs]
    assert found == list(map(int, expected))


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("6.1.0", Version(0, "6.1.0")),
        ("2:6.1.0-3", Version(2, "6.1.0", "3")),
        ("1.0-rc1-82~22.04", Version(0, "1.0-rc1", "82~22.04")),
    ],
)
def test_version_is_read_and_printed(text, version):
    assert Version.parse(text) == version
    assert str(version) == text


@pytest.mark.parametrize(
    ("arch", "rpm", "name"),
    [
        ("rocblas", "rocblas", "rocblas"),
        ("rocblas>=1:6.1-2", "rocblas >= 1:6.1-2", "rocblas"),
        ("python: for a >= b", "python", "python"),
        ("hip(x86-64)=6", "hip(x86-64) = 6", "hip"),
        ("(a >= 1 or b)", "(a >= 1 or b)", ""),
    ],
)
def test_relation_has_two_spellings(arch, rpm, name):
    relation = Relation.parse(arch)
    assert (relation.for_arch(), str(relation)) == (arch, rpm)
    assert Relation.parse(rpm) == relation._replace(reason="")
    assert related_name(arch) == related_name(rpm) == name


@pytest.mark.parametrize(
    ("need", "provided", "is_met"),
    [
        ("a = 1", "a = 1-7", True),
        ("a = 1-6", "a = 1-7", False),
        ("a < 2", "a = 1:1", False),
        ("a >= 2", "a", True),
        ("a", "b", False),
    ],
)
def test_relation_is_met_as_rpm_judges(need, provided, is_met):
    assert Relation.parse(need).is_met_by(Relation.parse(provided)) == is_met
