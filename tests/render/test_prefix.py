"""Packages with a prefix of their own, beside each other and beside a default ROCm."""

import shlex
import subprocess
import sys

import pytest

import standin
from rpmkit import Rpm, executable, library, link
from support import tools
from support.building import (
    INSTALL,
    build,
    example_in,
    files_of,
    installed,
    spec_says,
    srcinfo,
    staged_files,
)
from support.needing import need, shared
from support.project import LICENCE, of_release
from support.releases import in_root, on_standin

pytestmark = pytest.mark.usefixtures("gcc")

PREFIX = 'prefix = "/opt/rocm-releases/{version}"'
HIP = "libamdhip64.so.6"
WHERE_HIP_IS = f"""
import ctypes
ctypes.CDLL({HIP!r})
print(next(line.split()[-1] for line in open("/proc/self/maps") if {HIP!r} in line))
"""


def bump(project, name, release, top=PREFIX, tables="", status=0):
    files = LICENCE | {
        f"lib/{HIP}": library(HIP),
        "lib/libamdocl64.so": library("libamdocl64.so"),
        "bin/hipconfig": executable(f"#!/bin/sh\necho {release}\n"),
        "bin/absolute": link(f"/opt/rocm-{release}.0/bin/hipconfig"),
        "include/a.h": "a",
        "/etc/udev/rules.d/70-amdgpu.rules": "",
    }
    project.name = name
    project.publish(of_release(release, "hip-runtime-amd", files), release=release)
    project.write_recipe(["hip-runtime-amd"], tables, top=f'maintainer = "M"\n{top}')
    return project.run("bump", release, "--recipe", name, status=status)


def test_only_the_modulefile_and_licences_lie_outside(project):
    bump(project, "trial-bin", "6.1")
    outside = {
        path for path in staged_files(project) if not path.startswith("opt/rocm-releases/6.1.0/")
    }
    texts = {
        f"usr/share/licenses/{name}/part/LICENSE.md" for name in ("trial-bin", "trial-devel-bin")
    }
    assert outside == {"usr/share/modulefiles/trial-bin/6.1.0", *texts}
    assert project.findings() == set()
    for package in srcinfo(project).values():
        assert not package["provides"] + package["conflicts"]
    assert spec_says(project, "CONFLICTNEVRS") == {"trial-bin": [], "trial-bin-devel": []}


def test_recipes_own_file_outside_the_prefix_is_a_finding(project):
    bump(project, "trial-bin", "6.1", tables='[[file]]\npath = "/etc/site.conf"\ntext = ""')
    assert project.findings() == {("leaves-prefix", "/etc/site.conf")}


def test_what_names_the_default_prefix_follows_to_this_one(project):
    tables = '[[link]]\npath = "bin/absolute"\ntarget = "/opt/rocm/bin/shell"\n'
    tables += '[[link]]\npath = "bin/climbing"\ntarget = "../../rocm/bin/shell"\n'
    tables += '[arch]\nbackup = ["opt/rocm/etc/c"]'
    files = {"bin/shell": executable("#!/bin/sh\n"), "etc/c": ""}
    files["bin/script"] = executable("#!/opt/rocm/bin/shell -e\n")
    project.bump(files, top='prefix = "/opt/r/{version}"', tables=tables)
    staged = project.staged()
    assert staged["/opt/r/6.1.0/bin/absolute"] == staged["/opt/r/6.1.0/bin/climbing"] == "-> shell"
    assert staged["/opt/r/6.1.0/bin/script"] == b"#!/opt/r/6.1.0/bin/shell -e\n"
    assert srcinfo(project)["trial-bin"]["backup"] == ["opt/r/6.1.0/etc/c"]


def test_rpath_into_the_default_prefix_is_a_finding(project):
    flags = ("-Wl,--disable-new-dtags",)
    hip = library(HIP, runpath="/opt/rocm/lib", flags=flags)
    project.bump({f"lib/{HIP}": hip}, top=PREFIX)
    assert ("leaves-prefix", f"lib/{HIP}") in project.findings()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prefix", "amds"),
    [
        ("/opt/rocm-6.1.0", "/opt/rocm-6.1.0"),
        ("/usr/local/rocm-6.1", "/opt/rocm/core-6.1"),
        ("/sw/a/b/rocm", "/opt/rocm"),
    ],
)
def test_any_prefix_builds_and_links_across_it_still_lead_there(project, work, prefix, amds):
    tables = '[[link]]\npath = "/usr/bin/tool"\ntarget = "/opt/rocm/bin/tool"\n'
    tables += '[[link]]\npath = "etc/site"\ntarget = "../../../etc/site"\n'
    tables += '[[file]]\npath = "/etc/site"\ntext = "site"\n'
    tables += '[[edit]]\npaths = ["bin/tool"]\nreplace = "old"\nwith = "new"\n'
    rpm = Rpm("part", LICENCE | {"bin/tool": "old", "include/a.h": ""}, prefix=amds)
    project.bump(rpm, top=f'prefix = "{prefix}"', tables=tables)
    packages = build(project, "rpm")
    assert files_of(packages, "rpm") == staged_files(project)
    root = work / "root"
    tools.rpm_install(root, *packages)
    assert (root / "usr/bin/tool").read_text() == "new"
    assert (root / prefix[1:] / "etc/site").read_text() == "site"
    tools.rpm(root, "-e", *tools.by_name(packages))
    assert not (root / prefix[1:]).exists()


