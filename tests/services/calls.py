import os
import socket
import sys
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from csilink.formats import npy

ROOT = Path(__file__).parents[2]
NPY = {"Content-Type": npy.MEDIA_TYPE}


def send(http, running, route, channels, headers=None, panel="8x4", **query):
    headers = NPY | (headers or {})
    return http.post(
        running.url + route,
        content=npy.dumps(channels),
        headers=headers,
        params={"panel": panel, **query},
    )


def begin(running, target, channels):
    """A connection on which a whole request has been sent."""
    body = npy.dumps(channels)
    head = f"POST {target} HTTP/1.1\r\nHost: x\r\nContent-Type: {npy.MEDIA_TYPE}\r\n"
    connection = socket.create_connection(("127.0.0.1", httpx.URL(running.url).port), 120)
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    return connection


def detail(response, status):
    """The cause that a problem reply names."""
    assert (response.status_code, response.json()["status"]) == (status, status), response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert len(response.content) < 600
    return response.json()["detail"]


def samples(http, running, name):
    families = text_string_to_metric_families(http.get(f"{running.url}/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def total(http, running, name, **labels):
    found = samples(http, running, name)
    return sum(sample.value for sample in found if labels.items() <= sample.labels.items())


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def serving(*classes):
    """The options and settings with which a service serves these of `plugins`."""
    options = [word for name in classes for word in ("--model", f"tests.services.plugins:{name}")]
    return options, {"PYTHONPATH": os.pathsep.join(sys.path)}
