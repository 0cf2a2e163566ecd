"""What the packages say of themselves: derived, and changed by the recipe."""

import pytest

from debkit import Deb
from rpmkit import Rpm, executable, library
from support import tools
from support.building import check_pkgbuild, spec_of, spec_says, srcinfo
from support.project import LICENCE
from tarkit import Tarball

pytestmark = pytest.mark.usefixtures("gcc")

LLVM = Rpm("rocm-llvm", {"lib/llvm/bin/clang": "", "lib/llvm/bin/ld.lld": ""})
ADDITIONS = """
[arch]
depends = ["python", "numactl>=2", "!zlib"]
optdepends = ["clinfo: it's  for $(touch ran) \\"OpenCL\\""]
provides = ["rocm={version}", "!rocblas"]
conflicts = ["other<7", "!opencl-amd"]
replaces = ["old-bin"]
groups = ["rocm"]
backup = ["/opt/rocm/share/settings", "!/etc/profile.d/trial-bin.sh"]
[rpm]
requires = ["python3-pyyaml>=5", "(this or that)", "!libz.so.1"]
recommends = ["clinfo", "!python3"]
provides = ["rocm = {version}"]
conflicts = ["other < 7", "!rocm-core"]
obsoletes = ["old < {version}"]
config = ["share/settings", "!/etc/profile.d/trial-bin.sh"]
[devel]
name = "{stem}-headers-bin"
licences = ["Apache-2.0"]
arch.depends = ["cmake"]
rpm.requires = ["cmake"]
[[waiver]]
rule = "removed-dependency"
subjects = ["zlib", "libz.so.1"]
reason = "Every system has it."
"""


def core():
    files = {".info/version": "6.1.0", "lib/librocm-core.so.1": library("librocm-core.so.1")}
    return Rpm("rocm-core", files | LICENCE)


def blas():
    files = {
        "lib/librocblas.so.4": library("librocblas.so.4", ["libnuma.so.1", "libz.so.1"]),
        "lib/rocblas/library/TensileLibrary.dat": "",
        "bin/tool": executable("#!/usr/bin/python3\n"),
        "include/rocblas/rocblas.h": "",
        "share/settings": "",
    }
    return Rpm("rocblas", files)


@pytest.mark.slow
def test_arch_table_changes_what_is_derived(project):
    project.bump(core(), blas(), tables=ADDITIONS)
    check_pkgbuild(project)
    runtime = srcinfo(project)["trial-bin"]
    assert runtime["depends"] == ["glibc", "python", "numactl>=2"]
    assert runtime["optdepends"] == [
        "trial-headers-bin: headers and CMake files, to build against ROCm",
        'clinfo: it\'s for $(touch ran) "OpenCL"',
    ]
    assert runtime["provides"] == ["rocm-core=6.1.0", "rocm=6.1.0"]
    assert {"rocblas", "other<7"} <= set(runtime["conflicts"])
    assert "opencl-amd" not in runtime["conflicts"]
    assert runtime["replaces"] == ["old-bin"]
    assert runtime["groups"] == ["rocm"]
    assert runtime["backup"] == ["etc/ld.so.conf.d/trial-bin.conf", "opt/rocm/share/settings"]
    devel = srcinfo(project)["trial-headers-bin"]
    assert devel["depends"] == ["trial-bin=6.1.0-1", "cmake"]
    assert devel["license"] == ["Apache-2.0"]
    assert not list(project.base.rglob("ran"))


def test_rpm_table_changes_what_is_derived(project):
    project.bump(core(), blas(), tables=ADDITIONS)
    requires = spec_says(project, "REQUIRENEVRS")
    wanted = {"python3-pyyaml >= 5", "(this or that)", "libnuma.so.1()(64bit)"}
    assert wanted <= set(requires["trial-bin"])
    assert "libz.so.1()(64bit)" not in requires["trial-bin"]
    assert requires["trial-headers-bin"] == ["cmake", "trial-bin(x86-64) = 6.1.0-1"]
    assert spec_says(project, "RECOMMENDNEVRS")["trial-bin"] == ["clinfo"]
    assert "rocm = 6.1.0" in spec_says(project, "PROVIDENEVRS")["trial-bin"]
    conflicts = spec_says(project, "CONFLICTNEVRS")["trial-bin"]
    assert {"other < 7", "rocblas"} <= set(conflicts)
    assert "rocm-core" not in conflicts
    assert spec_says(project, "OBSOLETENEVRS")["trial-bin"] == ["old < 6.1.0"]
    runtime = tools.build_rpm(project.out, project.base / "top")[0]
    assert tools.rpm_query([runtime], "--configfiles") == [
        "/etc/ld.so.conf.d/trial-bin.conf",
        "/opt/rocm/share/settings",
    ]


