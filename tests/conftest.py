import numpy as np
import pytest

from csilink_cli.main import main
from csilink_cli.processes import service
from tests import channels


@pytest.fixture(autouse=True)
def _no_panel_from_the_shell(monkeypatch):
    monkeypatch.delenv("CSILINK_PANEL", raising=False)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def city():
    """Ray-traced channels of the 8x4 panel, from sites that no model trained on."""
    return channels.city()


@pytest.fixture(scope="session")
def link(tmp_path_factory):
    """A UE and its BS, as real processes with their default settings, and each with a socket."""
    folder = tmp_path_factory.mktemp("link")
    with (
        service("bs", "--socket", f"{folder}/bs") as bs,
        service("ue", "--socket", f"{folder}/ue", "--bs-url", bs.url) as ue,
    ):
        ue.wait_for()
        bs.wait_for()
        yield ue, bs


@pytest.fixture
def city_file(city, tmp_path):
    np.save(tmp_path / "city.npy", city)
    return tmp_path / "city.npy"


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return what it printed."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def cli_error(capsys):
    """Run a command that must fail with one line, and return that."""

    def run(*arguments):
        assert main([str(argument) for argument in arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
