"""Send channels through every scheme, a chunk at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.noise import estimate, mean_power, unit_power
from csilink.channel.observation import Geometry, Observation, observe, observe_levelled
from csilink.cores import in_order
from csilink.evaluation import rates
from csilink.evaluation.results import Timing
from csilink.evaluation.schemes import AnyScheme, SrsScheme
from csilink.evaluation.srs import Srs, srs_alone
from csilink.link.csi import Csi
from csilink.link.exact import exact_csi
from csilink.link.sounding import Sounding
from csilink.metrics import layer_sgcs
from csilink.options import EstimationSnr
from csilink.tracking.denoise import denoise

# What a scheme tells the BS, in the user's port order, and each report's bits.
Answer = tuple[Csi, np.ndarray]


class Setup(NamedTuple):
    """Schemes encode `channels`, plus noise if asked, and are scored against `truth` or them.

    With `auto`, each UE chooses its own rank, up to `rank`.
    """

    channels: Channels
    geometry: Geometry
    rank: int
    truth: tuple[Channels, Geometry] | None
    estimation_snr_db: float | None
    snr_db: float | None
    seed: int
    denoise_snr_db: EstimationSnr | None = None
    timing: Timing | None = None
    auto: bool = False
    srs: Srs | None = None

    @property
    def snr(self) -> float:
        assert self.snr_db is not None
        return 10 ** (self.snr_db / 10)


class Scores(NamedTuple):
    """One chunk's results. The rates have one more scheme at the end: perfect feedback.

    Over time, a chunk is one `step` of the UEs from `first` on.
    """

    first: int
    sgcs: np.ndarray  # (scheme, report, layer), NaN where the true channel has no such layer
    bits: np.ndarray  # (scheme, report)
    single_user: np.ndarray | None  # (scheme + 1, report)
    zero_forcing: np.ndarray | None  # (scheme + 1, group)
    step: int | None = None
    adapted: np.ndarray | None = None  # (scheme + 1, report, 3), as `rates.adapted`


class _Chunk(NamedTuple):
    """All that is read or drawn at random for the channels from `first` on."""

    first: int
    exact: np.ndarray
    estimates: np.ndarray | None
    noise: np.ndarray | None
    groups: np.ndarray
    uplink: np.ndarray | None


def run(setup: Setup, schemes: Sequence[AnyScheme]) -> Iterator[Scores]:
    truth, true_geometry = setup.truth or (setup.channels, setup.geometry)
    noise_rng, group_rng, srs_rng = np.random.default_rng(setup.seed).spawn(3)
    srs, senders = setup.srs, [one for one in schemes if not isinstance(one, SrsScheme)]
    # Whole groups of users, even where channels are so large that a chunk would be one.
    step = (
        max(1, min(setup.channels.chunk_reports, truth.chunk_reports) // rates.USERS) * rates.USERS
    )

    def draw(first: int) -> _Chunk:
        exact, estimates = truth.chunk(first, first + step), None
        noise = mean_power(exact) / setup.snr if setup.auto else None
        if (setup.truth, setup.estimation_snr_db, setup.denoise_snr_db) != (None, None, None):
            estimates = setup.channels.chunk(first, first + step)
            if setup.estimation_snr_db is not None:
                # The estimates come at unit power, and the noise is in their units.
                noise = None if noise is None else noise / mean_power(estimates)
                estimates = estimate(estimates, setup.estimation_snr_db, noise_rng)
        uplink = srs.estimates(srs.channels.chunk(first, first + step), srs_rng) if srs else None
        return _Chunk(first, exact, estimates, noise, draw_groups(setup, exact, group_rng), uplink)

    def send(chunk: _Chunk) -> Scores:
        seen = true = observe(chunk.exact, true_geometry, setup.rank)
        if chunk.estimates is not None:
            estimates = setup.geometry.levelled(chunk.estimates)
            if setup.denoise_snr_db is not None:
                estimates = denoise(estimates, setup.geometry.panel, setup.denoise_snr_db)
            seen = observe_levelled(estimates, setup.geometry, setup.rank)
        order = setup.geometry.order
        sent = {one.key: one.run(seen, chunk.first, order, chunk.noise) for one in senders}
        sounding = srs.sounding(chunk.uplink) if srs and chunk.uplink is not None else None
        results = answers(setup, schemes, sent, sounding)
        return score(setup, true, results, chunk.first, chunk.groups)

    firsts, thread_safe = range(0, len(truth), step), all(one.thread_safe for one in schemes)
    return in_order(send, map(draw, firsts), len(firsts), thread_safe)


def answers(
    setup: Setup,
    schemes: Sequence[AnyScheme],
    sent: Mapping[Any, Answer],
    sounding: Sounding | None,
) -> list[Answer]:
    """Those of all schemes, from what was `sent` under each key and from the BS's own sounding."""

    def answer(scheme: AnyScheme) -> Answer:
        if not isinstance(scheme, SrsScheme):
            return sent[scheme.key]
        assert sounding
        if scheme.beside:
            csi, bits = sent[scheme.beside.key]
            return sounding.fuse(csi, scheme.beside.origin), bits
        alone = srs_alone(sounding, setup.rank, setup.snr if setup.auto else None)
        return alone, np.zeros(len(alone.rank))

    return list(map(answer, schemes))


