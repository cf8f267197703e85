"""An evaluation's figures, each scheme set against eType II."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from csilink.errors import ChannelError
from csilink.evaluation.curves import frontier, needs
from csilink.evaluation.lineup import Lineup
from csilink.evaluation.results import Comparison, LayerScore, Pair, Rates, Result, Summary
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import Scheme
from csilink.evaluation.tally import Tally


def summarise(
    setup: Setup, lineup: Lineup, pairs: Sequence[tuple[int, int]], tally: Tally
) -> Summary:
    if not tally.scored:
        raise ChannelError("Every channel is all zero, so there is nothing to score.")
    (schemes, asked, standard), p5 = lineup, tally.fifth_percentile
    sgcs, bits = tally.sgcs, tally.mean_bits

    def rates(index: int) -> Rates | None:
        if setup.snr_db is None:
            return None
        return Rates(
            single_user=tally.single_user[index], zero_forcing_sum=tally.zero_forcing[index]
        )

    results = [
        Result(
            model=scheme.name,
            family=scheme.family,
            budget=scheme.budget,
            mean_bits=bits[index],
            max_bits=tally.max_bits[index],
            sgcs=sgcs[index, -1],
            sgcs_p5=p5[index, -1],
            layers=[
                LayerScore(sgcs=sgcs[index, n], sgcs_p5=p5[index, n]) for n in range(setup.rank)
            ],
            versus_etype2=_compare(schemes, tally, index, standard)
            if standard and index not in standard
            else None,
            rates=rates(index),
            sgcs_over_time=tally.over_time[index].tolist() if setup.timing else None,
        )
        for index, scheme in enumerate(schemes)
    ]
    return Summary(
        panel=str(setup.geometry.panel),
        subbands=setup.geometry.subbands,
        rank=setup.rank,
        channels=tally.channels,
        empty_channels=tally.channels - tally.scored,
        estimation_snr_db=setup.estimation_snr_db,
        denoise_snr_db=setup.denoise_snr_db,
        stream=setup.timing,
        snr_db=setup.snr_db,
        perfect_feedback=rates(-1),
        results=results[:asked],
        baselines=results[asked:],
        comparisons=[
            Pair(
                scheme=lineup.label(one), reference=lineup.label(other), **_gain(tally, one, other)
            )
            for one, other in pairs
        ],
    )


def _compare(
    schemes: Sequence[Scheme], tally: Tally, index: int, combinations: Mapping[int, int]
) -> Comparison:
    """Against the rows of eType II, which `combinations` numbers. `Comparison` has the rule."""
    sgcs, bits = tally.sgcs[:, -1], tally.mean_bits
    standard = sorted(combinations, key=lambda other: bits[other])
    enough = int(np.searchsorted(bits[standard], bits[index] - 0.5))
    reference = max(standard[: enough + 1], key=lambda other: sgcs[other])
    curve = frontier(standard, bits, sgcs)
    needed, bound = needs(sgcs[index], bits[curve], sgcs[curve])
    return Comparison(
        reference=schemes[reference].name,
        combination=combinations[reference],
        **_gain(tally, index, reference),
        bits_for_same_sgcs=needed,
        bits_bound=bound,
    )


def _gain(tally: Tally, index: int, reference: int) -> dict[str, Any]:
    gain, margin = tally.gain(index, reference)
    return {"gain_percent": gain, "gain_percent_ci95": (gain - margin, gain + margin)}
