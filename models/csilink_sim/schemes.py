"""The rows of a simulation: the models that were asked for, the codebooks, and the bounds."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from csilink.channel.observation import Geometry
from csilink.codecs.base import Codec, Model
from csilink.codecs.codebooks.base import Codebook
from csilink.codecs.codebooks.doppler import PERIODS, doppler_names
from csilink.codecs.codebooks.names import codebook_names
from csilink.link.loopback import Outlook
from csilink.link.request import Request
from csilink.registry import load_model
from csilink_sim.feedback import Reporter, perfect, stream_options, streamed, unquantised
from csilink_sim.settings import RunSettings

Role = Literal["model", "baseline", "bound"]
DEFAULT_BITS = 32, 64, 128
# Enough of each codebook's combinations to draw its curve. Six beams give zero-forcing far more
# than four, but the standard has them only from 32 ports, and up to rank 2.
_SIX_BEAMS = re.compile(r"(etype2-c[137]|doppler\d-c[38])-")
_FOUR_BEAMS = re.compile(r"(etype2-c[136]|doppler\d-c[37])-")


class Scheme(NamedTuple):
    """An `instant` one needs no period and no delay."""

    name: str
    family: str
    role: Role
    budget: int | None
    start: Callable[[Outlook, RunSettings], Reporter]
    instant: bool = False


BOUNDS = (
    Scheme("unquantised", "unquantised", "bound", None, unquantised),
    Scheme("perfect, delayed", "perfect, delayed", "bound", None, perfect),
    Scheme("perfect, no delay", "perfect, no delay", "bound", None, perfect, instant=True),
)


def line_up(
    models: Sequence[Model],
    budgets: Sequence[int],
    baselines: bool,
    geometry: Geometry,
    settings: RunSettings,
) -> list[Scheme]:
    """A codebook gets its own most bits, unless `budgets` are given and no model is learned."""

    def row(codec: Codec, bits: int | None, role: Role) -> Scheme:
        budget = Request.checked(codec, 1, stream_options(bits, settings)).pairs[0][0]
        # The Doppler codebook is one rival, at whichever length of window suits it best.
        family = re.sub(r"^doppler\d", "doppler", codec.family)
        return Scheme(codec.name, family, role, budget, partial(streamed, codec, budget))

    rows, any_learned = [], any(model.learned for model in models)
    for model in models:
        codec = model.codec_for(geometry.panel, geometry.subbands)
        if isinstance(codec, Codebook) and (any_learned or not budgets):
            rows.append(row(codec, None, "baseline" if any_learned else "model"))
        elif budgets or model.learned:
            rows += [row(codec, bits, "model") for bits in budgets or DEFAULT_BITS]
        else:
            rows.append(row(codec, None, "model"))
    if baselines:
        shape = geometry.panel, geometry.subbands
        names = codebook_names(*shape) + [
            name for n in PERIODS for name in doppler_names(*shape, n)
        ]
        six = geometry.panel.ports >= 32 and settings.max_rank <= 2
        for name in filter((_SIX_BEAMS if six else _FOUR_BEAMS).match, names):
            rows.append(row(load_model(name).codec_for(*shape), None, "baseline"))
    unique = {(one.name, one.budget): one for one in reversed(rows)}
    return [*reversed(unique.values()), *BOUNDS]
