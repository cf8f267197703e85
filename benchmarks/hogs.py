"""The soak's greedy streams: large, slow, stalled, refused and deaf ones, and ones that hoard."""

import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import orjson
from websockets import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import OPEN
from websockets.uri import parse_uri

from csilink import Encoder
from csilink.formats import npy

HANG_S = 60
# How long a client keeps its connection while it does nothing, and how fast a slow one sends.
LINGER_S, SLOW_BYTES, SLOW_PAUSE_S = 5.0, 1 << 20, 0.05
LARGE_PANELS = "16x16", "32x8", "64x4", "16x8-dualpol"


def frame(message: bytes, opcode: Opcode = Opcode.BINARY) -> memoryview:
    """It is made once, and sent by many."""
    return memoryview(Frame(opcode, message).serialize(mask=True))


@contextmanager
def stream(url: str, query: str = "") -> Iterator[tuple[socket.socket, Callable[[], int]]]:
    """An open stream's socket, and a way to wait for the status of its next reply."""

    def status() -> int:
        while not (replies := [one for one in protocol.events_received() if not _is_ping(one)]):
            protocol.receive_data(connection.recv(1 << 16) or b"\x88\x00")
        return orjson.loads(replies[0].data).get("status", 200)

    uri = parse_uri(f"{url.replace('http', 'ws')}/v1/stream?{query}")
    protocol = ClientProtocol(uri, max_size=None)
    protocol.send_request(protocol.connect())
    with socket.create_connection((uri.host, uri.port), HANG_S) as connection:
        connection.sendall(b"".join(protocol.data_to_send()))
        while protocol.state is not OPEN:
            if not (byte := connection.recv(1)):
                raise ConnectionError(protocol.handshake_exc)
            protocol.receive_data(byte)
        protocol.events_received()
        yield connection, status


def _is_ping(event: Frame) -> bool:
    return event.opcode is Opcode.PING


class Hogs:
    def __init__(self, ue: str, bs: str, some: np.ndarray) -> None:
        self._ue, self._bs, self.outcomes = ue, bs, Counter[str]()
        channels = np.resize(some, (4096, 13, 4, 32))
        large = frame(npy.dumps(channels.repeat(2, axis=1)))
        predicted, faulty = (frame(npy.dumps(scale * channels[:512])) for scale in (1, np.nan))
        step = orjson.dumps(Encoder.load(panel="8x4").stream().encode(channels, rank=2).to_dict())
        self._clients = [
            *[partial(self._send, "a step of 109 MB", large, "", {200, 503})] * 8,
            *[partial(self._send, "a step with NaN", faulty, "ahead=1", {422, 503})] * 2,
            partial(self._send, "a step of 150 MB", frame(bytes(150_000_000)), "", {413}),
            *[partial(self._send, "512 predicted UEs", predicted, "ahead=1", {200, 503})] * 4,
            *[partial(self._trickle, large)] * 2,
            *[partial(self._stall, large[: len(large) // 4])] * 2,
            *[partial(self._never_read, frame(step, kind)) for kind in (Opcode.TEXT, Opcode.BINARY)]
            * 4,
        ]
        for panel in LARGE_PANELS:
            for subbands in range(14, 20):
                one = frame(npy.dumps(np.resize(some, (1, subbands, 1, 256))))
                send = partial(self._send, "a geometry of 256 ports", one, f"panel={panel}")
                self._clients.append(partial(send, {200, 503}))

    def run(self, end: float) -> None:
        """All at once, again and again. Returns once every connection is closed."""

        def repeat(client: Callable[[], str]) -> list[str]:
            outcomes = [client()]
            while time.monotonic() + LINGER_S < end:
                outcomes.append(client())
            return outcomes

        with ThreadPoolExecutor(len(self._clients)) as pool:
            for outcomes in pool.map(repeat, self._clients):
                self.outcomes.update(outcomes)

    def _send(self, name: str, step: memoryview, query: str, statuses: set[int]) -> str:
        with stream(self._ue, query) as (connection, reply):
            connection.sendall(step)
            status = reply()
            time.sleep(LINGER_S)
        return f"{'' if status in statuses else 'WRONG: '}{name}: {status}"

    def _trickle(self, step: memoryview) -> str:
        with stream(self._ue) as (connection, reply):
            for start in range(0, len(step), SLOW_BYTES):
                connection.sendall(step[start : start + SLOW_BYTES])
                time.sleep(SLOW_PAUSE_S)
            status = reply()
        return f"{'' if status in (200, 503) else 'WRONG: '}a slow step: {status}"

    def _stall(self, start: memoryview) -> str:
        with stream(self._ue) as (connection, _):
            connection.sendall(start)
            time.sleep(LINGER_S)
        return "a step that never ends"

    def _never_read(self, step: memoryview) -> str:
        with stream(self._bs) as (connection, _):
            connection.sendall(step)
            time.sleep(LINGER_S)
        return "a reply that is never read"
