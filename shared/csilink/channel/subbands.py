"""Which frequencies make each subband."""

from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from csilink.channel.channels import Channels
from csilink.errors import ChannelError, OptionError, is_whole, quote

DEFAULT_SUBBANDS = 13
# TS 38.214 has up to 19 subbands with a CQI, and with two precoders in each, up to 37 with a PMI.
MAX_CQI_SUBBANDS, MAX_SUBBANDS = 19, 37
# More receive antennas than this, on few frequencies, are more likely to be swapped axes.
_MOST_RX_UNGROUPED = 8

# Subband k holds the frequencies from edges[k] up to edges[k + 1] - 1. The first is widest.
Edges = tuple[int, ...]


def subband_edges(channels: Channels, only: int | None = None) -> Edges:
    """Group frequencies as the channels were told to, for a model that takes `only` subbands."""
    _, frequencies, rx, _ = channels.shape
    count, size = channels.subbands, channels.subband_size
    if count is None and size is None:
        return _even(frequencies, _untold_count(frequencies, rx, only))
    for name, value in (("number of subbands", count), ("subband size", size)):
        if value is not None and (not is_whole(value) or value < 1):
            raise OptionError(f"The {name} must be 1 or more, not {quote(value)}.")
    if count and only and count != only:
        raise OptionError(f"The model takes {only} subbands, not {quote(count)}.")
    if size is None:
        return _even(frequencies, int(count or 0))
    return _of_size(frequencies, int(size), count or only)


def standard_size(blocks: int) -> int:
    """The smaller subband of TS 38.214, table 5.2.1.4-2, for a band of so many resource blocks."""
    return 4 if blocks <= 72 else 8 if blocks <= 144 else 16


def grouped(channels: np.ndarray, edges: Edges) -> np.ndarray:
    """Stack the rows of each subband's frequencies, which adds up their HᴴH.

    (report, frequency, rx, tx) to (report, subband, row, tx). Narrow subbands end in zeros.
    """
    reports, frequencies, rx, tx = channels.shape
    count = len(edges) - 1
    if frequencies != count * edges[1]:
        padded = np.zeros((reports, count, edges[1], rx, tx), channels.dtype)
        for subband, (start, stop) in enumerate(pairwise(edges)):
            padded[:, subband, : stop - start] = channels[:, start:stop]
        channels = padded
    return channels.reshape(reports, count, edges[1] * rx, tx)


@lru_cache(maxsize=64)
def as_array(edges: Edges) -> np.ndarray:
    """For a kernel, which only reads it."""
    return np.array(edges)


def centres(edges: Edges) -> np.ndarray:
    """The middle of each subband, in frequencies from the middle of the band."""
    return (np.add(edges[:-1], edges[1:]) - edges[-1]) / 2


def offsets(frequencies: int) -> np.ndarray:
    """How far each frequency is from the middle of the band."""
    return np.arange(frequencies) - (frequencies - 1) / 2


def _of_size(frequencies: int, size: int, wanted: int | None) -> Edges:
    count = -(-frequencies // size)
    if wanted and count != wanted:
        raise ChannelError(
            f"{frequencies} frequencies in subbands of {quote(size)} are {count} subbands, but "
            f"there must be {quote(wanted)}."
        )
    return (*range(0, frequencies, size), frequencies)


@lru_cache(maxsize=64)
def _even(frequencies: int, count: int) -> Edges:
    """Where they do not divide, the first subbands have one frequency more."""
    if count > frequencies:
        raise ChannelError(f"{frequencies} frequencies are too few for {quote(count)} subbands.")
    width, wider = divmod(frequencies, count)
    return tuple(accumulate((width + (subband < wider) for subband in range(count)), initial=0))


def _untold_count(frequencies: int, rx: int, only: int | None) -> int:
    count = only or DEFAULT_SUBBANDS
    if frequencies % count == 0:
        return count
    if not only:
        # Past 19, a frequency is as likely to be a resource block as a subband.
        if frequencies <= MAX_CQI_SUBBANDS and rx <= _MOST_RX_UNGROUPED:
            return frequencies
        raise ChannelError(
            f"The channels have {frequencies} frequencies on {rx} receive antennas. Say how many "
            "subbands they make (subbands, --subbands), or how many frequencies make one "
            "(subband_size, --subband-size)."
        )
    message = (
        f"The channels have {frequencies} subbands or subcarriers, but the model takes {only} or a "
        "multiple of it."
    )
    size = -(-frequencies // only)
    if -(-frequencies // size) == only:
        message += f" A subband size of {size} (--subband-size) would fit."
    if frequencies > only:
        message += f" subbands={only} (--subbands) splits them as evenly as it can."
    raise ChannelError(message)
