"""`csilink.evaluate`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from csilink.calibration.array import CalibrationLike, load_calibration
from csilink.channel.channels import Channels
from csilink.channel.eigen.layers import MAX_RANK
from csilink.channel.observation import fit
from csilink.channel.ports import PortOrder
from csilink.channel.timeline import Timeline
from csilink.codecs.base import Model
from csilink.errors import ChannelError, OptionError, is_whole, quote, require_whole
from csilink.evaluation.lineup import line_up
from csilink.evaluation.over_time import run_streams
from csilink.evaluation.per_sample import SampleSpool
from csilink.evaluation.results import SrsSetting, Summary
from csilink.evaluation.run import Setup, run
from csilink.evaluation.schemes import Precoders
from csilink.evaluation.srs import Srs
from csilink.evaluation.summary import summarise, winners
from csilink.evaluation.tally import Tally
from csilink.evaluation.timing import NACK_DELAY, checked_timing
from csilink.formats.files import atomic_write, check_writable
from csilink.formats.pictures import check_picture, save_picture
from csilink.link.request import checked_options
from csilink.options import MOST_SNR_DB, EstimationSnr
from csilink.panel import Panel
from csilink.registry import ModelLike, load_model


def evaluate(
    channels: ArrayLike | Channels,
    models: ModelLike | Sequence[ModelLike] | None = None,
    *,
    panel: str | Panel | None = None,
    bits: float | Sequence[float] | np.ndarray | None = None,
    rank: int | Literal["auto"] = 1,
    effort: int = 0,
    ports: PortOrder = None,
    subbands: int | None = None,
    subband_size: int | None = None,
    calibration: CalibrationLike | None = None,
    precoders: Mapping[str, tuple[Precoders, float]] | None = None,
    baselines: bool = True,
    compare: Sequence[tuple[str | int, str | int]] = (),
    truth: ArrayLike | Channels | None = None,
    estimation_snr_db: float | None = None,
    denoise_snr_db: EstimationSnr | None = None,
    snr_db: float | None = None,
    uplink: ArrayLike | Channels | None = None,
    uplink_snr_db: float | None = None,
    uplink_antennas: int | None = None,
    stream: bool = False,
    delay: float = 0,
    ahead: float = 0.0,
    loss: float = 0.0,
    nack_delay: int | None = NACK_DELAY,
    refresh: int | None = None,
    warm_up: int | None = None,
    every: int | None = None,
    seed: int = 0,
    per_sample: str | os.PathLike[str] | None = None,
    plot: str | os.PathLike[str] | None = None,
    progress: Callable[[int], object] | None = None,
) -> Summary:
    """Score models through their real reports. The summary prints as a table.

    models: without them, all that are installed for the geometry.
    panel, rank, effort, ports, subbands, subband_size: as for `Encoder`. The rank "auto" needs
        `snr_db`, and rows are then judged by the rate that they get.
    calibration: the array's, or its file, for every model and codebook alike.
    bits: one budget or several; each model gets a row for each. Over time, of one step.
    precoders: schemes of your own, as {name: (an array or a file, its bits)}.
    baselines: add standard eType II and the one-beam floor, at their full length. Over time,
        each family of codebooks and each model's single reports, at the same bits a step.
    compare: pairs of rows, each a NAME, a NAME@BITS or a position, to get a paired interval.
    truth: the channels to score against, where `channels` are only estimates.
    estimation_snr_db: add white noise to what is encoded.
    denoise_snr_db: denoise what is encoded, for every scheme alike; "auto" finds the SNR.
    snr_db: add the rates at this SNR. `seed` draws the noise, the losses and the groups of users.
    uplink_snr_db: add rows for a TDD BS: `srs`, its own estimate at this SNR, and each model
        fused with that. `uplink` gives the estimates, which are otherwise the truth with noise.
    uplink_antennas: the UE sounds only so many of its antennas, the first.
    stream: the channels are (ue, time, subband, rx, tx), and each model sends them as a stream.
    delay: score each precoder on the true channel so many periods after its estimate.
    ahead, refresh: as for `Encoder.stream`, for every scheme alike.
    loss: the probability that a report is lost. Its NACK is `nack_delay` steps late, or None.
    every: the models report at every Nth step, with N times `bits`. Without it, and always for
        the baselines, each row takes its best period.
    warm_up: leave at least so many first steps out of the means; by default, half.
    per_sample, plot: files to write, a CSV of every score and a picture.
    progress: called with the number of channels in each chunk that is done.
    """
    _check_numbers(
        rank,
        seed,
        estimation_snr_db=estimation_snr_db,
        denoise_snr_db=None if denoise_snr_db == "auto" else denoise_snr_db,
        snr_db=snr_db,
        uplink_snr_db=uplink_snr_db,
    )
    checked_options({"effort": effort})
    _require_pairs((precoders or {}).values(), "precoders takes {name: (precoders, bits)}")
    _require_pairs(compare, "compare takes a list of pairs, as in [(one, other)]")
    if plot is not None:
        check_picture(Path(plot))
    for output in filter(None, (plot, per_sample)):
        check_writable(Path(output))
    chosen = None if models is None else _loaded(models)
    array = None if calibration is None else load_calibration(calibration)
    own_panel, only = shared_geometry(chosen or [], panel or (array.panel if array else None))
    timeline = Timeline.of(channels) if stream else None
    timing = checked_timing(timeline, delay, ahead, loss, nack_delay, refresh, warm_up, every)
    batch = timeline.channels if timeline else Channels.of(channels)
    batch = batch.told(ports, subbands, subband_size)
    geometry, true = fit(batch.in_known_order() if array else batch, own_panel, only), None
    geometry = array.on(geometry) if array else geometry
    if not len(batch):
        raise ChannelError("There are no channels to score.")
    if truth is not None:
        exact = _paired("truth", truth, batch, stream, ports, subbands, subband_size)
        true = exact, fit(exact.in_known_order() if array else exact, own_panel, geometry.subbands)
    srs = None
    if uplink is not None or uplink_snr_db is not None:
        sounded = true[0] if true else batch
        if uplink is not None:
            sounded = _paired("uplink", uplink, batch, stream, ports, subbands, subband_size)
        lying = fit(sounded.in_known_order(), own_panel, geometry.subbands)
        if lying.order != geometry.order:
            raise ChannelError("The uplink is in another port order than the channels are.")
        antennas = _sounded_antennas(uplink_antennas, sounded.shape[2])
        setting = SrsSetting(given=uplink is not None, snr_db=uplink_snr_db, antennas=antennas)
        srs = Srs(sounded, array.on(lying) if array else lying, setting)
    elif uplink_antennas is not None:
        raise OptionError("uplink_antennas needs an uplink. Give uplink_snr_db (--uplink-snr-db).")
    auto = isinstance(rank, str)
    cap = min(MAX_RANK, *batch.shape[2:]) if auto else int(rank)
    setup = Setup(
        batch,
        geometry,
        cap,
        true,
        estimation_snr_db,
        snr_db,
        seed,
        denoise_snr_db,
        timing,
        auto,
        srs,
    )
    budgets = np.ravel(np.array(bits, object)).tolist() or [None]
    lineup = line_up(setup, chosen, budgets, effort, precoders or {}, baselines)
    pairs = [(lineup.find(one), lineup.find(other)) for one, other in compare]

    tally = Tally(len(lineup.schemes), cap, timing.ues if timing else len(batch), timing, auto)
    with ExitStack() as stack:
        samples = None if per_sample is None else SampleSpool(stack.enter_context(TemporaryFile()))
        schemes = lineup.schemes
        for scores in run_streams(setup, timing, schemes) if timing else run(setup, schemes):
            tally.add(scores)
            if samples:
                samples.add(scores)
            if progress:
                progress(scores.bits.shape[1])
        summary, shown = summarise(setup, lineup, pairs, tally), winners(lineup, tally)
        if samples and per_sample is not None:
            with atomic_write(Path(per_sample)) as file:
                samples.write(file, shown, summary)
    if plot is not None:
        from csilink.evaluation.plot import draw

        save_picture(draw(summary, tally, shown), Path(plot))
    return summary


def _paired(
    name: str,
    given: ArrayLike | Channels,
    estimates: Channels,
    stream: bool,
    ports: PortOrder,
    subbands: int | None,
    subband_size: int | None,
) -> Channels:
    """What neither the caller nor they say of their ports and subbands is as for the estimates."""
    other = Timeline.of(given).channels if stream else Channels.of(given)
    if stream and other.steps != estimates.steps:
        raise ChannelError(
            f"The {name} has {other.steps} steps, and the estimates {estimates.steps}."
        )
    if len(other) != len(estimates):
        raise ChannelError(
            f"The {name} has {len(other)} channels, and the estimates {len(estimates)}."
        )
    other = other.told(ports, subbands, subband_size)
    if other.ports is None:
        other = other.told(estimates.ports)
    if other.shape[1] == estimates.shape[1] and not (other.subbands or other.subband_size):
        other = other.told(None, estimates.subbands, estimates.subband_size)
    return other


def _require_pairs(entries: Iterable[object], usage: str) -> None:
    if not all(isinstance(one, tuple | list) and len(one) == 2 for one in entries):
        raise OptionError(f"{usage}.")


def _sounded_antennas(asked: int | None, most: int) -> int:
    if asked is not None and not (is_whole(asked) and 1 <= asked <= most):
        raise OptionError(f"uplink_antennas is from 1 to {most} here, not {quote(asked)}.")
    return int(asked or most)


def _loaded(models: ModelLike | Sequence[ModelLike]) -> list[Model]:
    if isinstance(models, str | os.PathLike | Model):
        return [load_model(models)]
    return [load_model(model) for model in models]


def shared_geometry(
    models: list[Model], panel: str | Panel | None
) -> tuple[Panel | None, int | None]:
    """The panel that was given or that a model has, and the subband count that a model has."""
    own = next((model.panel for model in models if model.panel), None)
    shared = own if panel is None else Panel.of(panel)
    only = next((model.subbands for model in models if model.subbands), None)
    for model in models:
        model.check_geometry(shared, only)
    return shared, only


def _check_numbers(rank: int | str, seed: int, **ratios: float | None) -> None:
    if isinstance(rank, str) and rank == "auto":
        if ratios["snr_db"] is None:
            raise OptionError('rank="auto" depends on the noise. Give snr_db (--snr-db).')
    elif not is_whole(rank) or not 1 <= int(rank) <= MAX_RANK:
        raise OptionError(f"rank is 1 to {MAX_RANK} or auto, not {quote(rank)}.")
    require_whole(0, seed=seed)
    for name, value in ratios.items():
        if value is not None and not (isinstance(value, Real) and abs(value) <= MOST_SNR_DB):
            span = f"from -{MOST_SNR_DB:g} to {MOST_SNR_DB:g}"
            raise OptionError(f"{name} is one number {span}, not {quote(value)}.")
