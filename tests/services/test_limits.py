import asyncio
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead

import httpx
import numpy as np
import pytest

from csilink import Encoder
from csilink.client import Client, ServiceError
from csilink.formats import npy
from csilink_cli.processes import service
from csilink_ue.app import UeService
from csilink_web.doors.http import HttpDoor
from csilink_web.settings import ServiceSettings
from tests.services.calls import NPY, detail, send, total, wait_until

SMALL = {
    "CSILINK_MAX_BODY_BYTES": "100000",
    "CSILINK_MAX_REPORTS": "3",
    "CSILINK_MAX_EFFORT": "1",
    "CSILINK_MAX_JSON_VALUES": "1000",
    "CSILINK_MAX_REQUESTS_IN_FLIGHT": "2",
    "CSILINK_MAX_BYTES_IN_FLIGHT": "20000",
    "CSILINK_BODY_TIMEOUT_S": "3",
}


@pytest.fixture(scope="module")
def small():
    with service("ue", settings=SMALL) as ue:
        ue.wait_for()
        yield ue


@pytest.fixture(scope="module")
def narrow():
    """A BS with room for the precoders of 3,000 `large_reports`."""
    settings = dict.fromkeys(["CSILINK_MAX_BODY_BYTES", "CSILINK_MAX_BYTES_IN_FLIGHT"], "40000000")
    settings["CSILINK_BODY_TIMEOUT_S"] = "3"
    with service("bs", "--model", "beam-16x8", settings=settings) as bs:
        bs.wait_for()
        yield bs


def large_reports(count):
    one = Encoder.load("beam-16x8").encode(np.ones((13, 1, 128), complex)).to_dict()
    return json.dumps(one | {"reports": one["reports"] * count})


def stalled(running, sent=b""):
    """A connection whose request has begun, and whose body does not end."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(running.url).port), timeout=30)
    head = b"POST /v1/encode HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
    connection.sendall(head + b"Content-Length: 90000\r\n\r\n")
    assert b"100 Continue" in connection.recv(100)
    connection.sendall(sent)
    return connection


def test_the_defaults_admit_1024_reports_as_json(link, http, city):
    channels = np.resize(city, (1024, 13, 4, 32))
    body = {"real": channels.real.tolist(), "imag": channels.imag.tolist()}
    assert len(http.post(f"{link[0].url}/v1/feedback?panel=8x4", json=body).json()["sgcs"]) == 1024


def test_each_limit_is_named(small, http, city):
    url, chunks = f"{small.url}/v1/encode", (bytes(1000) for _ in range(200))
    assert "100,000 bytes" in detail(send(http, small, "/v1/encode", city[:8]), 413)
    assert "100,000 bytes" in detail(http.post(url, content=chunks, headers=NPY), 413)
    assert "limit of 3" in detail(send(http, small, "/v1/encode", city[:4]), 413)
    assert "1,000 values" in detail(http.post(url, json=[0] * 2000), 413)
    assert "at most 1" in detail(send(http, small, "/v1/encode", city[0], effort=2), 422)
    assert send(http, small, "/v1/encode", city[:3], effort=1).status_code == 200


def test_the_client_halves_a_batch_that_is_over_a_limit(small, city):
    bits = list(range(40, 50))
    with Client(small.url) as ue:
        reports = ue.encode(city[:10], panel="8x4", bits=bits)
        assert reports == Encoder.load(panel="8x4").encode(city[:10], bits)
        with pytest.raises(ServiceError, match=r"413.*100,000 bytes"):
            ue.encode(city[:2].repeat(8, axis=1), panel="8x4")


def test_a_few_bits_cannot_ask_for_any_amount_of_precoders(narrow, http):
    response = http.post(f"{narrow.url}/v1/decode", content=large_reports(4096))
    assert "54,525,952 bytes" in detail(response, 413)


def test_a_reply_is_in_flight_until_its_caller_takes_it_or_runs_out_of_time(narrow, http):
    def ask():
        return http.post(f"{narrow.url}/v1/decode", content=body, headers=accept)

    body, accept = large_reports(2048), {"Accept": npy.MEDIA_TYPE}
    with closing(HTTPConnection("127.0.0.1", httpx.URL(narrow.url).port, timeout=60)) as frozen:
        frozen.request("POST", "/v1/decode", body, accept)
        with frozen.getresponse() as reply:
            assert "bytes in flight" in detail(ask(), 503)
            wait_until(lambda: total(http, narrow, "csilink_requests_total", status="499"))
            assert npy.loads(ask().content).shape == (2048, 13, 128, 1)
            with pytest.raises(IncompleteRead):
                reply.read()
    assert "Traceback" not in narrow.output()


def test_too_many_requests_are_told_to_retry_and_stalled_ones_time_out(small, http, city):
    with stalled(small) as first, stalled(small) as second:
        busy = send(http, small, "/v1/encode", city[0])
        assert ("in flight" in detail(busy, 503), busy.headers["Retry-After"]) == (True, "1")
        assert http.get(f"{small.url}/health").status_code == 200
        assert all(b" 408 " in connection.recv(1000) for connection in (first, second))
    assert send(http, small, "/v1/encode", city[0]).status_code == 200


def test_too_many_bytes_in_flight_are_told_to_retry(small, http, city):
    with stalled(small, bytes(15000)):
        http.get(f"{small.url}/health")
        assert "in flight" in detail(send(http, small, "/v1/encode", city[0]), 503)


def test_too_many_reports_in_flight_are_told_to_retry(http, city):
    """The reports stay in flight for as long as the BS, a socket here, keeps the UE waiting."""
    with socket.create_server(("127.0.0.1", 0)) as bs, ThreadPoolExecutor() as pool:
        url, settings = (
            f"http://127.0.0.1:{bs.getsockname()[1]}",
            {"CSILINK_MAX_REPORTS_IN_FLIGHT": "4"},
        )
        with service("ue", "--bs-url", url, settings=settings) as ue:
            ue.wait_for("/health")
            waiting = pool.submit(send, http, ue, "/v1/feedback", city[:3])
            with bs.accept()[0]:
                assert "in flight" in detail(send(http, ue, "/v1/encode", city[:2]), 503)
                assert send(http, ue, "/v1/encode", city[:1]).status_code == 200
                bs.close()
            assert waiting.result().status_code == 502
            assert send(http, ue, "/v1/encode", city[:2]).status_code == 200


def test_health_answers_while_a_long_job_runs(link, http, city):
    with ThreadPoolExecutor() as pool, Client(link[0].url) as client:
        job, answered = pool.submit(client.encode, city[:128], panel="8x4", effort=2), 0
        while not job.done():
            answered += http.get(f"{link[0].url}/health").is_success
            time.sleep(0.01)
    assert len(job.result()) == 128
    assert answered > 10


def test_the_limits_hold_under_a_prefix_too(city):
    async def post(channels):
        transport = httpx.ASGITransport(app, root_path="/ue")
        async with httpx.AsyncClient(transport=transport) as http:
            url = "http://127.0.0.1/ue/v1/encode?model=beam-8x4"
            return await http.post(url, content=npy.dumps(channels), headers=NPY)

    app = HttpDoor(UeService(ServiceSettings(max_reports=3)))
    assert len(asyncio.run(post(city[:3])).json()["reports"]) == 3
    assert "limit of 3" in detail(asyncio.run(post(city[:4])), 413)
