"""Every error that csilink raises for its caller's input.

CsilinkError
├── ChannelError
├── ReportError
│   └── MalformedReportError
├── OptionError
├── FileError
├── ServiceError
└── ModelError
    ├── UnknownModelError
    └── PairingError
"""

import reprlib
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from pydantic import ValidationError

_repr = reprlib.Repr()
_repr.maxstring = 60


class CsilinkError(ValueError):
    """The message names the cause, and is fit to show to a user."""


class ChannelError(CsilinkError):
    """A channel array has the wrong shape, type or values."""


class ReportError(CsilinkError):
    """These reports are none that an encoder sends."""


class MalformedReportError(ReportError):
    """One report is malformed. Raise it with a reason, or a position and the sentence's rest."""

    def __init__(self, position: int | str, cause: str = "") -> None:
        super().__init__(position, cause)
        self.position = None if isinstance(position, str) else position
        self.cause = f"is malformed: {position.rstrip('.')}" if isinstance(position, str) else cause

    def __str__(self) -> str:
        which = "A report" if self.position is None else f"Report {self.position}"
        return f"{which} {self.cause}."

    def among(self, rows: Sequence[int]) -> "MalformedReportError":
        """The same error in a larger batch, of which these were the rows."""
        return MalformedReportError(rows[self.position or 0], self.cause)


class OptionError(CsilinkError):
    """The bits, the rank or another option cannot be met."""


class FileError(CsilinkError):
    """A file is unreadable, or of another kind or format."""


class ModelError(CsilinkError):
    """A model is damaged, or breaks its contract."""


class UnknownModelError(ModelError):
    """No model has this name."""


class PairingError(ModelError):
    """The reports belong to a model or a calibration that the decoder lacks."""


class ServiceError(CsilinkError):
    """A service refused a request. Positions in `detail` count from the report `first`."""

    def __init__(self, status: int, detail: str, first: int = 0) -> None:
        super().__init__(status, detail, first)
        self.status, self.detail, self.first = status, detail, first

    def __str__(self) -> str:
        where = f" (in the request that starts at report {self.first})" if self.first else ""
        return f"{self.status}: {self.detail}{where}"


def is_whole(value: object) -> bool:
    """Whether a caller's value is an integer, of Python or of NumPy, and no truth value."""
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def quote(value: object) -> str:
    """A caller's value as it may stand in a message: escaped, and cut short."""
    return _repr.repr(value)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A count and its noun: "1 channel", "2,048 channels"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def require_whole(least: int, **numbers: Any) -> None:
    for name, number in numbers.items():
        if not is_whole(number) or number < least:
            raise OptionError(f"{name} is a whole number from {least} up, not {quote(number)}.")


def explain(error: ValidationError) -> str:
    """The first fault that pydantic found, on one line and without the input."""
    faults = error.errors()
    for fault in faults:
        # A later format may have other fields, so this goes before any complaint about those.
        if fault["loc"] == ("format",) and fault["type"] == "literal_error":
            known = fault["ctx"]["expected"]
            return f"this csilink reads format {known}, and not the format {quote(fault['input'])}"
    where = ".".join(str(part) for part in faults[0]["loc"])
    return f"{quote(where)}: {faults[0]['msg']}" if where else faults[0]["msg"]
