"""`csilink.Calibration`, and its file."""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import orjson
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from csilink.calibration.fit import FLOOR_DB, Errors, amplitudes
from csilink.channel.channels import MAX_ENTRIES, complex_array
from csilink.channel.correction import Correction
from csilink.channel.observation import Geometry
from csilink.channel.ports import permutation
from csilink.channel.subbands import offsets
from csilink.errors import ChannelError, FileError, OptionError, counted, explain, quote
from csilink.formats.files import atomic_write
from csilink.panel import Panel

_Values = tuple[Annotated[float, Field(ge=-200, le=200)], ...]
# A gain under this is none, however sure.
_LEAST_GAIN, _NOTICEABLE = 0.002, 0.01


class CalibrationTrial(BaseModel):
    """Mean SGCS at `bits`, with each link corrected by a fit that saw neither it nor its like.

    `margin` is two standard errors of the gain. Reports can only be scored against themselves.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    source: Literal["channels", "reports"]
    links: int
    bits: int
    before: float
    after: float
    margin: float

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def gains(self) -> bool:
        return self.gain > max(self.margin, _LEAST_GAIN)

    def __str__(self) -> str:
        against = "their decoded precoders" if self.source == "reports" else "their channels"
        scores = (
            f"On {self.links} links, each left out of its fit, SGCS at {self.bits} bits against "
            f"{against} goes from {self.before:.3f} to {self.after:.3f} "
            f"({self.gain:+.3f} +- {self.margin:.3f})."
        )
        if self.gains:
            return scores
        if self.source == "reports" and self.gain < -_NOTICEABLE:
            verdict = "These reports are too short to tell"
        elif self.gain + self.margin < _NOTICEABLE:
            verdict = "There is nothing to gain"
        else:
            verdict = "These links are too few, or too much alike, to tell"
        return f"{scores}\n{verdict}, so this calibration leaves the live ports as they are."


class Calibration(BaseModel):
    """What each port does to a channel, in the order of the user's own tx axis.

    At the frequency f of F it multiplies by 10^(gains_db / 20) · exp(j (phases + slopes · x)),
    where x = f − (F − 1) / 2. Subband k holds the frequencies from edges[k] to edges[k + 1] − 1.
    `ports` is the port order as reports state it. `trial` is what `csilink.calibrate` measured.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    panel: str
    ports: tuple[int, ...] | None = None
    edges: tuple[Annotated[int, Field(le=MAX_ENTRIES)], ...]
    gains_db: _Values
    phases: _Values
    slopes: _Values
    trial: CalibrationTrial | None = None

    @model_validator(mode="after")
    def _fits_its_panel(self) -> Self:
        panel, edges = self.geometry.panel, self.edges
        if {len(self.gains_db), len(self.phases), len(self.slopes)} != {panel.ports}:
            raise ValueError(f"gains_db, phases and slopes each have {panel.ports} values")
        if len(edges) < 2 or edges[0] or any(one >= later for one, later in pairwise(edges)):
            raise ValueError("edges rise from 0 to the number of frequencies")
        return self

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """With other fields, checked. pydantic's own would keep the old `id` and correction."""
        return self.model_validate(self.model_dump() | dict(update or {}))

    @cached_property
    def id(self) -> str:
        """What reports state. It covers all but the trial."""
        values = np.array([self.gains_db, self.phases, self.slopes], "<f8") + 0.0
        layout = orjson.dumps([self.panel, self.geometry.order, self.edges])
        return hashlib.sha256(layout + values.tobytes()).hexdigest()[:16]

    @cached_property
    def geometry(self) -> Geometry:
        panel = Panel.of(self.panel)
        return Geometry(panel, self.edges, permutation(self.ports, panel))

    @cached_property
    def correction(self) -> Correction:
        gains_db, *angles = map(self.geometry.ordered, self._errors())
        return Correction(self.id, self.edges, amplitudes(gains_db), *angles)

    @property
    def dead_ports(self) -> list[int]:
        """Those that are 10 dB or more under the median port."""
        return [port for port, gain in enumerate(self.gains_db) if gain <= FLOOR_DB]

    def apply(self, channels: ArrayLike) -> np.ndarray:
        """Channels (..., frequency, rx, tx), as they would be if the BS corrected its own ports."""
        array, errors = complex_array(channels), self._errors()
        if array.ndim < 3 or array.shape[-3::2] != (self.edges[-1], len(self.phases)):
            raise ChannelError(
                f"This calibration is for channels (..., {self.edges[-1]}, rx, "
                f"{len(self.phases)}), and not for the shape {array.shape}."
            )
        return array * errors.inverse(offsets(self.edges[-1]))

    def on(self, geometry: Geometry) -> Geometry:
        """That geometry with this correction, if it is the one that this was fitted on."""
        own = self.geometry
        if (own.panel, own.edges) != (geometry.panel, geometry.edges):
            raise ChannelError(
                f"The calibration {self.id} is for {_grid(own)}, and these channels are for "
                f"{_grid(geometry)}. Calibrate on the same panel and frequencies."
            )
        if own.order != geometry.order:
            raise ChannelError(
                f"The calibration {self.id} was fitted in another port order. Give the same "
                "order (ports, --ports) as to calibrate."
            )
        return geometry._replace(correction=self.correction)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write it as JSON, whole or not at all."""
        with atomic_write(Path(file)) as stream:
            stream.write(self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Self:
        """Read what `save` or `csilink calibrate` wrote."""
        try:
            return cls.model_validate_json(Path(file).read_text("utf-8-sig", "replace"))
        except ValidationError as error:
            raise FileError(f"{file} is not a calibration: {explain(error)}.") from None

    def __str__(self) -> str:
        live = np.greater(self.gains_db, FLOOR_DB)
        gains, phases, slopes = (
            math.sqrt(one**2 @ live / max(live.sum(), 1)) for one in self._errors()
        )
        lines = [
            f"Calibration {self.id}, for {_grid(self.geometry)}.",
            f"The ports' RMS errors: {gains:.1f} dB, {math.degrees(phases):.0f} degrees, and "
            f"delays of {math.degrees(slopes) * self.edges[-1]:.0f} degrees across the band.",
        ]
        if dead := ", ".join(map(str, self.dead_ports)):
            lines.append(f"Dead ports, at least {-FLOOR_DB:g} dB under the median: {dead}.")
        return "\n".join([*lines, str(self.trial)] if self.trial else lines)

    def _errors(self) -> Errors:
        return Errors(np.array(self.gains_db), np.array(self.phases), np.array(self.slopes))


CalibrationLike = Calibration | str | os.PathLike[str]


def load_calibration(given: CalibrationLike) -> Calibration:
    if isinstance(given, Calibration):
        return given
    if not isinstance(given, str | os.PathLike):
        raise OptionError(f"calibration takes a Calibration or its file, not {quote(given)}.")
    return Calibration.load(given)


def by_id(given: CalibrationLike | Sequence[CalibrationLike] | None) -> dict[str, Calibration]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return {one.id: one for one in map(load_calibration, given)}
    return {} if given is None else by_id([given])


def _grid(geometry: Geometry) -> str:
    panel, edges = geometry.panel, geometry.edges
    subbands = counted(geometry.subbands, "subband")
    if edges[-1] == geometry.subbands:
        return f"the panel {panel} and {subbands}"
    return f"the panel {panel} and {edges[-1]} frequencies in {subbands} of up to {edges[1]}"
