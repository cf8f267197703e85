"""Run an ONNX network."""

from functools import cached_property
from typing import Any

import numpy as np


class OnnxNetwork:
    """One float32 input and one output, reports first. It starts on first use.

    It runs on one thread: a report is too small to share out, so services scale by processes.
    """

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """A session cannot be pickled, so a copy starts its own."""
        return OnnxNetwork, (self._content,)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        output: np.ndarray = self._session.run(["output"], {"input": batch})[0]
        return output

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        return onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
