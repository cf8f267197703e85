import re
import signal
import subprocess
import sys

import httpx
import pytest

from tests.cli.test_plugins import MODULE

DEMO = [sys.executable, "-m", "csilink_cli", "demo"]


def assert_stopped(printed):
    ue, bs = re.findall(r"http://127\.0\.0\.1:\d+", printed)
    for url in (ue, bs):
        with pytest.raises(httpx.ConnectError):
            httpx.get(f"{url}/health", trust_env=False)


def test_the_demo_sets_the_models_side_by_side_and_stops_both_services():
    printed = subprocess.run(DEMO, capture_output=True, text=True, check=True).stdout
    scores = dict(re.findall(r"^(\S+) +\d+ +(0\.\d+) +[\d.]+ ms", printed, re.MULTILINE))
    assert (
        float(scores["universal"]) > float(scores["etype2-c3-8x4"]) > float(scores["paper"]) > 0.9
    )
    assert "urban-8x4" not in scores
    single, stream = re.findall(r"^(?:single reports|stream)  .* (0\.\d+)$", printed, re.MULTILINE)
    assert float(stream) > float(single) > 0.9
    assert_stopped(printed)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_stops_both_services(stop, request):
    # A background job ignores SIGINT, and so would its children.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with subprocess.Popen([*DEMO, "--effort", "2"], stdout=subprocess.PIPE, text=True) as demo:
        printed = "".join(demo.stdout.readline() for _ in range(2))
        demo.send_signal(stop)
        assert demo.wait(60) == 128 + stop
    assert_stopped(printed)


def test_the_demo_serves_another_panel_with_a_model_of_any(tmp_path):
    (tmp_path / "my_ports.py").write_text(MODULE)
    words = "--panel", "3x2-dualpol", "--model", "my_ports:BestPort"
    done = subprocess.run([*DEMO, *words], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(r"^best-port +8 +0\.1", done.stdout, re.MULTILINE)
