"""The built-in recipes, against the addresses that other projects have pinned at AMD."""

import csv
import re

import pytest

import debkit
from debkit import Deb
from rocmpack.gpu.targets import gpus_in_name
from rocmpack.lock.stale import source_at
from rocmpack.recipe.parse import built_in_text, parse_recipe
from rocmpack.system.release import parse_release
from support.needing import shared


def rows_of(path):
    with shared(f"data/{path}").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def source_of(archive_format, release, gfx=()):
    text = built_in_text(archive_format) + f"\n[slim]\ngfx = {list(gfx)}\n"
    return source_at(parse_recipe(text.encode(), "the recipe"), parse_release(release))


def any_ubuntu(url):
    return re.sub(r"/ubuntu\d{4}", "/ubuntu", url)


def pinned_debs():
    """Each release with its repository, less the driver's and the release candidates."""
    pairs = {(row["pkgver"], row["url"]) for row in rows_of("apt/opencl-amd-pins.tsv")}
    for table in shared("data/apt").glob("zml-*.tsv"):
        release = table.stem.removeprefix("zml-")
        pairs |= {(release, row["url"]) for row in rows_of(f"apt/{table.name}")}
    repositories = {(release, url.partition("/pool/")[0]) for release, url in pairs}
    return {(release, url) for release, url in repositories if re.search(r"/rocm/(?!.*_rc)", url)}


def test_addresses_of_debs_are_amds():
    pairs = pinned_debs()
    assert len(pairs) > 10
    for release, url in pairs:
        assert any_ubuntu(source_of("deb", release).url) == any_ubuntu(url)


def test_addresses_of_tarballs_are_amds():
    rows = rows_of("tarballs/pins.tsv")
    assert len(rows) == 12
    for row in rows:
        release = re.search(r"-([\d.]+)\.tar", row["url"])[1]
        source = source_of("tarball", release, gpus_in_name(row["url"])[:1])
        assert f"{source.url}/{source.tarballs[0]}" == row["url"]


@pytest.mark.parametrize(("gfx", "count"), [([], 25), (["gfx1100"], 1)])
def test_real_names_of_debs_resolve_for_all_gpus_or_for_one(project, gfx, count):
    rows = rows_of("apt/zml-7.14.0.tsv")
    names = {row["name"] for row in rows}
    stanzas = []
    for row in rows:
        depends = [name for name in names if name.startswith(row["name"] + "-gfx")]
        deb = Deb(row["name"], depends=depends, version=row["version"], build="")
        location = "pool/" + row["url"].partition("/pool/")[2]
        stanzas.append(debkit.stanza(deb, location, row["sha256"], 1000))
    debkit.write_index(project.mirror / "all", "\n".join(stanzas))
    roots, url = ["amdrocm-blas{series}"], "https://repo.amd.com/all"
    project.write_recipe(roots, f"[slim]\ngfx = {gfx}", key="debs", url=url)
    filenames = project.run("bump", "latest", "--dry-run").stdout.split()
    assert len([name for name in filenames if "-gfx" in name]) == count