def draw_groups(setup: Setup, channels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The users that are served together, (group, user), if rates are asked for."""
    if setup.snr_db is None:
        return np.empty((0, rates.USERS), np.int64)
    # Neighbours in a file are often neighbours in the street, so groups are drawn at random.
    live = rng.permutation(np.flatnonzero(channels.any(axis=(1, 2, 3))))
    return live[: len(live) // rates.USERS * rates.USERS].reshape(-1, rates.USERS)


def score(
    setup: Setup,
    true: Observation,
    results: Sequence[Answer],
    first: int,
    groups: np.ndarray,
) -> Scores:
    told, bits = [csi for csi, _ in results], np.stack([some for _, some in results])
    columns = [setup.geometry.ordered(csi.precoders.transpose(0, 3, 1, 2)) for csi in told]
    sgcs = np.full((len(told), len(true.vectors), setup.rank), np.nan)
    for own, some in zip(sgcs, columns, strict=True):
        layers = min(setup.rank, some.shape[1])
        own[:, :layers] = layer_sgcs(true.vectors[:, :layers], some[:, :layers])
    if setup.snr_db is None:
        return Scores(first, sgcs, bits, None, None)
    channels, adapted = unit_power(true.channels), None
    if setup.auto:
        at_unit_noise = true._replace(channels=channels * np.float32(setup.snr**0.5))
        told.append(exact_csi(at_unit_noise))
        columns.append(told[-1].precoders.transpose(0, 3, 1, 2))
        pairs = zip(columns, told, strict=True)
        adapted = np.stack([rates.adapted(at_unit_noise, *pair) for pair in pairs])
        ranks = adapted[..., 0]
        # Only the layers that were sent are scored, and the first in any case.
        sgcs[np.arange(setup.rank) >= np.maximum(ranks[:-1, :, None], 1)] = np.nan
    else:
        columns.append(true.vectors)
        ranks = np.full((len(columns), len(channels)), setup.rank)
    subband_of = np.arange(len(true.edges) - 1).repeat(np.diff(true.edges))
    rows = rates.listening(channels, true.vectors[:, :, subband_of])
    alone, together = [], []
    for some, rank in zip(columns, ranks, strict=True):
        by_frequency = some[:, :, subband_of]
        alone.append(rates.single_user(channels, by_frequency, rank, setup.snr))
        together.append(rates.zero_forcing(rows, by_frequency, groups, setup.snr))
    return Scores(first, sgcs, bits, np.stack(alone), np.stack(together), adapted=adapted)
