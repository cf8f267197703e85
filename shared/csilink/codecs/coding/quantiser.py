"""Rate-distortion optimised quantisation, as a beam search through the context model.

At each coefficient, every path may send zero or a point near it. The paths that promise the least
distortion in the end go on: that so far, plus the cost to go with the bits that are left. Each path
narrows its own interval, so its rate is exact and it cannot overrun the budget.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding import context as model
from csilink.codecs.coding import intervals, rings
from csilink.codecs.coding.context import ONWARD, Context, ContextMemory
from csilink.codecs.coding.intervals import Distribution
from csilink.codecs.coding.rate_model import COEFFICIENT, MULTIPLES, MULTIPLIER_PER_STEP
from csilink.codecs.coding.rings import ANCHOR, FIRST_RING, MAX_RING, SECTORS, SIZE_OF_RING, SIZES
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, greatest, load, store

NONE = -1
# A path as far as one coefficient: its interval; its layer's step, which is 0 until the anchor, and
# phase; the last point that it sent, in `Tree.sent`; and what it does with this coefficient.
NODE = np.dtype([
    ("width", "i8"), ("unread", "i8"), ("distortion", "f8"), ("step", "f8"), ("angle", "f8"),
    ("history", "i8"), ("before", "i8"), ("parent", "i8"), ("coefficient", "i8"),
    ("size", "i8"), ("sector", "i8"), ("detail", "i8"), ("dither", "f8"), ("offset", "i8"),
])  # fmt: skip
# A path branches into zero and up to two points, of which the second needs so many paths to pay.
_BRANCHES, _PATHS_FOR_TWO = 3, 4
# A point is not looked at if, even at 2 bits and with no error, it trails zero by this many bits.
_SLACK = 1.8
# A step that is e times too large or too small loses this share of the layer's bits.
_STEP_STIFFNESS = 0.4
# A coefficient of more than this many λ is worth whatever it costs.
_VITAL_BITS = 32
# A miss that costs a layer less SGCS than this is not worth another pass.
_LEAST_MISS = 0.002


class Tree(NamedTuple):
    """Scratch memory for a search with so many paths."""

    paths: np.ndarray  # NODE (path,)
    branches: np.ndarray  # NODE (branch,)
    costs: np.ndarray  # (branch,): the distortion that each is expected to end with
    slots: np.ndarray  # (branch,): the path that each becomes, or NONE
    taken: np.ndarray  # (path,)
    sent: np.ndarray  # NODE: every branch that survived with a point
    shortlist: np.ndarray  # COEFFICIENT
    cost_to_go: np.ndarray  # (coefficient, multiplier)
    memory: ContextMemory
    distribution: Distribution


class QuantiserPass(NamedTuple):
    """One run of the quantiser. A `step` of 0 leaves each layer's step to its anchor."""

    rank: int
    listed: int
    paths: int
    multiplier: float
    bits: int
    step: float


@kernel
def new_tree(context: Context, rank: int, paths: int) -> Tree:
    most = rank * context.flag_heads.shape[1]
    return Tree(
        np.empty(paths, NODE),
        np.empty(_BRANCHES * paths, NODE),
        np.empty(_BRANCHES * paths, np.float64),
        np.empty(_BRANCHES * paths, np.int64),
        np.empty(paths, np.int64),
        np.empty(most * paths, NODE),
        np.empty(most, COEFFICIENT),
        np.empty((most, LANES), np.float32),
        model.new_memory(context, paths),
        intervals.new_distribution(),
    )


