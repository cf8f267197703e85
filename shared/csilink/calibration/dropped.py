"""Make good what reports dropped, before a fit from them.

An uncalibrated array smears each link over many beams in the same way, and a report keeps only the
strongest. So all reports lack the same part of the ports' errors, and no number of them shows it.
But a first fit says what each link about was, x, and the codec what it would have kept of that, q.
The fit is then made again from w + x − q, where w is what was really decoded.
"""

from collections.abc import Callable

import numpy as np

from csilink.calibration.fit import Errors, fit_errors, sharpened
from csilink.calibration.sample import Sample
from csilink.metrics import unit_columns
from csilink.panel import Panel

_ROUNDS = 3


def refit(
    heard: Sample, errors: Errors, panel: Panel, sent: Callable[[np.ndarray], np.ndarray]
) -> Errors:
    """`sent` takes eigenvectors (link, 1, subband, tx) through a report like those `heard`."""
    decoded = unit_columns(heard.links[:, :, :1], axis=3)
    for _ in range(_ROUNDS):
        undone = errors.inverse(heard.offsets)
        likely = unit_columns(sharpened(decoded * undone, panel) / undone, axis=3)
        kept = sent(likely.conj().swapaxes(1, 2)).conj().swapaxes(1, 2)
        share, overlap = np.vecdot(kept, likely), np.vecdot(decoded, likely)
        scale = abs(share) * np.exp(1j * np.angle(overlap))
        whole = scale[..., None] * decoded + likely - share[..., None] * kept
        errors = fit_errors(whole, heard.offsets, panel)
    return errors
