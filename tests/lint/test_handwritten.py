import re

import pytest

from support import tools
from support.needing import shared

CORRECT = f"""\
pkgname=rocm-bin
pkgver=6.1.0
pkgrel=1
pkgdesc="Two  spaces,\xa0and one that does not break"
arch=(x86_64)
license=('MIT' 'Apache-2.0 WITH LLVM-exception' LicenseRef-AMD)
options=('!strip')
_repo=https://repo.radeon.com/rocm/rhel9/${{pkgver%.0}}/main
source=(local.patch)
sha256sums=(SKIP)
source_x86_64=(
  "$_repo"/{{rocblas,hipblas}}-4.1.0.60100-82.el9.x86_64.rpm  # it's (two)
)
source_x86_64+=("core.rpm::$_repo/rocm-core-6.1.0.60100-82.el9.x86_64.rpm")
sha256sums_x86_64=({"a" * 64} {"b" * 64} {"c" * 64})
package() {{
  echo /opt/rocm/lib > "$pkgdir/etc/ld.so.conf.d/rocm.conf"
  cp -a opt/rocm/llvm/lib "$pkgdir/opt/rocm/llvm/lib"
}}
"""
ICD = '  echo libamdocl64.so > "$pkgdir/etc/OpenCL/vendors/{}.icd"\n'
SPLIT = 'pkgname=(rocm-bin {0})\npackage_{0}() {{ depends=("{1}"); }}'
FAULTS = [
    ("checksum-count", "c" * 64, ""),
    ("checksum-count", "{rocblas,", "{rocfft,rocblas,"),
    ("skipped-checksum", "b" * 64, "'SKIP'"),
    ("plain-http", "https:", "http:"),
    ("moving-url", "${pkgver%.0}", "latest"),
    ("leftover-source", "6.1.0.60100-82", "6.0.2.60002-115"),
    ("leftover-source", "pkgver=6.1.0", "pkgver=6.2.0"),
    ("leftover-source", "$_repo/rocm-core-6.1.0.60100", "${_repo/6.1/6.0.2}/rocprofiler-sdk-0.4.0"),
    ("leftover-source", "rocm-core-6.1.0.60100-82.el9", "amdrocm-core7.13-7.13.0-1"),
    ("stripping-enabled", "'!strip'", "strip"),
    ("stripping-enabled", "options=", "# options="),
    ("non-spdx-licence", "'MIT'", "'custom:AMD'"),
    (
        "shadowing-loader-entry",
        "echo /opt/rocm/lib",
        r"printf '%s\n' /opt/rocm/lib /opt/rocm-$pkgver/lib/llvm/lib",
    ),
    ("shadowing-loader-entry", "{rocblas,", "{rocm-opencl-icd-loader,"),
    ("shadowing-loader-entry", "echo /opt/rocm/lib", "echo /opt/rocm/core/lib/rocm_sysdeps/lib"),
    ("broad-conflict", "pkgrel=1", "pkgrel=1\nconflicts=(opencl-driver)"),
    ("broad-conflict", "package() {", "package() {\n  conflicts+=('ocl-icd>=2')"),
    ("impossible-name", "pkgrel=1", "pkgrel=1\nconflicts=(rocm-gfx110X-bin)"),
    ("impossible-name", "pkgrel=1", "pkgrel=1\nconflicts_x86_64=(composablekernel-dev)"),
    ("impossible-name", "pkgrel=1", "pkgrel=1\ndepends=(librocblas-dev)"),
    ("impossible-name", "pkgrel=1", "pkgrel=1\noptdepends=('hip-devel: headers')"),
    ("impossible-name", "pkgname=rocm-bin", "pkgname=ROCm-bin"),
    ("unversioned-provides", "pkgrel=1", "pkgrel=1\nprovides=(rocm-core)"),
    ("mixed-releases", "6.1.0.60100-82.el9", "6.1.0.60100-82.el8"),
    ("prefix-is-link", "package() {", 'package() {\n  ln -sf rocm-$pkgver "${pkgdir}"/opt/rocm'),
    ("duplicate-icd", "package() {", "package() {\n" + ICD.format("a") + ICD.format("b")),
    ("loose-devel-dependency", "pkgname=rocm-bin", SPLIT.format("rocm-devel-bin", "rocm-bin")),
    ("loose-sibling-dependency", "pkgname=rocm-bin", SPLIT.format("rocm-doc-bin", "rocm-bin")),
    ("crlf-line-ends", "\n", "\r\n"),
]
HARMLESS = [
    ("pkgrel=1", 'pkgrel=1\nprovides=("rocm-core=$pkgver" opencl-driver libOpenCL.so)'),
    ("pkgrel=1", "pkgrel=1\nconflicts=(opencl-amd-dev)\ndepends=(libGL.so 'python: For Tools')"),
    ("pkgrel=1", "pkgrel=1\nconflicts=($(echo opencl-driver))"),
    ("pkgname=rocm-bin", SPLIT.format("rocm-devel-bin", "rocm-bin=$pkgver-$pkgrel")),
    ("pkgname=rocm-bin", SPLIT.format("rocm-devel-bin", "$(touch ran)")),
    ("package() {", "package() {\n" + ICD.format("a")),
    ("$_repo/rocm-core-6.1.0.60100", "https://repo.amd.com/rocm/extras/amdrocm10-rvs-1.7.0"),
    ("pkgname=", "\ufeff# A comment\npkgname="),
    ("pkgver=6.1.0", "pkgver=$(touch ran)"),
    ("source=(local.patch)", "source=($(touch ran; ls))"),
    ("source=(local.patch)", "source=(git+https://example.invalid/x.git)"),
    ("source=(local.patch)", "mapfile -t source < list"),
    ("options=('!strip')", "if true; then options=('!strip'); fi"),
    ("options=('!strip')", "_set() { options=('!strip'); }\n_set"),
    ("options=('!strip')", "source ./common.sh"),
    ("options=('!strip')", 'options=("${_from_the_environment[@]}")'),
    ("license=(", 'license=("`touch ran`" '),
    ("package() {", "[[ $_extra ]] && source_x86_64+=(https://example.invalid/x.rpm)\npackage() {"),
    ("package() {", "for x in a b; do source+=(https://h/$x); sha256sums+=(0); done\npackage() {"),
]


