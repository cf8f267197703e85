"""Prometheus metrics. Workers share theirs through the folder PROMETHEUS_MULTIPROC_DIR."""

import asyncio
import math
import os
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from csilink.codecs.base import Codec
from csilink.formats.per_report import each
from csilink.formats.reports import Reports
from csilink.link.csi import Csi

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_REGISTRY = CollectorRegistry()
_REQUESTS = Counter("csilink_requests", "Requests.", ["route", "status"], registry=_REGISTRY)
_SECONDS = 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30
_LATENCY = Histogram(
    "csilink_request_seconds",
    "Time to answer a request.",
    ["route"],
    buckets=_SECONDS,
    registry=_REGISTRY,
)
_REPORTS = Counter("csilink_reports", "Reports encoded or decoded.", ["model"], registry=_REGISTRY)
_BITS = Counter("csilink_bits", "Bits in those reports.", ["model"], registry=_REGISTRY)
_FALLBACKS = Counter(
    "csilink_fallbacks", "Those that auto left to a codebook.", ["model"], registry=_REGISTRY
)
_SGCS_BUCKETS = 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99
_SGCS = Histogram(
    "csilink_sgcs",
    "SGCS of reports sent through /v1/feedback.",
    ["model"],
    buckets=_SGCS_BUCKETS,
    registry=_REGISTRY,
)
_QUALITY = Histogram(
    "csilink_quality",
    "SGCS that UEs found for the reports that this BS read, where they monitor it.",
    ["model"],
    buckets=_SGCS_BUCKETS,
    registry=_REGISTRY,
)
_STALE = Counter(
    "csilink_stale_precoders",
    "Precoders of streams that were held, for a report that was lost or could not be used.",
    ["model"],
    registry=_REGISTRY,
)
STREAMS = Gauge("csilink_streams", "Open streams.", multiprocess_mode="livesum", registry=_REGISTRY)
STREAM_BYTES = Gauge(
    "csilink_stream_bytes",
    "Their state and tables.",
    multiprocess_mode="livesum",
    registry=_REGISTRY,
)
# Looking a label up costs more than counting does.
_requests, _latency = cache(_REQUESTS.labels), cache(_LATENCY.labels)
_sgcs, _quality = cache(_SGCS.labels), cache(_QUALITY.labels)
# A codebook's name holds its geometry, so callers could mint labels by the thousand.
_MOST_MODELS = 64
_labelled: set[str] = set()


class _Tally:
    """Requests and reports are counted when the event loop's turn is over, and so delay no reply.

    The requests of one turn are counted together, since each count is a write to a shared file.
    """

    def __init__(self) -> None:
        self.requests: list[tuple[str, int, float]] = []
        self.reports: list[tuple[Codec, Reports, Csi | None]] = []
        self._loop: asyncio.AbstractEventLoop | None = None

    def count_soon(self) -> None:
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop = loop
            loop.call_soon(self._count)

    def _count(self) -> None:
        requests, reports = self.requests, self.reports
        self.requests, self.reports, self._loop = [], [], None
        alike: dict[tuple[str, int, int], list[float]] = {}
        for route, status, seconds in requests:
            alike.setdefault((route, status, bisect_left(_SECONDS, seconds)), []).append(seconds)
        for (route, status, bucket), times in alike.items():
            _requests(route, status).inc(len(times))
            # `observe` takes one value at a time.
            (histogram := _latency(route))._sum.inc(sum(times))
            histogram._buckets[bucket].inc(len(times))
        for some in reports:
            _count_reports(*some)


_tally = _Tally()


def count_request(route: str, status: int, seconds: float) -> None:
    _tally.requests.append((route, status, seconds))
    _tally.count_soon()


def count_reports(codec: Codec, reports: Reports, csi: Csi | None = None) -> None:
    """A BS also gives the `csi` that they were read as."""
    try:
        _tally.count_soon()
    except RuntimeError:  # This is a thread beside the event loop.
        _count_reports(codec, reports, csi)
    else:
        _tally.reports.append((codec, reports, csi))


def _count_reports(codec: Codec, reports: Reports, csi: Csi | None) -> None:
    """A precoder that is held from an earlier step has its quality counted only then."""
    due = reports.stream.due if reports.stream else None
    sent = len(reports) if due is None else sum(each(due, len(reports)))
    counts = sent, sum(map(len, reports)), codec.fallbacks(reports)
    for counter, count in zip(_counters(_label(codec)), counts, strict=True):
        if count:
            counter.inc(count)
    if csi is None:
        return
    if csi.fresh is not None and (stale := np.count_nonzero((csi.rank > 0) & ~csi.fresh)):
        _STALE.labels(_label(codec)).inc(int(stale))
    if csi.quality is not None:
        _observe(_quality(_label(codec)), compress(csi.quality.tolist(), reports))


def count_sgcs(codec: Codec, scores: Iterable[float]) -> None:
    _observe(_sgcs(_label(codec)), scores)


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(_REGISTRY)
    for file in Path(os.environ[SHARED_FOLDER]).glob("gauge_livesum_*.db"):
        # A worker that was killed took its streams with it.
        try:
            os.kill(worker := int(file.stem.rpartition("_")[2]), 0)
        except (ProcessLookupError, PermissionError):
            with suppress(FileNotFoundError):
                mark_process_dead(worker)
    every_worker = CollectorRegistry()
    MultiProcessCollector(every_worker)
    return generate_latest(every_worker)


def _observe(histogram: Histogram, scores: Iterable[float]) -> None:
    for score in scores:
        if not math.isnan(score):
            histogram.observe(score)


def _label(codec: Codec) -> str:
    if len(_labelled) < _MOST_MODELS:
        _labelled.add(codec.name)
    return codec.name if codec.name in _labelled else "other"


@cache
def _counters(model: str) -> list[Counter]:
    return [counter.labels(model) for counter in (_REPORTS, _BITS, _FALLBACKS)]
