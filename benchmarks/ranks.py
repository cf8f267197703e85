"""The table on the choice of rank in docs/results.md, for a file of channels.

python -m benchmarks.ranks FILE PANEL
"""

import sys

import numpy as np

from benchmarks.timing import markdown
from csilink import Decoder, Encoder
from csilink.adaptation.cqi import EFFICIENCY
from csilink.adaptation.rate import layer_rate
from csilink.adaptation.sinr import nested_sinr
from csilink.channel.noise import mean_power

LINKS, SNRS_DB, RANKS = 400, range(-20, 31, 5), (1, 2, 3, 4)
MEASURES = "rank × the CQI's efficiency", "the sum over the layers"


def rates(channels: np.ndarray, encoder: Encoder, snr_db: float, **options: object) -> np.ndarray:
    """(measure, link), for one frequency a subband."""
    csi = Decoder.load().read(encoder.encode(channels, snr_db=snr_db, **options))
    noise = mean_power(channels) / 10 ** (snr_db / 10)
    edges, columns = tuple(range(channels.shape[1] + 1)), csi.precoders.transpose(0, 3, 1, 2)
    sinr = nested_sinr(channels, edges, columns, noise)[np.arange(len(channels)), csi.rank - 1]
    return np.array([csi.rank * EFFICIENCY[csi.cqi], layer_rate(sinr).sum(axis=2).mean(axis=1)])


def main(file: str, panel: str) -> None:
    channels, shares = np.load(file)[:LINKS], []
    for model, bits in ("universal", 128), (f"etype2-c3-{panel}", None):
        encoder = Encoder.load(model, panel=panel)
        for snr_db in SNRS_DB:
            auto, *fixed = (
                rates(channels, encoder, snr_db, bits=bits, rank=rank) for rank in ("auto", *RANKS)
            )
            shares.append(auto.sum(axis=1) / np.max(fixed, axis=0).sum(axis=1))
    least = zip(MEASURES, np.min(shares, axis=0), strict=True)
    markdown([{"Measure": name, "At least": f"{share:.1%}"} for name, share in least])


if __name__ == "__main__":
    main(*sys.argv[1:])
