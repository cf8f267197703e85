"""Users' own codecs as served models, and models that take any geometry."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from csilink.channel.channels import Channels
from csilink.client import Client
from csilink.errors import ChannelError
from csilink_cli.processes import service
from tests.channels import noise
from tests.services.calls import detail, send, serving, wait_until


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    return tmp_path_factory.mktemp("plugins") / "hold"


@pytest.fixture(scope="module")
def plugged(hold):
    """A UE without a panel, and its BS."""
    options, settings = serving("AnyPanel", "Slow", "Plain", "Contrary")
    with (
        service("bs", *options, settings=settings) as bs,
        service("ue", "--bs-url", bs.url, *options, settings=settings | {"HOLD": str(hold)}) as ue,
    ):
        ue.wait_for()
        bs.wait_for()
        yield ue, bs


@pytest.mark.parametrize(
    ("panel", "shape", "options", "subbands"),
    [
        ("2x2-dualpol", (7, 2, 8), {}, 7),
        ("3x1", (52, 1, 3), {}, 13),
        ("3x1", (52, 1, 3), {"subbands": 5}, 5),
        ("3x1", (52, 1, 3), {"subband_size": 8}, 7),
    ],
)
def test_a_plug_in_serves_the_geometry_of_each_request(plugged, panel, shape, options, subbands):
    channels = np.zeros((2, *shape), complex)
    channels[0, ..., 2] = channels[1, ..., 1] = 1
    with Client(plugged[0].url) as ue, Client(plugged[1].url) as bs:
        feedback = ue.feedback(channels, panel=panel, **options)
        assert (feedback.reports.panel, feedback.reports.subbands) == (panel, subbands)
        assert [report[:8] for report in feedback.reports] == ["00000010", "00000001"]
        assert feedback.sgcs == pytest.approx([1, 1])
        assert feedback.precoders.shape == (2, subbands, shape[2], 1)
        np.testing.assert_array_equal(bs.decode(feedback.reports), feedback.precoders)


def test_models_that_share_a_pairing_id_each_do_their_own_encoding(plugged, http):
    def port(model):
        (report,) = send(http, plugged[0], "/v1/encode", channel, model=model).json()["reports"]
        return int(report[:8], 2)

    channel = np.zeros((13, 1, 32), complex)
    channel[..., 1] = 1
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(port, ["plain", "contrary"] * 16)) == [1, 30] * 16


def test_only_an_encode_that_needs_a_panel_is_refused_without_one(plugged, http, city):
    ue = plugged[0]
    assert "8x2-dualpol" in detail(send(http, ue, "/v1/encode", city[0], panel=""), 422)
    assert send(http, ue, "/v1/encode", city[0], panel="", model="slow").status_code == 200
    other = send(http, ue, "/v1/encode", city[0], panel="8x2-dualpol", model="slow")
    assert "is for the panel 8x4" in detail(other, 422)


def test_the_services_panel_is_for_models_that_take_any(http, city):
    options, settings = serving("AnyPanel", "Slow")
    with service("ue", *options, settings=settings | {"CSILINK_PANEL": "8x2-dualpol"}) as ue:
        ue.wait_for()
        asked = ({"panel": ""}, {"panel": "4x8"}, {"panel": "", "model": "slow"})
        panels = [send(http, ue, "/v1/encode", city[0], **one).json()["panel"] for one in asked]
        assert panels == ["8x2-dualpol", "4x8", "8x4"]
        assert http.get(f"{ue.url}/v1/models").json()["panel"] == "8x2-dualpol"


def test_a_model_for_any_geometry_is_listed_and_described_on_one(plugged, http, rng):
    url = f"{plugged[1].url}/v1/models"
    listed = http.get(url).json()["models"][0]
    assert [listed[key] for key in ("name", "panel", "subbands")] == ["any-panel", None, None]
    bound = http.get(f"{url}/any-panel?panel=2x2&subbands=3").json()
    encoded = send(http, plugged[0], "/v1/encode", noise(rng, 3, 1, 4), panel="2x2").json()
    assert bound["pairing_id"] == encoded["pairing_id"] != listed["pairing_id"]
    assert bound["bits"] == [{"rank": 1, "least": 9, "default": 9, "most": 9}]
    assert "'subbands'" in detail(http.get(f"{url}/any-panel?subbands=many"), 422)
    swapped = http.post(f"{plugged[1].url}/v1/decode", json=encoded | {"panel": "4x1"})
    assert "on 4x1" in detail(swapped, 409)


def test_binding_holds_up_nobody_else(plugged, http, hold, city, rng):
    ue = plugged[0]
    assert send(http, ue, "/v1/encode", city[0]).status_code == 200
    with ThreadPoolExecutor() as pool:
        binding = pool.submit(send, http, ue, "/v1/encode", noise(rng, 13, 1, 5), panel="5x1")
        wait_until(hold.exists)
        try:
            assert http.get(f"{ue.url}/health").status_code == 200
            assert send(http, ue, "/v1/encode", city[0]).status_code == 200
        finally:
            hold.unlink()
        assert binding.result().status_code == 200


def test_the_request_alone_decides_what_runs_on_the_event_loop(plugged, http, city):
    def on_loop(channels, **query):
        for _ in range(2):
            send(http, plugged[0], "/v1/encode", 0 * channels, **query)
        reports = send(http, plugged[0], "/v1/encode", channels, **query).json()["reports"]
        return "1" in {report[-1] for report in reports}

    assert on_loop(city[:1])
    assert not on_loop(city[:1], effort=2)
    assert not on_loop(city[:128])
    assert not on_loop(city[:1].repeat(1024, axis=1))
    assert not on_loop(city[:1], model="slow")


def test_a_request_never_names_code(link, plugged, http, city):
    """Importing the module `this` prints a poem."""
    for ue, bs in (link, plugged):
        for name in ("this:s", "auto:this:s", "tests.services.plugins:Slow"):
            assert "No model" in detail(send(http, ue, "/v1/encode", city[0], model=name), 404)
            assert "No model" in detail(http.get(f"{bs.url}/v1/models/{name}"), 404)
            reports = {"pairing_id": name, "rank": 1, "reports": []}
            assert "No model" in detail(http.post(f"{bs.url}/v1/decode", json=reports), 409)
        assert "Zen of Python" not in ue.output() + bs.output()


def test_the_client_makes_a_files_own_checks_against_the_served_model(plugged, city):
    def refuse(channels, panel, only):
        raise ChannelError(f"{channels.subbands} of {only} on {panel}")

    channels = replace(Channels.of(city[:2]), check_shape=refuse)
    with Client(plugged[0].url) as ue:
        with pytest.raises(ChannelError, match="7 of None on 4x8"):
            ue.encode(channels, panel="4x8", subbands=7)
        with pytest.raises(ChannelError, match="None of 13 on 8x4"):
            ue.feedback(channels, model="slow")
        with ue.stream(model="slow") as sender, pytest.raises(ChannelError, match="of 13 on 8x4"):
            sender.encode(channels)
