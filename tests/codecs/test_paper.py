import pytest

from csilink import Decoder, Encoder, Reports
from csilink.channel.eigen import eigenvectors
from csilink.errors import ReportError
from csilink.poses.shifts import ShiftPose
from tests.channels import scores


def test_it_reaches_the_papers_headline_at_unseen_sites(city):
    assert scores("paper", city).mean() > 0.90


def test_a_report_is_36_bits_and_then_the_two_shifts(city):
    encoder = Encoder.load("paper")
    shifts = ShiftPose(encoder.codec.tables["benchmark"]).apply(eigenvectors(city)[:, 0])[1]
    assert [report[36:] for report in encoder.encode(city)] == [
        f"{m:04b}{n:05b}" for m, n in shifts
    ]


@pytest.mark.parametrize("delay", [13, 14, 15])
def test_a_delay_shift_past_the_subbands_is_malformed(delay):
    decoder = Decoder.load("paper")
    with pytest.raises(ReportError, match="Report 1 has control bits out of range"):
        decoder.decode(Reports(decoder.pairing_id, 1, ["0" * 45, "0" * 36 + f"{delay:04b}00000"]))
