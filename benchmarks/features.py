"""Each feature through Python, HTTP and the command, on a small input and on a large one."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.command import measure
from benchmarks.timing import CORES, figure, markdown, pinned, side_by_side, walking
from csilink import Client, Decoder, Encoder, calibrate, evaluate, whiten
from csilink_cli.processes import service

STEPS, TURNS = 8, 3
SINGLE: dict[str, dict[str, Any]] = {
    "encode": {},
    "with `monitor`": {"monitor": True},
    "with an SNR to find": {"denoise_snr_db": "auto"},
    "with rank and CQI": {"rank": "auto", "snr_db": 10},
}
STREAMED = {"ahead": 1, "every": 2, "denoise_snr_db": 10, "monitor": True}


class Input(NamedTuple):
    ues: int
    panel: str
    subbands: int


INPUTS = Input(1, "4x1-dualpol", 7), Input(64, "8x4-dualpol", 37)


class Feature(NamedTuple):
    """The same work through each interface that has it."""

    name: str
    python: Callable[[], object]
    http: Callable[[], object] | None = None
    command: list[object] | None = None


def run() -> None:
    rows: dict[str, dict[str, str]] = {}
    for size, given in zip(("Small", "Large"), INPUTS, strict=True):
        with pinned(CORES[0]), tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            for name, *calls, words in _features(given, Path(folder), stack):
                ways = zip(("Python", "HTTP"), calls, strict=True)
                jobs = {way: lambda _, call=call: call() for way, call in ways if call}
                found = {way: np.median(s) for way, s in side_by_side(jobs, TURNS, 1).items()}
                if words:
                    found["command"] = min(measure(words, 1) for _ in range(2)).seconds
                row = rows.setdefault(name, {"Milliseconds": name})
                row |= {f"{size}, {way}": figure(1e3 * one) for way, one in found.items()}
    markdown(list(rows.values()))


def _features(given: Input, folder: Path, stack: ExitStack) -> Iterator[Feature]:
    ues, panel, subbands = given
    layout = {"subbands": subbands}
    steps, many = (walking(*size, panel, subbands) for size in ((ues, STEPS), (max(ues, 16), 1)))
    now, timeline, links = steps[0], steps.swapaxes(0, 1), many[0]
    files = {name: folder / f"{name}.npy" for name in ("now", "timeline", "links")}
    for file, array in zip(files.values(), (now, timeline, links), strict=True):
        np.save(file, array)
    array, sent, out = (folder / name for name in ("array.json", "sent.json", "out.npz"))
    lying = ["--panel", panel, "--subbands", subbands]
    calibrate(links, panel, **layout).save(array)

    def served(end: str, *options: str) -> Client:
        running = stack.enter_context(service(end, "--panel", panel, *options))
        running.wait_for()
        return stack.enter_context(Client(running.url))

    ue, bs, calibrated_ue = served("ue"), served("bs"), served("ue", "--calibration", str(array))
    encoder, decoder, calibrated = (
        Encoder.load(panel=panel),
        Decoder.load(),
        Encoder.load(None, panel, array),
    )
    encode = ["encode", files["now"], *lying, "-o", sent]
    for name, options in SINGLE.items():
        calls = (partial(end.encode, now, **layout, **options) for end in (encoder, ue))
        yield Feature(name, *calls, [*encode, *_words(options)])
    calls = (partial(end.encode, now, **layout) for end in (calibrated, calibrated_ue))
    yield Feature("with a calibration", *calls, [*encode, "--calibration", array])
    (reports := encoder.encode(now, **layout)).save(sent)
    decode, decoders = ["decode", sent, "-o", out], (decoder, bs)
    yield Feature("decode", *(partial(end.decode, reports) for end in decoders), decode)
    fusing = (partial(end.decode, reports, now) for end in decoders)
    yield Feature("decode with an uplink", *fusing, [*decode, "--uplink", files["now"]])

    def send(end: Any) -> list[Any]:
        sender = end.stream(**layout, **STREAMED)
        with sender if end is ue else ExitStack():
            return [sender.encode(step) for step in steps]

    def receive(end: Any) -> list[Any]:
        receiver = end.stream()
        with receiver if end is bs else ExitStack():
            return [receiver.read(step) for step in streamed]

    streamed, stream = send(encoder), [files["timeline"], *lying, "--stream"]
    sending = ["encode", *stream, *_words(STREAMED), "-o", sent]
    yield Feature(f"send {STEPS} steps", partial(send, encoder), partial(send, ue), sending)
    yield Feature(
        "read them", partial(receive, decoder), partial(receive, bs), [*decode, "--stream"]
    )
    covariance = np.broadcast_to(np.eye(4) + 0.5, (ues, 4, 4))
    yield Feature("`whiten`", partial(whiten, now, covariance))
    fit = ["calibrate", files["links"], *lying, "-o", array]
    yield Feature("`calibrate`", partial(calibrate, links, panel, **layout), command=fit)
    scoring = partial(evaluate, timeline, "universal", panel=panel, stream=True, **layout)
    yield Feature("`evaluate` them", scoring, command=["evaluate", *stream, "--model", "universal"])


def _words(options: dict[str, Any]) -> list[object]:
    flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return [word for pair in flags.items() for word in (pair[:1] if pair[1] is True else pair)]
