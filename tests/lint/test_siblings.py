"""Each built package is judged with only what it requires."""

import pytest

from rocmpack.lint.contents import Contents, Origin
from rocmpack.lint.rules.siblings import loose_devel_dependency
from rocmpack.tree.tree import Tree
from rpmkit import executable, library, link, program
from support.built import package

pytestmark = pytest.mark.usefixtures("gcc")
HOST = ["host=6.1.0-1"]
CONF = "/etc/ld.so.conf.d/rocm.conf"


def host_files():
    return {
        "lib/libroca.so.1": library("libroca.so.1"),
        "bin/rocsh": program(),
        "share/data/table": "",
        "share/doc/host/LICENSE": "text",
        CONF: "/opt/rocm/lib\n",
    }


def extra(project, files, form="arch", **relations):
    licence = {"/usr/share/licenses/extra/LICENSE": "text"}
    return package(project, form, "extra", licence | files, **relations)


@pytest.fixture
def host(project):
    return package(project, "arch", "host", host_files(), provides=["roca=6.1.0"])


USES = {
    "link to a file": lambda: {"share/link": link("data/table")},
    "link to a directory": lambda: {"share/link": link("data")},
    "linked library": lambda: {"bin/tool": program(["libroca.so.1"])},
    "interpreter": lambda: {"bin/script": executable("#!/opt/rocm/bin/rocsh\n")},
    "driver": lambda: {"/etc/OpenCL/vendors/a.icd": "/opt/rocm/lib/libroca.so.1\n"},
    "loader entry": lambda: {"lib/librocb.so.1": library("librocb.so.1")},
}


@pytest.mark.parametrize("form", ["arch", "rpm"])
@pytest.mark.parametrize("use", USES)
def test_sibling_that_is_used_must_be_required(project, use, form):
    host = package(project, form, "host", host_files())
    alone = extra(project, USES[use](), form)
    assert project.findings("lint", host, alone) == {("missing-sibling", "extra:host")}
    assert project.findings("lint", host, extra(project, USES[use](), form, requires=HOST)) == set()


def test_sibling_may_come_through_another_or_by_a_name_that_it_provides(project, host):
    middle = package(project, "arch", "middle", {"share/middle": ""}, requires=["roca"])
    user = extra(project, USES["linked library"](), requires=["middle=6.1.0-1"])
    assert project.findings("lint", host, middle, user) == set()


def test_library_that_is_only_opened_need_not_be_required(project, host):
    opener = extra(project, {"bin/tool": program(opens=["libroca.so.1"])})
    assert project.findings("lint", host, opener) == set()


def test_package_with_its_own_loader_entry_needs_no_siblings(project, host):
    files = USES["loader entry"]() | {"/etc/ld.so.conf.d/z.conf": "/opt/rocm/lib\n"}
    assert project.findings("lint", host, extra(project, files)) == set()


@pytest.mark.parametrize("relation", ["host", "host>=6.1.0", "host=6.0.2-1", "host=6.1.0-2"])
def test_sibling_must_be_required_at_the_exact_version(project, host, relation):
    loose = extra(project, {}, requires=[relation])
    assert project.findings("lint", host, loose) == {("loose-sibling-dependency", "extra")}


def test_devel_must_require_its_runtime_at_the_exact_version(project, host):
    devel = package(project, "arch", "host-devel", {"include/a.h": ""}, requires=["host>=6"])
    assert project.findings("lint", host, devel) == {("loose-devel-dependency", "host-devel")}


def test_application_of_another_version_is_no_sibling(project, host):
    application = extra(project, {}, requires=["host>=6"], version="2.0")
    assert project.findings("lint", host, application) == set()


def test_equal_file_in_two_packages_is_found_unless_they_are_alternatives(project, host):
    files = {"share/data/table": ""}
    assert project.findings("lint", host, extra(project, files)) == {
        ("path-in-two-packages", "share/data/table")
    }
    assert project.findings("lint", host, extra(project, files, conflicts=["host"])) == set()


def test_one_package_in_both_formats_shares_no_path(project, host):
    assert project.findings("lint", host, package(project, "rpm", "host", host_files())) == set()


def test_licence_text_must_come_with_each_package(project, host):
    bare = package(project, "arch", "docs", {"share/html/index": ""})
    assert project.findings("lint", host, bare) == {("missing-licence", "docs")}


def test_sibling_that_was_not_given_is_said_to_be_unchecked(project, host):
    user = extra(project, {}, requires=[*HOST, "glibc"])
    assert "not checked: what is required from host;" in project.run("lint", user).stderr
    assert "required from" not in project.run("lint", host, user).stderr


def test_signatures_beside_the_packages_are_passed_over(project, host):
    (project.root / f"{host}.sig").write_bytes(b"\x89\x02")
    assert project.findings("lint", host, f"{host}.sig") == set()


WAIVER = """
[[waiver]]
releases = "==6.1.*"
rule = "unresolved-soname"
subjects = ["libnowhere.so.1"]
reason = "Only a test tool needs it."
"""


def test_recipe_lends_its_waivers_and_sonames_to_built_packages(project):
    project.write_recipe(["part"], WAIVER + '[sonames]\n"libother.so.2" = "other"')
    files = host_files() | {"bin/tool": program(["libnowhere.so.1", "libother.so.2"])}
    built = package(project, "arch", "host", files)
    assert len(project.findings("lint", built)) == 2
    assert project.findings("lint", "--recipe", project.name, built) == set()

    later = package(project, "arch", "host", files, version="6.2.0")
    assert project.findings("lint", "--recipe", project.name, later) == {
        ("unresolved-soname", "libnowhere.so.1")
    }
    assert "nonesuch" in project.refused("lint", "--recipe", "nonesuch", built)


def test_plan_is_judged_by_the_conflicts_that_its_recipe_adds(project):
    project.bump({}, tables='[arch]\nconflicts = ["opencl-driver"]')
    assert project.findings() == {("broad-conflict", "opencl-driver")}


@pytest.mark.parametrize(
    ("pkgbase", "relation", "is_loose"),
    [("own", "host>=6.1.0", False), ("own", "host>=6.0", True), ("host", "host>=6.1.0", True)],
)
def test_only_another_pkgbase_may_take_a_later_release(pkgbase, relation, is_loose):
    host = Origin("host", "6.1.0", "1", pkgbase="host")
    devel = Origin("host-devel", "6.1.0", "2", (relation,), pkgbase=pkgbase)
    problems = list(loose_devel_dependency(Contents(Tree({}), packages=[host, devel])))
    assert bool(problems) == is_loose
