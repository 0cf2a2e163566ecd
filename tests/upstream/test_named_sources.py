"""An add-on from a second source, from the recipe to the installed packages."""

import json
import re
from pathlib import Path

import pytest

import debkit
import rpmkit
from debkit import Deb
from rpmkit import Rpm
from support.binaries import library
from support.project import FORMATS, LICENCE, TARBALL_NAME
from support.tools import build_arch, build_rpm, pacman_install, rpm_install
from tarkit import Tarball

PLACE = "rocm/migraphx"
URL = f"https://stable.repo.amd.com/{PLACE}"
NAME = "amdrocm10-migraphx"
OWN_LICENCE = {"share/doc/migraphx/LICENSE": "the add-on's licence\n"}
ADD_ON = OWN_LICENCE | {"share/migraphx/data": "add-on"}
CLAIM = '[[package]]\nname = "trial-extras-bin"\nsources = ["migraphx"]\n'
MANUAL = Path(__file__).parents[2] / "docs/sources.md"


def publish_main(project, form, files, version="6.1.0"):
    files = LICENCE | files
    if form == "rpm":
        project.publish(Rpm("part", files))
    elif form == "deb":
        project.publish_debs(Deb("part", files))
    else:
        project.publish_tarballs(Tarball(files, version=version))


def publish_add_on(project, form, files=ADD_ON, version="2.19.0"):
    """Gives the lines of its source."""
    directory = project.mirror / PLACE
    fields = {"version": version, "build": "7", "prefix": "/opt/rocm-extras-10"}
    if form == "rpm":
        rpmkit.publish(directory, [Rpm(NAME, files, **fields)])
    elif form == "deb":
        debkit.publish(directory, [Deb(NAME, files, **fields)])
    else:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{NAME}-{version}.tar.gz").write_bytes(Tarball(files, top="top/").content())
        return f'url = "{URL}"\ntarballs = ["{NAME}-{version}.tar.gz"]'
    return f'url = "{URL}"\n{form}s = ["{NAME}"]\nunsigned = true'


def write_recipe(project, form, add_on, tables=CLAIM):
    tables = f'[[source]]\nname = "migraphx"\n{add_on}\n{tables}'
    if form == "tarball":
        project.write_recipe([TARBALL_NAME], tables, key="tarballs", source="")
    else:
        project.write_recipe(["part"], tables, key=f"{form}s")
    text = project.recipe_file.read_text()
    project.recipe_file.write_text(text.replace("\n[source]", "\n[[source]]"))


def set_up(project, main="rpm", add_on="tarball", files=ADD_ON, tables=CLAIM):
    publish_main(project, main, {"share/a": "main"})
    write_recipe(project, main, publish_add_on(project, add_on, files), tables)


def answer(project, *arguments, **options):
    return json.loads(project.run(*arguments, "--format", "json", **options).stdout)


def named_pins(project):
    [source] = project.pins["named"]
    [pins] = (source[form] for form in FORMATS if form in source)
    return pins


@pytest.mark.parametrize("main", FORMATS)
@pytest.mark.parametrize("add_on", FORMATS)
def test_formats_mix_in_one_tree_and_one_bill_of_materials(project, main, add_on):
    set_up(project, main, add_on)
    project.run("bump", "latest")
    assert project.findings() == set()
    [pin] = named_pins(project)
    assert (project.pins["release"], pin["name"], pin["version"]) == ("6.1.0", NAME, "2.19.0")

    tree = project.staged("--package", "trial-extras-bin")
    assert (tree["share/a"], tree["share/migraphx/data"]) == (b"main", b"add-on")
    assert "share/migraphx/data" not in project.staged()

    listed = {part["name"]: part for part in json.loads(project.run("sbom").stdout)["components"]}
    assert listed[NAME]["hashes"][0]["content"] == pin["sha256"]
    assert listed[NAME]["externalReferences"][0]["url"] == f"{URL}/{pin['location']}"


@pytest.mark.parametrize("add_on", FORMATS)
def test_replaced_add_on_is_news_and_stops_bump_at_any_release(project, server, add_on):
    set_up(project, add_on=add_on)
    project.run("bump", "6.1")
    assert answer(project, "outdated")["republished"] == []
    publish_add_on(project, add_on, ADD_ON | {"share/migraphx/more": "x" * 9999})
    [pin] = named_pins(project)
    assert answer(project, "outdated")["republished"] == [Path(pin["location"]).name]

    later = Rpm("part", LICENCE, version="1.0.0.60200", prefix="/opt/rocm-6.2.0")
    project.publish(later, release="6.2")
    for release in ("6.1", "6.2"):
        assert "added: share/migraphx/more" in project.refused("bump", release)
    project.run("bump", "6.1", "--accept-republished")


