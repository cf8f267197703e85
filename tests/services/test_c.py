"""csilink.h, under sanitisers, against real services."""

import os
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

import numpy as np
import pytest

import csilink
from csilink import Decoder, Encoder
from csilink.channel.eigen import MAX_RANK
from csilink_cli.processes import service
from csilink_web import frames
from tests.manual import blocks
from tests.moving import moving
from tests.services.calls import ROOT, total
from tests.services.framed import socket_of
from tests.services.from_c import (
    BUSY,
    DOWN,
    DRIVER,
    GARBLED,
    INVALID,
    LATE,
    OK,
    REFUSED,
    REPORT,
    SANITISED,
    CLink,
    bits_of,
    build,
    report_of,
)

PANEL, SHAPE = "2x1-dualpol", (13, 4, 4)
ON_PANEL = f"panel={PANEL}"


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build(DRIVER, tmp_path_factory.mktemp("c") / "driver", *SANITISED)


@pytest.fixture
def ends(driver):
    with CLink(driver) as ue, CLink(driver) as bs:
        yield ue, bs


@pytest.fixture(scope="session")
def walk():
    """(step, ue, subband, rx, tx)."""
    return np.ascontiguousarray(moving(24, ues=2, panel=PANEL).swapaxes(0, 1), np.complex64)


def open_both(ends, link, stream=False, order="big", shape=SHAPE, **options):
    query = urlencode({"panel": PANEL, **options})
    opened = [
        end.open(socket_of(one), query, shape, stream, order).ok()
        for end, one in zip(ends, link, strict=True)
    ]
    assert opened[0] == opened[1]
    return opened[0]


def assert_same(found, csi):
    np.testing.assert_allclose(found.precoder, csi.precoders[0, ..., : csi.rank[0]], atol=1e-6)
    assert (found.rank, found.cqi) == (csi.rank[0], -1 if csi.cqi is None else csi.cqi[0])
    assert found.subband_cqi == ([] if csi.subband_cqi is None else csi.subband_cqi[0].tolist())
    assert found.fresh == (csi.fresh is None or csi.fresh[0])
    quality = np.nan if csi.quality is None else csi.quality[0]
    assert found.quality == pytest.approx(quality, nan_ok=True)


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-xc++", "-std=c++11")])
def test_the_manuals_program_builds_and_runs(compiler, link, tmp_path):
    ((_, code),) = blocks(ROOT / "docs" / "c.md", "c")
    for end, running in zip(("ue", "bs"), link, strict=True):
        (tmp_path / f"{end}.sock").symlink_to(socket_of(running))
    (tmp_path / "first.c").write_text(code)
    program = build(tmp_path / "first.c", tmp_path / "first", "-O2", compiler=compiler)
    printed = subprocess.check_output(program, cwd=tmp_path, text=True)
    assert f"It prints `{printed.strip()}`" in (ROOT / "docs" / "c.md").read_text()


def test_the_header_has_the_limits_of_the_services():
    with open(f"{csilink.get_include()}/csilink.h") as header:
        defined = dict(re.findall(r"#define CSILINK_(VERSION|MAX_\w+) (\d+)", header.read()))
    assert {name: int(value) for name, value in defined.items()} == {
        "VERSION": frames.VERSION,
        "MAX_BITS": frames.MAX_BITS,
        "MAX_RANK": MAX_RANK,
        "MAX_OPTIONS": frames.MAX_OPTIONS_BYTES,
        "MAX_DETAIL": frames.MAX_DETAIL_BYTES,
    }


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ("big", {"bits": 37}),
        ("little", {"bits": 90, "rank": "auto", "snr_db": 15, "cqi": "subband", "monitor": True}),
        ("little", {"bits": 61, "rank": 2, "ports": "down-paired", "subband_size": 2}),
        ("big", {"model": f"type1-{PANEL}"}),
    ],
)
def test_single_reports_are_pythons(order, options, ends, link, walk):
    ue, bs = ends
    subbands, budget, _ = open_both(ends, link, order=order, **options)
    encoder = Encoder.load((options := dict(options)).pop("model", None), PANEL)
    for channel in walk[::12].reshape(-1, *SHAPE):
        reports, report = encoder.encode(channel, **options), ue.encode(channel).ok()
        assert (bits_of(report, order), subbands, budget) == (
            reports[0],
            reports.subbands,
            reports.bits,
        )
        # As they came, and as the bits alone.
        for arrived in (report, report_of(reports[0], order)):
            assert_same(bs.decode(arrived).ok(), Decoder.load().read(reports))
    idle = ue.encode(0 * channel).ok()
    found = bs.decode(idle).ok()
    assert (idle["length"], found.rank, found.fresh) == (0, 0, False)


