"""A client for the services, which takes and returns arrays and splits large batches."""

import os
import ssl
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, Unpack
from urllib.parse import quote, urlencode

import httpx
import numpy as np
import orjson
from numpy.typing import ArrayLike

from csilink.channel.channels import Channels
from csilink.channel.observation import fit
from csilink.errors import OptionError, ReportError
from csilink.errors import ServiceError as ServiceError
from csilink.formats import npy
from csilink.formats.per_report import each, with_layers
from csilink.formats.reports import Reports
from csilink.link.csi import Csi
from csilink.link.request import checked_options, require_known
from csilink.link.uplink import UplinkLike, one_for_each
from csilink.options import Layout, UplinkOptions
from csilink.panel import Panel
from csilink.remote import RemoteStream, with_uplink

# Values for each report stand in the URL, and proxies commonly refuse one over 8 KiB.
_MOST_LISTED_BYTES = 6000
# So many chunks are at most 64 MiB, which is half of what a service takes by default.
_CHUNKS_A_REQUEST = 4
# The options that a `Channels` may hold itself.
_OF_CHANNELS = tuple(Layout.__annotations__)
Trusted = bool | str | os.PathLike[str] | ssl.SSLContext


@dataclass(frozen=True)
class Feedback:
    """precoders: (report, subband, tx, layer); sgcs: (report,), NaN for an empty report."""

    reports: Reports
    csi: Csi
    sgcs: np.ndarray

    @property
    def precoders(self) -> np.ndarray:
        return self.csi.precoders


