"""What a project's generated files say, and what makepkg and rpmbuild build from them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from support import tools
from support.needing import CHECKOUT
from support.plans import plan_of
from support.project import snapshot

KINDS = ("arch", "rpm")
INSTALL = {"arch": tools.pacman_install, "rpm": tools.rpm_install}
LISTING = {"arch": tools.arch_listing, "rpm": tools.rpm_listing}


@dataclass
class Build:
    said: str  # by bump
    findings: set
    out: Path  # a copy of out/NAME
    packages: dict  # for each kind, the files with the runtime package first
    srcinfo: str  # makepkg's own

    def named(self, kind, *names):
        by_name = tools.by_name(self.packages[kind])
        return [by_name[name] for name in names]

    def files(self, kind):
        """Each package's files and links, with their digests."""
        return [tools.files_only(LISTING[kind](package)) for package in self.packages[kind]]


def bump_and_build(project, release, folder=""):
    here = project.base / (folder or f"{project.name}-{release}")
    said = project.run("bump", release, "--recipe", project.name).stdout
    packages = {
        "arch": tools.build_arch(project.out, here),
        "rpm": tools.build_rpm(project.out, here / "top"),
    }
    tools.run("cp", "-al", project.out, here / "out")
    return Build(
        said=said,
        findings=project.findings("lint", "--recipe", project.name),
        out=here / "out",
        packages=packages,
        srcinfo=tools.makepkg(project.out, "--printsrcinfo").stdout,
    )


def staged(project, target, *options):
    done = project.run("stage", target, "--recipe", project.name, *options, status=None)
    assert done.returncode < 2, done.stderr
    return snapshot(target, tools.digest)


def installed(root):
    """What packages put into a root, without the package manager's own files."""
    tree = snapshot(root, tools.digest)
    return {path: tree[path] for path in tree if path.startswith(("opt", "etc", "usr"))}


def srcinfo(project):
    """The values of each key, by package. Those of the base are under "base"."""
    sections = {"base": defaultdict(list)}
    section = sections["base"]
    for line in (project.out / ".SRCINFO").read_text().splitlines():
        key, _, value = line.strip().partition(" = ")
        if key == "pkgname":
            section = sections[value] = defaultdict(list)
        elif key:
            section[key].append(value)
    return sections


def spec_says(project, tag):
    """The entries of one of rpm's lists, such as REQUIRENEVRS, by package."""
    query = f"%{{NAME}}[\t%{{{tag}}}]\n"
    printed = tools.run("rpmspec", "-q", "--qf", query, spec_of(project)).stdout
    rows = [line.split("\t") for line in printed.splitlines()]
    return {name: entries for name, *entries in rows}


def spec_of(project):
    return project.out / f"{project.name}.spec"


def build(project, kind, folder="built"):
    if kind == "arch":
        return tools.build_arch(project.out, project.base / folder)
    return tools.build_rpm(project.out, project.base / folder)


def prepare(project, kind):
    """Run a build only as far as its finished tree. Returns the process, which may have failed."""
    if kind == "arch":
        return tools.makepkg(project.out, "--nobuild", check=False)
    defines = (f"--define=_sourcedir {project.out}", f"--define=_topdir {project.base / 'top'}")
    return tools.run("rpmbuild", "-bi", *defines, spec_of(project), check=False)


def files_of(packages, kind):
    """The files and links of these packages together, with digests. None is in two."""
    files = {}
    for package in packages:
        own = tools.files_only(LISTING[kind](package))
        assert not own.keys() & files.keys()
        files |= own
    return files


def staged_files(project):
    """The files and links of every package, as `stage` writes them."""
    target = project.base / f"staged{len(list(project.base.glob('staged*')))}"
    names = plan_of(project).packages
    done = project.run("stage", target, *(f"--package={name}" for name in names), status=None)
    assert done.returncode < 2, done.stderr
    return tools.files_only(snapshot(target, tools.digest))


def check_pkgbuild(project):
    """It is clean shell, and .SRCINFO is what makepkg makes of it."""
    tools.run("shellcheck", project.out / "PKGBUILD")
    printed = tools.makepkg(project.out, "--printsrcinfo").stdout
    assert printed == (project.out / ".SRCINFO").read_text()


def example_in(page, heading):
    """The first recipe under a heading of the manual."""
    text = (CHECKOUT / "docs" / page).read_text()
    return re.search(rf"# {heading}\n.*?```toml\n(.*?)```", text, re.DOTALL)[1]
