import csv
import json

import numpy as np
import pytest

from csilink import CsilinkError, Decoder, Encoder, calibrate, evaluate
from csilink.adaptation.cqi import BETA, EFFICIENCY, THRESHOLD_DB
from csilink_cli.main import main
from tests.channels import macro, plain_interval, plain_sgcs, plain_sinr, singular_vectors
from tests.moving import PANEL, moving

ETYPE2, SNR_DB = f"etype2-c3-{PANEL}", 0
AUTO = {"rank": "auto", "snr_db": SNR_DB}


def plain_gets(channels, precoders):
    """Of each link, on the columns that are not zero."""
    rates = []
    for channel, precoder in zip(channels, precoders, strict=True):
        sent = precoder[..., precoder.any(axis=(0, 1))]
        if not (rank := sent.shape[-1]):
            rates.append(0)
            continue
        sinr = plain_sinr(channel / np.sqrt(np.mean(abs(channel) ** 2)), sent, SNR_DB)
        least = sinr.min()
        effective = [least - b * np.log(np.exp((least - sinr) / b).mean()) for b in BETA]
        rates.append(rank * EFFICIENCY[effective >= 10 ** (THRESHOLD_DB / 10)].max())
    return np.array(rates)


def read(model, channels, **options):
    reports = Encoder.load(model, PANEL).encode(channels, rank="auto", **options)
    return reports, Decoder.load(model).read(reports)


def figures(result):
    return tuple(result.adaptation.model_dump().values())


def expected(csi, true):
    claims = csi.rank * EFFICIENCY[csi.cqi]
    return csi.rank.mean(), claims.mean(), plain_gets(true, csi.precoders).mean()


def test_an_exact_channel_gets_what_its_real_report_claims():
    channels = macro() * np.logspace(-8, 2, 48, dtype=np.float32)[:, None, None, None]
    with_an_empty_one = np.concatenate([channels, 0 * channels[:1]])
    summary = evaluate(with_an_empty_one, "universal", panel=PANEL, bits=90, **AUTO)
    reports, csi = read("universal", channels, bits=90, snr_db=SNR_DB)
    (result,) = summary.results
    assert len(set(csi.rank)) > 1
    assert figures(result) == pytest.approx(expected(csi, channels))
    assert result.gets == pytest.approx(result.adaptation.claims)
    assert result.mean_bits == pytest.approx(np.mean([len(report) for report in reports]))
    sgcs = plain_sgcs(channels, csi.precoders).sum(axis=1) / csi.rank
    assert result.sgcs == pytest.approx(sgcs.mean(), abs=1e-4)
    heard = channels / np.sqrt((abs(channels) ** 2).mean((1, 2, 3), keepdims=True)) @ csi.precoders
    alone = np.linalg.slogdet(np.eye(4) + heard.conj().mT @ heard / csi.rank[:, None, None, None])
    assert result.rates.single_user == pytest.approx(alone[1].mean() / np.log(2), rel=1e-4)

    versus = result.versus_etype2
    theirs = plain_gets(channels, read(versus.reference, channels, snr_db=SNR_DB)[1].precoders)
    ours = plain_gets(channels, csi.precoders)
    assert versus.gain_percent_ci95 == pytest.approx(plain_interval(ours, theirs), rel=0.05)
    rates, bits = zip(*((one.gets, one.mean_bits) for one in summary.etype2_curve), strict=True)
    assert versus.bits_for_same_sgcs == pytest.approx(np.interp(ours.mean(), rates, bits))


def test_the_noise_is_relative_to_the_true_power():
    true = macro() * np.float32(1e-4)
    noise = (abs(true) ** 2).mean(axis=(1, 2, 3)) / 10 ** (SNR_DB / 10)
    (result,) = evaluate(2 * true, ETYPE2, truth=true, baselines=False, **AUTO).results
    csi = read(ETYPE2, 2 * true, noise_power=noise)[1]
    assert figures(result) == pytest.approx(expected(csi, true))
    assert result.adaptation.claims > 1.2 * result.gets


@pytest.mark.parametrize("stream", [False, True])
def test_nearly_exact_estimates_of_a_weak_comb_claim_what_exact_ones_do(stream):
    channels = moving(2, subbands=26) * np.float32(1e-4)
    channels[:, :, 1::2] = 0
    options = {"stream": stream, "baselines": False, "subband_size": 2, **AUTO}
    exact, noisy = (
        evaluate(channels if stream else channels[:, 0], ETYPE2, estimation_snr_db=db, **options)
        for db in (None, 100)
    )
    assert figures(noisy.results[0]) == pytest.approx(figures(exact.results[0]))


