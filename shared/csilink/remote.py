"""A sender or a receiver that a service holds, for as long as the connection lasts."""

import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any, Self, Unpack

import numpy as np
import orjson
from numpy.typing import ArrayLike
from websockets import CloseCode, ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from csilink.channel.channels import Channels
from csilink.errors import OptionError, ReportError, ServiceError, quote
from csilink.formats import npy
from csilink.formats.messages import (
    CLOSE_CODE_BASE,
    CONTINUED,
    ENDED,
    Message,
    message_parts,
    split_message,
    write_message,
)
from csilink.formats.per_report import ue_ids, ue_mask
from csilink.formats.reports import Reports
from csilink.link.csi import Csi
from csilink.link.request import checked_options, require_known
from csilink.link.uplink import UplinkLike
from csilink.options import Grouping, UplinkOptions, Wholes

# A longer message goes in parts. Ray takes none over 16 MiB, and other proxies take less.
_PART_BYTES = 1 << 19


class RemoteStream:
    """A sender's methods on a UE, and a receiver's on a BS. A refusal raises `ServiceError`.

    The stream goes on after a call that is refused. Once the connection is gone, so is its state.
    `listed` holds options with a value for each UE, which go with every step and not in the URL.
    `check` refuses a `Channels` that says more of its array than the service knows.
    """

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        timeout_s: float,
        tls: ssl.SSLContext | None,
        listed: dict[str, Any],
        check: Callable[[Channels], None],
    ) -> None:
        self._timeout_s, self._listed, self._check = timeout_s, listed, check
        # The UEs of every step, while they stay the same; and whether they have had a mask.
        self._same: list[int] | None = []
        self._heard, self._steps = False, 0
        with _translated():
            self._socket = connect(
                url,
                ssl=tls,
                additional_headers=headers,
                open_timeout=timeout_s,
                close_timeout=1,
                ping_interval=None,
                compression=None,
                max_size=None,
                proxy=None,
            ).__enter__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def encode(
        self,
        channels: ArrayLike | Channels,
        *,
        ues: Wholes | None = None,
        missing: ArrayLike | None = None,
        **options: Any,
    ) -> Reports:
        if (batch := Channels.of(channels)) is channels:
            self._check(batch)
        own = {name: _plain(value) for name, value in (self._listed | options).items()}
        fields: dict[str, Any] = {"options": own, **_named(ues)}
        if any(gone := ue_mask(missing, len(batch), "missing")):
            fields["missing"] = gone
        try:
            message = write_message(fields, batch.without(gone).chunk(0, len(batch)))
        except TypeError:
            raise OptionError(f"These options cannot be sent: {quote(options)}.") from None
        reports = Reports.from_json(orjson.dumps(self._call(message)[0]))
        named, self._steps = reports.stream.ues if reports.stream else None, self._steps + 1
        self._same = named if self._same in ([], named) else None
        return reports

    def lost(self, mask: ArrayLike, ago: int = 0, ues: Wholes | None = None) -> None:
        usual = self._same and ues is None and type(ago) is int and ago >= 0
        chosen = _mask(mask, "lost")
        # Most steps lose nothing, and need no round trip to say so.
        if not (usual and self._heard) or any(ue_mask(chosen, len(self._same or ()), "lost")):
            self._call(write_message({"lost": chosen, "ago": _plain(ago), **_named(ues)}))
            self._heard |= bool(usual and ago < self._steps)

    def drop(self, ues: Wholes) -> None:
        self._call(write_message({"drop": ue_ids(ues)}))
        self._same = None

    def restart(self, mask: ArrayLike = True) -> None:
        self._call(write_message({"restart": _mask(mask, "restart")}))
        self._same = None

    def read(
        self,
        reports: Reports,
        lost: ArrayLike | None = None,
        uplink: UplinkLike = None,
        **options: Unpack[UplinkOptions],
    ) -> Csi:
        if not isinstance(reports, Reports):
            raise ReportError("Give a stream the `Reports` of its sender.")
        fields = reports.to_dict()
        if any(missing := ue_mask(lost, len(reports), "lost")):
            pairs = zip(missing, reports, strict=True)
            fields |= {"lost": missing, "reports": ["" if gone else bits for gone, bits in pairs]}
        found, array = self._call(with_uplink(fields, uplink, options))
        return Csi.of(npy.loads(array).copy(), found)

    def decode(
        self,
        reports: Reports,
        lost: ArrayLike | None = None,
        uplink: UplinkLike = None,
        **options: Unpack[UplinkOptions],
    ) -> np.ndarray:
        return self.read(reports, lost, uplink, **options).precoders

    def _call(self, message: Message) -> tuple[dict[str, Any], bytes]:
        """The JSON of the reply, and its array."""
        with _translated():
            try:
                # If the service has closed the stream, receiving says why.
                with suppress(ConnectionClosed):
                    for part in _parts(message):
                        self._socket.send(part)
                line, array = split_message(self._socket.recv(self._timeout_s))
            except BaseException:
                # A reply that came later would be taken for that of the next call.
                self.close()
                raise
        if "status" in (fields := orjson.loads(line)):
            raise ServiceError(fields["status"], fields["detail"])
        return fields, array


