"""init --from, on the shapes that hand-written PKGBUILDs of ROCm have."""

import tomllib

import pytest

from debkit import Deb
from support.project import LICENCE
from tarkit import Tarball

STABLE = "https://stable.repo.amd.com/rocm/core"
APT = "https://repo.radeon.com/rocm/apt"
TARBALL = "therock-dist-linux-multiarch-$pkgver.tar.gz"
DRIVER = "https://repo.radeon.com/amdgpu/6.1/ubuntu/pool/main/libdrm-amdgpu1_2.4-1.22.04_amd64.deb"


def write(project, sources, pkgver="6.1.0", more=""):
    text = f"pkgname=trial-bin\npkgver={pkgver}\npkgrel=2\nsource=({sources})\n{more}\n"
    (project.root / "PKGBUILD").write_text(text)


def adopted(project, sources, **options):
    write(project, sources, **options)
    said = project.run("init", "--from", "PKGBUILD").stdout
    return tomllib.loads(project.recipe_file.read_text()), said


SOURCES = {
    "classic debs, beside the driver's": (
        f"{DRIVER} {APT}/6.1/pool/main/{{a/a,b/b-dev}}_1.0.60100-82~22.04_amd64.deb",
        {"url": APT + "/{release}", "debs": ["a", "b-dev"], "suite": "jammy"},
    ),
    "a twin, renamed and escaped": (
        f"x.tar.gz::{APT}/6.1/pool/proprietary/a/alt6.1.0_1.0.60100-82%7E24.04_amd64.deb",
        {
            "url": APT + "/{release}",
            "debs": ["alt{version}"],
            "suite": "noble",
            "component": "proprietary",
        },
    ),
    "debs from a moving directory": (
        "http://repo.radeon.com/rocm/apt/debian/pool/main/a/a/a_1.0.50002-72_all.deb",
        {"url": APT + "/{release}", "debs": ["a"], "suite": "ubuntu"},
    ),
    "today's debs": (
        f"{STABLE}/packages/ubuntu2604/pool/main/amdrocm-blas10.2{{,-gfx1151}}_10.2.0-2_amd64.deb",
        {
            "url": f"{STABLE}/packages/ubuntu2604",
            "debs": ["amdrocm-blas{series}", "amdrocm-blas{series}-gfx1151"],
        },
    ),
    "today's rpms": (
        f"{STABLE}/packages/rhel10/x86_64/amdrocm-blas10.0-gfx90a-10.0.0-4.x86_64.rpm",
        {"url": f"{STABLE}/packages/rhel10/x86_64", "rpms": ["amdrocm-blas{series}-gfx90a"]},
    ),
    "a tarball from elsewhere, of the package's version": (
        "https://example.invalid/6.1/rocm-sdk-$pkgver.tar.xz",
        {"url": "https://example.invalid/{release}", "tarballs": ["rocm-sdk-{version}.tar.xz"]},
    ),
    "a tarball, beside sources": (
        f"https://github.com/a/b/archive/b-1.0.tar.gz fix.patch {STABLE}/tarball/{TARBALL}",
        {"url": f"{STABLE}/tarball", "tarballs": ["therock-dist-linux-multiarch-{version}.tar.gz"]},
    ),
}


@pytest.mark.parametrize("shape", SOURCES)
def test_downloads_become_a_source_for_any_release(project, shape):
    sources, expected = SOURCES[shape]
    recipe, _ = adopted(project, sources)
    assert recipe["source"] == expected


def test_recipe_of_debs_bumps_and_rests_on_the_built_in_one(project):
    deb = Deb("rocm-core", LICENCE, scripts={"postinst": "#!/bin/sh\n"})
    project.publish_debs(deb, suite="jammy")
    _, said = adopted(project, f"{DRIVER} {APT}/6.1/pool/main/r/rocm-core/{deb.filename}")
    assert "1 source from elsewhere: libdrm-amdgpu1" in said
    assert "Next: rocmpack bump 6.1" in said
    project.recipe_file.write_text(project.recipe_file.read_text() + "unsigned = true\n")
    project.run("bump", "6.1")
    assert project.findings() == {("no-maintainer", "maintainer")}


