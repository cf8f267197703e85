"""Setting schemes against each other: paired gains, and a family's curve of score against bits."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

Bound = Literal["at most", "over"] | None
SIGNS: dict[Bound, str] = {"at most": "<=", "over": ">", None: ""}
_BATCHES = 10, 4


def frontier(
    rows: Iterable[int], bits: np.ndarray, scores: np.ndarray, mixed: bool = False
) -> list[int]:
    """These rows by their bits, without any that more bits have made no better.

    If schemes can be `mixed` over time, also without any that lies under the line between two.
    """
    best: list[int] = []
    for row in sorted(rows, key=lambda row: bits[row]):
        if best and scores[row] <= scores[best[-1]]:
            continue
        while mixed and len(best) > 1:
            ends = [best[-2], row]
            if scores[best[-1]] > np.interp(bits[best[-1]], bits[ends], scores[ends]):
                break
            best.pop()
        best.append(row)
    return best


def needs(score: float, bits: np.ndarray, scores: np.ndarray) -> tuple[float, Bound]:
    """The bits with which a frontier reaches a score. Beyond its ends, they are only a bound."""
    bound: Bound = "at most" if score < scores[0] else "over" if score > scores[-1] else None
    return float(np.interp(score, scores, bits)), bound


def paired_gain(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The ratio r of two sums of samples less 1, and half its 95% interval, both in percent.

    By the delta method, r varies as Σ(ours − r · theirs) / Σ theirs does. Neighbours may be of one
    site or one link, and so not independent. The method of batch means allows for that. A site may
    be longer than a batch, so several lengths are tried, and the widest interval is taken.
    """
    gain = ratio(ours.sum(), theirs.sum())
    residuals = ours - gain * theirs
    widest = max(
        margin(np.array([batch.sum() for batch in np.array_split(residuals, count)]))
        for count in np.minimum((len(residuals), *_BATCHES), len(residuals))
    )
    return float(100 * (gain - 1)), float(100 * ratio(widest, theirs.sum()))


def margin(residuals: np.ndarray) -> float:
    """Half of Student's 95% interval for the sum of independent terms of mean zero."""
    from scipy.special import stdtrit

    count = len(residuals)
    return float(
        stdtrit(count - 1, 0.975) * np.sqrt(ratio(count * residuals @ residuals, count - 1))
    )


def ratio(above: np.ndarray | float, below: np.ndarray | float) -> np.ndarray:
    """NaN where nothing was counted."""
    return np.divide(above, np.where(np.asarray(below) > 0, below, np.nan))
