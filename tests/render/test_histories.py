"""Random histories of a recipe and of AMD's releases, upgraded through with the real tools.

ROCMPACK_HISTORIES sets how many are tried.
"""

import os
import random
import re
from dataclasses import dataclass, field

import pytest

from support import hosts, tools
from support.plans import plan_of
from support.publishing import MERGED, Packager, claim, kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gcc")]

HISTORIES = int(os.environ.get("ROCMPACK_HISTORIES", "4"))
GPUS = ("gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1101")
TOOLS = ("alpha", "beta", "gamma", "delta")
# Some sort before the host and some after, and some outlast a change of the recipe's name.
CLAIMED = ("a-bin", "b-bin", "{stem}-tools-bin", "{stem}-utils-bin", "z-bin")
RECIPES = ("trial-bin", "other-bin", "yet-another")
DEVELS = ("", MERGED, '[devel]\nname = "{stem}-sdk-bin"\n', "[devel]\nseparate = true\n")
WAIVER = '[[waiver]]\nrule = "kernels-leave-host"\nsubjects = ["*"]\nreason = "It is tried here."\n'
SPLITS = (
    "",
    '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"\n',
    '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "gfx"\n',
    '[[package]]\nname = "kernels-{gpu}-bin"\nper = "family"\n',
    '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"\nseparate = true\n',
    '[[package]]\nname = "{stem}-cdna-bin"\ngfx = ["gfx942"]\n',
)


@dataclass
class History:
    chance: random.Random
    packager: Packager
    minor: int = 0
    gpus: set = field(default_factory=lambda: {"gfx942", "gfx1100", "gfx1101", "gfx900"})
    tools: set = field(default_factory=lambda: set(TOOLS[:3]))
    devel: str = ""
    split: str = ""
    homes: dict = field(default_factory=dict)  # the package that claims each tool

    def tables(self):
        claimed = {}
        for tool in sorted(self.tools):
            if self.homes.get(tool):
                claimed.setdefault(self.homes[tool], []).append(tool)
        claims = [claim(name, *own) for name, own in claimed.items()]
        return "".join([self.devel, self.split, *claims, WAIVER])

    def change_recipe(self):
        choice = self.chance.choice
        if self.chance.random() < 0.35:
            self.devel = choice(DEVELS)
        if self.chance.random() < 0.45:
            self.split = choice(SPLITS)
        for tool in TOOLS:
            if self.chance.random() < 0.45:
                self.homes[tool] = choice(("", *CLAIMED))

    def change_release(self):
        """What AMD has dropped does not come back, and gfx942 stays."""
        self.minor += 1
        if self.minor == 2:
            self.gpus.add("gfx1030")
            self.tools.add("delta")
        if self.minor > 1:
            self.gpus -= {self.chance.choice(GPUS)} - {"gfx942"}
            self.tools -= {self.chance.choice((*TOOLS, "", ""))}
        return f"6.{self.minor}"

    def publish(self):
        """Returns what the version had, to show if the test fails."""
        project = self.packager.project
        name = self.chance.choice(RECIPES)
        if self.minor and name != project.name and self.chance.random() < 0.25:
            self.packager.rename(name)
        self.change_recipe()
        release = self.change_release() if not self.minor or self.chance.random() < 0.6 else ""
        self.packager.publish(self.tables(), release, sorted(self.gpus), sorted(self.tools))
        return project.name, release, sorted(self.gpus), self.tables()


def in_any_release(paths):
    """Files that are named after the recipe or the release count as the same in each version."""
    own = {re.sub(r"6\.\d(\.0)?$", "", path) for path in paths}
    return {path for path in own if path.startswith("/opt/")}


def upgrade_as_an_aur_helper(packager, host):
    """Only the names that are installed, one pkgbase after another. Returns what is said."""
    project = packager.project
    had = host.versions()
    packages = tools.by_name(packager.packages("arch"))
    host.offer(*packages.values())
    host.run("-Syy")  # for the new dependencies that it would build
    for build in plan_of(project).builds.values():
        if wanted := [
            packages[name] for name in build.packages if name in had and name in packages
        ]:
            host.install_files(*wanted)
    script = project.out / f"{project.name}.install"
    return hosts.said_by_script(script, "post_upgrade", "new", had[project.name])


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_upgrade_succeeds_and_loses_nothing_unsaid(project, seed):
    chance = random.Random(seed)
    packager = Packager(project, uses_git=seed % 2 == 0)
    history = History(chance, packager)
    for _ in range(chance.randint(1, 2)):
        print(history.publish())

    offered = list(plan_of(project).packages_in("arch").values())
    chosen = chance.sample(offered, chance.randint(1, min(3, len(offered))))
    names = [package.name for package in chosen]
    arch = "makepkg" if seed % 50 == 3 else "arch"
    users = {
        arch: packager.user(arch, *names),
        "rpm": packager.user("rpm", *(package.rpm_name for package in chosen)),
    }
    helped = packager.user("arch", *names)
    for _ in range(chance.choice((1, 1, 2, 3))):
        print("later", history.publish())

    plan = plan_of(project)
    existing = in_any_release(plan.placements)
    versions = {str(build.version) for build in plan.builds.values()}
    for kind, host in users.items():
        print(kind, host.versions())
        had = host.files()
        said = packager.upgrade(kind, host)
        has = host.files()
        assert set(host.versions().values()) <= versions
        assert in_any_release(had) & existing <= in_any_release(has)
        for gpu in set(GPUS) - history.gpus:
            assert kernel(gpu) not in had or re.search(f"no longer has kernels for .*{gpu}", said)
        if kind == "rpm" and project.name in host.names():
            assert any(kernel(gpu) in has for gpu in GPUS)

    if project.name in helped.names():  # no helper follows a renamed pkgbase
        had = helped.files()
        said = upgrade_as_an_aur_helper(packager, helped)
        if advised := [name for name in plan.packages if re.search(f" {name}[, ]", said)]:
            helped.install(*advised)
        assert in_any_release(had) & existing <= in_any_release(helped.files())
