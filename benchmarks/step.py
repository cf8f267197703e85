"""One UE's whole step at both ends of a stream, against the textbook encoder's one report."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.codecs import BATCH, TEXTBOOK, textbook_cases
from benchmarks.timing import CORES, channels, figure, markdown, pinned
from csilink import Decoder, Encoder, Panel
from csilink.channel.subbands import offsets
from csilink_data.rays import Antennas, Rays, wavelengths
from csilink_data.sets import stored

OPTIONS = {"bits": 128, "rank": "auto", "snr_db": 10, "ahead": 1, "denoise_snr_db": 10}
KMH, PERIOD_S, CARRIER_HZ = 30, 5e-3, 2e9
# The steps that are timed hold all the work that a UE does only now and then.
LINKS, SETTLING_STEPS, TIMED_STEPS, TEXTBOOK_CALLS = 8, 35, 64, 16


class Radio(NamedTuple):
    """Its frequencies are resource blocks."""

    panel: str
    blocks: int
    block_khz: int
    rx: int
    subband_size: int


RADIOS = (
    Radio("2x1-dualpol", 106, 180, 2, 8),
    Radio("8x2-dualpol", 52, 180, 4, 4),
    Radio("8x2-dualpol", 273, 360, 4, 16),
    Radio("16x4-dualpol", 273, 360, 4, 16),
)


def run() -> None:
    with pinned(CORES[0]):
        markdown([_row(radio) for radio in RADIOS])


def _row(radio: Radio) -> dict[str, str]:
    textbook = textbook_cases(channels(BATCH))[0][TEXTBOOK].alone
    encoder, decoder = Encoder.load(panel=radio.panel), Decoder.load()
    units, ends, most = [], [], 0
    for link in links():
        sender = encoder.stream(subband_size=radio.subband_size, **OPTIONS)
        receiver, seconds = decoder.stream(), []
        for estimate in noisy_steps(link, radio):
            started = time.thread_time()
            reports = sender.encode(estimate)
            sent = time.thread_time()
            receiver.read(reports)
            seconds.append((sent - started, time.thread_time() - sent))
        ends += seconds[SETTLING_STEPS:]
        most = max(most, sender.nbytes)
        for call in range(TEXTBOOK_CALLS):
            started = time.thread_time()
            textbook(call)
            units.append(time.thread_time() - started)
    unit, (ue, bs) = np.median(units), np.transpose(ends)
    name = f"`{radio.panel}`, {radio.blocks}, {radio.rx}, {radio.subband_size}"
    row = {"Panel, frequencies, receive antennas, subband size": name, "T, ms": figure(1e3 * unit)}
    for end, seconds in (("UE", ue), ("BS", bs)):
        for kind, value in (("mean", seconds.mean()), ("p99", np.percentile(seconds, 99))):
            row[f"{end}, {kind}"] = f"{value / unit:.2f} T"
    return row | {"UE's state, kB": figure(most / 1e3)}


def links() -> Iterator[Rays]:
    rays = Rays.from_paths(stored("sample"), np.random.default_rng(0))
    return (rays[at : at + 1] for at in range(0, len(rays) // LINKS * LINKS, len(rays) // LINKS))


def noisy_steps(link: Rays, radio: Radio) -> Iterator[np.ndarray]:
    """Of a channel of unit mean power, each (1, frequency, rx, tx)."""
    antennas = Antennas.usual(Panel.of(radio.panel))._replace(ue=Panel(radio.rx // 2, 1, 2))
    travelled = wavelengths(KMH, np.arange(SETTLING_STEPS + TIMED_STEPS) * PERIOD_S, CARRIER_HZ)
    steps = link.sum(antennas, offsets(radio.blocks) * radio.block_khz * 1e3, travelled)[0]
    steps /= np.sqrt(np.mean(abs(steps) ** 2))
    rng, deviation = np.random.default_rng(0), (10 ** (-OPTIONS["denoise_snr_db"] / 10) / 2) ** 0.5
    for step in steps:
        noise = rng.standard_normal((1, *step.shape, 2), np.float32).view(np.complex64)[..., 0]
        yield step + deviation * noise
