import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml

from csilink import Decoder, Encoder
from csilink.client import Client, ServiceError
from csilink.errors import ReportError
from csilink.formats import npy
from csilink_cli.processes import free_port, service
from tests.channels import macro, noise, plain_sgcs, through
from tests.services.calls import NPY, ROOT, detail, send, wait_until


@pytest.mark.parametrize(
    ("model", "options", "least"),
    [
        ("paper", {}, 0.90),
        ("urban-8x4", {"bits": 21}, 0.89),
        ("urban-8x4", {"effort": 1}, 0.95),
        ("macro-8x2-dualpol", {"rank": 4, "bits": 140}, 0.45),
        ("etype2-c3-8x2-dualpol", {"rank": 2}, 0.65),
        ("auto:urban-8x4", {"ports": "down"}, 0.90),
    ],
)
def test_http_and_python_give_the_same_bits_and_precoders(link, city, model, options, least):
    channels = macro() if "dualpol" in model else city
    local = Encoder.load(model).encode(channels, **options)
    with Client(link[0].url, batch=100) as ue, Client(link[1].url, batch=100) as bs:
        reports = ue.encode(channels, model=model, **options)
        precoders = Decoder.load(model).decode(reports)
        np.testing.assert_allclose(bs.decode(reports), precoders, atol=1e-5)
        feedback = ue.feedback(channels, model=model, **options)
    # A search over several layers meets a rounding tie in about one report of a hundred, and a
    # kernel that was compiled in this process may round otherwise than one loaded from disk.
    differing = sum(ours != theirs for ours, theirs in zip(local, reports, strict=True))
    assert differing <= (3 if "rank" in options else 0)
    assert feedback.reports == reports == replace(local, bitstrings=list(reports))
    np.testing.assert_allclose(feedback.precoders, precoders, atol=1e-5)
    np.testing.assert_allclose(
        feedback.sgcs, plain_sgcs(channels, precoders).mean(axis=1), atol=1e-4
    )
    assert feedback.sgcs.mean() > least


@pytest.mark.parametrize("batch", [1, 7, 1024])
def test_each_report_has_its_own_bits_and_rank(link, city, rng, batch):
    """A batch of 1,024 is worked on in slices, and the first ones lack the largest rank."""
    count = min(4 * batch, 600)
    channels = np.resize(city, (count, 13, 4, 32))
    # Noise gives every channel all its layers.
    channels += (
        0.03 * abs(channels).max(axis=(1, 2, 3), keepdims=True) * noise(rng, count, 13, 4, 32)
    )
    channels[1] = 0
    rank, bits = 1 + 3 * np.arange(count) // count, 100 + np.arange(count) % 5
    with Client(link[0].url, batch=batch) as ue, Client(link[1].url, batch=batch) as bs:
        feedback = ue.feedback(channels, panel="8x4", bits=bits, rank=rank, ports="down")
        reports = feedback.reports
        assert (reports.bits, reports.rank) == (bits.tolist(), rank.tolist())
        assert [len(report) for report in reports] == [100, 0, *bits[2:]]
        precoders = Decoder.load().decode(reports)
        np.testing.assert_allclose(bs.decode(reports), precoders, atol=1e-5)
    np.testing.assert_allclose(feedback.precoders, precoders, atol=1e-5)
    expected = np.where(
        channels.any(axis=(1, 2, 3)), plain_sgcs(channels, precoders).sum(1), np.nan
    )
    np.testing.assert_allclose(feedback.sgcs, expected / rank, atol=2e-3)
    assert np.nanmean(feedback.sgcs) > 0.4


def test_a_batch_of_none_gives_none(link, city):
    with Client(link[0].url) as ue, Client(link[1].url) as bs:
        feedback = ue.feedback(city[:0], panel="8x4")
        assert (len(feedback.reports), len(feedback.sgcs)) == (0, 0)
        assert feedback.precoders.shape == bs.decode(feedback.reports).shape == (0, 13, 32, 1)


def test_errors_count_from_the_start_of_a_request_that_is_done_in_slices(link, http, city):
    channels = np.resize(city, (3000, 13, 4, 32))
    channels[2999, 1, 2, 3] = np.inf
    assert "(2999, 1, 2, 3)" in detail(send(http, link[0], "/v1/encode", channels), 422)
    one = through("paper", city[0])[0]
    reports = one.to_dict() | {"reports": [one[0]] * 2999 + ["01"]}
    assert "Report 2999 has" in detail(http.post(f"{link[1].url}/v1/decode", json=reports), 422)


