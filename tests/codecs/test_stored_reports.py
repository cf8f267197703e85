"""Reports that were once sent must keep their meaning, on every machine and in every release.

Run `python -m tests.codecs.test_stored_reports` to store reports for a new case or a new model.
"""

import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports
from tests import channels

CASES = [
    ("paper", 45, 1),
    *(
        (model, *case)
        for model in ("urban-8x4", "macro-8x2-dualpol")
        for case in [(21, 1), (23, 1), (73, 1), (125, 2), (400, 4), (1024, 1)]
    ),
    ("type1-8x2-dualpol", 22, 3),
    ("etype2-c3-8x2-dualpol", 211, 4),
    ("etype2-c6-8x4", 284, 1),
    ("adapted-etype2-c4-8x4", 99, 1),
    ("doppler4-c3-8x2-dualpol", 389, 2),
    ("beam-8x4", 9, 1),
    ("auto:paper", 75, 1),
]
# A few subbands are enough: a report that is misread is wrong in all of them.
SUBBANDS = [0, 7]


def stem(model, bits, rank):
    return channels.STORED / "reports" / f"{model.replace(':', '-')}-{bits}-{rank}"


@pytest.mark.parametrize("case", CASES, ids=str)
def test_stored_reports_decode_to_stored_precoders(case):
    precoders = Decoder.load(case[0]).decode(Reports.load(f"{stem(*case)}.json"))
    np.testing.assert_allclose(precoders[:, SUBBANDS], np.load(f"{stem(*case)}.npy"), atol=1e-4)


def test_a_stored_file_of_format_2_with_mixed_ranks_and_budgets():
    stored = channels.STORED / "reports" / "mixed"
    csi = Decoder.load().read(Reports.load(f"{stored}.json"))
    assert csi.rank.tolist() == [1, 3, 2]
    np.testing.assert_allclose(csi.precoders[:, SUBBANDS], np.load(f"{stored}.npy"), atol=1e-4)


if __name__ == "__main__":
    for model, bits, rank in CASES:
        if not stem(model, bits, rank).with_suffix(".json").exists():
            some = (channels.macro() if "dualpol" in model else channels.city())[:40:10]
            reports = Encoder.load(model).encode(some, bits, rank)
            reports.save(f"{stem(model, bits, rank)}.json")
            np.save(stem(model, bits, rank), Decoder.load(model).decode(reports)[:, SUBBANDS])
