"""Every score of an evaluation, as CSV."""

import csv
import io
import math
from collections.abc import Sequence
from typing import BinaryIO

from csilink.evaluation.run import Scores
from csilink.metrics import mean_present


class SampleWriter:
    """One row for each report and scheme. A layer that the channel lacks has an empty cell."""

    def __init__(self, stream: BinaryIO, names: Sequence[str], rank: int, over_time: bool) -> None:
        self._stream, self._names = stream, list(map(_as_text, names))
        which = ["ue", "step"] if over_time else ["report"]
        layers = [f"sgcs_layer_{number}" for number in range(1, rank + 1)]
        self._write([[*which, "scheme", "model", "bits", "sgcs", *layers]])

    def add(self, scores: Scores) -> None:
        means, layers = mean_present(scores.sgcs, axis=2).tolist(), scores.sgcs.tolist()
        self._write([
            [
                scores.first + report,
                *([] if scores.step is None else [scores.step]),
                scheme,
                name,
                f"{scores.bits[scheme, report]:g}",
                *map(_cell, [means[scheme][report], *layers[scheme][report]]),
            ]
            for report in range(scores.bits.shape[1])
            for scheme, name in enumerate(self._names)
        ])  # fmt: skip

    def _write(self, rows: Sequence[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        self._stream.write(text.getvalue().encode())


def _as_text(name: str) -> str:
    """A plug-in may have any name, and a spreadsheet takes some for formulas."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _cell(score: float) -> str:
    return "" if math.isnan(score) else f"{score:.6f}"
