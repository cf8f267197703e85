"""Make good what reports dropped, before a fit from them.

An uncalibrated array smears each link over many beams in the same way, and a report keeps only the
strongest. So all reports lack the same part of the ports' errors, and no number of them shows it.
But a first fit says what each link about was, x, and the codec what it would have kept of that, q.
The fit is then made again from w + x − q, where w is what was really decoded.
"""

from collections.abc import Callable

import numpy as np

from csilink.calibration.fit import Errors, amplitudes, fit_errors, sharpened
from csilink.calibration.sample import Sample
from csilink.panel import Panel

_ROUNDS = 3


def refit(
    heard: Sample, errors: Errors, panel: Panel, sent: Callable[[np.ndarray], np.ndarray]
) -> Errors:
    """`sent` takes eigenvectors (link, 1, subband, tx) through a report like those `heard`."""
    decoded = _unit(heard.links[:, :, :1])
    for _ in range(_ROUNDS):
        undone = errors.turns(heard.offsets) / amplitudes(errors.gains_db).astype(np.float32)
        likely = _unit(sharpened(decoded * undone, panel) / undone)
        kept = sent(np.ascontiguousarray(likely.conj().swapaxes(1, 2))).conj().swapaxes(1, 2)
        share, overlap = np.vecdot(kept, likely), np.vecdot(decoded, likely)
        scale = abs(share) * np.exp(1j * np.angle(overlap))
        whole = scale[..., None] * decoded + likely - share[..., None] * kept
        errors = fit_errors(whole, heard.offsets, panel)
    return errors


def _unit(rows: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)
