"""A packager who publishes one version after another, and a bare repository for the AUR."""

import re

from rpmkit import Rpm, library, link
from support import hosts
from support.project import LICENCE, of_release
from support.tools import run

GPUS = ("gfx900", "gfx942", "gfx1100", "gfx1101")
TOOLS = ("alpha", "beta")
MERGED = "[devel]\nmerge = true\n"
SPLIT = '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"\n'


def claim(name, *tools):
    paths = ", ".join(f'"share/{tool}"' for tool in tools)
    return f'[[package]]\nname = "{name}"\npaths = [{paths}]\n'


def kernel(gpu):
    return f"/opt/rocm/lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat"


def amds_rpms(release, gpus, tools):
    """As in AMD's, a library's file has the release in its name."""
    real_name = f"librocblas.so.4.{release}"
    files = {
        f"lib/{real_name}": library("librocblas.so.4"),
        "lib/librocblas.so.4": link(real_name),
        "include/rocblas/rocblas.h": "",
    }
    files |= {f"share/{tool}/data-{release}": tool for tool in tools}
    rpms = [of_release(release, "rocblas", files | LICENCE, Rpm)]
    for gpu in gpus:
        own = {kernel(gpu).removeprefix("/opt/rocm/"): gpu}
        rpms.append(of_release(release, f"rocblas-{gpu}", own))
    return [*rpms, of_release(release, "all", requires=[rpm.name for rpm in rpms])]


class Packager:
    def __init__(self, project, uses_git=True):
        self.project = project
        self.uses_git = uses_git
        self.top = ""  # the recipe's keys outside any table
        self.release = ""
        self._builds = 0

    def publish(self, tables="", release="", gpus=GPUS, tools=TOOLS):
        """A new release of AMD's or, without `release`, a new pkgrel. The first is 6.1."""
        project = self.project
        project.write_recipe(["all"], tables, self.top)
        if release or not self.release:
            self.release = release or "6.1"
            project.publish(*amds_rpms(self.release, gpus, tools), release=self.release)
            project.run("bump", self.release)
        else:
            project.run("render", "--next-release")
            project.run("fetch")
        if self.uses_git:
            project.commit()

    def try_out(self, tables):
        self.project.write_recipe(["all"], tables, self.top)
        self.project.run("render")

    def rename(self, name):
        project = self.project
        recipe, lock = project.recipe_file, project.lock
        project.name = name
        recipe.rename(project.recipe_file)
        lock.rename(project.lock)

    def packages(self, kind):
        self._builds += 1
        return hosts.built(self.project, kind, self.project.base / f"build{self._builds}")

    def user(self, kind, *names):
        """A machine on which these are installed from today's version."""
        host = hosts.HOSTS[kind](self.project.base / f"host{self._builds}")
        host.offer(*self.packages(kind))
        host.install(*names)
        return host

    def upgrade(self, kind, host):
        """Returns what the user is told."""
        name = self.project.name
        before = host.versions().get(name)
        host.offer(*self.packages(kind))
        done = host.upgrade()
        if kind == "rpm":
            return done.stdout + done.stderr
        script = self.project.out / f"{name}.install"
        if before is None or f"removing {name}..." in done.stdout:
            return hosts.said_by_script(script, "post_install", "new")
        return hosts.said_by_script(script, "post_upgrade", "new", before)


def clone_from_aur(project):
    project.git("init", "-q", "--bare", "--initial-branch=master", project.base / "aur.git")
    clone = project.base / "aur clone"
    project.git("clone", "-q", project.base / "aur.git", clone)
    project.git("-C", clone, "config", "user.name", "Test")
    project.git("-C", clone, "config", "user.email", "test@example.invalid")
    return clone


def export_and_commit(project, clone, *options):
    """Export, and run the commands that it prints."""
    done = project.run("export", clone, *options)
    run("sh", "-e", input=done.stdout, cwd=project.root)
    return done


def committed(project, clone):
    return project.git("-C", clone, "ls-tree", "--name-only", "HEAD").split()


def assert_aur_takes(project, clone):
    listing = project.git("-C", clone, "ls-tree", "--long", "HEAD").splitlines()
    rows = [row.split(maxsplit=4) for row in listing]
    assert {kind for _, kind, *_ in rows} == {"blob"}
    sizes = {name: int(size) for *_, size, name in rows}
    assert max(sizes.values()) <= 256_000

    srcinfo = project.git("-C", clone, "show", "HEAD:.SRCINFO")
    fields = re.findall(r"^\t?(\w+) = (.*)$", srcinfo, re.MULTILINE)
    needed = {"PKGBUILD"}
    for key, value in fields:
        if key in ("pkgbase", "pkgname"):
            assert re.fullmatch(r"[a-z0-9][a-z0-9.+_-]*", value)
        elif key == "pkgdesc":
            assert len(value) <= 255
        elif key == "install" or (key.startswith("source") and "://" not in value):
            needed.add(value)
    assert needed - sizes.keys() == set()
