"""Which archives a lock gets beyond the roots' closure, or short of it, and when that is stale."""

import hashlib

import pytest

import rpmkit
from debkit import Deb
from rpmkit import Rpm, library
from support.project import LICENCE, snapshot

STALE = ("stale-lock", "trial-bin")
HEADER = {"include/rocrand/rocrand.h": "header"}
GPUS = ("gfx90a", "gfx942", "gfx1100", "gfx1101")


def pinned(project):
    return sorted(name.removesuffix(".tsv") for name in snapshot(project.lock / "files"))


def offer(project, kind, *archives, tables="", source="unsigned = true"):
    """Publish rpms or debs, with a recipe whose one root is the first."""
    publish = project.publish if kind is Rpm else project.publish_debs
    publish(*archives)
    key = "rpms" if kind is Rpm else "debs"
    project.write_recipe([archives[0].name], tables, source=source, key=key)


def holding(soname, needs=()):
    return {f"lib/{soname}": library(soname, needs)}


def offer_holder(project, tables=""):
    top = Rpm("top", holding("libtop.so.1", ["libheld.so.1"]) | LICENCE)
    names = ("holder", "holder-asan", "holder6.1.0")
    offer(project, Rpm, top, *(Rpm(name, holding("libheld.so.1")) for name in names), tables=tables)


def test_rpm_with_a_needed_soname_is_pulled_in(project, gcc):
    offer_holder(project)
    assert "added holder, which has libheld.so.1" in project.run("bump", "6.1").stdout
    assert pinned(project) == ["holder", "top"]


def test_deb_with_a_needed_soname_is_found_by_its_usual_name(project, gcc):
    top = Deb("top", holding("libtop.so.1", ["libamd_comgr.so.2"]) | LICENCE)
    offer(project, Deb, top, Deb("comgr", holding("libamd_comgr.so.2")))
    assert "added comgr, which has libamd_comgr.so.2" in project.run("bump", "6.1").stdout


def test_host_archive_comes_with_its_kernels(project, gcc):
    offer(
        project,
        Rpm,
        Rpm("top", holding("libtop.so.1", ["libheld.so.1"]) | LICENCE),
        Rpm("held-host", holding("libheld.so.1")),
        Rpm("held", requires=["held-host", "held-gfx90a"]),
        Rpm("held-gfx90a"),
    )
    project.run("bump", "6.1")
    assert pinned(project) == ["held", "held-gfx90a", "held-host", "top"]


@pytest.mark.parametrize(
    "tables",
    [
        '[sonames]\n"libheld.so.1" = "held"',
        '[[waiver]]\nrule = "unresolved-soname"\nsubjects = ["libheld*"]\nreason = "Not used."',
    ],
)
def test_choice_that_drops_an_archive_calls_for_a_bump_that_raises_pkgrel(project, gcc, tables):
    offer_holder(project)
    project.run("bump", "6.1")
    offer_holder(project, tables)
    assert STALE in project.findings()
    project.run("bump", "6.1")
    assert pinned(project) == ["top"]
    assert project.pins["pkgrel"] == 2
    assert STALE not in project.findings()


def test_choice_that_changes_no_pin_leaves_the_lock_fresh(project, gcc):
    offer_holder(project)
    project.run("bump", "6.1")
    offer_holder(project, '[sonames]\n"libother.so.1" = "other"')
    assert STALE not in project.findings()


@pytest.mark.parametrize("table", ["keep", "expect"])
@pytest.mark.parametrize("kind", [Rpm, Deb])
@pytest.mark.parametrize("name", ["libmigraphx_c.so.3", "libmigraphx_c.so"])
def test_library_that_the_recipe_names_is_packaged(project, gcc, kind, table, name):
    top = kind("top", holding("libtop.so.1") | LICENCE)
    migraphx = kind("migraphx", holding("libmigraphx_c.so.3") | {"share/doc/m/LICENSE": "text"})
    offer(project, kind, top, migraphx, tables=f'[{table}]\nlibraries = ["{name}"]')
    project.run("bump", "6.1")
    assert f"lib/{name}" in project.staged()
    offer(project, kind, top, migraphx)
    assert STALE in project.findings()


@pytest.mark.parametrize(("kind", "name"), [(Rpm, "rocrand-devel"), (Deb, "rocrand-dev")])
def test_headers_that_miopen_includes_are_taken_or_named(project, gcc, kind, name):
    archives = kind("miopen-hip", holding("libMIOpen.so.1") | LICENCE), kind(name, HEADER)
    offer(project, kind, *archives)
    assert f"added {name} for include/rocrand" in project.run("bump", "6.1", status=None).stdout
    assert "include/rocrand/rocrand.h" in project.staged()
    offer(project, kind, *archives, source=f'unsigned = true\nskip = ["{name}"]')
    assert "has include/rocrand, which libMIOpen" in project.run("bump", "6.1", status=None).stdout


