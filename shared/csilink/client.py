"""A client for the services, which takes and returns arrays and splits large batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import httpx
import numpy as np
import orjson
from numpy.typing import ArrayLike

from csilink.channel.channels import Channels
from csilink.errors import CsilinkError
from csilink.formats import npy
from csilink.formats.reports import Reports


class ServiceError(CsilinkError):
    """A service refused a request. Positions in `detail` count from the report `first`."""

    def __init__(self, status: int, detail: str, first: int) -> None:
        where = f" (in the request that starts at report {first})" if first else ""
        super().__init__(f"{status}: {detail}{where}")
        self.status, self.detail, self.first = status, detail, first


@dataclass(frozen=True)
class Feedback:
    """precoders: (report, subband, tx, layer); sgcs: (report,), NaN for an empty report."""

    reports: Reports
    precoders: np.ndarray
    sgcs: np.ndarray


class Client:
    """Calls one service: `encode` and `feedback` on a UE, `decode` on a BS.

    Options are those of the query: model, bits, rank, effort, ports and subband_size.
    """

    def __init__(
        self, url: str, token: str | None = None, timeout_s: float = 120.0, batch: int = 1024
    ) -> None:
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
        return _joined(list(self._send("v1/encode", Channels.of(channels), options)))

    def feedback(self, channels: ArrayLike | Channels, **options: Any) -> Feedback:
        replies, precoders = [], []
        for reply in self._send("v1/feedback", Channels.of(channels), options):
            real, imag = (np.array(reply.pop(part), np.float32) for part in ("real", "imag"))
            precoders.append(real + 1j * imag)
            replies.append(reply)
        scores = np.array([score for reply in replies for score in reply["sgcs"]], float)
        return Feedback(_joined(replies), np.concatenate(precoders), scores)

    def decode(self, reports: Reports) -> np.ndarray:
        headers, parts = {"Accept": npy.MEDIA_TYPE, "Content-Type": "application/json"}, []
        for first in range(0, max(len(reports), 1), self._batch):
            some = reports[first : first + self._batch]
            parts.append(
                npy.loads(self._post("v1/decode", orjson.dumps(some.to_dict()), headers, first))
            )
        return np.concatenate(parts)

    def _send(self, path: str, channels: Channels, options: dict[str, Any]) -> Iterator[Any]:
        given: dict[str, Any] = {"ports": channels.ports, "subband_size": channels.subband_size}
        given |= options
        query = {
            name: ",".join(map(str, value)) if np.ndim(value) else value
            for name, value in given.items()
            if value is not None
        }
        step, headers = (
            min(self._batch, 4 * channels.chunk_reports),
            {"Content-Type": npy.MEDIA_TYPE},
        )
        for first in range(0, max(len(channels), 1), step):
            body = npy.dumps(channels.chunk(first, first + step))
            yield orjson.loads(self._post(path, body, headers, first, query))

    def _post(
        self, path: str, body: bytes, headers: dict[str, str], first: int, query: Any = None
    ) -> bytes:
        response = self._http.post(path, content=body, headers=headers, params=query)
        if response.status_code != httpx.codes.OK:
            is_problem = response.headers.get("content-type") == "application/problem+json"
            detail = response.json()["detail"] if is_problem else response.reason_phrase
            raise ServiceError(response.status_code, detail, first)
        return response.content


def _joined(replies: list[Any]) -> Reports:
    if len({reply["pairing_id"] for reply in replies}) > 1:
        raise ServiceError(httpx.codes.CONFLICT, "The service's model changed within the batch.", 0)
    return Reports.join(Reports.from_json(orjson.dumps(reply)) for reply in replies)
