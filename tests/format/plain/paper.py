"""The model `paper`."""

import numpy as np

from . import folder, pairing
from .fields import Fields, lg
from .panel import Panel


def latents(fields, count, width):
    return (2 * np.array(fields.several(count, width)) + 1) / 2**width - 1


class Paper:
    def __init__(self, path, manifest):
        self.panel, self.subbands = Panel.named(manifest["panel"]), manifest["subbands"]
        self.pairing_id, self.parameters = pairing.of_folder(manifest), manifest["parameters"]
        self.decoder = folder.network(path / "decoder.onnx")

    def read(self, bits, rank):
        fields = Fields(bits)
        values = latents(fields, self.parameters["values"], self.parameters["value_bits"])
        m, n = fields.take(lg(self.subbands)), fields.take(lg(self.panel.ports))
        matrix = np.roll(self.decoder([values])[0], (-m, -n), (0, 1))
        rows = np.fft.ifft(np.fft.fft(matrix, axis=0), axis=1)
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True))[..., None]
