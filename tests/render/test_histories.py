"""Random histories of a recipe and of AMD's releases, upgraded through with the real tools.

ROCMPACK_HISTORIES sets how many are tried.
"""

import os
import random
import re
from dataclasses import dataclass, field

import pytest

from support.plans import plan_of
from support.publishing import MERGED, Packager, claim, kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gcc")]

HISTORIES = int(os.environ.get("ROCMPACK_HISTORIES", "4"))
GPUS = ("gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1101")
TOOLS = ("alpha", "beta", "gamma", "delta")
# Some sort before the host and some after, and some outlast a change of the recipe's name.
CLAIMED = ("a-bin", "b-bin", "{stem}-tools-bin", "{stem}-utils-bin", "z-bin")
RECIPES = ("trial-bin", "other-bin", "yet-another")
DEVELS = ("", MERGED, '[devel]\nname = "{stem}-sdk-bin"\n')
SPLITS = (
    "",
    '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "family"\n',
    '[[package]]\nname = "{stem}-{gpu}-bin"\nper = "gfx"\n',
    '[[package]]\nname = "kernels-{gpu}-bin"\nper = "family"\n',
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
        return "".join([self.devel, self.split, *claims])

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


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_upgrade_succeeds_and_loses_nothing_unsaid(project, seed):
    chance = random.Random(seed)
    packager = Packager(project, uses_git=seed % 2 == 0)
    history = History(chance, packager)
    kinds = ("makepkg" if seed % 50 == 3 else "arch", "rpm")

    for _ in range(chance.randint(1, 2)):
        print(history.publish())
    packages = list(plan_of(project).packages.values())
    chosen = chance.sample(packages, chance.randint(1, min(3, len(packages))))
    users = {
        kind: packager.user(kind, *(one.rpm_name if kind == "rpm" else one.name for one in chosen))
        for kind in kinds
    }
    for _ in range(chance.choice((1, 1, 2, 3))):
        print("later", history.publish())

    plan = plan_of(project)
    existing = in_any_release(plan.placements)
    for kind, host in users.items():
        print(kind, host.versions())
        had = host.files()
        said = packager.upgrade(kind, host)
        has = host.files()
        assert set(host.versions().values()) == {str(plan.version)}
        assert in_any_release(had) & existing <= in_any_release(has)
        for gpu in set(GPUS) - history.gpus:
            assert kernel(gpu) not in had or re.search(f"no longer has kernels for .*{gpu}", said)
        if project.name in host.names():
            assert any(kernel(gpu) in has for gpu in GPUS)
