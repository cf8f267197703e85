"""Each UE's own state, and those of several as a codec takes them."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from csilink.codecs.base import NO_STATE, Coded, Memory, Past
from csilink.formats.slot import Turn
from csilink.groups import groups

# A few arrays of this size stay in the processor's cache.
_STACKED_BYTES = 1 << 19


class State(NamedTuple):
    """A codec's state, (layer, ...), and a hash of all the reports that it rests on."""

    layers: np.ndarray
    digest: bytes = b""


class Recall(NamedTuple):
    """What one UE's report is coded against, as in `Past`."""

    state: State
    age: int
    restart: bool

    @classmethod
    def of(
        cls, memory: Memory, state: State | None, age: int, turn: Turn, refresh: int | None
    ) -> Self:
        """With blank layers for those that the state lacks, as it does when a rank is new."""
        if state is None or len(state.layers) < turn.layers:
            known, digest = ([], b"") if state is None else (list(state.layers), state.digest)
            state = State(np.array(known + [memory.blank] * (turn.layers - len(known))), digest)
        return cls(state, age, turn.restarts(refresh))


class Outcome(NamedTuple):
    """Of one UE's report: any state that it leaves, the age of the one that it names, its check.

    The check is one bit of the digest. Where the ends' states differ, it does so half the time.
    """

    state: State | None = None
    age: int = NO_STATE
    check: int = 0


def alike_rows(
    keys: Sequence[tuple[int, ...]],
    recalls: Sequence[Recall] | None,
    among: Any,
    most: int,
) -> list[tuple[tuple[int, ...], list[int]]]:
    """As `groups`, and such that a group's states can be stacked."""
    if recalls:
        rows = zip(keys, recalls, strict=True)
        keys = [(*key, len(state.layers), restart) for key, (state, _, restart) in rows]
        most = min(most, _STACKED_BYTES // recalls[0].state.layers.nbytes or 1)
    return groups(keys, among, most)


def stacked(recalls: Sequence[Recall] | None, rows: Sequence[int]) -> Past | None:
    if recalls is None:
        return None
    states, ages, restarts = zip(*[recalls[row] for row in rows], strict=True)
    layers = np.array([state.layers for state in states]) if rows[1:] else states[0].layers[None]
    return Past(layers, np.array(ages), restarts[0])


def outcomes(
    recalls: Sequence[Recall] | None, rows: Sequence[int], rank: int, coded: Coded
) -> dict[int, Outcome]:
    """By row. Reports without a past have none."""
    if recalls is None or coded.states is None or coded.ages is None:
        return {}
    found = {}
    for row, layers, age, body in zip(
        rows, coded.states, coded.ages.tolist(), coded.bits.text(), strict=True
    ):
        before = recalls[row].state.digest if age > 0 else b""
        digest = hashlib.sha256(before + f"{rank}{body}".encode()).digest()
        # A copy, so that a UE that stays away does not keep its whole batch alive.
        own = layers.copy() if len(rows) > 1 else layers
        state = None if age == NO_STATE else State(own, digest)
        found[row] = Outcome(state, age, digest[0] & 1)
    return found
