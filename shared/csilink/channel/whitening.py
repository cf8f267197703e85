"""Turn a receiver's coloured interference and noise into white noise of unit power."""

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import AXES, complex_array
from csilink.errors import ChannelError

# How far a covariance may be from Hermitian, as a share of its largest entry.
_SKEW = 1e-4


def whiten(channels: ArrayLike, covariance: ArrayLike) -> np.ndarray:
    """L⁻¹H, where LLᴴ = E[zzᴴ] for the interference and noise z. Encode it with `noise_power=1`.

    channels: (report, frequency, rx, tx), or one without the first axis.
    covariance: (report, rx, rx) or (report, frequency, rx, rx), in the channels' own units; it too
        lacks the first axis where the channels do. It is not read where they are all zero.
    """
    exact, given = complex_array(channels), np.asarray(covariance)
    if exact.ndim not in (3, 4):
        raise ChannelError(f"Channels have the axes {AXES}, but this shape is {exact.shape}.")
    *reports, frequencies, rx, _ = exact.shape
    wideband, narrow = (*reports, rx, rx), (*reports, frequencies, rx, rx)
    if given.shape not in (wideband, narrow) or given.dtype.kind not in "iufc":
        raise ChannelError(
            f"The covariance of channels {exact.shape} is numbers of the shape {wideband} or "
            f"{narrow}, not {given.dtype.name} of the shape {given.shape}."
        )
    heard = exact.any(axis=(-2, -1), keepdims=True)
    if given.shape == wideband:
        given, heard = given[..., None, :, :], np.any(heard, axis=-3, keepdims=True)
    inverse = np.linalg.inv(_root(np.where(heard, given, np.eye(rx)).astype(complex)))
    return np.asarray(inverse @ exact, exact.dtype)


def _root(covariance: np.ndarray) -> np.ndarray:
    if not np.isfinite(covariance).all():
        raise ChannelError("The covariance holds NaN or infinity.")
    largest = abs(covariance).max(axis=(-2, -1), keepdims=True, initial=0)
    if (abs(covariance - covariance.conj().mT) > _SKEW * largest).any():
        raise ChannelError("The covariance is not Hermitian. It is the mean of z·zᴴ over samples.")
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise ChannelError(
            "The covariance is not positive definite. Add the noise's power to its diagonal."
        ) from None
