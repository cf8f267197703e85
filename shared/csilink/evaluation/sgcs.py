"""`csilink.sgcs`."""

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import Channels
from csilink.channel.eigen import MAX_RANK, eigenpairs
from csilink.channel.subbands import Edges, subband_edges
from csilink.errors import ChannelError, OptionError, quote
from csilink.link.csi import Csi
from csilink.metrics import layer_sgcs, mean_present, unit_columns

# The standard's subband sizes (TS 38.214, table 5.2.1.4-2), at 1 to 12 frequencies a block.
_USUAL_SIZES = sorted({blocks * each for blocks in (4, 8, 16, 32) for each in (1, 2, 3, 4, 6, 12)})
# A size fits clearly better if it adds so much SGCS, and so many standard errors, on so many links.
_CLEAR_GAIN, _STANDARD_ERRORS, _LEAST_LINKS = 0.005, 3.5, 10
_SAMPLED_LINKS = 64


def sgcs(
    channels: ArrayLike | Channels,
    precoders: ArrayLike,
    subband_size: int | None = None,
    *,
    subbands: int | None = None,
) -> np.ndarray:
    """Each precoder's SGCS against its channel: (report, layer), NaN for a layer that it lacks.

    subband_size, subbands: as they were encoded. Without either, the frequencies are split evenly
    into the precoders' subbands, unless those are clearly of one size.
    A layer whose column is zero in every subband was not reported, and is NaN too, unless it is
    the first.
    """
    batch = Channels.of(channels).told(subbands=subbands, subband_size=subband_size)
    if isinstance(precoders, Csi):
        raise ChannelError("Give the CSI's `precoders`, and not all of it.")
    precoders = np.asarray(precoders)
    if (
        precoders.ndim != 4
        or precoders.shape[::2] != batch.shape[::3]
        or not all(precoders.shape[1:])
    ):
        raise ChannelError(f"Precoders of shape {precoders.shape} are not for {batch.shape}.")
    _, count, _, layers = precoders.shape
    if layers > MAX_RANK:
        raise ChannelError(f"Precoders have up to {MAX_RANK} layers, and these have {layers}.")
    if subbands not in (None, count):
        raise OptionError(f"The precoders have {count} subbands, not {quote(subbands)}.")
    edges = subband_edges(batch.told(subbands=count, subband_size=batch.subband_size))
    if batch.subbands is None and batch.subband_size is None and len(batch) >= _LEAST_LINKS:
        _check_even(batch, precoders[:_SAMPLED_LINKS], edges)
    return _scores(batch, precoders, edges)


def _scores(channels: Channels, precoders: np.ndarray, edges: Edges) -> np.ndarray:
    """Of as many first channels as there are precoders."""
    reports, _, _, rank = precoders.shape
    scores = np.empty((reports, rank))
    for start in range(0, reports, channels.chunk_reports):
        stop = min(start + channels.chunk_reports, reports)
        finite = np.isfinite(precoders[start:stop]).all(axis=(1, 2, 3))
        if not finite.all():
            raise ChannelError(f"Precoder {start + finite.argmin()} holds NaN or infinity.")
        columns = unit_columns(precoders[start:stop]).transpose(0, 3, 1, 2)
        vectors = eigenpairs(channels.chunk(start, stop), edges, rank)[1]
        scores[start:stop] = layer_sgcs(vectors, columns)
        scores[start:stop, 1:][~columns[:, 1:].any(axis=(2, 3))] = np.nan
    return scores


def _check_even(channels: Channels, precoders: np.ndarray, even: Edges) -> None:
    """Precoders do not state their subbands' edges, and on other ones they only score less."""
    frequencies = even[-1]
    for size in _USUAL_SIZES:
        if len(range(0, frequencies, size)) != len(even) - 1:
            continue
        edges = subband_edges(channels.told(subband_size=size))
        if edges == even:
            continue
        gains = _scores(channels, precoders, edges) - _scores(channels, precoders, even)
        gains = mean_present(gains, axis=1)
        gains = gains[~np.isnan(gains)]
        if len(gains) < _LEAST_LINKS:
            return
        if gains.mean() > max(_CLEAR_GAIN, _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))):
            raise OptionError(
                f"The precoders fit subbands of {size} frequencies clearly better than an even "
                f"split. Say how they were made: subband_size={size}, or subbands={len(even) - 1}."
            )
