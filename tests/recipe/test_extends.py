import pytest

from rocmpack.recipe import parse
from rocmpack.recipe.parse import built_in_text
from rpmkit import Rpm, library
from support.plans import files_of, package_of
from support.project import LICENCE, of_release, snapshot

FILES = {"share/a": "one\n", "share/b": "b\n", "share/c": "c\n"}
BASE_TABLES = """
[arch]
depends = ["from-base"]
groups = ["rocm"]

[[rule]]
paths = ["share/b", "share/c"]
role = "drop"

[[edit]]
paths = ["share/a"]
replace = "one"
with = "two"

[[file]]
path = "/etc/replaced"
text = "base"

[[file]]
path = "/etc/inherited"
source = "files/local"
"""
CHILD_TABLES = """
[arch]
depends = ["from-child"]

[[rule]]
paths = ["share/b"]
role = "runtime"

[[edit]]
paths = ["share/a"]
replace = "two"
with = "three"

[[file]]
path = "/etc/replaced"
text = "child"
"""


def write(project, name, extends, tables=""):
    project.recipe_file.parent.mkdir(exist_ok=True)
    text = f'name = "{name}"\nextends = "{extends}"\n{tables}'
    (project.root / f"recipes/{name}.toml").write_text(text)


def write_local_file(project, content="local"):
    path = project.root / "recipes/files/local"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


@pytest.fixture
def child(project):
    write_local_file(project)
    project.bump(FILES, tables=BASE_TABLES)
    write(project, "child-bin", project.name, CHILD_TABLES)
    project.run("bump", "6.1", "--recipe", "child-bin")
    return project


def test_own_rules_come_first_and_the_bases_edits_run_first(child):
    staged = child.staged("--recipe", "child-bin")
    assert "share/b" in staged
    assert "share/c" not in staged
    assert staged["share/a"] == b"three\n"


def test_file_replaces_the_bases_of_the_same_path(child):
    staged = child.staged("--recipe", "child-bin")
    assert staged["/etc/replaced"] == b"child"
    assert staged["/etc/inherited"] == b"local"


def test_tables_merge_by_key(child):
    srcinfo = (child.root / "out/child-bin/.SRCINFO").read_text()
    assert "depends = from-child" in srcinfo
    assert "groups = rocm" in srcinfo
    assert "from-base" not in srcinfo


def test_change_in_the_base_makes_the_childs_output_stale(child):
    write_local_file(child, "changed")
    rules = {rule for rule, _ in child.findings("lint", "--recipe", "child-bin")}
    assert "stale-output" in rules


def test_package_replaces_the_bases_of_the_same_name(project):
    project.bump(FILES, tables='[[package]]\nname = "{stem}-extra-bin"\npaths = ["share/a"]')
    own = '[[package]]\nname = "child-extra-bin"\npaths = ["share/b"]'
    write(project, "child-bin", "Trial-Bin.toml", own)
    project.run("bump", "6.1", "--recipe", "child-bin")
    assert "child-extra-bin" in project.run("why", "share/b", "--recipe", "child-bin").stdout
    assert "child-extra-bin" not in project.run("why", "share/a", "--recipe", "child-bin").stdout


@pytest.mark.parametrize(
    ("extends", "cause"),
    [
        ("trial-bin", "cycle: recipes/trial-bin.toml extends recipes/trial-bin.toml"),
        ("other", "recipes/other.toml extends recipes/trial-bin.toml"),
        ("absent", "recipes/absent.toml cannot be read"),
        ("../other", "no recipe's name"),
        ("builtin:zip", "builtin:rpm, builtin:deb, builtin:tarball"),
    ],
)
def test_base_that_cannot_be_had_is_refused(project, extends, cause):
    write(project, project.name, extends)
    write(project, "other", project.name)
    assert cause in project.refused("bump", "6.1", "--recipe", project.name)


def test_mistake_in_a_base_is_blamed_on_the_base(project):
    project.write_recipe(["part"], '[arch]\ndepends = ["a b"]')
    write(project, "child-bin", project.name)
    message = project.refused("bump", "6.1", "--recipe", "child-bin")
    assert message.startswith("error: recipes/trial-bin.toml")


@pytest.mark.parametrize("source", ["../../secret", "/etc/passwd", "../.git/config", "a/../../.."])
def test_source_outside_the_repository_is_refused(project, source):
    project.write_recipe(["part"], f'[[file]]\npath = "a"\nsource = "{source}"')
    assert "outside the repository" in project.refused("bump", "6.1")