def test_what_rpms_want_from_outside_reaches_the_lock(project):
    requires = [
        *("python3-pyyaml >= 5", "perl(File::Which)", "libstdc++-devel(x86-64)", "(x or y)"),
        *("inside", "virtual", "skipped", "(x or inside)", "(z if absent)"),
        *("/bin/sh", "libc.so.6(GLIBC_2.34)(64bit)", "rtld(GNU_HASH)", "config(top)"),
    ]
    archives = Rpm("top", LICENCE, requires), Rpm("inside", provides=["virtual"]), Rpm("skipped")
    offer(project, Rpm, *archives, source='unsigned = true\nskip = ["skipped"]')
    project.run("bump", "6.1")
    expected = ["libstdc++-devel", "perl(File::Which)", "python3-pyyaml", "x | y"]
    assert project.pins["rpm"][1]["requires"] == expected


def test_weak_dependencies_of_an_rpm_reach_the_lock(project):
    top = Rpm("top", LICENCE)
    offer(project, Rpm, top)
    digest = hashlib.sha256(top.content()).hexdigest()
    weak = '<rpm:recommends><rpm:entry name="pciutils"/></rpm:recommends></format>'
    record = rpmkit.record(top, top.filename, digest, len(top.content()))
    rpmkit.write_metadata(project.repository(), {"primary": [record.replace("</format>", weak)]})
    project.run("bump", "6.1")
    assert project.pins["rpm"][0]["recommends"] == ["pciutils"]


def test_what_debs_want_from_outside_reaches_the_lock(project):
    depends = ["python3:any (>= 3.10)", "libstdc++-11-dev | libstdc++-12-dev", "inside"]
    fields = {"Recommends": "pciutils, inside", "Pre-Depends": "libc6"}
    offer(project, Deb, Deb("top", LICENCE, depends, fields=fields), Deb("inside"))
    project.run("bump", "6.1")
    top = project.pins["deb"][1]
    assert top["requires"] == ["libc6", "libstdc++-11-dev | libstdc++-12-dev", "python3"]
    assert top["recommends"] == ["pciutils"]


def offer_gpus(project, kind, gfx):
    def device(gpu):
        return kind(f"amdrocm-blas-{gpu}", {f".kpack/blas_lib_{gpu}.kpack": gpu})

    top = kind("blas", LICENCE, [f"amdrocm-blas-{gpu}" for gpu in GPUS])
    offer(project, kind, top, *map(device, GPUS), tables=f"[slim]\ngfx = {gfx}")


@pytest.mark.parametrize("kind", [Rpm, Deb])
def test_other_gpus_are_not_downloaded(project, server, kind):
    offer_gpus(project, kind, ["gfx110X"])
    project.run("bump", "6.1", status=None)
    assert pinned(project) == ["amdrocm-blas-gfx1100", "amdrocm-blas-gfx1101", "blas"]
    assert [path for path, _ in server.requests if "gfx9" in path] == []


@pytest.mark.parametrize(
    ("gfx", "is_stale"), [(["gfx1100"], False), (["gfx1100", "gfx942"], True), ([], True)]
)
def test_widening_gfx_makes_the_lock_stale(project, gfx, is_stale):
    offer_gpus(project, Rpm, ["gfx1100", "gfx1101"])
    project.run("bump", "6.1", status=None)
    offer_gpus(project, Rpm, gfx)
    assert (STALE in project.findings()) == is_stale
    project.run("bump", "6.1", status=None)
    assert STALE not in project.findings()


def test_gpu_that_the_release_lacks_is_refused_with_those_that_it_has(project):
    offer_gpus(project, Rpm, ["gfx1030"])
    assert "gfx90a, gfx942, gfx1100, gfx1101" in project.refused("bump", "6.1")


@pytest.mark.parametrize(
    ("package", "spare"),
    [
        ("rocprim", Rpm("primitives", provides=("cmake(rocPRIM)",))),
        ("rocm_smi", Deb("rocm-smi-dev")),
        ("rocfft", Deb("amdrocm-fft-dev6.1")),
    ],
)
def test_archive_that_has_a_missing_cmake_package_is_named_and_not_taken(project, package, spare):
    config = {"lib/cmake/part/part-config.cmake": f"find_dependency({package})\n"}
    part = type(spare)("part", LICENCE | config)
    if isinstance(spare, Rpm):
        project.publish(part, spare, Rpm("rocprim-devel6.1.0", provides=spare.provides))
        project.write_recipe(["part"])
    else:
        project.publish_debs(part, spare)
        project.write_recipe(["part"], key="debs")
    assert f"AMD ships it in {spare.name}" in project.run("bump", "6.1", status=None).stdout
    assert [path.name for path in (project.lock / "files").iterdir()] == ["part.tsv"]
