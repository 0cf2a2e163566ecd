"""The model of the loader against the real ldconfig and ld.so, each run in a root of its own."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import event, given
from hypothesis import strategies as st
from msgspec import structs

from rocmpack.formats.directory import read_directory
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import Loader
from rocmpack.system.process import Process
from rocmpack.tree.tree import Tree
from rpmkit import link
from support import binaries
from support.needing import need
from support.roots import add_glibc, write

PROGRAM = "/opt/bin/host"
GLIBC = ("libc.so.6", "ld-linux-x86-64.so.2")
DIRECTORIES = ["/opt/a", "/opt/b", "/opt/a/private", "/usr/lib"]
SONAMES = ["libone.so.1", "libtwo.so.2", "libthree.so", "four.so"]
ALIASES = ["libone.so", "libone.so.0", "libother.so"]
PLACES = [*DIRECTORIES, "/opt/link", "$ORIGIN", "${ORIGIN}/private", "$ORIGIN/../a", "$ORIGIN/../b"]
LINES = [*DIRECTORIES, "/opt/link", "  /opt/b//  # a comment", "/opt/a/private\r", "#/opt/a"]
# Each file, with the includes that it may have. ldconfig would follow a circle until it crashes.
CONFIGURATION = {
    "ld.so.conf": ["include /etc/ld.so.conf.d/*.conf", "include\tmore/* ld.so.conf.d/[a]*"],
    "ld.so.conf.d/a.conf": ["include ../more/list.conf"],
    "ld.so.conf.d/.hidden.conf": [],
    "more/list.conf": [],
}


def read(root):
    return Tree({entry.path: entry for entry in read_directory(root, "")})


def by_model(root, library_path, opened):
    """The files in the order of loading, or else the first name that is not found."""
    tree = read(root)
    loader = Loader(tree, listed_directories(tree), ["/usr/lib"], library_path)
    process = Process(loader, tree.get(PROGRAM))
    caller = None
    for name in [None, *opened]:
        if name:
            route = process.open(name, caller)
            if route is None:
                return name
            caller = route.entry
        for miss in process.misses:
            if miss.name not in GLIBC:
                return miss.name
    return list(process.loaded)[1:]


def by_glibc(root, library_path, opened):
    add_glibc(root)
    subprocess.run(["/sbin/ldconfig", "-X", "-i", "-r", root], check=True, capture_output=True)
    inside = ["bwrap", "--bind", root, "/", "--proc", "/proc"]
    inside += ["--setenv", "LD_LIBRARY_PATH", ":".join(library_path)]
    done = subprocess.run([*inside, PROGRAM, *opened], capture_output=True, text=True, check=False)
    if done.returncode:
        culprit, found, _ = done.stderr.partition(": cannot open shared object file")
        assert found, done.stderr
        return culprit.split(": ")[-1]
    return [path for path in done.stdout.split() if os.path.basename(path) not in GLIBC]


def search_path(chance):
    tag = chance.choice(["rpath", "rpath", "runpath", None])
    return {tag: ":".join(chance.sample(PLACES, chance.randint(1, 3)))} if tag else {}


def needs(chance):
    names = chance.sample(SONAMES, chance.choice([0, 1, 1, 2]))
    if chance.random() < 0.1:
        names.append(chance.choice([*ALIASES, "/opt/b/libtwo.so.2"]))
    return names


def random_tree(chance):
    files = {"/opt/link": link("b")}
    files[PROGRAM] = binaries.program(needs(chance), **search_path(chance))
    for directory in DIRECTORIES:
        for name in chance.sample(SONAMES, chance.randint(1, 2 if directory == "/usr/lib" else 4)):
            soname = name if chance.random() < 0.9 else ""
            library = binaries.library(soname, needs(chance), **search_path(chance))
            home = chance.choice([directory, directory, "/opt/b/real"])
            file = f"{home}/{name}.{len(files)}"
            files[file] = library
            files[f"{directory}/{name}"] = link(os.path.relpath(file, directory))
        if f"{directory}/libone.so.1" in files:
            files[f"{directory}/{chance.choice(ALIASES)}"] = link("libone.so.1")
    for name, includes in CONFIGURATION.items():
        lines = chance.sample([*LINES, *includes, *includes], chance.randint(1, 3))
        files[f"/etc/{name}"] = "\n".join(lines)
    return files


@pytest.fixture(autouse=True, scope="module")
def _tools():
    need("gcc", "bwrap", "/sbin/ldconfig")


@given(st.randoms(use_true_random=True))
def test_model_and_glibc_load_the_same_files_or_miss_the_same_name(chance):
    library_path = chance.sample(PLACES, chance.choice([0, 0, 1, 2]))
    opened = chance.choices([*SONAMES, *SONAMES, *ALIASES], k=chance.randint(0, 2))
    with tempfile.TemporaryDirectory() as work:
        root = Path(work)
        write(root, random_tree(chance))
        predicted = by_model(root, library_path, opened)
        assert predicted == by_glibc(root, library_path, opened)
    event("missed" if isinstance(predicted, str) else f"loaded {len(predicted)}")


@pytest.mark.parametrize(
    ("opened", "loads"), [(["libuser.so.1", "libplugin.so"], False), (["libtop.so.1"], True)]
)
def test_inheritance_that_random_trees_seldom_show(neighbours, opened, loads):
    """An RPATH is not handed on through dlopen, and is through a library that has a RUNPATH."""
    files = {
        PROGRAM: binaries.program(),
        "/etc/ld.so.conf": "",
        "/usr/lib/libuser.so.1": binaries.library("libuser.so.1", rpath="/opt/private"),
        "/usr/lib/libtop.so.1": binaries.library(
            "libtop.so.1", ["libmid.so.1"], rpath="/opt/private"
        ),
        "/usr/lib/libmid.so.1": binaries.library(
            "libmid.so.1", ["libplugin.so"], runpath="/opt/private"
        ),
    }
    write(neighbours, files)
    predicted = by_model(neighbours, [], opened)
    assert predicted == by_glibc(neighbours, [], opened)
    assert isinstance(predicted, list) == loads


@pytest.fixture
def neighbours(tmp_path):
    """A library that links its neighbour, and has no search path."""
    write(
        tmp_path,
        {
            "/opt/private/libplugin.so": binaries.library("libplugin.so", ["libnext.so.1"]),
            "/opt/private/libnext.so.1": binaries.library("libnext.so.1"),
        },
    )
    return tmp_path


def what_the_plugin_gets(tree):
    route = Loader(tree, ["/opt/lib"]).find("libnext.so.1", tree.get("/opt/private/libplugin.so"))
    return route and route.end


def test_neighbour_is_not_found(neighbours):
    assert what_the_plugin_gets(read(neighbours)) is None


def test_neighbour_is_found_where_the_tag_is_unknown(neighbours):
    entries = dict(read(neighbours).entries)
    for path, entry in entries.items():
        if entry.elf:
            entries[path] = structs.replace(entry, elf=structs.replace(entry.elf, runpath_tag=""))
    assert what_the_plugin_gets(Tree(entries)) == "/opt/private/libnext.so.1"


@pytest.mark.parametrize(
    ("tag", "expected"), [("rpath", "/opt/private/libnext.so.1"), ("runpath", None)]
)
def test_only_rpath_is_inherited(neighbours, tag, expected):
    user = binaries.library("libuser.so.1", ["libplugin.so"], **{tag: "$ORIGIN/../private"})
    write(neighbours, {"/opt/lib/libuser.so.1": user})
    assert what_the_plugin_gets(read(neighbours)) == expected


def test_circle_of_includes_ends(tmp_path):
    write(tmp_path, {"/etc/ld.so.conf": "include /etc/*.conf\n/opt/lib\n"})
    assert listed_directories(read(tmp_path)) == {"/opt/lib": "/etc/ld.so.conf"}
