"""Tell from a pairing ID whether a model wrote some reports, and on which geometry."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from csilink.codecs.base import Entry, Model, codec_id, subband_counts
from csilink.errors import OptionError
from csilink.panel import Panel, all_panels


def paired(
    model: Model | Entry, pairing_id: str, panel: Panel | None, subbands: int | None
) -> tuple[Panel, int] | None:
    """The geometry on which the model's codec has this ID, if it agrees with what was stated."""
    found = model.panel or panel, model.subbands or subbands
    if found[0] is None or found[1] is None:
        found = _search(Entry("", model.pairing_id, model.panel, model.subbands), pairing_id)
    own_panel, own_subbands = found
    if own_panel is None or own_subbands is None or own_subbands not in subband_counts(model):
        return None
    agrees = panel in (None, own_panel) and subbands in (None, own_subbands)
    if agrees and codec_id(model, own_panel, own_subbands) == pairing_id:
        return own_panel, own_subbands
    return None


def only_pairing_id(model: Model, panel: Panel | None, used: Collection[str] = ()) -> str:
    """That of the model's only geometry on a panel, or else the only one that was `used`."""
    if (panel := panel or model.panel) and model.subbands:
        return codec_id(model, panel, model.subbands)
    if len(used) == 1:
        return next(iter(used))
    raise OptionError(
        f"{model.name} has a pairing ID for each panel and number of subbands. Take that of the "
        "reports, `reports.pairing_id`, or `csilink.load_codec(model, panel, subbands).pairing_id`."
    )


def _search(model: Entry, pairing_id: str) -> tuple[Panel | None, int | None]:
    """Packets and reports of format 1 state no geometry, so their ID is sought among all."""
    for row, column in np.argwhere(_every_id(model) == pairing_id.encode(errors="replace")):
        return _panels(model)[row], subband_counts(model)[column]
    return None, None


@lru_cache(maxsize=16)
def _every_id(model: Entry) -> np.ndarray:
    """(panel, subband count)."""
    counts = subband_counts(model)
    return np.array([[codec_id(model, p, count) for count in counts] for p in _panels(model)], "S")


def _panels(model: Entry) -> tuple[Panel, ...]:
    return (model.panel,) if model.panel else all_panels()
