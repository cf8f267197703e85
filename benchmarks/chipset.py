"""Count what `universal` takes on a chip, and write the tables of docs/chipset.md.

python -m benchmarks.chipset
"""

import pickle
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.products import count, counting
from benchmarks.step import OPTIONS, RADIOS, SETTLING_STEPS, Radio, links, noisy_steps
from benchmarks.timing import figure
from csilink import Decoder, Encoder, load_codec
from csilink.codecs.coding.effort import QUICK, THOROUGH
from csilink.codecs.universal.stream.steps import ROUNDS
from csilink.options import MAX_EFFORT

PAGE = Path(__file__).parents[1] / "docs" / "chipset.md"
COUNTED_STEPS, EFFORTS = 64, range(MAX_EFFORT + 1)
GEOMETRIES = RADIOS[0], Radio("4x2-dualpol", 52, 180, 4, 4), *RADIOS[1:]
Row = dict[str, str]


def named(radio: Radio) -> Row:
    subbands = -(-radio.blocks // radio.subband_size)
    return {"Geometry": f"`{radio.panel}`, {radio.blocks} in {subbands}, {radio.rx} rx"}


def millions(counts: object) -> str:
    return figure(np.mean(counts) / 1e6)


def kilobytes(held: object) -> str:
    """Arrays that several parts share count once."""
    return figure(len(pickle.dumps(held)) / 1e3)


def single(radio: Radio) -> Row:
    encoder, decoder = Encoder.load(panel=radio.panel), Decoder.load()
    channels = [next(noisy_steps(link, radio)) for link in links()]
    row, options = named(radio), {"bits": 64, "subband_size": radio.subband_size}
    for effort in EFFORTS:
        each = [count(encoder.encode, one, effort=effort, **options) for one in channels]
        reports, counts = zip(*each, strict=True)
        row["UE, eigenvectors"] = millions(np.transpose(counts)[:-1].sum(axis=0))
        row[f"UE, search at effort {effort}"] = millions(np.transpose(counts)[-1])
    return row | {"BS": millions([count(decoder.decode, one)[1].sum() for one in reports])}


def stream(radio: Radio) -> tuple[Row, Row]:
    """Its multiplications, and its memory."""
    encoder, decoder = Encoder.load(panel=radio.panel), Decoder.load()
    at_ue, at_bs, held = [], [], {}
    for link in links():
        sender = encoder.stream(subband_size=radio.subband_size, **OPTIONS)
        plain = encoder.stream(subband_size=radio.subband_size, bits=64)
        receiver, plain_receiver = decoder.stream(), decoder.stream()
        steps = islice(noisy_steps(link, radio), SETTLING_STEPS + COUNTED_STEPS)
        for step, estimate in enumerate(steps):
            reports, sending = count(sender.encode, estimate)
            reading = count(receiver.read, reports)[1].sum()
            if step >= SETTLING_STEPS:
                at_ue.append(sending)
                at_bs.append(reading)
            elif not held:
                plain_receiver.read(plain.encode(estimate))
        held = held or {
            "UE, rank 1": kilobytes(plain._ues),
            "BS, rank 1": kilobytes(plain_receiver._ues),
            "UE, whole step": kilobytes(sender._ues),
            "BS, whole step": kilobytes(receiver._ues),
        }
    stages = "Tracking", "Eigenvectors", "Rank and CQI", "Codec"
    work = dict(zip(stages, map(millions, np.transpose(at_ue)), strict=True))
    for end, totals in ("UE", np.sum(at_ue, axis=1)), ("BS", at_bs):
        work |= {f"{end}, mean": millions(totals), f"{end}, most": millions(max(totals))}
    codec = load_codec(encoder.model, radio.panel, reports.subbands)
    tables = {
        "Cells": f"{codec.binding.grid.cells:,}",
        "Tables, single reports": kilobytes(codec._single),
        "Tables, streams too": kilobytes(codec._stream),
    }
    return named(radio) | work, named(radio) | tables | held


def bounds() -> Iterator[Row]:
    """From the plans that the search follows. Above effort 0, a single report follows two."""
    for effort in EFFORTS:
        plans = [QUICK, THOROUGH[effort]] if effort else [QUICK]
        yield {
            "Report": f"single, effort {effort}",
            "Poses screened": str(sum(plan.screened for plan in plans)),
            **passes(np.concatenate([plan.rounds for plan in plans])),
            "Reports decoded": str(sum(plan.finalists for plan in plans) if effort else 0),
        }
    for effort in EFFORTS:
        row = {"Report": f"predicted, effort {effort}", "Poses screened": "0"}
        yield row | passes(ROUNDS[effort]) | {"Reports decoded": "1"}


def passes(rounds: np.ndarray) -> Row:
    def at_rank(each: np.ndarray) -> str:
        once, restarted = (rounds["candidates"] @ (each * n) for n in (1, rounds["restarts"]))
        return f"{once} + {restarted}r" if restarted else str(once)

    return {
        "Soft passes": at_rank(rounds["soft_passes"]),
        "Quantiser passes": at_rank(rounds["passes"]),
        "Most paths": str(rounds["paths"].max()),
    }


def worst() -> Iterator[Row]:
    """Of the links, and as many channels of white noise."""
    radio, rng = RADIOS[1], np.random.default_rng(0)
    channels = [next(noisy_steps(link, radio)) for link in links()]
    channels += [rng.normal(size=(*one.shape, 2)).view(complex)[..., 0] for one in channels]
    encoder, decoder = Encoder.load(panel=radio.panel), Decoder.load()
    for bits, rank in (64, 1), (256, 2), (2048, 4):
        row = {"Bits, rank": f"{bits:,}, {rank}"}
        for effort in EFFORTS:
            each = [count(encoder.encode, one, bits, rank, effort) for one in channels]
            row[f"Search at effort {effort}"] = millions(max(counts[-1] for _, counts in each))
        yield row | {"BS": millions(max(count(decoder.decode, one)[1].sum() for one, _ in each))}


def table(rows: list[Row]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    with counting():
        work, memory = map(list, zip(*map(stream, GEOMETRIES), strict=True))
        tables = [list(map(single, GEOMETRIES)), work, memory, list(bounds()), list(worst())]
    texts = map(table, tables)
    PAGE.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: next(texts), PAGE.read_text()))


if __name__ == "__main__":
    main()
