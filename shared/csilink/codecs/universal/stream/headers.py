"""The fields in front of a stream's report, which say what it is coded against.

The first is the age of the state that it needs, or 0 for none. The second says whether it is
*predicted* from that state, or *fresh*: a single report, which starts the state anew. Then comes
the change of the quantiser's step, or the pose.
"""

from collections.abc import Sequence

import numpy as np

from csilink.codecs.coding.context import Context

# By age. A report that follows the last one costs a third of a bit, and one without a state 2.5.
AGE_WEIGHTS = np.array([176, 800, 8, 12, 6, 4, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1])
MAX_AGE = len(AGE_WEIGHTS) - 1
PREDICTED, FRESH = range(2)
# The weights of those two, by the mode's context, which says how lately the UE started afresh.
# A steady one that must start anew says age 0.
MODE_WEIGHTS = np.array([[1, 0], [2, 1], [1, 7], [0, 1]])
STEADY, UNSURE, UNSTEADY, STATELESS = range(4)
# The step changes by up to this many half octaves.
STEP_REACH = 6
CHANGES = 2 * STEP_REACH + 1
LEADING = 2


def running_sums(fields: Sequence[np.ndarray]) -> np.ndarray:
    """Each field's weights as `Context.header_weights`."""
    weights = np.zeros((len(fields), 1 + max(map(len, fields))), np.int64)
    for row, field in zip(weights, fields, strict=True):
        row[1 : 1 + len(field)] = field
    return weights.cumsum(axis=1)


def behind_leading(context: Context, mode_context: int) -> Context:
    """A context with the age and the mode in front of its own header. The model hears neither."""
    weights = running_sums(
        [AGE_WEIGHTS, MODE_WEIGHTS[mode_context], *np.diff(context.header_weights)]
    )
    spare = weights.shape[1] - 1 - context.header_embed.shape[1]
    embed = np.pad(context.header_embed, [(LEADING, 0), (0, spare), (0, 0)])
    return context._replace(header_weights=weights, header_embed=embed)
