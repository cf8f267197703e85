"""What both ends remember of a UE, and how a report changes it. All of it is integers.

States are int16 (ue, layer, numbers), and a layer of zeros is blank. A layer's numbers are a
`POSITION` record for each scan position, and then one `SUMMARY`.
"""

import numpy as np

from csilink.codecs.coding.rings import POINT_BITS
from csilink.codecs.universal.stream.headers import LEADING, STATELESS, STEADY, STEP_REACH
from csilink.kernels.jit import kernel, subroutine

# A unit of coefficient is 2**VALUE_BITS, and a correlation of 1 is 2**RATIO_BITS.
VALUE_BITS, RATIO_BITS = 14, 10
_COMPLEX = np.dtype((np.int16, 2))
POSITION = np.dtype([
    ("last", _COMPLEX), ("second", _COMPLEX), ("third", _COMPLEX),  # the last three values
    ("error", _COMPLEX),  # the last one that was sent
    ("correlation", _COMPLEX),  # the running mean of the values' normalised lag-1 product
    ("zero_run", np.int16),  # reports since the error was not zero
    ("rms", np.int16), ("error_rms", np.int16),  # running, of the value and of the error
])  # fmt: skip
# Read as a position, a summary is an empty one, and so stands for a neighbour that is not there.
SUMMARY = np.dtype([
    ("count", np.int16),  # the layer's reports so far, until it has settled
    ("unsent", np.int16),  # reports since the last that had this layer
    ("innovation", np.int16),  # the share of its energy that was sent last time
    ("mean_innovation", np.int16),
    # These belong to the UE, and layer 0 holds them.
    ("pose", np.int16, 3), ("step_index", np.int16), ("mode_context", np.int16),
    ("zeros", np.int16, 4),
])  # fmt: skip
# The quantiser's steps, half an octave apart.
STEPS = np.array([(16, 23)[index % 2] << index // 2 for index in range(20)])
MOST_COUNTED = 255
# The temporal prior is not told of more reports than this, so that it never meets an age that its
# training has not.
SETTLED = 16
_MOST_VALUE, _MOST_CORRELATION = 23000, 3 << RATIO_BITS - 1
# A running mean is the plain one of up to so many reports.
_VALUE_SPAN, _ERROR_SPAN = 4, 8
# A first report's scale is free, and is set so that its energy is about its SGCS.
_FIRST_NORM = 14650


def blank(ues: int, layers: int, positions: int) -> np.ndarray:
    return np.zeros((ues, layers, positions + 1), POSITION).view(np.int16)


def of_ues(states: np.ndarray) -> np.ndarray:
    """A view of each UE's own fields: `SUMMARY` (ue,)."""
    return states.view(SUMMARY)[:, 0, -1]


def of_positions(states: np.ndarray) -> np.ndarray:
    """A view: `POSITION` (ue, layer, position)."""
    return states.view(POSITION)[:, :, :-1]


@subroutine
def summary(layer: np.ndarray) -> np.void:
    return layer.view(SUMMARY)[-1]


@kernel
def begin(values: np.ndarray, poses: np.ndarray, states: np.ndarray) -> None:
    """Fill blank states from single reports' coefficients, (ue, layer, position) in steps."""
    nothing = np.zeros((values.shape[2], 2), np.int64)
    for ue, layer in np.ndindex(values.shape[:2]):
        own, energy = summary(states[ue, 0]), 0
        for value in values[ue, layer]:
            real, imag = _point(value)
            energy += real * real + imag * imag
        if energy:
            step = (_FIRST_NORM << POINT_BITS) // root(energy)
            _advance(states[ue, layer], nothing, values[ue, layer], step, SETTLED)
            if not layer:
                own["step_index"] = max(int(np.searchsorted(STEPS, step, side="right")) - 1, 0)
        for field in range(poses.shape[1]):
            own["pose"][field] = poses[ue, field]


@kernel
def advance(
    before: np.ndarray,
    expected: np.ndarray,
    header: np.ndarray,
    values: np.ndarray,
    settled: int,
) -> np.ndarray:
    """The states after predicted reports, whose errors (ue, layer, position) are in steps."""
    states = before.copy()
    for ue in range(len(states)):
        own = summary(states[ue, 0])
        own["step_index"] = step_index(own["step_index"] + header[ue, LEADING] - STEP_REACH)
        own["mode_context"], step = max(own["mode_context"] - 1, STEADY), STEPS[own["step_index"]]
        for layer in range(states.shape[1]):
            if layer < values.shape[1]:
                _advance(states[ue, layer], expected[ue, layer], values[ue, layer], step, settled)
            else:
                whole = summary(states[ue, layer])
                whole["unsent"] = min(whole["unsent"] + 1, MOST_COUNTED)
    return states


@subroutine
def step_index(wanted: int) -> int:
    return min(max(wanted, 0), len(STEPS) - 1)


@kernel
def mode_contexts(states: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """Which weights each UE's mode has, in a report that names these ages."""
    found = np.empty(len(states), np.int64)
    for ue in range(len(states)):
        found[ue] = summary(states[ue, 0])["mode_context"] if ages[ue] else STATELESS
    return found


@kernel
def poses(states: np.ndarray) -> np.ndarray:
    found = np.empty((len(states), 3), np.int64)
    for ue in range(len(states)):
        for field in range(3):
            found[ue, field] = summary(states[ue, 0])["pose"][field]
    return found


@kernel
def refined(states: np.ndarray, sent: np.ndarray, filtered: np.ndarray, share: float) -> np.ndarray:
    """The last values, plus this share of what a filter added to the errors that were `sent`."""
    values, unit = np.empty_like(sent), np.float32(2.0**-VALUE_BITS)
    for ue in range(len(values)):
        weight = np.float32(share * STEPS[summary(states[ue, 0])["step_index"]])
        for layer in range(values.shape[1]):
            positions = states[ue, layer].view(POSITION)
            for position in range(values.shape[2]):
                at, last = (ue, layer, position), positions[position]["last"]
                own = complex(np.float32(last[0]), np.float32(last[1]))
                values[at] = (own + (filtered[at] - sent[at]) * weight) * unit
    return values


def steps(states: np.ndarray) -> np.ndarray:
    """Each UE's last step of the quantiser, float32."""
    return (STEPS[of_ues(states)["step_index"]] * 2.0**-VALUE_BITS).astype(np.float32)


def last_values(states: np.ndarray) -> np.ndarray:
    """Complex64 (ue, layer, position)."""
    parts = of_positions(states)["last"] * np.float32(2.0**-VALUE_BITS)
    return parts.view(np.complex64)[..., 0]


@subroutine
def _advance(
    layer: np.ndarray, expected: np.ndarray, values: np.ndarray, step: int, settled: int
) -> None:
    positions, whole, innovation, energy = layer.view(POSITION), summary(layer), 0, 0
    count = whole["count"] + 1
    for position in range(len(values)):
        own = positions[position]
        predicted = expected[position, 0] | expected[position, 1]
        if not own["rms"] and values[position] == 0 and not predicted:
            continue
        point = _point(values[position])
        for part in range(2):
            error = _bounded(scaled(point[part] * step, POINT_BITS), _MOST_VALUE)
            own["third"][part], own["second"][part] = own["second"][part], own["last"][part]
            own["last"][part] = _bounded(expected[position, part] + error, _MOST_VALUE)
            own["error"][part] = error
        span, before, sent = min(count, _VALUE_SPAN), own["rms"] ** 2, squared(own["error"])
        power = ((span - 1) * before + squared(own["last"])) // span
        product = times_conjugate(pair(own["last"]), pair(own["second"]))
        for part in range(2):
            summed = (span - 1) * before * own["correlation"][part] + (product[part] << RATIO_BITS)
            own["correlation"][part] = _bounded(summed // (span * power + 1), _MOST_CORRELATION)
        span = min(count, _ERROR_SPAN)
        own["rms"] = root(power)
        own["error_rms"] = root(((span - 1) * own["error_rms"] ** 2 + sent) // span)
        own["zero_run"] = 0 if sent else min(own["zero_run"] + 1, MOST_COUNTED)
        innovation, energy = innovation + sent, energy + squared(own["last"])
    whole["innovation"] = min((innovation << VALUE_BITS) // (energy + 1), _MOST_VALUE)
    span = min(max(count - 1, 1), _VALUE_SPAN)
    whole["mean_innovation"] = ((span - 1) * whole["mean_innovation"] + whole["innovation"]) // span
    whole["count"], whole["unsent"] = min(count, settled), 0


@subroutine
def _point(value: complex) -> tuple[int, int]:
    """Exactly, since points lie on a grid of this fineness."""
    return int(value.real * (1 << POINT_BITS)), int(value.imag * (1 << POINT_BITS))


@subroutine
def _bounded(value: int, most: int) -> int:
    return min(max(value, -most), most)


@subroutine
def scaled(value: int, bits: int) -> int:
    """value / 2**bits, to the nearest."""
    return (value + (1 << bits - 1)) >> bits


@subroutine
def root(value: int) -> int:
    """⌊√value⌋, which IEEE 754 makes the same on every processor."""
    return int(np.sqrt(float(value)))


@subroutine
def pair(parts: np.ndarray) -> tuple[int, int]:
    return parts[0] + 0, parts[1] + 0


@subroutine
def squared(parts: np.ndarray) -> int:
    real, imag = pair(parts)
    return real * real + imag * imag


@subroutine
def times_conjugate(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return one[0] * other[0] + one[1] * other[1], one[1] * other[0] - one[0] * other[1]
