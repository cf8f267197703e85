"""Unit columns."""

import numpy as np


def unit_columns(vectors):
    """Gram-Schmidt, from (layer, subband, port) to a precoder (subband, port, layer)."""
    rank, subbands, ports = vectors.shape
    precoder, single = np.zeros((subbands, ports, rank), complex), np.eye(ports)
    for subband, layer in np.ndindex(subbands, rank):
        before = precoder[subband, :, :layer]
        for vector in (vectors[layer, subband], *single):
            removed = before @ (before.conj().T @ vector)
            left = np.linalg.norm(vector - removed)
            if left**2 > 1e-4 * np.linalg.norm(removed) ** 2 + 1e-12:
                precoder[subband, :, layer] = (vector - removed) / left
                break
    return precoder
