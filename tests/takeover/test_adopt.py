"""init --from, on the shapes that hand-written PKGBUILDs of ROCm have."""

import re
import tomllib

import pytest

from debkit import Deb
from support.project import LICENCE
from tarkit import Tarball

STABLE = "https://stable.repo.amd.com/rocm/core"
APT = "https://repo.radeon.com/rocm/apt"
TARBALL = "therock-dist-linux-multiarch-$pkgver.tar.gz"
DRIVER = "https://repo.radeon.com/amdgpu/6.1/ubuntu/pool/main/libdrm-amdgpu1_2.4-1.22.04_amd64.deb"
MIGRAPHX = "https://stable.repo.amd.com/rocm/migraphx/tarball/amdrocm10-migraphx-2.19.0.tar.gz"
RVS = "https://stable.repo.amd.com/rocm/extras/rvs/packages/ubuntu2604"
ADD_ONS = f"{MIGRAPHX} {RVS}/pool/main/amdrocm10-rvs_1.7.112-1077_amd64.deb"
NAMED = [
    {
        "name": "migraphx",
        "url": MIGRAPHX.rpartition("/")[0],
        "tarballs": ["amdrocm10-migraphx-2.19.0.tar.gz"],
    },
    {"name": "rvs", "url": RVS, "debs": ["amdrocm10-rvs"]},
]
ROCM = f"{STABLE}/tarball/{TARBALL}"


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
optdepends=('clinfo:  list platforms' ollama-rocm-bin)
provides=(opencl-driver rocm-core rocm "amdrocm-base=$pkgver" hip-dev)
conflicts=(opencl-driver opencl-amd rocm-gfx110X-bin 'rocm<6')
package() {
  replaces=(rocm-old-bin)
  backup=(etc/profile.d/old.sh opt/rocm/rdc.conf)
}
"""


def test_metadata_is_carried_over_unless_it_is_derived_or_wrong(project):
    recipe, said = adopted(project, f"{STABLE}/tarball/{TARBALL}", more=RELATIONS)
    assert recipe["arch"] == {
        "depends": ["python-yaml"],
        "optdepends": ["clinfo: list platforms", "ollama-rocm-bin"],
        "provides": ["rocm={version}", "amdrocm-base={version}", "hip-dev={version}"],
        "conflicts": ["rocm<6"],
        "replaces": ["rocm-old-bin"],
        "backup": ["opt/rocm/rdc.conf"],
    }
    assert "conflicts: rocm-gfx110X-bin (no Arch package has such a name)" in said
    project.publish_tarballs(Tarball(LICENCE))
    project.run("bump", "6.1")
    assert "\tprovides = rocm=6.1.0\n" in (project.out / ".SRCINFO").read_text()


def test_value_that_a_recipe_cannot_hold_is_left_behind(project):
    odd = "url=www.amd.com\ndepends=('two words')"
    recipe, said = adopted(project, f"{STABLE}/tarball/{TARBALL}", more=odd)
    assert not recipe.keys() & {"homepage", "arch"}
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
        ("https://example.invalid/tool-2.19.0.tar.gz", "a ROCm release"),
    ],
)
def test_pkgbuild_that_cannot_be_taken_over_is_refused_with_the_cause(project, sources, cause):
    write(project, sources)
    assert cause in project.refused("init", "--from", "PKGBUILD")


PEOPLE = """
# Maintainer: First <first@example.invalid>
# Co-Maintainer:  Second  <second@example.invalid>
#maintainer: Third
# Former maintainer: Fourth
# Contributors: Fifth <fifth@example.invalid>
#               Sixth <sixth at example dot invalid>
#   Release notes: <https://example.invalid>
"""


def test_everyone_is_carried_over(project):
    recipe, _ = adopted(project, ROCM, more=PEOPLE)
    assert recipe["maintainer"] == "First <first@example.invalid>"
    assert recipe["co_maintainers"] == ["Second <second@example.invalid>", "Third"]
    assert recipe["contributors"] == [
        "Fourth",
        "Fifth <fifth@example.invalid>",
        "Sixth <sixth at example dot invalid>",
    ]


@pytest.mark.parametrize(
    ("more", "published", "epoch"),
    [
        ("", "6.1.0-2", 0),
        ("epoch=2", "2:6.1.0-2", 2),
        ("pkgver=6.1", "6.1-2", 0),
        ("pkgver=24.10.60100 epoch=1", "1:24.10.60100-2", 2),
    ],
)
def test_published_version_is_remembered_and_can_be_passed(project, more, published, epoch):
    recipe, _ = adopted(project, ROCM, more=more)
    assert recipe["follows"] == {"version": published, "packages": ["trial-bin"]}
    assert recipe.get("epoch", 0) == epoch


SPLIT = """
pkgbase=trial
pkgname=(trial-dev trial-bin trial-gfx110x-bin trial-doc-bin rocblas-bin trial-odd-bin)
package_trial-dev() {
  pkgdesc="The headers"
  depends=("trial-bin=$pkgver" cmake)
}
"""


def test_each_package_keeps_its_name_or_is_said_to_end(project):
    recipe, said = adopted(project, ROCM, more=SPLIT)
    assert recipe["devel"] == {
        "name": "trial-dev",
        "description": "The headers",
        "arch": {"depends": ["cmake"]},
    }
    assert recipe["package"] == [
        {"name": "trial-gfx110x-bin", "gfx": ["gfx110x"]},
        {"name": "trial-doc-bin", "paths": ["share/doc"]},
        {"name": "rocblas-bin", "libraries": ["librocblas.so"]},
    ]
    assert recipe["follows"]["packages"][0] == "trial-bin"
    assert "trial-odd-bin" in recipe["follows"]["packages"]
    assert "the package trial-odd-bin: until a [[package]] claims" in said
    assert "The pkgbase was trial and is now trial-bin" in said


PACKAGE = """
package() {
  mkdir -p "$pkgdir"/{opt,usr/bin}
  cp -a opt/. "$pkgdir/opt/"
  ln -s /opt/rocm-$pkgver/bin/rocminfo "$pkgdir/usr/bin/rocminfo"
  ln -s ../../opt/rocm/core/bin/clinfo "$pkgdir/usr/bin"
  ln -s core/bin "$pkgdir/opt/rocm/bin"
  echo kfd > "$pkgdir/etc/modules-load.d/rocm.conf"
  echo /opt/rocm/lib > "$pkgdir/etc/ld.so.conf.d/rocm.conf"
  install -Dm644 rocm.sh "$pkgdir/etc/profile.d/rocm.sh"
  install -Dm644 70-kfd.rules -t "$pkgdir/usr/lib/udev/rules.d"
  sed -i s/python2/python3/ opt/rocm/bin/*
}
"""
PROFILE = """\
export ROCM_PATH=/opt/rocm
export PATH="$PATH:$ROCM_PATH/bin:${ROCM_PATH}/llvm/bin"
export LD_LIBRARY_PATH=/opt/rocm/lib64
# export PATH=/opt/rocm/old
append_path '/opt/rocm/core/libexec'
"""


def test_what_the_functions_make_is_carried_over_or_named_by_its_line(project):
    (project.root / "rocm.sh").write_text(PROFILE)
    recipe, said = adopted(project, f"{ROCM} rocm.sh", more=PACKAGE)
    assert recipe["add_to_path"] == ["llvm/bin", "libexec"]
    assert recipe["link"] == [
        {"path": f"/usr/bin/{name}", "target": f"../../opt/rocm/bin/{name}"}
        for name in ("rocminfo", "clinfo")
    ]
    assert recipe["file"] == [{"path": "/etc/modules-load.d/rocm.conf", "text": "kfd\n"}]
    named = re.findall(r"line \d+, (\S+ \S+ \S+)", said)
    assert named == [
        "install -Dm644 rocm.sh",
        "install -Dm644 70-kfd.rules",
        "sed -i s/python2/python3/",
    ]


def test_downloads_from_other_places_become_named_sources(project):
    recipe, said = adopted(project, f"{ADD_ONS} {ROCM}", pkgver="10.1.0")
    assert recipe["source"][1:] == NAMED
    assert "package" not in recipe
    assert "from elsewhere" not in said


@pytest.mark.parametrize(
    ("depends", "host"), [("ocl-icd", "rocm-bin"), ("'my-rocm-bin>=10'", "my-rocm-bin")]
)
def test_add_on_becomes_a_separate_package_of_its_rocm(project, depends, host):
    write(project, ADD_ONS, "10.1.0", f"depends=({depends})\nprovides=(migraphx rvs)")
    said = project.run("init", "--from", "PKGBUILD").stdout
    recipe = tomllib.loads((project.root / f"recipes/{host}.toml").read_text())
    assert recipe["source"] == NAMED
    assert recipe["package"] == [
        {
            "name": "trial-bin",
            "sources": ["migraphx", "rvs"],
            "separate": True,
            "arch": {"provides": ["rvs={version}"]},
        }
    ]
    assert "publish only the clone of trial-bin" in said
    assert "Next: rocmpack bump 10.1" in said


def test_add_on_for_a_recipe_that_exists_gives_the_tables_to_add(project):
    project.run("init", "rocm-bin")
    write(project, ADD_ONS, "10.1.0")
    tables = project.refused("init", "--from", "PKGBUILD").partition("add this to it:")[2]
    assert tomllib.loads(tables)["source"] == NAMED


def test_add_on_is_an_upgrade_that_leaves_its_rocm_alone(project):
    project.publish_tarballs(Tarball(LICENCE | {"share/a": "a"}, version="10.1.0"))
    add_on = project.mirror / MIGRAPHX.partition(".com/")[2]
    add_on.parent.mkdir(parents=True)
    add_on.write_bytes(Tarball({"share/migraphx/a": "a", "lib/b": "b"}).content())
    write(project, MIGRAPHX, "10.1.0")
    project.run("init", "--from", "PKGBUILD")
    project.run("bump", "10.1")
    srcinfo = (project.out / ".SRCINFO").read_text()
    assert re.findall(r"(?:pkgrel|depends|source) = (.*)", srcinfo) == [
        "3",
        MIGRAPHX,
        "rocm-bin>=10.1.0",
    ]
    host = (project.root / "out/rocm-bin/.SRCINFO").read_text()
    assert not re.search(r"(replaces|conflicts|provides|\tdepends) = trial-bin", host)


def test_package_that_the_recipe_does_not_give_is_replaced(project):
    project.publish_tarballs(Tarball(LICENCE | {"share/a": "a"}))
    adopted(project, ROCM, more="pkgname=(trial-bin trial-odd-bin)")
    project.run("bump", "6.1")
    assert "replaces = trial-odd-bin<" in (project.out / ".SRCINFO").read_text()


def test_companion_of_another_pkgbase_is_said_to_conflict(project):
    write(project, ROCM, more="pkgname=opencl-amd")
    assert "opencl-amd-dev is another pkgbase" in project.run("init", "--from", ".").stdout


PARTIAL = """
pkgdesc='ROCm {version} of {{name}}'
depends=(rocm-llvm 'comgr>=6')
optdepends=('rocm-gdb: for {name}')
provides=("rocm-ocl=2:$pkgver" "rocm-core=2:$pkgver")
conflicts=('migraphx<6' 'rocm-core<6')
"""


def test_what_is_said_of_archs_packages_is_kept_or_named_and_text_stays_text(project):
    project.publish_tarballs(Tarball(LICENCE | {".info/version": "6.1.0"}))
    _, said = adopted(project, ROCM, more=PARTIAL)
    assert "depends: rocm-llvm, comgr (the recipe has the tree to itself" in said
    assert "conflicts: migraphx, rocm-core (a range would weaken" in said
    project.run("bump", "6.1")
    lines = (project.out / ".SRCINFO").read_text().split("\n\t")
    assert {line.strip() for line in lines} >= {
        "optdepends = rocm-gdb: for {name}",
        "provides = rocm-ocl=2:6.1.0",
        "provides = rocm-core=2:6.1.0",
        "conflicts = rocm-core",
    }
    assert "pkgdesc = ROCm {version} of {{name}}" in lines