def test_a_padded_or_cut_report_is_refused_and_format_1_is_still_taken(link, http, city):
    url, (reports, precoders) = f"{link[1].url}/v1/decode", through("urban-8x4", city[0], bits=45)
    causes = {reports[0] + "000": "48 bits, which is over", reports[0][:40]: "40 bits, not 45"}
    for changed, cause in causes.items():
        response = http.post(url, json=reports.to_dict() | {"reports": [changed]})
        assert cause in detail(response, 422)
    old = {"pairing_id": reports.pairing_id, "rank": 1, "reports": list(reports)}
    np.testing.assert_allclose(http.post(url, json=old).json()["real"], precoders.real, atol=1e-6)


def test_channels_near_the_largest_float_get_their_own_report_and_not_the_last_callers(
    link, http, city, rng
):
    def ask(channels):
        return send(http, link[0], "/v1/encode", channels, rank=2).json()["reports"]

    parts = rng.uniform(-1, 1, (52, 4, 64)).astype(np.float32)
    plain, huge = (parts * np.float32(2.0**power) for power in (0, 127))
    expected = ask(2 * plain.view(np.complex64))
    for other in city[:3]:
        assert ask(other.repeat(4, axis=0)) != expected
        assert ask((2 * huge).view(np.complex64)) == expected


def test_requests_that_wait_together_each_get_their_own_answer(link, city):
    def ask(number):
        channels = city[number : number + 2 + number % 2].copy()
        channels[-1, 0, 0, 0] = np.nan if number % 7 == 0 else channels[-1, 0, 0, 0]
        response = send(client, link[0], "/v1/feedback", channels, model="beam-8x4")
        if number % 7 == 0:
            assert f"({len(channels) - 1}, 0, 0, 0)" in detail(response, 422)
        else:
            expected = through("beam-8x4", channels)[1]
            np.testing.assert_allclose(response.json()["real"], expected.real, atol=1e-6)

    with httpx.Client(trust_env=False, timeout=120) as client, ThreadPoolExecutor(24) as pool:
        list(pool.map(ask, range(200)))


def test_json_goes_from_the_ue_to_the_bs_unchanged(link, http, city):
    channels = np.stack([city[0], 0 * city[0]])
    body = {"real": channels.real.tolist(), "imag": channels.imag.tolist()}
    encoded = http.post(f"{link[0].url}/v1/encode?model=&bits=&panel=8x4", json=body)
    decoded = http.post(f"{link[1].url}/v1/decode", content=encoded.content).json()
    feedback = http.post(f"{link[0].url}/v1/feedback?panel=8x4", json=body).json()
    reports = Encoder.load(panel="8x4").encode(channels)
    precoders = Decoder.load().decode(reports)
    assert encoded.json() == {
        "format": 2,
        "pairing_id": reports.pairing_id,
        "panel": "8x4",
        "subbands": 13,
        "bits": reports.bits,
        "rank": 1,
        "reports": list(reports),
    }
    np.testing.assert_allclose(
        decoded["real"] + 1j * np.array(decoded["imag"]), precoders, atol=1e-6
    )
    assert feedback == {**encoded.json(), **decoded, "sgcs": [feedback["sgcs"][0], None]}


def test_json_may_start_with_a_byte_order_mark(link, http, city):
    def marked(document):
        return json.dumps(document).encode("utf-8-sig")

    channel = {"real": city[0].real.tolist(), "imag": city[0].imag.tolist()}
    reports, precoders = through("beam-8x4", city[0])
    encoded = http.post(f"{link[0].url}/v1/encode?model=beam-8x4", content=marked(channel))
    assert encoded.json() == reports.to_dict()
    decoded = http.post(f"{link[1].url}/v1/decode", content=marked(reports.to_dict()))
    np.testing.assert_allclose(decoded.json()["real"], precoders.real, atol=1e-6)


def test_a_call_to_the_wrong_end_or_with_bare_bits_is_told_so(link, city):
    reports = through("beam-8x4", city[0])[0]
    with Client(link[0].url) as ue, Client(link[1].url) as bs:
        with pytest.raises(ServiceError, match=r"404: This is a csilink BS.*'/v1/encode'"):
            bs.encode(city[0])
        with pytest.raises(ServiceError, match=r"404: This is a csilink UE.*'/v1/decode'"):
            ue.decode(reports)
        with pytest.raises(ReportError, match="`Reports`"):
            bs.decode(list(reports))


def test_an_operation_is_for_post_alone(link, http):
    response = http.get(f"{link[0].url}/v1/encode")
    assert (detail(response, 405), response.headers["Allow"]) == ("Method Not Allowed", "POST")


