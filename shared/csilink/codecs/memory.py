"""What a codec offers to a stream: coding each report against what the BS already has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np


class Memory(ABC):
    """Both ends' steps from one state to the next. They are pure, and agree bit for bit.

    States are one contiguous integer array with the UE first; rows may be copied and stacked.
    Vectors and columns are (ue, layer, subband, tx). A call has one rank and one budget, which
    its reports fill, and both may change between steps.

    `pairing_id` covers the codec's own and whatever else decides a stream's meaning. `max_age` is
    the oldest state that a report can name.
    """

    pairing_id: str
    max_age: int

    @abstractmethod
    def blank(self, ues: int, layers: int) -> np.ndarray:
        """The states of UEs that have sent nothing, for ranks up to `layers`."""

    @abstractmethod
    def write(
        self, vectors: np.ndarray, bits: int, effort: int, states: np.ndarray, ages: np.ndarray
    ) -> tuple[list[str], np.ndarray]:
        """Reports of vectors that are not all zero, and the states after them.

        ages: how many steps ago each state was reached, or 0 for a report that needs no state.
        They travel inside the bits, where any may be 0 instead.
        """

    @abstractmethod
    def restart(
        self, vectors: np.ndarray, bits: int, effort: int, layers: int
    ) -> tuple[list[str], np.ndarray]:
        """As `write`, on a step whose number tells both ends that no report needs a state."""

    @abstractmethod
    def ages(self, reports: Sequence[str]) -> np.ndarray:
        """The age that each of `write`'s reports names. They are of one length."""

    @abstractmethod
    def read(
        self, reports: Sequence[str], rank: int, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Unit columns, and the states after them. Each state is the one that its report names."""

    @abstractmethod
    def read_restart(
        self, reports: Sequence[str], rank: int, layers: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for the reports of `restart`."""
