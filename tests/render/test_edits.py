"""Edits and local files give the same bytes in `stage`, makepkg and rpmbuild."""

import hashlib
import json
import stat

import pytest

from rocmpack.formats.codec import zstd
from rpmkit import File, executable, library, raw
from support import gpu
from support.building import KINDS, build, check_pkgbuild, files_of, prepare, srcinfo, staged_files

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gcc")]

SHELL = "$(touch ran) `touch ran` $HOME \\1 & ' \" !!"
MACROS = "%{name} %(touch ran) %%\n%files\n#"
# A file's text, its edits in order, and the result.
EDITS = {
    "every": ("a-a\na", [("a", "b")], "b-b\nb"),
    "literal": ("a.c abc [a]* ?", [("a.c", "1"), ("[a]*", "2"), ("?", "3")], "1 abc 2 3"),
    "in order": ("a", [("a", "b"), ("b", "c")], "c"),
    "growing": ("aaa", [("aa", "aaa")], "aaaa"),
    "emptied": ("a", [("a", "")], ""),
    "lines": ("a\nb\n\n\n", [("a\nb", "c\n\td")], "c\n\td\n\n\n"),
    "crlf": ("a\r\nb\r\n", [("a\r\n", "c\r\n")], "c\r\nb\r\n"),
    "from shell": (f"<{SHELL}>", [(SHELL, "-n")], "<-n>"),
    "to shell": ("<a>", [("a", SHELL)], f"<{SHELL}>"),
    "macros": ("<a>", [("a", MACROS)], f"<{MACROS}>"),
    "anchors": ("#a%", [("#", "/"), ("%", "~")], "/a~"),
    "not utf-8": ("\udcff é \udcc3", [("é", "è")], "\udcff è \udcc3"),
    "script": (
        "#!/usr/libexec/platform-python\nold\n",
        [("old", "new")],
        "#!/usr/bin/python3\nnew\n",
    ),
}
OTHER_TABLES = """
[[file]]
path = "share/made"
text = "old"
[[edit]]
paths = ["share/made", "share/twin", "share/read-only", "share/many/*.pc", "share/doc"]
replace = "old"
with = "new"
"""


def edit_table(path, old, new):
    paths, old, new = (json.dumps(value) for value in ([path], old, new))
    return f"[[edit]]\npaths = {paths}\nreplace = {old}\nwith = {new}\n"


def sha256(text):
    return hashlib.sha256(raw(text)).hexdigest()


@pytest.mark.parametrize("kind", KINDS)
def test_stage_and_the_build_edit_alike(project, kind):
    files = {
        "share/twin": "old",
        "share/other-twin": File(twin="share/twin"),
        "share/read-only": File(b"old", stat.S_IFREG | 0o444),
        "share/doc/part/LICENSE.md": "old",
        "share/many/a.pc": "old",
        "share/many/b.pc": "old",
        "share/many/c.pc": "none",
        "share/many/d.txt": "old",
    }
    expected = dict.fromkeys(["made", "twin", "read-only", "many/a.pc", "many/b.pc"], "new")
    expected |= {"other-twin": "old", "many/c.pc": "none", "many/d.txt": "old"}
    tables = OTHER_TABLES
    for name, (before, edits, after) in EDITS.items():
        files[f"share/{name}"] = executable(before)
        tables += "".join(edit_table(f"share/{name}", old, new) for old, new in edits)
        expected[name] = after
    project.bump(files, tables=tables)

    if kind == "arch":
        check_pkgbuild(project)
    built = files_of(build(project, kind), kind)
    assert built == staged_files(project)
    for name, text in expected.items():
        assert built[f"opt/rocm/share/{name}"] == sha256(text), name
    assert built["usr/share/licenses/trial-bin/part/LICENSE.md"] == sha256("old")
    assert not list(project.base.rglob("ran"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("path", "complaint"),
    [("share/text", "found no"), ("share/absent", "found no"), ("share/binary", "is a binary")],
)
def test_edit_that_cannot_be_made_fails_the_build(project, kind, path, complaint):
    files = {"share/text": "other", "share/binary": "old\0"}
    project.bump(files, tables=edit_table(path, "old", "new"), status=None)
    done = prepare(project, kind)
    assert done.returncode != 0
    assert complaint in done.stderr


PRUNING = '[slim]\ngfx = ["gfx906"]\nprune_libraries = true'


@pytest.mark.parametrize("kind", KINDS)
def test_compressed_code_is_pruned_as_in_stage(project, kind):
    fat = gpu.fat_library("librocfat.so.1", [gpu.compressed(gpu.bundle(), 3)])
    project.bump({"lib/librocfat.so.1": fat}, tables=PRUNING)
    assert {"python", "zstd"} <= set(srcinfo(project)["base"]["makedepends"])
    built = files_of(build(project, kind), kind)
    assert built["opt/rocm/lib/librocfat.so.1"] != sha256(fat.data)
    assert built == staged_files(project)


@pytest.mark.parametrize("kind", KINDS)
def test_planned_pruning_that_leaves_a_library_whole_fails_the_build(project, kind):
    # The scan reads the bundle's table, but only the pruner reads its code.
    plain = gpu.bundle()
    damaged = gpu.compressed(plain, 3, packed=zstd.compress(plain[:50_000]))
    fat = gpu.fat_library("librocfat.so.1", [damaged])
    project.bump({"lib/librocfat.so.1": fat}, tables=PRUNING)
    done = prepare(project, kind)
    assert done.returncode != 0
    assert "librocfat.so.1" in done.stderr
    assert "whole" in done.stderr


LOCAL_FILES = {
    "files/70-kfd.rules": b"one\r\n",
    "other/70-kfd.rules": b"another of the same name",
    "files/PKGBUILD": b"not the PKGBUILD",
    "files/runtime": b"not a tree",
    "files/it's $(touch ran) 100%::x": b"awkward",
    "files/.hidden.tar.gz": bytes(range(256)),
    "files/build.log": b"",
    "files/key.sig": b"no signature",
}


def with_local_files(project):
    tables = ""
    for number, (source, content) in enumerate(LOCAL_FILES.items()):
        path = project.root / "recipes" / source
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        tables += f'[[file]]\npath = "share/local/{number}"\nsource = {json.dumps(source)}\n'
    tables += '[[file]]\npath = "bin/again"\nsource = "files/runtime"\nexecutable = true\n'
    project.bump({"lib/librocm-core.so.1": library("librocm-core.so.1")}, tables=tables)


@pytest.mark.parametrize("kind", KINDS)
def test_local_files_are_sources_whatever_their_names(project, kind):
    with_local_files(project)
    if kind == "arch":
        check_pkgbuild(project)
    built = files_of(build(project, kind), kind)
    for number, content in enumerate(LOCAL_FILES.values()):
        assert built[f"opt/rocm/share/local/{number}"] == sha256(content)
    assert built == staged_files(project)
    assert not list(project.base.rglob("ran"))


def test_git_ignores_no_local_source(project):
    with_local_files(project)
    project.commit()
    tracked = project.git("ls-files", "out").split()
    sources = [name for name in srcinfo(project)["base"]["source"] if "://" not in name]
    assert len(sources) == len(LOCAL_FILES)
    assert {f"out/trial-bin/{name}" for name in sources} <= set(tracked)


@pytest.mark.parametrize("kind", KINDS)
def test_build_refuses_a_local_source_that_changed(project, kind):
    with_local_files(project)
    (project.out / "70-kfd.rules").write_text("changed")
    done = prepare(project, kind)
    assert done.returncode != 0
    assert "FAILED" in done.stdout + done.stderr
