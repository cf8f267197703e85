"""The pose of `universal`: a beam and a polarisation state."""

import numpy as np

from . import cells
from .coder import probability
from .generator import fixed, heads

STATES = [
    (1, 1, 1), (1, 1, -1), (1, 0, 0), (1, -1, 1), (1, -1, -1), (0, 1, 0), (0, 0, 1),
    (0, 0, -1), (0, -1, 0), (-1, 1, 1), (-1, 1, -1), (-1, 0, 0), (-1, -1, 1), (-1, -1, -1),
]  # fmt: skip


def state_matrix(state):
    x, y, z = STATES[state] / np.linalg.norm(STATES[state])
    alpha, beta = np.sqrt((1 + z) / 2), np.sqrt((1 - z) / 2) * np.exp(1j * np.arctan2(y, x))
    return np.array([[alpha, -beta], [beta.conjugate(), alpha]])


class Poses:
    def __init__(self, stored, panel, subbands):
        self.panel, self.oversampling = panel, 8 // panel.polarisations
        counts = (*panel.grid(self.oversampling), 14 if panel.polarisations == 2 else 1)
        self.fields = []
        for field, count in enumerate(counts):
            sides, at = [*panel, subbands], np.zeros((count if field < 2 else 1, 4), int)
            if field < 2:
                sides[1 + field], at[:, 1 + field] = count, cells.signed(np.arange(count), count)
            head = heads(stored, "poses", cells.features(at, sides))
            logits = fixed(head(f"logit{field}"), 4).ravel()
            weights = 32 + 7 * (probability(stored, logits) >> 10)
            embed = fixed(head(f"embed{field}"), 8).reshape(len(logits), -1)
            self.fields.append((weights[:count], embed))

    def read(self, interval):
        """The beam and Q, and the sum of the fields' `header_embed`."""
        m1, m2, state = values = [interval.field(weights) for weights, _ in self.fields]
        header = sum(embed[i] for i, (_, embed) in zip(values, self.fields, strict=True))
        q = state_matrix(state) if self.panel.polarisations == 2 else np.eye(1)
        return (self.panel.beam(m1, m2, self.oversampling), q), header
