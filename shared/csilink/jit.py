"""How csilink compiles its inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "cache": True,
}


def kernel(function: Function) -> Function:
    """Compile with Numba on first use, and keep the result on disk."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


@kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """`target[:] = source` for contiguous arrays, which Numba compiles and runs far faster."""
    old, new = source.reshape(-1), target.reshape(-1)
    for index in range(len(new)):
        new[index] = old[index]