@pytest.mark.parametrize(
    ("tables", "source", "name"),
    [
        ('[keep]\npaths = ["lib/llvm/bin/ld.lld"]', "", "rocm-llvm"),
        ('[keep]\npaths = ["lib/llvm/bin/ld.lld"]', "", "rocm-core"),
        ("", 'skip = ["rocm-core"]', "rocm-core"),
        ('[[rule]]\npaths = ["lib/librocblas.so*"]\nrole = "drop"', "", "rocblas"),
    ],
)
def test_part_of_an_official_package_conflicts_and_does_not_provide(project, tables, source, name):
    project.publish(
        core(), LLVM, blas(), Rpm("all", requires=["rocm-core", "rocm-llvm", "rocblas"])
    )
    project.write_recipe(["all"], tables, source=f"unsigned = true\n{source}")
    project.run("bump", "6.1", status=None)
    runtime = srcinfo(project)["trial-bin"]
    assert name in runtime["conflicts"]
    assert f"{name}=6.1.0" not in runtime["provides"]


@pytest.mark.parametrize(("dropped", "is_provided"), [("share", True), ("lib/libamd_*", False)])
def test_meta_is_provided_only_with_its_members(project, dropped, is_provided):
    names = ("libamd_comgr.so.2", "libhsa-runtime64.so.1")
    files = {f"lib/{name}": library(name) for name in names} | {"share/a": ""}
    rule = f'[[rule]]\npaths = ["{dropped}"]\nrole = "drop"'
    project.bump(files, Rpm("rocm-language-runtime"), tables=rule, status=None)
    provides = srcinfo(project)["trial-bin"]["provides"]
    assert ("rocm-language-runtime=6.1.0" in provides) == is_provided


@pytest.mark.parametrize(
    ("top", "tables", "provider"),
    [
        ("", "", "trial-bin"),
        ('provides_in = "devel"', "", "trial-devel-bin"),
        ('provides_in = "devel"', "[devel]\nmerge = true", "trial-bin"),
        ("", '[[package]]\nname = "blas-bin"\nlibraries = ["librocblas.so.4"]', "blas-bin"),
    ],
)
def test_only_the_provider_of_a_name_conflicts_with_it(project, top, tables, provider):
    project.bump(core(), blas(), top=top, tables=tables)
    packages = srcinfo(project)
    assert [name for name in packages if "rocblas=6.1.0" in packages[name]["provides"]] == [
        provider
    ]
    assert [name for name in packages if "rocblas" in packages[name]["conflicts"]] == [provider]


def test_no_package_conflicts_with_a_sibling_that_has_a_rivals_name(project):
    claim = '[[package]]\nname = "opencl-amd"\npaths = ["share/settings"]'
    project.bump(core(), blas(), tables=claim)
    assert "opencl-amd-dev" in srcinfo(project)["trial-bin"]["conflicts"]
    assert not any("opencl-amd" in package["conflicts"] for package in srcinfo(project).values())


def test_what_amd_requires_from_the_distro_is_a_dependency(project):
    project.bump(Rpm("amd-smi-lib", {"share/a": ""} | LICENCE, requires=["python3-pyyaml"]))
    arch = srcinfo(project)["trial-bin"]
    assert "python-yaml" in [
        entry.partition(":")[0] for entry in arch["depends"] + arch["optdepends"]
    ]
    rpm = spec_says(project, "REQUIRENEVRS")["trial-bin"]
    rpm += spec_says(project, "RECOMMENDNEVRS")["trial-bin"]
    assert "python3-pyyaml" in rpm


