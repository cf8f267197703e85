"""How close a precoder is to the channel's eigenvectors."""

import numpy as np


def layer_sgcs(vectors: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Squared generalised cosine similarity, averaged over subbands (eq. 3).

    vectors, columns: complex (..., subband, tx). Returns float64 (...); 1 is a match.
    Subbands whose true vector is zero are left out, and the score is NaN if all are.
    """
    true_energy = np.vecdot(vectors, vectors).real
    norms = true_energy * np.vecdot(columns, columns).real
    overlap = np.abs(np.vecdot(vectors, columns)) ** 2
    scores = np.minimum(overlap / np.where(norms > 0, norms, 1), 1)
    return mean_present(np.where(true_energy > 0, scores, np.nan), axis=-1)


def unit_columns(precoders: np.ndarray, axis: int = 2) -> np.ndarray:
    """Finite precoders (report, subband, tx, layer) as complex64, each column of norm 1 or 0."""
    # In float64, since the squares of a channel's own units may not fit float32.
    norms = np.sqrt(np.square(np.abs(precoders), dtype=np.float64).sum(axis, keepdims=True))
    return (precoders * (1 / np.where(norms > 0, norms, 1))).astype(np.complex64)


def mean_present(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The mean of what is not NaN; NaN, without a warning, where nothing is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis, np.float64) / np.sum(~np.isnan(values), axis)
