"""The rows of a simulation: the models that were asked for, the codebooks, and the bounds."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from csilink.channel.observation import Geometry
from csilink.codecs.base import Codec, Model
from csilink.codecs.codebooks.base import Codebook
from csilink.codecs.codebooks.doppler import rivals
from csilink.codecs.codebooks.names import codebooks
from csilink.evaluation.schemes import CodecScheme
from csilink_sim.feedback import Ideal
from csilink_sim.settings import RunSettings

DEFAULT_BITS = 32, 64, 128
# Enough combinations of eType II and of the Doppler codebook to draw their curves. Six beams give
# zero-forcing far more than four, but the standard has them only from 32 ports, and up to rank 2.
_SIX_BEAMS, _FOUR_BEAMS = ((1, 3, 7), (3, 8)), ((1, 3, 6), (3, 7))
_BOUNDS = (
    Ideal("unquantised"),
    Ideal("perfect, delayed", true=True),
    Ideal("perfect, no delay", true=True, instant=True),
)


class CellRow(NamedTuple):
    scheme: CodecScheme | Ideal
    role: Literal["model", "baseline", "bound"]


def line_up(
    models: Sequence[Model],
    budgets: Sequence[int],
    baselines: bool,
    geometry: Geometry,
    settings: RunSettings,
) -> list[CellRow]:
    """A codebook gets its own most bits, unless `budgets` are given and no model is learned."""
    options = {"rank": "auto", "max_rank": settings.max_rank, "noise_power": 1}
    options |= {"effort": settings.effort, "ahead": settings.ahead}
    shape, any_learned = (geometry.panel, geometry.subbands), any(one.learned for one in models)
    asked: list[CodecScheme] = []
    books: list[Codec] = []
    for model in models:
        codec = model.codec_for(*shape)
        if any_learned and isinstance(codec, Codebook):
            books.append(codec)
        else:
            own = budgets or (DEFAULT_BITS if model.learned else (None,))
            asked += [CodecScheme(codec, options | {"bits": bits}) for bits in own]
    if baselines:
        six = geometry.panel.ports >= 32 and settings.max_rank <= 2
        etype2, doppler = _SIX_BEAMS if six else _FOUR_BEAMS
        books += [book for book in codebooks(*shape) if book.combination in etype2]
        books += rivals(*shape, doppler)
    unique = {one.key: CellRow(one, "model") for one in asked}
    for one in (CodecScheme(book, options) for book in books):
        unique.setdefault(one.key, CellRow(one, "baseline"))
    return [*unique.values(), *(CellRow(ideal, "bound") for ideal in _BOUNDS)]
