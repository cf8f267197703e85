"""A calibration's file."""

import hashlib
import itertools
import json

import numpy as np


def id_of(file):
    layout = json.dumps([file["panel"], file.get("ports"), file["edges"]], separators=(",", ":"))
    lists = np.array([file["gains_db"], file["phases"], file["slopes"]], "<f8") + 0.0
    return hashlib.sha256(layout.encode() + lists.tobytes()).hexdigest()[:16]


def restore(file, precoder):
    """In place, for (subband, port, layer) in the user's order."""
    gains, edges = 10 ** (np.maximum(file["gains_db"], -10) / 20), file["edges"]
    for columns, (first, end) in zip(precoder, itertools.pairwise(edges), strict=True):
        offset = np.mean(range(first, end)) - (edges[-1] - 1) / 2
        angles = np.add(file["phases"], offset * np.array(file["slopes"]))
        columns *= (gains * np.exp(-1j * angles))[:, None]
        for layer, column in enumerate(columns.T):
            left = column - columns[:, :layer] @ (columns[:, :layer].conj().T @ column)
            if np.linalg.norm(left) ** 2 > 1e-6 * np.linalg.norm(column) ** 2:
                column[:] = left
            column /= np.linalg.norm(column)
