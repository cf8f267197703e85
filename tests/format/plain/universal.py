"""Single reports of the model `universal`, on one geometry."""

import numpy as np

from . import cells, coder, folder, generator, pairing
from .columns import unit_columns
from .interval import Interval
from .panel import turn
from .polisher import Polisher
from .pose import Poses


def basis(turns, n):
    """B(axis, N), from that axis's `turns`."""
    k = cells.signed(np.arange(n), n)
    near, t = abs(k) <= 9, np.zeros((n, n))
    whole = sum(each.astype(float) * (2 / n) ** p for p, each in enumerate(turns))
    t[np.ix_(near, near)] = whole[np.ix_(k[near] + 9, k[near] + 9)]
    f = turn(np.outer(np.arange(n) - (n - 1) / 2, k) / n) / np.sqrt(n)
    return f @ np.linalg.solve(np.eye(n) + t - t.T, np.eye(n) - t + t.T)


class Universal:
    def __init__(self, path, manifest, panel, subbands):
        self.panel, self.subbands, self.sides = panel, subbands, (*panel, subbands)
        self.path, self.manifest = path, manifest
        self.pairing_id = pairing.on_geometry(pairing.of_folder(manifest), panel, subbands)
        stored = folder.tables(path / "tables.npz")
        self.order = generator.places(stored, self.sides)
        self.tables = generator.generate(stored, self.sides, self.order)
        self.poses = Poses(stored, panel, subbands)
        self.polish = Polisher(path / "polisher.onnx", self.sides, self.order)
        self.bases = list(map(basis, stored["turns"], (*panel[1:], subbands, subbands)))

    def parse(self, interval, rank):
        """The pose, and the coefficients before the polisher."""
        pose, header = self.poses.read(interval)
        return pose, coder.coefficients(interval, self.tables, rank, header, dither=True)

    def precoder(self, pose, coefficients):
        (beam, q), (across, up, central, outer) = pose, self.bases
        laid = coefficients[:, np.argsort(self.order)].reshape(-1, *self.sides)
        x = laid @ outer.T
        x[:, 0, 0, 0] = laid[:, 0, 0, 0] @ central.T
        v = np.einsum("pP,cC,rR,lPCRk->lkpcr", q, across, up, x, optimize=True)
        v = np.sqrt(self.subbands) * v.reshape(len(v), self.subbands, -1) * np.tile(beam, len(q))
        return unit_columns(v)

    def read(self, bits, rank):
        pose, coefficients = self.parse(Interval(bits), rank)
        return self.precoder(pose, self.polish(coefficients))
