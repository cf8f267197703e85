"""What a beam-aligned model's folder must hold, by the stored keys of `tables.npz`."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from csilink.codecs.checks import require_table
from csilink.codecs.coding.check import check_shared_tables
from csilink.codecs.coding.context import KINDS
from csilink.codecs.coding.rings import SECTORS
from csilink.errors import ModelError

_UNITARY_TOLERANCE = 1e-2


class AlignedParameters(BaseModel):
    coefficients: PositiveInt
    latent_lengths: Annotated[list[Annotated[int, Field(ge=1, le=512)]], Field(min_length=1)]
    coded_from: NonNegativeInt


def check_tables(
    tables: Mapping[str, np.ndarray], parameters: AlignedParameters, ports: int, subbands: int
) -> None:
    positions, lengths = ports * subbands, parameters.latent_lengths
    if parameters.coefficients > positions:
        raise ModelError(
            f"It has {positions} scan positions for {parameters.coefficients} coefficients."
        )
    if lengths != sorted(lengths):
        raise ModelError("Its latent_lengths do not rise.")
    _check_basis(tables, ports, subbands)
    units = check_shared_tables(tables)
    for name, shape in {
        "embed": (SECTORS + 1, 2 * units),
        "flag_heads": (units,),
        "place_heads": (SECTORS + 1, units),
    }.items():
        require_table(tables, name, np.int16, (KINDS, positions, *shape))


def _check_basis(tables: Mapping[str, np.ndarray], ports: int, subbands: int) -> None:
    spatial = require_table(tables, "spatial", np.complex64, (ports, ports))
    delay = require_table(tables, "delay", np.complex64, (subbands, subbands, ports))
    for name, matrices in (("spatial", spatial), ("delay", delay.transpose(2, 0, 1))):
        products = matrices.astype(np.complex128) @ matrices.conj().mT
        if abs(products - np.eye(matrices.shape[-1])).max() > _UNITARY_TOLERANCE:
            raise ModelError(f"Its table {name} is not unitary.")
    taps = require_table(tables, "taps", np.uint32, (ports * subbands,), (0, subbands - 1))
    rows = require_table(tables, "rows", np.uint32, (ports * subbands,), (0, ports - 1))
    if len(np.unique(taps * ports + rows)) != len(taps):
        raise ModelError("Its tables taps and rows name a scan position twice.")
