"""Channels for tests, and plain float64 linear algebra to check the product against."""

from pathlib import Path

import numpy as np
from hypothesis import settings
from scipy import stats

from csilink import Decoder, Encoder
from csilink.panel import Panel
from csilink_data import clusters
from csilink_data.paths import centres
from csilink_data.sets import stored

STORED = Path(__file__).with_name("stored")
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def city(panel="8x4", subbands=13):
    return stored("sample").channels(Panel.parse(panel), centres(subbands))


def macro():
    """48 urban macro drops, from `csilink data --scene uma --ues 48 --seed 2`."""
    return clusters.Clusters.load(STORED / "uma.npz").channels(clusters.PANEL, centres(13))


def noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


def singular_vectors(channels, rank=1):
    """(report, subband, tx, layer), as precoders are."""
    right = np.linalg.svd(channels.astype(np.complex128), full_matrices=False)[2]
    return right[..., :rank, :].conj().swapaxes(-1, -2)


def plain_sgcs(channels, precoders):
    """(report, layer)."""
    true = singular_vectors(channels, precoders.shape[-1])
    return (abs((true.conj() * precoders).sum(axis=2)) ** 2).mean(axis=1)


def through(model, channels, panel=None, **options):
    """Reports and precoders."""
    reports = Encoder.load(model, panel).encode(channels, **options)
    return reports, Decoder.load(model).decode(reports)


def scores(model, channels, **options):
    """Each report's SGCS, averaged over its layers."""
    return plain_sgcs(channels, through(model, channels, **options)[1]).mean(axis=1)


def plain_interval(ours, theirs):
    """Of the gain in percent: Student's, the widest over single links, ten batches and four."""
    ratio = ours.mean() / theirs.mean()
    residuals = ours - ratio * theirs
    batches = [[batch.sum() for batch in np.array_split(residuals, count)] for count in (10, 4)]
    margin = max(
        stats.t.ppf(0.975, len(terms) - 1) * stats.sem(terms) * len(terms)
        for terms in (residuals, *batches)
    )
    return 100 * (ratio - 1 + np.array([-1, 1]) * margin / theirs.sum())


def random_bits(rng, length):
    return "".join(rng.choice(["0", "1"], length))


def plain_sinr(channel, precoder, snr_db):
    """(frequency, layer) behind an MMSE receiver, for one link and its unit columns."""
    rank = precoder.shape[-1]
    heard = channel.astype(np.complex128) @ precoder
    errors = np.linalg.inv(np.eye(rank) + 10 ** (snr_db / 10) / rank * heard.conj().mT @ heard)
    return 1 / np.diagonal(errors, axis1=1, axis2=2).real - 1


def plain_rate(sinr):
    return np.minimum(np.log2(1 + sinr / 1.6), 7.4).sum(axis=1).mean()
