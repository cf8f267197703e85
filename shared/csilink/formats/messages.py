"""A message of `/v1/stream`: JSON as text; or as bytes, a line of JSON and then a `.npy` array."""

from typing import Any

import numpy as np
import orjson

from csilink.formats import npy

Message = str | bytes
# A service closes a stream with this code plus an HTTP status, and the cause as its reason.
CLOSE_CODE_BASE = 4000
# A binary message may come in parts, to pass a proxy's cap. One of these is in front of each.
CONTINUED, ENDED = b"+", b"."


def write_message(fields: dict[str, Any], array: np.ndarray | None = None) -> Message:
    if array is None:
        return _line(fields).decode()
    return b"".join(message_parts(fields, array))


def message_parts(fields: dict[str, Any], array: np.ndarray) -> list[bytes]:
    return [_line(fields), b"\n", npy.header_bytes(array.shape, array.dtype), array.tobytes()]


def _line(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def split_message(message: Message) -> tuple[bytes, bytes]:
    """Its JSON, and its array or nothing. An array may come without a line in front."""
    if isinstance(message, str):
        return message.encode(), b""
    if message.startswith(npy.MAGIC):
        return b"{}", message
    line, _, array = message.partition(b"\n")
    return line, array
