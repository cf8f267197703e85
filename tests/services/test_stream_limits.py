"""No stream gets outside the limits, and none holds up another or the service's end."""

import json
import socket
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets import ClientProtocol, ServerProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import OPEN
from websockets.uri import parse_uri

from csilink import Decoder, Encoder
from csilink.client import Client, ServiceError
from csilink.formats import npy
from csilink.formats.messages import write_message
from csilink_cli.processes import service
from csilink_web.doors.connections import take_frame
from csilink_web.quotas import Claim, Quotas, StreamClaim
from csilink_web.settings import ServiceSettings
from tests.services.calls import detail, send, serving, total, wait_until


class Raw:
    """A stream's client that sends and reads only when it is told to."""

    def __init__(self, running, query=""):
        uri = parse_uri(f"{running.url.replace('http', 'ws')}/v1/stream?{query}")
        self.protocol = ClientProtocol(uri, max_size=None)
        self.socket = socket.create_connection((uri.host, uri.port), 60)
        self.protocol.send_request(self.protocol.connect())
        self.socket.sendall(b"".join(self.protocol.data_to_send()))
        while self.protocol.state is not OPEN:
            self.protocol.receive_data(self.socket.recv(1))
        self.protocol.events_received()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def begin(self, fragment):
        """Returns once the service has read it, since it then answers a ping."""
        self.socket.sendall(framed(fragment, fin=False) + framed(b"", Opcode.PING))
        self.protocol.receive_data(self.socket.recv(2))
        assert self.protocol.events_received()[0].opcode is Opcode.PONG

    def end(self, fragment):
        self.socket.sendall(framed(fragment, Opcode.CONT))

    def replies(self, count=1):
        found = []
        while len(found) < count:
            self.protocol.receive_data(self.socket.recv(1 << 16))
            found += [json.loads(frame.data) for frame in self.protocol.events_received()]
        return found


def framed(message, opcode=Opcode.BINARY, fin=True):
    return Frame(opcode, message, fin).serialize(mask=True)


def ones(ues, ports=32):
    return np.ones((ues, 13, 1, ports), np.complex64)


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    (file := tmp_path_factory.mktemp("searching") / "calls").touch()
    return file


@contextmanager
def started(calls, **limits):
    options, settings = serving("Searching", "Tabled")
    settings |= {f"CSILINK_{name}": str(value) for name, value in limits.items()}
    with service("ue", *options, settings=settings | {"CALLS": str(calls)}) as ue:
        ue.wait_for()
        with Client(ue.url) as client:
            yield ue, client
        assert "Traceback" not in ue.output()


@pytest.fixture(scope="module")
def limited(calls):
    limits = {"MAX_BYTES_IN_FLIGHT": 4_000_000, "MAX_STREAM_BYTES": 39_000_000}
    with started(calls, MAX_BODY_BYTES=8_000_000, **limits) as running:
        yield running


@given(st.lists(st.integers(0, 70_000), max_size=3), st.lists(st.integers(0, 300), max_size=30))
def test_messages_are_the_same_wherever_reads_cut_them(sizes, cuts):
    messages = [np.random.default_rng(size).bytes(size) for size in sizes]
    ping = framed(b"are you there", Opcode.PING)
    sent, unread = b"".join(framed(message) + ping for message in messages), bytearray()
    parser = ServerProtocol(state=OPEN)
    for piece in np.split(np.frombuffer(sent, np.uint8), np.cumsum(cuts, dtype=int)):
        unread += piece.tobytes()
        while frame := take_frame(unread):
            parser.receive_data(frame)
        assert len(unread) < len(ping)
    found = [b""]
    for frame in parser.events_received():
        if frame.opcode is not Opcode.PING:
            found[-1] += frame.data
            found += [b""] * frame.fin
    assert found[:-1] == messages


def test_a_message_counts_from_its_first_bytes(limited, http):
    ue, client = limited
    step = npy.dumps(ones(1000))
    with Raw(ue) as slow, client.stream() as other:
        slow.begin(step[:-1])
        assert "bytes in flight" in detail(send(http, ue, "/v1/encode", ones(500)), 503)
        with pytest.raises(ServiceError, match=r"503: .*bytes in flight"):
            other.encode(ones(1000))
        with pytest.raises(ServiceError, match=r"413: .*8,000,000 bytes"):
            other.encode(ones(3000))
        assert send(http, ue, "/v1/encode", ones(1)).status_code == 200
        slow.end(step[-1:])
        (reply,) = slow.replies()
        assert len(reply.get("reports", ())) == 1000, reply
        slow.socket.sendall(framed(b'{"restart": true}'))
        assert slow.replies() == [{}]
        assert other.encode(ones(1000)).stream.step == 0


def test_a_frame_over_the_limit_gets_413_and_the_stream_goes_on(limited):
    with Raw(limited[0]) as caller:
        caller.socket.sendall(framed(bytes(9_000_000)) + framed(npy.dumps(ones(1))) * 50)
        refusal, *steps = caller.replies(51)
    assert (refusal["status"], "8,000,000 bytes" in refusal["detail"]) == (413, True)
    assert [step["stream"]["step"] for step in steps] == list(range(50))


