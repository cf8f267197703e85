"""Build C programs, and call csilink.h through `driver.c`."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

import csilink

OK, LATE, DOWN, BUSY, REFUSED, GARBLED, INVALID = range(0, -7, -1)
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
# Some kernels place a position-independent program where older sanitisers keep their own memory.
SANITISED = ["-g", "-no-pie", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
DRIVER = Path(__file__).with_name("driver.c")
REPORT = np.dtype([
    *((name, "u8") for name in ("joined", "step", "reports")),
    *((name, "u4") for name in ("pairing", "length")),
    *((name, "u2") for name in ("due", "every", "layers", "lost")),
    ("bits", "u1", 512),
])  # fmt: skip
_PATIENT_S = 120


def build(source, program, *flags, compiler=("cc", "-std=c99")):
    include = f"-I{csilink.get_include()}"
    command = [*compiler, *STRICT, *flags, include, source, "-o", program, "-lm"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return program


def bits_of(report, order="big"):
    return "".join(map(str, np.unpackbits(report["bits"], count=report["length"], bitorder=order)))


def report_of(bits, order="big", **fields):
    report = np.zeros((), REPORT)
    packed = np.packbits(list(map(int, bits)), bitorder=order) if bits else []
    report["bits"][: len(packed)] = packed
    for name, value in {"length": len(bits), **fields}.items():
        report[name] = value
    return report


class Answer(NamedTuple):
    result: int
    status: int
    seconds: float
    detail: str
    value: object = None

    def ok(self):
        assert self.result == OK, self.detail
        return self.value


class Weights(NamedTuple):
    rank: int
    cqi: int
    fresh: bool
    quality: float
    precoder: np.ndarray
    subband_cqi: list[int]


class CLink:
    """A `csilink_link` in a process of its own. Every call is held to allocating nothing."""

    def __init__(self, driver):
        self._process = subprocess.Popen(driver, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()
        assert self._process.returncode == 0

    def open(self, path, options, shape, stream=False, order="big", within_s=_PATIENT_S):
        self._ports = shape[2]
        numbers = *shape, stream, order == "little"
        answer = self._call("o", _text(str(path)), options, within_s, *numbers)
        return answer._replace(value=tuple(map(int, answer.value)))

    def encode(self, samples, ue=0, options=None, within_s=_PATIENT_S, offset=0, layout=()):
        """`layout` has the estimate's strides, first carrier, spacing and wrap."""
        data = None if samples is None else samples.tobytes()
        is_int16 = samples is not None and samples.dtype == np.int16
        answer = self._call("e", data, options, within_s, ue, offset, is_int16, *layout)
        report = np.frombuffer(bytes.fromhex(answer.value[0]), REPORT).reshape(()).copy()
        return answer._replace(value=report)

    def decode(self, report, ue=0, options=None, within_s=_PATIENT_S, uplink=b""):
        data = report.tobytes() + bytes(uplink)
        answer = self._call("d", data, options, within_s, ue, len(uplink))
        rank, cqi, fresh, quality, subbands, weights, by_subband = answer.value
        precoder = np.frombuffer(bytes.fromhex(weights[1:]), np.complex64)
        precoder = precoder.reshape(int(subbands), self._ports, int(rank))
        indicators = int(rank), int(cqi), fresh == "1", float(quality)
        cqis = list(bytes.fromhex(by_subband[1:]))
        return answer._replace(value=Weights(*indicators, precoder, cqis))

    def lost(self, ue, lost=True, ago=0, within_s=_PATIENT_S):
        return self._call("l", None, None, within_s, ue, lost, ago)

    def drop(self, ue, within_s=_PATIENT_S):
        return self._call("x", None, None, within_s, ue)

    def use_up_low_descriptors(self):
        self._call("f", None, None, 0)

    def _call(self, letter, data, options, within_s, *numbers):
        blocks = [
            b"-1 " if one is None else b"%d %s" % (len(one), one) for one in (data, _text(options))
        ]
        numbers = [int(1e9 * within_s), *numbers, *[0] * (9 - len(numbers))]
        words = [letter.encode(), *blocks, *(b"%d" % number for number in numbers)]
        self._process.stdin.write(b" ".join(words) + b"\n")
        self._process.stdin.flush()
        result, status, took, allocations, *own, detail = (
            self._process.stdout.readline().decode().split()
        )
        assert int(allocations) == (letter == "o" and int(result) != INVALID)
        cause = bytes.fromhex(detail[1:]).decode(errors="replace")
        return Answer(int(result), int(status), int(took) / 1e9, cause, own)


def _text(text):
    return None if text is None else text.encode() + b"\0"
