"""The default model in Python against the textbook link, in CPU time of one core."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.textbook import Textbook
from benchmarks.timing import (
    CORES,
    Job,
    channels,
    figure,
    markdown,
    pinned,
    side_by_side,
    times,
    walking,
)
from csilink import Decoder, Encoder, Reports, sgcs
from csilink.channel.noise import estimate
from csilink.link.receiver import Receiver

BATCH, TURNS, CALLS_ALONE, BATCH_CALLS = 256, 4, 64, 3
PANEL, RANK_4_BITS = "8x4", 180
# A stream is timed once its predictor has a full history.
STREAM_BITS, SETTLING_STEPS, ESTIMATION_SNR_DB = 32, 24, 10
TEXTBOOK = "textbook"
RANK_1, RANK_4 = "45 bits", f"rank 4, {RANK_4_BITS} bits"
STREAM = f"a stream's step, {STREAM_BITS} bits"


class Case(NamedTuple):
    """Jobs on one report, and on `BATCH`."""

    alone: Job | None
    batch: Job

    @classmethod
    def of(cls, work: Callable[..., object], items: Any, **options: Any) -> "Case":
        singles = [items[place : place + 1] for place in range(BATCH)]
        return cls(lambda n: work(singles[n % BATCH], **options), lambda _: work(items, **options))


def run() -> None:
    with pinned(CORES[0]):
        some, encoder, decoder = channels(BATCH), Encoder.load(panel=PANEL), Decoder.load()
        options = {RANK_1: {}, "137 bits": {"bits": 137}, RANK_4: {"rank": 4, "bits": RANK_4_BITS}}
        encoding, decoding = textbook_cases(some)
        for name, own in options.items():
            encoding[name] = Case.of(encoder.encode, some, **own)
            decoding[name] = Case.of(decoder.decode, encoder.encode(some, **own))
        for count in (52, 273, 624):
            encoding[f"{count} frequencies"] = Case.of(encoder.encode, channels(BATCH, count))
        streams, decoding[STREAM] = _streams(encoder, decoder.stream())
        against_textbook("Encode", encoding | streams)
        against_textbook("Decode", decoding)
        _against_itself(encoder, some)
        _efforts(encoder, decoder, some)


def textbook_cases(some: np.ndarray) -> tuple[dict[str, Case], dict[str, Case]]:
    torch.set_num_threads(1)
    textbook = Textbook()
    decoding = Case.of(textbook.decode, torch.rand(BATCH, 6))
    return {TEXTBOOK: Case.of(textbook.encode, some)}, {TEXTBOOK: decoding}


def against_textbook(title: str, cases: Mapping[str, Case]) -> None:
    singles = {name: case.alone for name, case in cases.items() if case.alone}
    alone = _microseconds(singles, CALLS_ALONE, 1)
    batch = _microseconds({name: case.batch for name, case in cases.items()}, BATCH_CALLS, BATCH)
    rows = [{title: name} for name in cases]
    for way, found in (("Alone", alone), ("In a batch", batch)):
        for row, name in zip(rows, cases, strict=True):
            if name in found:
                row[f"{way}, µs"] = figure(found[name])
                row[f"{way}, speed-up"] = times(found[TEXTBOOK] / found[name])
    markdown(rows)


def _microseconds(jobs: Mapping[str, Job], calls: int, reports: int) -> dict[str, float]:
    seconds = side_by_side(jobs, TURNS, calls, time.thread_time)
    return {name: 1e6 * float(np.median(values)) / reports for name, values in seconds.items()}


def _streams(encoder: Encoder, receiver: Receiver) -> tuple[dict[str, Case], Case]:
    steps, rng = walking(BATCH, SETTLING_STEPS + TURNS * BATCH_CALLS + 1), np.random.default_rng(0)
    noisy = [estimate(step, ESTIMATION_SNR_DB, rng) for step in steps]
    plain = encoder.stream(bits=STREAM_BITS)
    foreseeing = encoder.stream(bits=STREAM_BITS, ahead=1, denoise_snr_db=ESTIMATION_SNR_DB)
    sent: list[Reports] = []

    def settled(step: Job) -> Case:
        for number in range(SETTLING_STEPS):
            step(number)
        return Case(None, lambda number: step(SETTLING_STEPS + number))

    return {
        STREAM: settled(lambda n: sent.append(plain.encode(steps[n]))),
        "the same, denoised and predicted": settled(lambda n: foreseeing.encode(noisy[n])),
    }, settled(lambda n: receiver.decode(sent[n]))


def _against_itself(encoder: Encoder, some: np.ndarray) -> None:
    jobs: dict[str, Callable[[], object]] = {}
    pairs = []
    for large, small in (("16x4-dualpol", "8x2-dualpol"), ("16x8", PANEL)):
        pairs.append((f"`{large}`, 18 subbands", f"`{small}`, 13 subbands"))
        for name, panel, subbands in zip(pairs[-1], (large, small), (18, 13), strict=True):
            step = walking(BATCH, 1, panel, subbands)[0]
            jobs[name] = partial(Encoder.load(panel=panel).encode, step)
    jobs[RANK_4] = partial(encoder.encode, some, RANK_4_BITS, 4)
    for snr_db in (0, 10, 20):
        pairs.append((f'`rank="auto"` with CQI, {snr_db} dB', RANK_4))
        jobs[pairs[-1][0]] = partial(encoder.encode, some, RANK_4_BITS, "auto", snr_db=snr_db)
    numbered = {name: lambda _, job=job: job() for name, job in jobs.items()}
    found = _microseconds(numbered, BATCH_CALLS, BATCH)
    markdown([
        {
            "Encode in a batch": name,
            "µs": figure(found[name]),
            "Against": other,
            "Its µs": figure(found[other]),
            "Time": times(found[name] / found[other]),
        }
        for name, other in pairs
    ])  # fmt: skip


def _efforts(encoder: Encoder, decoder: Decoder, every: np.ndarray) -> None:
    rows = []
    for rank in (1, 4):
        some, scores = every[: BATCH // rank], []
        for effort in range(3):
            encoder.encode(some[:1], rank=rank, effort=effort)
            started = time.thread_time()
            reports = encoder.encode(some, rank=rank, effort=effort)
            seconds = time.thread_time() - started
            scores.append(np.nanmean(sgcs(some, decoder.decode(reports))))
            rows.append({
                "Search": f"rank {rank}, effort {effort}",
                "µs in a batch": figure(1e6 * seconds / len(some)),
                "SGCS": f"{scores[-1]:.4f}",
                "Gain": f"{scores[-1] - scores[0]:+.4f}" if effort else "",
            })  # fmt: skip
    markdown(rows)
