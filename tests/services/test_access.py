"""Who may call a service, and whom its pages call."""

import asyncio
import re
import ssl
import subprocess
import threading

import httpx
import pytest
import uvicorn
from pydantic import ValidationError
from websockets import InvalidStatus
from websockets.sync.client import connect

from csilink.client import Client, ServiceError
from csilink.errors import OptionError
from csilink_bs.app import BsService
from csilink_cli.processes import free_port, service
from csilink_ue.app import UeService
from csilink_web.doors.http import HttpDoor
from csilink_web.settings import ServiceSettings
from tests.services.calls import detail, send, wait_until

TOKEN = {"Authorization": "Bearer s3cret"}


def test_a_token_guards_v1_and_the_ue_presents_it_and_no_log_holds_it(http, city):
    settings = {"CSILINK_TOKEN": "s3cret"}
    with (
        service("bs", settings=settings) as bs,
        service("ue", "--bs-url", bs.url, settings=settings) as ue,
        service("ue", "--bs-url", bs.url) as stranger,
    ):
        ue.wait_for()
        stranger.wait_for("/health")
        for headers in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic s3cret"}):
            assert "token" in detail(send(http, ue, "/v1/feedback", city[0], headers), 401)
            assert "token" in detail(http.get(f"{bs.url}/v1/models", headers=headers), 401)
        assert send(http, ue, "/v1/feedback", city[0], TOKEN).status_code == 200
        assert "refused the UE's token" in detail(
            send(http, stranger, "/v1/feedback", city[0]), 502
        )
        assert "s3cret" not in ue.output() + bs.output()


def test_listening_beyond_loopback_takes_a_token_or_a_flag(cli_error):
    assert "--allow-open" in cli_error("serve", "bs", "--host", "0.0.0.0")


def test_a_host_that_is_no_name_is_one_line(cli_error):
    assert "neither an address nor" in cli_error("serve", "bs", "--host", "a..b")


def test_a_token_that_is_refused_is_not_shown():
    with pytest.raises(ValidationError, match="printable ASCII") as refusal:
        ServiceSettings(token="s3cret\n")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        ("http://127.0.0.1:8001", "127.0.0.1:8001", 200),
        ("http://localhost:8001", "localhost:8001", 200),
        ("http://[::1]:8001", "[::1]:8001", 200),
        ("https://site.example", "127.0.0.1:8001", 403),
        ("http://localhost:8888", "localhost:8001", 403),
        ("null", "127.0.0.1:8001", 403),
        # The site's own name, which it has pointed at loopback.
        ("http://site.example:8001", "site.example:8001", 403),
    ],
)
def test_without_a_token_only_its_own_page_may_call(link, http, city, origin, host, status):
    headers = {"Origin": origin, "Host": host}
    assert send(http, link[0], "/v1/encode", city[0], headers).status_code == status


def test_another_sites_page_opens_no_stream(link):
    for end in link:
        url = end.url.replace("http", "ws") + "/v1/stream"
        with (
            pytest.raises(InvalidStatus, match="403"),
            connect(url, origin="https://site.example", proxy=None),
        ):
            pass
        with connect(url, origin=end.url, proxy=None) as own:
            own.send('{"restart": true}')
            assert own.recv() == "{}"


@pytest.mark.parametrize(
    ("address", "settings", "status"),
    [
        ("192.0.2.1", {}, 403),
        ("192.0.2.1", {"allow_open": True}, 200),
        ("192.0.2.1", {"token": "s3cret"}, 200),
        ("[::ffff:127.0.0.1]", {}, 200),
    ],
)
def test_a_port_that_another_server_opened_needs_a_token_too(address, settings, status):
    """As on Ray. The app is called in this process, and is only told the address."""

    async def ask():
        app = HttpDoor(BsService(ServiceSettings(models=["beam-8x4"], **settings)))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
            return await http.get(f"http://{address}/v1/models", headers=TOKEN)

    assert asyncio.run(ask()).status_code == status


def test_the_openapi_page_loads_nothing_from_another_host(link, http):
    for end in link:
        files = re.findall(r'(?:src|href)="(.*?)"', http.get(f"{end.url}/docs").text)
        assert any(file.endswith(".js") for file in files)
        assert all(file[0] == "/" and http.get(end.url + file).is_success for file in files)
        assert http.get(f"{end.url}/redoc").status_code == 404


def test_the_client_trusts_the_certificates_that_it_is_given(tmp_path, monkeypatch, city):
    """The server is a plain uvicorn, so its streams are also those of Ray."""

    def calls(**trust):
        with Client(f"https://127.0.0.1:{port}", **trust) as ue:
            yield lambda: ue.encode(city[:64])

            def step():
                with ue.stream() as sender:
                    return sender.encode(city[:64])

            yield step

    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 1"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.check_call([*command.split(), "-keyout", key, "-out", certificate])
    app = HttpDoor(UeService(ServiceSettings(models=["beam-8x4"])))
    tls = {"ssl_keyfile": key, "ssl_certfile": certificate}
    server = uvicorn.Server(uvicorn.Config(app, port=port, lifespan="off", log_config=None, **tls))
    (thread := threading.Thread(target=server.run)).start()
    try:
        wait_until(lambda: server.started)
        for call in calls():
            with pytest.raises(ServiceError, match="CERTIFICATE_VERIFY"):
                call()
        for verify in (certificate, ssl.create_default_context(cafile=certificate), False):
            assert [len(call()) for call in calls(verify=verify)] == [64, 64]
        with pytest.raises(OptionError, match="no file of certificates"):
            next(calls(verify=key))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert [len(call()) for call in calls()] == [64, 64]
    finally:
        server.should_exit = True
        thread.join()
