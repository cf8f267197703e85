import httpx
import pytest

from csilink_cli.processes import service


@pytest.fixture(scope="session")
def link():
    """A UE and its BS, as real processes with their default settings."""
    with service("bs") as bs, service("ue", "--bs-url", bs.url) as ue:
        ue.wait_for()
        bs.wait_for()
        yield ue, bs


@pytest.fixture
def http():
    with httpx.Client(trust_env=False, timeout=120) as client:
        yield client
