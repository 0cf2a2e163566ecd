import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.needing import need, shared
from support.project import Project
from support.server import serve

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=20_000
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    """A bare `pytest` on a user's machine leaves out what takes long or downloads much."""
    is_chosen = config.option.markexpr or config.args_source is pytest.Config.ArgsSource.ARGS
    if is_chosen or os.environ.get("CI") == "true":
        return
    for item in items:
        if item.get_closest_marker("slow") or item.get_closest_marker("standin"):
            item.add_marker(
                pytest.mark.skip("slow: runs with CI=true, or with -m 'slow or standin'")
            )


def pytest_runtest_setup(item):
    if item.get_closest_marker("standin"):
        shared("mirror/build")


@pytest.fixture(autouse=True)
def _never_amd(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCMPACK_MIRROR", str(tmp_path))


@pytest.fixture
def work():
    """Unlike pytest's own, this directory can be entered by the ordinary user who runs makepkg."""
    path = Path(tempfile.mkdtemp(prefix="rocmpack-test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def project(work):
    return Project(work)


@pytest.fixture
def server(project):
    with serve(project.mirror) as running:
        project.env["ROCMPACK_MIRROR"] = running.url
        yield running


@pytest.fixture
def gcc():
    need("gcc")
