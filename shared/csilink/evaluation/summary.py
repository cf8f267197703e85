"""An evaluation's figures, each scheme set against eType II."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from csilink.codecs.codebooks.etype2 import ETypeII
from csilink.errors import ChannelError
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import CodecScheme, Scheme
from csilink.evaluation.tally import Tally


class LayerScore(BaseModel):
    sgcs: float
    sgcs_p5: float


class Rates(BaseModel):
    """In bit/s/Hz."""

    single_user: float
    zero_forcing_sum: float


class Comparison(BaseModel):
    """How a scheme stands against standard eType II.

    `reference` is the shortest combination with the scheme's mean bits or more, to the nearest bit,
    or a shorter one that scores more. `bits_for_same_sgcs` is eType II's, between its combinations;
    `bits_bound` says where that is only a bound.
    """

    reference: str
    gain_percent: float
    gain_percent_ci95: tuple[float, float]
    bits_for_same_sgcs: float
    bits_bound: str | None


class Result(LayerScore):
    model: str
    mean_bits: float
    max_bits: float
    layers: list[LayerScore]
    versus_etype2: Comparison | None
    rates: Rates | None


class Summary(BaseModel):
    """`results` are the schemes asked for, and `baselines` those added to compare them with."""

    format: int = 1
    panel: str
    subbands: int
    rank: int
    channels: int
    empty_channels: int
    estimation_snr_db: float | None
    snr_db: float | None
    perfect_feedback: Rates | None
    results: list[Result]
    baselines: list[Result]


def summarise(setup: Setup, schemes: Sequence[Scheme], asked: int, tally: Tally) -> Summary:
    """The first `asked` schemes are the results."""
    if not tally.scored:
        raise ChannelError("Every channel is all zero, so there is nothing to score.")
    sgcs, p5, bits = tally.sgcs, tally.fifth_percentile, tally.mean_bits
    standard = [i for i, scheme in enumerate(schemes) if _is_reference(scheme, setup.rank)]
    standard.sort(key=lambda index: bits[index])

    def rates(index: int) -> Rates | None:
        if setup.snr_db is None:
            return None
        return Rates(
            single_user=tally.single_user[index], zero_forcing_sum=tally.zero_forcing[index]
        )

    results = [
        Result(
            model=scheme.name,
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
        )
        for index, scheme in enumerate(schemes)
    ]
    return Summary(
        panel=str(setup.panel),
        subbands=setup.subbands,
        rank=setup.rank,
        channels=tally.channels,
        empty_channels=tally.channels - tally.scored,
        estimation_snr_db=setup.estimation_snr_db,
        snr_db=setup.snr_db,
        perfect_feedback=rates(-1),
        results=results[:asked],
        baselines=results[asked:],
    )


def _is_reference(scheme: Scheme, rank: int) -> bool:
    """Standard eType II at its full length."""
    return (
        isinstance(scheme, CodecScheme)
        and isinstance(scheme.codec, ETypeII)
        and not scheme.codec.adapted
        and scheme.bits == scheme.codec.budget(rank).most
    )


def _compare(
    schemes: Sequence[Scheme], tally: Tally, index: int, standard: list[int]
) -> Comparison:
    sgcs, bits = tally.sgcs[:, -1], tally.mean_bits
    enough = int(np.searchsorted(bits[standard], bits[index] - 0.5))
    reference = max(standard[: enough + 1], key=lambda other: sgcs[other])
    gain, margin = 100 * np.array(tally.gain(index, reference))
    best_so_far = np.maximum.accumulate(sgcs[standard])
    frontier = [
        other for other, best in zip(standard, best_so_far, strict=True) if sgcs[other] == best
    ]
    low, high = sgcs[frontier[0]], sgcs[frontier[-1]]
    return Comparison(
        reference=schemes[reference].name,
        gain_percent=gain,
        gain_percent_ci95=(gain - margin, gain + margin),
        bits_for_same_sgcs=float(np.interp(sgcs[index], sgcs[frontier], bits[frontier])),
        bits_bound="at most" if sgcs[index] < low else "over" if sgcs[index] > high else None,
    )
