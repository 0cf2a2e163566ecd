"""Release day with no hands, from 10.0 to 10.1."""

import pytest

from support import tools
from support.bot import BRANCH, Forge
from support.publishing import assert_aur_takes, clone_from_aur, export_and_commit
from support.releases import on_standin

pytestmark = pytest.mark.standin


def test_bot_bumps_and_the_export_builds():
    with on_standin("10.1") as project:
        project.env["ROCMPACK_KEY"] = str(project.mirror / "rocm/gpg/packages.gpg")
        project.run("bump", "10.0")
        forge = Forge(project)

        forge.run_bot()
        message = forge.git("log", "-1", "--format=%B", BRANCH)
        assert "10.1.0-1" in message.splitlines()[0]
        assert "gfx1201" in message.partition("Gained")[2]
        assert max(map(len, forge.pull_requests[0]["body"].splitlines())) <= 100

        branches = forge.branches()
        requests = forge.pull_requests
        forge.run_bot()
        assert forge.branches() == branches
        assert forge.pull_requests == requests

        project.root = forge.clone("--branch", BRANCH)
        project.run("lint")
        clone = clone_from_aur(project)
        export_and_commit(project, clone)
        assert_aur_takes(project, clone)
        project.git("-C", clone, "push", "-q", "origin", "HEAD:master")
        project.run("fetch", "--into", clone)
        tools.makepkg(clone)
        assert list(clone.glob("rocm-bin-10.1.0-1-x86_64.pkg.tar.zst"))