@pytest.mark.parametrize("add_on", FORMATS)
def test_next_version_of_an_add_on_is_no_release_and_no_replacement(project, add_on):
    set_up(project, add_on=add_on)
    project.run("bump", "6.1")
    names = sorted(path.name for path in (project.lock / "files").iterdir())
    lines = publish_add_on(project, add_on, version="7.0.0")
    assert answer(project, "outdated")["newer"] == []
    write_recipe(project, "rpm", lines)
    project.run("bump", "latest")
    assert (project.pins["release"], named_pins(project)[0]["version"]) == ("6.1.0", "7.0.0")
    assert sorted(path.name for path in (project.lock / "files").iterdir()) == names


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2.19.0", "2.20.0", f"asks for {NAME}-2.20.0.tar.gz"),
        (PLACE, "elsewhere", "the source migraphx in recipes/trial-bin.toml has changed"),
        ('"migraphx"\n', '"migraphx"\nreleases = ">=7"\n', "no longer uses"),
        ('"migraphx"\n', '"other"\n', "no longer uses"),
    ],
)
def test_change_of_a_named_source_stales_the_lock(project, old, new, cause):
    set_up(project, tables="")
    project.run("bump", "6.1")
    project.recipe_file.write_text(project.recipe_file.read_text().replace(old, new))
    [finding] = project.report("lint")
    assert finding["rule"] == "stale-lock"
    assert cause in finding["message"]


def test_new_source_stales_the_lock_and_one_out_of_range_is_not_asked(project):
    project.bump({"share/a": "main"})
    write_recipe(project, "rpm", publish_add_on(project, "tarball"))
    assert ("stale-lock", "trial-bin") in project.findings()
    write_recipe(project, "rpm", f'releases = ">=10"\nurl = "{URL}/absent"\nrpms = ["a"]')
    project.run("bump", "6.1")
    assert "named" not in project.pins


def test_missing_tarball_is_named_with_those_that_there_are(project):
    set_up(project)
    project.run("bump", "6.1")
    tarball = project.mirror / PLACE / f"{NAME}-2.19.0.tar.gz"
    tarball.rename(tarball.with_name(f"{NAME}-2.20.0.tar.gz"))
    message = project.refused("bump", "6.1")
    assert "the source migraphx cannot be had for 6.1" in message
    assert f"its directory has {NAME}-2.20.0.tar.gz" in message
    assert answer(project, "outdated")["republished"] == [tarball.name]


@pytest.mark.parametrize("main", ["deb", "tarball"])
@pytest.mark.parametrize("winner", [NAME, "migraphx"])
def test_other_bytes_at_one_path_need_a_conflict(project, main, winner):
    set_up(project, main, files=ADD_ON | LICENCE | {"share/a": "mine"}, tables="")
    project.run("bump", "6.1", status=1)
    assert [subject for _, subject in project.findings()] == ["share/a"]
    conflict = f'[[conflict]]\npaths = ["share/a"]\nwinner = "{winner}"\n'
    project.recipe_file.write_text(project.recipe_file.read_text() + conflict)
    project.run("render")
    assert project.staged()["share/a"] == b"mine"


@pytest.mark.parametrize(("needs", "status"), [("libamdhip64.so.6", 0), ("libamdhip64.so.7", 1)])
def test_add_on_must_link_against_the_pinned_release(project, gcc, needs, status):
    hip = Rpm("hip", {"lib/libamdhip64.so.6": library("libamdhip64.so.6")})
    set_up(project, files=ADD_ON | {"lib/libmigraphx.so.2": library("libmigraphx.so.2", [needs])})
    project.publish(Rpm("part", LICENCE), hip)
    project.run("bump", "6.1", status=status)
    if status:
        assert ("unresolved-soname", needs) in project.findings()
    else:
        assert [pin["name"] for pin in project.pins["rpm"]] == ["hip", "part"]


def test_repository_gives_what_was_built_for_the_release(project):
    set_up(project, add_on="rpm")
    versions = ("2.9.rocm6.0.0", "2.10.rocm6.1.0", "2.11.rocm6.2.0", "2.12~rc1")
    rpmkit.publish(project.mirror / PLACE, [Rpm(NAME, version=version) for version in versions])
    assert f"{NAME}-2.10.rocm6.1.0-" in project.run("bump", "6.1", "--dry-run").stdout


def test_add_on_from_the_releases_own_repository_brings_only_what_is_new(project):
    add_on = Rpm("migraphx", ADD_ON, requires=("part", "half"))
    twin = Rpm("part6.1.0", LICENCE, provides=("part",))
    project.publish(Rpm("part", LICENCE), twin, add_on, Rpm("half", {"share/half": "h"}))
    source = 'url = "https://repo.radeon.com/rocm/rhel9/{release}/main"\nunsigned = true\n'
    write_recipe(project, "rpm", source + 'rpms = ["migraphx"]')
    project.run("bump", "6.1")
    assert [pin["name"] for pin in named_pins(project)] == ["half", "migraphx"]

    write_recipe(project, "rpm", source + 'rpms = ["part"]')
    assert "two sources bring an archive named part" in project.refused("bump", "6.1")


