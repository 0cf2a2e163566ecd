import io
import subprocess
from functools import cmp_to_key
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocmpack.messages import DamagedError
from rocmpack.system.relations import Relation, Version
from rocmpack.upstream.indexes import dpkg
from rocmpack.upstream.indexes.apt import parse_index, split_clearsigned
from rocmpack.upstream.indexes.dpkg import parse_relations
from rocmpack.upstream.indexes.requirement import Rich
from support.needing import need, shared

SIGNS = {-1: "lt", 0: "eq", 1: "gt"}
versions = st.from_regex(r"([01]:)?[0-2][019aZ.+~]{0,5}(-[019a.+~]{1,3}){0,2}", fullmatch=True)
STANZA = (
    "Package: a\nVersion: 1:2.0-3\nArchitecture: amd64\nDepends: b (>= 1) | c, d\n"
    f"Description: text\n more\nFilename: pool/a.deb\nSize: 5\nSHA256: {'0' * 64}\n"
)


def compare_versions(first, second):
    return dpkg.compare_versions(Version.parse(first), Version.parse(second))


def disagreements_with_dpkg(listed):
    """dpkg agrees with the whole order if it agrees about each pair of neighbours."""
    need("dpkg")
    ordered = sorted(listed, key=cmp_to_key(compare_versions))
    claims = [(low, SIGNS[compare_versions(low, high)], high) for low, high in pairwise(ordered)]
    return [
        claim
        for claim in claims
        if subprocess.run(["dpkg", "--compare-versions", *claim], check=False).returncode
    ]


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 10)
@given(st.lists(versions, min_size=20, max_size=20))
def test_versions_are_ordered_as_by_dpkg(listed):
    assert disagreements_with_dpkg(listed) == []


@pytest.mark.slow
def test_real_and_awkward_versions_are_ordered_as_by_dpkg():
    listed = {"1.0", "1.0-0", "1.00", "0:1.0", "1.0~", "1.0~~", "1.0a", "1.0+", "1.0.", "1:0.1"}
    for table in shared("data/apt").glob("zml-*.tsv"):
        listed.update(row.split("\t")[1] for row in table.read_text().splitlines()[1:])
    assert disagreements_with_dpkg(listed) == []


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("a", Relation("a")),
        (" a:any ,", Relation("a")),
        ("a(=1:2-3~4)", Relation("a", "=", "1:2-3~4")),
        ("a\n(<< 2)", Relation("a", "<", "2")),
        ("a (< 2)", Relation("a", "<=", "2")),
        ("a (>> 2) | b", Rich("or", (Relation("a", ">", "2"), Relation("b")))),
    ],
)
def test_relation_is_read(field, expected):
    assert parse_relations(field) == (expected,)


@pytest.mark.parametrize("field", ["a |", "a (1)", "a (= 1", "a b", "$(id)", "a (== 1)"])
def test_malformed_relation_is_refused(field):
    with pytest.raises(DamagedError, match="malformed"):
        parse_relations(field)


def test_real_index_is_read_whole():
    with shared("data/apt/debian-experimental-rocm.Packages").open("rb") as file:
        offers = parse_index(file)
    assert len(offers) == 129
    assert offers[1].requires == (Relation("libhsa-amd-aqlprofile64-1", "=", "7.2.4+ds-1~exp3"),)


@given(st.permutations(STANZA.replace("\n more", "").splitlines()), st.sampled_from(["\n", "\r\n"]))
def test_order_of_fields_and_line_ends_do_not_matter(lines, end):
    [offer] = parse_index(io.BytesIO(end.join(lines).encode()))
    assert (offer.name, offer.version, offer.size) == ("a", Version(1, "2.0", "3"), 5)
    assert len(offer.requires) == 2


@given(st.integers(0, len(STANZA)), st.integers(0, 8), st.binary(max_size=6))
def test_damaged_stanza_is_refused_or_gives_plain_facts(at, lost, junk):
    data = STANZA.encode()
    try:
        offers = parse_index(io.BytesIO(data[:at] + junk + data[at + lost :]))
    except DamagedError as error:
        assert len(error.message) < 500
        return
    for offer in offers:
        assert offer.location.endswith(".deb")
        assert (offer.name + str(offer.version) + offer.location).isprintable()
        assert dpkg.compare_versions(offer.version, offer.version) == 0


def test_dashes_and_trailing_spaces_of_a_signed_text_are_undone():
    signature = b"-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----"
    heading = b"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n"
    parts = split_clearsigned(heading + b"a: b \t\n- -----c\n" + signature + b"\n")
    assert parts == (b"a: b\r\n-----c", signature)
