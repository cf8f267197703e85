import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import csilink_zoo
from csilink import Encoder
from csilink.codecs.codebooks.names import codebook_names
from csilink.formats import npy
from csilink.panel import Panel
from csilink.registry import DEFAULT_MODEL
from csilink_cli.processes import free_port, service
from tests.services.calls import NPY, detail, samples, send, serving, total, wait_until


@pytest.fixture(scope="module")
def lonely():
    """A UE, and the port on which it looks for a BS."""
    port, settings = free_port(), {"CSILINK_BS_TIMEOUT_S": "3"}
    with service("ue", "--bs-url", f"http://127.0.0.1:{port}", settings=settings) as ue:
        ue.wait_for("/health")
        yield ue, port


def test_the_link_outlives_a_bs_that_is_down_killed_and_restarted(lonely, http, city):
    ue, port = lonely
    for _ in range(2):
        assert "link to the BS failed" in detail(send(http, ue, "/v1/feedback", city[0]), 502)
        assert http.get(f"{ue.url}/ready").status_code == 503
        with service("bs", port=port) as bs:
            bs.wait_for()
            ue.wait_for()
            assert send(http, ue, "/v1/feedback", city[0]).status_code == 200
            bs.process.kill()


def test_a_bs_that_hangs_is_a_504_until_it_wakes(lonely, http, city):
    ue, port = lonely
    with service("bs", port=port) as bs:
        bs.wait_for()
        bs.process.send_signal(signal.SIGSTOP)
        response = send(http, ue, "/v1/feedback", city[0])
        bs.process.send_signal(signal.SIGCONT)
        assert "within 3 s" in detail(response, 504)
        assert send(http, ue, "/v1/feedback", city[0]).status_code == 200


def test_the_link_recovers_from_a_bs_that_freezes_under_load(http, city):
    def ask_until_done(_):
        statuses = set()
        with closing(HTTPConnection("127.0.0.1", httpx.URL(ue.url).port, timeout=60)) as caller:
            while not done.is_set():
                caller.request("POST", "/v1/feedback", body, NPY)
                with caller.getresponse() as response:
                    statuses.add(response.status if response.read() else 0)
        return statuses

    body, done, model = npy.dumps(city[0]), threading.Event(), ("--model", "beam-8x4")
    with (
        service("bs", *model) as bs,
        service("ue", "--bs-url", bs.url, *model, settings={"CSILINK_BS_TIMEOUT_S": "0.3"}) as ue,
        ThreadPoolExecutor(200) as pool,
    ):
        ue.wait_for()
        bs.wait_for()
        callers = pool.map(ask_until_done, range(200))
        for _ in range(4):
            bs.process.send_signal(signal.SIGSTOP)
            time.sleep(1)
            bs.process.send_signal(signal.SIGCONT)
            time.sleep(0.3)
        done.set()
        assert {504} <= set().union(*callers) <= {200, 502, 504}
        wait_until(lambda: send(http, ue, "/v1/feedback", city[0]).status_code == 200)