def with_uplink(fields: dict[str, Any], uplink: UplinkLike, options: Mapping[str, Any]) -> bytes:
    """The JSON of reports; and behind it the BS's own estimates, if there are any."""
    require_known(options, UplinkOptions, "decoding")
    own = checked_options(options)
    if uplink is None:
        whole = fields | {"options": own} if own else fields
        return orjson.dumps(whole, option=orjson.OPT_SERIALIZE_NUMPY)
    channels = Channels.of(uplink).told(None, own.get("subbands"), own.get("subband_size"))
    own |= {name: getattr(channels, name) for name in Grouping.__annotations__}
    return b"".join(message_parts(fields | {"options": own}, channels.chunk(0, len(channels))))


def _parts(message: Message) -> Iterator[Message]:
    if isinstance(message, str) or len(message) <= _PART_BYTES:
        yield message
        return
    for start in range(0, len(message), _PART_BYTES):
        end = start + _PART_BYTES
        yield (CONTINUED if end < len(message) else ENDED) + message[start:end]


def _mask(mask: ArrayLike, name: str) -> bool | list[bool]:
    """One value stays one, since only the service knows how many UEs it stands for."""
    values = ue_mask(mask, None, name)
    return values[0] if isinstance(mask, bool | np.bool_) else values


def _named(ues: Wholes | None) -> dict[str, list[int]]:
    return {} if ues is None else {"ues": ue_ids(ues)}


def _plain(value: Any) -> Any:
    """Without NumPy's types, and without NaN, which JSON would turn into no value at all."""
    if isinstance(value, np.ndarray | np.generic | list | tuple | range):
        value = np.asarray(value, object).tolist()
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return value


@contextmanager
def _translated() -> Iterator[None]:
    gone = "Its state is gone, and a new stream starts afresh."
    try:
        yield
    except InvalidStatus as error:
        response = error.response
        is_problem = "application/problem+json" in response.headers.get_all("content-type")
        detail = orjson.loads(response.body)["detail"] if is_problem else response.reason_phrase
        raise ServiceError(response.status_code, detail) from None
    except ConnectionClosed as error:
        code, reason = (error.rcvd.code, error.rcvd.reason) if error.rcvd else (0, "")
        if code > CLOSE_CODE_BASE:
            raise ServiceError(code - CLOSE_CODE_BASE, f"{reason} {gone}") from None
        if code == CloseCode.MESSAGE_TOO_BIG:
            detail = f"The step is over the service's limit: {reason}. {gone}"
            raise ServiceError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail) from None
        detail = f"The stream's connection is closed. {gone}"
        raise ServiceError(HTTPStatus.SERVICE_UNAVAILABLE, detail) from None
    except TimeoutError:
        detail = f"The service did not answer the stream in time. {gone}"
        raise ServiceError(HTTPStatus.GATEWAY_TIMEOUT, detail) from None
    except (OSError, WebSocketException) as error:
        detail = f"No stream could be opened: {error}."
        raise ServiceError(HTTPStatus.SERVICE_UNAVAILABLE, detail) from None