class Client:
    """Calls one service: `encode` and `feedback` on a UE, `decode` and `read` on a BS.

    Options are those of the query: `model`, `panel`, and those of `Encoder.encode`. `verify` says
    whom to trust at an https URL: a file of certificates, an `ssl.SSLContext`, or False for anyone.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        timeout_s: float = 120.0,
        batch: int = 1024,
        verify: Trusted = True,
    ) -> None:
        if batch < 1:
            raise OptionError(f"batch must be 1 or more, not {batch}.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._tls = _tls(verify) if httpx.URL(url).scheme == "https" else None
        self._http = httpx.Client(
            base_url=url,
            headers=headers,
            timeout=timeout_s,
            verify=self._tls or True,
            trust_env=False,
        )
        self._batch, self._headers, self._timeout_s = batch, headers, timeout_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End its connections, as leaving a `with` block does."""
        self._http.close()

    def encode(self, channels: ArrayLike | Channels, **options: Any) -> Reports:
        """As `Encoder.encode`, on a UE."""
        replies = self._send("v1/encode", Channels.of(channels), options)
        return _joined([Reports.from_json(reply) for reply in replies])

    def feedback(self, channels: ArrayLike | Channels, **options: Any) -> Feedback:
        """On a UE that has a BS: the `reports`, the BS's `precoders` and their `sgcs`."""
        batch, reports, found, scores = Channels.of(channels), [], [], []
        for reply in map(orjson.loads, self._send("v1/feedback", batch, options)):
            fields = {part: reply.pop(part) for part in ("real", "imag")} | reply.pop("csi", {})
            scores += reply.pop("sgcs")
            reports.append(Reports.from_json(orjson.dumps(reply)))
            found.append(fields)
        joined = _joined(reports)
        return Feedback(joined, _csi(joined, found), np.array(scores, float))

    def read(
        self, reports: Reports, uplink: UplinkLike = None, **options: Unpack[UplinkOptions]
    ) -> Csi:
        """As `decode`, with the ranks and CQIs. It comes as JSON, which is slower."""
        replies = self._decoded(reports, uplink, options, "application/json")
        return _csi(reports, [orjson.loads(reply) for reply in replies])

    def decode(
        self, reports: Reports, uplink: UplinkLike = None, **options: Unpack[UplinkOptions]
    ) -> np.ndarray:
        """The options are those of `Decoder.decode`."""
        replies = self._decoded(reports, uplink, options, npy.MEDIA_TYPE)
        return _stacked([npy.loads(reply) for reply in replies])

    def stream(self, **options: Any) -> RemoteStream:
        """A sender on a UE, with the options of `Encoder.stream` too; or a receiver on a BS."""
        names = [name for name, value in options.items() if np.ndim(value) and name != "ports"]
        listed, url = {name: options.pop(name) for name in names}, self._http.base_url
        base = url.copy_with(scheme=url.scheme.replace("http", "ws"), userinfo=b"")
        address = f"{str(base).rstrip('/')}/v1/stream?{_query(options)}"
        check = partial(self._check_step, options)
        return RemoteStream(address, self._headers, self._timeout_s, self._tls, listed, check)

    def _decoded(
        self, reports: Reports, uplink: UplinkLike, options: Mapping[str, Any], media_type: str
    ) -> Iterator[bytes]:
        if not isinstance(reports, Reports):
            raise ReportError("Give the `Reports` of an encoder, and not their bitstrings alone.")
        headers, step = {"Accept": media_type, "Content-Type": "application/json"}, self._batch
        if (channels := None if uplink is None else one_for_each(uplink, reports)) is not None:
            headers["Content-Type"] = npy.MEDIA_TYPE
            step = min(step, _CHUNKS_A_REQUEST * channels.chunk_reports)
        require_known(options, UplinkOptions, "decoding")
        given = checked_options(options, len(reports))

        def post(span: slice) -> httpx.Response:
            own = {name: one[span] if np.ndim(one) else one for name, one in given.items()}
            some = None if channels is None else _part(channels, span)
            body = with_uplink(reports[span].to_dict(), some, own)
            return self._request("POST", "v1/decode", content=body, headers=headers)

        return _batches(post, len(reports), step)

    def _send(self, path: str, channels: Channels, options: dict[str, Any]) -> Iterator[bytes]:
        told = {name: options.pop(name, None) for name in _OF_CHANNELS}
        channels = channels.told(**told)
        self._check_file(channels, options)
        listed = {name: value for name, value in options.items() if np.ndim(value)}
        for name, values in listed.items():
            if len(values) != len(channels):
                raise OptionError(f"{name} has {len(values)} values for {len(channels)} reports.")
        options |= {name: getattr(channels, name) for name in told}

        def post(span: slice) -> httpx.Response:
            query = _query(options | {name: values[span] for name, values in listed.items()})
            body = npy.dumps(channels.chunk(span.start, span.stop))
            headers = {"Content-Type": npy.MEDIA_TYPE}
            return self._request("POST", f"{path}?{query}", content=body, headers=headers)

        step = min(self._batch, _CHUNKS_A_REQUEST * channels.chunk_reports)
        width = sum(max(len(str(one)) + 1 for one in some) for some in listed.values() if len(some))
        return _batches(post, len(channels), min(step, _MOST_LISTED_BYTES // (width or 1) or 1))

    def _check_step(self, options: dict[str, Any], channels: Channels) -> None:
        """A step travels as a bare array, so the stream's options must say all that it does."""
        channels = channels.told(**{name: options.get(name) for name in _OF_CHANNELS})
        for name in _OF_CHANNELS:
            if options.get(name) is None and getattr(channels, name) is not None:
                raise OptionError(
                    f"These channels state their `{name}`, which holds for a whole stream. "
                    f"Open it with stream({name}=channels.{name})."
                )
        self._check_file(channels, options)

    def _check_file(self, channels: Channels, options: dict[str, Any]) -> None:
        """A file's own checks need the model's geometry, and the service sees only an array."""
        if not (channels.check_shape or channels.check_ports):
            return
        served = self._get("v1/models")
        info = self._get(f"v1/models/{quote(options.get('model') or served['default'], safe='')}")
        panel = options.get("panel") or info["panel"] or served["panel"]
        fit(channels, Panel.of(panel) if panel else None, info["subbands"])

    def _get(self, path: str) -> Any:
        return orjson.loads(_content(self._request("GET", path), 0))

    def _request(self, method: str, path: str, **parts: Any) -> httpx.Response:
        try:
            return self._http.request(method, path, **parts)
        except httpx.TimeoutException as error:
            detail = f"The service did not answer within {self._timeout_s:g} s."
            raise ServiceError(httpx.codes.GATEWAY_TIMEOUT, detail) from error
        except httpx.TransportError as error:
            detail = f"The service cannot be reached: {error}"
            raise ServiceError(httpx.codes.SERVICE_UNAVAILABLE, detail) from error


def _part(channels: Channels, span: slice) -> Channels:
    some = Channels.of(channels.chunk(span.start, span.stop))
    return some.told(None, channels.subbands, channels.subband_size)


def _tls(verify: Trusted) -> ssl.SSLContext:
    """One context for requests and streams."""
    if isinstance(verify, str | os.PathLike):
        try:
            return ssl.create_default_context(cafile=verify)
        except OSError as error:
            raise OptionError(f"verify names no file of certificates: {error}.") from None
    # With True, this has SSL_CERT_FILE, SSL_CERT_DIR or else certifi's, and then the system's too.
    context = httpx.create_ssl_context(verify)
    if verify is True:
        context.load_default_certs()
    return context


def _batches(post: Callable[[slice], httpx.Response], count: int, step: int) -> Iterator[bytes]:
    """The replies for `count` reports. A batch that is over a service's limit is halved."""
    first = 0
    while True:
        size = min(step, count - first)
        response = post(slice(first, first + size))
        if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE and size > 1:
            step = (size + 1) // 2
            continue
        yield _content(response, first)
        if (first := first + size) == count:
            return


def _content(response: httpx.Response, first: int) -> bytes:
    if response.status_code != httpx.codes.OK:
        is_problem = response.headers.get("content-type") == "application/problem+json"
        detail = response.json()["detail"] if is_problem else response.reason_phrase
        raise ServiceError(response.status_code, detail, first)
    return response.content


def _query(options: dict[str, Any]) -> str:
    texts = {
        name: ",".join(map(str, value)) if np.ndim(value) else value
        for name, value in options.items()
        if value is not None
    }
    return urlencode(texts, safe=",")


def _joined(batches: list[Reports]) -> Reports:
    if len({reports.pairing_id for reports in batches}) > 1:
        raise ServiceError(httpx.codes.CONFLICT, "The service's model changed within the batch.", 0)
    return Reports.join(batches)


def _csi(reports: Reports, replies: list[dict[str, Any]]) -> Csi:
    """From the JSON of each batch. An empty list does not say how long its other axes are."""
    if not len(reports):
        tx = Panel.of(reports.panel).ports if reports.panel else 0
        precoders = np.zeros((0, reports.subbands or 0, tx, reports.layers), np.complex64)
    else:
        precoders = _stacked(
            [np.array(one["real"], "f4") + 1j * np.array(one["imag"], "f4") for one in replies]
        )

    caps = np.fromiter(each(reports.most_rank, len(reports)), np.int64)
    fields = reports.header.blank(caps, reports.subbands or 0).indicators()
    for name in fields.keys() & replies[0].keys() if len(reports) else ():
        fields[name] = np.concatenate([reply[name] for reply in replies])
    return Csi.of(precoders, fields)


def _stacked(batches: list[np.ndarray]) -> np.ndarray:
    layers = max(precoders.shape[-1] for precoders in batches)
    return np.concatenate([with_layers(precoders, layers) for precoders in batches])
