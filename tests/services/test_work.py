"""No caller stalls another."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from csilink_cli.processes import service
from csilink_web.work import Dispatcher
from tests.services.calls import ROOT, begin, detail, send, total, wait_until

# About a third of a second a report.
LONG = "/v1/encode?model=urban-8x4&effort=2&rank=4&bits=1024"


def test_waiting_items_share_a_call_and_a_bad_one_fails_alone():
    calls = []

    def invert(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def main():
        dispatcher = Dispatcher()

        def ask(*numbers):
            jobs = (dispatcher.run_together(0, "kind", invert, number) for number in numbers)
            return asyncio.gather(*jobs, return_exceptions=True)

        return [await ask(*numbers) for numbers in ([2, 4], [5, 0])]

    first, (good, bad) = asyncio.run(main())
    assert (first, good, type(bad)) == ([0.5, 0.25], 0.2, ZeroDivisionError)
    assert calls == [[2, 4], [5, 0], [5], [0]]


def test_small_requests_pass_long_ones_whose_work_stops_with_their_callers(http, city):
    settings = {"CSILINK_MAX_REPORTS_IN_FLIGHT": "40", "CSILINK_MAX_REQUESTS_IN_FLIGHT": "8"}
    models = "--model", "urban-8x4", "--model", "beam-8x4"
    with service("ue", *models, settings=settings | {"CSILINK_SHUTDOWN_TIMEOUT_S": "1"}) as ue:

        def done():
            return total(http, ue, "csilink_reports_total", model="urban-8x4")

        ue.wait_for()
        with ExitStack() as callers:
            for _ in range(4):
                callers.enter_context(begin(ue, LONG, city[:10]))
            wait_until(done)
            assert "reports in flight" in detail(send(http, ue, "/v1/encode", city[:6]), 503)
            for effort in (0, 1):
                small = send(http, ue, "/v1/encode", city[:5], model="beam-8x4", effort=effort)
                assert small.status_code == 200
        wait_until(lambda: total(http, ue, "csilink_requests_total", status="499") == 4)
        before = done()
        assert before < 30
        # This takes its turns behind whatever is left of theirs: at most the report in hand.
        with begin(ue, LONG, np.concatenate([0 * city[:19], city[:1]])) as caller:
            assert b" 200 " in caller.recv(100)
        assert done() - 20 - before in (0, 1)

        with begin(ue, LONG, city[:40]) as caller, caller.makefile("rb") as reply:
            wait_until(lambda: done() > before + 21)
            ue.process.terminate()
            assert b'"status":503,"detail":"The service is shutting down.' in reply.read()
        assert ue.process.wait(30) == 0
        assert "Traceback" not in ue.output()


def test_an_hour_of_work_is_refused_at_once(link, http, city):
    channels = np.resize(city[:, :, :1], (4096, 13, 1, 32))
    response = send(http, link[0], "/v1/encode", channels, effort=2, rank=4, bits=1024)
    assert "s of work, over the limit of 60 s" in detail(response, 413)


_AFTER_WARM_UP = """
import itertools, json, sys
from numba.extending import is_jitted
from csilink import Decoder, Encoder
from csilink.registry import load_codec
from csilink_web.warm import warm_up
from tests.channels import city

def loaded():
    scopes = [vars(m) for name, m in list(sys.modules.items()) if name.startswith("csilink")]
    kernels = [v for s in scopes for v in s.values() if is_jitted(v)]
    return {f"{kernel.__name__}{types}" for kernel in kernels for types in kernel.signatures}

codec, some = load_codec(sys.argv[1] or None, "8x4"), city()
warm_up(codec)
warm = loaded()
some[1] = 0
inputs = some[:1], some[:5], some[2:4, :, :1], some[:2].repeat(3, 1), some[:2].astype(complex)
inputs += some[:2].repeat(4, 1)[:, :51], some[:1].repeat(12, 1), some[:2].repeat(2, 1)[:, :20]
ranks = range(1, codec.max_rank + 1)
for channels, rank, ports in itertools.product(inputs, ranks, (None, "down")):
    least, default, most = codec.budget(rank)
    for bits in (least, default, (least + most) // 2):
        reports = Encoder(codec).encode(channels, bits, rank, ports=ports, subbands=13)
        Decoder(codec).decode(reports)
print(json.dumps([len(warm), sorted(loaded() - warm)]))
"""


@pytest.mark.parametrize("model", ["", "auto", "paper", "etype2-c3-8x4"])
def test_a_warm_codec_compiles_nothing_more_for_quick_requests(model):
    """They run on the event loop, which a compiler would hold for seconds."""
    printed = subprocess.check_output([sys.executable, "-c", _AFTER_WARM_UP, model], cwd=ROOT)
    kernels, late = json.loads(printed)
    assert (kernels > 0, late) == (True, [])


_WITH_A_KERNEL = """
from csilink.kernels.jit import kernel
from csilink.registry import load_codec
from csilink_web.compiling import compiled_apart

@kernel
def twice(number):
    return 2 * number

def warm(codec):
    return twice(codec.subbands)

def main():
    found = compiled_apart(warm, load_codec("beam-8x4"), [])
    print(found, sum(twice.stats.cache_hits.values()))
"""


def test_a_worker_leaves_compiling_to_a_child(tmp_path):
    (tmp_path / "cold.py").write_text(_WITH_A_KERNEL)
    command = [sys.executable, "-c", "import cold; cold.main()"]
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    assert subprocess.check_output(command, env=os.environ | path).split() == [b"26", b"1"]
