"""The services' Unix socket: its file, its limits, and frames that csilink.h would never send."""

import os
import stat
from contextlib import suppress

import numpy as np
import pytest

from csilink import Encoder
from csilink.errors import OptionError
from csilink_cli.processes import service
from csilink_web.socket_file import listening
from tests.services.calls import serving, total, wait_until
from tests.services.framed import (
    CALL,
    DROP,
    HEAD,
    LOST,
    OPEN,
    REPORT,
    Caller,
    decoding,
    encoding,
    frame,
    opening,
    socket_of,
)


def test_the_file_is_its_owners_and_goes_with_the_service(link, tmp_path):
    assert stat.S_IMODE(os.stat(socket_of(link[0])).st_mode) == 0o600
    with listening(str(path := tmp_path / "shared"), 0o660):
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert not path.exists()
    with listening(str(path), 0o600):
        path.unlink()
        path.write_text("another's")
    assert path.exists()


def test_no_other_file_is_replaced(link, tmp_path, cli_error):
    (tmp_path / "notes").write_text("kept")
    (tmp_path / "link").symlink_to(tmp_path / "nothing")
    for path, cause in [
        (tmp_path / "notes", "no socket"),
        (tmp_path / "link", "no socket"),
        (tmp_path, "no socket"),
        (socket_of(link[0]), "another program is listening"),
        (tmp_path / "no" / "folder", "No such file"),
        (tmp_path / ("long" * 30), "too long"),
    ]:
        with pytest.raises(OptionError, match=cause), listening(str(path), 0o600):
            pass
    assert "no socket" in cli_error("serve", "bs", "--port", 0, "--socket", tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "kept"
    assert "CSILINK_SOCKET" not in os.environ


def test_callers_that_wait_together_each_get_their_own(link, city):
    callers = [Caller(link[0]) for _ in range(12)]
    for row, caller in enumerate(callers):
        assert caller.ask(opening(f"panel=8x4&bits={40 + row % 3}", city.shape[1:]))[0] == 200
    for row, caller in enumerate(callers):
        caller.sendall(encoding(city[row] * (np.nan if row == 5 else 1)))
    for row, caller in enumerate(callers):
        with caller:
            status, body = caller.reply()
        assert status == (422 if row == 5 else 200)
        bits = np.unpackbits(np.frombuffer(body[REPORT.size :], np.uint8), count=40 + row % 3)
        own = Encoder.load(panel="8x4").encode(city[row], 40 + row % 3)[0]
        assert ("".join(map(str, bits)) == own) == (row != 5)


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        (b"GET /health HTTP/1.1\r\n\r\n", 400, b"speaks no HTTP"),
        (frame(OPEN, b"", version=2), 505, b"version 1, and not 2"),
        (frame(DROP, CALL.pack(0, 0, 0)), 400, b"begins with OPEN"),
        (frame(OPEN, b"\0" * 15), 400, b"cut short"),
        (HEAD.pack(b"CSIL", 1, OPEN, 0, 0xFFFFFFFF), 413, b"over this connection's"),
        (opening("panel=2x1", (1, 1, 2)) * 2, 400, b"before the last reply"),
        (opening("panel=2x1", (0xFFFFFFFF,) * 3), 422, b"entries"),
    ],
)
def test_a_connection_that_cannot_go_on_is_told_why(sent, status, cause, link):
    with Caller(link[0]) as caller:
        found, detail = caller.ask(sent)
        assert (found, cause in detail, caller.reply()) == (status, True, None)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("end", [0, 1])
def test_no_frame_can_upset_a_service(end, stream, link, rng):
    """Bytes are changed, cut and added, and frames come in pieces. Then a sound one is answered."""
    shape, statuses = (3, 2, 4), set()
    first = opening("panel=2x1-dualpol&bits=40&rank=auto&snr_db=9", shape, stream)
    channel = rng.standard_normal((*shape, 2)).view(complex)

    def sound(step):
        report = REPORT.pack(stream, step * stream, 0, 0, 40, 0, 0, 0, 0) + b"\x30" * 5
        return [
            [encoding(channel, 1, b"bits=50"), frame(LOST, CALL.pack(1, 1, 2))],
            [decoding(report, 1, b"bits=40"), frame(DROP, bytes(16))],
        ][end]

    def spoilt(request):
        data = bytearray(request)
        if rng.random() < 0.2:
            body = data[HEAD.size : rng.integers(len(data))] + rng.bytes(rng.integers(9))
            data = bytearray(frame(rng.integers(7), body))
        # The size stays true, or the service would rightly wait for more.
        for at in {*rng.integers(len(data), size=rng.integers(4))} - {12, 13, 14, 15}:
            data[at] = rng.choice([0, 1, 127, 255, rng.integers(256)])
        return data

    for _ in range(25):
        with Caller(link[end]) as caller:
            # Its options alone, since a shape can ask for seconds of sound work.
            options = bytearray(first[32:])
            options[rng.integers(len(options))] = rng.integers(128, 256)
            statuses.add(caller.ask(first[:32] + options)[0])
        with Caller(link[end]) as caller:
            assert caller.ask(first)[0] == 200
            for step in range(30):
                data = spoilt(sound(step)[rng.random() < 0.2])
                with suppress(ConnectionError):
                    caller.sendall(data[: (cut := rng.integers(len(data)))])
                    caller.sendall(data[cut:])
                statuses.add(caller.reply()[0])
                if data[:6] != first[:6]:
                    break
    assert {200, 400, 422} <= statuses <= {200, 400, 404, 409, 413, 422, 505}
    with Caller(link[end]) as caller:
        assert [caller.ask(one)[0] for one in (first, sound(0)[0])] == [200, 200]


def test_workers_share_the_socket_and_keep_to_the_limits(tmp_path, http):
    options, settings = serving("Plain")
    limits = {"STREAM_IDLE_S": 1, "MAX_BODY_BYTES": 1 << 20, "MAX_STREAM_BYTES": 1 << 19}
    settings |= {f"CSILINK_{name}": str(value) for name, value in limits.items()}
    path, shape = tmp_path / "ue", (13, 4, 32)
    with service("ue", "--socket", str(path), "--workers", "2", *options, settings=settings) as ue:
        ue.wait_for()
        for frequencies, cause in ((1300, b"The body is over"), (650, b"This stream would hold")):
            with Caller(ue) as caller:
                status, detail = caller.ask(opening("", (frequencies, 4, 32)))
                assert (status, cause in detail) == (413, True)
        with Caller(ue) as many, Caller(ue) as silent, Caller(ue) as slow:
            assert many.ask(opening("", shape, stream=True))[0] == 200
            statuses = [many.ask(encoding(np.ones(shape), ue_id))[0] for ue_id in range(40)]
            assert statuses == sorted(statuses)
            assert set(statuses) == {200, 413}
            slow.sendall(opening("", shape)[:-1])
            assert [caller.reply() for caller in (many, silent, slow)] == [None] * 3
        wait_until(lambda: not total(http, ue, "csilink_streams"))
        assert total(http, ue, "csilink_stream_bytes") == 0
        assert total(http, ue, "csilink_reports_total") == statuses.count(200)
    assert not path.exists()
    assert ue.process.returncode == 0