def test_a_calls_options_hold_for_it_alone(ends, link, walk):
    (ue, bs), channel = ends, walk[0, 0] / np.sqrt(np.mean(abs(walk[0, 0]) ** 2))
    open_both(ends, link, noise_power=1)
    cqis = []
    for own in ({}, {}, {"noise_power": 30}, {"noise_power": 5}, {"bits": 70, "rank": 2}, {}):
        reports = Encoder.load(panel=PANEL).encode(channel, **{"noise_power": 1} | own)
        report = ue.encode(channel, options=urlencode(own)).ok()
        assert bits_of(report) == reports[0]
        found = bs.decode(report, options=urlencode(own)).ok()
        assert_same(found, Decoder.load().read(reports))
        cqis.append(found.cqi)
    assert cqis[2] < cqis[3] < cqis[0] == cqis[-1]


@pytest.mark.parametrize("kind", [np.int16, np.float32])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_an_estimate_may_lie_anywhere(kind, axes, ends, link, walk, rng):
    """Every third carrier of a band that wraps, among others, with the antennas back to front."""
    ue, _ = ends
    ue.open(socket_of(link[0]), f"{ON_PANEL}&bits=64", SHAPE).ok()
    scale = 20000 if kind is np.int16 else 1e-9
    parts = (
        (scale * walk[0, 0] / abs(walk[0, 0]).max())
        .view(np.float32)
        .reshape(*SHAPE, 2)
        .astype(kind)
    )
    grid = rng.integers(-9999, 9999, (48, 4, 4, 2)).astype(kind)
    grid[(30 + 3 * np.arange(13)) % 48] = parts[:, ::-1]
    stored = np.ascontiguousarray(grid.transpose(*axes, 3))
    carrier, rx, port = (stored.strides[axes.index(axis)] // stored.strides[2] for axis in range(3))
    layout, offset = (carrier, -rx, port, 30, 3, 48), 3 * rx * stored.strides[2]
    report = ue.encode(
        stored,
        options=f"noise_power={scale**2 / 99:f}" if kind is np.int16 else None,
        offset=offset,
        layout=layout,
    ).ok()
    channel = parts.astype(np.float32).view(np.complex64)[..., 0]
    noise = scale**2 / 99 if kind is np.int16 else None
    assert bits_of(report) == Encoder.load(panel=PANEL).encode(channel, 64, noise_power=noise)[0]


@pytest.mark.parametrize("whole_turns", [True, False])
def test_a_stream_is_pythons(whole_turns, ends, link, walk):
    """Without whole turns, the BS is told only when each UE joined, and its step."""
    (ue, bs), options = ends, {"bits": 40, "every": 2, "denoise_snr_db": 20, "snr_db": 10}
    open_both(ends, link, stream=True, **options)
    sender, receiver = Encoder.load(panel=PANEL).stream(**options), Decoder.load().stream()
    stale = 0
    for step, channels in enumerate(walk):
        for ue_id, channel in zip((7, 1 << 40), channels, strict=True):
            missing, lost = step == 6, step in (4, 14)
            own = {"bits": 64, "rank": 2} if whole_turns and step == 10 else {}
            reports = sender.encode(channel, ues=ue_id, missing=missing, **own)
            report = ue.encode(None if missing else channel, ue_id, urlencode(own)).ok()
            assert bits_of(report) == reports[0]
            if not whole_turns:
                report = report_of(reports[0], joined=report["joined"], step=report["step"])
            report["lost"] = lost
            assert_same(
                found := bs.decode(report, ue_id, urlencode(own)).ok(), receiver.read(reports, lost)
            )
            stale += not found.fresh
            sender.lost(not found.fresh, ues=ue_id), ue.lost(ue_id, not found.fresh).ok()
        if step == 17:
            sender.drop(7), ue.drop(7).ok()
    assert stale == 8
    assert "is repeated" in bs.decode(report, ue_id).detail
    bs.drop(ue_id).ok()
    assert bs.decode(report, ue_id).ok().rank == 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_bs_may_add_its_own_estimate(stream, ends, link, walk):
    (ue, bs), channel, uplink = ends, walk[0, 0], walk[1, 0].copy()
    open_both(ends, link, stream, bits=20, uplink_snr_db=20)
    encoder, decoder = Encoder.load(panel=PANEL), Decoder.load()
    sender, receiver = (encoder.stream(), decoder.stream()) if stream else (encoder, decoder)
    for level in (20, 20, -5):
        expected = receiver.read(
            sender.encode(channel, bits=20), uplink=uplink, uplink_snr_db=level
        )
        own = "uplink_snr_db=-5" if level < 0 else None
        assert_same(bs.decode(ue.encode(channel).ok(), 0, own, uplink=uplink.data).ok(), expected)


def test_a_refusal_names_its_cause_and_the_link_goes_on(ends, link, walk, http):
    (ue, bs), channel = ends, walk[0, 0]
    counted = partial(total, http, link[0], "csilink_requests_total", route="socket/encode")
    open_both(ends, link, bits=40)
    report, before = ue.encode(channel).ok(), (counted(status="200"), counted(status="422"))
    cut, long = report_of(bits_of(report)[:-1]), report_of("", length=4097)
    for answer, result, status, cause in [
        (ue.encode(channel * np.nan), REFUSED, 422, "NaN"),
        (ue.encode(None), REFUSED, 422, "Only a stream"),
        (ue.encode(channel, options="bits=3"), REFUSED, 422, "budget of 3 bits"),
        (ue.encode(channel, options="speed=3"), REFUSED, 422, "'speed'"),
        (ue.encode(channel, options="subbands=3"), REFUSED, 422, "whole connection"),
        (ue.encode(channel, options="x" * 2049), INVALID, 0, "CSILINK_MAX_OPTIONS"),
        (ue.decode(report), REFUSED, 422, "This is a UE"),
        (ue.lost(0), REFUSED, 422, "for streams"),
        (bs.encode(channel), REFUSED, 422, "This is a BS"),
        (bs.decode(cut), REFUSED, 422, "39 bits"),
        (bs.decode(long), INVALID, 0, "CSILINK_MAX_BITS"),
        (bs.decode(report, options="snr_db=3"), REFUSED, 409, "Open both ends alike"),
    ]:
        assert (answer.result, answer.status) == (result, status)
        assert cause in answer.detail
    assert bs.decode(ue.encode(channel).ok()).ok().fresh
    assert (counted(status="200"), counted(status="422")) == (before[0] + 1, before[1] + 5)


@pytest.mark.parametrize(
    ("options", "shape", "result", "cause"),
    [
        ("", SHAPE, REFUSED, "panel"),
        ("panel=8x4", SHAPE, REFUSED, "takes 32 ports"),
        (f"{ON_PANEL}&model=nothing", SHAPE, REFUSED, "No model named"),
        (f"{ON_PANEL}&ahead=1", SHAPE, REFUSED, "'ahead'"),
        (f"{ON_PANEL}&calibration=abc", SHAPE, REFUSED, "calibration is none"),
        (ON_PANEL, (13, 0, 4), INVALID, "from 1 to"),
        (ON_PANEL, (1 << 31, 1 << 31, 4), INVALID, "from 1 to"),
    ],
)
def test_what_cannot_open_says_why(options, shape, result, cause, ends, link):
    answer = ends[0].open(socket_of(link[0]), options, shape)
    assert answer.result == result
    assert cause in answer.detail
    assert ends[0].drop(0).result == result


def test_a_late_dead_or_restarted_service_gives_no_stale_answer(driver, ends, link, walk, tmp_path):
    (ue, bs), path = ends, tmp_path / "ue.sock"
    started = partial(service, "ue", "--socket", str(path), settings={"CSILINK_MAX_STREAMS": "2"})

    def assert_afresh(step):
        """The first report is that of a new sender, and the BS, which had the old one, reads it."""
        reports = Encoder.load(panel=PANEL).stream().encode(walk[step, 0])
        report = ue.encode(walk[step, 0]).ok()
        assert (bits_of(report), report["step"]) == (reports[0], 0)
        assert_same(bs.decode(report).ok(), Decoder.load().stream().read(reports))
        assert bs.decode(ue.encode(walk[step + 1, 0]).ok()).ok().fresh

    def assert_fails(result, within_s):
        answer = ue.encode(walk[0, 1], within_s=within_s)
        assert answer.result == result
        assert not answer.value.tobytes().strip(b"\0")
        assert (answer.seconds >= within_s) == (result == LATE)

    bs.open(socket_of(link[1]), ON_PANEL, SHAPE, stream=True).ok()
    assert "no such socket" in ue.open(path, ON_PANEL, SHAPE, stream=True).detail
    with started() as running:
        running.wait_for()
        assert_afresh(0)
        running.process.send_signal(signal.SIGSTOP)
        os.waitpid(running.process.pid, os.WUNTRACED)
        for _ in range(3):
            assert_fails(LATE, 0.02)
        running.process.send_signal(signal.SIGCONT)
        assert_afresh(5)
        with CLink(driver) as second, CLink(driver) as third:
            assert [c.open(path, ON_PANEL, SHAPE).result for c in (second, third)] == [OK, BUSY]
        running.process.kill()
        running.process.wait()
    assert_fails(DOWN, 60)
    assert_fails(DOWN, 60)
    assert path.is_socket()
    with started():
        # No call is long enough for the service to load its model, and yet one gets through.
        while ue.lost(0, within_s=0.05).result != OK:
            time.sleep(0.01)
        assert_afresh(10)
    assert not path.exists()


@pytest.fixture
def mock(tmp_path):
    """A socket, and what to answer on it: a function of a request's kind and number."""
    listener, answers = (
        socket.create_server(str(path := tmp_path / "mock"), family=socket.AF_UNIX),
        [],
    )

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller, suppress(ConnectionError):
                    while head := caller.recv(frames.HEAD.size, socket.MSG_WAITALL):
                        *_, kind, number, size = frames.HEAD.unpack(head)
                        caller.recv(size, socket.MSG_WAITALL)
                        reply, closes = answers[-1](kind, number)
                        caller.sendall(reply)
                        if closes:
                            break

    (thread := threading.Thread(target=serve)).start()
    yield path, answers
    listener.shutdown(socket.SHUT_RDWR)
    thread.join()
    listener.close()


def sound_reply(kind, number):
    csi = csilink.Csi(
        np.ones((1, 13, 4, 2), np.complex64), np.array([2]), np.array([7]), np.ones((1, 13), int)
    )
    body = {
        frames.Kind.OPEN: frames.OPENED.pack(13, 45, 1),
        frames.Kind.ENCODE: frames.FramedReport("10" * 20, 1).to_bytes(),
        frames.Kind.DECODE: frames.csi_bytes(csi, 0),
    }.get(kind, b"")
    return frames.head(200, number, len(body)) + body


def test_no_reply_can_upset_the_header(driver, mock, walk, rng):
    path, answers = mock

    def spoilt(kind, number):
        reply = bytearray(sound_reply(kind, number))
        if kind == frames.Kind.OPEN and rng.random() < 0.8:
            return reply, False
        if rng.random() < 0.3:
            body = rng.bytes(rng.choice([0, 3, 12, 20, 41, 511, 512, 5000]))
            reply = bytearray(
                frames.head(rng.choice([200, 422, 500, 503]), number, len(body)) + body
            )
        for at in rng.integers(min(len(reply), 48), size=rng.integers(3)):
            reply[at] = rng.choice([0, 1, 4, 5, 128, 255, rng.integers(256)])
        reply = reply[: rng.integers(len(reply))] if rng.random() < 0.1 else reply
        # A caller would wait for the rest of one that is short.
        return reply, len(reply) < 16 or len(reply) < 16 + frames.HEAD.unpack_from(reply)[-1]

    answers.append(spoilt)
    with CLink(driver) as c:
        c.open(path, "", SHAPE)
        calls = partial(c.encode, walk[0, 0]), partial(c.decode, report_of("1")), partial(c.drop, 0)
        results = [call().result for _ in range(700) for call in calls]
    assert set(results) == {OK, DOWN, BUSY, REFUSED, GARBLED}


@pytest.mark.parametrize("high_descriptor", [False, True])
def test_only_this_calls_own_answer_is_taken(high_descriptor, driver, mock, walk):
    path, answers = mock
    with CLink(driver) as c:
        if high_descriptor:
            c.use_up_low_descriptors()
        answers.append(lambda kind, number: (sound_reply(kind, number), False))
        if "errno 24" in c.open(path, "", SHAPE).detail:
            pytest.skip("This process may have no descriptor past FD_SETSIZE.")
        for reply, result in [
            (lambda kind, number: sound_reply(kind, number - 1), GARBLED),
            (lambda kind, number: sound_reply(kind, number)[:-1], LATE),
        ]:
            answers.append(lambda *request, reply=reply: (reply(*request), False))
            assert c.encode(walk[0, 0], within_s=0.05 if result == LATE else 60).result == result
            answers.append(answers[0])
            assert bits_of(c.encode(walk[0, 0]).ok()) == "10" * 20


def test_the_examples_send_pythons_bits_or_else_fall_back(link, tmp_path):
    for end in ("ue", "bs"):
        build(ROOT / "examples" / f"{end}.c", tmp_path / end, *SANITISED)
    os.mkfifo(tmp_path / "down")

    def run(ue_socket, slots, slot_ms):
        pipeline = f'./ue "$0" {slots} {slot_ms} kept < down | ./bs "$1" {slots} {slot_ms} > down'
        command = ["bash", "-o", "pipefail", "-c", pipeline, ue_socket, socket_of(link[1])]
        log = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr
        decoded, fallbacks, gain = re.search(
            r"(\d+) decoded, (\d+) from.* gain (\S+)", log
        ).groups()
        return int(decoded), int(fallbacks), float(gain)

    *counts, fallback_gain = run("nothing", 6, 1)
    assert counts == [0, 6]
    decoded, _, gain = run(socket_of(link[0]), 6, 200)
    assert decoded
    assert gain > fallback_gain > 2
    slots = np.fromfile(tmp_path / "kept", [("grid", "i2", (2, 4, 1536, 2)), ("report", REPORT)])
    for grid, report in slots:
        # On a busy machine a slot may be late, and the stream then starts afresh.
        if not report["length"]:
            continue
        if not report["step"]:
            sender = Encoder.load(panel=PANEL).stream(subband_size=8, bits=32, snr_db=10)
        parts = grid[:, :, (900 + 12 * np.arange(106)) % 1536].astype(np.float32)
        channel = (parts[..., 0] + 1j * parts[..., 1]).transpose(2, 0, 1)
        assert bits_of(report, "little") == sender.encode(channel)[0]
