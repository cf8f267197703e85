"""A step that wakes BLAS's threads waits for them, and they for a core that may be busy."""

import re
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from csilink import Encoder
from csilink.panel import Panel
from csilink.tracking.denoise import denoise
from tests.channels import macro, through
from tests.moving import PANEL, moving

TASKS = Path("/proc/self/task")
pytestmark = pytest.mark.skipif(not TASKS.is_dir(), reason="only Linux counts a thread's sleeps")


def sleeps(threads):
    """How often each thread has gone to sleep, once all have."""
    while True:
        states = [(TASKS / thread / "status").read_text() for thread in threads]
        if all("State:\tS" in state for state in states):
            return [re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", state)[1] for state in states]
        time.sleep(0.01)


def assert_no_blas_thread_wakes(work):
    work()
    square = np.ones((400, 400))
    with threadpool_limits(2, "blas"):
        pythons = {str(thread.native_id) for thread in threading.enumerate()}
        others = [task.name for task in TASKS.iterdir() if task.name not in pythons]
        workers = woken(others, lambda: square @ square)
        assert workers
        assert not woken(workers, work)


def woken(threads, work):
    before = sleeps(threads)
    work()
    return [t for t, a, b in zip(threads, before, sleeps(threads), strict=True) if a != b]


@pytest.mark.parametrize("subbands", [13, 52])
def test_no_blas_thread_wakes_for_a_predicted_step_or_for_denoising(subbands):
    channels = moving(9, 30, ues=2, subbands=subbands)
    sender = Encoder.load(panel=PANEL).stream(
        bits=128, rank="auto", snr_db=10, ahead=1, denoise_snr_db=10, subband_size=subbands // 13
    )

    def work():
        for step in channels.swapaxes(0, 1):
            sender.encode(step)
            denoise(step, Panel.of(PANEL), 10)

    assert_no_blas_thread_wakes(work)


@pytest.mark.parametrize("model", [f"type1-{PANEL}", f"etype2-c6-{PANEL}", f"macro-{PANEL}"])
def test_no_blas_thread_wakes_for_a_codebook_or_a_model_of_one_panel(model):
    assert_no_blas_thread_wakes(lambda: through(model, macro(), rank=2))
