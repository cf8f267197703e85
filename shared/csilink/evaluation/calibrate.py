"""`csilink.calibrate`: fit an array's ports, and try the fit on links that it has not seen."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from csilink.calibration.array import Calibration, CalibrationLike, CalibrationTrial, by_id
from csilink.calibration.dropped import refit
from csilink.calibration.fit import FLOOR_DB, Errors, amplitudes, fit_errors, sharpness
from csilink.calibration.sample import MOST_LINKS, Sample, places, runs, shapes
from csilink.channel.channels import Channels
from csilink.channel.correction import Correction
from csilink.channel.observation import Geometry, fit, observe
from csilink.channel.ports import PortOrder, permutation
from csilink.channel.subbands import centres, subband_edges
from csilink.channel.timeline import Timeline
from csilink.errors import ChannelError, OptionError, counted, require_whole
from csilink.formats.files import check_writable
from csilink.formats.per_report import with_layers
from csilink.formats.pictures import check_picture, save_picture
from csilink.formats.reports import Reports
from csilink.link.decoder import Decoder
from csilink.link.write import rehearse
from csilink.metrics import layer_sgcs
from csilink.panel import Panel
from csilink.reading.port_check import check_port_order
from csilink.registry import ModelLike, load_codec

_TRIAL_BITS, _FOLDS = 64, 4
# A trial is worthwhile only if a fit on a few links sharpens them by this factor, or finds
# gains that spread by so many dB.
_GLANCE_LINKS, _SHARPER, _UNEVEN_DB = 32, 1.04, 1.5
_WORTH_A_WORD = 0.02
# A fit from shorter reports can make an array worse, while its trial shows a gain.
_LEAST_LAYER_BITS = 56


def calibrate(
    source: ArrayLike | Channels | Reports | Sequence[Reports],
    panel: str | Panel | None = None,
    *,
    ports: PortOrder = None,
    subbands: int | None = None,
    subband_size: int | None = None,
    frequencies: int | None = None,
    model: ModelLike | None = None,
    calibration: CalibrationLike | None = None,
    plot: str | os.PathLike[str] | None = None,
) -> Calibration:
    """Find each port's gain, phase and delay from ordinary links. The result prints what it gains.

    source: channels, with or without a time axis; or reports, or the steps of a stream.
    panel, ports, subbands, subband_size: as for `Encoder`. Reports state the first three.
    frequencies: how many the reports' channels had, if more than their subbands.
    model, calibration: those that wrote the reports, as for `Decoder.load`.
    plot: a picture to write, of the ports and of the beams before and after.
    """
    if plot is not None:
        check_picture(Path(plot))
        check_writable(Path(plot))
    steps = [source] if isinstance(source, Reports) else source
    kind: Literal["channels", "reports"]
    like_reports = None
    if isinstance(steps, list | tuple) and steps and isinstance(steps[0], Reports):
        _refuse("Reports state their own", ports=ports, subbands=subbands)
        kind, held = "reports", list(by_id(calibration).values())
        decoder = Decoder.load(model, panel, held)
        channels, geometry = _heard(steps, decoder)
        # A stream's state gathers what one report drops, and a calibrated report drops little.
        if not steps[0].stream and not steps[0].calibration:
            like_reports = _like(Reports.join(steps), decoder)
        if frequencies is not None or subband_size is not None:
            geometry = _on_grid(geometry, frequencies, subband_size)
        elif held and steps[0].calibration:
            geometry = geometry._replace(edges=held[0].edges)
        sample, vectors = _sampled(channels, geometry._replace(edges=subband_edges(channels)))
        sample = sample._replace(offsets=centres(geometry.edges))
    else:
        _refuse("Channels need no", frequencies=frequencies, model=model, calibration=calibration)
        kind, channels = "channels", _batch(source).told(ports, subbands, subband_size)
        geometry = fit(channels.in_known_order(), None if panel is None else Panel.of(panel))
        if channels.check_ports:
            check_port_order(channels, geometry.panel, thorough=True)
        sample, vectors = _sampled(channels, geometry)
    trial = _trial(sample, vectors, geometry, kind)
    errors = fit_errors(*sample, geometry.panel)
    if trial.gains and like_reports:
        errors = refit(sample, errors, geometry.panel, like_reports)
    if not trial.gains:
        dead = np.where(errors.gains_db <= FLOOR_DB, errors.gains_db, 0)
        errors = Errors(dead, np.zeros_like(dead), np.zeros_like(dead))
    own = np.argsort(geometry.order or range(geometry.panel.ports))
    gains_db, phases, slopes = (tuple(one[own].round(8).tolist()) for one in errors)
    found = Calibration(
        panel=str(geometry.panel),
        ports=tuple(geometry.order) if geometry.order else None,
        edges=geometry.edges,
        gains_db=gains_db,
        phases=phases,
        slopes=slopes,
        trial=trial,
    )
    if plot is not None:
        from csilink.calibration.plot import draw

        save_picture(draw(sample, errors, geometry), Path(plot))
    return found


def worthwhile_trial(
    channels: Channels, panel: Panel | None, only: int | None = None
) -> CalibrationTrial | None:
    """The trial of a calibration, if that is worth making. A good array costs one small fit."""
    geometry = fit(replace(channels, check_shape=None, check_ports=None), panel, only)
    links, offsets = Sample.of(channels, _GLANCE_LINKS)
    if len(links := geometry.ordered(links[links.any(axis=(1, 2, 3))])) < _FOLDS:
        return None
    errors, before = fit_errors(links, offsets, geometry.panel), sharpness(links, geometry.panel)
    after = sharpness(links * errors.turns(offsets), geometry.panel)
    if after < _SHARPER * before and errors.gains_db.std() < _UNEVEN_DB:
        return None
    try:
        trial = _trial(*_sampled(channels, geometry), geometry, "channels")
    except (ChannelError, OptionError):
        return None  # Too few places, or a geometry that the default model does not take.
    return trial if trial.gains and trial.gain > _WORTH_A_WORD else None


def _refuse(cause: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise OptionError(f"{cause} {given[0]}: leave that option out.")


def _batch(source: ArrayLike | Channels | Reports | Sequence[Reports]) -> Channels:
    if isinstance(source, Channels):
        return source
    array = np.asarray(source)
    return Timeline.of(array).channels if array.ndim == 5 else Channels.of(array)


def _heard(steps: Sequence[Reports], decoder: Decoder) -> tuple[Channels, Geometry]:
    """Precoders as channels, with a receive antenna for each layer; and a frequency a subband."""
    if (first := steps[0]).stream:
        receiver, stride = decoder.stream(), -(-sum(map(len, steps)) // (4 * MOST_LINKS))
        codec, parts = receiver.check(first).codec, []
        for number, reports in enumerate(steps):
            csi = receiver.read(reports)
            parts += [csi.precoders[csi.fresh]] if number % stride == 0 else []
    else:
        reports = Reports.join(steps)
        codec = decoder.reader(reports).codec
        parts = [decoder.decode(reports[:: len(reports) // MOST_LINKS or 1])]
    layers = max(part.shape[3] for part in parts)
    # Lower layers are faint and coarse, and the first has to stay the strongest.
    rows = np.concatenate([with_layers(part, layers) for part in parts]) / 2 ** np.arange(layers)
    channels = Channels.of(rows.conj().mT).told(subbands=codec.subbands)
    order = permutation(first.ports, codec.panel)
    return channels, Geometry(codec.panel, subband_edges(channels), order)


def _like(reports: Reports, decoder: Decoder) -> Callable[[np.ndarray], np.ndarray]:
    """One layer through the reports' codec, with the bits that they have for each."""
    some = reports[:: len(reports) // MOST_LINKS or 1]
    codec, layers = decoder.reader(some).codec, decoder.read(some).rank.sum()
    bits = sum(map(len, some)) // max(int(layers), 1)
    if bits < _LEAST_LAYER_BITS:
        raise OptionError(
            f"Reports of {bits} bits a layer show too little of the array. Calibrate from "
            f"{_LEAST_LAYER_BITS} bits at least, and better 256."
        )
    return partial(rehearse, codec, bits)


def _on_grid(geometry: Geometry, frequencies: int | None, size: int | None) -> Geometry:
    if frequencies is None:
        frequencies = geometry.subbands * (size or 1)
    require_whole(1, frequencies=frequencies)
    unread = Channels.of(np.broadcast_to(0j, (frequencies, 1, 1)))
    return geometry._replace(edges=subband_edges(unread.told(None, geometry.subbands, size)))


def _sampled(channels: Channels, geometry: Geometry) -> tuple[Sample, np.ndarray]:
    """In the panel's order, with each link's strongest eigenvectors."""
    links, offsets = Sample.of(channels)
    if not (live := links.any(axis=(1, 2, 3))).any():
        raise ChannelError("There is no link to calibrate from: none is finite and not all zero.")
    vectors = np.concatenate([observe(run, geometry).vectors for run in runs(channels)])
    return Sample(geometry.ordered(links[live]), offsets), vectors[live]


def _trial(
    sample: Sample, vectors: np.ndarray, geometry: Geometry, source: Literal["channels", "reports"]
) -> CalibrationTrial:
    place = places(shapes(sample.links))
    if (count := place.max() + 1) < _FOLDS:
        raise ChannelError(
            f"There is too little variety to tell the array from the channel: these {source} show "
            f"{counted(int(count), 'place')}. Give links from at least {_FOLDS}, and better 10."
        )
    codec = load_codec("universal", geometry.panel, geometry.subbands)
    # A decoded precoder is sent again with no loss in as many bits as it came in, on any array.
    bits = codec.budget(1).least if source == "reports" else _TRIAL_BITS
    sent = partial(rehearse, codec, bits)
    before, after = layer_sgcs(vectors, sent(vectors))[:, 0], np.empty(len(vectors))
    for fold in range(_FOLDS):
        out = place % _FOLDS == fold
        gains_db, *angles = fit_errors(sample.links[~out], sample.offsets, geometry.panel)
        correction = Correction("", geometry.edges, amplitudes(gains_db), *angles)
        columns = correction.restored(sent(correction.removed(vectors[out])))
        after[out] = layer_sgcs(vectors[out], columns)[:, 0]
    gains = after - before
    by_place = np.bincount(place, gains - gains.mean())
    margin = 2 * np.sqrt(count * by_place.var(ddof=1)) / len(gains)
    scores = {"before": before.mean(), "after": after.mean(), "margin": margin}
    rounded = {name: round(float(value), 4) for name, value in scores.items()}
    return CalibrationTrial(source=source, links=len(gains), bits=bits, **rounded)
