"""A clean lint means that the build works."""

import os
import random
import re

import pytest
import tomlkit

from rpmkit import INT32, Rpm
from support import tools
from support.awkward import AWKWARD
from support.building import build, files_of, spec_of, staged_files
from support.hosts import built
from support.project import LICENCE

# Each goes through rpmbuild, and every eighth through makepkg too, which is far slower.
RECIPES = int(os.environ.get("ROCMPACK_TEST_RECIPES", "8"))
NAMES = [*AWKWARD, "no\xa0break", "next\x85line", "\\%(", "a,b", "EOF", "tail\\", " ", "..."]
PIECES = ["\\%(", "%{", "%[", "%%", "\\", "$(", "`", "'", '"', "#", "&", "/", "\xa0", "é", "a", " "]
PIECES += ["%files", "EOF", "x86_64", "!", "*", "\\n", "%{name}", "]", "^"]
VERSIONS = ["1", "1:2.0-3", "6.1.0", "6.1.0-1", "1~rc1", "1-beta", "1-2-3", "a:1", "1..2"]
CHOICES = ["(a or b)", "(a if b else c)", "(a and (b or c >= 1))", "(a or b and c)", "(a unless b)"]
BUILD_TIME = 1006
FILES = LICENCE | {"include/a.h": "a", "bin/tool": "tool"}


def rarely(rng, usual, odd):
    return odd if rng.random() < 0.04 else usual


def text(rng, *also):
    return "".join(rng.choices([*PIECES, *also], k=rng.randint(1, 6)))


def relations(rng, operator):
    return [f"other{operator}{rng.choice(rarely(rng, VERSIONS[:5], VERSIONS))}"][
        : rng.randint(0, 1)
    ]


def metadata(rng):
    arch = {key: relations(rng, ">=") for key in ("depends", "conflicts", "replaces")}
    arch |= {"optdepends": [f"extra: {text(rng)}"], "message": text(rng, "\n")}
    rpm = {key: relations(rng, " = ") for key in ("provides", "obsoletes", "conflicts")}
    rpm["requires"] = [rng.choice(rarely(rng, CHOICES[:3], CHOICES))]
    return {"description": rarely(rng, text(rng) + ".", text(rng)), "arch": arch, "rpm": rpm}


def random_case(rng):
    """The files of a release, and a recipe for it."""
    *names, made, linked, moved = rng.sample([name for name in NAMES if name != "\udcff"], 8)
    old = text(rng, "\n", "\t")
    files = FILES | {f"share/{rng.choice('ab')}/{name}": f"<{old}>" for name in names}
    files |= {f"include/{rng.choice(NAMES)}": "", "share/text": f"{old}, {old}"}
    is_separate = rng.random() < 0.3
    recipe = metadata(rng) | {
        "maintainer": text(rng) + " <m@example.invalid>",
        "epoch": rarely(rng, rng.randint(0, 1), 2**40),
        "devel": {rng.choice(["merge", "separate"]): rng.random() < 0.3},
        "file": [{"path": rarely(rng, f"etc/{made}", f"/.{made}"), "text": text(rng, "\n", "\t")}],
        "link": [{"path": f"bin/{linked}" * rarely(rng, 1, 300), "target": f"../etc/{made}"}],
        "move": [{"from": "bin/tool", "to": f"libexec/{moved}/tool"}],
        "edit": [
            {"paths": ["share"], "replace": rarely(rng, old, "absent"), "with": text(rng, "\n")}
        ],
        "package": [
            {"name": "part", "paths": ["share/a"], "separate": is_separate} | metadata(rng)
        ],
    }
    if rng.random() < 0.25:
        recipe["prefix"] = "/opt/site/{version}"
    return files, recipe


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(RECIPES))
def test_recipe_that_lints_clean_builds_what_stage_gives(project, work, seed):
    rng = random.Random(seed)
    for attempt in range(20):
        files, recipe = random_case(rng)
        project.publish(Rpm("part", files))
        project.write_recipe(["part"], top="")
        document = tomlkit.parse(project.recipe_file.read_text()).unwrap() | recipe
        project.recipe_file.write_text(tomlkit.dumps(document))
        tools.run("rm", "-rf", project.lock, project.root / "out")
        done = project.run("bump", "6.1", status=None)
        assert "rocmpack failed" not in done.stderr, attempt
        if done.returncode == 0:
            break
    project.run("render", "--next-release", "-m", text(rng))
    project.run("lint")
    planned = staged_files(project)
    assert files_of(built(project, "rpm", work / "rpm"), "rpm") == planned
    if seed % 8 == 0:
        assert files_of(built(project, "makepkg", work / "arch"), "arch") == planned


@pytest.mark.parametrize(
    ("table", "key", "item"),
    [
        ("arch", "depends", "a>=1-beta"),
        ("arch", "provides", "a=x:1"),
        ("arch", "backup", "//etc/a"),
        ("rpm", "requires", "a >= 1-2-3"),
        ("rpm", "requires", "/usr/bin/a >= 1"),
        ("rpm", "requires", "(a or b and c)"),
        ("rpm", "requires", "(a unless b)"),
        ("rpm", "conflicts", "(a if b)"),
        ("rpm", "obsoletes", "/usr/bin/a"),
    ],
)
def test_relation_that_a_builder_refuses_is_a_finding(project, table, key, item):
    project.bump({}, tables=f'[{table}]\n{key} = ["{item}"]', status=1)
    assert ("unbuildable-metadata", item) in project.findings()


def test_relations_that_rpm_takes_are_no_finding(project):
    items = ["(a if (b and c) else d >= 1:2-3)", "(a >= 1 with a < 2)", "(l.so()(64bit) or /bin/a)"]
    project.bump({}, tables=f"[rpm]\nrequires = {items}\nconflicts = ['(a unless b)']")
    tools.run("rpmspec", "-q", spec_of(project))


@pytest.mark.parametrize("path", ["/.PKGINFO", "/.hidden/file", "share/" + "é" * 128])
def test_path_that_cannot_be_packaged_is_a_finding(project, path):
    project.bump({}, tables=f'[[file]]\npath = "{path}"\ntext = ""', status=1)
    assert "unbuildable-path" in {rule for rule, _ in project.findings()}


@pytest.mark.slow
def test_rpmbuild_takes_a_backslash_before_a_macro_a_no_break_space_and_any_date(project):
    description = "a \\%(touch ran) \\\\%{_libdir}"
    rpm = Rpm(
        "part",
        {"share/no\xa0break": "", "share/no\xa0break.h": ""},
        tags={BUILD_TIME: (INT32, [0])},
    )
    tables = '[[rule]]\npaths = ["share/*.h"]\nrole = "devel"'
    project.bump(rpm, top=f"description = '{description}'", tables=tables)
    packages = build(project, "rpm")
    assert files_of(packages, "rpm") == staged_files(project)
    assert tools.rpm_query(packages[:1], "--qf", "%{summary}") == [description]
    assert re.search(r"^\* .* 1990 ", spec_of(project).read_text(), re.MULTILINE)


@pytest.mark.parametrize("distro", ["fedora 42", "rhel 9", "suse_version 1600"])
def test_spec_names_what_it_is_built_with(project, distro):
    project.bump({})
    query = ("rpmspec", "-q", "--buildrequires", f"--define={distro}", spec_of(project))
    assert tools.run(*query).stdout.split() == ["bsdtar"]