@pytest.mark.parametrize(
    ("formats", "expected"),
    [
        ("arch", {"PKGBUILD", ".SRCINFO", ".nvchecker.toml"}),
        ("rpm", {"trial-bin.spec", "trial-bin.rpmlintrc"}),
    ],
)
def test_formats_chooses_the_files(project, formats, expected):
    project.bump({"share/a": ""}, top=f'formats = ["{formats}"]')
    written = {path.name for path in project.out.iterdir() if not path.name.endswith(".rpm")}
    own = {".rocmpack-stamps", ".rocmpack-record"}
    assert written - own - {"LICENSE", ".gitignore", ".gitattributes"} == expected


def test_spec_leaves_the_distros_directories_alone(project):
    paths = [
        "/usr/lib/udev/rules.d/70-kfd.rules",
        "/usr/lib/systemd/system/kfd.service",
        "/usr/share/bash-completion/completions/rocm",
        "/usr/share/man/man1/rocm.1",
        "/etc/security/limits.d/rocm.conf",
        "/etc/modprobe.d/amdgpu.conf",
        "/usr/share/trial/data/a",
    ]
    files = "".join(f'[[file]]\npath = "{path}"\ntext = "a\\n"\n' for path in paths)
    project.bump({"share/a": ""}, tables=files)
    [package] = tools.build_rpm(project.out, project.base / "top")
    listing = tools.rpm_listing(package)
    assert {path.removeprefix("/") for path in paths} <= listing.keys()
    assert [path for path in listing if listing[path] is None and not path.startswith("opt/")] == [
        "usr/share/licenses/trial-bin",
        "usr/share/licenses/trial-bin/part",
        "usr/share/trial",
        "usr/share/trial/data",
    ]


def test_changelog_keeps_its_entries_as_text(project):
    project.bump({"share/a": ""})
    reason = "Fix 100% of %(touch ran) %{name}\\"
    project.run("render", "--next-release", "-m", reason)
    project.run("render", "--next-release", "-m", "%files")
    query = "[%{CHANGELOGNAME}\t%{CHANGELOGTEXT}\n]"
    printed = tools.run(
        "rpmspec", "-q", "--srpm", "--qf", query, spec_of(project), cwd=project.base
    )
    assert printed.stdout.splitlines() == [
        "M <m@example.invalid> - 6.1.0-3\t- %files",
        f"M <m@example.invalid> - 6.1.0-2\t- {reason}",
        "M <m@example.invalid> - 6.1.0-1\t- Repack ROCm 6.1.0",
    ]
    assert not list(project.base.rglob("ran"))


@pytest.mark.parametrize("archive_format", ["deb", "tarball"])
def test_provides_come_from_the_contents_in_any_format(project, archive_format):
    project.bump_as(archive_format, core().files | blas().files, status=None)
    runtime = srcinfo(project)["trial-bin"]
    assert runtime["provides"] == ["rocblas=6.1.0", "rocm-core=6.1.0"]
    assert runtime["conflicts"][:2] == ["rocblas", "rocm-core"]


def test_rpm_from_a_tarball_conflicts_with_the_rpms_of_its_contents(project):
    project.bump_tarball(Tarball(core().files | blas().files, version="10.1.0"), status=None)
    conflicts = spec_says(project, "CONFLICTNEVRS")["trial-bin"]
    assert {"amdrocm-base10.1", "amdrocm-blas", "rocblas", "rocm-core"} <= set(conflicts)
    assert "rocfft" not in conflicts


def test_rpm_from_debs_conflicts_with_the_rpms_of_their_names(project):
    project.bump_debs(Deb("rocblas", LICENCE), Deb("rocblas-dev", {"include/a.h": ""}))
    assert {"rocblas", "rocblas-devel"} <= set(spec_says(project, "CONFLICTNEVRS")["trial-bin"])


def test_rpm_requires_a_linked_library_by_its_soname_alone(project):
    files = {"lib/libhsa-runtime64.so.1": library("libhsa-runtime64.so.1", ["libdrm.so.2"])}
    project.bump(Rpm("hsa-rocr", files | LICENCE, requires=["libdrm"]))
    requires = spec_says(project, "REQUIRENEVRS")["trial-bin"]
    assert "libdrm.so.2()(64bit)" in requires
    assert "libdrm" not in requires


@pytest.mark.parametrize("tables", ["", "[devel]\nmerge = true"])
def test_static_archives_are_provided_wherever_devels_files_are(project, tables):
    project.bump({"lib/libone.a": "!<arch>\n", "share/a": "a"}, tables=tables)
    assert "%{name}-static = " in (project.out / "trial-bin.spec").read_text()
