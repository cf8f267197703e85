import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import Decoder, Encoder, Reports, sgcs
from csilink.channel.noise import estimate
from csilink.errors import ReportError
from csilink.registry import load_codec
from tests import channels
from tests.channels import plain_sgcs, quick, random_bits, scores, through

PANELS = {"urban-8x4": "8x4", "macro-8x2-dualpol": "8x2-dualpol"}
both_models = pytest.mark.parametrize("model", PANELS)


def home(model):
    return channels.city() if model == "urban-8x4" else channels.macro()


@both_models
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@quick
@given(seed=st.integers(0, 2**32), length=st.integers(1, 60) | st.integers(57, 1024))
def test_any_string_of_a_legal_length_decodes_to_orthonormal_columns(model, rank, seed, length):
    decoder, rng = Decoder.load(model), np.random.default_rng(seed)
    codec, strings = decoder.codec, [random_bits(rng, length), "0" * length, "1" * length]
    reports = Reports(decoder.pairing_id, rank, strings)
    long = length >= (codec.coded_from if rank == 1 else 9 + 12 * rank)
    if long or (rank == 1 and length in codec.short_lengths):
        precoders = decoder.decode(reports)
        assert abs(precoders.conj().mT @ precoders - np.eye(rank)).max() < 1e-4
    else:
        with pytest.raises(ReportError, match="wrong length"):
            decoder.decode(reports)


@both_models
def test_a_short_report_is_the_longest_that_fits_and_a_long_one_fills_its_budget(model):
    encoder, channel = Encoder.load(model), home(model)[0]
    budgets = [(21, 1), (22, 1), (46, 1), (5000, 1), (None, 1), (None, 3), (34, 2)]
    lengths = [len(encoder.encode(channel, bits, rank)[0]) for bits, rank in budgets]
    assert lengths == [21, 21, 46, 1024, 45, 135, 34]


@both_models
@pytest.mark.parametrize(
    ("rank", "budgets"), [(1, [21, 25, 33, 45, 73, 137, 300, 1024]), (4, [57, 140, 1024])]
)
def test_more_bits_score_more(model, rank, budgets):
    means = [scores(model, home(model), rank=rank, bits=bits).mean() for bits in budgets]
    assert np.diff(means).min() > 0


@both_models
@pytest.mark.parametrize(("rank", "bits"), [(1, 21), (1, 73), (2, 90)])
def test_effort_pays_and_never_gives_a_worse_report(model, rank, bits):
    some = home(model)[:16]
    found = [sgcs(some, through(model, some, rank=rank, bits=bits, effort=e)[1]) for e in range(3)]
    quickest, *searched = np.nansum(found, axis=2)
    assert (searched >= quickest - 1e-6).all()
    assert quickest.mean() < searched[0].mean() <= searched[1].mean()


@both_models
@pytest.mark.parametrize(("combination", "rank"), [(1, 1), (3, 1), (6, 1), (3, 2)])
def test_it_beats_etype2_with_two_thirds_of_its_bits(model, combination, rank):
    book = f"etype2-c{combination}-{PANELS[model]}"
    bits = 2 * load_codec(book).budget(rank).most // 3
    ours, theirs = (
        scores(m, home(model), rank=rank, bits=b) for m, b in [(model, bits), (book, None)]
    )
    assert ours.mean() > theirs.mean()


@both_models
@pytest.mark.parametrize("snr_db", [0, 5, 10])
def test_it_beats_etype2_on_noisy_estimates(model, snr_db, rng):
    true = home(model)
    noisy, book = estimate(true, snr_db, rng), f"etype2-c1-{PANELS[model]}"
    ours, theirs = (plain_sgcs(true, through(m, noisy, bits=64)[1]).mean() for m in (model, book))
    assert ours > theirs + 0.02


@pytest.mark.parametrize(("model", "panel"), PANELS.items())
def test_a_retired_model_is_listed_only_for_those_who_name_it(cli, model, panel):
    assert model not in cli("models") + cli("models", "--panel", panel)
    assert f"\n{model} " in cli("models", "--model", model)
