"""What the UEs of one slot really hear."""

import numpy as np

from csilink.channel.subbands import Edges
from csilink_sim.scheduler import LOADING


def zero_forcing(columns: np.ndarray) -> np.ndarray:
    """W·(WᴴW)⁻¹ of (subband, tx, layer), with unit columns."""
    wide = columns.astype(np.complex128)
    beams = wide @ np.linalg.inv(wide.conj().mT @ wide + LOADING * np.eye(wide.shape[2]))
    return (beams / np.linalg.norm(beams, axis=1, keepdims=True)).astype(np.complex64)


def heard_sinr(channels: np.ndarray, edges: Edges, beams: np.ndarray) -> np.ndarray:
    """Each layer's SINR behind an MMSE receiver that knows its interference: (frequency, layer).

    channels: (layer, frequency, rx, tx), of each layer's UE, at unit noise and transmit power.
    With G = HB / √layers and q = gᴴ·(I + GGᴴ)⁻¹·g for the layer's own column, SINR = q / (1 − q).
    """
    layers, _, rx, _ = channels.shape
    heard = (channels @ beams.repeat(np.diff(edges), axis=0)).astype(np.complex128) / layers**0.5
    own = heard[np.arange(layers), :, :, np.arange(layers)]
    filters = np.linalg.solve(heard @ heard.conj().mT + np.eye(rx), own[..., None])[..., 0]
    q = np.vecdot(own, filters).real
    return (q / np.maximum(1 - q, 1e-12)).T
