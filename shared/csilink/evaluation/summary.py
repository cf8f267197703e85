"""An evaluation's figures, each scheme set against eType II."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from csilink.codecs.codebooks.base import Codebook
from csilink.errors import ChannelError
from csilink.evaluation.curves import frontier, needs
from csilink.evaluation.lineup import Lineup, Row
from csilink.evaluation.results import (
    Adaptation,
    Comparison,
    CurvePoint,
    LayerScore,
    Pair,
    Rates,
    Result,
    Summary,
)
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import CodecScheme, SrsScheme
from csilink.evaluation.tally import Tally


def winners(lineup: Lineup, tally: Tally) -> list[int]:
    """The scheme that each row shows."""
    merit = tally.merit
    return [max(row.tried, key=merit.__getitem__) for row in lineup.rows]


def summarise(
    setup: Setup, lineup: Lineup, pairs: Sequence[tuple[int, int]], tally: Tally
) -> Summary:
    if not tally.scored:
        raise ChannelError("Every channel is all zero, so there is nothing to score.")
    schemes, rows, shown = lineup.schemes, lineup.rows, winners(lineup, tally)
    sgcs, bits, p5 = tally.sgcs, tally.mean_bits, tally.fifth_percentile
    merit = tally.merit

    def adaptation(index: int) -> Adaptation | None:
        rank, claims, gets = tally.adapted[index]
        return Adaptation(mean_rank=rank, claims=claims, gets=gets) if setup.auto else None

    def rates(index: int) -> Rates | None:
        if setup.snr_db is None:
            return None
        return Rates(
            single_user=tally.single_user[index], zero_forcing_sum=tally.zero_forcing[index]
        )

    def over_time(row: Row, index: int) -> dict[str, Any]:
        found: dict[str, Any] = {"sgcs_over_time": tally.over_time[index].tolist()}
        scheme = schemes[index]
        coded = scheme.beside if isinstance(scheme, SrsScheme) else scheme
        if isinstance(coded, CodecScheme):
            rising = sorted(row.tried, key=lambda one: (schemes[one].every, merit[one]))
            found["sgcs_by_every"] = {schemes[one].every: sgcs[one, -1] for one in rising}
            if setup.auto:
                found["gets_by_every"] = {schemes[one].every: merit[one] for one in rising}
            found |= {"every": coded.every, "report_bits": coded.bits}
        return found

    results = [
        Result(
            model=schemes[index].name,
            family=schemes[index].family,
            budget=row.budget,
            mean_bits=bits[index],
            max_bits=tally.max_bits[index],
            sgcs=sgcs[index, -1],
            sgcs_p5=p5[index, -1],
            layers=[
                LayerScore(sgcs=sgcs[index, n], sgcs_p5=p5[index, n]) for n in range(setup.rank)
            ],
            versus_etype2=_compare(lineup, tally, row, index, bool(setup.timing)),
            rates=rates(index),
            adaptation=adaptation(index),
            **(over_time(row, index) if setup.timing else {}),
        )
        for row, index in zip(rows, shown, strict=True)
    ]
    return Summary(
        panel=str(setup.geometry.panel),
        subbands=setup.geometry.subbands,
        rank=setup.rank,
        auto_rank=setup.auto,
        channels=tally.channels,
        empty_channels=tally.channels - tally.scored,
        estimation_snr_db=setup.estimation_snr_db,
        denoise_snr_db=setup.denoise_snr_db,
        calibration=setup.geometry.correction.id if setup.geometry.correction else None,
        stream=setup.timing,
        srs=setup.srs.setting if setup.srs else None,
        snr_db=setup.snr_db,
        perfect_feedback=rates(-1),
        perfect_adaptation=adaptation(-1),
        results=results[: lineup.asked],
        baselines=results[lineup.asked :],
        comparisons=[
            Pair(
                scheme=rows[one].label,
                reference=rows[other].label,
                **_gain(tally, shown[one], shown[other]),
            )
            for one, other in pairs
        ],
        etype2_curve=[
            CurvePoint(
                model=schemes[n].name,
                every=schemes[n].every,
                mean_bits=bits[n],
                sgcs=sgcs[n, -1],
                gets=merit[n] if setup.auto else None,
            )
            for n in frontier(lineup.standard, bits, merit, bool(setup.timing))
        ],
    )


def _compare(
    lineup: Lineup, tally: Tally, row: Row, index: int, over_time: bool
) -> Comparison | None:
    """A row's scheme against eType II, unless it is that or has an SRS. See `Comparison`."""
    equal = lineup.equal.get(row.budget, ())
    if not lineup.standard or index in (*lineup.standard, *equal):
        return None
    if isinstance(lineup.schemes[index], SrsScheme):
        return None
    merit, bits = tally.merit, tally.mean_bits
    standard = sorted(lineup.standard, key=bits.__getitem__)
    enough = int(np.searchsorted(bits[standard], bits[index] - 0.5))
    reference = max(equal or standard[: enough + 1], key=merit.__getitem__)
    curve = frontier([*standard, *equal], bits, merit, over_time)
    needed, bound = needs(merit[index], bits[curve], merit[curve])
    book = lineup.schemes[reference]
    assert isinstance(book, CodecScheme)
    assert isinstance(book.codec, Codebook)
    return Comparison(
        reference=book.name,
        combination=book.codec.combination or 0,
        every=book.every if over_time else None,
        **_gain(tally, index, reference),
        bits_for_same_sgcs=needed,
        bits_bound=bound,
    )


def _gain(tally: Tally, index: int, reference: int) -> dict[str, Any]:
    gain, margin = tally.gain(index, reference)
    return {"gain_percent": gain, "gain_percent_ci95": (gain - margin, gain + margin)}
