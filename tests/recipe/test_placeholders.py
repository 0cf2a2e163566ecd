"""One rule for placeholders, and no table that takes a directory's place unsaid."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmpack.recipe.schema import escaped, filled
from support.project import Project

RECIPE = """
[arch]
message = "{name} {version} is in ${name} or {{name}}"

[[move]]
from = "share/tool-{series}"
to = "share/tool"

[[move]]
from = "share/moved"
to = "/usr/bin/"

[[rule]]
paths = ["share/notes-{version}"]
role = "drop"

[[file]]
path = "share/{stem}-{release}"
text = "print(f'{name}')"

[[file]]
path = "share/{{version}}"
text = "ROCm {version}, ${version}, {{version}}, { a; }"
placeholders = true

[[file]]
path = "bin/"
source = "files/helper"

[[link]]
path = "share/current"
target = "{stem}-{release}"

[[edit]]
paths = ["share/template"]
replace = "{version}"
with = "{series}"

[[edit]]
paths = ["share/template"]
replace = "rocm-{version}"
with = "rocm-{series}"
placeholders = true

[expect]
paths = ["share/{stem}-{release}"]
"""
FILES = {
    "bin/tool": "tool",
    "share/moved": "moved",
    "share/tool-6.1/a": "a",
    "share/notes-6.1.0": "notes",
    "share/template": "{version} rocm-6.1.0\n",
}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("placeholders"))
    (project.root / "recipes/files").mkdir(parents=True)
    (project.root / "recipes/files/helper").write_text("{version}")
    project.bump(FILES, tables=RECIPE)
    return project


@pytest.fixture(scope="module")
def staged(pinned):
    return pinned.staged()


def test_paths_and_patterns_are_filled_in(pinned, staged):
    assert staged["share/current"] == "-> trial-6.1"
    assert "share/tool/a" in staged
    assert "share/notes-6.1.0" not in staged
    assert pinned.findings() == set()


def test_contents_are_filled_in_only_on_request(staged):
    assert staged["share/trial-6.1"] == b"print(f'{name}')"
    assert staged["share/{version}"] == b"ROCm 6.1.0, ${version}, {version}, { a; }"
    assert staged["share/template"] == b"{series} rocm-6.1\n"


def test_message_follows_the_same_rule(pinned):
    script = (pinned.out / "trial-bin.install").read_text()
    assert "trial-bin 6.1.0 is in ${name} or {name}" in script


def test_file_goes_into_a_directory_that_is_named_with_a_slash(staged):
    assert staged["bin/helper"] == b"{version}"
    assert staged["bin/tool"] == b"tool"
    assert staged["/usr/bin/moved"] == b"moved"


@pytest.mark.parametrize(
    "table",
    [
        '[[file]]\npath = "bin"\ntext = ""',
        '[[file]]\npath = "bin/"\ntext = ""',
        '[[file]]\npath = "/usr/bin"\ntext = ""',
        '[[link]]\npath = "/etc"\ntarget = "a"',
        '[[move]]\nfrom = "bin/tool"\nto = "/usr/bin"',
    ],
)
def test_file_cannot_take_a_directorys_place(project, table):
    project.bump(FILES)
    project.write_recipe(["part"], table)
    assert "name" in project.refused("render").partition("hint:")[2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{a}{a}", "{b}{b}"),
        ("{{a}} {{other}}", "{a} {other}"),
        ("${a} ${{a}} ${{ a }}", "${a} ${{a}} ${{ a }}"),
        ('{"x": {"y": {b}}}', '{"x": {"y": 1}}'),
        ("{other} {a,b} {}", "{other} {a,b} {}"),
    ],
)
def test_text_is_filled_in_once(text, expected):
    assert filled(text, {"a": "{b}", "b": "1"}) == expected


def test_prefix_is_the_recipes_own_in_contents_and_in_paths(project):
    file = '[[file]]\npath = "{prefix}/share/where"\ntext = "{prefix}/lib"\nplaceholders = true'
    project.bump(FILES, tables=file, top='prefix = "/opt/sw/{series}"')
    assert project.staged()["/opt/sw/6.1/share/where"] == b"/opt/sw/6.1/lib"
    assert project.findings() == {("no-maintainer", "maintainer")}


TEXT = '[[file]]\npath = "{}"\ntext = "{}"\n'


@pytest.mark.parametrize(
    ("tables", "rule", "path", "content"),
    [
        (TEXT.format("share/x/", "a"), "closing-slash", "share/x", b"a"),
        ('[[link]]\npath = "x/"\ntarget = "bin"', "closing-slash", "x", "-> bin"),
        (TEXT.format("{pkgver}", "a"), "unknown-placeholder", "{pkgver}", b"a"),
        (TEXT.format("x", "a") + TEXT.format("x", "b"), "repeated-path", "x", b"b"),
    ],
)
def test_doubtful_table_keeps_its_released_meaning_and_is_named(
    project, tables, rule, path, content
):
    project.bump(FILES, tables=tables)
    assert project.findings() == {(rule, path)}
    assert project.staged()[path] == content


@given(st.lists(st.sampled_from(["{", "}", "$", "a", " ", "{a}"]), max_size=10).map("".join))
def test_escaped_text_is_filled_in_as_itself(text):
    assert filled(escaped(text), {"a": "1"}) == text
