import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports, evaluate, registry, sgcs
from csilink.channel.channels import Channels
from csilink.channel.observation import fit, observe
from csilink.channel.subbands import subband_edges
from csilink.codecs.bound import MOST_BOUND, MOST_BOUND_BYTES
from csilink.errors import ChannelError, CsilinkError, OptionError, PairingError
from csilink.panel import Panel
from csilink.registry import Catalog
from tests.channels import noise
from tests.plugins import Ports


def edges(frequencies, rx=2, only=None, **told):
    return subband_edges(Channels.of(np.ones((frequencies, rx, 4), "c8")).told(**told), only)


def test_no_panel_is_assumed_and_the_standard_ones_are_listed(monkeypatch, city):
    monkeypatch.setattr(registry, "DEFAULT_MODEL", "tests.plugins:Ports")
    listed = "are 4x4-dualpol, 8x2-dualpol, 16x1-dualpol, 4x8, 8x4, 16x2."
    for call in (Encoder.load().encode, evaluate):
        with pytest.raises(OptionError, match=listed):
            call(city)
    assert Encoder.load(panel="16x2").encode(city).panel == "16x2"


def test_a_model_of_one_panel_brings_it_and_refuses_another(city):
    assert Encoder.load("macro-8x2-dualpol").encode(city[0]).panel == "8x2-dualpol"
    with pytest.raises(OptionError, match="is for the panel 8x4, not 8x2-dualpol"):
        Encoder.load("urban-8x4", panel="8x2-dualpol")


@pytest.mark.parametrize(("name", "ports"), [("256x1", 256), ("128x1-dualpol", 256), ("1x2", 2)])
def test_panels_run_from_2_to_256_ports(name, ports):
    assert (str(Panel.of(name)), Panel.of(name).ports) == (name, ports)


@pytest.mark.parametrize(
    ("frequencies", "options", "widths"),
    [
        (52, {}, [4] * 13),
        (13, {"rx": 16}, [1] * 13),
        (18, {"rx": 8}, [1] * 18),
        (1, {}, [1]),
        (26, {}, [2] * 13),
        (26, {"subbands": 26}, [1] * 26),
        (273, {"subband_size": 16}, [16] * 17 + [1]),
        (273, {"subband_size": 16, "subbands": 18}, [16] * 17 + [1]),
        (273, {"subbands": 18}, [16] * 3 + [15] * 15),
        (26, {"subbands": 2}, [13, 13]),
        (16, {"only": 8}, [2] * 8),
        (51, {"only": 13, "subbands": 13}, [4] * 12 + [3]),
    ],
)
def test_frequencies_are_grouped_as_told(frequencies, options, widths):
    assert np.diff(edges(frequencies, **options)).tolist() == widths


@pytest.mark.parametrize(
    ("frequencies", "options", "cause"),
    [
        (20, {}, "Say how many subbands"),
        (37, {}, "Say how many subbands"),
        (4, {"rx": 13}, "4 frequencies on 13 receive antennas"),
        (5, {"subbands": 6}, "too few"),
        (52, {"subbands": 0}, "1 or more"),
        (52, {"subband_size": 2.0}, "1 or more"),
        (52, {"subbands": 12, "subband_size": 4}, "are 13 subbands"),
        (52, {"only": 13, "subbands": 4}, "takes 13 subbands"),
    ],
)
def test_a_grouping_that_is_unclear_or_impossible_is_refused(frequencies, options, cause):
    with pytest.raises(CsilinkError, match=cause):
        edges(frequencies, **options)


def test_a_model_of_any_geometry_takes_up_to_37_subbands(rng):
    with pytest.raises(OptionError, match="takes 1 to 37 subbands, not 38"):
        Encoder(Ports(), "2x2").encode(noise(rng, 76, 1, 4), subband_size=2)
    assert Encoder(Ports(), "2x2").encode(noise(rng, 73, 1, 4), subband_size=2).subbands == 37


@pytest.mark.parametrize(("frequencies", "rx"), [(11, 2), (47, 4)])
def test_an_observation_holds_the_eigenpairs_of_each_subbands_mean(rng, frequencies, rx):
    chunk, order = 1e-5 * noise(rng, 3, frequencies, rx, 12), rng.permutation(12)
    batch = Channels.of(chunk).told(order, subbands=4)
    seen = observe(batch.chunk(0, 3), fit(batch, Panel(3, 2, 2)), rank=2)
    own = chunk[..., order].astype(complex)
    grams = [(h.conj().mT @ h).mean(axis=1) for h in np.array_split(own, 4, axis=1)]
    values, vectors = np.linalg.eigh(np.stack(grams, axis=1))
    np.testing.assert_array_equal(seen.channels, chunk[..., order])
    np.testing.assert_allclose(seen.values, values[..., :-3:-1].mT, rtol=1e-5)
    np.testing.assert_allclose(sgcs(own, vectors[..., :-3:-1]), 1, atol=1e-5)
    np.testing.assert_allclose(sgcs(own, seen.vectors.transpose(0, 2, 3, 1)), 1, atol=1e-5)


