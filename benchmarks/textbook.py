"""The paper's link as one would first write it, to measure against."""

import numpy as np
import torch

from csilink.codecs.learned import LearnedCodec
from csilink.registry import load_codec
from csilink_train.export import restore
from csilink_train.nets.transnet import TransNetDecoder, TransNetEncoder


class Textbook:
    """`eigh` of each 32 x 32 HᴴH, shifts in NumPy, and `paper`'s TransNet in eager PyTorch."""

    def __init__(self) -> None:
        paper = load_codec("paper")
        assert isinstance(paper, LearnedCodec)
        self._benchmark = paper.tables["benchmark"]
        self._encoder, self._decoder = TransNetEncoder(13, 64, 6), TransNetDecoder(13, 64, 6)
        restore(self._encoder.eval(), paper.contents["encoder.onnx"])
        restore(self._decoder.eval(), paper.contents["decoder.onnx"])

    @torch.inference_mode()
    def encode(self, channels: np.ndarray) -> list[str]:
        vectors = np.linalg.eigh(channels.conj().mT @ channels)[1][..., -1]
        vectors *= np.sign(np.vecdot(vectors, channels[:, :, 0].conj()))[..., None]
        sparse = np.fft.fft(np.fft.ifft(vectors, axis=1, norm="ortho"), norm="ortho")
        shifts = [[self._shift(abs(matrix), axis) for axis in (1, 0)] for matrix in sparse]
        standard = np.stack([np.roll(m, s, (0, 1)) for m, s in zip(sparse, shifts, strict=True)])
        latent = self._encoder(torch.from_numpy(standard.view(np.float32)))
        cells = ((latent + 1) * 32).long().clamp(max=63).tolist()
        return [
            "".join(f"{cell:06b}" for cell in values) + f"{delay:04b}{angle:05b}"
            for values, (delay, angle) in zip(cells, shifts, strict=True)
        ]

    @torch.inference_mode()
    def decode(self, latent: torch.Tensor) -> torch.Tensor:
        """The network alone."""
        return self._decoder(latent)

    def _shift(self, magnitude: np.ndarray, axis: int) -> int:
        sums, wanted = magnitude.sum(axis), self._benchmark.sum(axis)
        return int(np.argmax([np.roll(sums, shift) @ wanted for shift in range(len(sums))]))