def test_subcarriers_are_grouped_over_http_too(link, city):
    channels = city[:4].repeat(4, axis=1)[:, :51]
    with Client(link[0].url) as ue:
        for grouping in ({"subband_size": 4}, {"subbands": 13}):
            reports = ue.feedback(channels, model="urban-8x4", **grouping).reports
            assert reports == through("urban-8x4", city[:4])[0]
        with pytest.raises(ServiceError, match=r"422.*subband size of 4"):
            ue.encode(channels, model="urban-8x4")


@pytest.mark.parametrize(("told", "subbands"), [({}, 13), ({"subbands": 26}, 26)])
def test_26_frequencies_are_as_many_subbands_only_when_told(link, city, told, subbands):
    channels = city[:4].repeat(2, axis=1)
    with Client(link[0].url) as ue:
        precoders = ue.feedback(channels, panel="8x4", **told).precoders
    assert precoders.shape == (4, subbands, 32, 1)
    np.testing.assert_allclose(precoders, through(None, channels, "8x4", **told)[1], atol=1e-5)


def test_the_examples_of_the_openapi_pages_run(link, http):
    for running, routes in zip(link, (["/v1/encode", "/v1/feedback"], ["/v1/decode"]), strict=True):
        paths = http.get(f"{running.url}/openapi.json").json()["paths"]
        for route in routes:
            operation = paths[route]["post"]
            example = operation["requestBody"]["content"]["application/json"]["example"]
            query = {one["name"]: one.get("example") for one in operation.get("parameters", [])}
            assert http.post(running.url + route, json=example, params=query).status_code == 200


@pytest.mark.parametrize(
    ("content", "query", "status", "cause"),
    [
        (npy.dumps(np.ones((13, 4, 16), complex)), "", 422, "takes 32 ports"),
        (npy.dumps(np.full((13, 4, 32), np.nan * 1j)), "", 422, "(0, 0, 0, 0)"),
        (npy.dumps(np.ones((13, 4, 32), complex))[:-8], "", 422, "cut short"),
        (npy.header_bytes((10**9, 13, 4, 32), np.dtype(complex)), "", 422, "header claims"),
        (npy.header_bytes((1,), np.dtype(object)) + bytes(8), "", 422, "pickled"),
        (npy.dumps(np.ones((13, 1, 32), complex)), "model=" + "x" * 5000, 404, "No model named"),
        (
            npy.dumps(np.ones((13, 1, 32), complex)),
            f"model={ROOT}/models/csilink_zoo/paper",
            404,
            "No",
        ),
        (npy.dumps(np.ones((13, 1, 32), complex)), "model=urban-8x4&bits=8", 422, "21 to 1024"),
        (npy.dumps(np.ones((3, 13, 1, 32), complex)), "bits=64,96", 422, "2 values for 3"),
        (npy.dumps(np.ones((3, 13, 1, 32), complex)), "rank=1&rank=2", 422, "2 values for 3"),
        (npy.dumps(np.ones((2, 13, 1, 32), complex)), "bits=64,many", 422, "'bits.1'"),
        (npy.dumps(np.ones((13, 1, 32), complex)), "rank=0", 422, "not 0"),
        (npy.dumps(np.ones((13, 1, 32), complex)), "bit=80", 422, "'bit'"),
        (
            json.dumps({"real": [[[1, np.nan] * 16]] * 13, "imag": [[[0] * 32]] * 13}),
            "",
            422,
            "0, 1)",
        ),
        ('{"real": [[[1], [1, 2]]], "imag": []}', "", 422, "even rows"),
        ('{"real": [[[1]]], "imag": [[[1, 2]]]}', "", 422, "has the shape"),
        ('{"real": ', "", 400, "not JSON"),
        ("[" * 100_000, "", 422, "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_channels_name_the_cause_and_the_ue_goes_on(
    link, http, city, content, query, status, cause
):
    headers = NPY if isinstance(content, bytes) else {}
    response = http.post(
        f"{link[0].url}/v1/feedback?panel=8x4&{query}", content=content, headers=headers
    )
    assert cause in detail(response, status)
    assert send(http, link[0], "/v1/feedback", city[0]).status_code == 200


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"reports": ["0" * 44]}, 422, "44 bits, not 45"),
        ({"reports": ["0" * 44 + "x"]}, 422, "character 'x'"),
        ({"reports": ["1" * 45]}, 422, "control bits out of range"),
        ({"reports": ["0" * 48]}, 422, "48 bits, which is over its budget of 45"),
        ({"format": 4}, 422, "format 4"),
        ({"cqi": [1]}, 422, "'cqi'"),
        ({"rank": 2}, 422, "rank 1 only"),
        ({"ports": [1, 2]}, 422, "ports must list"),
        ({"reports": None}, 422, "'reports'"),
        ({"pairing_id": "0" * 16}, 409, "pairing ID"),
    ],
)
def test_bad_reports_name_the_cause_and_the_bs_goes_on(link, http, city, change, status, cause):
    good, url = through("paper", city[0])[0].to_dict(), f"{link[1].url}/v1/decode"
    assert cause in detail(http.post(url, json=good | change), status)
    assert http.post(url, json=good).status_code == 200


