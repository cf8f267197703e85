"""What every codec owes the link. `csilink check` runs these, and all that is shipped passes."""

import json
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csilink.channel.subbands import MAX_SUBBANDS
from csilink.codecs.base import Codec, Model
from csilink.errors import MalformedReportError
from csilink.formats.header import Header
from csilink.formats.reports import Reports
from csilink.link.decoder import Decoder
from csilink.link.encoder import Encoder
from csilink.options import MAX_EFFORT
from csilink.panel import Panel
from csilink.registry import ModelLike, load_model

# For a model that takes any geometry: a usual one, the least, and one with odd sides.
_GEOMETRIES = ((Panel(8, 2, 2), 13), (Panel(2, 1), 1), (Panel(5, 3), MAX_SUBBANDS))
_CHANNELS, _RX, _PATHS = 8, 4, 6
_TOLERANCE = 1e-3
# Sums round differently in a batch, which now and then tips a quantiser the other way.
_TIPPED_REPORTS = 2


class Finding(NamedTuple):
    """`fault` is None where the codec passed."""

    geometry: str
    check: str
    fault: str | None


class _Fault(Exception):
    pass


def check(model: ModelLike, panel: str | Panel | None = None) -> list[Finding]:
    """Put a model through every check, on its own geometry or on a few of those that it takes."""
    loaded, findings = load_model(model), []
    given = loaded.panel if panel is None else Panel.of(panel)
    geometries = ((given or usual, loaded.subbands or count) for usual, count in _GEOMETRIES)
    for geometry in dict.fromkeys(geometries):
        trial = _Trial(loaded, loaded.codec_for(*geometry))
        for name, run in _CHECKS.items():
            try:
                run(trial)
                fault = None
            except _Fault as error:
                fault = str(error)
            except Exception as error:
                fault = f"{type(error).__name__}: {error}"
            findings.append(Finding("{}, {} subbands".format(*geometry), name, fault))
    return findings


class _Trial:
    """A codec between the link's two ends, with a few channels of several paths each."""

    def __init__(self, model: Model, codec: Codec) -> None:
        self.model, self.codec, self.rng = model, codec, np.random.default_rng(0)
        self.encoder, self.decoder = Encoder(codec), Decoder(codec)
        panel, paths = codec.panel, (_CHANNELS, _PATHS)
        places = np.indices((codec.subbands, _RX, panel.polarisations, panel.columns, panel.rows))
        waves = np.exp(1j * np.tensordot(self.rng.uniform(-2, 2, (*paths, 5)), places, 1))
        channels = (waves.T * self.rng.exponential(size=paths).T).T.sum(axis=1)
        self.channels = channels.reshape(_CHANNELS, codec.subbands, _RX, panel.ports)

    def options(self) -> Iterator[tuple[int, int]]:
        """The least, the default and the most bits of each rank."""
        for rank in range(1, self.codec.max_rank + 1):
            for bits in dict.fromkeys(self.codec.budget(rank)):
                yield bits, rank

    def sent(self) -> Iterator[Reports]:
        return (self.encoder.encode(self.channels, *options) for options in self.options())

    def require_unit_columns(self, reports: Reports) -> None:
        norms = np.linalg.norm(self.decoder.decode(reports), axis=2)
        _require((abs(norms - 1) < _TOLERANCE).all(), "a column's norm is not 1", reports)


def _require(holds: bool | np.bool_, fault: str, reports: Reports) -> None:
    if not holds:
        raise _Fault(f"At rank {reports.rank} and {reports.bits} bits, {fault}.")


