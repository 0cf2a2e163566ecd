import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmpack.formats.control import names_in, parse_stanzas
from rocmpack.messages import DamagedError
from support.damage import REFUSED, edits, mutated, outcome
from support.needing import shared

CLEAN = "Package: a\nDepends: b,\n c\nVersion: 1\n\nPackage: d\n"
PARSED = [{"package": "a", "depends": "b,\nc", "version": "1"}, {"package": "d"}]

field_names = st.text("abcxyz-", min_size=1, max_size=5)
lines = st.text(st.characters(exclude_characters="\n"), min_size=1).map(str.strip).filter(bool)
values = st.lists(lines, min_size=1, max_size=3).map("\n".join)


def parsed(text):
    return list(parse_stanzas(text.split("\n")))


def written(stanzas):
    text = ""
    for stanza in stanzas:
        for name, value in stanza.items():
            text += f"{name}: " + value.replace("\n", "\n ") + "\n"
        text += "\n"
    return text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("Package: ", "PACKAGE:"),
        CLEAN.replace("\n c", "\n\tc"),
        "\n\n# a comment\n" + CLEAN.replace("\n\n", "\n\n\n").rstrip(),
    ],
)
def test_layout_and_letter_case_change_nothing(text):
    assert parsed(text) == PARSED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<html>\n", "line 1 of its control data is not a field"),
        (" continued: from nothing\n", "line 1 of its control data is not a field"),
        ("Package: a\nVersion: 1\npackage: b\n", "line 3 of its control data repeats package"),
    ],
)
def test_what_is_no_control_data_is_refused(text, cause):
    with pytest.raises(DamagedError, match=cause):
        parsed(text)


def test_debians_own_index_is_read_whole():
    text = shared("data/apt/debian-experimental-rocm.Packages").read_text()
    names = [line.split()[1] for line in text.split("\n") if line.startswith("Package: ")]
    assert [stanza["package"] for stanza in parsed(text)] == names


@given(st.lists(st.dictionaries(field_names, values, min_size=1, max_size=3), max_size=3))
def test_any_values_come_back_as_they_were_written(stanzas):
    assert parsed(written(stanzas)) == stanzas


@given(edits)
def test_damaged_stanzas_are_refused_or_give_plain_field_names(changes):
    def odd_names(data):
        names = set().union(*parsed(data.decode(errors="surrogateescape")))
        return [name for name in names if not (name.isascii() and name.isprintable())]

    assert outcome(odd_names, mutated(CLEAN.encode(), changes)) in (REFUSED, [])


def test_relations_keep_only_an_exact_version():
    field = "a (= 1:2-3), b (>= 4),\nc:any | d(=5) , e (<= 6), "
    assert names_in(field) == ("a=1:2-3", "b", "(c or d=5)", "e")