def test_a_files_checks_wait_for_the_panel_and_a_stated_order_overrules_one(rng):
    calls = []

    def refuse_ports(channels, panel):
        raise ChannelError(f"Wrong for {panel}.")

    channels = replace(
        Channels.of(noise(rng, 6, 1, 4)),
        check_shape=lambda channels, *known: calls.append((channels.subbands, *known)),
        check_ports=refuse_ports,
    )
    with pytest.raises(ChannelError, match="Wrong for 2x2"):
        Encoder(Ports(), "2x2").encode(channels)
    with pytest.raises(ChannelError, match="Wrong for 2x2"):
        evaluate(channels, Ports(), panel="2x2")
    assert Encoder(Ports(), "2x2").encode(channels, ports="down", subbands=3).ports == [1, 0, 3, 2]
    assert calls[-1] == (3, Panel(2, 2), None)


@pytest.mark.parametrize("decoder", [Decoder(Ports()), Decoder(Catalog(["paper", Ports()]))])
class TestThePairingIdCoversTheGeometry:
    @pytest.fixture
    def reports(self, rng):
        return Encoder(Ports(), "3x2-dualpol").encode(noise(rng, 2, 7, 1, 12))

    def test_the_decoder_needs_no_panel(self, decoder, reports):
        assert (reports.panel, reports.subbands) == ("3x2-dualpol", 7)
        assert decoder.decode(reports).shape == (2, 7, 12, 1)

    def test_the_id_alone_will_do(self, decoder, reports):
        for bare in (
            Reports(reports.pairing_id, 1, list(reports)),
            Reports.from_bytes(reports.to_bytes(), reports.pairing_id),
        ):
            np.testing.assert_array_equal(decoder.decode(bare), decoder.decode(reports))

    @pytest.mark.parametrize(
        "change",
        [
            {"panel": "6x2"},
            {"subbands": 8},
            {"subbands": 10**9},
            {"panel": None, "subbands": 8},
            {"pairing_id": Ports.pairing_id},
        ],
    )
    def test_a_mismatch_is_refused(self, decoder, reports, change):
        with pytest.raises(PairingError):
            decoder.decode(replace(reports, **change))


def test_a_decoder_that_was_given_a_panel_refuses_another(city):
    reports = Encoder(Ports(), "8x4").encode(city[0])
    with pytest.raises(PairingError, match="for the panel 8x4, not 16x2"):
        Decoder(Ports(), "16x2").decode(reports)


def test_a_geometry_is_bound_once_however_many_threads_ask():
    class Slow(Ports):
        def bind(self, panel, subbands):
            time.sleep(0.05)
            return super().bind(panel, subbands)

    model = Slow()
    with ThreadPoolExecutor(8) as pool:
        codecs = list(pool.map(lambda _: model.codec_for(Panel(2, 2), 5), range(8)))
    assert (len(model.bound), len(set(map(id, codecs)))) == (1, 1)


def test_large_tables_are_dropped_sooner_unless_an_encoder_holds_them():
    class Large(Ports):
        def bind(self, panel, subbands):
            codec = super().bind(panel, subbands)
            codec.table_bytes = MOST_BOUND_BYTES // 2
            return codec

    model, panel = Large(), Panel(2, 2)
    encoder = Encoder(model, panel)
    encoder.encode(np.ones((1, 1, 4), complex))
    for subbands in (2, 3, 4, 3, 2, 1):
        model.codec_for(panel, subbands)
    assert [subbands for _, subbands in model.bound] == [1, 2, 3, 4, 2]


def test_only_the_geometries_in_use_stay_bound():
    model, kept, dropped = Ports(), (Panel(2, 2), 1), (Panel(2, 2), 2)
    model.codec_for(*dropped)
    for columns in range(2, MOST_BOUND + 2):
        model.codec_for(*kept)
        model.codec_for(Panel(columns, 1), 1)
    model.codec_for(*dropped)
    assert (model.bound.count(kept), model.bound.count(dropped)) == (1, 2)