def test_a_message_may_be_cut_into_parts_at_any_byte(limited):
    first, rest = write_message({"options": {"ahead": 0.5}}, ones(2)).split(b".", 1)
    with Raw(limited[0]) as caller:
        caller.socket.sendall(framed(b"+" + first) + framed(b"+") + framed(b".." + rest))
        assert len(caller.replies()[0]["reports"]) == 2


def test_tables_count_once_for_each_geometry(limited, http):
    ue, client = limited
    wait_until(lambda: not total(http, ue, "csilink_streams"))
    with ExitStack() as streams:

        def step(ports):
            stream = client.stream(model="any-panel", panel=f"{ports}x1")
            streams.enter_context(stream).encode(ones(1, ports))

        for ports in (2, 2, 3, 4, 2):
            step(ports)
        assert total(http, ue, "csilink_stream_bytes") // 1e6 == 30
        with pytest.raises(ServiceError, match=r"503: .*39,000,000 bytes"):
            step(6)
        assert total(http, ue, "csilink_stream_bytes") // 1e6 == 30
    wait_until(lambda: not total(http, ue, "csilink_stream_bytes"))


def test_a_refused_step_keeps_no_claim(limited, http):
    ue = limited[0]
    wait_until(lambda: not total(http, ue, "csilink_streams"))
    with Raw(ue, "ahead=1") as caller:
        caller.socket.sendall(framed(npy.dumps(np.nan * ones(100))))
        assert "NaN" in caller.replies()[0]["detail"]
        assert total(http, ue, "csilink_stream_bytes") == 0


def test_json_counts_as_what_it_becomes(limited, http):
    response = http.post(f"{limited[0].url}/v1/encode", json=[0] * 1_000_000)
    assert "bytes of memory" in detail(response, 413)


def test_requests_and_streams_stay_within_the_sum_of_their_limits():
    quotas = Quotas(ServiceSettings(max_bytes_in_flight=25_600, max_stream_bytes=100_000))
    codec = SimpleNamespace(wraps=None, table_bytes=0)
    with StreamClaim(quotas) as stream:
        stream.admit(90_000, codec)
        with Claim(quotas) as large:
            large.memory(35_600)
            with Claim(quotas) as small:
                small.memory(100)
            with pytest.raises(ServiceError, match="503"):
                large.share("a thread", 1)
        stream.settle(10_000, codec)
        with Claim(quotas) as large, Claim(quotas) as other:
            large.share("a thread", 115_000)
            other.share("a thread", 100_000)
            assert quotas.memory == 125_000
    assert quotas.memory == 0


def test_a_caller_that_never_reads_loses_its_reply_and_its_socket(http):
    reports = Encoder.load("beam-16x8").stream().encode(ones(2048, 128))
    settings = {"CSILINK_STREAM_IDLE_S": "2", "CSILINK_MAX_BYTES_IN_FLIGHT": "40000000"}
    with service("bs", "--model", "beam-16x8", settings=settings) as bs:
        bs.wait_for()
        with Raw(bs) as deaf, Client(bs.url) as client:
            deaf.socket.sendall(framed(json.dumps(reports.to_dict()).encode()))
            received = len(deaf.socket.recv(1))
            with client.stream() as receiver, pytest.raises(ServiceError, match="bytes in flight"):
                receiver.read(reports)
            wait_until(lambda: total(http, bs, "csilink_requests_total", status="499"))
            while piece := deaf.socket.recv(1 << 20):
                received += len(piece)
            with client.stream() as receiver:
                precoders = receiver.decode(reports)
        assert received < precoders.nbytes / 2
        np.testing.assert_array_equal(precoders, Decoder.load().stream().decode(reports))
        assert "Traceback" not in bs.output()


# 32 calls of the codec, or 6 s.
LONG = write_message({"options": {"effort": 2}}, ones(1024))


def test_a_step_stops_with_its_caller(limited, http, calls):
    ue, before = limited[0], calls.stat().st_size
    with Raw(ue) as caller:
        caller.socket.sendall(framed(LONG) + framed(b'{"restart": true}'))
        wait_until(lambda: calls.stat().st_size > before)
    wait_until(lambda: not total(http, ue, "csilink_streams"))
    assert total(http, ue, "csilink_requests_total", route="/v1/stream", status="499") == 1
    assert calls.stat().st_size - before < 24


def test_sigterm_lets_a_short_step_finish_and_stops_a_long_one(tmp_path):
    (calls := tmp_path / "calls").touch()
    with started(calls, SHUTDOWN_TIMEOUT_S=3) as (ue, _), Raw(ue) as short, Raw(ue) as long:
        long.socket.sendall(framed(LONG))
        wait_until(lambda: calls.stat().st_size)
        step = write_message({"options": {"effort": 2}}, ones(64))
        short.begin(step[:-1])
        ue.process.terminate()
        wait_until(lambda: "Shutting down" in ue.output())
        short.end(step[-1:])
        for caller in (short, long):
            while not caller.protocol.close_rcvd:
                caller.protocol.receive_data(caller.socket.recv(1 << 16))
            assert caller.protocol.close_rcvd.code == 1012
        assert len(json.loads(short.protocol.events_received()[0].data)["reports"]) == 64
        assert ue.process.wait(30) == 0
    assert calls.stat().st_size < 30
