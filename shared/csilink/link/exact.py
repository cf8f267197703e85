"""What a UE would report if it had all the bits that it wants."""

import numpy as np

from csilink.adaptation.cqi import wideband_cqi
from csilink.adaptation.rate import rate
from csilink.adaptation.sinr import nested_sinr
from csilink.channel.observation import Observation
from csilink.link.csi import Csi


def exact_csi(seen: Observation) -> Csi:
    """Eigenvectors as precoders, with the rank and the CQI that a UE gives them at unit noise."""
    count, _, rx, _ = seen.channels.shape
    vectors = seen.vectors[:, :rx]
    sinr = nested_sinr(seen.channels, seen.edges, vectors, np.ones(count))
    rank = rate(sinr, np.arange(1, sinr.shape[1] + 1)).argmax(axis=1) + 1
    sent = np.arange(sinr.shape[1]) < rank[:, None, None, None]
    return Csi(vectors.transpose(0, 2, 3, 1) * sent, rank, wideband_cqi(sinr, rank))