@subroutine
def quantise(
    context: Context, tree: Tree, job: QuantiserPass, header: np.ndarray, offsets: np.ndarray
) -> int:
    """Search the shortlist, and return the best path. Leaves the header in `offsets`."""
    positions, root = context.flag_heads.shape[1], tree.paths[0]
    root["width"], root["unread"] = intervals.write_header(context.header_weights, header, offsets)
    root["distortion"], root["history"], root["before"] = 0, 0, NONE
    model.begin_report(context, tree.memory, header)
    paths, sent, layer, position = 1, 0, NONE, positions
    # The zeros after the last coefficient leave a report's number as it is, and so are not coded.
    for index in range(job.listed):
        coefficient = tree.shortlist[index]
        while True:
            end = coefficient["position"] if layer == coefficient["layer"] else positions
            for path in range(paths):
                _send_zeros(context, tree, path, min(layer, 1), position, end)
            if layer == coefficient["layer"]:
                break
            layer, position = layer + 1, 0
            for path in range(paths):
                _begin_layer(context, tree, job, path, layer)
        branches = 0
        for path in range(paths):
            branches = _branch(context, tree, job, path, index, branches)
        paths, position = _prune(tree, branches, job.paths, end), end + 1
        for branch in range(branches):
            node, path = tree.branches[branch], tree.slots[branch]
            if path != NONE:
                tree.paths[path] = node
            if path != NONE and node["size"] != NONE:
                tree.sent[sent], tree.paths[path]["before"], sent = node, sent, sent + 1
                kind, size, sector = min(layer, 1), node["size"], node["sector"]
                model.absorb(context, tree.memory, path, kind, end, size, sector)
                left = intervals.bits_left(node["width"], node["unread"])
                model.activate(context, tree.memory, path, job.rank - 1 - layer, left)
    best = 0
    for path in range(paths):
        if tree.paths[path]["distortion"] < tree.paths[best]["distortion"]:
            best = path
    return best


@subroutine
def has_missed(tree: Tree, job: QuantiserPass, path: int) -> bool:
    """Whether most of a path's distortion is from vital coefficients that it did not send.

    The cost to go takes each to cost the usual. One that the context model does not expect can cost
    more bits than the path kept for it, or more than an interval resolves.
    """
    before, missed = tree.paths[path]["before"], 0.0
    for index in range(job.listed - 1, -1, -1):
        if before != NONE and tree.sent[before]["coefficient"] == index:
            before = tree.sent[before]["before"]
        elif tree.shortlist[index]["energy"] > _VITAL_BITS * job.multiplier:
            missed += tree.shortlist[index]["energy"]
    return bool(missed > max(tree.paths[path]["distortion"] / 2, _LEAST_MISS))


@subroutine
def _begin_layer(context: Context, tree: Tree, job: QuantiserPass, path: int, layer: int) -> None:
    node = tree.paths[path]
    node["step"], node["angle"], before = job.step, 0, node["before"]
    model.begin_layer(context, tree.memory, path, job.rank, layer)
    while before != NONE:
        old = tree.sent[before]
        position, before = tree.shortlist[old["coefficient"]]["position"], old["before"]
        model.add_to_neighbours(
            context, tree.memory, path, ONWARD, position, old["size"], old["sector"]
        )
    left = intervals.bits_left(node["width"], node["unread"])
    model.activate(context, tree.memory, path, job.rank - 1 - layer, left)


@subroutine
def _send_zeros(context: Context, tree: Tree, path: int, kind: int, start: int, end: int) -> None:
    node = tree.paths[path]
    width, unread = intervals.renormalise(node["width"], node["unread"])
    for position in range(start, end if width > 1 else start):
        probability = model.flag_probability(context, tree.memory, path, kind, position)
        width, unread = intervals.renormalise(width - intervals.share(width, probability), unread)
    node["width"], node["unread"] = width, unread


