"""Count the real multiplications that csilink's kernels and networks carry out.

Kernels are compiled afresh, with an instruction behind each product that adds its width to a
counter. So a count is that of the loops as they run, with their early exits and their padded lanes.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import onnx
from llvmlite import ir

from csilink.codecs.network import OnnxNetwork
from csilink.codecs.products import times
from csilink.cores import one_core
from csilink.kernels.jit import _Kernel
from csilink.kernels.lanes import planar

# What a call from Python to a kernel adds to the `_COUNTER` goes to the stage of the kernel's
# package, or else to the last.
STAGES = "tracking", "channel", "adaptation", "codecs"
_COUNTER, _COUNTS = np.zeros(1, np.int64), np.zeros(len(STAGES), np.int64)


@contextmanager
def counting() -> Iterator[None]:
    """No kernel may have run before, and none of these may be kept."""
    with (
        TemporaryDirectory() as folder,
        patch.object(numba.config, "CACHE_DIR", folder),
        patch.object(ir.IRBuilder, "fmul", _counted(ir.IRBuilder.fmul)),
        patch.object(ir.IRBuilder, "mul", _counted(ir.IRBuilder.mul)),
        patch.object(OnnxNetwork, "__call__", _run_counted(OnnxNetwork.__call__)),
        patch.object(_Kernel, "__call__", _call_counted(_Kernel.__call__)),
        one_core(),
    ):
        known, found = 4 * 8 * 32**2, count(times, np.ones((8, 32), "c8"), planar(np.eye(32)))[1]
        if not known <= found[-1] < known + 64:
            raise RuntimeError(f"A product of {known} multiplications was counted as {found}.")
        yield


def count(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, np.ndarray]:
    """A call's result, and its multiplications in each of the `STAGES`."""
    before = _COUNTS.copy()
    return work(*arguments, **options), _COUNTS - before


def _counted(multiply: Callable[..., Any]) -> Callable[..., Any]:
    def counted(builder: Any, left: Any, *others: Any, **options: Any) -> Any:
        # Numba's own products of integers only find an array's entries.
        written = inspect.currentframe().f_back.f_code.co_name == "int_mul_impl"
        if written or not isinstance(left.type, ir.IntType):
            whole = ir.IntType(64)
            counter = builder.inttoptr(whole(_COUNTER.ctypes.data), whole.as_pointer())
            width = whole(getattr(left.type, "count", 1))
            builder.store(builder.add(builder.load(counter), width), counter)
        return multiply(builder, left, *others, **options)

    return counted


def _call_counted(call: Callable[..., Any]) -> Callable[..., Any]:
    def counted(kernel: Any, *arguments: Any, **options: Any) -> Any:
        package, _COUNTER[0] = kernel.py_func.__module__.split(".")[1], 0
        result = call(kernel, *arguments, **options)
        _COUNTS[STAGES.index(package) if package in STAGES else -1] += _COUNTER[0]
        return result

    return counted


def _run_counted(run: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    @cache
    def weights(network: OnnxNetwork) -> int:
        tensors = onnx.load_from_string(network._content).graph.initializer
        return sum(int(np.prod(tensor.dims)) for tensor in tensors if len(tensor.dims) == 2)

    def counted(network: OnnxNetwork, batch: np.ndarray) -> np.ndarray:
        _COUNTS[-1] += len(batch) * weights(network)
        return run(network, batch)

    return counted
