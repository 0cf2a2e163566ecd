"""The output under namcap, makepkg 7, pacman 7, rpm 4.20 and rpmlint 2.7."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import tools
from support.awkward import bump_awkward
from support.building import KINDS, files_of, installed, staged_files
from support.needing import need, need_root, shared
from support.releases import on_standin

pytestmark = pytest.mark.standin

MAINTAINER = 'maintainer = "M <m@example.invalid>"\n'
RECIPES = {
    "built-in": f'name = "rocm-bin"\nextends = "builtin:rpm"\n{MAINTAINER}',
    "split": f"""\
name = "rocm-bin"
extends = "builtin:rpm"
{MAINTAINER}
[arch]
message = "Install the package for your GPU too."
[[package]]
name = "{{stem}}-kernels-{{gpu}}-bin"
per = "family"
releases = ">=7"
[[file]]
path = "/usr/lib/udev/rules.d/70-kfd.rules"
text = "KERNEL==\\"kfd\\", GROUP=\\"render\\"\\n"
""",
}
RELEASES = ("2.0", "7.14")  # the small ones
# Debian's rpmlint has no distro's configuration, and so asks for what Fedora's does not.
RPMLINT_MAY_SAY = {
    *("no-signature", "no-packager-tag", "no-group-tag", "no-buildroot-tag", "no-%check-section"),
    *("invalid-license", "invalid-license-exception", "no-documentation", "no-dependency-on"),
    *("requires-on-release", "spelling-error", "only-non-binary-in-usr-lib"),
}


@dataclass
class Build:
    directory: Path  # a copy of out/NAME, with the packages in it
    planned: dict

    def packages(self, kind):
        return sorted(self.directory.glob("*.pkg.tar.*" if kind == "arch" else "top/RPMS/*/*"))


def newer(directory, *command, as_root=False, check=True):
    """Run a command in a newer Debian, where the directory is /mnt."""
    need("bwrap", "debootstrap")
    need_root()
    oracle = ("env", f"AS_ROOT={'1' if as_root else ''}", shared("oracles/newer-tools"))
    return tools.run(*oracle, directory, *command, check=check)


def namcap(*files):
    need("gcc", "pkg-config")
    return tools.run(shared("oracles/namcap"), *files).stdout.splitlines()


def build_with_newer_tools(project, folder):
    directory = Path(shutil.copytree(project.out, project.base / folder))
    (directory / "makepkg.conf").write_text(tools.MAKEPKG_CONF)
    newer(directory, "makepkg", "--config", "makepkg.conf", "--nodeps", "--clean")
    defines = ("--define=_sourcedir /mnt", "--define=_topdir /mnt/top")
    newer(directory, "rpmbuild", "-bb", *defines, f"{project.name}.spec")
    return Build(directory, staged_files(project))


@pytest.fixture(scope="module", params=RECIPES)
def builds(request):
    with on_standin(*RELEASES) as project:
        project.recipe_file.parent.mkdir()
        project.recipe_file.write_text(RECIPES[request.param])
        made = {}
        for release in RELEASES:
            project.run("bump", release)
            made[release] = build_with_newer_tools(project, release)
        yield made


def test_namcap_has_nothing_against_the_pkgbuild(builds):
    assert namcap(builds["7.14"].directory / "PKGBUILD") == []


def test_namcap_finds_each_packages_licences(builds, work):
    for package in builds["7.14"].packages("arch"):
        plain = work / package.stem  # Python 3.11 cannot read zstd
        tools.run("zstd", "-d", package, "-o", plain)
        said = namcap(plain)
        assert said  # of ELF files in /opt, or of dependencies
        # Arch has this text in /usr/share/licenses/spdx, where namcap looks; this machine has not.
        said = [line for line in said if "such as 'Unlicense' require" not in line]
        assert [line for line in said if "licens" in line.lower()] == []


def test_srcinfo_is_what_makepkg_7_prints(builds):
    directory = builds["7.14"].directory
    printed = newer(directory, "makepkg", "--printsrcinfo").stdout
    assert printed == (directory / ".SRCINFO").read_text()


def test_rpmlint_uses_every_filter_and_finds_no_fault(builds):
    build = builds["7.14"]
    packages = [path.relative_to(build.directory) for path in build.packages("rpm")]
    command = ("rpmlint", "-r", "rocm-bin.rpmlintrc", "rocm-bin.spec", *packages)
    report = newer(build.directory, *command, check=False).stdout
    assert f"{len(packages)} packages and 1 specfiles checked" in report
    assert set(re.findall(r": [EW]: (\S+)", report)) <= RPMLINT_MAY_SAY, report


def install_with_newer_tools(work, kind, packages):
    """Install or upgrade into work/root, with dependency checks on."""
    names = [Path(shutil.copy(package, work)).name for package in packages]
    (work / "root/db").mkdir(parents=True, exist_ok=True)
    if kind == "arch":
        (work / "pacman.conf").write_text(tools.PACMAN_CONF)
        command = ["pacman", "--config=pacman.conf", "--root=root", "--dbpath=root/db"]
        command += ["--cachedir=/tmp", "--logfile=/dev/null", "--noconfirm", "--noscriptlet"]
        command += tools.assumed_by_pacman(packages)
    else:
        command = ["rpm", "--root=/mnt/root", "--dbpath=/db", "--noscripts", "--replacepkgs"]
        names.append(tools.distro_rpm(packages, work / "distro").relative_to(work))
    newer(work, *command, "-U", *names, as_root=True)


@pytest.mark.parametrize("kind", KINDS)
def test_packages_install_and_upgrade_to_the_planned_tree(builds, work, kind):
    for build in builds.values():
        install_with_newer_tools(work, kind, build.packages(kind))
        assert tools.files_only(installed(work / "root")) == build.planned


@pytest.mark.usefixtures("gcc")
def test_awkward_names_build_alike_with_newer_tools(project):
    bump_awkward(project, "tarball")
    build = build_with_newer_tools(project, "newer")
    for kind in KINDS:
        assert files_of(build.packages(kind), kind) == build.planned
    assert not list(project.base.rglob("ran"))
