"""A caller's options for the rank and the CQI, checked."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, Self, TypedDict, get_args

import numpy as np

from csilink.adaptation.header import Header
from csilink.codecs.base import Codec
from csilink.codecs.batches import Request
from csilink.errors import OptionError, quote
from csilink.formats.packets import Cqi
from csilink.formats.per_report import PerReportLike, each, per_report

RankLike = PerReportLike | Literal["auto"]
Levels = float | Sequence[float] | np.ndarray
MOST_SNR_DB = 100.0
# The bounds of `noise_power`. Channels keep their own units well beyond them.
NOISE_POWERS = 1e-30, 1e30


class Options(TypedDict, total=False):
    """The keywords of `Encoder.encode` that say what the UE knows of its noise, and reports."""

    max_rank: PerReportLike | None
    snr_db: Levels | None
    noise_power: Levels | None
    cqi: Cqi | None
    denoise_snr_db: Levels | None


class Adaptation(NamedTuple):
    """The header of the reports, and the noise behind them. Each array has one value a report."""

    header: Header = Header()
    snr_db: np.ndarray | None = None
    noise_power: np.ndarray | None = None
    denoise_snr_db: np.ndarray | None = None

    @classmethod
    def checked(
        cls,
        codec: Codec,
        count: int,
        bits: PerReportLike | None,
        rank: RankLike,
        effort: int,
        max_rank: PerReportLike | None = None,
        snr_db: Levels | None = None,
        noise_power: Levels | None = None,
        cqi: Cqi | None = None,
        denoise_snr_db: Levels | None = None,
    ) -> tuple[Request, Self]:
        """All options of `count` reports. The request's rank is the most that a report can have."""
        told = snr_db is not None or noise_power is not None
        if isinstance(rank, str):
            if rank != "auto":
                raise OptionError(f'rank is a whole number or "auto", not {quote(rank)}.')
            ranks = _most_ranks(codec, count, max_rank)
        elif max_rank is not None:
            raise OptionError('max_rank caps rank="auto", and cannot go with a fixed rank.')
        else:
            ranks = rank
        auto = isinstance(rank, str)
        if cqi is not None and (not isinstance(cqi, str) or cqi not in get_args(Cqi)):
            raise OptionError(f'cqi is "wideband" or "subband", not {quote(cqi)}.')
        if (auto or cqi) and not told:
            wish = 'rank="auto"' if auto else "A CQI"
            raise OptionError(
                f"{wish} depends on the noise. Give snr_db (--snr-db) or noise_power."
            )
        if snr_db is not None and noise_power is not None:
            raise OptionError("Give snr_db or noise_power, and not both.")
        header = Header(auto, cqi or "wideband") if told else _PLAIN
        return header.request(codec, count, bits, ranks, effort), cls(
            header,
            _levels(snr_db, count, "snr_db", -MOST_SNR_DB, MOST_SNR_DB),
            _levels(noise_power, count, "noise_power", *NOISE_POWERS),
            _levels(denoise_snr_db, count, "denoise_snr_db", -MOST_SNR_DB, MOST_SNR_DB),
        )

    @property
    def kind(self) -> Hashable:
        """Reports of one kind can be written together, whatever their own values."""
        return self.header, self.snr_db is None, self.denoise_snr_db is None

    @classmethod
    def join(cls, parts: Sequence[tuple[Self, slice]]) -> Self:
        """Ranges of the reports of several, which are of one kind."""

        def joined(name: str) -> np.ndarray | None:
            if getattr(parts[0][0], name) is None:
                return None
            return np.concatenate([getattr(one, name)[span] for one, span in parts])

        return cls(parts[0][0].header, *map(joined, cls._fields[1:]))

    def noise(self, estimates: np.ndarray, start: int = 0) -> np.ndarray | None:
        """The noise power of the reports from `start` on, in the units of their estimates.

        estimates: complex64 (report, frequency, rx, tx), before any denoising.
        """
        some = slice(start, start + len(estimates))
        if self.snr_db is None:
            return None if self.noise_power is None else self.noise_power[some]
        parts = np.ascontiguousarray(estimates).view(np.float32).reshape(len(estimates), -1)
        power = 2 * np.einsum("ij,ij->i", parts, parts, dtype=np.float64) / parts.shape[1]
        if self.denoise_snr_db is not None:
            # An estimate holds its own noise's power too.
            power /= 1 + 10 ** (-self.denoise_snr_db[some] / 10)
        return power * 10 ** (-self.snr_db[some] / 10)


_PLAIN = Header()


def _most_ranks(codec: Codec, count: int, max_rank: PerReportLike | None) -> PerReportLike:
    caps = codec.max_rank if max_rank is None else per_report(max_rank, count, "max_rank")
    if (least := min(each(caps, 1), default=1)) < 1:
        raise OptionError(f"max_rank is 1 or more, not {quote(least)}.")
    if isinstance(caps, list):
        return [min(cap, codec.max_rank) for cap in caps]
    return min(caps, codec.max_rank)


def _levels(
    value: Levels | None, count: int, name: str, low: float, high: float
) -> np.ndarray | None:
    if value is None:
        return None
    try:
        levels = np.asarray(value)
    except ValueError:
        levels = np.asarray(None)
    if levels.dtype.kind not in "iuf" or levels.ndim > 1:
        raise OptionError(f"{name} takes a number, or one for each report, not {quote(value)}.")
    if levels.ndim and len(levels) != count:
        raise OptionError(f"{name} has {len(levels)} values for {count} reports.")
    levels = levels.astype(np.float64)
    if not (inside := (levels >= low) & (levels <= high)).all():
        raise OptionError(f"{name} lies from {low:g} to {high:g}, not {levels[~inside][0]:g}.")
    return np.full(count, levels)
