"""Every score of an evaluation, as CSV."""

import codecs
import csv
import math
import pickle
from collections.abc import Sequence
from typing import IO, BinaryIO

from csilink.evaluation.results import Summary
from csilink.evaluation.run import Scores
from csilink.metrics import mean_present


class SampleSpool:
    """Keeps scores in a scratch file, since which scheme a row shows is known only at the end."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch, self._chunks = scratch, 0

    def add(self, scores: Scores) -> None:
        pickle.dump(scores, self._scratch)
        self._chunks += 1

    def write(self, file: BinaryIO, shown: Sequence[int], summary: Summary) -> None:
        """One line for each report and row. A layer that the channel lacks has an empty cell."""
        names = [_as_text(result.model) for result in [*summary.results, *summary.baselines]]
        which = ["ue", "step"] if summary.stream else ["report"]
        layers = [f"sgcs_layer_{number}" for number in range(1, summary.rank + 1)]
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        adapted = ["rank", "claims", "gets"] if summary.auto_rank else []
        writer.writerow([*which, "scheme", "model", "bits", "sgcs", *layers, *adapted])
        self._scratch.seek(0)
        for _ in range(self._chunks):
            scores: Scores = pickle.load(self._scratch)
            means, each = mean_present(scores.sgcs, axis=2).tolist(), scores.sgcs.tolist()
            writer.writerows(
                [
                    scores.first + report,
                    *([] if scores.step is None else [scores.step]),
                    row,
                    names[row],
                    f"{scores.bits[scheme, report]:g}",
                    *map(_cell, [means[scheme][report], *each[scheme][report]]),
                    *([] if scores.adapted is None else _adapted(*scores.adapted[scheme, report])),
                ]
                for report in range(scores.bits.shape[1])
                for row, scheme in enumerate(shown)
            )


def _as_text(name: str) -> str:
    """A plug-in may have any name, and a spreadsheet takes some for formulas."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _adapted(rank: float, claims: float, gets: float) -> list[str]:
    return [f"{rank:g}", _cell(claims), _cell(gets)]


def _cell(score: float) -> str:
    return "" if math.isnan(score) else f"{score:.6f}"