@subroutine
def _branch(
    context: Context, tree: Tree, job: QuantiserPass, path: int, index: int, branches: int
) -> int:
    """Add a path's branches at one coefficient to the `branches` so far. Returns their number."""
    node, coefficient = tree.paths[path], tree.shortlist[index]
    kind, position, energy = (
        min(coefficient["layer"], 1),
        coefficient["position"],
        coefficient["energy"],
    )
    probability = model.flag_probability(context, tree.memory, path, kind, position)
    shared = intervals.share(node["width"], probability)
    tree.branches[branches] = node
    zero = tree.branches[branches]
    zero["width"], zero["distortion"] = node["width"] - shared, node["distortion"] + energy
    zero["parent"], zero["coefficient"], zero["size"] = path, index, NONE
    cost = zero["distortion"] + _cost_to_go(tree, job, index, zero["width"], node["unread"])
    tree.costs[branches], branches = cost, branches + 1
    at_best = node["distortion"] + _cost_to_go(
        tree, job, index, max(shared >> 2, 1), node["unread"]
    )
    if not shared or at_best > cost + _SLACK * job.multiplier * (job.paths > 1):
        return branches
    return _add_points(context, tree, job, shared, branches)


@subroutine
def _add_points(
    context: Context, tree: Tree, job: QuantiserPass, shared: int, branches: int
) -> int:
    """Behind a branch of zero, add those of the best points. All points share a `shared` width."""
    zero, of = tree.branches[branches - 1], tree.distribution
    path, index = zero["parent"], zero["coefficient"]
    node, coefficient = tree.paths[path], tree.shortlist[index]
    kind, position, energy = (
        min(coefficient["layer"], 1),
        coefficient["position"],
        coefficient["energy"],
    )
    anchor = node["step"] == 0
    least = _least_step(tree, job, index) if anchor else 0.0
    step = max(np.sqrt(job.multiplier / MULTIPLIER_PER_STEP), least) if anchor else node["step"]
    radius = np.sqrt(energy) / step
    below = SIZE_OF_RING[min(max(int(radius), 1), MAX_RING)]
    model.distribute(context, tree.memory, path, kind, position, anchor, below + 2, of)
    while anchor and below and not intervals.span(of, shared, below, ANCHOR, 0)[1]:
        below -= 1
    dither, passed = context.dithers[node["history"] % len(context.dithers)], -np.inf
    for choice in range(1 + (below + 1 < SIZES if anchor else job.paths >= _PATHS_FOR_TWO)):
        tree.branches[branches] = zero
        point = tree.branches[branches]
        if anchor:
            size, sector, detail = below + choice, ANCHOR, 0
            point["step"], error = _fit_anchor(job, energy, step, least, FIRST_RING[size])
            point["angle"] = coefficient["angle"]
        else:
            angle, weight = coefficient["angle"] - node["angle"], step * step / job.multiplier
            (size, sector, detail, error), passed = _nearest(
                of, shared, radius, angle, dither, weight, passed
            )
            error *= step * step
        offset, point["width"] = intervals.span(of, shared, size, sector, detail)
        if point["width"] and passed < np.inf:
            point["size"], point["sector"], point["detail"] = size, sector, detail
            point["dither"], point["offset"] = dither, zero["width"] + offset
            point["history"] = rings.next_history(node["history"], position, size, sector, detail)
            point["distortion"] = node["distortion"] + error
            later = _cost_to_go(tree, job, index, point["width"], node["unread"])
            tree.costs[branches], branches = point["distortion"] + later, branches + 1
    return branches


@subroutine
def _least_step(tree: Tree, job: QuantiserPass, first: int) -> float:
    """The Δ under which the rings would not reach the layer's peak, or 0 if that is far off."""
    peak, near = 0.0, job.multiplier / MULTIPLIER_PER_STEP * MAX_RING**2 < 4
    for index in range(first, job.listed if near else first):
        if tree.shortlist[index]["layer"] == tree.shortlist[first]["layer"]:
            peak = max(peak, tree.shortlist[index]["energy"])
    return float(np.sqrt(peak)) / MAX_RING


