"""`universal` on one geometry."""

import numpy as np

from .coder import Body, coefficients, probability, unit_columns
from .folders import beam, directions, panel_sides

C, S = np.array([[1, 0.5, -0.5, -1, -0.5, 0.5, 1], [0, 1, 1, 0, -1, -1, 0]])[..., None]
STATES = [
    (1, 1, 1), (1, 1, -1), (1, 0, 0), (1, -1, 1), (1, -1, -1), (0, 1, 0), (0, 0, 1),
    (0, 0, -1), (0, -1, 0), (-1, 1, 1), (-1, 1, -1), (-1, 0, 0), (-1, -1, 1), (-1, -1, -1),
]  # fmt: skip


def boxes(*reaches):
    return sorted({
        (p, c - reach[1], r - reach[2], t - reach[3])
        for reach in reaches
        for p, c, r, t in np.ndindex(reach[0] + 1, *(2 * each + 1 for each in reach[1:]))
    })  # fmt: skip


OFFSETS = np.array([each for each in boxes((1, 0, 0, 9), (1, 4, 2, 0), (1, 1, 1, 2)) if any(each)])
PATCH = np.array(boxes(
    (0, 0, 0, 4), (0, 4, 0, 0), (0, 0, 2, 0), (0, 1, 0, 2), (0, 1, 1, 0), (0, 0, 1, 1),
    (1, 1, 0, 0), (1, 0, 1, 0), (1, 0, 0, 1),
))  # fmt: skip


