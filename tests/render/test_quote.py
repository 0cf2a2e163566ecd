import fnmatch
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmpack.render.division import cover, listings_of
from rocmpack.render.template import phrase, prose, spec_text, word
from support.damage import names
from support.needing import need

printable_lines = st.text(st.characters(exclude_categories=["Cc", "Cs"]))
library_like_names = st.from_regex(
    r"\.?(lib)?[ab*]{1,2}(-[ab])?(_gfx90[68])?\.(a|so|so\.1|h)", fullmatch=True
)


def arguments_seen_by(shell, words):
    need(shell)
    printed = subprocess.check_output([shell, "-c", "printf '%s\\0' " + " ".join(words)])
    return printed.decode(errors="surrogateescape").split("\0")[:-1]


@given(st.lists(names, min_size=1, max_size=20), printable_lines)
def test_quoted_text_comes_out_of_bash_unchanged(texts, line):
    words = [*map(word, texts), phrase(line), prose(line)]
    assert arguments_seen_by("bash", words) == [*texts, line, line]


@pytest.mark.parametrize("text", ["%{name}", "%(echo run)", "100%", "%%", "%[1+1]", "\\%(", "a\\"])
def test_spec_text_comes_out_of_rpm_unchanged(text):
    need("rpm")
    printed = subprocess.check_output(["rpm", "--eval", spec_text(text)], text=True)
    assert printed == text + "\n"


@given(st.dictionaries(library_like_names, st.booleans()))
def test_cover_stands_for_exactly_the_wanted_paths(is_wanted):
    tree = [f"/d/{name}" for name in is_wanted]
    wanted = {f"/d/{name}" for name in is_wanted if is_wanted[name]}
    covered = []
    for item in cover(listings_of(wanted), listings_of(tree)):
        covered += fnmatch.filter(tree, item.path) if item.is_glob else [item.path]
    assert sorted(covered) == sorted(wanted)
