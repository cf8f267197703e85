"""Encoders and decoders in Python, against the textbook ones."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.textbook import Textbook
from benchmarks.timing import channels, show, side_by_side
from csilink import Decoder, Encoder

BATCH = 1024
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "urban-8x4, 21 bits": ("urban-8x4", {"bits": 21}),
    "urban-8x4, 45 bits": ("urban-8x4", {}),
    "urban-8x4, 137 bits": ("urban-8x4", {"bits": 137}),
    "urban-8x4, 45 bits, effort 1": ("urban-8x4", {"effort": 1}),
    "paper": ("paper", {}),
    "etype2-c1-8x4": ("etype2-c1-8x4", {}),
    "etype2-c6-8x4": ("etype2-c6-8x4", {}),
}


def run() -> None:
    torch.set_num_threads(1)
    batch, textbook, latent = channels(BATCH), Textbook(), torch.rand(BATCH, 6)
    encoders: dict[str, Any] = {"textbook": textbook.encode}
    for name, (model, options) in CASES.items():
        encoders[name] = partial(Encoder.load(model).encode, **options)
    _table(
        "Encoding, in microseconds a report",
        {name: partial(lambda f, n: f(batch[n : n + 1]), f) for name, f in encoders.items()},
        {name: partial(lambda f, _: f(batch), f) for name, f in encoders.items()},
    )

    alone: dict[str, Any] = {"textbook": lambda n: textbook.decode(latent[n : n + 1])}
    together: dict[str, Any] = {"textbook": lambda _: textbook.decode(latent)}
    for name, (model, options) in CASES.items():
        if "effort" not in options:
            reports, decode = encoders[name](batch), Decoder.load(model).decode
            singles = [replace(reports, bitstrings=[report]) for report in reports]
            alone[name] = partial(lambda f, each, n: f(each[n]), decode, singles)
            together[name] = partial(lambda f, every, _: f(every), decode, reports)
    _table("Decoding, in microseconds a report", alone, together)


def _table(title: str, alone_jobs: dict[str, Any], batch_jobs: dict[str, Any]) -> None:
    alone, together = side_by_side(alone_jobs, 5, 200), side_by_side(batch_jobs, 3, 1)
    rows = [
        {
            "codec": name,
            "alone p50": f"{1e6 * np.median(alone[name]):.0f}",
            "p99": f"{1e6 * np.percentile(alone[name], 99):.0f}",
            "ratio": f"{np.median(alone['textbook']) / np.median(alone[name]):.1f}x",
            f"in {BATCH}": f"{1e6 * np.median(together[name]) / BATCH:.1f}",
            "batch ratio": f"{np.median(together['textbook']) / np.median(together[name]):.1f}x",
        }
        for name in alone
    ]
    show(title, rows)
