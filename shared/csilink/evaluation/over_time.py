"""Send moving UEs through a stream of every scheme, with delay and with lost reports."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from csilink.channel.noise import estimate
from csilink.channel.observation import Observation, observe
from csilink.channel.timeline import Timeline
from csilink.evaluation import rates
from csilink.evaluation.results import Timing
from csilink.evaluation.run import Scores, Setup, draw_groups, score
from csilink.evaluation.schemes import CodecScheme, Scheme, StoredScheme, finite
from csilink.metrics import unit_columns
from csilink.plan import Plan
from csilink.streams.loopback import Loopback
from csilink.streams.sender import foresee, needs_predictor
from csilink.tracking.denoise import normalised
from csilink.tracking.predict import Predictor


class _Streamed:
    """A codec's stream for some UEs."""

    def __init__(self, plan: Plan, timing: Timing) -> None:
        self._plan, self._link = plan, Loopback(plan.codec, timing.nack_delay, timing.refresh)

    def periods(self) -> int:
        return self._link.periods()

    def step(self, seen: list[Observation], lost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Copies, since every scheme sees these vectors, and a plug-in might work in place.
        own = [one._replace(vectors=one.vectors.copy()) for one in seen[: self.periods()]]
        csi, bits = self._link.step(self._plan, own, lost)
        return finite(csi.precoders, self._plan.codec.name), bits


class _Replayed:
    """A user's own precoders, each at the step of the estimate that it was made from."""

    def __init__(self, scheme: StoredScheme, steps: int, ues: range) -> None:
        self._scheme, self._steps = scheme, Timeline(scheme.precoders, steps).follow(ues)

    def periods(self) -> int:
        return 0

    def step(self, seen: list[Observation], lost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._scheme.blamed():
            precoders = next(self._steps)[..., : self._scheme.rank]
        return unit_columns(precoders), np.full(len(lost), self._scheme.budget)


def run_streams(setup: Setup, timing: Timing, schemes: Sequence[Scheme]) -> Iterator[Scores]:
    """Each group of UEs from its first step to its last. All schemes lose the same reports."""
    truth, true_geometry = setup.truth or (setup.channels, setup.geometry)
    given, exact = Timeline(setup.channels, timing.steps), Timeline(truth, timing.steps)
    noise_rng, group_rng, loss_rng = np.random.default_rng(setup.seed).spawn(3)
    for ues in max(given.groups(rates.USERS), exact.groups(rates.USERS), key=len):
        shape = len(ues), *setup.channels.shape[1:]
        plans = {
            row: _for_group(scheme.plan, shape, setup.denoise_snr_db)
            for row, scheme in enumerate(schemes)
            if isinstance(scheme, CodecScheme)
        }
        streams = [
            _Replayed(scheme, timing.steps, ues)
            if isinstance(scheme, StoredScheme)
            else _Streamed(plans[row], timing)
            for row, scheme in enumerate(schemes)
        ]
        predicts = any(needs_predictor(plan, timing.ahead) for plan in plans.values())
        predictor = Predictor(shape, setup.geometry.panel) if predicts else None
        pairs = zip(given.follow(ues), exact.follow(ues, timing.delay), strict=False)
        for step, (estimates, at_use) in enumerate(pairs):
            if setup.estimation_snr_db is not None:
                amplitudes = normalised(estimates)[1].astype(np.float32)[:, None, None, None]
                estimates = estimate(estimates, setup.estimation_snr_db, noise_rng) * amplitudes
            aheads = [timing.ahead + n for n in range(max(one.periods() for one in streams))]
            seen = (
                foresee(predictor, estimates, next(iter(plans.values())), aheads) if plans else []
            )
            lost = loss_rng.random(len(ues)) < timing.loss
            results = [stream.step(seen, lost) for stream in streams]
            true = observe(at_use, true_geometry, setup.rank)
            groups = draw_groups(setup, at_use, group_rng)
            yield score(setup, true, results, ues.start, groups)._replace(step=step)


def _for_group(plan: Plan, shape: tuple[int, ...], denoise_snr_db: float | None) -> Plan:
    channels = replace(plan.channels, shape=shape)
    snr_db = None if denoise_snr_db is None else np.full(len(channels), denoise_snr_db)
    return plan._replace(
        channels=channels, adaptation=plan.adaptation._replace(denoise_snr_db=snr_db)
    )
