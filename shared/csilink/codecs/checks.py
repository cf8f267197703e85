"""Check a model's tables, parameters and networks. Kernels trust them, and test no index."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import BaseModel, ValidationError

from csilink.codecs.network import OnnxNetwork
from csilink.errors import ModelError, explain

Parameters = TypeVar("Parameters", bound=BaseModel)
Shape = tuple[int, ...]
_ROUNDING = 1e-5


def require_table(
    tables: Mapping[str, np.ndarray],
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    bounds: tuple[float, float] | None = None,
) -> np.ndarray:
    """A finite table, within `bounds` if given. None in `shape` stands for any length from 1 up."""
    if name not in tables:
        raise ModelError(f"It lacks the table {name}.")
    table = tables[name]
    sizes = zip(table.shape, shape, strict=False)
    fits = table.ndim == len(shape) and all(own and size in (None, own) for own, size in sizes)
    if table.dtype != dtype or not fits:
        raise ModelError(
            f"Its table {name} is {table.dtype} of the shape {table.shape}, and must be "
            f"{np.dtype(dtype)} of the shape {str(shape).replace('None', 'any')}."
        )
    if table.dtype.kind in "fc" and not np.isfinite(table).all():
        raise ModelError(f"Its table {name} holds NaN or infinity.")
    if bounds and not bounds[0] <= table.min() <= table.max() <= bounds[1]:
        raise ModelError(f"Its table {name} has values outside {bounds[0]} to {bounds[1]}.")
    return table


def require_parameters(parameters: Mapping[str, Any], schema: type[Parameters]) -> Parameters:
    try:
        return schema.model_validate(parameters, strict=True)
    except ValidationError as error:
        raise ModelError(f"A parameter is wrong: {explain(error)}.") from None


def require_network(
    network: OnnxNetwork, name: str, inputs: Shape, outputs: Shape, limit: float = np.inf
) -> None:
    """It maps a batch of `inputs` to one of `outputs`, float32, finite and within ±`limit`."""
    rng = np.random.default_rng(0)
    for count in (1, 3):
        try:
            answer = np.asarray(network(rng.uniform(-1, 1, (count, *inputs)).astype(np.float32)))
        except Exception as error:  # ONNX Runtime's own errors share no closer base.
            cause = " ".join(str(error).split())
            raise ModelError(f"Its {name} fails on the shape {(count, *inputs)}: {cause}") from None
        if answer.shape != (count, *outputs) or answer.dtype != np.float32:
            raise ModelError(
                f"Its {name} gives {answer.dtype} of the shape {answer.shape}, and must give "
                f"float32 of the shape {(count, *outputs)}."
            )
        if not (np.isfinite(answer) & (abs(answer) <= limit + _ROUNDING)).all():
            raise ModelError(f"Its {name} gives values that are not finite, or out of range.")