def test_a_bs_without_the_model_keeps_the_ue_from_being_ready(lonely, http, city):
    ue, port = lonely
    with service("bs", "--model", "paper", port=port) as bs:
        bs.wait_for()
        lacking = f"does not hold {DEFAULT_MODEL}"
        wait_until(lambda: lacking in detail(http.get(f"{ue.url}/ready"), 503))
        assert lacking in detail(send(http, ue, "/v1/feedback", city[0]), 409)
        assert send(http, ue, "/v1/feedback", city[0], model="paper").status_code == 200


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, b"oops"),
        (200, b"<html>"),
        (200, bytes(1 << 20)),
        (200, npy.dumps(np.ones((1, 13, 32, 1), np.complex64))),
        (200, npy.dumps(np.full((1, 13, 32, 1), np.nan, np.complex64))),
        (200, npy.dumps(np.full((2, 13, 32, 1), 32**-0.5, np.complex64))),
    ],
    ids=range(6),
)
def test_a_bs_that_answers_nonsense_is_a_502(lonely, http, city, status, body):
    class Nonsense(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", lonely[1]), Nonsense) as server:
        threading.Thread(target=server.handle_request).start()
        assert "The BS" in detail(send(http, lonely[0], "/v1/feedback", city[0]), 502)


def test_a_bs_that_refuses_is_quoted(lonely, http, city):
    ue, port = lonely
    with service(
        "bs", "--model", "beam-8x4", port=port, settings={"CSILINK_MAX_REPORTS": "1"}
    ) as bs:
        bs.wait_for()
        response = send(http, ue, "/v1/feedback", city[:2], model="beam-8x4")
        assert "413. It says: 2 reports are over the limit of 1." in detail(response, 502)


def test_a_ue_that_was_given_no_bs_calls_none(http, city):
    with service("ue", "--model", "beam-8x4") as ue:
        ue.wait_for()
        assert "--bs-url" in detail(send(http, ue, "/v1/feedback", city[0]), 501)


def test_sigterm_finishes_the_request_in_flight(city):
    body = npy.dumps(city[:2])
    head = "POST /v1/encode?panel=8x4 HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-npy\r\n"
    head += f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    with service("ue", settings={"CSILINK_SHUTDOWN_TIMEOUT_S": "60"}) as ue:
        ue.wait_for()
        with socket.create_connection(("127.0.0.1", httpx.URL(ue.url).port), 30) as connection:
            connection.sendall(head.encode())
            assert b"100 Continue" in connection.recv(100)
            ue.process.terminate()
            wait_until(lambda: "Shutting down" in ue.output())
            connection.sendall(body)
            with connection.makefile("rb") as reply:
                assert Encoder.load(panel="8x4").encode(city[:2])[1].encode() in reply.read()
        assert ue.process.wait(30) == 0


def test_a_killed_worker_is_replaced_and_metrics_count_across_workers(link, http, city):
    def started(count):
        found = re.findall(r"Started server process \[(\d+)\]", ue.output())
        return found if len(found) == count else None

    def ask(_):
        with httpx.Client(trust_env=False, timeout=120) as client:
            return send(client, ue, "/v1/feedback", city[:10], model="auto:paper", bits=75).json()

    with (
        service("ue", "--workers", "2", "--bs-url", link[1].url) as ue,
        ThreadPoolExecutor(4) as pool,
    ):
        workers = wait_until(lambda: started(2))
        ue.wait_for()
        replies = list(pool.map(ask, range(12)))
        os.kill(int(workers[0]), signal.SIGKILL)
        wait_until(lambda: started(3))
        replies += pool.map(ask, range(12))
        families = text_string_to_metric_families(http.get(f"{ue.url}/metrics").text)
    totals = {sample.name: sample.value for family in families for sample in family.samples}
    fallbacks = sum(report[0] == "1" for reply in replies for report in reply["reports"])
    assert totals["csilink_requests_total"] == totals["csilink_request_seconds_count"] == 24
    assert (totals["csilink_reports_total"], totals["csilink_bits_total"]) == (240, 240 * 75)
    assert totals["csilink_fallbacks_total"] == fallbacks > 0
    assert totals["csilink_sgcs_sum"] == pytest.approx(sum(sum(reply["sgcs"]) for reply in replies))


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(url).port)) == 0


def test_workers_end_with_a_parent_that_is_killed():
    with service("bs", "--workers", "2", "--model", "beam-8x4") as bs:
        wait_until(lambda: bs.output().count("Application startup complete") == 2)
        bs.process.kill()
        wait_until(lambda: bs.output().count("Finished server process") == 2)
        assert not listens(bs.url)


def test_a_service_ends_with_the_program_that_started_it():
    program = """from csilink_cli.processes import service
with service("bs", "--model", "beam-8x4") as bs:
    bs.wait_for("/health")
    input(bs.url + "\\n")"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as starter:
        url = starter.stdout.readline().strip()
        assert listens(url)
        starter.kill()
    wait_until(lambda: not listens(url))


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_failed_warm_up_ends_the_service_with_its_cause(workers):
    options, settings = serving("Broken")
    with service("ue", "--workers", workers, *options, settings=settings) as ue:
        assert ue.process.wait(120) == 1
        assert ue.output().endswith("slow failed to warm up: RuntimeError('no weights')\n")


def test_no_port_is_given_twice():
    assert len({free_port() for _ in range(500)}) == 500


def test_callers_cannot_mint_metric_labels(http):
    with service("ue") as ue:
        ue.wait_for("/health")
        panels = [f"{columns}x2" for columns in (2, 4, 6, 8, 12)]
        for panel, subbands in itertools.product(panels, range(3, 17)):
            name = codebook_names(Panel.of(panel), subbands)[0]
            channel = np.ones((subbands, 1, Panel.of(panel).ports), complex)
            assert send(http, ue, "/v1/encode", channel, panel=panel, model=name).is_success
        assert len(samples(http, ue, "csilink_reports_total")) == 64 + 1
        assert total(http, ue, "csilink_reports_total", model="other") == 70 - 64


def test_a_port_in_use_is_one_line(cli_error):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in cli_error("serve", "bs", "--port", taken.getsockname()[1])


def test_a_damaged_model_is_refused_at_start(tmp_path):
    folder = shutil.copytree(Path(csilink_zoo.__file__).with_name("paper"), tmp_path / "model")
    (folder / "tables.npz").write_bytes(b"")
    with service("bs", "--model", str(folder)) as bs:
        assert bs.process.wait(60) == 1
        assert bs.output().endswith("tables.npz does not match the hash in its manifest.\n")