def signed(index, side):
    return (index + side // 2) % side - side // 2


def log(n):
    e = int(n).bit_length() - 1
    return 256 * (e - 1) + (256 * n >> e)


def features(cell, sides):
    listed = []
    for c, side in zip(cell[1:], sides[1:], strict=True):
        g, h = log(1 + abs(c)) // 2, 512 * c // side
        listed += [g, -g if c < 0 else g, abs(h), h]
        listed += [256 * holds for holds in (c <= -3, *(c == k for k in range(-2, 3)), c >= 3)]
        listed += [log(side) // 3, 256 * (side == 1), 256 * (side == 2)]
    listed += [256 * (cell[0] == 1), 256 * (cell[1] == cell[2] == 0), 256 * (sides[0] == 2)]
    return [*listed, log(sides[0] * sides[1] * sides[2] * sides[3]) // 8]


def fixed(y, bits):
    return np.floor(y * 2.0 ** (bits - 20) + 0.5).clip(-32767, 32767).astype(int)


def network(tables, name, inputs):
    """A function from a head's name to its outputs. Float64 holds these integers exactly."""

    def layer(own, x):
        return (
            x @ tables[f"{name}.{own}.weight"].T.astype(float) + 256 * tables[f"{name}.{own}.bias"]
        )

    hidden = fixed(layer("second", fixed(layer("first", np.array(inputs)), 8).clip(0)), 8).clip(0)
    return lambda head: layer(f"heads.{head}", np.c_[hidden, inputs])


def unitary(turns, side):
    orders, identity = signed(np.arange(side), side), np.eye(side)
    t = np.zeros((side, side))
    for i, k in np.ndindex(side, side):
        if max(abs(orders[i]), abs(orders[k])) <= 9:
            t[i, k] = turns[:, orders[i] + 9, orders[k] + 9] @ (2 / side) ** np.arange(len(turns))
    f = np.exp(2j * np.pi * np.outer(np.arange(side) - (side - 1) / 2, orders) / side) / side**0.5
    return f @ np.linalg.inv(identity + t - t.T) @ (identity - t + t.T)


class Universal:
    def __init__(self, folder, panel, subbands):
        self.folder, self.sides, stored = folder, (*panel_sides(panel), subbands), folder.tables()
        indices = np.array(list(np.ndindex(self.sides)))
        cells = np.c_[indices[:, 0], signed(indices[:, 1:], np.array(self.sides[1:]))]
        described = np.array([features(cell, self.sides) for cell in cells.tolist()])
        importance = fixed(network(stored, "cells", described)("importance"), 8)[:, 0]
        self.order = np.argsort(-importance, kind="stable")
        self.cells, self.features = cells[self.order], described[self.order]
        self.tables, self.patch = self.generate(stored), self.neighbours(PATCH)
        self.oversampling = 8 if self.sides[0] == 1 else 4
        self.pose_fields = [self.pose_field(field) for field in range(3)]
        self.bases = [
            unitary(turns, side)
            for turns, side in zip(stored["turns"], (*self.sides[1:], subbands), strict=True)
        ]

    def neighbours(self, offsets):
        """The places (place, offset) that these lead to, and their signs, or 0 for none."""
        sides, reached = np.array(self.sides), self.cells[:, None] + offsets
        numbers = np.ravel_multi_index(tuple((reached % sides).T), self.sides).T
        turned = ((signed(reached, sides) != reached) & (sides % 2 == 0))[..., 1:].sum(axis=2)
        near_enough = (2 * abs(offsets) <= sides).all(axis=1)
        return np.argsort(self.order)[numbers], (-1) ** turned * near_enough

    def generate(self, stored):
        head, sides = network(stored, "cells", self.features), np.array(self.sides)

        def kinds(name, *shape):
            return np.array([head(f"{name}{kind}") for kind in "01"]).reshape(
                2, len(self.cells), *shape, -1
            )

        offsets = OFFSETS[((-sides < 2 * OFFSETS) & (sides >= 2 * OFFSETS)).all(axis=1)]
        told = network(stored, "offsets", [features(each, self.sides) for each in offsets.tolist()])
        e0, e1, e2 = np.split(kinds("embed", 3), 3, axis=2)
        h0, h1, h2 = np.split(kinds("place_heads", 3), 3, axis=2)
        return stored | {
            "embed": fixed(e0 + C * e1 + S * e2, 7),
            "flag_heads": fixed(kinds("flag_head"), 7),
            "place_heads": fixed(np.concatenate([C[:6] * h1 + S[:6] * h2, h0], axis=2), 7),
            "local_start": fixed(kinds("local_start"), 8),
            "local_heads": fixed(kinds("local_heads", 2), 7),
            "neighbour_embed": fixed(told("embed"), 7).reshape(-1, 3, 16),
            "neighbours": self.neighbours(offsets),
        }

    def pose_field(self, field):
        """Its weights and its `header_embed`."""
        sides, cells = list(self.sides), [[0] * 4]
        if field < 2:
            sides[field + 1] = count = directions(sides[field + 1], self.oversampling)
            cells = np.outer(
                signed(np.arange(count), count), np.eye(4, dtype=int)[field + 1]
            ).tolist()
        else:
            count = 14 if sides[0] == 2 else 1
        head = network(self.tables, "poses", [features(cell, sides) for cell in cells])
        logits = fixed(head(f"logit{field}"), 4).ravel()[:count]
        weights = [32 + 7 * (probability(self.tables, each) >> 10) for each in logits]
        return weights, fixed(head(f"embed{field}"), 8).reshape(-1, self.tables["start"].shape[2])

    def read(self, body, rank):
        """The pose and the coefficients."""
        pose = [body.field(*field) for field in self.pose_fields]
        return pose, coefficients(body, self.tables, rank, dither=True)

    def polish(self, values):
        polished = values.copy()
        for layer, own in enumerate(values):
            if not len(places := np.flatnonzero(own)):
                continue
            c, (neighbours, signs) = own[places, None], (each[places] for each in self.patch)
            n = own[neighbours]
            patch = signs * n * c.conj() / (abs(c) * np.sqrt(np.where(n, abs(n), 1)))
            fineness = np.log((abs(own) ** 2).sum()) / 2 - 2, np.log(len(places)) - 2
            whole = np.tile([*fineness, min(layer, 1), min(len(values) - 1, 1)], (len(places), 1))
            patch = np.ascontiguousarray(patch).view(float)
            inputs = np.c_[patch, self.features[places] / 256, whole, np.log(abs(c))]
            u = self.folder.run("polisher.onnx", inputs)
            np.add.at(polished[layer], neighbours, signs * u * c / np.sqrt(abs(c)))
        return polished

    def precoder(self, pose, values):
        polarisations, columns, rows, subbands = self.sides
        grid = values[:, np.argsort(self.order)].reshape(-1, *self.sides)
        spread = grid @ self.bases[3].T
        spread[:, 0, 0, 0] = grid[:, 0, 0, 0] @ self.bases[2].T
        q = np.ones((1, 1))
        if polarisations == 2:
            x, y, z = STATES[pose[2]] / np.linalg.norm(STATES[pose[2]])
            alpha, beta = np.sqrt((1 + z) / 2), np.sqrt((1 - z) / 2) * np.exp(1j * np.arctan2(y, x))
            q = np.array([[alpha, -beta], [beta.conj(), alpha]])
        ports = np.einsum("Pp,Cc,Rr,lpcrk->lkPCR", q, *self.bases[:2], spread, optimize=True)
        ports = ports.reshape(len(values), subbands, polarisations, -1) * np.sqrt(subbands)
        steered = ports * beam(columns, rows, *pose[:2], self.oversampling)
        return unit_columns(steered.reshape(len(values), subbands, -1))

    def decode(self, bits, rank):
        pose, values = self.read(Body(bits), rank)
        return self.precoder(pose, self.polish(values))
