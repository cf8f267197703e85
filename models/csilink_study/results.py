"""A study's results, as they are stored."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from csilink.errors import FileError, explain
from csilink.formats.files import atomic_write
from csilink_study.plan import Run

FORMAT = 2


class Score(BaseModel):
    bits: float
    sgcs: float


class RunScore(Score):
    """`validation` is the SGCS on held-out sites after each round of `round_samples`."""

    run: Run
    training_sites: int
    training_links: int
    round_samples: int = 0
    validation: list[float] = []


class Results(BaseModel):
    """`inputs` is a hash of the plan and the data, so that a resumed study cannot mix two.

    Format 1 has no validation scores, and no losses: all its runs trained on SGCS.
    """

    format: Literal[1, 2] = 2
    inputs: str
    baselines: dict[str, Score] = {}
    outcomes: list[RunScore] = []

    @classmethod
    def load(cls, file: Path) -> Self:
        try:
            return cls.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise FileError(f"{file} does not hold a study's results: {explain(error)}.") from None

    def save(self, file: Path) -> None:
        with atomic_write(file) as stream:
            stream.write(self.model_dump_json(indent=1).encode() + b"\n")
