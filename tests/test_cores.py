import signal
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from csilink import Decoder, Encoder, cores, evaluate
from csilink.channel.channels import CHUNK_REPORTS
from csilink.codecs.auto import auto
from csilink.codecs.codebooks.beam import OneBeam
from csilink.cores import in_order, one_core, stop_if_abandoned
from csilink.errors import ChannelError, MalformedReportError
from csilink.panel import Panel

COUNT = 5 * CHUNK_REPORTS + 7


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: 3)


@pytest.fixture
def channels():
    return np.random.default_rng(0).standard_normal((COUNT, 6, 2, 16), "f4").view("c8")


def threads(count, thread_safe=True):
    return set(in_order(lambda _: threading.get_ident(), range(count), count, thread_safe))


def test_only_a_large_input_that_is_safe_gets_threads():
    own = {threading.get_ident()}
    assert threads(9) > own
    assert threads(2) == threads(9, thread_safe=False) == own
    with one_core():
        assert threads(9) == own
    assert all(len(inner) == 1 for inner in [*in_order(threads, [9] * 4, 4, True)][1:])


def test_results_keep_their_order_and_few_items_are_drawn_ahead():
    drawn = []

    def work(item):
        time.sleep(0.003 * (item % 3))
        return item

    items = (drawn.append(item) or item for item in range(40))
    for place, result in enumerate(in_order(work, items, 40, True)):
        assert result == place
        assert len(drawn) <= place + 5


def test_an_item_that_cannot_be_drawn_does_not_hide_an_earlier_error():
    with pytest.raises(ZeroDivisionError):
        list(in_order(lambda item: 1 / item, map(int, "110x"), 4, True))


def test_ctrl_c_ends_the_work_that_has_begun(request):
    # A job in a shell's background starts with it ignored.
    ended, before = threading.Event(), signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def work(item):
        if item == 2:
            try:
                time.sleep(0.2)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                for _ in range(3000):
                    stop_if_abandoned()
                    time.sleep(0.01)
            finally:
                ended.set()

    with pytest.raises(KeyboardInterrupt):
        list(in_order(work, range(9), 9, True))
    assert ended.wait(10)


def test_every_core_gives_what_one_does(channels):
    def everything():
        reports = Encoder.load(panel="4x2").encode(channels, rank=2, bits=np.arange(COUNT) % 3 + 60)
        options = {"estimation_snr_db": 10, "snr_db": 10, "baselines": False}
        summary = evaluate(channels, "universal", panel="4x2", **options)
        return list(reports), Decoder.load().decode(reports).tobytes(), repr(summary)

    with one_core():
        expected = everything()
    assert everything() == expected


def test_errors_name_the_first_bad_report(channels):
    encoder = Encoder.load(panel="4x2")
    reports = encoder.encode(channels)
    bitstrings = ["x" if place in (700, 800) else one for place, one in enumerate(reports)]
    with pytest.raises(MalformedReportError) as caught:
        Decoder.load().decode(replace(reports, bitstrings=bitstrings))
    assert caught.value.position == 700
    channels[[700, 800]] = np.nan
    with pytest.raises(ChannelError, match=r"\(700, 0, 0, 0\)"):
        encoder.encode(channels)


def test_a_plug_in_runs_on_one_thread_even_if_it_extends_or_is_inside_a_shipped_codec(channels):
    seen = set()

    class Own(OneBeam):
        learned = True

        def choose(self, vectors, bits, effort):
            seen.add(threading.get_ident())
            return super().choose(vectors, bits, effort)

    own = Own(Panel(4, 2), 6)
    Encoder(own).encode(channels)
    evaluate(channels, [own, auto(own)])
    assert seen == {threading.get_ident()}
    Own.thread_safe = True
    Encoder(auto(own)).encode(channels)
    assert len(seen) > 1
