"""A client for the services, which takes and returns arrays and splits large batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, urlencode

import httpx
import numpy as np
import orjson
from numpy.typing import ArrayLike

from csilink.channel.channels import Channels
from csilink.channel.observation import fit
from csilink.errors import CsilinkError, OptionError
from csilink.formats import npy
from csilink.formats.per_report import largest, with_layers
from csilink.formats.reports import Reports
from csilink.panel import Panel

# Values for each report stand in the URL, and proxies commonly refuse one over 8 KiB.
_MOST_LISTED = 1024


class ServiceError(CsilinkError):
    """A service refused a request. Positions in `detail` count from the report `first`."""

    def __init__(self, status: int, detail: str, first: int) -> None:
        super().__init__(status, detail, first)
        self.status, self.detail, self.first = status, detail, first

    def __str__(self) -> str:
        where = f" (in the request that starts at report {self.first})" if self.first else ""
        return f"{self.status}: {self.detail}{where}"


@dataclass(frozen=True)
class Feedback:
    """precoders: (report, subband, tx, layer); sgcs: (report,), NaN for an empty report."""

    reports: Reports
    precoders: np.ndarray
    sgcs: np.ndarray


class Client:
    """Calls one service: `encode` and `feedback` on a UE, `decode` on a BS.

    Options are those of the query: model, panel, bits, rank, effort, ports, subbands and
    subband_size. `bits` and `rank` take one value, or one for each report.
    """

    def __init__(
        self, url: str, token: str | None = None, timeout_s: float = 120.0, batch: int = 1024
    ) -> None:
        if batch < 1:
            raise OptionError(f"batch must be 1 or more, not {batch}.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout_s, trust_env=False)
        self._batch = batch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def encode(self, channels: ArrayLike | Channels, **options: Any) -> Reports:
        replies = self._send("v1/encode", Channels.of(channels), options)
        return _joined([Reports.from_json(reply) for reply in replies])

    def feedback(self, channels: ArrayLike | Channels, **options: Any) -> Feedback:
        batch, reports, precoders, scores = Channels.of(channels), [], [], []
        for reply in map(orjson.loads, self._send("v1/feedback", batch, options)):
            real, imag = (np.array(reply.pop(part), np.float32) for part in ("real", "imag"))
            scores += reply.pop("sgcs")
            reports.append(Reports.from_json(orjson.dumps(reply)))
            # An empty list does not say how long its other axes are.
            shape = len(real), reply["subbands"], batch.shape[3], largest(reply["rank"])
            precoders.append((real + 1j * imag).reshape(shape))
        return Feedback(_joined(reports), _stacked(precoders), np.array(scores, float))

    def decode(self, reports: Reports) -> np.ndarray:
        headers = {"Accept": npy.MEDIA_TYPE, "Content-Type": "application/json"}

        def post(span: slice) -> httpx.Response:
            body = orjson.dumps(reports[span].to_dict())
            return self._http.post("v1/decode", content=body, headers=headers)

        return _stacked([npy.loads(reply) for reply in _batches(post, len(reports), self._batch)])

    def _send(self, path: str, channels: Channels, options: dict[str, Any]) -> Iterator[bytes]:
        told = {name: options.pop(name, None) for name in ("ports", "subbands", "subband_size")}
        channels = channels.told(**told)
        if channels.check_shape or channels.check_ports:
            self._check_file(channels, options.get("model"), options.get("panel"))
        listed = {name: value for name, value in options.items() if np.ndim(value)}
        for name, values in listed.items():
            if len(values) != len(channels):
                raise OptionError(f"{name} has {len(values)} values for {len(channels)} reports.")
        options |= {name: getattr(channels, name) for name in told}

        def post(span: slice) -> httpx.Response:
            query = _query(options | {name: values[span] for name, values in listed.items()})
            body = npy.dumps(channels.chunk(span.start, span.stop))
            headers = {"Content-Type": npy.MEDIA_TYPE}
            return self._http.post(f"{path}?{query}", content=body, headers=headers)

        step = min(self._batch, 4 * channels.chunk_reports)
        return _batches(
            post, len(channels), min(step, _MOST_LISTED // len(listed)) if listed else step
        )

    def _check_file(self, channels: Channels, model: str | None, panel: str | Panel | None) -> None:
        """A file's own checks need the model's geometry, and the service sees only an array."""
        served = self._get("v1/models")
        info = self._get(f"v1/models/{quote(model or served['default'], safe='')}")
        panel = panel or info["panel"] or served["panel"]
        fit(channels, Panel.of(panel) if panel else None, info["subbands"])

    def _get(self, path: str) -> Any:
        return orjson.loads(_content(self._http.get(path), 0))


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


def _stacked(batches: list[np.ndarray]) -> np.ndarray:
    layers = max(precoders.shape[-1] for precoders in batches)
    return np.concatenate([with_layers(precoders, layers) for precoders in batches])
