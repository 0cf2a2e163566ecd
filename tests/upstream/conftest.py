import pytest

from rocmpack.upstream.transport import download as transport
from support.signing import signers


@pytest.fixture(autouse=True)
def _no_pause_between_tries(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0)


@pytest.fixture
def signer(project):
    with signers(project.base) as make:
        yield make
