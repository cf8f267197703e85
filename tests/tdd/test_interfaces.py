"""The uplink through the command and the BS service."""

import json

import httpx
import numpy as np
import pytest

from csilink import Client, Decoder, Encoder, ServiceError, evaluate, save_stream
from csilink.channel.noise import estimate
from tests.channels import macro
from tests.moving import moving

PANEL, MODEL = "8x2-dualpol", "etype2-c3-8x2-dualpol"
H = macro()[:12]
LEVELS = np.linspace(-10, 10, len(H))
UPLINK = estimate(H.repeat(2, axis=1), LEVELS, np.random.default_rng(0))[:, :25, :2]
OPTIONS = {"uplink_snr_db": LEVELS, "subband_size": 2}


def assert_same(precoders, others):
    np.testing.assert_allclose(precoders, others, atol=1e-4)


@pytest.fixture
def reports():
    return Encoder.load(MODEL).encode(H, rank=2, snr_db=5, ports="across-top")


@pytest.fixture
def walk():
    """A stream's steps, their uplinks, and what a receiver makes of both."""
    channels, sender = moving(3, ues=2), Encoder.load(MODEL).stream()
    steps, receiver = list(map(sender.encode, channels.swapaxes(0, 1))), Decoder.load().stream()
    pairs = zip(steps, channels.swapaxes(0, 1), strict=True)
    fused = [receiver.decode(step, uplink=own, uplink_snr_db=[-5, 5]) for step, own in pairs]
    return steps, channels, np.stack(fused, axis=1)


def test_the_service_fuses_as_python_does(link, reports):
    expected = Decoder.load().read(reports, UPLINK, **OPTIONS)
    with Client(link[1].url, batch=5) as bs:
        assert_same(bs.decode(reports, uplink=UPLINK, **OPTIONS), expected.precoders)
        csi = bs.read(reports, uplink=UPLINK, **OPTIONS)
        with pytest.raises(ServiceError, match=r"422: .*takes 32 ports"):
            bs.decode(reports, uplink=UPLINK[..., :8])
        with pytest.raises(ServiceError, match=r"422: .*none was given"):
            bs.decode(reports, uplink_snr_db=0)
    assert_same(csi.precoders, expected.precoders)
    assert csi.cqi.tolist() == expected.cqi.tolist()


def test_the_uplink_may_come_as_json(link, reports):
    parts = {"real": H.real.tolist(), "imag": H.imag.tolist()}
    body = reports.to_dict() | {"uplink": parts, "options": {"uplink_snr_db": 0}}
    with httpx.Client(base_url=link[1].url, trust_env=False, timeout=120) as http:
        reply = http.post("/v1/decode", json=body).json()
        for wrong in {"options": 5}, {"uplink": []}, {"options": {"uplink": 1}}, {"reports": []}:
            assert http.post("/v1/decode", json=body | wrong).status_code == 422
    expected = Decoder.load().decode(reports, H, uplink_snr_db=0)
    assert_same(np.array(reply["real"]) + 1j * np.array(reply["imag"]), expected)


def test_the_services_stream_fuses_as_python_does(link, walk):
    steps, channels, expected = walk
    with Client(link[1].url) as bs, bs.stream() as receiver:
        for time, step in enumerate(steps):
            with pytest.raises(ServiceError, match="1 channel for 2 reports"):
                receiver.read(step, uplink=channels[:1, time])
            fused = receiver.decode(step, uplink=channels[:, time], uplink_snr_db=[-5, 5])
            assert_same(fused, expected[:, time])


def test_the_command_fuses_as_python_does(cli, cli_error, reports, walk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reports.save("r.json"), np.save("y.npy", UPLINK), np.save("snr.npy", LEVELS)
    told = "--uplink-snr-db", "snr.npy", "--subband-size", 2
    cli("decode", "r.json", "-o", "w.npy", "--uplink", "y.npy", *told)
    assert_same(np.load("w.npy"), Decoder.load().decode(reports, UPLINK, **OPTIONS))
    assert "go with --uplink" in cli_error("decode", "r.json", "-o", "w.npy", *told)
    assert "replace" in cli_error("decode", "r.json", "-o", "y.npy", "--uplink", "y.npy")

    steps, channels, expected = walk
    save_stream("s.json", steps), np.save("y.npy", channels), np.save("short.npy", channels[:, :2])
    stream = "decode", "s.json", "--stream", "-o", "w.npz", "--uplink"
    cli(*stream, "y.npy", "--uplink-snr-db=-5,5")
    assert_same(np.load("w.npz")["precoders"], expected)
    assert "is (2, 3), and the uplink's (2, 2)" in cli_error(*stream, "short.npy")


def test_the_command_evaluates_a_given_uplink(cli, tmp_path):
    np.save(tmp_path / "h.npy", H), np.save(tmp_path / "y.npy", uplink := UPLINK[:, ::2])
    files = tmp_path / "h.npy", "--uplink", tmp_path / "y.npy"
    printed = json.loads(cli("evaluate", *files, "--model", MODEL, "--no-baselines", "--json"))
    expected = evaluate(H, MODEL, uplink=uplink, baselines=False)
    assert [row["sgcs"] for row in printed["results"]] == [row.sgcs for row in expected.results]
    assert printed["srs"] == {"given": True, "snr_db": None, "antennas": 2}