def lmod():
    """Debian's cannot be installed beside Environment Modules, so it is only unpacked."""
    need("lua5.3", "tclsh")
    directory = standin.KEPT / "lmod"
    program = directory / "usr/share/lmod/lmod/libexec/lmod"
    if not program.exists():
        directory.mkdir(parents=True, exist_ok=True)
        tools.run("apt-get", "download", "lmod", cwd=directory, env=None)
        tools.run("dpkg", "-x", *directory.glob("*.deb"), directory)
    return f"LMOD_FAST_TCL_INTERP=no LMOD_IGNORE_CACHE=1 {program}"


def environment_modules():
    need("modulecmd")
    return "modulecmd"


def with_modules(root, program, script):
    """What a login shell prints, on a machine where `root`'s packages are installed."""
    start = f"""
        export MODULEPATH={root}/usr/share/modulefiles HOME={root}
        module() {{ eval "$({program} bash "$@")"; }}
        for profile in {root}/etc/profile.d/*.sh; do . "$profile"; done
    """
    return in_root(root, "bash", "-ec", start + script).stdout.splitlines()


@pytest.mark.standin
@pytest.mark.parametrize(("kind", "modules"), [("arch", environment_modules), ("rpm", lmod)])
def test_two_releases_install_beside_the_default_and_a_module_chooses(project, work, kind, modules):
    root = work / "root"
    merged = "[devel]\nmerge = true"
    bump(project, "default-bin", "6.1", top="", tables=merged)
    INSTALL[kind](root, *build(project, kind, "default"))
    default = installed(root)
    for release in ("6.1", "6.2"):
        bump(project, f"site-{release}", release, tables=merged)
        packages = build(project, kind, release)
        INSTALL[kind](root, *packages)
        if kind == "rpm":
            assert not [name for name in tools.rpm_query(packages, "--provides") if ".so" in name]
    assert default.items() <= installed(root).items()

    loaded = shlex.join([sys.executable, "-c", WHERE_HIP_IS])
    ask = f"echo $ROCM_PATH $(command -v hipconfig) $({loaded})"
    steps = ["", "module load site-6.2", "module purge; module load site-6.1/6.1.0", "module purge"]
    steps[2] += "; cat $OCL_ICD_VENDORS/*.icd"
    printed = with_modules(root, modules(), "".join(f"{step}\n{ask}\n" for step in steps))
    usual, newer, older = (
        f"{prefix} {prefix}/bin/hipconfig {prefix}/lib/{HIP}"
        for prefix in ("/opt/rocm", "/opt/rocm-releases/6.2.0", "/opt/rocm-releases/6.1.0")
    )
    assert printed == [usual, newer, "/opt/rocm-releases/6.1.0/lib/libamdocl64.so", older, usual]


def test_name_of_a_library_directory_stays_text_in_tcl(project):
    need("tclsh")
    odd = 'lib/a [exec touch ran] $b {"\\;'
    tables = f"[loader]\nexport = ['{odd}']"
    project.bump({f"{odd}/{HIP}": library(HIP)}, top=PREFIX, tables=tables, status=None)
    stubs = "proc unknown args {}\nproc prepend-path {name value} {puts $value}\n"
    script = stubs + project.staged()["/usr/share/modulefiles/trial-bin/6.1.0"].decode()
    printed = subprocess.check_output(["tclsh"], input=script, text=True, cwd=project.base)
    assert f"/opt/rocm-releases/6.1.0/{odd}" in printed.splitlines()


@pytest.mark.standin
def test_manuals_example_stays_in_its_series_and_loads():
    with on_standin("10.1-tar", name="rocm-10.1") as project:
        project.recipe_file.parent.mkdir()
        project.recipe_file.write_text(example_in("packages.md", "A prefix of its own"))
        project.run("bump", "latest")
        root = project.base / "root"
        project.run("stage", root)
        (root / "etc/profile.d").mkdir(parents=True)
        (root / "etc/profile.d/none.sh").touch()
        script = "module load rocm-10.1/10.1.0; command -v hipcc"
        printed = with_modules(root, environment_modules(), script)
        assert printed == ["/opt/rocm-releases/10.1.0/bin/hipcc"]


SDK = """\
name = "{}"
{}
[source]
url = "https://stable.repo.amd.com/rocm/sdk"
tarballs = ["therock-dist-linux-multiarch-{{version}}.tar.gz"]
[devel]
merge = true
"""


@pytest.mark.standin
def test_hipcc_and_cmake_take_everything_from_the_loaded_module():
    need("cmake", "make", "c++")
    with on_standin("sdk") as project:
        root = project.base / "root"
        project.recipe_file.parent.mkdir()
        for name, top, release in (("default-bin", "", "10.6"), ("site", PREFIX, "10.5")):
            project.name = name
            project.recipe_file.write_text(SDK.format(name, top))
            project.run("bump", release, "--recipe", name)
            project.run("stage", project.base / name, "--recipe", name)
            tools.run("cp", "-alT", project.base / name, root)
        judge = f"{sys.executable} {shared('oracles/build-hip-project')}"
        script = f"module load site; WAYS='hipcc find_package' {judge} $ROCM_PATH; echo $ROCM_PATH"
        *verdicts, prefix = with_modules(root, environment_modules(), script)
        assert prefix == "/opt/rocm-releases/10.5.0"
        assert [verdict[:2] for verdict in verdicts] == ["ok", "ok"]