def test_own_precoders_have_the_rank_of_their_columns_and_perfect_feedback_chooses_its_own():
    channels = macro()
    vectors = singular_vectors(channels, 4)
    sent = np.random.default_rng(0).random((48, 1, 1, 4)) < 0.5
    own = {"some": (vectors * sent, 0), "one": (vectors[..., 0], 0)}
    summary = evaluate(channels, [], panel=PANEL, precoders=own, baselines=False, **AUTO)
    for result, used in zip(summary.results, [vectors * sent, vectors[..., :1]], strict=True):
        wanted = used.any(axis=(1, 2)).sum() / 48, np.nan, plain_gets(channels, used).mean()
        assert figures(result) == pytest.approx(wanted, nan_ok=True)
    best = np.max([plain_gets(channels, vectors[..., :rank]) for rank in (1, 2, 3, 4)], axis=0)
    perfect = summary.perfect_adaptation
    assert perfect.claims == perfect.gets
    # A UE picks its rank by a smoother rate than the CQI's.
    assert 0.98 * best.mean() < perfect.gets <= best.mean() + 1e-9


def test_a_stream_gets_the_rate_of_the_time_of_use_and_nothing_before_its_first_report():
    channels = moving(10, kmh=30) * np.float32(1e-3)
    options = {"stream": True, "delay": 2, "warm_up": 0, "baselines": False, **AUTO}
    (result,) = evaluate(channels, ETYPE2, every=1, **options).results
    sender = Encoder.load(ETYPE2).stream(max_rank=channels.shape[3], **AUTO)
    receiver = Decoder.load(ETYPE2).stream()
    steps = [
        expected(receiver.read(sender.encode(channels[:, step])), channels[:, step + 2])
        for step in range(8)
    ]
    assert figures(result) == pytest.approx(np.mean(steps, axis=0))
    assert result.gets < result.adaptation.claims
    assert figures(evaluate(channels, ETYPE2, loss=1, **options).results[0]) == (0, 0, 0)


def test_the_best_period_is_the_one_that_gets_the_most():
    options = {"panel": PANEL, "bits": 30, "stream": True, "warm_up": 0, "baselines": False, **AUTO}
    channels = moving(16, kmh=10, ues=4)
    (result,) = evaluate(channels, "universal", **options).results
    each = {n: evaluate(channels, "universal", every=n, **options).results[0] for n in (1, 2, 4)}
    assert result.gets_by_every == pytest.approx({n: one.gets for n, one in each.items()})
    assert result.every == max(each, key=lambda n: each[n].gets)
    assert result.every != max(each, key=lambda n: each[n].sgcs)


def test_a_budget_must_hold_the_header_too():
    least = Encoder.load("universal", PANEL).codec.budget(1).least + 2 + 4
    options = {"panel": PANEL, "stream": True, "baselines": False, **AUTO}
    channels = moving(2, ues=1).repeat(2, axis=3)
    assert evaluate(channels, "universal", bits=least, **options).results[0].max_bits == least
    with pytest.raises(CsilinkError, match=f"shortest report has {least} bits"):
        evaluate(channels, "universal", bits=least - 1, **options)


def test_the_command_needs_an_snr_and_writes_each_report_s_rates(tmp_path, capsys):
    np.save(file := tmp_path / "channels.npy", macro())
    command = ["evaluate", str(file), "--model", ETYPE2, "--no-baselines", "--rank", "auto"]
    assert main(command) != 0
    assert "--snr-db" in capsys.readouterr().err
    outputs = ["--per-sample", str(tmp_path / "each.csv"), "--plot", str(tmp_path / "rates.png")]
    assert main([*command, "--snr-db", str(SNR_DB), "--json", *outputs]) == 0
    summary = json.loads(capsys.readouterr().out)
    csi = read(ETYPE2, macro(), snr_db=SNR_DB)[1]
    gets = plain_gets(macro(), csi.precoders)
    assert (summary["auto_rank"], summary["rank"]) == (True, 4)
    assert summary["results"][0]["adaptation"]["gets"] == pytest.approx(gets.mean())
    rows = list(csv.DictReader((tmp_path / "each.csv").read_text().splitlines()))
    assert [int(row["rank"]) for row in rows] == csi.rank.tolist()
    assert [float(row["gets"]) for row in rows] == pytest.approx(gets, abs=1e-6)


def test_a_calibration_stands_in_front_of_the_link_and_not_of_the_true_channel():
    channels = macro() * np.exp(2j * np.pi * np.random.default_rng(0).random(32), dtype="F")
    array = calibrate(channels, PANEL)
    summary = evaluate(channels, ETYPE2, calibration=array, baselines=False, **AUTO)
    reports = Encoder.load(ETYPE2, PANEL, array).encode(channels, **AUTO)
    csi = Decoder.load(ETYPE2, PANEL, array).read(reports)
    assert figures(summary.results[0]) == pytest.approx(expected(csi, channels))
    ideal = evaluate(macro(), ETYPE2, baselines=False, **AUTO)
    assert summary.perfect_adaptation.gets == pytest.approx(ideal.perfect_adaptation.gets)
