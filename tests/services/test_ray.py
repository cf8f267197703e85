import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import httpx
import numpy as np
import pytest
import yaml

from csilink import Decoder, Encoder
from csilink.client import Client, ServiceError
from csilink_cli.processes import free_port
from csilink_web.settings import ServiceSettings
from tests.channels import through
from tests.services.calls import detail, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def url():
    """The repository's own config, on a local Ray and a free port."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use make test-ray."
    import ray
    from ray import serve

    port, text = free_port(), (Path(__file__).parents[2] / "ray-serve.yaml").read_text()
    config = yaml.safe_load(text.replace("8000", str(port)))
    ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    serve.start(http_options=config["http_options"])
    serve.context._get_global_client().deploy_apps(serve.schema.ServeDeploySchema(**config))
    yield f"http://127.0.0.1:{port}"
    serve.shutdown()
    ray.shutdown()


def running_replicas(name, count, without=None):
    """The process IDs of an application's replicas, once `count` of them run."""
    from ray import serve

    deadline = time.monotonic() + 240
    while time.monotonic() < deadline:
        applications = serve.context._get_global_client().get_serve_details()["applications"]
        replicas = applications.get(name, {}).get("deployments", {}).get("service", {})
        pids = [r["pid"] for r in replicas.get("replicas", []) if r["state"] == "RUNNING"]
        if len(pids) == count and without not in pids:
            return pids
        time.sleep(0.5)
    raise AssertionError(applications)


def test_the_link_stays_right_while_a_bs_replica_is_killed_under_load(url, city):
    expected, done = through("urban-8x4", city[:8])[1], Event()
    victim = running_replicas("bs", 2)[0]
    running_replicas("ue", 1)

    def load():
        statuses = []
        with Client(f"{url}/ue") as client:
            while not done.is_set():
                try:
                    np.testing.assert_allclose(
                        client.feedback(city[:8], model="urban-8x4").precoders, expected, atol=1e-5
                    )
                    statuses.append(200)
                except ServiceError as error:
                    statuses.append(error.status)
        return statuses

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(load) for _ in range(4)]
        try:
            time.sleep(10)
            os.kill(victim, signal.SIGKILL)
            running_replicas("bs", 2, without=victim)
            time.sleep(3)
        finally:
            done.set()
    for statuses in (job.result() for job in jobs):
        assert set(statuses) <= {200, 502, 504}
        assert statuses[-1] == 200
        assert statuses.count(200) > 0.9 * len(statuses)


def test_a_stream_keeps_its_state_in_the_replicas_that_took_it(url, city):
    running_replicas("bs", 2)
    running_replicas("ue", 1)
    sender, receiver = Encoder.load(panel="8x4").stream(bits=32), Decoder.load().stream()
    with httpx.Client(trust_env=False, timeout=60) as http:
        wait_until(lambda: all(http.get(f"{url}/{end}/ready").is_success for end in ("ue", "bs")))
    with (
        Client(f"{url}/ue").stream(panel="8x4", bits=32) as far_sender,
        Client(f"{url}/bs").stream() as far_receiver,
    ):
        for _ in range(6):
            found = far_receiver.decode(far_sender.encode(city[:4]))
            np.testing.assert_allclose(found, receiver.decode(sender.encode(city[:4])), atol=1e-5)


def test_a_step_has_the_services_limit_and_not_the_proxys(url, city):
    running_replicas("ue", 1)
    channels = np.resize(city, (2048, 13, 4, 32))
    with Client(f"{url}/ue").stream(model="beam-8x4") as sender:
        with pytest.raises(ServiceError, match=r"413: .*134,217,728 bytes"):
            sender.encode(channels.repeat(5, axis=1))
        assert list(sender.encode(channels)) == list(Encoder.load("beam-8x4").encode(channels))


def test_a_replica_refuses_requests_past_its_limit_in_flight(url):
    """Requests whose bodies never end hold their places."""
    running_replicas("ue", 1)
    head = b"POST /ue/v1/encode HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n"
    with ExitStack() as callers, httpx.Client(trust_env=False, timeout=60) as http:

        def is_full_after(count):
            for _ in range(count):
                caller = socket.create_connection(("127.0.0.1", httpx.URL(url).port))
                callers.enter_context(caller).sendall(head)
            return not http.get(f"{url}/ue/v1/models").is_success

        wait_until(lambda: not is_full_after(0))
        is_full_after(ServiceSettings().max_requests_in_flight)
        # The asking itself may have held a place, which one of those was then refused.
        wait_until(lambda: is_full_after(1))
        assert "requests in flight" in detail(http.get(f"{url}/ue/v1/models"), 503)
