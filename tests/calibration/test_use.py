import json
import os
import shlex
from dataclasses import replace

import numpy as np
import pytest

from csilink import Calibration, Client, Decoder, Encoder, Reports, calibrate, evaluate, sgcs
from csilink.errors import ChannelError, PairingError, ReportError, ServiceError
from csilink.sionna import precoding_matrices
from csilink_cli.main import main
from csilink_cli.processes import service
from tests.calibration.arrays import score, spoilt
from tests.channels import noise
from tests.moving import PANEL, moving
from tests.services.framed import Caller, decoding, encoding, opening


@pytest.fixture(scope="module")
def walks():
    return moving(12, kmh=15, ues=24)


@pytest.fixture(scope="module")
def ideal(walks):
    return walks[:, 0]


@pytest.fixture(scope="module")
def real(ideal):
    return spoilt(ideal)


@pytest.fixture(scope="module")
def found(real):
    return calibrate(real, PANEL)


@pytest.mark.parametrize("model", [None, f"etype2-c3-{PANEL}", "auto:macro-8x2-dualpol"])
def test_it_stands_in_front_of_every_codec(ideal, real, found, model):
    ours = score(real, PANEL, found, model, rank=2)
    assert ours == pytest.approx(score(ideal, PANEL, None, model, rank=2), abs=0.03)


def test_the_precoder_is_as_the_format_says(real, found):
    reports = Encoder.load(calibration=found).encode(real, bits=200, rank=3)
    plain = Decoder.load().decode(replace(reports, calibration=None))
    angles = found.phases + np.arange(-6, 7)[:, None] * np.array(found.slopes)
    factors = 10 ** (np.array(found.gains_db) / 20) * np.exp(-1j * angles)
    q, r = np.linalg.qr(plain * factors[..., None])
    expected = q * np.sign(np.diagonal(r, axis1=2, axis2=3))[:, :, None]
    np.testing.assert_allclose(Decoder.load(calibration=found).decode(reports), expected, atol=1e-4)


def test_cqi_and_quality_are_of_the_ports_as_they_are(ideal):
    flat = ideal[:, :1].repeat(52, axis=1)
    real = spoilt(flat, slope=0.5, gain_db=3)
    found = calibrate(real, PANEL)
    encoder, options = Encoder.load(calibration=found), {"bits": 128, "snr_db": -5, "monitor": True}
    csi = Decoder.load(calibration=found).read(encoder.encode(real, **options))
    assert csi.quality == pytest.approx(sgcs(real, csi.precoders)[:, 0], abs=0.05)
    # The delays turn within a subband, which costs a beam some of its power.
    straight = Decoder.load().read(Encoder.load(panel=PANEL).encode(flat, **options))
    assert csi.cqi.mean() < straight.cqi.mean() - 0.2


@pytest.mark.parametrize("snr_db", [0, "auto"])
def test_the_denoiser_sees_an_ideal_array(ideal, real, found, rng, snr_db):
    errors = noise(rng, *real.shape) * 0.5**0.5
    ours = score(real + errors, PANEL, found, truth=real, denoise_snr_db=snr_db)
    assert ours > score(ideal + errors, PANEL, truth=ideal, denoise_snr_db=snr_db) - 0.015


@pytest.mark.parametrize("model", [None, f"doppler4-c3-{PANEL}"])
def test_a_stream_predicts_as_on_an_ideal_array(walks, found, model):
    def last(channels, calibration):
        sender = Encoder.load(model, PANEL, calibration).stream(ahead=1, denoise_snr_db=20)
        receiver = Decoder.load(calibration=calibration).stream()
        for step in range(11):
            precoders = receiver.decode(sender.encode(channels[:, step]))
        return sgcs(channels[:, 11], precoders).mean()

    assert last(spoilt(walks), found) == pytest.approx(last(walks, None), abs=0.03)


@pytest.mark.parametrize("options", [{}, {"denoise_snr_db": 10}, {"stream": True, "every": 1}])
def test_a_comparison_gives_it_to_the_codebooks_too(walks, found, options):
    ideal = walks[:, :3] if "stream" in options else walks[:, 0]
    ours = evaluate(spoilt(ideal), "universal", calibration=found, bits=64, **options)
    theirs = evaluate(ideal, "universal", panel=PANEL, bits=64, **options)
    assert ours.calibration == found.id
    assert "calibrated" in str(ours)
    for rows in ("results", "baselines"):
        best = [max(row.sgcs for row in getattr(one, rows)) for one in (ours, theirs)]
        assert best[0] == pytest.approx(best[1], abs=0.02)


def test_a_decoder_needs_the_one_that_reports_name(ideal, real, found):
    other = calibrate(spoilt(ideal, seed=1), PANEL)
    ours, theirs = (Encoder.load(calibration=one).encode(real) for one in (found, other))
    both, plain = Decoder.load(calibration=[found, other]), Encoder.load(panel=PANEL).encode(real)
    for reports, own in ((ours, found), (theirs, other), (plain, None)):
        assert np.array_equal(both.decode(reports), Decoder.load(calibration=own).decode(reports))
    for decoder in (Decoder.load(), Decoder.load(calibration=other)):
        with pytest.raises(PairingError, match=f"calibration '{found.id}'"):
            decoder.decode(ours)
        with pytest.raises(PairingError, match=f"calibration '{found.id}'"):
            decoder.stream().read(Encoder.load(calibration=found).stream().encode(real))
    with pytest.raises(ReportError, match="different calibrations"):
        ours + theirs


