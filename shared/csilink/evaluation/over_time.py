"""Send moving UEs through a stream of every scheme, with delay and with lost reports."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

import numpy as np

from csilink.channel.eigen import MAX_RANK
from csilink.channel.measured import measured_share
from csilink.channel.noise import estimate, mean_power
from csilink.channel.observation import observe
from csilink.channel.timeline import Timeline
from csilink.evaluation import rates
from csilink.evaluation.results import Timing
from csilink.evaluation.run import Scores, Setup, answers, draw_groups, score
from csilink.evaluation.schemes import AnyScheme, Scheme, SrsScheme, StoredScheme, finite
from csilink.link.csi import Csi
from csilink.link.loopback import Outlook
from csilink.link.sounding import Sounding
from csilink.tracking.denoise import normalised

# From the UEs whose reports are lost at a step, and the noise: what the BS knows, and the bits.
_Stream = Callable[[np.ndarray, np.ndarray | None], tuple[Csi, np.ndarray]]


def _stream(scheme: Scheme, outlook: Outlook, timing: Timing, ues: range) -> _Stream:
    """A user's own precoders are each at the step of the estimate that it was made from."""
    if isinstance(scheme, StoredScheme):
        steps = Timeline(scheme.precoders, timing.steps).follow(ues)
        return lambda *_: scheme.taken(lambda: next(steps))
    link = scheme.stream(outlook, timing.nack_delay)

    def step(lost: np.ndarray, noise: np.ndarray | None) -> tuple[Csi, np.ndarray]:
        csi, bits = link.step(lost, noise)
        return finite(csi, scheme.name), bits

    return step


def _soundings(
    setup: Setup, timing: Timing, ues: range, rng: np.random.Generator
) -> Iterator[Sounding | None]:
    """The BS sounds every UE at every step."""
    if not (srs := setup.srs):
        yield from repeat(None)
        return
    _, frequencies, _, ports = srs.channels.shape
    outlook = Outlook((len(ues), frequencies, srs.setting.antennas, ports), srs.geometry, MAX_RANK)
    for chunk in Timeline(srs.channels, timing.steps).follow(ues):
        yield srs.tracked(srs.estimates(chunk, rng), outlook, timing.ahead)


def run_streams(setup: Setup, timing: Timing, schemes: Sequence[AnyScheme]) -> Iterator[Scores]:
    """Each group of UEs from its first step to its last. All schemes lose the same reports."""
    truth, true_geometry = setup.truth or (setup.channels, setup.geometry)
    given, exact = Timeline(setup.channels, timing.steps), Timeline(truth, timing.steps)
    noise_rng, group_rng, loss_rng, srs_rng = np.random.default_rng(setup.seed).spawn(4)
    senders = [scheme for scheme in schemes if not isinstance(scheme, SrsScheme)]
    for ues in max(given.groups(rates.USERS), exact.groups(rates.USERS), key=len):
        outlook = Outlook((len(ues), *setup.channels.shape[1:]), setup.geometry, setup.rank)
        streams = {scheme: _stream(scheme, outlook, timing, ues) for scheme in senders}
        soundings = _soundings(setup, timing, ues, srs_rng)
        pairs = zip(given.follow(ues), exact.follow(ues, timing.delay), strict=False)
        present = exact.follow(ues)
        for step, (estimates, at_use) in enumerate(pairs):
            noise = mean_power(next(present)) / setup.snr if setup.auto else None
            if setup.estimation_snr_db is not None:
                amplitudes = normalised(estimates)[1].astype(np.float32)[:, None, None, None]
                # These amplitudes count the frequencies that were not measured too.
                noise = None if noise is None else noise * measured_share(estimates)
                estimates = estimate(estimates, setup.estimation_snr_db, noise_rng) * amplitudes
            outlook.update(estimates, setup.denoise_snr_db)
            lost = loss_rng.random(len(ues)) < timing.loss
            sent = {scheme.key: stream(lost, noise) for scheme, stream in streams.items()}
            results = answers(setup, schemes, sent, next(soundings))
            true = observe(at_use, true_geometry, setup.rank)
            groups = draw_groups(setup, at_use, group_rng)
            yield score(setup, true, results, ues.start, groups)._replace(step=step)