def test_each_source_is_held_to_its_own_key(project, signer):
    amd, other = signer("amd", algorithm="ed25519"), signer("other", algorithm="ed25519")
    project.env["ROCMPACK_KEY"] = str(amd.export(project.base / "amd.key"))
    other.export(project.mirror / "other.key")
    project.publish(Rpm("part", LICENCE, sign=amd))
    source = f'url = "{URL}"\nrpms = ["{NAME}"]\nkey_url = "https://example.invalid/other.key"'
    write_recipe(project, "rpm", source)
    project.recipe_file.write_text(project.recipe_file.read_text().replace("unsigned = true", ""))

    for sign, cause in ((None, "is not signed"), (amd, f"not by {other.fingerprint}")):
        rpmkit.publish(project.mirror / PLACE, [Rpm(NAME, ADD_ON, sign=sign)])
        assert cause in project.refused("bump", "6.1")
    rpmkit.publish(project.mirror / PLACE, [Rpm(NAME, ADD_ON, sign=other)])
    project.run("bump", "6.1")
    pinned = [source["fingerprint"] for source in (project.pins, *project.pins["named"])]
    assert pinned == [amd.fingerprint, other.fingerprint]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "install"), [(build_arch, pacman_install), (build_rpm, rpm_install)]
)
def test_one_build_unpacks_several_formats(project, build, install):
    set_up(project, "deb", "tarball")
    rvs = Rpm("rvs", {"share/rvs": "rvs"}, version="1.7", prefix="/opt/rocm")
    rpmkit.publish(project.mirror / "rvs", [rvs])
    third = '[[source]]\nname = "rvs"\nurl = "https://x.invalid/rvs"\nrpms = ["rvs"]\n'
    project.recipe_file.write_text(project.recipe_file.read_text() + third + "unsigned = true")
    project.run("bump", "6.1")
    root = project.base / "root"
    install(root, *build(project.out, project.base / "built"))
    texts = [(root / "opt/rocm/share" / path).read_text() for path in ("a", "migraphx/data", "rvs")]
    assert texts == ["main", "add-on", "rvs"]


@pytest.mark.slow
def test_example_of_the_manual(project, signer, gcc):
    section = MANUAL.read_text().partition("## An add-on from a second source")[2]
    project.name = "my-rocm-bin"
    project.recipe_file.parent.mkdir()
    project.recipe_file.write_text(re.search(r"```toml\n(.*?)```", section, re.DOTALL)[1])
    amd = signer("amd", algorithm="ed25519")
    project.env["ROCMPACK_KEY"] = str(amd.export(project.base / "amd.key"))
    files = LICENCE | {"lib/libcore.so.1": library("libcore.so.1")}
    sdk = Deb("amdrocm-core-sdk10.1", files, version="10.1.0", prefix="/opt/rocm/core-10.1")
    debkit.publish(project.mirror / "rocm/core/packages/ubuntu2404", [sdk], sign=amd.clearsign)
    directory = project.mirror / PLACE / "tarball"
    directory.mkdir(parents=True)
    for version in ("2.19.0", "2.20.0"):
        linked = library("libmigraphx.so.2", ["libcore.so.1"], runpath="$ORIGIN")
        tarball = Tarball(OWN_LICENCE | {"lib/libmigraphx.so.2": linked, "share/v": version})
        (directory / f"{NAME}-{version}.tar.gz").write_bytes(tarball.content())

    project.run("bump", "10.1")
    project.commit()
    extras = project.root / "out/my-rocm-extras-bin"
    host_before = (project.out / "PKGBUILD").read_text()
    assert "migraphx" not in host_before
    assert ".deb" not in (extras / "PKGBUILD").read_text()

    project.recipe_file.write_text(project.recipe_file.read_text().replace("2.19", "2.20"))
    project.run("bump", "10.1")
    assert (project.out / "PKGBUILD").read_text() == host_before
    assert "pkgrel=2" in (extras / "PKGBUILD").read_text()

    packages = json.loads(project.run("sbom").stdout)["metadata"]["component"]["components"]
    versions = {package["properties"][0]["value"]: package["version"] for package in packages}
    assert versions == {"my-rocm-bin": "10.1.0-1", "my-rocm-extras-bin": "10.1.0-2"}

    root = project.base / "root"
    for out in (project.out, extras):
        pacman_install(root, *build_arch(out, project.base / out.name))
    assert (root / "opt/rocm/share/v").read_text() == "2.20.0"