def test_recipe_from_amds_former_host_follows_to_the_new_one(project):
    old_address = f"https://repo.amd.com/rocm/tarball-multi-arch/{TARBALL}"
    _, said = adopted(project, old_address, pkgver="7.14.0")
    assert "Next: rocmpack bump 7.14" in said
    project.publish_tarballs(Tarball(LICENCE, version="10.1.0"))
    project.run("bump", "10.1")
    assert project.pins["url"] == f"{STABLE}/tarball"


RELATIONS = """
depends=(ocl-icd gcc-libs numactl python-yaml 'glibc>=2.38' $(uname))
optdepends=('clinfo:  list platforms')
provides=(opencl-driver rocm-core rocm "amdrocm-base=$pkgver" hip-dev)
conflicts=(opencl-driver opencl-amd rocm-gfx110X-bin 'rocm<6')
package() {
  replaces=(rocm-old-bin)
  backup=(etc/profile.d/trial-bin.sh)
}
"""


def test_metadata_is_carried_over_unless_it_is_derived_or_wrong(project):
    recipe, said = adopted(project, f"{STABLE}/tarball/{TARBALL}", more=RELATIONS)
    assert recipe["arch"] == {
        "depends": ["python-yaml"],
        "optdepends": ["clinfo: list platforms"],
        "provides": ["rocm={version}", "amdrocm-base={version}"],
        "conflicts": ["rocm<6"],
        "replaces": ["rocm-old-bin"],
        "backup": ["etc/profile.d/trial-bin.sh"],
    }
    assert "conflicts: rocm-gfx110X-bin (no Arch package has such a name)" in said
    assert "--pkgrel 3" in said
    project.publish_tarballs(Tarball(LICENCE))
    project.run("bump", "6.1")
    assert "\tprovides = rocm=6.1.0\n" in (project.out / ".SRCINFO").read_text()


def test_value_that_a_recipe_cannot_hold_is_left_behind(project):
    odd = "url=www.amd.com\ndepends=('two words')"
    recipe, said = adopted(project, f"{STABLE}/tarball/{TARBALL}", more=odd)
    assert recipe.keys() == {"name", "source"}
    assert "homepage: a recipe cannot hold www.amd.com" in said


def test_pkgbuild_saved_on_windows_gives_the_same_recipe(project):
    clean, _ = adopted(
        project, f"{STABLE}/tarball/{TARBALL}", more="# Maintainer: A  \n" + RELATIONS
    )
    project.recipe_file.unlink()
    pkgbuild = project.root / "PKGBUILD"
    pkgbuild.write_text(pkgbuild.read_text(), encoding="utf-8-sig", newline="\r\n")
    project.run("init", "--from", "PKGBUILD")
    assert tomllib.loads(project.recipe_file.read_text()) == clean


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ("$(cat list)", "only running it could tell"),
        ("https://github.com/ROCm/rocBLAS/archive/rocm-6.1.0.tar.gz", "no prebuilt rpm, deb or"),
        (DRIVER, "belongs to AMD's driver"),
        ("https://example.invalid/rocblas_4.1-1_amd64.deb", "not in an apt repository's pool"),
        (f"{STABLE}/tarball/therock-dist-linux-multiarch-10.1.0a20260823.tar.gz", "a ROCm release"),
        ("https://stable.repo.amd.com/x/amdrocm10-migraphx-2.19.0.tar.gz", "a ROCm release"),
    ],
)
def test_pkgbuild_that_cannot_be_taken_over_is_refused_with_the_cause(project, sources, cause):
    write(project, sources)
    assert cause in project.refused("init", "--from", "PKGBUILD")
