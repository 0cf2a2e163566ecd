"""A recipe at one release, built with makepkg and rpmbuild, beside what its plan says."""

from dataclasses import dataclass
from pathlib import Path

from support import tools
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
