"""Send moving UEs through a stream of every scheme, with delay and with lost reports."""

from collections.abc import Iterator, Sequence

import numpy as np

from csilink.channel.noise import estimate
from csilink.channel.observation import observe
from csilink.channel.timeline import Timeline
from csilink.evaluation import rates
from csilink.evaluation.results import Timing
from csilink.evaluation.run import Scores, Setup, draw_groups, score
from csilink.evaluation.schemes import CodecScheme, Scheme, StoredScheme, finite
from csilink.link.loopback import Loopback, Outlook
from csilink.metrics import unit_columns
from csilink.tracking.denoise import normalised


class _Streamed:
    """A codec's stream for some UEs."""

    def __init__(self, scheme: CodecScheme, outlook: Outlook, timing: Timing) -> None:
        options = scheme.options | {"ahead": timing.ahead, "refresh": timing.refresh}
        self._link = Loopback(scheme.codec, outlook, options, timing.nack_delay, scheme.memory)
        self._name = scheme.name

    def step(self, lost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        csi, bits = self._link.step(lost)
        return finite(csi.precoders, self._name), bits


class _Replayed:
    """A user's own precoders, each at the step of the estimate that it was made from."""

    def __init__(self, scheme: StoredScheme, steps: int, ues: range) -> None:
        self._scheme, self._steps = scheme, Timeline(scheme.precoders, steps).follow(ues)

    def step(self, lost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._scheme.blamed():
            precoders = next(self._steps)[..., : self._scheme.rank]
        return unit_columns(precoders), np.full(len(lost), self._scheme.budget)


def run_streams(setup: Setup, timing: Timing, schemes: Sequence[Scheme]) -> Iterator[Scores]:
    """Each group of UEs from its first step to its last. All schemes lose the same reports."""
    truth, true_geometry = setup.truth or (setup.channels, setup.geometry)
    given, exact = Timeline(setup.channels, timing.steps), Timeline(truth, timing.steps)
    noise_rng, group_rng, loss_rng = np.random.default_rng(setup.seed).spawn(3)
    for ues in max(given.groups(rates.USERS), exact.groups(rates.USERS), key=len):
        outlook = Outlook((len(ues), *setup.channels.shape[1:]), setup.geometry, setup.rank)
        streams = [
            _Streamed(scheme, outlook, timing)
            if isinstance(scheme, CodecScheme)
            else _Replayed(scheme, timing.steps, ues)
            for scheme in schemes
        ]
        pairs = zip(given.follow(ues), exact.follow(ues, timing.delay), strict=False)
        for step, (estimates, at_use) in enumerate(pairs):
            if setup.estimation_snr_db is not None:
                amplitudes = normalised(estimates)[1].astype(np.float32)[:, None, None, None]
                estimates = estimate(estimates, setup.estimation_snr_db, noise_rng) * amplitudes
            outlook.update(estimates, setup.denoise_snr_db)
            lost = loss_rng.random(len(ues)) < timing.loss
            results = [stream.step(lost) for stream in streams]
            true = observe(at_use, true_geometry, setup.rank)
            groups = draw_groups(setup, at_use, group_rng)
            yield score(setup, true, results, ues.start, groups)._replace(step=step)