def rules(project, text):
    (project.root / "PKGBUILD").write_bytes(text.encode())
    return {rule for rule, _ in project.findings("lint", "PKGBUILD")}


@pytest.mark.parametrize(("rule", "old", "new"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_planted_fault_gives_its_finding_and_no_other(project, rule, old, new):
    assert rules(project, CORRECT.replace(old, new)) == {rule}
    project.run("lint", "--strict", "PKGBUILD", status=1)


@pytest.mark.parametrize(("old", "new"), HARMLESS)
def test_what_is_harmless_or_unknown_gives_no_finding_and_is_not_run(project, old, new):
    assert old in CORRECT
    assert rules(project, CORRECT.replace(old, new)) == set()
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("release", "directory", "expected"),
    [
        ("6.1", "lib", {"shadowing-loader-entry"}),
        ("6.1", "opencl/lib", set()),
        ("5.1", "opencl/lib", {"shadowing-loader-entry"}),
    ],
)
def test_opencl_loader_is_looked_for_where_its_release_has_it(
    project, release, directory, expected
):
    text = CORRECT.replace("{rocblas,", "{rocm-ocl-icd,")
    text = text.replace("echo /opt/rocm/lib", f"echo /opt/rocm/{directory}")
    text = text.replace("6.1", release).replace("60100", release.replace(".", "0") + "00")
    assert rules(project, text) == expected


def test_tarball_of_another_release_is_a_leftover(project):
    tarball = "https://repo.amd.com/rocm/tarball/therock-dist-linux-multiarch-6.0.2.tar.gz"
    text = CORRECT.replace("local.patch", tarball).replace("(SKIP)", f"({'d' * 64})")
    assert rules(project, text) == {"leftover-source"}


def test_content_rules_finding_is_at_the_line_that_shows_it(project):
    rules(project, CORRECT.replace("pkgrel=1", "pkgrel=1\nconflicts=(opencl-driver)"))
    (finding,) = project.report("lint", "PKGBUILD")
    assert finding["line"] == 4


def test_what_is_unknown_is_said_to_be_unchecked(project):
    rules(project, CORRECT.replace("('!strip')", "($(true))"))
    assert "could tell of options\n" in project.run("lint", "PKGBUILD").stderr


def test_srcinfo_is_compared_with_the_pkgbuild(project):
    rules(project, CORRECT)
    (project.root / ".SRCINFO").write_text(tools.makepkg(project.root, "--printsrcinfo").stdout)
    assert rules(project, CORRECT) == set()
    for old, new in (
        ("pkgrel=1", "pkgrel=2"),
        ("a" * 64, "d" * 64),
        ("pkgrel=1", "pkgrel=1\ndepends=(glibc)"),
    ):
        assert rules(project, CORRECT.replace(old, new)) == {"stale-srcinfo"}


def test_loader_entry_in_a_local_source_is_read(project):
    (project.root / "rocm.conf").write_text("/opt/rocm/lib\n/opt/amdgpu/lib64\n")
    text = CORRECT.replace("local.patch", "rocm.conf").replace(
        "echo /opt/rocm/lib >", "install -Dm644 rocm.conf"
    )
    assert rules(project, text) == {"shadowing-loader-entry"}


def test_real_pkgbuild_gets_its_real_faults_and_no_false_one(project):
    assert project.findings("lint", shared("data/recipes/rocm-bin-2.0.PKGBUILD")) == {
        ("plain-http", "http://repo.radeon.com"),
        ("moving-url", "http://repo.radeon.com/rocm/yum/rpm"),
        ("stripping-enabled", "options"),
        ("non-spdx-licence", "unknown"),
        ("shadowing-loader-entry", "/opt/rocm/opencl/lib/x86_64"),
    }


def test_only_reading_a_pkgbuild_needs_tree_sitter(project):
    absent = project.base / "absent"
    absent.mkdir()
    (absent / "tree_sitter.py").write_text("raise ImportError(name='tree_sitter')")
    without = {"env": {"PYTHONPATH": str(absent)}, "timeout": 60}
    project.bump({})
    (project.root / "PKGBUILD").write_text(CORRECT)
    assert project.run("lint", **without).stdout == "No findings\n"
    assert "pip install tree-sitter" in project.refused("lint", "PKGBUILD", **without)


def test_lint_of_a_repository_loads_no_reader_of_bash_and_no_writer_of_toml(project):
    project.bump({})
    loaded = project.run("lint", env={"PYTHONPROFILEIMPORTTIME": "1"}, timeout=60).stderr
    assert "rocmpack.plan" in loaded
    assert not re.findall(r"formats\.bash|handwritten|tree_sitter|tomlkit", loaded)