def test_files_and_packets_keep_the_need_for_it(real, found):
    reports = Encoder.load(calibration=found).encode(real, monitor=True)
    assert Reports.from_json(json.dumps(reports.to_dict())) == reports
    packets = reports.to_bytes()
    assert Reports.from_bytes(packets, reports.pairing_id, calibration=found.id) == reports
    with pytest.raises(ReportError, match="calibration"):
        Reports.from_bytes(packets, reports.pairing_id)
    with pytest.raises(ReportError, match="format 2 do not have 'calibration'"):
        Reports.from_json(json.dumps(reports.to_dict() | {"format": 2, "monitor": False}))


def test_another_grid_or_order_is_refused(real, found):
    encoder = Encoder.load(calibration=found)
    with pytest.raises(ChannelError, match="26 frequencies in 13 subbands"):
        encoder.encode(real.repeat(2, axis=1))
    with pytest.raises(ChannelError, match="another port order"):
        encoder.encode(real, ports="up")
    with pytest.raises(ChannelError, match="panel 8x4"):
        Encoder.load(panel="8x4", calibration=found).encode(real)
    with pytest.raises(ChannelError, match="not for the shape"):
        found.apply(real[:, :12])


def test_the_printed_advice_leads_to_a_good_score(ideal, real, tmp_path, monkeypatch, capsys):
    def run(line):
        assert main(shlex.split(line)) == 0
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    np.save("ideal.npy", ideal)
    np.save("my h.npy", real.swapaxes(1, 2))
    assert "calibrat" not in run(f"encode ideal.npy --panel {PANEL} -o r.json").err
    file = f"'my h.npy' --panel {PANEL} --axes report,rx,subband,tx"
    advised = run(f"evaluate {file} --model universal --no-baselines").err
    assert advised in run(f"encode {file} -o r.json").err
    command = advised.splitlines()[1].removeprefix("  csilink ")
    assert "add --calibration array.json" in run(f"{command} --plot array.png").out
    assert (tmp_path / "array.png").read_bytes().startswith(b"\x89PNG")
    assert "Run" not in run(f"encode {file} --bits 64 --calibration array.json -o r.json").err
    run("decode r.json --calibration array.json -o w.npy")
    assert sgcs(real, np.load("w.npy")).mean() > score(ideal, PANEL) - 0.01
    assert main(["decode", "r.json", "-o", "w.npy"]) == 1
    run("calibrate r.json --calibration array.json -o again.json")
    assert Calibration.load("again.json").trial.source == "reports"


def test_services_hold_it_as_configuration(ideal, real, found, tmp_path, link, cli_error):
    found.save(tmp_path / "ours.json")
    calibrate(spoilt(ideal, seed=1), PANEL).save(tmp_path / "other.json")
    ours, other = (("--calibration", str(tmp_path / f"{n}.json")) for n in ("ours", "other"))
    assert "one calibration" in cli_error("serve", "ue", *ours, *other)
    assert "CSILINK_CALIBRATIONS" not in os.environ
    local = Encoder.load(calibration=found).encode(real)
    expected = Decoder.load(calibration=found).decode(local)
    with (
        service("bs", "--socket", f"{tmp_path}/bs", *other, *ours) as bs,
        service("ue", "--socket", f"{tmp_path}/ue", "--bs-url", bs.url, *ours) as ue,
    ):
        ue.wait_for()
        bs.wait_for()
        with Client(ue.url) as at_ue, Client(bs.url) as at_bs:
            feedback = at_ue.feedback(real)
            assert feedback.reports == local
            np.testing.assert_allclose(feedback.precoders, expected, atol=1e-5)
            with at_ue.stream(bits=64) as sender, at_bs.stream() as receiver:
                assert sgcs(real, receiver.decode(sender.encode(real))).mean() > 0.85
        first = opening("", real.shape[1:])
        with Caller(ue) as at_ue, Caller(bs) as named, Caller(bs) as unnamed:
            assert at_ue.ask(first)[0] == 200
            assert unnamed.ask(opening(f"panel={PANEL}", real.shape[1:]))[0] == 200
            named.ask(opening(f"panel={PANEL}&calibration={found.id}", real.shape[1:]))
            arrived = decoding(at_ue.ask(encoding(real[0]))[1])
            weights = np.frombuffer(named.ask(arrived)[1][20:], np.complex64)
            np.testing.assert_allclose(weights, expected[0].ravel(), atol=1e-5)
            assert unnamed.ask(arrived)[0] == 409
    with Client(link[1].url) as lacking, pytest.raises(ServiceError, match=f"409.*{found.id}"):
        lacking.decode(local)


def test_sionnas_precoders_come_through_a_calibrated_encoder(city):
    links = spoilt(city[:80])
    encoder = Encoder.load(calibration=calibrate(links, "8x4", ports="down"))
    h = links.transpose(0, 2, 3, 1)[:, None, :, None, :, None]
    assert sgcs(links, precoding_matrices(h, encoder)[:, 0, 0]).mean() > 0.9