def test_newer_built_in_base_waits_for_the_next_bump(project, monkeypatch):
    own_source = '[source]\nurl = "https://repo.radeon.com/rocm/rhel9/{release}/main"\n'
    write(project, project.name, "builtin:rpm", own_source + 'rpms = ["part"]\nunsigned = true')
    project.publish(Rpm("part", LICENCE | FILES))
    project.run("bump", "6.1")
    before = snapshot(project.out)

    newer = built_in_text() + '[[rule]]\npaths = ["share/c"]\nrole = "drop"\n'
    monkeypatch.setattr(parse, "shipped_text", lambda _name: newer)
    project.run("render")
    assert snapshot(project.out) == before
    assert "warning" in project.run("lint").stdout

    project.run("bump", "6.1")
    assert "share/c" not in project.staged()


OVERRIDES = """
[[file]]
releases = "6.2"
path = "/etc/replaced"
text = "child"

[[link]]
releases = "6.2"
path = "/etc/inherited"
target = "replaced"

[[package]]
releases = "6.2"
name = "{stem}-extra-bin"
paths = ["share/b"]
"""
EXTRA = '[[package]]\nname = "{stem}-extra-bin"\npaths = ["share/a"]\n'


def heir_of(project, tables):
    write(project, "child-bin", project.name, tables)
    project.name = "child-bin"


def test_base_stays_in_the_releases_that_an_override_leaves_out(project):
    write_local_file(project)
    project.write_recipe(["part"], BASE_TABLES[BASE_TABLES.index("[[file]]") :] + EXTRA)
    heir_of(project, OVERRIDES)
    for release, replaced, inherited, extra in (
        ("6.1", b"base", b"local", "share/a"),
        ("6.2", b"child", "-> replaced", "share/b"),
    ):
        project.publish(of_release(release, "part", LICENCE | FILES), release=release)
        project.run("bump", release, "--recipe", "child-bin")
        staged = project.staged("--recipe", "child-bin")
        assert (staged["/etc/replaced"], staged["/etc/inherited"]) == (replaced, inherited)
        assert files_of(project, "child-extra-bin") == {extra}


def test_table_for_some_releases_beats_one_for_all_in_either_order(project):
    narrow = '[[file]]\nreleases = "6.1"\npath = "{0}"\ntext = "narrow"\n'
    wide = '[[file]]\npath = "{0}"\ntext = "wide"\n'
    project.bump(FILES, tables=(narrow + wide).format("a") + (wide + narrow).format("b"))
    staged = project.staged()
    assert staged["a"] == staged["b"] == b"narrow"


@pytest.mark.parametrize("claim", ['libraries = ["librocblas.so"]', 'paths = ["lib/*rocblas*"]'])
def test_split_base_keeps_its_gpu_packages(project, gcc, claim):
    kernels = "lib/rocblas/library/TensileLibrary_lazy_{}.dat"
    files = {"lib/librocblas.so.4": library("librocblas.so.4")}
    files |= {kernels.format(gpu): gpu for gpu in ("gfx90a", "gfx1100")}
    project.publish(Rpm("rocblas", LICENCE | FILES | files))
    project.write_recipe(["rocblas"], '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"')
    heir_of(project, f'[[package]]\nname = "child-blas-bin"\n{claim}')
    project.run("bump", "6.1", "--recipe", "child-bin", status=None)
    assert files_of(project, "child-gfx90a-bin") == {kernels.format("gfx90a")}
    assert package_of(project, "lib/librocblas.so.4") == "child-blas-bin"


def read_with(texts, name):
    def read(path, _limit):
        return texts[path].encode()

    return parse.parse_recipe(read(f"recipes/{name}.toml", 0), name, read)


def test_source_replaces_only_the_bases_of_the_same_name():
    def source(name, host):
        return f'[[source]]\nname = "{name}"\nurl = "https://{host}"\nrpms = ["a"]\n'

    base = 'name = "a"\n' + source("", "base") + source("x", "base") + source("y", "base")
    texts = {"recipes/a.toml": base, "recipes/b.toml": 'name = "b"\nextends = "a"\n'}
    texts["recipes/b.toml"] += source("x", "own")
    hosts = {source.name: source.url for source in read_with(texts, "b").source}
    assert hosts == {"": "https://base", "x": "https://own", "y": "https://base"}


def test_heir_can_merge_what_its_base_builds_separately():
    texts = {
        "recipes/a.toml": 'name = "a"\nextends = "builtin:deb"\ndevel.separate = true',
        "recipes/b.toml": 'name = "b"\nextends = "a"\ndevel.merge = true',
    }
    devel = read_with(texts, "b").devel
    assert (devel.merge, devel.separate) == (True, False)
