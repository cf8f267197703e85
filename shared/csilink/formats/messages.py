"""A message of `/v1/stream`: JSON as text; or as bytes, a line of JSON and then a `.npy` array."""

from typing import Any

import numpy as np
import orjson

from csilink.formats import npy

Message = str | bytes
# A service closes a stream with this code plus an HTTP status, and the cause as its reason.
CLOSE_CODE_BASE = 4000


def write_message(fields: dict[str, Any], array: np.ndarray | None = None) -> Message:
    line = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
    if array is None:
        return line.decode()
    return b"".join([line, b"\n", npy.header_bytes(array.shape, array.dtype), array.tobytes()])


def split_message(message: Message) -> tuple[bytes, bytes]:
    """Its JSON, and its array or nothing. An array may come without a line in front."""
    if isinstance(message, str):
        return message.encode(), b""
    if message.startswith(b"\x93NUMPY"):
        return b"{}", message
    line, _, array = message.partition(b"\n")
    return line, array
