"""Run a codec on batches as they come: with empty reports, and with reports of mixed lengths."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from csilink.codecs.base import Codec
from csilink.errors import MalformedReportError, quote

_NOT_A_BIT = re.compile("[^01]")


def encode_vectors(codec: Codec, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
    """Eigenvectors (report, layer, subband, tx) to reports; empty where all are zero."""
    live = vectors.any(axis=(1, 2, 3))
    if live.all():
        return codec.encode(vectors, bits, effort)
    sent = iter(codec.encode(vectors[live], bits, effort) if live.any() else [])
    return [next(sent) if alive else "" for alive in np.ravel(live)]


def decode_bitstrings(
    codec: Codec, reports: Sequence[str], rank: int, first: int = 0
) -> np.ndarray:
    """Reports of any lengths to (report, layer, subband, tx). Errors count from `first`."""
    by_length = defaultdict(list)
    for position, report in enumerate(reports):
        if stray := _NOT_A_BIT.search(report):
            cause = f"has the character {quote(stray[0])} at {stray.start()}; only 0 and 1 are bits"
            raise MalformedReportError(first + position, cause)
        by_length[len(report)].append(position)
    by_length.pop(0, None)
    columns = np.zeros((len(reports), rank, codec.subbands, codec.panel.ports), np.complex64)
    for positions in by_length.values():
        try:
            columns[positions] = codec.decode([reports[position] for position in positions], rank)
        except MalformedReportError as error:
            raise MalformedReportError(first + positions[error.position], error.cause) from None
    return columns
