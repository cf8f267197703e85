"""The polisher of `universal`."""

import numpy as np

from . import cells, folder

PATCH = cells.boxes(
    (0, 0, 0, 4), (0, 4, 0, 0), (0, 0, 2, 0), (0, 1, 0, 2), (0, 1, 1, 0), (0, 0, 1, 1),
    (1, 1, 0, 0), (1, 0, 1, 0), (1, 0, 0, 1),
)  # fmt: skip


class Polisher:
    def __init__(self, file, sides, order):
        self.network = folder.network(file)
        self.neighbours, self.signs = cells.neighbours(sides, order, PATCH)
        self.features = cells.features(cells.coordinates(sides)[order], sides) / 256

    def __call__(self, coefficients):
        polished, rank = coefficients.copy(), len(coefficients)
        for layer, values in enumerate(coefficients):
            (places,) = values.nonzero()
            if not len(places):
                continue
            c, signs, around = values[places, None], self.signs[places], self.neighbours[places]
            n = values[around]
            patch = signs * n * c.conj() / (abs(c) * np.sqrt(np.where(n, abs(n), 1)))
            energy, count = np.log((abs(c) ** 2).sum()) / 2 - 2, np.log(len(c)) - 2
            common = np.tile([energy, count, min(layer, 1), min(rank - 1, 1)], (len(c), 1))
            inputs = [folder.parts(patch), self.features[places], common, np.log(abs(c))]
            u = self.network(np.hstack(inputs))
            np.add.at(polished[layer], around, signs * u * c / np.sqrt(abs(c)))
        return polished
