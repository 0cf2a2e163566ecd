import json
import re

import pytest

import rpmkit
from rocmpack.tree.paths import basename
from rpmkit import Rpm
from support.needing import shared
from support.project import LICENCE, snapshot

OFFERED = [
    *(Rpm(name) for name in ("a", "b", "c")),
    *(
        Rpm(name, provides=("virtual",))
        for name in ("plain", "plain6.1.0", "plain-rpath6.1.0", "plain-asan")
    ),
    *(Rpm(name, provides=("either", f"only-{name}")) for name in ("left", "right")),
    *(Rpm("many", version=version) for version in ("1.9", "1.10", "1.10~rc1")),
    Rpm("needs-b", requires=("b",)),
    Rpm("needs-old", requires=("many = 1.9",)),
    Rpm("bundle", provides=("libelf.so.1()(64bit)", "libelf.so.1(ELFUTILS_1.0)(64bit)")),
    Rpm("own", provides=("libown.so.1()(64bit)",)),
]


def closure(project):
    filenames = project.run("bump", "6.1", "--dry-run").stdout.split()
    names = (name.removesuffix("-82.el9.x86_64.rpm") for name in filenames)
    return sorted(name.removesuffix("-1.0.0.60100") for name in names)


@pytest.mark.parametrize(
    ("requires", "expected"),
    [
        (["a", "glibc", "/bin/sh", "perl >= 5.0"], ["a"]),
        (["virtual"], ["plain"]),
        (["either", "right"], ["right"]),
        (["many"], ["many-1.10"]),
        (["many < 1.10~rc1"], ["many-1.9"]),
        (["many", "needs-old"], ["many-1.9", "needs-old"]),
        (["libelf.so.1()(64bit)", "libelf.so.1(ELFUTILS_1.0)(64bit)"], []),
        (["libown.so.1()(64bit)"], ["own"]),
        (["(absent or b or c)"], ["b"]),
        (["(a or b)", "needs-b"], ["b", "needs-b"]),
        (["(a and (absent or c))"], ["a", "c"]),
        (["(a if b)"], []),
        (["(a if b else c)"], ["c"]),
        (["(a if b)", "(needs-b or c)"], ["a", "b", "needs-b"]),
        (["(either with only-left)"], ["left"]),
        (["(either without only-left)"], ["right"]),
    ],
)
def test_closure(project, requires, expected):
    project.publish(Rpm("top", requires=requires), *OFFERED)
    project.write_recipe(["top"])
    assert closure(project) == [*expected, "top"]


def test_real_ambiguity_names_both_rpms(project):
    project.publish(Rpm("top", requires=["either"]), *OFFERED)
    project.write_recipe(["top"])
    assert "left and right" in project.refused("bump", "6.1")


def test_skipped_rpm_and_what_only_it_needs_stay_out(project):
    project.publish(Rpm("top", requires=["a", "needs-b"]), *OFFERED)
    project.write_recipe(["top"], source='skip = ["needs-*"]\noptional = ["c", "absent"]')
    assert closure(project) == ["a", "c", "top"]


def test_dry_run_reads_only_the_primary_metadata_and_writes_nothing(project, server):
    project.publish(Rpm("rocm-ml-sdk", {"a": "a"}), Rpm("rocm-opencl-sdk"))
    done = project.run("bump", "6.1", "--dry-run")
    assert done.stdout.split() == [Rpm("rocm-ml-sdk").filename, Rpm("rocm-opencl-sdk").filename]
    assert "kB to download" in done.stderr
    assert [basename(path) for path, _ in server.requests] == ["repomd.xml", "primary.xml.gz"]
    assert snapshot(project.root) == {}
    assert not project.cache.exists()


@pytest.mark.parametrize(
    ("codec", "algorithm"), [("xz", "sha256"), ("zstd", "sha512"), ("", "sha1")]
)
def test_other_metadata_forms_give_the_same_pins(project, codec, algorithm):
    project.bump({"a": "a"})
    before = snapshot(project.lock)
    project.publish(Rpm("part", LICENCE | {"a": "a"}), codec=codec, algorithm=algorithm)
    project.run("bump", "6.1", "--cache", project.base / "other")
    assert snapshot(project.lock) == before


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (rpmkit.record(Rpm("part"), "../../etc/x.rpm", "0" * 64, 1), "no plain name"),
        (rpmkit.record(Rpm("part"), "$(id).rpm", "0" * 64, 1), "no plain name"),
        (rpmkit.record(Rpm("part"), "a.rpm", "../" * 20, 1), "checksum"),
        (rpmkit.record(Rpm("part"), "a.rpm", "0" * 64, 1 << 50), "past the limit"),
        (
            rpmkit.record(Rpm("part", requires=["(" * 99 + "a" + ")" * 99]), "a.rpm", "0" * 64, 1),
            "malformed",
        ),
        ("<package>", "not XML"),
    ],
    ids=range(6),
)
def test_bad_metadata_is_refused(project, record, cause):
    rpmkit.write_metadata(project.repository(), {"primary": [record]})
    project.write_recipe(["part"])
    assert cause in project.refused("bump", "6.1")


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "count"), [(" ", 70 << 20), ("<package/>", 9_000_000)])
def test_metadata_past_a_limit_is_refused(project, unit, count):
    rpmkit.write_metadata(project.repository(), {"primary": [unit * count]}, "zstd")
    project.write_recipe(["part"])
    assert "past the limit" in project.refused("bump", "6.1")


@pytest.mark.parametrize("release", ["6.3.4", "6.4.2", "7.0.2", "7.1.1", "7.2.1", "7.2.4"])
def test_built_in_recipe_resolves_amds_real_index(project, release):
    index = json.loads(shared(f"data/amd-indexes/rocm-{release}-metadata.json").read_text())
    records = []
    for package in index.values():
        for part in package["components"]:
            filename = basename(part["url"])
            name, version, build = filename.removesuffix(".x86_64.rpm").rsplit("-", 2)
            rpm = Rpm(
                name,
                requires=package["deps"],
                provides=[part["name"].replace("-rpath", "")],
                version=version,
                build=build,
            )
            records.append(rpmkit.record(rpm, filename, part["sha256"], 1000))
    rpmkit.write_metadata(project.repository(release), {"primary": records})
    filenames = project.run("bump", release, "--dry-run").stdout.split()
    names = {filename.rsplit("-", 2)[0] for filename in filenames}
    assert names >= {"miopen-hip", "rocblas", "rocm-device-libs", "rocm-opencl", "hipcc"}
    assert [name for name in names if re.search(f"rpath|asan|nvidia|{release}", name)] == []
