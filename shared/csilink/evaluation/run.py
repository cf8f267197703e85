"""Send channels through every scheme, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csilink.channel.channels import Channels, grouped, subband_width
from csilink.channel.eigen import eigenvectors
from csilink.channel.metrics import layer_sgcs
from csilink.channel.noise import estimate, unit_power
from csilink.channel.ports import permutation
from csilink.errors import ChannelError
from csilink.evaluation import rates
from csilink.evaluation.schemes import Scheme
from csilink.panel import Panel


@dataclass(frozen=True)
class Setup:
    """Schemes encode `channels`, plus noise if asked, and are scored against `truth` or them."""

    channels: Channels
    panel: Panel
    subbands: int
    rank: int = 1
    truth: Channels | None = None
    estimation_snr_db: float | None = None
    snr_db: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.truth is not None and len(self.truth) != len(self.channels):
            raise ChannelError(
                f"The truth has {len(self.truth)} channels, and the estimates {len(self.channels)}."
            )


class Scores(NamedTuple):
    """One chunk's results. The rates have one more scheme at the end: perfect feedback."""

    first: int
    sgcs: np.ndarray  # (scheme, report, layer), NaN where the true channel has no such layer
    bits: np.ndarray  # (scheme, report)
    single_user: np.ndarray | None  # (scheme + 1, report)
    zero_forcing: np.ndarray | None  # (scheme + 1, group)


def run(setup: Setup, schemes: Sequence[Scheme]) -> Iterator[Scores]:
    truth = setup.channels if setup.truth is None else setup.truth
    order = permutation(setup.channels.ports, setup.panel)
    noise_rng, group_rng = np.random.default_rng(setup.seed).spawn(2)
    # Whole groups of users, even where channels are so large that a chunk would be one.
    step = (
        max(1, min(setup.channels.chunk_reports, truth.chunk_reports) // rates.USERS) * rates.USERS
    )
    for first in range(0, len(truth), step):
        true_channels = _chunk(truth, setup, first, step)
        seen = true = _vectors(true_channels, truth, setup)
        if setup.truth is not None or setup.estimation_snr_db is not None:
            estimates = _chunk(setup.channels, setup, first, step)
            if setup.estimation_snr_db is not None:
                estimates = estimate(estimates, setup.estimation_snr_db, noise_rng)
            seen = _vectors(estimates, setup.channels, setup)
        columns, bits = zip(*(scheme.run(seen, first, order) for scheme in schemes), strict=True)
        sgcs = np.stack([layer_sgcs(true, some) for some in columns])
        both: tuple[np.ndarray | None, np.ndarray | None] = None, None
        if setup.snr_db is not None:
            width = subband_width(truth.shape[1], setup.subbands, truth.subband_size)
            both = _rates(true_channels, [*columns, true], width, setup.snr_db, group_rng)
        yield Scores(first, sgcs, np.stack(bits), *both)


def _chunk(channels: Channels, setup: Setup, first: int, count: int) -> np.ndarray:
    order = permutation(channels.ports, setup.panel)
    return channels.chunk(first, first + count)[..., order or slice(None)]


def _vectors(chunk: np.ndarray, source: Channels, setup: Setup) -> np.ndarray:
    width = subband_width(chunk.shape[1], setup.subbands, source.subband_size)
    return eigenvectors(grouped(chunk, width), setup.rank)


def _rates(
    channels: np.ndarray,
    columns: list[np.ndarray],
    width: int,
    snr_db: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The last of `columns` are the true eigenvectors."""
    channels, snr = unit_power(channels), 10 ** (snr_db / 10)
    subband_of = np.arange(channels.shape[1]) // width
    rows = rates.listening(channels, columns[-1][:, :, subband_of])
    # Neighbours in a file are often neighbours in the street, so groups are drawn at random.
    live = rng.permutation(np.flatnonzero(channels.any(axis=(1, 2, 3))))
    groups = live[: len(live) // rates.USERS * rates.USERS].reshape(-1, rates.USERS)
    alone, together = [], []
    for some in columns:
        by_frequency = some[:, :, subband_of]
        alone.append(rates.single_user(channels, by_frequency, snr))
        together.append(rates.zero_forcing(rows, by_frequency, groups, snr))
    return np.stack(alone), np.stack(together)
