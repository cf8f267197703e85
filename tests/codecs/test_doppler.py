import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import CsilinkError, Decoder, Encoder, Reports, sgcs
from csilink.bits import Bits
from csilink.codecs.codebooks import etype2_fields as fields
from csilink.codecs.codebooks.doppler import PERIODS, doppler_names
from csilink.codecs.codebooks.names import PANELS
from csilink.metrics import layer_sgcs
from csilink.panel import Panel
from csilink.registry import load_codec, shipped_names
from tests.channels import quick
from tests.codecs.test_etype2 import legal_indices
from tests.moving import PANEL, moving

# Coefficients are sent by bin, tap and row: (0,0,0), (1,0,0), the strongest, (0,1,1).
VECTOR = {
    "K": "11",
    "i1,1": "0000",
    "i1,2": f"{90:07b}",
    "i1,8": "10",
    "i2,3": "1100",
    "i1,6": "0010",
    "i1,10": "00",
    "first amplitudes and phases": "100" + "0010",
    "first bitmap": "1101" + "0000" + "0000" + "10",
    "last amplitudes and phases": "111" + "101" + "0110" + "0010",
    "last bitmap": "00",
}
NAME = f"doppler4-c1-{PANEL}"
NAMES = [
    name
    for panel in PANELS
    for subbands in (3, 13, 19)
    for periods in PERIODS
    for name in doppler_names(panel, subbands, periods)
]


def test_the_decoder_vector():
    expected = {
        (0, 0, 0): -0.01213 + 0.15349j,
        (1, 5, 2): -0.08748 - 0.07782j,
        (2, 7, 16): 0.19891,
        (3, 12, 31): -0.13931 - 0.13931j,
    }
    columns = load_codec(NAME).span.decode(["".join(VECTOR.values())], 1).reshape(4, 13, 32)
    np.testing.assert_allclose([columns[at] for at in expected], [*expected.values()], atol=1e-5)


def test_a_reserved_bin_is_refused():
    report = "".join((VECTOR | {"i1,10": "11"}).values())
    with pytest.raises(CsilinkError, match="reserved i1,10"):
        Decoder.load().decode(Reports(load_codec(NAME).pairing_id, 1, [report]))


def test_the_longest_reports_are_the_standards_plus_the_k_indicator():
    found = [load_codec(f"doppler4-c{n}-{PANEL}").budget(1).most for n in range(1, 10)]
    indicators = [2, 4, 4, 4, 5, 6, 6, 6, 7]
    assert found == np.add([60, 166, 202, 202, 315, 428, 534, 462, 631], indicators).tolist()


@pytest.mark.parametrize("rank", [1, 2, 4])
@quick
@given(seed=st.integers(0, 2**32), name=st.sampled_from(NAMES))
def test_every_legal_report_reads_back_and_the_search_writes_legal_ones(rank, seed, name):
    span = load_codec(name).span
    layout = span.layouts[min(rank, span.max_rank)]
    indices = legal_indices(layout, np.random.default_rng(seed))
    reports = fields.write(layout, indices).text()
    np.testing.assert_equal(fields.read(layout, Bits.of(reports)), indices)
    again = span.encode(span.decode(reports, layout.rank), len(reports[0]), seed % 2)
    assert len(again[0]) <= len(reports[0])
    np.testing.assert_allclose(np.linalg.norm(span.decode(again, layout.rank), axis=3), 1, 1e-5)


def test_the_search_recovers_the_codebooks_own_precoders(rng):
    span = load_codec(f"doppler8-c3-{PANEL}").span
    reports = [fields.write(span.layouts[1], legal_indices(span.layouts[1], rng)) for _ in range(8)]
    own = np.concatenate([span.columns(report, 1) for report in reports])
    found = np.concatenate([span.decode([one], 1) for one in span.encode(own, 999, 2)])
    assert layer_sgcs(own, found).mean() > 0.98


def test_a_stream_sends_once_in_four_steps_and_follows_the_channel():
    channels, results = moving(24, kmh=30), {}
    for name in (f"doppler4-c7-{PANEL}", f"etype2-c6-{PANEL}"):
        sender, receiver = Encoder.load(name).stream(snr_db=10), Decoder.load().stream()
        sent = [sender.encode(channels[:, step]) for step in range(24)]
        results[name[0]] = [receiver.read(one, lost=one.stream.step == 4) for one in sent]
        if name[0] == "d":
            assert [any(reports) for reports in sent] == [True, False, False, False] * 6
    doppler, etype2 = results.values()
    assert [csi.fresh.all() for csi in doppler[:9]] == [True] * 4 + [False] * 4 + [True]
    np.testing.assert_array_equal(doppler[7].precoders, doppler[3].precoders)
    assert doppler[23].cqi.tolist() == doppler[20].cqi.tolist()
    followed, held = (sgcs(channels[:, 23], csi.precoders) for csi in (doppler[23], etype2[20]))
    assert followed.mean() > held.mean() + 0.03


def test_it_is_listed_only_for_streams():
    assert NAME in shipped_names(Panel.of(PANEL), 13, most_periods=8)
    assert NAME not in shipped_names(Panel.of(PANEL), 13)
