"""Where a model of any geometry draws its channels from."""

from typing import NamedTuple, Protocol

import numpy as np

from csilink.channel.eigen import eigenvectors
from csilink.panel import Panel
from csilink_train.samples import Draw, Samples


class Setting(NamedTuple):
    panel: Panel
    subbands: int


class Source(Protocol):
    def setting(self, rng: np.random.Generator) -> Setting: ...

    def draw(
        self, setting: Setting, links: int, rank: int, rng: np.random.Generator, held_out: bool
    ) -> Draw: ...


class OneGeometry:
    """A user's own channels or lists."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def setting(self, rng: np.random.Generator) -> Setting:
        return Setting(self._samples.panel, self._samples.subbands)

    def draw(
        self, setting: Setting, links: int, rank: int, rng: np.random.Generator, held_out: bool
    ) -> Draw:
        pool = self._samples.held_out if held_out else self._samples.training
        chosen = pool[rng.integers(len(pool), size=links)]
        if not held_out:
            return self._samples.observe(chosen, rng, rank)
        vectors = eigenvectors(self._samples.channels(chosen), rank)
        return Draw(vectors, vectors)
