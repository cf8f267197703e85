"""Model folders, pairing IDs, panels and beams."""

import hashlib
import json

import numpy as np
import onnxruntime


def pairing_id(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Folder:
    def __init__(self, path):
        self.path, self.manifest = path, json.loads((path / "manifest.json").read_text())
        self._networks = {}

    def pairing_id(self):
        stated = self.manifest
        if stated["format"] == 1:
            names = "format", "kind", "panel", "port_order", "subbands", "parameters", "files"
            return pairing_id(json.dumps({n: stated[n] for n in names}, separators=(",", ":")))
        paired = [
            {
                name: one
                for name, one in stated[of].items()
                if name not in stated.get("unpaired", [])
            }
            for of in ("parameters", "files")
        ]
        meaning = [*(stated[name] for name in ("format", "kind", "panel", "subbands")), *paired]
        return pairing_id(json.dumps(meaning, sort_keys=True, separators=(",", ":")))

    def tables(self, name="tables.npz"):
        """Integers are widened to 64 bits."""
        with np.load(self.path / name) as stored:
            return {k: v.astype(int) if v.dtype.kind in "iu" else v for k, v in stored.items()}

    def run(self, name, inputs):
        """A network's output, as complex numbers."""
        if name not in self._networks:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            self._networks[name] = onnxruntime.InferenceSession(self.path / name, options)
        (outputs,) = self._networks[name].run(["output"], {"input": np.float32(inputs)})
        return outputs[..., 0::2] + 1j * outputs[..., 1::2].astype(float)


def panel_sides(panel):
    """P, N₁ and N₂."""
    columns, rows = map(int, panel.removesuffix("-dualpol").split("x"))
    return 2 if panel.endswith("-dualpol") else 1, columns, rows


def directions(side, oversampling):
    return oversampling * side if side > 1 else 1


def beam(columns, rows, m1, m2, oversampling):
    across = m1 * np.arange(columns) / directions(columns, oversampling)
    up = m2 * np.arange(rows) / directions(rows, oversampling)
    return np.exp(2j * np.pi * (across[:, None] + up)).ravel()
