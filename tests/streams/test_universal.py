"""The streams of `universal`."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import Decoder, Encoder, save_stream, sgcs
from csilink.bits import Bits
from csilink.codecs.base import Past
from csilink.codecs.coding import rings
from csilink.codecs.universal.generator import DITHERS
from csilink.registry import load_codec
from tests import channels
from tests.channels import quick, random_bits
from tests.moving import PANEL, moving


def streamed(steps, panel=PANEL, **options):
    """The SGCS (step, ue) of channels (ue, step, ...)."""
    sender, receiver = Encoder.load(panel=panel).stream(**options), Decoder.load().stream()
    found = [sgcs(step, receiver.decode(sender.encode(step))) for step in steps.swapaxes(0, 1)]
    return np.nanmean(found, axis=2)


def alone(steps, panel=PANEL, **options):
    flat = steps.swapaxes(0, 1).reshape(-1, *steps.shape[2:])
    found = sgcs(flat, channels.through(None, flat, panel, **options)[1])
    return np.nanmean(found, axis=1).reshape(-1, len(steps))


@pytest.mark.parametrize(
    ("panel", "subbands", "rank"),
    [
        (PANEL, 13, 1),
        (PANEL, 13, 2),
        ("4x2-dualpol", 10, 1),
        ("16x4-dualpol", 18, 1),
        ("8x4", 13, 1),
    ],
)
def test_a_walking_ue_beats_single_reports_of_twice_the_bits(panel, subbands, rank):
    steps = moving(20, ues=12, panel=panel, subbands=subbands)
    ours = streamed(steps, panel, bits=32 * rank + 2, rank=rank)[10:]
    assert ours.mean() > alone(steps[:, 10:], panel, bits=64 * rank + 4, rank=rank).mean()


@pytest.mark.parametrize("rank", [1, 2])
def test_an_old_stream_is_as_good_as_a_young_one(rank):
    steps = moving(190, ues=12, period_ms=20)
    old = streamed(steps, bits=64, rank=rank)[-60:]
    young = [streamed(steps[:, s - 10 : s + 30], bits=64, rank=rank)[10:] for s in (130, 160)]
    assert old.mean() > np.mean(young) - 0.003


@pytest.mark.parametrize(("panel", "subbands", "bits"), [("2x2", 3, 24), ("2x1", 1, 20)])
def test_an_error_that_the_model_does_not_expect_is_sent_all_the_same(panel, subbands, bits):
    """With few coefficients, one that long lay still can come to need most of a report."""
    steps = moving(np.arange(9000, 9400), panel=panel, subbands=subbands)
    found = streamed(steps, panel, bits=bits, refresh=1000)
    assert found.mean() > 0.998
    assert np.quantile(found, 0.01) > 0.97


def test_a_ue_that_is_somewhere_else_at_every_step_loses_next_to_nothing(rng):
    steps = np.stack([rng.permutation(channels.macro()) for _ in range(12)], axis=1)
    # One bit is the check.
    assert streamed(steps, bits=41).mean() > alone(steps, bits=40).mean() - 0.005


@pytest.mark.parametrize("bits", [32, 64])
def test_a_jump_after_a_long_rest_starts_afresh(bits):
    here = channels.macro()
    steps = np.stack([here] * 8 + [np.roll(here, 1, axis=0)] * 3, axis=1)
    # One bit is the check.
    ours = streamed(steps, bits=bits + 1).mean(axis=1)
    single = alone(steps[:, -1:], bits=bits).mean()
    assert ours[7] > single + 0.1
    assert ours[8] > single - 0.005
    assert ours[10] > single + 0.05


@quick
@given(seed=st.integers(0, 2**32), panel=st.sampled_from(["2x1", "3x2-dualpol"]))
def test_any_strings_are_a_stream_of_unit_columns(seed, panel):
    rng, codec = np.random.default_rng(seed), load_codec(None, panel, 2)
    states = np.array([[codec.memory.blank] * codec.max_rank] * 6)
    for _ in range(8):
        rank, length = rng.integers(1, codec.max_rank + 1), rng.choice([60, 64, 700])
        bits = Bits.of([random_bits(rng, length) for _ in states])
        _, columns, states, _ = codec.read(bits, rank, Past(states, np.ones(6, int), False))
        np.testing.assert_allclose(np.linalg.norm(columns, axis=3), 1, atol=1e-3)


def test_no_dithered_point_is_so_near_a_tie_that_a_processor_could_round_it_otherwise():
    for ring in range(1, rings.MAX_RING + 1):
        turns = (np.arange(6 * ring)[:, None] + 0.5 + DITHERS) / ring - 0.5
        parts = (ring * np.exp(2j * np.pi * turns / 6)).view(float) * 2**rings.POINT_BITS
        assert abs(parts % 1 - 0.5).min() > 1e-8


FAR_END = """
import sys, numpy as np
from csilink import Decoder, load_stream
receiver = Decoder.load().stream()
np.save(sys.argv[2], [receiver.decode(step)[:, 0] for step in load_stream(sys.argv[1])][::50])
"""


def test_ten_thousand_steps_do_not_drift_on_another_kind_of_processor(tmp_path):
    sender, receiver = Encoder.load(panel="2x2").stream(bits=24), Decoder.load().stream()
    steps = moving(10_000, ues=1, panel="2x2", subbands=3).swapaxes(0, 1)
    reports = [sender.encode(step) for step in steps]
    save_stream(tmp_path / "stream.json", reports)
    command = [sys.executable, "-c", FAR_END, tmp_path / "stream.json", tmp_path / "far.npy"]
    subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
    near = np.array([receiver.decode(step) for step in reports])
    np.testing.assert_allclose(np.load(tmp_path / "far.npy"), near[::50, :, 0], atol=1e-4)
    assert sgcs(steps[-500:, 0], near[-500:, 0]).mean() > 0.99


def test_a_ue_keeps_its_rank_and_codes_others_only_now_and_then(monkeypatch):
    kind, coded = type(load_codec(None, PANEL)), []
    write = kind.write
    monkeypatch.setattr(kind, "write", lambda *given: coded.append(len(given[1])) or write(*given))
    steps, options = moving(16, 10).swapaxes(0, 1), {"bits": 64, "rank": "auto", "snr_db": 10}
    encoder, others = Encoder.load(panel=PANEL), []
    for encode in (partial(encoder.encode, **options), encoder.stream(**options).encode):
        coded.clear()
        others.append(-sum(len(encode(step)) for step in steps) + sum(coded))
    assert others[1] < others[0] / 3


def test_its_rank_follows_a_change_of_the_snr_at_once():
    sender, receiver = Encoder.load(panel=PANEL).stream(bits=128), Decoder.load().stream()
    for step, snr_db in zip(moving(9).swapaxes(0, 1), np.repeat([-25, 20, -25], 3), strict=True):
        ranks = receiver.read(sender.encode(step, rank="auto", snr_db=snr_db)).rank
        assert ((ranks > 1) == (snr_db > 0)).all()