@pytest.mark.parametrize("end", [0, 1])
def test_schemathesis_finds_no_fault_and_no_reply_outside_the_schema(link, tmp_path, end):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [shutil.which("schemathesis", path=Path(sys.executable).parent), "run"]
    command += [
        f"{link[end].url}/openapi.json",
        "--checks",
        f"{checks},response_schema_conformance",
    ]
    command += ["--seed", "1", "--max-examples", "25", "--phases", "examples,fuzzing"]
    local = os.environ | {"NO_PROXY": "127.0.0.1"}
    run = subprocess.run(
        command, capture_output=True, text=True, cwd=tmp_path, env=local, check=False
    )
    assert run.returncode == 0, run.stdout


def test_the_compose_files_own_commands_and_environment_make_a_link(http, city):
    def local(text):
        return re.sub("800[12]", lambda match: ports[match[0]], re.sub(r"\$\{\w+:-\}", "", text))

    ports = {"8001": str(free_port()), "8002": str(free_port())}
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    with ExitStack() as stack:
        for end, spec in services.items():
            serve, named, *options = map(local, spec["command"])
            # Docker before 28 lets neighbours reach a port that is published on loopback.
            assert (serve, named, spec["network_mode"]) == ("serve", end, "host")
            assert not {"--host", "--allow-open"} & set(options)
            settings = {name: local(value) for name, value in spec["environment"].items()}
            running = stack.enter_context(service(end, port=int(options[-1]), settings=settings))
            running.wait_for()
            _, _, *check = map(local, spec["healthcheck"]["test"])
            subprocess.check_call([sys.executable, *check])
        assert send(http, running, "/v1/feedback", city[0], panel="").json()["sgcs"][0] > 0.5
        assert http.get(f"{running.url}/v1/models").json()["panel"] == "8x4"


def test_requests_sent_without_waiting_are_answered_in_turn(link, city):
    head = "POST /v1/encode?panel=8x4 HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-npy\r\n"
    bodies = [npy.dumps(channel) for channel in city[:3]]
    ends = "", "", "Connection: close\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(link[0].url).port), 120) as connection:
        requests = [
            f"{head}{end}Content-Length: {len(body)}\r\n\r\n".encode() + body
            for end, body in zip(ends, bodies, strict=True)
        ]
        connection.sendall(b"".join(requests))
        with connection.makefile() as replies:
            found = re.findall(r'"reports":\["([01]+)"', replies.read())
    assert found == list(Encoder.load(panel="8x4").encode(city[:3]))


def test_a_number_may_be_written_as_c_prints_it(link, http, city):
    def post(noise):
        url, body = f"{link[0].url}/v1/encode?panel=8x4&noise_power={noise}", 1e3 * city[:2]
        return http.post(url, content=npy.dumps(body), headers={"Content-Type": npy.MEDIA_TYPE})

    assert post("2.5e+06").json()["reports"] == post("2500000").json()["reports"]


def test_an_array_without_its_type_is_told_the_header(link, http, city):
    reply = http.post(f"{link[0].url}/v1/encode?panel=8x4", content=npy.dumps(city[:1]))
    assert "Content-Type: application/x-npy" in reply.json()["detail"]


def test_a_wrong_url_is_told_from_a_wrong_method_or_model(link, http, city, monkeypatch, tmp_path):
    with Client(f"{link[0].url}/v1") as client, pytest.raises(ServiceError, match="no '/v1/v1/"):
        client.encode(city[:1])
    with Client(f"http://127.0.0.1:{free_port()}") as client, pytest.raises(ServiceError) as down:
        client.encode(city[:1])
    assert down.value.status == 503
    # A file of the user's must not stand in for a module of Python's.
    (tmp_path / "signal.py").write_text("")
    monkeypatch.chdir(tmp_path)
    with service("ue", "--bs-url", f"{link[1].url}/v1") as ue:
        ue.wait_for("/health")
        wait_until(lambda: "--bs-url" in http.get(f"{ue.url}/ready").text)