@subroutine
def _fit_anchor(
    job: QuantiserPass, energy: float, usual: float, least: float, ring: int
) -> tuple[float, float]:
    """The layer's step Δ, and its cost: (|c| − ring · Δ)² + stiffness · ln²(Δ / usual).

    A strong anchor draws the step to where it is exact, and a weak one leaves it as it was.
    """
    stiffness = _STEP_STIFFNESS * job.multiplier * job.bits / job.rank
    change = np.log(np.sqrt(energy) / (ring * usual)) * energy / (energy + stiffness)
    step = max(usual * np.exp(change), least)
    return step, (np.sqrt(energy) - ring * step) ** 2 + stiffness * change**2


@subroutine
def _cost_to_go(tree: Tree, job: QuantiserPass, index: int, width: int, unread: int) -> float:
    """The distortion to expect of the later coefficients, in what is left of the budget."""
    worth = job.multiplier * (np.log2(np.float32(width)) + unread)
    return float(greatest(load(tree.cost_to_go, index, 0) - worth * load(MULTIPLES, 0)))


@subroutine
def _nearest(
    of: Distribution,
    shared: int,
    radius: float,
    angle: float,
    dither: float,
    weight: float,
    passed: float,
) -> tuple[tuple[int, int, int, float], float]:
    """Of the four points around a value, that of least cost weight · D + R above `passed`.

    Returns its size, sector, detail and D in Δ²; and its cost, which is infinite if none fits.
    """
    best, least = (0, 0, 0, 0.0), np.inf
    inner = min(int(radius), MAX_RING)
    for ring in range(max(inner, 1), min(inner + 1, MAX_RING) + 1):
        exact = rings.number_at(ring, angle, dither)
        for number in range(int(np.floor(exact)), int(np.floor(exact)) + 2):
            arc = (number - exact) * (2 * np.pi / SECTORS) / ring
            # The law of cosines, with 2 − 2 cos x ≈ x² − x⁴ / 12.
            error = (radius - ring) ** 2 + radius * ring * arc**2 * (1 - arc**2 / 12)
            if weight * error < least:
                size, sector, detail = rings.point_index(ring, number % (SECTORS * ring))
                width = intervals.span(of, shared, size, sector, detail)[1]
                cost = weight * error + np.log2(np.float32(shared / width)) if width else np.inf
                if passed + 1e-6 < cost < least:
                    best, least = (size, sector, detail, error), cost
    return best, least


@subroutine
def _prune(tree: Tree, branches: int, most: int, position: int) -> int:
    """Give each of the `most` best branches a path that holds its parent's memory."""
    paths = min(branches, most)
    waiting = paths  # The slot of a parent's second survivor, until a path is found free.
    for path in range(paths):
        tree.taken[path] = False
    for branch in range(branches):
        parent = tree.branches[branch]["parent"]
        survives = count_ahead(tree.costs, branches, branch) < most
        tree.slots[branch] = NONE if not survives else waiting if tree.taken[parent] else parent
        tree.taken[parent] |= survives
    free = 0
    for branch in range(branches):
        if tree.slots[branch] == waiting:
            while tree.taken[free]:
                free += 1
            tree.slots[branch], tree.taken[free] = free, True
            _fork(tree.memory, tree.branches[branch]["parent"], free, position)
    return paths


@subroutine
def _fork(memory: ContextMemory, parent: int, path: int, position: int) -> None:
    """Copy a parent's memory, but for the positions before `position`, which are done."""
    for unit in range(0, memory.state.shape[1], LANES):
        store(load(memory.state, parent, unit), memory.state, path, unit)
    for unit in range(0, memory.active.shape[1], LANES):
        store(load(memory.active, parent, unit), memory.active, path, unit)
    for later in range(position, memory.local.shape[1]):
        store(load(memory.local, parent, later, 0), memory.local, path, later, 0)


@subroutine
def count_ahead(costs: np.ndarray, count: int, index: int) -> int:
    """How many of the first `count` costs come before this one. Ties go to the earlier."""
    before = 0
    for other in range(count):
        before += (costs[other] < costs[index]) | (costs[other] == costs[index]) & (other < index)
    return before