def _budgets(trial: _Trial) -> None:
    """The encoder refuses reports over their budget, and the decoder lengths that do not fit it."""
    for rank in range(1, trial.codec.max_rank + 1):
        least, default, most = budget = trial.codec.budget(rank)
        if not 1 <= least <= default <= most:
            raise _Fault(f"At rank {rank}, {budget} does not rise from 1.")
        for bits in (least, (least + default + 1) // 2, default, most):
            reports = trial.encoder.encode(trial.channels, bits, rank)
            trial.decoder.decode(Reports.from_json(json.dumps(reports.to_dict())))


def _unit_columns(trial: _Trial) -> None:
    for reports in trial.sent():
        trial.require_unit_columns(reports)
    for effort in range(1, MAX_EFFORT + 1):
        trial.require_unit_columns(trial.encoder.encode(trial.channels[:1], effort=effort))


def _batch_independence(trial: _Trial) -> None:
    for bits, rank in trial.options():
        together = trial.encoder.encode(trial.channels, bits, rank)
        alone = [trial.encoder.encode(channel, bits, rank)[0] for channel in trial.channels]
        tipped = sum(one != other for one, other in zip(together, alone, strict=True))
        _require(tipped <= _TIPPED_REPORTS, "a report depends on its batch", together)
        each = [trial.decoder.decode(together[n : n + 1])[0] for n in range(_CHANNELS)]
        same = np.allclose(trial.decoder.decode(together), each, atol=_TOLERANCE)
        _require(same, "a precoder depends on its batch", together)


def _bits_alone(trial: _Trial) -> None:
    """A copy that has not seen these channels, as in another process, decodes them alike."""
    far_end = Decoder(pickle.loads(pickle.dumps(trial.model)))
    reports = trial.encoder.encode(trial.channels.conj(), rank=trial.codec.max_rank)
    same = np.allclose(trial.decoder.decode(reports), far_end.decode(reports), atol=_TOLERANCE)
    _require(same, "a copy of the codec decodes the same bits otherwise", reports)


def _empty_channels(trial: _Trial) -> None:
    """Vectors are zero for a layer or a subband that a channel lacks."""
    channels = trial.channels[:, :, :1].copy()
    channels[0], channels[1, 1:] = 0, 0
    for bits, rank in trial.options():
        reports = trial.encoder.encode(channels, bits, rank)
        silent = not reports[0] and not trial.decoder.decode(reports)[0].any()
        _require(silent, "an all-zero channel is not an empty report and a zero precoder", reports)
        trial.require_unit_columns(reports[1:])


def _padded_and_cut(trial: _Trial) -> None:
    for reports in trial.sent():
        report = reports[0]
        for wrong in filter(None, (report + "0", report + "0" * 8, report[:-1], report[:-2])):
            with suppress(MalformedReportError):
                trial.decoder.decode(replace(reports, bitstrings=[wrong]))
                fault = f"{len(wrong)} bits pass for {len(report)}: define `report_length`"
                _require(False, fault, reports)


def _arbitrary_bits(trial: _Trial) -> None:
    """Any string is refused as malformed or gives unit columns, even with no budget stated."""
    for reports in trial.sent():
        length = len(reports[0])
        for size in (1, length, length, length, length + 1):
            noise = "".join(trial.rng.choice(["0", "1"], size))
            for text in (noise, "0" * size, "1" * size):
                with suppress(MalformedReportError):
                    trial.require_unit_columns(replace(reports, bitstrings=[text], bits=None))


def _whole_reports(trial: _Trial) -> None:
    """Behind a rank indicator and CQI, a codec gets budgets of its own that it may not expect."""
    snr_db, codec = np.linspace(-20, 30, _CHANNELS), trial.codec
    header = Header(auto=True, cqi="subband").width(codec.max_rank, codec.subbands)
    for bits in (codec.budget(1).least + header, None):
        reports = trial.encoder.encode(trial.channels, bits, "auto", snr_db=snr_db, cqi="subband")
        csi = trial.decoder.read(Reports.from_json(json.dumps(reports.to_dict())))
        sent = np.arange(codec.max_rank) < csi.rank[:, None, None]
        unit = abs(np.linalg.norm(csi.precoders, axis=2) - sent) < _TOLERANCE
        _require(unit.all(), "the columns are not those of the indicated rank", reports)


_CHECKS: dict[str, Callable[[_Trial], None]] = {
    "budgets": _budgets,
    "unit columns": _unit_columns,
    "batch independence": _batch_independence,
    "a copy decodes alike": _bits_alone,
    "empty channels": _empty_channels,
    "padded and cut reports": _padded_and_cut,
    "arbitrary bits": _arbitrary_bits,
    "rank and CQI": _whole_reports,
}
